"""Read SQLite databases without modifying them or creating files beside them."""

import os
import shutil
import sqlite3
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists
from unknow.stores.passages import Passage, format_fields, get_row_name

MEMORY_FTS_TABLE = "entry_words"
"""Name of a memory file's full-text table, which stores normalized copies of its entries."""
DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".db3")
_WAL_FLAG_OFFSET = 18
_READER_SCRIPT = """import sys
try: sys.stdout.buffer.write(open(sys.argv[1], "rb").read(int(sys.argv[2])))
except OSError as error: sys.exit(error.errno)"""
_FTS_SHADOW_SUFFIXES = ("data", "idx", "content", "docsize", "config", "segments", "segdir", "stat")


@dataclass(frozen=True)
class Table:
    """A database table loaded into memory."""

    name: str
    columns: list[str]
    primary_key: list[str]
    rows: dict[str, tuple[object, ...]]
    """Each row's values, keyed by its location, such as "customers rowid 7"."""

    def iter_row_keys(self, columns: list[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Yield (location, values of columns) for each row where none of them is NULL.

        Values are converted to text, because a foreign key "7" may reference 7. Nothing is yielded if a
        column does not exist.
        """
        names = [column.lower() for column in self.columns]
        if not columns or any(column.lower() not in names for column in columns):
            return
        column_indices = [names.index(column.lower()) for column in columns]
        for location, row in self.rows.items():
            if all(row[index] is not None for index in column_indices):
                yield location, tuple(str(row[index]).removesuffix(".0") for index in column_indices)


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Open a database read-only, without creating -wal or -shm files.

    Args:
        path: The database file.

    Returns:
        A connection that the caller must close. It replaces invalid UTF-8 in text values.

    Raises:
        UnknowError: If the file is missing or not a database, or its WAL cannot be read without writing.
    """
    try:
        connection = sqlite3.connect(
            f"{path.resolve().as_uri()}?{_get_read_only_uri_options(path)}", uri=True
        )
    except FileNotFoundError:
        raise UnknowError(f"{path}: no such file.") from None
    except (OSError, sqlite3.Error) as error:
        raise UnknowError(f"{path}: cannot be opened as a database: {error}.") from None
    connection.text_factory = lambda data: data.decode(errors="replace")
    try:
        connection.execute("PRAGMA query_only = ON")
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
    except sqlite3.Error as error:
        connection.close()
        raise UnknowError(f"{path}: not a readable SQLite database: {error}.") from None
    return connection


def resolve_symlink(path: Path) -> str:
    """Resolve a database path only if it is a symlink.

    SQLite stores its sidecar files next to the target. Resolving every path unconditionally would be slow.

    Args:
        path: The path of the database file.

    Returns:
        The symlink's resolved target, or otherwise `path` as a string.
    """
    return str(path.resolve() if path.is_symlink() else path)


def read_file_bytes(path: Path, max_bytes: int = -1) -> bytes:
    """Read a file without releasing this process's SQLite locks on it.

    Closing any descriptor of a file releases all of the process's POSIX locks on it, so the calling program
    could lose commits. A database in use, or its -shm file, is therefore read in a subprocess.

    Args:
        path: The file.
        max_bytes: Maximum number of bytes to read, or -1 for all.

    Returns:
        The file's leading bytes.

    Raises:
        OSError: If the file cannot be read.
    """
    if not _may_be_locked(path):
        with path.open("rb") as file:
            return file.read(max_bytes)
    command = [sys.executable, "-I", "-S", "-c", _READER_SCRIPT, str(path), str(max_bytes)]
    process = subprocess.run(command, capture_output=True, check=False)
    if process.returncode:
        raise OSError(process.returncode, os.strerror(process.returncode))
    return process.stdout


def copy_file_bytes(path: Path, destination: BinaryIO) -> None:
    """Copy a file's content, preserving this process's locks as `read_file_bytes` does.

    Args:
        path: The file to read.
        destination: An open binary file, which is neither flushed nor closed.

    Raises:
        OSError: If reading or writing fails.
    """
    if _may_be_locked(path):
        destination.write(read_file_bytes(path))
    else:
        with path.open("rb") as file:
            shutil.copyfileobj(file, destination)


def _may_be_locked(path: Path) -> bool:
    database = resolve_symlink(path).removesuffix("-shm")
    return any(os.path.lexists(database + suffix) for suffix in ("-shm", "-journal"))


def get_table_columns(connection: sqlite3.Connection, *, include_views: bool = False) -> dict[str, list[str]]:
    """List the user tables and their columns.

    Args:
        connection: The database.
        include_views: Whether to list views too.

    Returns:
        Column names keyed by table name, without SQLite's internal tables and full-text shadow tables.
    """
    entries = connection.execute("SELECT name, type, rootpage FROM sqlite_master").fetchall()
    virtual_tables = [name for name, kind, root_page in entries if kind == "table" and not root_page]
    shadow_tables = {f"{name}_{suffix}" for name in virtual_tables for suffix in _FTS_SHADOW_SUFFIXES}
    kinds = ("table", "view") if include_views else ("table",)
    return {
        name: [
            column[0]
            for column in connection.execute(f"SELECT * FROM {quote_identifier(name)} LIMIT 0").description
        ]
        for name, kind, _ in entries
        if kind in kinds and name not in shadow_tables and not name.startswith("sqlite_")
    }


def build_row_fields(columns: Iterable[str], values: Iterable[object]) -> tuple[tuple[str, str], ...]:
    """Convert a row to (column, text) pairs.

    Args:
        columns: The column names.
        values: One value per column.

    Returns:
        The pairs in column order, without NULL, BLOB and blank values.
    """
    return tuple(
        (column, text)
        for column, value in zip(columns, values, strict=True)
        if value is not None and not isinstance(value, bytes) and (text := str(value).strip())
    )


def read_tables(connection: sqlite3.Connection) -> tuple[list[Table], dict[str, list[str]]]:
    """Load all user tables into memory, and resolve their declared and inferred foreign keys.

    Args:
        connection: The database.

    Returns:
        The tables, and a map from each row's location to the locations of the rows that it references.
    """
    tables = {
        name.lower(): _read_table(connection, name, columns)
        for name, columns in get_table_columns(connection).items()
    }
    return list(tables.values()), _find_parent_locations(connection, tables)


def read_database_passages(path: Path) -> list[Passage]:
    """Read a database as one passage per non-empty row.

    Args:
        path: The database file.

    Returns:
        The passages, with `parents` set from declared and inferred foreign keys.

    Raises:
        UnknowError: If the file is not a readable SQLite database.
    """
    with closing(connect_read_only(path)) as connection:
        try:
            connection.execute("BEGIN")  # Read one consistent snapshot, even during concurrent writes.
            tables, parents = read_tables(connection)
        except sqlite3.Error as error:
            raise UnknowError(f"{path}: not a readable SQLite database: {error}.") from None
    return [
        Passage(
            text=format_fields(fields),
            title=get_row_name(fields),
            source=str(path),
            location=location,
            document=f"{path}#{location}",
            parents=tuple(f"{path}#{parent}" for parent in parents.get(location, ())),
            fields=fields,
            table=table.name,
        )
        for table in tables
        for location, row in table.rows.items()
        if (fields := build_row_fields(table.columns, row))
    ]


def _get_read_only_uri_options(path: Path) -> str:
    """Return URI options that avoid the -wal and -shm files that `mode=ro` alone creates in WAL mode."""
    uses_wal = read_file_bytes(path, _WAL_FLAG_OFFSET + 1)[_WAL_FLAG_OFFSET:] == b"\x02"
    wal_path, shm_path = (Path(f"{path.resolve()}-{suffix}") for suffix in ("wal", "shm"))
    if not uses_wal or (exists(wal_path) and exists(shm_path)):
        return "mode=ro"
    if exists(wal_path) and wal_path.stat().st_size:
        raise UnknowError(
            f"{path}: {wal_path.name} holds changes that cannot be read without writing. "
            "Run `PRAGMA wal_checkpoint` on the database first."
        )
    return "mode=ro&immutable=1"


def _read_table(connection: sqlite3.Connection, name: str, columns: list[str]) -> Table:
    key_query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    primary_key = [column for (column,) in connection.execute(key_query, (name,))]
    try:
        cursor = connection.execute(f"SELECT _rowid_, * FROM {quote_identifier(name)} ORDER BY 1")
    # A WITHOUT ROWID table. Its primary key may be personal data, so use row numbers.
    except sqlite3.OperationalError:
        cursor = connection.execute(f"SELECT * FROM {quote_identifier(name)}")
        rows = {f"{name} row {row_number}": row for row_number, row in enumerate(cursor, 1)}
    else:
        rows = {f"{name} rowid {row[0]}": row[1:] for row in cursor}
    return Table(name, columns, primary_key, rows)


def _find_parent_locations(connection: sqlite3.Connection, tables: dict[str, Table]) -> dict[str, list[str]]:
    parents: dict[str, list[str]] = defaultdict(list)
    for table in tables.values():
        for columns, parent, parent_columns in _iter_foreign_keys(connection, table, tables):
            location_by_key = {key: location for location, key in parent.iter_row_keys(parent_columns)}
            for location, key in table.iter_row_keys(columns):
                if key in location_by_key and location_by_key[key] not in (location, *parents[location]):
                    parents[location].append(location_by_key[key])
    return parents


def find_references_through(
    connection: sqlite3.Connection, tables: list[Table], is_selected: Callable[[str], object]
) -> set[tuple[str, str]]:
    """Find the references that exist only through selected columns.

    Args:
        connection: The database.
        tables: Its tables, from `read_tables`.
        is_selected: A predicate on a column name.

    Returns:
        Pairs of a row's location and the location of the row that it refers to.
    """
    tables_by_name = {table.name.lower(): table for table in tables}
    selected: set[tuple[str, str]] = set()
    unselected: set[tuple[str, str]] = set()
    for table in (table for table in tables if any(map(is_selected, table.columns))):
        for columns, parent, parent_columns in _iter_foreign_keys(connection, table, tables_by_name):
            location_by_key = {key: location for location, key in parent.iter_row_keys(parent_columns)}
            pairs = selected if any(map(is_selected, columns)) else unselected
            pairs.update(
                (location, location_by_key[key])
                for location, key in table.iter_row_keys(columns)
                if key in location_by_key
            )
    return selected - unselected


def _iter_foreign_keys(
    connection: sqlite3.Connection, table: Table, tables: dict[str, Table]
) -> Iterator[tuple[list[str], Table, list[str]]]:
    """Yield (columns, parent table, parent columns) for declared foreign keys, then for inferred ones."""
    declared: dict[tuple[int, str], list[tuple[str, str]]] = defaultdict(list)
    query = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq'
    for foreign_key_id, parent_name, column, parent_column in connection.execute(query, (table.name,)):
        declared[foreign_key_id, parent_name.lower()].append((column, parent_column))
    for (_, parent_name), pairs in declared.items():
        if parent := tables.get(parent_name):
            yield [column for column, _ in pairs], parent, [to for _, to in pairs if to] or parent.primary_key
    declared_columns = {column.lower() for pairs in declared.values() for column, _ in pairs}
    for column in map(str.lower, table.columns):
        if column in declared_columns or not column.endswith("id"):
            continue
        for name in guess_table_names(column.removesuffix("id").rstrip("_ ")):
            if (parent := tables.get(name)) and parent is not table:
                parent_column_names = [parent_column_name.lower() for parent_column_name in parent.columns]
                yield (
                    [column],
                    parent,
                    [key for key in (column, "id") if key in parent_column_names][:1] or parent.primary_key,
                )


def guess_table_names(singular: str) -> list[str]:
    """List the table names that an entity may have.

    Args:
        singular: A lowercase entity name, such as "customer".

    Returns:
        `singular` followed by its candidate plurals.
    """
    irregular = {"person": "people", "child": "children"}.get(singular, singular.removesuffix("y") + "ies")
    return [singular, f"{singular}s", f"{singular}es", irregular]


def quote_identifier(name: str) -> str:
    """Quote a name for use in SQL.

    Args:
        name: A table, column or trigger name.

    Returns:
        The name in double quotes, with embedded double quotes escaped.
    """
    return '"' + name.replace('"', '""') + '"'
