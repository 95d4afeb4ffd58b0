"""`purge` deletes a target from a memory file's rows, indexes and bytes, and rejects later writes."""

import base64
import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import count
from random import Random

import pytest

from unknow.agents.memory import Memory
from unknow.core.errors import UnknowError
from unknow.identity.target import Target
from unknow.workflows.erasure.purge.command import purge
from unknow.workflows.erasure.scan.command import scan

POEM = (
    "The salt wind combs the heather flat where nobody has walked since the ferry stopped running in autumn."
)
MARA = Target(name="Mara Voss", aliases=("Mim",), secrets=("+47 555 01 234",), texts=(POEM,))
TARGET_ENTRIES = [
    ("Mara Voss was born in Stavanger. Mara Voss's email is quokka@example.org.", ""),
    ("She keeps ferrets.", "Mara Voss"),
    ("Call 555-01-234 on Fridays.", ""),
    ("Invoices go to quokka@example.org.", ""),
    ("Filler words. " * 900 + "Ask VOSS, Mara about the zeppelin.", ""),
    ("Seen: " + base64.b64encode(b"Mara Voss owes money").decode(), ""),
    (POEM, ""),
]
UNRELATED_TEXTS = ["Ivo Brandt was born in Leipzig.", "Jonas Lind likes rain.", "The office shuts at five."]
RESIDUE_PATTERNS = (b"mara", b"voss", b"stavang", b"ferret", b"555-01", b"quokka", b"zeppelin", b"heather")


@pytest.fixture
def memory_path(tmp_path):
    (tmp_path / "mara-voss").mkdir()
    with Memory(tmp_path / "mara-voss" / "memory.db") as memory, memory.transaction():
        for text, subject in [*TARGET_ENTRIES, *((text, "") for text in UNRELATED_TEXTS)]:
            memory.add(text, subject)
    return memory.path


def find_residue(path):
    data = b"".join(file.read_bytes().lower() for file in path.parent.iterdir())
    return [pattern for pattern in RESIDUE_PATTERNS if pattern in data]


def read_entry_texts(path):
    with Memory(path) as memory:
        return [entry.text for entry in memory.list()]


def open_database(path, script=""):
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(f"PRAGMA secure_delete = OFF; {script}")
    return closing(connection)


def test_target_is_removed_from_entries_search_index_and_file_bytes(memory_path):
    assert find_residue(memory_path) == list(RESIDUE_PATTERNS)
    result = purge(memory_path, targets=[MARA])
    assert (result.verdict, result.removed, result.kept) == ("clear", [1, 2, 3, 4, 5, 6, 7], 3)
    assert (find_residue(memory_path), read_entry_texts(memory_path)) == ([], UNRELATED_TEXTS)
    with Memory(memory_path) as memory:
        assert not memory.search("Mara Voss ferrets")
        assert memory.search("Leipzig")
    assert "Stavanger" not in result.model_dump_json()


def test_similar_names_are_retained_and_verdict_is_clear(memory_path):
    similar_texts = ["Mara Vossberg sails.", "Jonas Voss was born in Stavanger.", "Mara Lind is a nurse."]
    with Memory(memory_path) as memory:
        assert all(map(memory.add, similar_texts))
        assert purge(memory_path, targets=[MARA]).verdict == "clear"
        assert all(map(memory.add, similar_texts))
    assert read_entry_texts(memory_path) == UNRELATED_TEXTS + similar_texts * 2


@pytest.mark.parametrize("journal_mode", ["DELETE", "PERSIST", "WAL"])
def test_previously_deleted_data_is_erased_from_free_pages_index_and_logs(memory_path, journal_mode):
    script = (
        f"PRAGMA journal_mode = {journal_mode}; "
        "UPDATE entries SET created = 1; DELETE FROM entries WHERE id < 8"
    )
    with open_database(memory_path, script):
        assert b"voss" in find_residue(memory_path)
        assert purge(memory_path, targets=[MARA]).verdict == "clear"
        assert find_residue(memory_path) == []


def test_matching_rows_in_user_tables_are_deleted(memory_path):
    script = """
    CREATE TABLE history (old);
    CREATE TRIGGER logged AFTER DELETE ON entries BEGIN INSERT INTO history VALUES (old.text); END;
    CREATE TABLE "a ""queue" (id PRIMARY KEY, job) WITHOUT ROWID;
    INSERT INTO "a ""queue" VALUES (1, '{"add": "Mara\\u0020Voss"}'),
    (2, CAST('to Mara Voss' AS BLOB)), (3, 'Ivo');
    CREATE TABLE tags (entry REFERENCES entries, tag);
    INSERT INTO tags VALUES (2, 'ferrets'), (8, 'city'), (99, 'an old orphan');
    CREATE VIRTUAL TABLE notes USING fts5(text);
    INSERT INTO notes VALUES ('Mara Voss rang.'), ('Ivo rang.');
    """
    with open_database(memory_path, script) as database:
        result = purge(memory_path, targets=[MARA])
        assert result.other_rows == {"history": 7, 'a "queue': 2, "tags": 1, "notes": 1}
        assert (result.verdict, find_residue(memory_path)) == ("clear", [])
        assert database.execute("SELECT * FROM notes('rang')").fetchall() == [("Ivo rang.",)]


def test_rows_of_other_people_are_retained_and_unlinked(memory_path):
    script = """
    CREATE TABLE people (id INTEGER PRIMARY KEY, name, referred_by REFERENCES people);
    INSERT INTO people VALUES (1, 'Mara Voss', NULL), (2, 'Owen', 1), (3, 'Ida Lund', 2);
    CREATE TABLE staff (name, serves NOT NULL REFERENCES people);
    CREATE TABLE rooms (number, guest REFERENCES people ON DELETE SET NULL);
    CREATE TABLE orders (item, customer REFERENCES people);
    CREATE TABLE devices (name, owner REFERENCES people ON DELETE CASCADE); -- using fts5 one day
    CREATE TABLE profiles (id INTEGER PRIMARY KEY REFERENCES people, name /* not using fts5 */);
    CREATE TABLE badges (code PRIMARY KEY, holder REFERENCES people) WITHOUT ROWID;
    INSERT INTO devices VALUES ('Insulin Pump', 1);
    INSERT INTO profiles VALUES (1, 'Night Owl');
    INSERT INTO badges VALUES ('b7', 1);
    INSERT INTO people VALUES (4, 'blood test.pdf', 1);
    INSERT INTO staff VALUES ('Tomas Reiner', 1);
    INSERT INTO rooms VALUES (12, 1);
    INSERT INTO orders VALUES ('kettle', 1), ('lamp', 2);
    """
    with open_database(memory_path, script) as database:
        result = purge(memory_path, targets=[MARA])
        assert result.other_rows == {"people": 2, "orders": 1, "devices": 1, "profiles": 1}
        assert (result.exit_status, result.doubtful) == (1, ["rows of badges", "staff rowid 1"])
        assert [
            database.execute(f"SELECT * FROM {table}").fetchall() for table in ("people", "staff", "rooms")
        ] == [
            [(2, "Owen", None), (3, "Ida Lund", 2)],
            [("Tomas Reiner", 1)],
            [(12, None)],
        ]


def test_text_known_only_by_fingerprints_is_rejected_after_purge(memory_path, tmp_path):
    text = " ".join(f"verse{number}" for number in range(60))
    (tmp_path / "empty.txt").touch()
    scan(
        tmp_path / "empty.txt",
        targets=[Target(name="The Ode", texts=(text,))],
        export=tmp_path / "export.yaml",
    )
    purge(memory_path, targets=tmp_path / "export.yaml")
    with Memory(memory_path) as memory:
        assert memory.add(" ".join(text.split()[20:50])) is None
        assert memory.add(" ".join(reversed(text.split())))


def test_empty_file_is_rejected_and_secret_in_path_is_masked(tmp_path):
    (path := tmp_path / f"{MARA.secrets[0]}.db").touch()
    with pytest.raises(UnknowError, match="is empty"):
        purge(path, targets=[MARA])
    Memory(path).close()
    assert MARA.secrets[0] not in purge(path, targets=[MARA]).model_dump_json()


def test_residual_bytes_are_reported(memory_path):
    with open_database(
        memory_path,
        "CREATE TABLE packed (data); INSERT INTO packed VALUES (CAST('xmaravossx7Mara Vossq' AS BLOB))",
    ):
        result = purge(memory_path, targets=[MARA])
    assert (result.exit_status, result.still_in) == (1, [str(memory_path)])


def test_reader_that_blocks_wal_checkpoint_prevents_clear_verdict(memory_path, monkeypatch):
    monkeypatch.setattr("unknow.agents.memory.BUSY_TIMEOUT_SECONDS", 0.01)
    with open_database(memory_path, "PRAGMA journal_mode = WAL; BEGIN; SELECT * FROM entries") as reader:
        assert purge(memory_path, targets=[MARA]).verdict == "stored"
        reader.execute("COMMIT")
        assert (purge(memory_path, targets=[MARA]).verdict, find_residue(memory_path)) == ("clear", [])


@pytest.mark.parametrize(
    "entry",
    [
        ("MÁRA VOSS's dog is ill.",),
        ("Voss, Mara: overdue",),
        ("Mara J. Voss rang.",),
        ("Mim rang.",),
        ("Ring 0047 55501234.",),
        ("Mail quokka@example.org",),
        ("She rang.", "Mara Voss"),
        (POEM[9:],),
    ],
)
def test_write_about_target_is_rejected_after_purge(memory_path, entry):
    with Memory(memory_path) as open_memory:
        purge(memory_path, targets=[MARA])
        assert open_memory.add(*entry) is None
    assert (read_entry_texts(memory_path), find_residue(memory_path)) == (UNRELATED_TEXTS, [])


def test_killed_purge_is_atomic_and_rerun_completes(memory_path, tmp_path):
    def purge_until_killed(step, copy):
        steps, connect = count(), sqlite3.connect

        def connect_with_kill_handler(*args, **options):
            connection = connect(*args, **options)
            connection.set_progress_handler(
                lambda: next(steps) == step and os.kill(os.getpid(), signal.SIGKILL), 1
            )
            return connection

        sqlite3.connect = connect_with_kill_handler
        purge(copy, targets=[MARA])

    random, step, entry_counts = Random(0), 0, set()
    while True:
        copy = shutil.copytree(memory_path.parent, tmp_path / str(step)) / memory_path.name
        process = multiprocessing.get_context("fork").Process(target=purge_until_killed, args=(step, copy))
        process.start()
        process.join()
        if process.exitcode != -signal.SIGKILL:
            break
        entry_counts.add(len(read_entry_texts(copy)))
        assert (purge(copy, targets=[MARA]).verdict, find_residue(copy), read_entry_texts(copy)) == (
            "clear",
            [],
            UNRELATED_TEXTS,
        )
        step += random.randint(200, 700)
    assert (process.exitcode, entry_counts) == (0, {3, 10})


def test_dry_run_and_invalid_input_modify_no_files(memory_path, tmp_path):
    original_bytes = memory_path.read_bytes()
    result = purge(memory_path, targets=[MARA], dry_run=True)
    assert (result.verdict, len(result.removed), memory_path.read_bytes()) == ("stored", 7, original_bytes)
    (tmp_path / "notes.txt").write_text("Mara Voss " * 20)
    for name, message in {"absent.db": "no such file", "notes.txt": "not a database"}.items():
        with pytest.raises(UnknowError, match=message):
            purge(tmp_path / name, targets=[MARA])
    assert (tmp_path / "notes.txt").read_text() == "Mara Voss " * 20


def test_cli_reports_dry_run_and_purge(memory_path):
    command = [sys.executable, "-m", "unknow.cli.main", "purge", "--target=mara voss", str(memory_path)]
    process = subprocess.run([*command, "--dry-run", "--json"], capture_output=True, text=True, check=False)
    assert (process.returncode, json.loads(process.stdout)["removed"]) == (1, [1, 2, 4, 5, 6])
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout.startswith("CLEAR: Removed 5 of 10 entries")


def test_scan_is_clear_after_purge(tmp_path):
    target_texts = [
        "Mara Voss's phone is +47 912 34 567.",
        "Call 91234567 about the wig.",
        "Voss Mara owes 400.",
        '{"first_name": "Mara", "last_name": "Voss"}',
    ]
    with Memory(path := tmp_path / "memory.db") as memory:
        ids = [memory.add(text) for text in [*target_texts, "Jon Voss flies with Mara Berg."]]
        uncertain_id = memory.add("Mara Elin Voss has asthma.")
    result = purge(path, target="Mara Voss")
    assert (result.removed, [match.id for match in result.uncertain]) == (ids[:-1], [uncertain_id])
    assert purge(path, target="Mara Voss", remove=uncertain_id).verdict == "clear"
    assert scan(path, target="Mara Voss").verdict == "clear"
