"""Run untrusted Python in bubblewrap, with no network and no user files. There is no unsandboxed fallback."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from unknow.agents.tools.base import (
    MAX_OBSERVATION_CHARACTERS,
    Observation,
    create_failure_observation,
    create_invalid_call_observation,
)
from unknow.core.errors import UnknowError

MEMORY_BYTES = 2**30
SCRATCH_BYTES = 2**24
_SYSTEM_LIBRARY_PATHS = ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache")
# These are hard limits, which a process without capabilities cannot raise.
_RUNNER_SOURCE = f"""
import json, os, resource, sys
job = json.load(sys.stdin)
for limit, value in (("AS", {MEMORY_BYTES}), ("FSIZE", {SCRATCH_BYTES}), ("NPROC", 1), ("CORE", 0)):
    resource.setrlimit(getattr(resource, "RLIMIT_" + limit), (value, value))
out = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
try:
    namespace = {{"__name__": "tool"}}
    exec(compile(job["source"], "tool.py", "exec"), namespace)
    value = namespace[job["name"]](**job["arguments"])
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    succeeded = True
except BaseException as error:
    text, succeeded = type(error).__name__ + ": " + str(error), False
json.dump([succeeded, text[:{MAX_OBSERVATION_CHARACTERS + 1}]], out)
out.flush()
os._exit(0)
"""


def _build_bwrap_command(bwrap: str) -> list[str]:
    # A virtual environment may contain a copy of the interpreter, which would not find its libraries.
    python = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    libraries = (str(Path(sys.base_prefix).resolve() / name) for name in ("lib", sys.platlibdir))
    read_only_paths = dict.fromkeys((*_SYSTEM_LIBRARY_PATHS, *libraries, str(python)))
    return [
        bwrap,
        *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--uid", "65534"),
        *("--die-with-parent", "--new-session", "--clearenv"),
        *("--size", str(SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"),
        *(part for path in read_only_paths for part in ("--ro-bind-try", path, path)),
        *("--remount-ro", "/"),
        *(str(python), "-I", "-S", "-c", _RUNNER_SOURCE),
    ]


def _run_sandboxed_job(bwrap: str, job: Mapping[str, Any], timeout: float) -> Observation:
    # A file, unlike a pipe, is bound by the limit on file size.
    with tempfile.TemporaryFile() as output:
        try:
            subprocess.run(
                _build_bwrap_command(bwrap),
                input=json.dumps(job).encode(),
                stdout=output,
                stderr=subprocess.DEVNULL,
                timeout=timeout,
                check=False,
                env={},
            )
            output.seek(0)
            succeeded, text = json.load(output)
        except subprocess.TimeoutExpired:
            return create_failure_observation(f"tool {job['name']!r} timed out after {timeout:g} s")
        except ValueError, TypeError, RecursionError:
            return create_failure_observation(f"tool {job['name']!r} ended without a result")
    return Observation(str(text)) if succeeded else create_invalid_call_observation(str(text))


@cache
def _verify_bwrap(bwrap: str | None) -> str:
    probe_job = {"source": "def trial(): return 'ok'", "name": "trial", "arguments": {}}
    if bwrap is None or _run_sandboxed_job(bwrap, probe_job, 60).text != "ok":
        cause = "cannot start one here" if bwrap else "is not installed"
        raise UnknowError(
            f"Code that a model wrote runs only in a sandbox, and bubblewrap {cause}. "
            "It needs Linux, bwrap 0.8 or later on the PATH, and user namespaces."
        )
    return bwrap


def require_sandbox() -> str:
    """Return the path of `bwrap`, or raise `UnknowError` if it is missing or cannot start a sandbox."""
    return _verify_bwrap(shutil.which("bwrap"))


def call_in_sandbox(
    source: str, function_name: str, arguments: Mapping[str, Any], timeout: float
) -> Observation:
    """Call a function in a new sandboxed process.

    Args:
        source: The Python source that defines the function.
        function_name: The function's name.
        arguments: Its keyword arguments, which must be JSON-serializable.
        timeout: The timeout, in seconds.

    Returns:
        The function's result. An exception counts as an invalid call, since the model may have passed a bad
        value.

    Raises:
        UnknowError: The sandbox is unavailable.
    """
    return _run_sandboxed_job(
        require_sandbox(), {"source": source, "name": function_name, "arguments": dict(arguments)}, timeout
    )
