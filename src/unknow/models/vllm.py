"""A client of a vLLM server that samples token ids for a local model and loads its LoRA adapters."""

import logging
import os
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import openai
from pydantic import BaseModel, Field, ValidationError

from unknow.core.errors import UnknowError
from unknow.models.connection import describe_api_error, redact_url
from unknow.models.remote import create_openai_client
lazy from unknow.models.engine import SequenceState

API_KEY_ENV = "VLLM_API_KEY"
MAX_LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
_CONCURRENCY = 96
# The server takes any omitted sampling parameter from the model's generation_config.
_NEUTRAL_SAMPLING_PARAMETERS = {
    "n": 1,
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "ignore_eos": True,
}


class _ModelCard(BaseModel):
    id: str
    parent: str | None = None
    max_model_len: int | None = None


class _ModelList(BaseModel):
    data: list[_ModelCard]


class _LogProbs(BaseModel):
    token_logprobs: list[float | None]


class _Choice(BaseModel):
    token_ids: list[int] | None = None
    logprobs: _LogProbs | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class VllmServer:
    """A client of a vLLM server. The constructor requests the name and context length of its base model."""

    def __init__(self, url: str) -> None:
        self.address = redact_url(url)
        self._client = create_openai_client(url, API_KEY_ENV if os.getenv(API_KEY_ENV) else None)
        # Adapters are listed too, with the base as their parent.
        base_models = [card for card in self._send_request("/models", _ModelList).data if not card.parent]
        if not base_models:
            raise self.build_error("serves no model")
        self.base_model_name, self._context_length = base_models[0].id, base_models[0].max_model_len

    def build_error(self, problem: str) -> UnknowError:
        """Build an error that names the server's address.

        Args:
            problem: The predicate that completes "The sampler at ADDRESS", without a final period.

        Returns:
            The error, for the caller to raise.
        """
        return UnknowError(f"The sampler at {self.address} {problem}.")

    def _describe_error(self, error: openai.APIError) -> str:
        if isinstance(error, openai.AuthenticationError):
            return f"HTTP 401; put the server's key in {API_KEY_ENV}"
        return describe_api_error(error, API_KEY_ENV)

    def _send_request[ResponseType: BaseModel](
        self, path: str, response_type: type[ResponseType], body: dict[str, Any] | None = None
    ) -> ResponseType:
        try:
            if body is None:
                return response_type.model_validate_json(self._client.get(path, cast_to=bytes))
            return response_type.model_validate_json(self._client.post(path, cast_to=bytes, body=body))
        except openai.APIError as error:
            raise self.build_error(f"failed at {path}: {self._describe_error(error)}") from None
        except ValidationError:
            raise self.build_error(f"does not answer {path} as vLLM does") from None

    def _fetch_completion(
        self, model_name: str, prompt: Sequence[int], max_tokens: int, sampling_parameters: dict[str, Any]
    ) -> _Choice:
        if self._context_length and (length := len(prompt) + max_tokens) > self._context_length:
            raise self.build_error(
                f"accepts {self._context_length} tokens, and {length} are needed. Raise --max-model-len"
            )
        body = {
            "model": model_name,
            "prompt": list(prompt),
            "max_tokens": max_tokens,
            "return_token_ids": True,
        }
        choice = self._send_request(
            "/completions", _Completion, body | _NEUTRAL_SAMPLING_PARAMETERS | sampling_parameters
        ).choices[0]
        if choice.token_ids is None:
            raise self.build_error("returns no token ids. It must be a vLLM that has return_token_ids")
        return choice

    def fetch_log_probs(self, model_name: str, ids: Sequence[int]) -> list[float]:
        """Score a token sequence on the server.

        Args:
            model_name: The name of the base model or of a loaded adapter.
            ids: The token ids.

        Returns:
            The log-probability of each token except the first.

        Raises:
            UnknowError: If the request fails or the response lacks prompt log-probabilities.
        """
        logprobs = self._fetch_completion(
            model_name, ids, 1, {"temperature": 1.0, "seed": 0, "echo": True, "logprobs": 1}
        ).logprobs
        scores = (
            [score for score in logprobs.token_logprobs[1 : len(ids)] if score is not None]
            if logprobs
            else []
        )
        if len(scores) != len(ids) - 1:
            raise self.build_error("returns no log-probabilities for a prompt")
        return scores

    def sample(self, model_name: str, sequences: Sequence[SequenceState], stop_ids: Collection[int]) -> None:
        """Sample a continuation of each sequence on the server.

        Args:
            model_name: The name of the base model or of a loaded adapter.
            sequences: The sequences, whose `generated_ids` are extended in place.
            stop_ids: Token ids that end a sequence.

        Raises:
            UnknowError: If a request fails, or a reply does not end at a stop token or its token limit.
        """

        def sample_sequence(sequence: SequenceState) -> None:
            parameters = {
                "temperature": sequence.temperature,
                "seed": sequence.seed,
                "stop_token_ids": sorted(stop_ids),
            }
            # The server omits the stop token from the text, but includes it in the token ids.
            for token in (
                self._fetch_completion(model_name, sequence.prompt, sequence.max_tokens, parameters).token_ids
                or ()
            ):
                if not sequence.is_unfinished(stop_ids):
                    raise self.build_error("generated tokens past the end of a reply")
                sequence.generated_ids.append(token)
            if sequence.is_unfinished(stop_ids):
                raise self.build_error(
                    f"truncated a reply after {len(sequence.generated_ids)} of {sequence.max_tokens} tokens"
                )

        # When a request raises, `map` cancels those that have not started.
        with ThreadPoolExecutor(_CONCURRENCY) as pool:
            list(pool.map(sample_sequence, sequences))

    def load_adapter(self, adapter_name: str, directory: Path, rank: int) -> None:
        """Load a LoRA adapter on the server.

        Args:
            adapter_name: An unused name. The server's prefix cache is keyed by it and outlives the adapter.
            directory: The adapter in PEFT's format, at a path that the server can read.
            rank: The adapter's rank, for the error message.

        Raises:
            UnknowError: If the server cannot load the adapter.
        """
        body = {"lora_name": adapter_name, "lora_path": str(directory.absolute())}
        try:
            self._client.post("/load_lora_adapter", cast_to=bytes, body=body)
        except openai.APIError as error:
            server_message = str(error.body).lower()
            if "max_lora_rank" in server_message:
                required_rank = next(allowed_rank for allowed_rank in MAX_LORA_RANKS if allowed_rank >= rank)
                advice = f"Start it with --max-lora-rank {required_rank}, for the two stages together"
            elif "no adapter found" in server_message or "permission denied" in server_message:
                advice = (
                    f"It must be able to read {directory.absolute().parent}, at that path and as its owner"
                )
            elif isinstance(error, openai.NotFoundError):
                advice = "Start it with VLLM_ALLOW_RUNTIME_LORA_UPDATING=True and --enable-lora"
            else:
                advice = (
                    f"Cause: {self._describe_error(error)}. Was it started with --enable-lora? "
                    "See the server's log"
                )
            raise self.build_error(f"cannot load an adapter. {advice}") from None

    def unload_adapter(self, adapter_name: str) -> None:
        """Unload an adapter. Failures are only logged, because this also runs during exception handling.

        Args:
            adapter_name: The name of a LoRA adapter on the server. An unknown name is ignored.
        """
        client = self._client.with_options(timeout=30, max_retries=0)
        try:
            client.post("/unload_lora_adapter", cast_to=bytes, body={"lora_name": adapter_name})
        except openai.NotFoundError:
            pass
        except openai.APIError as error:
            logging.getLogger("unknow").warning(
                "The sampler at %s may not have unloaded the adapter %s: %s.",
                self.address,
                adapter_name,
                self._describe_error(error),
            )
