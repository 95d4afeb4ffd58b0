"""Determine a model's back end without importing torch."""

from typing import TypeGuard

from unknow.models.protocol import Model
lazy from unknow.models.local import LocalModel


def is_local_model(model: Model) -> TypeGuard[LocalModel]:
    """Return whether a model runs in this process, without importing torch.

    Args:
        model: A model of any back end.

    Returns:
        True for a `LocalModel`, whose weights and log-probabilities are accessible.
    """
    return hasattr(model, "network")
