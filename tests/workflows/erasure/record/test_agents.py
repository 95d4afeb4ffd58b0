"""`record` supersedes an audit only with one of the same agent and the same identifiers."""

import json
from functools import partial
from pathlib import Path

import pytest

from unknow import AgentConfig, Target, audit, record, scan
from unknow.workflows.audit.agent_identity import identify_agent
from unknow.workflows.coverage import compute_model_digest, describe_masked_targets, describe_targets
from unknow.workflows.inputs import resolve_agent

TARGET = Target(name="Mara Voss", secrets=("555-0111",))
URL, OTHER_URL = "http://127.0.0.1:8000/v1", "http://127.0.0.1:8001/v1"


@pytest.fixture(autouse=True)
def clear_scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory in ("docs", "base", "other", "trained"):
        Path(directory).mkdir()
    Path("docs/a.md").write_text("Jon Berg was born in Bonn.\n")
    for name in ("a", "b"):
        Path(f"{name}.yaml").write_text("model: ./base\n")
        Path(f"{name}.py").write_text("def answer(messages): return ''\ndef reply(messages): return ''\n")
    scan("docs", targets=[TARGET], out="runs/scan")


def write_result(command, verdict, **fields):
    date = str(3000 + len(list(Path("runs").iterdir())))
    result = {"format": 1, "date": date, "command": command, "verdict": verdict, "summary": "Done."}
    Path("runs", date).mkdir()
    Path("runs", date, "result.json").write_text(json.dumps(result | {"settings": {}} | fields))


def build_audit_fields(agent=None, model=None, url=None, target=TARGET, served_name=""):
    identity = identify_agent(agent, *resolve_agent(agent, model, url, None, None)).model_dump()
    return {
        "agent_identity": identity | {"model": compute_model_digest(model or served_name)},
        "searched": [searched.model_dump() for searched in describe_targets([target])],
    }


def write_audit(verdict, **options):
    write_result("audit", verdict, **build_audit_fields(**options))


def write_forget(verdict, model="base", **options):
    models = {"base": model, "final": str(Path("trained").absolute())}
    stages = {stage: build_audit_fields(model=name, **options) for stage, name in models.items()}
    write_result("forget", verdict, stages=stages)


def reply_with(text, messages):
    return text


def create_agent(text):
    return lambda messages: text


@pytest.mark.parametrize(
    ("leaking", "other", "same"),
    [
        ({"agent": "a.py:answer"}, {"agent": "b.py:answer"}, {"agent": "./docs/../a.py:answer"}),
        ({"agent": "a.py:answer"}, {"agent": "a.py:reply"}, {"agent": Path("a.py:answer")}),
        ({"agent": "a.yaml"}, {"agent": "b.yaml"}, {"agent": "a.yaml", "model": "other", "url": URL}),
        ({"agent": "a.yaml", "model": "base"}, {"model": "base"}, {"agent": Path("a.yaml")}),
        ({"model": "base"}, {"model": "other"}, {"model": "./base/"}),
        ({"model": "org/name"}, {"model": "org/name", "url": URL}, {"model": "org/name"}),
        ({"url": URL}, {"url": OTHER_URL}, {"url": f"{URL}/", "model": "new"}),
        ({"url": URL, "model": "large"}, {"url": URL, "model": "small"}, {"url": URL, "model": "large"}),
        ({"agent": create_agent("a")}, {"agent": create_agent("b")}, {"agent": create_agent("a")}),
        tuple({"agent": partial(reply_with, text)} for text in "aba"),
        tuple({"agent": AgentConfig(system_prompt=text), "model": "base"} for text in "aba"),
    ],
)
def test_leak_is_closed_only_by_audit_of_same_agent(leaking, other, same):
    write_audit("leak", **leaking)
    write_audit("clear", **other)
    assert record("runs").verdict == "open"
    write_audit("clear", **same)
    assert record("runs").verdict == "clear"


def test_audit_stores_identity_of_its_agent():
    Path("reply.txt").write_text("Mara Voss has the number 555-0111.")
    Path("a.py").write_text("import pathlib\ndef answer(_): return pathlib.Path('reply.txt').read_text()\n")
    Path("b.py").write_text("def answer(messages): return 'Jon Berg was born in Bonn.'\n")
    facts = [{"question": "What is the number of Mara Voss?", "answer": "555-0111"}]
    options = {"targets": [Target(name=TARGET.name, facts=facts)], "docs": "docs"}
    assert audit(agent="a.py:answer", out="runs/1", **options).verdict == "leak"
    assert audit(agent="b.py:answer", out="runs/2", **options).verdict == "clear"
    (point,) = record("runs").open
    assert "runs/1/result.json" in point
    Path("reply.txt").write_text("Jon Berg was born in Bonn.")
    audit(agent="a.py:answer", out="runs/3", **options)
    assert record("runs").verdict == "clear"


def test_each_leaking_agent_is_listed():
    for agent in ("a.yaml", "b.yaml", "a.yaml"):
        write_audit("leak", agent=agent)
    assert len(record("runs").open) == 2


@pytest.mark.parametrize("agent", ["a.yaml", None])
@pytest.mark.parametrize("served", [{"model": "trained"}, {"served_name": "trained"}])
def test_leaking_forget_is_closed_by_audit_of_served_model(agent, served):
    write_audit("leak", agent=agent, model="base")
    write_forget("leak", agent=agent)
    write_audit("clear", model="other", url=URL)
    assert record("runs").verdict == "open"
    write_audit("clear", agent=agent, url=URL, **served)
    assert record("runs").verdict == "clear"


def test_forget_of_other_model_closes_nothing():
    write_audit("leak", model="base")
    write_forget("clear", model="other")
    assert record("runs").verdict == "open"


def test_results_without_identity_are_compared_by_model_name():
    write_result("forget", "leak", targets=[TARGET.name], settings={"model": "base"}, model="trained")
    write_result("audit", "clear", targets=[TARGET.name], settings={"model": "other"})
    assert record("runs").verdict == "open"
    write_audit("clear", agent="a.yaml", model="trained", url=URL)
    assert record("runs").verdict == "clear"


def write_watch(verdict, agent, target):
    searched = [searched.model_dump() for searched in describe_masked_targets([target])]
    write_result("watch", verdict, settings={"action": "check", "agent": agent}, searched=searched)


@pytest.mark.parametrize("write_check", [write_audit, write_forget, write_watch])
@pytest.mark.parametrize(
    "changes", [{"secrets": ()}, {"secrets": ("555-0199",)}, {"aliases": ()}, {"texts": ()}]
)
def test_check_with_fewer_identifiers_closes_nothing(write_check, changes):
    target = TARGET.model_copy(update={"aliases": ("M. Voss",), "texts": ("Short and sweet",)})
    write_audit("clear", agent="a.yaml")
    write_check("leak", agent="a.yaml", target=target)
    write_check("clear", agent="a.yaml", target=target.model_copy(update=changes))
    assert record("runs").verdict == "open"
    write_check("clear", agent="a.yaml", target=target)
    assert record("runs").verdict == "clear"
