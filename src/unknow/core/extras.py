"""The optional dependency groups of pyproject.toml, and the error raised when one is not installed."""

from importlib.util import find_spec
from typing import Literal

from unknow.core.errors import UnknowError

type Extra = Literal["graphs", "parquet", "train"]

_GRAPHS_MODULES = ("networkx", "sklearn")
_PARQUET_MODULES = ("pyarrow",)
EXTRA_MODULES: dict[Extra, tuple[str, ...]] = {
    "graphs": _GRAPHS_MODULES,
    "parquet": _PARQUET_MODULES,
    "train": (
        "torch",
        "transformers",
        "peft",
        "safetensors",
        "huggingface_hub",
        "sentence_transformers",
        "datasets",
        "nltk",
        "psutil",
        *_GRAPHS_MODULES,
        *_PARQUET_MODULES,
    ),
}
"""The top-level modules that each extra installs."""


def describe_missing_extra(extra: Extra, feature: str) -> str | None:
    """Return a message with the install command if `extra` is not installed. No module is imported.

    Args:
        extra: The name of the extra.
        feature: The command, option or file that requires it. It is the subject of the message.

    Returns:
        The message, or None if every module of `extra` is installed.
    """
    missing_module = next((name for name in EXTRA_MODULES[extra] if find_spec(name) is None), None)
    if missing_module is None:
        return None
    return (
        f"{feature} requires the `{extra}` extra ({missing_module} is not installed). "
        f"In a checkout of unknow, run: pip install '.[{extra}]'"
    )


def require_extra(extra: Extra, feature: str) -> None:
    """Raise an error with the install command if `extra` is not installed.

    Args:
        extra: The name of the extra.
        feature: The command, option or file that requires it. It is the subject of the message.

    Raises:
        UnknowError: A module of `extra` is not installed.
    """
    if message := describe_missing_extra(extra, feature):
        raise UnknowError(message)
