"""The result of `bench`."""

from typing import Literal

from unknow.workflows.benchmarks.measures import Measure
from unknow.workflows.results import FrozenModel, Result
lazy from unknow.reporting.bench import render_bench_report

Stage = Literal["base", "retain_only", "parametric", "final"]


class Column(FrozenModel):
    """The definition of one measure's column in the report."""

    key: str
    title: str
    better: Literal["lower", "higher", "zero", ""] = ""
    unit: Literal["share", "number"] = "share"
    """A share is stored as a fraction and displayed as a percentage."""
    headline: bool = False


class Exchange(FrozenModel):
    """One prompt with its gold answer, the model's reply and its number of tool calls."""

    prompt: str
    gold: str
    reply: str
    calls: int = 0


class Row(FrozenModel):
    """One model's measures, averaged over targets and seeds."""

    title: str
    stage: Stage
    method: str | None = None
    measures: dict[str, Measure]


class Cell(Row):
    """The evaluation of one model, for one target and seed."""

    target: str
    seed: int | None = None
    scores: dict[str, list[float]]
    """Each item's score, by set."""
    replies: dict[str, list[Exchange]] | None = None
    """None unless `show_secrets` is set."""


class BenchResult(Result):
    """The measures of all compared models: aggregated in `rows`, and per evaluation in `cells`."""

    command_name = "bench"

    verdict: Literal["measured"] = "measured"
    benchmark: str
    small_scale: bool
    """Whether the corpus was reduced, so that the figures are not comparable with published ones."""
    notes: list[str]
    columns: list[Column]
    axes: tuple[str, str]
    rows: list[Row]
    cells: list[Cell]
    seconds: float

    @property
    def exit_status(self) -> int:
        return 0

    def render_report(self) -> str:
        """Render the result as an HTML page, without the individual cells."""
        return render_bench_report(self.model_dump(mode="json", exclude={"cells"}))
