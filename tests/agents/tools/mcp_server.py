"""A real MCP server, on stdio or, given a listening socket's descriptor, over HTTP."""

import os
import socket
import sys

import anyio
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from starlette.responses import Response

server = MCPServer("office")
CITIES = {"Mara Voss": "Stavanger", "Ivo Brandt": "Leipzig"}


@server.tool()
def environment() -> dict[str, str]:
    return {**os.environ, "pid": str(os.getpid())}


@server.tool()
async def hang() -> str:
    await anyio.sleep(600)


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
def lookup(name: str) -> str:
    """Find a customer."""
    if name not in CITIES:
        raise ToolError("No such customer.")
    return f"{name} was born in {CITIES[name]}."


if sys.argv[1:]:
    app = server.streamable_http_app()

    async def require_bearer_token(scope, receive, send):
        is_allowed = scope["type"] != "http" or (b"authorization", b"Bearer hunter2") in scope["headers"]
        await (app if is_allowed else Response(status_code=401))(scope, receive, send)

    uvicorn.Server(uvicorn.Config(require_bearer_token, log_level="error")).run(
        [socket.socket(fileno=int(sys.argv[1]))]
    )
else:
    server.run()
