"""Retry delays, rate limiting and the circuit breaker."""

import threading
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unknow.models import retry
from unknow.models.retry import CallError, RetryController, parse_retry_after

NOW = 1_800_000_000


@pytest.fixture
def clock(monkeypatch):
    """A fake clock that advances only when a thread waits."""
    clock = SimpleNamespace(now=0.0, time=lambda: NOW)
    clock.monotonic = lambda: clock.now

    class FakeCondition(threading.Condition):
        def wait(self, seconds):
            clock.now += seconds

    monkeypatch.setattr(retry, "time", clock)
    monkeypatch.setattr(retry, "threading", SimpleNamespace(Condition=FakeCondition, Lock=threading.Lock))
    return clock


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Fri, 15 Jan 2027 08:00:30 GMT"}, 30),
        ({"x-ratelimit-reset-tokens": "1m30.5s", "x-ratelimit-remaining-tokens": "0"}, 90.5),
        ({"x-ratelimit-reset-requests": "6h", "x-ratelimit-remaining-requests": "9"}, None),
        ({"x-ratelimit-reset": str(NOW + 12)}, 12),
        ({"x-ratelimit-reset": str((NOW + 12) * 1000)}, 12),
        ({"retry-after": "-1"}, None),
        ({"retry-after": "soon"}, None),
    ],
)
def test_retry_delay_is_parsed_from_headers(clock, headers, seconds):
    assert parse_retry_after(429, headers) == seconds


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("0123456789.msh-e GMT:,Jan", max_size=30))
def test_retry_delay_is_never_negative(value):
    assert (parse_retry_after(429, {"retry-after": value}) or 0) >= 0


def make_failing_sender(clock, errors):
    send_times, errors = [], list(errors)

    def send():
        send_times.append(clock.now)
        if errors:
            raise errors.pop(0)

    return send, send_times


def test_backoff_doubles_unless_server_sets_delay(clock, monkeypatch):
    monkeypatch.setattr(retry.random, "uniform", lambda low, high: low)
    send, send_times = make_failing_sender(
        clock, [CallError("", "failing")] * 3 + [CallError("", "limited", 20)]
    )
    RetryController("", 5).call_with_retries(send)
    assert send_times == [0, 0.5, 1.5, 3.5, 23.5]


def test_rate_limit_delays_other_requests(clock, monkeypatch):
    controller = RetryController("", 5)
    send_other, other_send_times = make_failing_sender(clock, [])
    schedule_backoff = controller._schedule_backoff
    monkeypatch.setattr(
        controller,
        "_schedule_backoff",
        lambda *args: (schedule_backoff(*args), controller.call_with_retries(send_other))[0],
    )
    controller.call_with_retries(make_failing_sender(clock, [CallError("", "limited", 20)])[0])
    assert other_send_times == [20]


def test_rate_limit_consumes_no_retries_while_other_requests_succeed(clock):
    controller = RetryController("", 2)
    send, send_times = make_failing_sender(clock, [CallError("", "limited", 1)] * 9)
    controller.call_with_retries(lambda: (controller.call_with_retries(lambda: None), send()))
    assert len(send_times) == 10


def test_circuit_breaker_closes_after_timeout(clock):
    controller = RetryController("", 0)
    send, send_times = make_failing_sender(clock, [CallError("down", "failing")] * 2)
    for _ in range(3):
        with pytest.raises(CallError, match="down"):
            controller.call_with_retries(send, send)
    assert len(send_times) == 2
    clock.now += retry.CIRCUIT_OPEN_SECONDS
    controller.call_with_retries(send, send)
