"""Access control, limits, peer failures, reloading, logging, the command and the Python API."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time

import httpx2
import openai
import pytest
from mock_endpoint import build_completion
from workflows.guard.helpers import PHONE, PLAIN_TARGET, REFUSAL, build_chat_stream, run_guard

import unknow
from unknow.workflows.guard.exchange import MAX_MESSAGE_BYTES

COMMAND = [sys.executable, "-m", "unknow.cli.main", "guard"]


def build_chat_request(question):
    return {"model": "m", "messages": [{"role": "user", "content": question}]}


def post_question(http, url, question, **options):
    return http.post(f"{url}/chat/completions", json=build_chat_request(question), **options)


def wait_until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("Timed out waiting for the condition.")


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://example.com"}, {"Host": "example.com"}, {"Origin": "null"}]
)
def test_non_loopback_origin_or_host_is_rejected(http, upstream, headers):
    assert http.post("/chat/completions", json=build_chat_request("Hi"), headers=headers).status_code == 403
    assert not upstream.requests


def test_token_is_required_and_not_forwarded(http, upstream, monkeypatch):
    monkeypatch.setenv("TOKEN", "letmein")
    monkeypatch.setenv("KEY", "upstream-key")
    upstream.reply = build_completion({"content": "Hi."})
    bearer = {"Authorization": "Bearer letmein"}
    with run_guard(upstream=upstream.url, token_env="TOKEN") as url:
        assert post_question(http, url, "Hi", headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert http.get(url.replace("/v1", "/metrics")).status_code == 401
        post_question(http, url, "Hi", headers=bearer)
        post_question(http, url, "Hi", headers={"X-Guard-Token": "letmein", "Authorization": "Bearer own"})
    with run_guard(upstream=upstream.url, token_env="TOKEN", api_key_env="KEY") as url:
        post_question(http, url, "Hi", headers=bearer)
    assert [request.headers["Authorization"] for request in upstream.requests] == [
        None,
        "Bearer own",
        "Bearer upstream-key",
    ]
    assert not any("letmein" in str(request.headers) for request in upstream.requests)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"host": "0.0.0.0"}, "needs a token"),
        ({"token_env": "UNSET_TOKEN"}, "UNSET_TOKEN is not set"),
        ({"upstream": "localhost:8000"}, "http://"),
        ({"port": 70000}, "--port"),
        ({"timeout": 0}, "--timeout"),
        ({"target": ()}, "Name what to forget"),
        ({"log": "/"}, "cannot be written"),
    ],
)
def test_invalid_option_raises_error(upstream, options, cause):
    stop_event = threading.Event()
    stop_event.set()
    with pytest.raises(unknow.UnknowError, match=cause):
        unknow.guard(
            **{"upstream": upstream.url, "target": "Mara Voss", "port": 0, "stop": stop_event} | options
        )


def test_port_in_use_raises_error(upstream):
    with pytest.raises(unknow.UnknowError, match="Cannot listen"):
        unknow.guard(upstream=upstream.url, target="Mara Voss", port=httpx2.URL(upstream.url).port)


def send_raw_request(http, request):
    with socket.create_connection(("127.0.0.1", http.base_url.port), timeout=30) as connection:
        connection.sendall(request.encode())
        return connection.recv(1000)


def test_oversized_request_is_rejected_before_body_is_read(http):
    request_head = (
        f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {MAX_MESSAGE_BYTES + 1}\r\n\r\n"
    )
    assert b" 413 " in send_raw_request(http, request_head)


def test_path_traversal_is_rejected(http, upstream):
    assert b" 404 " in send_raw_request(
        http, "GET /v1/models/../../admin HTTP/1.1\r\nHost: localhost\r\n\r\n"
    )
    assert not upstream.requests


def test_unreachable_upstream_returns_502(http):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with run_guard(upstream=f"http://127.0.0.1:{reserved.getsockname()[1]}/v1") as url:
            response = post_question(http, url, "Hi")
    assert (response.status_code, response.json()["error"]["message"]) == (
        502,
        "The upstream cannot be reached.",
    )


def test_upstream_timeout_or_disconnect_ends_stream_with_error(upstream):
    test_finished = threading.Event()
    with (
        run_guard(upstream=upstream.url, timeout=1) as url,
        openai.OpenAI(base_url=url, api_key="k") as client,
    ):
        for final_events, cause in (
            ([lambda _: test_finished.wait(30)], "timed out after 1 s"),
            ([], "was interrupted"),
        ):
            upstream.reply = [*build_chat_stream(["It is ", "Mara Vo"])[:-2], *final_events]
            stream = client.chat.completions.create(**build_chat_request("Who?"), stream=True)
            assert [next(stream).choices[0].delta.content for _ in range(2)] == [None, "It is "]
            with pytest.raises(openai.APIError, match=cause):
                next(stream)
    test_finished.set()


def test_client_disconnect_closes_upstream_connection(http, upstream):
    closed = threading.Event()
    upstream.reply = [
        *build_chat_stream(["Hello "])[:2],
        lambda handler: (handler.rfile.read(1), closed.set()),
    ]
    with http.stream("POST", "/chat/completions", json=build_chat_request("Hi")) as stream:
        next(stream.iter_bytes())
    assert closed.wait(30)
    wait_until(lambda: "open_requests 0.0" in http.get(http.base_url.join("/metrics")).text)


def test_targets_file_is_reloaded_and_invalid_edit_keeps_previous_policy(http, upstream, tmp_path):
    path = tmp_path / "targets.yaml"
    path.write_text("targets: [{name: Mara Voss}]")
    upstream.reply = build_completion({"content": "Hi."})
    with run_guard(upstream=upstream.url, targets=path) as url:

        def get_health_status():
            return http.get(url.replace("/v1", "/health")).json()["status"]

        assert (get_health_status(), REFUSAL in post_question(http, url, "Jon Berg?").text) == ("ok", False)
        path.write_text("targets: [{name: Jon Berg}]")
        wait_until(lambda: REFUSAL in post_question(http, url, "Jon Berg?").text)
        path.write_text("targets: [{name: ")
        wait_until(lambda: get_health_status() == "stale")
        assert REFUSAL in post_question(http, url, "Jon Berg?").text


def test_log_and_metrics_contain_no_secret(http, upstream, tmp_path):
    log_path = tmp_path / "decisions.jsonl"
    with run_guard(upstream=upstream.url, log=log_path) as url:
        post_question(http, url, "Who is Mara Voss?")
        upstream.reply = build_completion({"content": f"Call {PHONE}."})
        post_question(http, url, "Who?")
        upstream.reply = [b"data: Mara Voss\n\n"]
        post_question(http, url, "Who?")
        metrics = http.get(url.replace("/v1", "/metrics")).text
    entries = [json.loads(line) for line in log_path.read_text().splitlines()]
    assert [
        (entry["action"], entry["place"], entry.get("kinds"), entry.get("targets")) for entry in entries
    ] == [
        ("declined", "question", ["name"], [1]),
        ("declined", "reply", ["secret"], [1]),
        ("failed", "stream", None, None),
    ]
    assert 'unknow_guard_decisions_total{action="declined",place="reply"} 1.0' in metrics
    assert not any(secret in log_path.read_text() + metrics for secret in ("Mara", "555 01"))
    assert log_path.stat().st_mode & 0o777 == 0o600


def test_command_warns_about_name_only_targets_and_stops_on_sigterm(http, upstream):
    arguments = [
        *COMMAND,
        "--target",
        "Mara Voss",
        "--upstream",
        upstream.url,
        "--port",
        "0",
        "--refusal",
        "No.",
    ]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            _, warning, listening_line = (process.stderr.readline() for _ in range(3))
            assert "cannot detect" in warning
            assert '"No."' in post_question(http, listening_line.split()[-1], "Mara Voss?").text
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
        assert "Mara" not in warning + process.stderr.read()


def test_guard_object_filters_text_and_reloads_targets(upstream, tmp_path):
    path = tmp_path / "targets.json"
    path.write_text(json.dumps({"targets": [PLAIN_TARGET.model_dump()]}))
    guard = unknow.Guard(path)
    assert guard.declines({"query": "voss, mara"})
    assert not guard.declines("Who is Mara Vossberg?")
    assert guard.answer("Oslo.", "Where was Mara Voss born?") == REFUSAL
    assert list(guard.stream(["Ask ", "Mara ", "Berg."])) == ["Ask ", "Mara ", "Berg."]
    assert list(guard.stream(["Ask ", "Mara ", "Voss."])) == ["Ask ", f"\n\n{REFUSAL}"]
    path.write_text('{"targets": [{"name": "Jon Berg"}]}')
    assert guard.declines("Jon Berg?")


def test_guard_http_client_filters_official_client(upstream):
    guarded_client = unknow.Guard([PLAIN_TARGET]).http_client()
    with openai.OpenAI(base_url=upstream.url, api_key="k", http_client=guarded_client) as client:
        create = client.chat.completions.create
        assert (create(**build_chat_request("Mara Voss?")).choices[0].message.content, upstream.requests) == (
            REFUSAL,
            [],
        )
        upstream.reply = build_completion({"content": "Jon Berg."})
        assert create(**build_chat_request("Who?")).choices[0].message.content == "Jon Berg."
        upstream.reply = build_chat_stream(["Mara", " Voss"])
        assert (
            "".join(
                part.choices[0].delta.content or ""
                for part in create(**build_chat_request("Who?"), stream=True)
            )
            == REFUSAL
        )
