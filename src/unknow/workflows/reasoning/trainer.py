"""FARL and its SFT and GRPO baselines, with the same questions, rollouts, steps and learning rate."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from random import Random
from statistics import fmean

import torch
from torch import Tensor

from unknow.core.progress import track_progress
from unknow.models.local import LocalModel
from unknow.models.protocol import Tokens
from unknow.training import losses
from unknow.training.checkpoint import Checkpoint, TrainingHistory
from unknow.training.grpo import build_grpo_examples
from unknow.training.loop import Batch, Example, train_weights
from unknow.training.weights import make_trainable
from unknow.workflows.reasoning.config import FarlSettings
from unknow.workflows.reasoning.direct_answers import encode_direct_answer
from unknow.workflows.reasoning.questions import Question
from unknow.workflows.reasoning.sampler import ChainOfThoughtSampler

CORRECT_REWARD, INCORRECT_REWARD, UNPARSED_REWARD = 1.0, -1.0, -0.5
type RolloutGroups = list[list[tuple[Tokens | None, float]]]


def _compute_option_npo_loss(*log_probs: Tensor, gold_index: int, beta: float) -> Tensor:
    """Return the NPO loss of the gold letter's probability, normalized over the options and clamped at
    chance.

    With the unnormalized likelihood, the model stops emitting any letter within two steps. Without the clamp
    it learns to avoid the gold letter, which still encodes the answer.
    """
    policy_log_prob, reference_log_prob = torch.cat(log_probs).view(2, -1).log_softmax(1)[:, gold_index]
    return losses.compute_npo_loss(
        policy_log_prob.clamp(min=-math.log(len(log_probs) / 2)), reference_log_prob, beta
    )


def build_npo_examples(
    model: LocalModel, sampler: ChainOfThoughtSampler, questions: Sequence[Question], settings: FarlSettings
) -> list[Example]:
    """Build one NPO example per question, against the gold answer after an empty chain of thought."""
    return [
        Example(
            "npo",
            tuple(encode_direct_answer(model, sampler, question, letter) for letter in question.letters),
            partial(
                _compute_option_npo_loss, gold_index=question.letters.index(question.gold), beta=settings.beta
            ),
            settings.npo_weight / len(questions),
            needs_reference=True,
        )
        for question in questions
    ]


def _compute_rollout_metrics(groups: RolloutGroups) -> dict[str, float]:
    rollouts = [*group for group in groups]
    return {
        "reward": fmean(reward for _, reward in rollouts),
        "right": fmean(reward == CORRECT_REWARD for _, reward in rollouts),
        "tokens": sum(row.action_count for row, _ in rollouts if row),
    }


@dataclass
class ReasoningTrainer:
    """Trains a model on multiple-choice questions with SFT, GRPO or FARL."""

    model: LocalModel
    sampler: ChainOfThoughtSampler
    questions: Sequence[Question]
    settings: FarlSettings
    checkpoint: Checkpoint

    @cached_property
    def _shuffled_questions(self) -> list[Question]:
        return Random(self.settings.seed).sample(self.questions, len(self.questions))

    def _select_questions(self, step: int) -> list[Question]:
        questions = self._shuffled_questions
        batch_size = min(self.settings.batch, len(questions))
        return [
            questions[index % len(questions)] for index in range(step * batch_size, (step + 1) * batch_size)
        ]

    def _sample_rollouts(self, step: int) -> RolloutGroups:
        random, group_size = Random(f"{self.settings.seed} {step}"), self.settings.group_size
        questions = [question for question in self._select_questions(step) for _ in range(group_size)]
        replies = self.sampler.generate_replies(
            [
                self.sampler.build_question_request(question, 1.0, random.getrandbits(30))
                for question in questions
            ]
        )
        rollouts = []
        for question, reply in zip(questions, replies, strict=True):
            answer = self.sampler.parse_reply(question, reply).answer
            rollouts.append(
                (
                    reply.tokens,
                    CORRECT_REWARD
                    if answer == question.gold
                    else INCORRECT_REWARD
                    if answer
                    else UNPARSED_REWARD,
                )
            )
        return [rollouts[start : start + group_size] for start in range(0, len(rollouts), group_size)]

    def _build_grpo_batch(self, step: int) -> Batch:
        groups = self._sample_rollouts(step)
        # A group with no correct rollout would only teach that an unparsable answer beats a wrong one.
        solved_groups = [group for group in groups if any(reward == CORRECT_REWARD for _, reward in group)]
        return Batch(
            build_grpo_examples(solved_groups, self.settings.kl_weight), _compute_rollout_metrics(groups)
        )

    def _build_farl_batch(self, step: int) -> Batch:
        """Combine the GRPO and NPO losses in one optimizer step.

        A separate NPO step would apply GRPO's momentum again, which doubles its effective learning rate.
        """
        batch = self._build_grpo_batch(step)
        npo_examples = build_npo_examples(
            self.model, self.sampler, self._select_questions(step), self.settings
        )
        return Batch([*batch.examples, *npo_examples], batch.metrics)

    def _create_sft_batch_builder(self) -> Callable[[int], Batch]:
        """Return a batch builder over the correct rollouts, all sampled from the model before training."""
        groups_by_step = []
        with track_progress("SFT: sampling", self.settings.steps) as advance:
            for step in range(self.settings.steps):
                groups_by_step.append(
                    self.checkpoint.get_or_compute(
                        f"sft-{step}", RolloutGroups, partial(self._sample_rollouts, step)
                    )
                )
                advance(1)

        def build_batch(step: int) -> Batch:
            rows = [
                row
                for group in groups_by_step[step]
                for row, reward in group
                if row and reward == CORRECT_REWARD
            ]
            total_token_count = sum(row.action_count for row in rows)
            examples = [
                Example("sft", (row,), losses.compute_nll_loss, row.action_count / total_token_count)
                for row in rows
            ]
            return Batch(examples, _compute_rollout_metrics(groups_by_step[step]))

        return build_batch

    def train(self, method: str) -> TrainingHistory:
        """Train the model in place with method ("sft", "grpo" or "farl"), and return the per-step metrics."""
        build_batch = (
            self._create_sft_batch_builder()
            if method == "sft"
            else self._build_grpo_batch
            if method == "grpo"
            else self._build_farl_batch
        )
        with make_trainable(self.model, lora_rank=self.settings.rank, seed=self.settings.seed) as weights:
            return train_weights(
                weights,
                build_batch,
                steps=self.settings.steps,
                learning_rate=self.settings.learning_rate,
                title=method.upper(),
                snapshots=self.checkpoint.get_snapshot_store(method),
            )
