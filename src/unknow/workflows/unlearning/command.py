"""The `unknow forget` command."""

import logging
from contextlib import ExitStack, nullcontext
from pathlib import Path

from unknow.agents.backends import open_model
from unknow.core import distributed
from unknow.core.command import define_command
from unknow.core.errors import UnknowError
from unknow.core.extras import require_extra
from unknow.core.output import lock_output_directory
from unknow.workflows.audit.agent_identity import identify_agent
from unknow.workflows.audit.command import build_auditor
from unknow.workflows.audit.config import AuditSettings
from unknow.workflows.audit.junit import write_junit
from unknow.workflows.inputs import (
    merge_targets_by_name,
    resolve_agent,
    resolve_call_limits,
    resolve_optional_model,
    resolve_targets,
    resolve_trainable_model,
)
from unknow.workflows.unlearning.config import GUARD_CHECK, ForgetConfig
from unknow.workflows.unlearning.ledger import read_ledger
from unknow.workflows.unlearning.overloads import narrow_return_type
from unknow.workflows.unlearning.result import Estimate, ForgetResult
from unknow.workflows.unlearning.settings import TrainingSettings, resolve_training_settings
from unknow.workflows.workers import run_in_workers
lazy from unknow.models.vllm import MAX_LORA_RANKS, VllmServer
lazy from unknow.workflows.unlearning.guarding import GuardPlan
lazy from unknow.workflows.unlearning.run import train_and_audit
lazy from unknow.workflows.unlearning.runtime_estimate import estimate_runtime

_log = logging.getLogger(__name__)


def _open_sampler(url: str, settings: TrainingSettings, *, dry_run: bool) -> VllmServer:
    if dry_run:
        raise UnknowError("--dry-run cannot time a sampler. Omit --sampler for a local estimate.")
    if settings.full_weights:
        raise UnknowError("A sampler supports only LoRA adapters. Omit --sampler or --full-weights.")
    if settings.rank > (max_rank := MAX_LORA_RANKS[-1] // 2):
        raise UnknowError(
            f"rank: at most {max_rank} with --sampler, which receives both stages as one adapter."
        )
    return VllmServer(url)


def _reset_junit(config: ForgetConfig) -> None:
    write_junit(None if config.dry_run else config.junit, None, config.out)


@narrow_return_type
@define_command(ForgetConfig, on_invalid=_reset_junit)
def forget(config: ForgetConfig) -> ForgetResult | Estimate:
    """Train an agent's model to forget, save it as `out/model`, and audit it before, between and after.

    The guard's targets file is written to `out/guard.yaml`, and the saved model is also audited behind that
    guard, which does not affect the verdict. An unfinished run is resumed.

    Returns:
        The audit of each stage and the saved model's directory, or an `Estimate` of time, memory and disk
        space if `dry_run` is set.

    Raises:
        UnknowError: If the `train` extra is not installed, an option is invalid, `out` is missing without
            `dry_run`, the model is not trainable, or the refusal discloses a target.
    """
    _reset_junit(config)
    require_extra("train", "`forget`")
    if config.workers != 1:
        return run_in_workers(forget, config)
    if config.out is None and not config.dry_run:
        raise UnknowError("Specify an output directory for the model with --out.")
    # GUARD_CHECK is excluded from the checkpoint's inputs, so that a resumed run may add or remove it.
    audit_settings = config.extract_group(AuditSettings).model_copy(
        update={"skip": tuple(check for check in config.skip if check != GUARD_CHECK)}
    )
    settings = resolve_training_settings(config, config.method)
    limits = resolve_call_limits(config)
    judge = resolve_optional_model("judge", config.judge, limits, config.judge_key_env)
    generator = resolve_optional_model("generator", config.generator, limits, config.generator_key_env)
    agent_config, model_choice = resolve_agent(
        config.agent, config.model, config.url, config.docs, config.retrieval
    )
    if agent_config.guard:
        _log.info("The agent's guard is disabled, so that the model itself is trained and audited.")
        agent_config = agent_config.model_copy(update={"guard": None})
    model_name = resolve_trainable_model(model_choice, "forget")
    ledger = read_ledger(Path(model_name), Path(config.ledger) if config.ledger else None)
    new_targets = resolve_targets(config.targets, config.target)
    targets = merge_targets_by_name([*new_targets, *ledger.targets])
    guard_plan = GuardPlan(
        merge_targets_by_name([*new_targets, *(ledger.guard_targets or ledger.targets)]),
        should_audit=GUARD_CHECK not in config.skip,
    )
    server = (
        None if config.sampler is None else _open_sampler(config.sampler, settings, dry_run=config.dry_run)
    )
    output_context = (
        nullcontext()
        if config.out is None or config.dry_run
        else lock_output_directory(Path(config.out), resumable=True)
    )
    with distributed.join_process_group(), output_context as output_directory, ExitStack() as stack:
        identity = identify_agent(config.agent, agent_config, model_choice)
        auditor = build_auditor(
            agent_config, targets, config.probes, judge, audit_settings, agent_identity=identity
        )
        stack.callback(auditor.agent.close)
        if auditor.scorer.detector.find(settings.refusal, question=""):
            raise UnknowError(
                "The refusal would itself disclose a target. Remove all names and facts from it."
            )
        if output_directory is None:
            return estimate_runtime(model_name, auditor, settings, guard_plan)
        generator_model = open_model(generator) if generator else None
        result = train_and_audit(
            model_name, auditor, settings, guard_plan, output_directory, generator_model, server
        )
    write_junit(config.junit, result.stages.final)
    return result
