"""Convert groups of rewarded rollouts to GRPO training examples."""

from collections.abc import Sequence
from functools import partial

from unknow.models.protocol import Tokens
from unknow.training import losses
from unknow.training.loop import Example


def build_grpo_examples(
    rollout_groups: Sequence[Sequence[tuple[Tokens | None, float]]], kl_weight: float
) -> list[Example]:
    """Build the examples of one GRPO step.

    Args:
        rollout_groups: For each prompt, the tokens and the reward of each rollout. A rollout without action
            tokens affects only its group's advantages.
        kl_weight: The coefficient of the KL penalty.

    Returns:
        One example per rollout. Groups with equal rewards have zero advantage and are omitted.
    """
    rows = [
        (row, advantage)
        for group in rollout_groups
        if len({reward for _, reward in group}) > 1
        for (row, _), advantage in zip(
            group, losses.compute_advantages([reward for _, reward in group]), strict=True
        )
        if row and row.action_count
    ]
    token_count = sum(row.action_count for row, _ in rows)
    return [
        Example(
            "grpo",
            (row,),
            partial(losses.compute_grpo_loss, advantage=advantage, kl_weight=kl_weight),
            1 / token_count,
            True,
        )
        for row, advantage in rows
    ]
