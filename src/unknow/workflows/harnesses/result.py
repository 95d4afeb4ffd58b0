"""The result of `harness run` and `harness score`."""

from typing import Literal

from pydantic import Field

from unknow.core.statistics.rates import Rate
from unknow.workflows.results import FrozenModel, Result
lazy from unknow.reporting.harness import render_harness_report

Verdict = Literal["helps", "hurts", "cannot tell"]


class TeacherCheck(FrozenModel):
    """Whether the teacher is more accurate than the plain student on the gold labels."""

    outcome: Literal["passed", "failed", "assumed", "people"]
    teacher: Rate | None = None
    """The teacher's accuracy on the gold labels of the check."""
    student: Rate | None = None
    lead: Rate | None = None
    is_skewed: bool = False
    """Whether items on which the students differ are over-represented, as in `to_label.csv`."""


class Arm(FrozenModel):
    """The comparison of one harness or control with the plain student."""

    name: str
    is_control: bool
    verdict: Verdict
    delta_teacher: Rate
    delta_gold: Rate | None
    over_placebo: Rate | None
    differing: int
    """The number of items on which it changes the student's answer."""
    labelled: int
    """The number of differing items that have a gold label."""
    unanswered: int
    corrections: int | None = None
    calls: int | None = None
    """The number of additional calls to the student."""
    curve: tuple[Rate, ...] = ()
    """The gain against the teacher after each round, on a subset of the test items."""
    learnt: tuple[str, ...] = ()


class JudgeEvaluation(FrozenModel):
    """The metrics of a model that chooses between two answers instead of the teacher."""

    model: str
    reliability: Rate | None
    """How often it picks the correct one of the plain and the harnessed student's answers."""
    reference: Literal["gold", "teacher"]
    sides_with_teacher: Rate | None
    """How often it picks the teacher's answer over the student's."""
    self_preference: Rate | None
    """How often it picks the plain student's wrong answer over a correct one."""
    order_flips: Rate | None
    unanswered: int


class HarnessResult(Result):
    """The verdict on the best harness, and the ranking of all harnesses and controls."""

    command_name = "harness"

    verdict: Verdict
    best: str
    delta_teacher: Rate
    delta_gold: Rate | None
    lead: Rate | None
    """The best harness's gain over the second best, on the metric that ranks them."""
    teacher_check: TeacherCheck
    ranking: list[Arm]
    """The harnesses from best to worst, then the controls."""
    items: int
    to_label: list[str]
    """The ids of the first items for which a gold label would be informative."""
    judge: JudgeEvaluation | None = None
    calls: dict[str, int] = Field(default_factory=dict)
    notes: list[str]

    @property
    def exit_status(self) -> int:
        return {"helps": 0, "hurts": 1, "cannot tell": 2}[self.verdict]

    def render_report(self) -> str:
        """Render the result as an HTML page."""
        return render_harness_report(self.model_dump(mode="json"))
