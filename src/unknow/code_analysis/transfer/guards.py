"""Derive the facts that hold for tainted data when a condition is true and when it is false."""

import ast
from collections.abc import Iterable

from unknow.code_analysis.domain.frames import Frame
from unknow.code_analysis.domain.memory_model import get_any_element
from unknow.code_analysis.domain.taint import (
    EMPTY_SET,
    MAX_PRECISE_TAINTS,
    NONE,
    AbstractValue,
    Facts,
    Taint,
    combine_values,
    make_facts,
)
from unknow.code_analysis.rules.input_validation import (
    check_extension_substring,
    check_partial_host_match,
    is_url_like,
)
from unknow.code_analysis.tables import hazards as h

_HOST_ATTRIBUTES = {"hostname", "netloc", "host"}
_SEPARATORS_BY_COUNT_PATH: dict[tuple[str, ...], str] = {
    ("parts", "len()"): "/",
    ("splitlines()", "len()"): "\r\n",
}
_ANCESTOR_ACCESSES = {"commonpath()", "commonprefix()", "parent", "parents", "dirname()"}


def make_condition(
    subject: AbstractValue, if_true: Facts = EMPTY_SET, if_false: Facts = EMPTY_SET
) -> AbstractValue:
    """Return an untainted Boolean value with the tags of subject and the given branch facts."""
    return AbstractValue(tags=subject.tags, if_true=if_true, if_false=if_false)


def add_truthiness_facts(value: AbstractValue) -> AbstractValue:
    """Return value as a condition. Empty values are safe, so `if name and not is_valid(name)` is complete."""
    if not 0 < len(value.taints) <= MAX_PRECISE_TAINTS or value.if_false is None or value.node_count > 1:
        return value
    empty_if_false = (t for t in value.taints if not any(step.endswith(")") for step in t.access_path[-1:]))
    return value._replace(
        if_false=value.if_false
        | make_facts(AbstractValue(taints=frozenset(empty_if_false)), h.SANITIZED_TRAITS)
    )


def negate_condition(value: AbstractValue) -> AbstractValue:
    """Return the condition `not value`."""
    value = add_truthiness_facts(value)
    return AbstractValue(tags=value.tags, if_true=value.if_false, if_false=value.if_true)


def is_trusted_reference(reference: AbstractValue, subject: AbstractValue) -> bool:
    """Return whether an attacker who controls subject cannot also control reference."""
    reference_sources = {taint.source for taint in reference.taints if not taint.traits >= h.SANITIZED_TRAITS}
    is_independent = not reference_sources or any(
        taint.source not in reference_sources for taint in subject.taints
    )
    return is_independent and all(source.kind != "declared" for source in reference_sources)


def make_url_facts(value: AbstractValue, components: set[str], traits: Iterable[str]) -> Facts:
    """Return facts with traits about each whole URL of which value is one of the parsed components."""
    return frozenset(
        Taint(t.source, t.access_path[: t.access_path.index("url()")], frozenset(traits))
        for t in value.taints
        if "url()" in t.access_path and components.intersection(t.access_path)
    )


def make_host_check_facts(value: AbstractValue, check_trait: str = h.ALLOWLISTED_HOST) -> Facts:
    """Return the facts that hold once the host in value passes the check that check_trait names."""
    return make_url_facts(value, _HOST_ATTRIBUTES, {h.HOST.name, check_trait}) | make_facts(
        value, {h.HOST.name, check_trait}
    )


def make_path_containment_facts(value: AbstractValue, trait: str = h.PATH.name) -> Facts:
    """Return the facts that hold if value is inside a directory. Only a normalized path gains trait."""
    return frozenset(
        Taint(
            t.source,
            tuple(s for s in t.access_path if s not in _ANCESTOR_ACCESSES),
            frozenset({trait, h.RELATIVE, h.URL_PATH.name}),
        )
        if h.NORMALIZED_PATH in t.traits
        else Taint(t.source, t.access_path, frozenset({h.RELATIVE}))
        for t in value.taints
    )


def make_allowlist_facts(value: AbstractValue) -> Facts:
    """Return the facts that hold if value equals one of a set of trusted values."""
    last_accesses = {*taint.access_path[-1:] for taint in value.taints}
    if last_accesses & _ANCESTOR_ACCESSES:
        return make_path_containment_facts(
            value, h.PREFIX_ONLY if "commonprefix()" in last_accesses else h.PATH.name
        )
    if "len()" in last_accesses:
        return make_bound_facts(value, h.SIZE.name)
    return (
        make_facts(value, h.SANITIZED_TRAITS)
        | make_url_facts(value, _HOST_ATTRIBUTES, {h.HOST.name, h.ALLOWLISTED_HOST})
        | make_url_facts(value, {"scheme"}, {h.WEB_SCHEME})
    )


def make_bound_facts(value: AbstractValue, trait: str) -> Facts:
    """Return facts with the bound trait about value, or about x if value is `len(x)`."""
    locations = (
        (t.source, t.access_path[:-1] if t.access_path[-1:] == ("len()",) else t.access_path)
        for t in value.taints
    )
    return frozenset(Taint(*location, frozenset({trait})) for location in locations)


def lift_element_facts(facts: Facts | None) -> Facts:
    """Extend facts that hold for every element to the container, except for size bounds."""
    lifted_facts = set()
    for source, access_path, traits in facts or ():
        wildcard_index = (
            len(access_path) - 1 - access_path[::-1].index("*") if "*" in access_path else len(access_path)
        )
        container_path = (
            access_path[:wildcard_index] if access_path[wildcard_index + 1 :] == () else access_path
        )
        lifted_facts.add(
            Taint(source, container_path, traits - {h.SIZE.name} if container_path != access_path else traits)
        )
        lifted_facts.add(Taint(source, access_path, traits))
    return frozenset(lifted_facts)


def get_absence_traits(texts: Iterable[str]) -> set[str]:
    """Return the traits of a string that contains none of texts."""
    return {
        h.NO_DOTDOT if text in ("..", "../") else text for text in texts if len(text) == 1 or ".." in text
    }


def evaluate_comparison(
    frame: Frame, node: ast.Compare, operator: ast.cmpop, left: AbstractValue, right: AbstractValue
) -> AbstractValue:
    """Return the condition `left operator right` with its branch facts."""
    operands = combine_values((left, right))
    if (
        right.is_constant
        and right.constants in (NONE.constants, {False}, {True})
        and not right.int_constants[1:]
    ):
        truthy = right.constant is True
        if isinstance(operator, ast.Is | ast.IsNot) or (isinstance(operator, ast.Eq | ast.NotEq) and truthy):
            test = left if truthy else negate_condition(left)
            # A value that is not None may still be empty, which a guard need not reject.
            return test if isinstance(operator, ast.Is | ast.Eq) else negate_condition(test)
    if not operands.taints:
        return make_condition(operands)
    match operator:
        case ast.Eq() | ast.Is():
            return make_condition(
                operands, _make_equality_facts(left, right) | _make_equality_facts(right, left)
            )
        case ast.NotEq() | ast.IsNot():
            return make_condition(
                operands, EMPTY_SET, _make_equality_facts(left, right) | _make_equality_facts(right, left)
            )
        case ast.In():
            return _evaluate_membership(frame, node, left, right)
        case ast.NotIn():
            return negate_condition(_evaluate_membership(frame, node, left, right))
    low, high = (left, right) if isinstance(operator, ast.Lt | ast.LtE) else (right, left)
    is_ordered = make_facts(operands, {h.NO_NAN}) if "float" in operands.tags else EMPTY_SET
    return make_condition(
        operands, _make_ordering_facts(low, high) | is_ordered, _make_ordering_facts(high, low)
    )


def _make_equality_facts(subject: AbstractValue, reference: AbstractValue) -> Facts:
    if is_trusted_reference(reference, subject):
        return make_allowlist_facts(subject) | (
            _make_single_part_facts(subject) if reference.constant == 1 else EMPTY_SET
        )
    # As in `name == basename(name)`.
    return make_facts(subject, frozenset.intersection(*(t.traits for t in reference.taints)))


def _make_single_part_facts(count: AbstractValue) -> Facts:
    """Return the facts implied by a test such as `len(text.splitlines()) == 1`."""
    return frozenset(
        Taint(t.source, t.access_path[:-2], frozenset(separators))
        for t in count.taints
        if (separators := _SEPARATORS_BY_COUNT_PATH.get(t.access_path[-2:]))
    )


def _make_ordering_facts(low: AbstractValue, high: AbstractValue) -> Facts:
    facts = make_bound_facts(high, h.HAS_MINIMUM) if low.is_constant or not low.taints else EMPTY_SET
    if type(low.constant) is int and low.constant.bit_length() < 64:
        facts |= make_bound_facts(high, f"{h.AT_LEAST}{low.constant}")
    if any(t.access_path[-1:] == ("*",) for t in high.taints) and low.constant in (31, 32, " "):
        facts |= make_facts(high, "\r\n")
    if is_trusted_reference(high, low) and high.constant not in (0, 1):
        facts |= (
            make_allowlist_facts(low) if low.dotted_name == "set()" else make_bound_facts(low, h.SIZE.name)
        )
    return facts


def _evaluate_membership(
    frame: Frame, node: ast.expr, left: AbstractValue, right: AbstractValue
) -> AbstractValue:
    operands = combine_values((left, right))
    if right.taints and any(t.access_path[-1:] == ("parents",) for t in right.taints):
        return make_condition(operands, make_path_containment_facts(right))
    if right.taints and is_trusted_reference(left, right) and (not left.taints or is_url_like(right)):
        if right.items is None and right.fields is None:
            check_partial_host_match(frame, node, right, left, "anywhere in")
            check_extension_substring(frame, node, left)
        unresolved = (t for t in right.taints if not {h.NORMALIZED_PATH, h.HAS_PREFIX} <= t.traits)
        unsplit_taints = (t._replace(access_path=_strip_split_access(t.access_path)) for t in unresolved)
        return make_condition(
            operands,
            EMPTY_SET,
            make_facts(
                AbstractValue(taints=frozenset(unsplit_taints)), get_absence_traits(left.string_constants)
            ),
        )
    if not is_trusted_reference(right, left):
        return make_condition(operands)
    if any(t.access_path[-1:] == ("*",) for t in left.taints) and (
        members := get_any_element(right).string_constants
    ):
        if all(len(member) == 1 for member in members):
            return make_condition(
                operands, make_facts(left, h.get_charset_traits("".join(members))), make_facts(left, members)
            )
        return make_condition(
            operands, make_allowlist_facts(left), make_facts(left, get_absence_traits(members))
        )
    if "ipaddress.ip_network" in right.dotted_name + get_any_element(right).dotted_name:
        return make_condition(
            operands, make_host_check_facts(left), make_host_check_facts(left, h.PUBLIC_ADDRESS)
        )
    lower_bound_traits = [
        f"{h.AT_LEAST}{n}" for n in get_any_element(right).int_constants[:1] if n.bit_length() < 64
    ]
    return make_condition(
        operands,
        make_allowlist_facts(left) | make_facts(left, lower_bound_traits)
        if lower_bound_traits
        else make_allowlist_facts(left),
    )


def _strip_split_access(access_path: tuple[str, ...]) -> tuple[str, ...]:
    return access_path[:-1] if access_path[-1:] in (("parts",), ("split()",)) else access_path
