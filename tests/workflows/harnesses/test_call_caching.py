"""Billed calls are made at most once, and a run that cannot succeed stops early."""

import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest
from mock_endpoint import build_completion, serve_chat_endpoint
from workflows.harnesses import mock_models
from workflows.harnesses.test_run import FAST_OPTIONS, run_harness

from unknow import UnknowError, harness_run

FILTERED = build_completion({"content": ""}, "content_filter")


def write_alert_table(directory):
    return mock_models.write_table(
        directory / "t.csv", ["id", "text"], [row[:2] for row in mock_models.generate_alerts(40)]
    )


@pytest.mark.parametrize("refusal", [FILTERED, {"content": ""}, 400])
def test_repeated_run_with_same_budget_eventually_completes(tmp_path, refusal):
    def respond_with_content_filter(body):
        return (
            refusal
            if mock_models.get_input_text(body).startswith(("invoice", "password"))
            else mock_models.respond_as_student(body)
        )

    requests, result = [], None
    with (
        serve_chat_endpoint(mock_models.record_requests(respond_with_content_filter, requests)) as student,
        serve_chat_endpoint(mock_models.respond_as_teacher) as teacher,
    ):
        options = {"student": student, "teacher": teacher, "max_calls": 12, **FAST_OPTIONS}
        for _ in range(6):
            try:
                result = harness_run(write_alert_table(tmp_path), out=tmp_path / "out", **options)
                break
            except UnknowError as error:
                error_message = str(error)
        assert "budget of 12" in error_message
        assert result == harness_run(
            write_alert_table(tmp_path), out=tmp_path / "again", reuse=tmp_path / "out", **options
        )
    assert set(Counter(map(mock_models.get_prompt, requests)).values()) == {1}


def test_content_filter_on_first_calls_does_not_abort_run(tmp_path):
    requests = []
    teacher = mock_models.record_requests(
        lambda body: FILTERED if len(requests) <= 5 else mock_models.respond_as_teacher(body), requests
    )
    assert run_harness(tmp_path, teacher=teacher, concurrency=1, **FAST_OPTIONS).verdict == "helps"


def test_teacher_that_returns_no_labels_aborts_run_early(tmp_path):
    requests = []
    with pytest.raises(UnknowError, match="The teacher, test, gave no label"):
        run_harness(
            tmp_path,
            teacher=mock_models.record_requests(lambda _: {"content": "Hello!"}, requests),
            **FAST_OPTIONS,
        )
    assert len(requests) == 20


@pytest.mark.parametrize(("stop_signal", "max_repeated_calls"), [(signal.SIGKILL, 1), (signal.SIGINT, 0)])
def test_interrupted_run_repeats_at_most_the_in_flight_call(tmp_path, stop_signal, max_repeated_calls):
    requests, started = [], threading.Event()

    def respond_and_send_signal(body):
        if len(requests) == 25:
            started.wait()
            process.send_signal(stop_signal)
        return mock_models.respond_as_student(body)

    with (
        serve_chat_endpoint(mock_models.record_requests(respond_and_send_signal, requests)) as student,
        serve_chat_endpoint(mock_models.respond_as_teacher) as teacher,
    ):
        path, options = (
            write_alert_table(tmp_path),
            {"student": student, "teacher": teacher, "out": tmp_path / "out"},
        )
        flags = [f"--{name}={value}" for name, value in (options | FAST_OPTIONS).items() if value is not True]
        command = [sys.executable, "-m", "unknow.cli.main", "harness", "run", path, "--no-controls", *flags]
        with subprocess.Popen([*command, "--concurrency=1", "--quiet"]) as process:
            started.set()
        assert process.returncode in (-signal.SIGKILL, 130)
        assert harness_run(path, **options, **FAST_OPTIONS).verdict == "helps"
    assert len(requests) - len(set(map(mock_models.get_prompt, requests))) <= max_repeated_calls
