"""Transfer functions: the abstract result of operators, guards and calls into libraries."""
