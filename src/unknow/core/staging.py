"""Publishing a directory tree atomically, through a staging directory beside its destination."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists, is_dir
from unknow.core.output import LOCK_NAME, STAGING_SUFFIX, fsync_path

_TREE_NAME = "incomplete"
_MAX_NAME_LENGTH = 50
"""In characters, so that the staging directory's name stays within 255 bytes."""


def get_staging_directory(destination: Path) -> Path:
    """Return the path of the staging directory for `destination`.

    Args:
        destination: The final path of the output.

    Returns:
        A hidden sibling of the resolved `destination`. It is not created.
    """
    resolved = destination.resolve()
    return resolved.parent / f".{resolved.name[:_MAX_NAME_LENGTH]}{STAGING_SUFFIX}"


def is_staging_path(path: Path) -> bool:
    """Return whether `path` is a staging directory or is inside one.

    Args:
        path: The path to check. Symbolic links are resolved first.
    """
    return any(part.endswith(STAGING_SUFFIX) for part in Path(os.path.realpath(path)).parts)


@contextmanager
def stage_directory(destination: Path) -> Iterator[Path]:
    """Yield an empty directory, and rename it to `destination` if the block succeeds.

    The staging directory of a killed run is reused and its contents are deleted. The caller must fsync
    the files that it writes; directories are synced here.

    Args:
        destination: A path that does not exist, or an empty directory.

    Yields:
        The directory to write into.

    Raises:
        UnknowError: If `destination` is not empty, is in use, or cannot be written.
    """
    staging_directory = get_staging_directory(destination)
    tree = staging_directory / _TREE_NAME
    lock = FileLock(staging_directory / LOCK_NAME, blocking=False)
    if not exists(staging_directory):
        _validate_destination(destination)
    if staging_directory.is_symlink():
        raise UnknowError(f"{staging_directory}: is a symbolic link, not a staging directory. Remove it.")
    try:
        staging_directory.mkdir(0o700, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UnknowError(f"{destination}: in use by another run. Choose another directory.") from None
    except OSError as error:
        raise UnknowError(
            f"{destination}: cannot create a staging directory beside it: {error.strerror}."
        ) from None
    try:
        if exists(tree):
            shutil.rmtree(tree)
        _validate_destination(destination)
        tree.mkdir()
        yield tree
        _publish_tree(tree, destination.resolve())
    except Timeout:
        raise UnknowError(f"{destination}: in use by another run. Choose another directory.") from None
    except OSError as error:
        raise UnknowError(f"{destination}: cannot be written: {error.strerror}.") from None
    finally:
        shutil.rmtree(tree, ignore_errors=True)
        with suppress(OSError):
            if not tree.exists():
                (staging_directory / LOCK_NAME).unlink()
        lock.release()
        with suppress(OSError):
            staging_directory.rmdir()


def _validate_destination(destination: Path) -> None:
    if not exists(destination):
        return
    if not is_dir(destination):
        raise UnknowError(f"{destination}: is a file. The output must be a new or empty directory.")
    if not os.access(destination, os.R_OK) or any(child.name != LOCK_NAME for child in destination.iterdir()):
        raise UnknowError(f"{destination}: not empty. Choose a new or empty output directory.")
    if destination.resolve().is_mount() or destination.resolve() == Path.cwd():
        raise UnknowError(
            f"{destination}: a mount point or the working directory cannot be replaced atomically. "
            "Choose a new directory inside it."
        )


def _publish_tree(tree: Path, destination: Path) -> None:
    if exists(destination):
        shutil.copymode(destination, tree)
        with FileLock(destination / LOCK_NAME, blocking=False):
            (destination / LOCK_NAME).unlink()
    for directory, _, _ in tree.walk():
        fsync_path(directory)
    tree.rename(destination)
    fsync_path(destination.parent)
