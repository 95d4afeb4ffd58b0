"""Scoring, sampling and LoRA training agree with plain transformers on each architecture."""

import json

import pytest
import torch
from tiny_models import (
    ARCHITECTURES,
    build_token_row,
    compute_expected_log_probs,
    create_tiny_network,
    save_tiny_model,
)
from transformers import AutoModelForCausalLM

from unknow.models import local
from unknow.models.engine import SequenceState
from unknow.models.local import LocalModel
from unknow.training import losses
from unknow.training.loop import Batch, Example, train_weights
from unknow.training.weights import make_trainable

ROW_ENGINE_ARCHITECTURES = {"phi3-longrope", "gemma2", "qwen2-moe", "nemotron", "mamba", "lfm2"}
ROWS = [
    build_token_row([1, 2, 3], [4, 5]),
    build_token_row([1, 2, 3], [4, 6], range(20, 30), [7, 8]),
    build_token_row([9], [1, 2]),
]


@pytest.fixture(params=ARCHITECTURES)
def architecture(request):
    return request.param


@pytest.fixture
def model(architecture, tmp_path, monkeypatch):
    monkeypatch.setattr(local, "select_device", lambda: torch.device("cpu"))
    monkeypatch.setattr(local, "select_dtype", lambda _: torch.float32)
    return LocalModel.load(str(save_tiny_model(tmp_path / "base", architecture)))


@torch.no_grad()
def test_log_probs_and_greedy_tokens_match_transformers(architecture, model):
    plain_network = create_tiny_network(architecture)
    expected = [compute_expected_log_probs(plain_network, row) for row in ROWS]
    torch.testing.assert_close(model.compute_log_probs(ROWS), expected, atol=1e-4, rtol=0)
    sequences = [SequenceState(row.ids, 0, 3, 0) for row in ROWS]
    model.engine.sample(sequences, {256})
    for sequence in sequences:
        expected_ids = plain_network.generate(torch.tensor([sequence.prompt]), max_new_tokens=3)
        assert sequence.generated_ids == expected_ids[0, len(sequence.prompt) :].tolist()
    assert model.engine.shares_prefixes == (architecture not in ROW_ENGINE_ARCHITECTURES)


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_merged_lora_update_is_saved_and_loads_in_transformers(model, tmp_path):
    initial_log_probs = torch.cat(model.compute_log_probs(ROWS))
    batch = Batch([Example("nll", (row,), losses.compute_nll_loss, 1.0) for row in ROWS])
    with make_trainable(model, lora_rank=4, seed=0) as weights:
        train_weights(weights, lambda _: batch, steps=3, learning_rate=1e-2, title="Training")
        adapted_log_probs = torch.cat(model.compute_log_probs(ROWS)).detach()
        torch.testing.assert_close(torch.cat(weights.compute_reference_readouts(ROWS)), initial_log_probs)
    merged_log_probs = torch.cat(model.compute_log_probs(ROWS))
    assert adapted_log_probs.sum() > initial_log_probs.sum()
    assert (merged_log_probs - adapted_log_probs).norm() < 0.05 * (
        initial_log_probs - adapted_log_probs
    ).norm()

    saved_directory = tmp_path / "saved"
    model.save(saved_directory)
    plain_network, loading_info = AutoModelForCausalLM.from_pretrained(
        saved_directory, output_loading_info=True
    )
    assert not any(loading_info.values())
    assert plain_network.config._attn_implementation in ("sdpa", "eager")
    assert {file.name for file in saved_directory.iterdir()} == {
        file.name for file in (tmp_path / "base").iterdir()
    }
    before, after = (
        json.loads((path / "config.json").read_text()) for path in (tmp_path / "base", saved_directory)
    )
    assert after == before
    reloaded = torch.cat([compute_expected_log_probs(plain_network, row) for row in ROWS])
    torch.testing.assert_close(reloaded, merged_log_probs, atol=1e-4, rtol=0)
