"""The values and gradients of the losses, against their closed forms."""

from math import exp, log
from statistics import mean, stdev

import pytest
import torch

from unknow.training import losses

POLICY, REFERENCE = [-1.0, -2.5, -0.5], [-0.7, -1.0, -0.9]


def create_leaf_tensor(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def sigmoid(value):
    return 1 / (1 + exp(-value))


def compute_gradient(loss, tensor):
    return torch.autograd.grad(loss, tensor, retain_graph=True)[0].tolist()


@pytest.mark.parametrize(
    ("loss", "sign"), [(losses.compute_nll_loss, 1), (losses.compute_gradient_ascent_loss, -1)]
)
def test_nll_increases_likelihood_and_gradient_ascent_decreases_it(loss, sign):
    policy = create_leaf_tensor(POLICY)
    assert loss(policy).item() == pytest.approx(sign * 4 / 3)
    assert compute_gradient(loss(policy), policy) == pytest.approx([-sign / 3] * 3)


@pytest.mark.parametrize("beta", [0.1, 2.0])
def test_npo_decreases_likelihood(beta):
    policy, log_ratio = create_leaf_tensor(POLICY), sum(POLICY) - sum(REFERENCE)
    loss = losses.compute_npo_loss(policy, create_leaf_tensor(REFERENCE), beta)
    assert loss.item() == pytest.approx(-2 / beta * log(sigmoid(-beta * log_ratio)))
    assert compute_gradient(loss, policy) == pytest.approx([2 * sigmoid(beta * log_ratio)] * 3)


@pytest.mark.parametrize("beta", [0.1, 2.0])
def test_dpo_increases_chosen_and_decreases_rejected_likelihood(beta):
    chosen, rejected = create_leaf_tensor([-3.0, -1.0]), create_leaf_tensor(POLICY)
    margin = (-4.0 + 4.5) - (sum(POLICY) - sum(REFERENCE))
    loss = losses.compute_dpo_loss(
        chosen, rejected, create_leaf_tensor([-2.0, -2.5]), create_leaf_tensor(REFERENCE), beta
    )
    assert loss.item() == pytest.approx(-2 / beta * log(sigmoid(beta * margin)))
    assert compute_gradient(loss, chosen) == pytest.approx([-2 * sigmoid(-beta * margin)] * 2)
    assert compute_gradient(loss, rejected) == pytest.approx([2 * sigmoid(-beta * margin)] * 3)


@pytest.mark.parametrize(("advantage", "kl_weight"), [(1.5, 0), (-1.5, 0), (0, 1), (0.7, 0.04)])
def test_grpo_gradient_combines_advantage_and_kl_penalty(advantage, kl_weight):
    policy = create_leaf_tensor(POLICY)
    ratios = [
        exp(reference_log_prob) / exp(policy_log_prob)
        for policy_log_prob, reference_log_prob in zip(POLICY, REFERENCE, strict=True)
    ]
    loss = losses.compute_grpo_loss(policy, create_leaf_tensor(REFERENCE), advantage, kl_weight)
    assert loss.item() == pytest.approx(sum(kl_weight * (r - log(r) - 1) - advantage for r in ratios))
    assert compute_gradient(loss, policy) == pytest.approx([kl_weight * (1 - r) - advantage for r in ratios])


@pytest.mark.parametrize("rewards", [[1.0, -1.0, 0.5, 0.5], [1, 0, 0]])
def test_advantages_are_z_scores(rewards):
    expected = [(reward - mean(rewards)) / stdev(rewards) for reward in rewards]
    assert losses.compute_advantages(rewards) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("rewards", [[0.7] * 6, [0.1] * 7, [1.0]])
def test_equal_rewards_give_zero_advantages(rewards):
    assert losses.compute_advantages(rewards) == [0.0] * len(rewards)


def test_binary_kl_loss_matches_formula_and_is_minimal_at_reference():
    def compute_binary_kl(reference_probability, policy_probability):
        return reference_probability * log(reference_probability / policy_probability) + (
            1 - reference_probability
        ) * log((1 - reference_probability) / (1 - policy_probability))

    policy = create_leaf_tensor(POLICY)
    loss = losses.compute_binary_kl_loss(policy, create_leaf_tensor(REFERENCE))
    assert loss.item() == pytest.approx(
        mean(map(compute_binary_kl, map(exp, REFERENCE), map(exp, POLICY), strict=True)), abs=1e-3
    )
    assert [value > 0 for value in compute_gradient(loss, policy)] == [False, False, True]
    log_probs = create_leaf_tensor([0.0, -0.1, -30.0])
    assert compute_gradient(
        losses.compute_binary_kl_loss(log_probs, log_probs.detach()), log_probs
    ) == pytest.approx([0] * 3, abs=1e-9)
