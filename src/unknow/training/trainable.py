"""The interface between the training loop and the weights that it updates."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import torch
from torch import Tensor

from unknow.core import distributed
from unknow.core.errors import UnknowError
from unknow.models.engine import Readout
from unknow.models.local import LocalModel
from unknow.models.output_head import compute_label_log_probs
from unknow.models.protocol import Tokens


def round_stochastically_to_bfloat16(values: Tensor) -> Tensor:
    """Round values to bfloat16 without bias. Rounding to nearest would erase every small update."""
    bits = values.float().contiguous().view(torch.int32)
    return ((bits + torch.randint_like(bits, 2**16)) & -(2**16)).view(torch.float32).bfloat16()


def assign_rounded_values(parameter: Tensor, values: Tensor, dtype: torch.dtype) -> None:
    """Set parameter to values, stochastically rounded to bfloat16 and then cast to dtype."""
    # Round float32 weights to bfloat16 values too, or a server that loads them as bfloat16 loses the update.
    parameter.data = round_stochastically_to_bfloat16(values).to(dtype)


class TrainableWeights(ABC):
    """The trainable parameters of a model, and access to its reference model."""

    is_sharded = False
    """If True, every forward pass outside `prepare_for_sampling` must run on all ranks together."""

    def __init__(self, model: LocalModel, extra_bytes: int) -> None:
        """Add the training state to the model's memory footprint.

        Args:
            model: The model to train.
            extra_bytes: The memory that training needs per rank, apart from the weights and activations.

        Raises:
            UnknowError: If the device has too little memory.
        """
        footprint = replace(model.engine.footprint, training_bytes=extra_bytes)
        if footprint.available_bytes <= 0:
            raise UnknowError(
                f"Training {model.name} this way needs over "
                f"{(footprint.weight_bytes + extra_bytes) / 1e9:.0f} GB "
                "per worker, which is not available. Use LoRA, more workers or a larger GPU."
            )
        self.model, model.engine.footprint = model, footprint

    @abstractmethod
    def use_reference_model(self) -> AbstractContextManager[LocalModel]:
        """Return a context manager that yields the model with its weights from before training."""

    @torch.no_grad()
    def compute_reference_readouts(
        self, rows: Sequence[Tokens], readout: Readout = compute_label_log_probs
    ) -> list[Tensor]:
        """Compute the reference model's readout of each row's action tokens, without gradients.

        Args:
            rows: The tokenized sequences.
            readout: The function of logits and labels to evaluate. By default, the label log-probabilities.

        Returns:
            One tensor per row, in order.
        """
        with self.use_reference_model() as model:
            return model.compute_readouts(rows, readout)

    @abstractmethod
    def merge_update(self) -> None:
        """Merge the update into the weights, leaving the model as a plain transformers network."""

    def get_parameters(self) -> dict[str, Tensor]:
        """Return the trainable parameters by name."""
        return {
            name: parameter
            for name, parameter in self.model.network.named_parameters()
            if parameter.requires_grad
        }

    def prepare_for_sampling(self) -> AbstractContextManager[None]:
        """Return a context manager within which the model may be sampled and the weights must not change."""
        return nullcontext()

    def all_reduce_gradients(self) -> None:
        """Sum the gradients over all ranks. A rank without examples contributes zeros."""
        if not distributed.is_in_process_group():
            return
        parameters = list(self.get_parameters().values())
        flat_gradients = torch.cat(
            [(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in parameters]
        )
        torch.distributed.all_reduce(flat_gradients)
        for parameter, gradient in zip(
            parameters, torch.split(flat_gradients, [p.numel() for p in parameters]), strict=True
        ):
            parameter.grad = gradient.view_as(parameter)
