"""Rules that report findings for calls, statements and descriptions."""
