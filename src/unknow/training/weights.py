"""The weights that a training run updates: a LoRA adapter, or all weights."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import Linear as LoraLinear
from peft.tuners.lora import ParamWrapper
from torch import Tensor

from unknow.core import distributed
from unknow.models.hardware import trim_heap
from unknow.models.local import LocalModel
from unknow.models.packing import LOW_RANK_FACTORS_ATTRIBUTE
from unknow.models.patches import patch_forwards
from unknow.training.trainable import TrainableWeights, assign_rounded_values
lazy from unknow.training.sharded import ShardedWeights


def _compute_fused_lora_forward(base: Any, down: Any, up: Any, scale: float, states: Tensor) -> Any:
    """Compute a LoRA layer in three matmuls. PEFT's forward makes three more passes over the output."""
    flat_states = states.flatten(0, -2)
    result = base.forward(flat_states)
    result.addmm_(down.forward(flat_states), up.weight.to(result.dtype).T, alpha=scale)
    return result.unflatten(0, states.shape[:-1])


def _install_fused_lora_forward(layer: Any) -> None:
    base, scale = layer.base_layer, layer.scaling["default"]
    down, up = layer.lora_A["default"], layer.lora_B["default"]
    layer.forward = partial(_compute_fused_lora_forward, base, down, up, scale)
    setattr(layer, LOW_RANK_FACTORS_ATTRIBUTE, lambda: (down.weight, scale * up.weight))


class LoraAdapter(TrainableWeights):
    """LoRA on every linear layer. With the adapter disabled, the model is its own reference model."""

    def __init__(self, model: LocalModel, rank: int) -> None:
        # Mamba's fused kernels read the weight of `out_proj` directly, so PEFT refuses to adapt it.
        is_recurrent = any(isinstance(layer, torch.nn.Conv1d) for layer in model.network.modules())
        config = LoraConfig(
            r=rank,
            lora_alpha=2 * rank,
            target_modules="all-linear",
            exclude_modules=["out_proj"] if is_recurrent else None,
        )
        self._peft_model = get_peft_model(model.network, config).eval()
        self._layers: list[Any] = [
            module for module in model.network.modules() if isinstance(module, LoraLinear | ParamWrapper)
        ]
        for layer in self._layers:
            # Autocast computes in the model's dtype, so a float32 copy of each input is unnecessary.
            layer.cast_input_dtype_enabled = False
            if isinstance(layer, LoraLinear) and type(layer.base_layer) is torch.nn.Linear:
                _install_fused_lora_forward(layer)
        super().__init__(model, 16 * model.network.num_parameters(only_trainable=True))

    @contextmanager
    def use_reference_model(self) -> Iterator[LocalModel]:
        """Yield the model with the adapter disabled."""
        with patch_forwards({layer: layer.get_base_layer().forward for layer in self._layers}):
            yield self.model

    @contextmanager
    def prepare_for_sampling(self) -> Iterator[None]:
        """Notify the model's external sampler, if any, that the adapter has changed."""
        if self.model.sampler:
            self.model.sampler.notify_weights_changed()
        yield

    def discard_update(self) -> None:
        """Remove the adapter without merging it."""
        self._peft_model.unload()

    @torch.no_grad()
    def merge_update(self) -> None:
        """Merge the adapter into the base weights with stochastic rounding, and remove it."""
        if self.model.sampler:
            self.model.sampler.notify_weights_changed(merging=True)
        for layer in self._layers:
            # The experts and the router of a mixture of experts are parameters, not linear layers.
            weight = getattr(layer.get_base_layer(), getattr(layer, "parameter_name", "weight"))
            assign_rounded_values(weight, weight.float() + layer.get_delta_weight("default"), weight.dtype)
        self._peft_model.unload()


class FullWeights(TrainableWeights):
    """All weights, trained in float32, with a frozen copy as the reference model."""

    def __init__(self, model: LocalModel) -> None:
        # Bytes per parameter: float32 weight, gradient and two moments, and the cast saved for the backward
        # pass.
        super().__init__(model, 18 * model.network.num_parameters())
        self._reference_model = LocalModel(copy.deepcopy(model.network), model.chat.tokenizer, model.name)
        model.network.float().requires_grad_(True)

    @contextmanager
    def use_reference_model(self) -> Iterator[LocalModel]:
        """Yield the frozen copy."""
        yield self._reference_model

    def merge_update(self) -> None:
        """Freeze the weights and round them stochastically to the model's compute dtype."""
        for parameter in self.model.network.requires_grad_(False).parameters():
            assign_rounded_values(parameter, parameter.data, self.model.compute_dtype)


def _create_full_weights(model: LocalModel) -> TrainableWeights:
    if not distributed.is_in_process_group():
        return FullWeights(model)
    return ShardedWeights(model)


@contextmanager
def make_trainable(model: LocalModel, *, lora_rank: int | None, seed: int) -> Iterator[TrainableWeights]:
    """Make a model trainable, and merge the update if the context exits without an exception.

    Args:
        model: The model, which is modified in place.
        lora_rank: The rank of the LoRA adapter, or None to train all weights.
        seed: The seed for the adapter's initialization and for stochastic rounding.

    Yields:
        The trainable weights.

    Raises:
        UnknowError: If the training state does not fit the device, or the model cannot be sharded.
    """
    torch.manual_seed(seed)
    footprint = model.engine.footprint
    weights = _create_full_weights(model) if lora_rank is None else LoraAdapter(model, lora_rank)
    yield weights
    # Reseed, so that stochastic rounding is identical on every rank and in a resumed run.
    torch.manual_seed(seed)
    trim_heap()
    weights.merge_update()
    model.engine.footprint = footprint


@contextmanager
def attach_temporary_adapter(model: LocalModel, *, lora_rank: int, seed: int) -> Iterator[LoraAdapter]:
    """Attach a LoRA adapter that is discarded on exit, leaving the model unchanged.

    Args:
        model: The model to adapt.
        lora_rank: The rank of the adapter.
        seed: The seed for the adapter's initialization.

    Yields:
        The adapter.
    """
    torch.manual_seed(seed)
    footprint = model.engine.footprint
    weights = LoraAdapter(model, lora_rank)
    try:
        yield weights
    finally:
        weights.discard_update()
        model.engine.footprint = footprint
