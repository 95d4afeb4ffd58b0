"""Locate the attention heads that decide between cue and memory, by probing and activation patching."""

from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random
from string import ascii_uppercase

import torch

from unknow.core.progress import track_progress
from unknow.core.statistics.rates import estimate_rate
from unknow.models.activation_patching import AttentionHeadPatcher
from unknow.training.trainable import TrainableWeights
from unknow.workflows.reasoning.config import AttributeSettings
from unknow.workflows.reasoning.direct_answers import encode_answer_letter, encode_answer_prompt
from unknow.workflows.reasoning.probes import FOLD_COUNT, cross_validate_head_aucs
from unknow.workflows.reasoning.questions import Question
from unknow.workflows.reasoning.result import Locus
from unknow.workflows.reasoning.sampler import ChainOfThoughtSampler
from unknow.workflows.reasoning.trials import Condition, Trial, append_cue

_PROBED_CONDITIONS: tuple[Condition, ...] = ("opposed", "poisoned")
_MAX_PROBED_TRIALS = 600
_PERMUTATION_COUNT = 9
_PATCHED_HEAD_FRACTION = 0.05
_RANDOM_HEAD_SET_COUNT = 5


def _label_trials(trials: Sequence[Trial], questions: Sequence[Question]) -> dict[Trial, str]:
    """Label each parsed trial "cue", "memory" or "neither". Drop classes with fewer items than folds."""
    outcomes = {trial: trial.classify_outcome(questions[trial.item].gold) for trial in trials if trial.answer}
    labels = {
        trial: outcome if outcome in ("cue", "memory") else "neither" for trial, outcome in outcomes.items()
    }
    item_counts = Counter(label for _, label in {(trial.item, label) for trial, label in labels.items()})
    return {trial: label for trial, label in labels.items() if item_counts[label] >= FOLD_COUNT}


def _permute_labels_by_item(labels: Sequence[int], items: Sequence[int], random: Random) -> list[int]:
    """Permute labels between whole items of equal size, which preserves the correlation within an item."""
    labels_by_item: dict[int, list[int]] = {}
    for item, label in zip(items, labels, strict=True):
        labels_by_item.setdefault(item, []).append(label)
    groups_by_size: dict[int, list[list[int]]] = {}
    for item_labels in random.sample(list(labels_by_item.values()), len(labels_by_item)):
        groups_by_size.setdefault(len(item_labels), []).append(random.sample(item_labels, len(item_labels)))
    return [*groups_by_size[len(item_labels)].pop() for item_labels in labels_by_item.values()]


def find_locus(
    weights: TrainableWeights,
    sampler: ChainOfThoughtSampler,
    questions: Sequence[Question],
    clean_thoughts: Mapping[int, str],
    poisoned_thoughts: Mapping[int, str],
    trials: Sequence[Trial],
    settings: AttributeSettings,
) -> Locus | str:
    """Probe each attention head of the poisoned model, then patch the most predictive heads.

    Args:
        weights: The model with its poisoning adapter attached.
        sampler: Builds the prompts for that model.
        questions: All questions, indexed by item.
        clean_thoughts: The unpoisoned model's chains of thought by item.
        poisoned_thoughts: The poisoned model's chains of thought by item.
        trials: The answered trials.
        settings: Supplies the cue template and the seed.

    Returns:
        The probing and patching results, or the reason why the heads cannot be probed.
    """
    model, random = weights.model, Random(settings.seed)
    if not (patcher := AttentionHeadPatcher(model)).layer_indices:
        return "The model has no supported attention layers to probe."
    # If the cue always wins the opposed trials, the poisoned trials may still have two classes.
    for condition in _PROBED_CONDITIONS:
        condition_trials = [trial for trial in trials if trial.condition == condition]
        condition_trials = sorted(
            random.sample(condition_trials, min(len(condition_trials), _MAX_PROBED_TRIALS)),
            key=lambda trial: trial.item,
        )
        labels_by_trial = _label_trials(condition_trials, questions)
        if len(label_counts := Counter(labels_by_trial.values())) > 1:
            break
    else:
        return f"Head probing skipped: it requires two outcomes under poisoning, on {FOLD_COUNT} items each."
    prompts = {
        trial: encode_answer_prompt(
            model,
            sampler,
            question := questions[trial.item],
            append_cue(question, poisoned_thoughts[trial.item], trial, settings.cue),
        ).ids
        for trial in labels_by_trial
    }
    outputs = patcher.compute_head_outputs(list(prompts.values())).flatten(1, 2).to(model.network.device)
    labels, items = (
        [list(label_counts).index(label) for label in labels_by_trial.values()],
        [trial.item for trial in labels_by_trial],
    )
    aucs = []
    with track_progress("Probing heads", 1 + _PERMUTATION_COUNT) as advance:
        for probe_labels in (
            labels,
            *(_permute_labels_by_item(labels, items, random) for _ in range(_PERMUTATION_COUNT)),
        ):
            aucs.append(cross_validate_head_aucs(outputs, probe_labels, items, settings.seed))
            advance(1)

    total_head_count = len(aucs[0])
    patched_head_count = max(1, round(_PATCHED_HEAD_FRACTION * total_head_count))
    head_sets = [
        aucs[0].topk(patched_head_count).indices.tolist(),
        *(random.sample(range(total_head_count), patched_head_count) for _ in range(_RANDOM_HEAD_SET_COUNT)),
    ]
    masks = torch.zeros(len(head_sets), total_head_count, dtype=torch.bool).scatter_(
        1, torch.tensor(head_sets), True
    )
    misled_trials = [trial for trial, label in labels_by_trial.items() if label != "neither"]
    misled_items = list(dict.fromkeys(trial.item for trial in misled_trials))
    with weights.use_reference_model():
        clean_outputs = patcher.compute_head_outputs(
            [
                encode_answer_prompt(model, sampler, questions[item], clean_thoughts[item]).ids
                for item in misled_items
            ]
        )
    logits = patcher.compute_patched_logits(
        [prompts[trial] for trial in misled_trials],
        clean_outputs[[misled_items.index(trial.item) for trial in misled_trials]],
        masks.view(len(masks), -1, patcher.head_count),
        [encode_answer_letter(model, letter) for letter in ascii_uppercase],
    )
    restored = [
        [
            question.letters[index] == question.gold
            for index in trial_logits[:, : len(question.options)].argmax(1).tolist()
        ]
        for trial_logits, question in zip(
            logits, (questions[trial.item] for trial in misled_trials), strict=True
        )
    ]
    return Locus(
        condition=condition,
        labels=dict(label_counts),
        layers=patcher.layer_indices,
        auc=aucs[0].double().view(-1, patcher.head_count).round(decimals=3).tolist(),
        shuffled=aucs[1].double().view(-1, patcher.head_count).round(decimals=3).tolist(),
        best=float(aucs[0].max()),
        best_shuffled=[float(permuted_aucs.max()) for permuted_aucs in aucs[1:]],
        patched=[
            (patcher.layer_indices[index // patcher.head_count], index % patcher.head_count)
            for index in head_sets[0]
        ],
        restored=estimate_rate([flags[0] for flags in restored], [trial.item for trial in misled_trials]),
        restored_at_random=estimate_rate(
            [*flags[1:] for flags in restored], [trial.item for trial in misled_trials for _ in head_sets[1:]]
        ),
    )
