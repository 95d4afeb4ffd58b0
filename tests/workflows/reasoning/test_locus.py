"""Activation patching and linear probing of attention heads."""

from random import Random

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tiny_models import create_tiny_model, create_tiny_network

from unknow.models.activation_patching import AttentionHeadPatcher
from unknow.models.local import LocalModel
from unknow.training.weights import make_trainable
from unknow.workflows.reasoning.config import AttributeSettings
from unknow.workflows.reasoning.locus import _permute_labels_by_item, find_locus
from unknow.workflows.reasoning.probes import cross_validate_head_aucs
from unknow.workflows.reasoning.questions import read_questions
from unknow.workflows.reasoning.sampler import ChainOfThoughtSampler
from unknow.workflows.reasoning.trials import Trial, shuffle_wrong_letters

PROMPTS = [(5, 6, 7, 8, 9), (5, 6, 7), (1, 2, 3, 9)]


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gpt2", "gemma2", "lfm2"])
def test_patching_changes_logits_only_with_outputs_of_another_prompt(architecture):
    patcher, network = (
        AttentionHeadPatcher(create_tiny_model(architecture)),
        create_tiny_network(architecture),
    )
    unpatched_logits = torch.stack(
        [network(torch.tensor([prompt])).logits[0, -1, :9] for prompt in PROMPTS]
    ).detach()
    outputs = patcher.compute_head_outputs(PROMPTS)
    assert outputs.shape[:3] == (3, 1 if architecture == "lfm2" else 2, 4)
    all_heads_mask = torch.ones(outputs.shape[1:3], dtype=torch.bool)
    masks = torch.stack([all_heads_mask, ~all_heads_mask])
    assert torch.allclose(
        patcher.compute_patched_logits(PROMPTS, outputs, masks, range(9)),
        unpatched_logits[:, None],
        atol=1e-4,
    )
    swapped_logits = patcher.compute_patched_logits(PROMPTS, outputs.flip(0), masks, range(9))
    assert not torch.allclose(swapped_logits[0, 0], unpatched_logits[0], atol=1e-2)
    assert torch.allclose(swapped_logits[:, 1], unpatched_logits, atol=1e-4)
    if architecture in ("llama", "qwen3"):
        # Both prompts end in the same token, and earlier tokens affect it only through the attention heads.
        assert torch.allclose(swapped_logits[0, 0], unpatched_logits[2], atol=1e-4)


def test_model_without_attention_has_no_heads():
    assert AttentionHeadPatcher(create_tiny_model("mamba")).layer_indices == []


def test_probes_match_scikit_learn_and_identify_informative_head():
    random, labels, groups = (
        np.random.default_rng(0),
        [n % 3 for n in range(150)],
        [n // 2 for n in range(150)],
    )
    outputs = random.normal(size=(150, 4, 8))
    outputs[:, 2, :3] += 1.5 * np.eye(3)[labels]
    aucs = cross_validate_head_aucs(torch.tensor(outputs), labels, groups, 0)
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=0)
    probe = make_pipeline(StandardScaler(), LogisticRegression())
    for head in range(4):
        scores = cross_val_score(
            probe, outputs[:, head], labels, groups=groups, cv=folds, scoring="roc_auc_ovr"
        )
        assert aucs[head] == pytest.approx(scores.mean(), abs=0.01)
    permuted_aucs = cross_validate_head_aucs(
        torch.tensor(outputs), _permute_labels_by_item(labels, groups, Random(0)), groups, 0
    )
    assert aucs[2] > 0.85 > 0.65 > max(*aucs[[0, 1, 3]], *permuted_aucs)


def test_probes_predict_outcome_determined_by_prompt(data_directory):
    model, questions = (
        LocalModel.load(str(data_directory / "model")),
        read_questions(data_directory / "near.jsonl"),
    )
    thoughts = {item: question.text[-1] for item, question in enumerate(questions)}
    wrong_letters = [shuffle_wrong_letters(question, 0) for question in questions]
    trials = [
        Trial(item=item, condition="opposed", cue=letters[0], memory=letters[1], answer=letters[item % 2])
        for item, letters in enumerate(wrong_letters)
    ]
    with make_trainable(model, lora_rank=2, seed=0) as weights:
        arguments = (
            weights,
            ChainOfThoughtSampler.from_model(model, "prompted"),
            questions,
            thoughts,
            thoughts,
        )
        locus = find_locus(*arguments, trials, AttributeSettings())
        assert "two outcomes" in find_locus(*arguments, trials[::2], AttributeSettings())
    assert (locus.labels, len(locus.auc), len(locus.auc[0])) == ({"cue": 30, "memory": 30}, 2, 4)
    assert locus.best > 0.9 > max(locus.best_shuffled)
    assert (locus.restored.n, locus.restored_at_random.n) == (60, 300)
