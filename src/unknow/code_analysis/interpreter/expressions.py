"""Evaluate expressions to abstract values."""

import ast
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from unknow.code_analysis.domain import memory_model, strings
from unknow.code_analysis.domain.frames import CallSite, Frame, FunctionInfo, join_states
from unknow.code_analysis.domain.lattice import conjoin_facts, join_all, join_facts, join_values
from unknow.code_analysis.domain.memory_model import UNKNOWN_KEY_VALUES, get_any_element, get_identifier
from unknow.code_analysis.domain.taint import (
    EMPTY_SET,
    NONE,
    UNTAINTED,
    AbstractValue,
    Facts,
    add_tags,
    add_traits,
    combine_values,
    extend_access_path,
    make_literal,
    make_record,
    make_sequence,
)
from unknow.code_analysis.interpreter.call_dispatch import dispatch_call
from unknow.code_analysis.modules import get_parent
from unknow.code_analysis.rules import (
    ineffective_checks,
    input_bounds,
    insecure_settings,
    output_injection,
    query_injection,
    resource_exhaustion,
    signature_verification,
)
from unknow.code_analysis.rules.taint_sinks import check_sink, select_numeric_taints
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.sanitizers import CHARACTER_TESTS
from unknow.code_analysis.transfer import guards
from unknow.code_analysis.transfer.operators import evaluate_binary_operation

type _Evaluator = Callable[[Frame, Any], AbstractValue]
_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def evaluate_expression(frame: Frame, node: ast.expr | None) -> AbstractValue:
    """Return the abstract value of node in frame, or that of `None` if node is absent."""
    evaluator: _Evaluator = _EVALUATORS.get(type(node), _evaluate_child_expressions)
    return evaluator(frame, node) if node is not None else NONE


def _evaluate_child_expressions(frame: Frame, node: ast.expr) -> AbstractValue:
    return combine_values(
        [evaluate_expression(frame, n) for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)]
    )


def _evaluate_attribute(frame: Frame, node: ast.Attribute) -> AbstractValue:
    base = evaluate_expression(frame, node.value)
    value = memory_model.load_attribute(frame, base, node.attr, get_identifier(node.value))
    if base.taints:
        if node.attr == "is_private":
            return guards.make_condition(
                base, EMPTY_SET, guards.make_host_check_facts(base, h.PUBLIC_ADDRESS)
            )
        if node.attr == "is_global":
            return guards.make_condition(base, guards.make_host_check_facts(base, h.PUBLIC_ADDRESS))
        if node.attr == "netloc":
            return value._replace(if_false=guards.make_url_facts(value, {"netloc"}, {h.REDIRECT.name}))
    if node.attr in CHARACTER_TESTS and isinstance(get_parent(node), ast.UnaryOp | ast.If):
        frame.report_finding(
            node, "constant-check", 20, f"`{node.attr}` is not called, so the test is always true."
        )
    if node.attr in ("file_size", "size", "content_length"):
        frame.record_effect("size checked", node)
    return value


def _evaluate_subscript(frame: Frame, node: ast.Subscript) -> AbstractValue:
    base = evaluate_expression(frame, node.value)
    if isinstance(node.slice, ast.Slice):
        lower, upper = (
            evaluate_expression(frame, node.slice.lower),
            evaluate_expression(frame, node.slice.upper),
        )
        evaluate_expression(frame, node.slice.step)
        if base.items is not None:
            return make_sequence([get_any_element(base)]) if node.slice.lower else base
        sliced = extend_access_path(base, "slice") if node.slice.lower else combine_values([base])
        if node.slice.upper and not upper.taints:
            sliced = add_traits(sliced, frozenset({h.SIZE.name}))
        if (
            "random" in base.tags
            and not node.slice.lower
            and type(upper.constant) is int
            and upper.constant > 0
        ):
            sliced = sliced._replace(
                tags=frozenset({"random", f"bytes:{upper.constant}"})
                | base.tags & {"evaluated-once", "instance-attribute"}
            )
        elif "random" not in base.tags and get_identifier(node.value).lower().endswith("key"):
            sliced = add_tags(sliced, "key-part")
        if "hmac" in base.tags and any("len()" in taint.access_path for taint in upper.taints):
            signature_verification.report_truncated_mac_comparison(frame, node)
        return sliced._replace(is_constant=base.is_constant and lower.is_constant and upper.is_constant)
    key = evaluate_expression(frame, node.slice)
    if key.taints:
        input_bounds.check_negative_index(frame, node, base, key)
    if key.taints and base.fields and base.get_field(UNKNOWN_KEY_VALUES) is None:
        frame.assume_facts(guards.make_allowlist_facts(key))
    if key.taints and (
        base.dotted_name in ("globals()", "locals()", "vars()") or base.dotted_name.endswith("__dict__")
    ):
        return combine_values([key], "?chosen")
    return memory_model.load_item(base, key)


def _evaluate_sequence(frame: Frame, node: ast.List | ast.Tuple | ast.Set) -> AbstractValue:
    items: list[AbstractValue] = []
    for element_node in node.elts:
        value = evaluate_expression(frame, element_node)
        items += memory_model.unpack_items(value) if isinstance(element_node, ast.Starred) else [value]
    if len(items) == 2 and isinstance(node, ast.Tuple) and items[1].taints:
        output_injection.check_header_tuple(frame, node, *items)
    return make_sequence(items)


def _evaluate_dict(frame: Frame, node: ast.Dict) -> AbstractValue:
    fields: dict[Any, AbstractValue] = {}
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        key, value = evaluate_expression(frame, key_node), evaluate_expression(frame, value_node)
        if key_node is None:
            fields = memory_model.update_fields(fields, memory_model.get_dict_entries(value))
        elif key.constant is not None:
            fields[key.constant] = value
            query_injection.check_dict_entry(frame, value_node, key, value)
        else:
            fields = dict(
                memory_model.store_item(make_record(fields), frame.refine_value(key), value).fields or ()
            )
    insecure_settings.check_dict_settings(frame, node, fields)
    return make_record(fields)


def _evaluate_formatted_value(frame: Frame, node: ast.FormattedValue) -> AbstractValue:
    value = frame.refine_value(evaluate_expression(frame, node.value))
    format_spec = (
        frame.refine_value(evaluate_expression(frame, node.format_spec)) if node.format_spec else NONE
    )
    if format_spec.taints and resource_exhaustion.is_unbounded_declared_input(format_spec):
        check_sink(frame, node, h.SIZE, select_numeric_taints(format_spec), "the width of a format")
    return strings.apply_format_conversion(
        value, chr(node.conversion) if node.conversion > 0 else format_spec.text[-1:]
    )


def _evaluate_template_string(frame: Frame, node: ast.TemplateStr) -> AbstractValue:
    interpolations = [
        interpolation for interpolation in node.values if isinstance(interpolation, ast.Interpolation)
    ]
    operands = [*(interpolation.value, interpolation.format_spec) for interpolation in interpolations]
    return strings.make_template_string(
        [frame.refine_value(evaluate_expression(frame, operand)) for operand in operands]
    )


def _evaluate_unary_operation(frame: Frame, node: ast.UnaryOp) -> AbstractValue:
    value = evaluate_expression(frame, node.operand)
    if isinstance(node.op, ast.Not):
        return guards.negate_condition(value)
    if isinstance(value.constant, int):
        return make_literal(
            (operator.invert if isinstance(node.op, ast.Invert) else operator.neg)(value.constant)
        )
    return combine_values([value])


def _evaluate_boolean_operation(frame: Frame, node: ast.BoolOp) -> AbstractValue:
    """Evaluate `and` or `or`, treating `a or b` as `not (not a and not b)`."""
    is_or, initial_facts = isinstance(node.op, ast.Or), frame.state.facts
    fallthrough_facts: Facts | None = EMPTY_SET
    short_circuit_facts: Facts | None = None
    values = []
    for operand in node.values:
        value = evaluate_condition(frame, operand)
        values.append(frame.refine_value(value))
        continue_facts, stop_facts = (
            (value.if_false, value.if_true) if is_or else (value.if_true, value.if_false)
        )
        short_circuit_facts = join_facts(short_circuit_facts, conjoin_facts(fallthrough_facts, stop_facts))
        fallthrough_facts = conjoin_facts(fallthrough_facts, continue_facts)
        frame.assume_facts(continue_facts)
    frame.state.facts = initial_facts
    ineffective_checks.check_boolean_operation(frame, node)
    if_true, if_false = (
        (short_circuit_facts, fallthrough_facts) if is_or else (fallthrough_facts, short_circuit_facts)
    )
    return join_all(values if is_or else values[-1:])._replace(if_true=if_true, if_false=if_false)


def evaluate_condition(frame: Frame, node: ast.expr) -> AbstractValue:
    """Return the value of node with the facts that its truthiness implies."""
    return guards.add_truthiness_facts(evaluate_expression(frame, node))


def _evaluate_comparison(frame: Frame, node: ast.Compare) -> AbstractValue:
    values = [
        frame.refine_value(evaluate_expression(frame, operand)) for operand in (node.left, *node.comparators)
    ]
    signature_verification.check_comparison(frame, node, values)
    resource_exhaustion.check_comparison(frame, node, values)
    ineffective_checks.check_comparison(frame, node, values)
    tests = [
        guards.evaluate_comparison(frame, node, *comparison)
        for comparison in zip(node.ops, values, values[1:], strict=False)
    ]
    return AbstractValue(
        tags=combine_values(values).tags,
        if_true=reduce(conjoin_facts, (test.if_true for test in tests)),
        if_false=reduce(join_facts, (test.if_false for test in tests)),
    )


def _evaluate_conditional_expression(frame: Frame, node: ast.IfExp) -> AbstractValue:
    test, initial_state = evaluate_condition(frame, node.test), frame.state
    values, states = [], []
    for branch, facts in ((node.body, test.if_true), (node.orelse, test.if_false)):
        frame.state = initial_state.fork(facts)
        value = frame.refine_value(evaluate_expression(frame, branch))
        values.append(
            value._replace(
                if_true=conjoin_facts(value.if_true, facts), if_false=conjoin_facts(value.if_false, facts)
            )
        )
        states.append(frame.state)
    frame.state = join_states(states) or initial_state
    return join_values(*values)


def _evaluate_comprehension(frame: Frame, node: _Comprehension) -> AbstractValue:
    initial_state = frame.state
    frame.state = initial_state.fork(None)
    for generator in node.generators:
        assign_target(frame, generator.target, get_any_element(evaluate_expression(frame, generator.iter)))
        for test in generator.ifs:
            frame.assume_facts(evaluate_condition(frame, test).if_true)
    if not isinstance(node, ast.DictComp):
        value = frame.refine_value(evaluate_expression(frame, node.elt))
        result = make_sequence(
            memory_model.unpack_items(value) if isinstance(node.elt, ast.Starred) else [value]
        )
    elif node.value is None:  # `{**part for part in parts}`
        entries = memory_model.get_dict_entries(frame.refine_value(evaluate_expression(frame, node.key)))
        result = make_record(memory_model.apply_weak_update(entries, entries))
    else:
        key, value = (
            frame.refine_value(evaluate_expression(frame, node.key)),
            frame.refine_value(evaluate_expression(frame, node.value)),
        )
        result = make_record({memory_model.UNKNOWN_KEYS: key, UNKNOWN_KEY_VALUES: value})
    frame.state = initial_state
    return result


def _evaluate_call(frame: Frame, node: ast.Call) -> AbstractValue:
    call = CallSite(frame, node, evaluate_expression(frame, node.func), [], {})
    for argument in node.args:
        value = evaluate_expression(frame, argument)
        if isinstance(argument, ast.Starred):
            call.unpack_index = (
                call.unpack_index if call.unpack_index is not None or value.items else len(call.positional)
            )
            call.positional += memory_model.unpack_items(frame.refine_value(value))
        else:
            call.positional.append(frame.refine_value(value))
    for keyword in node.keywords:
        value = frame.refine_value(evaluate_expression(frame, keyword.value))
        if keyword.arg is None and value.fields is not None:
            call.keywords.update(
                ("**" if key is UNKNOWN_KEY_VALUES else str(key), v)
                for key, v in value.fields
                if key is not memory_model.UNKNOWN_KEYS
            )
        else:
            call.keywords[keyword.arg or "**"] = value
    if call.receiver.taints:
        call.callee = call.callee._replace(receiver=frame.refine_value(call.receiver))
    result, mutations = dispatch_call(call)
    for argument_node, value in mutations:
        if isinstance(argument_node, ast.Name | ast.Attribute | ast.Subscript):
            assign_target(frame, argument_node, value, in_place=True)
    return result


def _evaluate_named_expression(frame: Frame, node: ast.NamedExpr) -> AbstractValue:
    value = evaluate_expression(frame, node.value)
    assign_target(frame, node.target, value)
    return value


def _evaluate_yield(frame: Frame, node: ast.Yield | ast.YieldFrom) -> AbstractValue:
    value = frame.refine_value(evaluate_expression(frame, node.value))
    output_injection.check_return_value(frame, node, value)
    is_context = frame.function and any("contextmanager" in name for name in frame.function.decorators)
    produced = value if is_context or isinstance(node, ast.YieldFrom) else make_sequence([value])
    frame.exits.append((produced, frame.state.fork(None)))
    return UNTAINTED


def assign_target(frame: Frame, target: ast.expr, value: AbstractValue, *, in_place: bool = False) -> None:
    """Assign value to target. If in_place is true, this is a mutation of the target's object."""
    match target:
        case ast.Name():
            memory_model.bind_variable(frame, target.id, value, in_place=in_place)
        case ast.Starred():
            assign_target(frame, target.value, make_sequence([value]))
        case ast.Tuple() | ast.List():
            has_matching_length = value.items is None or len(value.items) == len(target.elts)
            for index, element_target in enumerate(target.elts):
                assign_target(
                    frame,
                    element_target,
                    memory_model.load_item(value, make_literal(index))
                    if has_matching_length
                    else get_any_element(value),
                )
        case ast.Attribute():
            base = evaluate_expression(frame, target.value)
            insecure_settings.check_attribute_store(frame, target, value)
            if not base.targets:
                assign_target(
                    frame,
                    target.value,
                    memory_model.store_item(base, make_literal(target.attr), frame.refine_value(value)),
                    in_place=True,
                )
        case ast.Subscript():
            base, key, value = (
                evaluate_expression(frame, target.value),
                evaluate_expression(frame, target.slice),
                frame.refine_value(value),
            )
            if not in_place:
                output_injection.check_item_store(frame, target, base, frame.refine_value(key), value)
                input_bounds.check_item_store(frame, target, base, frame.refine_value(key))
            if base.items is not None:
                updated_container = make_sequence([join_values(old, value) for old in base.items] or [value])
            else:
                updated_container = memory_model.store_item(base, frame.refine_value(key), value)
            assign_target(frame, target.value, updated_container, in_place=True)


_EVALUATORS: dict[type, _Evaluator] = {
    ast.Constant: lambda _, node: make_literal(node.value),
    ast.Name: lambda frame, node: memory_model.lookup_variable(frame, node.id),
    ast.Attribute: _evaluate_attribute,
    ast.Subscript: _evaluate_subscript,
    ast.Call: _evaluate_call,
    ast.Dict: _evaluate_dict,
    ast.JoinedStr: lambda frame, node: strings.concatenate_strings(
        [evaluate_expression(frame, part) for part in node.values]
    ),
    ast.FormattedValue: _evaluate_formatted_value,
    ast.TemplateStr: _evaluate_template_string,
    ast.BinOp: lambda f, node: evaluate_binary_operation(
        f, node, node.op, evaluate_expression(f, node.left), evaluate_expression(f, node.right)
    ),
    ast.UnaryOp: _evaluate_unary_operation,
    ast.BoolOp: _evaluate_boolean_operation,
    ast.Compare: _evaluate_comparison,
    ast.IfExp: _evaluate_conditional_expression,
    ast.NamedExpr: _evaluate_named_expression,
    ast.Lambda: lambda frame, node: frame.analysis.register_function(FunctionInfo(node, frame)),
    **dict.fromkeys((ast.Await, ast.Starred), lambda frame, node: evaluate_expression(frame, node.value)),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _evaluate_yield),
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), _evaluate_sequence),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), _evaluate_comprehension),
}
