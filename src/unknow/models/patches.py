"""Temporarily replace the forward functions of a network's modules."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from torch import nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer


@contextmanager
def patch_forwards(forwards: Mapping[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    """Replace the `forward` method of modules within this context. Patches can be nested.

    Args:
        forwards: The replacement for each module. It is called without a `self` argument.
    """
    previous_forwards = {module: vars(module)["forward"] for module in forwards if "forward" in vars(module)}
    for module, forward in forwards.items():
        module.forward = forward
    try:
        yield
    finally:
        for module in forwards:
            del module.forward
            if module in previous_forwards:
                module.forward = previous_forwards[module]


def get_decoder_blocks(network: nn.Module) -> list[nn.Module]:
    """Return the transformer blocks of a model.

    Args:
        network: A Transformers model.

    Returns:
        Its `GradientCheckpointingLayer` modules, from input to output.
    """
    return [module for module in network.modules() if isinstance(module, GradientCheckpointingLayer)]


def checkpoint_activations(network: nn.Module) -> AbstractContextManager[None]:
    """Return a context manager that checkpoints each block's activations.

    The transformers option is not used, because it needs training mode, which enables dropout.
    """
    return patch_forwards(
        {
            block: partial(checkpoint, block.forward, use_reentrant=False)
            for block in get_decoder_blocks(network)
        }
    )
