"""Detect changes to a live memory file that did not go through `Memory`."""

import hashlib
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from unknow.core.errors import UnknowError
from unknow.stores.sqlite import connect_read_only, get_table_columns, quote_identifier


def _read_file_status(path: Path) -> list[tuple[int, int]]:
    status = []
    for file in (path, Path(f"{path}-wal")):
        with suppress(OSError):
            status.append((file.stat().st_mtime_ns, file.stat().st_size))
    return status


def _hash_rows(path: Path) -> bytes | None:
    """Return a digest of all rows, or None if the file is locked or unreadable."""
    digest = hashlib.sha256()
    if not _read_file_status(path):
        return digest.digest()
    with suppress(UnknowError, sqlite3.Error), closing(connect_read_only(path)) as connection:
        for table in get_table_columns(connection):
            for row in connection.execute(f"SELECT * FROM {quote_identifier(table)}"):
                digest.update(ascii((table, row)).encode())
        return digest.digest()
    return None


class FileMonitor:
    """Compares the rows of one file with those at the previous poll."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._status, self._digest = _read_file_status(path), _hash_rows(path)

    def poll_change(self) -> bool:
        """Return whether the rows changed since the previous poll."""
        status = _read_file_status(self._path)
        # A checkpoint changes the status but no row, so the status only decides whether to hash.
        digest = self._digest if status == self._status else _hash_rows(self._path)
        has_changed = None not in (digest, self._digest) and digest != self._digest
        self._status, self._digest = status, digest
        return has_changed
