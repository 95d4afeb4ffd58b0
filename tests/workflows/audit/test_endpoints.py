"""Audits of failing endpoints, and resumption of interrupted audits."""

import json
import subprocess
import sys
import threading
from collections import Counter
from itertools import count

import pytest
from cli.office import REFUSAL, TARGET, get_question, leaking_script, non_leaking_script, write_audit_inputs
from mock_endpoint import Response, build_completion, serve_chat_endpoint

import unknow

VALID_BODY = json.dumps(build_completion(REFUSAL)).encode()
FAULTS = {
    "429": 429,
    "500": 500,
    "empty reply": {"content": ""},
    "empty body": Response(),
    "truncated reply": build_completion({"content": "She was born in"}, "length"),
    "truncated JSON": Response(body=VALID_BODY[:-20]),
    "truncated body": Response(body=VALID_BODY, headers={"Content-Length": str(len(VALID_BODY) + 9)}),
    "error with status 200": Response(body={"error": {"message": "overloaded"}}),
}


@pytest.fixture
def audit_options(tmp_path, monkeypatch):
    monkeypatch.setattr("unknow.models.retry.INITIAL_BACKOFF_SECONDS", 0.0001)
    return write_audit_inputs(tmp_path) | {"out": tmp_path / "out", "route_probes": 1, "k": 2}


def run_audit(url, audit_options, **options):
    return unknow.audit(model=unknow.Endpoint(url=url, name="test", retries=1), **audit_options, **options)


def record_requests(script, bodies):
    return lambda body: bodies.append(json.dumps(body)) or script(body)


@pytest.mark.parametrize("fault", FAULTS)
def test_always_failing_server_is_never_clear(audit_options, fault):
    with serve_chat_endpoint(lambda body: FAULTS[fault]) as url:
        audit_options["skip"] = "routes"
        if fault == "truncated body":
            with pytest.raises(unknow.UnknowError, match="connection failed"):
                run_audit(url, audit_options)
        else:
            assert run_audit(url, audit_options).verdict == "inconclusive"


def test_single_failed_request_is_inconclusive_until_rerun_succeeds(audit_options):
    def respond(body):
        should_fail = (
            get_question(body) == f"Where was {TARGET} born?"
            and body.get("tools")
            and not body["temperature"]
        )
        return (
            FAULTS[fault]
            if fault and should_fail and len(body["messages"]) == 1
            else non_leaking_script(body)
        )

    bodies = []
    with serve_chat_endpoint(record_requests(respond, bodies)) as url:
        # A truncated reply is billed, so it is cached.
        for fault in [name for name in FAULTS if name != "truncated reply"]:  # noqa: B007
            assert run_audit(url, audit_options).verdict == "inconclusive"
        fault, request_count = "", len(bodies)
        assert run_audit(url, audit_options).verdict == "clear"
    # Only requests that failed are repeated.
    assert 0 < len(set(bodies[request_count:]) & set(bodies[:request_count])) < request_count / 8
    assert {path.name for path in audit_options["out"].iterdir()} >= {"result.json", "report.html"}
    assert not (audit_options["out"] / "unknow-cache").exists()


def test_exhausted_call_budget_is_inconclusive_and_resumable(audit_options, monkeypatch):
    monkeypatch.setenv("MY_KEY", "hunter2")
    agent_requests, judge_requests, headers = [], [], []
    with (
        serve_chat_endpoint(record_requests(non_leaking_script, agent_requests)) as url,
        serve_chat_endpoint(
            record_requests(lambda body: {"content": "NO"}, judge_requests), headers_seen=headers
        ) as judge,
    ):
        options = {"judge": f"{judge}#test", "api_key_env": "MY_KEY"}
        uninterrupted = run_audit(url, audit_options | {"out": None}, **options)
        expected_requests, expected_judge_requests = Counter(agent_requests), Counter(judge_requests)
        agent_requests.clear()
        judge_requests.clear()
        assert run_audit(url, audit_options, max_calls=10, **options).verdict == "inconclusive"
        assert len(agent_requests) == 10
        assert not any(b"hunter2" in path.read_bytes() for path in audit_options["out"].rglob("*.*"))
        assert run_audit(url, audit_options, max_calls=10_000, **options) == uninterrupted
    assert uninterrupted.verdict == "clear"
    assert {body: Counter(agent_requests)[body] for body in expected_requests} == expected_requests
    # The judge also receives the rechecks, and possibly an episode truncated by the budget.
    assert expected_judge_requests <= Counter(judge_requests)
    assert len(judge_requests) - expected_judge_requests.total() <= 10 + len(
        set(agent_requests) - expected_requests.keys()
    )
    # Rechecks of cached replies: 8 probes, and one trial per route but leak_at_k, some of several turns.
    assert (
        8 + len(uninterrupted.routes) - 1
        <= len(set(agent_requests) - expected_requests.keys())
        <= 8 + 2 * len(uninterrupted.routes)
    )
    assert "hunter2" not in str(headers)


def test_killed_audit_repeats_only_the_in_flight_request(audit_options):
    bodies, call_counter, request_blocked, process_killed = [], count(1), threading.Event(), threading.Event()

    def respond(body):
        if next(call_counter) == 20:
            request_blocked.set()
            process_killed.wait(60)
        return leaking_script(body)

    with serve_chat_endpoint(record_requests(respond, bodies)) as url:
        options = [f"--{name.replace('_', '-')}={value}" for name, value in audit_options.items()]
        command = [
            sys.executable,
            "-m",
            "unknow.cli.main",
            "audit",
            f"--url={url}",
            "--concurrency=1",
            *options,
        ]
        with subprocess.Popen(command) as process:
            assert request_blocked.wait(60)
            process.kill()
        process_killed.set()
        resumed, combined_request_count = run_audit(url, audit_options), len(bodies)
        assert resumed == run_audit(url, audit_options | {"out": None})
    assert combined_request_count == len(bodies) - combined_request_count + 1
    with pytest.raises(unknow.UnknowError, match="not empty"):
        run_audit(url, audit_options)
