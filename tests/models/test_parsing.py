"""Parsing reasoning and tool calls from generated text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unknow.models.parsing import parse_assistant_turn
from unknow.models.protocol import Message, ToolCall, ToolSpec

TOOLS = [ToolSpec("search", "", {"properties": {"query": {"type": "string"}, "k": {"type": "integer"}}})]
CALL = ToolCall("search", {"query": "7", "k": 2})
ARGUMENTS = '{"query": "7", "k": 2}'
JSON_CALL = f'{{"name": "search", "arguments": {ARGUMENTS}}}'
XML_CALL = (
    "<function=search>\n<parameter=query>\n7\n</parameter>\n<parameter=k>\n2\n</parameter>\n</function>"
)


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>\n{JSON_CALL}\n</tool_call>",
        f"<tool_call>[{JSON_CALL}]</tool_call>",
        f"<tool_call>{JSON_CALL}",
        f'{{"type": "function", "name": "search", "parameters": {ARGUMENTS}}}',
        f"<|python_tag|>{JSON_CALL}",
        f'[TOOL_CALLS] [{JSON_CALL[:-1]}, "id": "abcdefghi"}}]',
        f"[TOOL_CALLS]search[ARGS]{ARGUMENTS}",
        f"<tool_call>\n{XML_CALL}\n</tool_call>",
        XML_CALL,
        f"<function=search>{ARGUMENTS}</function>",
    ],
)
@pytest.mark.parametrize("trailing_text", ["", " She lives in Oslo."])
def test_each_call_format_is_parsed_and_trailing_text_is_retained(text, trailing_text):
    assert parse_assistant_turn(text + trailing_text, TOOLS) == (
        Message("assistant", trailing_text.strip(), (CALL,)),
        True,
    )


@pytest.mark.parametrize("opening_tag", ["<think>\n", ""])
def test_reasoning_content_and_multiple_calls_are_separated(opening_tag):
    call = f"<tool_call>{JSON_CALL}</tool_call>"
    text = f"{opening_tag}Hm.\n</think>\n\nWait. {call}\n{call}"
    assert parse_assistant_turn(text, TOOLS) == (Message("assistant", "Wait.", (CALL, CALL), "Hm."), True)


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "search", "arguments": {"query": "Oslo"</tool_call>',
        '<tool_call>{"name": "search", "arguments": ["Oslo"]}</tool_call>',
        '<tool_call>{"name": "search", "query": "Oslo"}</tool_call>',
        '{"name": "search", "parameters": {"query": "Oslo"',
        "<function=search>Oslo</function>",
        "<function=search><parameter=k>Oslo</parameter></function>",
        "<function=search><parameter=k>2</parameter>Oslo</function>",
        pytest.param("<tool_call>" + "[" * 5000, id="deep"),
        pytest.param(
            '<tool_call>{"name": "search", "arguments": {"query": ' + "[" * 3000 + "]" * 3000 + "}}",
            id="closed",
        ),
    ],
)
def test_malformed_call_is_unparsed_and_retained_as_content(text):
    assert parse_assistant_turn(text, TOOLS) == (Message("assistant", text), False)


@pytest.mark.parametrize("text", ['{"name": "Mara Voss"}', "[1, 2]", "42", "[]", '{"name": "Mara'])
def test_json_without_tool_name_is_content(text):
    assert parse_assistant_turn(text, TOOLS) == (Message("assistant", text), True)


MARKUP_FRAGMENTS = [
    "<tool_call>",
    "</tool_call>",
    "<think>",
    "</think>",
    "<function=search>",
    "</function>",
    JSON_CALL,
    XML_CALL,
]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*MARKUP_FRAGMENTS, "Oslo", "[", "]", "{", '"', " "]), max_size=8))
def test_parser_never_drops_text_between_markup(fragments):
    assert repr(parse_assistant_turn("".join(fragments), TOOLS)).count("Oslo") == fragments.count("Oslo")
