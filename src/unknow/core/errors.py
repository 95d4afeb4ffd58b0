"""The exception class for user-facing errors."""


class UnknowError(Exception):
    """Invalid input, or a run that cannot continue. The message names the cause; commands exit with 2."""
