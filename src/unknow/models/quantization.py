"""Simulate low-bit weight quantization in the weights' own dtype, so that it runs on any device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

GROUP_SIZE = 32


def fake_quantize(weight: Tensor, bits: int) -> Tensor:
    """Round weight to the nearest of 2**bits levels, with a scale and offset per `GROUP_SIZE` values."""
    flat_weight = weight.float().flatten()
    groups = pad(flat_weight, (0, -len(flat_weight) % GROUP_SIZE)).view(-1, GROUP_SIZE)
    low, high = groups.aminmax(dim=1, keepdim=True)
    scale = ((high - low) / (2**bits - 1)).clamp_min(1e-12)
    quantized: Tensor = ((groups - low) / scale).round() * scale + low
    return quantized.flatten()[: len(flat_weight)].view_as(weight).to(weight.dtype)


@contextmanager
def simulate_quantization(network: Any, bits: int) -> Iterator[None]:
    """Temporarily quantize every weight matrix except the embeddings and the output head.

    Args:
        network: The transformers model. Its original weights are kept in host memory and restored on exit.
        bits: The number of bits per weight.
    """
    excluded_ids = {
        id(layer.weight) for layer in (network.get_input_embeddings(), network.get_output_embeddings())
    }
    originals = []
    try:
        with torch.no_grad():
            for weight in network.parameters():
                if weight.ndim > 1 and id(weight) not in excluded_ids:
                    originals.append((weight, weight.to("cpu", copy=True)))
                    weight.copy_(fake_quantize(weight, bits))
        yield
    finally:
        with torch.no_grad():
            for weight, original in originals:
                weight.copy_(original)
