"""The area under the ROC curve, with a confidence interval."""

from collections.abc import Sequence

from scipy.optimize import brentq
from scipy.special import ndtri
from scipy.stats import rankdata

from unknow.core.statistics.rates import Rate

_Z_95 = float(ndtri(0.975))


def compute_auc(positives: Sequence[float], negatives: Sequence[float]) -> Rate:
    """Compute the probability that a positive scores above a negative, counting a tie as one half.

    Args:
        positives: The scores of the positive class.
        negatives: The scores of the negative class.

    Returns:
        The AUC with Newcombe's score interval (2006, method 5), which has nonzero width at 0 and 1. `n`
        counts both classes.

    Raises:
        ValueError: Either class is empty.
    """
    if not len(positives) or not len(negatives):
        raise ValueError("an AUC needs at least one score in each group")
    positive_count, pair_count = len(positives), len(positives) * len(negatives)
    value = (
        float(
            rankdata([*positives, *negatives])[:positive_count].sum()
            - positive_count * (positive_count + 1) / 2
        )
        / pair_count
    )
    sample_size = positive_count + len(negatives)

    def compute_score_residual(area: float) -> float:
        variance_factor = 1 + (sample_size / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
        return (value - area) ** 2 - _Z_95**2 * area * (1 - area) * variance_factor / pair_count

    clamped_value = min(max(value, 1e-12), 1 - 1e-12)
    low = brentq(compute_score_residual, 0, clamped_value) if value > 0 else 0.0
    high = brentq(compute_score_residual, clamped_value, 1) if value < 1 else 1.0
    return Rate(value=value, low=low, high=high, n=sample_size)
