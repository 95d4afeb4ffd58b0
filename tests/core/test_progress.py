"""Progress reporting on standard error."""

import logging
import sys

from unknow.core.progress import track_progress


def test_progress_is_hidden_at_warning_level(capsys, caplog):
    caplog.set_level(logging.WARNING, "unknow")
    with track_progress("Training", 2) as advance:
        advance(2)
    assert capsys.readouterr() == ("", "")


def test_progress_lines_are_throttled_to_twenty_seconds(capsys, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "unknow")
    monkeypatch.setattr("unknow.core.progress.monotonic", iter([0, 10, 20, 30, 40, 41]).__next__)
    with track_progress("Training", 4) as advance:
        for _ in range(4):
            advance(1)
    assert capsys.readouterr() == ("", "Training: 2/4, 0:00:20 left\nTraining: 4/4 in 0:00:41\n")


def test_progress_bar_on_terminal_does_not_redirect_stdout(capsys, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "unknow")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with track_progress("Stage [/1]", 3) as advance:
        print("result")
        advance(3)
    stdout, stderr = capsys.readouterr()
    assert stdout == "result\n"
    assert "Stage [/1]" in stderr
    assert "3/3" in stderr
