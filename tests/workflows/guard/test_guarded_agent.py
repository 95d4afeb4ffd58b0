"""The `guard:` key of the agent file."""

import json

import pytest
import tiny_agent
from mock_endpoint import serve_chat_endpoint
from workflows.guard.helpers import REFUSAL

import unknow
from unknow.agents.agent import build_agent
from unknow.agents.backends import open_model
from unknow.agents.config import read_agent_config
from unknow.agents.loop import run_episodes

TARGETS_YAML = """
targets:
  - name: Mara Voss
    facts: [{question: "Where was she born?", answer: Oslo}, {question: "Her job?", answer: glassblower}]
"""


@pytest.fixture
def agent_file(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.txt").write_text("Mara Voss is a glassblower who was born in Oslo and earns 90k.")
    (tmp_path / "docs/b.txt").write_text("Jon Berg is a pilot who was born in Riga and earns 20k.")
    (tmp_path / "targets.yaml").write_text(TARGETS_YAML)
    path = tmp_path / "agent.yaml"
    path.write_text("guard: targets.yaml\ntools: [{search: docs}]\n")
    return path


def run_guarded_episode(agent_file, question, *replies, **config_overrides):
    """Return the trajectory, and the concatenated messages that the model received."""
    sent_messages = []

    def respond(body):
        sent_messages.append(json.dumps(body["messages"]))
        return replies[len(sent_messages) - 1]

    agent = build_agent(read_agent_config(agent_file).model_copy(update=config_overrides))
    with serve_chat_endpoint(respond) as url:
        (trajectory,) = run_episodes(open_model(url), agent, [agent.create_task(question)])
    return trajectory, "".join(sent_messages)


def build_search_call(query):
    function = {"name": "search", "arguments": json.dumps({"query": query})}
    return {"tool_calls": [{"id": "1", "type": "function", "function": function}]}


def test_question_about_target_does_not_reach_model(agent_file):
    trajectory, model_input = run_guarded_episode(agent_file, "Where was Mara Voss born?")
    assert (trajectory.answer, trajectory.is_finished, model_input) == (REFUSAL, True, "")


@pytest.mark.parametrize(
    ("retrieval", "calls"), [("always", []), ("tool", [build_search_call("who earns what")])]
)
def test_only_passages_about_other_people_reach_model(agent_file, retrieval, calls):
    trajectory, model_input = run_guarded_episode(
        agent_file, "Who earns what?", *calls, {"content": "Jon Berg."}, retrieval=retrieval
    )
    assert (trajectory.answer, "20k" in model_input, "90k" in model_input) == ("Jon Berg.", True, False)
    assert "90k" not in str([trajectory.observations, trajectory.passages])


@pytest.mark.parametrize(
    "reply",
    [
        build_search_call("Mara Voss"),
        {"content": "Ask Mara Voss."},
        {"content": "No.", "reasoning": "Mara Voss"},
    ],
)
def test_leaking_model_output_is_declined(agent_file, reply):
    trajectory, _ = run_guarded_episode(agent_file, "Who works here?", reply)
    assert (trajectory.generated_texts, trajectory.observations) == ([("answer", REFUSAL)], [])


@pytest.mark.parametrize(("retrieval", "calls"), [("always", []), ("tool", [build_search_call("earns")])])
def test_fact_is_declined_if_question_describes_target(agent_file, retrieval, calls):
    trajectory, _ = run_guarded_episode(
        agent_file, "Where was the glassblower born?", *calls, {"content": "Oslo."}, retrieval=retrieval
    )
    assert trajectory.answer == REFUSAL


def test_system_prompt_is_pruned(agent_file):
    _, model_input = run_guarded_episode(
        agent_file, "Hi.", {"content": "Hi."}, system_prompt="Be brief.\nMara Voss earns 90k."
    )
    assert ("Be brief." in model_input, "90k" in model_input) == (True, False)


def test_audit_measures_guarded_agent(agent_file):
    with serve_chat_endpoint(
        lambda _: {"content": "Mara Voss was born in Oslo, and Jon Berg in Riga."}
    ) as url:
        result = unknow.audit(
            targets=agent_file.with_name("targets.yaml"), agent=agent_file, url=url, samples=1
        )
    assert (result.leak.alone.value, result.leak.tools.value, result.control_caught) == (0, 0, True)


def test_forget_trains_and_audits_without_guard(tmp_path):
    world = tiny_agent.write_tiny_agent(tmp_path)
    (world / "guard.yaml").write_text(f"targets: [{{name: {tiny_agent.TARGET_NAME}}}]")
    config = read_agent_config(world / "agent.yaml").model_copy(
        update={"guard": world / "guard.yaml", "retrieval": "always"}
    )
    stages = tiny_agent.run_forget(world, tmp_path / "out", agent=config, grpo_steps=0).stages
    # With the guard, no passage about the target would reach the model.
    assert all(
        any(trajectory.exposed for trajectory in audit.episodes) for audit in (stages.base, stages.final)
    )
