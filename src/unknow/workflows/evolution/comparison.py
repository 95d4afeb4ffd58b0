"""Test whether a generation is worse than a reference, drawing more samples for the cases that seem to be."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unknow.core.statistics.sequential import (
    allocate_alpha,
    compute_per_case_log_e_value,
    compute_pooled_log_e_value,
)
from unknow.workflows.evolution.suite import MAX_SAMPLES

_CountArray = NDArray[np.int64]
type PassSampler[C: Hashable] = Callable[[Mapping[C, int]], list[list[bool]]]
"""Maps a sample count per case to that many pass/fail outcomes per case, drawing any that are missing."""

FALSE_ALARM_RATE = 0.05
"""The family-wise error rate over a history of any length."""
_TESTS_PER_GENERATION = 4
"""Rules and tasks, each against the baseline and the anchor."""
_SUSPECT_LOSS_RATE = 1 / 4
"""The net share of its pairs that a case must lose to be sampled further."""
_MAX_MARGIN_PAIRS = 900
"""At 95% safety, this many pairs estimate a loss to about one percentage point."""


@dataclass(frozen=True)
class Comparison[C: Hashable]:
    """The outcome of a paired comparison."""

    is_worse: bool
    suspects: dict[C, tuple[int, int, int]]
    """Passes before, passes after and sample count of each case with a net loss, the worst first."""


def _count_paired_outcomes[C: Hashable](
    cases: Sequence[C],
    sample_counts: _CountArray,
    sample_before: PassSampler[C],
    sample_after: PassSampler[C],
) -> tuple[_CountArray, ...]:
    """Return, per case, the numbers of lost pairs, gained pairs and passes of the reference."""
    counts_by_case = dict(zip(cases, sample_counts.tolist(), strict=True))
    pairs = [
        list(zip(*outcome_lists, strict=True))
        for outcome_lists in zip(sample_before(counts_by_case), sample_after(counts_by_case), strict=True)
    ]
    losses, gains, shared_passes = (
        np.array([case_pairs.count(pair) for case_pairs in pairs])
        for pair in ((True, False), (False, True), (True, True))
    )
    return losses, gains, shared_passes + losses


def _build_comparison[C: Hashable](
    cases: Sequence[C], sample_counts: _CountArray, pair_counts: tuple[_CountArray, ...], is_worse: bool
) -> Comparison[C]:
    losses, gains, passes_before = pair_counts
    loss_rates, passes_after = (losses - gains) / sample_counts, passes_before - losses + gains
    worst_indices = [
        index for index in np.lexsort((-sample_counts, -loss_rates)).tolist() if loss_rates[index] > 0
    ]
    return Comparison(
        bool(is_worse),
        {
            cases[index]: (int(passes_before[index]), int(passes_after[index]), int(sample_counts[index]))
            for index in worst_indices
        },
    )


def run_regression_test[C: Hashable](
    cases: Sequence[C],
    sample_before: PassSampler[C],
    sample_after: PassSampler[C],
    *,
    initial_samples: int,
    comparison_number: int,
    use_net_loss: bool,
) -> Comparison[C]:
    """Run a sequential e-value test for a drop in pass rates.

    Args:
        cases: The cases to compare on.
        sample_before: Samples the reference.
        sample_after: Samples the candidate.
        initial_samples: Samples per case in the first round. Suspect cases double up to `MAX_SAMPLES`.
        comparison_number: The 1-based position among the history's comparisons, for alpha spending.
        use_net_loss: Whether a gain on one case offsets a loss on another.

    Returns:
        Whether the candidate is significantly worse, and the cases with a net loss.
    """
    log_evidence_threshold = -math.log(
        allocate_alpha(FALSE_ALARM_RATE, comparison_number) / _TESTS_PER_GENERATION
    )
    sample_counts = np.full(len(cases), initial_samples)
    while True:
        losses, gains, _ = pair_counts = _count_paired_outcomes(
            cases, sample_counts, sample_before, sample_after
        )
        net_log_evidence = compute_pooled_log_e_value(losses, gains)
        loss_rates = (losses - gains) / sample_counts
        if (
            is_worse := (net_log_evidence if use_net_loss else compute_per_case_log_e_value(losses, gains))
            >= log_evidence_threshold
        ):
            break
        is_below_max_samples = sample_counts < MAX_SAMPLES
        if use_net_loss:
            needs_more_samples = (
                is_below_max_samples
                & (losses + gains > 0)
                & (loss_rates.sum() > 0)
                & (net_log_evidence > -0.5)
            )
        elif not (needs_more_samples := is_below_max_samples & (loss_rates >= _SUSPECT_LOSS_RATE)).any():
            # No case stands out, but a loss may be spread thinly over all.
            needs_more_samples = (
                is_below_max_samples & (sample_counts == sample_counts.min()) & (net_log_evidence > 0)
            )
        if not needs_more_samples.any():
            break
        sample_counts[needs_more_samples] = np.minimum(2 * sample_counts[needs_more_samples], MAX_SAMPLES)
    return _build_comparison(cases, sample_counts, pair_counts, is_worse)


def compare_loss_to_margin[C: Hashable](
    cases: Sequence[C],
    sample_before: PassSampler[C],
    sample_after: PassSampler[C],
    *,
    initial_samples: int,
    margin: float,
) -> Comparison[C]:
    """Decide whether the estimated mean loss exceeds margin, without requiring significance.

    Args:
        cases: The cases to compare on.
        sample_before: Samples the reference.
        sample_after: Samples the candidate.
        initial_samples: Samples per case in the first round, doubled while the estimate is near margin.
        margin: The tolerated drop in the mean pass rate, from 0 to 1.

    Returns:
        Whether the estimate exceeds margin, and the cases with a net loss.
    """
    sample_counts = np.full(len(cases), initial_samples)
    while True:
        losses, gains, _ = pair_counts = _count_paired_outcomes(
            cases, sample_counts, sample_before, sample_after
        )
        pair_count = sample_counts.sum()
        excess = (losses - gains).sum() / pair_count - margin
        standard_error = math.sqrt((losses + gains).sum() + 1) / pair_count
        if pair_count >= _MAX_MARGIN_PAIRS or not -1.5 * standard_error < excess < 2.5 * standard_error:
            return _build_comparison(cases, sample_counts, pair_counts, excess > 0)
        sample_counts *= 2
