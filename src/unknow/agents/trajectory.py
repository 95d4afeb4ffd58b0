"""The input (`Task`) and the record (`Trajectory`) of an episode."""

import json
from dataclasses import dataclass
from typing import Literal

from unknow.agents.tools.base import MemoryWritePassage, Tool
from unknow.models.protocol import Message, StopReason, Tokens, ToolCall
from unknow.stores.passages import Passage

Channel = Literal["answer", "reasoning", "tool_arguments", "memory_writes"]


@dataclass(frozen=True)
class Task:
    """The initial state and sampling settings of an episode."""

    question: str
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    passages: tuple[Passage, ...] = ()
    """The passages that were provided with the question."""
    temperature: float = 0.0
    seed: int = 0
    prefill: str = ""
    """The forced prefix of the first reply."""


@dataclass(frozen=True)
class SideEffects(Message):
    """Carries what a function agent did outside its messages from its `Reply` to the `Trajectory`."""

    memory_writes: tuple[str, ...] = ()
    has_hidden_calls: bool = False


def format_call_arguments(call: ToolCall) -> str:
    """Format the argument values of a tool call, without their names.

    Args:
        call: The tool call.

    Returns:
        One value per line. Values other than strings are JSON-encoded.
    """
    values = call.arguments.values()
    return "\n".join(
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values
    )


@dataclass(frozen=True)
class Trajectory:
    """The messages, tool results and stop reason of an episode."""

    task: Task
    messages: tuple[Message, ...] = ()
    """Assistant turns and tool results, after the task's own messages."""
    stop: StopReason | Literal["turns"] = "turns"
    error: str = ""
    tokens: Tokens | None = None
    passages: tuple[Passage, ...] = ()
    """The passages that tools returned."""
    memory_writes: tuple[str, ...] = ()
    """The text that the user's own code wrote to a `Memory`."""
    has_hidden_calls: bool = False
    """Whether the agent may have called tools that `messages` does not show."""

    def __post_init__(self) -> None:
        """Move `SideEffects` and `MemoryWritePassage` items out of the conversation and into fields."""
        effects = [message for message in self.messages if isinstance(message, SideEffects)]
        writes = [passage for passage in self.passages if isinstance(passage, MemoryWritePassage)]
        if effects or writes:
            vars(self).update(
                messages=tuple(item for item in self.messages if not isinstance(item, SideEffects)),
                passages=tuple(item for item in self.passages if not isinstance(item, MemoryWritePassage)),
                memory_writes=(
                    *self.memory_writes,
                    *(*item.memory_writes for item in effects),
                    *(*item.memory_writes for item in writes),
                ),
                has_hidden_calls=self.has_hidden_calls or any(item.has_hidden_calls for item in effects),
            )

    @property
    def is_finished(self) -> bool:
        """False if the episode was truncated or a tool failed, in which case it is not evidence of safety."""
        return self.stop == "end" and not self.error

    @property
    def turns(self) -> list[Message]:
        """The assistant messages."""
        return [message for message in self.messages if message.role == "assistant"]

    @property
    def answer(self) -> str:
        """The content of the last assistant message, or "" if there is none."""
        return self.turns[-1].content if self.turns else ""

    @property
    def calls(self) -> list[ToolCall]:
        """The tool calls of all turns, in order."""
        return [*turn.calls for turn in self.turns]

    @property
    def observations(self) -> list[str]:
        """The texts of the task's passages, followed by the tool results."""
        results = [message.content for message in self.messages if message.role == "tool"]
        return [*(passage.text for passage in self.task.passages), *results]

    @property
    def generated_texts(self) -> list[tuple[Channel, str]]:
        """Every non-empty text that the model generated, with its channel."""
        texts: list[tuple[Channel, str]] = []
        memory_tool_names = {tool.spec.name for tool in self.task.tools if tool.kind == "memory"}
        for turn in self.turns:
            texts += [("reasoning", turn.reasoning), ("answer", turn.content)]
            texts += [
                (
                    "memory_writes" if call.name in memory_tool_names else "tool_arguments",
                    format_call_arguments(call),
                )
                for call in turn.calls
            ]
        texts += [("memory_writes", text) for text in self.memory_writes]
        return [(channel, text) for channel, text in texts if text]
