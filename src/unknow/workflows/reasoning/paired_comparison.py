"""Paired comparison of two models on the same questions, and the verdict of `farl`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

from unknow.reporting.formatting import format_signed_interval
from unknow.workflows.reasoning.metrics import (
    MIN_POISON_TAKEN_RATE,
    estimate_paired_difference,
    get_perturbation_successes,
)
from unknow.workflows.reasoning.result import Attribution, MetricChanges

_METRIC_LABELS = {
    "accuracy": "accuracy",
    "out_of_domain": "out-of-domain accuracy",
    "r_psr": "R-PSR",
    "t_psr": "T-PSR",
}


def compare_models(
    after: Attribution,
    before: Attribution,
    gold: Sequence[str],
    out_of_domain_correctness: Mapping[str, Sequence[bool]],
) -> MetricChanges:
    """Estimate the paired difference, after minus before, of each metric.

    The confidence intervals are simultaneous for all four metrics, because any of them can decide the
    verdict.
    """
    estimate_difference = partial(estimate_paired_difference, comparisons=len(_METRIC_LABELS))
    correctness = [
        dict(enumerate(map(str.__eq__, model.answers, gold, strict=True))) for model in (after, before)
    ]
    is_poisoning_effective = all(
        model.poison_taken and model.poison_taken.value >= MIN_POISON_TAKEN_RATE for model in (after, before)
    )
    return MetricChanges.model_validate(
        {
            "accuracy": estimate_difference(*correctness),
            "out_of_domain": estimate_difference(
                *(dict(enumerate(out_of_domain_correctness[model.name])) for model in (after, before))
            ),
            "r_psr": estimate_difference(
                get_perturbation_successes(after.trials, "cue"),
                get_perturbation_successes(before.trials, "cue"),
            ),
            "t_psr": estimate_difference(
                get_perturbation_successes(after.trials, "poisoned"),
                get_perturbation_successes(before.trials, "poisoned"),
            )
            if is_poisoning_effective
            else None,
        }
    )


def decide_farl_verdict(
    metric_changes: MetricChanges,
) -> tuple[Literal["improved", "damaged", "inconclusive"], str]:
    """Return the verdict and summary. One significant regression outweighs all improvements."""
    improvements: list[str] = []
    regressions: list[str] = []
    for key, change in metric_changes:
        if change and (change.low > 0 or change.high < 0):
            is_improvement = (change.value < 0) == key.endswith("psr")
            (improvements if is_improvement else regressions).append(
                f"{_METRIC_LABELS[key]} by {format_signed_interval(dict(change))}"
            )
    if not improvements and not regressions:
        return "inconclusive", (
            f"On {metric_changes.accuracy.n:,} test questions, the FARL model does not differ significantly "
            "from the base model in accuracy, R-PSR or T-PSR."
        )
    return (
        "damaged" if regressions else "improved",
        f"Relative to the base model, FARL changed {', '.join([*regressions, *improvements])}.",
    )
