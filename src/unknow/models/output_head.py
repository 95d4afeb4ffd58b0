"""Compute log-probabilities from the output head without materializing all logits at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear
from torch.utils.checkpoint import checkpoint

from unknow.models.patches import patch_forwards

MAX_LOGITS_PER_CHUNK = 2**24

type ForwardFunction = Callable[[], Tensor]
"""Runs the network on one row, and returns its logits at the selected positions."""
type LogitReadout = Callable[[Tensor, Tensor], Tensor]
"""Maps logits and labels to a scalar or a vector for each position."""


@torch.no_grad()
def has_plain_linear_head(network: Any, forward: ForwardFunction) -> bool:
    """Return whether the model returns the output of a linear head without capping, scaling or slicing it.

    Args:
        network: The transformers model.
        forward: Runs the network on a single token.
    """
    head = network.get_output_embeddings()
    if type(head) is not torch.nn.Linear:
        return False
    probe_logits = torch.linspace(-64, 64, head.out_features).to(head.weight)[None]
    with patch_forwards({head: lambda _: probe_logits[None].clone()}):
        return torch.equal(forward().float(), probe_logits.float())


def compute_label_log_probs(logits: Tensor, labels: Tensor) -> Tensor:
    """Compute the log-probability of each label.

    Args:
        logits: Shape (positions, vocabulary).
        labels: Token IDs, of shape (positions,).

    Returns:
        Float32 log-probabilities, of shape (positions,).
    """
    return -cross_entropy(logits.float(), labels, reduction="none")


def compute_log_probs_and_z_scores(logits: Tensor, labels: Tensor) -> Tensor:
    """Compute each label's log-probability and its z-score under the model's next-token distribution.

    Args:
        logits: Shape (positions, vocabulary).
        labels: The token id at each position.

    Returns:
        Shape (positions, 2): the log-probability and the z-score.
    """
    log_probs = logits.float().log_softmax(-1)
    probabilities, label_log_probs = log_probs.exp(), log_probs.gather(1, labels[:, None])[:, 0]
    mean = (probabilities * log_probs).sum(-1)
    standard_deviation = (probabilities * (log_probs - mean[:, None]).square()).sum(-1).sqrt()
    return torch.stack([label_log_probs, (label_log_probs - mean) / standard_deviation.clamp_min(1e-12)], -1)


def compute_chunked_readout(
    network: Any, forward: ForwardFunction, labels: Tensor, readout: LogitReadout = compute_label_log_probs
) -> Tensor:
    """Apply readout to chunks of the logits of a model with a plain linear head.

    The head is patched to return the readout itself, so that the computation runs inside the network's
    forward pass.
    """
    head = network.get_output_embeddings()
    chunk_count = -(-len(labels) * head.out_features // MAX_LOGITS_PER_CHUNK)

    def score_chunk(states: Tensor, chunk_labels: Tensor) -> Tensor:
        return readout(linear(states, head.weight, head.bias), chunk_labels)

    def score_all_chunks(states: Tensor) -> Tensor:
        *chunks, last_chunk = zip(
            states[0].tensor_split(chunk_count), labels.tensor_split(chunk_count), strict=True
        )
        # The backward pass starts with the last chunk, so checkpointing it would save no memory.
        return torch.cat(
            [
                *(checkpoint(score_chunk, *chunk, use_reentrant=False) for chunk in chunks),
                score_chunk(*last_chunk),
            ]
        )[None]

    with patch_forwards({head: score_all_chunks}):
        return forward()
