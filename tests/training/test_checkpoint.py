"""A checkpoint can be resumed only by the run that wrote it."""

import pytest

from unknow import UnknowError
from unknow.training.checkpoint import Checkpoint


def test_unfinished_run_of_another_command_is_rejected(tmp_path):
    def open_first_run():
        return Checkpoint.open(tmp_path, {"model": "1", "questions": "2"}, 0, ["*/base.json"])

    open_first_run().get_or_compute("base", int, lambda: 7)
    with pytest.raises(UnknowError, match="contains an unfinished run"):
        Checkpoint.open(tmp_path, {"model": "1", "targets": "3"}, 0)
    assert open_first_run().get_or_compute("base", int, lambda: 0) == 7


def test_directory_without_saved_progress_is_reused_by_another_command(tmp_path):
    Checkpoint.open(tmp_path, {"questions": "2"}, 0)
    assert Checkpoint.open(tmp_path, {"targets": "3"}, 0).get_or_compute("base", int, lambda: 7) == 7
