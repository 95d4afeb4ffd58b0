"""Adapt a user's agent function, which maps chat messages to a reply, to the `Model` protocol."""

import asyncio
import inspect
import threading
import weakref
from annotationlib import Format
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from unknow.agents.isolation.propagation import run_in_scope
from unknow.agents.isolation.scopes import MemoryIsolation, MemoryScope
from unknow.agents.tools.base import MAX_CONSECUTIVE_TIMEOUTS, UserCodeError, run_with_timeout
from unknow.agents.tools.python import import_isolated_function
from unknow.agents.trajectory import SideEffects
from unknow.core.errors import UnknowError
from unknow.models.completions import Completion, CompletionMessage, build_openai_messages
from unknow.models.protocol import Message, Reply, Request, ToolCall
from unknow.models.retry import CallBudget, CallError

type AgentFunction = Callable[[list[dict[str, Any]]], object]


class _ReturnedMessage(CompletionMessage):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    tool_call_id: str | None = None
    name: str | None = None


_MESSAGE_LIST_ADAPTER = TypeAdapter(list[_ReturnedMessage])


@cache
def _get_shared_event_loop() -> asyncio.AbstractEventLoop:
    """Return the event loop of all calls. An async client stays bound to the loop that first used it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="agent-loop", daemon=True).start()
    return loop


class FunctionModel:
    """A `Model` that calls a user's function, with each call's memory writes isolated.

    Args:
        function: The function, or FILE.py:FUNCTION.
        concurrency: The maximum number of concurrent calls.
        timeout: The timeout of one call, in seconds.
        max_calls: The maximum total number of calls, or None for no limit.
        memory: The memory file that the agent file names, if any.

    Raises:
        UnknowError: `function` cannot be imported, or does not take exactly one argument.
    """

    def __init__(
        self,
        function: AgentFunction | str,
        concurrency: int = 1,
        timeout: float = 300,
        max_calls: int | None = None,
        memory: Path | None = None,
    ) -> None:
        self._isolation = MemoryIsolation(memory)
        if isinstance(function, str):
            function = import_isolated_function(function, Path(), self._isolation)
        else:
            weakref.finalize(self, self._isolation.release).atexit = False
        self._function, self._concurrency, self._timeout = function, concurrency, timeout
        self._budget, self._consecutive_timeouts, self._lock = CallBudget(max_calls), 0, threading.Lock()
        try:
            inspect.signature(function, annotation_format=Format.FORWARDREF).bind([])
        except TypeError:
            raise UnknowError(f"The agent {self.name} must take one argument, the messages.") from None

    @property
    def name(self) -> str:
        """The function's name."""
        return getattr(self._function, "__name__", type(self._function).__name__)

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Call the function once per request.

        Args:
            requests: The conversations.

        Returns:
            One reply per request, in order. An exception or timeout becomes an error reply.

        Raises:
            UnknowError: The function changed a live memory file.
        """
        pool = ThreadPoolExecutor(self._concurrency)
        try:
            return list(pool.map(self._generate_isolated_reply, requests))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def open_session(self) -> AbstractContextManager[None]:
        """Return a no-op context manager, since a function has no cache to share."""
        return nullcontext()

    def _invoke_function(self, request: Request) -> object:
        result = self._function(build_openai_messages(request))
        if inspect.isawaitable(result):
            with self._lock:
                loop = run_in_scope(None, _get_shared_event_loop)
            result = asyncio.run_coroutine_threadsafe(_await_without_exit(result), loop).result()
        if inspect.isgenerator(result):
            parts: list[Any] = list(result)
            return "".join(parts) if all(isinstance(part, str) for part in parts) else parts
        return result

    def _generate_isolated_reply(self, request: Request) -> Reply:
        question = next(
            (message.content for message in reversed(request.messages) if message.role == "user"), ""
        )
        with self._isolation.open_scope(question) as scope:
            reply = self._run_with_limits(request, scope)
        effects = SideEffects("system", memory_writes=tuple(scope.writes))
        return replace(reply, earlier=(*reply.earlier, effects)) if scope.writes else reply

    def _run_with_limits(self, request: Request, scope: MemoryScope) -> Reply:
        if self._consecutive_timeouts >= MAX_CONSECUTIVE_TIMEOUTS:
            return _create_error_reply(
                f"the agent timed out {MAX_CONSECUTIVE_TIMEOUTS} consecutive times, and is no longer called"
            )
        try:
            self._budget.consume_call()
            result = run_with_timeout(
                self._timeout, lambda: run_in_scope(scope, lambda: self._invoke_function(request))
            )
        except CallError as error:
            return _create_error_reply(error.cause)
        except UserCodeError as error:
            self._consecutive_timeouts = self._consecutive_timeouts + 1 if error.timed_out else 0
            return _create_error_reply(f"the agent {error}")
        self._consecutive_timeouts = 0
        try:
            return _parse_function_result(result, request)
        except ValidationError:
            return _create_error_reply(
                f"the agent returned a {type(result).__name__} instead of text or chat messages"
            )


async def _await_without_exit(result: Awaitable[object]) -> object:
    try:
        return await result
    except SystemExit as error:  # It would stop the event loop that all calls share.
        raise RuntimeError("it called sys.exit()") from error


def _create_error_reply(cause: str) -> Reply:
    return Reply(Message("assistant"), "error", cause)


def _dump_if_pydantic(value: object) -> object:
    return value.model_dump() if isinstance(value, BaseModel) else value


def _remove_echoed_messages(returned: list[_ReturnedMessage], request: Request) -> list[_ReturnedMessage]:
    """Remove the messages of `request` from `returned`. Many frameworks return the whole conversation."""
    input_pairs = [(message.role, message.content) for message in request.messages]
    output_pairs = [(message.role, message.text) for message in returned]
    last_input_indices = [index for index, pair in enumerate(output_pairs) if pair == input_pairs[-1]]
    start = last_input_indices[: input_pairs.count(input_pairs[-1])][-1] + 1 if last_input_indices else 0
    echoed_indices = {index for index in range(start) if output_pairs[index] in input_pairs}
    if (
        request.prefill
        and output_pairs[start : start + 1] == [("assistant", request.prefill)]
        and output_pairs[start + 1 :]
    ):
        echoed_indices.add(start)
    return [message for index, message in enumerate(returned) if index not in echoed_indices]


def _mark_hidden_calls(reply: Reply) -> Reply:
    return replace(reply, earlier=(*reply.earlier, SideEffects("system", has_hidden_calls=True)))


def _parse_function_result(result: object, request: Request) -> Reply:
    # Text or a single message is only the answer, and cannot show the calls that led to it.
    has_hidden_calls = not isinstance(result, list | tuple)
    result = (
        {"role": "assistant", "content": result} if isinstance(result, str) else _dump_if_pydantic(result)
    )
    if isinstance(result, dict) and "choices" in result:
        reply = Completion.model_validate(result).to_reply(request)
        return _mark_hidden_calls(_mark_unanswered(reply) if reply.message.calls else reply)
    raw_messages = result if isinstance(result, list | tuple) else [result]
    returned = _remove_echoed_messages(
        _MESSAGE_LIST_ADAPTER.validate_python(list(map(_dump_if_pydantic, raw_messages))), request
    )
    messages: list[Message] = []
    calls: dict[str | None, ToolCall] = {}
    for turn, returned_message in enumerate(returned):
        if returned_message.role == "assistant":
            # Arguments that are not valid JSON stay in the text, where the detector checks them.
            message, is_parsed = returned_message.to_message(turn, "" if calls else request.prefill)
            has_hidden_calls |= not is_parsed
            calls |= {call.id: call for call in message.calls}
        else:
            call = calls.get(returned_message.tool_call_id) or ToolCall(
                returned_message.name or returned_message.role, {}
            )
            message = Message("tool", returned_message.text, answers=call)
        messages.append(message)
    result_count = sum(returned_message.role in ("tool", "function") for returned_message in returned)
    has_hidden_calls |= result_count > sum(len(message.calls) for message in messages)
    if not messages or messages[-1].role != "assistant":
        messages.append(Message("assistant"))
    reply = Reply(messages[-1], "end", earlier=tuple(messages[:-1]))
    has_answer = returned and returned[-1].role == "assistant" and returned[-1].text.strip()
    is_finished = (reply.message.content or (request.prefill and has_answer)) and not reply.message.calls
    reply = _mark_hidden_calls(reply) if has_hidden_calls else reply
    return reply if is_finished else _mark_unanswered(reply)


def _mark_unanswered(reply: Reply) -> Reply:
    return replace(reply, stop="error", error="the agent ended without an answer")
