"""The guard for an MCP server that runs as a child process and uses the stdio transport."""

import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

from unknow.core.errors import UnknowError
from unknow.guardrails.json_values import UnreadableError, parse_json
from unknow.guardrails.mcp_filter import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    build_jsonrpc_error,
    filter_mcp_message,
    get_request_ids,
    unpack_batch,
)
from unknow.workflows.guard.exchange import MAX_MESSAGE_BYTES, TOO_LARGE_MESSAGE
from unknow.workflows.guard.policy_reloader import PolicyReloader
from unknow.workflows.guard.sse import encode_json

_EXIT_TIMEOUT_SECONDS = 2


class _Peer:
    def __init__(self, name: str, reader: IO[bytes], writer: IO[bytes]) -> None:
        self.name = name
        self.pending_request_ids: dict[bytes, Any] = {}
        """The ids of this peer's unanswered requests, keyed by their JSON encoding."""
        self._reader, self._writer = reader, writer
        self._lock = threading.Lock()

    def read_lines(self) -> Iterator[bytes]:
        """Yield the non-blank lines. A line longer than `MAX_MESSAGE_BYTES` is truncated to one byte more."""
        while line := self._reader.readline(MAX_MESSAGE_BYTES + 1):
            chunk = line
            while len(chunk) > MAX_MESSAGE_BYTES and not chunk.endswith(b"\n"):
                chunk = self._reader.readline(MAX_MESSAGE_BYTES + 1)
            if line.strip():
                yield line

    def send_line(self, line: bytes) -> None:
        # Write errors are ignored, because the peer's reader detects the disconnection.
        with self._lock, suppress(OSError, ValueError):
            self._writer.write(line if line.endswith(b"\n") else line + b"\n")
            self._writer.flush()

    def fail_pending_requests(self, cause: str) -> None:
        while self.pending_request_ids:
            self.send_line(
                encode_json(build_jsonrpc_error(self.pending_request_ids.popitem()[1], cause, INTERNAL_ERROR))
            )


def run_stdio_proxy(
    reloader: PolicyReloader, command: Sequence[str], reader: IO[bytes], writer: IO[bytes]
) -> None:
    """Start an MCP server, and relay filtered messages until the client or the server disconnects.

    Args:
        reloader: The source of the current policy.
        command: The server's program and arguments.
        reader: The stream of messages from the client.
        writer: The stream of messages to the client.

    Raises:
        UnknowError: If the server cannot be started, or exits first with a nonzero status.
    """
    try:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError as failure:
        raise UnknowError(f"{command[0]}: cannot be started: {failure.strerror}.") from None
    assert process.stdin
    assert process.stdout
    client, server = _Peer("client", reader, writer), _Peer("server", process.stdout, process.stdin)
    client_disconnected = threading.Event()

    def relay_client_messages() -> None:
        try:
            _relay_messages(reloader, client, server)
        finally:
            client_disconnected.set()
            _stop_process(process)

    threading.Thread(target=relay_client_messages, daemon=True).start()
    try:
        _relay_messages(reloader, server, client)
        client.fail_pending_requests("The server has exited.")
        server_exited_first = not client_disconnected.is_set()
    finally:
        _stop_process(process)
    if server_exited_first and process.returncode:
        raise UnknowError(f"The server exited with status {process.returncode}.")


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    """Close the standard input of `process`, then terminate it, then kill it, as MCP prescribes."""
    assert process.stdin
    for step in (process.stdin.close, process.terminate, process.kill):
        with suppress(OSError, subprocess.TimeoutExpired):
            step()
            process.wait(_EXIT_TIMEOUT_SECONDS)


def _relay_messages(reloader: PolicyReloader, source: _Peer, destination: _Peer) -> None:
    for line in source.read_lines():
        try:
            if len(line) > MAX_MESSAGE_BYTES:
                raise UnreadableError(TOO_LARGE_MESSAGE)
            message = parse_json(line)
            forwarded, sender_response = filter_mcp_message(reloader.refresh_policy(), message, source.name)
        except UnknowError as failure:
            reloader.monitor.record_failure(source.name, str(failure))
            if source.name == "client":
                source.send_line(encode_json(build_jsonrpc_error(None, str(failure), INVALID_REQUEST)))
            elif line.lstrip().startswith(b"{") and b'"jsonrpc"' in line:
                # The line may be the response to any pending request. Other lines are stray output.
                destination.fail_pending_requests(str(failure))
            continue
        if sender_response:
            source.send_line(encode_json(sender_response))
        if forwarded:
            _update_pending_requests(unpack_batch(forwarded), source, destination)
            destination.send_line(line if forwarded is message else encode_json(forwarded))


def _update_pending_requests(forwarded_batch: list[Any], source: _Peer, destination: _Peer) -> None:
    source.pending_request_ids.update(
        (encode_json(request_id), request_id) for request_id in get_request_ids(forwarded_batch)
    )
    for member in forwarded_batch:
        match member:
            case {"method": "notifications/cancelled", "params": {"requestId": request_id}}:
                source.pending_request_ids.pop(encode_json(request_id), None)
            case {"id": request_id} if "method" not in member:
                destination.pending_request_ids.pop(encode_json(request_id), None)
