"""Base classes for guarding one HTTP request and its response, independent of the HTTP library."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from unknow.core.errors import UnknowError
from unknow.guardrails.json_values import UnreadableError
from unknow.guardrails.policy import Policy
from unknow.workflows.guard.policy_reloader import PolicyReloader
from unknow.workflows.guard.sse import EventParser, ServerSentEvent

MAX_MESSAGE_BYTES = 64 << 20
"""The size limit of a request, a response, an event, and the buffer of one stream."""
TOO_LARGE_MESSAGE = f"The message is larger than {MAX_MESSAGE_BYTES >> 20} MiB."
JSON_CONTENT_TYPE = "application/json"
SSE_CONTENT_TYPE = "text/event-stream"
UNFORWARDED_HEADERS = frozenset(
    """accept-encoding connection content-encoding content-length expect host keep-alive proxy-authenticate
    proxy-authorization te trailer transfer-encoding upgrade x-guard-token""".split()
)


class HttpResponse(NamedTuple):
    """A complete, unstreamed HTTP response."""

    status: int
    body: bytes
    content_type: str = JSON_CONTENT_TYPE


class Exchange(ABC):
    """A request to forward to the upstream, and the filter for its response."""

    is_long_lived = False
    """Whether the stream may be idle indefinitely, so that no read timeout applies."""

    def __init__(self, reloader: PolicyReloader, policy: Policy, path: str, body: bytes) -> None:
        self.path = path
        """The path to append to the upstream's URL."""
        self.body = body
        self.is_aborted = False
        self.upstream_responses: list[bytes] = []
        """Responses to send to the upstream, for requests that it made in its stream."""
        self._monitor = reloader.monitor
        self._policy = policy
        self._event_parser = EventParser()

    def filter_response(self, status: int, content_type: str, body: bytes) -> HttpResponse:
        """Return the client's response for an unstreamed upstream response, with status 502 if it is
        unreadable.
        """
        try:
            if 300 <= status < 400:
                raise UnreadableError(
                    "The upstream redirects, and following the redirect would bypass the guard."
                )
            return self._filter_response_body(HttpResponse(status, body, content_type))
        except UnknowError as error:
            return self.fail_response(502, str(error))

    def filter_stream_bytes(self, data: bytes) -> bytes:
        """Consume the next bytes of the upstream's stream, and return the bytes to send to the client.

        Args:
            data: The received bytes, or b"" at the end of the stream.
        """
        try:
            if self._event_parser.buffered_byte_count > MAX_MESSAGE_BYTES:
                raise UnreadableError(TOO_LARGE_MESSAGE)
            return (
                self._filter_events(self._event_parser.feed_bytes(data))
                if data
                else self._filter_events(self._event_parser.flush()) + self._finish_stream()
            )
        except UnknowError as error:
            return self.abort_stream(str(error))

    def fail_response(self, status: int, cause: str) -> HttpResponse:
        """Log a failure, and return an error response with `status` and the message `cause`."""
        self._monitor.record_failure("reply", cause)
        return HttpResponse(status, self._encode_error_body(cause))

    def abort_stream(self, cause: str) -> bytes:
        """Log a failure, and return the stream's final bytes. Buffered events are never sent."""
        self._monitor.record_failure("stream", cause)
        self.is_aborted = True
        return self._encode_error_events(cause)

    def _filter_error_response(self, response: HttpResponse) -> HttpResponse:
        """Filter an error response in any format, such as a gateway's HTML page."""
        if self._policy.detect_and_log_leaks(response.body.decode(errors="replace"), "error", "removed"):
            return HttpResponse(response.status, self._encode_error_body(self._policy.refusal))
        return response

    @abstractmethod
    def _filter_response_body(self, response: HttpResponse) -> HttpResponse: ...

    @abstractmethod
    def _filter_events(self, events: list[ServerSentEvent]) -> bytes: ...

    @abstractmethod
    def _finish_stream(self) -> bytes: ...

    @abstractmethod
    def _encode_error_body(self, message: str) -> bytes: ...

    @abstractmethod
    def _encode_error_events(self, message: str) -> bytes: ...


class Gateway(ABC):
    """Routes and filters the requests of one protocol."""

    def __init__(self, reloader: PolicyReloader) -> None:
        self.reloader = reloader

    def open_exchange(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> HttpResponse | Exchange:
        """Filter a request. Return the exchange to forward, or a response if the guard answers itself."""
        self.reloader.monitor.request_counter.inc()
        try:
            return self._route_request(method, path, headers, body)
        except UnknowError as error:
            return self.reject_request(400, str(error))

    def reject_request(self, status: int, cause: str) -> HttpResponse:
        """Log a failure, and return an error response with `status` and the message `cause`."""
        self.reloader.monitor.record_failure("request", cause)
        return HttpResponse(status, self._encode_error_body(cause))

    @abstractmethod
    def _route_request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> HttpResponse | Exchange: ...

    @abstractmethod
    def _encode_error_body(self, message: str) -> bytes: ...
