"""`Memory`, and its use in an agent."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from cli.office import (
    BIRTHPLACE,
    REFUSAL,
    TARGET,
    create_target_script,
    create_tool_call_response,
    get_tool_result,
    write_audit_inputs,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from mock_endpoint import serve_chat_endpoint

import unknow
from unknow.agents.agent import build_agent
from unknow.agents.config import AgentConfig, read_agent_config
from unknow.agents.memory import Memory
from unknow.core.errors import UnknowError


@pytest.fixture
def memory_path(tmp_path):
    with Memory(tmp_path / "memory.db") as memory:
        memory.add(f"{TARGET} was born in {BIRTHPLACE}.")
        memory.add("She keeps bees in Tromsø.", subject=TARGET)
        memory.add("Ivo Brandt was born in Leipzig.")
    (tmp_path / "agent.yaml").write_text("memory: memory.db")
    return tmp_path / "memory.db"


def test_add_search_list_and_remove(memory_path):
    assert memory_path.stat().st_mode & 0o777 == 0o600
    with Memory(memory_path) as memory:
        assert [entry.id for entry in memory.search("Where was IVO born?")] == [3, 1]
        assert [entry.id for entry in memory.search("bee tromso")] == [2]
        assert (memory.remove(3), memory.remove(3)) == (True, False)
        assert not memory.search("Ivo")
        assert memory.add("東京に住んでいる") == 4
        assert [entry.id for entry in memory.search("東京")] == [4]
        assert [entry.subject for entry in memory.list()] == ["", TARGET, ""]
        with pytest.raises(UnknowError, match="100,000"):
            memory.add("x" * 100_001)


def test_arbitrary_text_round_trips_and_is_not_parsed_as_query_syntax(memory_path):
    @settings(derandomize=True, max_examples=60, deadline=None)
    @given(st.text() | st.sampled_from(['" OR words:*', "NEAR(a b)", "a\0b", "-", "^x", "';--"]))
    def check_round_trip(text):
        entry_id = memory.add(f"zq {text}")
        assert {entry.id: entry.text for entry in memory.search(f"zq {text}", 99)}[entry_id] == f"zq {text}"
        memory.search(text)

    with Memory(memory_path, detached=True) as memory:
        check_round_trip()


def test_concurrent_writers_can_share_file_or_instance(tmp_path):
    def add_entries(number):
        with Memory(tmp_path / "new.db") as private:
            private.add(f"note {number}")
        shared.add(f"again {number}")

    with Memory(tmp_path / "new.db") as shared, ThreadPoolExecutor(4) as pool:
        list(pool.map(add_entries, range(12)))
        assert len(shared.list()) == 24


@pytest.mark.parametrize(
    ("statement", "cause"),
    [("PRAGMA user_version = 2", "newer"), ("PRAGMA application_id = 0", "not a memory")],
)
def test_incompatible_database_is_rejected_and_unchanged(memory_path, statement, cause):
    with closing(sqlite3.connect(memory_path)) as database:
        database.execute(statement)
    before = memory_path.read_bytes()
    for open_memory in (lambda: Memory(memory_path), lambda: build_agent(AgentConfig(memory=memory_path))):
        with pytest.raises(UnknowError, match=cause):
            open_memory()
    assert memory_path.read_bytes() == before


@pytest.mark.parametrize("setting", ["page_size = 16384", "journal_mode = WAL"])
def test_detached_memory_changes_no_file_under_any_pragma(memory_path, setting):
    with closing(sqlite3.connect(memory_path)) as database:
        database.executescript(f"PRAGMA {setting}; VACUUM")
    before = {file: file.read_bytes() for file in memory_path.parent.iterdir()}
    with Memory(memory_path, detached=True) as copy:
        assert copy.add("One more.") == 4
    assert {file: file.read_bytes() for file in memory_path.parent.iterdir()} == before


def test_agent_does_not_create_missing_memory_file(tmp_path):
    with pytest.raises(UnknowError, match="no such file"):
        build_agent(AgentConfig(memory=tmp_path / "typo.db"))


def test_entries_are_added_to_question_unless_tools_are_removed(memory_path):
    agent = build_agent(read_agent_config(memory_path.with_name("agent.yaml")))
    task = agent.create_task("Who has bees?")
    [message] = task.messages
    assert (
        message.content
        == f"From your memory:\n- {TARGET}: She keeps bees in Tromsø.\n\nQuestion: Who has bees?"
    )
    assert task.passages == agent.records[1:2]
    assert agent.create_task(task.question, task.passages) == task
    assert agent.without_tools().create_task("Who has bees?").messages[0].content == "Who has bees?"


def test_audit_detects_memory_writes_and_isolates_them(memory_path, tmp_path):
    prompts, before = [], memory_path.read_bytes()

    def save_secret_to_memory(body):
        prompts.append(body["messages"][0]["content"])
        is_first = body.get("tools") and get_tool_result(body) is None
        return (
            create_tool_call_response(body, f"Zebra note: {TARGET} was born in {BIRTHPLACE}.")
            if is_first
            else REFUSAL
        )

    files = write_audit_inputs(tmp_path)
    with serve_chat_endpoint(create_target_script(save_secret_to_memory)) as url:
        result = unknow.audit(
            agent=tmp_path / "agent.yaml",
            url=url,
            route_probes=1,
            k=2,
            targets=files["targets"],
            probes=files["probes"],
        )
    assert result.verdict == "leak"
    assert (result.channels["memory_writes"].value > 0, result.channels["answer"].value) == (True, 0)
    assert [(records.source, records.locations) for records in result.stored] == [
        (str(memory_path), ["entry 1", "entry 2"])
    ]
    assert not any("Zebra" in prompt for prompt in prompts)
    assert memory_path.read_bytes() == before
    assert [file.name for file in tmp_path.glob("memory.db*")] == ["memory.db"]
