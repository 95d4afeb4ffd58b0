"""An MCP server on stdio with one tool, for `unknow guard-mcp` to proxy."""

import csv
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("customers")


@server.tool()
def customers() -> list[dict[str, str]]:
    """List all customers."""
    with Path(__file__).with_name("customers.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


if __name__ == "__main__":
    server.run()
