"""Log progress, warnings and errors to standard error."""

import logging
import re
import sys

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def replace_control_characters(text: str) -> str:
    """Prevent a text from injecting terminal escape sequences.

    Args:
        text: Untrusted text.

    Returns:
        `text` with control characters replaced by `?`.
    """
    return _CONTROL_CHARACTER.sub("?", text)


def print_to_stderr(message: str) -> None:
    """Print a message to standard error, and flush it.

    Args:
        message: The text to print. Its control characters are replaced by `?`.
    """
    # Look up `sys.stderr` on each call, because a progress bar replaces it to print above itself.
    print(replace_control_characters(message), file=sys.stderr, flush=True)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_to_stderr(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def configure_logging(*, quiet: bool) -> None:
    """Attach a handler to the `unknow` logger. The root logger, which gets libraries' debug output, has none.

    Args:
        quiet: Whether to log at WARNING instead of INFO.
    """
    logger = logging.getLogger("unknow")
    logger.handlers = [_StderrHandler()]
    logger.propagate = False
    # Unlike our warnings, pypdf's do not name the file.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
