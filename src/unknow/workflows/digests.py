"""Digests of a run's inputs, which ensure that it is resumed only with the same inputs."""

import hashlib
import zlib
from collections.abc import Iterable

lazy import torch

lazy from unknow.models.local import LocalModel


def compute_digest(items: Iterable[object]) -> str:
    """Hash a sequence of values.

    Args:
        items: Values whose `ascii()` representations are stable across runs.

    Returns:
        The hexadecimal SHA-256 digest.
    """
    hasher = hashlib.sha256()
    for item in items:
        hasher.update(ascii(item).encode())
    return hasher.hexdigest()


def compute_model_digest(model: LocalModel) -> str:
    """Hash the config, chat template, vocabulary size and weights of a model.

    Args:
        model: A loaded model. Every parameter is read.

    Returns:
        The hexadecimal SHA-256 digest.
    """
    tokenizer, weights = model.chat.tokenizer, model.network.parameters()
    checksums = [
        zlib.crc32(weight.detach().cpu().flatten().view(torch.uint8).numpy().data) for weight in weights
    ]
    return compute_digest(
        [model.network.config.to_json_string(), tokenizer.chat_template, len(tokenizer), *checksums]
    )
