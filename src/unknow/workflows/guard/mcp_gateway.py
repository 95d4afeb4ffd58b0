"""The gateway for MCP over Streamable HTTP, with or without sessions."""

from collections.abc import Mapping
from typing import Any

from mcp.shared.inbound import decode_header_value

from unknow.guardrails.json_values import UnreadableError, parse_json
from unknow.guardrails.mcp_filter import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    build_jsonrpc_error,
    filter_mcp_message,
    get_request_ids,
    unpack_batch,
)
from unknow.guardrails.policy import Policy
from unknow.workflows.guard.exchange import Exchange, Gateway, HttpResponse
from unknow.workflows.guard.policy_reloader import PolicyReloader
from unknow.workflows.guard.sse import ServerSentEvent, encode_json, encode_sse_event

MCP_PATH = "/mcp"
_MIRRORED_HEADER_PREFIXES = ("mcp-name", "mcp-param-", "mcp-method")
"""Headers that repeat parts of the body."""


class McpGateway(Gateway):
    """Filters the requests to an MCP server."""

    def _route_request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> HttpResponse | Exchange:
        if path.rstrip("/") != MCP_PATH or method not in ("POST", "GET", "DELETE"):
            return self.reject_request(404, f"The guard serves {MCP_PATH} only.")
        policy = self.reloader.policy
        if method != "POST":
            return _McpExchange(self.reloader, policy, b"", [], is_long_lived=method == "GET")
        message = parse_json(body)
        forwarded, sender_response = filter_mcp_message(policy, message, "client")
        if forwarded is None:
            return (
                HttpResponse(200, encode_json(sender_response)) if sender_response else HttpResponse(202, b"")
            )
        mirrored_values = [
            decode_header_value(value)
            for name, value in headers.items()
            if name.lower().startswith(_MIRRORED_HEADER_PREFIXES)
        ]
        if policy.detect_and_log_leaks(mirrored_values, "client request", "declined"):
            raise UnreadableError("The Mcp headers do not match the body.")
        forwarded_batch = unpack_batch(forwarded)
        exchange = _McpExchange(
            self.reloader,
            policy,
            body if forwarded is message else encode_json(forwarded),
            get_request_ids(forwarded_batch),
            is_long_lived=forwarded_batch[0].get("method") == "subscriptions/listen",
        )
        exchange.refusal_responses = sender_response or []
        return exchange

    def _encode_error_body(self, message: str) -> bytes:
        return encode_json(build_jsonrpc_error(None, message, INVALID_REQUEST))


class _McpExchange(Exchange):
    def __init__(
        self,
        reloader: PolicyReloader,
        policy: Policy,
        body: bytes,
        request_ids: list[Any],
        *,
        is_long_lived: bool,
    ) -> None:
        super().__init__(reloader, policy, "", body)
        self.is_long_lived = is_long_lived
        self.refusal_responses: list[Any] = []
        """Responses to the declined requests of a batch whose other requests were forwarded."""
        self._reloader = reloader
        self._pending_request_ids = request_ids

    def _filter_response_body(self, response: HttpResponse) -> HttpResponse:
        if not response.body:
            return (
                HttpResponse(200, encode_json(self.refusal_responses)) if self.refusal_responses else response
            )
        try:
            unpack_batch(message := parse_json(response.body))
        except UnreadableError:
            if response.status < 400:
                raise
            return self._filter_error_response(response)
        forwarded = filter_mcp_message(self._policy, message, "server").forwarded
        if self.refusal_responses:
            forwarded = [*(unpack_batch(forwarded) if forwarded else ()), *self.refusal_responses]
        return (
            response
            if forwarded is message
            else HttpResponse(response.status, encode_json(forwarded) if forwarded else b"")
        )

    def _filter_events(self, events: list[ServerSentEvent]) -> bytes:
        # A notification stream can last for days, so it uses the latest policy.
        self._policy = self._reloader.policy
        refusal_responses, self.refusal_responses = self.refusal_responses, []
        return b"".join([*map(encode_sse_event, refusal_responses), *map(self._filter_event, events)])

    def _filter_event(self, event: ServerSentEvent) -> bytes:
        if self._policy.detect_and_log_leaks(event.decoded_metadata, "stream", "removed"):
            event = ServerSentEvent(
                b"data: " + event.data.replace(b"\n", b"\ndata: ") + b"\n\n", event.data, []
            )
        if not event.data.strip():
            return event.raw
        message = parse_json(event.data)
        forwarded, sender_response = filter_mcp_message(self._policy, message, "server")
        answered_ids = [member.get("id") for member in unpack_batch(message) if "method" not in member]
        self._pending_request_ids = [
            request_id for request_id in self._pending_request_ids if request_id not in answered_ids
        ]
        self.upstream_responses += [encode_json(sender_response)] if sender_response else []
        if forwarded is message:
            return event.raw
        return (
            b"".join(line + b"\n" for line in event.metadata_lines) + encode_sse_event(forwarded)
            if forwarded
            else b""
        )

    def _finish_stream(self) -> bytes:
        return b""

    def _encode_error_body(self, message: str) -> bytes:
        return encode_json(
            build_jsonrpc_error(next(iter(self._pending_request_ids), None), message, INTERNAL_ERROR)
        )

    def _encode_error_events(self, message: str) -> bytes:
        return b"".join(
            encode_sse_event(build_jsonrpc_error(request_id, message, INTERNAL_ERROR))
            for request_id in self._pending_request_ids
        )
