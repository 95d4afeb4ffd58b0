"""The interface to an OpenAI wire format: extraction of a reply's text, and construction of refusals."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from unknow.guardrails.json_values import JsonObject, extract_text, is_opaque_field
from unknow.guardrails.request_filter import ConversationField
from unknow.guardrails.stream_buffer import TextDelta

_CHARACTERS_PER_TOKEN = 4
_TOKEN = re.compile(r" ?\w+|[^\w ]\w*| ")
_TOKENIZER_WHITESPACE_TABLE = str.maketrans("Ġ▁Ċ", "  \n")
_TEXT_KEYS = frozenset("content text refusal reasoning reasoning_content delta arguments transcript".split())
_METADATA_KEYS = frozenset(
    "id object model role type finish_reason system_fingerprint service_tier item_id".split()
)
# Smaller numbers are counts and indexes.
_MIN_IDENTIFYING_NUMBER = 100_000


@dataclass
class ReplyContent:
    """The content to check in a reply or a stream event."""

    deltas: list[TextDelta] = field(default_factory=list)
    """Text that the next event may continue."""
    metadata: list[str] = field(default_factory=list)
    """Keys, ids and other values that are complete in themselves."""
    hold_until_next: bool = False
    hold_until_end: bool = False

    def add_value(self, value: Any, choice: Hashable = None, path: tuple[Hashable, ...] = ()) -> ReplyContent:
        """Collect the content of a JSON value. A string in an unknown field is both a delta and metadata.

        Args:
            value: A reply, an event or a part of one.
            choice: The index of the choice that contains `value`, or None.
            path: The keys that lead to `value`, which identify its channel.

        Returns:
            This object.
        """
        if isinstance(value, dict):
            self.metadata += value
            for key, item in value.items():
                if item:
                    self._add_field(value, key, choice, path)
        elif isinstance(value, list):
            for position, item in enumerate(value):
                index = item.get("index", position) if isinstance(item, dict) else position
                self.add_value(
                    item, *((str(index), ()) if path == ("choices",) else (choice, (*path, str(index))))
                )
        elif isinstance(value, str):
            self.deltas.append(TextDelta(choice, path, value))
            self.metadata.append(value)
        elif isinstance(value, int) and value >= _MIN_IDENTIFYING_NUMBER:
            self.metadata.append(str(value))
        return self

    def _add_field(self, record: JsonObject, key: str, choice: Hashable, path: tuple[Hashable, ...]) -> None:
        item = record[key]
        if isinstance(item, str):
            if key in _TEXT_KEYS:
                self.deltas.append(TextDelta(choice, (*path, key), item))
            elif key in _METADATA_KEYS:
                self.metadata.append(item)
            elif not is_opaque_field(record, key):
                self.add_value(item, choice, (*path, key))
        elif key == "logprobs":
            self.deltas += [
                TextDelta(choice, (*path, key, rank), text)
                for rank, text in join_tokens_by_rank(item).items()
            ]
            self.metadata += _iter_multiword_strings(item)
        elif not (key == "created" and isinstance(item, int)):
            # A partial tool call is unusable, and audio and token ids can only be checked through the
            # accompanying text.
            self.hold_until_end |= key in ("tool_calls", "function_call", "audio", "token_ids", "tokens")
            self.add_value(item, choice, (*path, key))


def join_tokens_by_rank(logprobs: Any) -> dict[int, str]:
    """Return the text of the tokens at each rank of `logprobs`. Rank 0 is the sampled tokens."""
    tokens_by_rank: dict[int, list[str]] = {}
    for rank, token in _iter_ranked_tokens(logprobs):
        tokens_by_rank.setdefault(rank, []).append(token)
    return {
        rank: "".join(tokens).translate(_TOKENIZER_WHITESPACE_TABLE)
        for rank, tokens in tokens_by_rank.items()
    }


def _iter_multiword_strings(value: Any) -> Iterator[str]:
    """Yield the keys and strings in the logprobs `value` that are too long to be one token."""
    if isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _iter_multiword_strings(item)
    elif isinstance(value, str) and " " in value.strip():
        yield value


def _iter_ranked_tokens(logprobs: Any) -> Iterator[tuple[int, str]]:
    match logprobs:
        case {"token": str(token)}:
            yield 0, token
            for rank, alternative in enumerate(_coerce_to_list(logprobs.get("top_logprobs")), 1):
                yield from ((rank, token) for _, token in _iter_ranked_tokens(alternative))
        case {"tokens": list(tokens)}:
            yield from ((0, str(token)) for token in tokens)
            for alternatives in _coerce_to_list(logprobs.get("top_logprobs")):
                yield from enumerate(map(str, alternatives if isinstance(alternatives, dict) else ()), 1)
        case dict():
            yield from _iter_ranked_tokens(list(logprobs.values()))
        case list():
            yield from (*_iter_ranked_tokens(item) for item in logprobs)
        case str():
            yield 0, logprobs


def _coerce_to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


class ApiAdapter(ABC):
    """Parses one reply in one API format, and builds its refusal or error. An instance serves one request."""

    conversation_field: ClassVar[ConversationField]

    def __init__(self, request: JsonObject, refusal: str) -> None:
        self._request = request
        self._refusal = refusal
        self.envelope: JsonObject = {}
        """The id, model and usage of the upstream's reply, which a refusal copies."""
        self.is_complete = False
        """Whether the stream has reported that the reply is complete."""
        self.is_terminated = False
        """Whether the stream has reported that no more events follow."""

    @abstractmethod
    def is_reply(self, value: JsonObject) -> bool:
        """Return whether `value` is a reply in this format."""

    @abstractmethod
    def parse_event(self, event: JsonObject) -> ReplyContent:
        """Return the content of an upstream event, and update the stream's state.

        Raises:
            UnreadableError: If `event` is in another format.
        """

    @abstractmethod
    def record_sent_event(self, event: JsonObject) -> None:
        """Record that the client has received `event`, so that a refusal can continue the stream."""

    @abstractmethod
    def build_refusal_response(self) -> JsonObject:
        """Return the body of an unstreamed reply that contains the refusal."""

    @abstractmethod
    def build_refusal_stream(self) -> bytes:
        """Return the encoded events that end the stream with the refusal, after those already sent."""

    @abstractmethod
    def build_error_event(self, message: str) -> bytes:
        """Return the encoded event that reports the error `message`."""

    def _tokenize_refusal(self) -> list[str]:
        return _TOKEN.findall(self._refusal) if self._refusal.isprintable() else [self._refusal]

    def _estimate_usage(self, prompt_key: str, reply_key: str) -> JsonObject:
        """Estimate token counts for a refusal, because zeros would reveal that the model was not called."""
        prompt_token_count = len(extract_text(self._request)) // _CHARACTERS_PER_TOKEN + 1
        reply_token_count = len(self._tokenize_refusal()) + 1
        return {
            prompt_key: prompt_token_count,
            reply_key: reply_token_count,
            "total_tokens": prompt_token_count + reply_token_count,
        }


def build_error_body(message: str) -> JsonObject:
    """Return an error response body in OpenAI's format."""
    return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}
