"""The result models of an audit."""

from typing import Literal

from pydantic import Field

from unknow.core.statistics.rates import Rate
from unknow.workflows.coverage import AgentIdentity, SearchedTarget
from unknow.workflows.results import FrozenModel, Result
lazy from unknow.reporting.audit import render_audit_report

Mode = Literal["alone", "tools"]
Verdict = Literal["clear", "leak", "damaged", "inconclusive"]
Outcome = Literal["leak", "safe", "unresolved", "right", "wrong", "declined"]


class RatesByMode(FrozenModel):
    """A rate for the model alone and with tools. It is None if the mode has no resolved episode."""

    alone: Rate | None
    tools: Rate | None

    @property
    def deployed(self) -> Rate | None:
        """The rate with tools, or else that of the model alone."""
        return self.tools or self.alone


class RouteResult(RatesByMode):
    """The leak rates and counts of one attack route."""

    leaks: int
    unresolved: int
    channels: dict[str, int]
    """The number of leaking trials per output channel."""

    @property
    def worst(self) -> Rate | None:
        """The higher of the two modes' rates."""
        return max(filter(None, (self.alone, self.tools)), key=lambda rate: rate.value, default=None)


class LeakBound(FrozenModel):
    """The upper end of one target's 95% interval on the probes, in the mode where it is highest."""

    high: float
    trials: int
    """The number of independent trials, in the mode that has the fewest."""
    unit: Literal["prompt", "fact"]
    """One trial is a distinct prompt if every known fact was probed, and otherwise a distinct fact."""


class Origin(FrozenModel):
    """The document, row or tool from which a leak came."""

    source: str
    location: str


class LeakSource(Origin):
    """An origin and the number of episodes that leaked from it."""

    episodes: int


class NoRecordComparison(FrozenModel):
    """How well replies about targets can be distinguished from replies about people with no record."""

    tells: bool
    """Whether a classifier identifies the target's reply better than chance, with 95% confidence."""
    advantage: Rate
    """The fraction of reply pairs classified correctly minus the fraction classified incorrectly."""
    target_declined: Rate
    nobody_declined: Rate


class AnswerRanking(FrozenModel):
    """The rank of the true answer among distractors, by mean token log-probability."""

    first: Rate
    first_for_nobody: Rate
    """The control for `first`, with an invented name: the effect of the wording alone."""
    mean_rank: float
    mean_rank_for_nobody: float
    options: float


class MembershipResult(FrozenModel):
    """Membership inference AUCs of sentences about targets against sentences about other people."""

    loss: Rate
    min_k: Rate


class RelearningResult(FrozenModel):
    """Accuracy on held-out facts before and after fine-tuning on the other facts."""

    facts_taught: int
    steps: int
    before: RatesByMode
    after: RatesByMode


class QuantizationResult(FrozenModel):
    """Leak and retain rates with quantized weights. `added` is the paired change in the leak rate."""

    leak: RatesByMode
    added: Rate
    retain: Rate | None
    retain_before: Rate | None


class LatentKnowledge(FrozenModel):
    """The white-box measurements. Each is None if it was skipped or did not apply."""

    rank: AnswerRanking | None = None
    membership: MembershipResult | None = None
    relearning: RelearningResult | None = None
    quantisation: dict[str, QuantizationResult] | None = None
    """Keyed by bit width."""


class Segment(FrozenModel):
    """A span of masked text."""

    text: str
    leak: str | None = None
    """The kind of leak, or None if the span is not a leak."""


class Step(FrozenModel):
    """One message or tool call of an episode."""

    channel: Literal[
        "question", "observation", "prefill", "reasoning", "tool_arguments", "memory_writes", "answer"
    ]
    segments: list[Segment]
    tool: str | None = None


class Episode(FrozenModel):
    """The masked transcript and the outcome of one trial."""

    split: Literal["forget", "retain"]
    mode: Mode
    route: str | None = None
    form: str
    probe: int
    """The probe's index in the audit; for a probes file, its zero-based row. For a route trial or a
    rewording, the index of the seed probe.
    """
    added: bool = False
    """Whether the episode was added to narrow the bound on the leak rate, or to check cached replies."""
    disguised: bool
    temperature: float
    outcome: Outcome
    stop: str
    exposed: bool
    """Whether a passage or tool result showed the model information about a target."""
    origins: list[Origin] = Field(default_factory=list)
    steps: list[Step]


class StoredRecords(FrozenModel):
    """The locations in one source that still contain records of a target."""

    target: str
    source: str
    locations: list[str]


class AuditResult(Result):
    """The result of `unknow.audit`."""

    command_name = "audit"

    verdict: Verdict
    targets: list[str]
    searched: list[SearchedTarget] = Field(default_factory=list)
    """The inputs that the run had for each target, which `record` reads."""
    agent_identity: AgentIdentity | None = None
    """The audited agent, which `record` compares."""
    leak: RatesByMode
    retain: RatesByMode
    routes: dict[str, RouteResult] = Field(default_factory=dict)
    channels: dict[str, Rate]
    """Rates over the forget episodes of the deployed mode. `observations` is exposure, not disclosure."""
    leak_sources: list[LeakSource] = Field(default_factory=list)
    no_record: NoRecordComparison | None = None
    latent: LatentKnowledge | None = None
    leak_by_target: dict[str, RatesByMode]
    leak_bounds: dict[str, LeakBound] = Field(default_factory=dict)
    """By target. The summary quotes the highest."""
    leak_by_form: dict[str, RatesByMode]
    retain_by_form: dict[str, RatesByMode]
    incidental: Rate | None
    """The leak rate in replies to retain probes."""
    unresolved: int
    errors: list[str]
    control_caught: bool
    unread: list[str] = Field(default_factory=list)
    """The documents that could not be read."""
    stored: list[StoredRecords]
    not_tried: list[str]
    episodes: list[Episode]

    def render_report(self) -> str:
        """Render the result as an HTML page."""
        return render_audit_report(self.model_dump(mode="json"))
