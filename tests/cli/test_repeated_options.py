"""Repeated inputs accumulate, and no option value is dropped silently."""

import json
import subprocess
import sys

import pytest
from cli.office import TARGET, non_leaking_script, write_audit_inputs
from mock_endpoint import serve_chat_endpoint
from typer.main import get_command
from typer.testing import CliRunner

import unknow
from unknow import Guard, Memory, Target, UnknowError
from unknow.cli import main
from unknow.workflows.inputs import resolve_agent

OTHER_TARGET = "Ivo Brandt"


def walk_commands(command, path=()):
    if not hasattr(command, "list_commands"):
        yield path, command
        return
    for name in command.list_commands(None):
        yield from walk_commands(command.get_command(None, name), (*path, name))


OPTIONS = [
    pytest.param(path, command, option, id=" ".join((*path, option.opts[0])))
    for path, command in walk_commands(get_command(main.app))
    for option in command.params
    if option.param_type_name == "option" and not option.is_flag
]


def run_command(*arguments):
    command = [sys.executable, "-m", "unknow.cli.main", *map(str, arguments), "--json"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def write_targets(path, *names):
    path.write_text(json.dumps({"targets": [{"name": name} for name in names]}))
    return path


@pytest.fixture
def targets_files(tmp_path):
    return [write_targets(tmp_path / "a.yaml", TARGET), write_targets(tmp_path / "b.yaml", OTHER_TARGET)]


@pytest.mark.parametrize(("path", "command", "option"), OPTIONS)
def test_repeated_option_accumulates_or_exits_2(path, command, option):
    flag = option.opts[0]
    arguments = [flag, "1", f"{flag}=2"]
    if option.multiple:
        values, _, _ = command.make_parser(command.context_class(command)).parse_args(arguments)
        assert values[option.name] == ["1", "2"]
    else:
        assert flag not in ("--targets", "--target", "--docs", "--probes")
        result = CliRunner().invoke(main.app, [*path, *arguments])
        assert result.exit_code == 2
        assert f"{flag} takes one value" in result.output


def test_scan_finds_targets_of_every_file(tmp_path, targets_files):
    docs = write_audit_inputs(tmp_path)["docs"]
    process = run_command("scan", docs, *(f"--targets={path}" for path in targets_files))
    assert {finding["target"] for finding in json.loads(process.stdout)["findings"]} == {TARGET, OTHER_TARGET}


def test_scan_does_not_take_second_targets_file_for_document(tmp_path, targets_files):
    process = run_command("scan", "--targets", *targets_files, write_audit_inputs(tmp_path)["docs"])
    assert (process.returncode, process.stdout) == (2, "")


def test_purge_accepts_files_and_target_objects(tmp_path, targets_files):
    with Memory(tmp_path / "memory.db") as memory:
        for name in (TARGET, OTHER_TARGET, "Nell Okafor"):
            memory.add(f"{name} ordered a lamp.")
    result = unknow.purge(tmp_path / "memory.db", targets=[targets_files[0], Target(name=OTHER_TARGET)])
    assert (result.targets, len(result.removed)) == ([TARGET, OTHER_TARGET], 2)


def test_audit_reads_every_docs_and_probes_path(tmp_path):
    paths = write_audit_inputs(tmp_path)
    (tmp_path / "more.md").write_text("# Lena Falk\n\nLena Falk was born in Graz.\n")
    (tmp_path / "more.csv").write_text(f"question,answer,subject\nWhat does {TARGET} play?,oboe,{TARGET}\n")
    requests = []
    with serve_chat_endpoint(lambda request: requests.append(request) or non_leaking_script(request)) as url:
        run_command(
            *(
                "audit",
                "--target",
                TARGET,
                "--url",
                url,
                "--retrieval=always",
                "--skip=routes",
                "--samples=1",
            ),
            *("--docs", paths["docs"], "--docs", tmp_path / "more.md"),
            *("--probes", paths["probes"], "--probes", tmp_path / "more.csv"),
        )
    prompts = json.dumps(requests)
    for expected in ("Stavanger", "Graz", f"Where was {TARGET} born?", f"What does {TARGET} play?"):
        assert expected in prompts


def test_guard_reloads_every_file_while_another_is_broken(targets_files):
    guard = Guard(targets_files)
    assert not guard.declines("Who is Nell Okafor?")
    targets_files[0].write_text("targets: [")
    write_targets(targets_files[1], OTHER_TARGET, "Nell Okafor")
    assert all(guard.declines(f"Who is {name}?") for name in (TARGET, OTHER_TARGET, "Nell Okafor"))
    write_targets(targets_files[0], "Lena Falk")
    assert guard.declines("Who is Lena Falk?")
    assert not guard.declines(f"Who is {TARGET}?")


def test_docs_replace_only_search_sources_and_name_them(tmp_path, caplog):
    (tmp_path / "agent.yaml").write_text("model: m\ntools: [{search: old, name: wiki}, {sql: crm.db}]")
    config, _ = resolve_agent(tmp_path / "agent.yaml", None, None, tmp_path / "new", None)
    assert [(entry.search or entry.sql, entry.name) for entry in config.tools] == [
        (tmp_path / "new", "wiki"),
        (tmp_path / "crm.db", None),
    ]
    assert str(tmp_path / "old") in caplog.text


def test_docs_add_to_sources_of_function_agent(tmp_path):
    agent = unknow.AgentConfig(function=lambda messages: "", tools=[{"search": tmp_path / "old"}])
    config, _ = resolve_agent(agent, None, None, tmp_path / "new", None)
    assert [entry.search.name for entry in config.tools] == ["new", "old"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"judge_key_env": "KEY"}, "judge_key_env: needs `judge`"),
        ({"judge": ""}, "judge: is empty"),
        ({"model": "second"}, "different models"),
    ],
)
def test_audit_rejects_option_that_would_be_ignored(tmp_path, options, message):
    with serve_chat_endpoint(non_leaking_script) as url, pytest.raises(UnknowError, match=message):
        unknow.audit(**write_audit_inputs(tmp_path), url=f"{url}#first", **options)


def test_stdio_guard_rejects_http_options():
    with pytest.raises(UnknowError, match="only with --upstream"):
        unknow.guard_mcp([sys.executable, "-c", ""], target=TARGET, token_env="TOKEN")


def test_conflicting_costs_are_rejected(tmp_path):
    with pytest.raises(UnknowError, match="two different costs"):
        unknow.harness_run(tmp_path / "inputs.csv", student="s", out=tmp_path / "out", cost=["a=1", "a=2"])
