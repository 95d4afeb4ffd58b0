"""`forget --dry-run`: time a small sample of each phase on this machine, and extrapolate."""

import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from unknow.agents.loop import EPISODE_BATCH_SIZE
from unknow.core import distributed
from unknow.models.local import LocalModel
from unknow.models.memory import get_device_memory_bytes
from unknow.training.weights import make_trainable
from unknow.workflows.audit.auditor import Auditor
from unknow.workflows.audit.trials import run_trials
from unknow.workflows.unlearning.guarding import (
    GUARD_FILE_NAME,
    GuardPlan,
    build_guarded_auditor,
    export_guard_file,
)
from unknow.workflows.unlearning.result import Estimate
from unknow.workflows.unlearning.settings import TrainingSettings
from unknow.workflows.unlearning.trainer import UnlearningTrainer, count_demonstration_batches

_AUDIT_COUNT = 3
_SAMPLE_SLICE_COUNT = 8
_TIMED_STEP_COUNTS = {"parametric": 2, "pairs": 3, "grpo": 1}


def _measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.monotonic()
    function()
    return time.monotonic() - start_time


def _estimate_audit_seconds(model: LocalModel, auditor: Auditor) -> float:
    """Time a sample of contiguous slices of the trials, because adjacent trials share prefix computation."""
    trials, slice_length = (
        auditor.trials,
        EPISODE_BATCH_SIZE * distributed.get_world_size() // 2 // _SAMPLE_SLICE_COUNT,
    )
    sample = [
        *trials[start:][:slice_length]
        for start in range(0, len(trials), max(slice_length, len(trials) // _SAMPLE_SLICE_COUNT))
    ]
    return (
        _measure_seconds(lambda: run_trials(model, auditor.agent, auditor.scorer, sample, "Dry run: audit"))
        * len(trials)
        / len(sample)
    )


def _estimate_guard_seconds(model: LocalModel, auditor: Auditor, plan: GuardPlan, refusal: str) -> float:
    """Time the export of the guard file, and estimate the audit behind the guard unless it is skipped."""
    start_time = time.monotonic()
    with TemporaryDirectory() as directory:
        guard_targets = export_guard_file(Path(directory, GUARD_FILE_NAME), auditor.agent, plan.targets)
    if not plan.should_audit:
        return time.monotonic() - start_time
    guarded_auditor = build_guarded_auditor(auditor, guard_targets, refusal)
    setup_seconds = time.monotonic() - start_time
    return setup_seconds + _estimate_audit_seconds(model, guarded_auditor)


def _get_peak_memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def estimate_runtime(
    model_name: str, auditor: Auditor, settings: TrainingSettings, guard_plan: GuardPlan
) -> Estimate:
    """Estimate the time, memory and disk space of a `forget` run. Nothing is saved."""
    model = LocalModel.load(model_name)
    device, step_counts = model.network.device, settings.compute_step_counts(len(auditor.corpus.profiles))
    seconds = {
        "audits": _AUDIT_COUNT * _estimate_audit_seconds(model, auditor),
        "guard": _estimate_guard_seconds(model, auditor, guard_plan, settings.refusal),
    }
    timed_steps = {phase: min(count, _TIMED_STEP_COUNTS[phase]) for phase, count in step_counts.items()}
    start_time = time.monotonic()
    trainer = UnlearningTrainer(
        model,
        auditor.corpus,
        auditor.agent,
        settings,
        held_out_prompts=auditor.probe_questions,
        seed=auditor.settings.seed,
        judge=auditor.scorer.judge,
        step_counts=timed_steps,
    )
    seconds["recording"] = (
        (time.monotonic() - start_time)
        * count_demonstration_batches(step_counts)
        / count_demonstration_batches(timed_steps)
    )
    with make_trainable(model, lora_rank=settings.lora_rank, seed=0) as weights:
        for phase, count in step_counts.items():
            seconds[phase] = (
                count
                and _measure_seconds(partial(trainer.run_phase, phase, weights)) * count / timed_steps[phase]
            )
        parameter_count = sum(parameter.numel() for parameter in weights.get_parameters().values())
    return Estimate(
        seconds=round(sum(seconds.values())),
        seconds_by_phase={phase: round(value) for phase, value in seconds.items()},
        memory_bytes=max(distributed.gather_from_ranks(lambda: _get_peak_memory_bytes(device))),
        device=device.type,
        device_bytes=get_device_memory_bytes(device),
        # Two snapshots with optimizer moments during a replacement, two finished phases, and the model.
        disk_bytes=parameter_count * (2 * 12 + 2 * 4) + model.engine.footprint.weight_bytes,
    )
