"""Parsing and encoding of server-sent events. Parsed events keep their original bytes."""

import json
import re
from typing import Any, NamedTuple

from unknow.guardrails.json_values import UnreadableError

_EVENT_TERMINATOR = re.compile(rb"\n\n|\r\r(?!\n)|\r\n\r\n|\n\r\n?|\r\r\n|\r\n\n")
_METADATA_PREFIXES = (b":", b"event:", b"id:", b"retry:")


class ServerSentEvent(NamedTuple):
    """One event, with its original bytes and the joined content of its `data` lines."""

    raw: bytes
    data: bytes
    metadata_lines: list[bytes]
    """The comment, `event`, `id` and `retry` lines."""

    @property
    def decoded_metadata(self) -> list[str]:
        """The `metadata_lines` as text."""
        return [line.decode(errors="replace") for line in self.metadata_lines]


class EventParser:
    """An incremental parser for a stream of server-sent events."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    @property
    def buffered_byte_count(self) -> int:
        """The number of bytes received since the last complete event."""
        return len(self._buffer)

    def feed_bytes(self, data: bytes) -> list[ServerSentEvent]:
        """Append `data` to the buffer, and return the events that it completes."""
        search_start = max(0, len(self._buffer) - 3)
        self._buffer += data
        event_ends = [match.end() for match in _EVENT_TERMINATOR.finditer(self._buffer, search_start)]
        if not event_ends:
            return []
        complete_bytes = bytes(self._buffer[: event_ends[-1]])
        del self._buffer[: event_ends[-1]]
        return [
            _parse_event(complete_bytes[start:end])
            for start, end in zip([0, *event_ends], event_ends, strict=False)
        ]

    def flush(self) -> list[ServerSentEvent]:
        """Return the final event if it lacks its terminating blank line, and clear the buffer."""
        remainder, self._buffer = bytes(self._buffer), bytearray()
        return [_parse_event(remainder)] if remainder else []


def _parse_event(raw: bytes) -> ServerSentEvent:
    data_lines, metadata_lines = [], []
    for line in raw.splitlines():
        if line.startswith(b"data:"):
            data_lines.append(line[5:].removeprefix(b" "))
        elif line.startswith(_METADATA_PREFIXES):
            metadata_lines.append(line)
        elif line:
            raise UnreadableError("The stream does not consist of server-sent events.")
    return ServerSentEvent(raw, b"\n".join(data_lines), metadata_lines)


def encode_json(value: Any) -> bytes:
    """Return `value` as compact UTF-8 JSON."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def encode_sse_event(value: Any, event_name: str = "") -> bytes:
    """Return a server-sent event whose data is `value` as JSON."""
    return (
        (f"event: {event_name}\n".encode() if event_name else b"") + b"data: " + encode_json(value) + b"\n\n"
    )
