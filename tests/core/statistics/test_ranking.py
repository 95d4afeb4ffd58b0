"""The AUC and its confidence interval."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu, norm

from unknow.core.statistics.ranking import compute_auc

SCORES = st.lists(st.integers(-5, 5).map(float), min_size=1, max_size=30)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(SCORES, SCORES)
def test_auc_matches_mann_whitney_and_is_symmetric(positives, negatives):
    auc, mirrored = compute_auc(positives, negatives), compute_auc(negatives, positives)
    wins = mannwhitneyu(positives, negatives, method="asymptotic").statistic
    assert auc.value == pytest.approx(wins / len(positives) / len(negatives))
    assert 0 <= auc.low <= auc.value <= auc.high <= 1
    assert auc.low < auc.high
    assert (mirrored.low, mirrored.high) == pytest.approx((1 - auc.high, 1 - auc.low), abs=1e-6)


@pytest.mark.parametrize("shift", [0, 1, 2.5])
def test_interval_covers_true_auc(shift):
    random, true_auc = np.random.default_rng(0), norm.cdf(shift / 2**0.5)
    estimates = [compute_auc(random.normal(shift, size=20), random.normal(size=25)) for _ in range(400)]
    assert 0.93 <= np.mean([estimate.low <= true_auc <= estimate.high for estimate in estimates]) < 1


def test_empty_group_is_rejected():
    with pytest.raises(ValueError, match="each group"):
        compute_auc([], [1.0])
