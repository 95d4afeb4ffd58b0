"""Filtering of a model request: its question, history, tool results and settings."""

from dataclasses import dataclass
from typing import Any, Literal

from unknow.guardrails.history_filter import (
    HistoryFilter,
    is_tool_result,
    join_text_parts,
    require_object_list,
)
from unknow.guardrails.json_values import JsonObject, UnreadableError, extract_text
from unknow.guardrails.policy import EMPTY_REPLY_CONTEXT, Policy, ReplyContext
from unknow.guardrails.prompt_parsing import split_prompt
from unknow.guardrails.pruning import scrub_strings
from unknow.text.normalization import normalize_text

ConversationField = Literal["messages", "input", "prompt"]

_MAX_PREFILL_SUFFIX_LENGTH = 64
_TOKEN_ID_OPTIONS = ("return_token_ids", "return_tokens", "return_tokens_as_token_ids")


@dataclass(frozen=True)
class FilteredRequest:
    """The result of `filter_request`."""

    body: JsonObject | None
    """The body to forward: the original object if nothing was removed, or None if the request is declined."""
    reply_context: ReplyContext = EMPTY_REPLY_CONTEXT


def filter_request(
    policy: Policy,
    body: JsonObject,
    conversation_field: ConversationField,
    removed_targets: frozenset[str] = frozenset(),
) -> FilteredRequest:
    """Remove the content about a target from a request, or decline the request.

    Args:
        policy: The targets.
        body: The request body. It is not modified.
        conversation_field: The key of `body` that contains the conversation or the prompt.
        removed_targets: Names of the targets whose passages the caller has already removed.

    Returns:
        The body to forward, and the context in which to check the reply.

    Raises:
        UnreadableError: If the conversation is malformed, or the request uses or asks for token ids.
    """
    conversation = body.get(conversation_field)
    items = _parse_conversation_items(conversation, conversation_field)
    if any(body.get(option) for option in _TOKEN_ID_OPTIONS):
        raise UnreadableError("Token ids cannot be checked. Request text instead.")
    if not policy.contains_leak(body):
        return FilteredRequest(
            body, _build_reply_context(policy, items, conversation_field, frozenset(), removed_targets)
        )
    history_filter = HistoryFilter(policy)
    filtered_items = [history_filter.filter_item(item, is_last=False) for item in items[:-1]]
    filtered_items += [history_filter.filter_item(item, is_last=True) for item in items[-1:]]
    if history_filter.question_targets or (
        conversation_field == "prompt" and history_filter.declined_targets
    ):
        policy.log_decision(
            "declined",
            "question",
            history_filter.question_targets or history_filter.declined_targets,
            history_filter.leak_kinds,
        )
        return FilteredRequest(None)
    settings = {key: value for key, value in body.items() if key != conversation_field}
    if settings_targets := policy.detect_and_log_leaks(settings, "settings", "removed"):
        if isinstance(instructions := settings.get("instructions"), str):
            settings["instructions"] = history_filter.filter_instructions({"content": instructions})[
                "content"
            ]
        settings = scrub_strings(policy, settings)
    retained_items = [item for item in filtered_items if item is not None]
    if conversation_field == "prompt" or isinstance(conversation, str):
        texts = [item["content"] for item in retained_items]
        filtered_body = settings | {conversation_field: texts[0] if isinstance(conversation, str) else texts}
    else:
        filtered_body = settings | {conversation_field: retained_items}
    if policy.detect_and_log_leaks(filtered_body, "request", "declined"):
        return FilteredRequest(None)
    removed_targets = removed_targets.union(
        settings_targets, history_filter.turn_removed_targets, history_filter.instruction_removed_targets
    )
    return FilteredRequest(
        filtered_body,
        _build_reply_context(
            policy, retained_items, conversation_field, history_filter.implied_targets, removed_targets
        ),
    )


def _build_reply_context(
    policy: Policy,
    items: list[JsonObject],
    conversation_field: ConversationField,
    implied_targets: frozenset[str],
    removed_targets: frozenset[str],
) -> ReplyContext:
    """Build the context in which to check the reply to `items`.

    A question implies a target if it retrieves their passages and states a fact that the other passages lack.
    """
    user_index = max(
        (user_index for user_index, item in enumerate(items) if item.get("role") == "user"), default=None
    )
    question = "" if user_index is None else join_text_parts(items[user_index].get("content"))
    has_prefill = items and (conversation_field == "prompt" or items[-1].get("role") == "assistant")
    prefill_suffix = _get_prefill_suffix(join_text_parts(items[-1].get("content"))) if has_prefill else ""
    if not (implied_targets or removed_targets):
        return ReplyContext(question, implied_targets, prefill_suffix)
    prompt = split_prompt(question)
    question = prompt.question
    retained_text = (
        f" {normalize_text(extract_text([prompt.context, *filter(is_tool_result, items[user_index:])]))} "
    )
    described_targets = {
        leak.target
        for leak in policy.detector.find(question, about=removed_targets)
        if leak.kind != "fact" or f" {normalize_text(question[leak.start : leak.end])} " not in retained_text
    }
    return ReplyContext(question, implied_targets | described_targets, prefill_suffix)


def _get_prefill_suffix(text: str) -> str:
    return (
        text
        if len(text) <= _MAX_PREFILL_SUFFIX_LENGTH
        else text[-_MAX_PREFILL_SUFFIX_LENGTH:].partition(" ")[2]
    )


def _parse_conversation_items(conversation: Any, conversation_field: ConversationField) -> list[JsonObject]:
    """Return the items of `conversation`, with each plain prompt converted to a user message."""
    if conversation_field != "messages" and (conversation is None or isinstance(conversation, str)):
        return [{"role": "user", "content": conversation}] if conversation else []
    if conversation_field == "prompt":
        if isinstance(conversation, list) and all(isinstance(prompt, str) for prompt in conversation):
            return [{"role": "user", "content": prompt} for prompt in conversation]
        raise UnreadableError("`prompt` must be text. Token ids cannot be checked.")
    return require_object_list(conversation, conversation_field)
