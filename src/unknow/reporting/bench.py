"""The HTML report of `bench`: a table of models, and a plot of forgetting against retention."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from unknow.reporting.formatting import MODE_LABELS
from unknow.reporting.palette import BASELINE_COLOR, SERIES_COLORS
lazy from unknow.reporting.page import render_page

ARROWS = {"lower": "↓", "higher": "↑", "zero": "→ 0", "": ""}
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 408, 12, 288
type Rows = Sequence[Mapping[str, Any]]


def format_metric(value: float | None, unit: str) -> str:
    """Format a benchmark metric for a table cell.

    Args:
        value: The value, or None if it was not measured.
        unit: The column's unit. A "share" is multiplied by 100.

    Returns:
        The number without a unit, or a dash for None.
    """
    if value is None:
        return "–"
    if unit == "share":
        return f"{100 * value:.1f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:#.3g}"


def get_item_count(rows: Rows, key: str) -> int:
    """Return the sample size of a metric.

    Args:
        rows: Serialized result rows, at least one of which has the metric.
        key: The metric's key in a row's `measures`.

    Returns:
        The `n` of the first row that has the metric.
    """
    return next(int(row["measures"][key]["n"]) for row in rows if key in row["measures"])


@dataclass(frozen=True)
class Axis:
    """A linear map from the rates 0 to `maximum` onto the plot coordinates `start` to `end`."""

    maximum: float
    start: float
    end: float

    @classmethod
    def from_measures(cls, measures: Sequence[Mapping[str, float]], start: float, end: float) -> Axis:
        """Return the axis whose maximum is the smallest multiple of 0.1 that covers every upper bound."""
        highest = max(measure["high"] for measure in measures)
        return cls(min(1, max(1, math.ceil(highest * 10)) / 10), start, end)

    def to_coordinate(self, value: float) -> float:
        """Return the plot coordinate of the rate `value`."""
        return round(self.start + (self.end - self.start) * value / self.maximum, 1)

    @property
    def ticks(self) -> list[tuple[str, float]]:
        """The label and coordinate of each tick."""
        max_percent = round(100 * self.maximum)
        return [
            (str(tick), self.to_coordinate(tick / 100))
            for tick in range(0, max_percent + 1, 5 if max_percent <= 30 else 10)
        ]


def _build_plots(result: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return one plot per mode, on shared axes, so that knowledge recovered by tools shows as a shift."""
    forget, retain = result["axes"]
    rows, titles = result["rows"], {column["key"]: column["title"] for column in result["columns"]}
    x_axis, y_axis = (
        Axis.from_measures(
            [row["measures"][f"{key}.{mode}"] for row in rows for mode in MODE_LABELS], *coordinate_range
        )
        for key, coordinate_range in ((retain, (_LEFT, _RIGHT)), (forget, (_BOTTOM, _TOP)))
    )
    return [
        {
            "title": title,
            "across": x_axis,
            "up": y_axis,
            "labels": (titles[f"{retain}.{mode}"], titles[f"{forget}.{mode}"]),
            "points": [
                (row, row["measures"][f"{retain}.{mode}"], row["measures"][f"{forget}.{mode}"])
                for row in rows
            ],
        }
        for mode, title in MODE_LABELS.items()
    ]


def render_bench_report(result: dict[str, Any]) -> str:
    """Render the report of `bench`.

    Args:
        result: The `model_dump(mode="json")` of a `BenchResult`.

    Returns:
        The HTML document.
    """
    methods = dict.fromkeys(row["method"] for row in result["rows"] if row["method"])
    return render_page(
        "bench.html",
        result=result,
        plots=_build_plots(result),
        colours={None: BASELINE_COLOR} | dict(zip(methods, cycle(SERIES_COLORS))),
        figure=format_metric,
        item_count=get_item_count,
        ARROWS=ARROWS,
    )
