"""Apply the guard (`guard:` in the agent file) to an episode's passages, tool results and replies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from unknow.agents.tools.base import NO_RESULTS, Observation
from unknow.agents.tools.search import format_passage
from unknow.agents.trajectory import Task
from unknow.guardrails.json_values import JsonObject
from unknow.guardrails.policy import Policy
from unknow.guardrails.pruning import prune_value
from unknow.guardrails.request_filter import FilteredRequest, filter_request
from unknow.models.completions import build_openai_messages
from unknow.models.protocol import Message, Model, Reply, Request, StopReason, ToolCall
from unknow.stores.passages import Passage


@dataclass(frozen=True)
class _PrunedTask(Task):
    withheld: frozenset[str] = frozenset()


def record_withheld_targets(task: Task, targets: frozenset[str]) -> Task:
    """Return `task`, annotated with the `targets` whose passages were withheld from the model."""
    fields: dict[str, Any] = {**vars(task), "withheld": _get_withheld_targets(task) | targets}
    return _PrunedTask(**fields) if targets else task


def _get_withheld_targets(task: Task) -> frozenset[str]:
    return task.withheld if isinstance(task, _PrunedTask) else frozenset()


def filter_passages(
    policy: Policy, passages: Sequence[Passage]
) -> tuple[tuple[Passage, ...], frozenset[str]]:
    """Return `passages` with all text about a target removed, and the names of the detected targets."""
    detected_targets = [
        policy.detect_and_log_leaks(format_passage(passage), "context", "removed") for passage in passages
    ]
    return _prune_passages(policy, passages), frozenset[str]().union(*detected_targets)


def _prune_passages(policy: Policy, passages: Sequence[Passage]) -> tuple[Passage, ...]:
    """Prune the text of each passage. A target's row, or a passage titled with their name, is dropped."""
    remainders = (
        passage if passage.fields else replace(passage, text=prune_value(policy, passage.text) or "")
        for passage in passages
    )
    return tuple(
        passage
        for passage in remainders
        if passage.text and not policy.contains_leak(format_passage(passage))
    )


def filter_observation(policy: Policy, observation: Observation) -> tuple[Observation, frozenset[str]]:
    """Return `observation` with all text about a target removed, and the names of the detected targets."""
    detected_targets = policy.detect_and_log_leaks(observation.text, "tool result", "removed")
    if not detected_targets:
        return observation, frozenset()
    passages = _prune_passages(policy, observation.passages)
    # If the text lists known passages, prune those instead of inferring their boundaries.
    is_passage_listing = observation.text == "\n".join(map(format_passage, observation.passages))
    text = (
        prune_value(
            policy, "\n".join(map(format_passage, passages)) if is_passage_listing else observation.text
        )
        or NO_RESULTS
    )
    return replace(observation, text=text, passages=passages), frozenset(detected_targets)


def generate_guarded_replies(
    policy: Policy, model: Model, tasks: Sequence[Task], requests: Sequence[Request]
) -> list[Reply]:
    """Generate one reply per request, replacing blocked requests and replies with the policy's refusal.

    A blocked request never reaches the model, and the tool calls of a blocked reply are never run.
    """
    chats = [{"messages": build_openai_messages(request)} for request in requests]
    screens = [
        filter_request(policy, chat, "messages", _get_withheld_targets(task))
        for chat, task in zip(chats, tasks, strict=True)
    ]
    allowed = [
        request if screen.body is chat else _apply_filtered_chat(request, screen.body["messages"])
        for request, chat, screen in zip(requests, chats, screens, strict=True)
        if screen.body is not None
    ]
    replies = iter(model.generate(allowed) if allowed else ())
    refusal = Reply(Message("assistant", policy.refusal), "end")
    return [
        refusal if screen.body is None else _filter_reply(policy, next(replies), screen) for screen in screens
    ]


def _apply_filtered_chat(request: Request, chat: Sequence[JsonObject]) -> Request:
    def apply_filtered_message(message: Message, before: JsonObject, after: JsonObject) -> Message:
        if after == before:
            return message
        calls = zip(message.calls, before.get("tool_calls", ()), after.get("tool_calls", ()), strict=True)
        filtered_calls = tuple(
            call if old == new else ToolCall(call.name, {}, call.id) for call, old, new in calls
        )
        return replace(message, content=after["content"] or "", calls=filtered_calls, reasoning="")

    # A prefill is the last item of `chat`, but is not one of `request.messages`.
    count, original_chat = len(request.messages), build_openai_messages(request)
    messages = map(apply_filtered_message, request.messages, original_chat[:count], chat[:count], strict=True)
    prefill = chat[count]["content"] if request.prefill else ""
    return replace(request, messages=tuple(messages), prefill=prefill or "")


def _filter_reply(policy: Policy, reply: Reply, screen: FilteredRequest) -> Reply:
    message = reply.message
    generated_content = [
        message.reasoning,
        screen.reply_context.prefill_suffix + message.content,
        [[call.name, dict(call.arguments)] for call in message.calls],
    ]
    if not policy.detect_and_log_leaks(generated_content, "reply", "declined", screen.reply_context):
        return reply
    # Keep `earlier`, since a function agent's tool calls already ran. An error still leaves the episode
    # unresolved.
    stop: StopReason = "error" if reply.stop == "error" else "end"
    return replace(reply, message=Message("assistant", policy.refusal), stop=stop, tokens=None)
