"""The guard's transports: an HTTP proxy, an MCP wrapper and an in-process Python API."""
