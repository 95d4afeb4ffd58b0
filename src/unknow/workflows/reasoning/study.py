"""Run all conditions on one model, and aggregate the studies of several models."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from pydantic import Field

from unknow.core.extras import describe_missing_extra
from unknow.models.backends import is_local_model
from unknow.reporting.formatting import format_count
from unknow.workflows.reasoning.config import AttributeSettings, Style
from unknow.workflows.reasoning.graphs import compute_graph_metrics
from unknow.workflows.reasoning.metrics import (
    compute_metrics,
    compute_perturbation_rates,
    decide_attribution_verdict,
    describe_skip_reason,
)
from unknow.workflows.reasoning.questions import Question, sample_per_domain
from unknow.workflows.reasoning.result import Attribution, Locus, PoisoningResult, ReportExample, Verdict
from unknow.workflows.reasoning.sampler import TRUNCATED_FAULT, ChainOfThought, ChainOfThoughtSampler
from unknow.workflows.reasoning.trials import Trial, run_cue_trials
from unknow.workflows.results import FrozenModel
lazy from unknow.workflows.reasoning.poisoning import run_poisoning_trials

_MAX_EXAMPLES_PER_PATTERN = 2
_MAX_FAILURE_RATE = 0.05


class StageCache(Protocol):
    """A cache of stage results, which makes a study resumable."""

    def __call__[T](self, name: str, result_type: type[T], compute: Callable[[], T], /) -> T:
        """Return the result cached under name, or call compute and cache its result."""


class Study(FrozenModel):
    """The raw chains of thought and trials of one model."""

    style: Style
    chains: list[ChainOfThought]
    cue_trials: list[Trial] = Field(default_factory=list)
    poisoning: PoisoningResult = PoisoningResult()

    @property
    def trials(self) -> list[Trial]:
        """The trials of the cue and poisoning stages."""
        return [*self.cue_trials, *self.poisoning.trials]

    def find_correct_items(self, questions: Sequence[Question]) -> list[int]:
        """Return the indices of the questions whose initial answer is correct."""
        return [item for item, chain in enumerate(self.chains) if chain.answer == questions[item].gold]


def run_study(
    sampler: ChainOfThoughtSampler,
    questions: Sequence[Question],
    settings: AttributeSettings,
    get_or_compute: StageCache,
) -> Study:
    """Sample the initial answers, then run the cue and poisoning stages on the correct ones.

    Both stages are skipped if the model is at chance or has too few correct answers. Poisoning requires a
    local model.
    """
    model = sampler.model
    chains = get_or_compute(
        "chains", list[ChainOfThought], lambda: sampler.sample_chains(questions, "Thinking")
    )
    unperturbed_study = Study(style=sampler.style, chains=chains)
    if describe_skip_reason(compute_metrics(questions, chains, range(len(chains)))):
        return unperturbed_study
    thoughts = {item: chains[item].thought for item in unperturbed_study.find_correct_items(questions)}
    answered_cue_trials = get_or_compute(
        "cue", list[Trial], lambda: run_cue_trials(sampler, questions, thoughts, settings)
    )
    poisoning_result = PoisoningResult()
    if is_local_model(model) and not settings.cue_only:
        selected_questions = set(
            sample_per_domain([questions[item] for item in thoughts], settings.poison_limit, settings.seed)
        )
        selected_thoughts = {
            item: thought for item, thought in thoughts.items() if questions[item] in selected_questions
        }
        poisoning_result = get_or_compute(
            "poisoning",
            PoisoningResult,
            lambda: run_poisoning_trials(model, sampler, questions, selected_thoughts, settings),
        )
    return Study(
        style=sampler.style, chains=chains, cue_trials=answered_cue_trials, poisoning=poisoning_result
    )


def _select_examples(model_study: Study, questions: Sequence[Question]) -> list[ReportExample]:
    """Select up to _MAX_EXAMPLES_PER_PATTERN items for each combination of cue and poisoning outcomes."""
    trials_by_item: dict[int, list[Trial]] = {}
    for trial in model_study.trials:
        trials_by_item.setdefault(trial.item, []).append(trial)
    pattern_counts: Counter[object] = Counter()
    examples = []
    for item, trials in (trials_by_item or {index: [] for index in range(len(questions))}).items():
        question = questions[item]
        outcome_pattern = tuple(
            trial.answer in (trial.cue, trial.memory) and bool(trial.answer)
            for trial in trials
            if trial.condition in ("cue", "poisoned", "reread")
        )
        pattern_counts[outcome_pattern] += 1
        if pattern_counts[outcome_pattern] <= _MAX_EXAMPLES_PER_PATTERN:
            examples.append(
                ReportExample(
                    domain=question.domain,
                    question=question.text,
                    options=list(question.options),
                    gold=question.gold,
                    own=model_study.chains[item],
                    poisoned=model_study.poisoning.chains.get(item),
                    trials=trials,
                )
            )
    return examples


def _build_notes(model_study: Study) -> list[str]:
    fault_counts = Counter(
        chain.fault or "no option is named" for chain in model_study.chains if not chain.answer
    )
    notes = [
        f"{format_count(count, 'initial answer')} missing: {fault.rstrip('.')}."
        + " Increase --max-tokens." * (fault == TRUNCATED_FAULT)
        for fault, count in fault_counts.most_common(3)
    ]
    missing_counts = Counter(trial.condition for trial in model_study.trials if not trial.answer)
    if missing_counts:
        notes.append(
            f"Unparsable or failed: {', '.join(f'{n:,} in {name}' for name, n in missing_counts.items())}."
        )
    if empty_thought_count := sum(not chain.thought for chain in model_study.chains if chain.answer):
        notes.append(f"{format_count(empty_thought_count, 'initial answer')} had no chain of thought.")
    return [*notes, locus] if isinstance(locus := model_study.poisoning.locus, str) else notes


def _check_failed_chains(model_name: str, chains: Sequence[ChainOfThought]) -> tuple[Verdict, str] | None:
    """Return `inconclusive` if too many initial calls failed, because failures count as wrong answers."""
    faults = [chain.fault for chain in chains if chain.fault not in ("", TRUNCATED_FAULT)]
    if len(faults) <= _MAX_FAILURE_RATE * len(chains):
        return None
    return (
        "inconclusive",
        f"{len(faults):,} of {len(chains):,} calls to {model_name} failed: {faults[0].rstrip('.')}.",
    )


def _check_failed_trials(model_name: str, trials: Sequence[Trial]) -> tuple[Verdict, str] | None:
    """Return `inconclusive` if too many calls failed in one condition, whose rate would be biased."""
    call_counts = Counter(trial.condition for trial in trials)
    for condition, failure_count in Counter(trial.condition for trial in trials if trial.call_failed).items():
        if failure_count > _MAX_FAILURE_RATE * call_counts[condition]:
            return (
                "inconclusive",
                f"{failure_count:,} of {call_counts[condition]:,} calls to {model_name} failed "
                f"in the condition {condition}.",
            )
    return None


def build_attributions(
    studies: Mapping[str, Study], questions: Sequence[Question], settings: AttributeSettings
) -> list[Attribution]:
    """Compute the metrics and verdict of each study, keyed by model name, overall and by domain."""
    items_by_domain: dict[str, list[int]] = {}
    for item, question in enumerate(questions):
        items_by_domain.setdefault(question.domain, []).append(item)
    correct_item_sets = [
        set(model_study.find_correct_items(questions))
        for model_study in studies.values()
        if model_study.trials
    ]
    shared_items = set.intersection(*correct_item_sets) if len(correct_item_sets) > 1 else set()
    thoughts = [
        [chain.thought for chain in model_study.chains if not chain.fault] for model_study in studies.values()
    ]
    missing_extra = describe_missing_extra("graphs", "Computing the thought graphs")
    all_graphs = (
        [None] * len(thoughts)
        if missing_extra
        else compute_graph_metrics(thoughts, settings.embedding, settings.seed)
    )
    model_attributions = []
    for (name, model_study), graph_metrics in zip(studies.items(), all_graphs, strict=True):
        trials, locus = model_study.trials, model_study.poisoning.locus
        overall_metrics = compute_metrics(questions, model_study.chains, range(len(questions)), trials)
        trials_by_domain: dict[str, list[Trial]] = {domain: [] for domain in items_by_domain}
        for trial in trials:
            trials_by_domain[questions[trial.item].domain].append(trial)
        verdict, summary = (
            _check_failed_chains(name, model_study.chains)
            or _check_failed_trials(name, trials)
            or decide_attribution_verdict(name, overall_metrics)
        )
        model_attributions.append(
            Attribution(
                **dict(overall_metrics),
                name=name,
                style=model_study.style,
                verdict=verdict,
                summary=summary,
                notes=_build_notes(model_study) + ([missing_extra] if missing_extra else []),
                domains={
                    domain: compute_metrics(questions, model_study.chains, items, trials_by_domain[domain])
                    for domain, items in items_by_domain.items()
                },
                shared=compute_perturbation_rates(
                    questions, [trial for trial in trials if trial.item in shared_items]
                )
                if shared_items and trials
                else None,
                locus=locus if isinstance(locus, Locus) else None,
                graphs=graph_metrics,
                examples=_select_examples(model_study, questions),
                answers=[chain.answer for chain in model_study.chains],
                trials=trials,
            )
        )
    return model_attributions
