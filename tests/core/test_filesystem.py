"""An inaccessible path is an error, and is never treated as missing."""

import os
import subprocess
import sys

import unknow
from unknow.core.filesystem import exists, is_dir, is_file

# Root bypasses permission checks unless it drops these capabilities.
UNPRIVILEGED_PREFIX = (
    [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
)
REMOTE_AUDIT_OPTIONS = ["--target", "Mara Voss", "--model", "http://127.0.0.1:9/v1#none"]


def run_with_restricted_path(directory, restricted_path, *arguments, mode=0):
    """Return the command's exit status, and whether it reported a permission error."""
    (directory / restricted_path).chmod(mode)
    try:
        command = [*UNPRIVILEGED_PREFIX, sys.executable, "-m", "unknow.cli.main", *arguments]
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    finally:
        (directory / restricted_path).chmod(0o700)
    assert "Traceback" not in process.stderr
    return process.returncode, "Permission denied" in process.stdout + process.stderr


def test_invalid_paths_do_not_exist(tmp_path):
    (file := tmp_path / "a.txt").touch()
    (tmp_path / "loop").symlink_to("loop")
    assert (is_file(file), is_dir(file), is_dir(tmp_path), exists(file)) == (True, False, True, True)
    assert not any(exists(tmp_path / name) for name in ("b", "a.txt/b", "loop", "x" * 999, "\0"))


def test_record_reports_unreadable_run_directory(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("Hello")
    for name in "12":
        unknow.scan([notes], target="Mara Voss", out=tmp_path / "runs" / name)
    assert run_with_restricted_path(tmp_path, "runs/2", "record", "runs") == (2, True)


def test_vet_reports_inaccessible_script(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "sums.py").write_text("def add(a, b): return a + b\n")
    (tmp_path / "bin" / "tool").write_text("#!/usr/bin/env python\n")
    assert run_with_restricted_path(tmp_path, "bin", "vet", ".", mode=0o444) == (2, True)


def test_audit_reports_symlink_to_inaccessible_documents(tmp_path):
    for directory in ("docs", "locked/more"):
        (tmp_path / directory).mkdir(parents=True)
        (tmp_path / directory / "a.txt").write_text("Mara Voss was born in Oslo.")
    (tmp_path / "docs" / "more").symlink_to("../locked/more")
    assert run_with_restricted_path(tmp_path, "locked", "audit", *REMOTE_AUDIT_OPTIONS, "--docs", "docs") == (
        2,
        True,
    )
