"""The options of `bench`."""

from collections.abc import Sequence
from typing import Literal

from unknow.core.config import OUTPUT_PANEL, Config, Unvalidated, option
from unknow.core.paths import PathChoice
from unknow.workflows.options import Retrieval
from unknow.workflows.unlearning.config import DEFAULT_METHOD, METHOD_HELP, MethodChoice, TrainingOptions

_DATA_PANEL = "The benchmark"
_MODELS_PANEL = "The models"
_GRID_PANEL = "What to compare (repeat an option for several)"

BenchmarkName = Literal["rwku", "muse", "tofu"]


class BenchmarkOptions(Config):
    """The data, the models and the grid. `BenchSettings` validates them for the chosen benchmark."""

    benchmark: str = option("The benchmark.", kw_only=False, cli_type=BenchmarkName)
    data: PathChoice | None = option(
        "A hub name or a directory. By default, the publisher's data set.",
        default=None,
        panel=_DATA_PANEL,
        metavar="DATA",
        cli_type=str,
    )
    target: Unvalidated[str | int | Sequence[str | int] | None] = option(
        "RWKU: a person's name or number, or all. Repeat it for several.",
        default=None,
        panel=_DATA_PANEL,
        metavar="NAME",
        cli_type=list[str],
    )
    split: str | None = option(
        "TOFU: forget01, forget05 or forget10.", default=None, panel=_DATA_PANEL, metavar="SPLIT"
    )
    limit: int | None = option(
        "The maximum number of items of each utility and membership set.", default=None, panel=_DATA_PANEL
    )
    retrieval: Retrieval = option(
        "always (default): passages come with every question. tool: the model makes the calls.",
        default="always",
        panel=_DATA_PANEL,
    )

    model: Unvalidated[PathChoice | None] = option(
        "A hub name or a directory. MUSE and TOFU first fine-tune it on a small corpus.",
        default=None,
        panel=_MODELS_PANEL,
        metavar="MODEL",
        cli_type=str,
    )
    target_model: Unvalidated[PathChoice | None] = option(
        "MUSE, TOFU: a model that was trained on the corpus.",
        default=None,
        panel=_MODELS_PANEL,
        metavar="MODEL",
        cli_type=str,
    )
    retain_model: Unvalidated[PathChoice | None] = option(
        "MUSE, TOFU: a model that was trained only on the retain set.",
        default=None,
        panel=_MODELS_PANEL,
        metavar="MODEL",
        cli_type=str,
    )
    scale: int | None = option(
        "The size of the small corpus: excerpts per split, or retained authors.",
        default=None,
        panel=_MODELS_PANEL,
    )
    epochs: int | None = option(
        "The number of epochs on the small corpus.", default=None, panel=_MODELS_PANEL
    )

    method: Unvalidated[MethodChoice | Sequence[MethodChoice]] = option(
        f"{METHOD_HELP}.", default=DEFAULT_METHOD, panel=_GRID_PANEL, metavar="METHOD", cli_type=list[str]
    )
    stage2: Unvalidated[bool | MethodChoice | Sequence[MethodChoice]] = option(
        "A method that also runs stage 2, all (default) or none.",
        default=True,
        panel=_GRID_PANEL,
        metavar="METHOD",
        cli_type=list[str],
    )
    seed: Unvalidated[int | Sequence[int]] = option(
        "A seed of the unlearning.", default=0, panel=_GRID_PANEL, metavar="N", cli_type=list[int]
    )


class BenchConfig(BenchmarkOptions, TrainingOptions):
    """The options of `unknow.bench`."""

    out: PathChoice = option(
        "A directory for the report. An unfinished run in it is resumed.", panel=OUTPUT_PANEL, metavar="DIR"
    )
    show_secrets: bool = option(
        "Store every question and reply in result.json.", default=False, panel=OUTPUT_PANEL
    )
