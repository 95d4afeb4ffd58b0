"""Copy-on-write isolation of `Memory` files from the user code that an agent runs."""

OWNED_PROCESS_VARIABLE = "UNKNOW_OWNED_PROCESS"
"""The environment variable that the command line sets: its process and its workers have no host program."""
