"""Propagate a scope to the threads, executor jobs, subprocesses and exit handlers that user code starts.

Python passes context variables on to asyncio tasks only. The wrappers that are installed here do nothing
for a caller that has no scope, such as the host program.
"""

import atexit
import os
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any, Protocol

_POPEN_ENV_INDEX = 10


class InheritedScope(Protocol):
    """What the wrappers need of a scope."""

    background_jobs: list[threading.Thread | Future[Any]]

    def build_child_environment(self) -> dict[str, str]:
        """Return the environment variables that isolate a subprocess."""


current_scope: ContextVar[InheritedScope | None] = ContextVar("memory_scope", default=None)


def run_in_scope[T](scope: InheritedScope | None, function: Callable[[], T]) -> T:
    """Call a function with `current_scope` set.

    Args:
        scope: The scope, or None to run as the host program.
        function: A function without parameters.

    Returns:
        The function's return value.
    """
    with current_scope.set(scope):
        return function()


class _ScopedCallback:
    """Runs a callback in a scope, and compares equal to it so that `atexit.unregister` finds it."""

    def __init__(self, scope: InheritedScope, callback: Callable[..., object]) -> None:
        self._scope, self._callback = scope, callback

    def __call__(self, *args: Any, **kwargs: Any) -> object:
        return run_in_scope(self._scope, partial(self._callback, *args, **kwargs))

    def __eq__(self, other: object) -> bool:
        return self._callback == other

    def __hash__(self) -> int:
        return hash(self._callback)


@cache
def install_wrappers() -> None:
    """Wrap `Thread.start`, `ThreadPoolExecutor.submit`, `Popen.__init__` and `atexit.register`, once."""
    start, submit, initialize = threading.Thread.start, ThreadPoolExecutor.submit, subprocess.Popen.__init__
    register = atexit.register

    @wraps(start)
    def start_thread(thread: threading.Thread) -> None:
        if scope := current_scope.get():
            thread.run = partial(run_in_scope, scope, thread.run)  # type: ignore[method-assign]
        start(thread)
        if scope:
            scope.background_jobs.append(thread)

    @wraps(submit)  # type: ignore[arg-type]
    def submit_job(executor: ThreadPoolExecutor, function: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        if not (scope := current_scope.get()):
            return submit(executor, function, *args, **kwargs)
        # The scope belongs to the job: the worker thread may later run jobs of the host program.
        with current_scope.set(None):
            future = submit(executor, run_in_scope, scope, partial(function, *args, **kwargs))
        scope.background_jobs.append(future)
        return future

    @wraps(initialize)
    def start_process(process: Any, *args: Any, **kwargs: Any) -> None:
        if (scope := current_scope.get()) and len(args) <= _POPEN_ENV_INDEX:
            environment = os.environ if kwargs.get("env") is None else kwargs["env"]
            kwargs["env"] = {**environment, **scope.build_child_environment()}
        initialize(process, *args, **kwargs)

    @wraps(register)  # type: ignore[arg-type]
    def register_exit_handler(callback: Any, /, *args: Any, **kwargs: Any) -> Any:
        scope = current_scope.get()
        register(_ScopedCallback(scope, callback) if scope else callback, *args, **kwargs)
        return callback

    atexit.register = register_exit_handler
    threading.Thread.start = start_thread  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_job  # type: ignore[method-assign, assignment]
    subprocess.Popen.__init__ = start_process  # type: ignore[method-assign, assignment]
