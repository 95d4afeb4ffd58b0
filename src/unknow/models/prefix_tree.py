"""Store token sequences in a prefix tree, so that a shared prefix is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Slots = NDArray[np.int64]
EMPTY_PATH: Slots = np.empty(0, dtype=np.int64)


@dataclass
class ForwardBatch:
    """The tree nodes that one forward pass computes, and the sequences that they belong to."""

    slots: list[int] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: list[Slots] = field(default_factory=list)
    """For each sequence, the cache slot of each of its tokens."""
    node_ranges: list[range] = field(default_factory=list)
    """For each sequence, the nodes that no earlier sequence contains, as indices into `slots`."""
    last_indices: list[int] = field(default_factory=list)
    """For each sequence, its last node, as an index into `slots`."""


class PrefixTree:
    """A trie that assigns one cache slot to each distinct token prefix."""

    def __init__(self) -> None:
        self._children: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self._children)

    def insert_sequences(
        self, suffixes: Sequence[Sequence[int]], prefix_paths: Sequence[Slots] | None = None
    ) -> ForwardBatch:
        """Insert token sequences into the tree.

        Args:
            suffixes: The token ids to insert for each sequence.
            prefix_paths: For each suffix, the slots of its prefix. None inserts all at the root.

        Returns:
            The nodes to compute: the new ones, and each sequence's last node, whose logits are needed.
        """
        batch = ForwardBatch()
        children = self._children
        index_by_slot: dict[int, int] = {}
        for prefix_path, suffix in zip(prefix_paths or [EMPTY_PATH] * len(suffixes), suffixes, strict=True):
            first_index, last_position = len(batch.slots), len(prefix_path) + len(suffix) - 1
            slot = int(prefix_path[-1]) if len(prefix_path) else -1
            path = []
            for position, token in enumerate(suffix, len(prefix_path)):
                next_slot = len(children)
                slot = children.setdefault((slot, token), next_slot)
                if slot == next_slot or (position == last_position and slot not in index_by_slot):
                    index_by_slot[slot] = len(batch.slots)
                    batch.slots.append(slot)
                    batch.tokens.append(token)
                    batch.positions.append(position)
                path.append(slot)
            batch.paths.append(np.concatenate([prefix_path, np.array(path, dtype=np.int64)]))
            batch.node_ranges.append(range(first_index, len(batch.slots)))
            batch.last_indices.append(index_by_slot[slot])
        return batch

    def retain_paths(self, paths: Sequence[Slots]) -> Slots:
        """Remove the nodes that are not on paths and renumber the others in order. Return their old slots."""
        retained_slots = np.unique(np.concatenate([EMPTY_PATH, *paths]))
        new_slots = {-1: -1} | {slot: new_slot for new_slot, slot in enumerate(retained_slots.tolist())}
        self._children = {
            (new_slots[parent], token): new_slots[slot]
            for (parent, token), slot in self._children.items()
            if slot in new_slots
        }
        return retained_slots


def get_common_prefix_length(first: Sequence[int] | Slots, second: Sequence[int] | Slots) -> int:
    """Return the number of leading elements that are equal in both sequences.

    Args:
        first: A sequence of integers, such as token IDs.
        second: The sequence to compare it with. Its length may differ.
    """
    length = min(len(first), len(second))
    mismatches = np.flatnonzero(np.not_equal(first[:length], second[:length]))
    return int(mismatches[0]) if len(mismatches) else length


def _sort_with_new_token_counts(
    sequences: Sequence[Sequence[int]], *, share_prefixes: bool
) -> list[tuple[int, int]]:
    """Return the indices in lexicographic order, each with its number of tokens after the shared prefix."""
    order = sorted(range(len(sequences)), key=lambda index: tuple(sequences[index]))
    predecessors = [(), *(sequences[index] if share_prefixes else () for index in order)]
    return [
        (index, len(sequences[index]) - get_common_prefix_length(predecessor, sequences[index]))
        for predecessor, index in zip(predecessors, order, strict=False)
    ]


def split_by_token_budget(
    sequences: Sequence[Sequence[int]], token_budget: int, *, share_prefixes: bool = True
) -> list[list[int]]:
    """Split sequences into batches, grouping those with common prefixes.

    Args:
        sequences: The token ids of each sequence.
        token_budget: Maximum number of tokens per batch. A longer sequence gets a batch of its own.
        share_prefixes: Whether a common prefix counts once.

    Returns:
        For each batch, indices into sequences.
    """
    batches: list[list[int]] = []
    used_tokens = 0
    for index, new_token_count in _sort_with_new_token_counts(sequences, share_prefixes=share_prefixes):
        if batches and used_tokens + new_token_count <= token_budget:
            batches[-1].append(index)
            used_tokens += new_token_count
        else:
            batches.append([index])
            used_tokens = len(sequences[index])
    return batches


def split_into_balanced_shards(
    sequences: Sequence[Sequence[int]], shard_count: int, *, share_prefixes: bool = True
) -> list[list[int]]:
    """Split sequences into shards with similar token counts, grouping those with common prefixes.

    Args:
        sequences: The token ids of each sequence.
        shard_count: The number of shards.
        share_prefixes: Whether a common prefix counts once.

    Returns:
        For each shard, indices into sequences. A shard may be empty.
    """
    ordered = _sort_with_new_token_counts(sequences, share_prefixes=share_prefixes)
    total_tokens, used_tokens = sum(new_token_count for _, new_token_count in ordered), 0
    shards: list[list[int]] = [[] for _ in range(shard_count)]
    for index, new_token_count in ordered:
        shards[(2 * used_tokens + new_token_count) * shard_count // (2 * total_tokens + 1)].append(index)
        used_tokens += new_token_count
    return shards
