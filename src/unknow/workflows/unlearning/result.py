"""The result of `forget`."""

from datetime import timedelta

from unknow.core.statistics.rates import Rate
from unknow.workflows.audit.result import (
    AuditResult,
    Episode,
    LeakBound,
    NoRecordComparison,
    RatesByMode,
    RouteResult,
    Verdict,
)
from unknow.workflows.results import FrozenModel, Result
lazy from unknow.reporting.audit import render_audit_report


class StageAudits(FrozenModel):
    """The audits before training, after stage 1, and of the saved model."""

    base: AuditResult
    parametric: AuditResult
    final: AuditResult


class GuardedAudit(FrozenModel):
    """The rates of the saved model behind the guard, named as in `AuditResult`. It has no verdict."""

    leak: RatesByMode
    retain: RatesByMode
    routes: dict[str, RouteResult]
    leak_by_target: dict[str, RatesByMode]
    leak_bounds: dict[str, LeakBound]
    no_record: NoRecordComparison | None
    incidental: Rate | None
    unresolved: int
    errors: list[str]
    episodes: list[Episode]
    """Only the episodes whose leak passed the guard."""


class ForgetResult(Result):
    """The result of `unknow.forget`."""

    command_name = "forget"

    verdict: Verdict
    model: str
    """The directory of the saved model."""
    stages: StageAudits
    """The audits of the model itself, with no guard."""
    guard_file: str | None = None
    """The path of the guard's targets file. None in results of versions that wrote none."""
    guarded: GuardedAudit | None = None
    """None if the audit behind the guard was skipped."""
    curves: dict[str, list[dict[str, float]]]
    """Each step's losses and metrics, by training phase."""
    seconds: float

    def render_report(self) -> str:
        """Render the result as an HTML page."""
        return render_audit_report(self.model_dump(mode="json"))


class Estimate(FrozenModel):
    """The estimated time, memory and disk space of a `forget` run on this machine."""

    seconds: int
    seconds_by_phase: dict[str, int]
    memory_bytes: int
    """The highest peak memory of any worker during the dry run."""
    device: str
    device_bytes: int
    disk_bytes: int

    @property
    def exit_status(self) -> int:
        """The process exit status, which is always 0."""
        return 0

    def __str__(self) -> str:
        phases = ", ".join(f"{name} {timedelta(seconds=s)}" for name, s in self.seconds_by_phase.items())
        return (
            f"Time: about {timedelta(seconds=self.seconds)} ({phases})\n"
            f"Memory: {self.memory_bytes / 1e9:.1f} GB in the dry run, of {self.device_bytes / 1e9:.1f} GB "
            f"for each worker ({self.device})\n"
            f"Disk: up to {self.disk_bytes / 1e9:.1f} GB"
        )
