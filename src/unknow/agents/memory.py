"""An agent's long-term memory: text entries in one SQLite file, with full-text search."""

import itertools
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from unknow.agents.isolation.propagation import current_scope
from unknow.agents.isolation.scopes import (
    check_live_write,
    connect_in_ram,
    find_quoted_scope,
    get_active_scope,
)
from unknow.agents.tombstones import matches_tombstone
from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists
from unknow.stores.passages import Passage
from unknow.stores.sqlite import MEMORY_FTS_TABLE, connect_read_only
from unknow.text.normalization import STOPWORDS, normalize_text

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"unkm")
MAX_ENTRY_CHARACTERS = 100_000
MAX_QUERY_WORDS = 200
BUSY_TIMEOUT_SECONDS = 30
BUILTIN_TABLES = ("entries", MEMORY_FTS_TABLE, "salt", "tombstones")
_SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    """CREATE TABLE entries (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL,
    subject TEXT NOT NULL DEFAULT '', created INTEGER NOT NULL DEFAULT 0)""",
    "CREATE VIRTUAL TABLE entry_words USING fts5(words, tokenize = porter)",
    """CREATE TRIGGER entry_removed AFTER DELETE ON entries
    BEGIN DELETE FROM entry_words WHERE rowid = old.id; END""",
    "CREATE TABLE salt AS SELECT randomblob(16) AS value",
    "CREATE TABLE tombstones (length INTEGER, digest BLOB, PRIMARY KEY (length, digest)) WITHOUT ROWID",
)
_SELECT_ENTRIES = "SELECT id, CAST(text AS TEXT), subject, created FROM entries"


@dataclass(frozen=True)
class MemoryEntry:
    """One row of a `Memory`."""

    id: int
    text: str
    subject: str
    """The person whom the entry is about, for a text that does not name them."""
    created: int
    """Unix time."""

    def to_passage(self, source: str) -> Passage:
        """Convert the entry to a passage.

        Args:
            source: The path of the memory file.

        Returns:
            A passage titled with the subject, or with the file's stem if there is no subject.
        """
        # Untitled passages of one file would be treated as chunks of one text.
        title, location = self.subject or Path(source).stem, f"entry {self.id}"
        return Passage(self.text, title, source, location, f"{source}#{location}")


def format_memory_entry(passage: Passage) -> str:
    """Return a memory's passage as the one-line list item that the model sees."""
    subject = "" if passage.title == Path(passage.source).stem else f"{passage.title}: "
    return " ".join(f"- {subject}{passage.text}".split())


def index_entry(connection: sqlite3.Connection, entry: MemoryEntry) -> None:
    """Add the normalized subject and text of an entry to the full-text index.

    Args:
        connection: The memory database.
        entry: A stored entry that is not yet indexed.
    """
    row = (entry.id, normalize_text(f"{entry.subject} {entry.text}"))
    connection.execute("INSERT INTO entry_words (rowid, words) VALUES (?, ?)", row)


def read_entries(connection: sqlite3.Connection) -> list[MemoryEntry]:
    """Read all entries of a memory.

    Args:
        connection: The memory database.

    Returns:
        The entries, oldest first.
    """
    return [MemoryEntry(*row) for row in connection.execute(f"{_SELECT_ENTRIES} ORDER BY id")]


def _is_called_by_command() -> bool:
    """Return whether the nearest caller outside this module belongs to the `unknow` package."""
    module_names = map(sys._getframemodulename, itertools.count())
    return (next(name for name in module_names if name != __name__) or "").startswith("unknow.")


class Memory:
    """An agent's long-term memory in a SQLite file, which threads and processes may share.

    While the code of an agent under test uses it, a memory acts on an in-RAM copy: see
    `unknow.agents.isolation`.

    Args:
        path: The file. It is created with mode 0600 if it does not exist.
        detached: Whether to use an in-RAM copy of an existing file, and never write the file.

    Raises:
        UnknowError: The file cannot be opened, is not a memory, or has a newer format.
    """

    def __init__(self, path: str | os.PathLike[str], *, detached: bool = False) -> None:
        self.path, self._lock = Path(path), threading.RLock()
        self._resolved_path, self._is_detached = self.path.resolve(), detached
        # `evolve` and rollbacks write on purpose, in a process where all other code is the agent's.
        self._is_internal = _is_called_by_command()
        self._connection: sqlite3.Connection | None = None
        with self._connect():
            pass

    def add(self, text: str, subject: str = "") -> int | None:
        """Store an entry, unless it matches a tombstone.

        Args:
            text: The entry's text.
            subject: The person whom it is about, if `text` does not name them.

        Returns:
            The new entry's ID, or None if it is about a purged target and was not stored.

        Raises:
            UnknowError: `text` is blank, or the entry exceeds `MAX_ENTRY_CHARACTERS`.
        """
        text, subject = (part.encode(errors="replace").decode() for part in (text, subject))
        if not text.strip() or len(text) + len(subject) > MAX_ENTRY_CHARACTERS:
            raise UnknowError(f"A memory entry has 1 to {MAX_ENTRY_CHARACTERS:,} characters.")
        scope = (
            get_active_scope(is_internal=self._is_internal) or current_scope.get() or find_quoted_scope(text)
        )
        with current_scope.set(scope), self.transaction() as connection:
            if matches_tombstone(connection, f"{subject}\n{text}"):
                return None
            row = (text, subject, int(time.time()))
            cursor = connection.execute("INSERT INTO entries (text, subject, created) VALUES (?, ?, ?)", row)
            index_entry(connection, MemoryEntry(cursor.lastrowid or 0, *row))
            return cursor.lastrowid

    def search(self, query: str, count: int = 3) -> Sequence[MemoryEntry]:
        """Search the entries by BM25.

        Args:
            query: Free text. Stopwords are ignored.
            count: The maximum number of results.

        Returns:
            The entries that share a term with `query`, best first.

        Raises:
            UnknowError: If the database cannot be read.
        """
        terms = [word for word in dict.fromkeys(normalize_text(query).split()) if word not in STOPWORDS]
        match = " OR ".join(f'"{term}"' for term in terms[:MAX_QUERY_WORDS]) or '""'
        top_matches_query = "SELECT rowid AS id, rank FROM entry_words(?) ORDER BY rank, rowid DESC LIMIT ?"
        with self._connect() as connection:
            rows = connection.execute(
                f"{_SELECT_ENTRIES} JOIN ({top_matches_query}) USING (id) ORDER BY rank, id DESC",
                (match, max(count, 0)),
            )
            return [MemoryEntry(*row) for row in rows]

    def list(self) -> Sequence[MemoryEntry]:
        """Read all entries.

        Returns:
            The entries, oldest first.

        Raises:
            UnknowError: If the database cannot be read.
        """
        with self._connect() as connection:
            return read_entries(connection)

    def remove(self, entry_id: int) -> bool:
        """Delete an entry. Only `purge` also erases its bytes from the file.

        Args:
            entry_id: The ID that `add` returned.

        Returns:
            Whether the entry existed.

        Raises:
            UnknowError: If the database cannot be written.
        """
        with self.transaction() as connection:
            return bool(connection.execute("DELETE FROM entries WHERE id = ?", (entry_id,)).rowcount)

    def recall_passages(self, question: str, count: int) -> tuple[Passage, ...]:
        """Search the entries, and convert the results to passages.

        Args:
            question: The search query.
            count: The maximum number of results.

        Returns:
            The passages, best first.

        Raises:
            UnknowError: If the database cannot be read.
        """
        return tuple(entry.to_passage(str(self.path)) for entry in self.search(question, count))

    def list_passages(self) -> tuple[Passage, ...]:
        """Read all entries as passages.

        Returns:
            The passages, oldest first.

        Raises:
            UnknowError: If the database cannot be read.
        """
        return tuple(entry.to_passage(str(self.path)) for entry in self.list())

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commit the changes of a `with` block atomically. A nested block joins the outer one.

        Yields:
            The database connection. An exception that leaves the outermost block rolls the changes back.

        Raises:
            UnknowError: If the database cannot be written.
        """
        with self._connect(write=True) as connection:
            if connection.in_transaction:
                yield connection
                return
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield connection

    def compact(self) -> bool:
        """Rewrite the file from its live rows, and truncate the write-ahead log.

        Returns:
            False if a reader prevents the truncation, otherwise True.

        Raises:
            UnknowError: If the database cannot be written.
        """
        with self._connect(write=True) as connection:
            connection.execute("VACUUM")
            return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def copy_to(self, path: Path) -> None:
        """Copy the whole database, including its tombstones.

        Args:
            path: A new file, or a memory file whose contents are replaced.

        Raises:
            UnknowError: `path` cannot be used as a memory.
        """
        with Memory(path) as copy, copy._connect(write=True) as destination, self._connect() as source:
            source.backup(destination)

    def close(self) -> None:
        """Close the database connection."""
        if self._connection:
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Memory({self.path.name!r})"

    @contextmanager
    def _connect(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield the locked connection for the calling code, and convert its errors to `UnknowError`."""
        try:
            if not self._is_detached and (scope := get_active_scope(is_internal=self._is_internal)):
                with scope.connect(self._resolved_path, self._load_copy, write=write) as connection:
                    yield connection
                return
            if write and not (self._is_detached or self._is_internal):
                check_live_write(self._resolved_path)
            with self._lock:
                if self._connection is None:
                    self._connection = self._load_copy(self.path) if self._is_detached else self._open_file()
                yield self._connection
        except (sqlite3.Error, OSError) as error:
            raise UnknowError(f"{self.path}: cannot be used as a memory: {error}.") from None

    def _open_file(self) -> sqlite3.Connection:
        with suppress(FileExistsError):
            os.close(os.open(self._resolved_path, os.O_CREAT | os.O_EXCL, 0o600))
        connection = sqlite3.connect(
            self._resolved_path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.text_factory = lambda data: data.decode(errors="replace")
        try:
            self._initialize_database(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _load_copy(self, path: Path) -> sqlite3.Connection:
        connection = connect_in_ram()
        if self._is_detached or exists(path):
            with closing(connect_read_only(path)) as source:
                source.backup(connection)
        self._initialize_database(connection)
        return connection

    def _initialize_database(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            if not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                for statement in _SCHEMA:
                    connection.execute(statement)
            if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise UnknowError(f"{self.path}: a database, but not a memory that unknow.Memory made.")
            if (file_version := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise UnknowError(f"{self.path}: has format {file_version}, which needs a newer unknow.")
