"""Gradient accumulation and the training loop."""

from functools import cache, partial

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model
from tiny_models import build_token_row, compute_expected_log_probs, create_tiny_model, create_tiny_network

from unknow.core.errors import UnknowError
from unknow.models.protocol import Tokens
from unknow.training import losses
from unknow.training.loop import Batch, Example, accumulate_gradients, train_weights
from unknow.training.weights import FullWeights, LoraAdapter, make_trainable

NPO, DPO = partial(losses.compute_npo_loss, beta=0.1), partial(losses.compute_dpo_loss, beta=0.1)


@st.composite
def draw_branching_rows(draw):
    """Draw rows that branch from earlier rows at any position, so that duplicates and prefixes are common."""
    paths = [draw(st.lists(st.integers(1, 3), min_size=2, max_size=40))]
    for _ in range(draw(st.integers(0, 6))):
        parent = draw(st.sampled_from(paths))
        prefix_length = len(parent) - draw(st.integers(0, len(parent)))
        suffix = draw(st.lists(st.integers(1, 3), min_size=max(0, 2 - prefix_length), max_size=24))
        paths.append(parent[:prefix_length] + suffix)
    masks = [draw(st.integers(1, 2 ** (len(path) - 1) - 1)) << 1 for path in paths]
    return [
        Tokens(tuple(path), tuple(bool(mask >> index & 1) for index in range(len(path))))
        for path, mask in zip(paths, masks, strict=True)
    ]


@cache
def create_equivalent_networks(architecture, use_lora):
    """Return randomly updated trainable weights, a plain network with that update, and one without it."""
    model, plain_network = create_tiny_model(architecture), create_tiny_network(architecture)
    weights = LoraAdapter(model, 4) if use_lora else FullWeights(model)
    if use_lora:
        get_peft_model(plain_network, LoraConfig(r=4, lora_alpha=8, target_modules="all-linear"))
    for parameter in model.network.parameters():
        if parameter.requires_grad:
            parameter.data += 0.02 * torch.randn_like(parameter)
    plain_network.load_state_dict(model.network.state_dict())
    return weights, plain_network, create_tiny_network(architecture).requires_grad_(False)


def get_gradients(network):
    return {name: parameter.grad for name, parameter in network.named_parameters() if parameter.requires_grad}


@pytest.mark.parametrize("use_lora", [True, False])
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "qwen3-window"])
@settings(max_examples=12, derandomize=True, database=None, deadline=None)
@given(rows=draw_branching_rows(), token_budget=st.sampled_from([2048, 40, 1]))
@example(
    rows=[build_token_row(range(30), [1, 2], [3] * 20, [4])] * 2
    + [build_token_row(range(30), [1]), build_token_row([0], [1])],
    token_budget=2048,
)
def test_log_probs_losses_and_gradients_match_transformers_at_any_budget(
    architecture, use_lora, rows, token_budget
):
    weights, plain_network, reference_network = create_equivalent_networks(architecture, use_lora)
    policy = {tokens: compute_expected_log_probs(plain_network, tokens) for tokens in rows}
    reference = {tokens: compute_expected_log_probs(reference_network, tokens) for tokens in rows}
    assert_close = partial(torch.testing.assert_close, atol=2e-4, rtol=1e-3)
    assert_close(weights.model.compute_log_probs(rows), [policy[tokens] for tokens in rows])

    first, last = rows[0], rows[-1]
    examples = [
        *(Example("nll", (tokens,), losses.compute_nll_loss, 0.5) for tokens in rows),
        *(Example("npo", (tokens,), NPO, 0.1, needs_reference=True) for tokens in rows),
        Example("dpo", (first, last), DPO, 0.2, needs_reference=True),
    ]
    expected = {
        "nll": 0.5 * sum(losses.compute_nll_loss(policy[tokens]) for tokens in rows),
        "npo": 0.1 * sum(NPO(policy[tokens], reference[tokens]) for tokens in rows),
        "dpo": 0.2 * DPO(policy[first], policy[last], reference[first], reference[last]),
    }
    plain_network.zero_grad()
    weights.model.network.zero_grad()
    sum(expected.values()).backward()
    assert_close(
        accumulate_gradients(weights, examples, token_budget),
        {label: loss.item() for label, loss in expected.items()},
    )
    assert_close(get_gradients(weights.model.network), get_gradients(plain_network))


@pytest.mark.parametrize("lora_rank", [4, None])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_training_unlearns_one_row_learns_another_and_is_deterministic(lora_rank, dtype):
    forget, retain = build_token_row([1, 2], [3, 4]), build_token_row([5, 6], [7, 8])
    examples = [
        Example("forget", (forget,), NPO, 1, True),
        Example("retain", (retain,), losses.compute_nll_loss, 1),
    ]

    def run_training():
        model = create_tiny_model(dtype=dtype)
        with make_trainable(model, lora_rank=lora_rank, seed=1) as weights:
            batch = Batch(examples, {"reward": 0.5})
            history = train_weights(weights, lambda _: batch, steps=3, learning_rate=5e-3, title="Training")
        assert {parameter.dtype for parameter in model.network.parameters()} == {dtype}
        return history, [scores.sum().item() for scores in model.compute_log_probs([forget, retain])]

    before = [scores.sum() for scores in create_tiny_model(dtype=dtype).compute_log_probs([forget, retain])]
    history, after = run_training()
    assert after[0] < before[0] - 1
    assert after[1] > before[1] + 1
    assert [set(step) for step in history] == [{"forget", "retain", "reward"}] * 3
    assert run_training() == (history, after)


def test_step_without_examples_leaves_weights_unchanged():
    model, rows = create_tiny_model(), [build_token_row([1], [2])]
    before = model.compute_log_probs(rows)
    with make_trainable(model, lora_rank=4, seed=0) as weights:
        assert train_weights(weights, lambda _: Batch([]), steps=2, learning_rate=1, title="Training") == [
            {},
            {},
        ]
    torch.testing.assert_close(model.compute_log_probs(rows), before, atol=0, rtol=0)


def test_non_finite_gradient_raises_divergence_error():
    batch = Batch([Example("bad", (build_token_row([1], [2]),), losses.compute_nll_loss, float("nan"))])
    with pytest.raises(UnknowError, match="Stage 1 diverged at step 1"):
        train_weights(
            LoraAdapter(create_tiny_model(), 4), lambda _: batch, steps=2, learning_rate=1, title="Stage 1"
        )
