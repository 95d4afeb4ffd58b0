"""Read and patch the output of each attention head at the last token of a prompt."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from unknow.models.local import LocalModel
from unknow.models.patches import get_decoder_blocks
from unknow.models.prefix_tree import split_by_token_budget

type Prompts = Sequence[Sequence[int]]
_OUTPUT_PROJECTION_NAMES = ("o_proj", "out_proj", "c_proj", "dense")


def _iter_attention_output_projections(network: nn.Module) -> Iterator[tuple[int, nn.Module]]:
    """Yield the index and the attention output projection of each block that has attention."""
    for block_index, block in enumerate(get_decoder_blocks(network)):
        attention_modules = [
            module for module in block.modules() if type(module).__name__.endswith("Attention")
        ]
        if projections := [
            getattr(module, name)
            for module in attention_modules
            for name in _OUTPUT_PROJECTION_NAMES
            if hasattr(module, name)
        ]:
            yield block_index, projections[0]


class AttentionHeadPatcher:
    """Reads and replaces the outputs of a model's attention heads."""

    def __init__(self, model: LocalModel) -> None:
        self._model, self._projections = model, dict(_iter_attention_output_projections(model.network))
        self.layer_indices = list(self._projections)
        self.head_count: int = getattr(model.network.config.get_text_config(), "num_attention_heads", 0)

    @contextmanager
    def _hook_head_outputs(
        self, transform: Callable[[int, Tensor], Tensor], positions: Sequence[int]
    ) -> Iterator[None]:
        """Replace the head outputs at positions by transform(layer index, outputs by prompt and head)."""

        def transform_projection_input(layer: int, _: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
            states, indices = inputs[0].clone(), list(positions)
            states[0, indices] = transform(
                layer, states[0, indices].view(len(indices), self.head_count, -1)
            ).flatten(-2)
            return states

        with ExitStack() as stack:
            for layer, projection in enumerate(self._projections.values()):
                stack.enter_context(
                    projection.register_forward_pre_hook(partial(transform_projection_input, layer))
                )
            yield

    @torch.no_grad()
    def _map_batches(
        self, prompts: Prompts, compute_batch: Callable[[list[int], Callable[..., Tensor]], Tensor]
    ) -> Tensor:
        """Call compute_batch with each batch's indices and a function that runs it with a transform."""
        engine = self._model.engine
        batches = [[index] for index in range(len(prompts))]
        if engine.shares_prefixes:
            batches = split_by_token_budget(prompts, engine.footprint.batch_tokens)
        batch_outputs = []
        with self._model.use_compute_dtype():
            for batch in batches:
                forward = engine.build_last_token_forward([prompts[index] for index in batch])
                batch_outputs.append(
                    compute_batch(
                        batch,
                        lambda transform, forward=forward: forward(
                            partial(self._hook_head_outputs, transform)
                        ),
                    ).cpu()
                )
        return torch.cat(batch_outputs)[torch.tensor([*batch for batch in batches]).argsort()]

    def compute_head_outputs(self, prompts: Prompts) -> Tensor:
        """Compute each head's output at the last token of each prompt.

        Args:
            prompts: The token ids of each prompt.

        Returns:
            A CPU tensor of shape (prompts, layers, heads, head dimension).
        """

        def compute_batch(_: list[int], forward: Callable[..., Tensor]) -> Tensor:
            outputs_by_layer: dict[int, Tensor] = {}
            forward(outputs_by_layer.setdefault)
            return torch.stack(list(outputs_by_layer.values()), 1)

        return self._map_batches(prompts, compute_batch)

    def compute_patched_logits(
        self, prompts: Prompts, source_outputs: Tensor, masks: Tensor, token_ids: Sequence[int]
    ) -> Tensor:
        """Compute next-token logits with the outputs of selected heads replaced.

        Args:
            prompts: The token ids of each prompt.
            source_outputs: The replacements, shaped like the result of `compute_head_outputs`.
            masks: Booleans of shape (masks, layers, heads). Each mask selects the heads to patch in one pass.
            token_ids: The tokens whose logits to return.

        Returns:
            A CPU tensor of shape (prompts, masks, token_ids).
        """

        def compute_batch(batch: list[int], forward: Callable[..., Tensor]) -> Tensor:
            def patch_heads(mask: Tensor, layer: int, states: Tensor) -> Tensor:
                return torch.where(
                    mask[layer, :, None].to(states.device), source_outputs[batch, layer].to(states), states
                )

            return torch.stack(
                [forward(partial(patch_heads, mask))[:, list(token_ids)].float() for mask in masks], 1
            )

        return self._map_batches(prompts, compute_batch)
