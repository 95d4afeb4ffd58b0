"""Prepack weights for bfloat16 sampling on a CPU, where many small matmuls dominate a decode step.

oneDNN would otherwise reorder each weight for every token. Projections of the same input are fused into one
matmul, and a low-rank update becomes extra columns of it. The update is not merged, so rounding does not
erase it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from unknow.models.patches import patch_forwards

LOW_RANK_FACTORS_ATTRIBUTE = "low_rank_factors"
"""The attribute of an `nn.Linear` adapter layer that contains a function returning its down and up matrices.
"""
_FUSIBLE_PROJECTIONS = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))
_TYPICAL_BATCH_SIZE = 16


def can_pack_weights(network: Any) -> bool:
    """Return whether the network is in bfloat16 on a CPU for which oneDNN has a bfloat16 matmul."""
    if network.device.type != "cpu" or network.dtype != torch.bfloat16 or not torch._C._has_mkldnn:
        return False
    # oneDNN has no bfloat16 product on a CPU with AVX2 alone.
    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _build_packed_linear(weight: Tensor, bias: Tensor | None = None) -> Callable[[Tensor], Tensor]:
    weight = torch.ops.mkldnn._reorder_linear_weight(weight.bfloat16(), _TYPICAL_BATCH_SIZE)
    multiply = torch.ops.mkldnn._linear_pointwise.default
    return lambda states: multiply(states, weight, bias, "none", [], "")


def _get_base_layer(layer: Any) -> Any:
    return layer.base_layer if hasattr(layer, LOW_RANK_FACTORS_ATTRIBUTE) else layer


class _FusedLinear:
    """Linear layers fused into one matmul. The first layer to receive an input computes all outputs."""

    def __init__(self, layers: Sequence[nn.Module]) -> None:
        bases = [_get_base_layer(layer) for layer in layers]
        self._output_sizes = [base.out_features for base in bases]
        updates = [
            getattr(layer, LOW_RANK_FACTORS_ATTRIBUTE)()
            for layer in layers
            if hasattr(layer, LOW_RANK_FACTORS_ATTRIBUTE)
        ]
        self._down_projection = (
            _build_packed_linear(torch.cat([down for down, _ in updates])) if updates else None
        )
        width, rank = bases[0].in_features, sum(len(down) for down, _ in updates)
        weight = torch.empty((sum(self._output_sizes), width + rank), dtype=torch.bfloat16)
        for rows, base in zip(torch.split(weight, self._output_sizes), bases, strict=True):
            rows[:, :width] = base.weight
        if updates:
            weight[:, width:] = torch.block_diag(*(up for _, up in updates))  # type: ignore[no-untyped-call]
        bias = None if bases[0].bias is None else torch.cat([base.bias for base in bases]).bfloat16()
        self._fused_projection = _build_packed_linear(weight, bias)
        self._input: Tensor | None = None
        self._pending_outputs: dict[int, Tensor] = {}

    def _compute_outputs(self, states: Tensor) -> Tensor:
        states = states.bfloat16()
        return self._fused_projection(
            torch.cat([states, self._down_projection(states)], -1) if self._down_projection else states
        )

    def forward(self, layer_index: int, states: Tensor) -> Tensor:
        """Return the output of the layer at layer_index."""
        if len(self._output_sizes) == 1:
            return self._compute_outputs(states)
        if states is not self._input or layer_index not in self._pending_outputs:
            self._pending_outputs = dict(
                enumerate(self._compute_outputs(states).split_with_sizes(self._output_sizes, -1))
            )
        output = self._pending_outputs.pop(layer_index)
        self._input = states if self._pending_outputs else None
        return output


def _iter_fusible_groups(parent: nn.Module) -> Iterator[list[nn.Module]]:
    children = dict(parent.named_children())
    linear_layers = {
        name: child for name, child in children.items() if type(_get_base_layer(child)) is nn.Linear
    }
    for names in _FUSIBLE_PROJECTIONS:
        layers = [linear_layers[name] for name in names if name in linear_layers]
        if (
            len(
                {
                    (
                        hasattr(layer, LOW_RANK_FACTORS_ATTRIBUTE),
                        _get_base_layer(layer).in_features,
                        _get_base_layer(layer).bias is None,
                    )
                    for layer in layers
                }
            )
            == 1
        ):
            yield [linear_layers.pop(name) for name in names if name in linear_layers]
    for name, child in children.items():
        if name in linear_layers:
            yield [child]
        elif type(_get_base_layer(child)) is not nn.Linear:
            yield from _iter_fusible_groups(child)


@torch.no_grad()
def pack_weights(network: nn.Module) -> AbstractContextManager[None]:
    """Return a context manager within which the network's linear layers use fused, prepacked weights."""
    forwards: dict[nn.Module, Callable[[Tensor], Tensor]] = {}
    for layers in _iter_fusible_groups(network):
        fused_linear = _FusedLinear(layers)
        forwards |= {
            layer: partial(fused_linear.forward, layer_index) for layer_index, layer in enumerate(layers)
        }
    return patch_forwards(forwards)
