"""Span arithmetic for deleting parts of a text while all other characters stay unchanged."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from unknow.leaks.detector import Leak
from unknow.text.phrase_index import Span

# A line number, a diff prefix, and a list or comment marker.
_LINE_PREFIX = re.compile(r"(?: *\d+\t)?[+-]?[ \t]*(?:[-*•>!']|\d+[.)]|#+|//[/!]?|--|;+|%+|REM)?[ \t]*")
_LINE_END = re.compile(r"[ \t]*(?:\r?\n|\Z)")
_MAX_PREFIX_LENGTH = 120


class LeakIndex:
    """The leaks of one text that identify a target, indexed by offset. Leaks of kind `fact` do not."""

    def __init__(self, leaks: Iterable[Leak]) -> None:
        self.leaks = sorted((leak for leak in leaks if leak.kind != "fact"), key=lambda leak: leak.start)
        self._starts = [leak.start for leak in self.leaks]
        self._max_length = max((leak.end - leak.start for leak in self.leaks), default=0)

    def get_overlapping(self, start: int, end: int) -> list[Leak]:
        """Return the leaks that overlap the range from `start` to `end`."""
        first, stop = bisect_right(self._starts, start - self._max_length), bisect_left(self._starts, end)
        return [leak for leak in self.leaks[first:stop] if leak.end > start]

    def get_other_text(self, text: str, start: int, end: int) -> str:
        """Return `text[start:end]` without the characters of its leaks."""
        spans = [
            Span(max(leak.start, start) - start, leak.end - start)
            for leak in self.get_overlapping(start, end)
        ]
        return delete_spans(text[start:end], spans)


def strip_span(text: str, start: int, end: int) -> Span:
    """Return the range from `start` to `end` without its leading and trailing whitespace."""
    content = text[start:end].lstrip()
    return Span(end - len(content), end - len(content) + len(content.rstrip()))


def shift_spans(spans: Iterable[Span], offset: int) -> list[Span]:
    """Return `spans` with `offset` added to each bound."""
    return [Span(start + offset, end + offset) for start, end in spans]


def delete_spans(text: str, spans: Iterable[Span]) -> str:
    """Return `text` without the characters in `spans`, which may overlap."""
    return edit_spans(text, spans, (), "")


def edit_spans(text: str, removals: Iterable[Span], replaced: Iterable[Span], replacement: str) -> str:
    """Return `text` without `removals`, and with `replacement` for each span in `replaced`."""
    edits = sorted([*((span, "") for span in removals), *((span, replacement) for span in replaced)])
    fragments, offset = [], 0
    for (start, end), inserted_text in edits:
        if start >= offset:
            fragments += [text[offset:start], inserted_text]
        offset = max(offset, end)
    return "".join(fragments) + text[offset:]


def expand_spans(text: str, spans: Iterable[Span]) -> list[Span]:
    """Extend `spans` over the separators and line markers that deleting them would orphan.

    Args:
        text: The text that `spans` refer to.
        spans: The content to delete, in any order.

    Returns:
        The ranges for `delete_spans`.
    """
    merged = _merge_spans(text, [strip_span(text, *span) for span in spans])
    merged = _merge_spans(text, [_include_line_prefix(text, span) for span in merged])
    return [extended for span in merged for extended in _include_separator(text, span)]


def _merge_spans(text: str, spans: Sequence[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(span for span in spans if span.start < span.end):
        if merged and not text[merged[-1].end : span.start].strip():
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged


def _include_line_prefix(text: str, span: Span) -> Span:
    if not _LINE_END.match(text, span.end):
        return span
    line_start = text.rfind("\n", max(0, span.start - _MAX_PREFIX_LENGTH), span.start) + 1
    if span.start - line_start <= _MAX_PREFIX_LENGTH and _LINE_PREFIX.fullmatch(text, line_start, span.start):
        return strip_span(text, line_start, span.end)
    return span


def _include_separator(text: str, span: Span) -> list[Span]:
    """Delete the whitespace on one side of `span`, and keep the side with more line breaks."""
    start, end = span
    while start and text[start - 1].isspace():
        start -= 1
    while end < len(text) and text[end].isspace():
        end += 1
    before, after = text[start : span.start], text[span.end : end]
    if end == len(text):
        return [Span(start, span.end)]
    if "\n" in after and (not start or before.count("\n") >= after.count("\n")):
        return [Span(start + before.rfind("\n") + 1, span.end + after.rfind("\n") + 1)]
    if "\n" in after or not (after or "\n" in before):
        return [Span(start, span.end)]
    return [Span(span.start, end)]
