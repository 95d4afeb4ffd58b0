"""Adapters for the Completions and Chat Completions APIs."""

import secrets
import time
from typing import Any, ClassVar

from unknow.guardrails.json_values import JsonObject, UnreadableError
from unknow.guardrails.request_filter import ConversationField
from unknow.workflows.guard.api_adapter import ApiAdapter, ReplyContent, build_error_body
from unknow.workflows.guard.sse import encode_sse_event

DONE_EVENT = b"data: [DONE]\n\n"
_MAX_CHOICES = 128
_ENVELOPE_KEYS = ("id", "object", "created", "model", "service_tier", "system_fingerprint")


class CompletionsAdapter(ApiAdapter):
    """The format of `/v1/completions`."""

    conversation_field: ClassVar[ConversationField] = "prompt"
    _id_prefix = "cmpl"
    _object_types = ("text_completion", "text_completion")

    def __init__(self, request: JsonObject, refusal: str) -> None:
        super().__init__(request, refusal)
        self._unfinished_choices: set[str] = set()
        self._sent_started_choices: set[str] = set()
        self._sent_finished_choices: set[str] = set()
        self._has_sent_text = False

    def is_reply(self, value: JsonObject) -> bool:
        """Return whether `value` has a list of objects in `choices`."""
        choices = value.get("choices")
        return isinstance(choices, list) and all(isinstance(choice, dict) for choice in choices)

    def parse_event(self, event: JsonObject) -> ReplyContent:
        """Update the envelope and the set of unfinished choices from an upstream event.

        Args:
            event: A decoded stream event.

        Returns:
            The event's content to check.

        Raises:
            UnreadableError: If `event` has neither `choices` nor `usage` in this format.
        """
        if not (self.is_reply(event) or ("usage" in event and not event.get("choices"))):
            raise UnreadableError("The upstream's stream has an unsupported format.")
        if not self.envelope.get("id") or event.get("usage"):
            self.envelope = self.envelope | event
        for choice in event.get("choices") or ():
            (
                self._unfinished_choices.discard
                if choice.get("finish_reason")
                else self._unfinished_choices.add
            )(str(choice.get("index")))
            self.is_complete = not self._unfinished_choices
        return ReplyContent().add_value(event)

    def record_sent_event(self, event: JsonObject) -> None:
        """Record which choices `event` started or finished, and whether the client has received text."""
        for choice in event.get("choices") or ():
            (self._sent_finished_choices if choice.get("finish_reason") else self._sent_started_choices).add(
                str(choice.get("index", 0))
            )
            if not self._has_sent_text:
                delta = choice.get("delta")
                self._has_sent_text = bool(
                    delta.get("content") if isinstance(delta, dict) else choice.get("text")
                )

    def build_refusal_response(self) -> JsonObject:
        """Return an unstreamed completion with the refusal in every requested choice."""
        choices = [
            self._build_choice(index, self._build_refusal_fields(), "stop")
            for index in self._get_choice_indexes()
        ]
        return self._build_envelope(self._object_types[0]) | {"choices": choices, "usage": self._get_usage()}

    def build_refusal_stream(self) -> bytes:
        """Return the encoded events that end each unfinished choice with the refusal, then `[DONE]`."""
        envelope = self._build_envelope(self._object_types[1])
        tokens = ["\n\n"] * self._has_sent_text + self._tokenize_refusal()
        choices = []
        for index in self._get_choice_indexes():
            if str(index) not in self._sent_finished_choices:
                opening_deltas = (
                    self._build_opening_deltas() if str(index) not in self._sent_started_choices else []
                )
                choices += [
                    self._build_choice(index, choice_fields)
                    for choice_fields in (*opening_deltas, *map(self._build_text_delta, tokens))
                ]
                choices.append(self._build_choice(index, self._build_text_delta(""), "stop"))
        events = [envelope | {"choices": [choice]} for choice in choices]
        match self.envelope.get("usage"), self._request:
            case (dict(), _) | (_, {"stream_options": {"include_usage": True}}):
                events.append(envelope | {"choices": [], "usage": self._get_usage()})
        return b"".join(map(encode_sse_event, events)) + DONE_EVENT

    def build_error_event(self, message: str) -> bytes:
        """Return an encoded event whose data is the error body for `message`."""
        return encode_sse_event(build_error_body(message))

    def _get_choice_indexes(self) -> range:
        choices_per_prompt, prompts = self._request.get("n"), self._request.get("prompt")
        choice_count = (choices_per_prompt if isinstance(choices_per_prompt, int) else 1) * (
            len(prompts) if isinstance(prompts, list) else 1
        )
        return range(max(1, min(choice_count, _MAX_CHOICES)))

    def _build_envelope(self, object_type: str) -> JsonObject:
        completion_id = f"{self._id_prefix}-{secrets.token_hex(16)}"
        defaults = {
            "id": completion_id,
            "object": object_type,
            "created": int(time.time()),
            "model": self._request.get("model"),
        }
        return defaults | {key: self.envelope[key] for key in _ENVELOPE_KEYS if key in self.envelope}

    def _get_usage(self) -> Any:
        return self.envelope.get("usage") or self._estimate_usage("prompt_tokens", "completion_tokens")

    def _build_choice(
        self, index: int, choice_fields: JsonObject, finish_reason: str | None = None
    ) -> JsonObject:
        return {"index": index, **choice_fields, "logprobs": None, "finish_reason": finish_reason}

    def _build_refusal_fields(self) -> JsonObject:
        return {"text": self._refusal}

    def _build_opening_deltas(self) -> list[JsonObject]:
        return []

    def _build_text_delta(self, text: str) -> JsonObject:
        return {"text": text}


class ChatCompletionsAdapter(CompletionsAdapter):
    """The format of `/v1/chat/completions`."""

    conversation_field = "messages"
    _id_prefix = "chatcmpl"
    _object_types = ("chat.completion", "chat.completion.chunk")

    def _get_refusal_key(self) -> str:
        """Return "refusal" if the client requested a JSON schema, since it would fail to parse `content`."""
        match self._request:
            case {"response_format": {"type": "json_schema"}}:
                return "refusal"
        return "content"

    def _build_refusal_fields(self) -> JsonObject:
        message = {
            "role": "assistant",
            "content": None,
            "refusal": None,
            self._get_refusal_key(): self._refusal,
        }
        return {"message": message}

    def _build_opening_deltas(self) -> list[JsonObject]:
        return [{"delta": {"role": "assistant", self._get_refusal_key(): ""}}]

    def _build_text_delta(self, text: str) -> JsonObject:
        return {"delta": {self._get_refusal_key(): text} if text else {}}
