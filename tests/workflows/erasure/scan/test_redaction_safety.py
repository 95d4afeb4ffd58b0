"""`--redact-to` removes only the target's data, and an incomplete copy never scans clear."""

import base64
import csv
import gzip
import io
import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unknow import UnknowError, scan

PNG = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(400)
KILL_AT_THIRD_FILE = """
import os, shutil, signal, sys
from unknow import scan
copystat, calls = shutil.copystat, []
def kill_or_copystat(*args):
    calls.append(args)
    if len(calls) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    copystat(*args)
shutil.copystat = kill_or_copystat
scan(sys.argv[1], target="Mara Voss", redact_to=sys.argv[2], out=sys.argv[3])
"""


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def query_database(path, query):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def create_database(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")


@pytest.mark.parametrize("destination_name", ["copies", "out/copies"])
def test_killed_run_publishes_nothing_and_rerun_succeeds(workspace, destination_name):
    for index in range(6):
        workspace.write_file(f"{index}.txt", "Hello.\n")
    destination, out = workspace.root / destination_name, workspace.root / "out"
    command = [sys.executable, "-c", KILL_AT_THIRD_FILE, workspace.input_directory, destination, out]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert not destination.exists()
    (staging,) = destination.parent.glob(".copies*")
    for path in (destination.parent, staging, *staging.rglob("*")):
        assert scan(path, target="Mara Voss").verdict == "inconclusive"
    assert workspace.scan(redact_to=destination, out=out).verdict == "clear"
    assert list_names(destination) == list_names(workspace.input_directory)
    assert not staging.exists()


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read everything")
@pytest.mark.parametrize("name", ["locked", "locked/a.txt"])
def test_unreadable_entry_prevents_publication(workspace, name):
    workspace.write_file("locked/a.txt", "Hello")
    (workspace.input_directory / name).chmod(0)
    with pytest.raises(UnknowError, match="would be incomplete"):
        workspace.scan(redact_to=workspace.copy_directory)
    (workspace.input_directory / name).chmod(0o700)
    assert list_names(workspace.root) == ["in"]


def test_copy_has_every_unrelated_entry(workspace):
    workspace.write_file("logo.png", PNG)
    workspace.write_file("shop-journal", "Opened at nine.\n")
    create_database(workspace.input_directory / "other", "CREATE TABLE t (a)")
    (workspace.input_directory / "other").rename(workspace.input_directory / "shop")
    (workspace.input_directory / "empty").mkdir()
    workspace.input_directory.chmod(0o700)
    workspace.redact("inconclusive")
    assert list_names(workspace.copy_directory) == ["empty", "logo.png", "shop", "shop-journal"]
    assert (workspace.copy_directory / "logo.png").read_bytes() == PNG
    assert workspace.copy_directory.stat().st_mode & 0o777 == 0o700


def test_nested_paths_are_rejected(workspace):
    path = workspace.write_file("sub/a.txt", "Hello")
    with pytest.raises(UnknowError, match="inside another path"):
        scan([workspace.input_directory, path.parent], target="Mara Voss", redact_to=workspace.copy_directory)


def test_other_people_are_preserved_from_directory_named_after_target(workspace):
    path = workspace.write_file("Mara Voss/handover.csv", "id,name\n1,Jon Berg\n")
    workspace.write_file("Mara Voss/health.txt", "Asthma.")
    result = workspace.redact("found")
    assert list_names(workspace.copy_directory / "Mara Voss") == []
    assert (workspace.root / result.quarantine / "Mara Voss" / path.name).read_bytes() == path.read_bytes()


def test_uncertain_record_without_identifier_keeps_copy_inconclusive(workspace):
    workspace.write_file("a.txt", "Mara Voss rang.\nThe diagnosis is asthma.\n")
    result = workspace.redact("inconclusive")
    assert [finding.certain for finding in result.findings] == [True, False]
    assert (workspace.copy_directory / "a.txt").read_text() == "The diagnosis is asthma.\n"
    (workspace.copy_directory / ".unknow-review").unlink()
    assert scan(workspace.copy_directory, targets=workspace.targets).verdict == "clear"


def test_required_reference_gets_placeholder_row(workspace):
    create_database(
        workspace.input_directory / "a.db",
        """CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT NOT NULL, city);
        CREATE TABLE clients (id INTEGER PRIMARY KEY, name, created_by NOT NULL REFERENCES staff);
        INSERT INTO staff VALUES (1, 'Mara Voss', 'Oslo'); INSERT INTO clients VALUES (1, 'Jon Berg', 1);""",
    )
    assert "placeholder" in workspace.redact().copies[0].note
    assert query_database(workspace.copy_directory / "a.db", "SELECT * FROM staff") == [(1, "", None)]
    assert query_database(workspace.copy_directory / "a.db", "SELECT * FROM clients") == [(1, "Jon Berg", 1)]


@pytest.mark.parametrize(
    ("content", "verdict"),
    [
        (b"data " + base64.b64encode(gzip.compress(b"Mara Voss has asthma. " * 9, mtime=0)), "found"),
        (b"data " + base64.b64encode(gzip.compress(b"Jon Berg flies kites. " * 9, mtime=0)), "clear"),
        (b"image " + base64.b64encode(PNG), "inconclusive"),
        (zlib.compress(b"Hello") + b" Mara Voss", "found"),
        (b"row 0x" + b"Mara Voss".hex().encode(), "found"),
    ],
    ids=["gzip-match", "gzip-no-match", "png", "zlib-trailer", "hex"],
)
def test_embedded_data_is_searched_or_reported(workspace, content, verdict):
    workspace.write_file("a.log", content)
    assert workspace.scan().verdict == verdict


@pytest.mark.parametrize("name", ["Jon Berg", "Mara Voss"])
def test_export_is_not_replaced_by_one_that_loses_identifiers(workspace, name):
    path, export = (
        workspace.write_file("a.csv", "name,email\nMara Voss,kite@example.org\n"),
        workspace.root / "guard.yaml",
    )
    scan(path, target="Mara Voss", export=export)
    path.write_text("name,email\n")
    with pytest.raises(UnknowError, match="would lose"):
        scan(path, target=name, export=export)
    scan(path, targets=export, target=name, export=export)
    assert "kite@example.org" in export.read_text()


TARGET = "Mara Voss"
DISTRACTORS = ["Felix Voss", "Kimberly Voss", "Mara Quist", "Tamara Vossen", "Sydney May", "Customer 17"]
TEMPLATES = [
    "{name} paid {number} euros",
    "{name} paid {number} euros for the desk that was delivered last week",
    "{name} called about order {number}. She lives in Leeds.",
    "Order {number} was shipped to {name}.",
    "{number} {name}",
]


def write_text_files(directory, rows, template, separator):
    lines = [template.format(name=name, number=number) for number, name in rows]
    csv.writer(table := io.StringIO(), lineterminator="\n").writerows(
        [("id", "name", "office"), *((number, name, "020 7946 0000") for number, name in rows)]
    )
    contents = {
        "notes.txt": separator.join(lines),
        "table.csv": table.getvalue(),
        "people.jsonl": "\n".join(json.dumps({"id": number, "name": name}) for number, name in rows),
        "chunks.jsonl": "\n".join(json.dumps({"text": line}) for line in lines),
        "server.log": "\n".join(f"2026-01-01 {line}" for line in lines),
    }
    for name, content in contents.items():
        (directory / name).write_text(content + "\n")
    return contents


def write_third_party_files(directory, rows, role_column):
    """Write records that belong to other people, although some of them name the target."""
    tickets = [f"{number},c{number}@mail.example,late,{name}" for number, name in rows]
    accounts = [
        json.dumps({"account": number, "contacts": [{"name": name}, {"name": "Jon Berg"}]})
        for number, name in rows
    ]
    contents = {
        "tickets.csv": "\n".join([f"id,customer_email,issue,{role_column}", *tickets]),
        "accounts.jsonl": "\n".join(accounts),
        "refunds.txt": "\n\n".join(f"c{number}@mail.example wants a refund." for number, _ in rows),
        "surnames.txt": "F. Voss paid.\n\nMs Voss moved.\n",
    }
    for name, content in contents.items():
        (directory / name).write_text(content)
    return contents


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.lists(st.sampled_from([TARGET, *DISTRACTORS]), max_size=7).flatmap(
        lambda names: st.permutations([TARGET, *names])
    ),
    st.sampled_from(TEMPLATES),
    st.sampled_from(["\n", "\n\n"]),
    st.sampled_from(["created_by", "staff_id"]),
    st.sampled_from(["agent", "Assigned To", "handled_by", "editor_name", "author", "account_owner"]),
)
def test_unlinked_records_are_never_removed(
    create_workspace, names, template, separator, staff_column, role_column
):
    workspace, rows = create_workspace(), list(enumerate(names, 100))
    contents = write_text_files(workspace.input_directory, rows, template, separator)
    third_party_contents = write_third_party_files(workspace.input_directory, rows, role_column)
    named_rows = [(number, name) for number, name in rows if name in ("Felix Voss", "Mara Quist")]
    sentences = [f"{name} owes {number}." for number, name in [(1, TARGET), *named_rows]]
    workspace.write_file("debts.txt", " ".join(sentences))
    inserts = "".join(
        f"INSERT INTO customers VALUES ({number}, '{name}', 1); INSERT INTO orders VALUES ({number}, 'desk');"
        for number, name in rows
    )
    create_database(
        workspace.input_directory / "crm.db",
        f"""CREATE TABLE staff (id INTEGER PRIMARY KEY, name); INSERT INTO staff VALUES (1, '{TARGET}');
        CREATE TABLE customers (id INTEGER PRIMARY KEY, name, {staff_column} NOT NULL REFERENCES staff);
        CREATE TABLE orders (customer_id NOT NULL REFERENCES customers, item); {inserts}""",
    )
    scan(workspace.input_directory, target=TARGET, redact_to=workspace.copy_directory)
    for name, content in third_party_contents.items():
        assert (workspace.copy_directory / name).read_text() == content, name
    shared_paragraph = (workspace.copy_directory / "debts.txt").read_text()
    assert all(f"{name} owes {number}." in shared_paragraph for number, name in named_rows)
    for name, content in contents.items():
        expected = [line for line in content.splitlines() if line and TARGET not in line]
        assert [
            line for line in (workspace.copy_directory / name).read_text().splitlines() if line
        ] == expected, name
    query = "SELECT id, name FROM customers JOIN orders ON customer_id = id ORDER BY id"
    assert query_database(workspace.copy_directory / "crm.db", query) == [
        row for row in rows if row[1] != TARGET
    ]
