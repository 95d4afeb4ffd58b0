"""Detect the functions that the analyzed code registers as tools or routes."""

import ast
from collections.abc import Mapping, Sequence

from unknow.code_analysis.domain.frames import CallSite, ClassInfo, EntryPoint, FunctionInfo, PartialFunction
from unknow.code_analysis.domain.memory_model import get_identifier
from unknow.code_analysis.domain.taint import UNTAINTED, AbstractValue
from unknow.code_analysis.modules import FunctionNode, Module, get_enclosing_scope
from unknow.code_analysis.tables import sources


def _is_entry_point_decorator(decorator: ast.expr) -> bool:
    callee = decorator.func if isinstance(decorator, ast.Call) else decorator
    return _is_tool_marker(get_identifier(callee)) or _is_route_decorator(callee)


def _is_tool_marker(name: str) -> bool:
    return name in sources.TOOL_MARKERS or name.endswith("_tool")


def _is_route_decorator(callee: ast.expr) -> bool:
    is_mock = get_identifier(callee) == "patch" and get_identifier(getattr(callee, "value", callee)) in (
        "mock",
        "patch",
    )
    return get_identifier(callee) in sources.ROUTE_DECORATORS and not is_mock


def _imports_html_framework(module: Module) -> bool:
    module_names = [node.module or "" for node in module.get_nodes(ast.ImportFrom)]
    module_names += [alias.name for node in module.get_nodes(ast.Import) for alias in node.names]
    return any(module_name.partition(".")[0] in sources.HTML_FRAMEWORKS for module_name in module_names)


def _extract_description(positional: Sequence[AbstractValue], keywords: Mapping[str, AbstractValue]) -> str:
    arguments = [*positional, *(keywords[key] for key in ("name", "title", "description") if key in keywords)]
    return " ".join(*value.string_constants for value in arguments)


def register_decorated_entry_point(
    function: FunctionInfo,
    callee: ast.expr,
    positional: Sequence[AbstractValue],
    keywords: Mapping[str, AbstractValue],
) -> None:
    """Register function as an entry point if its decorator, callee, marks a tool or a route."""
    description = _extract_description(positional, keywords)
    if _is_tool_marker(get_identifier(callee)):
        function.defining_frame.analysis.register_entry_point(EntryPoint(function, "tool", description))
    elif _is_route_decorator(callee):
        is_page = (
            _imports_html_framework(function.defining_frame.module)
            or "HTML" in keywords.get("response_class", UNTAINTED).dotted_name
        )
        function.defining_frame.analysis.register_entry_point(
            EntryPoint(function, "page" if is_page else "api", description, description)
        )


def register_method_entry_point(function: FunctionInfo, owner: ClassInfo) -> None:
    """Register the method function as an entry point if owner is a tool, a handler or an unpickler."""
    bases = [*owner.get_library_bases(), *(ancestor.node.name for ancestor in owner.class_hierarchy[1:])]
    analysis = function.defining_frame.analysis
    if function.name in sources.TOOL_METHODS and any("Tool" in base for base in bases):
        analysis.register_entry_point(EntryPoint(function, "tool", ast.get_docstring(owner.node) or ""))
    elif function.name.removeprefix("do_").lower() in sources.ROUTE_DECORATORS and any(
        base.endswith(("Handler", "View", "Resource")) for base in bases
    ):
        analysis.register_entry_point(EntryPoint(function, "api"))
    elif function.name == "find_class":  # The pickle stream controls the arguments.
        analysis.register_entry_point(EntryPoint(function, "plain"))


def register_callback_entry_points(call: CallSite) -> None:
    """Register the functions passed to calls such as `mcp.add_tool(f)` and `mcp.tool()(f)`."""
    callee = call.node.func
    name = get_identifier(callee.func if isinstance(callee, ast.Call) else callee)
    for keyword, value in (*(("", value) for value in call.positional), *call.keywords.items()):
        for target in value.targets:
            function = (
                next(iter(target.function.targets), None) if isinstance(target, PartialFunction) else target
            )
            if not isinstance(function, FunctionInfo):
                continue
            if name in sources.TOOL_MARKERS or keyword in sources.TOOL_KEYWORDS:
                call.frame.analysis.register_entry_point(
                    EntryPoint(function, "tool", _extract_description(call.positional, call.keywords))
                )
            elif name in sources.COMMAND_DECORATORS:
                function.decorators |= {name}
            elif name in sources.ROUTE_CALLS:
                call.frame.analysis.register_entry_point(
                    EntryPoint(function, "page" if _imports_html_framework(call.frame.module) else "api")
                )


def has_entry_point_decorator(function: FunctionNode) -> bool:
    """Return whether function is decorated as a tool or a route."""
    return any(map(_is_entry_point_decorator, function.decorator_list))


def is_implicit_entry_point(function: FunctionInfo, *, has_registered_entry_points: bool) -> bool:
    """Return whether an uncalled function is assumed to be called externally with untrusted input."""
    name, node = function.name, function.node
    if isinstance(node, ast.Lambda) or function.decorators & sources.COMMAND_DECORATORS:
        return False
    if name in ("main", "__init__") or name.startswith("test_") or _returns_inner_function(node):
        return False
    if has_registered_entry_points and (
        name.startswith("_") or not isinstance(get_enclosing_scope(node), ast.Module)
    ):
        return False
    return not any(
        isinstance(inner, FunctionNode) and has_entry_point_decorator(inner) for inner in node.body
    )


def _returns_inner_function(function: FunctionNode) -> bool:
    inner_names = {statement.name for statement in function.body if isinstance(statement, FunctionNode)}
    last = function.body[-1]
    return isinstance(last, ast.Return) and getattr(last.value, "id", None) in inner_names
