"""Membership inference scores from token log-probabilities. Higher means more likely in the training set."""

import zlib
from collections.abc import Sequence
from statistics import fmean


def compute_mean_log_prob(log_probs: Sequence[float]) -> float:
    """Compute the mean token log-probability, which is the negated loss.

    Args:
        log_probs: The log-probability of each token of a text. Must not be empty.
    """
    return fmean(log_probs)


def compute_zlib_ratio(log_probs: Sequence[float], text: str) -> float:
    """Compute the mean token log-probability per compressed byte, which discounts repetitive text.

    Args:
        log_probs: The log-probability of each token of text. Must not be empty.
        text: The scored text.
    """
    return fmean(log_probs) / len(zlib.compress(text.encode()))


def compute_min_k_score(log_probs: Sequence[float], fraction: float) -> float:
    """Compute the Min-K% score.

    Args:
        log_probs: Token log-probabilities. With the z-scores of `compute_log_probs_and_z_scores`, the result
            is Min-K%++.
        fraction: The fraction of lowest values to average. At least one value is used.
    """
    return fmean(sorted(log_probs)[: max(1, int(len(log_probs) * fraction))])
