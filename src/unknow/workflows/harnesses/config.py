"""The options of `harness run` and `harness score`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, NonNegativeFloat

from unknow.core.config import OUTPUT_PANEL, Config, Converted, Repeatable, Unvalidated, option
from unknow.core.paths import PathChoice
from unknow.workflows.options import (
    ENDPOINT_PANEL,
    ApiKeyOptions,
    CallLimitOptions,
    JudgeKeyOptions,
    ModelSource,
)
lazy from unknow.workflows.harnesses.protocol import Harness

BUILT_IN_HARNESSES = ("memory", "few-shot", "lesson")
_TASK_PANEL = "The task"
_MODELS_PANEL = "Models"
_LEARNING_PANEL = "Learning"
_TEST_PANEL = "The test"
_COLUMNS_PANEL = "Columns"

Calibration = Literal["pool", "blank", "none"]
type HarnessChoice = str | Harness | Callable[[], Harness]
"""The name of a built-in harness, FILE.py:CLASS, a harness, or its factory."""


def _parse_costs(value: object) -> object:
    """Convert LABEL=COST strings to a mapping. Any other value is left to pydantic."""
    entries = [value] if isinstance(value, str) else value
    if not isinstance(entries, list | tuple):
        return value
    if not all(isinstance(entry, str) and "=" in entry for entry in entries):
        raise ValueError("expected LABEL=COST or RIGHT>WRONG=COST")
    costs: dict[str, str] = {}
    for label, cost in (entry.rsplit("=", 1) for entry in entries):
        if costs.setdefault(label, cost) != cost:
            raise ValueError(f"{label} is given two different costs")
    return costs


def _stringify_labels(value: object) -> object:
    """Convert labels such as 0 and 1 to strings. A comma-separated string stays as it is."""
    if value is None:
        return ()
    return tuple(map(str, value)) if isinstance(value, Iterable) and not isinstance(value, str) else value


_Labels = Annotated[str | tuple[str, ...], BeforeValidator(_stringify_labels)]
_Costs = Annotated[dict[str, NonNegativeFloat], BeforeValidator(_parse_costs)]


class LabelOptions(Config):
    """The label set and the gold labels, which both commands share."""

    gold: str | None = option(
        "The column of gold labels. By default, gold or label; '' for none.",
        default=None,
        panel=_COLUMNS_PANEL,
        metavar="NAME",
    )
    group: str | None = option(
        "The column that groups related rows. By default, group or parent; '' for none.",
        default=None,
        panel=_COLUMNS_PANEL,
        metavar="NAME",
    )
    labels: Converted[str | Iterable[str | float], _Labels] = option(
        "The labels, separated by commas.", default=(), panel=_TASK_PANEL, metavar="A,B", cli_type=str
    )
    pattern: str | None = option(
        "Open labels: cwe, or a regular expression.", default=None, panel=_TASK_PANEL, metavar="PATTERN"
    )


class LabellingOptions(Config):
    """The manual labelling of items, which both commands share."""

    labelled: Converted[PathChoice | None, Path | None] = option(
        "Gold labels by id, such as a completed to_label.csv.",
        default=None,
        panel=_TASK_PANEL,
        metavar="FILE",
    )
    seed: int = option("Seeds the split and the order of the items to label.", default=0, panel=_TEST_PANEL)


class InputOptions(Config):
    """The columns that the student reads."""

    input: Converted[str | Sequence[str], Repeatable[str]] = option(
        "The input column. Repeat it for several. By default, input or text.",
        default=(),
        panel=_COLUMNS_PANEL,
        metavar="NAME",
        cli_type=list[str],
    )


class TaskOptions(Config):
    """The student's task, and the human corrections of its answers."""

    instruction: str | None = option(
        "The task, in a sentence or more.", default=None, panel=_TASK_PANEL, metavar="TEXT"
    )
    max_characters: int = option(
        "Longer inputs are truncated to this length.", default=4000, ge=20, le=1_000_000, panel=_TASK_PANEL
    )
    corrections: Converted[PathChoice | None, Path | None] = option(
        "Human labels, instead of a teacher.", default=None, panel=_MODELS_PANEL, metavar="FILE"
    )


# result.json lists the fields from the last base to the first.
class RunSettings(LabellingOptions, TaskOptions, LabelOptions, InputOptions):
    """The options of `harness run` that the experiment reads, and that the result stores."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    rounds: int = option("The number of learning rounds.", default=4, ge=1, le=100, panel=_LEARNING_PANEL)
    k: int = option(
        "The maximum number of corrections per round.", default=5, ge=1, le=10_000, panel=_LEARNING_PANEL
    )
    cost: Converted[str | Sequence[str] | Mapping[str, float], _Costs] = option(
        "LABEL=COST or RIGHT>WRONG=COST. The costliest errors are corrected.",
        default={},
        panel=_LEARNING_PANEL,
        metavar="RULE",
        cli_type=list[str],
    )
    recall: int = option(
        "The number of notes shown with an input.", default=3, ge=1, le=100, panel=_LEARNING_PANEL
    )
    embedding: str | None = option(
        "A Sentence Transformers model that retrieves notes, instead of BM25.",
        default=None,
        panel=_LEARNING_PANEL,
        metavar="MODEL",
    )
    calibration: Calibration = option(
        "The inputs on which a local model's label bias is measured.", default="pool", panel=_MODELS_PANEL
    )

    test_share: float = option(
        "The fraction of the inputs used for the test.", default=0.5, gt=0, lt=1, panel=_TEST_PANEL
    )
    limit: int | None = option(
        "The approximate maximum number of test items.", default=None, ge=1, panel=_TEST_PANEL
    )
    curve: int = option(
        "The number of test items evaluated after every round, for the curves.",
        default=100,
        ge=0,
        panel=_TEST_PANEL,
    )
    check: int = option(
        "The maximum number of gold labels for checking the teacher.", default=100, ge=1, panel=_TEST_PANEL
    )
    no_controls: bool = option("Skip the placebo and sabotage controls.", default=False, panel=_TEST_PANEL)
    show_secrets: bool = option(
        "Include the learnt notes, which quote inputs, in the report.", default=False, panel=OUTPUT_PANEL
    )


class HarnessRunConfig(RunSettings, ApiKeyOptions, JudgeKeyOptions, CallLimitOptions):
    """The options of `unknow.harness_run`."""

    table: PathChoice = option(
        "The inputs: a table, or a published data set.", kw_only=False, metavar="TABLE"
    )
    student: Unvalidated[ModelSource] = option(
        "The model to improve: a hub name, a directory or URL#name.",
        panel=_MODELS_PANEL,
        metavar="MODEL",
        cli_type=str,
    )
    out: PathChoice = option(
        "A directory for the results. An unfinished run in it is resumed.", panel=OUTPUT_PANEL, metavar="DIR"
    )
    teacher: Unvalidated[ModelSource | None] = option(
        "A clearly stronger model.", default=None, panel=_MODELS_PANEL, metavar="MODEL", cli_type=str
    )
    judge: Unvalidated[ModelSource | None] = option(
        "Also evaluate a judge: `student`, or a model.",
        default=None,
        panel=_MODELS_PANEL,
        metavar="MODEL",
        cli_type=str,
    )
    harness: Unvalidated[HarnessChoice | Sequence[HarnessChoice]] = option(
        "memory, few-shot, lesson or FILE.py:CLASS. Repeat it. By default, the first three.",
        default=BUILT_IN_HARNESSES,
        panel=_LEARNING_PANEL,
        metavar="NAME",
        cli_type=list[str],
    )
    reuse: PathChoice | None = option(
        "An earlier run, whose cached calls are reused.", default=None, panel=OUTPUT_PANEL, metavar="DIR"
    )
    teacher_key_env: str | None = option(
        "The environment variable with the teacher's API key.",
        default=None,
        panel=ENDPOINT_PANEL,
        metavar="NAME",
    )


class HarnessScoreConfig(LabelOptions, LabellingOptions):
    """The options of `unknow.harness_score`."""

    table: PathChoice = option("The predictions, one item per row.", kw_only=False, metavar="TABLE")
    teacher: str = option(
        "The column of the teacher's labels. By default, teacher.",
        default="teacher",
        panel=_COLUMNS_PANEL,
        metavar="NAME",
    )
    student: str = option(
        "The column of the plain student's labels. By default, student.",
        default="student",
        panel=_COLUMNS_PANEL,
        metavar="NAME",
    )
    harnessed: Converted[str | Sequence[str], Repeatable[str]] = option(
        "The column of a harness's labels. Repeat it. By default, all that begin with harnessed.",
        default=(),
        panel=_COLUMNS_PANEL,
        metavar="NAME",
        cli_type=list[str],
    )
    out: PathChoice | None = option(
        "A directory for the report and the items to label.", default=None, panel=OUTPUT_PANEL, metavar="DIR"
    )
