"""Rates, paired differences and their cluster-robust intervals."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unknow.core.statistics.rates import estimate_paired_difference, estimate_rate

TRIAL_COUNT = 500


def test_independent_outcomes_use_exact_binomial_interval():
    result = estimate_rate([True] * 3 + [False] * 7)
    assert result.model_dump() == pytest.approx(
        {"value": 0.3, "low": 0.06674, "high": 0.65245, "n": 10}, 1e-4
    )


def test_equal_outcomes_count_once_per_cluster():
    clusters = [n % 10 for n in range(100)]
    all_false, all_true = estimate_rate([False] * 100, clusters), estimate_rate([True] * 100, clusters)
    assert (all_false.low, all_false.high, all_false.n) == (0, pytest.approx(1 - 0.025**0.1), 100)
    assert (all_true.low, all_true.high) == (pytest.approx(0.025**0.1), 1)


def test_one_leak_does_not_lower_upper_bound_below_zero_leaks():
    clusters = [n % 4 for n in range(100)]
    assert (
        estimate_rate([True] + [False] * 99, clusters).high
        >= estimate_rate([False] * 100, clusters).high - 1e-9
    )


def test_repeating_episodes_does_not_narrow_the_interval():
    outcomes = [True] * 3 + [False] * 7
    repeated = estimate_rate(outcomes * 20, list(range(10)) * 20)
    assert (repeated.low, repeated.high) == pytest.approx(
        (estimate_rate(outcomes).low, estimate_rate(outcomes).high)
    )


def test_zero_difference_has_nonzero_interval_width():
    result = estimate_paired_difference([True, False] * 50, [True, False] * 50)
    assert result.value == 0
    assert 0.02 < result.high == -result.low < 0.04


@pytest.mark.parametrize(
    "call",
    [
        lambda: estimate_rate([]),
        lambda: estimate_rate([True], [1, 2]),
        lambda: estimate_paired_difference([], []),
        lambda: estimate_paired_difference([True], [True, False]),
    ],
)
def test_empty_or_unequal_length_input_is_rejected(call):
    with pytest.raises(ValueError, match=r"at least one|longer|shorter"):
        call()


def generate_clustered_outcomes(generator, mean, correlation, cluster_count):
    weight = 1 / correlation - 1
    outcomes, clusters = [], []
    for cluster in range(cluster_count):
        probability = generator.betavariate(mean * weight, (1 - mean) * weight)
        for _ in range(4 + cluster % 9):
            outcomes.append(generator.random() < probability)
            clusters.append(cluster)
    return outcomes, clusters


@pytest.mark.parametrize("mean", [0.03, 0.2, 0.5])
@pytest.mark.parametrize("correlation", [0.01, 0.3, 0.9])
@pytest.mark.parametrize("cluster_count", [6, 25])
def test_intervals_reach_nominal_coverage(mean, correlation, cluster_count):
    generator = random.Random(0)
    covered_rate_count = covered_difference_count = 0
    for _ in range(TRIAL_COUNT):
        after, clusters = generate_clustered_outcomes(generator, mean, correlation, cluster_count)
        before, _ = generate_clustered_outcomes(generator, 0.3, correlation, cluster_count)
        single, paired = estimate_rate(after, clusters), estimate_paired_difference(after, before, clusters)
        covered_rate_count += single.low <= mean <= single.high
        covered_difference_count += paired.low <= mean - 0.3 <= paired.high
    assert min(covered_rate_count, covered_difference_count) / TRIAL_COUNT >= 0.92


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(0, 5)), min_size=1))
def test_interval_contains_estimate_and_clustering_never_narrows_it(rows):
    after, before, clusters = zip(*rows, strict=True)
    clustered, independent, paired = (
        estimate_rate(after, clusters),
        estimate_rate(after),
        estimate_paired_difference(after, before, clusters),
    )
    assert 0 <= clustered.low <= clustered.value <= clustered.high <= 1
    assert clustered.high - clustered.low >= independent.high - independent.low - 1e-9
    assert -1 <= paired.low <= paired.value <= paired.high <= 1
    assert paired.low < paired.high
    assert estimate_paired_difference(before, after, clusters).high == pytest.approx(-paired.low)
