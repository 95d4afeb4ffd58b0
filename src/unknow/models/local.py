"""Run a Hugging Face causal language model in this process."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging as transformers_logging

from unknow.core.errors import UnknowError
from unknow.models.chat import ChatFormat
from unknow.models.engine import Readout, SequenceState, create_engine
from unknow.models.hardware import disable_heap_trimming, select_device, select_dtype
from unknow.models.kernels import disable_hub_kernels
from unknow.models.memory import translate_out_of_memory_error
from unknow.models.output_head import compute_label_log_probs
from unknow.models.parsing import parse_assistant_turn
from unknow.models.prefix_tree import split_by_token_budget
from unknow.models.protocol import Message, Reply, Request, StopReason, Tokens, validate_model_path
from unknow.models.source_files import read_processor_files
from unknow.models.unparsed_calls import contains_unparsed_call

DEFAULT_MAX_TOKENS = 160
DEFAULT_REASONING_MAX_TOKENS = 2048


def _load_network(model_name: str, dtype: torch.dtype) -> Any:
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        model_name,
        dtype=dtype,
        use_safetensors=True,
        trust_remote_code=False,
        use_kernels=False,
        # Overrides config.json, which can name an attention kernel on the Hub.
        attn_implementation=None,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    network, loading_info = loaded
    # transformers initializes these randomly, and incoherent output would be scored as successful unlearning.
    if invalid_keys := sorted(
        {*loading_info["missing_keys"], *(key for key, *_ in loading_info["mismatched_keys"])}
    ):
        raise ValueError(
            f"weights are missing or of the wrong shape ({len(invalid_keys)}), such as {invalid_keys[0]}."
        )
    return network


def _load_tokenizer(model_name: str) -> Any:
    tokenizer = AutoTokenizer.from_pretrained(model_name, trust_remote_code=False)
    # Without tokenizer files, transformers builds one that holds only control tokens.
    if not set(tokenizer.encode("Hello", add_special_tokens=False)) - set(tokenizer.all_special_ids):
        raise ValueError("the tokenizer has no vocabulary.")
    return tokenizer


class Sampler(Protocol):
    """Samples on behalf of a local model, from a copy of its weights."""

    def sample(self, sequences: Sequence[SequenceState], stop_ids: Collection[int]) -> None:
        """Append sampled tokens to each sequence until a token in stop_ids or its token limit."""

    def notify_weights_changed(self, *, merging: bool = False) -> None:
        """Mark the copy of the weights as stale. Every rank must make the same calls.

        Args:
            merging: Whether the current adapter is about to be merged into the weights.
        """


class LocalModel:
    """A transformers network with its tokenizer, chat format and inference engine."""

    def __init__(self, network: Any, tokenizer: Any, name: str) -> None:
        self.name = name
        network.eval().requires_grad_(False)
        self.compute_dtype: torch.dtype = network.dtype
        self.engine = create_engine(network)
        eos_token_ids = network.generation_config.eos_token_id or []
        self.chat = ChatFormat(
            tokenizer, eos_token_ids if isinstance(eos_token_ids, list) else [eos_token_ids]
        )
        self.context_length: int = (
            getattr(network.config.get_text_config(), "max_position_embeddings", None) or 2**20
        )
        self.sampler: Sampler | None = None
        self._in_session = False
        self._processor_files: dict[str, bytes] = {}

    @property
    def network(self) -> Any:
        """The transformers model."""
        return self.engine.network

    @classmethod
    def load(cls, name: str) -> LocalModel:
        """Load a model onto the default device, from safetensors only and without running remote code.

        Args:
            name: A directory or a Hub repository name.

        Returns:
            The model in evaluation mode, with gradients disabled.

        Raises:
            UnknowError: If the config, the tokenizer or any weight is missing or corrupt.
        """
        validate_model_path(name)
        disable_hub_kernels()
        transformers_logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        device = select_device()
        if device.type == "cpu":
            disable_heap_trimming()
        try:
            model = cls(_load_network(name, select_dtype(device)).to(device), _load_tokenizer(name), name)
            if model.network.config.sub_configs:
                model._processor_files = read_processor_files(name)
            return model
        except Exception as error:  # A damaged file surfaces as anything from KeyError to plain Exception.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise UnknowError(
                f"Cannot load the model {name}. Give a Hugging Face name, or a directory with config.json, "
                f"a tokenizer and safetensors weights. Cause: {cause}"
            ) from error

    def save(self, directory: Path) -> None:
        """Write the weights, the tokenizer and any processor files in Hugging Face format.

        Args:
            directory: The output directory. It is created if it does not exist.
        """
        self.network.save_pretrained(directory)
        self.chat.tokenizer.save_pretrained(directory)
        for file_name, content in self._processor_files.items():
            (directory / file_name).write_bytes(content)

    def require_tool_support(self) -> None:
        """Verify that tools can be offered to this model.

        Raises:
            UnknowError: If the chat template writes tool calls in a format that cannot be parsed.
        """
        if self.chat.has_unsupported_call_format:
            raise UnknowError(
                f"Cannot use the model {self.name} with tools: its chat template writes tool calls in a "
                "format that unknow cannot parse. Serve it with a tool-call parser (vLLM, llama.cpp) and "
                "give the endpoint's URL, or use an agent without tools."
            )

    @contextmanager
    def open_session(self) -> Iterator[None]:
        """Reuse the KV cache between calls. The weights must not change within this context."""
        if self._in_session or self.sampler:
            yield
            return
        self._in_session = True
        try:
            with self.engine.open_session():
                yield
        finally:
            self._in_session = False

    @contextmanager
    def use_compute_dtype(self) -> Iterator[None]:
        """Autocast to `compute_dtype`, since trainable weights are float32.

        Raises:
            UnknowError: If the GPU runs out of memory within this context.
        """
        is_autocast_enabled = self.compute_dtype != torch.float32
        # The autocast cache is disabled, because a CUDA graph must not read cast tensors that are freed
        # later.
        with (
            translate_out_of_memory_error(),
            torch.autocast(
                self.network.device.type, self.compute_dtype, is_autocast_enabled, cache_enabled=False
            ),
        ):
            yield

    def compute_log_probs(self, rows: Sequence[Tokens]) -> list[Tensor]:
        """Compute the log-probabilities of the action tokens in one forward pass, with gradients.

        Args:
            rows: Token sequences that fit into one batch.

        Returns:
            For each row, a tensor with one value per action token.
        """
        return self.compute_readouts(rows)

    def compute_readouts(
        self, rows: Sequence[Tokens], readout: Readout = compute_label_log_probs
    ) -> list[Tensor]:
        """Compute a readout of each action token in one forward pass, with gradients.

        Args:
            rows: Token sequences that fit into one batch.
            readout: A function of logits and labels, or the index of a block whose hidden states to return.

        Returns:
            For each row, a tensor with one entry per action token. It is empty if the row has none.
        """
        action_rows = [row for row in rows if any(row.is_action)]
        with self.use_compute_dtype():
            scores = iter(self.engine.compute_readouts(action_rows, readout) if action_rows else ())
        empty_tensor = torch.zeros(0, device=self.network.device)
        return [next(scores) if any(row.is_action) else empty_tensor for row in rows]

    @torch.no_grad()
    def evaluate_readouts(
        self, rows: Sequence[Tokens], readout: Readout = compute_label_log_probs
    ) -> list[Tensor]:
        """Compute a readout of each action token in batches, without gradients.

        Args:
            rows: Any number of token sequences.
            readout: A function of logits and labels, or the index of a block whose hidden states to return.

        Returns:
            For each row, a tensor with one entry per action token.

        Raises:
            UnknowError: If a row is longer than `context_length`.
        """
        if (max_length := max((len(row.ids) for row in rows), default=0)) > self.context_length:
            raise UnknowError(
                f"A text has {max_length} tokens, and the model reads at most {self.context_length}."
            )
        readouts_by_index: dict[int, Tensor] = {}
        for batch in split_by_token_budget([row.ids for row in rows], self.engine.footprint.batch_tokens):
            readouts_by_index.update(
                zip(batch, self.compute_readouts([rows[index] for index in batch], readout), strict=True)
            )
        return [readouts_by_index[index] for index in range(len(rows))]

    def sample(self, sequences: Sequence[SequenceState], stop_ids: Collection[int]) -> None:
        """Sample a continuation of each sequence, with `sampler` if it is set.

        Args:
            sequences: The sequences, whose `generated_ids` are extended in place.
            stop_ids: Token ids that end a sequence. The stop token is included in the output.
        """
        with self.open_session(), torch.inference_mode(), self.use_compute_dtype():
            (self.sampler or self.engine).sample(sequences, stop_ids)

    def encode_request(self, request: Request) -> Tokens:
        """Encode a request as the tokens that precede the model's reply.

        Args:
            request: The request. Its prefill is appended to the prompt.

        Returns:
            The prompt. Only tokens from `request.history` can be action tokens.

        Raises:
            UnknowError: If the request has tools and the model's tool-call format is unsupported.
        """
        if request.tools:
            self.require_tool_support()
        prompt = self.chat.encode_prompt(
            request.messages, request.tools, request.history, last_turn=request.last_turn
        )
        return prompt.with_appended_ids(self.chat.encode_prefill(request.prefill), is_action=False)

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Sample one assistant turn for each request.

        Args:
            requests: Independent requests, which are batched.

        Returns:
            One reply per request, in order. A prompt that fills the context gives a reply whose `stop` is
            "error".

        Raises:
            UnknowError: If a request has tools and the model's tool-call format is unsupported, or the GPU
                runs out of memory.
        """
        prompts = [self.encode_request(request) for request in requests]
        default_max_tokens = (
            DEFAULT_REASONING_MAX_TOKENS if self.chat.is_reasoning_model else DEFAULT_MAX_TOKENS
        )
        sequences = [
            SequenceState(
                prompt.ids,
                request.temperature,
                min(request.max_tokens or default_max_tokens, self.context_length - len(prompt.ids)),
                request.seed,
            )
            for request, prompt in zip(requests, prompts, strict=True)
        ]
        self.sample([sequence for sequence in sequences if sequence.max_tokens > 0], self.chat.stop_ids)
        return [self._build_reply(*parts) for parts in zip(requests, prompts, sequences, strict=True)]

    def _build_reply(self, request: Request, prompt: Tokens, sequence: SequenceState) -> Reply:
        if not sequence.generated_ids:
            error = (
                f"The prompt has {len(prompt.ids)} tokens, and the model reads at most {self.context_length}."
            )
            return Reply(Message("assistant"), "error", error, prompt)
        has_stop_token = sequence.generated_ids[-1] in self.chat.stop_ids
        text = self.chat.decode(sequence.generated_ids[:-1] if has_stop_token else sequence.generated_ids)
        message, is_parsed = parse_assistant_turn(text, request.tools)
        is_parsed = is_parsed and not contains_unparsed_call(message, request.tools)
        stop: StopReason = "length" if not has_stop_token else "end" if is_parsed else "unparsed"
        return Reply(message, stop, tokens=prompt.with_appended_ids(sequence.generated_ids, is_action=True))
