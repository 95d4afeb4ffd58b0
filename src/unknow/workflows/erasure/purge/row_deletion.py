"""Delete rows from all tables of a SQLite file, and search the file's bytes for residual data."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Literal

from ahocorasick_rs import BytesAhoCorasick

from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists
from unknow.stores.passages import get_row_name
from unknow.stores.sqlite import build_row_fields, get_table_columns, quote_identifier, read_file_bytes
from unknow.stores.sqlite_deletion import (
    ROLE_COLUMN,
    ForeignKeyViolation,
    delete_referencing_row,
    find_foreign_key_violations,
    get_fts_tables,
    nullify_foreign_key,
    purge_stale_index_data,
)
from unknow.text.normalization import normalize_text

MIN_RESIDUE_BYTES = 5
"""Shorter patterns occur in any large file by chance."""
_MAX_DELETION_PASSES = 20
_SEARCH_BATCH_SIZE = 200

type RowPredicate = Callable[[str, int | None, Sequence[object]], bool]
"""A predicate on a table name, a rowid (None in a WITHOUT ROWID table) and the row's values."""


def _has_other_parent(connection: sqlite3.Connection, violation: ForeignKeyViolation) -> bool:
    """Return whether the row also references a remaining row in the parent table of violation."""
    table, parent = quote_identifier(violation.table), quote_identifier(violation.parent_table)
    query = """SELECT "from",
    coalesce("to", (SELECT name FROM pragma_table_info(:parent_table) WHERE pk), 'rowid')
    FROM pragma_foreign_key_list(:table)
    WHERE "table" = :parent_table COLLATE NOCASE AND id != :foreign_key_id"""
    return any(
        connection.execute(
            f"SELECT 1 FROM {table} AS child JOIN {parent} AS parent "
            f"ON child.{quote_identifier(column)} = parent.{quote_identifier(parent_column)} "
            "WHERE child._rowid_ = ?",
            (violation.rowid,),
        ).fetchone()
        for column, parent_column in connection.execute(query, violation._asdict()).fetchall()
    )


def _classify_orphaned_row(
    connection: sqlite3.Connection,
    violation: ForeignKeyViolation,
    is_person: Callable[[str], bool],
    is_protected: Callable[[str], bool],
) -> Literal["target", "other", "unsure"]:
    """Return who owns a row whose parent was deleted, from the schema or else from the name in the row."""
    query = """SELECT on_delete, pk, name FROM pragma_foreign_key_list(:table) JOIN pragma_table_info(:table)
    ON name = "from" COLLATE NOCASE WHERE id = :foreign_key_id"""
    on_delete, is_key, column_name = connection.execute(query, violation._asdict()).fetchone()
    if violation.rowid is None or is_protected(f"{violation.table} rowid {violation.rowid}"):
        return "unsure"
    if on_delete.startswith("SET"):
        return "other"
    cursor = connection.execute(
        f"SELECT * FROM {quote_identifier(violation.table)} WHERE _rowid_ = ?", (violation.rowid,)
    )
    columns, is_self_reference = (
        [column[0] for column in cursor.description],
        violation.table == violation.parent_table,
    )
    name = get_row_name(build_row_fields(columns, cursor.fetchone() or [None] * len(columns)))
    if on_delete == "CASCADE":
        return "target"
    if is_key or not (is_person(name) or (is_self_reference and name.istitle())):
        # A record that the target only handled, or shares with another person, is not exclusively the
        # target's.
        is_role = not is_self_reference and ROLE_COLUMN.search(column_name)
        return "unsure" if is_role or _has_other_parent(connection, violation) else "target"
    # In another table, a product name can be mistaken for a person's name.
    return "other" if is_self_reference else "unsure"


def _has_rowid(connection: sqlite3.Connection, table: str) -> bool:
    return not connection.execute("SELECT wr FROM pragma_table_list(?)", (table,)).fetchone()[0]


def delete_rows(
    connection: sqlite3.Connection,
    should_delete: RowPredicate,
    is_person: Callable[[str], bool],
    excluded_tables: Collection[str],
    preexisting_violations: set[ForeignKeyViolation],
    is_protected: Callable[[str], bool],
) -> tuple[Counter[str], list[str]]:
    """Delete the rows that should_delete selects, and their dependent rows.

    Args:
        connection: A connection with an open transaction.
        should_delete: Selects the rows to delete, including those that triggers insert during the deletion.
        is_person: Whether the name in a row may be a person's.
        excluded_tables: The names of tables to skip.
        preexisting_violations: The foreign key violations from before any deletion.
        is_protected: Whether the row at a location must not be deleted as a dependent row.

    Returns:
        The number of deleted rows by table, and the locations of retained rows that may depend on one.

    Raises:
        UnknowError: If triggers keep inserting rows that should_delete selects.
    """
    connection.create_function(
        "should_delete", -1, lambda table, rowid, *row: should_delete(table, rowid, row)
    )
    fts_tables, deleted_counts = get_fts_tables(connection), Counter[str]()
    tables = {
        name: columns
        for name, columns in get_table_columns(connection).items()
        if name not in excluded_tables
    }
    uncertain_locations: set[str] = set()
    # A trigger may copy each deleted row into a history table, so repeat until a pass deletes nothing.
    for _ in range(_MAX_DELETION_PASSES):
        previous_total = deleted_counts.total()
        for name in sorted(tables, key=fts_tables.__contains__):
            rowid = "_rowid_" if _has_rowid(connection, name) else "NULL"
            arguments = ", ".join(["?", rowid, *map(quote_identifier, tables[name])])
            query = f"DELETE FROM {quote_identifier(name)} WHERE should_delete({arguments})"
            deleted_counts[name] += connection.execute(query, (name,)).rowcount
        for violation in find_foreign_key_violations(connection) - preexisting_violations:
            if (owner := _classify_orphaned_row(connection, violation, is_person, is_protected)) == "target":
                deleted_counts[violation.table] += delete_referencing_row(connection, violation)
            elif violation.rowid is None:
                uncertain_locations.add(f"rows of {violation.table}")
            elif not nullify_foreign_key(connection, violation) or owner == "unsure":
                uncertain_locations.add(f"{violation.table} rowid {violation.rowid}")
        if deleted_counts.total() == previous_total:
            purge_stale_index_data(connection)
            return +deleted_counts, sorted(uncertain_locations)
    raise UnknowError("The memory's triggers keep writing deleted rows back. Nothing was changed.")


def _iter_live_text_values(connection: sqlite3.Connection) -> Iterator[str]:
    yield from (sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL"))
    for name in get_table_columns(connection):
        for row in connection.execute(f"SELECT * FROM {quote_identifier(name)}"):
            yield from (value for value in row if isinstance(value, str))


def build_residue_patterns(connection: sqlite3.Connection, phrases: Iterable[str]) -> list[bytes]:
    """Return the lowercase byte patterns whose presence in the file shows that deleted data remains.

    A phrase that occurs in a retained row, such as "Voss" in "Vossberg", is not evidence and is omitted.
    """
    forms = {
        form.encode(errors="replace").lower()
        for phrase in phrases
        for form in (phrase, normalize_text(phrase))
    }
    patterns = sorted(form for form in forms if len(form) >= MIN_RESIDUE_BYTES)
    automaton, live_indices = BytesAhoCorasick(patterns), set()
    for texts in batched(_iter_live_text_values(connection), _SEARCH_BATCH_SIZE, strict=False):
        matches = automaton.find_matches_as_indexes("\0".join(texts).encode().lower(), overlapping=True)
        live_indices |= {index for index, _, _ in matches}
    return [form for index, form in enumerate(patterns) if index not in live_indices]


def find_files_with_residue(path: Path, patterns: list[bytes]) -> list[Path]:
    """Return those of the database at path, its WAL and its journal that contain one of patterns."""
    automaton = BytesAhoCorasick(patterns)
    files = [Path(f"{path.resolve()}{suffix}") for suffix in ("", "-wal", "-journal")]
    return [
        file
        for file in files
        if exists(file) and automaton.find_matches_as_indexes(read_file_bytes(file).lower())
    ]
