"""The read-only `sql` tool."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from unknow.agents.tools import sql
from unknow.agents.tools.base import call_tool
from unknow.models.protocol import ToolCall

INFINITE_CTE = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) "


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "crm.db")) as connection:
        connection.executescript("""
            CREATE TABLE customers(id INTEGER PRIMARY KEY, name);
            INSERT INTO customers VALUES (1, 'Mara Voss'), (2, 'Ivo Lund');
            CREATE VIRTUAL TABLE notes USING fts5(body);
            INSERT INTO notes VALUES ('likes tea');""")
    return tmp_path / "crm.db"


def run_query(tool, query):
    return call_tool([tool], ToolCall("sql", {"query": query}), 30)


def test_description_lists_the_tables(database):
    assert (
        sql.create_sql_tool(database).spec.description
        == "Run a SQLite query. Tables: customers(id, name); notes(body)"
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT * FROM customers;", "id: 1; name: Mara Voss\nid: 2; name: Ivo Lund"),
        ("SELECT * FROM customers WHERE id = 3", "No results."),
        ("SELECT body FROM notes WHERE notes MATCH 'tea'", "body: likes tea"),
        ("SELECT value FROM json_each('[5]')", "value: 5"),
        ("SELECT age FROM customers", "Error: no such column: age"),
    ],
)
def test_query_returns_expected_text(database, query, expected):
    observation = run_query(sql.create_sql_tool(database), query)
    assert (observation.text, observation.error) == (expected, "")


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM customers",
        "DROP TABLE customers",
        "UPDATE sqlite_master SET name = 'x'",
        "CREATE TEMP TABLE t(a)",
        "SELECT 1; DELETE FROM customers",
        "PRAGMA query_only = OFF",
        "ATTACH '{directory}/new.db' AS new",
        "VACUUM INTO '{directory}/copy.db'",
    ],
)
def test_writes_are_rejected(database, query):
    before = database.read_bytes()
    observation = run_query(sql.create_sql_tool(database), query.format(directory=database.parent))
    assert observation.text.startswith("Error: ")
    assert observation.error == ""
    assert list(database.parent.iterdir()) == [database]
    assert database.read_bytes() == before


def test_row_limit_and_timeout_are_enforced(database, monkeypatch):
    tool = sql.create_sql_tool(database)
    assert run_query(tool, INFINITE_CTE + "SELECT x FROM n").text.endswith(
        "x: 20\n[Only the first 20 rows are shown.]"
    )
    monkeypatch.setattr(sql, "QUERY_TIMEOUT_SECONDS", 0.05)
    assert "more than 0.05 s" in run_query(tool, INFINITE_CTE + "SELECT count(*) FROM n").text


def test_concurrent_queries_are_independent(database):
    tool = sql.create_sql_tool(database)
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda n: run_query(tool, f"SELECT {n} AS n").text, range(20)))
    assert texts == [f"n: {n}" for n in range(20)]


def test_deleted_database_is_a_tool_failure(database):
    tool = sql.create_sql_tool(database)
    database.unlink()
    assert "crm.db: no such file" in run_query(tool, "SELECT 1").error
