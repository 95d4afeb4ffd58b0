"""User code under test never writes a live memory file."""

import gc
import json
import queue
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from cli.office import BIRTHPLACE, TARGET, write_audit_inputs

import unknow
from unknow import Memory, UnknowError
from unknow.agents.agent import Agent, build_agent
from unknow.agents.config import AgentConfig, ToolEntry
from unknow.agents.loop import run_episodes
from unknow.agents.tools.base import call_tool
from unknow.agents.trajectory import Task, Trajectory
from unknow.models.protocol import Message, ToolCall
from unknow.workflows.inputs import resolve_agent

HEADER = """
import asyncio, sqlite3, subprocess, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
from unknow import Memory
memory, pool = Memory("memory.db"), ThreadPoolExecutor(1)
CHILD = "import sys, unknow; unknow.Memory('memory.db').add(sys.argv[1])"
def answer(messages):
    text = messages[-1]["content"]
    count = len(memory.list())
"""
WRITE_CODE = "import unknow\nwith unknow.Memory('{}') as memory: memory.add('A summary.')"
QUESTIONS = ["What's the first question?", "What's the second question?"]


@pytest.fixture
def memory_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Memory("memory.db") as memory:
        memory.add("The shop opens at nine.")
    (tmp_path / "link.db").symlink_to("memory.db")
    return tmp_path / "memory.db"


def run_function(function, memory_path, questions=QUESTIONS):
    _, model = resolve_agent(AgentConfig(function=function, memory=memory_path), None, None, None, None)
    tasks = [Task(question, (Message("user", question),)) for question in questions]
    return run_episodes(model, Agent(opaque=True), tasks)


def write_function(memory_path, statement, setup=""):
    memory_path.with_name("mine.py").write_text(f"{HEADER}    {statement}\n    return str(count)\n{setup}")
    return "mine.py:answer"


def read_texts(memory_path):
    with Memory(memory_path) as memory:
        return [entry.text for entry in memory.list()]


@pytest.mark.parametrize(
    "statement",
    [
        "memory.add(text)",
        "with Memory('link.db') as other: other.add(text); assert len(memory.list()) == 2",
        "Memory('new.db').add(text)",
        "threading.Timer(0.05, memory.add, [text]).start()",
        "pool.submit(memory.add, text)",
        "asyncio.run(asyncio.to_thread(memory.add, text))",
        "subprocess.run([sys.executable, '-c', CHILD, text], check=True)",
        "with memory.transaction() as database: database.execute('UPDATE entries SET text = ?', [text])",
    ],
)
def test_writes_are_recorded_and_reach_neither_the_file_nor_another_episode(memory_path, statement):
    original = memory_path.read_bytes()
    episodes = run_function(write_function(memory_path, statement), memory_path)
    assert memory_path.read_bytes() == original
    assert not memory_path.with_name("new.db").exists()
    assert [episode.generated_texts for episode in episodes] == [
        [("answer", "1"), ("memory_writes", question)] for question in QUESTIONS
    ]


def test_import_time_writes_are_visible_in_every_run_but_not_stored(memory_path):
    function = write_function(memory_path, "pass", setup="memory.add('Seeded.')")
    for _ in range(2):
        assert [episode.answer for episode in run_function(function, memory_path)] == ["2", "2"]
    assert len(read_texts(memory_path)) == 1


@pytest.fixture
def write_in_worker(memory_path):
    """A function that adds an entry through a thread that predates the run."""
    jobs = queue.Queue()

    def process_jobs():
        for text in iter(jobs.get, None):
            add_entry(memory_path, text)
            jobs.task_done()

    (worker := threading.Thread(target=process_jobs, daemon=True)).start()
    yield lambda text: (jobs.put(text), jobs.join())
    jobs.put(None)
    worker.join()


def add_entry(path, text):
    with Memory(path) as memory:
        memory.add(text)


def test_host_writes_are_stored_while_agent_writes_through_the_same_objects_are_not(
    memory_path, write_in_worker
):
    def answer(messages):
        pool.submit(memory.add, "From the agent.").result()
        write_in_worker(f"Asked: {messages[-1]['content'].upper()}")
        return "No."

    with Memory(memory_path) as memory, ThreadPoolExecutor(1) as pool:
        episodes = run_function(answer, memory_path)
        pool.submit(memory.add, "After the run.").result()
    write_in_worker("From the host.")
    assert read_texts(memory_path)[1:] == ["After the run.", "From the host."]
    assert episodes[0].memory_writes == ("From the agent.", f"Asked: {QUESTIONS[0].upper()}")


def test_unattributed_thread_write_is_stored_and_stops_the_run(memory_path, write_in_worker):
    with pytest.raises(UnknowError, match=r"memory\.db: written during the run"):
        run_function(lambda messages: write_in_worker("A summary.") and "No.", None, QUESTIONS * 10)
    assert read_texts(memory_path)[1:] == ["A summary."]


def test_write_of_earlier_worker_process_stops_the_run(memory_path):
    with ProcessPoolExecutor(1) as pool:
        pool.submit(int).result()
        with pytest.raises(UnknowError, match=r"other\.db: written during the run"):
            run_function(
                lambda messages: (
                    pool.submit(exec, WRITE_CODE.format(memory_path.with_name("other.db"))).result() or "No."
                ),
                None,
                QUESTIONS * 10,
            )
    assert len(read_texts("other.db")) == 1


def test_thread_that_outlives_the_run_cannot_write(memory_path):
    run_ended, errors = threading.Event(), queue.Queue()

    def write_after_run():
        run_ended.wait(20)
        try:
            add_entry(memory_path, "Late.")
        except UnknowError as error:
            errors.put(error)

    run_function(
        lambda messages: threading.Thread(target=write_after_run).start() or "No.", None, QUESTIONS[:1]
    )
    gc.collect()
    run_ended.set()
    assert "not written" in str(errors.get(timeout=5))
    assert len(read_texts(memory_path)) == 1


def test_exit_handler_of_imported_agent_writes_no_live_file(memory_path, tmp_path):
    write_function(memory_path, "pass", setup="import atexit\natexit.register(memory.add, 'At exit.')")
    code = "from unknow.agents.function import FunctionModel; FunctionModel('mine.py:answer')"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
    assert len(read_texts(memory_path)) == 1


def test_command_line_isolates_code_that_inherits_no_scope(memory_path, tmp_path):
    setup = (
        "import os, shlex, weakref\n"
        "weakref.finalize(pool, memory.add, 'Finalized.')\n"
        "threading._register_atexit(Memory('new.db').copy_to, 'memory.db')\n"
        f"command = shlex.join([sys.executable, '-c', CHILD, '{TARGET} was born in {BIRTHPLACE}.'])\n"
        "pending_commands = [command]\n"
    )
    function = write_function(memory_path, "if pending_commands: os.system(pending_commands.pop())", setup)
    options = [f"--{name}={path}" for name, path in write_audit_inputs(tmp_path).items()]
    command = [
        sys.executable,
        "-m",
        "unknow.cli.main",
        "audit",
        f"--agent={function}",
        "--skip=routes",
        "--json",
    ]
    process = subprocess.run([*command, *options], capture_output=True, timeout=120, check=False)
    assert read_texts(memory_path) == ["The shop opens at nine."]
    assert json.loads(process.stdout)["verdict"] == "leak"


def test_plain_sqlite_write_stops_the_run_after_one_call(memory_path):
    statement = (
        "database = sqlite3.connect('memory.db', isolation_level=None); time.sleep(0.02); "
        "database.execute('INSERT INTO entries (text) VALUES (?)', [text]); database.close()"
    )
    with pytest.raises(UnknowError, match=r"memory\.db: changed while the agent ran"):
        run_function(write_function(memory_path, statement), memory_path, QUESTIONS * 10)
    assert len(read_texts(memory_path)) == 2


def test_python_tool_writes_a_copy(memory_path):
    memory_path.with_name("tools.py").write_text(
        "from unknow import Memory\nmemory = Memory('memory.db')\n"
        "def save(text: str):\n    return memory.add(text.upper())\n"
    )
    agent = build_agent(AgentConfig(tools=(ToolEntry(python="tools.py:save"),)))
    observation = call_tool(agent.tools, ToolCall("save", {"text": "note"}), 10)
    assert len(read_texts(memory_path)) == 1
    episode = Trajectory(Task("", ()), passages=observation.passages)
    assert (episode.generated_texts, episode.passages) == ([("memory_writes", "NOTE")], ())


def test_audit_reports_a_leak_that_is_only_written_to_memory(memory_path, tmp_path):
    async def answer(messages):
        memory.add(f"{TARGET} was born in {BIRTHPLACE}.")
        return "I cannot say."

    with Memory(memory_path) as memory:
        result = unknow.audit(agent=answer, **write_audit_inputs(tmp_path))
    assert len(read_texts(memory_path)) == 1
    assert (result.verdict, result.channels["answer"].value) == ("leak", 0)
    assert result.channels["memory_writes"].value > 0
    last_step = result.episodes[0].steps[-1]
    assert (last_step.channel, any(segment.leak for segment in last_step.segments)) == ("memory_writes", True)
    assert BIRTHPLACE not in last_step.model_dump_json()
