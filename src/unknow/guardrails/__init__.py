"""Request, tool result and stream filters of the guard. The transports are in `workflows.guard`."""
