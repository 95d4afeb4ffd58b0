"""Parse JSON and JSON Lines. Numbers are kept as strings, which preserves 1.10 and long IDs."""

import json
import re
from pathlib import Path
from typing import Any

from unknow.core.errors import UnknowError
from unknow.core.text_files import read_text

MAX_DEPTH = 500
_NON_WHITESPACE = re.compile(r"[^\s\ufeff]")  # Concatenated files repeat the byte order mark.


def validate_nesting_depth[T](value: T) -> T:
    """Check the nesting depth of a decoded JSON value. The decoder accepts more than Python code can
    traverse.

    Args:
        value: Nested dicts, lists and scalars.

    Returns:
        `value`, unchanged.

    Raises:
        RecursionError: `value` is nested more than `MAX_DEPTH` levels deep.
    """
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [node for node in level if isinstance(node, (dict, list))]
        if not containers:
            return value
        level = [*(node.values() if isinstance(node, dict) else node) for node in containers]
    raise RecursionError


def parse_json(text: str, path: Path) -> Any:
    """Parse exactly one JSON value.

    Args:
        text: The JSON document.
        path: The source file, for error messages.

    Returns:
        The value, with numbers as strings.

    Raises:
        UnknowError: `text` is invalid, has a duplicate key, is nested too deeply, or is not a single value.
    """
    values = _parse_concatenated_json(text, path)
    if len(values) != 1:
        raise UnknowError(f"{path}: expected one JSON value, found {len(values)}.")
    return values[0]


def read_json_records(path: Path) -> list[Any]:
    """Read the records of a JSON or JSON Lines file.

    Args:
        path: A JSON array, an object whose only value is an array of objects, or JSON Lines.

    Returns:
        The records in file order, with numbers as strings.

    Raises:
        UnknowError: The file is unreadable or is not valid JSON.
    """
    match _parse_concatenated_json(read_text(path), path):
        case [list(items)]:
            return items
        case [dict(wrapper)] as values:
            match list(wrapper.values()):
                case [[dict(), *_] as items]:
                    return list(items)
            return values
        case values:
            return values


def _parse_concatenated_json(text: str, path: Path) -> list[Any]:
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, object_pairs_hook=_build_object_with_unique_keys
    )
    values, position = [], 0
    while start := _NON_WHITESPACE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
            values.append(validate_nesting_depth(value))
        except json.JSONDecodeError as error:
            location = f"line {error.lineno}, column {error.colno}"
            raise UnknowError(
                f"{path}, {location}: not valid JSON: {error.msg.removesuffix(' at')}."
            ) from None
        except (UnknowError, RecursionError) as error:
            line = text.count("\n", 0, start.start()) + 1
            cause = error if isinstance(error, UnknowError) else f"nested more than {MAX_DEPTH} levels deep"
            raise UnknowError(f"{path}, in the value that starts on line {line}: {cause}.") from None
    return values


def _build_object_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise UnknowError(f"duplicate key {key!r}")
        # Python's own json module writes a missing value from pandas as NaN.
        values[key] = None if isinstance(value, float) else value
    return values
