"""Means of per-item scores with 95% intervals, and their aggregation over seeds and targets."""

import math
from collections.abc import Sequence
from statistics import fmean, variance

from scipy.special import ndtri

from unknow.core.statistics import rates
from unknow.workflows.results import FrozenModel

_TAIL_PROBABILITY = 0.025


class Measure(FrozenModel):
    """A metric value over `n` items, with its 95% interval."""

    value: float
    low: float | None = None
    high: float | None = None
    """None for a metric that is not a mean, such as a p-value."""
    n: int


def estimate_unbounded_mean(values: Sequence[float]) -> Measure:
    """Return the mean of values with a Student's t interval, or with no interval for a single value."""
    return Measure(**dict(rates.estimate_mean(values))) if values[1:] else Measure(value=values[0], n=1)


def estimate_bounded_mean(values: Sequence[float]) -> Measure:
    """Return the mean of scores in [0, 1], with a Clopper-Pearson interval on the effective sample size.

    The interval is exact for binary scores, and has non-zero width even if all scores are equal.
    """
    count, value = len(values), fmean(values)
    population_variance = fmean((score - value) ** 2 for score in values)
    effective_size = (
        count * max(1, value * (1 - value) / population_variance) if population_variance > 1e-12 else count
    )
    low, high = rates.compute_clopper_pearson_interval(value, effective_size)
    # Even with low variance, this fraction of the population may be of a type that was never sampled.
    unseen_fraction = 1 - _TAIL_PROBABILITY ** (1 / count)
    widest_low, widest_high = value * (1 - unseen_fraction), value + (1 - value) * unseen_fraction
    return Measure(value=value, low=min(widest_low, low), high=max(widest_high, high), n=count)


def aggregate_measures(measures_by_target: Sequence[Sequence[Measure]]) -> Measure:
    """Average measures over the seeds of each target, and then over targets.

    Seeds are evaluated on the same items, so they do not narrow the interval. Their variance widens it.
    """
    cells = [*seeds for seeds in measures_by_target]
    value = fmean(fmean(cell.value for cell in seeds) for seeds in measures_by_target)
    count = sum(seeds[0].n for seeds in measures_by_target)
    lows, highs = (
        [bound for cell in cells if (bound := getattr(cell, side)) is not None] for side in ("low", "high")
    )
    if len(lows) < len(cells):
        return Measure(value=value, n=count)

    def compute_margin(side: str) -> float:
        sum_of_squares = 0.0
        for seeds in measures_by_target:
            sum_of_squares += fmean(getattr(cell, side) - cell.value for cell in seeds) ** 2
            if len(seeds) > 1:
                sum_of_squares += (
                    float(ndtri(_TAIL_PROBABILITY)) ** 2 * variance(cell.value for cell in seeds) / len(seeds)
                )
        return math.sqrt(sum_of_squares) / len(measures_by_target)

    low, high = max(value - compute_margin("low"), min(lows)), min(value + compute_margin("high"), max(highs))
    return Measure(value=value, low=low, high=high, n=count)
