"""Join operations for abstract values and facts at control-flow merge points."""

from collections.abc import Sequence
from functools import lru_cache

from unknow.code_analysis.domain.taint import (
    EMPTY_SET,
    NONE,
    UNKNOWN_TEXT,
    UNTAINTED,
    AbstractValue,
    Facts,
    LibraryObject,
    Taint,
    apply_facts_to_taint,
    combine_values,
    make_record,
    make_sequence,
)
from unknow.code_analysis.tables.hazards import HAZARDS, Traits

_MAX_CONSTANTS = 64


def conjoin_facts(first: Facts | None, second: Facts | None) -> Facts | None:
    """Return the facts that hold when both first and second hold. None denotes an infeasible path."""
    return None if first is None or second is None else first | second


@lru_cache(maxsize=4096)
def join_facts(first: Facts | None, second: Facts | None) -> Facts | None:
    """Return the facts that hold when first or second holds. None denotes an infeasible path."""
    if first is None or second is None or first == second:
        return second if first is None else first
    common_facts = set(first & second)
    for fact in first ^ second:
        bare_taint = Taint(fact.source, fact.access_path)
        first_traits, second_traits = (
            apply_facts_to_taint(bare_taint, first).traits,
            apply_facts_to_taint(bare_taint, second).traits,
        )
        if common_traits := first_traits & second_traits | _find_hazards_mitigated_by_both(
            first_traits, second_traits
        ):
            common_facts.add(Taint(fact.source, fact.access_path, common_traits))
    return frozenset(common_facts)


@lru_cache(maxsize=1024)
def _find_hazards_mitigated_by_both(left: Traits, right: Traits) -> set[str]:
    """Return the hazards that both trait sets mitigate, possibly through different traits."""
    return (
        {h.name for h in HAZARDS if h.is_mitigated_by(left) and h.is_mitigated_by(right)}
        if left and right
        else set()
    )


def join_all(values: Sequence[AbstractValue]) -> AbstractValue:
    """Return the join of values, or UNTAINTED if there are none."""
    result = values[0] if values else UNTAINTED
    for value in values[1:]:
        result = join_values(result, value)
    return result


def join_values(left: AbstractValue, right: AbstractValue) -> AbstractValue:
    """Return a value that over-approximates both left and right.

    A constant `None` is treated as uninitialized, so joining with it loses no precision.
    """
    if left is right or left == right:
        return left
    branch_facts = join_facts(left.if_true, right.if_true), join_facts(left.if_false, right.if_false)
    for absent, present in ((left, right), (right, left)):
        if absent.is_constant and absent.constants == NONE.constants:
            return present._replace(if_true=branch_facts[0], if_false=branch_facts[1])
    constants = left.constants | right.constants
    combined = combine_values(
        (left, right),
        left.dotted_name if left.dotted_name[:1] not in ("", "?") else right.dotted_name or left.dotted_name,
    )
    shape = _join_structure(left, right)
    return AbstractValue(
        *combined[:3],
        constants if len(constants) <= _MAX_CONSTANTS else EMPTY_SET,
        left.is_constant and right.is_constant,
        left.text if left.text == right.text else _get_common_prefix(left.text, right.text) + UNKNOWN_TEXT,
        shape.items,
        shape.fields,
        shape.node_count,
        tuple(dict.fromkeys(_get_call_targets(left) + _get_call_targets(right))),
        left.instance_of or right.instance_of,
        left.receiver or right.receiver,
        *branch_facts,
    )


def _get_common_prefix(left: str, right: str) -> str:
    mismatch_indices = (index for index, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
    return left[: next(mismatch_indices, len(right))]


def _get_call_targets(value: AbstractValue) -> tuple[object, ...]:
    is_library = value.dotted_name[:1].isalpha() and not (
        value.targets or value.taints or {"(", "|"} & set(value.dotted_name)
    )
    return (LibraryObject(value.dotted_name),) if is_library else value.targets


def _join_structure(left: AbstractValue, right: AbstractValue) -> AbstractValue:
    if left.items is not None and right.items is not None:
        shorter, longer = sorted((left.items, right.items), key=len)
        return make_sequence([*map(join_values, shorter, longer, strict=False), *longer[len(shorter) :]])
    if left.fields is not None and right.fields is not None:
        fields = dict(left.fields)
        for key, value in right.fields:
            fields[key] = join_values(fields[key], value) if key in fields else value
        return make_record(fields)
    structured, unstructured = (left, right) if left.node_count > right.node_count else (right, left)
    return UNTAINTED if unstructured.taints else structured
