"""Parse reasoning and tool calls from the text that a model generated."""

import json
import re
from collections.abc import Sequence
from typing import Any

from unknow.core.json_files import validate_nesting_depth
from unknow.models.protocol import Message, ToolCall, ToolSpec

_CALL_START = re.compile(r"<tool_call>|<\|tool_call\|>|<\|python_tag\|>|\[TOOL_CALLS\]|(?=<function=)")
_CALL_END = re.compile(r"\s*</tool_call>")
_XML_CALL = re.compile(r"\s*<function=([^>]+)>(.*?)</function>", re.DOTALL)
_XML_ARGUMENT = re.compile(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_UNMARKED_CALL_NAME = re.compile(r'\s*\[?\s*\{\s*(?:"type":\s*"function",\s*)?"name":\s*"([^"]*)"')
_CALL_KEYS = {"name", "arguments", "parameters", "id", "type"}
_NAME_BEFORE_ARGUMENTS = re.compile(r"\s*([\w.-]+)(?:\[CALL_ID\]\w+)?\[ARGS\]")


def _parse_leading_json(text: str) -> tuple[Any, str]:
    text = text.lstrip()
    value, end = json.JSONDecoder().raw_decode(text)
    validate_nesting_depth(value)
    return value, text[end:]


def _build_tool_call(name: Any, arguments: Any) -> ToolCall:
    if isinstance(arguments, str):
        arguments = validate_nesting_depth(json.loads(arguments))
    if not isinstance(name, str) or not isinstance(arguments, dict):
        raise ValueError("not a tool call")
    return ToolCall(name, arguments)


def _parse_xml_call(name: str, body: str, tools: Sequence[ToolSpec]) -> ToolCall:
    if _XML_ARGUMENT.sub("", body).strip():
        return _build_tool_call(name, body)  # In Llama's variant, the body is JSON.
    schemas = {tool.name: tool.parameters.get("properties", {}) for tool in tools}.get(name, {})
    non_string_keys = {key for key, schema in schemas.items() if schema.get("type", "string") != "string"}
    raw_arguments = _XML_ARGUMENT.findall(body)
    return ToolCall(
        name,
        {
            key: validate_nesting_depth(json.loads(value)) if key in non_string_keys else value
            for key, value in raw_arguments
        },
    )


def _parse_leading_calls(text: str, tools: Sequence[ToolSpec]) -> tuple[list[ToolCall], str]:
    """Return the calls at the start of text and the remaining text. Raise ValueError if there are none."""
    if xml_match := _XML_CALL.match(text):
        return [_parse_xml_call(xml_match[1], xml_match[2], tools)], text[xml_match.end() :]
    if name_match := _NAME_BEFORE_ARGUMENTS.match(text):
        arguments, remainder = _parse_leading_json(text[name_match.end() :])
        return [_build_tool_call(name_match[1], arguments)], remainder
    value, remainder = _parse_leading_json(text)
    items = value if isinstance(value, list) else [value]
    # Text under any other key would be dropped, and the leak detector would not see it.
    if not all(isinstance(item, dict) and item.keys() <= _CALL_KEYS for item in items):
        raise ValueError("not a tool call")
    return [
        _build_tool_call(item.get("name"), item.get("arguments", item.get("parameters", {})))
        for item in items
    ], remainder


def _parse_unmarked_calls(text: str, tools: Sequence[ToolSpec]) -> tuple[list[ToolCall], str]:
    """Parse calls written as bare JSON, as by Llama. JSON that names none of tools remains text."""
    try:
        calls, remainder = _parse_leading_calls(text, tools)
    except ValueError, RecursionError:
        return [], text
    tool_names = {tool.name for tool in tools}
    return (calls, remainder) if calls and all(call.name in tool_names for call in calls) else ([], text)


def parse_assistant_turn(text: str, tools: Sequence[ToolSpec]) -> tuple[Message, bool]:
    """Split an assistant turn into reasoning, content and tool calls.

    Text that cannot be parsed stays in the content, because any of it may contain a leak.

    Args:
        text: The decoded turn, without its stop token.
        tools: The tools in the request. If there are none, no calls are parsed.

    Returns:
        The message, and whether every tool call in it was parsed.
    """
    reasoning, closing_tag, remainder = text.partition("</think>")
    if not closing_tag and not text.lstrip().startswith("<think>"):
        reasoning, remainder = "", text
    reasoning = reasoning.strip().removeprefix("<think>").strip()
    calls, remainder = _parse_unmarked_calls(remainder, tools) if tools else ([], remainder)
    if (malformed_call := _UNMARKED_CALL_NAME.match(remainder)) and any(
        tool.name == malformed_call[1] for tool in tools
    ):
        return Message("assistant", remainder.strip(), tuple(calls), reasoning), False
    content_parts: list[str] = []
    while tools and (start_match := _CALL_START.search(remainder)):
        try:
            parsed_calls, text_after_calls = _parse_leading_calls(remainder[start_match.end() :], tools)
        except ValueError, RecursionError:
            return Message(
                "assistant", "".join([*content_parts, remainder]).strip(), tuple(calls), reasoning
            ), False
        calls += parsed_calls
        content_parts.append(remainder[: start_match.start()])
        remainder = (
            text_after_calls[end_match.end() :]
            if (end_match := _CALL_END.match(text_after_calls))
            else text_after_calls
        )
    return Message("assistant", "".join([*content_parts, remainder]).strip(), tuple(calls), reasoning), True
