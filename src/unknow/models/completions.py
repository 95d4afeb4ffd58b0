"""Convert between `Message` and the OpenAI chat completions format."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, Field

from unknow.core.json_files import validate_nesting_depth
from unknow.models.parsing import parse_assistant_turn
from unknow.models.protocol import Message, Reply, Request, StopReason, ToolCall
from unknow.models.unparsed_calls import contains_unparsed_call

_NORMAL_FINISH_REASONS = (None, "stop", "tool_calls", "eos", "eos_token")
_REASONING_FIELDS = (
    "reasoning_content reasoning reasoning_text reasoning_details thinking thinking_blocks".split()
)
_THINK_BLOCK = re.compile(r"<think>(.*?)(?:</think>|\Z)", re.DOTALL)


def build_openai_messages(request: Request) -> list[dict[str, Any]]:
    """Convert a request's conversation to OpenAI chat messages.

    Args:
        request: The request. A prefill becomes a final assistant message.

    Returns:
        The value of the `messages` request parameter.
    """
    prefill = [Message("assistant", request.prefill)] if request.prefill else []
    return [_to_openai_message(message) for message in (*request.messages, *prefill)]


def _to_openai_message(message: Message) -> dict[str, Any]:
    body: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.calls:
        body["tool_calls"] = [
            {
                "id": call.id or call.name,
                "type": "function",
                "function": {"name": call.name, "arguments": _to_json_text(dict(call.arguments))},
            }
            for call in message.calls
        ]
    if message.answers:
        body["tool_call_id"] = message.answers.id or message.answers.name
    return body


def _to_json_text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()  # Escape lone surrogates.


# These models validate responses, because the SDK does not.
class _Function(BaseModel):
    name: str
    arguments: Any = None


class _Call(BaseModel):
    id: str | None = None
    function: _Function


class _TextPart(BaseModel):
    text: str


class _ThinkingPart(BaseModel):
    thinking: str | list[_TextPart]


class CompletionMessage(BaseModel, extra="allow"):
    """An assistant message in the OpenAI format. Extra fields are kept, since they may contain reasoning."""

    content: str | list[_TextPart | _ThinkingPart] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None

    @property
    def text(self) -> str:
        """The content without its thinking parts."""
        if isinstance(self.content, list):
            return "".join(part.text for part in self.content if isinstance(part, _TextPart))
        return self.content or ""

    def _iter_reasoning(self) -> Iterator[str]:
        parts = [part.model_dump() for part in self.content or () if isinstance(part, _ThinkingPart)]
        return _iter_reasoning_text([*map((self.model_extra or {}).get, _REASONING_FIELDS), *parts])

    def to_message(self, turn_index: int, prefill: str = "") -> tuple[Message, bool]:
        """Convert to a provider-neutral message.

        Args:
            turn_index: The turn's index in the conversation, used in the ids of calls that have none.
            prefill: The request's prefill, which is removed if the content starts with it.

        Returns:
            The message, and whether every call's arguments were a JSON object. Other calls are appended to
            the content as text.
        """
        reasoning_blocks, answer = _split_think_blocks(self.text)
        calls, unparsed_calls = [], []
        legacy_calls = [_Call(function=self.function_call)] if self.function_call else []
        for index, call in enumerate(self.tool_calls or legacy_calls):
            # Some servers send no arguments at all for a tool that takes none.
            arguments_json = _to_json_text(
                {} if call.function.arguments in ("", None) else call.function.arguments
            )
            if (arguments := _parse_json_object(arguments_json)) is None:
                unparsed_calls.append(f"{call.function.name}({arguments_json})")
            else:
                calls.append(ToolCall(call.function.name, arguments, call.id or f"call_{turn_index}_{index}"))
        message = Message(
            "assistant",
            content=_join_distinct(
                [answer.lstrip().removeprefix(prefill.strip()), self.refusal, *unparsed_calls]
            ),
            calls=tuple(calls),
            reasoning=_join_distinct([*self._iter_reasoning(), *reasoning_blocks]),
        )
        return message, not unparsed_calls


class _Choice(BaseModel):
    message: CompletionMessage
    finish_reason: str | None = None


class _Usage(BaseModel):
    completion_tokens: int | None = None


class Completion(BaseModel):
    """The body of a chat completions response."""

    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None

    def to_reply(self, request: Request) -> Reply:
        """Convert the first choice to a reply.

        Args:
            request: The request that this completion responds to.

        Returns:
            The reply, whose `stop` is "end" only if it is complete, not empty and fully parsed.
        """
        choice = self.choices[0]
        message, is_parsed = choice.message.to_message(len(request.messages), request.prefill)
        # A server without a tool-call parser for its model returns the calls as text.
        reparsed_message, is_text_parsed = parse_assistant_turn(message.content, request.tools)
        # An empty continuation of a prefill is valid only if the response shows that generation ran.
        has_generated = choice.message.text.strip() or (self.usage and self.usage.completion_tokens)
        is_empty = not (message.content or message.calls or (request.prefill and has_generated))
        is_call_missing = choice.finish_reason == "tool_calls" and not message.calls
        has_unparsed_call = is_call_missing or contains_unparsed_call(message, request.tools)
        is_parsed = is_parsed and is_text_parsed and not reparsed_message.calls and not has_unparsed_call
        return Reply(
            message, *_classify_finish_reason(choice.finish_reason, is_parsed=is_parsed, is_empty=is_empty)
        )


def _classify_finish_reason(
    finish_reason: str | None, *, is_parsed: bool, is_empty: bool
) -> tuple[StopReason, str]:
    """Return the reply's stop reason and error message."""
    if finish_reason == "length":
        return "length", ""
    if finish_reason not in _NORMAL_FINISH_REASONS:
        return "error", f"the endpoint stopped the reply: {finish_reason}"
    if not is_parsed:
        return (
            "unparsed",
            "the endpoint returned a tool call as text, or with arguments that are not a JSON object",
        )
    if is_empty:
        return "error", "the reply is empty"
    return "end", ""


def _iter_reasoning_text(value: object) -> Iterator[str]:
    """Yield the text in a reasoning value of any structure, omitting type names and signatures."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _iter_reasoning_text(
            [value.get(key) for key in ("text", "thinking", "summary", "content")]
        )
    elif isinstance(value, list):
        for item in value:
            yield from _iter_reasoning_text(item)


def _split_think_blocks(text: str) -> tuple[list[str], str]:
    # Some chat templates put the opening tag in the prompt.
    if "</think>" in text.partition("<think>")[0]:
        text = f"<think>{text}"
    return _THINK_BLOCK.findall(text), _THINK_BLOCK.sub("", text)


def _parse_json_object(text: str) -> dict[str, Any] | None:
    try:
        value = validate_nesting_depth(json.loads(text))
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) else None


def _join_distinct(parts: Sequence[str | None]) -> str:
    """Join the distinct non-empty parts, since some servers send the same reasoning in two fields."""
    return "\n".join(dict.fromkeys(part.strip() for part in parts if part and part.strip()))
