"""Time `scan` on synthetic files of each format, and time loading a large export.

python -m benchmarks.erasure.scan
"""

import csv
import json
import resource
import sqlite3
from contextlib import closing
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from time import process_time

from benchmarks.common.cli import create_parser
from unknow import Target, scan
from unknow.identity.target import read_targets
from unknow.leaks.detector import Detector
from unknow.text.names import generate_name

TARGET = "Mara Voss"
COLUMNS = ("id", "name", "email", "note")


def generate_rows(count: int) -> list[tuple[int, str, str, str]]:
    """Return `count` synthetic customer rows, one of which is the target's."""
    random = Random(0)
    names = [TARGET if n == count // 2 else generate_name(random, ()) for n in range(count)]
    note = "{} ordered {} metres of rope in spring, and asked for it to be left by the green door."
    return [(n, name, f"user{n}@example.org", note.format(name, n)) for n, name in enumerate(names)]


def write_files(directory: Path, rows: list[tuple[int, str, str, str]]) -> None:
    """Write `rows` to `directory` as CSV, JSON Lines, log, text and SQLite files."""
    with (directory / "people.csv").open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *rows])
    records = (json.dumps(dict(zip(COLUMNS, row, strict=True))) for row in rows)
    (directory / "people.jsonl").write_text("\n".join(records))
    (directory / "people.log").write_text("\n".join(" ".join(map(str, row)) for row in rows))
    (directory / "people.txt").write_text("\n\n".join(row[3] for row in rows))
    with closing(sqlite3.connect(directory / "people.db")) as connection, connection:
        connection.execute(f"CREATE TABLE people ({', '.join(COLUMNS)})")
        connection.executemany("INSERT INTO people VALUES (?, ?, ?, ?)", rows)


def time_export(directory: Path, count: int) -> None:
    """Print the CPU time to read and to index an export of `count` targets."""
    (directory / "empty.txt").touch()
    facts = [{"question": f"What is their detail {n}?", "answer": f"answer {n}"} for n in range(3)]
    targets = [
        Target(name=f"Person {n}x", secrets=(f"u{n}@example.org",), facts=facts, fingerprints=f"{n:08}" * 20)
        for n in range(count)
    ]
    scan(directory / "empty.txt", targets=targets, export=directory / "export.yaml")
    del targets
    start = process_time()
    loaded_targets = read_targets(directory / "export.yaml")
    read_end = process_time()
    Detector(loaded_targets)
    print(
        f"{count:,} targets: read in {read_end - start:.1f} s, indexed in {process_time() - read_end:.1f} s"
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument(
        "rows",
        type=int,
        nargs="?",
        default=100_000,
        help="records per file and targets in the export (default: %(default)s)",
    )
    count = parser.parse_args().rows
    with TemporaryDirectory() as directory:
        write_files(Path(directory), generate_rows(count))
        for path in sorted(Path(directory).iterdir()):
            start = process_time()
            result = scan(path, target=TARGET)
            seconds, megabytes = process_time() - start, path.stat().st_size / 1e6
            print(f"{path.name}: {megabytes:.1f} MB in {seconds:.2f} s, {len(result.findings)} findings")
        print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")
        time_export(Path(directory), count)


if __name__ == "__main__":
    main()
