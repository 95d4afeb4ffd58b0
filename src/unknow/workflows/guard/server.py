"""The HTTP proxy server for model endpoints and MCP servers."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from yarl import URL

from unknow.core.errors import UnknowError
from unknow.workflows.guard.access import AccessControl
from unknow.workflows.guard.exchange import (
    JSON_CONTENT_TYPE,
    MAX_MESSAGE_BYTES,
    SSE_CONTENT_TYPE,
    TOO_LARGE_MESSAGE,
    UNFORWARDED_HEADERS,
    Exchange,
    Gateway,
    HttpResponse,
)
from unknow.workflows.guard.sse import encode_json

MAX_OPEN_REQUESTS = 2000
_MAX_INLINE_BYTES = 32 << 10
_RELOAD_INTERVAL_SECONDS = 0.2
_CONNECT_TIMEOUT_SECONDS = 10
_KEEP_ALIVE_SECONDS = 15
_SHUTDOWN_TIMEOUT_SECONDS = 5
# uvicorn closes an idle connection after five seconds, and a request sent just then would be lost.
_IDLE_CONNECTION_SECONDS = 4


class ProxyServer:
    """An aiohttp server that forwards requests to one upstream through a `Gateway`."""

    def __init__(
        self, gateway: Gateway, upstream_url: URL, access_control: AccessControl, timeout: float
    ) -> None:
        self._gateway = gateway
        self._reloader = gateway.reloader
        self._upstream = upstream_url
        self._access_control = access_control
        self._timeout = timeout
        self._connect_only_timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT_SECONDS)
        self._read_timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT_SECONDS, sock_read=timeout)
        self._open_request_count = 0
        self._reloader.monitor.open_request_gauge.set_function(lambda: self._open_request_count)

    @asynccontextmanager
    async def listen(self, host: str, port: int) -> AsyncIterator[int]:
        """Serve on `host` and `port` for the duration of the block.

        Yields:
            The bound port, which is a free one if `port` is 0.

        Raises:
            UnknowError: If the address cannot be bound.
        """
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_CONNECTION_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
        )
        # aiohttp's own log quotes the requests that it cannot parse.
        silent_logger = logging.Logger("aiohttp", logging.CRITICAL)  # noqa: LOG001
        server = web.Server(
            self._handle_request, handler_cancellation=True, access_log=None, logger=silent_logger
        )
        runner = web.ServerRunner(server, shutdown_timeout=_SHUTDOWN_TIMEOUT_SECONDS)
        reload_task = asyncio.create_task(self._poll_targets_files())
        async with self._session:
            try:
                await runner.setup()
                try:
                    await web.TCPSite(runner, host, port, backlog=1024).start()
                except OSError as error:
                    raise UnknowError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
                yield runner.addresses[0][1]
            finally:
                reload_task.cancel()
                await runner.cleanup()

    async def _poll_targets_files(self) -> None:
        while True:
            await asyncio.sleep(_RELOAD_INTERVAL_SECONDS)
            await asyncio.to_thread(self._reloader.refresh_policy)

    async def _handle_request(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.rel_url.raw_path
        if path == "/health":
            return _build_aiohttp_response(
                HttpResponse(200, encode_json({"status": "stale" if self._reloader.is_stale else "ok"}))
            )
        if rejection := self._access_control.get_rejection(request.headers):
            return _build_aiohttp_response(self._gateway.reject_request(*rejection))
        if path == "/metrics":
            return _build_aiohttp_response(
                HttpResponse(200, generate_latest(self._reloader.monitor.registry), CONTENT_TYPE_LATEST)
            )
        if self._open_request_count >= MAX_OPEN_REQUESTS:
            return _build_aiohttp_response(
                self._gateway.reject_request(503, f"{MAX_OPEN_REQUESTS} requests are in progress.")
            )
        self._open_request_count += 1
        try:
            return await self._proxy_request(request, path)
        except Exception as error:
            # Log only the type, because the message may quote the traffic.
            self._reloader.monitor.record_failure("guard", type(error).__name__)
            raise
        finally:
            self._open_request_count -= 1

    async def _proxy_request(self, request: web.BaseRequest, path: str) -> web.StreamResponse:
        try:
            body = await self._read_request_body(request)
        except TimeoutError:
            return _build_aiohttp_response(
                self._gateway.reject_request(408, f"The request took over {self._timeout:g} s to arrive.")
            )
        except web.RequestPayloadError:
            return _build_aiohttp_response(
                self._gateway.reject_request(400, "The request's encoding is invalid.")
            )
        if body is None:
            return _build_aiohttp_response(self._gateway.reject_request(413, TOO_LARGE_MESSAGE))
        exchange = await _run_in_thread_if_large(
            body, lambda: self._gateway.open_exchange(request.method, path, request.headers, body)
        )
        if isinstance(exchange, HttpResponse):
            return _build_aiohttp_response(exchange)
        try:
            async with self._send_upstream_request(
                request, exchange, self._access_control.build_upstream_headers(request.headers)
            ) as upstream_response:
                headers = CIMultiDict(
                    [
                        item
                        for item in upstream_response.headers.items()
                        if item[0].lower() not in UNFORWARDED_HEADERS
                    ]
                )
                if upstream_response.content_type == SSE_CONTENT_TYPE and upstream_response.status == 200:
                    return await self._relay_stream(request, exchange, upstream_response, headers)
                content = await _read_limited_body(
                    upstream_response.content, upstream_response.content_length
                )
        except (aiohttp.ClientError, TimeoutError) as error:
            return _build_aiohttp_response(
                exchange.fail_response(
                    504 if isinstance(error, TimeoutError) else 502, self._describe_upstream_error(error)
                )
            )
        if content is None:
            return _build_aiohttp_response(exchange.fail_response(502, TOO_LARGE_MESSAGE))
        content_type = headers.get("Content-Type", JSON_CONTENT_TYPE)
        filtered_response = await _run_in_thread_if_large(
            content, lambda: exchange.filter_response(upstream_response.status, content_type, content)
        )
        return _build_aiohttp_response(
            filtered_response, headers if filtered_response.status == upstream_response.status else None
        )

    async def _read_request_body(self, request: web.BaseRequest) -> bytes | None:
        if request.headers.get("Expect") and (request.content_length or 0) <= MAX_MESSAGE_BYTES:
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        async with asyncio.timeout(self._timeout):
            return await _read_limited_body(request.content, request.content_length)

    def _send_upstream_request(
        self, request: web.BaseRequest, exchange: Exchange, headers: CIMultiDict[str]
    ) -> aiohttp.client._RequestContextManager:
        url = self._upstream
        if exchange.path:
            url = url.with_path(url.raw_path.rstrip("/") + exchange.path, encoded=True, keep_query=True)
        return self._session.request(
            request.method,
            url.extend_query(request.query) if request.query_string else url,
            data=exchange.body or None,
            headers=headers,
            allow_redirects=False,
            timeout=self._connect_only_timeout if exchange.is_long_lived else self._read_timeout,
        )

    async def _relay_stream(
        self,
        request: web.BaseRequest,
        exchange: Exchange,
        upstream_response: aiohttp.ClientResponse,
        headers: CIMultiDict[str],
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers=headers)
        last_write_time = time.monotonic()
        data = b"."
        # These errors mean that the client has disconnected or stopped reading.
        with suppress(ConnectionError, TimeoutError):
            await response.prepare(request)
            while data and not exchange.is_aborted:
                try:
                    data = await upstream_response.content.readany()
                    filtered_bytes = await _run_in_thread_if_large(
                        data, partial(exchange.filter_stream_bytes, data)
                    )
                    while exchange.upstream_responses:
                        await self._post_response_upstream(request, exchange.upstream_responses.pop())
                except (aiohttp.ClientError, TimeoutError) as error:
                    filtered_bytes = exchange.abort_stream(self._describe_upstream_error(error))
                if filtered_bytes or time.monotonic() - last_write_time > _KEEP_ALIVE_SECONDS:
                    async with asyncio.timeout(self._timeout):
                        await response.write(filtered_bytes or b":\n\n")
                    last_write_time = time.monotonic()
            return response
        if request.transport:
            request.transport.abort()
        return response

    async def _post_response_upstream(self, request: web.BaseRequest, body: bytes) -> None:
        headers = self._access_control.build_upstream_headers(request.headers)
        headers.update(
            {"Content-Type": JSON_CONTENT_TYPE, "Accept": f"{JSON_CONTENT_TYPE}, {SSE_CONTENT_TYPE}"}
        )
        async with self._session.post(
            self._upstream, data=body, headers=headers, allow_redirects=False, timeout=self._read_timeout
        ):
            pass

    def _describe_upstream_error(self, error: Exception) -> str:
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            return "The upstream cannot be reached."
        if isinstance(error, TimeoutError):
            return f"The upstream timed out after {self._timeout:g} s."
        return "The upstream's reply was interrupted."


async def _read_limited_body(content: aiohttp.StreamReader, content_length: int | None) -> bytes | None:
    """Return the body, or None if it exceeds `MAX_MESSAGE_BYTES`."""
    chunks: list[bytes] = []
    byte_count = 0
    while max(byte_count, content_length or 0) <= MAX_MESSAGE_BYTES:
        if not (chunk := await content.readany()):
            return b"".join(chunks)
        chunks.append(chunk)
        byte_count += len(chunk)
    return None


async def _run_in_thread_if_large[T](data: bytes, function: Callable[[], T]) -> T:
    """Call `function`, in a thread if `data` is large, so that it does not block other streams."""
    return function() if len(data) <= _MAX_INLINE_BYTES else await asyncio.to_thread(function)


def _build_aiohttp_response(response: HttpResponse, headers: CIMultiDict[str] | None = None) -> web.Response:
    headers = headers or CIMultiDict()
    headers["Content-Type"] = response.content_type
    return web.Response(status=response.status, body=response.body, headers=headers)
