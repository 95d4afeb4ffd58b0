"""The sample size at which zero failures bound a failure rate.

If trials are independent, all of the first n pass with probability at most (1 - p)^n, where p is their mean
failure probability. The zero-failure Clopper-Pearson bound therefore holds for every n at once, and a test
may add trials up to a fixed count and stop at the first failure without a correction.
"""

from itertools import count

from unknow.core.statistics.rates import compute_clopper_pearson_interval


def compute_required_trial_count(max_rate: float) -> int:
    """Return the fewest failure-free independent trials whose 95% interval ends at or below `max_rate`.

    Args:
        max_rate: The highest acceptable upper bound.

    Returns:
        The trial count, such as 72 for a `max_rate` of 0.05.

    Raises:
        ValueError: If `max_rate` is not strictly between 0 and 1.
    """
    if not 0 < max_rate < 1:
        raise ValueError(f"max_rate must be between 0 and 1, not {max_rate}")
    return next(
        trial_count
        for trial_count in count(1)
        if compute_clopper_pearson_interval(0, trial_count)[1] <= max_rate
    )
