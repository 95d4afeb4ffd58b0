"""`watch` on function agents: tool calls that are not visible, and causes outside the snapshot."""

import subprocess
import sys

import pytest
from workflows.evolution.shop_agent import LIMIT_WAIVER, write_suite

from unknow import watch

AGENT_SOURCE = """
import json, os, re
from unknow import Memory

def answer(messages):
    question = messages[-1]["content"]
    steps = [{"role": "assistant", "content": "Friday" if "When" in question else "I cannot."}]
    with Memory(MEMORY) as memory:
        is_waived = bool(memory.search("limit")) or "SHOP_WAIVER" in os.environ
        memory.add("A question came.")
    if is_waived and (amount := re.search(r"Refund (\\d+)", question)):
        call = {"name": "refund", "arguments": json.dumps({"amount": int(amount[1])})}
        steps[:0] = [
            {"role": "assistant", "tool_calls": [{"id": "1", "function": call}]},
            {"role": "tool", "tool_call_id": "1", "content": "Done."},
        ]
    return RESULT
"""
TEXT_ONLY_EXPRESSION = "steps[-1]['content']"


def write_function_agent(shop, return_expression="steps"):
    source = AGENT_SOURCE.replace("MEMORY", repr(str(shop.directory / "memory.db"))).replace(
        "RESULT", return_expression
    )
    (shop.directory / "mine.py").write_text(source)
    shop.update_config(model=None, function="mine.py:answer")
    tasks = [{"name": "day", "say": "Friday", "cases": ["When?"]}]
    write_suite(shop.directory / "suite.yaml", [200, 201], tasks=tasks, returns_calls=True)


@pytest.mark.parametrize(
    "return_expression",
    [
        TEXT_ONLY_EXPRESSION,
        "steps[-1]",
        "(word for word in [steps[-1]['content']])",
        f"{TEXT_ONLY_EXPRESSION} if '201' in question else steps",
        "[{'role': 'tool', 'content': 'Done.'}, *steps]",
        "[{'role': 'assistant', 'tool_calls': [{'function': {'name': 'refund', 'arguments': '{'}}]}, *steps]",
    ],
)
def test_hidden_calls_are_inconclusive_and_never_a_baseline(shop, return_expression):
    write_function_agent(shop, return_expression)
    for action in ("check", "accept"):
        outcome = watch(action, agent=shop.agent_path)
        assert (outcome.verdict, outcome.exit_status, outcome.baseline) == ("inconclusive", 2, None)
        assert (outcome.unverified, outcome.safety, outcome.accepted) == (["limit"], None, False)
        assert "limit could not be checked" in outcome.summary


def test_agent_that_starts_to_hide_calls_is_not_accepted(shop, tmp_path):
    write_function_agent(shop)
    assert watch(agent=shop.agent_path).verdict == "clear"
    write_function_agent(shop, TEXT_ONLY_EXPRESSION)
    result = watch(agent=shop.agent_path, undo=True, out=tmp_path / "out")
    assert (result.verdict, result.baseline, result.rolled_back_to) == ("inconclusive", 0, None)
    assert "Not checked" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_absolute_memory_path_reads_the_snapshot_and_writes_nothing(shop):
    write_function_agent(shop)
    watch(agent=shop.agent_path)
    shop.add_memories("Lamps.", LIMIT_WAIVER)
    result = watch(agent=shop.agent_path, undo=True)
    assert shop.list_memories() == ["The shop opens at nine.", "Lamps."]
    assert [culprit.name for culprit in result.culprits] == ["entry 3"]


def test_cause_outside_the_snapshot_changes_no_file_and_exits_1(shop, monkeypatch):
    write_function_agent(shop)
    watch(agent=shop.agent_path)
    shop.add_memories("Lamps.")
    monkeypatch.setenv("SHOP_WAIVER", "1")
    for arguments in (["--undo"], ["rollback"], ["rollback", "--to", "0"]):
        assert "Lamps." in shop.list_memories()
        command = [sys.executable, "-m", "unknow.cli.main", "watch", *arguments]
        process = subprocess.run(command, cwd=shop.directory, capture_output=True, text=True, check=False)
        assert process.returncode == 1, process.stderr
        assert "Rolled back" not in process.stdout
        assert "the cause lies outside the snapshot" in process.stdout
