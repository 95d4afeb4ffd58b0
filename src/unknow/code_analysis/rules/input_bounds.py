"""Detect unchecked amounts, negative indices and mass assignment."""

import ast
import re
from collections.abc import Collection, Iterable

from unknow.code_analysis.domain.frames import CallSite, Effect, EntryPoint, Frame
from unknow.code_analysis.domain.memory_model import UNKNOWN_KEYS, get_identifier
from unknow.code_analysis.domain.taint import AbstractValue, Taint, combine_values
from unknow.code_analysis.modules import Diagnostic, get_parent
from unknow.code_analysis.rules.taint_sinks import check_sink, select_numeric_taints
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.name_patterns import compile_keyword_pattern, split_identifier_words

_AMOUNT_KEYWORDS = compile_keyword_pattern("amount quantity qty units points seats cents")
_DOCUMENTED_RANGE = re.compile(
    r"\b(?:between \d+ and|from \d+ to) \d+|(?<=[(,] )[01]-\d+\b|(?<=\()[01]-\d+(?=\))"
)
_REQUIREMENT_KEYWORDS = re.compile(r"\b(?:must|only|allowed)\b")
_BALANCE_KEYWORDS = compile_keyword_pattern("balance stock inventory credit fund account wallet")
_PRICE_KEYWORDS = compile_keyword_pattern("price cost fare fee")
_PAYMENT_KEYWORDS = compile_keyword_pattern("charge refund transfer pay withdraw debit credit")
_INDEX_KEYWORDS = compile_keyword_pattern("index idx position slot")
_FIELD_KEYWORDS = compile_keyword_pattern("field key attr* setting prop* option")
_PRIVILEGE_KEYWORDS = compile_keyword_pattern(
    "role admin plan tier credit balance owner verified permission price quota"
)


def check_call(call: CallSite) -> None:
    """Check call for negative indices and payments, skipped model validation and mass assignment."""
    if call.method == "pop":
        check_negative_index(call.frame, call.node, call.receiver, call.get_argument("0"))
    elif call.method == "model_construct" and any(
        t.source.kind != "stored" for t in call.get_argument("**").taints
    ):
        call.report_finding("ignored-check", 20, "`model_construct` skips the model's validation.")
    elif call.method == "update" and isinstance(call.node.func, ast.Attribute):
        changes = call.get_argument("0 **")
        # A guard on the values may also cover their keys.
        if (changes.fields is None or changes.get_field(UNKNOWN_KEYS)) and len(
            changes.get_unsanitized_taints(h.MASS_ASSIGNMENT)
        ) == len(changes.taints):
            _check_mass_assignment(call.frame, call.node.func.value, call.receiver, changes)
    elif (numeric_arguments := select_numeric_taints(combine_values(call.arguments))).taints:
        if call.dotted_name.startswith("?") and call.method not in ("append", "add"):
            call.frame.record_effect("delegated", call.node)
        if _PAYMENT_KEYWORDS.search(split_identifier_words(call.method)):
            _report_negative_amount(
                call.frame,
                call.node,
                [t for t in _get_possibly_negative_amounts(numeric_arguments) if h.SIZE.name in t.traits],
                "is paid",
            )


def check_item_store(frame: Frame, node: ast.Subscript, container: AbstractValue, key: AbstractValue) -> None:
    """Report mass assignment through `container[key] = ...` with a tainted field name."""
    if any(_FIELD_KEYWORDS.search(split_identifier_words(taint.name)) for taint in key.taints):
        _check_mass_assignment(frame, node.value, container, key)


def _check_mass_assignment(frame: Frame, node: ast.expr, record: AbstractValue, keys: AbstractValue) -> None:
    is_privileged = any(
        isinstance(name, str) and _PRIVILEGE_KEYWORDS.search(split_identifier_words(name))
        for name, _ in record.fields or ()
    )
    if is_privileged or get_identifier(node) == "__dict__" or record.dotted_name == "vars()":
        check_sink(frame, node, h.MASS_ASSIGNMENT, keys, "a record's fields")


def _get_possibly_negative_amounts(value: AbstractValue) -> list[Taint]:
    return [
        t
        for t in select_numeric_taints(value).taints
        if h.HAS_MINIMUM not in t.traits and _AMOUNT_KEYWORDS.search(split_identifier_words(t.name))
    ]


def _report_negative_amount(
    frame: Frame, node: ast.expr | ast.stmt, negative_taints: list[Taint], usage: str
) -> None:
    if negative_taints:
        frame.report_finding(
            node,
            "negative-amount",
            20,
            f"{min(t.source for t in negative_taints).label} {usage}, and may be negative.",
        )


def check_arithmetic(
    frame: Frame,
    node: ast.expr | ast.stmt,
    operation: ast.operator,
    left: AbstractValue,
    right: AbstractValue,
) -> None:
    """Report a possibly negative or NaN amount that multiplies a price or changes a balance."""
    if isinstance(operation, ast.Mult):
        negative_taints = [
            t
            for t in _get_possibly_negative_amounts(combine_values((left, right)))
            if t.source.kind == "declared"
        ]
        if negative_taints and _PRICE_KEYWORDS.search(split_identifier_words(ast.unparse(node))):
            _report_negative_amount(frame, node, negative_taints, "multiplies a price")
    elif right.taints and (
        isinstance(operation, ast.Sub) or (isinstance(operation, ast.Add) and frame.entry)
    ):
        _check_balance_update(frame, node, right, is_addition=isinstance(operation, ast.Add))


def _check_balance_update(
    frame: Frame, node: ast.expr | ast.stmt, amount: AbstractValue, *, is_addition: bool
) -> None:
    parent_node = get_parent(node)
    if isinstance(node, ast.AugAssign):
        target: ast.expr = node.target
    elif isinstance(parent_node, ast.Assign) and ast.unparse(parent_node.targets[0]) in ast.unparse(node):
        target = parent_node.targets[0]
    else:
        return
    is_balance, is_persistent = (
        _BALANCE_KEYWORDS.search(split_identifier_words(ast.unparse(target))),
        not isinstance(target, ast.Name),
    )
    negative_taints = (
        _get_possibly_negative_amounts(amount)
        if is_addition
        else [t for t in amount.taints if h.HAS_MINIMUM not in t.traits]
    )
    if is_balance or (
        is_persistent
        and any(_AMOUNT_KEYWORDS.search(split_identifier_words(taint.name)) for taint in negative_taints)
    ):
        _report_negative_amount(frame, node, negative_taints, "changes a balance")
    if (
        is_balance
        and "float" in amount.tags
        and (nan_taints := [t for t in amount.taints if h.NO_NAN not in t.traits])
    ):
        label = min(taint.source for taint in nan_taints).label
        message = f"{label} changes a balance, and may be NaN, which fails no bound."
        frame.report_finding(node, "nan-amount", 20, message)


def check_negative_index(
    frame: Frame, node: ast.expr, container: AbstractValue, index: AbstractValue
) -> None:
    """Report a tainted index that has an upper bound but no lower bound."""
    if frame.entry and len(index.taints) == 1 and container.fields is None:
        (taint,) = frame.refine_value(index).taints
        if (
            (container.items is not None or _INDEX_KEYWORDS.search(split_identifier_words(taint.name)))
            and {h.NO_LETTERS, h.SIZE.name} <= taint.traits
            and h.HAS_MINIMUM not in taint.traits
            and "(" not in "".join(taint.access_path)
        ):
            message = f"{taint.source.label} has no lower bound, and a negative index counts from the end."
            frame.report_finding(node, "negative-index", 20, message)


def check_documented_range(
    entry: EntryPoint, arguments: Iterable[AbstractValue], effects: Collection[Effect]
) -> None:
    """Report a range in the description of entry that neither its code nor an external service enforces."""
    range_match = _DOCUMENTED_RANGE.search(f"{entry.function.docstring} {entry.description}")
    if (
        not range_match
        or (entry.kind == "plain" and not _REQUIREMENT_KEYWORDS.search(entry.function.docstring))
        or any(e.kind in ("network", "process", "delegated") for e in effects)
    ):
        return
    numeric_taints = select_numeric_taints(combine_values(arguments)).taints
    is_unbounded = all(not taint.traits & {h.HAS_MINIMUM, h.SIZE.name} for taint in numeric_taints)
    if (
        numeric_taints
        and is_unbounded
        and not select_numeric_taints(combine_values(e.data for e in effects if e.kind == "compared")).taints
    ):
        message = f"The description says “{range_match[0]}”, but no number is checked."
        entry.function.defining_frame.module.diagnostics.append(
            Diagnostic("stated-range", 20, entry.function.node.lineno, message)
        )
