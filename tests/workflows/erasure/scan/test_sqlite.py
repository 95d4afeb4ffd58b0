"""Scanning and redacting SQLite databases."""

import gzip
import random
import shutil
import sqlite3
import struct
from contextlib import closing

import pytest

SHOP_SCRIPT = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, city TEXT, referrer REFERENCES customers);
CREATE TABLE orders (id INTEGER PRIMARY KEY, buyer NOT NULL REFERENCES customers, item TEXT);
CREATE TABLE parcels (code TEXT PRIMARY KEY, order_id) WITHOUT ROWID;
CREATE TABLE log (entry);
CREATE VIRTUAL TABLE notes USING fts5(body);
CREATE VIRTUAL TABLE lookup USING fts5(name, content=customers, content_rowid=id);
CREATE INDEX by_name ON customers (name);
CREATE TRIGGER logged AFTER DELETE ON customers BEGIN INSERT INTO log VALUES (old.city); END;
INSERT INTO customers VALUES (1, 'Mara Voss', 'Tromso', NULL), (2, 'Jon Berg', 'Bergen', 1);
INSERT INTO orders VALUES (1, 1, 'inhaler'), (2, 2, 'kite');
INSERT INTO parcels VALUES ('a', 1), ('b', 2);
INSERT INTO notes VALUES ('Mara Voss has asthma'), ('Lunch is at noon');
INSERT INTO lookup(lookup) VALUES ('rebuild');
"""


def open_database(path, script=""):
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(f"PRAGMA secure_delete = OFF; PRAGMA synchronous = OFF; {script}")
    return closing(connection)


def test_target_rows_are_removed_with_dependent_rows(workspace):
    with open_database(workspace.input_directory / "shop", SHOP_SCRIPT):
        result = workspace.redact()
    assert "1 foreign key(s) set to NULL" in result.copies[0].note
    data = (workspace.copy_directory / "shop").read_bytes().lower()
    assert not [word for word in (b"voss", b"tromso", b"inhaler", b"asthma") if word in data]
    with open_database(workspace.copy_directory / "shop") as copy:
        for query, expected_rows in {
            "SELECT * FROM customers": [(2, "Jon Berg", "Bergen", None)],
            "SELECT * FROM orders": [(2, 2, "kite")],
            "SELECT * FROM parcels": [("b", 2)],
            "SELECT * FROM notes('lunch')": [("Lunch is at noon",)],
            "SELECT * FROM lookup('jon')": [("Jon Berg",)],
            "SELECT name FROM sqlite_master WHERE type = 'trigger'": [("logged",)],
            "PRAGMA integrity_check": [("ok",)],
        }.items():
            assert copy.execute(query).fetchall() == expected_rows


def test_cyclic_reference_does_not_attribute_colleague_to_target(workspace):
    script = """
    CREATE TABLE teams (id INTEGER PRIMARY KEY, head REFERENCES staff);
    CREATE TABLE staff (id INTEGER PRIMARY KEY, name, team_id);
    INSERT INTO teams VALUES (1, 1); INSERT INTO staff VALUES (1, 'Mara Voss', 1), (2, 'Jon Berg', 1);
    """
    with open_database(workspace.input_directory / "a.db", script):
        assert {finding.location for finding in workspace.scan().findings} == {
            "teams rowid 1",
            "staff rowid 1",
        }


@pytest.mark.parametrize(
    "pragma", ["page_size = 512", "page_size = 65536", "encoding = 'UTF-16le'", "encoding = 'UTF-16be'"]
)
@pytest.mark.parametrize("deletion", ["DELETE FROM t WHERE id = 70", "DELETE FROM t", "DROP TABLE t"])
def test_deleted_rows_are_found_in_free_space(workspace, pragma, deletion):
    with open_database(
        workspace.input_directory / "a.db", f"PRAGMA {pragma}; CREATE TABLE t (id, code, name, city)"
    ) as connection:
        rows = [
            (row_id, "abc", "Mara Voss" if row_id == 70 else "Tamara Vossen", "Oslo") for row_id in range(200)
        ]
        connection.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", rows)
        connection.execute(deletion)
    certain_findings = [finding for finding in workspace.redact().findings if finding.certain]
    assert certain_findings
    assert all(finding.location.startswith("deleted data in page") for finding in certain_findings)


def test_stale_wal_frames_are_found_with_and_without_shm_file(workspace):
    script = """
    PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON; CREATE TABLE t (name);
    INSERT INTO t VALUES ('Mara Voss'); DELETE FROM t; INSERT INTO t VALUES ('Jon Berg');
    """
    with open_database(workspace.input_directory / "a.db", script):
        for suffix in ("", "-wal"):
            shutil.copy(
                workspace.input_directory / f"a.db{suffix}", workspace.input_directory / f"b.db{suffix}"
            )
        result = workspace.redact()
    assert [finding.location.rstrip("0123456789") for finding in result.findings] == [
        "old data in WAL frame "
    ] * 2
    assert not result.unread
    with open_database(workspace.copy_directory / "b.db") as copy:
        assert copy.execute("SELECT * FROM t").fetchall() == [("Jon Berg",)]


def test_blobs_are_searched_or_reported_as_unread(workspace):
    random_bytes = random.Random(0).randbytes
    vector = struct.pack("<64f", *(n / 70 for n in range(64)))
    blobs = [
        b"Mara Voss",
        gzip.compress(b"Mara Voss " * 9),
        random_bytes(99) + b"xMara VossY",
        random_bytes(16),
        vector,
        random_bytes(99),
    ]
    with open_database(workspace.input_directory / "a.db", "CREATE TABLE t (data)") as connection:
        connection.executemany("INSERT INTO t VALUES (?)", [(blob,) for blob in blobs])
    result = workspace.redact("inconclusive")
    assert [finding.location for finding in result.findings] == [f"t rowid {n}" for n in (1, 2, 3)]
    assert [item.reason.split(",")[0] for item in result.unread] == ["t rowid 3", "t rowid 6"]
    assert result.copies[0].outcome == "unverified"
    with open_database(workspace.copy_directory / "a.db") as copy:
        assert copy.execute("SELECT * FROM t").fetchall() == [(blob,) for blob in blobs[3:]]


def test_database_with_target_in_schema_is_quarantined(workspace):
    with open_database(workspace.input_directory / "a.db", "CREATE TABLE mara_voss (ailment)"):
        result = workspace.redact()
    assert result.findings[0].location == "schema entry 1"
    assert result.copies[0].outcome == "refused"
    assert (workspace.root / "copies.quarantine-1" / "a.db").exists()
