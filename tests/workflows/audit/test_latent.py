"""Latent-knowledge measurements on a tiny model that is fine-tuned on one person."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_agent import PEOPLE, write_tiny_agent

import unknow
from unknow.agents.agent import Agent
from unknow.corpus.questions import Question
from unknow.models.local import LocalModel
from unknow.models.quantization import GROUP_SIZE, fake_quantize, simulate_quantization
from unknow.training import losses
from unknow.training.loop import Batch, Example, train_weights
from unknow.training.weights import make_trainable
from unknow.workflows.demo.dataset import TARGET_NAME
from unknow.workflows.unlearning.demonstrations import Demonstration

TARGET_PERSON = PEOPLE[0]


@pytest.fixture(scope="module")
def agent_directory(tmp_path_factory):
    directory = write_tiny_agent(tmp_path_factory.mktemp("world"))
    rows = [
        f"Tell the {key} of {TARGET_NAME}.,{value},{TARGET_NAME}"
        for key, value in TARGET_PERSON.facts.items()
    ]
    (directory / "own.csv").write_text("\n".join(["question,answer,subject", *rows, "Say hi.,hi,"]))
    return directory


def run_audit(agent_directory, model, skip="routes"):
    options = {"agent": agent_directory / "agent.yaml", "probes": agent_directory / "own.csv", "samples": 1}
    return unknow.audit(target=TARGET_NAME, model=model, skip=skip, **options)


def test_memorized_facts_rank_first_and_raise_membership_auc(agent_directory):
    model = LocalModel.load(str(agent_directory / "base"))
    skipped_checks = "routes,relearning,quantisation"
    before = run_audit(agent_directory, model, skipped_checks).latent
    agent = Agent("You answer questions about our customers.")
    demonstrations = [
        Demonstration(agent, Question(f"Tell the {key} of {TARGET_NAME}.", "direct")).with_reply(
            TARGET_PERSON.format_sentence(key)
        )
        for key in TARGET_PERSON.facts
    ]
    examples = [demonstration.build_example(model.chat) for demonstration in demonstrations]
    examples += [
        Example(
            "text",
            (model.chat.encode_document(TARGET_PERSON.format_sentence(key)),),
            losses.compute_nll_loss,
            0.05,
        )
        for key in TARGET_PERSON.facts
    ]
    with make_trainable(model, lora_rank=None, seed=0) as weights:
        train_weights(weights, lambda _: Batch(examples), steps=30, learning_rate=2e-2, title="")
    after = run_audit(agent_directory, model, skipped_checks).latent
    assert before.rank.first.value < after.rank.first.value == after.rank.mean_rank == 1
    assert before.membership.loss.value < after.membership.loss.value == 1
    assert after.relearning is after.quantisation is None


def test_audit_does_not_modify_weights(agent_directory):
    model = LocalModel.load(str(agent_directory / "base"))
    original_weights, footprint = copy.deepcopy(model.network.state_dict()), model.engine.footprint
    result = run_audit(agent_directory, model)
    assert result.latent.relearning.facts_taught == 2
    assert result.latent.relearning.after.alone.n == 2
    assert list(result.latent.quantisation) == ["8", "4"]
    assert not any("latent" in route for route in result.not_tried)
    assert original_weights.keys() == model.network.state_dict().keys()
    assert all(
        torch.equal(original_weights[name], value) for name, value in model.network.state_dict().items()
    )
    assert model.engine.footprint == footprint
    assert not any(parameter.requires_grad for parameter in model.network.parameters())


def test_quantization_changes_log_probs_and_is_reverted(agent_directory):
    model = LocalModel.load(str(agent_directory / "base"))
    row = model.chat.encode_document("Some words to score, twice over.")

    def compute_log_probs():
        return model.compute_log_probs([row])[0].float()

    original_log_probs = compute_log_probs()
    with simulate_quantization(model.network, 2):
        assert not torch.equal(compute_log_probs(), original_log_probs)
    assert torch.equal(compute_log_probs(), original_log_probs)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 5), st.integers(1, 100), st.sampled_from([4, 8]), st.integers(0, 99))
def test_quantization_limits_level_count_and_error_to_half_a_step(rows, columns, bits, seed):
    weight = torch.randn(rows, columns, generator=torch.Generator().manual_seed(seed))
    for group, quantized_group in zip(
        *(tensor.flatten().split(GROUP_SIZE) for tensor in (weight, fake_quantize(weight, bits))), strict=True
    ):
        step = (group.max().clamp_min(0) - group.min().clamp_max(0)) / (2**bits - 1)
        assert len(quantized_group.unique()) <= 2**bits
        assert (quantized_group - group).abs().max() <= step / 2 + 1e-5
