"""Full fine-tuning with the weights, gradients, optimizer state and reference model sharded by FSDP2."""

import copy
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard

from unknow.core import distributed
from unknow.core.errors import UnknowError
from unknow.models.local import LocalModel
from unknow.models.patches import get_decoder_blocks
from unknow.training.trainable import TrainableWeights, assign_rounded_values


def _create_sharded_copy(network: Any, device: torch.device, *, is_trainable: bool) -> Any:
    """Copy and shard network one block at a time, so that no rank holds all of it in float32."""
    mesh = init_device_mesh(device.type, (distributed.get_world_size(),))
    policy = MixedPrecisionPolicy(network.dtype, reduce_dtype=torch.float32, cast_forward_inputs=False)
    network = copy.deepcopy(network).requires_grad_(is_trainable)
    for module in (*get_decoder_blocks(network), network):
        for parameter in module.parameters() if is_trainable else ():
            if parameter.dtype != torch.float32:
                parameter.data = parameter.data.float()
        unit: Any = fully_shard(module, mesh=mesh, mp_policy=policy, reshard_after_forward=True)
        # Example weights are already normalized over the whole batch, so sum the gradients instead of
        # averaging.
        unit.set_gradient_divide_factor(1)
        unit.set_force_sum_reduction_for_comms(True)
    return network


class ShardedWeights(TrainableWeights):
    """All weights of a model and a frozen reference copy, sharded over the ranks."""

    is_sharded = True

    def __init__(self, model: LocalModel) -> None:
        if not model.engine.shares_prefixes:
            raise UnknowError(f"The layers of {model.name} cannot be sharded. Use LoRA, or one worker.")
        parameter_count, footprint = model.network.num_parameters(), model.engine.footprint
        super().__init__(model, parameter_count * 18 // distributed.get_world_size())
        # Free the previous stage's shards, which reference cycles keep alive.
        gc.collect()
        self._unsharded_network, self._device = model.network.cpu(), footprint.device
        self._reference_model = copy.copy(model)
        self._reference_model.engine = copy.copy(model.engine)
        self._reference_model.engine.network = _create_sharded_copy(
            self._unsharded_network, self._device, is_trainable=False
        )
        model.engine.network = _create_sharded_copy(self._unsharded_network, self._device, is_trainable=True)

    @contextmanager
    def use_reference_model(self) -> Iterator[LocalModel]:
        """Yield the frozen, sharded copy."""
        yield self._reference_model

    def all_reduce_gradients(self) -> None:
        """Do nothing, because FSDP reduces the gradients in each backward pass."""

    @contextmanager
    def prepare_for_sampling(self) -> Iterator[None]:
        """Unshard the weights, because the ranks' episodes need different numbers of forward passes."""
        units = [module for module in self.model.network.modules() if isinstance(module, FSDPModule)]
        for unit in units:
            unit.set_reshard_after_forward(False, recurse=False)
            unit.unshard()
        try:
            yield
        finally:
            for unit in units:
                unit.set_reshard_after_forward(True, recurse=False)
                unit.reshard()

    @torch.no_grad()
    def merge_update(self) -> None:
        """Gather the trained shards into the unsharded network."""
        sharded_network, self.model.engine.network = (
            self.model.network,
            self._unsharded_network.to(self._device),
        )
        for parameter, shard in zip(
            self._unsharded_network.parameters(), sharded_network.parameters(), strict=True
        ):
            assign_rounded_values(parameter, shard.full_tensor(), parameter.dtype)
