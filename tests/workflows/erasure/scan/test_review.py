"""Reviewed uncertain findings no longer prevent a clear verdict."""

import sqlite3
from contextlib import closing

import pytest

from unknow import Memory, Target, UnknowError, purge, scan

POLICY = "Always mark price changes in red."


@pytest.mark.parametrize("suffix", ["", ", line 1"])
def test_kept_finding_is_named_and_verdict_is_clear(workspace, suffix):
    path = workspace.write_file("policy.md", POLICY)
    assert scan(path, target="Mark Price").verdict == "found"
    result = scan(path, target="Mark Price", keep=f"{path}{suffix}")
    assert result.verdict == "clear"
    assert [(finding.path, finding.location) for finding in result.kept] == [(str(path), "line 1")]


def test_path_selector_does_not_hide_certain_finding(workspace):
    path = workspace.write_file("a.log", "1 Mara Voss rang\n2 Ms Voss rang\n")
    result = workspace.scan(keep=[path])
    assert [finding.location for finding in result.findings] == ["line 1"]
    assert [finding.location for finding in result.kept] == ["line 2"]


@pytest.mark.parametrize(
    ("location", "message"), [("line 1", "is a certain"), ("line 9", "is not an uncertain")]
)
def test_invalid_selector_is_rejected_and_no_copy_is_written(workspace, location, message):
    path = workspace.write_file("a.txt", "Mara Voss rang.")
    with pytest.raises(UnknowError, match=message):
        workspace.scan(keep=f"{path}, {location}", redact_to=workspace.copy_directory)
    assert not workspace.copy_directory.exists()


def test_kept_record_is_not_listed_in_review_file(workspace):
    path = workspace.write_file("a.txt", "Mara Voss rang.\nThe canteen is closed.\n")
    workspace.redact(keep=f"{path}, line 2")
    assert (workspace.copy_directory / "a.txt").read_text() == "The canteen is closed.\n"


def test_purge_decision_carries_over_until_entry_changes(tmp_path):
    path, targets = tmp_path / "memory.db", [Target(name="Mark Price")]
    with Memory(path) as memory:
        memory.add("Mark Price prefers email.")
        memory.add(POLICY)
    purge(path, targets=targets)
    assert scan(path, targets=targets).verdict == "found"
    purge(path, targets=targets, keep=2)
    result = scan(path, targets=targets)
    assert result.verdict == "clear"
    assert "entries rowid 2" in {finding.location for finding in result.kept}
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE entries SET text = 'Always mark price rises.'")
    assert scan(path, targets=targets).verdict == "found"
