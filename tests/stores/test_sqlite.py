"""Read-only access to SQLite databases."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from unknow import scan
from unknow.core.errors import UnknowError
from unknow.stores.documents import read_passages
from unknow.stores.sqlite import connect_read_only, read_database_passages

CRM_SCRIPT = """
CREATE TABLE customers(id INTEGER PRIMARY KEY, first_name, last_name, photo, note);
INSERT INTO customers VALUES (7, 'Mara', 'Voss', x'00ff', NULL);
CREATE TABLE "order"(buyer REFERENCES Customers, item);
INSERT INTO "order" VALUES (7, 'kayak'), (8, 'oar');
CREATE TABLE notes(code PRIMARY KEY, customer_id) WITHOUT ROWID;
INSERT INTO notes VALUES ('n1', '7');
"""


def create_database(path, script=CRM_SCRIPT):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def test_row_passages_have_title_and_parents(tmp_path):
    mara, order, orphan, note = read_passages(create_database(tmp_path / "crm.db"))
    assert (mara.title, mara.table, mara.location) == ("Mara Voss", "customers", "customers rowid 7")
    assert mara.text == "id: 7; first_name: Mara; last_name: Voss"
    assert order.fields == (("buyer", "7"), ("item", "kayak"))
    assert order.parents == note.parents == (mara.document,)
    assert (orphan.title, orphan.parents, mara.parents) == ("", (), ())


def test_composite_foreign_key_links_to_parent_row(tmp_path):
    script = """CREATE TABLE p(a, b, PRIMARY KEY (b, a)); INSERT INTO p VALUES (1, 2), (2, 1);
        CREATE TABLE c(x, y, FOREIGN KEY (x, y) REFERENCES p); INSERT INTO c VALUES (1, 2);"""
    _, second, child = read_database_passages(create_database(tmp_path / "a.db", script))
    assert child.parents == (second.document,)


def test_full_text_table_is_read_once(tmp_path):
    script = "CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('Mara sails');"
    assert [row.text for row in read_database_passages(create_database(tmp_path / "a.db", script))] == [
        "body: Mara sails"
    ]


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
def test_reading_creates_and_modifies_no_files(tmp_path, journal_mode):
    path = create_database(
        tmp_path / "a?b #1 100%ø.db", f"PRAGMA journal_mode = {journal_mode}; {CRM_SCRIPT}"
    )
    original_bytes = path.read_bytes()
    assert len(read_database_passages(path)) == 4
    with closing(connect_read_only(path)) as connection, pytest.raises(sqlite3.OperationalError):
        connection.execute("DELETE FROM customers")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == original_bytes


def test_uncheckpointed_wal_rows_are_read(tmp_path):
    with closing(sqlite3.connect(tmp_path / "live.db")) as writer_connection:
        writer_connection.executescript(f"PRAGMA journal_mode = wal; {CRM_SCRIPT}")
        assert len(read_database_passages(tmp_path / "live.db")) == 4


@pytest.mark.parametrize(
    "read", [read_database_passages, lambda path: scan([path.parent], target="Ida Lind")]
)
def test_reading_preserves_file_locks_of_calling_process(tmp_path, read):
    path = tmp_path / "live.db"
    with closing(sqlite3.connect(path)) as writer_connection:
        writer_connection.executescript(f"PRAGMA journal_mode = wal; {CRM_SCRIPT}")
        read(path)
        # A connection that finds no lock assumes that it is the last one, and deletes the WAL on close.
        script = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('ANALYZE'); c.close()"
        subprocess.run([sys.executable, "-c", script, path], check=True)
        assert (tmp_path / "live.db-wal").exists()


def test_missing_database_is_not_created(tmp_path):
    with pytest.raises(UnknowError, match="no such file"):
        connect_read_only(tmp_path / "absent.db")
    assert not list(tmp_path.iterdir())
