"""Report tainted data that reaches a sink."""

import ast

from unknow.code_analysis.domain.frames import CallSite, Frame
from unknow.code_analysis.domain.taint import AbstractValue
from unknow.code_analysis.tables import hazards as h

_PREFIX_CHECK_CONSEQUENCE = (
    "and a prefix check also accepts a sibling directory, such as `/data-old` for `/data`"
)


def check_sink(
    frame: Frame,
    node: ast.expr | ast.stmt,
    hazard: h.Hazard,
    value: AbstractValue,
    sink_label: str,
    *,
    is_note: bool = False,
) -> bool:
    """Report a finding at node if value is not sanitized for hazard, and return whether it was reported."""
    unsanitized = value.get_unsanitized_taints(hazard) if value.taints else None
    if not unsanitized:
        return False
    taint = min(unsanitized, key=lambda t: t.source.kind == "stored")
    consequence = (
        _PREFIX_CHECK_CONSEQUENCE
        if hazard is h.PATH and h.PREFIX_ONLY in taint.traits
        else hazard.consequence
    )
    message = f"{taint.source.label} reaches {sink_label}, {consequence}."
    frame.report_finding(node, hazard.name.replace(" ", "-"), hazard.cwe, message, is_note=is_note)
    return True


def check_call_sink(call: CallSite, hazard: h.Hazard, value: AbstractValue, *, is_note: bool = False) -> bool:
    """Run `check_sink` at call, and record whether value has a known origin for the Bandit adapter."""
    is_sink_resolved = call.frame.analysis.is_sink_resolved
    # A library result is rarely a command, but may well be an external pickle.
    has_known_origin = (
        hazard is not h.DESERIALIZATION
        or value.is_constant
        or bool(value.taints)
        or value.dotted_name.endswith("dumps()")
    )
    is_sink_resolved[call.node] = (
        is_sink_resolved.get(call.node, True) and has_known_origin and "unknown" not in value.tags
    )
    return check_sink(call.frame, call.node, hazard, value, f"`{call.display_name}`", is_note=is_note)


def select_taints_with_traits(value: AbstractValue, *traits: str) -> AbstractValue:
    """Return a value with only the taints of value that have at least one of traits."""
    return AbstractValue(
        taints=frozenset(taint for taint in value.taints if taint.traits.intersection(traits))
    )


def select_numeric_taints(value: AbstractValue) -> AbstractValue:
    """Return a value with only the taints of value that are known to be numeric."""
    return select_taints_with_traits(value, h.NO_LETTERS)
