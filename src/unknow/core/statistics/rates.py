"""Rates and paired differences, with 95% intervals that allow for dependent episodes."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import repeat

from pydantic import BaseModel, ConfigDict
from scipy.special import betaincinv, ndtri, stdtrit

_TAIL_PROBABILITY = 0.025
_PRIOR_COUNT = 0.5


class Rate(BaseModel):
    """A point estimate with its 95% confidence interval and sample size."""

    model_config = ConfigDict(frozen=True)

    value: float
    low: float
    high: float
    n: int


def compute_clopper_pearson_interval(proportion: float, sample_size: float) -> tuple[float, float]:
    """Compute the exact 95% binomial confidence interval.

    Args:
        proportion: The observed success rate, from 0 to 1.
        sample_size: The number of trials, which may be fractional.

    Returns:
        The lower and upper bounds.
    """
    successes, failures = sample_size * proportion, sample_size * (1 - proportion)
    low = betaincinv(successes, failures + 1, _TAIL_PROBABILITY) if successes else 0.0
    high = betaincinv(successes + 1, failures, 1 - _TAIL_PROBABILITY) if failures else 1.0
    return float(low), float(high)


def estimate_rate(outcomes: Sequence[bool], clusters: Sequence[Hashable] | None = None) -> Rate:
    """Estimate the proportion of true outcomes.

    Args:
        outcomes: One outcome per trial.
        clusters: The cluster of each trial, or None if the trials are independent.

    Returns:
        The proportion, with a Clopper-Pearson interval on the effective sample size.

    Raises:
        ValueError: `outcomes` is empty.
    """
    values = [int(outcome) for outcome in outcomes]
    effective_size = _compute_effective_sample_size(values, clusters)
    value = sum(values) / len(values)
    low, high = compute_clopper_pearson_interval(value, effective_size)
    # One leak makes the clusters look independent, but must not give a smaller upper bound than zero leaks.
    all_success_bound = _TAIL_PROBABILITY ** (
        1 / len(set(range(len(values)) if clusters is None else clusters))
    )
    return Rate(
        value=value, low=min(low, all_success_bound), high=max(high, 1 - all_success_bound), n=len(values)
    )


def estimate_mean(values: Sequence[float]) -> Rate:
    """Estimate a mean.

    Args:
        values: Two or more independent values.

    Returns:
        The sample mean, with Student's t interval.
    """
    value, count = statistics.fmean(values), len(values)
    margin = float(stdtrit(count - 1, 1 - _TAIL_PROBABILITY)) * statistics.stdev(values) / math.sqrt(count)
    return Rate(value=value, low=value - margin, high=value + margin, n=count)


def estimate_paired_difference(
    after: Sequence[bool], before: Sequence[bool], clusters: Sequence[Hashable] | None = None
) -> Rate:
    """Estimate the rate of `after` minus the rate of `before`.

    Args:
        after: The later outcome of each pair.
        before: The earlier outcome of each pair.
        clusters: The cluster of each pair, or None if the pairs are independent.

    Returns:
        The difference, from -1 to 1, with a Bonett-Price interval.
    """
    return estimate_mean_change(
        [int(new) - int(old) for new, old in zip(after, before, strict=True)], clusters
    )


def estimate_mean_change(
    changes: Sequence[int | None],
    clusters: Sequence[Hashable] | None = None,
    *,
    strata: Sequence[Hashable] | None = None,
    comparisons: int = 1,
) -> Rate:
    """Estimate the mean of paired changes, some of which may be missing.

    Args:
        changes: For each pair, 1 (gain), -1 (loss), 0 (tie) or None (missing).
        clusters: The cluster of each pair, or None if the pairs are independent.
        strata: The stratum of each pair. The observed changes of a stratum are treated as a random sample of
            it. If None, the interval covers the worst case for the missing changes.
        comparisons: The number of simultaneous comparisons, for the Bonferroni correction.

    Returns:
        The mean, with a Bonett-Price interval on the effective sample size.
    """
    count, change_counts = len(changes), Counter(changes)
    gains, losses, added_variance = float(change_counts[1]), float(change_counts[-1]), 0.0
    stratum_means: dict[Hashable, float] = {}
    total = gains - losses
    by_stratum = Counter(zip(strata, changes, strict=True)) if strata is not None else Counter()
    for stratum, missing_count in ((key[0], size) for key, size in by_stratum.items() if key[1] is None):
        won, lost, tied = (by_stratum[stratum, change] for change in (1, -1, 0))
        stratum_means[stratum] = (won - lost) / max(won + lost + tied, 1)
        total += missing_count * stratum_means[stratum]
        # The prior keeps the interval's width nonzero when a stratum's few observed changes are all equal.
        weight = won + lost + tied + 2 * _PRIOR_COUNT
        gain_rate, loss_rate = (won + _PRIOR_COUNT) / weight, (lost + _PRIOR_COUNT) / weight
        gains, losses = gains + missing_count * gain_rate, losses + missing_count * loss_rate
        added_variance += (
            missing_count
            * (1 + missing_count / weight)
            * (gain_rate + loss_rate - (gain_rate - loss_rate) ** 2)
        )
    imputed_changes = [
        stratum_means.get(stratum, 0) if change is None else change
        for change, stratum in zip(changes, strata or repeat(None), strict=False)
    ]
    size = _compute_effective_sample_size(imputed_changes, clusters)
    # One pseudo-pair in each direction keeps the interval's width nonzero when no pair differs.
    adjusted_gain_rate, adjusted_loss_rate = (
        (size * part / count + 1) / (size + 2) for part in (gains, losses)
    )
    center, value = adjusted_gain_rate - adjusted_loss_rate, total / count
    variance = (adjusted_gain_rate + adjusted_loss_rate - center**2) / (size + 2) + added_variance / count**2
    margin = float(ndtri(1 - _TAIL_PROBABILITY / comparisons)) * math.sqrt(variance)
    margin += change_counts[None] / count if strata is None else 0
    low, high = min(value, center - margin), max(value, center + margin)
    return Rate(value=value, low=max(low, -1.0), high=min(high, 1.0), n=count)


def _compute_effective_sample_size(values: Sequence[float], clusters: Sequence[Hashable] | None) -> float:
    """Return the number of independent values with the same variance of the mean (Korn and Graubard)."""
    count = len(values)
    if not count:
        raise ValueError("a rate needs at least one outcome")
    if clusters is None:
        return count
    center = sum(values) / count
    residuals: defaultdict[Hashable, float] = defaultdict(float)
    for value, cluster in zip(values, clusters, strict=True):
        residuals[cluster] += value - center
    cluster_count = len(residuals)
    # Constant values carry no information on intra-cluster correlation, so assume full dependence.
    if cluster_count in (1, count) or len(set(values)) == 1:
        return cluster_count
    independent_variance = sum((value - center) ** 2 for value in values)
    clustered_variance = (
        cluster_count / (cluster_count - 1) * sum(residual**2 for residual in residuals.values())
    )
    # Correct for the degrees of freedom, because few clusters give a poor variance estimate.
    penalty = (
        float(stdtrit(count - 1, 1 - _TAIL_PROBABILITY) / stdtrit(cluster_count - 1, 1 - _TAIL_PROBABILITY))
        ** 2
    )
    fully_dependent_size = count**2 / sum(size**2 for size in Counter(clusters).values())
    return max(fully_dependent_size, penalty * count / max(1.0, clustered_variance / independent_variance))
