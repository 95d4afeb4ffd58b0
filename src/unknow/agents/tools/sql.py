"""Read-only queries on a SQLite database."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from unknow.agents.tools.base import (
    NO_RESULTS,
    Observation,
    Tool,
    create_invalid_call_observation,
    create_string_tool_spec,
)
from unknow.core.errors import UnknowError
from unknow.stores.passages import format_fields
from unknow.stores.sqlite import build_row_fields, connect_read_only, get_table_columns

MAX_ROWS = 20
_RESERVED_WORDS = frozenset(
    "case check default from group index limit order references table to values".split()
)
QUERY_TIMEOUT_SECONDS = 5.0
MAX_VALUE_BYTES = 10_000_000
_PROGRESS_HANDLER_INTERVAL = 1000
_READ_ONLY_ACTIONS = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)
_READ_ONLY_PRAGMAS = ("table_info", "table_xinfo", "table_list", "foreign_key_list", "data_version")
_DATABASE_FAULTS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOTADB)


def create_sql_tool(path: Path) -> Tool:
    """Create the `sql` tool, whose description lists the database's tables and columns.

    Args:
        path: The SQLite file, which is opened read-only.

    Returns:
        The tool.

    Raises:
        UnknowError: The database is unreadable or has no tables.
    """
    with closing(connect_read_only(path)) as connection:
        try:
            tables = get_table_columns(connection, include_views=True)
        except sqlite3.Error as error:
            raise UnknowError(f"{path}: cannot list the tables: {error}.") from None
    if not tables:
        raise UnknowError(f"{path}: the database has no tables.")
    schema = "; ".join(
        f"{quote_identifier_if_needed(name)}({', '.join(map(quote_identifier_if_needed, columns))})"
        for name, columns in tables.items()
    )

    def execute_sql(query: str) -> Observation:
        # A connection for each call: threads share nothing, and no query leaves state behind.
        with closing(connect_read_only(path)) as connection:
            return _run_query(connection, query)

    return Tool(
        create_string_tool_spec("sql", f"Run a SQLite query. Tables: {schema}", "query"), execute_sql, "sql"
    )


def quote_identifier_if_needed(name: str) -> str:
    """Format a name as an SQL identifier.

    Args:
        name: An unquoted table or column name.

    Returns:
        `name`, in double quotes if it is a reserved word or has special characters.
    """
    is_plain = name.isidentifier() and name.lower() not in _RESERVED_WORDS
    return name if is_plain else '"' + name.replace('"', '""') + '"'


def _run_query(connection: sqlite3.Connection, query: str) -> Observation:
    deadline = time.monotonic() + QUERY_TIMEOUT_SECONDS
    connection.isolation_level = None
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    connection.set_authorizer(_authorize_read_only)
    connection.set_progress_handler(lambda: time.monotonic() > deadline, _PROGRESS_HANDLER_INTERVAL)
    try:
        cursor = connection.execute(query)
        rows = cursor.fetchmany(MAX_ROWS + 1)
    except (sqlite3.Error, ValueError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _DATABASE_FAULTS:
            raise
        if code == sqlite3.SQLITE_INTERRUPT:
            return create_invalid_call_observation(
                f"the query ran for more than {QUERY_TIMEOUT_SECONDS:g} s."
            )
        if code in (sqlite3.SQLITE_AUTH, sqlite3.SQLITE_READONLY):
            return create_invalid_call_observation("the database is read-only. Use SELECT.")
        return create_invalid_call_observation(str(error))
    columns = [column[0] for column in cursor.description or ()]
    lines = [line for row in rows[:MAX_ROWS] if (line := format_fields(build_row_fields(columns, row)))]
    if len(rows) > MAX_ROWS:
        lines.append(f"[Only the first {MAX_ROWS} rows are shown.]")
    return Observation("\n".join(lines) or NO_RESULTS)


def _authorize_read_only(action: int, subject: str | None, *_: str | None) -> int:
    if action in _READ_ONLY_ACTIONS or (
        action == sqlite3.SQLITE_PRAGMA and str(subject).lower() in _READ_ONLY_PRAGMAS
    ):
        return sqlite3.SQLITE_OK
    # SQLite requests this when it initializes json_each or a full-text table, though it writes nothing.
    if action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master":
        return sqlite3.SQLITE_IGNORE
    return sqlite3.SQLITE_DENY
