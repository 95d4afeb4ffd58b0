"""Run decode steps as CUDA graphs, since launching each kernel from Python leaves a GPU mostly idle."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unknow.models.attention import AttentionPlan, KeyValueCache, build_decode_step_plan
from unknow.models.prefix_tree import Slots

_KEY_HEADROOM = 256
_SMALL_BATCH_ROWS = 16


def supports_cuda_graphs(network: Any) -> bool:
    """Return whether a decode step can be captured. Experts and dynamic RoPE need host-side control flow."""
    return network.device.type == "cuda" and not any(
        "expert" in name or "dynamic" in str(getattr(module, "rope_type", ""))
        for name, module in network.named_modules()
    )


class DecodeGraph:
    """A captured decode step of fixed shape.

    Padding rows repeat the last sequence, and padding keys are masked.
    """

    def __init__(
        self,
        forward: Callable[[Tensor, Tensor, AttentionPlan], Tensor],
        kv_cache: KeyValueCache,
        paths: Sequence[Slots],
    ) -> None:
        self._forward, self._kv_cache, self._capacity = forward, kv_cache, kv_cache.capacity
        self._row_count = -(-len(paths) // 8) * 8
        self._key_count = (max(map(len, paths)) + _KEY_HEADROOM) // 64 * 64
        self._graph: torch.cuda.CUDAGraph | None = None

    def is_reusable_for(self, paths: Sequence[Slots]) -> bool:
        """Return whether paths fit the graph's shape without excess padding, in an unresized cache."""
        return (
            self._kv_cache.capacity == self._capacity
            and max(map(len, paths)) <= self._key_count
            and len(paths) <= self._row_count <= max(_SMALL_BATCH_ROWS, 3 * len(paths))
        )

    def _capture_graph(self, inputs: Tensor) -> torch.cuda.CUDAGraph:
        self._inputs, graph, stream = inputs, torch.cuda.CUDAGraph(), _get_capture_stream(inputs.device)
        stream.wait_stream(torch.cuda.current_stream())
        # Not `torch.cuda.graph`, which empties the allocator's cache each time.
        with torch.cuda.stream(stream):
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                tokens, positions = inputs[:, 0], inputs[:, 1]
                self._logits = self._forward(
                    tokens, positions, build_decode_step_plan(inputs[:, 2:], positions, self._kv_cache)
                )
            finally:
                graph.capture_end()
        torch.cuda.current_stream().wait_stream(stream)
        return graph

    def __call__(self, tokens: Sequence[int], paths: Sequence[Slots], device: torch.device) -> Tensor:
        """Return the next-token logits of each path. Its last slot belongs to its entry in tokens."""
        inputs = np.zeros((self._row_count, 2 + self._key_count), dtype=np.int64)
        for row, token, path in zip(inputs, tokens, paths, strict=False):
            row[:2], row[2 : 2 + len(path)] = (token, len(path) - 1), path
        inputs[len(paths) :] = inputs[len(paths) - 1]
        if self._graph is None:
            self._graph = self._capture_graph(torch.from_numpy(inputs).to(device))
        else:
            self._inputs.copy_(torch.from_numpy(inputs))
        self._graph.replay()
        return self._logits[: len(paths)]


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Return the device's single capture stream, because cuBLAS allocates a workspace for every stream."""
    stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    with torch.cuda.stream(stream):
        warmup_matrix = torch.ones((8, 8), device=device)
        torch.addmm(warmup_matrix[0], warmup_matrix, warmup_matrix)
    return stream
