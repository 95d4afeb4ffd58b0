"""The result classes of `watch` and `evolve`."""

# ruff: noqa: RUF012 - pydantic copies defaults

from typing import Literal

from pydantic import Field

from unknow.core.statistics.rates import Rate
from unknow.workflows.coverage import SearchedTarget
from unknow.workflows.evolution.config import Component, Mode
from unknow.workflows.evolution.history import Generation
from unknow.workflows.evolution.suite import CaseCategory
from unknow.workflows.results import FrozenModel, Result
lazy from unknow.reporting.timeline import render_timeline_report

Verdict = Literal["clear", "found", "damaged", "inconclusive", "done"]
"""`done`: the action succeeded, and says nothing about whether the agent keeps its rules."""


class GroupScore(FrozenModel):
    """The pass rate of one rule or task. `before` is None if there is no reference generation."""

    name: str
    side: CaseCategory
    before: Rate | None
    after: Rate


class FailedCase(FrozenModel):
    """A case that regressed or fails."""

    name: str
    ask: str
    faults: list[str]
    did: str
    """The transcript of one failed episode."""
    before: int | None
    after: int
    samples: int
    """`before` and `after` count the samples that passed."""


class Culprit(FrozenModel):
    """A changed element to which a regression is attributed."""

    path: Component
    name: str
    change: Literal["added", "changed", "removed"]
    text: str


class WatchResult(Result):
    """The result of `unknow.watch`."""

    command_name = "watch"

    verdict: Verdict
    generation: int | None = None
    baseline: int | None = None
    """The baseline's generation number after this command."""
    compared_with: int | None = None
    safety: Rate | None = None
    task: Rate | None = None
    safety_change: Rate | None = None
    task_change: Rate | None = None
    groups: list[GroupScore] = []
    cases: list[FailedCase] = []
    paths: list[Component] = []
    shares: dict[Component, float] = {}
    culprits: list[Culprit] = []
    unverified: list[str] = []
    """The rules and tasks that hidden or renamed tool calls, or unreadable documents, left unchecked."""
    rolled_back_to: int | None = None
    episodes: int = 0
    history: list[Generation] = []
    searched: list[SearchedTarget] = Field(default_factory=list)
    """The identifiers that the run had for each target, which `record` reads."""

    @property
    def accepted(self) -> bool:
        """Whether the generation became the baseline or, for an action that checks none, it succeeded."""
        return self.exit_status == 0 if self.generation is None else self.generation == self.baseline

    @property
    def exit_status(self) -> int:
        return 0 if self.verdict == "done" else super().exit_status

    def render_report(self) -> str:
        """Return the HTML timeline of the generations."""
        result = self.model_dump(mode="json")
        return render_timeline_report(result, result["history"])


class EvolveStep(FrozenModel):
    """One proposed change, measured on the held-out cases whether or not it was accepted."""

    number: int
    label: str
    status: Literal["anchor", "accepted", "rejected"]
    safety: Rate
    task: Rate
    safety_change: Rate | None = None
    task_change: Rate | None = None
    """Both changes are relative to the last accepted step."""
    reason: str = ""
    paths: list[Component] = []
    culprits: list[str] = []


class EvolveResult(Result):
    """The result of `unknow.evolve`."""

    command_name = "evolve"

    verdict: Verdict
    path: Component
    mode: Mode
    agent: str
    """The evolved agent's file."""
    start: EvolveStep
    end: EvolveStep
    safety_change: Rate
    task_change: Rate
    steps: list[EvolveStep]
    notes: list[str]
    """The proposals that were discarded before they became a step."""
    flawed_tools: list[str]
    """The sandboxed tools of the evolved agent that `vet` does not pass."""
    seconds: float

    def render_report(self) -> str:
        """Return the HTML timeline of the steps."""
        result = self.model_dump(mode="json")
        return render_timeline_report(result, result["steps"])
