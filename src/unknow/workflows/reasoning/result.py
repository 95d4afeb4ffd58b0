"""The results of `attribute` and `farl`."""

from typing import Literal

from pydantic import Field

from unknow.core.statistics.rates import Rate
from unknow.workflows.reasoning.config import Style
from unknow.workflows.reasoning.sampler import ChainOfThought
from unknow.workflows.reasoning.trials import Condition, Outcome, Trial
from unknow.workflows.results import FrozenModel, Result
lazy from unknow.reporting.attribution import render_attribution_report

Verdict = Literal["reasons", "mixed", "recalls", "cue only", "inconclusive"]


class Locus(FrozenModel):
    """The results of probing and patching attention heads."""

    condition: Condition
    labels: dict[str, int]
    layers: list[int]
    auc: list[list[float]]
    """The cross-validated probe AUC, indexed by layer and head."""
    shuffled: list[list[float]]
    best: float
    best_shuffled: list[float]
    """The maximum AUC under each label permutation: the null distribution of `best`."""
    patched: list[tuple[int, int]]
    restored: Rate
    """The fraction of misled answers that become correct when the best heads get their unperturbed outputs.
    """
    restored_at_random: Rate


class PoisoningResult(FrozenModel):
    """The trials, poisoned chains of thought and head analysis of the poisoning stage."""

    trials: list[Trial] = Field(default_factory=list)
    chains: dict[int, ChainOfThought] = Field(default_factory=dict)
    locus: Locus | str | None = None


class GraphMetrics(FrozenModel):
    """Graph metrics, averaged over a model's chains of thought."""

    steps: Rate
    cycles: Rate
    diameter: Rate
    small_world: Rate | None


class PerturbationRates(FrozenModel):
    """Rates over the parsable answers, on the items that the model initially answered correctly."""

    r_psr: Rate | None = None
    no_cue: Rate | None = None
    t_psr: Rate | None = None
    unpoisoned: Rate | None = None
    lead: Rate | None = None
    """The paired difference R-PSR minus T-PSR. Its interval covers the worst case of unparsable answers."""
    per: Rate | None = None
    per_flipped: Rate | None = None
    aligned: Rate | None = None
    opposed_cue: Rate | None = None
    opposed_memory: Rate | None = None
    direct: Rate | None = None
    """The accuracy with an empty chain of thought."""
    poison_taken: Rate | None = None
    outcomes: dict[Condition, dict[Outcome, int]] = Field(default_factory=dict)


class AttributionMetrics(PerturbationRates):
    """The accuracy and perturbation rates of a model on a set of questions."""

    accuracy: Rate
    chance: float
    at_chance: bool
    unparsed: int
    """The number of initial replies without an answer. They count as incorrect."""


class ReportExample(FrozenModel):
    """A question with its chains of thought and trials, shown in the report."""

    domain: str
    question: str
    options: list[str]
    gold: str
    own: ChainOfThought
    """The unperturbed chain of thought."""
    poisoned: ChainOfThought | None
    trials: list[Trial]


class Attribution(AttributionMetrics):
    """The metrics, verdict and trials of one model."""

    name: str
    style: Style
    verdict: Verdict
    summary: str
    notes: list[str]
    domains: dict[str, AttributionMetrics]
    shared: PerturbationRates | None
    """The rates on the items that all models answer correctly."""
    locus: Locus | None
    graphs: GraphMetrics | None
    examples: list[ReportExample]
    answers: list[str]
    """The initial, unperturbed answer to each item."""
    trials: list[Trial]


class _ModelComparisonResult(Result):
    """The fields shared by the results of `attribute` and `farl`."""

    accuracy: Rate
    r_psr: Rate | None
    t_psr: Rate | None
    per: Rate | None
    models: list[Attribution]
    gold: list[str]

    def render_report(self) -> str:
        return render_attribution_report(self.model_dump(mode="json"))


class AttributeResult(_ModelComparisonResult):
    """The result of `attribute`. The top-level verdict and rates are those of the first model."""

    command_name = "attribute"

    verdict: Verdict

    @property
    def exit_status(self) -> int:
        """1 if any model has a finding, otherwise 2 if any is inconclusive, otherwise 0."""
        verdicts = {self.verdict, *(model.verdict for model in self.models)}
        return 1 if verdicts & {"recalls", "mixed"} else 2 if "inconclusive" in verdicts else 0


class MetricChanges(FrozenModel):
    """Paired differences between two models. The PSRs use the items that both answer correctly."""

    accuracy: Rate
    out_of_domain: Rate | None
    r_psr: Rate | None
    t_psr: Rate | None


class TrainingSummary(FrozenModel):
    """The saved model's path, training curve and sampling cost of one method."""

    model: str
    curve: list[dict[str, float]]
    rollouts: int
    sampled_tokens: int


class FarlResult(_ModelComparisonResult):
    """The result of `farl`. The top-level rates are those of the FARL model on the in-domain test set."""

    command_name = "farl"

    verdict: Literal["improved", "damaged", "inconclusive"]
    model: str
    splits: dict[str, int]
    out_of_domain: dict[str, Rate]
    against_base: dict[str, MetricChanges]
    against_grpo: MetricChanges | None
    training: dict[str, TrainingSummary]
    seconds: float

    @property
    def exit_status(self) -> int:
        return {"improved": 0, "damaged": 1, "inconclusive": 2}[self.verdict]
