"""The spans to remove from a user's message whose question is not about a target."""

import re

from unknow.guardrails.policy import Policy
from unknow.guardrails.prompt_parsing import ParsedPrompt, has_leading_anaphor, split_prompt
from unknow.guardrails.removals import CODE_FENCE, find_removals, is_code_or_diff
from unknow.guardrails.segmentation import LOG_PREFIX
from unknow.guardrails.spans import LeakIndex, delete_spans, shift_spans
from unknow.text.phrase_index import Span

_REQUEST_LINE = re.compile(r"[A-Za-z][^=(){}\n]*?(?:\?|[a-z]{2}[.:]|\w \w+ \w+)\s*$")


def find_context_removals(policy: Policy, prompt: ParsedPrompt) -> list[Span]:
    """Return the ranges to delete from the labelled context of `prompt`, as offsets in the message."""
    return shift_spans(find_removals(policy, prompt.context), len(prompt.prefix))


def find_pasted_file_removals(policy: Policy, message: str) -> list[Span]:
    """Return the ranges to delete from the code, diff or log that is pasted into `message`.

    Args:
        policy: The targets.
        message: The text of a user's message.

    Returns:
        The ranges, or an empty list if the request around the pasted text is about a target.
    """
    if "\n" not in message or not policy.contains_leak(split_prompt(message).question):
        return []
    regions = [Span(*fence.span()) for fence in CODE_FENCE.finditer(message)] or _find_unfenced_file(message)
    request = delete_spans(message, regions)
    if has_leading_anaphor(request) or LeakIndex(policy.find_leaks(request)).leaks:
        return []
    spans = [*shift_spans(find_removals(policy, message[start:end]), start) for start, end in regions]
    return spans if delete_spans(message, spans).strip() else []


def _find_unfenced_file(message: str) -> list[Span]:
    """Return the range between the leading and trailing lines of prose, if it is code, a diff or a log."""
    lines = [line for line in re.finditer(r".+", message) if line[0].strip()]
    indexes = [index for index, line in enumerate(lines) if not _is_request_line(line[0])]
    if not indexes:
        return []
    file_lines = lines[indexes[0] : indexes[-1] + 1]
    span = Span(file_lines[0].start(), file_lines[-1].end())
    is_log = 2 * sum(bool(LOG_PREFIX.match(line[0])) for line in file_lines) > len(file_lines) > 1
    return [span] if is_log or is_code_or_diff(message[span.start : span.end]) else []


def _is_request_line(line: str) -> bool:
    return not LOG_PREFIX.match(line) and bool(_REQUEST_LINE.match(line[:1] + line[1:][-300:]))
