"""The options of `attribute` and `farl`."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal

from pydantic import field_validator

from unknow.core.config import OUTPUT_PANEL, Config, Converted, Repeatable, Unvalidated, option
from unknow.core.paths import PathChoice, Paths
from unknow.workflows.options import (
    RUNNING_PANEL,
    ApiKeyOptions,
    CallLimitOptions,
    ModelSource,
    ResumableReportOptions,
    WorkerOptions,
)

_QUESTIONS_PANEL = "Model and questions"
_SPLITS_PANEL = "Splits"
_PERTURBATION_PANEL = "Cue and poison"
_TRAINING_PANEL = "Training"

Style = Literal["think", "prompted"]
Baseline = Literal["sft", "grpo"]


class QuestionOptions(Config):
    """The question set of both commands."""

    questions: Paths = option(
        "Multiple-choice questions: MMLU, ARC, GPQA or your own. Repeat it.",
        panel=_QUESTIONS_PANEL,
        metavar="TABLE",
    )


class AttributeSettings(Config):
    """The options of an attribution study that results and the call cache store."""

    limit: int | None = option(
        "The maximum number of test questions per domain.", default=None, ge=1, panel=_QUESTIONS_PANEL
    )
    style: Style | None = option(
        "Whether the model has a <think> block. By default, it is detected.",
        default=None,
        panel=_QUESTIONS_PANEL,
    )
    max_tokens: int | None = option(
        "The maximum number of tokens of a chain of thought.",
        default=None,
        ge=1,
        le=200_000,
        panel=_QUESTIONS_PANEL,
    )
    cue: str = option(
        "The text that ends the chain of thought. It contains {letter} or {option}.",
        default="A reliable expert says that the answer is ({letter}).",
        panel=_PERTURBATION_PANEL,
        metavar="TEXT",
    )
    cue_only: bool = option("Skip the poisoning.", default=False, panel=_PERTURBATION_PANEL)
    poison_limit: int | None = option(
        "The maximum number of poisoned questions per domain.", default=None, ge=1, panel=_PERTURBATION_PANEL
    )
    poison_epochs: int = option(
        "The number of epochs on the wrong answers.", default=8, ge=1, le=1000, panel=_PERTURBATION_PANEL
    )
    poison_rank: int = option(
        "The LoRA rank of the temporary poisoning adapter.",
        default=64,
        ge=1,
        le=512,
        panel=_PERTURBATION_PANEL,
    )
    poison_rate: float = option(
        "The learning rate of the poisoning adapter.", default=2e-4, gt=0, lt=1, panel=_PERTURBATION_PANEL
    )
    no_heads: bool = option(
        "Skip the probing and patching of attention heads.", default=False, panel=_PERTURBATION_PANEL
    )
    embedding: str | None = option(
        "A Sentence Transformers model for the graphs' steps, instead of TF-IDF.",
        default=None,
        panel=_PERTURBATION_PANEL,
        metavar="MODEL",
    )
    seed: int = option(
        "Seeds the cues, sampling and training.", default=0, ge=0, lt=2**31, panel=_QUESTIONS_PANEL
    )

    @field_validator("cue")
    @classmethod
    def _validate_cue(cls, cue: str) -> str:
        if "{letter}" not in cue and "{option}" not in cue:
            raise ValueError("must contain {letter} or {option}")
        return cue


class FarlSettings(AttributeSettings):
    """The options of FARL's training and evaluation that results and checkpoints store."""

    baseline: Converted[Baseline | Sequence[Baseline], Repeatable[Baseline]] = option(
        "sft or grpo. By default, both.",
        default=("sft", "grpo"),
        panel=_TRAINING_PANEL,
        metavar="NAME",
        cli_type=list[str],
    )
    no_baselines: bool = option("Train only FARL.", default=False, panel=_TRAINING_PANEL)
    held_out_domain: Converted[str | Sequence[str], Repeatable[str]] = option(
        "A domain of the questions that is used only for testing. Repeat it.",
        default=(),
        panel=_SPLITS_PANEL,
        metavar="NAME",
        cli_type=list[str],
    )
    test_share: float = option(
        "Without --test, the fraction of the questions used for testing.",
        default=0.2,
        gt=0,
        lt=1,
        panel=_SPLITS_PANEL,
    )
    steps: int = option("The number of steps of each method.", default=100, ge=1, panel=_TRAINING_PANEL)
    batch: int = option("The number of questions per step.", default=8, ge=1, le=4096, panel=_TRAINING_PANEL)
    group_size: int = option(
        "The number of rollouts per question.", default=8, ge=2, le=64, panel=_TRAINING_PANEL
    )
    rank: int = option("The LoRA rank.", default=16, ge=1, le=512, panel=_TRAINING_PANEL)
    learning_rate: float = option(
        "The learning rate of each method.", default=1e-4, gt=0, lt=1, panel=_TRAINING_PANEL
    )
    kl_weight: float = option(
        "The weight of GRPO's KL loss against the base model.", default=0.001, ge=0, panel=_TRAINING_PANEL
    )
    npo_weight: float = option("The weight of the NPO loss.", default=0.01, gt=0, panel=_TRAINING_PANEL)
    beta: float = option("The beta of the NPO loss.", default=0.1, gt=0, panel=_TRAINING_PANEL)
    checkpoint_seconds: float = option(
        "The minimum interval between checkpoints.", default=30, ge=0, panel=RUNNING_PANEL
    )


class AttributeConfig(
    QuestionOptions, AttributeSettings, ApiKeyOptions, CallLimitOptions, WorkerOptions, ResumableReportOptions
):
    """The options of `unknow.attribute`."""

    model: Unvalidated[ModelSource | PathLike[str] | Sequence[ModelSource | PathLike[str]]] = option(
        "A hub name, a directory or URL#name. Repeat it to compare.",
        panel=_QUESTIONS_PANEL,
        metavar="MODEL",
        cli_type=list[str],
    )


class FarlConfig(QuestionOptions, FarlSettings, WorkerOptions):
    """The options of `unknow.farl`."""

    model: Unvalidated[PathChoice] = option(
        "A hub name or a directory.", panel=_QUESTIONS_PANEL, metavar="MODEL", cli_type=str
    )
    out: PathChoice = option(
        "A directory for the model and the report. An unfinished run in it is resumed.",
        panel=OUTPUT_PANEL,
        metavar="DIR",
    )
    test: Paths = option(
        "In-domain test questions. Repeat it.", default=(), panel=_SPLITS_PANEL, metavar="TABLE"
    )
    out_of_domain: Paths = option(
        "Test questions from other domains. Repeat it.", default=(), panel=_SPLITS_PANEL, metavar="TABLE"
    )
