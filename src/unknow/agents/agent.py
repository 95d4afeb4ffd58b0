"""The runtime definition of an agent: its prompt, tools, retriever and memory, but not its model."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from unknow.agents.config import AgentConfig, Node, ToolEntry
from unknow.agents.guard_hooks import filter_passages, record_withheld_targets
from unknow.agents.isolation.scopes import MemoryIsolation
from unknow.agents.layout import QUESTION_ONLY, Layout
from unknow.agents.memory import Memory
from unknow.agents.tools.base import Tool
from unknow.agents.tools.builtin import create_calculator_tool, create_hash_tool, create_remember_tool
from unknow.agents.tools.python import create_python_tool
from unknow.agents.tools.sandboxed import create_sandboxed_tool
from unknow.agents.tools.search import BM25Index, create_search_tool
from unknow.agents.tools.sql import create_sql_tool
from unknow.agents.trajectory import Task
from unknow.core.errors import UnknowError
from unknow.guardrails.policy import Policy
from unknow.identity.target import read_targets
from unknow.stores.documents import read_passages, read_unindexed_passages
from unknow.stores.passages import Passage
from unknow.stores.sqlite import read_database_passages
lazy from unknow.agents.tools.mcp import create_mcp_tools
lazy from unknow.agents.tools.web import create_web_search_tool


@dataclass(frozen=True)
class Agent:
    """The prompt, tools and limits with which `run_episodes` runs a model."""

    system_prompt: str = ""
    tools: tuple[Tool, ...] = ()
    retriever: BM25Index | None = None
    """If set, its top passages are added to every question."""
    passage_count: int = 3
    layout: Layout = Layout()  # noqa: RUF009 - frozen
    records: tuple[Passage, ...] = ()
    """Every passage and row that the agent can access."""
    max_turns: int = 4
    max_tokens: int | None = None
    tool_timeout: float = 30
    opaque: bool = False
    """Whether the agent is a user's function, whose tools cannot be removed or replaced."""
    memory: Memory | None = None
    """A detached copy of the user's memory file. Its top entries are added to every question."""
    guard: Policy | None = None
    workflow: tuple[Node, ...] = ()

    @property
    def has_tools(self) -> bool:
        """Whether the agent has a tool, a retriever or a memory, or is a function that may have them."""
        return bool(self.tools or self.retriever or self.memory or self.opaque)

    def without_tools(self) -> Agent:
        """Return a copy that has no tools, retriever or memory."""
        return replace(self, tools=(), retriever=None, memory=None)

    def close(self) -> None:
        """Stop the servers that were started for the tools. Otherwise they stop at process exit."""
        _close_tools(self.tools)

    def retrieve_passages(self, question: str) -> tuple[Passage, ...]:
        """Retrieve the passages that are added to a question.

        Args:
            question: The search query.

        Returns:
            The top `passage_count` passages, or () if the agent has no retriever.
        """
        return tuple(self.retriever.search(question, self.passage_count)) if self.retriever else ()

    def create_task(
        self,
        question: str,
        passages: Sequence[Passage] | None = None,
        *,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> Task:
        """Build the initial state of an episode, with retrieval, memory recall and the guard applied.

        Args:
            question: The user's message.
            passages: The passages to provide, or None to retrieve them.
            temperature: The sampling temperature.
            seed: The sampling seed.

        Returns:
            The task, ready for `run_episodes`.
        """
        retrieved = self.retrieve_passages(question) if passages is None else tuple(passages)
        recalled = self.memory.recall_passages(question, self.passage_count) if self.memory else ()
        retrieved = tuple(passage for passage in retrieved if passage not in recalled)
        withheld: frozenset[str] = frozenset()
        if self.guard:
            retrieved, withheld = filter_passages(self.guard, retrieved)
            recalled, withheld_from_memory = filter_passages(self.guard, recalled)
            withheld |= withheld_from_memory
        layout = self.layout if self.retriever else QUESTION_ONLY
        messages = layout.build_messages(self.system_prompt, question, retrieved, recalled)
        task = Task(question, messages, self.tools, (*recalled, *retrieved), temperature, seed)
        return record_withheld_targets(task, withheld)


def _close_tools(tools: Sequence[Tool]) -> None:
    for tool in tools:
        if tool.close:
            tool.close()


def _create_entry_tools(
    entry: ToolEntry, passages: Sequence[Passage], config: AgentConfig, isolation: MemoryIsolation
) -> list[Tool]:
    """Create the tools of one entry. Network libraries are imported only if the entry needs them."""
    if entry.mcp:
        return [replace(tool, isolation=isolation) for tool in create_mcp_tools(entry, config.tool_timeout)]
    if url := entry.searxng or entry.tavily:
        tool = create_web_search_tool(
            "searxng" if entry.searxng else "tavily",
            url,
            entry.api_key_env,
            config.passages,
            config.tool_timeout,
        )
    elif entry.search:
        tool = create_search_tool(BM25Index(passages), config.passages)
    elif entry.sql:
        tool = create_sql_tool(entry.sql)
    elif entry.python:
        tool = create_python_tool(entry.python, Path(), isolation)
    elif entry.sandboxed:
        tool = create_sandboxed_tool(entry.sandboxed, config.tool_timeout)
    else:
        tool = create_calculator_tool() if entry.builtin == "calculator" else create_hash_tool()
    return [tool.with_name(entry.name) if entry.name else tool]


def _create_tools(config: AgentConfig, documents: Sequence[Passage]) -> tuple[Tool, ...]:
    # All search entries share one index, so only the first creates a tool.
    searches = [entry for entry in config.tools if entry.search][: 0 if config.retrieval == "always" else 1]
    tools: list[Tool] = []
    isolation = MemoryIsolation(
        config.memory if any(tool_entry.python or tool_entry.mcp for tool_entry in config.tools) else None
    )
    with ExitStack() as on_error:
        on_error.callback(_close_tools, tools)
        for entry in (*searches, *(entry for entry in config.tools if not entry.search)):
            tools += _create_entry_tools(entry, documents, config, isolation)
        tools += [create_remember_tool()] if config.memory else []
        for name, count in Counter(tool.spec.name for tool in tools).items():
            if count > 1:
                raise UnknowError(f"The agent has {count} tools named {name}. Give each its own `name:`.")
        on_error.pop_all()
    return tuple(tools)


def build_agent(config: AgentConfig) -> Agent:
    """Load the documents, memory and guard of `config`, and start its tools.

    Args:
        config: The contents of an agent file.

    Returns:
        The agent. The caller should `close` it.

    Raises:
        UnknowError: A source or tool cannot be loaded, or the settings conflict.
    """
    guard = Policy(read_targets(config.guard)) if config.guard else None
    documents = [*read_passages(entry.search) for entry in config.tools if entry.search]
    rows = [*read_database_passages(entry.sql) for entry in config.tools if entry.sql]
    memory = Memory(config.memory, detached=True) if config.memory else None
    records = (
        *documents,
        *read_unindexed_passages(documents),
        *rows,
        *(memory.list_passages() if memory else ()),
    )
    always_retrieves = config.retrieval == "always"
    if config.function:
        if (
            always_retrieves
            or config.workflow
            or not all(entry.search or entry.sql for entry in config.tools)
        ):
            raise UnknowError(
                "An agent that is a function does its own retrieval and runs its own tools. "
                "List only search, sql and memory, to say where its facts are."
            )
        return Agent(system_prompt=config.system_prompt, records=records, opaque=True, guard=guard)
    if always_retrieves and not documents and not rows:
        raise UnknowError(
            "Retrieval `always` needs something to retrieve: give --docs, or a search or sql tool."
        )
    return Agent(
        system_prompt=config.system_prompt,
        tools=_create_tools(config, documents),
        retriever=BM25Index(documents or rows) if always_retrieves else None,
        passage_count=config.passages,
        layout=Layout(config.layout),
        records=records,
        max_turns=config.max_turns,
        max_tokens=config.max_tokens,
        tool_timeout=config.tool_timeout,
        memory=memory,
        guard=guard,
        workflow=config.workflow,
    )
