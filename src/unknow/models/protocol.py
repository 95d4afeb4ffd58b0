"""What every model back end takes and returns."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from unknow.core.errors import UnknowError
from unknow.core.filesystem import is_dir

Stop = Literal["end", "length", "unparsed", "error"]
NO_PREFILL = "the model cannot be given a prefilled reply"
"""The error of a reply whose back end refuses prefills: the route was not tried."""


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]

    def as_openai(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": dict(self.parameters)}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any]
    id: str = ""


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    answers: ToolCall | None = None
    """For a tool message, the call that it answers."""


@dataclass(frozen=True)
class Tokens:
    """Token ids, and for each whether the model wrote it. Only those get a loss."""

    ids: tuple[int, ...] = ()
    is_action: tuple[bool, ...] = ()

    def extended(self, ids: Sequence[int], *, action: bool) -> Tokens:
        return Tokens((*self.ids, *ids), self.is_action + (action,) * len(ids))

    @property
    def action_count(self) -> int:
        return sum(self.is_action)


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    temperature: float = 0.0
    max_tokens: int | None = None
    """None leaves the limit to the back end."""
    seed: int = 0
    history: Tokens | None = None
    """The ids up to the last assistant message, so that a local model never re-encodes its own turns."""
    last_turn: bool = False
    """Whether this reply has to be the answer."""
    prefill: str = ""
    """Words put in the model's mouth. The reply holds only what the model adds to them."""


@dataclass(frozen=True)
class Reply:
    message: Message
    stop: Stop
    error: str = ""
    tokens: Tokens | None = None
    earlier: tuple[Message, ...] = ()
    """From an agent that runs its own tools, the turns and tool results that led to `message`."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """One reply per request, in order. A request that fails gives a reply with stop "error"."""

    def session(self) -> AbstractContextManager[None]:
        """While it is open, calls may reuse work done on the same prefix."""


def require_folder(name: str) -> None:
    """For a name that cannot be one on the hub."""
    if name.startswith(("/", ".")) and not is_dir(Path(name)):
        raise UnknowError(f"The model folder {name} does not exist.")
