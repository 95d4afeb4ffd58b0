"""Parse and redact SQLite files through a temporary copy, because even a reader can write to the WAL."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from unknow.core.errors import UnknowError
from unknow.stores.formats.chunks import Chunk, ParsedFile, RedactedFile, build_record_chunk
from unknow.stores.formats.sqlite_free_pages import iter_residual_chunks
from unknow.stores.records import normalize_field_name
from unknow.stores.sqlite import (
    MEMORY_FTS_TABLE,
    Table,
    build_row_fields,
    find_references_through,
    quote_identifier,
    read_tables,
)
from unknow.stores.sqlite_deletion import (
    FTS_TABLE_PATTERN,
    ROLE_COLUMN,
    ForeignKeyViolation,
    find_foreign_key_violations,
    get_fts_tables,
    nullify_foreign_key,
    purge_stale_index_data,
)

MAGIC_BYTES = b"SQLite format 3\0"
SIDECAR_SUFFIXES = ("-wal", "-journal", "-shm")
SIDECAR_HEADERS = (b"\x37\x7f\x06", b"\xd9\xd5\x05\xf9", b"\x18\xe2\x2d\0", b"\0")
"""The leading bytes of a WAL, a rollback journal, a WAL index, and a sidecar whose header is zeroed."""
_CONTENTLESS_FTS = re.compile(r"""\bcontent\s*=\s*(?:''|"")""", re.IGNORECASE)
_EXTERNAL_CONTENT_FTS = re.compile(r"\bcontent\s*=", re.IGNORECASE)


@contextmanager
def _create_temporary_copy(data: bytes, sidecars: Mapping[str, bytes]) -> Iterator[Path]:
    with TemporaryDirectory(prefix="unknow-") as directory:
        for suffix, content in {"": data, **sidecars}.items():
            Path(directory, f"db{suffix}").write_bytes(content)
        yield Path(directory, "db")


def _connect_to_copy(path: Path) -> closing[sqlite3.Connection]:
    connection = sqlite3.connect(path, isolation_level=None)
    connection.text_factory = lambda data: data.decode(errors="replace")
    connection.execute("PRAGMA trusted_schema = OFF")
    connection.execute("PRAGMA synchronous = OFF")
    return closing(connection)


def parse_database(
    data: bytes, sidecars: Mapping[str, bytes], parse_blob: Callable[[bytes], ParsedFile]
) -> ParsedFile:
    """Parse a database into chunks for its schema, its rows and its deleted data.

    Args:
        data: The main database file's content.
        sidecars: The content of the sidecar files, keyed by suffix such as "-wal".
        parse_blob: Parses the value of a BLOB column.
    """
    with _create_temporary_copy(data, sidecars) as path:
        with _connect_to_copy(path) as connection:
            tables, parents = read_tables(connection)
            handler_references = find_references_through(connection, tables, ROLE_COLUMN.search)
            schema = dict(connection.execute("SELECT name, sql FROM sqlite_master WHERE sql NOT NULL"))
        checkpointed_data = path.read_bytes()  # Closing the connection checkpointed the WAL.
    parsed_file = ParsedFile(
        [Chunk(f"schema entry {entry_number}", sql) for entry_number, sql in enumerate(schema.values(), 1)]
    )
    schema_chunks = dict(zip(schema, parsed_file.chunks, strict=True))
    row_chunks: dict[str, Chunk] = {}
    for table in tables:
        if FTS_TABLE_PATTERN.search(schema[table.name]) and _CONTENTLESS_FTS.search(schema[table.name]):
            parsed_file.unread_reasons.append(f"{table.name} is a contentless full-text index")
        columns = list(map(normalize_field_name, table.columns))
        for location, values in table.rows.items():
            blobs = [parse_blob(value) for value in values if isinstance(value, bytes)]
            blob_chunks = [*blob.chunks for blob in blobs]
            blob_text = "\n".join(chunk.raw_text for chunk in blob_chunks)
            row_chunks[location] = row_chunk = build_record_chunk(
                location, build_row_fields(columns, values), table.name, extra_text=blob_text
            )
            # Otherwise the normalized words would be extracted as separate facts.
            if table.name == MEMORY_FTS_TABLE:
                row_chunk.fields = ()
            row_chunk.is_binary = any(chunk.is_binary for chunk in blob_chunks)
            parsed_file.unread_reasons += [
                f"{location}, a BLOB: {reason}" for blob in blobs for reason in blob.unread_reasons
            ]
    for location, parent_locations in parents.items():
        row_chunks[location].referenced_chunks = [row_chunks[parent] for parent in parent_locations]
    for location, parent in sorted(handler_references):
        row_chunks[location].handler_chunks = [*row_chunks[location].handler_chunks, row_chunks[parent]]
    parsed_file.chunks += [*row_chunks.values(), *iter_residual_chunks(checkpointed_data, data, sidecars)]

    def redact(removed_chunks: set[Chunk]) -> RedactedFile:
        if not removed_chunks.isdisjoint(schema_chunks.values()):
            raise UnknowError("the schema contains a target")
        return _redact_database(
            checkpointed_data,
            tables,
            {location for location, row_chunk in row_chunks.items() if row_chunk in removed_chunks},
        )

    @contextmanager
    def open_database() -> Iterator[sqlite3.Connection]:
        with _create_temporary_copy(checkpointed_data, {}) as copy_path, _connect_to_copy(copy_path) as copy:
            yield copy

    parsed_file.open_database = open_database
    parsed_file.redact, parsed_file.is_database = redact, True
    return parsed_file


def _redact_database(data: bytes, tables: list[Table], locations: set[str]) -> RedactedFile:
    """Return a vacuumed copy of the database without the rows at locations."""
    with _create_temporary_copy(data, {}) as path:
        with _connect_to_copy(path) as connection:
            connection.execute("BEGIN")
            # A trigger could copy the deleted row into a log table, or forbid the deletion.
            triggers = dict(connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"))
            fts_tables = get_fts_tables(connection)
            for name in triggers:
                connection.execute(f"DROP TRIGGER {quote_identifier(name)}")
            preexisting_violations = find_foreign_key_violations(connection)
            for table in tables:
                if not _EXTERNAL_CONTENT_FTS.search(fts_tables.get(table.name, "")):
                    _delete_rows(connection, table, locations)
            note = _repair_foreign_keys(connection, preexisting_violations)
            purge_stale_index_data(connection)
            for sql in triggers.values():
                connection.execute(sql)
            connection.execute("COMMIT")
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("VACUUM")
        return RedactedFile(path.read_bytes(), note)


def _delete_rows(connection: sqlite3.Connection, table: Table, locations: set[str]) -> None:
    for location in locations.intersection(table.rows):
        *_, kind, number = location.split()
        if kind == "rowid":
            key: dict[str, object] = {"_rowid_": int(number)}
        else:
            key = {column: table.rows[location][table.columns.index(column)] for column in table.primary_key}
        condition = " AND ".join(f"{quote_identifier(column)} = ?" for column in key)
        connection.execute(
            f"DELETE FROM {quote_identifier(table.name)} WHERE {condition}", list(key.values())
        )


def _repair_foreign_keys(
    connection: sqlite3.Connection, preexisting_violations: set[ForeignKeyViolation]
) -> str:
    """Repair references to deleted rows without deleting the referring rows, and describe the changes."""
    nullified_count = placeholder_count = 0
    for violation in sorted(find_foreign_key_violations(connection) - preexisting_violations, key=str):
        if violation.rowid is None:
            continue
        if nullify_foreign_key(connection, violation):
            nullified_count += 1
        else:
            placeholder_count += _insert_placeholder_row(connection, violation)
    dangling_count = len(find_foreign_key_violations(connection) - preexisting_violations)
    changes = {
        "foreign key(s) set to NULL": nullified_count,
        "removed row(s) became a placeholder with only the key": placeholder_count,
        "now refer to a missing row": dangling_count,
    }
    note = ", ".join(f"{count} {change}" for change, count in changes.items() if count)
    return note and f"other rows referred to removed ones: {note}"


def _insert_placeholder_row(connection: sqlite3.Connection, violation: ForeignKeyViolation) -> int:
    """Insert an empty parent row for a NOT NULL reference. Return 1, or 0 if it exists or is invalid."""
    query = 'SELECT "from", "to" FROM pragma_foreign_key_list(?) WHERE id = ? ORDER BY seq'
    pairs = connection.execute(query, (violation.table, violation.foreign_key_id)).fetchall()
    query = 'SELECT name, "notnull" AND dflt_value IS NULL, pk, type FROM pragma_table_info(?) ORDER BY pk'
    columns = connection.execute(query, (violation.parent_table,)).fetchall()
    key_columns = [to for _, to in pairs if to] or [name for name, _, is_key, _ in columns if is_key]
    selection = ", ".join(quote_identifier(column) for column, _ in pairs)
    query = f"SELECT {selection} FROM {quote_identifier(violation.table)} WHERE _rowid_ = ?"
    key = connection.execute(query, (violation.rowid,)).fetchone()
    values: dict[str, object] = {
        name.lower(): 0 if re.search("INT|REAL|NUM", column_type.upper()) else ""
        for name, is_required, _, column_type in columns
        if is_required
    }
    query = 'SELECT lower("from") FROM pragma_foreign_key_list(?)'
    foreign_keys = {column for (column,) in connection.execute(query, (violation.parent_table,))}
    if key is None or not foreign_keys.isdisjoint(values):
        return 0
    values |= zip(map(str.lower, key_columns), key, strict=True)
    names, parameters = ", ".join(map(quote_identifier, values)), ", ".join("?" * len(values))
    query = (
        f"INSERT OR IGNORE INTO {quote_identifier(violation.parent_table)} ({names}) VALUES ({parameters})"
    )
    return connection.execute(query, list(values.values())).rowcount
