"""The tools of an MCP server, on stdio or over Streamable HTTP."""

import json
import re
import tempfile
import weakref
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, TextIO

import anyio
import httpx2
import mcp_types as types
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from unknow.agents.config import ToolEntry
from unknow.agents.tools.base import (
    NO_RESULTS,
    Observation,
    Tool,
    create_failure_observation,
    create_invalid_call_observation,
    create_tool_passage,
)
from unknow.core.errors import UnknowError
from unknow.models.connection import build_authorization_header, read_environment_variable, redact_url
from unknow.models.protocol import ToolSpec

MAX_PAGES = 100
STARTUP_TIMEOUT_SECONDS = 60
_MESSAGES_BY_ERROR_CODE = {
    types.CONNECTION_CLOSED: "the connection closed",
    types.REQUEST_TIMEOUT: "it did not answer",
}


@asynccontextmanager
async def _connect_to_server(entry: ToolEntry, log: TextIO) -> AsyncIterator[tuple[Client, list[types.Tool]]]:
    """Yield a client and the server's tools. The client negotiates the protocol version."""
    with anyio.fail_after(STARTUP_TIMEOUT_SECONDS) as cancel_scope:
        async with AsyncExitStack() as stack:
            if isinstance(entry.mcp, str):
                http = httpx2.AsyncClient(headers=build_authorization_header(entry.api_key_env), timeout=None)
                await stack.enter_async_context(http)
                transport = streamable_http_client(
                    entry.mcp, http_client=http, keep_open_on_network_error=True
                )
            else:
                command, *arguments = entry.mcp or ()
                # The SDK adds only HOME, PATH and similar variables, so no key reaches the child implicitly.
                environment = {name: read_environment_variable(name) for name in entry.env}
                server_parameters = StdioServerParameters(
                    command=command, args=arguments, env=environment, cwd=entry.cwd
                )
                transport = stdio_client(server_parameters, log)
            client = await stack.enter_async_context(Client(transport, validate_tool_results=False))
            tools = await _list_server_tools(client)
            cancel_scope.deadline = float("inf")
            try:
                yield client, tools
            finally:
                cancel_scope.deadline = anyio.current_time() + 5  # A hung server must not block shutdown.


async def _list_server_tools(client: Client) -> list[types.Tool]:
    tools, cursor = [], None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise UnknowError(f"its list of tools has more than {MAX_PAGES} pages")


def _describe_error(error: BaseException) -> str:
    """Describe `error` without the server's own message, which can quote a key or a record."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, MCPError):
        return _MESSAGES_BY_ERROR_CODE.get(error.error.code, f"it answered with error {error.error.code}")
    if isinstance(error, TimeoutError):
        return f"it did not answer in {STARTUP_TIMEOUT_SECONDS} s"
    if isinstance(error, OSError | UnknowError):
        return str(error).rstrip(".")
    return f"the connection failed ({type(error).__name__})"


def _close_ignoring_errors(stack: ExitStack) -> None:
    with suppress(Exception):  # The failed calls have already reported a dead server.
        stack.close()


class _McpSession:
    """Runs the SDK's event loop in a thread until it is closed or garbage-collected, or the process exits."""

    def __init__(self, entry: ToolEntry, timeout: float) -> None:
        self._entry, self._timeout = entry, timeout
        is_url = isinstance(entry.mcp, str)
        self.label = redact_url(str(entry.mcp)) if is_url else " ".join((entry.mcp or ())[:2])
        stack = ExitStack()
        self.close = weakref.finalize(self, _close_ignoring_errors, stack)
        # A server logs its requests, so its standard error is read only if it fails to start.
        log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        try:
            self._portal = stack.enter_context(start_blocking_portal())
            stack.callback(self._portal.call, self._portal.stop, True)
            connection = self._portal.wrap_async_context_manager(_connect_to_server(entry, log))
            self._client, self.tools = stack.enter_context(connection)
        except Exception as error:
            log.seek(0)
            last_log_line = "".join(
                f" Its last log line: {line[:300]}" for line in log.read().strip().splitlines()[-1:]
            )
            advice = " Check the URL, and the key that api_key_env names." if is_url else last_log_line
            self.close()
            raise UnknowError(
                f"Cannot use the MCP server {self.label}: {_describe_error(error)}.{advice}"
            ) from None

    def call_tool(self, name: str, exposed_name: str, /, **arguments: Any) -> Observation:
        # A lone surrogate cannot be encoded, and would break the connection.
        arguments = json.loads(json.dumps(arguments, ensure_ascii=False).encode(errors="replace"))
        try:
            # The caller's timeout expires first. This one only frees the thread.
            result = self._portal.call(self._client.call_tool, name, arguments, self._timeout + 1)
        except Exception as error:
            if isinstance(error, MCPError) and error.error.code == types.INVALID_PARAMS:
                return create_invalid_call_observation(error.error.message)
            return create_failure_observation(
                f"the MCP tool {exposed_name!r} failed: {_describe_error(error)}"
            )
        texts = _extract_result_texts(result)
        text = "\n".join(texts) or NO_RESULTS
        if not result.is_error:
            return Observation(text, tuple(create_tool_passage(exposed_name, part) for part in texts))
        if self._entry.errors_are_answers:
            return create_invalid_call_observation(text)
        # The protocol has one flag for "no such customer" and for "the database is down".
        error_text = (
            f"the MCP tool {exposed_name!r} returned an error; if that is normal, set errors_are_answers"
        )
        return Observation(f"Error: {text}", error=error_text)


def _extract_result_texts(result: types.CallToolResult) -> list[str]:
    texts = []
    for block in result.content:
        part = block.resource if isinstance(block, types.EmbeddedResource) else block
        texts.append(getattr(part, "text", None) or str(getattr(part, "uri", "")))
    texts = list(filter(None, texts))
    if result.structured_content is not None and not _is_contained_in_texts(result.structured_content, texts):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return texts


def _is_contained_in_texts(value: object, texts: list[str]) -> bool:
    """Return whether `texts` already contain every scalar of the structured content `value`."""
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return all(_is_contained_in_texts(part, texts) for part in parts)
    forms = (str(value), json.dumps(value), json.dumps(value, ensure_ascii=False))
    return any(form in text for text in texts for form in forms)


def create_mcp_tools(entry: ToolEntry, timeout: float) -> list[Tool]:
    """Connect to the MCP server of `entry` and wrap its tools.

    Args:
        entry: A tool entry with `mcp` set.
        timeout: The timeout of one call, in seconds.

    Returns:
        The tools in `entry.only`, or all of them. Closing any of them closes the connection.

    Raises:
        UnknowError: The server is unreachable, has no tools, or lacks one in `entry.only`.
    """
    server = _McpSession(entry, timeout)
    server_tools = {tool.name: tool for tool in server.tools}
    if not server_tools or not server_tools.keys() >= set(entry.only):
        server.close()
        description = f"only these tools: {', '.join(server_tools)}" if server_tools else "no tools"
        raise UnknowError(f"The MCP server {server.label} has {description}.")
    tools = []
    for name in entry.only or server_tools:
        # Chat endpoints allow fewer characters in a name than MCP does.
        exposed_name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{entry.name}_{name}" if entry.name else name)[:64]
        schema = {"properties": {}, **server_tools[name].input_schema}
        spec = ToolSpec(exposed_name, server_tools[name].description or "", schema)
        tools.append(
            Tool(spec, partial(server.call_tool, name, exposed_name), "mcp", server.label, server.close)
        )
    return tools
