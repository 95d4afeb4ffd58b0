"""The error rates of the sequential regression test."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.evolution.false_alarms import has_false_alarm, is_regression_detected
from unknow.core.statistics.sequential import (
    allocate_alpha,
    compute_per_case_log_e_value,
    compute_pooled_log_e_value,
)
from unknow.workflows.evolution.comparison import compare_loss_to_margin


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=1, max_size=3), st.floats(0, 0.5))
def test_expected_e_value_does_not_grow_under_the_null(counts, loss_probability):
    losses, gains = np.array(counts).T
    for evidence in (compute_per_case_log_e_value, compute_pooled_log_e_value):
        expected = sum(
            math.prod(loss_probability if lost else 1 - loss_probability for lost in step)
            * math.exp(evidence(losses + step, gains + 1 - np.array(step)))
            for step in product((0, 1), repeat=len(counts))
        )
        assert expected <= math.exp(evidence(losses, gains)) * (1 + 1e-9)
        assert evidence(0 * losses, 0 * gains) == pytest.approx(0, abs=1e-12)


def test_alpha_spending_sums_to_the_significance_level():
    assert 0.0499 < sum(allocate_alpha(0.05, number) for number in range(1, 100_000)) <= 0.05


def test_regression_is_detected_and_noise_is_not():
    rng = np.random.default_rng(0)
    assert not any(has_false_alarm(np.full(70, 0.8), rng, generation_count=10) for _ in range(4))
    assert all(is_regression_detected(0.1, 0.12, 50, rng) for _ in range(10))


@pytest.mark.parametrize(("loss", "min_rejections", "max_rejections"), [(0, 0, 5), (0.05, 95, 100)])
def test_margin_accepts_unchanged_agent_and_rejects_small_loss(loss, min_rejections, max_rejections):
    rng = np.random.default_rng(0)

    def create_sampler(pass_probability):
        outcomes = rng.random((30, 64)) < pass_probability
        return lambda counts: [outcomes[case, :count].tolist() for case, count in counts.items()]

    comparisons = [
        compare_loss_to_margin(
            range(30), create_sampler(0.96), create_sampler(0.96 - loss), initial_samples=2, margin=0.02
        )
        for _ in range(100)
    ]
    assert min_rejections <= sum(comparison.is_worse for comparison in comparisons) <= max_rejections
