"""Interpret function definitions, class definitions and type annotations."""

import ast
from collections.abc import Callable, Sequence

from unknow.code_analysis.domain.frames import ClassInfo, Frame, FunctionInfo
from unknow.code_analysis.domain.memory_model import get_identifier
from unknow.code_analysis.domain.taint import AbstractValue
from unknow.code_analysis.interpreter.entry_points import (
    register_decorated_entry_point,
    register_method_entry_point,
)
from unknow.code_analysis.interpreter.expressions import evaluate_expression
from unknow.code_analysis.modules import FunctionNode

_UNINFORMATIVE_TYPE_PREFIXES = ("typing.", "collections.", "?")


def define_function(frame: Frame, node: FunctionNode, owner: ClassInfo | None) -> AbstractValue:
    """Register the function at node and any entry point that it declares, and return its value."""
    decorator_callees = [d.func if isinstance(d, ast.Call) else d for d in node.decorator_list]
    function = FunctionInfo(node, frame, owner, frozenset(map(get_identifier, decorator_callees)))
    function_value = frame.analysis.register_function(function)
    for default in (*node.args.defaults, *node.args.kw_defaults):
        evaluate_expression(frame, default)
    for decorator_callee, decorator in zip(decorator_callees, node.decorator_list, strict=True):
        evaluate_expression(frame, decorator)
        call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator_callee, [], [])
        keywords = {k.arg: evaluate_expression(frame, k.value) for k in call.keywords if k.arg}
        register_decorated_entry_point(
            function,
            decorator_callee,
            [evaluate_expression(frame, argument) for argument in call.args],
            keywords,
        )
    if owner is not None:
        register_method_entry_point(function, owner)
    return function_value


def define_class(
    frame: Frame, node: ast.ClassDef, execute_block: Callable[[Frame, Sequence[ast.stmt]], bool]
) -> AbstractValue:
    """Interpret the class body at node with execute_block, and return the class's value."""
    class_info = ClassInfo(
        node, [evaluate_expression(frame, base) for base in node.bases], defining_frame=frame
    )
    for decorator in node.decorator_list:
        evaluate_expression(frame, decorator)
    enclosing_state = frame.state
    frame.state = enclosing_state.fork(None)
    for statement in node.body:
        if isinstance(statement, FunctionNode):
            method = define_function(frame, statement, class_info)
            if not method.targets[0].decorators & {"setter", "deleter"}:
                frame.state.variables[statement.name] = method
        else:
            execute_block(frame, [statement])
            if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
                class_info.annotations[statement.target.id] = statement
    class_info.members = {
        n: v for n, v in frame.state.variables.items() if enclosing_state.variables.get(n) is not v
    }
    frame.state = enclosing_state
    return AbstractValue(targets=(class_info,))


def get_union_members(annotation: ast.expr | None) -> list[ast.expr]:
    """Return the members of a union annotation, unwrapping `Optional`, `Annotated` and string quotes."""
    match annotation:
        case None:
            return []
        case ast.BinOp():
            return get_union_members(annotation.left) + get_union_members(annotation.right)
        case ast.Subscript() if (name := get_identifier(annotation.value)) in (
            "Optional",
            "Union",
            "Annotated",
        ):
            members = annotation.slice.elts if isinstance(annotation.slice, ast.Tuple) else [annotation.slice]
            return [*get_union_members(member) for member in members[: 1 if name == "Annotated" else None]]
        case ast.Constant(value=str(name)) if name.isidentifier():
            return [ast.copy_location(ast.Name(name, ast.Load()), annotation)]
    return [annotation]


def apply_annotation(frame: Frame, value: AbstractValue, annotation: ast.expr | None) -> AbstractValue:
    """Return value with the type that annotation names, unless its type is already known."""
    if (
        annotation is None
        or value.instance_of
        or value.dotted_name[:1] not in ("", "?")
        or value.text != "\0"
    ):
        return value
    for member in get_union_members(annotation):
        if isinstance(member, ast.Name | ast.Attribute):
            annotated_type = evaluate_expression(frame, member)
            for target in annotated_type.targets:
                if isinstance(target, ClassInfo) and not value.taints and value.fields is None:
                    return frame.analysis.get_default_instance(target)
            if (
                "." in annotated_type.dotted_name
                and not annotated_type.dotted_name.startswith(_UNINFORMATIVE_TYPE_PREFIXES)
                and value.dotted_name != "?request"
            ):
                return (
                    AbstractValue(f"{annotated_type.dotted_name}()")
                    if value.is_constant
                    else value._replace(dotted_name=f"{annotated_type.dotted_name}()")
                )
    return value
