"""Sample and score token ids, over a prefix tree or row by row for models that do not support one."""

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unknow.models import attention, output_head, patches
from unknow.models.cuda_graphs import DecodeGraph, supports_cuda_graphs
from unknow.models.memory import MemoryFootprint
from unknow.models.packing import can_pack_weights, pack_weights
from unknow.models.prefix_tree import ForwardBatch, PrefixTree, Slots, split_by_token_budget
from unknow.models.protocol import Tokens

type LogitsFunction = Callable[[Sequence[int]], Tensor]
Readout = output_head.LogitReadout | int
"""A function of each token's logits and label, or the index of a block whose hidden states to return."""
type ForwardContext = Callable[[Sequence[int]], AbstractContextManager[object]]
"""Takes the index of each prompt's last token, and returns a context that is active during the pass."""


@dataclass(eq=False)
class SequenceState:
    """A sequence being sampled. It has its own random generator, so its tokens do not depend on its batch."""

    prompt: tuple[int, ...]
    temperature: float
    max_tokens: int
    seed: int

    def __post_init__(self) -> None:
        self.generated_ids: list[int] = []
        self.rng = np.random.default_rng(self.seed)

    def is_unfinished(self, stop_ids: Collection[int]) -> bool:
        """Return whether the sequence has reached neither `max_tokens` nor a stop token.

        Args:
            stop_ids: The IDs of the tokens that end a sequence.
        """
        return len(self.generated_ids) < self.max_tokens and not (
            self.generated_ids and self.generated_ids[-1] in stop_ids
        )


type SequencePaths = dict[SequenceState, Slots]


def sample_next_tokens(logits: Tensor, sequences: Sequence[SequenceState]) -> list[int]:
    """Sample one token per sequence from its row of logits, greedily at temperature 0."""
    logits = logits.float()
    stochastic_rows = [row for row, sequence in enumerate(sequences) if sequence.temperature > 0]
    tokens = (
        logits.argmax(-1)
        if len(stochastic_rows) < len(sequences)
        else logits.new_empty(len(sequences), dtype=torch.long)
    )
    if stochastic_rows:
        temperature = logits.new_tensor([[sequences[row].temperature] for row in stochastic_rows])
        cumulative = (logits[stochastic_rows] / temperature).softmax(-1).cumsum(-1)
        uniform = logits.new_tensor([[sequences[row].rng.random()] for row in stochastic_rows])
        tokens[stochastic_rows] = torch.searchsorted(cumulative, uniform * cumulative[:, -1:])[:, 0]
    return tokens.tolist()


def _get_action_positions(row: Tokens) -> list[int]:
    return [position for position, is_action in enumerate(row.is_action) if is_action]


def _split_into_batches(sequences: Sequence[SequenceState], token_budget: int) -> list[list[SequenceState]]:
    batches = split_by_token_budget(
        [(*sequence.prompt, *sequence.generated_ids) for sequence in sequences], token_budget
    )
    return [[sequences[index] for index in batch] for batch in batches]


class _Engine:
    """The scoring code shared by both engines."""

    def __init__(self, network: Any) -> None:
        self.network = network
        self.footprint = MemoryFootprint.from_network(network)
        self._has_plain_head = False

    def _compute_hidden_states(self, forward: Callable[[], Tensor], block_index: int) -> Tensor:
        """Return the output of one block. Later blocks are patched to skip their computation."""
        outputs: list[Any] = []
        block, *later_blocks = patches.get_decoder_blocks(self.network)[block_index:]
        with (
            block.register_forward_hook(lambda _module, _inputs, output: outputs.append(output)),
            patches.patch_forwards(dict.fromkeys(later_blocks, lambda *_, **__: outputs[0])),
        ):
            forward()
        states: Tensor = outputs[0][0] if isinstance(outputs[0], tuple) else outputs[0]
        return states[0].float()

    def _apply_readout(
        self,
        compute_logits: LogitsFunction,
        token_count: int,
        indices: Sequence[int],
        tokens: Sequence[int],
        readout: Readout,
    ) -> Tensor:
        """Return the readout of each token at the index that predicts it, in a pass of token_count tokens."""
        labels, forward = torch.tensor(tokens, device=self.network.device), partial(compute_logits, indices)
        needs_checkpointing = torch.is_grad_enabled() and token_count > self.footprint.max_activation_tokens
        with patches.checkpoint_activations(self.network) if needs_checkpointing else nullcontext():
            if isinstance(readout, int):
                return self._compute_hidden_states(partial(compute_logits, [0]), readout)[list(indices)]
            if self._has_plain_head:
                return output_head.compute_chunked_readout(self.network, forward, labels, readout)
            return readout(forward(), labels)


class TreeEngine(_Engine):
    """Runs a network over a prefix tree, computing each shared prefix once."""

    shares_prefixes = True

    def __init__(self, network: Any) -> None:
        network.set_attn_implementation(attention.ATTENTION_IMPLEMENTATION)
        super().__init__(network)
        self.uses_cuda_graphs = supports_cuda_graphs(network)
        self._can_pack_weights = can_pack_weights(network)
        self._has_plain_head = output_head.has_plain_linear_head(
            network, lambda: self._compute_logits(PrefixTree().insert_sequences([[0]]), [0], None)
        )
        self._clear_cache()

    def _clear_cache(self) -> None:
        self._tree = PrefixTree()
        self._kv_cache = attention.KeyValueCache()
        self._decode_graph: DecodeGraph | None = None

    @contextmanager
    def open_session(self) -> Iterator[None]:
        """Keep the KV cache and packed weights between calls. The weights must not change meanwhile."""
        with ExitStack() as stack:
            stack.callback(self._clear_cache)
            if self._can_pack_weights and self.footprint.available_bytes > 2 * self.footprint.weight_bytes:
                stack.enter_context(pack_weights(self.network))
            yield

    def _run_network(
        self,
        tokens: Tensor,
        positions: Tensor,
        plan: attention.AttentionPlan,
        logits_to_keep: Tensor | int = 0,
    ) -> Tensor:
        inputs = {
            "input_ids": tokens[None],
            "position_ids": positions[None],
            "logits_to_keep": logits_to_keep,
        }
        logits: Tensor = self.network(**inputs, use_cache=False, tree_plan=plan).logits
        return logits[0]

    def _compute_logits(
        self, forward_batch: ForwardBatch, indices: Sequence[int], kv_cache: attention.KeyValueCache | None
    ) -> Tensor:
        device = self.network.device
        tokens, positions, logit_indices = (
            torch.tensor(values, device=device)
            for values in (forward_batch.tokens, forward_batch.positions, indices)
        )
        return self._run_network(
            tokens, positions, attention.build_batch_plan(forward_batch, device, kv_cache), logit_indices
        )

    def _append_next_tokens(
        self,
        sequences: Sequence[SequenceState],
        cache_limit: int,
        prefix_paths: Sequence[Slots] | None = None,
    ) -> SequencePaths:
        suffixes = [
            sequence.generated_ids[-1:] if prefix_paths else (*sequence.prompt, *sequence.generated_ids)
            for sequence in sequences
        ]
        forward_batch = self._tree.insert_sequences(suffixes, prefix_paths)
        self._kv_cache.reserve_slots(len(self._tree), cache_limit)
        if prefix_paths and self.uses_cuda_graphs:
            if self._decode_graph is None or not self._decode_graph.is_reusable_for(forward_batch.paths):
                self._decode_graph = DecodeGraph(self._run_network, self._kv_cache, forward_batch.paths)
            logits = self._decode_graph(
                [suffix[0] for suffix in suffixes], forward_batch.paths, self.network.device
            )
        else:
            logits = self._compute_logits(forward_batch, forward_batch.last_indices, self._kv_cache)
        for sequence, token in zip(sequences, sample_next_tokens(logits, sequences), strict=True):
            sequence.generated_ids.append(token)
        return dict(zip(sequences, forward_batch.paths, strict=True))

    def _evict_sequences(self, running: SequencePaths, token_budget: int) -> SequencePaths:
        """Keep the running sequences that fit token_budget in the cache, and evict everything else."""
        retained_sequences = _split_into_batches(list(running), token_budget)[0] if running else []
        self._kv_cache.compact_slots(
            retained_slots := self._tree.retain_paths([running[sequence] for sequence in retained_sequences])
        )
        return {sequence: retained_slots.searchsorted(running[sequence]) for sequence in retained_sequences}

    def _decode_sequences(
        self, running: SequencePaths, stop_ids: Collection[int], cache_limit: int, *, stop_at_count: int
    ) -> SequencePaths:
        """Decode until the cache is full, or at most stop_at_count sequences are unfinished."""
        while (
            len(
                running := {
                    sequence: path for sequence, path in running.items() if sequence.is_unfinished(stop_ids)
                }
            )
            > stop_at_count
        ):
            running = self._append_next_tokens(list(running), cache_limit, list(running.values()))
            if len(self._tree) + len(running) > cache_limit:
                break
        return {sequence: path for sequence, path in running.items() if sequence.is_unfinished(stop_ids)}

    def sample(self, sequences: Sequence[SequenceState], stop_ids: Collection[int]) -> None:
        """Sample with continuous batching: sequences that do not fit the cache wait until others finish."""
        max_length = max((len(sequence.prompt) + sequence.max_tokens for sequence in sequences), default=0)
        cache_limit = max(self.footprint.cache_tokens, 2 * max_length)
        running: SequencePaths = {}
        while sequences := [sequence for sequence in sequences if sequence.is_unfinished(stop_ids)]:
            if running or len(self._tree) > cache_limit // 2:
                running = self._evict_sequences(running, 3 * cache_limit // 4)
            free_tokens = cache_limit // 2 - len(self._tree) * bool(running)
            if free_tokens > 0 and (
                waiting := [sequence for sequence in sequences if sequence not in running]
            ):
                for batch in _split_into_batches(
                    _split_into_batches(waiting, free_tokens)[0], self.footprint.batch_tokens
                ):
                    running |= self._append_next_tokens(batch, cache_limit)
            stop_at_count = len(running) // 2 if len(running) < len(sequences) else 0
            running = self._decode_sequences(running, stop_ids, cache_limit, stop_at_count=stop_at_count)

    def build_last_token_forward(
        self, prompts: Sequence[Sequence[int]]
    ) -> Callable[[ForwardContext], Tensor]:
        """Return a function that computes the next-token logits of prompts.

        Calls after the first recompute only the last token of each prompt.
        """
        tree, kv_cache = PrefixTree(), attention.KeyValueCache()

        def forward(forward_context: ForwardContext) -> Tensor:
            forward_batch = tree.insert_sequences(prompts)
            kv_cache.reserve_slots(len(tree), len(tree))
            with forward_context(forward_batch.last_indices):
                return self._compute_logits(forward_batch, forward_batch.last_indices, kv_cache)

        return forward

    def compute_readouts(self, rows: Sequence[Tokens], readout: Readout) -> list[Tensor]:
        """Return the readout of each row's action tokens. Every row must have at least one."""
        positions = [_get_action_positions(row) for row in rows]
        forward_batch = PrefixTree().insert_sequences(
            [row.ids[: indices[-1]] for row, indices in zip(rows, positions, strict=True)]
        )
        # Rows with the same token after the same prefix share one row of logits.
        unique_targets: dict[tuple[int, int], int] = {}
        target_indices = [
            [
                unique_targets.setdefault((int(path[position - 1]), row.ids[position]), len(unique_targets))
                for position in indices
            ]
            for row, path, indices in zip(rows, forward_batch.paths, positions, strict=True)
        ]
        nodes, tokens = zip(*unique_targets, strict=True)
        scores = self._apply_readout(
            lambda indices: self._compute_logits(forward_batch, indices, None),
            len(forward_batch.slots),
            nodes,
            tokens,
            readout,
        )
        return list(
            torch.split(scores[[*row for row in target_indices]], [len(row) for row in target_indices])
        )


class RowEngine(_Engine):
    """Runs recurrent, hybrid and older architectures with their `generate`, and one forward pass per row."""

    shares_prefixes = False

    def __init__(self, network: Any) -> None:
        super().__init__(network)
        self._supports_logits_to_keep = "logits_to_keep" in inspect.signature(network.forward).parameters
        self._has_plain_head = self._supports_logits_to_keep and output_head.has_plain_linear_head(
            network, lambda: self._compute_logits([0], [0])
        )

    def open_session(self) -> AbstractContextManager[None]:
        """Return a no-op context manager, because this engine caches nothing between calls."""
        return nullcontext()

    def sample(self, sequences: Sequence[SequenceState], stop_ids: Collection[int]) -> None:
        """Append sampled tokens to each sequence until a token in stop_ids or its token limit."""
        # Batch only sequences of equal length, because recurrent layers would process the padding.
        batches_by_shape: dict[tuple[int, int], list[SequenceState]] = {}
        for sequence in sequences:
            batches_by_shape.setdefault((len(sequence.prompt), sequence.max_tokens), []).append(sequence)
        for batch in batches_by_shape.values():
            self._generate_batch(batch, stop_ids)

    def _generate_batch(self, sequences: Sequence[SequenceState], stop_ids: Collection[int]) -> None:
        def force_sampled_tokens(_: Tensor, logits: Tensor) -> Tensor:
            forced_logits = torch.full_like(logits, -torch.inf)
            for row, (sequence, token) in enumerate(
                zip(sequences, sample_next_tokens(logits, sequences), strict=True)
            ):
                forced_logits[row, token] = 0
                if not sequence.generated_ids or sequence.generated_ids[-1] not in stop_ids:
                    sequence.generated_ids.append(token)
            return forced_logits

        prompts = torch.tensor([sequence.prompt for sequence in sequences], device=self.network.device)
        self.network.generate(
            input_ids=prompts,
            attention_mask=torch.ones_like(prompts),
            max_new_tokens=sequences[0].max_tokens,
            do_sample=False,
            repetition_penalty=1.0,
            eos_token_id=list(stop_ids),
            pad_token_id=min(stop_ids),
            logits_processor=[force_sampled_tokens],
        )

    def _compute_logits(self, ids: Sequence[int], indices: Sequence[int]) -> Tensor:
        row, logit_indices = (torch.tensor(values, device=self.network.device) for values in ([ids], indices))
        logit_options = {"logits_to_keep": logit_indices} if self._supports_logits_to_keep else {}
        logits: Tensor = self.network(input_ids=row, use_cache=False, **logit_options).logits[0]
        return logits if logit_options else logits[logit_indices]

    def build_last_token_forward(
        self, prompts: Sequence[Sequence[int]]
    ) -> Callable[[ForwardContext], Tensor]:
        """Return a function that computes the next-token logits of the only item of prompts."""
        (prompt,) = prompts

        def forward(forward_context: ForwardContext) -> Tensor:
            with forward_context(last_indices := [len(prompt) - 1]):
                return self._compute_logits(prompt, last_indices)

        return forward

    def compute_readouts(self, rows: Sequence[Tokens], readout: Readout) -> list[Tensor]:
        """Return the readout of each row's action tokens. Every row must have at least one."""
        scores = []
        for row in rows:
            positions = _get_action_positions(row)
            indices, tokens = (
                [position - 1 for position in positions],
                [row.ids[position] for position in positions],
            )
            scores.append(
                self._apply_readout(
                    partial(self._compute_logits, row.ids), len(row.ids), indices, tokens, readout
                )
            )
        return scores


def create_engine(network: Any) -> TreeEngine | RowEngine:
    """Return a `TreeEngine` if the network supports tree attention, else a `RowEngine`."""
    return TreeEngine(network) if attention.supports_tree_attention(network) else RowEngine(network)
