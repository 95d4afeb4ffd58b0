"""Cleanup after deleting SQLite rows: dangling foreign keys and stale index data."""

import re
import sqlite3
from typing import NamedTuple

from unknow.stores.sqlite import quote_identifier

ROLE_COLUMN = re.compile(
    r"(?:ed|[_ ])by(?:_?id)?$|assign|manager|supervisor|handler|reviewer|approver|creator|editor|referrer"
    r"|maintainer|moderator|resolver|salesperson|caseworker"
    r"|(?:^|_)(?:agent|rep|head|lead|doctor|teacher|driver|seller|clerk|csr|engineer|advis[eo]r)(?:_?id)?$",
    re.IGNORECASE,
)
"""Matches a column for the person who handled a row, as opposed to the person who owns it."""

FTS_TABLE_PATTERN = re.compile(r"\ACREATE VIRTUAL TABLE\b.*?\busing\s+fts[345]\b", re.IGNORECASE | re.DOTALL)


class ForeignKeyViolation(NamedTuple):
    """A row of `PRAGMA foreign_key_check`. The rowid is None in a WITHOUT ROWID table."""

    table: str
    rowid: int | None
    parent_table: str
    foreign_key_id: int


def find_foreign_key_violations(connection: sqlite3.Connection) -> set[ForeignKeyViolation]:
    """Find the foreign keys that reference a missing row.

    Args:
        connection: The database to check.

    Returns:
        The rows of `PRAGMA foreign_key_check`.
    """
    return set(map(ForeignKeyViolation._make, connection.execute("PRAGMA foreign_key_check")))


def nullify_foreign_key(connection: sqlite3.Connection, violation: ForeignKeyViolation) -> bool:
    """Set the columns of a dangling foreign key to NULL.

    Args:
        connection: A writable connection.
        violation: The foreign key, in a table that has rowids.

    Returns:
        False if a constraint such as NOT NULL rejects the update, and True otherwise.
    """
    query = 'SELECT "from" FROM pragma_foreign_key_list(?) WHERE id = ?'
    columns = connection.execute(query, (violation.table, violation.foreign_key_id))
    assignments = ", ".join(f"{quote_identifier(column)} = NULL" for (column,) in columns)
    try:
        connection.execute(
            f"UPDATE OR ABORT {quote_identifier(violation.table)} SET {assignments} WHERE _rowid_ = ?",
            (violation.rowid,),
        )
    except sqlite3.IntegrityError:
        return False
    return True


def delete_referencing_row(connection: sqlite3.Connection, violation: ForeignKeyViolation) -> int:
    """Delete the row that has a violating foreign key, without committing.

    Args:
        connection: A writable database.
        violation: An item from `find_foreign_key_violations`.

    Returns:
        The number of rows deleted, which is 0 if no row has the violation's rowid.
    """
    query = f"DELETE FROM {quote_identifier(violation.table)} WHERE _rowid_ = ?"
    return connection.execute(query, (violation.rowid,)).rowcount


def get_fts_tables(connection: sqlite3.Connection) -> dict[str, str]:
    """Return the full-text tables of a database.

    Args:
        connection: The database to inspect.

    Returns:
        The CREATE statement of each table, keyed by table name.
    """
    tables = connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table' AND sql NOT NULL")
    return {name: sql for name, sql in tables if FTS_TABLE_PATTERN.search(sql)}


def purge_stale_index_data(connection: sqlite3.Connection) -> None:
    """Rebuild the full-text indexes and clear `sqlite_stat4`.

    A full-text index only marks a row as deleted, and `sqlite_stat4` stores samples of indexed values.

    Args:
        connection: A writable database. The caller commits.
    """
    for table in map(quote_identifier, get_fts_tables(connection)):
        connection.execute(f"INSERT INTO {table} ({table}) VALUES ('rebuild')")
    if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_stat4'").fetchall():
        connection.execute("DELETE FROM sqlite_stat4")
