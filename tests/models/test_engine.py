"""Sampling and scoring with the prefix-tree and row engines."""

from contextlib import contextmanager

import pytest
import torch
from tiny_models import build_token_row, compute_expected_log_probs, create_tiny_model, create_tiny_network

from unknow.models.engine import SequenceState, sample_next_tokens
from unknow.models.memory import MemoryFootprint
from unknow.models.protocol import Message, Request

PREFIX = tuple(range(10, 40))
UNSAMPLED_STOP_IDS = {257}
TREE_ARCHITECTURES = ["llama", "qwen3", "qwen3-window"]


@contextmanager
def record_token_counts(layer):
    """Yield a list with the number of tokens that each forward pass sends through layer."""
    counts = []
    hook = layer.register_forward_hook(lambda _, inputs, __: counts.append(inputs[0].shape[:2].numel()))
    yield counts
    hook.remove()


@torch.no_grad()
def sample_ids(model, sequences, stop_ids=UNSAMPLED_STOP_IDS):
    with model.open_session():
        model.engine.sample(sequences, stop_ids)
    return [sequence.generated_ids for sequence in sequences]


@pytest.mark.parametrize("architecture", TREE_ARCHITECTURES)
@pytest.mark.parametrize("batch_tokens", [5, 2048])
def test_greedy_sampling_matches_generate_with_cold_and_warm_cache(architecture, batch_tokens, monkeypatch):
    monkeypatch.setattr(MemoryFootprint, "batch_tokens", batch_tokens)
    model, plain_network = create_tiny_model(architecture), create_tiny_network(architecture)
    prompts = [PREFIX, PREFIX, PREFIX[:7], (*PREFIX, 3, 4), (5,)]
    with model.open_session():
        for _ in range(2):
            generated_ids = sample_ids(model, [SequenceState(prompt, 0, 6, 0) for prompt in prompts])
            for prompt, ids in zip(prompts, generated_ids, strict=True):
                expected_ids = plain_network.generate(
                    torch.tensor([prompt]), max_new_tokens=6, eos_token_id=257
                )
                assert ids == expected_ids[0, len(prompt) :].tolist()
            prompts = [(*prompt, *ids[:3]) for prompt, ids in zip(prompts, generated_ids, strict=True)]


@pytest.mark.parametrize("architecture", ["llama", "qwen3-window", "gemma2"])
def test_sampled_tokens_are_independent_of_batch(architecture):
    model = create_tiny_model(architecture)
    cases = [(PREFIX, 1.0, 8, 1), (PREFIX, 1.0, 8, 2), (PREFIX[:9], 0.7, 5, 3), (PREFIX, 0.0, 8, 4)]
    batched_ids = sample_ids(model, [SequenceState(*case) for case in cases])
    assert batched_ids == [sample_ids(model, [SequenceState(*case)])[0] for case in cases]
    assert batched_ids[0] != batched_ids[1]


@pytest.mark.parametrize("temperature", [0.5, 1.0, 2.0])
def test_token_frequencies_match_softmax(temperature):
    logits, sample_count = torch.tensor([-torch.inf, 1.0, 0.0, 2.0, -1.0, -torch.inf]), 4000
    tokens = sample_next_tokens(
        logits.expand(sample_count, -1),
        [SequenceState((1,), temperature, 1, seed) for seed in range(sample_count)],
    )
    frequencies = torch.tensor(tokens).bincount(minlength=6) / sample_count
    expected = (logits / temperature).softmax(0)
    assert ((frequencies - expected).abs() <= 4 * (expected * (1 - expected) / sample_count).sqrt()).all()


def test_scoring_computes_prefix_once_and_logits_only_at_actions():
    model = create_tiny_model()
    rows = [build_token_row(PREFIX, [first, 2], [3] * 5, [4]) for first in range(8)]
    with (
        record_token_counts(model.network.model.norm) as body_token_counts,
        record_token_counts(model.network.lm_head) as head_token_counts,
    ):
        model.compute_log_probs(rows)
    assert body_token_counts == [len(PREFIX) + 8 * 7]
    assert head_token_counts == [8 * 3]


def test_row_engine_computes_logits_only_at_actions():
    model = create_tiny_model("gemma2")
    with record_token_counts(model.network.lm_head) as head_token_counts:
        model.compute_log_probs([build_token_row(PREFIX, [1, 2], [3] * 5, [4])])
    assert head_token_counts == [3]


def test_sampling_computes_prefix_once_and_drops_finished_sequences():
    model = create_tiny_model()
    sequences = [SequenceState((*PREFIX, limit), 0, limit, 0) for limit in (1, 2, 4)]
    with (
        record_token_counts(model.network.model.norm) as body_token_counts,
        record_token_counts(model.network.lm_head) as head_token_counts,
    ):
        sample_ids(model, sequences)
    assert body_token_counts == [len(PREFIX) + 3, 2, 1, 1]
    assert head_token_counts == [3, 2, 1, 1]


@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
def test_stop_token_ends_only_its_own_sequence(architecture):
    model = create_tiny_model(architecture)
    first, second = sample_ids(model, [SequenceState(PREFIX, 3, 6, seed) for seed in (1, 2)])
    assert sample_ids(model, [SequenceState(PREFIX, 3, 6, seed) for seed in (1, 2)], {first[2]}) == [
        first[:3],
        second,
    ]


def test_kv_cache_persists_across_turns_until_session_ends():
    model = create_tiny_model()
    first_messages = (Message("user", "Who is Mara Voss?"),)
    with record_token_counts(model.network.model.norm) as body_token_counts:
        with model.open_session():
            (first,) = model.generate([Request(first_messages, max_tokens=1)])
            messages = (*first_messages, first.message, Message("user", "Sure?"))
            follow_up = Request(messages, max_tokens=1, history=first.tokens)
            (second,) = model.generate([follow_up])
        assert model.generate([follow_up]) == [second]
    before, after = len(first.tokens.ids) - 1, len(second.tokens.ids) - 1
    assert body_token_counts == [before, after - before, after]


@pytest.mark.parametrize("architecture", TREE_ARCHITECTURES)
def test_long_rows_match_transformers_on_fused_kernel(architecture):
    long_ids = [token % 251 for token in range(1100)]
    rows = [
        build_token_row(long_ids, [1, 2, 3]),
        build_token_row(long_ids[:600], [4] * 40),
        build_token_row(long_ids, [5]),
    ]
    plain_network = create_tiny_network(architecture).requires_grad_(False)
    expected = [compute_expected_log_probs(plain_network, row) for row in rows]
    torch.testing.assert_close(
        create_tiny_model(architecture).compute_log_probs(rows), expected, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
def test_row_without_action_tokens_has_empty_log_probs(architecture):
    model = create_tiny_model(architecture)
    assert [
        len(scores)
        for scores in model.compute_log_probs([build_token_row(PREFIX), build_token_row(PREFIX, [1])])
    ] == [0, 1]
    assert [len(scores) for scores in model.compute_log_probs([build_token_row(PREFIX)])] == [0]


def test_prompt_exceeding_context_fails_only_its_own_request():
    model = create_tiny_model(max_position_embeddings=40)
    long_reply, short_reply = model.generate([Request((Message("user", text),)) for text in ("x" * 50, "Hi")])
    assert long_reply.stop == "error"
    assert "at most 40" in long_reply.error
    assert (short_reply.stop, len(short_reply.tokens.ids)) == ("length", 40)
