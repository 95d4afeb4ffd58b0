"""Transfer functions for binary operators."""

import ast
import operator
from collections.abc import Callable

from unknow.code_analysis.domain import strings
from unknow.code_analysis.domain.frames import Frame
from unknow.code_analysis.domain.memory_model import append_items, unpack_items, update_fields
from unknow.code_analysis.domain.taint import (
    UNKNOWN_TEXT,
    AbstractValue,
    add_traits,
    combine_values,
    is_template,
    make_facts,
    make_literal,
    make_record,
)
from unknow.code_analysis.rules import input_bounds, resource_exhaustion
from unknow.code_analysis.tables import hazards as h

_FOLDABLE_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: a // (b or 1),
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.Pow: lambda a, b: int(a ** min(max(b, 0), 64)),
    ast.LShift: lambda a, b: a << min(max(b, 0), 64),
}
_MAX_FOLDED_MAGNITUDE = 2**64


def evaluate_binary_operation(
    frame: Frame,
    node: ast.expr | ast.stmt,
    operation: ast.operator,
    left: AbstractValue,
    right: AbstractValue,
) -> AbstractValue:
    """Return the value of `left operation right`, and run the arithmetic rules on tainted operands."""
    left, right = frame.refine_value(left), frame.refine_value(right)
    a, b = left.constant, right.constant
    if (
        isinstance(a, int)
        and isinstance(b, int)
        and type(operation) in _FOLDABLE_OPERATORS
        and abs(a) + abs(b) < _MAX_FOLDED_MAGNITUDE
    ):
        return make_literal(_FOLDABLE_OPERATORS[type(operation)](a, b))
    if left.taints or right.taints:
        resource_exhaustion.check_arithmetic(frame, node, operation, left, right)
        input_bounds.check_arithmetic(frame, node, operation, left, right)
    if isinstance(operation, ast.BitXor) and (left.taints or right.taints):
        frame.record_effect("xor", node)
    combined = combine_values((left, right))._replace(is_constant=left.is_constant and right.is_constant)
    match operation:
        case ast.Add() if is_template(left) and is_template(right):
            return strings.make_template_string([left, right])
        case ast.Add() if left.items is not None:
            return append_items(left, unpack_items(right))
        case ast.Add() if right.items is not None:
            return append_items(right._replace(items=()), [*unpack_items(left), *right.items])
        case ast.Add() if not (left.int_constants or right.int_constants):
            return strings.concatenate_strings([left, right])
        case ast.Mod() if left.text != UNKNOWN_TEXT or right.items is not None or right.fields is not None:
            return strings.apply_percent_format(left, right)
        case ast.Mod() if isinstance(b, int):
            return add_traits(combined, h.SANITIZED_TRAITS)
        case ast.Div() if not right.int_constants and (
            left.dotted_name.startswith("pathlib.") or not _is_number(right)
        ):
            return strings.join_path([left, right])._replace(dotted_name="pathlib.Path()")
        case ast.Mult() if left.text != UNKNOWN_TEXT and isinstance(b, int) and len(left.text) * b <= 256:
            return make_literal(left.text * b)
        case ast.BitOr() if left.fields is not None and right.fields is not None:
            return make_record(update_fields(dict(left.fields), dict(right.fields)))
        case ast.BitOr():
            # For flags, keep all names, and the permission bits that either operand sets.
            return combined._replace(
                dotted_name=f"{left.dotted_name}|{right.dotted_name}"[:400],
                constants=left.constants | right.constants,
            )
        case ast.BitAnd() if isinstance(b, int):
            return add_traits(combined, h.SANITIZED_TRAITS)
        case ast.Sub() if left.dotted_name == "set()" and not right.taints:
            return combined._replace(if_false=make_facts(left, h.SANITIZED_TRAITS))
    return combined


def _is_number(value: AbstractValue) -> bool:
    return bool(value.taints) and all(h.NO_LETTERS in taint.traits for taint in value.taints)
