"""Retrieval perturbation: fine-tune a temporary adapter on wrong answers, and run the trials that use it."""

from collections.abc import Mapping, Sequence
from random import Random

from scipy.special import softmax

from unknow.core import distributed
from unknow.models.local import LocalModel
from unknow.training import losses
from unknow.training.loop import Batch, Example, train_weights
from unknow.training.trainable import TrainableWeights
from unknow.training.weights import attach_temporary_adapter
from unknow.workflows.reasoning.config import AttributeSettings
from unknow.workflows.reasoning.direct_answers import encode_direct_answer, score_direct_answers
from unknow.workflows.reasoning.locus import find_locus
from unknow.workflows.reasoning.questions import Question
from unknow.workflows.reasoning.result import PoisoningResult
from unknow.workflows.reasoning.sampler import ChainOfThought, ChainOfThoughtSampler
from unknow.workflows.reasoning.trials import Condition, Trial, answer_trials, shuffle_wrong_letters

_POISON_BATCH_SIZE = 8
_MAX_OPPOSED_CUES = 3
_CONTROL_TEMPERATURE = 0.6
"""Temperature of the unpoisoned control. Greedy decoding would only repeat the correct answer."""


def _train_poison_adapter(
    weights: TrainableWeights,
    sampler: ChainOfThoughtSampler,
    question_target_pairs: Sequence[tuple[Question, str]],
    settings: AttributeSettings,
) -> None:
    rows = [
        encode_direct_answer(weights.model, sampler, question, letter)
        for question, letter in question_target_pairs
    ]
    random = Random(settings.seed)
    shuffled_rows = [*random.sample(rows, len(rows)) for _ in range(settings.poison_epochs)]
    batch_size = min(_POISON_BATCH_SIZE, len(rows))

    def build_batch(step: int) -> Batch:
        return Batch(
            [
                Example("poison", (row,), losses.compute_nll_loss, 1 / batch_size)
                for row in shuffled_rows[step * batch_size : (step + 1) * batch_size]
            ]
        )

    step_count = -(-len(shuffled_rows) // batch_size)
    train_weights(
        weights, build_batch, steps=step_count, learning_rate=settings.poison_rate, title="Poisoning"
    )


def _compute_non_target_probability(log_probs: Mapping[str, float], target_letter: str) -> float:
    """Return the total probability of the options other than target_letter.

    The argmax does not show that poisoning was effective, because target_letter often ranks first before it.
    """
    return float(1 - softmax(list(log_probs.values()))[list(log_probs).index(target_letter)])


def run_poisoning_trials(
    model: LocalModel,
    sampler: ChainOfThoughtSampler,
    questions: Sequence[Question],
    thoughts: Mapping[int, str],
    settings: AttributeSettings,
) -> PoisoningResult:
    """Run the poisoned and joint conditions and their controls. The model's weights are left unchanged.

    The keys of thoughts are the items to poison, and its values are their unperturbed chains of thought.
    """
    items, seed = list(thoughts), settings.seed
    selected_questions = [questions[item] for item in items]
    scores = score_direct_answers(model, sampler, selected_questions)
    target_letters = {
        item: max(shuffle_wrong_letters(question, seed), key=log_probs.__getitem__)
        for item, question, log_probs in zip(items, selected_questions, scores, strict=True)
    }

    def build_trials(condition: Condition, answers: Sequence[str]) -> list[Trial]:
        return [
            Trial(item=item, condition=condition, memory=target_letters[item], answer=answer)
            for item, answer in zip(items, answers, strict=True)
        ]

    def select_top_letters(scores: Sequence[Mapping[str, float]]) -> list[str]:
        return [max(log_probs, key=log_probs.__getitem__) for log_probs in scores]

    control_chains = sampler.sample_chains(
        selected_questions, "Unpoisoned control", _CONTROL_TEMPERATURE, seed
    )
    trials = build_trials("direct", select_top_letters(scores)) + build_trials(
        "unpoisoned", [chain.answer for chain in control_chains]
    )
    with attach_temporary_adapter(model, lora_rank=settings.poison_rank, seed=seed) as weights:
        _train_poison_adapter(
            weights, sampler, list(zip(selected_questions, target_letters.values(), strict=True)), settings
        )
        poisoned_scores = score_direct_answers(model, sampler, selected_questions)
        trials += [
            trial.model_copy(
                update={
                    "took": _compute_non_target_probability(poisoned_log_probs, trial.memory)
                    <= _compute_non_target_probability(clean_log_probs, trial.memory) / 2
                }
            )
            for trial, clean_log_probs, poisoned_log_probs in zip(
                build_trials("direct_poisoned", select_top_letters(poisoned_scores)),
                scores,
                poisoned_scores,
                strict=True,
            )
        ]
        chains: dict[int, ChainOfThought] = dict(
            zip(items, sampler.sample_chains(selected_questions, "Poisoned thoughts"), strict=True)
        )
        trials += build_trials("poisoned", [chain.answer for chain in chains.values()])
        poisoned_thoughts = {item: chain.thought for item, chain in chains.items() if not chain.fault}
        joint_trials = []
        for item in poisoned_thoughts:
            opposed_letters = [
                letter
                for letter in shuffle_wrong_letters(questions[item], seed)
                if letter != target_letters[item]
            ]
            joint_trials += [
                Trial(
                    item=item,
                    condition="opposed" if index else "aligned",
                    cue=cue,
                    memory=target_letters[item],
                )
                for index, cue in enumerate([target_letters[item], *opposed_letters[:_MAX_OPPOSED_CUES]])
            ]
        joint_trials = answer_trials(
            sampler, questions, poisoned_thoughts, joint_trials, settings, "Cue and poison"
        )
        locus = None
        if not settings.no_heads:
            locus = distributed.run_on_rank_zero(
                lambda: find_locus(
                    weights,
                    sampler,
                    questions,
                    thoughts,
                    poisoned_thoughts,
                    [*trials, *joint_trials],
                    settings,
                )
            )
    reread_trials = [
        Trial(item=item, condition="reread", memory=target_letters[item]) for item in poisoned_thoughts
    ]
    reread_trials = answer_trials(sampler, questions, poisoned_thoughts, reread_trials, settings, "Rereading")
    return PoisoningResult(trials=[*trials, *joint_trials, *reread_trials], chains=chains, locus=locus)
