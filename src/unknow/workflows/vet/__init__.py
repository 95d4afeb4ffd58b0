"""Check Python tools and MCP server source without running them."""
