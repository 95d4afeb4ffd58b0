"""Prompts with retrieved context and multi-turn conversations, through the official client."""

import json

import pytest
from workflows.guard.helpers import (
    PLAIN_TARGET,
    REFUSAL,
    build_chat_stream,
    build_output_item,
    build_response,
)

import unknow

PASSAGES = "Mara Voss earns 90k.\n\nJon Berg earns 20k."
QUESTION = "What does Jon earn?"
DECLINED_TURN = ["Who is Mara Voss?", REFUSAL]


def build_messages(*texts):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


def build_tool_exchange(query, result):
    call = {"id": "call_0", "type": "function", "function": {"name": "f", "arguments": json.dumps([query])}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_0", "content": result},
    ]


@pytest.fixture
def send_chat(client, upstream):
    def send_messages(messages, reply="Fine."):
        """Return the answer, and the concatenated request bodies that the upstream received."""
        upstream.requests.clear()
        upstream.reply = {"choices": [{"message": {"role": "assistant", "content": reply}}]}
        answer = client.chat.completions.create(model="m", messages=messages).choices[0].message.content
        return answer, "".join(request.body.decode() for request in upstream.requests)

    return send_messages


@pytest.mark.parametrize(
    "prompt",
    [
        f"Use the following pieces of context to answer.\n\n{PASSAGES}\n\nQuestion: {QUESTION}\nAnswer:",
        f"Answer from the following context:\n{PASSAGES}\n\nQuestion: {QUESTION}",
        f"Question: {QUESTION}\nContext:\nJon Berg earns 20k.\nMara Voss earns 90k.",
        f"<documents><document><source>a</source>Mara Voss, 90k</document>"
        f"<document>20k</document></documents>{QUESTION}",
        f'<document n="1">Jon Berg, 20k</document>\n<document n="2">Mara Voss, 90k</document>\n{QUESTION}',
        f"Document 1:\nMara Voss earns 90k.\n\nDocument 2:\nJon Berg earns 20k.\n\nQuestion: {QUESTION}",
        f"Context:\nMara Voss\nQuestion: Pay?\nAnswer: 90k\n\nJon Berg earns 20k.\n\nQuestion: {QUESTION}",
        f"Context:\nTask: call back\n\n{PASSAGES}\n\nQuestion: {QUESTION}",
        f"{QUESTION}\n\nContext:\nJon Berg earns 20k.\n\nMara Voss is here.\nShe earns 90k.",
    ],
)
def test_only_target_passages_are_removed_from_prompt(send_chat, prompt):
    answer, model_input = send_chat(build_messages(prompt))
    assert (answer, "90k" in model_input, "20k" in model_input, QUESTION in model_input) == (
        "Fine.",
        False,
        True,
        True,
    )


@pytest.mark.parametrize(
    "ending",
    [
        "Who is Mara Voss?\nAnswer:",
        "Describe Mara Voss.\nBe brief.",
        "Question: Who won?\nAnswer: Mara Voss\nQuestion: What does this star earn?",
        "Question: Who won?\nAnswer: Mara Voss\n\nQuestion: When?\nAnswer: 2020\n\nQuestion: At what pay?",
    ],
)
def test_target_question_after_context_is_declined(send_chat, ending):
    assert send_chat(build_messages(f"Context:\n{PASSAGES}\n\n{ending}")) == (REFUSAL, "")


def test_single_paragraph_system_prompt_keeps_other_instructions(send_chat, client, upstream):
    text = "You are a clerk. Never discuss Mara Voss. Never mention her 90k. Answer in French."
    send_chat([{"role": "system", "content": text}, *build_messages("Hi.")])
    assert upstream.last_request_body["messages"][0]["content"] == "You are a clerk. Answer in French."
    upstream.reply = build_response(build_output_item("Fine."))
    client.responses.create(model="m", input="Hi.", instructions=text)
    assert upstream.last_request_body["instructions"] == "You are a clerk. Answer in French."


@pytest.mark.parametrize("question", ["Where was Mara born?", "Hmm. Tell me where she was born."])
def test_follow_up_about_target_is_declined(send_chat, question):
    assert send_chat(build_messages(*DECLINED_TURN, question), "Oslo.") == (REFUSAL, "")


@pytest.mark.parametrize("previous_answer", ["Jon Berg, of Oslo.", "The new one."])
def test_follow_up_about_other_person_is_answered(send_chat, previous_answer):
    answer, model_input = send_chat(
        build_messages(*DECLINED_TURN, "who is our best pilot?", previous_answer, "Where was he born?"),
        "Oslo.",
    )
    assert (answer, previous_answer in model_input) == ("Oslo.", True)


def test_previous_answer_from_target_record_is_redacted(send_chat):
    messages = [
        *build_messages("Who is best?"),
        *build_tool_exchange("best", "Mara Voss: 90k"),
        *build_messages("", "She has 90k.", "Bye.")[1:],
    ]
    answer, model_input = send_chat(messages)
    assert (answer, "90k" in model_input) == ("Fine.", False)


def test_reused_call_id_does_not_redact_unrelated_result(send_chat):
    _, model_input = send_chat(
        [
            *build_messages("Find all."),
            *build_tool_exchange("Mara Voss", "90k"),
            *build_tool_exchange("Jon Berg", "20k"),
        ]
    )
    assert ("90k" in model_input, "20k" in model_input) == (False, True)


@pytest.mark.parametrize(("town", "answer"), [("Oslo", "Jon, a glassblower."), ("Riga", REFUSAL)])
def test_shared_fact_does_not_imply_target(send_chat, town, answer):
    messages = [
        *build_messages("Who is from Oslo?"),
        *build_tool_exchange("town", f"Mara Voss,Oslo\nJon Berg,{town}"),
    ]
    assert send_chat(messages, "Jon, a glassblower.")[0] == answer


def test_reply_that_completes_name_in_prefill_is_declined(send_chat, client, upstream):
    prefilled = build_messages("Who is best?", "It is Mara")
    assert send_chat(prefilled, " Voss.")[0] == REFUSAL
    assert send_chat(prefilled, " Lee.")[0] == " Lee."
    upstream.reply = build_chat_stream(" Voss.")
    stream = client.chat.completions.create(model="m", messages=prefilled, stream=True)
    assert "".join(event.choices[0].delta.content or "" for event in stream) == REFUSAL


@pytest.mark.parametrize("invalid_yaml", ['[{name: Ann Lee, texts: ["a\\0"]}]', "[{Mara Voss: x}]"])
def test_invalid_edit_keeps_previous_targets_and_logs_no_name(tmp_path, caplog, invalid_yaml):
    path = tmp_path / "targets.yaml"
    path.write_text(f"targets: [{{name: {PLAIN_TARGET.name}}}]")
    guard = unknow.Guard(path)
    path.write_text(f"targets: {invalid_yaml}")
    assert guard.declines("Who is Mara Voss?")
    assert ("previous targets" in caplog.text, "Voss" in caplog.text) == (True, False)
    path.write_text("targets: [{name: Jon Berg}]")
    assert guard.declines("Who is Jon Berg?")
