"""The adapter for the Responses API."""

import re
import secrets
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from io import StringIO
from typing import Any

from unknow.guardrails.json_values import JsonObject, UnreadableError
from unknow.workflows.guard.api_adapter import ApiAdapter, ReplyContent, build_error_body
from unknow.workflows.guard.sse import encode_sse_event

_TEXT_TYPES = "(?:output_text|refusal|reasoning_text|reasoning_summary_text|reasoning)"
_TEXT_DELTA_EVENT = re.compile(rf"response\.{_TEXT_TYPES}\.delta")
_TERMINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_STANDALONE_EVENTS = (
    "response.created",
    "response.queued",
    "response.in_progress",
    "response.output_item.done",
    "keepalive",
)
# These events are sent with the next text, so that a declined reply has no empty item before the refusal.
_FRAMING_EVENT = re.compile(
    rf"response\.(?:output_item\.added|(?:content|reasoning_summary)_part\.\w+|{_TEXT_TYPES}\.(?:done|annotation\.added)"
    r"|\w+\.(?:in_progress|searching|interpreting|generating|compacting|completed|failed))"
)
_CHANNEL_KEYS = ("type", "output_index", "content_index", "summary_index", "command_index")
_ECHOED_FIELD_DEFAULTS = {
    "model": None, "parallel_tool_calls": True, "previous_response_id": None, "temperature": 1.0,
    "tool_choice": "auto", "top_p": 1.0, "max_output_tokens": None, "store": True,
}  # fmt: skip


class ResponsesAdapter(ApiAdapter):
    """The format of `/v1/responses`."""

    conversation_field = "input"

    def __init__(self, request: JsonObject, refusal: str) -> None:
        super().__init__(request, refusal)
        self._has_sent_response = False
        self._sequence_number = -1
        self._sent_items: dict[str, JsonObject] = {}
        self._unfinished_texts: defaultdict[str, StringIO] = defaultdict(StringIO)

    @cached_property
    def refusal_response_id(self) -> str:
        """The id of the refusal: that of the upstream's response if there is one, or else a random id."""
        return str(self.envelope.get("id") or f"resp_{secrets.token_hex(25)}")

    def is_reply(self, value: JsonObject) -> bool:
        """Return whether `value` has a list in `output`."""
        return isinstance(value.get("output"), list)

    def parse_event(self, event: JsonObject) -> ReplyContent:
        """Update the envelope and the completion flags from an upstream event.

        Args:
            event: A decoded stream event.

        Returns:
            The event's content to check, with flags for how long to buffer the event.

        Raises:
            UnreadableError: If the event's `type` is not one of the Responses API.
        """
        event_type = str(event.get("type"))
        if not event_type.startswith("response.") and event_type not in _STANDALONE_EVENTS:
            raise UnreadableError("The upstream's stream has an unsupported format.")
        if isinstance(response := event.get("response"), dict):
            self.envelope = response
        self.is_terminated = self.is_complete = event_type in _TERMINAL_EVENTS
        channel = tuple(str(event.get(key)) for key in _CHANNEL_KEYS)
        content = ReplyContent().add_value(
            event | {"delta": None} if event_type == "response.audio.delta" else event, None, channel
        )
        is_framing = bool(_FRAMING_EVENT.fullmatch(event_type))
        if is_framing or event_type in _STANDALONE_EVENTS or self.is_terminated:
            # These events repeat complete texts, so their strings are not deltas.
            is_call = isinstance(item := event.get("item"), dict) and "call_id" in item
            metadata = [*content.metadata, *(delta.text for delta in content.deltas)]
            return ReplyContent(
                [], metadata, hold_until_next=is_framing, hold_until_end=is_call or self.is_terminated
            )
        content.hold_until_end |= not _TEXT_DELTA_EVENT.fullmatch(event_type)
        return content

    def record_sent_event(self, event: JsonObject) -> None:
        """Record the sequence number, output items and partial texts that `event` gave the client."""
        self._has_sent_response |= "response" in event
        self._sequence_number = (
            number if isinstance(number := event.get("sequence_number"), int) else self._sequence_number + 1
        )
        index = str(event.get("output_index"))
        match event:
            case {"type": "response.output_item.added", "item": dict(item)}:
                self._sent_items[index], self._unfinished_texts[index] = item, StringIO()
            case {"type": "response.output_item.done", "item": dict(item)}:
                self._sent_items[index] = item
                self._unfinished_texts.pop(index, None)
            case {"delta": str(text)}:
                self._unfinished_texts[index].write(text)

    def build_refusal_response(self) -> JsonObject:
        """Return an unstreamed response whose only output item is the refusal message."""
        return self._build_response([self._build_refusal_message()])

    def build_refusal_stream(self) -> bytes:
        """Return the encoded refusal events, numbered after the events already sent."""
        return b"".join(
            self._encode_numbered_event(event_type, fields)
            for event_type, fields in self._iter_refusal_events()
        )

    def build_error_event(self, message: str) -> bytes:
        """Return an encoded `error` event with `message` and the next sequence number."""
        # The official client raises on the `error` field. The API specification requires the other fields.
        fields = {"code": "server_error", "message": message, "param": None}
        return self._encode_numbered_event("error", fields | build_error_body(message))

    def _encode_numbered_event(self, event_type: str, fields: JsonObject) -> bytes:
        self._sequence_number += 1
        return encode_sse_event(
            {"type": event_type, "sequence_number": self._sequence_number, **fields}, event_type
        )

    def _iter_refusal_events(self) -> Iterator[tuple[str, JsonObject]]:
        if not self._has_sent_response:
            initial_fields = {"response": self._build_response([]) | {"status": "in_progress", "usage": None}}
            yield from (("response.created", initial_fields), ("response.in_progress", initial_fields))
        output = []
        for output_index, (index, item) in enumerate(self._sent_items.items()):
            output.append(
                _complete_item(item, self._unfinished_texts[index].getvalue())
                if index in self._unfinished_texts
                else item
            )
            if index in self._unfinished_texts:
                yield "response.output_item.done", {"output_index": output_index, "item": output[-1]}
        if any(item.get("type") == "message" for item in output):
            # Clients join the texts of all messages.
            self._refusal = f"\n\n{self._refusal}"
        message = self._build_refusal_message()
        (part,) = message["content"]
        key, extra_fields = ("refusal", {}) if "refusal" in part else ("text", {"logprobs": list[Any]()})
        item_fields = {"output_index": len(output)}
        part_fields = {"item_id": message["id"], **item_fields, "content_index": 0}
        yield (
            "response.output_item.added",
            item_fields | {"item": message | {"status": "in_progress", "content": []}},
        )
        yield "response.content_part.added", part_fields | {"part": part | {key: ""}}
        for token in self._tokenize_refusal():
            yield f"response.{part['type']}.delta", part_fields | {"delta": token} | extra_fields
        yield f"response.{part['type']}.done", part_fields | {key: self._refusal} | extra_fields
        yield "response.content_part.done", part_fields | {"part": part}
        yield "response.output_item.done", item_fields | {"item": message}
        yield "response.completed", {"response": self._build_response([*output, message])}

    def _build_refusal_message(self) -> JsonObject:
        part = _build_text_part(self._refusal)
        match self._request:
            case {"text": {"format": {"type": "json_schema"}}}:
                part = {"type": "refusal", "refusal": self._refusal}
        message_id = f"msg_{secrets.token_hex(25)}"
        return {
            "id": message_id,
            "type": "message",
            "status": "completed",
            "role": "assistant",
            "content": [part],
        }

    def _build_response(self, output: list[JsonObject]) -> JsonObject:
        usage_details = {
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        return {
            "id": self.refusal_response_id,
            "object": "response",
            "created_at": self.envelope.get("created_at", int(time.time())),
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "instructions": self._request.get("instructions"),
            "output": output,
            "tools": self._request.get("tools") or [],
            **{
                key: self.envelope.get(key, self._request.get(key, default))
                for key, default in _ECHOED_FIELD_DEFAULTS.items()
            },
            "usage": self.envelope.get("usage")
            or self._estimate_usage("input_tokens", "output_tokens") | usage_details,
        }


def _build_text_part(text: str) -> JsonObject:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _complete_item(item: JsonObject, sent_text: str) -> JsonObject:
    """Return an interrupted output item, completed with the text that the client has already received."""
    if item.get("type") == "message":
        return item | {"status": "completed", "content": [_build_text_part(sent_text)]}
    return item | {"summary": [{"type": "summary_text", "text": sent_text}]}
