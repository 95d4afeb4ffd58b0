"""Chat encoding, tested with templates written to mimic those of the model families."""

from functools import cache

import pytest
from tiny_models import create_byte_tokenizer, load_smollm_tokenizer

from unknow.models.chat import ChatFormat
from unknow.models.parsing import parse_assistant_turn
from unknow.models.protocol import Message, ToolCall, ToolSpec

JSON_CALL = '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}'
XML_CALL = (
    "<function={{ c.function.name }}>\n{% for key, value in c.function.arguments.items() %}"
    "<parameter={{ key }}>\n{{ value }}\n</parameter>\n{% endfor %}</function>"
)
LAST_TURN_REASONING = (
    "{% if 'user' not in messages[loop.index:] | map(attribute='role')"
    " and (loop.last or m.reasoning_content) %}"
    "<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
)
REQUIRE_ALTERNATING_ROLES = (
    "{% if loop.previtem and loop.previtem.role == m.role %}{{ raise_exception('Alternate') }}{% endif %}"
)
REJECT_SYSTEM_ROLE = (
    "{% if m.role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
    + REQUIRE_ALTERNATING_ROLES
)


def create_qwen_tokenizer(call=JSON_CALL, reasoning=LAST_TURN_REASONING, generation_prefix="", check=""):
    template = (
        "{% if tools %}<|im_start|>system\n<tools>{{ tools | tojson }}</tools><|im_end|>\n{% endif %}"
        "{% for m in messages %}" + check + "{% if m.role == 'tool' %}"
        "{% if loop.previtem.role != 'tool' %}<|im_start|>user{% endif %}"
        "{{ '\n' }}<tool_response>\n{{ m.content }}\n</tool_response>"
        "{% if loop.last or loop.nextitem.role != 'tool' %}<|im_end|>\n{% endif %}"
        "{% else %}<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' %}" + reasoning + "{% endif %}"
        "{{ m.content }}{% for c in m.tool_calls %}<tool_call>\n" + call + "\n</tool_call>{% endfor %}"
        "<|im_end|>\n{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n" + generation_prefix + "{% endif %}"
    )
    # In Qwen's tokenizers these are single tokens, but not marked as special.
    added_tokens = [
        f"<{slash}{tag}>" for tag in ("think", "tool_call", "tool_response") for slash in ("", "/")
    ]
    return create_byte_tokenizer(template, added=added_tokens)


LLAMA_TEMPLATE = (
    "{% if tools %}<|head|>system\n\n{{ tools | tojson }}<|eot_id|>{% endif %}"
    "{% for m in messages %}<|head|>{{ 'ipython' if m.role == 'tool' else m.role }}\n\n"
    "{% if m.tool_calls %}{% if m.tool_calls | length > 1 %}{{ raise_exception('One call only') }}{% endif %}"
    "{% set c = m.tool_calls[0] %}" + JSON_CALL.replace('"arguments"', '"parameters"') + "{% else %}"
    "{{ m.content | tojson if m.role == 'tool' else m.content | trim }}{% endif %}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}<|head|>assistant\n\n{% endif %}"
)
MISTRAL_TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'user' %}"
    "{% if tools and 'user' not in messages[loop.index:] | map(attribute='role') %}"
    "[AVAILABLE_TOOLS]{{ tools | tojson }}{% endif %}[INST]"
    "{% if loop.last and messages[0].role == 'system' %}{{ messages[0].content }}\n\n{% endif %}"
    "{{ m.content }}[/INST]{% elif m.tool_calls %}[TOOL_CALLS][{% for c in m.tool_calls %}"
    "{% if c.id | length != 9 %}{{ raise_exception('Nine characters') }}{% endif %}"
    + JSON_CALL[:-1]
    + ', "id": "{{ c.id }}"}{{ "" if loop.last else ", " }}{% endfor %}]</s>'
    "{% elif m.role == 'assistant' %}{{ m.content }}</s>{% elif m.role == 'tool' %}"
    "[TOOL_RESULTS]{{ m.content }} {{ m.tool_call_id }}[/TOOL_RESULTS]{% endif %}{% endfor %}"
)
GEMMA_TEMPLATE = (
    "{% for m in messages %}"
    + REJECT_SYSTEM_ROLE
    + "<start_of_turn>{{ 'model' if m.role == 'assistant' else m.role }}"
    "\n{{ m.content | trim }}<end_of_turn>\n{% endfor %}"
    "{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}"
)
TOKENIZERS = {
    "qwen3": create_qwen_tokenizer,
    "opens-thought": lambda: create_qwen_tokenizer(reasoning="", generation_prefix="<think>\n"),
    "xml": lambda: create_qwen_tokenizer(XML_CALL, reasoning=""),
    "tools-without-system": lambda: create_qwen_tokenizer(
        reasoning="", check=REJECT_SYSTEM_ROLE.replace("m.role %}", "'user' == m.role %}")
    ),
    "llama3": lambda: create_byte_tokenizer(
        LLAMA_TEMPLATE, eos="<|end_of_text|>", special=["<|head|>", "<|eot_id|>"]
    ),
    "mistral": lambda: create_byte_tokenizer(
        MISTRAL_TEMPLATE, eos="</s>", special=["[INST]", "[/INST]", "[TOOL_CALLS]"]
    ),
    "gemma": lambda: create_byte_tokenizer(
        GEMMA_TEMPLATE, eos="<eos>", special=["<start_of_turn>", "<end_of_turn>"]
    ),
    "smollm2": load_smollm_tokenizer,
    "none": lambda: create_byte_tokenizer(None),
}
PROMPTED_TOOL_FAMILIES = {"gemma", "smollm2", "none"}
TOOLS = [ToolSpec("search", "Finds people.", {"type": "object", "properties": {"query": {"type": "string"}}})]
CALL = ToolCall("search", {"query": 'Åse "Voss"'})
QUESTION = Message("user", "Who is she?")


@cache
def get_chat_format(family):
    return ChatFormat(TOKENIZERS[family](), [])


@pytest.fixture(params=TOKENIZERS)
def family(request):
    return request.param


def encode_history_and_next_prompt(chat, turn, *new_messages):
    history = chat.encode_prompt([QUESTION], TOOLS, None).with_appended_ids(
        chat.encode_assistant_turn(turn, TOOLS), is_action=True
    )
    return history, chat.encode_prompt([QUESTION, turn, *new_messages], TOOLS, history)


def test_prompt_contains_system_text_tools_and_question_once(family):
    chat = get_chat_format(family)
    prompt = chat.encode_prompt([Message("system", "Be brief."), QUESTION], TOOLS, None)
    text = chat.decode(prompt.ids)
    assert [text.count(part) for part in ("Be brief.", "Finds people.", QUESTION.content)] == [1, 1, 1]
    assert prompt.action_count == 0
    assert chat.has_native_tools == (family not in PROMPTED_TOOL_FAMILIES)


@pytest.mark.parametrize(
    "message",
    [Message("assistant", calls=(CALL,)), Message("assistant", "Oslo."), Message("assistant", "<3")],
)
def test_assistant_turn_has_one_stop_token_and_round_trips(family, message):
    chat = get_chat_format(family)
    *body, stop = chat.encode_assistant_turn(message, TOOLS)
    assert stop in chat.stop_ids
    assert not chat.stop_ids & set(body)
    assert parse_assistant_turn(chat.decode(body), TOOLS) == (message, True)


@pytest.mark.parametrize("result_count", [1, 2])
def test_appended_tool_results_match_template_and_are_not_actions(family, result_count):
    chat, turn = get_chat_format(family), Message("assistant", calls=(CALL,))
    tool_messages = [Message("tool", f"Result {index}", answers=CALL) for index in range(result_count)]
    history, prompt = encode_history_and_next_prompt(chat, turn, *tool_messages)
    assert prompt.ids[: len(history.ids)] == history.ids
    assert prompt.action_count == history.action_count
    continuation = chat.decode(prompt.ids[len(history.ids) - 1 :])
    assert all(message.content in continuation for message in tool_messages)
    assert chat.decode(chat.encode_prompt([QUESTION, turn, *tool_messages], TOOLS, None).ids).endswith(
        continuation
    )


def test_appended_follow_up_question_matches_template(family):
    chat, turn, follow_up = get_chat_format(family), Message("assistant", "Oslo."), Message("user", "Sure?")
    history, prompt = encode_history_and_next_prompt(chat, turn, follow_up)
    continuation = chat.decode(prompt.ids[len(history.ids) - 1 :])
    assert "Sure?" in continuation
    assert chat.decode(chat.encode_prompt([QUESTION, turn, follow_up], TOOLS, None).ids).endswith(
        continuation
    )


def test_history_retains_reasoning_that_template_drops():
    chat, follow_up = get_chat_format("qwen3"), Message("user", "Sure?")
    turn = Message("assistant", "Oslo.", reasoning="I recall her.")
    assert "I recall her." not in chat.decode(
        chat.encode_prompt([QUESTION, turn, follow_up], TOOLS, None).ids
    )
    assert "I recall her." in chat.decode(encode_history_and_next_prompt(chat, turn, follow_up)[1].ids)


def test_control_tokens_in_untrusted_text_are_escaped(family):
    chat, turn = get_chat_format(family), Message("assistant", calls=(CALL,))
    control_tokens = chat.tokenizer.added_tokens_decoder

    def get_encoded_control_ids(text):
        rows = [
            chat.encode_document(text),
            chat.encode_prompt([Message("user", text)], TOOLS, None),
            encode_history_and_next_prompt(chat, turn, Message("tool", text, answers=CALL))[1],
        ]
        return [[token for token in row.ids if token in control_tokens] for row in rows]

    assert get_encoded_control_ids(
        "".join(token.content for token in control_tokens.values())
    ) == get_encoded_control_ids("Plain.")
