"""The gateway for an OpenAI-compatible endpoint."""

import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from unknow.guardrails.json_values import JsonObject, UnreadableError, parse_json
from unknow.guardrails.policy import Policy
from unknow.guardrails.pruning import scrub_strings
from unknow.guardrails.request_filter import FilteredRequest, filter_request
from unknow.guardrails.stream_buffer import StreamBuffer
from unknow.workflows.guard.api_adapter import ApiAdapter, ReplyContent, build_error_body
from unknow.workflows.guard.completions_adapter import ChatCompletionsAdapter, CompletionsAdapter
from unknow.workflows.guard.exchange import (
    MAX_MESSAGE_BYTES,
    SSE_CONTENT_TYPE,
    TOO_LARGE_MESSAGE,
    Exchange,
    Gateway,
    HttpResponse,
)
from unknow.workflows.guard.policy_reloader import PolicyReloader
from unknow.workflows.guard.responses_adapter import ResponsesAdapter
from unknow.workflows.guard.sse import ServerSentEvent, encode_json

ADAPTERS_BY_PATH: dict[str, type[ApiAdapter]] = {
    "/v1/chat/completions": ChatCompletionsAdapter,
    "/v1/completions": CompletionsAdapter,
    "/v1/responses": ResponsesAdapter,
}
_MODELS_PATH = re.compile(r"/v1/models(?:/(?!.*\.\.)(?:[\w.:@/-]|%2F)+)?")
_STORED_RESPONSE_PATH = re.compile(r"/v1/responses/[\w-]+(/cancel)?")
_MAX_DECLINED_RESPONSE_IDS = 10_000
_MAX_CHECKED_METADATA = 1000


class ModelGateway(Gateway):
    """Filters the requests to an OpenAI-compatible endpoint, and their replies."""

    def __init__(self, reloader: PolicyReloader) -> None:
        super().__init__(reloader)
        self._lock = threading.Lock()
        self._previous_response_ids: OrderedDict[str, Any] = OrderedDict()
        """Maps each declined response, which the upstream lacks or stores unfiltered, to its predecessor."""

    def _route_request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> HttpResponse | Exchange:
        if method == "POST" and path in ADAPTERS_BY_PATH:
            return self._open_generation_exchange(ADAPTERS_BY_PATH[path], path, body)
        policy = self.reloader.policy
        stored_response_match = _STORED_RESPONSE_PATH.fullmatch(path)
        is_stored_response_route = (
            method in (("POST",) if stored_response_match[1] else ("GET", "DELETE"))
            if stored_response_match
            else False
        )
        if not is_stored_response_route and not (method == "GET" and _MODELS_PATH.fullmatch(path)):
            return self.reject_request(
                404, "The guard serves chat completions, completions, responses and models only."
            )
        adapter = (
            ResponsesAdapter({}, policy.refusal) if stored_response_match and method != "DELETE" else None
        )
        return _ModelExchange(self.reloader, policy, path, b"", adapter, FilteredRequest({}), lambda: None)

    def _open_generation_exchange(
        self, adapter_class: type[ApiAdapter], path: str, body: bytes
    ) -> HttpResponse | Exchange:
        policy = self.reloader.policy
        request = parse_json(body)
        if not isinstance(request, dict):
            raise UnreadableError("The request is not a JSON object.")
        filtered_request = filter_request(policy, request, adapter_class.conversation_field)
        previous_id = request.get("previous_response_id")
        resolved_previous_id = (
            self._previous_response_ids.get(previous_id, previous_id)
            if isinstance(previous_id, str)
            else previous_id
        )
        # A response echoes the instructions and tools, which may name a target.
        echoed_fields = {
            key: request[key]
            for key in ("instructions", "tools")
            if key in request and adapter_class is ResponsesAdapter
        }
        adapter = adapter_class(
            filtered_request.body or request | scrub_strings(policy, echoed_fields), policy.refusal
        )

        def on_decline() -> None:
            if isinstance(adapter, ResponsesAdapter):
                with self._lock:
                    self._previous_response_ids[adapter.refusal_response_id] = resolved_previous_id
                    if len(self._previous_response_ids) > _MAX_DECLINED_RESPONSE_IDS:
                        self._previous_response_ids.popitem(last=False)

        if filtered_request.body is None:
            on_decline()
            if request.get("stream"):
                return HttpResponse(200, adapter.build_refusal_stream(), SSE_CONTENT_TYPE)
            return HttpResponse(200, encode_json(adapter.build_refusal_response()))
        if resolved_previous_id != previous_id:
            body = encode_json(filtered_request.body | {"previous_response_id": resolved_previous_id})
        elif filtered_request.body is not request:
            body = encode_json(filtered_request.body)
        return _ModelExchange(self.reloader, policy, path, body, adapter, filtered_request, on_decline)

    def _encode_error_body(self, message: str) -> bytes:
        return encode_json(build_error_body(message))


class _ModelExchange(Exchange):
    def __init__(
        self,
        reloader: PolicyReloader,
        policy: Policy,
        path: str,
        body: bytes,
        adapter: ApiAdapter | None,
        filtered_request: FilteredRequest,
        on_decline: Callable[[], None],
    ) -> None:
        """If `adapter` is None, the response is a listing, such as that of `/v1/models`."""
        super().__init__(reloader, policy, path.removeprefix("/v1"), body)
        self._is_listing = adapter is None
        self._adapter = adapter or ChatCompletionsAdapter({}, policy.refusal)
        self._reply_context = filtered_request.reply_context
        self._on_decline = on_decline
        self._buffer: StreamBuffer[tuple[bytes, JsonObject]] = StreamBuffer(
            policy, filtered_request.reply_context
        )
        self._buffered_byte_count = 0
        self._checked_metadata: set[str] = set()
        self._is_closed = False

    def _filter_response_body(self, response: HttpResponse) -> HttpResponse:
        if response.status >= 400:
            return self._filter_error_response(response)
        if not response.body and self._is_listing:
            return response
        value = parse_json(response.body)
        if self._is_listing:
            leaked_targets = self._policy.detect_and_log_leaks(value, "listing", "removed")
            return (
                HttpResponse(response.status, encode_json(scrub_strings(self._policy, value)))
                if leaked_targets
                else response
            )
        if not isinstance(value, dict) or not self._adapter.is_reply(value):
            if isinstance(value, dict) and value.get("error"):
                return self._filter_error_response(response)
            raise UnreadableError("The upstream's reply has an unsupported format.")
        content = ReplyContent().add_value(value)
        texts = [self._reply_context.prefill_suffix + delta.text for delta in content.deltas]
        if not self._policy.should_block_response(
            texts, list(dict.fromkeys(content.metadata)), self._reply_context
        ):
            return response
        self._prepare_refusal(value)
        return HttpResponse(response.status, encode_json(self._adapter.build_refusal_response()))

    def _prepare_refusal(self, envelope: JsonObject) -> None:
        envelope_fields = {key: item for key, item in envelope.items() if key not in ("choices", "output")}
        self._adapter.envelope = scrub_strings(self._policy, envelope_fields)
        self._on_decline()

    def _filter_events(self, events: list[ServerSentEvent]) -> bytes:
        final_bytes = b""
        for event in events:
            if self._is_closed:
                final_bytes += (
                    event.raw
                    if isinstance(self._adapter, ResponsesAdapter) and _is_done_event(event)
                    else b""
                )
            else:
                final_bytes += self._buffer_event(event)
        return final_bytes if self._is_closed else self._release_events(self._buffer.pop_safe_chunks())

    def _buffer_event(self, event: ServerSentEvent) -> bytes:
        """Buffer `event`. Return the stream's final bytes if it ends the stream, and otherwise b""."""
        value: Any = {} if not event.data or _is_done_event(event) else parse_json(event.data)
        if not isinstance(value, dict):
            raise UnreadableError("The upstream's stream has an unsupported format.")
        if value.get("error") or value.get("type") == "error":
            self._is_closed = True
            leaked_targets = self._policy.detect_and_log_leaks(
                [value, event.decoded_metadata], "error", "removed"
            )
            error_event = (
                self._adapter.build_error_event(self._policy.refusal) if leaked_targets else event.raw
            )
            return self._release_events(self._buffer.pop_safe_chunks()) + error_event
        content = self._adapter.parse_event(value) if value else ReplyContent()
        new_metadata = set(content.metadata).union(event.decoded_metadata) - self._checked_metadata
        if len(self._checked_metadata) > _MAX_CHECKED_METADATA:
            self._checked_metadata.clear()
        self._checked_metadata |= new_metadata
        self._buffer.add_chunk(
            (event.raw, value),
            content.deltas,
            sorted(new_metadata),
            hold_until_next=content.hold_until_next,
            hold_until_end=content.hold_until_end,
        )
        self._buffered_byte_count += len(event.raw)
        if self._buffered_byte_count > MAX_MESSAGE_BYTES:
            raise UnreadableError(TOO_LARGE_MESSAGE)
        return self._flush_or_refuse() if _is_done_event(event) or self._adapter.is_terminated else b""

    def _release_events(self, events: list[tuple[bytes, JsonObject]]) -> bytes:
        for raw, value in events:
            self._buffered_byte_count -= len(raw)
            if value:
                self._adapter.record_sent_event(value)
        return b"".join(raw for raw, _ in events)

    def _flush_or_refuse(self) -> bytes:
        remaining_events = self._buffer.finish_reply()
        self._is_closed = True
        if remaining_events is not None:
            return b"".join(raw for raw, _ in remaining_events)
        self._prepare_refusal(self._adapter.envelope)
        return self._adapter.build_refusal_stream()

    def _finish_stream(self) -> bytes:
        if self._is_closed:
            return b""
        return (
            self._flush_or_refuse()
            if self._adapter.is_complete
            else self.abort_stream("The upstream's stream was interrupted.")
        )

    def _encode_error_body(self, message: str) -> bytes:
        return encode_json(build_error_body(message))

    def _encode_error_events(self, message: str) -> bytes:
        return b"" if self._is_closed else self._adapter.build_error_event(message)


def _is_done_event(event: ServerSentEvent) -> bool:
    return event.data.strip() == b"[DONE]"
