"""The trial count for a zero-failure bound."""

import pytest

from unknow.core.statistics.bounds import compute_required_trial_count
from unknow.core.statistics.rates import estimate_rate


@pytest.mark.parametrize("max_rate", [0.01, 0.05, 0.5])
def test_required_trial_count_is_minimal(max_rate):
    trial_count = compute_required_trial_count(max_rate)
    assert (
        estimate_rate([False] * trial_count).high
        <= max_rate
        < estimate_rate([False] * (trial_count - 1)).high
    )


def test_unreachable_max_rate_is_rejected():
    with pytest.raises(ValueError, match="max_rate"):
        compute_required_trial_count(0)
