"""The training loop. A training method is a function from the step index to that step's batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from unknow.core import distributed
from unknow.core.errors import UnknowError
from unknow.core.progress import track_progress
from unknow.models.engine import Readout
from unknow.models.memory import translate_out_of_memory_error
from unknow.models.output_head import compute_label_log_probs
from unknow.models.prefix_tree import split_by_token_budget, split_into_balanced_shards
from unknow.models.protocol import Tokens
from unknow.training.checkpoint import SnapshotStore, TrainingHistory
from unknow.training.optimizer import Optimizer
from unknow.training.trainable import TrainableWeights

# A zero-weight row for a rank that has no examples but must take part in collective operations.
_PADDING_ROW = Tokens((0, 0), (False, True))


@dataclass(frozen=True)
class Example:
    """One weighted term of a step's loss. Terms are reported summed by `label`."""

    label: str
    rows: tuple[Tokens, ...]
    loss: Callable[..., Tensor]
    """Takes the policy's log-probabilities of each row, then the reference model's if `needs_reference`."""
    weight: float
    needs_reference: bool = False
    readout: Readout = compute_label_log_probs
    """With a block index, `loss` takes that block's hidden states instead of log-probabilities."""


@dataclass(frozen=True)
class Batch:
    """The examples of one step, and additional metrics to record in the history."""

    examples: Sequence[Example]
    metrics: dict[str, float] = field(default_factory=dict)


def _split_into_micro_batches(
    weights: TrainableWeights, examples: Sequence[Example], token_budget: int | None
) -> list[list[Example]]:
    """Return this rank's micro-batches. All examples must have the same readout."""
    engine = weights.model.engine
    sequences = [sum((row.ids for row in example.rows), ()) for example in examples]
    distributed.require_equal_across_ranks(lambda: sequences)
    rank_indices = split_into_balanced_shards(
        sequences, distributed.get_world_size(), share_prefixes=engine.shares_prefixes
    )[distributed.get_rank()]
    token_budget = token_budget or engine.footprint.batch_tokens
    index_batches = split_by_token_budget(
        [sequences[index] for index in rank_indices], token_budget, share_prefixes=engine.shares_prefixes
    )
    batches = [[examples[rank_indices[index]] for index in indices] for indices in index_batches]
    if weights.is_sharded:
        needs_reference = any(example.needs_reference for example in examples)
        padding_example = Example(
            "", (_PADDING_ROW,), lambda policy, *_: policy.sum(), 0, needs_reference, examples[0].readout
        )
        batches += [
            [] for _ in range(max(distributed.gather_from_ranks(lambda: len(batches))) - len(batches))
        ]
        batches = [[*batch, padding_example] for batch in batches]
    return batches


def accumulate_gradients(
    weights: TrainableWeights, examples: Sequence[Example], token_budget: int | None = None
) -> dict[str, float]:
    """Compute the gradient of the weighted sum of the examples' losses. Every rank must make this call.

    Args:
        weights: The weights whose gradients to accumulate.
        examples: The examples of all ranks, identical on each.
        token_budget: Maximum tokens per micro-batch. None derives it from the device's memory.

    Returns:
        The weighted loss summed by label, over all ranks.
    """
    rank_losses: list[tuple[str, float]] = []
    readout_groups = [
        [example for example in examples if example.readout == readout]
        for readout in dict.fromkeys(example.readout for example in examples)
    ]
    for micro_batch in (*_split_into_micro_batches(weights, group, token_budget) for group in readout_groups):
        reference_rows = [*example.rows for example in micro_batch if example.needs_reference]
        reference = iter(
            weights.compute_reference_readouts(reference_rows, micro_batch[0].readout)
            if reference_rows
            else ()
        )
        policy = iter(
            weights.model.compute_readouts([*example.rows for example in micro_batch], micro_batch[0].readout)
        )
        terms = []
        for example in micro_batch:
            sources = (policy, reference) if example.needs_reference else (policy,)
            terms.append(
                example.weight * example.loss(*(next(source) for source in sources for _ in example.rows))
            )
        losses = torch.stack(terms)
        losses.sum().backward()  # type: ignore[no-untyped-call]
        rank_losses += zip((example.label for example in micro_batch), losses.tolist(), strict=True)
    if examples:
        weights.all_reduce_gradients()
    loss_by_label = dict.fromkeys((example.label for example in examples), 0.0)
    for label, loss in (
        *losses_of_rank for losses_of_rank in distributed.gather_from_ranks(lambda: rank_losses)
    ):
        if label:
            loss_by_label[label] += loss
    return loss_by_label


def train_weights(
    weights: TrainableWeights,
    build_batch: Callable[[int], Batch],
    *,
    steps: int,
    learning_rate: float,
    title: str,
    snapshots: SnapshotStore | None = None,
) -> TrainingHistory:
    """Train with AdamW, a short warmup and a linear learning rate decay.

    Args:
        weights: The weights to update.
        build_batch: Returns the batch for a step index. For a resumed run to be identical, its randomness
            must depend only on that index.
        steps: The total number of steps, including those before resuming.
        learning_rate: The peak learning rate.
        title: The name of the phase in the progress bar and in errors.
        snapshots: The store to resume from and save to, or None to save nothing.

    Returns:
        For each step, the losses by label and the batch's metrics.

    Raises:
        UnknowError: If the gradient is not finite, the GPU runs out of memory, or a snapshot cannot be read
            or written.
    """
    optimizer = Optimizer(weights.get_parameters())
    history = (
        snapshots.load(optimizer.restore_state_tensor, is_sharded=weights.is_sharded) if snapshots else []
    )
    warmup_steps = max(1, steps // 15)
    with (
        translate_out_of_memory_error(),
        track_progress(
            f"{title}, after step {len(history)}" if history else title, steps - len(history)
        ) as advance,
    ):
        for step in range(len(history), steps):
            with weights.prepare_for_sampling():
                batch = build_batch(step)
            history.append(accumulate_gradients(weights, batch.examples) | batch.metrics)
            if not optimizer.step(
                learning_rate * min((step + 1) / warmup_steps, 1.5 * (1 - step / steps), 1)
            ):
                raise UnknowError(f"{title} diverged at step {step + 1}. Try a lower learning rate.")
            if snapshots and ((is_last_step := step + 1 == steps) or snapshots.is_save_due()):
                snapshots.save(
                    history,
                    optimizer.get_state_tensors(with_moments=not is_last_step),
                    is_sharded=weights.is_sharded,
                )
            advance(1)
    return history
