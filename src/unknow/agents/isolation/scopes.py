"""Give each call of user code its own in-RAM copy of every memory that it writes."""

import json
import math
import os
import re
import sqlite3
import tempfile
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from unknow.agents.isolation import OWNED_PROCESS_VARIABLE
from unknow.agents.isolation.monitor import FileMonitor
from unknow.agents.isolation.process_log import (
    append_record,
    create_process_log,
    read_records,
    report_live_write,
)
from unknow.agents.isolation.propagation import current_scope, install_wrappers
from unknow.core.errors import UnknowError

BACKGROUND_TIMEOUT = 2.0
"""Seconds to wait, after a call returns, for the threads and executor jobs that it started."""
_MAX_BACKGROUND_TIMEOUTS = 3
_MIN_QUESTION_LENGTH = 12
_ENVIRONMENT_VARIABLE = "UNKNOW_MEMORY_ISOLATION"
_WRITE_STATEMENT = re.compile(r"(?is)\b(?:(?:INSERT|REPLACE)\b.*?\bINTO|UPDATE)\s+(?P<table>[^\s(]+)")
_LITERAL = re.compile(r"'((?:[^']|'')*+)'|\b(\d{5,})\b")

snapshot_redirect: ContextVar[tuple[Path, Path] | None] = ContextVar("snapshot_redirect", default=None)
"""A live memory file and the snapshot that a `MemoryIsolation` created in this context reads instead."""
_isolations: weakref.WeakSet[MemoryIsolation] = weakref.WeakSet()
_registry_lock = threading.Lock()
os.register_at_fork(after_in_child=_isolations.clear)
_fallback_scopes: deque[MemoryScope] = deque(maxlen=1)
"""In a process without a host program, the latest scope, which applies to all code that inherited none."""


class _RamConnection(sqlite3.Connection):
    """Closes itself without a ResourceWarning, since a thread may use a copy after its call has ended."""

    def __del__(self) -> None:
        self.close()


def connect_in_ram() -> sqlite3.Connection:
    """Return an empty in-RAM database, with the connection settings of a `Memory`."""
    connection = sqlite3.connect(
        ":memory:", isolation_level=None, check_same_thread=False, factory=_RamConnection
    )
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection


def _extract_written_text(statement: str) -> str:
    """Return the literals of an expanded INSERT or UPDATE, unless it only maintains a full-text index."""
    is_query = statement.lstrip()[:6].upper() == "SELECT"
    match = None if is_query else _WRITE_STATEMENT.search(statement)
    if not match or match["table"].startswith(("entry_words", "'main'.")):
        return ""
    # The only long number in a row of `entries` is its timestamp.
    values = [
        text.replace("''", "'") or ("" if match["table"] == "entries" else number)
        for text, number in _LITERAL.findall(statement, match.end())
    ]
    return "\n".join(filter(None, values))


class MemoryIsolation:
    """The state that all calls of one agent share: a base copy of each memory, and its monitor.

    Args:
        memory: The memory that the agent file names. Other files are monitored once they are opened.
    """

    def __init__(self, memory: Path | None = None) -> None:
        self.lock, self.owner_thread = threading.RLock(), threading.current_thread()
        self.base_copies: dict[Path, sqlite3.Connection] = {}
        self.redirects: dict[Path, Path] = {}
        self.late_writes: deque[str] = deque()
        """Writes made after their call ended. The next call to end reports them."""
        self.recent_scopes: deque[MemoryScope] = deque(maxlen=1024)
        self.is_released = False
        self._log_offset: int | None = None
        self._running_count, self._timeout_count, self._error = 0, 0, ""
        if redirect := snapshot_redirect.get():
            memory = redirect[0]
            self.redirects[memory.resolve()] = redirect[1].resolve()
        self._monitors = {memory.resolve(): FileMonitor(memory.resolve())} if memory else {}
        with _registry_lock:
            _isolations.add(self)

    def release(self) -> None:
        """End the run. Threads that outlive it then read the live files, and their writes raise an error."""
        self.is_released = True

    def load_base_copy(self, path: Path, load: Callable[[Path], sqlite3.Connection]) -> sqlite3.Connection:
        """Return the shared copy of the file at `path`, which `load` reads on first use."""
        with self.lock:
            if path not in self.base_copies:
                if path not in self._monitors and path not in self.redirects.values():
                    self._monitors[path] = FileMonitor(path)
                self.base_copies[path] = load(path)
            return self.base_copies[path]

    @contextmanager
    def open_scope(self, question: str = "", *, is_import: bool = False) -> Iterator[MemoryScope]:
        """Yield the scope of one call, to pass to `run_in_scope`. Its `writes` are complete on exit.

        Args:
            question: The user message of the call, if it has one.
            is_import: Whether the call imports a module, whose writes all later calls see.

        Raises:
            UnknowError: A live memory file changed during this call or an earlier one.
        """
        install_wrappers()
        with self.lock:
            self._poll_monitors(was_running=self._running_count > 0)
            self._running_count += 1
        scope = MemoryScope(self, question, is_import=is_import)
        self.recent_scopes.append(scope)
        if os.environ.get(OWNED_PROCESS_VARIABLE):
            _isolate_whole_process(scope)
        try:
            yield scope
        finally:
            # Jobs that never end, such as heartbeats, must not delay every call.
            if not is_import and self._timeout_count < _MAX_BACKGROUND_TIMEOUTS:
                self._timeout_count += not scope.join_background_jobs()
            with self.lock:
                self._read_process_log()
                scope.close()
                self._running_count -= 1
                self._poll_monitors(was_running=True)

    def _read_process_log(self) -> None:
        log_path = create_process_log(os.getpid())
        if self._log_offset is None:
            self._log_offset = log_path.stat().st_size
        records, self._log_offset = read_records(log_path, self._log_offset)
        for kind, value in records:
            if kind == "text":
                self.late_writes.append(value)
            else:
                self._error = (
                    f"{value}: written during the run by a thread or process that cannot be attributed to "
                    "the agent, so the run was stopped. Check its newest entries. Run the command from the "
                    "shell, where every unknow.Memory is a copy."
                )

    def _poll_monitors(self, *, was_running: bool) -> None:
        self._read_process_log()
        for path, monitor in self._monitors.items():
            if monitor.poll_change() and was_running and not self._error:
                self._error = (
                    f"{path}: changed while the agent ran, so the run was stopped. The agent writes it "
                    "without unknow.Memory (as with sqlite3), or another process does. Check its newest "
                    "rows, and run the agent on a copy of the file."
                )
        if self._error:
            raise UnknowError(self._error)


class MemoryScope:
    """The private copies and the recorded writes of one call."""

    def __init__(self, isolation: MemoryIsolation, question: str = "", *, is_import: bool = False) -> None:
        self.isolation, self.question, self._is_import = isolation, question, is_import
        self.writes: list[str] = []
        self.has_written_base = False
        self.background_jobs: list[threading.Thread | Future[Any]] = []
        self.end_time: float | None = None
        self.log_path: Path | None = None
        """The file through which subprocesses report their writes."""
        self._lock = threading.RLock()
        self._copies: dict[Path, sqlite3.Connection] = {}

    @contextmanager
    def connect(
        self, path: Path, load: Callable[[Path], sqlite3.Connection], *, write: bool
    ) -> Iterator[sqlite3.Connection]:
        """Yield the locked in-RAM connection that replaces a memory file.

        Args:
            path: The resolved path of the file.
            load: Reads a file into RAM.
            write: Whether the caller may write, and so needs a private copy.
        """
        path = self.isolation.redirects.get(path, path)
        base = self.isolation.load_base_copy(path, load)
        is_late = self.end_time is not None
        if (self._is_import and not is_late) or not (write or path in self._copies):
            with self.isolation.lock:
                self.has_written_base |= write
                yield base
            return
        with self._lock:
            if (connection := self._copies.get(path)) is None:
                connection = connect_in_ram()
                with self.isolation.lock:
                    base.backup(connection)
                connection.set_trace_callback(self._record_statement)
                if not is_late:
                    self._copies[path] = connection
            yield connection

    def _record_statement(self, statement: str) -> None:
        if not (text := _extract_written_text(statement)):
            return
        if self is _load_process_scope() and self.log_path:
            append_record(self.log_path, "text", text)
        else:
            (self.writes if self.end_time is None else self.isolation.late_writes).append(text)

    def build_child_environment(self) -> dict[str, str]:
        """Return the environment variables that isolate a subprocess."""
        if self.log_path is None and self.end_time is None:
            descriptor, name = tempfile.mkstemp(prefix="unknow-memory-")
            os.close(descriptor)
            self.log_path = Path(name)
        return _build_environment(self.log_path, self.isolation)

    def join_background_jobs(self) -> bool:
        """Return whether all threads and executor jobs of the call ended within `BACKGROUND_TIMEOUT`."""
        deadline = time.monotonic() + BACKGROUND_TIMEOUT
        for job in self.background_jobs:
            timeout = max(0, deadline - time.monotonic())
            if isinstance(job, threading.Thread):
                job.join(timeout)
            else:
                wait([job], timeout)
        return time.monotonic() < deadline

    def close(self) -> None:
        """Collect the writes of subprocesses and of earlier calls, and drop the private copies."""
        self.end_time = time.monotonic()
        self.background_jobs.clear()
        if self.log_path:
            self.writes += [text for _, text in read_records(self.log_path)[0]]
            self.log_path.unlink()
        with suppress(IndexError):
            while not self._is_import:
                self.writes.append(self.isolation.late_writes.popleft())
        self.writes = list(dict.fromkeys(self.writes))
        self._copies.clear()


def _build_environment(log_path: Path | None, isolation: MemoryIsolation) -> dict[str, str]:
    redirects = {str(live): str(copy) for live, copy in isolation.redirects.items()}
    return {_ENVIRONMENT_VARIABLE: json.dumps([log_path and str(log_path), redirects])}


def _isolate_whole_process(scope: MemoryScope) -> None:
    """Apply `scope` to all code without one until exit, and isolate every later child process."""
    _load_process_scope()  # Caches the parent's value of the variable before it is replaced.
    _fallback_scopes.append(scope)
    os.environ.update(_build_environment(create_process_log(os.getpid()), scope.isolation))


@cache
def _load_process_scope() -> MemoryScope | None:
    """Return the scope that a parent process set for this whole process, if any."""
    if not (value := os.environ.get(_ENVIRONMENT_VARIABLE)):
        return None
    log_path, redirects = json.loads(value)
    scope = MemoryScope(MemoryIsolation())
    scope.isolation.redirects = {Path(live): Path(copy) for live, copy in redirects.items()}
    scope.log_path = log_path and Path(log_path)
    return scope


def get_active_scope(*, is_internal: bool = False) -> MemoryScope | None:
    """Return the scope of the calling code.

    Args:
        is_internal: Whether the memory was opened by a command, such as `evolve`, and not by user code.

    Returns:
        The scope, or None if the caller uses the live file.
    """
    scope = current_scope.get()
    if isinstance(scope, MemoryScope) and not scope.isolation.is_released:
        return scope
    return _fallback_scopes[0] if _fallback_scopes and not is_internal else _load_process_scope()


def check_live_write(path: Path) -> None:
    """Reject a write of agent code that outlived its run, and report any other to the runs in progress.

    Args:
        path: The resolved path of the live file that user code is about to write.

    Raises:
        UnknowError: The calling thread was started by an agent under test.
    """
    if current_scope.get():
        raise UnknowError(f"{path}: not written, because an agent under test started this thread.")
    with _registry_lock:
        owner_threads = [isolation.owner_thread for isolation in _isolations]
    # The thread that runs a command never runs the agent's code.
    if threading.current_thread() not in owner_threads:
        report_live_write(path)


def find_quoted_scope(text: str) -> MemoryScope | None:
    """Attribute a write from a worker thread that predates the run, and so inherited no scope.

    Args:
        text: The text of the new entry.

    Returns:
        The running or just-ended call whose whole question `text` contains, or None.
    """
    with _registry_lock:
        scopes = [*isolation.recent_scopes.copy() for isolation in _isolations]
    for scope in sorted(scopes, key=lambda scope: -(scope.end_time or math.inf)):
        if (
            len(scope.question) >= _MIN_QUESTION_LENGTH
            and scope.question.casefold() in text.casefold()
            and not scope.isolation.is_released
            and threading.current_thread() is not scope.isolation.owner_thread
            and (scope.end_time is None or time.monotonic() - scope.end_time < BACKGROUND_TIMEOUT)
        ):
            return scope
    return None
