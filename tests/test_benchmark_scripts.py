"""The command-line interface of the scripts in benchmarks/."""

import runpy
import sys
from pathlib import Path

import pytest

BENCHMARKS_DIRECTORY = Path(__file__).parents[1] / "benchmarks"
SCRIPT_PATHS = {
    str(path.relative_to(BENCHMARKS_DIRECTORY)): path
    for path in sorted(BENCHMARKS_DIRECTORY.rglob("*.py"))
    if '__name__ == "__main__"' in path.read_text(encoding="utf-8")
}


@pytest.mark.parametrize("script_path", SCRIPT_PATHS.values(), ids=SCRIPT_PATHS)
def test_help_prints_usage_and_exits_with_status_zero(script_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script_path), "--help"])
    # speed.py extends sys.path when it is run by path.
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises(SystemExit) as exit_info:
        runpy.run_path(str(script_path), run_name="__main__")
    assert exit_info.value.code == 0
    assert capsys.readouterr().out.startswith("usage:")
