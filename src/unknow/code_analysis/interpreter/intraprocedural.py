"""Analyze one function body with given abstract arguments."""

import ast
from collections.abc import Mapping, Sequence
from functools import reduce

from unknow.code_analysis.domain.frames import (
    AbstractState,
    EntryPoint,
    Frame,
    FunctionInfo,
    FunctionSummary,
    join_states,
)
from unknow.code_analysis.domain.lattice import conjoin_facts, join_all, join_facts
from unknow.code_analysis.domain.memory_model import UNKNOWN_KEY_VALUES
from unknow.code_analysis.domain.taint import (
    EMPTY_SET,
    NONE,
    UNKNOWN,
    AbstractValue,
    Facts,
    extend_access_path,
    make_record,
    make_sequence,
)
from unknow.code_analysis.interpreter.definitions import apply_annotation
from unknow.code_analysis.interpreter.entry_parameters import evaluate_default, get_default_expressions
from unknow.code_analysis.interpreter.expressions import evaluate_expression
from unknow.code_analysis.interpreter.statements import execute_block

_MAX_FACTS = 24


def bind_arguments(
    function: FunctionInfo, positional: Sequence[AbstractValue], keywords: Mapping[str, AbstractValue]
) -> dict[str, AbstractValue]:
    """Return the value of each parameter of function for a call with positional and keywords."""
    arguments = function.node.args
    positional_parameters = [parameter.arg for parameter in (*arguments.posonlyargs, *arguments.args)]
    variables = dict(zip(positional_parameters, positional, strict=False))
    remaining_keywords, default_expressions = dict(keywords), get_default_expressions(function)
    unpacked_mapping = remaining_keywords.pop("**", None)
    for name in (
        *positional_parameters[len(positional) :],
        *(parameter.arg for parameter in arguments.kwonlyargs),
    ):
        if name in remaining_keywords:
            variables[name] = remaining_keywords.pop(name)
        elif unpacked_mapping is not None and unpacked_mapping.taints:
            variables[name] = extend_access_path(unpacked_mapping, name)
        else:
            variables[name] = (
                evaluate_default(function, default_expressions[name])
                if name in default_expressions
                else UNKNOWN
            )
    if arguments.vararg:
        name = arguments.vararg.arg
        variables[name] = (
            remaining_keywords.pop(name)
            if name in remaining_keywords
            else make_sequence(positional[len(positional_parameters) :])
        )
    if arguments.kwarg:
        name = arguments.kwarg.arg
        variables[name] = (
            remaining_keywords[name]
            if name in remaining_keywords
            else make_record(
                remaining_keywords
                if unpacked_mapping is None
                else {**remaining_keywords, UNKNOWN_KEY_VALUES: unpacked_mapping}
            )
        )
    return variables


def analyze_function(
    function: FunctionInfo, variables: dict[str, AbstractValue], entry: EntryPoint | None = None
) -> FunctionSummary:
    """Interpret function with its parameters bound to variables, and return its summary."""
    node, defining_frame = function.node, function.defining_frame
    positional_parameters = [*node.args.posonlyargs, *node.args.args]
    for parameter in (*positional_parameters, *node.args.kwonlyargs):
        variables[parameter.arg] = apply_annotation(
            defining_frame, variables[parameter.arg], parameter.annotation
        )
    frame = Frame(defining_frame.analysis, defining_frame.module, AbstractState(variables), function, entry)
    if isinstance(node, ast.Lambda):
        frame.exits.append((frame.refine_value(evaluate_expression(frame, node.body)), frame.state))
    elif execute_block(frame, node.body):
        frame.exits.append((NONE, frame.state))
    if not frame.exits:
        is_abstract = isinstance(node, ast.Lambda) or "NotImplemented" in ast.dump(node.body[-1])
        return FunctionSummary(
            UNKNOWN if is_abstract else AbstractValue("never()"), effects=frozenset(frame.effects)
        )
    exit_facts = [_limit_facts(state.facts) for _, state in frame.exits]
    result = join_all(
        [_attach_exit_facts(value, facts) for (value, _), facts in zip(frame.exits, exit_facts, strict=True)]
    )
    facts = reduce(join_facts, exit_facts, None) or EMPTY_SET
    mutated_arguments: tuple[tuple[int, AbstractValue], ...] = ()
    if frame.mutated_names and (exit_state := join_states([state for _, state in frame.exits])):
        mutated_arguments = tuple(
            (i, exit_state.variables[p.arg])
            for i, p in enumerate(positional_parameters)
            if p.arg in frame.mutated_names
        )
    return FunctionSummary(
        apply_annotation(defining_frame, result, getattr(node, "returns", None)),
        facts,
        frozenset(frame.effects),
        mutated_arguments,
    )


def _limit_facts(facts: Facts) -> Facts:
    """Keep at most _MAX_FACTS facts, shortest access paths first. Dropping a fact is sound."""
    if len(facts) <= _MAX_FACTS:
        return facts
    return frozenset(sorted(facts, key=lambda f: (len(f.access_path), f[:2], sorted(f.traits)))[:_MAX_FACTS])


def _attach_exit_facts(value: AbstractValue, facts: Facts) -> AbstractValue:
    """Attach facts to value, so that a caller that tests it, or `ok` in `(ok, reason)`, gains them."""
    if not facts:
        return value
    items = value.items and tuple(_attach_exit_facts(item, facts) for item in value.items)
    fields = value.fields and tuple(
        (key, _attach_exit_facts(v, facts) if v.is_constant else v) for key, v in value.fields
    )
    is_always_truthy = value.items or value.fields or value.dotted_name.startswith("pathlib.")
    return value._replace(
        items=items,
        fields=fields,
        if_true=conjoin_facts(value.if_true, facts),
        if_false=None if is_always_truthy else conjoin_facts(value.if_false, facts),
    )
