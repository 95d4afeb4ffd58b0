"""Memory optimizations give the same results as the unoptimized computation."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import build_token_row, compute_expected_log_probs, create_tiny_model, create_tiny_network
from transformers import AutoConfig, AutoModelForCausalLM

from unknow import UnknowError
from unknow.models import memory, output_head
from unknow.models.engine import SequenceState
from unknow.models.memory import MemoryFootprint
from unknow.models.prefix_tree import split_into_balanced_shards
from unknow.training.weights import FullWeights, LoraAdapter

ROWS = [build_token_row([n % 200 for n in range(400)], range(n, n + 30), [3] * 5, [4]) for n in range(3)]


def measure_gradients_and_saved_bytes(weights):
    bytes_by_storage = {}

    def record_saved_tensor(tensor):
        bytes_by_storage[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    weights.model.network.zero_grad()
    with torch.autograd.graph.saved_tensors_hooks(record_saved_tensor, lambda tensor: tensor):
        scores = torch.cat(weights.model.compute_log_probs(ROWS))
    scores.sum().backward()
    return {name: parameter.grad for name, parameter in weights.get_parameters().items()}, sum(
        bytes_by_storage.values()
    )


@pytest.mark.parametrize("architecture", ["qwen3", "gemma2"])
@pytest.mark.parametrize("use_lora", [True, False])
def test_activation_checkpointing_saves_memory_with_equal_gradients(architecture, use_lora, monkeypatch):
    weights = (
        LoraAdapter(create_tiny_model(architecture), 4)
        if use_lora
        else FullWeights(create_tiny_model(architecture))
    )
    expected, default_bytes = measure_gradients_and_saved_bytes(weights)
    monkeypatch.setattr(MemoryFootprint, "max_activation_tokens", 100)
    gradients, checkpointed_bytes = measure_gradients_and_saved_bytes(weights)
    torch.testing.assert_close(gradients, expected)
    assert checkpointed_bytes < default_bytes / 3


def test_chunked_output_head_saves_logits_of_one_chunk(monkeypatch):
    weights = FullWeights(create_tiny_model(vocab_size=50_000))
    _, unchunked_bytes = measure_gradients_and_saved_bytes(weights)
    monkeypatch.setattr(output_head, "MAX_LOGITS_PER_CHUNK", 7 * 50_000)
    gradients, chunked_bytes = measure_gradients_and_saved_bytes(weights)
    plain_network = create_tiny_network(vocab_size=50_000)
    sum(compute_expected_log_probs(plain_network, row).sum() for row in ROWS).backward()
    expected = {name: parameter.grad for name, parameter in plain_network.named_parameters()}
    torch.testing.assert_close(gradients, expected, atol=1e-3, rtol=1e-3)
    assert unchunked_bytes - chunked_bytes > 0.85 * sum(row.action_count for row in ROWS) * 50_000 * 4


@pytest.mark.parametrize(
    ("architecture", "config_overrides"), [("granite", {"logits_scaling": 4}), ("cohere", {})]
)
def test_logit_scaling_after_output_head_is_preserved(architecture, config_overrides):
    expected = compute_expected_log_probs(create_tiny_network(architecture, **config_overrides), ROWS[0])
    (scores,) = create_tiny_model(architecture, **config_overrides).compute_log_probs(ROWS[:1])
    torch.testing.assert_close(scores, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("cache_tokens", [70, 97, 150])
def test_limited_kv_cache_gives_same_tokens(monkeypatch, cache_tokens):
    def sample_ids_and_capacity():
        model, sequences = (
            create_tiny_model(),
            [SequenceState((n % 3,) * 12, 1.0, 10 + n, n) for n in range(12)],
        )
        with model.open_session():
            model.sample(sequences, ())
            return [sequence.generated_ids for sequence in sequences], model.engine._kv_cache.capacity

    expected, _ = sample_ids_and_capacity()
    monkeypatch.setattr(MemoryFootprint, "cache_tokens", cache_tokens)
    assert sample_ids_and_capacity() == (expected, cache_tokens)


@pytest.mark.parametrize("architecture", ["qwen2", "phi3"])
def test_packed_weights_include_adapter_and_are_removed_after_sampling(architecture):
    weights = LoraAdapter(create_tiny_model(architecture, dtype=torch.bfloat16), 4)
    model, prompts = weights.model, [(n, n + 1, 7) for n in range(40)]

    def sample_first_tokens():
        sequences = [SequenceState(prompt, 0, 1, 0) for prompt in prompts]
        model.sample(sequences, ())
        return [sequence.generated_ids for sequence in sequences]

    before = sample_first_tokens()
    for parameter in weights.get_parameters().values():
        parameter.data += 0.1 * torch.randn_like(parameter)
    after = sample_first_tokens()
    assert after != before
    with torch.no_grad():
        for prompt, (token,) in zip(prompts, after, strict=True):
            scores = torch.cat(
                model.compute_log_probs([build_token_row(prompt, [other]) for other in range(258)])
            )
            assert scores[token] > scores.max() - 0.15


def test_training_that_exceeds_device_memory_is_rejected(monkeypatch):
    model = create_tiny_model()
    monkeypatch.setattr(memory, "get_device_memory_bytes", lambda _: 3 * model.engine.footprint.weight_bytes)
    with pytest.raises(UnknowError, match="Use LoRA"):
        FullWeights(model)


@settings(max_examples=50, derandomize=True, database=None)
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9), max_size=20), st.integers(1, 5))
def test_shards_partition_sequences_and_are_balanced(sequences, shard_count):
    shards = split_into_balanced_shards(sequences, shard_count, share_prefixes=False)
    assert sorted(index for shard in shards for index in shard) == list(range(len(sequences)))
    assert (
        max(sum(len(sequences[index]) for index in shard) for shard in shards)
        <= sum(map(len, sequences)) / shard_count + 10
    )


def test_out_of_memory_error_is_translated(monkeypatch):
    def raise_out_of_memory(*_):
        raise torch.OutOfMemoryError

    model = create_tiny_model()
    monkeypatch.setattr(model.engine, "sample", raise_out_of_memory)
    with pytest.raises(UnknowError, match="out of memory"):
        model.sample([SequenceState((1,), 0, 1, 0)], ())


@pytest.mark.parametrize("model_type", ["gemma4_text", "gemma3n_text", "qwen3", "mamba", "gpt2"])
def test_footprint_is_estimated_for_each_model_type(model_type):
    with torch.device("meta"):
        footprint = MemoryFootprint.from_network(
            AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type))
        )
    assert 0 < footprint.cache_bytes_per_token < footprint.activation_bytes_per_token < footprint.weight_bytes
