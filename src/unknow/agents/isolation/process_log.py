"""A private file through which any thread or child process reports memory writes to a run.

Its path depends only on the process ID, so a worker that predates the run can find it.
"""

import atexit
import json
import multiprocessing
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

type RecordKind = Literal["text", "live_path"]
"""The text of a write to a copy, or the path of a live file that was written."""


def _get_log_path(process_id: int) -> Path:
    return Path(tempfile.gettempdir(), f"unknow-memory-{os.getuid()}-{process_id}")


@cache
def create_process_log(process_id: int) -> Path:
    """Create the empty log of the current process, once. It is deleted at exit.

    Args:
        process_id: The current process ID, which differs after a fork.

    Returns:
        The log's path.
    """
    path = _get_log_path(process_id)
    path.unlink(missing_ok=True)
    path.touch(0o600, exist_ok=False)
    atexit.register(lambda: _get_log_path(os.getpid()).unlink(missing_ok=True))
    return path


def append_record(path: Path, kind: RecordKind, value: str) -> None:
    """Append a record to a log, if it exists and belongs to the current user.

    Args:
        path: The log.
        kind: What `value` is.
        value: The text or path.
    """
    flags = os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), os.fdopen(os.open(path, flags), "wb", buffering=0) as log:
        if os.fstat(log.fileno()).st_uid == os.getuid():
            log.write(json.dumps([kind, value]).encode() + b"\n")


def report_live_write(memory_path: Path) -> None:
    """Report a write of a live memory to the runs in this process and in its parent, if there are any.

    Args:
        memory_path: The resolved path of the memory file.
    """
    # The operating system's parent of a `multiprocessing` worker may be the fork server.
    parent = multiprocessing.parent_process()
    for process_id in {os.getpid(), os.getppid(), (parent and parent.pid) or os.getpid()}:
        append_record(_get_log_path(process_id), "live_path", str(memory_path))


def read_records(path: Path, offset: int = 0) -> tuple[list[tuple[RecordKind, str]], int]:
    """Read the complete records of a log.

    Args:
        path: The log.
        offset: The byte offset at which to start.

    Returns:
        The records, and the offset after the last one.
    """
    with path.open("rb") as log:
        log.seek(offset)
        *lines, partial_line = log.read().split(b"\n")
        return [(kind, value) for kind, value in map(json.loads, lines)], log.tell() - len(partial_line)
