"""Lay out training histories as small line charts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite


@dataclass(frozen=True)
class Curve:
    """The line chart of one metric, with its axis range and final value."""

    name: str
    points: str
    """The `points` attribute of an SVG polyline in a 100 by 100 view box."""
    low: float
    high: float
    last: float


def build_curves(steps: Sequence[Mapping[str, float | None]]) -> list[Curve]:
    """Return one independently scaled curve per metric in `steps`, skipping missing and non-finite values."""
    series: dict[str, dict[int, float]] = {}
    for step_index, step in enumerate(steps):
        for name, value in step.items():
            if value is not None and isfinite(value):
                series.setdefault(name, {})[step_index] = value
    return [_build_curve(name, values, len(steps)) for name, values in series.items()]


def _build_curve(name: str, values: Mapping[int, float], step_count: int) -> Curve:
    low, high = min(0, *values.values()), max(0, *values.values())
    if low == high:
        high = 1
    points = [
        f"{100 * step_index / max(step_count - 1, 1):.2f},{100 - 100 * (value - low) / (high - low):.2f}"
        for step_index, value in values.items()
    ]
    # The last point is repeated so that a single one still draws, as a dot.
    return Curve(name, " ".join([*points, points[-1]]), low, high, values[max(values)])
