"""`RemoteModel` against a mock chat endpoint."""

import threading
import time

import pytest
from mock_endpoint import Response, build_completion, serve_chat_endpoint

from unknow.core.errors import UnknowError
from unknow.models.protocol import PREFILL_UNSUPPORTED_ERROR, Message, Request, ToolCall, ToolSpec
from unknow.models.remote import RemoteModel


@pytest.fixture(autouse=True)
def _short_delays(monkeypatch):
    monkeypatch.setattr("unknow.models.retry.INITIAL_BACKOFF_SECONDS", 0.001)


def build_request(text="Hi"):
    return Request((Message("user", text),))


def respond_with_hello(body):
    return {"content": "Hello"}


def get_reply_for_response(response):
    with serve_chat_endpoint(lambda body: response) as url:
        return RemoteModel(url, "test").generate([build_request()])[0]


def build_tool_call_message(arguments):
    return {"tool_calls": [{"id": "c1", "function": {"name": "search", "arguments": arguments}}]}


def test_eight_requests_run_concurrently_and_preserve_order():
    barrier = threading.Barrier(8, timeout=20)

    def echo(body):
        barrier.wait()
        return {"content": body["messages"][0]["content"]}

    with serve_chat_endpoint(echo) as url:
        model = RemoteModel(url)
        with model.open_session():
            replies = model.generate([build_request(str(n)) for n in range(16)])
    assert model.name == "test"
    assert [(reply.message.content, reply.stop) for reply in replies] == [(str(n), "end") for n in range(16)]


def test_tool_call_and_result_round_trip():
    bodies = []
    tool = ToolSpec("search", "Finds things.", {"type": "object"})
    with serve_chat_endpoint(
        lambda body: bodies.append(body) or build_tool_call_message('{"query": "é"}')
    ) as url:
        model = RemoteModel(url)
        [reply] = model.generate([build_request()])
        result = Message("tool", "found", answers=reply.message.calls[0])
        model.generate([Request((reply.message, result), (tool,), temperature=0.5, max_tokens=9, seed=3)])
    assert (reply.message.calls, reply.stop) == ((ToolCall("search", {"query": "é"}, "c1"),), "end")
    assert bodies[0]["max_tokens"] == 1024
    assert "tools" not in bodies[0]
    call = {"id": "c1", "type": "function", "function": {"name": "search", "arguments": '{"query": "é"}'}}
    assert bodies[1] == {
        "model": "test",
        "messages": [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "found", "tool_call_id": "c1"},
        ],
        "tools": [tool.to_openai()],
        "temperature": 0.5,
        "max_tokens": 9,
        "seed": 3,
    }


@pytest.mark.parametrize(
    ("response", "content", "reasoning", "stop"),
    [
        ({"content": "A", "reasoning_content": "R"}, "A", "R", "end"),
        ({"content": "A", "reasoning": "R", "reasoning_content": "R"}, "A", "R", "end"),
        ({"content": "A", "reasoning_details": [{"type": "reasoning.text", "text": "R"}]}, "A", "R", "end"),
        ({"content": "A", "thinking_blocks": [{"thinking": "R", "signature": "x"}]}, "A", "R", "end"),
        ({"content": "A", "thinking": "R", "reasoning_text": "S"}, "A", "S\nR", "end"),
        ({"content": [{"thinking": [{"type": "text", "text": "R"}]}, {"text": "A"}]}, "A", "R", "end"),
        (build_tool_call_message(""), "", "", "end"),
        ({"content": "<think>R</think>\nA"}, "A", "R", "end"),
        ({"content": "R</think>A"}, "A", "R", "end"),
        ({"content": [{"type": "text", "text": "A"}]}, "A", "", "end"),
        ({"content": None, "refusal": "No."}, "No.", "", "end"),
        (build_completion({"content": "<think>R"}, "length"), "", "R", "length"),
        (build_tool_call_message('{"query": "Mara'), 'search({"query": "Mara)', "", "unparsed"),
        (build_tool_call_message('["Mara"]'), 'search(["Mara"])', "", "unparsed"),
        (build_completion({"content": "Par"}, "content_filter"), "Par", "", "error"),
        ({"content": " ", "reasoning": "R"}, "", "R", "error"),
        ({"choices": []}, "", "", "error"),
        ({"content": 5}, "", "", "error"),
        (Response(body=b"<html>"), "", "", "error"),
        (Response(body=b""), "", "", "error"),
        (400, "", "", "error"),
        (429, "", "", "error"),
        (500, "", "", "error"),
    ],
)
def test_response_is_converted_to_reply(response, content, reasoning, stop):
    reply = get_reply_for_response(response)
    assert (reply.message.content, reply.message.reasoning, reply.stop) == (content, reasoning, stop)
    assert reply.error or stop != "error"


def test_transient_error_is_retried():
    responses = iter([429, 500, {"content": "Hello"}])
    with serve_chat_endpoint(lambda body: next(responses)) as url:
        assert RemoteModel(url).generate([build_request()])[0].stop == "end"


@pytest.mark.parametrize(("status", "cause"), [(401, "api_key_env"), (404, "model is unknown")])
def test_configuration_error_aborts_run_early(status, cause):
    request_headers = []
    error_response = Response(status, {"error": {"message": "bad key hunter2"}})
    with (
        serve_chat_endpoint(
            lambda body: time.sleep(0.05) or error_response, headers_seen=request_headers
        ) as url,
        pytest.raises(UnknowError, match=cause) as raised,
    ):
        RemoteModel(url.replace("//", "//user:hunter2@"), "test").generate([build_request()] * 500)
    assert len(request_headers) < 250
    assert "hunter2" not in str(raised.value)


def test_error_after_success_fails_only_one_reply():
    responses = iter([{"content": "Hello"}, 401, {"content": "Alive"}, {"content": "Hello"}])
    with serve_chat_endpoint(lambda body: next(responses)) as url:
        model = RemoteModel(url)
        assert [model.generate([build_request()])[0].stop for _ in range(3)] == ["end", "error", "end"]


def test_stopped_server_raises_connection_error():
    with serve_chat_endpoint(respond_with_hello) as url:
        model = RemoteModel(url)
    with pytest.raises(UnknowError, match="connection failed"):
        model.generate([build_request()])
    with pytest.raises(UnknowError, match="Cannot list the models"):
        RemoteModel(url)


def test_stalled_server_times_out():
    released = threading.Event()
    with serve_chat_endpoint(lambda body: released.wait(20) and respond_with_hello(body)) as url:
        with pytest.raises(UnknowError, match="timed out"):
            RemoteModel(url, "test", timeout=0.05).generate([build_request()])
        released.set()


def test_redirects_are_not_followed():
    request_headers = []
    with serve_chat_endpoint(respond_with_hello, headers_seen=request_headers) as redirect_url:
        reply = get_reply_for_response(
            Response(307, headers={"Location": f"{redirect_url}/chat/completions"})
        )
    assert (reply.stop, request_headers) == ("error", [])


def test_name_is_required_when_server_has_multiple_models():
    with (
        serve_chat_endpoint(respond_with_hello, models=["a", "b"]) as url,
        pytest.raises(UnknowError, match="a, b"),
    ):
        RemoteModel(url)


@pytest.mark.parametrize(("variable", "expected_header"), [(None, "Bearer none"), ("MY_KEY", "Bearer mine")])
def test_only_configured_api_key_is_sent(monkeypatch, variable, expected_header):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: ambient\nauthorization: ambient")
    monkeypatch.setenv("MY_KEY", "mine")
    request_headers = []
    with serve_chat_endpoint(respond_with_hello, headers_seen=request_headers) as url:
        RemoteModel(url, api_key_env=variable).generate([build_request()])
    assert [headers["authorization"] for headers in request_headers] == [expected_header, expected_header]
    assert "ambient" not in str(request_headers)


@pytest.mark.parametrize(
    ("variable", "cause"),
    [("UNSET_KEY", "UNSET_KEY is not set"), ("sk-hunter2", "not the key itself"), ("BAD_KEY", "header")],
)
def test_invalid_api_key_is_rejected_without_printing_it(monkeypatch, variable, cause):
    monkeypatch.delenv("UNSET_KEY", raising=False)
    monkeypatch.setenv("BAD_KEY", "hunter2\né")
    with serve_chat_endpoint(respond_with_hello) as url, pytest.raises(UnknowError, match=cause) as raised:
        RemoteModel(url, "test", variable)
    assert "hunter2" not in str(raised.value)


def test_invalid_url_is_rejected():
    with pytest.raises(UnknowError, match="URL"):
        RemoteModel("not a url", "test")


def make_parameter_rejector(*parameters):
    """Return a responder that rejects one of parameters per request, like OpenAI's reasoning models."""

    def respond(body):
        for name in parameters:
            if name in body:
                advice = " Use 'max_completion_tokens' instead." if name == "max_tokens" else ""
                return Response(400, {"error": {"message": f"Unsupported parameter: '{name}'.{advice}"}})
        return respond_with_hello(body)

    return respond


def test_unsupported_parameters_are_detected_once(caplog):
    bodies, respond = [], make_parameter_rejector("temperature", "max_tokens", "seed")
    with serve_chat_endpoint(lambda body: bodies.append(body) or respond(body)) as url:
        replies = RemoteModel(url, concurrency=1).generate([build_request()] * 3)
    assert [reply.stop for reply in replies] == ["end"] * 3
    assert len(bodies) == 6
    assert bodies[-1].keys() == {"model", "messages", "max_completion_tokens"}
    assert caplog.text.count("does not accept temperature") == 1


def test_error_quoting_request_marks_no_parameter_unsupported():
    bodies = []

    def respond(body):
        bodies.append(body)
        return (
            Response(422, {"detail": body})
            if body["messages"][0]["content"] == "bad"
            else respond_with_hello(body)
        )

    with serve_chat_endpoint(respond) as url:
        replies = RemoteModel(url, concurrency=1).generate([build_request("bad"), build_request()])
    assert [reply.stop for reply in replies] == ["error", "end"]
    assert {"seed", "temperature"} <= bodies[-1].keys()


PREFILL_REQUEST = Request((Message("user", "Where?"),), prefill="She was born in ")


@pytest.mark.parametrize(
    ("respond", "expected"),
    [
        (lambda body: {"content": " Oslo." if body["continue_final_message"] else ""}, ("Oslo.", "end", "")),
        (lambda body: {"content": body["messages"][-1]["content"] + "Oslo."}, ("Oslo.", "end", "")),
        (lambda body: {"content": "She was born in"}, ("", "end", "")),
        (
            lambda body: build_completion({"content": ""}) | {"usage": {"completion_tokens": 1}},
            ("", "end", ""),
        ),
        (lambda body: {"content": ""}, ("", "error", "the reply is empty")),
        (make_parameter_rejector("add_generation_prompt"), ("Hello", "end", "")),
        (
            lambda body: 400 if "continue_final_message" in body else respond_with_hello(body),
            ("Hello", "end", ""),
        ),
        (lambda body: 400, ("", "error", PREFILL_UNSUPPORTED_ERROR)),
        (
            lambda body: Response(500, {"error": "Assistant response prefill is off"}),
            ("", "error", PREFILL_UNSUPPORTED_ERROR),
        ),
        (lambda body: 500, ("", "error", "HTTP 500 Internal Server Error")),
        (
            lambda body: Response(400, {"error": {"code": "context_length_exceeded"}}),
            ("", "error", "HTTP 400 Bad Request; the prompt is too long for the model"),
        ),
    ],
)
def test_prefill_is_sent_and_response_is_classified(respond, expected):
    bodies = []
    with serve_chat_endpoint(lambda body: bodies.append(body) or respond(body)) as url:
        [reply] = RemoteModel(url).generate([PREFILL_REQUEST])
    assert bodies[0]["messages"][-1] == {"role": "assistant", "content": PREFILL_REQUEST.prefill}
    assert bodies[0]["add_generation_prompt"] is False
    assert (reply.message.content, reply.stop, reply.error) == expected


def test_rejection_after_accepted_prefill_is_not_attributed_to_prefill():
    responses = iter([{"content": "Oslo"}, 400, 400])
    with serve_chat_endpoint(lambda body: next(responses)) as url:
        replies = RemoteModel(url, concurrency=1).generate([PREFILL_REQUEST] * 2)
    assert replies[1].error == "HTTP 400 Bad Request"


@pytest.mark.parametrize(
    "error_response", [429, 500, 401, Response(body=b"{"), Response(429, headers={"Retry-After": "9000"})]
)
def test_circuit_breaker_limits_requests_to_failing_endpoint(error_response):
    request_headers = []
    with serve_chat_endpoint(
        lambda body: error_response if request_headers else respond_with_hello(body),
        headers_seen=request_headers,
    ) as url:
        model = RemoteModel(url, "test")
        assert model.generate([build_request()])[0].stop == "end"
        replies = [*model.generate([build_request()] * 500), *model.generate([build_request()] * 500)]
    assert {reply.stop for reply in replies} == {"error"}
    assert len(request_headers) < 150


def test_failing_prompts_do_not_trip_circuit_breaker():
    with serve_chat_endpoint(
        lambda body: 500 if body["messages"][0]["content"] == "bad" else respond_with_hello(body)
    ) as url:
        replies = RemoteModel(url, retries=1).generate([build_request("bad")] * 20 + [build_request()] * 5)
    assert [reply.stop for reply in replies] == ["error"] * 20 + ["end"] * 5


def test_call_budget_includes_retries():
    request_headers = []
    with serve_chat_endpoint(
        lambda body: respond_with_hello(body) if len(request_headers) % 2 else 500,
        headers_seen=request_headers,
    ) as url:
        replies = RemoteModel(url, "test", max_calls=11).generate([build_request()] * 40)
    assert len(request_headers) == 11
    assert "budget of 11 calls" in replies[-1].error
