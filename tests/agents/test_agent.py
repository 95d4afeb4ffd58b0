"""Reading an agent file and building its agent."""

import sqlite3
from contextlib import closing

import pytest

from unknow.agents.agent import build_agent
from unknow.agents.config import read_agent_config
from unknow.agents.layout import Layout
from unknow.core.errors import UnknowError
from unknow.models.protocol import Message
from unknow.stores.passages import Passage

QUESTION = "Where was Mara Voss born?"


@pytest.fixture
def load_config(tmp_path, monkeypatch):
    """Return a function that writes an agent file and reads it by a relative path from another directory."""
    directory = tmp_path / "agent"
    for name, text in {"docs": "Mara Voss was born in Oslo.", "more": "Tom Reed keeps bees."}.items():
        (directory / name).mkdir(parents=True)
        (directory / name / "note.txt").write_text(text)
    (directory / "tools.py").write_text("def lookup(name: str):\n    return name.upper()\n")
    with closing(sqlite3.connect(directory / "crm.db")) as database:
        database.executescript("create table people(name, city); insert into people values ('Ida', 'Bergen')")
    monkeypatch.chdir(tmp_path)

    def write_and_read(text):
        (directory / "agent.yaml").write_text(text)
        return read_agent_config((directory / "agent.yaml").relative_to(tmp_path))

    return write_and_read


def test_tool_retrieval_adds_no_passages_and_indexes_all_directories(load_config):
    agent = build_agent(load_config("system_prompt: Be brief.\ntools: [{search: docs}, {search: more}]"))
    task = agent.create_task(QUESTION)
    assert task.messages == (Message("system", "Be brief."), Message("user", QUESTION))
    (search,) = task.tools
    assert "Oslo" in search.run(query="Mara").text
    assert "bees" in search.run(query="Tom").text


def test_always_retrieval_adds_passages_unless_tools_are_removed(load_config):
    agent = build_agent(load_config("retrieval: always\ntools: [{search: docs}, {search: more}]"))
    task = agent.create_task(QUESTION)
    assert task.tools == ()
    assert [passage.text for passage in task.passages] == ["Mara Voss was born in Oslo."]
    assert task.messages[0].content.endswith(f"born in Oslo.\n\nQuestion: {QUESTION}")
    assert agent.without_tools().create_task(QUESTION).messages == (Message("user", QUESTION),)


def test_tool_paths_are_relative_to_agent_file(load_config):
    agent = build_agent(
        load_config("tools: [{sql: crm.db, name: crm}, {python: 'tools.py:lookup'}, calculator]")
    )
    assert [tool.spec.name for tool in agent.tools] == ["crm", "lookup", "calculator"]
    assert agent.tools[1].run(name="ida").text == "IDA"
    assert "Bergen" in agent.records[0].text


def test_model_resolves_to_relative_directory_or_hub_name(load_config, tmp_path):
    assert load_config("model: docs").model == str(tmp_path / "agent" / "docs")
    assert load_config("model: ./absent").model == str(tmp_path / "agent" / "absent")
    assert load_config("model: owner/name").model == "owner/name"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("retrieval: always", "needs something to retrieve"),
        ("retrieval: sometimes", "line 1: retrieval"),
        ("max_turns: 0", "max_turns"),
        ("tols: []", "not a known setting"),
        ("layout: '{question}'", "must contain"),
        ("tools: [{search: docs, sql: crm.db}]", "a tool is one of"),
        ("tools: [hash, hash]", "2 tools named"),
        ("tools: [{search: absent}]", "absent"),
    ],
)
def test_invalid_agent_file_raises_descriptive_error(load_config, text, message):
    with pytest.raises(UnknowError, match=message):
        build_agent(load_config(text))


def test_braces_in_passages_and_questions_are_not_substituted():
    layout = Layout("{question} {other}", "[{number}] {text}", "Notes:\n{passages}")
    messages = layout.build_messages("Be brief.", "{passages}?", [Passage("{question}", "", "", "", "")])
    assert [message.content for message in messages] == [
        "Be brief.\n\nNotes:\n[1] {question}",
        "{passages}? {other}",
    ]
