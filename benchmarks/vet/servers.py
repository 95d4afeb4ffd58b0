"""List the findings of `unknow vet` in published MCP servers, or compare its run time with Bandit's.

python -m benchmarks.vet.servers DIRECTORY

The wheels listed in benchmarks/vet/data/servers.txt are unpacked. They are never installed or run.
"""

import random
import resource
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from benchmarks.common.cli import create_parser
from benchmarks.vet.pairs import DATA_DIRECTORY, run_json_command

ROUNDS = 3
LOG_INJECTION_SAMPLE_SIZE = 10
TYPICAL_SERVER = "mcp_server_mssql"


def download_servers(directory):
    """Download the listed wheels and extract each into a subdirectory of `directory`."""
    with TemporaryDirectory() as wheel_directory:
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary", ":all:"]
        subprocess.run([*download, "-r", DATA_DIRECTORY / "servers.txt", "-d", wheel_directory], check=True)
        for wheel in Path(wheel_directory).iterdir():
            with ZipFile(wheel) as archive:
                archive.extractall(directory / "-".join(wheel.name.split("-")[:2]))


def count_python_lines(directory):
    """Return the total line count of the Python files under `directory`."""
    return sum(path.read_bytes().count(b"\n") for path in directory.rglob("*.py"))


def measure_cpu_seconds(*command):
    """Return the CPU time of `command`, which other load affects least. Both tools are single-threaded."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_json_command(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def build_commands(directory):
    """Return the `unknow vet` and Bandit commands for `directory`."""
    return ("unknow", "vet", directory, "--json"), ("bandit", "-q", "-r", directory, "-f", "json")


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "directory", type=Path, help="directory of unpacked servers, downloaded if it does not exist"
    )
    parser.add_argument("--speed", action="store_true", help="time both tools instead")
    options = parser.parse_args()
    if not options.directory.exists():
        download_servers(options.directory)
    servers = sorted(options.directory.iterdir())
    if options.speed:
        for directory in (
            next(s for s in servers if s.name.startswith(TYPICAL_SERVER)),
            max(servers, key=count_python_lines),
            options.directory,
        ):
            rounds = [
                [measure_cpu_seconds(*command) for command in build_commands(directory)]
                for _ in range(ROUNDS)
            ]
            vet_seconds, bandit_seconds = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{directory.name}, {count_python_lines(directory):,} lines: "
                f"vet {vet_seconds:.2f} s, Bandit {bandit_seconds:.2f} s"
            )
        return
    findings = []
    for server in servers:
        files = run_json_command(*build_commands(server)[0])["files"]
        server_findings = [
            (Path(f["path"]).relative_to(options.directory), x) for f in files for x in f["findings"]
        ]
        unread_count = sum(bool(file["reason"]) for file in files)
        cwes = dict(Counter(finding["cwe"] for _, finding in server_findings))
        print(
            f"{server.name}: {count_python_lines(server):,} lines, {len(files)} files, "
            f"{unread_count} unread, findings {cwes}"
        )
        findings += server_findings
    print(len(findings), "findings:", Counter(finding["cwe"] for _, finding in findings).most_common())
    sample = random.Random(0).sample(
        [pair for pair in findings if pair[1]["cwe"] == 117], LOG_INJECTION_SAMPLE_SIZE
    )
    sample += [pair for pair in findings if pair[1]["cwe"] != 117]
    for path, finding in sample:
        print(f"{path}:{finding['line']} CWE-{finding['cwe']} {finding['message']}")


if __name__ == "__main__":
    main()
