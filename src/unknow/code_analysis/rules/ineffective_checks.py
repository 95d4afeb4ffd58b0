"""Detect validation that cannot fail, or whose failure is ignored."""

import ast
import re
from collections.abc import Sequence

from unknow.code_analysis.domain.frames import Frame
from unknow.code_analysis.domain.memory_model import get_identifier
from unknow.code_analysis.domain.taint import AbstractValue, Facts
from unknow.code_analysis.rules.input_validation import is_mandatory_check
from unknow.code_analysis.tables.name_patterns import compile_keyword_pattern, split_identifier_words

_VALIDATION_KEYWORDS = compile_keyword_pattern(
    "is in has can valid* check* verify* allowed match prefixmatch fullmatch isdigit isalnum"
)
_LOGGING_CALL = re.compile(r"pass$|print$|.*(?:log|warn)", re.IGNORECASE)
_REJECTION_MESSAGE = re.compile(
    r"invalid|not (?:allowed|permitted|valid)|out of range|must be|illegal|reject", re.I
)
_WORD_LIST = re.compile(r"[a-z]{3,}(?:[, |]+[a-z]{2,})*")


def is_logging_only(body: Sequence[ast.stmt]) -> bool:
    """Return whether body contains only `pass`, print, log and warning statements."""
    return all(
        isinstance(statement, ast.Pass)
        or (
            isinstance(statement, ast.Expr)
            and _LOGGING_CALL.match(ast.unparse(getattr(statement.value, "func", statement)))
        )
        for statement in body
    )


def _get_called_name(statement: ast.stmt) -> str:
    call = statement.value if isinstance(statement, ast.Expr) else None
    call = call.value if isinstance(call, ast.Await) else call
    return get_identifier(call.func) if isinstance(call, ast.Call) else ""


def check_discarded_result(frame: Frame, node: ast.Expr, result: AbstractValue) -> None:
    """Report an exception that is created but not raised, or a validation result that is discarded."""
    name = _get_called_name(node)
    if name[:1].isupper() and name.endswith(("Error", "Exception")):
        frame.report_finding(node, "ignored-check", 20, f"`{name}` is created but never raised.")
    elif result.if_true is not None and result.if_false is not None and result.if_true != result.if_false:
        is_predicate_result = not result.taints or result.dotted_name == "re.match()"
        if (
            is_predicate_result
            and "hmac" not in result.tags
            and _VALIDATION_KEYWORDS.search(split_identifier_words(name))
        ):
            frame.report_finding(node, "ignored-check", 20, f"The result of `{name}` is discarded.")


def check_branch(frame: Frame, node: ast.If, test: AbstractValue) -> None:
    """Report a branch that only logs invalid input before execution continues."""
    if test.if_false and not node.orelse and len(node.body) == 1 and is_logging_only(node.body):
        message = " ".join(
            str(part.value) for part in ast.walk(node.body[0]) if isinstance(part, ast.Constant)
        )
        is_last = frame.function is None or node.end_lineno == frame.function.node.end_lineno
        if (
            _REJECTION_MESSAGE.search(message)
            and not is_last
            and not frame.loops
            and "ignor" not in message.lower()
        ):
            frame.report_finding(
                node, "ignored-check", 20, "An invalid value is only logged, and execution continues."
            )


def check_exception_handler(
    frame: Frame, try_node: ast.Try | ast.TryStar, handler: ast.ExceptHandler, body_facts: Facts
) -> None:
    """Report a handler that swallows the exception of a validation call."""
    is_validation_only = (
        len(try_node.body) == 1
        and not try_node.orelse
        and _VALIDATION_KEYWORDS.search(split_identifier_words(_get_called_name(try_node.body[0])))
    )
    if body_facts and is_validation_only and is_logging_only(handler.body):
        frame.report_finding(
            try_node.body[0], "ignored-check", 20, "The validation error is caught, and execution continues."
        )


def check_boolean_operation(frame: Frame, node: ast.BoolOp) -> None:
    """Report an `and` or `or` expression that is always true or always false."""
    first, second, *_ = node.values
    if not isinstance(first, ast.Compare):
        return
    is_or = isinstance(node.op, ast.Or)
    if is_or and isinstance(first.ops[0], ast.Eq) and isinstance(getattr(second, "value", None), str):
        frame.report_finding(
            node, "constant-check", 20, "A string literal after `or` makes the test always true."
        )
    elif (
        isinstance(second, ast.Compare)
        and (first_bound := _get_numeric_bound(first))
        and (second_bound := _get_numeric_bound(second))
    ):
        (is_upper, upper), (is_also_upper, lower) = sorted((first_bound, second_bound), reverse=True)
        is_range = is_upper and not is_also_upper and ast.dump(first.left) == ast.dump(second.left)
        if is_range and (lower < upper if is_or else lower > upper):
            outcome = "always" if is_or else "never"
            frame.report_finding(
                node, "constant-check", 20, f"`and` and `or` are mixed up, so the test is {outcome} true."
            )


def _get_numeric_bound(test: ast.Compare) -> tuple[bool, float] | None:
    """Return (is upper bound, limit) for a comparison with a number, or None."""
    number = getattr(test.comparators[0], "value", None)
    if len(test.ops) > 1 or not isinstance(number, int | float):
        return None
    if isinstance(test.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
        return isinstance(test.ops[0], ast.Lt | ast.LtE), number
    return None


def check_comparison(frame: Frame, node: ast.Compare, values: Sequence[AbstractValue]) -> None:
    """Report an allowlist check that uses `in` on a string, and so accepts any substring."""
    subject, choices = values[:2]
    is_whole = subject.taints and not any("*" in taint.access_path for taint in subject.taints)
    is_word_list = (
        isinstance(choices.constant, str) and len(choices.text) < 26 and _WORD_LIST.fullmatch(choices.text)
    )
    if is_whole and is_word_list and isinstance(node.ops[0], ast.In | ast.NotIn) and is_mandatory_check(node):
        frame.report_finding(
            node, "loose-choice", 20, "The choices are one string, so any substring passes too."
        )
