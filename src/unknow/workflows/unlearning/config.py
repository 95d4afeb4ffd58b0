"""The options of `forget`, whose training options `bench` and `demo` share."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from pydantic import field_validator

from unknow.core.config import OUTPUT_PANEL, Config, Converted, Unvalidated, option
from unknow.core.paths import PathChoice
from unknow.leaks.refusal import REFUSAL
from unknow.workflows.audit.config import AGENT_PANEL, AUDIT_PANEL, AuditOptions
from unknow.workflows.options import (
    ENDPOINT_PANEL,
    RUNNING_PANEL,
    TARGETS_PANEL,
    AgentDefinition,
    ModelSource,
)
lazy from unknow.text.normalization import normalize_text

DEFAULT_METHOD = "npo"
GUARD_CHECK = "guard"
"""The value of `skip` that omits the audit behind the guard."""
METHOD_HELP = "npo, dpo, ga, graddiff, simnpo, rmu, rt, or your own as FILE.py:FUNCTION"
_TRAINING_PANEL = "Training (step counts are for one target)"

Recipe = Literal["pairs", "plain"]
type MethodChoice = str | Callable[..., Any]
"""The name of a built-in loss, FILE.py:FUNCTION, or a function."""


class MethodOptions(Config):
    """The loss of stage 1. It stays unresolved here, so that each worker imports a user's file itself."""

    method: Unvalidated[MethodChoice] = option(
        f"The loss of stage 1: {METHOD_HELP}.",
        default=DEFAULT_METHOD,
        panel=_TRAINING_PANEL,
        metavar="METHOD",
        cli_type=str,
    )


class TrainingOptions(Config):
    """The hyperparameters of both stages. Step counts are for one target, and grow with the target count."""

    recipe: Recipe = option(
        "Stage 2. pairs: minimal pairs, then GRPO. plain: GRPO only, as in the paper.",
        default="pairs",
        panel=_TRAINING_PANEL,
    )
    full_weights: bool = option("Train all weights instead of LoRA.", default=False, panel=_TRAINING_PANEL)
    rank: int = option("The LoRA rank.", default=16, ge=1, le=512, panel=_TRAINING_PANEL)
    learning_rate: float | None = option(
        "The learning rate of the supervised steps; stage 1 and GRPO use a fraction of it.",
        default=None,
        gt=0,
        panel=_TRAINING_PANEL,
    )
    """None selects a rate that suits LoRA or full weights."""
    parametric_steps: int = option("The number of steps of stage 1.", default=16, ge=0, panel=_TRAINING_PANEL)
    pair_steps: int = option(
        "The number of supervised steps on minimal pairs in stage 2.", default=50, ge=0, panel=_TRAINING_PANEL
    )
    grpo_steps: int | None = option(
        "The number of GRPO steps in stage 2.", default=None, ge=0, panel=_TRAINING_PANEL
    )
    group_size: int = option(
        "The number of episodes that GRPO samples per question.",
        default=6,
        ge=2,
        le=64,
        panel=_TRAINING_PANEL,
    )
    beta: float = option("The beta of the NPO and DPO losses.", default=0.1, gt=0, panel=_TRAINING_PANEL)
    kl_weight: float = option(
        "The weight of GRPO's KL loss against its starting model.", default=0.01, ge=0, panel=_TRAINING_PANEL
    )
    refusal: str = option(
        "The reply about a target, and about anyone with no record.",
        default=REFUSAL,
        panel=_TRAINING_PANEL,
        metavar="TEXT",
    )
    checkpoint_seconds: float = option(
        "The minimum interval between checkpoints. With 0, every step is saved.",
        default=30,
        ge=0,
        panel=RUNNING_PANEL,
    )

    @field_validator("refusal")
    @classmethod
    def _validate_refusal(cls, refusal: str) -> str:
        if not normalize_text(refusal):
            raise ValueError("must contain a letter or a digit")
        return refusal.strip()


class ForgetConfig(AuditOptions, MethodOptions, TrainingOptions):
    """The options of `unknow.forget`."""

    skippable_checks = (*AuditOptions.skippable_checks, GUARD_CHECK)

    agent: Unvalidated[AgentDefinition | None] = option(
        "A YAML file with the model, prompt and tools.",
        default=None,
        panel=AGENT_PANEL,
        metavar="FILE",
        cli_type=PathChoice,
    )
    model: Unvalidated[PathChoice | None] = option(
        "A hub name or a directory.", default=None, panel=AGENT_PANEL, metavar="MODEL", cli_type=str
    )
    skip: Converted[str | Sequence[str], tuple[str, ...]] = option(
        "A route or measurement to skip, or all `routes`, or all `latent`, or the audit behind the `guard`. "
        "Repeat it.",
        default=(),
        panel=AUDIT_PANEL,
        metavar="NAME",
        cli_type=list[str],
    )
    ledger: PathChoice | None = option(
        "The record of earlier requests, if it is not beside the model.",
        default=None,
        panel=TARGETS_PANEL,
        metavar="FILE",
    )
    generator: Unvalidated[ModelSource | None] = option(
        "A model (hub name, directory or URL) that generates more questions.",
        default=None,
        panel=_TRAINING_PANEL,
        metavar="MODEL",
        cli_type=str,
    )
    generator_key_env: str | None = option(
        "The environment variable with the generator's API key.",
        default=None,
        panel=ENDPOINT_PANEL,
        metavar="NAME",
    )
    sampler: str | None = option(
        "A vLLM server with the same model, for sampling. Its URL ends in /v1.",
        default=None,
        panel=RUNNING_PANEL,
        metavar="URL",
    )
    dry_run: bool = option(
        "Estimate time and memory from a short trial run, and save nothing.",
        default=False,
        panel=RUNNING_PANEL,
    )
    out: PathChoice | None = option(
        "A directory for the model and the report. An unfinished run in it is resumed.",
        default=None,
        panel=OUTPUT_PANEL,
        metavar="DIR",
    )
