"""AdamW with a state that is saved by parameter name, for sharded and unsharded weights."""

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor


def _get_local_shard(tensor: Tensor) -> Tensor:
    return tensor.detach().to_local() if isinstance(tensor, DTensor) else tensor.detach()  # type: ignore[attr-defined]


class Optimizer:
    """AdamW without weight decay, with the gradient norm clipped to 1."""

    def __init__(self, parameters: dict[str, Tensor]) -> None:
        self._parameters = parameters
        self._adam = torch.optim.AdamW(parameters.values(), betas=(0.9, 0.98), weight_decay=0, fused=True)

    def step(self, learning_rate: float) -> bool:
        """Update the weights and clear the gradients, or return False if the gradient is not finite."""
        if not torch.nn.utils.clip_grad_norm_(self._parameters.values(), 1.0).isfinite():
            return False
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        self._adam.zero_grad()
        return True

    def get_state_tensors(self, *, with_moments: bool) -> dict[str, Tensor]:
        """Return this rank's weights, and AdamW's state if with_moments, under keys such as "NAME/weight"."""
        tensors: dict[str, Tensor] = {}
        for name, parameter in self._parameters.items():
            moments = self._adam.state.get(parameter, {}) if with_moments else {}
            tensors |= {
                f"{name}/{state_name}": _get_local_shard(tensor)
                for state_name, tensor in {"weight": parameter, **moments}.items()
            }
        return tensors

    def restore_state_tensor(self, key: str, tensor: Tensor) -> None:
        """Restore one entry of `get_state_tensors`."""
        name, _, state_name = key.rpartition("/")
        target = parameter = self._parameters[name]
        if state_name != "weight":
            target = (
                tensor.to(parameter.device, copy=True)
                if state_name == "step"
                else torch.zeros_like(parameter)
            )
            self._adam.state[parameter][state_name] = target
        _get_local_shard(target).copy_(tensor)
