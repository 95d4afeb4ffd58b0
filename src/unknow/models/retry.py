"""Retry, backoff and circuit breaking for requests. All threads share one `RetryController` per server."""

import logging
import random
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Literal

from unknow.core import distributed

INITIAL_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30
MAX_RETRY_AFTER_SECONDS = 300
"""A server that requests a longer delay opens the circuit breaker."""
CIRCUIT_OPEN_SECONDS = 60
_REDUCED_RETRY_COUNT = 2
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|)")

CallErrorKind = Literal[
    "rejected", "denied", "limited", "failing", "garbled", "unreachable", "hung", "unsent"
]


@dataclass
class CallError(Exception):
    """A failed request. `kind` determines whether and how often it is retried."""

    cause: str
    """A description that contains no text from the server, and is safe to print."""
    kind: CallErrorKind
    retry_after: float | None = None
    """The delay in seconds that the server requested, if any."""
    server_message: str = ""
    """The server's error message. It is never printed, because it can quote the key or the prompt."""


def classify_http_status(status: int) -> CallErrorKind:
    """Map an HTTP error status to a kind of `CallError`.

    Args:
        status: The HTTP status code.

    Returns:
        "denied" for 401 to 404, "limited" for 429, "failing" for 408, 409 and 5xx, otherwise "rejected".
    """
    if status in (401, 402, 403, 404):
        return "denied"
    if status == 429:
        return "limited"
    return "failing" if status >= 500 or status in (408, 409) else "rejected"


def _parse_delay_seconds(value: str) -> float | None:
    """Parse "2", "1m30s", an HTTP date, or a Unix time in seconds or milliseconds. Return None if invalid."""
    if value and not _DURATION.sub("", value):
        seconds = sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in _DURATION.findall(value))
        return seconds if seconds < 1e9 else max(0, seconds / (1000 if seconds > 1e12 else 1) - time.time())
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None


def parse_retry_after(status: int, headers: Mapping[str, str]) -> float | None:
    """Read the retry delay that an error response requests.

    Args:
        status: The status code. Rate-limit reset headers are read only for 429.
        headers: The response headers, accessible by lower-case name.

    Returns:
        The delay in seconds, or None if no header specifies one.
    """
    values = [f"{headers.get('retry-after-ms', '?')}ms", headers.get("retry-after", "")]
    if status == 429:
        # Every response has a reset time for each limit, but only exhausted limits are relevant.
        exhausted_limits = [
            limit for limit in ("requests", "tokens") if headers.get(f"x-ratelimit-remaining-{limit}") == "0"
        ]
        header_names = [
            *(f"x-ratelimit-reset-{limit}" for limit in exhausted_limits),
            "ratelimit-reset",
            "x-ratelimit-reset",
        ]
        values += [headers.get(name, "") for name in header_names]
    return next(
        (delay for value in values if (delay := _parse_delay_seconds(value.strip())) is not None), None
    )


class CallBudget:
    """A thread-safe limit on the number of calls, divided between the ranks. None means no limit."""

    def __init__(self, max_calls: int | None) -> None:
        self._max_calls, self._call_count, self._lock = max_calls, 0, threading.Lock()

    def consume_call(self) -> None:
        """Count one call.

        Raises:
            CallError: If this rank's share of the budget is exhausted.
        """
        with self._lock:
            if (
                self._max_calls is not None
                and self._call_count * distributed.get_world_size() + distributed.get_rank()
                >= self._max_calls
            ):
                raise CallError(
                    f"the budget of {self._max_calls} calls is exhausted; raise max_calls", "unsent"
                )
            self._call_count += 1


class RetryController:
    """Retries the requests to one server. All threads share its pause, circuit breaker and budget."""

    def __init__(self, address: str, retries: int, max_calls: int | None = None) -> None:
        self._address, self._retries, self._budget = address, retries, CallBudget(max_calls)
        self.success_count = 0
        self._paused_until = self._circuit_open_until = self._last_healthy_time = 0.0
        self._circuit_open_cause = ""
        self._state_changed, self._health_check_lock = threading.Condition(), threading.Lock()

    def call_with_retries[T](
        self, send: Callable[[], T], health_check: Callable[[], object] | None = None
    ) -> T:
        """Call send, and retry it as often as the kind of its error allows.

        Args:
            send: Sends the request, and raises `CallError` on failure.
            health_check: Sends a request that any working server accepts, to distinguish an unavailable
                server from a prompt that fails.

        Returns:
            The result of send.

        Raises:
            CallError: If the error is not retryable, the retries or the budget are exhausted, or the circuit
                breaker is open.
        """
        failure_count, delay, initial_success_count = 0, 0.0, self.success_count
        while True:
            previous_success_count = self.success_count
            try:
                return self._send_after_delay(send, delay)
            except CallError as error:
                if error.kind in ("rejected", "unsent"):
                    raise
                # Rate limiting does not consume retries while other requests succeed.
                failure_count = (
                    1
                    if error.kind == "limited" and self.success_count > previous_success_count
                    else failure_count + 1
                )
                is_last_attempt = failure_count > self._get_retry_limit(error)
                if (error.retry_after or 0) > MAX_RETRY_AFTER_SECONDS:
                    self._trip_circuit_breaker(
                        f"{error.cause}; the server requests a delay of {error.retry_after:.0f} s"
                    )
                elif (
                    health_check
                    and (is_last_attempt or error.kind == "hung")
                    and self.success_count == initial_success_count
                ):
                    self._run_health_check(health_check, error)
                if is_last_attempt:
                    raise
                delay = self._schedule_backoff(error, failure_count)

    @contextmanager
    def block_requests(self) -> Iterator[None]:
        """Fail all requests within this context without sending them, including those that wait to retry."""
        self._set_circuit_open("the run was stopped", float("inf"))
        try:
            yield
        finally:
            self._set_circuit_open("", 0)

    def _send_after_delay[T](self, send: Callable[[], T], delay: float) -> T:
        ready_time = time.monotonic() + delay
        with self._state_changed:
            while (now := time.monotonic()) >= self._circuit_open_until:
                if (remaining_seconds := max(ready_time, self._paused_until) - now) <= 0:
                    break
                self._state_changed.wait(remaining_seconds)
            else:
                raise CallError(self._circuit_open_cause, "unsent")
        self._budget.consume_call()
        result = send()
        with self._state_changed:
            self.success_count += 1
        return result

    def _get_retry_limit(self, error: CallError) -> int:
        if error.kind == "garbled" or (error.kind == "unreachable" and not self.success_count):
            return min(self._retries, _REDUCED_RETRY_COUNT)
        return min(self._retries, {"denied": 0, "hung": 1}.get(error.kind, self._retries))

    def _schedule_backoff(self, error: CallError, failure_count: int) -> float:
        """Return the delay in seconds. A rate limit or server-requested delay also pauses other threads."""
        delay = error.retry_after
        if delay is None:
            initial_delay = INITIAL_BACKOFF_SECONDS * (
                4 if error.kind == "limited" else 1
            )  # Most rate limits are per minute.
            delay = min(initial_delay * 2 ** (failure_count - 1), MAX_BACKOFF_SECONDS) * random.uniform(
                1, 1.25
            )
        if error.kind == "limited" or error.retry_after is not None:
            with self._state_changed:
                self._paused_until = max(
                    self._paused_until, time.monotonic() + min(delay, MAX_RETRY_AFTER_SECONDS)
                )
        return delay

    def _run_health_check(self, health_check: Callable[[], object], error: CallError) -> None:
        failure_time = time.monotonic()
        with self._health_check_lock:
            if self._last_healthy_time > failure_time:
                return
            try:
                self._send_after_delay(health_check, error.retry_after or 0)
            except CallError as check_error:
                if check_error.kind not in ("rejected", "unsent"):
                    self._trip_circuit_breaker(error.cause)
                    raise error from None
            self._last_healthy_time = time.monotonic()

    def _trip_circuit_breaker(self, cause: str) -> None:
        with self._state_changed:
            if time.monotonic() < self._circuit_open_until:
                return
            self._set_circuit_open(f"{cause}; requests to the server are suspended", CIRCUIT_OPEN_SECONDS)
        logging.getLogger("unknow").warning("Suspending requests to %s: %s.", self._address, cause)

    def _set_circuit_open(self, cause: str, seconds: float) -> None:
        with self._state_changed:
            self._circuit_open_cause, self._circuit_open_until = cause, time.monotonic() + seconds
            self._state_changed.notify_all()
