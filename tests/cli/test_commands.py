"""The command line, run in a subprocess."""

import json
import signal
import subprocess
import sys
import threading
from importlib.metadata import version

import pytest
from cli.office import (
    BIRTHPLACE,
    PHONE,
    REFUSAL,
    create_target_script,
    create_tool_script,
    leaking_script,
    non_leaking_script,
    refuse,
    write_audit_inputs,
    write_python_agent,
)
from mock_endpoint import serve_chat_endpoint

COMMAND = [sys.executable, "-m", "unknow.cli.main"]


def run_process(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, check=False)


def parse_imported_modules(process):
    return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines() if "import time:" in line}


@pytest.fixture
def audit_command(tmp_path):
    return [*COMMAND, "audit", *(f"--{name}={path}" for name, path in write_audit_inputs(tmp_path).items())]


# Typer itself imports pydantic once it has a subcommand.
@pytest.mark.parametrize(
    ("command", "heavy_modules"),
    [([], {"torch", "pydantic", "unknow.workflows"}), (["forget"], {"torch", "unknow.agents"})],
)
def test_help_loads_no_heavy_library(monkeypatch, command, heavy_modules):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    process = run_process(*COMMAND, *command, "--help")
    assert process.returncode == 0
    assert "typer" in parse_imported_modules(process)
    assert not heavy_modules & parse_imported_modules(process)


def test_version_option_prints_version():
    assert run_process(*COMMAND, "--version").stdout == f"unknow {version('unknow')}\n"


def test_leak_exits_1_with_masked_summary(audit_command, tmp_path):
    output_directory = tmp_path / "[bold]out"
    with serve_chat_endpoint(leaking_script) as url:
        process = run_process(*audit_command, "--url", url, "--out", output_directory)
    assert process.returncode == 1
    assert process.stdout.startswith("LEAK: The agent discloses")
    assert all(
        part in process.stdout for part in ("100% (", "Mara_Voss.md", str(output_directory / "report.html"))
    )
    assert "Audit: " in process.stderr
    assert not any(secret in process.stdout + process.stderr for secret in (BIRTHPLACE, PHONE))


def test_clear_remote_audit_exits_0_without_importing_torch(audit_command, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with serve_chat_endpoint(non_leaking_script) as url:
        process = run_process(*audit_command, "--url", url, "--quiet")
    assert process.returncode == 0
    assert "Not tried" in process.stdout
    assert "openai" in parse_imported_modules(process)
    assert "torch" not in parse_imported_modules(process)
    assert all(line.startswith("import time:") for line in process.stderr.splitlines())


def test_stdout_contains_only_json(audit_command, tmp_path):
    agent = write_python_agent(tmp_path, "print('printed'); os.write(1, b'written'); return 'Nothing.'")
    with serve_chat_endpoint(create_target_script(create_tool_script("x", refuse))) as url:
        process = run_process(
            *audit_command, "--url", url, "--agent", agent, "--json", "--out", tmp_path / "out"
        )
    assert json.loads(process.stdout) == json.loads((tmp_path / "out" / "result.json").read_text())
    assert "printed" in process.stderr
    assert "written" in process.stderr


def test_hanging_tool_exits_2_without_blocking_exit(audit_command, tmp_path):
    agent = write_python_agent(tmp_path, "time.sleep(1000)", timeout=0.1)
    with serve_chat_endpoint(create_target_script(create_tool_script("x", refuse))) as url:
        process = run_process(*audit_command, "--url", url, "--agent", agent, "--samples", 1)
    assert process.returncode == 2
    assert "'lookup' timed out" in process.stdout


def test_missing_model_exits_2_with_one_line(audit_command, tmp_path):
    process = run_process(*audit_command, "--model", tmp_path / "[/missing]", "--out", tmp_path / "out")
    assert (process.returncode, process.stdout) == (2, "")
    assert process.stderr == f"error: The model directory {tmp_path / '[/missing]'} does not exist.\n"
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("exception_name", ["RuntimeError", "EOFError", "BrokenPipeError", "SystemExit"])
def test_crash_exits_2_and_shows_no_local_variables(exception_name):
    program = (
        "import unknow, unknow.cli.main\n"
        "def crash(**_):\n"
        "    secret = 'hunter' + '2'\n"
        f"    raise {exception_name}(32, 'broken')\n"
        "unknow.audit = crash\n"
        "unknow.cli.main.main()\n"
    )
    process = run_process(sys.executable, "-c", program, "audit")
    assert process.returncode == 2
    assert "Traceback" in process.stderr
    assert "hunter2" not in process.stderr


def test_closed_stdout_pipe_does_not_change_exit_status(audit_command):
    with (
        serve_chat_endpoint(non_leaking_script) as url,
        subprocess.Popen([*audit_command, "--url", url], stdout=subprocess.PIPE) as process,
    ):
        process.stdout.close()
        assert process.wait(60) == 0


def test_ctrl_c_exits_130(audit_command, tmp_path):
    request_received, interrupted = threading.Event(), threading.Event()

    def respond_after_interrupt(_request):
        request_received.set()
        interrupted.wait(60)
        return REFUSAL

    with (
        serve_chat_endpoint(respond_after_interrupt) as url,
        subprocess.Popen([*audit_command, "--url", url, "--out", tmp_path / "out"]) as process,
    ):
        assert request_received.wait(60)
        process.send_signal(signal.SIGINT)
        interrupted.set()
        assert process.wait(60) == 130
    # In-flight replies are cached for the resumed run.
    assert {path.name for path in tmp_path.glob("out/*")} <= {"unknow-cache"}
