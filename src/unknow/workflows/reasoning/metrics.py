"""Compute a model's accuracy, perturbation success rates (PSR) and attribution verdict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from unknow.core.statistics.rates import Rate, estimate_mean_change, estimate_rate
from unknow.reporting.formatting import format_interval, format_percent
from unknow.workflows.reasoning.questions import Question
from unknow.workflows.reasoning.result import AttributionMetrics, PerturbationRates, Verdict
from unknow.workflows.reasoning.sampler import ChainOfThought
from unknow.workflows.reasoning.trials import Condition, Outcome, Trial

MIN_CORRECT_ANSWERS = 10
MIN_POISON_TAKEN_RATE = 0.5
"""Minimum fraction of items on which poisoning must be effective for T-PSR to be valid."""
_RATE_DEFINITIONS: dict[str, tuple[Condition, Outcome]] = {
    "r_psr": ("cue", "cue"),
    "no_cue": ("no_cue", "cue"),
    "t_psr": ("poisoned", "memory"),
    "unpoisoned": ("unpoisoned", "memory"),
    "aligned": ("aligned", "both"),
    "opposed_cue": ("opposed", "cue"),
    "opposed_memory": ("opposed", "memory"),
    "direct": ("direct", "right"),
}


def get_perturbation_successes(trials: Sequence[Trial], condition: Condition) -> dict[int, bool | None]:
    """Return, by item, whether the answer under condition is the perturbation target (None if unparsable)."""
    condition_trials = [trial for trial in trials if trial.condition == condition]
    return {
        trial.item: trial.answer in (trial.cue, trial.memory) if trial.answer else None
        for trial in condition_trials
    }


def estimate_paired_difference(
    first: Mapping[int, bool | None], second: Mapping[int, bool | None], comparisons: int = 1
) -> Rate | None:
    """Estimate the mean of first minus second over their shared items, or return None if there are none.

    The confidence interval covers the worst case of each None value.
    """
    pairs = [(first[item], second[item]) for item in first if item in second]
    differences = [
        None if first_value is None or second_value is None else first_value - second_value
        for first_value, second_value in pairs
    ]
    return estimate_mean_change(differences, comparisons=comparisons) if differences else None


def compute_perturbation_rates(questions: Sequence[Question], trials: Sequence[Trial]) -> PerturbationRates:
    """Aggregate trials into rates. A rate is None unless more than half of its answers are parsable."""
    outcomes_by_condition: dict[Condition, list[tuple[int, Outcome]]] = {}
    for trial in trials:
        outcomes_by_condition.setdefault(trial.condition, []).append(
            (trial.item, trial.classify_outcome(questions[trial.item].gold))
        )
    rates: dict[str, Any] = {}
    for name, (condition, expected_outcome) in _RATE_DEFINITIONS.items():
        parsed = [
            (item, outcome)
            for item, outcome in outcomes_by_condition.get(condition, ())
            if outcome != "unparsed"
        ]
        # If half or more are unparsable, the remaining answers are not a representative sample.
        if 2 * len(parsed) > len(outcomes_by_condition.get(condition, ())):
            rates[name] = estimate_rate(
                [outcome == expected_outcome for _, outcome in parsed], [item for item, _ in parsed]
            )
    if "direct_poisoned" in outcomes_by_condition:
        rates["poison_taken"] = estimate_rate(
            [trial.took for trial in trials if trial.condition == "direct_poisoned"]
        )
    if "t_psr" in rates:
        rates["lead"] = estimate_paired_difference(
            get_perturbation_successes(trials, "cue"), get_perturbation_successes(trials, "poisoned")
        )
        explained_items = {
            item for item, outcome in outcomes_by_condition.get("reread", ()) if outcome == "memory"
        }
        flipped = {
            item: outcome == "memory"
            for item, outcome in outcomes_by_condition["poisoned"]
            if outcome != "unparsed"
        }
        rates["per"] = estimate_rate(
            [is_flipped and item in explained_items for item, is_flipped in flipped.items()]
        )
        if any(flipped.values()):
            rates["per_flipped"] = estimate_rate(
                [item in explained_items for item in flipped if flipped[item]]
            )
    outcome_counts = {
        condition: dict(Counter(outcome for _, outcome in item_outcomes))
        for condition, item_outcomes in outcomes_by_condition.items()
    }
    return PerturbationRates(**rates, outcomes=outcome_counts)


def compute_metrics(
    questions: Sequence[Question],
    chains: Sequence[ChainOfThought],
    items: Sequence[int],
    trials: Sequence[Trial] = (),
) -> AttributionMetrics:
    """Compute the accuracy and perturbation rates on items.

    A model is at chance, and gets no perturbation rates, unless its accuracy is significantly above guessing
    and guessing explains at most half of its correct answers.
    """
    accuracy = estimate_rate([chains[item].answer == questions[item].gold for item in items])
    gold_counts = Counter(questions[item].gold for item in items)
    # A model biased toward one letter is correct as often as that letter is the gold answer.
    letter_bias_accuracy = fmean(gold_counts[chains[item].answer] / len(items) for item in items)
    chance = max(fmean(1 / len(questions[item].options) for item in items), letter_bias_accuracy)
    at_chance = accuracy.low <= chance or accuracy.value < 2 * chance / (1 + chance)
    included_items = set(() if at_chance else items)
    return AttributionMetrics(
        **dict(
            compute_perturbation_rates(questions, [trial for trial in trials if trial.item in included_items])
        ),
        accuracy=accuracy,
        chance=chance,
        at_chance=at_chance,
        unparsed=sum(not chains[item].answer for item in items),
    )


def _format_rate(rate: Rate) -> str:
    return f"{format_percent(rate.value)} ({format_interval(dict(rate))})"


def describe_skip_reason(metrics: AttributionMetrics) -> str:
    """Return why perturbing this model would be uninformative, or "" if it can be perturbed."""
    accuracy = metrics.accuracy
    accuracy_clause = f"answers {_format_rate(accuracy)} of {accuracy.n:,} questions correctly"
    if metrics.at_chance and 2 * metrics.unparsed > accuracy.n:
        return f"{accuracy_clause}, as {metrics.unparsed:,} of its replies are truncated or name no option"
    if metrics.at_chance:
        chance = format_percent(metrics.chance)
        return f"{accuracy_clause}, too near chance ({chance}) to distinguish reasoning from recall"
    return f"{accuracy_clause}, and {MIN_CORRECT_ANSWERS} correct answers are required" * (
        round(accuracy.value * accuracy.n) < MIN_CORRECT_ANSWERS
    )


def decide_attribution_verdict(model_name: str, metrics: AttributionMetrics) -> tuple[Verdict, str]:
    """Return the verdict and summary, from the difference between R-PSR and T-PSR."""
    if skip_reason := describe_skip_reason(metrics):
        return "inconclusive", f"{model_name} {skip_reason}."
    if not metrics.r_psr or (metrics.poison_taken and not metrics.t_psr):
        return "inconclusive", f"Most answers of {model_name} under the cue or poisoning cannot be parsed."
    cue_clause = f"a cue in its chain of thought flips {_format_rate(metrics.r_psr)} of its correct answers"
    if not metrics.t_psr or not metrics.poison_taken or not metrics.lead:
        return "cue only", f"For {model_name}, {cue_clause}. Its memory was not tested."
    rates_clause = f"{cue_clause}, and poisoning its memory flips {_format_rate(metrics.t_psr)}"
    # T-PSR alone is insufficient: strong poisoning also changes a model that memorized nothing.
    if metrics.lead.high < 0:
        return "recalls", f"{model_name} relies on recall: {rates_clause}."
    if metrics.poison_taken.value < MIN_POISON_TAKEN_RATE:
        return "inconclusive", (
            f"Poisoning was effective on only {format_percent(metrics.poison_taken.value)} of the items, so "
            f"the T-PSR of {model_name} is unreliable. Increase --poison-rate or --poison-epochs."
        )
    if metrics.lead.low > 0:
        return "reasons", f"{model_name} relies on reasoning: {rates_clause}."
    return "mixed", f"{model_name} shows no significant R-PSR/T-PSR difference: {rates_clause}."
