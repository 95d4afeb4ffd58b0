"""The stage 1 losses: built-in methods by name, and user-defined functions."""

from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass
from inspect import getsourcefile, signature
from pathlib import Path
from typing import Annotated, Any, Literal, cast, get_args

from pydantic import PlainSerializer, PlainValidator
lazy from torch import Tensor

from unknow.agents.tools.python import load_function
from unknow.core.errors import UnknowError

MethodName = Literal["npo", "dpo", "ga", "graddiff", "simnpo", "rmu", "rt"]
_DISPLAY_NAMES = {"graddiff": "GradDiff", "simnpo": "SimNPO"}
_METHOD_NAMES = get_args(MethodName)


@dataclass(frozen=True)
class CustomLoss:
    """A user-defined loss, from the forget tokens' policy and reference log-probabilities to a scalar."""

    name: str
    function: Callable[..., Any]

    def __call__(self, policy: Tensor, reference: Tensor) -> Tensor:
        try:
            loss = self.function(policy, reference)
        except Exception as error:  # User code can raise any exception.
            raise UnknowError(f"The loss {self.name} raised {type(error).__name__}: {error}") from error
        if not getattr(loss, "requires_grad", False) or loss.numel() != 1:
            raise UnknowError(
                f"The loss {self.name} must return one number, computed from `policy` in torch."
            )
        return cast("Tensor", loss.reshape(()))


Method = MethodName | CustomLoss


def _wrap_custom_loss(function: Callable[..., Any]) -> CustomLoss:
    name = getattr(function, "__name__", None) or getattr(getattr(function, "func", None), "__name__", "own")
    try:
        signature(function, annotation_format=Format.FORWARDREF).bind("policy", "reference")
    except TypeError, ValueError:
        raise UnknowError(f"The loss {name} must take two arguments: policy and reference.") from None
    # A custom function named `npo` must be distinguishable from the built-in method.
    return CustomLoss(f"own {name}" if name.lower() in _METHOD_NAMES else name, function)


def resolve_method(choice: object) -> Method:
    """Convert a `method` option to a loss.

    Args:
        choice: A built-in name in any case, FILE.py:FUNCTION, or a callable.

    Returns:
        The lowercase built-in name, or a `CustomLoss`.

    Raises:
        UnknowError: `choice` is unknown, or the function does not take two positional arguments.
    """
    if isinstance(choice, CustomLoss):
        return choice
    if callable(choice):
        return _wrap_custom_loss(choice)
    if isinstance(choice, str) and choice.lower() in _METHOD_NAMES:
        return cast("MethodName", choice.lower())
    if isinstance(choice, str) and ".py:" in choice:
        return _wrap_custom_loss(load_function(choice, Path()))
    raise UnknowError(f"method: {choice!r} is not one of {', '.join(_METHOD_NAMES)} or FILE.py:FUNCTION.")


def get_method_name(method: Method) -> str:
    """Return the name under which a method is stored in results.

    Args:
        method: A resolved method.

    Returns:
        A lowercase built-in name such as "npo", or the custom loss's name.
    """
    return method if isinstance(method, str) else method.name


def get_method_title(method: Method) -> str:
    """Return a method's display name.

    Args:
        method: A resolved method.

    Returns:
        A name such as "NPO" or "GradDiff", or the custom loss's name.
    """
    return _DISPLAY_NAMES.get(method, method.upper()) if isinstance(method, str) else method.name


def compute_method_fingerprint(method: Method) -> str:
    """Return a string that changes when a custom loss is edited, so that a run cannot mix two versions.

    Args:
        method: A resolved method.

    Returns:
        The built-in name, or a representation of the function's name, source and bound keywords.
    """
    if isinstance(method, str):
        return method
    function = getattr(method.function, "func", method.function)
    try:
        source = Path(getsourcefile(function) or "").read_bytes()
    except OSError, TypeError:  # Defined in a notebook or a REPL.
        code = getattr(function, "__code__", None)
        source = repr(code and (code.co_code, code.co_names, code.co_consts)).encode()
    return repr((method.name, source, getattr(method.function, "keywords", None)))


MethodField = Annotated[Method, PlainValidator(resolve_method), PlainSerializer(get_method_name)]
