"""Atomic writes and output directory locks."""

import subprocess
import sys

import pytest

from unknow.core.errors import UnknowError
from unknow.core.output import lock_output_directory, write_atomic

LOCK_HOLDER_PROGRAM = """
import sys, pathlib
from unknow.core.output import lock_output_directory
with lock_output_directory(pathlib.Path(sys.argv[1])):
    print("claimed", flush=True)
    sys.stdin.read()
"""


def test_private_write_replaces_file_with_mode_0600(write_file, tmp_path):
    path = write_file("a.json", "old")
    write_atomic(path, "ø\n", private=True)
    assert path.read_bytes() == "ø\n".encode()
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.iterdir()) == [path]


def test_failed_write_leaves_no_temporary_file(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(UnknowError, match="taken: cannot be written"):
        write_atomic(tmp_path / "taken", "text")
    assert [entry.name for entry in tmp_path.iterdir()] == ["taken"]


def test_lock_file_is_removed_after_run(tmp_path):
    with lock_output_directory(tmp_path / "runs" / "a") as directory:
        write_atomic(directory / "result.json", "{}")
    assert [entry.name for entry in directory.iterdir()] == ["result.json"]


def test_file_or_nonempty_directory_is_rejected_and_unchanged(write_file, tmp_path):
    path = write_file("notes.txt", "mine")
    with pytest.raises(UnknowError, match="is a file"), lock_output_directory(path):
        pass
    with pytest.raises(UnknowError, match="not empty"), lock_output_directory(tmp_path):
        pass
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("existed", [False, True])
def test_failure_removes_directory_only_if_newly_created(tmp_path, existed):
    directory = tmp_path / "out"
    if existed:
        directory.mkdir()
    with pytest.raises(KeyboardInterrupt), lock_output_directory(directory):
        raise KeyboardInterrupt
    assert directory.exists() == existed


def test_lock_is_released_when_process_is_killed(tmp_path):
    command = [sys.executable, "-c", LOCK_HOLDER_PROGRAM, str(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "claimed\n"
        for _ in range(2):
            with pytest.raises(UnknowError, match="in use"), lock_output_directory(tmp_path):
                pass
        holder.kill()
    with lock_output_directory(tmp_path) as directory:
        assert directory == tmp_path
    assert not list(tmp_path.iterdir())
