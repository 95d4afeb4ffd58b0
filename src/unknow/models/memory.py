"""Estimate a network's memory use, and derive batch sizes from it for the device."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

from unknow.core.errors import UnknowError

_MIN_BATCH_TOKENS, _MAX_CPU_BATCH_TOKENS, _MAX_BATCH_TOKENS = 1024, 3072, 8192


def _get_host_memory_bytes() -> int:
    """Return the host's memory capped by the cgroup limit, which psutil ignores inside a container."""
    total_bytes = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        return min(total_bytes, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total_bytes


def get_device_memory_bytes(device: torch.device) -> int:
    """Return this process's share of a device's total memory.

    Current use is ignored, so that batch sizes are reproducible.

    Args:
        device: A CUDA device, or any other device for the host's memory divided by the local rank count.
    """
    if device.type != "cuda":
        return _get_host_memory_bytes() // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    total_bytes = torch.cuda.get_device_properties(device).total_memory
    return int(total_bytes * torch.cuda.get_per_process_memory_fraction(device))


@contextmanager
def translate_out_of_memory_error() -> Iterator[None]:
    """Convert GPU out-of-memory errors within this context to a user-facing error.

    Raises:
        UnknowError: If the block raises `torch.OutOfMemoryError`.
    """
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UnknowError(
            "The GPU ran out of memory. Batch sizes assume exclusive use: stop other GPU processes, or give "
            "the agent fewer passages or tokens."
        ) from error


@dataclass(frozen=True)
class MemoryFootprint:
    """The estimated memory use of a network on a device."""

    device: torch.device
    weight_bytes: int
    activation_bytes_per_token: int
    cache_bytes_per_token: int
    training_bytes: int = 0
    """The size of the gradients, the optimizer state and copies of the weights."""

    @classmethod
    def from_network(cls, network: Any) -> MemoryFootprint:
        """Estimate the footprint of a transformers model from its config, without training state."""
        config, item_size = network.config.get_text_config(), network.dtype.itemsize
        layer_count = config.num_hidden_layers
        if getattr(config, "is_heterogeneous", False):
            config = config.per_layer_config[layer_count - 1]
        hidden_size = config.hidden_size
        head_count = getattr(config, "num_attention_heads", 1)
        head_dim = getattr(config, "head_dim", None) or hidden_size // head_count
        intermediate_size = getattr(config, "intermediate_size", None) or 4 * hidden_size
        intermediate_size = (
            max(intermediate_size) if isinstance(intermediate_size, list | tuple) else intermediate_size
        )
        key_value_size = 2 * head_dim * (getattr(config, "num_key_value_heads", None) or head_count)
        # On a CPU the attention weights of up to 1,024 keys are kept as well.
        attention_score_count = 1024 * head_count * (network.device.type == "cpu")
        activations_per_layer = (
            8 * hidden_size
            + 4 * intermediate_size
            + 5 * head_count * head_dim
            + 6 * key_value_size
            + attention_score_count
        )
        weight_bytes = sum(parameter.nbytes for parameter in network.parameters())
        return cls(
            network.device,
            weight_bytes,
            layer_count * activations_per_layer * item_size,
            layer_count * key_value_size * item_size,
        )

    @property
    def available_bytes(self) -> int:
        """The memory for activations or the KV cache, after a reserve for temporaries and the allocator."""
        return int(0.6 * (get_device_memory_bytes(self.device) - self.weight_bytes - self.training_bytes))

    @property
    def max_activation_tokens(self) -> int:
        """The maximum number of tokens whose activations fit. Longer passes use activation checkpointing."""
        return self.available_bytes // self.activation_bytes_per_token

    @property
    def batch_tokens(self) -> int:
        """The token budget of a forward pass. Larger passes recompute fewer prefixes and use a GPU better."""
        max_tokens = _MAX_CPU_BATCH_TOKENS if self.device.type == "cpu" else _MAX_BATCH_TOKENS
        return min(max_tokens, max(_MIN_BATCH_TOKENS, self.max_activation_tokens))

    @property
    def cache_tokens(self) -> int:
        """The token capacity of the KV cache.

        A CPU gets a quarter of `available_bytes`, because host memory is shared and a growing cache fragments
        the heap.
        """
        return self.available_bytes // (4 if self.device.type == "cpu" else 1) // self.cache_bytes_per_token
