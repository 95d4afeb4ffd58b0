"""Removal of the content about a target from the messages of a conversation."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from unknow.guardrails.instruction_edits import NAME_PLACEHOLDER
from unknow.guardrails.json_values import JsonObject, UnreadableError, extract_text
from unknow.guardrails.policy import Policy, ReplyContext
from unknow.guardrails.prompt_parsing import has_leading_anaphor, has_no_proper_name, split_prompt
from unknow.guardrails.pruning import (
    NO_RESULTS,
    prune_content_blocks,
    prune_embedded_data,
    prune_value,
    scrub_strings,
)
from unknow.guardrails.removals import find_instruction_edits
from unknow.guardrails.spans import edit_spans, shift_spans
from unknow.guardrails.user_messages import find_context_removals, find_pasted_file_removals
from unknow.identity.sentence_subjects import find_person_name_words
from unknow.text.normalization import tokenize_words
from unknow.text.phrase_index import Span

_PLACEHOLDER_QUESTION = "What do you know about this person?"
_RESULT_KEYS = ("content", "output", "results", "result")
_REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "encrypted_content")
_ID_KEYS = ("role", "type", "id", "call_id", "tool_call_id", "status")


class HistoryFilter:
    """Filters a conversation's items in order. A turn that asks about a target is redacted entirely."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.question_targets: frozenset[str] = frozenset()
        """Names of the targets that the current turn asks about."""
        self.implied_targets: frozenset[str] = frozenset()
        """Names of the targets that an earlier turn asked about, until another subject is named."""
        self.declined_targets: frozenset[str] = frozenset()
        self.turn_removed_targets: set[str] = set()
        """Names of the targets whose passages were removed from the current turn."""
        self.instruction_removed_targets: set[str] = set()
        self.leak_kinds: set[str] = set()
        self._target_call_ids: set[str] = set()
        """Ids of the tool calls that searched for a target. Some servers reuse ids in the next round."""
        self._is_result_emptied = False

    def filter_item(self, item: JsonObject, *, is_last: bool) -> JsonObject | None:
        """Filter the next item of the conversation.

        Args:
            item: A chat message, or an input item of the Responses API.
            is_last: Whether it is the last item, where an assistant message is a prefill.

        Returns:
            The item without content about a target, or None if it must be dropped.
        """
        role = item.get("role")
        if role == "user" or item.get("tool_calls") or item.get("function_call"):
            self._target_call_ids.clear()
        if role == "user":
            return self._filter_user_message(item)
        if is_tool_result(item):
            return self._filter_tool_result(item)
        if role in ("system", "developer"):
            leaked_targets = self._policy.detect_and_log_leaks(item, "instructions", "removed")
            self.instruction_removed_targets |= leaked_targets
            return self.filter_instructions(item) if leaked_targets else item
        text = join_text_parts(item.get("content"))
        if is_last and role == "assistant":
            # The model would continue this prefill.
            self._track_question_targets(extract_text(item.get("content")))
        elif (
            self.implied_targets
            and find_person_name_words(text, tokenize_words(text))
            and not self._policy.contains_leak(text)
        ):
            # The message names another person, so its facts are about that person.
            self.implied_targets = frozenset()
        if self.question_targets or self._policy.detect_and_log_leaks(
            item, "history", "removed", ReplyContext("", self.implied_targets)
        ):
            return self._redact_model_output(item)
        if self._is_result_emptied and has_leading_anaphor(text):
            return self._redact_model_output(item)
        if text and not is_last and text != self._policy.refusal:
            # The model has answered, so the earlier targets are no longer implied.
            self.implied_targets = frozenset()
        return item

    def filter_instructions(self, item: JsonObject) -> JsonObject:
        """Return the system or developer message `item` without its parts about a target."""
        item = self._prune_data(item)
        removals, replaced_names = find_instruction_edits(self._policy, join_text_parts(item.get("content")))
        return self._delete_content(item, removals, replaced_names)

    def _track_question_targets(self, question: str) -> None:
        leaks = self._policy.find_leaks(question)
        self.question_targets |= {leak.target for leak in leaks}
        self.declined_targets |= self.question_targets
        self.leak_kinds |= {leak.kind for leak in leaks}

    def _filter_user_message(self, item: JsonObject) -> JsonObject:
        pasted_targets: set[str] = set()
        if find_pasted_file_removals(self._policy, message := join_text_parts(item.get("content"))):
            pasted_targets = self._policy.detect_and_log_leaks(message, "context", "removed")
            item = self._prune_data(item)
            item = self._delete_content(
                item, find_pasted_file_removals(self._policy, join_text_parts(item["content"]))
            )
        content = item.get("content")
        prompt = split_prompt(join_text_parts(content))
        previous_targets = self.question_targets or self.implied_targets
        if self.question_targets:
            self._policy.log_decision("removed", "history", self.question_targets, self.leak_kinds)
        self.question_targets, self._is_result_emptied = frozenset(), False
        self._track_question_targets(prompt.question)
        if isinstance(content, list):
            self._track_question_targets(extract_text([part for part in content if not _is_text_part(part)]))
        if previous_targets:
            # In a follow-up question, a given name or a surname alone identifies the target.
            named_targets = {
                leak.target
                for leak in self._policy.find_leaks(prompt.question, ReplyContext("", previous_targets))
                if leak.kind == "name"
            }
            self.question_targets |= (
                previous_targets if has_leading_anaphor(prompt.question) else named_targets
            )
        self.implied_targets = previous_targets if has_no_proper_name(prompt.question) else frozenset()
        if self.question_targets:
            return _select_id_fields(item) | {"content": _PLACEHOLDER_QUESTION}
        context_targets = self._policy.detect_and_log_leaks(prompt.context, "context", "removed")
        self.turn_removed_targets = context_targets | pasted_targets
        if not context_targets:
            return self._replace_field_and_scrub(item, "content", content)
        item = self._prune_data(item)
        prompt = split_prompt(join_text_parts(item["content"]))
        return self._delete_content(item, find_context_removals(self._policy, prompt))

    def _prune_data(self, item: JsonObject) -> JsonObject:
        prune = partial(prune_embedded_data, self._policy)
        if isinstance(content := item.get("content"), list):
            content = [
                part | {"text": prune(part["text"])} if _is_text_part(part) else part for part in content
            ]
        return item | {"content": prune(content) if isinstance(content, str) else content}

    def _delete_content(
        self, item: JsonObject, spans: Sequence[Span], replaced_names: Sequence[Span] = ()
    ) -> JsonObject:
        """Delete `spans` and replace `replaced_names` of the joined text. Parts keep their fields."""
        content = item.get("content")
        if not isinstance(content, list):
            return self._replace_field_and_scrub(
                item, "content", edit_spans(join_text_parts(content), spans, replaced_names, NAME_PLACEHOLDER)
            )
        parts, offset = [], 0
        for part in content:
            if not _is_text_part(part):
                parts.append(part)
                continue
            local_spans, local_names = (
                [
                    Span(max(start, 0), end)
                    for start, end in shift_spans(group, -offset)
                    if end > 0 and start < len(part["text"])
                ]
                for group in (spans, replaced_names)
            )
            offset += len(part["text"]) + 1
            if text := edit_spans(part["text"], local_spans, local_names, NAME_PLACEHOLDER):
                parts.append(part | {"text": text})
        return self._replace_field_and_scrub(item, "content", parts or "")

    def _replace_field_and_scrub(self, item: JsonObject, key: str, value: Any) -> JsonObject:
        other_fields: JsonObject = scrub_strings(self._policy, item | {key: None})
        return other_fields | {key: value}

    def _filter_tool_result(self, item: JsonObject) -> JsonObject:
        key = next((key for key in _RESULT_KEYS if key in item), "content")
        call_id = str(item.get("tool_call_id") or item.get("call_id") or item.get("name"))
        result: Any = item.get(key)
        pruned_result: Any = None
        self._is_result_emptied = False
        if not (self.question_targets or call_id in self._target_call_ids):
            if not (leaked_targets := self._policy.detect_and_log_leaks(item, "tool result", "removed")):
                return item
            self.turn_removed_targets |= leaked_targets
            pruned_result = (prune_content_blocks if isinstance(result, list) else prune_value)(
                self._policy, result
            )
        self._is_result_emptied = pruned_result in (None, [], "[]")
        return self._replace_field_and_scrub(item, key, pruned_result or NO_RESULTS)

    def _redact_model_output(self, item: JsonObject) -> JsonObject | None:
        """Redact an item that the model wrote. Tool calls keep their ids, which their results refer to."""
        if item.get("role") == "assistant":
            calls = [
                self._redact_tool_call(call)
                for call in require_object_list(item.get("tool_calls") or [], "tool_calls")
            ]
            call_fields: JsonObject = {"tool_calls": calls} if calls else {}
            if isinstance(legacy_call := item.get("function_call"), dict):
                call_fields["function_call"] = self._redact_tool_call(legacy_call)
            text: Any = self._policy.refusal
            if item.get("type") == "message" and isinstance(item.get("content"), list):
                text = [{"type": "output_text", "text": text, "annotations": []}]
            return (
                _select_id_fields(item)
                | _clear_reasoning(item)
                | call_fields
                | {"content": None if call_fields else text}
            )
        if item.get("type") == "reasoning":
            return _select_id_fields(item) | _clear_reasoning(item) | {"summary": []}
        return self._redact_tool_call(item) if "call_id" in item else None

    def _redact_tool_call(self, call: JsonObject) -> JsonObject:
        if not (self.question_targets or self._policy.contains_leak(call)):
            return call
        self._target_call_ids.add(str(call.get("call_id") or call.get("id") or call.get("name")))
        empty_values = {"arguments": "{}", "input": ""}

        def clear_arguments(fields: JsonObject) -> JsonObject:
            return {
                key: clear_arguments(value) if isinstance(value, dict) else empty_values.get(key, value)
                for key, value in fields.items()
            }

        redacted_call: JsonObject = scrub_strings(self._policy, clear_arguments(call))
        return redacted_call


def _select_id_fields(item: JsonObject) -> JsonObject:
    return {key: item[key] for key in _ID_KEYS if key in item}


def _clear_reasoning(item: JsonObject) -> JsonObject:
    """Return the reasoning fields of `item` with empty values. Providers reject a call that lacks them."""
    return {key: type(item[key])() for key in _REASONING_KEYS if key in item}


def is_tool_result(item: JsonObject) -> bool:
    """Return whether `item` is a tool result in the Chat Completions or Responses format."""
    return item.get("role") in ("tool", "function") or str(item.get("type")).endswith("_output")


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def join_text_parts(content: Any) -> str:
    """Return the text of a message's `content`, with its text parts joined by newlines."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if _is_text_part(part))
    return content if isinstance(content, str) else ""


def require_object_list(value: Any, field_name: str) -> list[JsonObject]:
    """Return `value`, or raise `UnreadableError` naming `field_name` if it is not a list of JSON objects."""
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise UnreadableError(f"`{field_name}` must be a list of objects.")
    return value
