"""Parse and index source files, and resolve imports between them."""

import ast
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.util import decode_source
from pathlib import PurePath

from unknow.core.errors import UnknowError

MAX_SOURCE_BYTES = 2 * 1024**2
MAX_NESTING_DEPTH = 500
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
LOOP_NODE_TYPES = (
    ast.For,
    ast.AsyncFor,
    ast.While,
    ast.ListComp,
    ast.SetComp,
    ast.DictComp,
    ast.GeneratorExp,
)


@dataclass(frozen=True)
class Diagnostic:
    """A finding or an informational note, without its source line text."""

    rule: str
    cwe: int
    line: int
    message: str
    is_note: bool = False


@dataclass(eq=False)
class Module:
    """A parsed source file and the analysis results for it."""

    path: PurePath
    text: str
    tree: ast.Module
    nodes_by_type: dict[type, list[ast.AST]]
    diagnostics: list[Diagnostic] = field(default_factory=list)
    incomplete_reason: str = ""
    """Why the analysis of this module is incomplete, or "" if it is complete."""
    command_lines: set[str] = field(default_factory=set)
    """The command lines that the module runs, with a NUL character for each unknown substring."""
    server_command_lines: set[str] = field(default_factory=set)
    """The command lines of the MCP servers that the module starts, in the same format."""

    def get_nodes[N: ast.AST](self, node_type: type[N]) -> list[N]:
        """Return the AST nodes of one type.

        Args:
            node_type: The exact node class. Subclasses do not match.

        Returns:
            The nodes in breadth-first order. The caller must not modify the list.
        """
        return self.nodes_by_type.get(node_type, [])  # type: ignore[return-value]

    @property
    def functions(self) -> list[FunctionNode]:
        return [*self.get_nodes(ast.FunctionDef), *self.get_nodes(ast.AsyncFunctionDef)]


def get_parent(node: ast.AST) -> ast.AST | None:
    """Return the parent of node, or None for the module node."""
    return getattr(node, "_bandit_parent", None)


def iter_ancestors(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the ancestors of node below its enclosing function, innermost first."""
    while (ancestor := get_parent(node)) is not None and not isinstance(ancestor, FunctionNode):
        yield (node := ancestor)


def get_enclosing_scope(node: ast.AST) -> ast.AST:
    """Return the function that contains node, or the module node if there is none."""
    while (ancestor := get_parent(node)) is not None:
        node = ancestor
        if isinstance(node, FunctionNode):
            break
    return node


def parse_module(source: bytes, path: PurePath) -> Module:
    """Parse and index a Python source file.

    Args:
        source: The raw file content. It is decoded as Python decodes it, because a `coding` declaration can
            turn an apparent comment into code.
        path: The file's path, used to resolve imports.

    Returns:
        The module, with no diagnostics yet.

    Raises:
        UnknowError: If source is too large, too deeply nested, undecodable or syntactically invalid.
    """
    if len(source) > MAX_SOURCE_BYTES:
        raise UnknowError(f"larger than the limit of {MAX_SOURCE_BYTES:,} bytes")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        text = decode_source(source)
    except SyntaxError as error:
        python_version = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        if source.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise UnknowError(f"UTF-16 text, which {python_version} cannot run. Save it as UTF-8") from None
        raise UnknowError(
            f"does not parse as {python_version}, line {error.lineno or 1}: {error.msg}"
        ) from None
    except ValueError, LookupError:
        raise UnknowError("not Python source text. Save it as UTF-8") from None
    except RecursionError, MemoryError:
        raise UnknowError("nested too deeply to parse") from None
    return Module(path, text, tree, _index_nodes_by_type(tree))


def _index_nodes_by_type(tree: ast.Module) -> dict[type, list[ast.AST]]:
    """Group all nodes by type in one traversal, and set the parent links that Bandit's tests expect."""
    nodes: dict[type, list[ast.AST]] = defaultdict(list)
    level: list[ast.AST] = [tree]
    for _ in range(MAX_NESTING_DEPTH):
        next_level = []
        for node in level:
            nodes[type(node)].append(node)
            if isinstance(node, ast.Name | ast.Constant):
                continue
            for name in node._fields:
                value = getattr(node, name)
                for child in value if isinstance(value, list) else (value,):
                    if isinstance(child, ast.AST) and child._fields:
                        child._bandit_parent = node  # type: ignore[attr-defined]
                        next_level.append(child)
        if not next_level:
            return nodes
        level = next_level
    raise UnknowError(f"nested more than {MAX_NESTING_DEPTH} levels deep")


def iter_import_bindings(statements: Iterable[ast.Import | ast.ImportFrom]) -> Iterable[tuple[str, str]]:
    """List the names that import statements bind.

    Args:
        statements: The `import` and `from ... import` nodes.

    Yields:
        (bound name, imported dotted name) for each alias. A relative import keeps its leading dots.
    """
    for node in statements:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                module_prefix = "." * node.level + (f"{node.module}." if node.module else "")
                yield alias.asname or alias.name, module_prefix + alias.name
            elif alias.asname:
                yield alias.asname, alias.name
            else:
                yield (alias.name.partition(".")[0],) * 2


class Project:
    """The modules that are analyzed together, indexed for import resolution."""

    def __init__(self, modules: Sequence[Module]) -> None:
        self.modules = modules
        self._modules_by_path = {_get_module_path_parts(module.path): module for module in modules}
        self.get_root_package = cache(self._find_root_package)

    def _find_root_package(self, module: Module) -> tuple[str, ...]:
        """Return the path of the outermost package that contains module, or else of the file itself."""
        directories = (module.path.parts[:depth] for depth in range(len(module.path.parts)))
        return next(
            (directory for directory in directories if self._is_package(directory)), module.path.parts
        )

    def _is_package(self, directory: tuple[str, ...]) -> bool:
        return directory in self._modules_by_path and self._modules_by_path[directory].path.stem == "__init__"

    def find_module(self, dotted_name: str, importer: Module) -> Module | None:
        """Return the project module that importer imports as dotted_name, or None.

        An absolute name is searched for in each ancestor directory of importer, innermost first.
        """
        name = dotted_name.lstrip(".")
        level, name_parts = len(dotted_name) - len(name), tuple(filter(None, name.split(".")))
        directory = importer.path.parts[:-1]
        if level:
            return self._modules_by_path.get(directory[: len(directory) - level + 1] + name_parts)
        # A file that shadows a standard library module must not hide that module's sinks.
        if not name_parts or name_parts[0] in sys.stdlib_module_names:
            return None
        for depth in range(len(directory), -1, -1):
            search_directory = directory[:depth]
            module = self._modules_by_path.get(search_directory + name_parts)
            if module is not None and module is not importer and not self._is_package(search_directory):
                return module
        return None


def _get_module_path_parts(path: PurePath) -> tuple[str, ...]:
    return path.parts[:-1] if path.stem == "__init__" else (*path.parts[:-1], path.stem)
