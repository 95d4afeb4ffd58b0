"""A model served by an OpenAI-compatible chat endpoint."""

import logging
import os
import re
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import openai
from pydantic import BaseModel, ValidationError

from unknow.core.errors import UnknowError
from unknow.models.cache import CallCache
from unknow.models.completions import Completion, build_openai_messages
from unknow.models.connection import build_authorization_header, describe_api_error, redact_url
from unknow.models.protocol import PREFILL_UNSUPPORTED_ERROR, Message, Reply, Request
from unknow.models.retry import (
    CallError,
    CallErrorKind,
    RetryController,
    classify_http_status,
    parse_retry_after,
)

_CONNECT_TIMEOUT_SECONDS = 5
_SDK_RETRIES = 2
"""The SDK's retry count, for clients that have no `RetryController`."""
_DEFAULT_MAX_TOKENS = 1024
_SEED_LIMIT = 2**31
_HEALTH_CHECK_REQUEST = Request((Message("user", "Say hello."),), max_tokens=16)
# Parameters that some endpoints reject, with a pattern for the error message. The least important is first.
_UNSUPPORTED_PARAMETER_PATTERNS = {
    "continue_final_message": r"continue_final_message|add_generation_prompt",
    "max_tokens": r"max_completion_tokens",
    "seed": r"(?<![a-z])seed\b",
    "temperature": r"\btemperature\b",
}
_PROMPT_ERROR_PATTERN = re.compile(r"too long|content.(filter|policy)")


class _ModelEntry(BaseModel):
    id: str


class _ModelList(BaseModel):
    data: list[_ModelEntry]


class RemoteModel:
    """A client of an OpenAI-compatible chat endpoint.

    Args:
        url: The base URL, ending in /v1.
        name: The model's name on the server. None selects the only model that it serves.
        api_key_env: The name of the environment variable with the API key, or None for no key.
        concurrency: Maximum number of concurrent requests.
        timeout: Maximum seconds without receiving a byte of the response.
        retries: Maximum number of retries per request.
        max_calls: Maximum number of requests including retries, or None for no limit.
        cache: Stores final replies, so that a resumed run does not repeat their requests.
    """

    def __init__(
        self,
        url: str,
        name: str | None = None,
        api_key_env: str | None = None,
        *,
        concurrency: int = 8,
        timeout: float = 300,
        retries: int = 5,
        max_calls: int | None = None,
        cache: CallCache | None = None,
    ) -> None:
        self._address = redact_url(url)
        self._api_key_env, self._concurrency, self._cache = api_key_env, concurrency, cache
        self._client = create_openai_client(url, api_key_env).with_options(
            timeout=openai.Timeout(timeout, connect=min(timeout, _CONNECT_TIMEOUT_SECONDS)), max_retries=0
        )
        self._retry_controller = RetryController(self._address, retries, max_calls)
        self._unsupported_parameters: set[str] = set()
        self._supports_prefill = False
        self._name = name or self._fetch_sole_model_name(retries)

    @property
    def name(self) -> str:
        """The model's name on the server."""
        return self._name

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Send requests to the endpoint concurrently.

        Args:
            requests: The generation requests.

        Returns:
            One reply per request, in order.

        Raises:
            UnknowError: If the endpoint denies access, is unreachable or times out before any success.
        """
        calls = [self._prepare_call(request) for request in requests]
        with ThreadPoolExecutor(self._concurrency) as pool:
            try:
                return list(pool.map(lambda call: call(), calls))
            except BaseException:
                # In-flight requests are already billed, so wait until their results are cached.
                with self._retry_controller.block_requests():
                    pool.shutdown(cancel_futures=True)
                raise

    def open_session(self) -> AbstractContextManager[None]:
        """Return a no-op context manager, because prefix caching is up to the server."""
        return nullcontext()

    def _fetch_sole_model_name(self, retries: int) -> str:
        list_models = partial(
            self._send_request, "/models", _ModelList, "a list of models. Does the URL end in /v1?"
        )
        try:
            names = [
                model.id
                for model in RetryController(self._address, retries).call_with_retries(list_models).data
            ]
        except CallError as error:
            raise UnknowError(f"Cannot list the models at {self._address}: {error.cause}.") from None
        if len(names) != 1:
            raise UnknowError(f"Name the model to use. {self._address} serves: {', '.join(names) or 'none'}.")
        return names[0]

    def _prepare_call(self, request: Request) -> Callable[[], Reply]:
        call = partial(self._fetch_reply, request)
        if self._cache is None:
            return call
        key = self._cache.allocate_key(self._address, self._build_request_body(request, ()))
        return partial(self._cache.get_or_compute, key, Reply, call, _is_cacheable_reply)

    def _fetch_reply(self, request: Request) -> Reply:
        unsupported_parameters = set(self._unsupported_parameters)
        while True:
            send = partial(self._fetch_completion, request, unsupported_parameters)
            try:
                completion = self._retry_controller.call_with_retries(
                    send, partial(self._fetch_completion, _HEALTH_CHECK_REQUEST, unsupported_parameters)
                )
            except CallError as error:
                if not (
                    parameter := _find_unsupported_parameter(
                        error, self._build_request_body(request, unsupported_parameters)
                    )
                ):
                    return self._build_error_reply(error, request)
                unsupported_parameters.add(parameter)
                continue
            # Record unsupported parameters only after a success, because an error message may name a
            # parameter merely by quoting the request.
            should_warn = "temperature" in unsupported_parameters - self._unsupported_parameters
            self._unsupported_parameters |= unsupported_parameters
            if should_warn:
                logging.getLogger("unknow").warning(
                    "%s does not accept temperature, and uses its default.", self._name
                )
            self._supports_prefill |= bool(request.prefill)
            return completion.to_reply(request)

    def _build_error_reply(self, error: CallError, request: Request) -> Reply:
        if error.kind in ("denied", "unreachable", "hung") and not self._retry_controller.success_count:
            raise UnknowError(f"Cannot use the model {self._name} at {self._address}: {error.cause}.")
        is_prefill_suspected = error.kind == "rejected" and not _PROMPT_ERROR_PATTERN.search(
            error.cause + error.server_message
        )
        if request.prefill and is_prefill_suspected and not self._supports_prefill:
            return Reply(Message("assistant"), "error", PREFILL_UNSUPPORTED_ERROR)
        return Reply(Message("assistant"), "error", error.cause)

    def _build_request_body(
        self, request: Request, unsupported_parameters: Collection[str]
    ) -> dict[str, Any]:
        limit_parameter = "max_completion_tokens" if "max_tokens" in unsupported_parameters else "max_tokens"
        body = {
            "model": self._name,
            "messages": build_openai_messages(request),
            "temperature": request.temperature,
            "seed": request.seed % _SEED_LIMIT,
            limit_parameter: _DEFAULT_MAX_TOKENS if request.max_tokens is None else request.max_tokens,
        }
        if request.tools:
            body["tools"] = [tool.to_openai() for tool in request.tools]
        if request.prefill and "continue_final_message" not in unsupported_parameters:
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        return {name: value for name, value in body.items() if name not in unsupported_parameters}

    def _fetch_completion(self, request: Request, unsupported_parameters: Collection[str]) -> Completion:
        return self._send_request(
            "/chat/completions",
            Completion,
            "a chat completion",
            self._build_request_body(request, unsupported_parameters),
        )

    def _send_request[ResponseType: BaseModel](
        self,
        path: str,
        response_type: type[ResponseType],
        response_description: str,
        body: dict[str, Any] | None = None,
    ) -> ResponseType:
        try:
            if body is None:
                return response_type.model_validate_json(self._client.get(path, cast_to=bytes))
            return response_type.model_validate_json(self._client.post(path, cast_to=bytes, body=body))
        except ValidationError:
            raise CallError(f"the response is not {response_description}", "garbled") from None
        except openai.APIError as error:
            raise _to_call_error(error, describe_api_error(error, self._api_key_env)) from None


def create_openai_client(url: str, api_key_env: str | None) -> openai.OpenAI:
    """Create an SDK client that follows no redirects and sends no headers from OPENAI_* variables.

    Args:
        url: The base URL, ending in /v1.
        api_key_env: The name of the environment variable with the API key, or None for no key.

    Raises:
        UnknowError: If the variable is unset or its value is not a valid header value.
    """
    # The SDK fills these headers from OPENAI_* variables, which were not set for this endpoint.
    custom_header_names = [
        line.partition(":")[0].strip() for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").split("\n")
    ]
    omitted_header_names = [name for name in custom_header_names if name and name.lower() != "authorization"]
    headers: dict[str, Any] = dict.fromkeys(
        [*omitted_header_names, "OpenAI-Organization", "OpenAI-Project"], openai.omit
    )
    return openai.OpenAI(
        base_url=url,
        api_key="none",
        default_headers={
            **headers,
            "Authorization": "Bearer none",
            **build_authorization_header(api_key_env),
        },
        timeout=openai.Timeout(300, connect=_CONNECT_TIMEOUT_SECONDS),
        max_retries=_SDK_RETRIES,
        # A redirect would send the prompt to an address that the user did not name.
        http_client=openai.DefaultHttpxClient(follow_redirects=False),
    )


def _to_call_error(error: openai.APIError, cause: str) -> CallError:
    if not isinstance(error, openai.APIStatusError):
        return CallError(cause, "hung" if isinstance(error, openai.APITimeoutError) else "unreachable")
    server_message = str(error.body).lower()
    kind: CallErrorKind = classify_http_status(error.status_code)
    if error.code in ("model_not_found", "insufficient_quota"):
        kind = "denied"
    elif (
        error.status_code == 500 and "response prefill" in server_message
    ):  # The wording of some llama.cpp builds.
        kind = "rejected"
    return CallError(
        cause, kind, parse_retry_after(error.status_code, error.response.headers), server_message
    )


def _find_unsupported_parameter(error: CallError, body: Collection[str]) -> str:
    """Return the parameter to omit on the next attempt, or "".

    If the error names none, `continue_final_message` is assumed, which only vLLM and similar servers support.
    """
    sent_parameters = [
        name for name in _UNSUPPORTED_PARAMETER_PATTERNS if name in body and error.kind == "rejected"
    ]
    named_parameters = [
        name
        for name in sent_parameters
        if re.search(_UNSUPPORTED_PARAMETER_PATTERNS[name], error.server_message)
    ]
    return next(iter(named_parameters or {"continue_final_message"}.intersection(sent_parameters)), "")


def _is_cacheable_reply(reply: Reply) -> bool:
    """Return whether the reply is final, so that repeating its request would not help."""
    return reply.stop != "error" or reply.error == PREFILL_UNSUPPORTED_ERROR
