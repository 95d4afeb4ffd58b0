"""`Guard`, the in-process Python API of the guard."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import httpx2

from unknow.core.paths import PathChoice
from unknow.guardrails.policy import REFUSAL, ReplyContext
from unknow.guardrails.pruning import NO_RESULTS, prune_value
from unknow.guardrails.stream_buffer import StreamBuffer, TextDelta
from unknow.workflows.guard.exchange import (
    JSON_CONTENT_TYPE,
    SSE_CONTENT_TYPE,
    UNFORWARDED_HEADERS,
    Exchange,
    HttpResponse,
)
from unknow.workflows.guard.model_gateway import ADAPTERS_BY_PATH, ModelGateway
from unknow.workflows.guard.policy_reloader import PolicyReloader
from unknow.workflows.options import TargetSources

_ROUTES = (*(path.removeprefix("/v1") for path in ADAPTERS_BY_PATH), "/models")


class Guard:
    """Applies the proxy's filters inside your own process. It is thread-safe."""

    def __init__(
        self,
        targets: TargetSources | None = None,
        *,
        target: str | Sequence[str] = (),
        refusal: str = REFUSAL,
        log: PathChoice | None = None,
    ) -> None:
        """Load the targets. Targets files are reloaded when they change.

        Args:
            targets: Targets files or target objects.
            target: The names of additional targets.
            refusal: The text that replaces a declined reply.
            log: A file to append decisions to, or None to use the logger.

        Raises:
            UnknowError: If the targets are invalid or `log` cannot be written.
        """
        self.refusal = refusal
        self._reloader = PolicyReloader(targets, target, refusal, log)

    def declines(self, question: Any) -> bool:
        """Return whether a question is about a target.

        Args:
            question: A question's text, or the arguments of a tool call.

        Returns:
            True if the guard refuses the question. The decision is logged.
        """
        return bool(self._reloader.refresh_policy().detect_and_log_leaks(question, "question", "declined"))

    def tool_result(self, result: Any) -> Any:
        """Remove the passages and rows about a target from a tool result.

        Args:
            result: Text, a JSON value, bytes, database rows, a data frame or another object.

        Returns:
            `result` itself if it has no leak, "No results." if nothing remains, and otherwise the remainder.

        Raises:
            UnknowError: If `result` contains an iterator or an unreadable attachment.
        """
        policy = self._reloader.refresh_policy()
        if not policy.detect_and_log_leaks(result, "tool result", "removed"):
            return result
        pruned_result = prune_value(policy, result)
        return NO_RESULTS if pruned_result is None else pruned_result

    def answer(self, text: str, question: str = "") -> str:
        """Filter a complete reply.

        Args:
            text: The model's reply.
            question: The question that it answers.

        Returns:
            `text`, or the refusal if `text` or `question` is about a target.
        """
        is_declined = self.declines(question) or self._reloader.policy.detect_and_log_leaks(
            text, "reply", "declined"
        )
        return self.refusal if is_declined else text

    def stream(self, pieces: Iterable[str], question: str = "") -> Iterator[str]:
        """Filter a streamed reply.

        Args:
            pieces: The chunks of the model's reply.
            question: The question that it answers.

        Yields:
            Each chunk, as soon as it is safe. If the reply is declined, the refusal replaces the remaining
            chunks.
        """
        if self.declines(question):
            yield self.refusal
            return
        buffer: StreamBuffer[str] = StreamBuffer(self._reloader.policy, ReplyContext(question))
        has_sent_text = False
        for chunk in pieces:
            buffer.add_chunk(chunk, [TextDelta(None, None, chunk)])
            for safe_chunk in buffer.pop_safe_chunks():
                has_sent_text = has_sent_text or bool(safe_chunk)
                yield safe_chunk
        remaining_chunks = buffer.finish_reply()
        yield from ["\n\n" * has_sent_text + self.refusal] if remaining_chunks is None else remaining_chunks

    def http_client(self) -> httpx2.Client:
        """Create an HTTP client that applies all the proxy's filters without a server.

        Returns:
            A client to pass as `OpenAI(http_client=...)`.
        """
        return httpx2.Client(transport=_GuardedTransport(ModelGateway(self._reloader)))


class _GuardedTransport(httpx2.BaseTransport):
    def __init__(self, gateway: ModelGateway) -> None:
        self._gateway = gateway
        self._client = httpx2.Client()

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        self._gateway.reloader.refresh_policy()
        path = request.url.raw_path.decode().partition("?")[0]
        # The base URL can have any path, so match the route at its end.
        route = next((path[path.rindex(route) :] for route in _ROUTES if route in path), "")
        exchange = self._gateway.open_exchange(request.method, f"/v1{route}", request.headers, request.read())
        if isinstance(exchange, HttpResponse):
            return _build_httpx_response(exchange, [])
        upstream_request = httpx2.Request(
            request.method,
            request.url,
            headers=_select_forwarded_headers(request.headers),
            content=exchange.body,
            extensions=request.extensions,
        )
        upstream_response = self._client.send(upstream_request, stream=True)
        content_type = upstream_response.headers.get("Content-Type", JSON_CONTENT_TYPE)
        if content_type.startswith(SSE_CONTENT_TYPE) and upstream_response.status_code == 200:
            return httpx2.Response(
                200,
                headers=_select_forwarded_headers(upstream_response.headers),
                stream=_GuardedStream(exchange, upstream_response),
            )
        with closing(upstream_response):
            filtered_response = exchange.filter_response(
                upstream_response.status_code, content_type, upstream_response.read()
            )
        return _build_httpx_response(
            filtered_response,
            _select_forwarded_headers(upstream_response.headers)
            if filtered_response.status == upstream_response.status_code
            else [],
        )

    def close(self) -> None:
        self._client.close()


class _GuardedStream(httpx2.SyncByteStream):
    def __init__(self, exchange: Exchange, upstream_response: httpx2.Response) -> None:
        self._exchange, self._upstream_response = exchange, upstream_response

    def __iter__(self) -> Iterator[bytes]:
        for data in filter(None, self._upstream_response.iter_bytes()):
            yield self._exchange.filter_stream_bytes(data)
            if self._exchange.is_aborted:
                return
        yield self._exchange.filter_stream_bytes(b"")

    def close(self) -> None:
        self._upstream_response.close()


def _select_forwarded_headers(headers: httpx2.Headers) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.multi_items() if name not in UNFORWARDED_HEADERS]


def _build_httpx_response(response: HttpResponse, headers: list[tuple[str, str]]) -> httpx2.Response:
    other_headers = [(name, value) for name, value in headers if name != "content-type"]
    return httpx2.Response(
        response.status,
        headers=[*other_headers, ("content-type", response.content_type)],
        content=response.body,
    )
