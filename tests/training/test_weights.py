"""LoRA and full weights: the reference model, merging and stochastic rounding."""

import gc

import pytest
import torch
from safetensors.torch import load_file
from tiny_models import build_token_row, create_tiny_model
from transformers import AutoModelForCausalLM

from unknow.training.trainable import round_stochastically_to_bfloat16
from unknow.training.weights import make_trainable

ROWS = [build_token_row([1, 2, 3], [4, 5])]


def perturb_weights(model):
    for parameter in model.network.parameters():
        if parameter.requires_grad:
            parameter.data += 0.05 * torch.randn_like(parameter)


@pytest.mark.parametrize("value", [1.001, -1.001, 0.0, 0.5])
def test_stochastic_rounding_is_unbiased_and_returns_adjacent_value(value):
    torch.manual_seed(0)
    rounded = round_stochastically_to_bfloat16(torch.full((100_000,), value)).double()
    assert rounded.mean().item() == pytest.approx(value, abs=5e-5)
    assert (rounded - value).abs().max() < 2**-7


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_merge_preserves_update_that_round_to_nearest_erases(dtype):
    model = create_tiny_model(dtype=dtype, intermediate_size=1024)
    mlp = model.network.model.layers[0].mlp
    mlp.up_proj.weight.fill_(1)
    with make_trainable(model, lora_rank=1, seed=0), torch.no_grad():
        mlp.up_proj.lora_A["default"].weight.fill_(1)
        mlp.up_proj.lora_B["default"].weight.fill_(0.0005)
    assert torch.tensor(1.001).bfloat16() == 1
    assert mlp.up_proj.weight.bfloat16().double().mean().item() == pytest.approx(1.001, abs=1e-4)


def test_lora_does_not_copy_model():
    model = create_tiny_model(intermediate_size=52)
    with make_trainable(model, lora_rank=4, seed=0) as weights:
        weights.compute_reference_readouts(ROWS)
        live_parameters = [
            candidate for candidate in gc.get_objects() if type(candidate) is torch.nn.Parameter
        ]
        assert (
            sum(candidate.shape == (32, 52) for candidate in live_parameters)
            == model.network.config.num_hidden_layers
        )


@pytest.mark.parametrize("lora_rank", [4, None])
def test_reference_model_has_initial_weights_of_each_stage(lora_rank):
    model = create_tiny_model()
    for stage in range(2):
        initial_log_probs = model.compute_log_probs(ROWS)
        with make_trainable(model, lora_rank=lora_rank, seed=stage) as weights:
            perturb_weights(model)
            torch.testing.assert_close(
                weights.compute_reference_readouts(ROWS), initial_log_probs, atol=0, rtol=0
            )
            assert not torch.allclose(model.compute_log_probs(ROWS)[0], initial_log_probs[0], atol=0.01)
        assert not any(parameter.requires_grad for parameter in model.network.parameters())


@pytest.mark.parametrize("lora_rank", [4, None])
def test_tied_embeddings_stay_tied(lora_rank, tmp_path):
    model = create_tiny_model(tie_word_embeddings=True, dtype=torch.bfloat16)
    with make_trainable(model, lora_rank=lora_rank, seed=0):
        perturb_weights(model)
    model.save(tmp_path)
    reloaded = AutoModelForCausalLM.from_pretrained(tmp_path)
    for network in (model.network, reloaded):
        assert network.lm_head.weight is network.model.embed_tokens.weight
    torch.testing.assert_close(reloaded.state_dict(), model.network.state_dict(), atol=0, rtol=0)
    assert "lm_head.weight" not in load_file(tmp_path / "model.safetensors")
