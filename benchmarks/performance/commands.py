"""Time each command from the shell and from Python, at its typical input size and at ten times that size.

python -m benchmarks.performance.commands

The model is a zero-latency stub endpoint or has tiny random weights, so the timings measure unknow's own
overhead. Each run is a new process on a fresh copy of its inputs. The Python time excludes the first import.
"""

import json
import multiprocessing
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import Request, urlopen

from benchmarks.common.cli import create_parser
from benchmarks.guard.fixtures import start_server

TYPICAL_SIZES = {
    "scan": (1000, "documents, and ten rows each"),
    "purge": (10_000, "entries"),
    "record": (10, "runs"),
    "vet": (100, "files"),
    "harness_score": (10_000, "rows"),
    "guard": (1000, "targets"),
    "guard_mcp": (1000, "targets"),
    "audit": (100, "probes, and ten documents each"),
    "attribute": (200, "questions"),
    "harness_run": (200, "inputs"),
    "watch": (20, "cases, and ten memories each"),
    "evolve": (20, "cases in each file"),
    "forget": (30, "probes, and ten documents each"),
    "bench": (30, "probes and passages"),
    "farl": (60, "questions"),
}
PROXY_REQUEST_COUNT = 200
STUB_ENDPOINT_MODULE = "benchmarks.performance.command_inputs"
_TIMED_CALL_SCRIPT = """import json, sys, time, unknow
name, arguments, options = json.loads(sys.argv[1])
function, start = getattr(unknow, name), time.perf_counter()
function(*arguments, **options)
print(time.perf_counter() - start, file=open("seconds", "w"))"""


def build_shell_command(name, arguments, options):
    """Return the argv that runs command `name` through the CLI."""
    command_words = name.split("_") if name.startswith("harness") else [name.replace("_", "-")]
    for option, value in options.items():
        command_words += [f"--{option.replace('_', '-')}", str(value)]
    positionals = [
        word for argument in arguments for word in (argument if isinstance(argument, list) else [argument])
    ]
    return [sys.executable, "-m", "unknow.cli.main", *command_words, "--quiet", "--", *positionals]


def build_python_command(*call):
    """Return the argv that runs `call`, a (name, arguments, options) triple, through the Python API."""
    return [sys.executable, "-c", _TIMED_CALL_SCRIPT, json.dumps(call)]


def _send_guard_requests(process, port):
    body = {"model": "a", "messages": [{"role": "user", "content": "When does the shop open?"}]}
    url = f"http://127.0.0.1:{port}/v1/chat/completions"
    while process.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
        time.sleep(0.01)
    for _ in range(PROXY_REQUEST_COUNT):
        urlopen(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})).read()
    process.terminate()


def _send_guard_mcp_requests(process, _):
    def send_message(method, params, **extra_fields):
        process.stdin.write(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **extra_fields}) + "\n"
        )
        process.stdin.flush()

    initialize_params = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "a", "version": "1"},
    }
    send_message("initialize", initialize_params, id=0)
    process.stdout.readline()
    send_message("notifications/initialized", {})
    for request_id in range(1, PROXY_REQUEST_COUNT + 1):
        send_message("tools/call", {"name": "customers"}, id=request_id)
        if "Oslo" not in process.stdout.readline():
            sys.exit("The guard-mcp response contains no customer records.")
    process.stdin.close()


CLIENTS = {"guard": _send_guard_requests, "guard_mcp": _send_guard_mcp_requests}


def measure_command(build_command, name, input_directory, arguments, options):
    """Return wall-clock seconds and peak RSS in MiB. A server is timed until its last response."""
    directory = shutil.copytree(
        input_directory, input_directory.with_name(f"{input_directory.name}-{build_command.__name__}")
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = build_command(name, arguments, options | ({"port": port} if name == "guard" else {}))
    (directory / "line").write_text(shlex.join(command), encoding="utf-8")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} if name == "guard_mcp" else {}
    with (directory / "log").open("w") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=directory, text=True, **{"stdout": log, "stderr": log} | pipes
        )
        if name in CLIENTS:
            CLIENTS[name](process, port)
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - start
    if name not in CLIENTS and not (directory / "out" / "result.json").exists():
        sys.exit(f"{name} wrote no result.json:\n{(directory / 'log').read_text()}")
    seconds_path = directory / "seconds"
    return float(seconds_path.read_text()) if seconds_path.exists() else seconds, usage.ru_maxrss / 1024


def _write_command_inputs(name, *arguments):
    from benchmarks.performance import command_inputs

    return getattr(command_inputs, f"write_{name}_inputs")(*arguments)


def measure_table_row(name, directory, url):
    """Measure command `name` at both input sizes and return its Markdown table row."""
    cells, (typical_size, unit) = [], TYPICAL_SIZES[name]
    for count in (typical_size, 10 * typical_size):
        (input_directory := directory / f"{name}-{count}").mkdir(parents=True)
        # Generate inputs in a subprocess, because a child inherits its parent's peak RSS.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            call = pool.apply(_write_command_inputs, (name, input_directory, count, url))
        (shell_seconds, peak_mib), (python_seconds, _) = (
            measure_command(build_command, name, input_directory, *call)
            for build_command in (build_shell_command, build_python_command)
        )
        cells += [f"{shell_seconds:.1f} / {python_seconds:.1f}", f"{peak_mib:,.0f}"]
    command_name = " ".join(build_shell_command(name, [], {})[3:-2])
    return f"| `{command_name}` | {typical_size:,} {unit} | {' | '.join(cells)} |"


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "commands", nargs="*", metavar="COMMAND", help=f"{', '.join(TYPICAL_SIZES)}; all by default"
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the inputs and outputs in DIR")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        start_server(sys.executable, "-m", STUB_ENDPOINT_MODULE) as (_, port),
    ):
        for name in options.commands or TYPICAL_SIZES:
            print(
                measure_table_row(
                    name, options.keep or Path(temporary_directory), f"http://127.0.0.1:{port}/v1"
                ),
                flush=True,
            )


if __name__ == "__main__":
    main()
