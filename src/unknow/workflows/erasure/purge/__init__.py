"""The `purge` command."""
