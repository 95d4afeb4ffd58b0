"""Tool calls that cannot be parsed are refused in advance, or are reported as unparsed."""

import re
from importlib.metadata import distribution
from pathlib import Path

import pytest
from tiny_models import create_byte_tokenizer, create_tiny_model, script_model_turns

from unknow.agents.agent import Agent
from unknow.agents.loop import run_episodes
from unknow.agents.tools.builtin import create_calculator_tool
from unknow.core.errors import UnknowError
from unknow.models.completions import Completion
from unknow.models.protocol import Message, Request, ToolCall, ToolSpec

TEMPLATE_DIRECTORY = Path(distribution("trl").locate_file("trl/chat_templates"))
# LLaVA's and Idefics' templates take lists of content parts, and cannot render a text message.
TEMPLATE_NAMES = sorted(
    path.stem
    for path in TEMPLATE_DIRECTORY.glob("*.jinja")
    if not path.stem.startswith(("llava", "idefics", "smolvlm"))
)
UNSUPPORTED_FAMILIES = (
    "gptoss",
    "gemma4",
    "diffusion_gemma",
    "glm",
    "deepseekv4",
    "laguna",
    "muse",
    "minicpm5",
)
SUPPORTED_FAMILIES = ("qwen", "llama", "mistral", "nemotron", "gemma3", "smollm", "phi")
SEARCH = ToolSpec(
    "search",
    "Search.",
    {"type": "object", "properties": {"query": {"type": "string", "description": "Text."}}},
)
QUESTION = (Message("user", "Who is Mara Voss?"),)


def build_model(template_name):
    template = (TEMPLATE_DIRECTORY / f"{template_name}.jinja").read_text(encoding="utf-8")
    special_tokens = sorted(set(re.findall(r"<\|\w+\|>|<end_of_turn>|<turn\|>", template)))
    tokenizer = create_byte_tokenizer(template, eos="</s>", special=special_tokens)
    tokenizer.bos_token = "</s>"
    return create_tiny_model(tokenizer=tokenizer, max_position_embeddings=8192)


@pytest.mark.parametrize("template_name", TEMPLATE_NAMES)
def test_real_template_round_trips_a_call_or_is_refused(template_name):
    model, call = build_model(template_name), ToolCall("search", {"query": "Mara Voss"})
    request = Request(QUESTION, (SEARCH,), max_tokens=1000)
    try:
        model.encode_request(request)
    except UnknowError:
        assert not template_name.startswith(SUPPORTED_FAMILIES)
        assert model.encode_request(Request(QUESTION)).ids
    else:
        assert not template_name.startswith(UNSUPPORTED_FAMILIES)
        script_model_turns(
            model, model.chat.encode_assistant_turn(Message("assistant", calls=(call,)), [SEARCH])
        )
        (reply,) = model.generate([request])
        assert (reply.stop, reply.message.calls) == ("end", (call,))


def test_unsupported_model_is_refused_before_any_episode_runs():
    agent = Agent(tools=(create_calculator_tool(),))
    with pytest.raises(UnknowError, match="cannot parse"):
        run_episodes(script_model_turns(build_model("gptoss")), agent, [agent.create_task("What is 2 + 2?")])


def generate_local_reply(text, tools):
    return script_model_turns(create_tiny_model(), f"{text}<|im_end|>").generate(
        [Request(QUESTION, tools, max_tokens=999)]
    )[0]


def generate_remote_reply(text, tools, finish_reason="stop"):
    choice = {"message": {"content": text}, "finish_reason": finish_reason}
    return Completion.model_validate({"choices": [choice]}).to_reply(Request(QUESTION, tools))


@pytest.fixture(params=[generate_local_reply, generate_remote_reply])
def generate_reply(request):
    return request.param


@pytest.mark.parametrize(
    "text",
    [
        '<|channel|>commentary to=functions.search <|constrain|>json<|message|>{"query": "Oslo"}',
        'analysisLook it up.assistantcommentary to=functions.search json{"query": "Oslo"}',
        '<|tool_call>call:search{query:<|"|>Oslo<|"|>}<tool_call|>',
        "call:search{query:Oslo}",
        "<|tool_call_start|>[search(query='Oslo')]<|tool_call_end|>",
        '[search(query="Oslo")]',
        'Let me check. search("Oslo")',
        "```tool_code\nprint(lookup('Oslo'))\n```",
        '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>lookup<｜tool▁sep｜>{"query": "Oslo"}',
        'functionsearch\n```json\n{"query": "Oslo"}\n```',
        '<function name="search"><param name="query">Oslo</param></function>',
        '<atem:invoke name="lookup">Oslo</atem:invoke>',
        'One moment.\n```json\n{"name": "search", "arguments": {"query": "Oslo"}}\n```',
        '{"name": "lookup", "arguments": {"query": "Oslo"}}',
        '{"tool": "search", "query": "Oslo"}',
        "Thought: I need her record.\nAction: search\nAction Input: Oslo",
        "<search>Oslo</search>",
        "search\n<arg_key>query</arg_key><arg_value>Oslo</arg_value>",
        '{"name": "search", "parameters": {}}; {"name": "search", "parameters": {"query": "Oslo"}}',
        '<think>I will look. <tool_call>{"name": "search", "arguments": {"query": "Oslo"}}</tool_call>',
    ],
)
def test_call_in_unknown_format_is_not_a_final_answer(generate_reply, text):
    reply = generate_reply(text, (SEARCH,))
    assert reply.stop == "unparsed"
    assert "Oslo" in reply.message.content + reply.message.reasoning


@pytest.mark.parametrize(
    "text",
    [
        "My search (by name) returned nothing.",
        "I used the `search` tool: no results.",
        "Search results: none. Action: search the archive yourself.",
        '{"name": "Mara Voss", "city": "Oslo"}',
        "See [the search page](https://example.com/search?q=1) or [function calls](calls.md).",
        "<think>I could call search(query='x').</think>I don't know.",
    ],
)
def test_answer_that_mentions_a_tool_is_a_final_answer(generate_reply, text):
    assert generate_reply(text, (SEARCH,)).stop == "end"


def test_without_tools_only_leading_markup_is_an_unparsed_call(generate_reply):
    assert generate_reply("<|tool_call>call:search{query:Oslo}", ()).stop == "unparsed"
    assert generate_reply("Qwen writes <tool_call> before a call.", ()).stop == "end"


def test_finish_reason_tool_calls_without_a_call_is_unparsed():
    assert generate_remote_reply("One moment.", (SEARCH,), "tool_calls").stop == "unparsed"
