"""A mock OpenAI-compatible endpoint on 127.0.0.1."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass(frozen=True)
class Response:
    """A complete HTTP response. A bytes body is sent unchanged, and any other body as JSON."""

    status: int = 200
    body: Any = b""
    headers: Mapping[str, str] = field(default_factory=dict)


def build_completion(message: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
    """Wrap an assistant message in a chat completion body."""
    finish_reason = finish_reason or ("tool_calls" if message.get("tool_calls") else "stop")
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    return {"id": "chat-1", "object": "chat.completion", "created": 0, "model": "test", "choices": [choice]}


def _to_response(answer: dict[str, Any] | int | Response) -> Response:
    if isinstance(answer, Response):
        return answer
    if isinstance(answer, int):
        # The header minimizes the client's retry delay.
        return Response(answer, {"error": {"message": "scripted fault"}}, {"retry-after-ms": "1"})
    return Response(body=answer if "choices" in answer else build_completion(answer))


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serve_chat_endpoint(
    respond: Callable[[dict[str, Any]], dict[str, Any] | int | Response],
    *,
    models: Sequence[str] = ("test",),
    headers_seen: list[dict[str, str]] | None = None,
) -> Iterator[str]:
    """Run a mock chat endpoint, and yield its /v1 URL.

    Args:
        respond: Maps a request body to an assistant message, a completion, an error status or a `Response`.
        models: The model names that /v1/models lists.
        headers_seen: A list to which each request's headers are appended, with lower-case names.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            listing = {"object": "list", "data": [{"id": name, "object": "model"} for name in models]}
            self._send_response(Response(body=listing) if self.path == "/v1/models" else _to_response(404))

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self._send_response(_to_response(respond(body) if self.path == "/v1/chat/completions" else 404))

        def _send_response(self, response: Response) -> None:
            if headers_seen is not None:
                headers_seen.append({name.lower(): value for name, value in self.headers.items()})
            body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
            headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
            self.send_response(response.status)
            for name, value in {**headers, **response.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args: Any) -> None:
            pass

    with serve_http_handler(Handler) as url:
        yield url


@contextmanager
def serve_http_handler(handler: type[BaseHTTPRequestHandler]) -> Iterator[str]:
    """Serve handler on a free port in a background thread, and yield the /v1 URL."""
    with _Server(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
            thread.join()
