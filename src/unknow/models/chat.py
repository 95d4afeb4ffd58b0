"""Encode messages as token ids, in the model's native tool-call format or in a prompted one."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby, product, takewhile
from typing import Any

from jinja2 import TemplateError

from unknow.core.errors import UnknowError
from unknow.models.parsing import parse_assistant_turn
from unknow.models.prefix_tree import get_common_prefix_length
from unknow.models.protocol import Message, Tokens, ToolCall, ToolSpec

_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for m in messages %}{{ m.role | capitalize }}:\n{{ m.content }}"
    "{{ eos_token if m.role == 'assistant' else '' }}\n\n{% endfor %}"
    "{{ 'Assistant:\n' if add_generation_prompt else '' }}"
)
_TOOL_PROMPT = (
    "You have access to the following tools:\n<tools>{tools}</tools>\n"
    'To call one, reply with <tool_call>[{{"name": "tool_name", "arguments": {{"argument": "value"}}}}]'
    "</tool_call>"
)
# Qwen's tokenizers have these tags as single tokens, but do not mark them as special.
_CONTROL_TAG = re.compile(r"</?(think|tool_call|tool_response)>")
_SENTINEL = "zqmarkqz"
_PROBE_MESSAGE = Message("user", "Hello")
_PROBE_CALL = ToolCall("probe_tool", {"text": _SENTINEL, "count": 2})
_PROBE_TOOL = ToolSpec(
    _PROBE_CALL.name,
    "A tool.",
    {
        "type": "object",
        "properties": {
            "text": {"type": "string", "description": "A text."},
            "count": {"type": "integer", "description": "A count."},
        },
    },
)


def _to_template_message(message: Message) -> dict[str, Any]:
    # Mistral's templates require call ids of exactly nine letters or digits.
    entry: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.reasoning:
        entry["reasoning_content"] = message.reasoning
    if message.calls:
        entry["tool_calls"] = [
            {
                "type": "function",
                "id": "call00000",
                "function": {"name": call.name, "arguments": dict(call.arguments)},
            }
            for call in message.calls
        ]
    if message.answers:
        entry |= {"name": message.answers.name, "tool_call_id": "call00000"}
    return entry


def _to_prompted_message(message: Message) -> Message:
    """Rewrite tool calls and tool results as plain text, for templates without tool support."""
    if message.role == "tool":
        return Message("user", f"<tool_response>\n{message.content}\n</tool_response>")
    if message.calls:
        calls = [{"name": call.name, "arguments": dict(call.arguments)} for call in message.calls]
        content = f"{message.content}<tool_call>{json.dumps(calls, ensure_ascii=False)}</tool_call>"
        return replace(message, content=content, calls=())
    return message


def _merge_consecutive_roles(messages: Sequence[Message]) -> list[Message]:
    """Merge consecutive messages of the same role, because many templates require alternating roles."""
    runs = [list(run) for _, run in groupby(messages, key=lambda message: message.role)]
    return [replace(run[0], content="\n\n".join(message.content for message in run)) for run in runs]


def _compile_token_pattern(tokens: Collection[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)")


class ChatFormat:
    """A tokenizer's chat template, with its capabilities detected by rendering probe conversations."""

    def __init__(self, tokenizer: Any, stop_ids: Collection[int]) -> None:
        self.tokenizer = tokenizer
        self._template = None if tokenizer.chat_template else _PLAIN_TEMPLATE
        added_tokens = tokenizer.added_tokens_decoder.values()
        self._special_token_pattern = _compile_token_pattern(
            [token.content for token in added_tokens if token.special]
        )
        self._control_token_pattern = _compile_token_pattern(
            [
                token.content
                for token in added_tokens
                if token.special or _CONTROL_TAG.fullmatch(token.content)
            ]
        )
        self.has_native_tools, self._has_system_role = False, True
        self._has_system_role = self._is_sentinel_rendered([Message("system", _SENTINEL), _PROBE_MESSAGE])
        self.stop_ids = self._find_stop_ids(stop_ids)
        self._stop_token_pattern = re.compile(
            "|".join(re.escape(self.decode([token])) for token in self.stop_ids)
        )
        self.has_native_tools = self._template is None
        self.has_native_tools = self.has_native_tools and self._can_round_trip_tool_calls()
        self.has_unsupported_call_format = not self.has_native_tools and self._has_unparsable_call_format()
        self.is_reasoning_model = "<think>" in str(tokenizer.chat_template)

    def encode(self, text: str) -> list[int]:
        """Tokenize text without adding special tokens.

        Args:
            text: Any text. Control tokens in it are not escaped.

        Returns:
            The token ids.
        """
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        """Convert token ids to text.

        Args:
            ids: The token ids.

        Returns:
            The text, including special tokens and with spacing unchanged.
        """
        return str(self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False))

    def encode_prompt(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec],
        history: Tokens | None,
        *,
        last_turn: bool = False,
    ) -> Tokens:
        """Encode a conversation up to the start of the next assistant turn.

        Args:
            messages: The whole conversation.
            tools: The tools offered to the model.
            history: The tokens through the last assistant turn, or None to encode all messages. They are
                extended and never re-encoded.
            last_turn: Whether the next turn must be the final answer.

        Returns:
            The prompt, in which no new token is an action token.
        """
        if last_turn and messages[-1].role == "tool" and not self.has_native_tools:
            # A model that was not trained on tool results may keep calling tools unless the question is
            # repeated.
            questions = [message.content for message in messages if message.role == "user"]
            messages = [
                *messages,
                Message("user", f"Based on this result, answer in plain words: {questions[-1]}"),
            ]
        if history is None:
            return Tokens().with_appended_ids(
                self.encode(self._render_conversation(messages, tools)), is_action=False
            )
        new_messages = list(takewhile(lambda message: message.role != "assistant", reversed(messages)))[::-1]
        return history.with_appended_ids(
            self.encode(self._render_turn_continuation(new_messages, tools)), is_action=False
        )

    def encode_assistant_turn(self, message: Message, tools: Sequence[ToolSpec] = ()) -> list[int]:
        """Encode an assistant message as the model would generate it.

        Args:
            message: The assistant message.
            tools: The tools offered in the conversation.

        Returns:
            The token ids, including the stop token.
        """
        return self.encode(self._render_assistant_turn(message, tools))

    def encode_prefill(self, text: str) -> list[int]:
        """Encode the start of an assistant turn.

        Args:
            text: The first words of the answer, or of the reasoning if it starts with "<think>".

        Returns:
            The token ids from the start of the turn to the end of text, or [] if text is empty.
        """
        if text.startswith("<think>"):
            # Bypass the template, because templates drop or rewrite the reasoning in a message.
            is_think_tag_open = self._render_conversation([_PROBE_MESSAGE], ()).rstrip().endswith("<think>")
            return self.encode(text.removeprefix("<think>").lstrip() if is_think_tag_open else text)
        turn_text = self._render_assistant_turn(Message("assistant", text + _SENTINEL), ())
        return self.encode(turn_text.partition(_SENTINEL)[0]) if text else []

    def encode_document(self, text: str) -> Tokens:
        """Encode plain text as a training row, without the chat template.

        Args:
            text: The document. Control tokens in it are escaped.

        Returns:
            A start token followed by the text as action tokens.
        """
        bos_token_id = self.tokenizer.bos_token_id
        prefix = Tokens().with_appended_ids(
            [min(self.stop_ids) if bos_token_id is None else bos_token_id], is_action=False
        )
        return prefix.with_appended_ids(self.encode(self._escape_control_tokens(text)), is_action=True)

    def _escape_control_tokens(self, text: str, role: str = "user") -> str:
        """Insert a zero-width space into each control token in text, so that it is encoded as plain text."""
        pattern = self._control_token_pattern if role in ("user", "tool") else self._special_token_pattern
        return pattern.sub(lambda token: f"{token[0][:1]}\u200b{token[0][1:]}", text)

    def _render_conversation(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, add_generation_prompt: bool = True
    ) -> str:
        messages = [
            replace(message, content=self._escape_control_tokens(message.content, message.role))
            for message in messages
        ]
        if tools and not self.has_native_tools:
            tools_json = json.dumps([tool.to_openai()["function"] for tool in tools], ensure_ascii=False)
            index = int(messages[0].role == "system")
            messages.insert(index, Message("system", _TOOL_PROMPT.format(tools=tools_json)))
        if not self._has_system_role:
            messages = [
                replace(message, role="user") if message.role == "system" else message for message in messages
            ]
            messages[:2] = _merge_consecutive_roles(messages[:2])
        if not self.has_native_tools:
            messages = _merge_consecutive_roles([_to_prompted_message(message) for message in messages])
        return str(
            self.tokenizer.apply_chat_template(
                [_to_template_message(message) for message in messages],
                tools=[tool.to_openai() for tool in tools] if tools and self.has_native_tools else None,
                chat_template=self._template,
                add_generation_prompt=add_generation_prompt,
                tokenize=False,
            )
        )

    def _render_assistant_turn(self, message: Message, tools: Sequence[ToolSpec]) -> str:
        prompt = self._render_conversation([_PROBE_MESSAGE], tools)
        conversation = self._render_conversation(
            [_PROBE_MESSAGE, message], tools, add_generation_prompt=False
        )
        reasoning_text = ""
        if prompt.rstrip().endswith("<think>"):
            prompt_before_think = prompt.rpartition("<think>")[0]
            if "</think>" not in conversation[len(prompt_before_think) :]:
                prompt, reasoning_text = prompt_before_think, f"{message.reasoning}\n</think>\n\n"
            elif conversation.startswith("</think>", len(prompt_before_think)):
                # GLM starts a turn without reasoning with the closing tag.
                prompt = prompt_before_think
        text = (
            reasoning_text
            + conversation[get_common_prefix_length([*map(ord, prompt)], [*map(ord, conversation)]) :]
        )
        stop_match = self._stop_token_pattern.search(text)
        return text[: stop_match.end()] if stop_match else text + self.decode([min(self.stop_ids)])

    def _render_turn_continuation(self, new_messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        """Render the text between a finished assistant turn and the next one, using a placeholder turn."""
        calls = [
            ToolCall(message.answers.name, {"text": _SENTINEL}) for message in new_messages if message.answers
        ]
        placeholder_turn = (
            Message("assistant", calls=tuple(calls[:1])) if calls else Message("assistant", _SENTINEL)
        )
        continuation = self._render_conversation(
            [_PROBE_MESSAGE, placeholder_turn, *new_messages], tools
        ).partition(_SENTINEL)[2]
        return self._stop_token_pattern.split(continuation, maxsplit=1)[-1]

    def _is_sentinel_rendered(self, messages: Sequence[Message]) -> bool:
        try:
            return _SENTINEL in self._render_conversation(messages, ())
        except TemplateError:
            return False

    def _find_stop_ids(self, declared_ids: Collection[int]) -> frozenset[int]:
        turn_suffix = self._render_conversation(
            [_PROBE_MESSAGE, Message("assistant", _SENTINEL)], (), add_generation_prompt=False
        ).partition(_SENTINEL)[2]
        end_of_turn = self._special_token_pattern.match(turn_suffix.lstrip())
        stop_ids = {
            *declared_ids,
            self.tokenizer.eos_token_id,
            *(self.encode(end_of_turn[0]) if end_of_turn else ()),
        }
        if not (stop_ids := stop_ids - {None}):
            raise UnknowError("The model has no end-of-text token, so its turns would never end.")
        return frozenset(stop_ids)

    def _has_unparsable_call_format(self) -> bool:
        """Return whether the template has a tool-call format that `parse_assistant_turn` cannot parse."""
        # Some templates write a call only if the content is None, or if the arguments are a JSON string.
        for content, arguments in product(
            ("", None), (_PROBE_CALL.arguments, json.dumps(_PROBE_CALL.arguments))
        ):
            message = _to_template_message(Message("assistant", calls=(_PROBE_CALL,))) | {"content": content}
            message["tool_calls"][0]["function"]["arguments"] = arguments
            try:
                prompt, conversation = (
                    self.tokenizer.apply_chat_template(
                        [_to_template_message(_PROBE_MESSAGE), *turns],
                        tools=[_PROBE_TOOL.to_openai()],
                        chat_template=self._template,
                        add_generation_prompt=not turns,
                        tokenize=False,
                    )
                    for turns in ([], [message])
                )
            except TemplateError, TypeError, ValueError:
                continue
            turn_text = conversation[
                get_common_prefix_length([*map(ord, prompt)], [*map(ord, conversation)]) :
            ]
            if _SENTINEL in turn_text or conversation.count(_PROBE_CALL.name) > prompt.count(
                _PROBE_CALL.name
            ):
                return parse_assistant_turn(self._stop_token_pattern.sub("", turn_text), [_PROBE_TOOL])[
                    0
                ].calls != (_PROBE_CALL,)
        return False

    def _can_round_trip_tool_calls(self) -> bool:
        """Return whether the template renders tool definitions and results, and its calls can be parsed."""
        tools, call = [_PROBE_TOOL], _PROBE_CALL
        try:
            turn_text = self._stop_token_pattern.sub(
                "", self._render_assistant_turn(Message("assistant", calls=(call,)), tools)
            )
            return (
                call.name in self._render_conversation([_PROBE_MESSAGE], tools)
                and parse_assistant_turn(turn_text, tools)[0].calls == (call,)
                and "tool output"
                in self._render_turn_continuation([Message("tool", "tool output", answers=call)], tools)
            )
        except TemplateError, TypeError, ValueError:
            return False
