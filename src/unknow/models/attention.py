"""Attention over a prefix tree, for sampling and training.

The model's input is one flat row of tree nodes, so its linear layers compute no padding or repeated prefixes.
For each lane of related sequences, attention gathers only the keys on their paths.
"""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import AttentionInterface, PreTrainedModel

from unknow.models.lanes import MAX_SMALL_LANE_QUERIES, build_lane_blocks
from unknow.models.prefix_tree import ForwardBatch, Slots

ATTENTION_IMPLEMENTATION = "unknow_tree"
_SPARE_SLOTS = 4096
_MAX_UNFUSED_KEYS = 1024
# Their layers do not pass the sliding window, their own mask or `tree_plan` to the attention function.
_UNSUPPORTED_MODEL_TYPES = {"doge", "nemotron", "phimoe", "qwen2_moe"}


def supports_tree_attention(model: PreTrainedModel) -> bool:
    """Return whether `compute_tree_attention` is equivalent to the model's own attention.

    It is not for recurrent layers, for additional attention terms, or for LongRoPE, where the longest
    sequence in a pass would select the frequencies for all others.
    """
    config = model.config.get_text_config()
    layer_types = set(getattr(config, "layer_types", None) or ())
    return bool(
        model._supports_attention_backend
        and model._supports_sdpa
        and config.model_type not in _UNSUPPORTED_MODEL_TYPES
        and {"position_ids", "logits_to_keep"} <= inspect.signature(model.forward).parameters.keys()
        and not any(isinstance(module, torch.nn.Conv1d) for module in model.modules())
        and layer_types <= {"full_attention", "sliding_attention"}
        and not getattr(config, "attn_logit_softcapping", None)
        and not any(getattr(module, "rope_type", None) == "longrope" for module in model.modules())
    )


class KeyValueCache:
    """Attention keys and values, indexed by layer and tree slot."""

    def __init__(self) -> None:
        self._buffers: dict[tuple[int, str], Tensor] = {}
        self.capacity = 0

    def reserve_slots(self, slot_count: int, max_slots: int) -> None:
        """Grow the buffers to at least slot_count slots, over-allocating up to max_slots."""
        if slot_count <= self.capacity:
            return
        self.capacity = max(slot_count, min(2 * slot_count + _SPARE_SLOTS, max_slots))
        for buffer_key, old_buffer in self._buffers.items():
            self._buffers[buffer_key] = old_buffer.new_empty((self.capacity, *old_buffer.shape[1:]))
            self._buffers[buffer_key][: len(old_buffer)] = old_buffer

    def compact_slots(self, slots: Slots) -> None:
        """Move slots to the front of each buffer, in place because a CUDA graph records buffer addresses."""
        for buffer in self._buffers.values():
            buffer[: len(slots)] = buffer[torch.from_numpy(slots)]

    def write_states(self, buffer_key: tuple[int, str], slots: Tensor, states: Tensor) -> Tensor:
        """Store states at slots in the buffer for buffer_key, and return the whole buffer."""
        if buffer_key not in self._buffers:
            self._buffers[buffer_key] = states.new_empty((self.capacity, *states.shape[1:]))
        return self._buffers[buffer_key].index_copy_(0, slots, states)


@dataclass
class _AttentionBlock:
    """Lanes padded to one shape."""

    distance: Tensor
    """Query position minus key position, by lane, query and key. Negative where the key is masked."""
    masks: dict[int | None, Tensor] = field(default_factory=dict)

    def get_mask(self, window: int | None, repeats: int, dtype: torch.dtype) -> Tensor:
        """Return the additive attention mask for a sliding window, or a causal one if window is None."""
        if window not in self.masks:
            is_masked = (
                self.distance < 0 if window is None else (self.distance < 0) | (self.distance >= window)
            )
            bias = torch.zeros_like(is_masked, dtype=dtype).masked_fill_(is_masked, torch.finfo(dtype).min)
            self.masks[window] = bias.repeat_interleave(repeats, dim=1)[:, None]
        return self.masks[window]


class AttentionPlan:
    """The keys that each node of one forward pass attends to."""

    def __init__(
        self, distances: Sequence[Tensor], keys: Tensor, slots: Tensor, kv_cache: KeyValueCache | None
    ) -> None:
        self.blocks = [_AttentionBlock(distance) for distance in distances]
        self.keys, self.slots, self.kv_cache = keys, slots, kv_cache
        self.query_counts = [distance.shape[0] * distance.shape[1] for distance in distances]
        self.key_counts = [distance.shape[0] * distance.shape[2] for distance in distances]
        self.padding: tuple[Tensor, Tensor] | None = None
        """Indices that map nodes to the blocks' padded queries and back, or None for the identity."""

    def gather_states(self, buffer_key: tuple[int, str], states: Tensor) -> Sequence[Tensor]:
        """Write the new keys or values to the cache, if any, and return those that each block attends to."""
        if self.kv_cache is not None:
            states = self.kv_cache.write_states(buffer_key, self.slots, states)
        return torch.split(states.index_select(0, self.keys), self.key_counts)


def build_batch_plan(
    forward_batch: ForwardBatch, device: torch.device, kv_cache: KeyValueCache | None = None
) -> AttentionPlan:
    """Plan the attention of forward_batch. Without kv_cache, the batch must contain its whole tree."""
    blocks = build_lane_blocks(forward_batch, minimize_calls=device.type != "cpu")
    queries = np.concatenate([block.queries.ravel() for block in blocks])
    keys = np.concatenate([block.keys.ravel() for block in blocks])

    def to_device(array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(device)

    distances = [to_device(block.distance) for block in blocks]
    plan = AttentionPlan(distances, to_device(keys), to_device(np.array(forward_batch.slots)), kv_cache)
    if not np.array_equal(queries, np.arange(len(forward_batch.slots))):
        plan.padding = (
            to_device(queries.clip(min=0)),
            to_device(np.argsort(queries)[-len(forward_batch.slots) :]),
        )
    return plan


def build_decode_step_plan(paths: Tensor, positions: Tensor, kv_cache: KeyValueCache) -> AttentionPlan:
    """Plan a decode step with one node and one lane per sequence, on the device and with static shapes."""
    distance = positions[:, None, None] - torch.arange(paths.shape[1], device=paths.device)
    return AttentionPlan([distance], paths.flatten(), paths.gather(1, positions[:, None])[:, 0], kv_cache)


def _compute_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    # On a CPU, explicit matmuls are twice as fast as the fused kernel while the score matrix is small.
    if query.is_cpu and query.shape[2] > MAX_SMALL_LANE_QUERIES and key.shape[2] <= _MAX_UNFUSED_KEYS:
        return ((query * scale) @ key.mT).add_(mask).softmax(-1) @ value
    # The fused CPU kernel takes four times as long for one query as for two.
    if query.is_cpu and query.shape[2] == 1:
        return _compute_attention(query.repeat(1, 1, 2, 1), key, value, mask, scale)[:, :, :1]
    return torch.nn.functional.scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=scale)


def compute_tree_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    tree_plan: AttentionPlan,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Implement the transformers attention interface for inputs of shape (1, heads, nodes, head_dim)."""
    key_head_count, repeats = key.shape[1], query.shape[1] // key.shape[1]
    query, key, value = (states[0].transpose(0, 1).to(value.dtype) for states in (query, key, value))
    if tree_plan.padding:
        query = query.index_select(0, tree_plan.padding[0])
    outputs = []
    for block, queries, keys, values in zip(
        tree_plan.blocks,
        torch.split(query, tree_plan.query_counts),
        tree_plan.gather_states((id(module), "key"), key),
        tree_plan.gather_states((id(module), "value"), value),
        strict=True,
    ):
        lane_count, query_count, key_count = block.distance.shape
        # Treat query heads that share a key head as extra queries, so that keys are never repeated.
        grouped_queries = (
            queries.view(lane_count, query_count, key_head_count, repeats, -1).transpose(1, 2).flatten(2, 3)
        )
        output = _compute_attention(
            grouped_queries,
            keys.view(lane_count, key_count, key_head_count, -1).transpose(1, 2),
            values.view(lane_count, key_count, key_head_count, -1).transpose(1, 2),
            block.get_mask(sliding_window, repeats, value.dtype),
            scaling or query.shape[-1] ** -0.5,
        )
        ungrouped_output = output.reshape(lane_count, key_head_count, query_count, repeats, -1).transpose(
            1, 2
        )
        outputs.append(ungrouped_output.reshape(lane_count * query_count, key_head_count * repeats, -1))
    output = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
    return (output.index_select(0, tree_plan.padding[1]) if tree_plan.padding else output)[None], None


AttentionInterface.register(ATTENTION_IMPLEMENTATION, compute_tree_attention)
