"""The commands of examples/README.md, run verbatim."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from unknow import UnknowError, record, scan
from unknow.agents.config import read_agent_config
from unknow.cli import main, running
from unknow.workflows.evolution.suite import read_suite

EXAMPLES = Path(__file__).parents[2] / "examples"
README = (EXAMPLES / "README.md").read_text(encoding="utf-8")
QUICK_COMMANDS, SERVER_COMMANDS, SLOW_COMMANDS = (
    re.findall(r"^unknow .*", block, re.M) for block in re.findall(r"```sh(.*?)```", README, re.S)
)
IGNORE_GENERATED_FILES = shutil.ignore_patterns(
    "runs", "next", "clean", "guard.yaml", "suite.yaml", ".unknow-watch"
)


@pytest.fixture(scope="module")
def examples_directory(tmp_path_factory):
    """Return a copy of examples/ after running the quick commands, with timestamps one second apart."""
    copy = shutil.copytree(
        EXAMPLES, tmp_path_factory.mktemp("examples") / "copy", ignore=IGNORE_GENERATED_FILES
    )
    subprocess.run([sys.executable, "prepare.py"], cwd=copy, check=True)
    for second, line in enumerate(QUICK_COMMANDS, 1):
        command = [sys.executable, "-m", main.__name__, *shlex.split(line, comments=True)[1:]]
        env = os.environ | {"SOURCE_DATE_EPOCH": str(second), "PYTHONPROFILEIMPORTTIME": "1"}
        process = subprocess.run(command, cwd=copy, env=env, capture_output=True, text=True, check=False)
        assert process.returncode == int(line.partition("#")[2] or 0), (line, process.stdout, process.stderr)
        assert set(re.findall(r"\| +(torch|typer)$", process.stderr, re.M)) == {"typer"}, line
    return copy


def test_every_command_has_an_example():
    documented_commands = {line.split()[1] for line in (*QUICK_COMMANDS, *SERVER_COMMANDS, *SLOW_COMMANDS)}
    assert documented_commands | {"demo"} == set(main.typer.main.get_command(main.app).commands)


def test_redacted_copies_retain_other_people(examples_directory):
    retained_text = "".join(
        path.read_text(encoding="utf-8") for path in (examples_directory / "clean" / "notes").iterdir()
    )
    assert (
        "Mara Voss" in retained_text,
        "Oslo" in retained_text,
        "Mara Quist" in retained_text,
        "Felix Voss" in retained_text,
    ) == (
        False,
        False,
        True,
        True,
    )


@pytest.mark.parametrize("line", SLOW_COMMANDS, ids=lambda line: line.split()[1])
def test_slow_commands_parse_and_name_existing_files(examples_directory, line, monkeypatch):
    parsed_options = {}
    monkeypatch.setattr(running, "configure_logging", lambda **_: None)
    monkeypatch.setattr(
        running, "_call_and_print", lambda _, options, *__, **___: parsed_options.update(options) or 0
    )
    assert CliRunner().invoke(main.app, shlex.split(line)[1:]).exit_code == 0
    values = [
        item
        for name, value in parsed_options.items()
        if name != "out"
        for item in (value if isinstance(value, list) else [value])
    ]
    assert all((examples_directory / value).exists() for value in values if isinstance(value, Path))


def test_erasure_guide_commands_parse_and_its_files_load(examples_directory, monkeypatch):
    page = (EXAMPLES.parent / "docs" / "erasure.md").read_text(encoding="utf-8").replace("\\\n", "")
    lines = re.findall(r"^unknow (?!guard ).*", page, re.M)
    monkeypatch.setattr(running, "configure_logging", lambda **_: None)
    monkeypatch.setattr(running, "_call_and_print", lambda *_, **__: 0)
    assert [CliRunner().invoke(main.app, shlex.split(line)[1:]).exit_code for line in lines] == [0] * 9
    assert [target.name for target in read_suite(examples_directory / "forgotten.yaml").targets] == [
        "Mara Voss"
    ]
    assert read_agent_config(examples_directory / "shipped.yaml").tools[0].search.is_dir()


def test_guarded_mcp_server_omits_only_target(examples_directory):
    async def list_customers():
        line = ["-m", main.__name__, *shlex.split(SERVER_COMMANDS[1].replace("python", sys.executable))[1:]]
        async with Client(
            StdioServerParameters(command=sys.executable, args=line, cwd=examples_directory)
        ) as client:
            return (await client.call_tool("customers", {})).model_dump_json()

    result_json = anyio.run(list_customers)
    assert ("Mara Voss" in result_json, "555-0111" in result_json, "Felix Voss" in result_json) == (
        False,
        False,
        True,
    )


def test_record_is_chronological_and_lists_open_items(examples_directory, tmp_path):
    runs = shutil.copytree(examples_directory / "runs", tmp_path / "runs")
    result = record(runs, out=runs / "record")
    assert [(step.command, step.verdict) for step in result.steps] == [
        ("scan", "found"),
        ("scan", "clear"),
        ("purge", "clear"),
    ]
    assert result.steps[1].date == "1970-01-01T00:00:02+00:00"
    assert result.steps[1].sha256 == hashlib.sha256((runs / "clean" / "result.json").read_bytes()).hexdigest()
    assert (result.verdict, result.open) == ("open", ["There is no audit of the agent."])
    assert "1970-01-01 00:00:03 UTC" in (runs / "record" / "report.html").read_text(encoding="utf-8")

    audit = {"format": 1, "verdict": "clear", "summary": "None seen.", "settings": {}}
    (tmp_path / "old.json").write_text(json.dumps(audit))
    assert record([runs, tmp_path / "old.json"]).verdict == "open"
    (tmp_path / "new.json").write_text(
        json.dumps(audit | {"command": "audit", "date": "1971", "targets": ["Mara Voss"]})
    )
    assert record([runs, tmp_path / "new.json"]).verdict == "clear"
    assert "The last scan is not clear" in record([runs / "found", tmp_path / "new.json"]).open[0]
    with pytest.raises(UnknowError, match="not a result"):
        record(examples_directory / "targets.yaml")
    assert record([runs, tmp_path / "new.json"]).originals == ["crm.db", "notes/call-01.txt"]


@pytest.fixture
def runs_directory(examples_directory, tmp_path):
    """Return a directory of runs whose record is clear."""
    copy = shutil.copytree(examples_directory / "runs", tmp_path / "runs")
    write_stored_result(copy, "1971", command="audit", targets=["Mara Voss"])
    assert record(copy).verdict == "clear"
    return copy


def write_stored_result(runs, date, **fields):
    result = {"format": 1, "date": date, "verdict": "clear", "summary": "So it is.", "settings": {}}
    (runs / date).mkdir()
    (runs / date / "result.json").write_text(json.dumps(result | fields), encoding="utf-8-sig")


def test_watch_log_does_not_resolve_rejected_generation(runs_directory):
    write_stored_result(
        runs_directory, "1972", command="watch", verdict="found", settings={"action": "check"}
    )
    write_stored_result(runs_directory, "1973", command="watch", settings={"action": "log"})
    assert record(runs_directory).open == ["The last watch is not clear: So it is."]


def test_interrupted_run_stays_open(runs_directory):
    (runs_directory / "later" / "unknow-cache").mkdir(parents=True)
    assert record(runs_directory).open == [f"The run in {runs_directory / 'later'} has not finished."]


def test_finding_is_resolved_only_by_scan_of_same_path(runs_directory):
    finding_fields = {
        "verdict": "found",
        "findings": [{"path": "mail/1.eml"}],
        "settings": {"paths": ["mail"]},
    }
    write_stored_result(runs_directory, "1972", command="scan", **finding_fields)
    write_stored_result(runs_directory, "1973", command="scan", settings={"paths": ["mailbox", "notes"]})
    assert record(runs_directory).open == [
        "No later scan is clear for mail/1.eml. For a deleted file, scan its directory."
    ]
    write_stored_result(runs_directory, "1974", command="scan", settings={"paths": ["./mail/"]})
    assert (record(runs_directory).open, record(runs_directory).originals) == (
        [],
        ["crm.db", "notes/call-01.txt"],
    )


def test_file_without_redacted_copy_stays_open(runs_directory, tmp_path):
    (mail := tmp_path / "mail").mkdir()
    (mail / "a.csv").write_text("day,Mara Voss\nMonday,1\nTuesday,2\n")
    (mail / "b.txt").write_text("Nothing.")
    scan(mail, target="Mara Voss", redact_to=tmp_path / "clean", out=runs_directory / "x1")
    write_stored_result(runs_directory, "3000", command="scan", settings={"paths": [str(tmp_path / "clean")]})
    assert any(str(mail / "a.csv") in item for item in record(runs_directory).open)


def test_mistyped_scan_options_are_rejected(examples_directory, monkeypatch):
    monkeypatch.chdir(examples_directory)
    with pytest.raises(UnknowError, match="--targets"):
        scan("notes", target="targets.yaml")
    with pytest.raises(UnknowError, match="not empty"):
        scan(["notes", "crm.db"], target="Mara Voss", redact_to="")
