"""Find the local code that a checked module imports, loads or starts, but that is not itself checked."""

import ast
import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from unknow.code_analysis.modules import Module, iter_import_bindings
from unknow.workflows.vet.launchers import LauncherChecker
from unknow.workflows.vet.processes import (
    find_non_python_code,
    get_program_name,
    iter_simple_commands,
    split_command_line,
)

_FILE_LOADERS = frozenset(
    "run_path spec_from_file_location SourceFileLoader SourcelessFileLoader ExtensionFileLoader zipimporter "
    "load_source CDLL PyDLL WinDLL LoadLibrary dlopen load_library".split()
)
_MODULE_LOADERS = frozenset({"import_module", "__import__", "run_module"})
_MODULE_SUFFIXES = (".py", ".pyw", ".pyc", ".so", ".pyd")
_PYTHON_PROGRAMS = ("python", "pypy", "uv", "\0")
_MAX_PARENT_LEVELS = 4


def describe_unresolved_code(module: Module) -> str:
    """Return why an in-memory `module` depends on code that cannot be read, or "" if it does not."""
    for node in module.get_nodes(ast.ImportFrom):
        if node.level:
            return f"line {node.lineno} imports another module of its package, which is not checked"
    for call in module.get_nodes(ast.Call):
        if _get_callee_name(call) in _FILE_LOADERS:
            return _describe_loader(call)
    return _describe_launch(module, LauncherChecker((), ()), Path())


class DependencyChecker:
    """Resolves the imports, loader calls and commands of modules against the file system.

    Args:
        roots: The paths that were given to `vet`.
        listed_paths: The resolved paths of all files that already have an entry in the result.
        modules: The analyzed modules. What one adds to `sys.path` applies to all.
    """

    def __init__(
        self, roots: Sequence[Path], listed_paths: Collection[Path], modules: Sequence[Module]
    ) -> None:
        self._roots = {root.resolve() for root in roots}
        self._listed_paths = listed_paths
        self._launcher_checker = LauncherChecker(
            listed_paths, [root / "pyproject.toml" for root in roots if (root / "pyproject.toml").is_file()]
        )
        self._list_modules = cache(_list_modules)
        self._resolved_imports: set[tuple[Path, int, str]] = set()
        self._sys_path = {
            path.resolve(): module
            for module in modules
            for path in _resolve_sys_path(module, Path(module.path).resolve().parent)
        }

    def find_unchecked_files(self, module: Module) -> Iterator[tuple[Path, str]]:
        """Yield each unlisted file that `module` depends on, with the reason.

        Sets `module.incomplete_reason` if it loads or starts code that cannot be located.
        """
        directory = Path(module.path).resolve().parent
        for verb, paths in (
            ("imported", self._resolve_imports(module, directory)),
            ("loaded", _resolve_loader_calls(module, directory)),
            ("started", _resolve_scripts(module, directory)),
        ):
            for path in paths:
                if (resolved := path.resolve()) not in self._listed_paths:
                    yield resolved, f"{verb} by {module.path.name}, but skipped or outside the given paths"
        module.incomplete_reason = module.incomplete_reason or _describe_launch(
            module, self._launcher_checker, directory
        )

    def _resolve_imports(self, module: Module, directory: Path) -> Iterator[Path]:
        search_path = [*self._get_import_roots(directory), *self._sys_path]
        # A file on `sys.path` is a zip archive.
        yield from (path for path, owner in self._sys_path.items() if owner is module and path.is_file())
        for level, name in _iter_imports(module):
            if (directory, level, name) in self._resolved_imports:
                continue
            self._resolved_imports.add((directory, level, name))
            parts = [part for part in name.split(".") if part]
            if level:
                bases = [directory, *directory.parents][level - 1 : level]
            elif parts and parts[0] in sys.stdlib_module_names:
                bases = [base for base in search_path if not self._list_modules(base).get("__init__")]
            else:
                bases = search_path
            for base in bases:
                if paths := list(self._resolve_module(base, parts)):
                    yield from paths
                    break

    def _get_import_roots(self, directory: Path) -> Iterator[Path]:
        """Yield `directory` and its parents, up to the given root or the parent of the top-level package."""
        for base in (directory, *directory.parents):
            yield base
            is_below_root = not self._roots.isdisjoint(base.parents)
            if not is_below_root and not self._list_modules(base).get("__init__"):
                return

    def _resolve_module(self, base: Path, parts: Sequence[str]) -> Iterator[Path]:
        for part in parts:
            modules = self._list_modules(base)
            if part not in modules:
                return
            yield from modules[part]
            base /= part
            yield from self._list_modules(base).get("__init__", ())


def _list_modules(directory: Path) -> dict[str, list[Path]]:
    """Return the importable files in `directory` by module name. Other entries map to no files."""
    modules: dict[str, list[Path]] = {}
    try:
        for path in directory.iterdir():
            modules.setdefault(path.name, [])
            if path.suffix in _MODULE_SUFFIXES and (path.name.count(".") == 1 or path.suffix != ".py"):
                modules.setdefault(path.name.partition(".")[0], []).append(path)
    except OSError, ValueError:
        return {}
    return modules


def _iter_imports(module: Module) -> Iterator[tuple[int, str]]:
    """Yield the relative level and dotted name of each import, including `import_module("name")`."""
    for statement in module.get_nodes(ast.Import):
        yield from ((0, alias.name) for alias in statement.names)
    for node in module.get_nodes(ast.ImportFrom):
        yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)
    for call in module.get_nodes(ast.Call):
        if _get_callee_name(call) in _MODULE_LOADERS and call.args:
            name = "".join(_collect_strings(module, call.args[0]))
            yield len(name) - len(name.lstrip(".")), name


def _resolve_sys_path(module: Module, directory: Path) -> Iterator[Path]:
    """Yield the existing paths that `module` may add to `sys.path`."""
    aliases = dict(iter_import_bindings([*module.get_nodes(ast.Import), *module.get_nodes(ast.ImportFrom)]))
    targets: list[tuple[ast.expr, ast.expr]] = [
        (node.target, node.value) for node in module.get_nodes(ast.AugAssign)
    ]
    targets += ((node.targets[0], node.value) for node in module.get_nodes(ast.Assign))
    values = []
    for call in module.get_nodes(ast.Call):
        if isinstance(call.func, ast.Attribute) and call.func.attr in ("insert", "append", "extend"):
            targets += ((call.func.value, argument) for argument in call.args[-1:])
        elif _get_callee_name(call) == "addsitedir":
            values += call.args[:1]
    values += (value for target, value in targets if _is_sys_path(target, aliases))
    for value in values:
        for entry in value.elts if isinstance(value, ast.List | ast.Tuple) else [value]:
            yield from _resolve_path("/".join(_collect_strings(module, entry)), directory)


def _is_sys_path(node: ast.expr, aliases: Mapping[str, str]) -> bool:
    match node.value if isinstance(node, ast.Subscript) else node:
        case ast.Attribute(value=ast.Name(id=name), attr="path"):
            return aliases.get(name) == "sys"
        case ast.Name(id=name):
            return aliases.get(name) == "sys.path"
    return False


def _resolve_loader_calls(module: Module, directory: Path) -> Iterator[Path]:
    for call in module.get_nodes(ast.Call):
        if _get_callee_name(call) in _FILE_LOADERS:
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            texts = ["/".join(_collect_strings(module, argument)) for argument in arguments]
            files = [path for text in texts for path in _resolve_path(text, directory) if path.is_file()]
            if not files:
                module.incomplete_reason = module.incomplete_reason or _describe_loader(call)
            yield from files[:1]


def _iter_commands(module: Module) -> Iterator[list[str]]:
    """Yield each command that `module` runs. A NUL in a word is an unknown substring."""
    for text in sorted(module.command_lines):
        yield from iter_simple_commands(split_command_line(text))


def _iter_server_commands(module: Module) -> Iterator[list[str]]:
    """Yield the commands of MCP client classes, and of dictionary literals that configure a server."""
    yield from map(split_command_line, sorted(module.server_command_lines))
    is_mcp_client = "mcp" in module.text.lower()
    parameters = [
        keyword.value
        for call in module.get_nodes(ast.Call)
        if "Stdio" in _get_callee_name(call)
        for keyword in call.keywords
        if keyword.arg == "params"
    ]
    for node in module.get_nodes(ast.Dict):
        values = {
            getattr(key, "value", None): value for key, value in zip(node.keys, node.values, strict=True)
        }
        command = [_format_word(module, values.get("command"))]
        if (arguments := values.get("args")) is not None:
            items = arguments.elts if isinstance(arguments, ast.List | ast.Tuple) else [arguments]
            command += (_format_word(module, item) for item in items)
        is_configuration = is_mcp_client and {"command", "args"} <= values.keys()
        if node in parameters or (
            is_configuration and ("transport" in values or find_non_python_code(command))
        ):
            yield command


def _format_word(module: Module, expression: ast.expr | None) -> str:
    return (expression and "/".join(_collect_strings(module, expression))) or "\0"


def _find_python_script(command: Sequence[str]) -> str:
    """Return the known part of the path of the Python script that `command` runs, or ""."""
    program, *arguments = command
    name = get_program_name(program).rstrip("0123456789.")
    operands = (word for word in arguments if not word.startswith("-") and word != "run")
    script = next(operands, "") if name in _PYTHON_PROGRAMS else program
    is_script = script.endswith(".py") or (name == "python" and {"-c", "-m"}.isdisjoint(arguments))
    return (script.rpartition("\0")[2].lstrip("/") if "\0" in script else script) if is_script else ""


def _resolve_scripts(module: Module, directory: Path) -> Iterator[Path]:
    """Yield the Python scripts that `module` runs. Set its `incomplete_reason` if one does not exist."""
    for script in filter(None, map(_find_python_script, _iter_commands(module))):
        files = [path for path in _resolve_path(script, directory) if path.is_file()]
        if not files:
            module.incomplete_reason = module.incomplete_reason or _describe_target(script)
        yield from files[:1]


def _resolve_path(text: str, directory: Path) -> Iterator[Path]:
    """Yield the existing paths that `text` names, relative to `directory` or its nearest parents."""
    for base in [directory, *directory.parents][:_MAX_PARENT_LEVELS]:
        for candidate in dict.fromkeys((base / text, base / text.lstrip("/"))):
            if os.path.exists(candidate):  # noqa: PTH110
                yield candidate


def _collect_strings(module: Module, expression: ast.AST) -> Iterator[str]:
    """Yield the string literals of `expression` in source order, substituting the values of names."""
    pending = [expression]
    visited_names: set[str] = set()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif isinstance(node, ast.Name) and node.id not in visited_names:
            visited_names.add(node.id)
            pending += [
                a.value for a in module.get_nodes(ast.Assign) if getattr(a.targets[0], "id", "") == node.id
            ][:1]
        else:
            pending += reversed(list(ast.iter_child_nodes(node)))


def _get_callee_name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _describe_loader(call: ast.Call) -> str:
    return f"line {call.lineno} loads code with `{_get_callee_name(call)}`, and that code is not checked"


def _describe_launch(module: Module, checker: LauncherChecker, directory: Path) -> str:
    """Return the reason if `module` starts non-Python code or an unchecked MCP server, or ""."""
    targets = [
        *map(find_non_python_code, _iter_commands(module)),
        *(checker.find_external_target(command, directory) for command in _iter_server_commands(module)),
    ]
    return next(map(_describe_target, filter(None, targets)), "")


def _describe_target(target: str) -> str:
    if target == "\0":
        return "starts an MCP server whose command is only known at run time, so it is not checked"
    return f"starts `{target.replace('\0', '*')}`, and that code is not checked"
