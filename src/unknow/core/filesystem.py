"""Path predicates that raise on access errors, which `Path.exists` and related methods report as False."""

import errno
import stat
from pathlib import Path

from unknow.core.errors import UnknowError

_NOT_FOUND_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


def _get_file_mode(path: Path) -> int:
    """Return the `st_mode` of `path`, or 0 if it does not exist."""
    try:
        return path.stat().st_mode
    except OSError as error:
        if error.errno not in _NOT_FOUND_ERRNOS:
            raise UnknowError(f"{path}: cannot be read: {error.strerror}.") from None
    except ValueError:  # The path is not a valid file name.
        pass
    return 0


def exists(path: Path) -> bool:
    """Return whether a path exists.

    Args:
        path: The path. Symbolic links are followed.

    Raises:
        UnknowError: `path` is inaccessible, so its existence is unknown.
    """
    return bool(_get_file_mode(path))


def is_file(path: Path) -> bool:
    """Return whether a path is a regular file.

    Args:
        path: The path. Symbolic links are followed.

    Raises:
        UnknowError: `path` is inaccessible.
    """
    return stat.S_ISREG(_get_file_mode(path))


def is_dir(path: Path) -> bool:
    """Return whether a path is a directory.

    Args:
        path: The path. Symbolic links are followed.

    Raises:
        UnknowError: `path` is inaccessible.
    """
    return stat.S_ISDIR(_get_file_mode(path))
