"""Interpret statements. Every branch is analyzed regardless of its condition, including dead code."""

import ast
from collections.abc import Sequence

from unknow.code_analysis.domain.frames import AbstractState, Frame, LazyImport, join_states
from unknow.code_analysis.domain.memory_model import bind_variable, get_any_element
from unknow.code_analysis.domain.provenance import tag_if_reused_random
from unknow.code_analysis.domain.taint import (
    EMPTY_SET,
    UNTAINTED,
    AbstractValue,
    Facts,
    apply_facts,
    combine_values,
)
from unknow.code_analysis.interpreter import definitions
from unknow.code_analysis.interpreter.expressions import (
    assign_target,
    evaluate_condition,
    evaluate_expression,
)
from unknow.code_analysis.modules import iter_import_bindings
from unknow.code_analysis.rules import (
    ineffective_checks,
    output_injection,
    temporary_files,
    unbounded_loops,
    verification_bypass,
)
from unknow.code_analysis.tables.name_patterns import make_name_set
from unknow.code_analysis.transfer import guards
from unknow.code_analysis.transfer.operators import evaluate_binary_operation

_NO_RETURN_CALLS = make_name_set(
    "{flask,quart,bottle,werkzeug.exceptions,os}.abort abort sys.exit os._exit exit quit"
)
_MAX_LOOP_PASSES, _MAX_REPEATED_LOOP_DEPTH = 8, 5


def execute_block(frame: Frame, body: Sequence[ast.stmt]) -> bool:
    """Interpret body in frame, and return whether its end is reachable."""
    for index, statement in enumerate(body):
        if not _execute_statement(frame, statement):
            if body[index + 1 :] and isinstance(statement, ast.Expr):
                _execute_unreachable_block(frame, body[index + 1 :])
            return False
    return True


def _execute_unreachable_block(frame: Frame, body: Sequence[ast.stmt]) -> None:
    """Check the code after an apparently non-returning call, which a subclass or patch may make return."""
    state, exit_count = frame.state, len(frame.exits)
    _execute_branch(frame, state, None, body)
    frame.state = state
    del frame.exits[exit_count:]


def _execute_branch(
    frame: Frame, initial_state: AbstractState, facts: Facts | None, body: Sequence[ast.stmt]
) -> AbstractState | None:
    frame.state = initial_state.fork(facts)
    return frame.state if execute_block(frame, body) else None


def _join_branches(frame: Frame, states: Sequence[AbstractState | None]) -> bool:
    state = join_states(states)
    frame.state = state or frame.state
    return state is not None


def _execute_statement(frame: Frame, node: ast.stmt) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Pass():
            pass
        case ast.Delete():
            _evaluate_calls(frame, *node.targets)
        case ast.Expr():
            value = evaluate_expression(frame, node.value)
            verification_bypass.check_discarded_result(frame, node, value)
            ineffective_checks.check_discarded_result(frame, node, value)
            return (
                value.dotted_name != "never()"
                and value.dotted_name.removesuffix("()") not in _NO_RETURN_CALLS
            )
        case ast.Assign():
            value = evaluate_expression(frame, node.value)
            for target in node.targets:
                assign_target(frame, target, _tag_if_module_level(frame, value))
        case ast.AnnAssign():
            value = definitions.apply_annotation(
                frame, evaluate_expression(frame, node.value), node.annotation
            )
            if node.value or frame.function is None:
                assign_target(frame, node.target, _tag_if_module_level(frame, value))
        case ast.TypeAlias():
            assign_target(frame, node.name, evaluate_expression(frame, node.value))
        case ast.AugAssign():
            old_value, operand = (
                evaluate_expression(frame, node.target),
                evaluate_expression(frame, node.value),
            )
            assign_target(
                frame,
                node.target,
                evaluate_binary_operation(frame, node, node.op, old_value, operand),
                in_place=old_value.items is not None,
            )
        case ast.If():
            return _execute_if(frame, node)
        case ast.Return():
            value = frame.refine_value(evaluate_expression(frame, node.value))
            output_injection.check_return_value(frame, node, value)
            frame.exits.append((value, frame.state.fork(None)))
            return False
        case ast.Raise():
            _evaluate_calls(frame, node.cause)
            frame.raised_exceptions.append(evaluate_expression(frame, node.exc))
            frame.record_effect("observable", node, data=frame.raised_exceptions[-1])
            return False
        case ast.Try() | ast.TryStar():
            return _execute_try(frame, node)
        case ast.For() | ast.AsyncFor() | ast.While():
            return _execute_loop(frame, node)
        case ast.With() | ast.AsyncWith():
            return _execute_with(frame, node)
        case ast.Break() | ast.Continue():
            for jump_states in frame.loops[-1:]:
                jump_states[isinstance(node, ast.Break)].append(frame.state.fork(None))
            return False
        case ast.Match():
            return _execute_match(frame, node)
        case ast.Assert():
            _evaluate_calls(frame, node.msg)
            frame.assume_facts(evaluate_condition(frame, node.test).if_true)
        case ast.Import() | ast.ImportFrom():
            for name, dotted_name in iter_import_bindings([node]):
                if name == "*":
                    frame.star_imports.append(dotted_name[:-1])
                else:
                    frame.state.variables[name] = AbstractValue(
                        targets=(LazyImport(dotted_name, frame.module),)
                    )
        case ast.Global() | ast.Nonlocal():
            frame.nonlocal_names.update(node.names)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            bind_variable(frame, node.name, definitions.define_function(frame, node, None))
        case ast.ClassDef():
            _evaluate_calls(frame, *(keyword.value for keyword in node.keywords))
            bind_variable(frame, node.name, definitions.define_class(frame, node, execute_block))
    return True


def _evaluate_calls(frame: Frame, *nodes: ast.expr | None) -> None:
    """Check the calls in `nodes`, whose values are unused, without changing `frame.state`."""
    state = frame.state
    for node in nodes:
        if node is not None and any(isinstance(child, ast.Call) for child in ast.walk(node)):
            frame.state = state.fork(None)
            evaluate_expression(frame, node)
    frame.state = state


def _tag_if_module_level(frame: Frame, value: AbstractValue) -> AbstractValue:
    return tag_if_reused_random(value, "evaluated-once") if frame.function is None else value


def _execute_if(frame: Frame, node: ast.If) -> bool:
    test, initial_state = evaluate_condition(frame, node.test), frame.state
    if test.tags:
        frame.record_effect("observable", node, data=AbstractValue(tags=test.tags))
    ineffective_checks.check_branch(frame, node, test)
    effects = frame.effects
    if frame.function is None and ast.unparse(node.test) == "__name__ == '__main__'":
        frame.effects = set()  # These effects do not occur at import time.
    true_state = _execute_branch(frame, initial_state, test.if_true, node.body)
    frame.effects = effects
    return _join_branches(
        frame, [true_state, _execute_branch(frame, initial_state, test.if_false, node.orelse)]
    )


def _execute_try(frame: Frame, node: ast.Try | ast.TryStar) -> bool:
    initial_state, raised_count = frame.state, len(frame.raised_exceptions)
    end_states = [_execute_branch(frame, initial_state, None, node.body)]
    error, body_facts = (
        AbstractValue(taints=combine_values(frame.raised_exceptions[raised_count:]).taints),
        frame.state.facts - initial_state.facts,
    )
    # The exception may have been raised before any guard in the body.
    handler_state = (
        join_states([initial_state, AbstractState(frame.state.variables, frame.state.facts)]) or initial_state
    )
    handler_state.facts = initial_state.facts
    if end_states[0] is not None:
        end_states[0] = _execute_branch(frame, end_states[0], None, node.orelse)
    for handler in node.handlers:
        _evaluate_calls(frame, handler.type)
        if handler.name:
            handler_state.variables[handler.name] = error
        end_states.append(_execute_branch(frame, handler_state, None, handler.body))
        verification_bypass.check_exception_handler(
            frame, node, handler, falls_through=end_states[-1] is not None
        )
        ineffective_checks.check_exception_handler(frame, node, handler, body_facts)
    falls_through = _join_branches(frame, end_states)
    return execute_block(frame, node.finalbody) and falls_through


def _execute_with(frame: Frame, node: ast.With | ast.AsyncWith) -> bool:
    initial_state, values = frame.state.fork(None), []
    for item in node.items:
        values.append(evaluate_expression(frame, item.context_expr))
        if item.optional_vars:
            assign_target(frame, item.optional_vars, values[-1])
    falls_through = execute_block(frame, node.body)
    for value in values:
        if value.dotted_name == "tempfile.NamedTemporaryFile()":
            temporary_files.record_file_release(frame, node, value, is_closed=True)
    suppresses = any(value.dotted_name == "contextlib.suppress()" for value in values)
    if suppresses:
        verification_bypass.check_suppressed_verification(frame, node)
    return _join_branches(frame, [initial_state, frame.state]) if suppresses else falls_through


def _execute_loop(frame: Frame, node: ast.For | ast.AsyncFor | ast.While) -> bool:
    iterable = UNTAINTED if isinstance(node, ast.While) else evaluate_expression(frame, node.iter)
    initial_state = frame.state.fork(None)
    continues: list[AbstractState] = []
    breaks: list[AbstractState] = []
    frame.loops.append((continues, breaks))
    exit_facts: Facts | None = EMPTY_SET
    for _ in range(_MAX_LOOP_PASSES if len(frame.loops) <= _MAX_REPEATED_LOOP_DEPTH else 1):
        initial_taints = combine_values(frame.state.variables.values()).taints
        previous_variables = frame.state.variables.copy()
        if isinstance(node, ast.While):
            test = evaluate_condition(frame, node.test)
            frame.assume_facts(test.if_true)
            exit_facts = test.if_false
        else:
            assign_target(frame, node.target, get_any_element(iterable))
        reaches_back_edge = _join_branches(
            frame, [_execute_branch(frame, frame.state, None, node.body), *continues]
        )
        newly_tainted = (
            v
            for name, v in frame.state.variables.items()
            if name in previous_variables and v.taints and not previous_variables[name].taints
        )
        if not reaches_back_edge or not (
            initial_taints and any(v.items is None and v.fields is None for v in newly_tainted)
        ):
            break
        frame.state.facts = initial_state.facts
    else:
        frame.module.incomplete_reason = (
            f"the data flow in the loop at line {node.lineno} did not reach a fixed point"
        )
    frame.loops.pop()
    unbounded_loops.check_loop(frame, node, apply_facts(iterable, initial_state.facts))
    end_state = frame.state if reaches_back_edge else None
    # Facts about every element hold vacuously for an empty iterable. A constant one is not empty.
    facts = (
        guards.lift_element_facts(end_state.facts - initial_state.facts)
        if end_state and not continues
        else EMPTY_SET
    )
    _join_branches(frame, [end_state] if iterable.is_constant and end_state else [initial_state, end_state])
    frame.assume_facts(facts)
    return _join_branches(frame, [_execute_branch(frame, frame.state, exit_facts, node.orelse), *breaks])


def _execute_match(frame: Frame, node: ast.Match) -> bool:
    subject, initial_state = evaluate_expression(frame, node.subject), frame.state
    end_states: list[AbstractState | None] = []
    for case in node.cases:
        patterns = case.pattern.patterns if isinstance(case.pattern, ast.MatchOr) else [case.pattern]
        is_literal = all(isinstance(pattern, ast.MatchValue) for pattern in patterns)
        frame.state = initial_state.fork(guards.make_allowlist_facts(subject) if is_literal else None)
        for pattern_node in ast.walk(case.pattern):
            if name := getattr(pattern_node, "name", None) or getattr(pattern_node, "rest", None):
                bind_variable(frame, name, combine_values([subject]))
        facts = evaluate_condition(frame, case.guard).if_true if case.guard else None
        end_states.append(_execute_branch(frame, frame.state, facts, case.body))
    last = node.cases[-1]
    is_exhaustive = isinstance(last.pattern, ast.MatchAs) and not last.pattern.pattern and not last.guard
    return _join_branches(frame, end_states if is_exhaustive else [*end_states, initial_state])
