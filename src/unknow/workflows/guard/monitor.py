"""The guard's decision log and Prometheus metrics. Neither contains names or any text from the traffic."""

import collections
import json
import logging
import os
import threading
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge

from unknow.core.errors import UnknowError
from unknow.guardrails.policy import Decision

_log = logging.getLogger(__name__)


class Monitor:
    """Logs and counts the guard's decisions and failures. It is thread-safe."""

    def __init__(self, log_path: Path | None = None) -> None:
        """Create the metrics and check that the log is writable.

        Args:
            log_path: The JSON Lines file to append to, or None to use the logger.

        Raises:
            UnknowError: If `log_path` cannot be written.
        """
        self._log_path = log_path
        self._lock = threading.Lock()
        self.action_counts: collections.Counter[str] = collections.Counter()
        self.registry = registry = CollectorRegistry()
        self.request_counter = Counter("unknow_guard_requests", "Requests received.", registry=registry)
        self.open_request_gauge = Gauge(
            "unknow_guard_open_requests", "Requests in progress.", registry=registry
        )
        self.target_gauge = Gauge("unknow_guard_targets", "Active targets.", registry=registry)
        self.stale_gauge = Gauge(
            "unknow_guard_rules_stale", "1 while the targets file is invalid.", registry=registry
        )
        self._decision_counter = Counter(
            "unknow_guard_decisions",
            "Messages that were declined, filtered or failed.",
            ["action", "place"],
            registry=registry,
        )
        try:
            self._append_to_log("")
        except OSError as error:
            raise UnknowError(f"{log_path}: cannot be written: {error.strerror}.") from None

    def record_decision(self, decision: Decision) -> None:
        """Log and count a declined or filtered message."""
        self._record_entry(decision._asdict())

    def record_failure(self, location: str, cause: str) -> None:
        """Log and count traffic that could not be checked or did not arrive. `cause` must not quote the
        traffic.
        """
        self._record_entry({"action": "failed", "place": location, "cause": cause})

    def _record_entry(self, entry: dict[str, object]) -> None:
        self._decision_counter.labels(entry["action"], entry["place"]).inc()
        line = json.dumps({"time": datetime.now(UTC).isoformat(timespec="milliseconds")} | entry)
        with self._lock:
            self.action_counts[str(entry["action"])] += 1
            try:
                self._append_to_log(line + "\n")
            except OSError as error:
                _log.warning("%s: cannot be written: %s. %s", self._log_path, error.strerror, line)
        if self._log_path is None:
            _log.info("%s", line)

    def _append_to_log(self, text: str) -> None:
        """Append `text` to the log file, which is reopened each time to allow log rotation."""
        if self._log_path:
            with open(self._log_path, "a", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
                file.write(text)
