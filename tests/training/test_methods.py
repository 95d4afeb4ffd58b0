"""GradDiff, SimNPO, RMU and user-defined losses."""

import math
from functools import partial
from random import Random

import pytest
import torch
from benchmark_fixtures import PEOPLE, save_base_model
from tiny_models import build_token_row, create_tiny_model, create_tiny_network

from unknow import UnknowError
from unknow.agents.config import read_agent_config
from unknow.identity.target import Target
from unknow.models.local import LocalModel
from unknow.training import losses
from unknow.training.loop import Batch, Example, train_weights
from unknow.training.weights import make_trainable
from unknow.workflows.audit.command import build_auditor
from unknow.workflows.audit.config import AuditSettings
from unknow.workflows.demo.dataset import write_dataset
from unknow.workflows.unlearning.methods import compute_method_fingerprint, resolve_method
from unknow.workflows.unlearning.settings import TrainingSettings
from unknow.workflows.unlearning.trainer import UnlearningTrainer

FORGET, RETAIN = build_token_row([1, 2, 3], [4, 5], [6], [7]), build_token_row([1, 2, 9], [10, 11, 12])


def test_simnpo_matches_published_formula():
    nll_per_token = (1 + 3) / 2
    expected = 0.125 * -2 / 4.5 * math.log(1 / (1 + math.exp(-4.5 * nll_per_token)))
    assert losses.compute_simnpo_loss(torch.tensor([-1.0, -3.0])).item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "mamba"])
def test_hidden_states_are_read_at_positions_that_predict_actions(architecture):
    hidden_states = create_tiny_model(architecture).compute_readouts([FORGET, RETAIN], 0)
    network, block_outputs = create_tiny_network(architecture), []
    network.base_model.layers[0].register_forward_hook(lambda *call: block_outputs.append(call[2][0]))
    for tokens in (FORGET, RETAIN):
        network(torch.tensor([tokens.ids]))
    torch.testing.assert_close(
        hidden_states, [block_outputs[0][[2, 3, 5]], block_outputs[1][[2, 3, 4]]], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("lora_rank", [8, None])
def test_rmu_changes_forget_states_and_preserves_retain_states(lora_rank):
    model = create_tiny_model()
    before = model.compute_readouts([FORGET, RETAIN], 0)
    examples = [
        Example("forget", (FORGET,), losses.compute_rmu_forget_loss, 1, True, 0),
        Example("retain", (RETAIN,), losses.compute_rmu_retain_loss, 1, True, 0),
    ]
    with make_trainable(model, lora_rank=lora_rank, seed=0) as weights:
        history = train_weights(weights, lambda _: Batch(examples), steps=30, learning_rate=1e-2, title="")
    forget_change, retain_change = (
        (new - old).norm() / old.norm()
        for new, old in zip(model.compute_readouts([FORGET, RETAIN], 0), before, strict=True)
    )
    assert history[-1]["forget"] < 0.7 * history[0]["forget"]
    assert forget_change > 4 * retain_change


def test_methods_differ_only_in_their_loss_terms(tmp_path):
    write_dataset(tmp_path, PEOPLE, Random(0))
    save_base_model(tmp_path / "base")
    auditor = build_auditor(
        read_agent_config(tmp_path / "agent.yaml"), [Target(name=PEOPLE[0].name)], None, None, AuditSettings()
    )

    def train_with_method(method):
        settings = TrainingSettings(method=method, parametric_steps=2, pair_steps=0, rank=2)
        return UnlearningTrainer(
            LocalModel.load(str(tmp_path / "base")),
            auditor.corpus,
            auditor.agent,
            settings,
            held_out_prompts=auditor.probe_questions,
            seed=auditor.settings.seed,
        ).run_parametric_stage()["parametric"]

    graddiff = train_with_method("GradDiff")
    assert train_with_method(lambda policy, reference: policy.mean()) == graddiff
    assert train_with_method("ga")[0].keys() == {"forget"} < graddiff[0].keys()
    assert train_with_method("rmu")[0] | {"forget": 0} == dict.fromkeys(graddiff[0], 0)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda policy: policy, "must take two arguments"),
        (lambda policy, reference: policy, "one number"),
        (lambda policy, reference: reference.sum(), "one number"),
        (lambda policy, reference: policy.summ(), "raised AttributeError"),
        ("nowhere.py:loss", "no such file"),
    ],
)
def test_invalid_custom_loss_raises_descriptive_error(loss, message):
    with pytest.raises(UnknowError, match=message):
        resolve_method(loss)(torch.zeros(2, requires_grad=True), torch.zeros(2))


def test_editing_custom_loss_changes_its_fingerprint(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("def npo(policy, reference, beta=1):\n    return policy.sum()\n")
    method = resolve_method(f"{file}:npo")
    assert TrainingSettings(method=method).model_dump()["method"] == "own npo"
    fingerprints = {
        compute_method_fingerprint(resolve_method(partial(method.function, beta=beta))) for beta in (1, 2, 2)
    }
    fingerprints.add(compute_method_fingerprint(method))
    file.write_text(file.read_text().replace("sum", "mean"))
    assert len(fingerprints | {compute_method_fingerprint(method)}) == 4


def test_custom_loss_may_have_unresolvable_annotations():
    def mean(policy: UndefinedType, reference: UndefinedType) -> UndefinedType:  # noqa: F821
        return policy.mean()

    assert resolve_method(mean)(torch.ones(2, requires_grad=True), torch.zeros(2)) == 1
