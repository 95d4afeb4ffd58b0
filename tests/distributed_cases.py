"""Training cases that `test_distributed` runs in one process and, through torchrun, in two."""

import sys
from functools import partial
from pathlib import Path

import torch
from tiny_models import build_token_row, create_tiny_model

from unknow.agents.agent import Agent
from unknow.agents.loop import run_episodes
from unknow.core import distributed
from unknow.core.errors import UnknowError
from unknow.models.memory import MemoryFootprint
from unknow.training import losses
from unknow.training.checkpoint import SnapshotStore
from unknow.training.grpo import build_grpo_examples
from unknow.training.loop import Batch, Example, accumulate_gradients, train_weights
from unknow.training.weights import make_trainable

ROWS = [build_token_row([n % 2] * 9, range(n, 2 * n + 2), [5, 6], [n]) for n in range(7)]
LOG_PROB_EXAMPLES = [
    Example("npo", (ROWS[0],), partial(losses.compute_npo_loss, beta=0.5), 0.3, needs_reference=True),
    *(Example("nll", (parameter,), losses.compute_nll_loss, 0.2) for parameter in ROWS[1:]),
]
HIDDEN_STATE_EXAMPLES = [
    Example("rmu", (parameter,), losses.compute_rmu_forget_loss, 0.1, True, 0) for parameter in ROWS[:3]
]
CASES = {
    "many examples": LOG_PROB_EXAMPLES,
    "one example, so a rank is idle": LOG_PROB_EXAMPLES[:1],
    "hidden states": HIDDEN_STATE_EXAMPLES,
}


def gather_full_tensor(tensor):
    return (tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor).detach().clone()


def compute_gradients(lora_rank, examples):
    with make_trainable(
        create_tiny_model("qwen3", tie_word_embeddings=True), lora_rank=lora_rank, seed=0
    ) as weights:
        loss_by_label = accumulate_gradients(weights, examples, token_budget=24)
        gradient_shards = {
            name: 0 * parameter if parameter.grad is None else parameter.grad
            for name, parameter in weights.get_parameters().items()
        }
        return loss_by_label, {
            name: gather_full_tensor(gradient) for name, gradient in gradient_shards.items()
        }


def run_training(lora_rank, directory, failing_step=None):
    """Train with GRPO on one question, so that one rank is idle during sampling, and on three in turn."""
    model, agent = create_tiny_model("qwen3", tie_word_embeddings=True), Agent(max_tokens=4)

    def build_batch(step):
        if step == failing_step:
            raise InterruptedError
        if step == 3:
            return Batch([])
        questions = [question for question in "abc"[: 1 + 2 * (step % 2)] for _ in range(3)]
        tasks = [
            agent.create_task(text, temperature=1.0, seed=10 * step + n) for n, text in enumerate(questions)
        ]
        group = [
            (episode.tokens, float(n % 3)) for n, episode in enumerate(run_episodes(model, agent, tasks))
        ]
        return Batch([*build_grpo_examples([group], 0.1), *LOG_PROB_EXAMPLES])

    with make_trainable(model, lora_rank=lora_rank, seed=0) as weights:
        history = train_weights(
            weights, build_batch, steps=4, learning_rate=1e-3, title="", snapshots=SnapshotStore(directory, 0)
        )
        updated_parameters = {
            name: gather_full_tensor(parameter) for name, parameter in weights.get_parameters().items()
        }
    return history, updated_parameters, model.compute_log_probs(ROWS)


def run_resumed_training(lora_rank, directory):
    try:
        run_training(lora_rank, directory, failing_step=2)
    except InterruptedError:
        return run_training(lora_rank, directory)
    raise AssertionError("The run was not interrupted.")


def get_rank_mismatch_error():
    try:
        distributed.require_equal_across_ranks(distributed.get_rank)
    except UnknowError as error:
        return str(error)
    return ""


def run_all_cases(directory):
    results = {"disagreement": get_rank_mismatch_error()}
    for lora_rank in (4, None):
        results |= {
            (lora_rank, name): compute_gradients(lora_rank, examples) for name, examples in CASES.items()
        }
        results[lora_rank, "trained"] = run_training(lora_rank, directory / f"uninterrupted-{lora_rank}")
        results[lora_rank, "resumed"] = run_resumed_training(
            lora_rank, directory / f"interrupted-{lora_rank}"
        )
    return results


if __name__ == "__main__":
    # Force activation checkpointing, so that it is tested together with sharding.
    MemoryFootprint.max_activation_tokens = 30
    with distributed.join_process_group():
        torch.save(run_all_cases(Path(sys.argv[1])), Path(sys.argv[1], f"rank-{distributed.get_rank()}.pt"))
