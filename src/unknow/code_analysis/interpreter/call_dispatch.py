"""Dispatch a call site to analyzed code, or to the rules and transfer functions for library calls."""

import ast
from dataclasses import replace

from unknow.code_analysis.domain.frames import CallSite, ClassInfo, FunctionInfo, PartialFunction
from unknow.code_analysis.domain.lattice import join_all
from unknow.code_analysis.domain.memory_model import UNKNOWN_KEY_VALUES, get_any_element, resolve_library_name
from unknow.code_analysis.domain.provenance import tag_if_reused_random
from unknow.code_analysis.domain.taint import (
    NONE,
    UNTAINTED,
    AbstractValue,
    LibraryObject,
    add_traits,
    combine_values,
    make_record,
    make_sequence,
)
from unknow.code_analysis.interpreter.entry_points import register_callback_entry_points
from unknow.code_analysis.rules import (
    command_injection,
    file_system,
    injection,
    input_bounds,
    key_strength,
    log_injection,
    output_injection,
    prompt_injection,
    query_injection,
    resource_exhaustion,
    side_effects,
    signature_verification,
    temporary_files,
    verification_bypass,
    weak_crypto,
)
from unknow.code_analysis.rules.taint_sinks import check_call_sink
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.sources import CALLBACK_POSITIONS
from unknow.code_analysis.transfer import method_calls
from unknow.code_analysis.transfer.guards import make_allowlist_facts
from unknow.code_analysis.transfer.library_calls import evaluate_library_call, make_stored_data

type Mutations = list[tuple[ast.expr, AbstractValue]]
"""(argument expression, new value) for each argument that a call mutates in place."""
_NON_SINK_METHODS = frozenset(
    "len isinstance str int join strip lower split items startswith endswith format".split()
)
"""Frequent calls that no rule applies to, for which the rules are skipped."""
_RULE_MODULES = (
    injection,
    command_injection,
    query_injection,
    output_injection,
    log_injection,
    file_system,
    temporary_files,
    weak_crypto,
    key_strength,
    signature_verification,
    resource_exhaustion,
    input_bounds,
    prompt_injection,
)


def dispatch_call(call: CallSite) -> tuple[AbstractValue, Mutations]:
    """Analyze call, and return its result and the mutations of its arguments."""
    if any(value.targets for value in call.arguments):
        register_callback_entry_points(call)
    targets = [
        t
        for t in call.callee.targets
        if isinstance(t, FunctionInfo | ClassInfo | PartialFunction | LibraryObject)
    ]
    if not targets and call.dotted_name.startswith("?") and call.callee.receiver is not None:
        targets += call.frame.analysis.find_candidate_methods(call.method, call.frame.module)
    if targets:
        mutations: Mutations = []
        return join_all([_dispatch_to_target(call, target, mutations) for target in targets]), mutations
    if call.method in _NON_SINK_METHODS or (call.method == "get" and call.receiver.node_count > 1):
        return _apply_library_transfer(call)
    for rule_module in _RULE_MODULES:
        rule_module.check_call(call)
    if (result := _dispatch_callback(call)) is not None:
        return result, []
    if effect := side_effects.record_side_effects(call):
        source_description = "the network" if effect.kind == "network" else "a process"
        return make_stored_data(
            source_description, f"{call.dotted_name}()", AbstractValue(tags=frozenset({effect.tag}))
        ), []
    return _apply_library_transfer(call)


def _dispatch_to_target(
    call: CallSite, target: FunctionInfo | ClassInfo | PartialFunction | LibraryObject, mutations: Mutations
) -> AbstractValue:
    match target:
        case ClassInfo():
            return _construct_instance(call, target)
        case LibraryObject(dotted_name):
            return dispatch_call(
                replace(
                    call, callee=resolve_library_name(dotted_name)._replace(receiver=call.callee.receiver)
                )
            )[0]
        case PartialFunction(function, positional, bound_keywords):
            merged_call = CallSite(
                call.frame,
                call.node,
                function,
                [*positional, *call.positional],
                dict(bound_keywords) | call.keywords,
            )
            return dispatch_call(merged_call)[0]
    return _call_analyzed_function(call, target, mutations)


def _apply_library_transfer(call: CallSite) -> tuple[AbstractValue, Mutations]:
    mutated_receiver = (
        method_calls.get_mutated_receiver(call) if isinstance(call.node.func, ast.Attribute) else None
    )
    if mutated_receiver is not None and isinstance(call.node.func, ast.Attribute):
        return evaluate_library_call(call), [(call.node.func.value, mutated_receiver)]
    return evaluate_library_call(call), []


def _call_analyzed_function(call: CallSite, function: FunctionInfo, mutations: Mutations) -> AbstractValue:
    positional, argument_nodes = list(call.positional), list(call.node.args)
    receiver = call.callee.receiver
    if function.owner is not None and receiver is not None and "staticmethod" not in function.decorators:
        implicit_arguments = []
        if "classmethod" in function.decorators:
            implicit_arguments = [
                AbstractValue(targets=(receiver.instance_of,)) if receiver.instance_of else receiver
            ]
        elif receiver.instance_of is not None:
            implicit_arguments = [receiver._replace(dotted_name="")]
        elif not receiver.targets:
            implicit_arguments = [call.frame.analysis.get_default_instance(function.owner)]
        if implicit_arguments:
            receiver_node = getattr(call.node.func, "value", call.node)
            positional[:0], argument_nodes[:0] = (
                implicit_arguments,
                [ast.Name("self") if receiver.dotted_name == "super()" else receiver_node],
            )
    resource_exhaustion.check_function_call(call, function)
    keywords = (
        call.keywords
        if call.unpack_index is None
        else {"**": combine_values(call.positional[call.unpack_index :]), **call.keywords}
    )
    summary = call.frame.analysis.analyze_call(call.frame, function, positional, keywords)
    verification_bypass.check_verifier_function_call(call, function, summary.effects, summary.result)
    if call.unpack_index is None:
        mutations += [
            (argument_nodes[index], value)
            for index, value in summary.mutated_arguments
            if index < len(argument_nodes)
        ]
    return tag_if_reused_random(summary.result, "evaluated-once") if function.is_cached else summary.result


def _construct_instance(call: CallSite, class_info: ClassInfo) -> AbstractValue:
    instance = AbstractValue(instance_of=class_info, fields=())
    bases = class_info.get_library_bases()
    if any(base.startswith("enum.") for base in bases):
        call.frame.assume_facts(make_allowlist_facts(call.get_argument("0")))
        return add_traits(combine_values(call.arguments), h.SANITIZED_TRAITS)
    if any(base.endswith("Unpickler") for base in bases) and class_info.get_member("find_class") is None:
        check_call_sink(call, h.DESERIALIZATION, call.get_argument("0"))
    for function in (class_info.get_member("__init__") or NONE).targets:
        if isinstance(function, FunctionInfo):
            summary = call.frame.analysis.analyze_call(
                call.frame, function, [instance, *call.positional], call.keywords
            )
            return dict(summary.mutated_arguments).get(0, instance)._replace(instance_of=class_info)
    field_names = [*ancestor.annotations for ancestor in reversed(class_info.class_hierarchy)]
    fields = {**dict(zip(field_names, call.positional, strict=False)), **call.keywords}
    extra_arguments = combine_values([*call.positional[len(field_names) :], fields.pop("**", UNTAINTED)])
    if extra_arguments.taints:
        return call.frame.analysis.build_validated_model(class_info, extra_arguments, fields)
    return make_record({**fields, UNKNOWN_KEY_VALUES: extra_arguments}, instance)


def _dispatch_callback(call: CallSite) -> AbstractValue | None:
    """Analyze the callback in calls such as `asyncio.to_thread(f, x)`. Return None for other calls."""
    if (position := CALLBACK_POSITIONS.get(call.dotted_name)) is not None and len(call.positional) > position:
        function, positional, keywords = (
            call.positional[position],
            call.positional[position + 1 :],
            call.keywords,
        )
    elif call.method in ("Thread", "Process", "Timer") and call.get_arguments("target function 1"):
        function = call.get_argument("target function 1")
        positional, keywords = (
            list(call.get_argument("args").items or ()),
            dict(call.get_argument("kwargs").fields or ()),
        )
    else:
        return None
    if call.method == "map":
        positional = [get_any_element(value) for value in positional]
    keywords = {key: value for key, value in keywords.items() if isinstance(key, str)}
    result, _ = dispatch_call(CallSite(call.frame, call.node, function, positional, keywords))
    if call.method == "partial":
        return AbstractValue(targets=(PartialFunction(function, tuple(positional), tuple(keywords.items())),))
    return make_sequence([result]) if call.method == "map" else result
