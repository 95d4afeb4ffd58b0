"""Application of a pruned JSON value to its source text, so that formatting and numbers are preserved."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_DECODER = json.JSONDecoder()
_SEPARATOR = re.compile(r"[\s,:]*")


class _Member(NamedTuple):
    key: str | None
    value: Any
    start: int
    value_start: int
    end: int


def rewrite_json(source: str, value: Any) -> str:
    """Serialize `value` with the original text of every member that it shares with `source`.

    Args:
        source: A JSON value without surrounding whitespace.
        value: The parsed `source`, with members removed or changed and none reordered.

    Returns:
        The JSON text of `value`.
    """
    original = json.loads(source)
    if original == value:
        return source
    if not (value and isinstance(value, dict | list) and type(original) is type(value)):
        return json.dumps(value, ensure_ascii=False)
    members = list(_parse_members(source))
    retained = _align_members(members, value)
    if len(retained) != len(value):
        return json.dumps(value, ensure_ascii=False)
    fragments = [source[: members[0].start]]
    for count, (index, item) in enumerate(retained):
        member = members[index]
        fragments.append(source[members[index - 1].end if count else member.start : member.value_start])
        fragments.append(rewrite_json(source[member.value_start : member.end], item))
    return "".join(fragments) + source[members[-1].end :]


def _skip_separator(source: str, offset: int) -> int:
    separator = _SEPARATOR.match(source, offset)
    return separator.end() if separator else offset


def _parse_members(source: str) -> Iterator[_Member]:
    end = 1
    while (start := _skip_separator(source, end)) < len(source) - 1:
        key, key_end = _DECODER.raw_decode(source, start) if source[0] == "{" else (None, start)
        value_start = _skip_separator(source, key_end)
        value, end = _DECODER.raw_decode(source, value_start)
        yield _Member(key, value, start, value_start, end)


def _align_members(members: list[_Member], value: dict[str, Any] | list[Any]) -> list[tuple[int, Any]]:
    """Pair each item of `value` with the index of the member that it derives from."""
    if isinstance(value, dict):
        return [(index, value[member.key]) for index, member in enumerate(members) if member.key in value]
    retained: list[tuple[int, Any]] = []
    for index, member in enumerate(members):
        remaining_count = len(value) - len(retained)
        if remaining_count and (
            member.value == value[len(retained)] or remaining_count == len(members) - index
        ):
            retained.append((index, value[len(retained)]))
    return retained
