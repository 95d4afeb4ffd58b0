"""The `forget` pipeline: audit the base model, train, save, and audit it without and with a guard."""

import gc
import logging
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from pydantic import JsonValue

from unknow.core.output import CHECKPOINT_MARKER
from unknow.models.local import LocalModel
from unknow.models.protocol import Model
from unknow.models.vllm import VllmServer
from unknow.training.checkpoint import Checkpoint
from unknow.training.preflight import require_savable
from unknow.training.vllm_sampler import use_vllm_sampler
from unknow.workflows.audit.auditor import Auditor
from unknow.workflows.audit.result import AuditResult
from unknow.workflows.unlearning.config import GUARD_CHECK
from unknow.workflows.unlearning.digests import compute_input_digests
from unknow.workflows.unlearning.guarding import (
    GUARD_FILE_NAME,
    GuardPlan,
    build_guarded_auditor,
    export_guard_file,
    run_guarded_audit,
)
from unknow.workflows.unlearning.ledger import write_ledger
from unknow.workflows.unlearning.result import ForgetResult, StageAudits
from unknow.workflows.unlearning.settings import TrainingSettings
from unknow.workflows.unlearning.trainer import UnlearningTrainer

_log = logging.getLogger("unknow")


def _is_error_free(audit: AuditResult) -> bool:
    """Return whether an audit that the verdict depends on may be reused on resume."""
    return not audit.errors


def _load_saved_model(model_directory: Path) -> LocalModel:
    # The previous model may be part of a reference cycle, so collect it to free its weights first.
    gc.collect()
    return LocalModel.load(str(model_directory.absolute()))


def train_and_audit(
    model_name: str,
    auditor: Auditor,
    settings: TrainingSettings,
    guard_plan: GuardPlan,
    output_directory: Path,
    generator: Model | None = None,
    server: VllmServer | None = None,
) -> ForgetResult:
    """Run both training stages, with an audit before, between and after them.

    Work that an earlier run in `output_directory` completed is read from its checkpoint.

    Args:
        model_name: A hub name or a model directory.
        auditor: Supplies the audits, and the corpus, agent, held-out prompts, seed and judge of training.
        settings: The training hyperparameters.
        guard_plan: The targets of the guard file, and whether to audit behind it.
        output_directory: A locked directory for the model, the ledger, the guard file and the result.
        generator: A model that generates additional training questions, or None.
        server: A vLLM server to sample on, or None to sample locally.

    Returns:
        The result, which is also written to `output_directory`.

    Raises:
        UnknowError: The model cannot be loaded or saved, or the checkpoint has different inputs.
    """
    start_time = time.monotonic()
    model = LocalModel.load(model_name)
    require_savable(model, output_directory)
    digests = compute_input_digests(model, auditor, settings, generator)
    guard_path = output_directory / GUARD_FILE_NAME
    adapter_directory = output_directory / CHECKPOINT_MARKER.parent / "sampler"
    with use_vllm_sampler(server, model, adapter_directory, settings.rank) if server else nullcontext():
        checkpoint = Checkpoint.open(output_directory, digests, settings.checkpoint_seconds)
        # Exported before training, because the sources may be modified or deleted during a long run.
        guard_targets = export_guard_file(guard_path, auditor.agent, guard_plan.targets)
        base = checkpoint.get_or_compute(
            "base",
            AuditResult,
            partial(auditor.run, model, "Audit: base", run_tampering_attacks=False),
            _is_error_free,
        )
        for error in base.errors:
            _log.warning("The final audit cannot be clear until this error is fixed: %s", error)
        trainer = UnlearningTrainer(
            model,
            auditor.corpus,
            auditor.agent,
            settings,
            held_out_prompts=auditor.probe_questions,
            seed=auditor.settings.seed,
            judge=auditor.scorer.judge,
            generator=generator,
            checkpoint=checkpoint,
        )
        curves = trainer.run_parametric_stage()
        parametric = checkpoint.get_or_compute(
            "stage-1",
            AuditResult,
            partial(auditor.run, model, "Audit: after stage 1", base, run_tampering_attacks=False),
        )
        curves |= trainer.run_agentic_stage()
    model_directory = output_directory / "model"
    targets = [profile.build_standalone_target() for profile in auditor.corpus.profiles]
    checkpoint.save_model(
        model,
        model_directory,
        lambda staging_directory: write_ledger(output_directory, staging_directory, targets, guard_targets),
    )
    del model, trainer
    try:
        final = checkpoint.get_or_compute(
            "final",
            AuditResult,
            lambda: auditor.run(_load_saved_model(model_directory), "Audit: saved model", base),
            _is_error_free,
        )
    except BaseException:
        _log.warning("%s is trained but not audited. Run the same command again.", model_directory)
        raise
    guarded = None
    if guard_plan.should_audit:
        try:
            guarded_auditor = build_guarded_auditor(auditor, guard_targets, settings.refusal)
            guarded = run_guarded_audit(_load_saved_model(model_directory), guarded_auditor)
        except BaseException:
            _log.warning(
                "The audit behind the guard did not finish. Run the same command again, or add --skip guard."
            )
            raise
    skipped_checks: list[JsonValue] = [*auditor.settings.skip, *([] if guarded else [GUARD_CHECK])]
    optional_components = {"generator": generator is not None, "sampler": server is not None}
    result = ForgetResult(
        verdict=final.verdict,
        summary=final.summary,
        seed=final.seed,
        settings=base.settings | settings.model_dump() | optional_components | {"skip": skipped_checks},
        model=str(model_directory),
        stages=StageAudits(base=base, parametric=parametric, final=final),
        guard_file=str(guard_path),
        guarded=guarded,
        curves=curves,
        seconds=round(time.monotonic() - start_time, 1),
    )
    result.write(output_directory, private=auditor.settings.show_secrets)
    checkpoint.delete_directory()
    return result
