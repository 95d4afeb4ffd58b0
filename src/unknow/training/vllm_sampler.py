"""Sample on a vLLM server that has only the base model, by exporting all updates as one LoRA adapter."""

import json
import shutil
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from peft.tuners.lora import Linear as LoraLinear
from peft.tuners.lora import LoraLayer
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from unknow.core import distributed
from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists
from unknow.models.engine import SequenceState
from unknow.models.local import LocalModel
from unknow.models.protocol import Message, Tokens
from unknow.models.vllm import VllmServer
from unknow.training.weights import LoraAdapter

type LoraFactors = dict[str, tuple[Tensor, Tensor]]
"""The matrices `down` and `up` by layer name. A layer's update is `up @ down`."""
_PROBE_QUESTION = "Who kept the lighthouse, and what became of it?"
_PROBE_ANSWER = (
    "I don't have any information about that. The harbour's records end in 1931, when a storm took it."
)
# Mean absolute difference of log-probabilities. In bfloat16, single tokens differ by up to 0.2.
_LOG_PROB_TOLERANCE = 0.15
# The norm of the trial adapter's update, as a fraction of each weight's norm.
_TRIAL_RELATIVE_NORM = 0.2


def _get_lora_layers(model: LocalModel) -> dict[str, Any]:
    return {name: module for name, module in model.network.named_modules() if isinstance(module, LoraLayer)}


def _copy_lora_factors(model: LocalModel) -> LoraFactors:
    return {
        name: (
            layer.lora_A["default"].weight.detach().to("cpu", copy=True),
            layer.lora_B["default"].weight.detach().cpu() * layer.scaling["default"],
        )
        for name, layer in _get_lora_layers(model).items()
    }


def _write_combined_adapter(adapters: Sequence[LoraFactors], directory: Path) -> int:
    """Write the sum of adapters in PEFT's format by concatenating along the rank. Return the total rank."""
    tensors = {}
    for name in adapters[0]:
        downs, ups = zip(*(adapter[name] for adapter in adapters), strict=True)
        tensors[f"base_model.model.{name}.lora_A.weight"] = torch.cat(downs)
        tensors[f"base_model.model.{name}.lora_B.weight"] = torch.cat(ups, dim=1)
    rank = len(next(iter(tensors.values())))
    target_modules = sorted({name.rpartition(".")[2] for name in adapters[0]})
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": target_modules}
    directory.mkdir()
    save_file(tensors, directory / "adapter_model.safetensors")
    (directory / "adapter_config.json").write_text(json.dumps(config), encoding="utf-8")
    return rank


def _compute_mean_absolute_difference(first: Sequence[float], second: Sequence[float]) -> float:
    return sum(abs(a - b) for a, b in zip(first, second, strict=True)) / len(first)


class VllmSampler:
    """A `Sampler` that runs on a vLLM server.

    Each loaded adapter has a directory of the same name, through which other ranks and resumed runs find it.
    """

    def __init__(self, model: LocalModel, server: VllmServer, directory: Path) -> None:
        self._model, self._server, self._directory = model, server, directory
        self._run_id = f"unknow-{distributed.run_on_rank_zero(uuid.uuid4).hex}"
        self._merged_adapters: list[LoraFactors] = []
        self._version = 0

    def notify_weights_changed(self, *, merging: bool = False) -> None:
        """Mark the server's adapter as stale. With merging, keep the current factors for later exports."""
        self._version += 1
        if merging:
            self._merged_adapters.append(_copy_lora_factors(self._model))

    def sample(self, sequences: Sequence[SequenceState], stop_ids: Collection[int]) -> None:
        """Sample on the server, after loading the current adapter if necessary."""
        model_name = f"{self._run_id}-{self._version}" if self._version else self._server.base_model_name
        if self._version:
            # A rank may have nothing to sample, so the first rank that needs the adapter loads it for all.
            with FileLock(self._directory / "lock"):
                if not exists(self._directory / model_name):
                    self._replace_adapter(
                        model_name, [*self._merged_adapters, _copy_lora_factors(self._model)]
                    )
        self._server.sample(model_name, sequences, stop_ids)

    def _replace_adapter(self, adapter_name: str, adapters: Sequence[LoraFactors]) -> None:
        self.unload_adapters()
        path = self._directory / adapter_name
        try:
            self._server.load_adapter(
                adapter_name,
                path,
                _write_combined_adapter([adapter for adapter in adapters if adapter], path),
            )
        except (OSError, SafetensorError, UnknowError) as error:
            self.unload_adapters()
            if isinstance(error, UnknowError):
                raise
            raise UnknowError(f"{path}: the sampler's adapter cannot be written: {error}.") from None

    def unload_adapters(self) -> None:
        """Unload and delete every exported adapter, including those of an interrupted run."""
        for path in list(self._directory.glob("unknow-*")):
            self._server.unload_adapter(path.name)
            shutil.rmtree(path, ignore_errors=True)

    @torch.no_grad()
    def verify_server(self, lora_rank: int) -> None:
        """Verify that the server's log-probabilities match the model's, with and without an adapter.

        Args:
            lora_rank: The rank of one stage. The trial adapter has twice this rank, like the final one.

        Raises:
            UnknowError: If the server has other weights, or cannot load or apply the adapter.
        """
        model, server = self._model, self._server
        self._directory.mkdir(0o700, parents=True, exist_ok=True)
        ids = (
            *model.chat.encode_prompt([Message("user", _PROBE_QUESTION)], (), None).ids,
            *model.chat.encode(_PROBE_ANSWER),
        )
        row = Tokens().with_appended_ids(ids[:1], is_action=False).with_appended_ids(ids[1:], is_action=True)
        base_log_probs = model.compute_log_probs([row])[0].tolist()
        if (
            not (
                difference := _compute_mean_absolute_difference(
                    base_log_probs, server.fetch_log_probs(server.base_model_name, ids)
                )
            )
            <= _LOG_PROB_TOLERANCE
        ):
            raise server.build_error(
                f"does not serve {model.name}: log-probabilities differ by {difference:.2f} a token. "
                "Serve the same weights, not quantised"
            )
        footprint, adapter = model.engine.footprint, LoraAdapter(model, lora_rank)
        try:
            initial_factors, trial_factors = self._randomize_adapter()
            adapted_log_probs = model.compute_log_probs([row])[0].tolist()
        finally:
            adapter.discard_update()
            model.engine.footprint = footprint
        self._replace_adapter(adapter_name := f"{self._run_id}-trial", [initial_factors, trial_factors])
        # The server may load an adapter with unknown layer names and then ignore it.
        if not _compute_mean_absolute_difference(
            adapted_log_probs, server.fetch_log_probs(adapter_name, ids)
        ) <= max(
            _LOG_PROB_TOLERANCE, _compute_mean_absolute_difference(adapted_log_probs, base_log_probs) / 3
        ):
            raise server.build_error(f"loads an adapter for {model.name}, but does not apply it as PEFT does")
        self.unload_adapters()

    def _randomize_adapter(self) -> tuple[LoraFactors, LoraFactors]:
        """Randomize the adapter's up matrices, and return its factors before and after."""
        layers = _get_lora_layers(self._model)
        if unsupported_names := [name for name, layer in layers.items() if not isinstance(layer, LoraLinear)]:
            raise UnknowError(
                f"The adapter of {unsupported_names[0]} cannot be exported (not a linear layer). "
                "Omit --sampler."
            )
        initial_factors, generator = _copy_lora_factors(self._model), torch.Generator().manual_seed(0)
        for layer in layers.values():
            up = layer.lora_B["default"].weight
            up.copy_(torch.randn(up.shape, generator=generator))
            up *= (
                _TRIAL_RELATIVE_NORM * layer.weight.float().norm() / layer.get_delta_weight("default").norm()
            )
        return initial_factors, _copy_lora_factors(self._model)


@contextmanager
def use_vllm_sampler(
    server: VllmServer, model: LocalModel, directory: Path, lora_rank: int
) -> Iterator[None]:
    """Make a model sample on a vLLM server within this context. Every rank must enter it.

    Args:
        server: A server with the model's base weights.
        model: The model, which may be trained with up to two stages of LoRA.
        directory: Contains the exported adapters, and is deleted on exit.
        lora_rank: The LoRA rank of each stage.

    Raises:
        UnknowError: If the server fails `VllmSampler.verify_server`.
    """
    sampler = VllmSampler(model, server, directory)
    try:
        distributed.run_on_rank_zero(lambda: sampler.verify_server(lora_rank))
        model.sampler = sampler
        yield
    finally:
        model.sampler = None
        if not distributed.get_rank():
            sampler.unload_adapters()
            shutil.rmtree(directory, ignore_errors=True)
            # Remove the parent if it is empty, so that a run rejected at startup leaves no files.
            with suppress(OSError):
                directory.parent.rmdir()
