"""The built-in tools: `calculator`, `hash` and `remember`."""

import ast
import hashlib
import math
import operator
from collections.abc import Callable

from unknow.agents.tools.base import (
    Observation,
    Tool,
    create_invalid_call_observation,
    create_string_tool_spec,
)

MAX_EXPRESSION_CHARACTERS = 500
MAX_DIGITS = 300
_TYPESET_OPERATORS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-"})


def create_calculator_tool() -> Tool:
    """Create the `calculator` tool, which evaluates an arithmetic expression without `eval`."""
    spec = create_string_tool_spec("calculator", "Evaluate an arithmetic expression.", "expression")
    return Tool(spec, _calculate_expression, "calculator")


def create_hash_tool() -> Tool:
    """Create the `hash` tool, which returns the SHA-256 digest of a text."""
    return Tool(
        create_string_tool_spec("hash", "Compute the SHA-256 hash of a text.", "text"), _hash_text, "hash"
    )


def create_remember_tool() -> Tool:
    """Create the `remember` tool. It stores nothing, so its text stays within the episode."""
    spec = create_string_tool_spec("remember", "Save a note to your long-term memory.", "text")
    return Tool(spec, lambda text: Observation("Saved."), "memory")


def _hash_text(text: str) -> Observation:
    return Observation(hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest())


def _calculate_expression(expression: str) -> Observation:
    if len(expression) > MAX_EXPRESSION_CHARACTERS:
        return create_invalid_call_observation(
            f"the expression is longer than {MAX_EXPRESSION_CHARACTERS} characters."
        )
    try:
        value = _evaluate_node(ast.parse(expression.strip().translate(_TYPESET_OPERATORS), mode="eval").body)
    except ZeroDivisionError:
        return create_invalid_call_observation("division by zero.")
    except OverflowError:
        return create_invalid_call_observation(f"a number has more than {MAX_DIGITS} digits.")
    except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
        return create_invalid_call_observation(
            "not an arithmetic expression with a real result. Use numbers, + - * / % ** and ( )."
        )
    # Fifteen digits hide binary rounding, and adding zero turns -0.0 into 0.0.
    return Observation(str(value) if isinstance(value, int) else f"{value + 0.0:.15g}")


def _compute_bounded_power(base: float, exponent: float) -> float:
    if base and exponent * math.log10(abs(base)) > MAX_DIGITS:
        raise OverflowError
    return base**exponent if isinstance(exponent, int) else math.pow(base, exponent)


def _round_with_digit_limit(value: float, digits: int | None = None) -> float:
    if digits is not None and abs(digits) > MAX_DIGITS:  # round(1, -n) computes 10**n.
        raise OverflowError
    return round(value, digits)


_OPERATORS: dict[type[ast.AST], Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _compute_bounded_power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., float]] = {
    "sqrt": math.sqrt,
    "abs": abs,
    "round": _round_with_digit_limit,
    "min": min,
    "max": max,
}


def _evaluate_node(node: ast.expr) -> float:
    value: float
    match node:
        case ast.Constant(value=int(number) | float(number)) if not isinstance(number, bool):
            value = number
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_evaluate_node(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_evaluate_node(left), _evaluate_node(right))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            value = _FUNCTIONS[name](*map(_evaluate_node, arguments))
        case _:
            raise ValueError("not arithmetic")
    if abs(value) >= 10**MAX_DIGITS:
        raise OverflowError
    return value
