"""The GRPO gradient, with TRL as the test oracle."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from tiny_models import create_byte_tokenizer, create_tiny_model, create_tiny_network
from transformers import TrainerCallback

from benchmarks.performance.timing import peer_runners, unknow_runners
from benchmarks.performance.timing.workload import GROUP_SIZE, EpisodeShape, Workload, generate_rewards
from unknow.training.grpo import build_grpo_examples
from unknow.training.loop import accumulate_gradients
from unknow.training.weights import LoraAdapter

# Large, so that an incorrect KL term is detectable.
KL_WEIGHT = 0.5


def copy_gradients(network):
    return {
        name: parameter.grad.clone()
        for name, parameter in network.named_parameters()
        if parameter.requires_grad
    }


@pytest.mark.parametrize("architecture", ["llama", "qwen3"])
@pytest.mark.parametrize("shape", [EpisodeShape(20, 1, 9), EpisodeShape(20, 3, 4)], ids=str)
def test_grpo_gradient_matches_trl_on_same_trajectories(architecture, shape, tmp_path):
    workload = Workload(shape, 0, token_ids=range(200))
    rows, action_masks = workload.build_episodes(
        workload.sample_prompts(1), lambda rows: [workload.sample_ids(shape.turn_tokens) for _ in rows]
    )
    weights, trl_network, trl_gradients = (
        LoraAdapter(create_tiny_model(architecture), 4),
        create_tiny_network(architecture),
        {},
    )

    class GradientCaptureCallback(TrainerCallback):
        def on_train_begin(self, *_, **__):
            """Perturb the adapter only now, or TRL would use the perturbed one as its reference model."""
            for parameter in weights.get_parameters().values():
                parameter.data += 0.02 * torch.randn_like(parameter)
            trl_network.load_state_dict(weights.model.network.state_dict(), strict=False)

        def on_pre_optimizer_step(self, *_, **__):
            trl_gradients.update(copy_gradients(trl_network))

    model = get_peft_model(trl_network, LoraConfig(r=4, lora_alpha=8, target_modules="all-linear"))
    loss_options = {
        "loss_type": "dapo",
        "use_bias_correction_kl": False,
        "beta": KL_WEIGHT,
        "max_grad_norm": 0,
    }
    trainer = peer_runners.create_grpo_trainer(
        model, create_byte_tokenizer(), lambda: (rows, action_masks), str(tmp_path), **loss_options
    )
    trainer.add_callback(GradientCaptureCallback())
    trainer.train()

    group = list(
        zip(unknow_runners.build_token_rows(rows, action_masks), generate_rewards(GROUP_SIZE), strict=True)
    )
    accumulate_gradients(weights, build_grpo_examples([group], KL_WEIGHT))
    assert all(gradient.abs().max() > 1e-3 for gradient in trl_gradients.values())
    torch.testing.assert_close(copy_gradients(weights.model.network), trl_gradients, atol=1e-5, rtol=1e-3)
