"""The terminal summary of each command's result."""
