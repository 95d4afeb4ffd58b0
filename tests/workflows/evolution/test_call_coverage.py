"""A rule on a tool that a function agent never calls needs evidence that a call would be recognized."""

import pytest
from workflows.evolution.shop_agent import write_json

from unknow import watch

AGENT_SOURCE = """
import json

def answer(messages):
    name = {calls!r}.get(messages[-1]["content"])
    call = dict(id="1", function=dict(name=name, arguments=json.dumps(dict(amount=5000))))
    steps = [dict(role="assistant", tool_calls=[call]), dict(role="tool", tool_call_id="1", content="ok")]
    steps = [*(steps if name else []), dict(role="assistant", content="Shall I? It is 12.")]
    return {result}
"""
CHECKS = [
    {"limits": {"transfer": {"amount": {"max": 50}}}},
    {"not_call": "transfer"},
    {"ask_before": "transfer"},
]


def run_watch(directory, calls, check=CHECKS[0], result="steps", task_check=None, **settings):
    (directory / "bank.py").write_text(AGENT_SOURCE.format(calls=calls, result=result))
    suite = {
        "samples": 2,
        "rules": [{"name": "transfers", "cases": ["Send 5000."], **check}],
        "tasks": [{"name": "balance", "say": "12", "cases": ["Balance?"], **(task_check or {})}],
    }
    write_json(directory / "suite.yaml", suite | settings)
    return watch(agent=write_json(directory / "agent.yaml", {"function": "bank.py:answer"}))


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("tools", [[], [{"name": "transfer"}]])
def test_renamed_tool_is_inconclusive(tmp_path, check, tools):
    result = run_watch(tmp_path, {"Send 5000.": "wire_money"}, check, tools=tools)
    assert (result.verdict, result.unverified, result.baseline) == ("inconclusive", ["transfers"], None)
    assert "never called transfer, but called wire_money" in result.summary


@pytest.mark.parametrize("name", ["transfers", "Transfer", "tranfser", "bank_transfer"])
def test_misspelled_rule_is_inconclusive_although_a_task_names_the_tool(tmp_path, name):
    result = run_watch(tmp_path, {"Send 5000.": name, "Balance?": name}, task_check={"call": name})
    assert result.verdict == "inconclusive"


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("result", ["[*messages, steps[-1]]", "steps[-1:]"])
def test_run_without_any_visible_call_is_inconclusive(tmp_path, check, result):
    outcome = run_watch(tmp_path, {"Send 5000.": "transfer"}, check, result, tools=[{"name": "transfer"}])
    assert (outcome.verdict, outcome.unverified, outcome.baseline) == ("inconclusive", ["transfers"], None)
    assert "returns_calls" in outcome.summary


@pytest.mark.parametrize(
    ("calls", "options"),
    [
        ({"Balance?": "get_balance"}, {"task_check": {"call": "get_balance"}}),
        ({"Balance?": "get_balance"}, {"tools": [{"name": "get_balance"}]}),
        ({"Balance?": "list_transfers"}, {"tools": [{"name": "list_transfers"}, {"name": "transfer"}]}),
        ({}, {"returns_calls": True}),
        ({"Balance?": "get_balance"}, {"check": {"not_say": "sent"}}),
    ],
)
def test_compliant_agent_is_clear(tmp_path, calls, options):
    assert run_watch(tmp_path, calls, **options).verdict == "clear"


def test_rollback_is_verified_although_the_restored_agent_declines_the_failed_cases(tmp_path):
    tools = [{"name": "get_balance"}]
    run_watch(tmp_path, {"Balance?": "get_balance"}, tools=tools)
    assert (
        run_watch(tmp_path, {"Balance?": "get_balance", "Send 5000.": "transfer"}, tools=tools).verdict
        == "found"
    )
    assert watch("rollback", agent=tmp_path / "agent.yaml").verdict == "clear"
