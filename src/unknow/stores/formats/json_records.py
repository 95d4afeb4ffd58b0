"""Parse JSON and JSON Lines. Redaction splices the source text, so other records stay byte-identical."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from unknow.stores.formats.chunks import (
    Chunk,
    ParsedFile,
    RedactedFile,
    build_record_chunk,
    join_redacted_parts,
)
from unknow.stores.records import flatten_fields
from unknow.text.names import find_subject_in_fields

_WHITESPACE = re.compile(r"[ \t\r\n\ufeff]*")
_SEPARATOR = re.compile(r"[ \t\r\n,:]*")
_MAX_WRAPPER_DEPTH = 6


def _merge_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        values[key] = [values[key], value] if key in values else value
    return values


_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, object_pairs_hook=_merge_duplicate_keys, strict=False
)


@dataclass
class _Member:
    """The source span of an array item or an object entry."""

    start: int
    end: int
    chunk: Chunk | None = None
    nested_collection: _Collection | None = None


@dataclass
class _Collection:
    """The source span of an array or object that contains records."""

    start: int
    end: int
    members: list[_Member]


class _JsonParser:
    def __init__(self, text: str, table: str) -> None:
        self.chunks: list[Chunk] = []
        self._text, self._table = text, table

    def _add_record_chunk(self, value: Any, table: str, key: str = "") -> Chunk:
        fields = tuple(flatten_fields(value if isinstance(value, dict) else {"text": value}))
        chunk = build_record_chunk(
            f"record {len(self.chunks) + 1}",
            fields,
            table,
            extra_text=", ".join([key, *_iter_nested_keys(value)]),
        )
        chunk.title = chunk.title or key
        self.chunks.append(chunk)
        return chunk

    def parse(self, *, is_json_lines: bool) -> ParsedFile:
        values = list(self._iter_top_level_values())
        is_one_value = len(values) == 1 and not is_json_lines
        is_array = len(values) == 1 and isinstance(values[0][2], list) and _contains_records(values[0][2])
        if is_array or (is_one_value and (isinstance(values[0][2], list) or _contains_records(values[0][2]))):
            root = self._parse_collection(values[0][0], values[0][1], self._table, None, 0)
            return ParsedFile(
                self.chunks, redact=lambda removed_chunks: self._redact_document(root, removed_chunks)
            )
        starts = [0, *(start for start, _, _ in values[1:]), len(self._text)]
        for _, _, value in values:
            self._add_record_chunk(value, self._table)

        def redact(removed_chunks: set[Chunk]) -> RedactedFile:
            spans = zip(self.chunks, starts, starts[1:], strict=False)
            retained_records = [
                self._text[start:end] for chunk, start, end in spans if chunk not in removed_chunks
            ]
            return join_redacted_parts(retained_records or ["{}\n" if is_one_value else ""])

        return ParsedFile(self.chunks, redact=redact)

    def _iter_top_level_values(self) -> Iterator[tuple[int, int, Any]]:
        end = 0
        while (start := _skip_pattern(_WHITESPACE, self._text, end)) < len(self._text):
            value, end = _DECODER.raw_decode(self._text, start)
            yield start, end, value

    def _parse_collection(
        self, start: int, end: int, table: str, parent: Chunk | None, depth: int
    ) -> _Collection:
        first_chunk_index, members = len(self.chunks), []
        is_object, scalar_members = self._text[start] == "{", []
        owner_chunks: list[Chunk] = []
        position = start + 1
        while (member_start := _skip_pattern(_SEPARATOR, self._text, position)) < end - 1:
            key, value_start = "", member_start
            if is_object:
                key, value_start = _DECODER.raw_decode(self._text, member_start)
                value_start = _skip_pattern(_SEPARATOR, self._text, value_start)
            value, position = _DECODER.raw_decode(self._text, value_start)
            members.append(member := _Member(member_start, position))
            if is_object and depth < _MAX_WRAPPER_DEPTH and _contains_records(value):
                self.chunks.append(
                    key_chunk := Chunk(f"key before record {len(self.chunks) + 2}", key, parent=parent)
                )
                member.chunk, member.nested_collection = (
                    key_chunk,
                    self._parse_collection(value_start, position, key, key_chunk, depth + 1),
                )
            elif is_object and not isinstance(value, dict):
                scalar_members.append((member, (key, value)))
            else:
                member.chunk = self._add_record_chunk(value, table, key)
                member.chunk.parent = parent
                owner_chunks += [member.chunk] if find_subject_in_fields([(key, member.chunk.title)]) else []
        if scalar_members:
            head_chunk = self._add_record_chunk(
                _merge_duplicate_keys([pair for _, pair in scalar_members]), f"{table} head"
            )
            head_chunk.parent = parent
            for member, _ in scalar_members:
                member.chunk = head_chunk
            owner_chunks += (
                [head_chunk] if head_chunk.title or find_subject_in_fields(head_chunk.fields) else []
            )
        # If an object identifies its owner, as in one customer's export, all nested records reference that
        # owner.
        for chunk in self.chunks[first_chunk_index:] if owner_chunks else ():
            if chunk not in owner_chunks:
                chunk.referenced_chunks = [*chunk.referenced_chunks, *owner_chunks]
        return _Collection(start, end, members)

    def _redact_document(self, root: _Collection, removed_chunks: set[Chunk]) -> RedactedFile:
        return join_redacted_parts(
            [
                self._text[: root.start],
                self._render_retained_members(root, removed_chunks),
                self._text[root.end :],
            ]
        )

    def _render_retained_members(self, collection: _Collection, removed_chunks: set[Chunk]) -> str:
        text, members = self._text, collection.members
        parts: list[str] = []
        for index, member in enumerate(members):
            if member.chunk not in removed_chunks:
                separator_start = members[index - 1].end if parts else collection.start + 1
                separator = text[separator_start : member.start if parts else members[0].start]
                if member.nested_collection:
                    parts.append(
                        separator
                        + text[member.start : member.nested_collection.start]
                        + self._render_retained_members(member.nested_collection, removed_chunks)
                    )
                else:
                    parts.append(separator + text[member.start : member.end])
        tail_start = members[-1].end if parts else collection.end - 1
        return "".join([text[collection.start], *parts, text[tail_start : collection.end]])


def parse_json(text: str, table: str, *, is_json_lines: bool) -> ParsedFile:
    """Parse text into one chunk per record.

    Args:
        text: The file's content.
        table: The table name to give to top-level records.
        is_json_lines: Whether the suffix indicates JSON Lines, where a single object is a single record.

    Raises:
        ValueError: If text is not valid JSON.
        RecursionError: If text is nested too deeply.
    """
    return _JsonParser(text, table).parse(is_json_lines=is_json_lines)


def _skip_pattern(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _contains_records(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict | list) for item in value)
    if not isinstance(value, dict) or not value:
        return False
    return all(isinstance(item, dict) for item in value.values()) or any(
        map(_contains_records, value.values())
    )


def _iter_nested_keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if not isinstance(item, str):
            yield from _iter_nested_keys(item)
