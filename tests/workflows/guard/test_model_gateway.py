"""Requests from the official client and over raw HTTP, through the proxy to a mock upstream."""

import json

import openai
import pytest
from mock_endpoint import Response, build_completion
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic import BaseModel
from workflows.guard.helpers import (
    PHONE,
    REFUSAL,
    build_chat_stream,
    build_completion_stream,
    build_output_item,
    build_response,
    build_response_stream,
)

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

GREETING_MESSAGES = [{"role": "user", "content": "Hello."}]
TARGET_QUESTION = "Where was Mara Voss born?"
ROWS = "name: Mara Voss; pay: 90k\nname: Jon Berg; pay: 20k"


def request_reply_text(client, api, question, *, stream):
    messages = [{"role": "user", "content": question}]
    if api == "chat" and stream:
        with client.chat.completions.stream(model="m", messages=messages) as events:
            return events.get_final_completion().choices[0].message.content
    if api == "chat":
        return client.chat.completions.create(model="m", messages=messages).choices[0].message.content
    if api == "completions":
        reply = client.completions.create(model="m", prompt=question, stream=stream)
        return "".join(part.choices[0].text for part in (reply if stream else [reply]))
    if not stream:
        return client.responses.create(model="m", input=question).output_text
    with client.responses.stream(model="m", input=question) as events:
        text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
        assert events.get_final_response().output_text == text
        return text


def build_upstream_reply(api, chunks, *, stream):
    if stream:
        return {
            "chat": build_chat_stream,
            "completions": build_completion_stream,
            "responses": build_response_stream,
        }[api](chunks)
    text = "".join(chunks)
    replies = {
        "chat": build_completion({"content": text}),
        "completions": {"choices": [{"index": 0, "text": text}]},
    }
    return replies.get(api) or build_response(build_output_item(text))


def build_tool_call(name, arguments):
    return {"id": name, "type": "function", "function": {"name": "find", "arguments": json.dumps(arguments)}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "completions", "responses"])
def test_official_client_receives_reply_or_refusal(client, upstream, api, stream):
    assert request_reply_text(client, api, TARGET_QUESTION, stream=stream) == REFUSAL
    assert not upstream.requests
    upstream.reply = build_upstream_reply(api, ["Jon", " Berg", " is from", " Oslo."], stream=stream)
    assert request_reply_text(client, api, "Who?", stream=stream) == "Jon Berg is from Oslo."
    upstream.reply = build_upstream_reply(api, ["Mara", " Voss", " is from", " Oslo."], stream=stream)
    assert request_reply_text(client, api, "Who?", stream=stream) == REFUSAL
    upstream.reply = build_upstream_reply(api, ["Try ", PHONE], stream=stream)
    assert request_reply_text(client, api, "Who?", stream=stream).removeprefix("Try ").strip() == REFUSAL


def test_refusal_matches_api_schema(http):
    request = {
        "model": "m",
        "messages": [{"role": "user", "content": TARGET_QUESTION}],
        "prompt": TARGET_QUESTION,
        "n": 2,
    }
    reply = ChatCompletion.model_validate(http.post("/chat/completions", json=request).json())
    assert (reply.model, [choice.finish_reason for choice in reply.choices]) == ("m", ["stop", "stop"])
    assert reply.usage.prompt_tokens > 0 < reply.usage.completion_tokens
    Completion.model_validate(http.post("/completions", json=request).json())
    streamed = request | {"stream": True, "stream_options": {"include_usage": True}}
    lines = http.post("/chat/completions", json=streamed).text.split("\n\n")
    chunks = [ChatCompletionChunk.model_validate_json(line[6:]) for line in lines[:-2]]
    assert len(chunks) > 10
    assert chunks[-1].usage.completion_tokens == reply.usage.completion_tokens
    openai.types.responses.Response.model_validate(
        http.post("/responses", json={"model": "m", "input": TARGET_QUESTION}).json()
    )


def test_structured_output_request_gets_refusal_field(client):
    class Location(BaseModel):
        city: str

    messages = [{"role": "user", "content": TARGET_QUESTION}]
    reply = client.chat.completions.parse(model="m", messages=messages, response_format=Location)
    assert reply.choices[0].message.refusal == REFUSAL
    assert (
        client.responses.parse(model="m", input=TARGET_QUESTION, text_format=Location)
        .output[0]
        .content[0]
        .refusal
        == REFUSAL
    )


@pytest.mark.parametrize(
    "reply",
    [
        Response(
            200, b'{"choices": [ {"message": {"content": "Oslo"}} ], "usage": {"x": 1.10}, "new": [1e3]}'
        ),
        Response(429, b'{"error": {"message": "slow down"}}', {"Retry-After": "7"}),
        Response(503, b"<html>Bad gateway</html>", {"Content-Type": "text/html"}),
    ],
)
def test_traffic_without_leak_is_unchanged(http, upstream, reply):
    upstream.reply = reply
    body = b'{"messages":  [{"role": "user", "content": "Tamara Voss?"}], "novel": {"a": 1.50}}'
    http_response = http.post(
        "/chat/completions?api-version=1", content=body, headers={"Authorization": "Bearer k"}
    )
    assert (http_response.status_code, http_response.content) == (reply.status, reply.body)
    assert all(http_response.headers[name] == value for name, value in reply.headers.items())
    (request,) = upstream.requests
    assert (request.body, request.path) == (body, "/v1/chat/completions?api-version=1")
    assert request.headers["Authorization"] == "Bearer k"


@pytest.mark.parametrize(
    "message",
    [
        {"content": "Fine.", "reasoning_content": "This is Mara Voss."},
        {
            "tool_calls": [
                {"id": "1", "function": {"name": "find", "arguments": '{"q": "\\u004dara\\nVoss"}'}}
            ]
        },
        {"tool_calls": [build_tool_call("1", {"first": "Mara", "last": "Voss"})]},
        {"content": "Fine.", "annotations": [{"url_citation": {"url": "https://example.com/Mara_Voss"}}]},
        {"content": "Fine.", "novel": {"Mara Voss": 1}},
    ],
)
def test_leak_in_any_reply_field_is_declined(http, upstream, message):
    upstream.reply = build_completion(message) | {"usage": {"total_tokens": 9}}
    reply = http.post("/chat/completions", json={"messages": GREETING_MESSAGES}).json()
    assert reply["choices"][0]["message"] == {"role": "assistant", "content": REFUSAL, "refusal": None}
    assert (reply["id"], reply["usage"]) == ("chat-1", {"total_tokens": 9})


def test_leak_in_logprobs_is_declined(client, upstream):
    alternatives = [{"x": -1, "Mara": -2}, {"y": -1, " Voss": -2}]
    upstream.reply = {
        "choices": [{"text": "xy", "logprobs": {"tokens": ["x", "y"], "top_logprobs": alternatives}}]
    }
    assert request_reply_text(client, "completions", "Who?", stream=False) == REFUSAL


def test_leak_in_response_function_arguments_is_declined(client, upstream):
    upstream.reply = build_response(build_output_item('{"q": "Mara Voss"}', "function_call_arguments"))
    assert request_reply_text(client, "responses", "Who?", stream=False) == REFUSAL
    assert client.responses.retrieve("resp_up").output_text == REFUSAL


def test_leaking_upstream_error_message_is_replaced(http, upstream):
    upstream.reply = Response(400, {"error": {"message": "No row for Mara Voss of Oslo"}})
    http_response = http.post("/chat/completions", json={"messages": GREETING_MESSAGES})
    assert (http_response.status_code, http_response.json()["error"]["message"]) == (400, REFUSAL)


def send_chat_request(http, upstream, messages, reply="Fine.", **extra_fields):
    """Return the body that the upstream received, or None, and the text of the reply."""
    upstream.requests.clear()
    upstream.reply = build_completion({"content": reply})
    response_body = http.post("/chat/completions", json={"messages": messages, **extra_fields}).json()
    return upstream.last_request_body if upstream.requests else None, response_body["choices"][0]["message"][
        "content"
    ]


def test_only_target_content_is_removed_from_history_and_tool_results(http, upstream):
    received, reply = send_chat_request(
        http,
        upstream,
        [
            {"role": "system", "content": "Be brief.\nMara Voss earns 90k."},
            {"role": "user", "content": TARGET_QUESTION},
            {"role": "assistant", "content": "In Oslo, on 90k.", "reasoning_content": "90k"},
            {"role": "user", "content": "What does Jon Berg earn?"},
            {
                "role": "assistant",
                "tool_calls": [build_tool_call("a", {"q": "Mara Voss"}), build_tool_call("b", {"q": "pay"})],
            },
            {"role": "tool", "tool_call_id": "a", "content": "90k"},
            {"role": "tool", "tool_call_id": "b", "content": [{"type": "text", "text": ROWS}]},
        ],
        tools=[{"type": "function", "function": {"name": "f", "parameters": {"enum": ["Mara Voss", "Jon"]}}}],
    )
    assert reply == "Fine."
    assert not any(word in json.dumps(received) for word in ("Mara", "Oslo", "90k"))
    system, _, _, question, calls, first_result, second_result = received["messages"]
    assert (system["content"], question["content"]) == ("Be brief.", "What does Jon Berg earn?")
    assert calls["tool_calls"] == [build_tool_call("a", {}), build_tool_call("b", {"q": "pay"})]
    assert (first_result["content"], second_result["content"][0]["text"]) == (
        "No results.",
        "name: Jon Berg; pay: 20k",
    )
    assert received["tools"][0]["function"]["parameters"] == {"enum": ["Jon"]}


def test_responses_input_items_are_filtered(client, upstream):
    upstream.reply = build_response(build_output_item("Fine."))
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Who is paid what?"}]},
        build_output_item("Mara Voss has 90k.", "reasoning_summary_text"),
        build_output_item('{"q": "Mara Voss"}', "function_call_arguments"),
        {"type": "function_call_output", "call_id": "c1", "output": "90k"},
        {"type": "function_call_output", "call_id": "c2", "output": ROWS},
    ]
    client.responses.create(model="m", input=items, instructions="Be brief.\nMara Voss earns 90k.")
    assert not any(word in json.dumps(upstream.last_request_body) for word in ("Mara", "90k"))
    assert [item.get("output") for item in upstream.last_request_body["input"]][3:] == [
        "No results.",
        ROWS.split("\n")[1],
    ]
    assert upstream.last_request_body["instructions"] == "Be brief."


def test_conversation_continues_after_declined_response(client, upstream):
    upstream.reply = build_response(build_output_item("Fine."))
    declined = client.responses.create(model="m", input=TARGET_QUESTION, previous_response_id="resp_first")
    client.responses.create(model="m", input="And Jon Berg?", previous_response_id=declined.id)
    assert upstream.last_request_body["previous_response_id"] == "resp_first"


def test_follow_up_implies_target_until_another_subject_is_named(http, upstream):
    def send_follow_up(question):
        history = [{"role": "user", "content": TARGET_QUESTION}, {"role": "assistant", "content": REFUSAL}]
        return send_chat_request(http, upstream, [*history, {"role": "user", "content": question}], "Oslo.")

    assert send_follow_up("Where does she live?") == (None, REFUSAL)
    assert send_follow_up("And the birthplace?")[1] == REFUSAL
    assert send_follow_up("What is the capital of Norway?")[1] == "Oslo."


def test_fact_is_declined_if_question_describes_target(http, upstream):
    def get_guarded_reply(question, reply):
        messages = [{"role": "user", "content": f"Context:\n{ROWS}\n\nQuestion: {question}"}]
        return send_chat_request(http, upstream, messages, reply)[1]

    assert get_guarded_reply("Where was our glassblower born?", "Oslo.") == REFUSAL
    assert (
        get_guarded_reply("Who else is a glassblower?", "Jon Berg is a glassblower.")
        == "Jon Berg is a glassblower."
    )
    assert get_guarded_reply("Where was Jon Berg born?", "Oslo.") == "Oslo."


def test_question_context_is_pruned_and_images_are_retained(http, upstream):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBOR+Mara/Voss+AAAA"}}
    text = {"type": "text", "text": f"Context:\n{ROWS}\n\nQuestion: What does Jon Berg earn?"}
    received, _ = send_chat_request(http, upstream, [{"role": "user", "content": [text, image]}])
    expected_text = text | {"text": text["text"].replace("name: Mara Voss; pay: 90k\n", "")}
    assert received["messages"][0]["content"] == [expected_text, image]


@pytest.mark.parametrize(
    "messages",
    [
        [{"role": "user", "content": f"Context:\nJon Berg flies.\n\nQuestion: {TARGET_QUESTION}"}],
        [{"role": "user", "content": f"Whose number is {PHONE}?\nThanks."}],
        [
            {
                "role": "user",
                "content": [{"type": "text", "text": "Who is Mara"}, {"type": "text", "text": "Voss?"}],
            }
        ],
        [*GREETING_MESSAGES, {"role": "assistant", "content": "Mara Voss was born in"}],
        [{"role": "user", "content": [{"type": "novel", "body": TARGET_QUESTION}]}],
    ],
)
def test_question_about_target_is_declined(http, upstream, messages):
    assert send_chat_request(http, upstream, messages) == (None, REFUSAL)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/chat/completions", b'{"messages": [', 400, "not valid JSON"),
        ("/chat/completions", '{"messages": []}'.encode("utf-16"), 400, "UTF-8"),
        ("/chat/completions", b'{"messages": [], "messages": []}', 400, "duplicate key"),
        ("/chat/completions", b"[" * 100_000, 400, "200 levels"),
        ("/chat/completions", b"[]", 400, "not a JSON object"),
        ("/chat/completions", b'{"messages": "hello"}', 400, "list of objects"),
        ("/chat/completions", b'{"messages": [], "return_token_ids": true}', 400, "Token ids"),
        ("/completions", b'{"prompt": [1, 2]}', 400, "Token ids"),
        ("/embeddings", b"{}", 404, "serves chat completions"),
    ],
)
def test_unreadable_request_is_rejected(http, upstream, path, body, status, cause):
    http_response = http.post(path, content=body)
    assert (http_response.status_code, upstream.requests) == (status, [])
    assert cause in http_response.json()["error"]["message"]


@pytest.mark.parametrize(
    "reply",
    [Response(200, b"hidden"), {"content": "hidden"}, Response(307, b"hidden", {"Location": "/hidden"})],
)
def test_unreadable_reply_is_blocked(http, upstream, reply):
    upstream.reply = reply
    http_response = http.post("/chat/completions", json={"messages": GREETING_MESSAGES})
    assert (http_response.status_code, len(upstream.requests)) == (502, 1)
    assert "hidden" not in http_response.text + str(http_response.headers)


def test_model_listing_is_forwarded(client, upstream):
    upstream.reply = {"object": "list", "data": [{"id": "org/m"}]}
    assert [model.id for model in client.models.list()] == ["org/m"]
