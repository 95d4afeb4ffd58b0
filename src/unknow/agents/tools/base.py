"""The `Tool` type, and the validation and execution of a model's tool calls."""

import os
import queue
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from unknow.agents.isolation.propagation import run_in_scope
from unknow.agents.isolation.scopes import MemoryIsolation
from unknow.models.protocol import ToolCall, ToolSpec
from unknow.stores.passages import Passage

MAX_OBSERVATION_CHARACTERS = 4000
MAX_CONSECUTIVE_TIMEOUTS = 3
_MIN_CREDENTIAL_LENGTH = 8
NO_RESULTS = "No results."


@dataclass(frozen=True)
class Observation:
    """The result of a tool call: the text that the model sees, and the passages that it came from."""

    text: str
    passages: tuple[Passage, ...] = ()
    error: str = ""
    """Set only if the tool itself failed. An invalid call is reported in `text` alone, so the model can
    retry.
    """


@dataclass(frozen=True)
class MemoryWritePassage(Passage):
    """Carries a tool's memory writes from its `Observation` to the `Trajectory`. No model sees it."""

    memory_writes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tool:
    """A tool's specification and implementation."""

    spec: ToolSpec
    run: Callable[..., Observation]
    kind: Literal["search", "sql", "calculator", "hash", "python", "sandboxed", "mcp", "memory"]
    server: str = ""
    """The address or command of the tool's server, or "" if it runs in this process."""
    close: Callable[[], object] | None = None
    isolation: MemoryIsolation | None = None
    """Set for a tool that runs the user's code, which may open a `Memory`."""

    def with_name(self, name: str, description: str | None = None) -> Tool:
        """Return a renamed copy of the tool.

        Args:
            name: The name that the model sees.
            description: The new description, or None to keep the current one.
        """
        description = self.spec.description if description is None else description
        return replace(self, spec=replace(self.spec, name=name, description=description))


def create_string_tool_spec(name: str, description: str, parameter_name: str) -> ToolSpec:
    """Return the specification of a tool that has one required string parameter."""
    parameters = {
        "type": "object",
        "properties": {parameter_name: {"type": "string"}},
        "required": [parameter_name],
    }
    return ToolSpec(name, description, parameters)


def create_invalid_call_observation(cause: str) -> Observation:
    """Return an error that the model caused and can correct. It does not fail the episode."""
    return Observation(f"Error: {cause}")


def create_failure_observation(cause: str) -> Observation:
    """Return an error of the tool itself, which fails the episode."""
    return Observation(f"Error: {cause}", error=cause)


def create_tool_passage(tool_name: str, text: str) -> Passage:
    """Return `text` as a passage whose only known source is the tool `tool_name`."""
    return Passage(text, "", tool_name, "", tool_name)


def call_tool(tools: Sequence[Tool], call: ToolCall, timeout: float) -> Observation:
    """Validate and run a tool call.

    Args:
        tools: The available tools.
        call: The model's call.
        timeout: The timeout, in seconds.

    Returns:
        The truncated observation. Invalid calls, exceptions and timeouts are observations too.

    Raises:
        UnknowError: The tool changed a live memory file.
    """
    tool = next((tool for tool in tools if tool.spec.name == call.name), None)
    if tool is None:
        names = ", ".join(tool.spec.name for tool in tools) or "none"
        return _truncate_observation(
            create_invalid_call_observation(f"there is no tool named {call.name!r}. Tools: {names}.")
        )
    arguments = _coerce_numbers_to_strings(tool.spec, call.arguments)
    if argument_error := _describe_argument_error(tool.spec, arguments):
        return _truncate_observation(create_invalid_call_observation(argument_error))
    run = partial(tool.run, **arguments)
    if tool.isolation is None:
        return _run_tool(tool, run, timeout)
    with tool.isolation.open_scope() as scope:
        observation = _run_tool(tool, partial(run_in_scope, scope, run), timeout)
    if not scope.writes:
        return observation
    writes = MemoryWritePassage("", "", call.name, "", call.name, memory_writes=tuple(scope.writes))
    return replace(observation, passages=(*observation.passages, writes))


def _run_tool(tool: Tool, run: Callable[[], Observation], timeout: float) -> Observation:
    try:
        return _truncate_observation(run_with_timeout(timeout, run))
    except UserCodeError as error:
        return _truncate_observation(create_failure_observation(f"tool {tool.spec.name!r} {error}"))


def _list_string_parameters(spec: ToolSpec) -> list[str]:
    return [
        name
        for name, schema in spec.parameters.get("properties", {}).items()
        if isinstance(schema, dict) and schema.get("type") == "string"
    ]


def _coerce_numbers_to_strings(spec: ToolSpec, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Convert numbers passed to string parameters. Models often omit the quotes around digits."""
    string_parameters = _list_string_parameters(spec)
    return {
        name: str(value) if name in string_parameters and type(value) in (int, float) else value
        for name, value in arguments.items()
    }


def _describe_argument_error(spec: ToolSpec, arguments: Mapping[str, Any]) -> str:
    properties = spec.parameters.get("properties", {})
    required = spec.parameters.get("required", ())
    has_unknown = not spec.parameters.get("additionalProperties") and any(
        name not in properties for name in arguments
    )
    if has_unknown or any(name not in arguments for name in required):
        return f"wrong arguments. Call {spec.name}({', '.join(properties)})."
    non_string_names = [
        name for name in _list_string_parameters(spec) if not isinstance(arguments.get(name, ""), str)
    ]
    return f"{non_string_names[0]} must be a string." if non_string_names else ""


class UserCodeError(Exception):
    """The user's code raised an exception or timed out."""

    def __init__(self, cause: str, *, timed_out: bool = False) -> None:
        super().__init__(cause)
        self.timed_out = timed_out


def _redact_environment_secrets(text: str) -> str:
    """Replace credentials with their variable names. Exception messages end up in the result."""
    for name, value in os.environ.items():
        if len(value.strip()) >= _MIN_CREDENTIAL_LENGTH and re.search("KEY|TOKEN|SECRET|PASSW", name.upper()):
            text = text.replace(value.strip(), f"${name}")
    return text


def run_with_timeout[T](timeout: float, function: Callable[[], T]) -> T:
    """Call `function` in a daemon thread.

    Args:
        timeout: The timeout, in seconds. The thread keeps running after it.
        function: The user's code.

    Returns:
        The function's return value.

    Raises:
        UserCodeError: `function` raised an exception or timed out.
    """
    outcome: queue.SimpleQueue[T | UserCodeError] = queue.SimpleQueue()

    def run_in_thread() -> None:
        try:
            outcome.put(function())
        except BaseException as error:  # A user's function may even call sys.exit().
            outcome.put(
                UserCodeError(
                    _redact_environment_secrets(f"raised {type(error).__name__}: {error}".removesuffix(": "))
                )
            )

    # A daemon thread, because an executor's threads are joined at exit and a hung call would block that.
    threading.Thread(target=run_in_thread, name="user-code", daemon=True).start()
    try:
        result = outcome.get(timeout=timeout)
    except queue.Empty:
        raise UserCodeError(f"timed out after {timeout:g} s", timed_out=True) from None
    if isinstance(result, UserCodeError):
        raise result
    return result


def _truncate_observation(observation: Observation) -> Observation:
    # Tokenizers reject the lone surrogates that JSON escapes can produce.
    text = observation.text[:MAX_OBSERVATION_CHARACTERS].encode(errors="replace").decode()
    if len(observation.text) > MAX_OBSERVATION_CHARACTERS:
        text += f"\n[Cut at {MAX_OBSERVATION_CHARACTERS} characters.]"
    return replace(observation, text=text)
