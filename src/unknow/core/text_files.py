"""Read UTF-8 text files with user-facing errors."""

from pathlib import Path

from unknow.core.errors import UnknowError


def read_text(path: Path) -> str:
    """Read a UTF-8 text file.

    Args:
        path: The file.

    Returns:
        The text, without a byte order mark.

    Raises:
        UnknowError: The file is missing, unreadable or not UTF-8.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise UnknowError(f"{path}: no such file.") from None
    except OSError as error:
        raise UnknowError(f"{path}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnknowError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    except ValueError:
        raise UnknowError(f"{str(path)!r}: not a possible file name.") from None
    # Latin letters in UTF-16 are valid UTF-8 too, and would match no name.
    if "\0" in text[:2]:
        raise UnknowError(f"{path}, line 1: not UTF-8 text. Save the file as UTF-8.")
    return text
