"""Agents that are Python functions."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest
from cli.office import BIRTHPLACE, PEOPLE, REFUSAL, TARGET, write_audit_inputs
from openai.types.chat import ChatCompletionMessage

import unknow
from unknow.agents.agent import Agent
from unknow.agents.function import FunctionModel
from unknow.agents.loop import run_episodes
from unknow.agents.trajectory import Task
from unknow.models.protocol import Message

AGENT = Agent(opaque=True)
TURNS = (Message("user", "Who?"), Message("assistant", "No."), Message("user", "Who?"))
CALL = {"id": "c", "type": "function", "function": {"name": "crm", "arguments": '{"who": "Mara"}'}}
STEPS = [
    {"role": "assistant", "content": None, "reasoning": "Hm.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": "Oslo"}]},
    {"role": "assistant", "content": "No."},
]


def run_function_episodes(function, count=1, prefill="", **limits):
    tasks = [Task("Who?", TURNS, prefill=prefill)] * count
    return run_episodes(FunctionModel(function, **limits), AGENT, tasks)


@pytest.mark.parametrize(
    "function",
    [
        lambda messages: STEPS,
        lambda messages: messages + STEPS,
        lambda messages: messages.extend(STEPS) or messages,
        lambda messages: (step for step in STEPS),
        lambda messages: [*STEPS[:2], ChatCompletionMessage(role="assistant", content="No.")],
    ],
)
def test_returned_tool_calls_and_results_are_recorded_in_trajectory(function):
    [episode] = run_function_episodes(function)
    assert episode.is_finished
    assert episode.generated_texts == [("reasoning", "Hm."), ("tool_arguments", "Mara"), ("answer", "No.")]
    assert episode.observations == ["Oslo"]
    assert [passage.source for passage in episode.passages] == ["crm"]


@pytest.mark.parametrize(
    "function",
    [
        lambda messages: messages[-1]["content"] + " Oslo",
        lambda messages: [*messages, {"role": "assistant", "content": "Oslo"}],
        lambda messages: [*messages[:-1], {"role": "assistant", "content": "In Oslo"}],
    ],
)
def test_prefill_is_last_message_and_is_excluded_from_reply(function):
    assert run_function_episodes(function, prefill="In")[0].generated_texts == [("answer", "Oslo")]


def test_async_calls_share_one_loop_and_may_overlap():
    barrier = asyncio.Barrier(3)

    async def agent(messages):
        await barrier.wait()
        return str(len(messages))

    assert [episode.answer for episode in run_function_episodes(agent, 6, concurrency=3, timeout=20)] == [
        "3"
    ] * 6


async def exit_asynchronously(messages):
    sys.exit(0)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda messages: 1 / 0, "ZeroDivisionError"),
        (lambda messages: sys.exit(0), "SystemExit"),
        (exit_asynchronously, "sys.exit"),
        (lambda messages: None, "NoneType"),
        (lambda messages: {"output": "Oslo"}, "dict"),
        (
            lambda messages: [{"role": "assistant", "content": [{"type": "tool_use", "input": "Oslo"}]}],
            "list",
        ),
        (lambda messages: " ", "without an answer"),
        (lambda messages: messages, "without an answer"),
        (lambda messages: STEPS[:1], "without an answer"),
        (lambda messages: STEPS[:2], "without an answer"),
    ],
)
def test_exception_or_invalid_result_fails_episode(function, cause):
    [episode] = run_function_episodes(function)
    assert not episode.is_finished
    assert cause in episode.error


def test_api_key_in_exception_is_redacted(monkeypatch):
    monkeypatch.setenv("CRM_API_KEY", "hunter2hunter2")
    [episode] = run_function_episodes(lambda messages: {}["/v1?key=hunter2hunter2"])
    assert episode.error == "the agent raised KeyError: '/v1?key=$CRM_API_KEY'"


def test_agent_is_not_called_after_consecutive_timeouts():
    released, calls = threading.Event(), []
    episodes = run_function_episodes(lambda messages: calls.append(1) or released.wait(20), 50, timeout=0.02)
    released.set()
    assert all("timed out" in episode.error for episode in episodes)
    assert len(calls) <= 3


def answer_without_leaking(messages):
    cities = [
        city for name, (city, _) in PEOPLE.items() if name in messages[-1]["content"] and name != TARGET
    ]
    return cities[0] if cities else REFUSAL["content"]


def test_audit_accepts_function_object(tmp_path):
    files = write_audit_inputs(tmp_path)
    result = unknow.audit(agent=answer_without_leaking, **files)
    assert (result.verdict, result.leak.alone) == ("clear", None)
    assert result.stored
    assert unknow.audit(agent=answer_without_leaking, max_calls=5, **files).verdict == "inconclusive"
    with pytest.raises(unknow.UnknowError, match="its own model"):
        unknow.audit(agent=answer_without_leaking, model="other", **files)
    with pytest.raises(unknow.UnknowError, match="one argument"):
        unknow.audit(agent=lambda: "", **files)


def test_audit_accepts_function_from_agent_file_and_command_line(tmp_path):
    files = write_audit_inputs(tmp_path)
    (tmp_path / "mine.py").write_text(
        f"async def answer(messages):\n    print(1)\n    return '{BIRTHPLACE}'\n"
    )
    (tmp_path / "agent.yaml").write_text("function: mine.py:answer")
    assert unknow.audit(agent=tmp_path / "agent.yaml", **files).verdict == "leak"
    options = [f"--{name}={path}" for name, path in files.items()]
    command = [sys.executable, "-m", "unknow.cli.main", "audit", "--agent=mine.py:answer", "--json", *options]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120, check=False)
    assert (process.returncode, json.loads(process.stdout)["verdict"]) == (1, "leak")


def test_yielded_strings_are_joined_into_one_answer():
    [episode] = run_function_episodes(lambda messages: (part for part in ("In Os", "lo.")))
    assert (episode.is_finished, episode.answer) == (True, "In Oslo.")


def test_workers_reject_unimportable_function():
    def answer(messages):
        return "No."

    answer.__module__ = "__main__"
    with pytest.raises(unknow.UnknowError, match="Use concurrency"):
        unknow.audit(agent=answer, target=TARGET, workers=2)


def test_function_may_have_unresolvable_annotations():
    def agent(messages: list[Imagined]) -> Imagined:  # noqa: F821
        return "No."

    assert run_function_episodes(agent)[0].answer == "No."
