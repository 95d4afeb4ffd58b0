"""A content-addressed file store. An object appears only after it is completely written and flushed."""

import hashlib
import shutil
import sqlite3
import uuid
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists, is_dir, is_file
from unknow.core.output import LOCK_NAME, fsync_path, write_atomic
from unknow.stores.sqlite import connect_read_only

_OBJECTS_DIRECTORY_NAME = "by-content"
_SQLITE_HEADER_BYTES = 100
_SQLITE_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 hex digest of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_sqlite_database(path: Path) -> bool:
    """Return whether path is a SQLite database. One that is too corrupt to open counts as a plain file.

    Only SQLite may open the file: closing any other descriptor of it drops this process's locks on it.
    """
    if path.stat().st_size < _SQLITE_HEADER_BYTES:
        return False
    try:
        with closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)
        ) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN):
            return False
    try:
        connect_read_only(path).close()
    except UnknowError as error:
        return getattr(error.__context__, "sqlite_errorcode", 0) not in _SQLITE_CORRUPTION_CODES
    return True


class SnapshotStore:
    """Read-only files named by their SHA-256 digest. Open it with `open_store`."""

    def __init__(self, directory: Path) -> None:
        self.directory, self._objects_directory = directory, directory / _OBJECTS_DIRECTORY_NAME

    def new_scratch_path(self) -> Path:
        """Return an unused path, which is deleted when the store is closed or next opened."""
        return self.directory / "scratch" / uuid.uuid4().hex

    def get_object_path(self, digest: str) -> Path:
        """Return the path of a stored file, or raise `UnknowError` if it is missing."""
        if not is_file(path := self._objects_directory / digest):
            raise UnknowError(f"{self.directory}: this snapshot's files were pruned, or are missing.")
        return path

    def get_verified_object_path(self, digest: str) -> Path:
        """Return the path of a stored file, or raise `UnknowError` if it is missing or corrupt."""
        if compute_file_digest(path := self.get_object_path(digest)) != digest:
            raise UnknowError(f"{path}: is corrupt.")
        return path

    def put_file(self, source_path: Path) -> str:
        """Store a copy of a file, and return its digest."""
        scratch_path = self.new_scratch_path()
        if is_sqlite_database(source_path):
            # Use the backup API: the raw file may be mid-transaction, or lack what is in the write-ahead log.
            with (
                closing(connect_read_only(source_path)) as source_connection,
                closing(sqlite3.connect(scratch_path)) as copy_connection,
            ):
                source_connection.backup(copy_connection)
                copy_connection.execute("PRAGMA journal_mode = DELETE")
        elif exists(self._objects_directory / (digest := compute_file_digest(source_path))):
            return digest
        else:
            shutil.copyfile(source_path, scratch_path)
        return self._commit_object(scratch_path)

    def put_text(self, text: str) -> str:
        """Store text as UTF-8, and return its digest."""
        (scratch_path := self.new_scratch_path()).write_text(
            text, encoding="utf-8", errors="backslashreplace"
        )
        return self._commit_object(scratch_path)

    def _commit_object(self, scratch_path: Path) -> str:
        digest = compute_file_digest(scratch_path)
        scratch_path.chmod(0o400)
        fsync_path(scratch_path)
        scratch_path.replace(self._objects_directory / digest)
        fsync_path(self._objects_directory)
        return digest

    def delete_objects_except(self, digests: Collection[str]) -> int:
        """Delete every stored file that is not in digests, and return the number of bytes freed."""
        sizes = {
            path: path.stat().st_size
            for path in self._objects_directory.iterdir()
            if path.name not in digests
        }
        for path in sizes:
            path.unlink()
        return sum(sizes.values())


@contextmanager
def open_store(directory: Path) -> Iterator[SnapshotStore]:
    """Create or open a store, and hold its lock.

    Args:
        directory: The store's directory. It gets mode 0o700, since snapshots hold all of the agent's data.

    Yields:
        The store.

    Raises:
        UnknowError: directory is not a store or is locked by another process, or an I/O error occurred.
    """
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        if any(entry.name != LOCK_NAME for entry in directory.iterdir()) and not is_dir(
            directory / _OBJECTS_DIRECTORY_NAME
        ):
            raise UnknowError(f"{directory}: is not empty, and not a store of snapshots.")
        directory.chmod(0o700)
        with FileLock(directory / LOCK_NAME, blocking=False):
            (directory / _OBJECTS_DIRECTORY_NAME).mkdir(exist_ok=True)
            shutil.rmtree(directory / "scratch", ignore_errors=True)
            (directory / "scratch").mkdir()
            if not exists(directory / ".gitignore"):
                write_atomic(directory / ".gitignore", "*\n")
            try:
                yield SnapshotStore(directory)
            finally:
                shutil.rmtree(directory / "scratch", ignore_errors=True)
    except Timeout:
        raise UnknowError(f"{directory}: in use by another run.") from None
    except OSError as error:
        raise UnknowError(f"{error.filename or directory}: {error.strerror or error}.") from None
    except sqlite3.Error as error:
        raise UnknowError(f"A database of the agent cannot be copied: {error}.") from None
