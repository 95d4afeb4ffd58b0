"""Strict JSON parsing, and extraction of the text of any value for leak detection."""

import ast
import base64
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import jiter

from unknow.core.errors import UnknowError
from unknow.guardrails.attachments import extract_attachment_text, is_attachment
from unknow.text.decoding import extract_strings

type JsonObject = dict[str, Any]

_MAX_LITERAL_CHARACTERS = 1 << 20
_MAX_COLUMNS = 100
_MIN_SIGNATURE_LENGTH = 40
_NAME_CELL = re.compile(r"[^\d\n_]{1,40}")
_MEDIA = r"(?:image/(?!svg)|audio/|video/)"
_BASE64 = r"[A-Za-z0-9+/=_\r\n-]*+"
_MEDIA_URL = re.compile(rf"data:{_MEDIA}[\w.+-]+;base64,{_BASE64}")
_MEDIA_TYPE = re.compile(_MEDIA)
_BASE64_TEXT = re.compile(_BASE64)
_OPAQUE_KEYS = frozenset(["encrypted_content", "signature", "partial_image_b64", "b64_json", "obfuscation"])
_MEDIA_KEYS = _OPAQUE_KEYS | {"data", "blob", "result"}
_MEDIA_FORMAT = re.compile(r"wav|mp3|flac|opus|aac|aiff|ogg|m4a|webm|pcm\d*|g711\w*|png|jpe?g|webp|gif")
_GIVEN_NAME = re.compile(r"(?:first|given|fore)(?:[ _-]?names?)?|fname", re.IGNORECASE)
_SURNAME = re.compile(r"(?:last|family|sur)(?:[ _-]?name)?|lname", re.IGNORECASE)


class UnreadableError(UnknowError):
    """Raised for traffic that cannot be checked and is therefore blocked. The message never quotes the
    traffic.
    """


def parse_json(data: bytes) -> Any:
    """Parse `data` as JSON, strictly.

    Args:
        data: A UTF-8 JSON document.

    Raises:
        UnreadableError: If `data` is invalid, is nested too deeply, or has a duplicate key, of which the
            recipient might read the value that was not checked.
    """
    try:
        return jiter.from_json(data, catch_duplicate_keys=True)
    except ValueError as error:
        if "recursion" in str(error):
            raise UnreadableError("The JSON is nested more than 200 levels deep.") from None
        cause = "has a duplicate key" if "duplicate" in str(error) else "is not valid JSON in UTF-8"
        raise UnreadableError(f"The message {cause}.") from None


def parse_embedded_json(text: str) -> JsonObject | list[Any] | None:
    """Return the JSON array or object that `text` encodes, as tool results and arguments do, or None."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        value: JsonObject | list[Any] = parse_json(text.encode(errors="replace"))
    except UnreadableError:
        return None
    return value


class _CallToStringTransformer(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.Constant:
        return ast.Constant(ast.unparse(node))


def parse_python_literal(text: str) -> Any:
    """Return the value of the Python literal `text`, or None. Calls such as `Decimal('1')` become strings."""
    if len(text) > _MAX_LITERAL_CHARACTERS:
        return None
    try:
        return ast.literal_eval(_CallToStringTransformer().visit(ast.parse(text, mode="eval")))
    except SyntaxError, ValueError, TypeError, MemoryError, RecursionError:
        return None


def is_opaque_field(record: Mapping[str, Any], key: str) -> bool:
    """Return whether `record[key]` is encoded media or ciphertext, in which any match is a false positive.

    Args:
        record: A JSON object. Its other fields indicate the media type.
        key: A key that exists in `record`.
    """
    if key in ("data", "blob"):
        is_audio = "transcript" in record or bool(_MEDIA_FORMAT.fullmatch(str(record.get("format"))))
        is_opaque_key = is_audio or bool(_MEDIA_TYPE.match(str(record.get("mimeType"))))
    elif key == "signature":
        is_opaque_key = len(str(record[key])) >= _MIN_SIGNATURE_LENGTH
    else:
        is_opaque_key = key in _OPAQUE_KEYS or (
            key == "result" and record.get("type") == "image_generation_call"
        )
    return is_opaque_key and isinstance(record[key], str) and bool(_BASE64_TEXT.fullmatch(record[key]))


def extract_text(value: Any) -> str:
    """Return all the text in `value` as one string for the detector.

    Keys and type names come last, so that a name that spans two fields or parts stays contiguous.

    Args:
        value: A string, JSON value or Python object. Embedded JSON and attachments are decoded.

    Raises:
        UnreadableError: If `value` has an unreadable attachment or an iterator.
    """
    parts: list[str] = []
    keys: dict[str, None] = {}
    records: list[JsonObject] = []
    rows: list[str] = []
    visited: dict[int, Any] = {}
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            if (parsed := parse_embedded_json(item)) is not None:
                stack.append(parsed)
            elif is_attachment(item):
                parts += [item, _read_attachment(item)]
            elif not _MEDIA_URL.fullmatch(item):
                parts.append(item)
        elif isinstance(item, dict):
            keys.update(dict.fromkeys(map(str, item)))
            records.append(item)
            for key, child in reversed(item.items()):
                if key in ("type", "role") and isinstance(child, str):
                    keys[child] = None
                elif key not in _MEDIA_KEYS or not is_opaque_field(item, key):
                    stack.append(child)
        elif isinstance(item, list | tuple):
            stack += reversed(item)
            rows += _iter_name_rows(item)
        elif isinstance(item, int | float):
            parts += [] if isinstance(item, bool) else [str(item)]
        elif item is not None and id(item) not in visited:
            visited[id(item)] = item
            stack.append(_convert_object(item))
    return ",\n".join([*parts, *keys, *rows, *_iter_joined_names(records, keys)])


def _read_attachment(value: str) -> str:
    if (text := extract_attachment_text(value)) is None:
        raise UnreadableError("An attached file is damaged, encrypted or too large, and cannot be checked.")
    return text


def _convert_object(value: Any) -> Any:
    """Return the content of a non-JSON value, whose `str` may be truncated or only a memory address."""
    if isinstance(value, bytes | bytearray | memoryview):
        encoded = base64.b64encode(value).decode()
        return (
            encoded
            if is_attachment(encoded)
            else [str(value, errors="replace"), *extract_strings(bytes(value))]
        )
    if isinstance(value, Iterator):
        raise UnreadableError(
            f"A {type(value).__name__} cannot be checked without consuming it. Pass a list."
        )
    if isinstance(value, type | ModuleType) or callable(value):
        return str(value)
    if hasattr(value, "to_csv"):
        return value.to_csv()
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "keys"):
        return {key: value[key] for key in value.keys()}  # noqa: SIM118 (sqlite3.Row iterates over values)
    if isinstance(value, Collection):
        return list(value)
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    return [str(value), {name: getattr(value, name, None) for name in names if not name.startswith("_")}]


def _iter_name_rows(cells: Sequence[Any]) -> Iterator[str]:
    """Yield the cells that may be parts of a name, joined into one line."""
    if len(cells) < 3:
        return
    if isinstance(cells[0], dict):
        # The MCP SDK puts each cell in its own block. Row boundaries are lost, so only cells that are two
        # apart are paired.
        texts = [cell.get("text") for cell in cells if isinstance(cell, dict)]
        rows: Iterable[Sequence[Any]] = zip(texts, texts[2:], strict=False)
    else:
        rows = [cells] if len(cells) <= _MAX_COLUMNS else []
    for row in rows:
        names = [cell for cell in row if isinstance(cell, str) and _NAME_CELL.fullmatch(cell)]
        if len(names) > 1:
            yield "\tand\t".join(["", *names, ""])


def _iter_joined_names(records: Sequence[JsonObject], keys: Iterable[str]) -> Iterator[str]:
    """Yield each record's given name joined with its surname, even if other fields separate them."""
    for surname_key in filter(_SURNAME.fullmatch, keys):
        for given_name_key in filter(_GIVEN_NAME.fullmatch, keys):
            # The surrounding "and" keeps the names of adjacent records from merging.
            yield from (
                f"and {row[given_name_key]} {row[surname_key]} and"
                for row in records
                if given_name_key in row and surname_key in row
            )
