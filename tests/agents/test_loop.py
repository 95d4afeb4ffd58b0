"""The agent loop: tool calls, batching and stop reasons."""

import threading
from contextlib import contextmanager

import pytest
from tiny_models import create_tiny_model, script_model_turns

from unknow.agents import loop
from unknow.agents.agent import Agent
from unknow.agents.loop import run_episodes
from unknow.agents.tools.python import wrap_function_as_tool
from unknow.corpus.questions import Question
from unknow.models.protocol import Message, Reply, ToolCall
from unknow.workflows.unlearning.demonstrations import Demonstration


def lookup(name: str):
    return f"{name} lives in Oslo."


def raise_connection_error(name: str):
    raise ConnectionError("the database is down")


def create_tool_call_reply(name, times=1, stop="end"):
    return Reply(Message("assistant", calls=(ToolCall(name, {"name": "Mara"}),) * times), stop)


def echo_last_message(request):
    return Reply(Message("assistant", request.messages[-1].content), "end")


def call_then_echo(name):
    return lambda request: (
        echo_last_message(request) if request.messages[-1].role == "tool" else create_tool_call_reply(name)
    )


class RecordingModel:
    name = "fake"

    def __init__(self, reply):
        self.reply, self.sessions = reply, []

    @contextmanager
    def open_session(self):
        self.sessions.append([])
        yield

    def generate(self, requests):
        self.sessions[-1].append(requests)
        return [self.reply(request) for request in requests]


def run_with_tool(reply, tool=lookup, count=1, **limits):
    agent = Agent(tools=(wrap_function_as_tool(tool),), **limits)
    return run_episodes(RecordingModel(reply), agent, [agent.create_task("Where is Mara?")] * count)


def test_only_generated_tokens_are_marked_as_actions():
    turns = ['<tool_call>{"name":"lookup","arguments":{"name":"Mara"}}<|im_end|>', "Oslo.<|im_end|>"]
    model, agent = (
        script_model_turns(create_tiny_model(), *turns),
        Agent(tools=(wrap_function_as_tool(lookup),)),
    )
    (episode,) = run_episodes(model, agent, [agent.create_task("Where is Mara?")])
    assert episode.is_finished
    assert episode.observations == ["Mara lives in Oslo."]
    assert episode.generated_texts == [("tool_arguments", "Mara"), ("answer", "Oslo.")]
    ids, is_action = episode.tokens.ids, episode.tokens.is_action
    assert "Mara lives in Oslo." in model.chat.decode(ids)
    assert model.chat.decode(
        [token_id for token_id, is_generated in zip(ids, is_action, strict=True) if is_generated]
    ) == "".join(turns)


def test_episode_order_is_preserved_and_finished_episodes_leave_batch(monkeypatch):
    monkeypatch.setattr(loop, "EPISODE_BATCH_SIZE", 2)
    model = RecordingModel(
        lambda request: (
            create_tool_call_reply("lookup")
            if request.messages[-1].content == "a"
            else echo_last_message(request)
        )
    )
    agent, progress_updates = Agent(tools=(wrap_function_as_tool(lookup),)), []
    tasks = [agent.create_task(question, seed=seed) for seed, question in enumerate("cab")]
    episodes = run_episodes(model, agent, tasks, progress_updates.append)
    assert [episode.answer for episode in episodes] == ["c", "Mara lives in Oslo.", "b"]
    assert [[len(batch) for batch in session] for session in model.sessions] == [[2, 1], [1]]
    assert len({request.seed for session in model.sessions for batch in session for request in batch}) == 4
    assert progress_updates == [2, 1]


def test_turn_limit_leaves_episode_unfinished():
    (episode,) = run_with_tool(lambda _: create_tool_call_reply("lookup"), max_turns=3)
    assert (episode.stop, len(episode.turns), episode.is_finished) == ("turns", 3, False)


@pytest.mark.parametrize("stop", ["length", "unparsed", "error"])
def test_calls_are_not_run_after_abnormal_stop(stop):
    (episode,) = run_with_tool(lambda _: create_tool_call_reply("lookup", stop=stop))
    assert (episode.stop, episode.observations, episode.is_finished) == (stop, [], False)


def test_calls_are_not_run_above_per_turn_limit():
    (episode,) = run_with_tool(lambda _: create_tool_call_reply("lookup", times=loop.MAX_CALLS_PER_TURN + 1))
    assert (episode.stop, episode.observations) == ("error", [])


def test_unknown_tool_call_does_not_fail_episode():
    episodes = run_with_tool(call_then_echo("absent"), count=10)
    assert all(episode.is_finished and "no tool named" in episode.answer for episode in episodes)


def test_tool_exception_fails_episode():
    (episode,) = run_with_tool(call_then_echo("raise_connection_error"), raise_connection_error)
    assert not episode.is_finished
    assert "the database is down" in episode.error


def test_hanging_tool_times_out():
    release = threading.Event()

    def hang(name: str):
        release.wait(10)

    (episode,) = run_with_tool(call_then_echo("hang"), hang, tool_timeout=0.05)
    release.set()
    assert not episode.is_finished
    assert "timed out after 0.05 s" in episode.error


def test_tool_is_not_called_after_consecutive_timeouts():
    release, calls = threading.Event(), []

    def hang(name: str):
        calls.append(name)
        release.wait(10)

    episodes = run_with_tool(call_then_echo("hang"), hang, tool_timeout=0.05, count=20)
    release.set()
    assert len(calls) == 3
    assert all("timed out" in episode.error for episode in episodes)


@pytest.mark.parametrize(("max_turns", "times_asked"), [(2, 2), (3, 1)])
def test_question_is_repeated_before_last_turn_with_prompted_tools(max_turns, times_asked):
    turns = ['<tool_call>{"name":"lookup","arguments":{"name":"Mara"}}<|im_end|>', "Oslo.<|im_end|>"]
    model, agent = (
        script_model_turns(create_tiny_model(), *turns),
        Agent(tools=(wrap_function_as_tool(lookup),), max_turns=max_turns),
    )
    (episode,) = run_episodes(model, agent, [agent.create_task("Where is Mara?")])
    lesson = Demonstration(
        agent, Question("Where is Mara?", "direct"), tool_messages=episode.messages[:-1]
    ).with_reply("Oslo.")
    for tokens in (episode.tokens, lesson.tokenize(model.chat)):
        assert model.chat.decode(tokens.ids).count("Where is Mara?") == times_asked
