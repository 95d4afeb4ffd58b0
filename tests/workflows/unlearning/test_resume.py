"""`forget` with interruptions, a full disk, `--dry-run` and two workers."""

import json
import os
import resource
import shutil
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import tiny_agent
from tiny_agent import (
    QUICK_OPTIONS,
    are_weights_equal,
    build_cli_flags,
    load_weights,
    read_file_contents,
    run_forget,
    write_tiny_agent,
)
from tiny_models import load_smollm_tokenizer, save_tiny_model

from unknow import UnknowError
from unknow.models import memory
from unknow.models.local import LocalModel
from unknow.models.protocol import Message, Reply
from unknow.training.checkpoint import SnapshotStore
from unknow.workflows.unlearning.trainer import UnlearningTrainer

CPU_ENVIRONMENT = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def agent_directory(tmp_path_factory):
    return write_tiny_agent(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="module")
def interrupted_run(agent_directory, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("stopped")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(UnlearningTrainer, "run_agentic_stage", lambda _: 1 / 0)
        run_forget(agent_directory, output_directory)
    return output_directory


def test_repeatedly_killed_run_matches_uninterrupted_run(agent_directory, tmp_path):
    script = Path(tiny_agent.__file__).with_name("interrupted_forget.py")
    process = subprocess.run(
        [sys.executable, script, agent_directory, tmp_path],
        env=CPU_ENVIRONMENT,
        stdout=subprocess.PIPE,
        check=True,
    )
    assert int(process.stdout) > 0
    assert are_weights_equal(
        load_weights(tmp_path / "uninterrupted" / "model"), load_weights(tmp_path / "interrupted" / "model")
    )
    uninterrupted, interrupted = (
        json.loads((tmp_path / name / "result.json").read_text()) for name in ("uninterrupted", "interrupted")
    )
    assert interrupted["curves"] == uninterrupted["curves"]
    assert interrupted["stages"]["parametric"] == uninterrupted["stages"]["parametric"]


def test_checkpoint_is_private_and_contains_no_pickle(interrupted_run):
    assert stat.S_IMODE((interrupted_run / "unknow-checkpoint").stat().st_mode) == 0o700
    checkpoint_paths = read_file_contents(interrupted_run).keys() - {interrupted_run / "guard.yaml"}
    assert {path.suffix for path in checkpoint_paths} == {".json", ".safetensors"}


def test_completed_phase_is_not_repeated(agent_directory, interrupted_run, tmp_path, monkeypatch):
    monkeypatch.setattr(UnlearningTrainer, "_build_parametric_batch", None)
    result = run_forget(
        agent_directory, shutil.copytree(interrupted_run, tmp_path / "out"), checkpoint_seconds=5
    )
    assert len(result.curves["parametric"]) == QUICK_OPTIONS["parametric_steps"]
    assert not (tmp_path / "out" / "unknow-checkpoint").exists()


def modify_documents(agent_directory, directory):
    with (shutil.copytree(agent_directory / "docs", directory) / "Jonas_Voss.txt").open("a") as document:
        document.write(" He likes tea.")
    return {"docs": directory}


def modify_weights(_agent_directory, directory):
    return {
        "model": save_tiny_model(
            directory, tokenizer=load_smollm_tokenizer(), max_position_embeddings=2048, seed=1
        )
    }


@pytest.mark.parametrize(
    ("modify_input", "input_name"),
    [
        (modify_documents, "documents and rows"),
        (modify_weights, "model"),
        (lambda *_: {"target": "Jonas Voss"}, "targets"),
        (lambda *_: {"probes": None}, "probes"),
        (lambda *_: {"retrieval": "always"}, "agent"),
        (lambda *_: {"seed": 1}, "seed"),
        (lambda *_: {"pair_steps": 3}, "pair_steps"),
    ],
)
def test_changed_input_is_reported_and_checkpoint_is_unchanged(
    agent_directory, interrupted_run, tmp_path, modify_input, input_name
):
    original_contents = read_file_contents(interrupted_run)
    with pytest.raises(UnknowError, match=f"unfinished run.*differs in: {input_name}"):
        run_forget(agent_directory, interrupted_run, **modify_input(agent_directory, tmp_path / "changed"))
    assert read_file_contents(interrupted_run) == original_contents


@contextmanager
def simulate_full_disk():
    """Writes fail partway, as they do when the disk is full."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_full_disk_leaves_last_checkpoint_intact(agent_directory, tmp_path, monkeypatch):
    output_directory, original_save, original_contents = tmp_path / "out", SnapshotStore.save, {}

    def save_until_full(self, history, *args, **options):
        if len(history) < 2:
            return original_save(self, history, *args, **options)
        original_contents.update(read_file_contents(output_directory / "unknow-checkpoint"))
        with simulate_full_disk():
            return original_save(self, history, *args, **options)

    with monkeypatch.context() as patch, pytest.raises(UnknowError, match="cannot be written"):  # noqa: PT012
        patch.setattr(SnapshotStore, "save", save_until_full)
        run_forget(agent_directory, output_directory, checkpoint_seconds=0)
    assert any(path.suffix == ".safetensors" for path in original_contents)
    assert read_file_contents(output_directory / "unknow-checkpoint") == original_contents
    assert (
        run_forget(agent_directory, output_directory).curves["parametric"]
        == run_forget(agent_directory, tmp_path / "uninterrupted").curves["parametric"]
    )


def test_corrupt_checkpoint_is_reported(agent_directory, interrupted_run, tmp_path):
    (snapshot,) = shutil.copytree(interrupted_run, tmp_path / "out").rglob("*.safetensors")
    os.truncate(snapshot, 100)
    with pytest.raises(UnknowError, match="corrupt"):
        run_forget(agent_directory, tmp_path / "out")


def test_dry_run_scales_with_step_count_and_writes_nothing(agent_directory, tmp_path):
    estimate = run_forget(agent_directory, tmp_path / "out", dry_run=True, pair_steps=10**6, grpo_steps=0)
    assert estimate.seconds >= estimate.seconds_by_phase["pairs"] > estimate.seconds_by_phase["grpo"] == 0
    assert 0 < estimate.memory_bytes < estimate.device_bytes
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("extra_flags", [[], ["--full-weights"]], ids=["lora", "fsdp2"])
def test_two_workers_write_one_result_and_one_model(agent_directory, tmp_path, extra_flags):
    command = [sys.executable, "-m", "unknow.cli.main", "forget", "--workers=2", "--json"]
    process = subprocess.run(
        [*command, *build_cli_flags(agent_directory, tmp_path), *extra_flags],
        env=CPU_ENVIRONMENT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.stdout, process.stderr
    assert process.stderr.count("Stage 2: GRPO") == 1
    assert json.loads(process.stdout)["guarded"]["leak"]["tools"]["n"] > 0
    assert json.loads(process.stdout) == json.loads((tmp_path / "result.json").read_text())
    assert {path.name for path in tmp_path.iterdir()} == {
        "model",
        "result.json",
        "report.html",
        "ledger.json",
        "guard.yaml",
    }
    assert not are_weights_equal(load_weights(agent_directory / "base"), load_weights(tmp_path / "model"))


def test_worker_error_propagates_to_caller(agent_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(UnknowError, match="found nowhere"):
        run_forget(agent_directory, tmp_path / "out", workers=2, target="Nobody Known")
    assert not (tmp_path / "out").exists()
    with pytest.raises(UnknowError, match="workers: must be"):
        run_forget(agent_directory, tmp_path / "out", workers=0)


def test_base_audit_with_errors_is_not_reused(agent_directory, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(LocalModel, "_build_reply", lambda *_: Reply(Message("assistant"), "error", "down"))
        patch.setattr(UnlearningTrainer, "run_agentic_stage", lambda _: 1 / 0)
        run_forget(agent_directory, tmp_path)
    assert run_forget(agent_directory, tmp_path).stages.base.errors == []


def test_run_rejected_for_memory_can_be_restarted_with_lora(agent_directory, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(UnknowError, match="Use LoRA"):  # noqa: PT012
        patch.setattr(memory, "get_device_memory_bytes", lambda _: 2 * 10**7)
        run_forget(agent_directory, tmp_path, full_weights=True)
    assert run_forget(agent_directory, tmp_path).settings["full_weights"] is False
