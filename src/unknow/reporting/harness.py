"""The HTML report of `harness`: a ranking, learning curves, and ΔT against ΔG."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from unknow.reporting.formatting import (
    format_count,
    format_percent,
    format_signed_interval,
    format_signed_points,
)
from unknow.reporting.palette import BASELINE_COLOR, SERIES_COLORS
lazy from unknow.reporting.page import render_page

CALLS = {
    "student_plain": "Student, plain",
    "student_harnessed": "Student, with a harness or control",
    "teacher_check": "Teacher, for its check",
    "teacher_rounds": "Teacher, in the rounds",
    "teacher_test": "Teacher, on the test items",
    "judge": "Judge",
}
_TICK_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_MAX_TICKS = 7


@dataclass(frozen=True)
class Scale:
    """An axis for differences of rates that includes zero. Its ticks are integer multiples of `step`."""

    first_tick: int
    last_tick: int
    step: float

    @classmethod
    def from_gains(cls, gains: Iterable[Mapping[str, float] | None]) -> Scale:
        """Return the scale that covers the interval of every gain."""
        bounds = [0.0, *(gain[end] for gain in gains if gain for end in ("low", "high"))]
        step = next(
            (step for step in _TICK_STEPS if (max(bounds) - min(bounds)) / step < _MAX_TICKS - 1),
            _TICK_STEPS[-1],
        )
        return cls(math.floor(min(bounds) / step), max(1, math.ceil(max(bounds) / step)), step)

    def to_coordinate(self, value: float, start: float, end: float) -> float:
        """Map `value` linearly onto the plot coordinates `start` to `end`."""
        return round(
            start
            + (end - start) * (value / self.step - self.first_tick) / (self.last_tick - self.first_tick),
            1,
        )

    @property
    def ticks(self) -> list[tuple[str, float]]:
        """The label and value of each tick."""
        values = (self.step * number for number in range(self.first_tick, self.last_tick + 1))
        return [(format_signed_points(value).removesuffix(".0") if value else "0", value) for value in values]


def describe_findings(result: Mapping[str, Any]) -> list[str]:
    """Build the sentences that the terminal and the HTML report show below the ranking.

    Args:
        result: A serialized `HarnessResult`.

    Returns:
        One sentence each, where available, on the teacher check, the top two arms and the judge's
        reliability.
    """
    check, judge, sentences = result["teacher_check"], result["judge"], []
    if check["lead"]:
        skew = (
            " The gold labels over-represent the items on which the students differ, "
            "so this is a biased estimate of the teacher's accuracy gain."
        )
        sentences.append(
            f"The teacher's check {check['outcome']}: {format_percent(check['teacher']['value'])} right "
            f"against the student's {format_percent(check['student']['value'])} "
            f"on {format_count(check['lead']['n'], 'gold label')}, "
            f"a lead of {format_signed_interval(check['lead'])}.{skew * check['is_skewed']}"
        )
    if lead := result["lead"]:
        first, second = (arm["name"] for arm in result["ranking"][:2])
        comparison = (
            "is ahead of" if lead["low"] > 0 else "is behind" if lead["high"] < 0 else "cannot be told from"
        )
        sentences.append(f"The best, {first}, {comparison} {second}: {format_signed_interval(lead)}.")
    if judge and judge["reliability"] and judge["order_flips"]:
        sentences.append(
            "The judge picks the right one of two answers in "
            f"{format_percent(judge['reliability']['value'])} of cases, and changes its pick "
            f"with their order in {format_percent(judge['order_flips']['value'])}."
        )
    return sentences


def render_harness_report(result: dict[str, Any]) -> str:
    """Render the report of `harness`.

    Args:
        result: The `model_dump(mode="json")` of a `HarnessResult`.

    Returns:
        The HTML document.
    """
    arms, colors = result["ranking"], cycle(SERIES_COLORS)
    return render_page(
        "harness.html",
        result=result,
        findings=describe_findings(result),
        colours={arm["name"]: BASELINE_COLOR if arm["is_control"] else next(colors) for arm in arms},
        gains=Scale.from_gains(arm[key] for arm in arms for key in ("delta_teacher", "delta_gold")),
        progress=Scale.from_gains(*arm["curve"] for arm in arms),
        CALLS=CALLS,
    )
