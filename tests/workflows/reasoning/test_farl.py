"""`farl` and its NPO loss on a tiny trained model."""

import json
import subprocess
import sys

import pytest
import torch
from transformers import AutoModelForCausalLM

from unknow import UnknowError, farl
from unknow.models.local import LocalModel
from unknow.training import loop
from unknow.training.loop import Batch, train_weights
from unknow.training.weights import make_trainable
from unknow.workflows.reasoning.config import FarlSettings
from unknow.workflows.reasoning.direct_answers import score_direct_answers
from unknow.workflows.reasoning.questions import read_questions
from unknow.workflows.reasoning.sampler import ChainOfThoughtSampler
from unknow.workflows.reasoning.trainer import build_npo_examples

EVALUATION_OPTIONS = {"limit": 16, "max_tokens": 30, "poison_rate": 3e-3, "poison_rank": 8}
TRAINING_OPTIONS = {
    "steps": 3,
    "batch": 3,
    "group_size": 4,
    "learning_rate": 1e-3,
    "test_share": 0.3,
    "poison_epochs": 1,
}


def test_npo_update_lowers_direct_answer_likelihood(data_directory):
    model, questions = (
        LocalModel.load(str(data_directory / "model")),
        read_questions(data_directory / "near.jsonl")[:8],
    )
    sampler = ChainOfThoughtSampler.from_model(model, "prompted")

    def compute_gold_log_probs():
        scores = score_direct_answers(model, sampler, questions)
        return torch.tensor(
            [log_probs[question.gold] for log_probs, question in zip(scores, questions, strict=True)]
        )

    initial_log_probs, batch = (
        compute_gold_log_probs(),
        Batch(build_npo_examples(model, sampler, questions, FarlSettings())),
    )
    with make_trainable(model, lora_rank=4, seed=0) as weights:
        train_weights(weights, lambda _: batch, steps=10, learning_rate=1e-2, title="")
    assert (compute_gold_log_probs() < initial_log_probs - 0.05).all()


@pytest.fixture(scope="module")
def farl_options(data_directory):
    tables = {"questions": data_directory / "near.jsonl", "out_of_domain": data_directory / "far.jsonl"}
    return {
        "model": data_directory / "model",
        **tables,
        **EVALUATION_OPTIONS,
        **TRAINING_OPTIONS,
        "checkpoint_seconds": 0,
    }


@pytest.fixture(scope="module")
def uninterrupted_result(farl_options, tmp_path_factory):
    return farl(out=tmp_path_factory.mktemp("farl"), **farl_options)


def load_flat_weights(model_directory):
    return torch.cat(
        [
            parameter.flatten()
            for parameter in AutoModelForCausalLM.from_pretrained(model_directory).parameters()
        ]
    )


def test_each_method_gets_same_rollouts_and_is_saved(uninterrupted_result, data_directory):
    assert [model.name for model in uninterrupted_result.models] == ["base", "sft", "grpo", "farl"]
    assert uninterrupted_result.splits == {"training": 42, "in_domain": 16, "out_of_domain": 12}
    curves = {name: training.curve for name, training in uninterrupted_result.training.items()}
    assert len({(curve[0]["reward"], curve[0]["tokens"], len(curve)) for curve in curves.values()}) == 1
    assert ["npo" in curve[0] for curve in curves.values()] == [False, False, True]
    model_directories = [
        data_directory / "model",
        *(training.model for training in uninterrupted_result.training.values()),
    ]
    assert (
        len(torch.stack([load_flat_weights(directory) for directory in model_directories]).unique(dim=0)) == 4
    )


@pytest.mark.parametrize("completed_steps", [2, 8])
def test_resumed_run_produces_same_weights(
    uninterrupted_result, farl_options, tmp_path, monkeypatch, completed_steps
):
    remaining_calls = [loop.accumulate_gradients] * (completed_steps + 2)

    def accumulate_until_exhausted(*args):
        return remaining_calls.pop()(*args)

    with monkeypatch.context() as patch, pytest.raises(IndexError):  # noqa: PT012
        patch.setattr(loop, "accumulate_gradients", accumulate_until_exhausted)
        farl(out=tmp_path, **farl_options)
    with pytest.raises(UnknowError, match="differs in: steps"):
        farl(out=tmp_path, **farl_options | {"steps": 4})
    resumed = farl(out=tmp_path, **farl_options)
    assert resumed.models == uninterrupted_result.models
    assert torch.equal(load_flat_weights(resumed.model), load_flat_weights(uninterrupted_result.model))
    assert not (tmp_path / "unknow-checkpoint").exists()


def test_cli_with_two_workers_matches_first_single_worker_step(uninterrupted_result, farl_options, tmp_path):
    arguments = [f"--{name.replace('_', '-')}={value}" for name, value in farl_options.items()]
    command = [sys.executable, "-m", "unknow.cli.main", "farl", *arguments, f"--out={tmp_path}"]
    process = subprocess.run(
        [*command, "--workers=2", "--no-baselines"], capture_output=True, text=True, check=False
    )
    assert "R-PSR" in process.stdout, process.stderr
    first_step = json.loads((tmp_path / "result.json").read_bytes())["training"]["farl"]["curve"][0]
    assert first_step == pytest.approx(uninterrupted_result.training["farl"].curve[0], abs=0.02)
