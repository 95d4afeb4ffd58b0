"""E-values for regressions in paired trials, valid under optional stopping and adaptive choice of cases.

A pair is a loss if only the earlier version passed, and a gain if only the later one did. Under the null
hypothesis that no case regressed, a discordant pair is a loss with probability at most 1/2. Each e-value is
then a supermartingale that starts at 1, so by Ville's inequality it reaches 1/alpha with probability at most
alpha.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_ALTERNATIVE_LOSS_PROBABILITIES = np.array([0.65, 0.8, 0.9, 0.98])
"""The alternative hypotheses of the mixture likelihood ratio."""
_SPENDING_OFFSET = 9


def _compute_log_mean_exp(log_values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.logaddexp.reduce(log_values, axis=-1) - np.log(log_values.shape[-1]))


def _compute_log_likelihood_ratios(losses: ArrayLike, gains: ArrayLike) -> NDArray[np.float64]:
    log_ratios = np.multiply.outer(np.asarray(losses), np.log(2 * _ALTERNATIVE_LOSS_PROBABILITIES))
    log_ratios += np.multiply.outer(np.asarray(gains), np.log(2 - 2 * _ALTERNATIVE_LOSS_PROBABILITIES))
    return _compute_log_mean_exp(log_ratios)


def compute_pooled_log_e_value(losses: ArrayLike, gains: ArrayLike) -> float:
    """Compute a log e-value in which a gain on one case offsets a loss on another.

    Args:
        losses: The number of losses of each case.
        gains: The number of gains of each case.

    Returns:
        The natural logarithm of the e-value.
    """
    return float(_compute_log_likelihood_ratios(np.asarray(losses).sum(), np.asarray(gains).sum()))


def compute_per_case_log_e_value(losses: ArrayLike, gains: ArrayLike) -> float:
    """Compute a log e-value that grows if one, some or all cases regressed, regardless of gains on others.

    Args:
        losses: The number of losses of each case.
        gains: The number of gains of each case.

    Returns:
        The natural logarithm of the e-value.
    """
    case_log_e_values = _compute_log_likelihood_ratios(losses, gains)
    subset_log_e_value = np.logaddexp(np.log(3 / 4), np.log(1 / 4) + case_log_e_values).sum()
    return float(
        _compute_log_mean_exp(
            np.array(
                [
                    _compute_log_mean_exp(case_log_e_values),
                    subset_log_e_value,
                    compute_pooled_log_e_value(losses, gains),
                ]
            )
        )
    )


def allocate_alpha(total_alpha: float, test_number: int) -> float:
    """Allocate a significance level to one test of an unbounded sequence.

    Args:
        total_alpha: The sum of the levels of all tests.
        test_number: The test's position in the sequence, from 1.

    Returns:
        The level of this test.
    """
    return (
        total_alpha
        * _SPENDING_OFFSET
        / ((test_number + _SPENDING_OFFSET - 1) * (test_number + _SPENDING_OFFSET))
    )
