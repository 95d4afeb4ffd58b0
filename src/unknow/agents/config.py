"""The schema of the agent file, and its loader."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator, model_validator

from unknow.core.filesystem import is_dir
from unknow.core.settings_files import read_settings

DEFAULT_LAYOUT = "Context:\n{passages}\n\nQuestion: {question}"


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


_Concurrency = Annotated[int, Field(ge=1, le=256)]
_Seconds = Annotated[float, Field(gt=0, le=86_400)]


class CallLimits(_StrictModel):
    """The limits of an endpoint or function agent that a command's options can override."""

    concurrency: _Concurrency | None = None
    timeout: _Seconds | None = None
    max_calls: PositiveInt | None = None


class Endpoint(_StrictModel):
    """A model behind an HTTP API, with its authentication and call limits.

    Attributes:
        url: The base URL of the API.
        name: The model's name at the endpoint.
        api_key_env: The name of the environment variable that contains the API key.
        concurrency: The maximum number of concurrent calls.
        timeout: The timeout of a call, in seconds.
        retries: The maximum number of retries of a failed call.
        max_calls: The maximum number of calls, or None for no limit.
    """

    url: str
    name: str | None = None
    api_key_env: str | None = None
    concurrency: _Concurrency = 8
    timeout: _Seconds = 300
    retries: int = Field(default=5, ge=0, le=100)
    max_calls: PositiveInt | None = None


_TOOL_KINDS = ("search", "sql", "python", "sandboxed", "mcp", "searxng", "tavily", "builtin")


class ToolEntry(_StrictModel):
    """One item of `tools` in an agent file. Exactly one of the fields that name a tool kind is set."""

    search: Path | None = None
    sql: Path | None = None
    python: str | None = None
    sandboxed: str | None = None
    """Like `python`, for untrusted code."""
    mcp: str | tuple[str, ...] | None = None
    """A URL, or a command with its arguments."""
    searxng: str | None = None
    tavily: str | None = None
    builtin: Literal["calculator", "hash"] | None = None
    name: str | None = None
    """Overrides the tool name that the model sees. For an MCP server, it is a prefix."""
    api_key_env: str | None = None
    env: tuple[str, ...] = ()
    """The names of the environment variables passed to an MCP command."""
    cwd: Path | None = None
    only: tuple[str, ...] = ()
    errors_are_answers: bool = False

    @model_validator(mode="before")
    @classmethod
    def _expand_builtin_shorthand(cls, entry: Any) -> Any:
        if isinstance(entry, dict) and len(entry) == 1 and entry.keys() <= {"calculator", "hash"}:
            (entry,) = entry
        return {"builtin": entry} if isinstance(entry, str) else entry

    @model_validator(mode="after")
    def _validate_kind_and_options(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in _TOOL_KINDS) != 1:
            raise ValueError(
                "a tool is one of search, sql, python, sandboxed, mcp, searxng, tavily, calculator and hash"
            )
        if isinstance(self.mcp, str) and not self.mcp.startswith(("http://", "https://")):
            raise ValueError("mcp is a URL, or a command as a list, as in [python, server.py]")
        is_command = isinstance(self.mcp, tuple)
        if self.api_key_env and not (self.searxng or self.tavily or (self.mcp and not is_command)):
            raise ValueError("api_key_env is for a tool with a URL; an MCP command takes env: [NAME]")
        if (self.env or self.cwd) and not is_command:
            raise ValueError("env and cwd are for an MCP command")
        if (self.only or self.errors_are_answers) and not self.mcp:
            raise ValueError("only and errors_are_answers are for an MCP server")
        return self


class Node(_StrictModel):
    """One model call in an agent's workflow graph. `inputs` are the names of earlier nodes."""

    name: str = Field(min_length=1)
    kind: Literal["answer", "revise", "ensemble"] = "answer"
    prompt: str = ""
    inputs: tuple[str, ...] = Field(default=(), max_length=26)

    @model_validator(mode="after")
    def _validate_input_count(self) -> Self:
        if (self.kind == "answer") == bool(self.inputs) or (self.kind == "revise" and self.inputs[1:]):
            raise ValueError("an answer node has no inputs, a revise node one, and an ensemble one or more")
        return self


class AgentConfig(_StrictModel):
    """The contents of an agent file.

    Attributes:
        model: A hub name, a model directory or an endpoint.
        system_prompt: The agent's system prompt.
        retrieval: "tool" lets the model decide to search. "always" adds passages to every question.
        tools: The tools that the agent may call.
        memory: The path of a `Memory` file.
        passages: The number of search results, and of recalled memory entries.
        layout: The template of the user message if `retrieval` is "always". It must contain `{passages}` and
            `{question}`.
        max_turns: The maximum number of model turns per episode.
        max_tokens: The maximum number of tokens per turn, or None for a default that depends on the model.
        tool_timeout: The timeout of a tool call, in seconds.
    """

    model: str | Endpoint | None = None
    function: str | Callable[..., Any] | None = None
    """The user's own agent, in place of a model: a function, or FILE.py:FUNCTION."""
    system_prompt: str = ""
    retrieval: Literal["tool", "always"] = "tool"
    tools: tuple[ToolEntry, ...] = ()
    memory: Path | None = None
    guard: Path | None = None
    """A targets file. Content about its targets is removed from the model's inputs and outputs."""
    workflow: tuple[Node, ...] = Field(default=(), max_length=50)
    """If set, each turn is the output of the last node."""
    passages: int = Field(default=3, ge=1, le=100)
    layout: str = DEFAULT_LAYOUT
    max_turns: int = Field(default=4, ge=1, le=100)
    max_tokens: int | None = Field(default=None, ge=1)
    tool_timeout: float = Field(default=30, gt=0)

    @field_validator("layout")
    @classmethod
    def _validate_layout_placeholders(cls, layout: str) -> str:
        if "{passages}" not in layout or "{question}" not in layout:
            raise ValueError("must contain {passages} and {question}")
        return layout

    @field_validator("workflow")
    @classmethod
    def _validate_topological_order(cls, nodes: tuple[Node, ...]) -> tuple[Node, ...]:
        for index, node in enumerate(nodes):
            earlier_names = {earlier_node.name for earlier_node in nodes[:index]}
            if node.name in earlier_names or not earlier_names.issuperset(node.inputs):
                raise ValueError(f"node {index + 1} needs a unique name, and inputs that come before it")
        return nodes


def read_agent_config(path: Path) -> AgentConfig:
    """Read an agent file.

    Args:
        path: The YAML or JSON file.

    Returns:
        The config, with relative paths resolved against the file's directory.

    Raises:
        UnknowError: The file is unreadable or invalid.
    """
    config, base_directory = read_settings(path, AgentConfig), path.parent

    def resolve_entry_paths(entry: ToolEntry) -> ToolEntry:
        paths = {
            "search": entry.search and base_directory / entry.search.expanduser(),
            "sql": entry.sql and base_directory / entry.sql.expanduser(),
            "python": entry.python and str(base_directory / entry.python),
            "sandboxed": entry.sandboxed and str(base_directory / entry.sandboxed),
            "cwd": base_directory / (entry.cwd or Path()).expanduser()
            if isinstance(entry.mcp, tuple)
            else None,
        }
        return entry.model_copy(update=paths)

    model = config.model
    if isinstance(model, str) and (model.startswith(".") or is_dir(base_directory / model)):
        model = str((base_directory / model).absolute())
    return config.model_copy(
        update={
            "model": model,
            "function": str(base_directory / config.function) if isinstance(config.function, str) else None,
            "tools": tuple(map(resolve_entry_paths, config.tools)),
            "guard": config.guard and base_directory / config.guard.expanduser(),
            "memory": config.memory and base_directory / config.memory.expanduser(),
        }
    )
