"""Atomic file writes and exclusive output directories, which protect against crashes and concurrent runs."""

import os
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from unknow.core import distributed
from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists, is_dir

LOCK_NAME = ".unknow.lock"
STAGING_SUFFIX = ".unknow-staging"
CHECKPOINT_MARKER = Path("unknow-checkpoint", "inputs.json")
"""The file that marks an unfinished run, relative to the output directory."""
CACHE_DIRECTORY = Path("unknow-cache")
"""The call cache, relative to an audit's output directory. It also marks an unfinished audit."""


def fsync_path(path: Path) -> None:
    """Flush the contents of a file, or the entries of a directory, to disk.

    Args:
        path: An existing file or directory.

    Raises:
        OSError: If `path` cannot be opened or flushed.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomic(path: Path, text: str, *, private: bool = False) -> None:
    """Replace a file atomically, so that readers see either the old or the complete new contents.

    Args:
        path: The destination. Missing parent directories are created.
        text: The contents, written as UTF-8.
        private: Whether to create the file with mode 0600.

    Raises:
        UnknowError: The file cannot be written.
    """
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(
            temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666
        )
        with os.fdopen(descriptor, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        temporary_path.replace(path)
    except OSError as error:
        raise UnknowError(f"{path}: cannot be written: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()


@contextmanager
def _lock_and_validate_directory(directory: Path, resume_marker: Path | None) -> Iterator[None]:
    """Lock `directory` and check that it is empty or resumable. The OS releases a killed process's lock."""
    lock = FileLock(directory / LOCK_NAME, blocking=False)
    try:
        is_new = not exists(directory)
        if not is_new and not is_dir(directory):
            raise UnknowError(f"{directory}: is a file. The output must be a new or empty directory.")
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UnknowError(f"{directory}: in use by another run. Choose another output directory.") from None
    except OSError as error:
        raise UnknowError(f"{directory}: cannot be used as the output directory: {error.strerror}.") from None
    succeeded = False
    try:
        allowed_names = {LOCK_NAME, resume_marker.parts[0]} if resume_marker else {LOCK_NAME}
        if resume_marker and exists(directory / resume_marker):
            for temporary_file in directory.glob(f".{'[0-9a-f]' * 32}.tmp"):
                temporary_file.unlink()
        elif any(
            entry.name not in allowed_names and entry.suffix != STAGING_SUFFIX
            for entry in directory.iterdir()
        ):
            raise UnknowError(f"{directory}: not empty. Choose a new or empty output directory.")
        yield
        succeeded = True
    finally:
        # Unlink before releasing, so that another run's lock file is never removed.
        with suppress(OSError):
            (directory / LOCK_NAME).unlink()
        lock.release()
        if is_new and not succeeded:
            with suppress(OSError):
                directory.rmdir()


@contextmanager
def lock_output_directory(
    directory: Path, *, resumable: bool = False, resume_marker: Path = CHECKPOINT_MARKER
) -> Iterator[Path]:
    """Create an output directory if necessary, and lock it for the duration of the block.

    Args:
        directory: A new or empty directory. A new one is removed if the block fails and leaves it empty.
        resumable: Whether to also accept a directory that contains `resume_marker`.
        resume_marker: The relative path that marks an unfinished run.

    Yields:
        `directory`.

    Raises:
        UnknowError: `directory` is a file, is not empty, is locked by another run, or is not writable.
    """
    with ExitStack() as stack:
        distributed.run_on_rank_zero(
            lambda: stack.enter_context(
                _lock_and_validate_directory(directory, resume_marker if resumable else None)
            )
        )
        yield directory


def lock_optional_output_directory(out: str | os.PathLike[str] | None) -> AbstractContextManager[Path | None]:
    """Lock the output directory of a command that can run without one.

    Args:
        out: The `out` option: a new or empty directory, or None.

    Returns:
        The context manager of `lock_output_directory`, or one that yields None if `out` is None.
    """
    return nullcontext() if out is None else lock_output_directory(Path(out))
