"""The `record` command."""
