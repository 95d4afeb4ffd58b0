"""The `scan` command: find targets in directories, tables and databases."""
