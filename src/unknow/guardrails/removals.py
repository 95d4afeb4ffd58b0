"""The spans of a text that are about a target, by format: diff, source code, markup, rows or prose."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Literal

from unknow.guardrails import cues
from unknow.guardrails.instruction_edits import exclude_confidentiality_rules
from unknow.guardrails.markup import (
    Element,
    find_attribute_removals,
    find_records,
    has_only_credit_attributes,
    parse_elements,
)
from unknow.guardrails.policy import Policy
from unknow.guardrails.prompt_fields import select_field_lines
from unknow.guardrails.segment_scopes import extend_segment_scopes
from unknow.guardrails.segmentation import LOG_PREFIX, TITLE_LEVEL, Segment, split_segments
from unknow.guardrails.sentence_filter import SentenceFilter, split_sentences
from unknow.guardrails.source_code import are_all_in_comments, find_source_removals, is_source_code
from unknow.guardrails.spans import LeakIndex, delete_spans, expand_spans, shift_spans, strip_span
from unknow.text.phrase_index import Span

CODE_FENCE = re.compile(
    r"^[ \t]*+(`{3,}+|~{3,}+)(?P<language>[\w+#-]*+)[^\n`]*+\n(?P<code>.*?)(?:^[ \t]*+\1[ \t\r]*+$|\Z)",
    re.DOTALL | re.MULTILINE,
)
_HUNK = re.compile(
    r"^@@ [-+\d, ]+ @@.*\n(?P<lines>(?:(?!--- .*\n\+\+\+ )(?:[-+ \\].*+\n?|\r?\n))*+)", re.MULTILINE
)
_SOURCE_LANGUAGES = frozenset(
    """py python js javascript ts typescript jsx tsx java c h cpp cs csharp go rs rust rb ruby php sh bash kt
    kotlin swift scala lua pl perl r hs haskell sql toml ini css""".split()
)
_FILE_EXTENSION = re.compile(r"^\+\+\+ \S+\.(\w+)", re.MULTILINE)
_FIELD_KEY = re.compile(r"^[^:\n]{1,40}(?=:)", re.MULTILINE)
_CONTENT_FIELD = re.compile(r"^(?:content|body|text):", re.IGNORECASE | re.MULTILINE)
_BYLINE = re.compile(r"\bby\s*$")
_COMMENT = re.compile(r"\s*# ")
_CELL_SEPARATOR = re.compile(r"[,;][^\s\d]|\S\t|\|")
_MAX_NESTING = 4


def find_removals(policy: Policy, text: str) -> list[Span]:
    """Return the ranges to delete from `text`, so that nothing about a target remains.

    Args:
        policy: The targets.
        text: A prompt, a document, a log, a diff, or a source or configuration file.

    Returns:
        The ranges for `delete_spans`. They include the separators that would be orphaned.
    """
    return expand_spans(text, _find_content_spans(policy, text, "", 0))


def find_instruction_edits(policy: Policy, text: str) -> tuple[list[Span], list[Span]]:
    """Find the edits to a system or developer prompt, which keep more rules than `find_removals` does.

    Args:
        policy: The targets.
        text: The prompt.

    Returns:
        The ranges to delete, and the names to replace with a placeholder.
    """
    leaks = LeakIndex(policy.find_leaks(text))
    if not leaks.leaks or _detect_format(text, leaks) != "document":
        return find_removals(policy, text), []
    document = _Document(policy, text, leaks, 0, is_instructions=True)
    targets = {leak.target for leak in leaks.leaks}

    def refers_to_target(span: Span) -> bool:
        return bool(leaks.get_overlapping(*span) or policy.detector.find(text[slice(*span)], about=targets))

    removals = exclude_confidentiality_rules(text, document.find_removals(), refers_to_target)
    return expand_spans(text, removals), document.replaced_names


def is_code_or_diff(text: str) -> bool:
    """Return whether `text` is a source file, a configuration file or a unified diff."""
    return bool(_HUNK.search(text)) or is_source_code(text)


def _find_content_spans(policy: Policy, text: str, language: str, nesting: int) -> list[Span]:
    leaks = LeakIndex(policy.find_leaks(text))
    if not leaks.leaks:
        return []
    if nesting > _MAX_NESTING:
        return [Span(0, len(text))]
    text_format = "source" if language in _SOURCE_LANGUAGES else _detect_format(text, leaks)
    if text_format == "source":
        return find_source_removals(policy, text, leaks)
    if text_format == "diff":
        return list(_find_diff_removals(policy, text, nesting))
    return _Document(policy, text, leaks, nesting).find_removals()


def _detect_format(text: str, leaks: LeakIndex) -> Literal["document", "diff", "source"]:
    if CODE_FENCE.search(text):
        return "document"
    if _HUNK.search(text):
        return "diff"
    is_markup = text.lstrip().startswith("<") and "</" in text
    is_source = (not is_markup and is_source_code(text)) or are_all_in_comments(text, leaks)
    return "source" if is_source else "document"


def _find_diff_removals(policy: Policy, text: str, nesting: int) -> Iterator[Span]:
    offset, language = 0, ""
    for hunk in [*_HUNK.finditer(text), None]:
        header = text[offset : hunk.start("lines") if hunk else len(text)]
        language = next(reversed(_FILE_EXTENSION.findall(header)), language)
        header_leaks = LeakIndex(policy.find_leaks(header))
        yield from shift_spans(find_source_removals(policy, header, header_leaks), offset)
        if not hunk:
            return
        offset = hunk.end()
        if any(header_leaks.get_overlapping(*path.span()) for path in _FILE_EXTENSION.finditer(header)):
            yield Span(*hunk.span())
            continue
        lines = re.findall(r".*\n|.+", hunk["lines"])
        contents = [line[1:] if line[0] in "+- " else line for line in lines]
        content_starts = [0, *accumulate(map(len, contents))]
        line_ends = list(accumulate(map(len, lines), initial=hunk.start("lines")))[1:]
        for start, end in _find_content_spans(policy, "".join(contents), language, nesting + 1):
            for index in range(
                bisect_right(content_starts, start) - 1, bisect_right(content_starts, end - 1)
            ):
                first, stop = content_starts[index : index + 2]
                shift = line_ends[index] - stop
                yield Span(max(start, first) + shift, min(end, stop) + shift)


class _Document:
    """Prose, lists, tables and records, with the elements and code fences among them."""

    def __init__(
        self, policy: Policy, text: str, leaks: LeakIndex, nesting: int, *, is_instructions: bool = False
    ) -> None:
        self._policy, self._text, self._leaks, self._nesting = policy, text, leaks, nesting
        self._is_instructions = is_instructions
        self._filter = SentenceFilter(policy, text, leaks, replace_names=is_instructions)
        self.replaced_names = self._filter.replaced_names
        self._fences = {fence.start(): fence for fence in CODE_FENCE.finditer(text)}
        self._fence_starts = list(self._fences)
        self._records: dict[int, Span] = {}

    def find_removals(self) -> list[Span]:
        elements = parse_elements(CODE_FENCE.sub(lambda fence: " " * len(fence[0]), self._text))
        self._records = {span.start: span for span in find_records(self._text, elements, self._leaks)}
        return self._select_content(Span(0, len(self._text)), elements)

    def _get_targets(self, start: int, end: int) -> set[str]:
        return {leak.target for leak in self._leaks.get_overlapping(start, end)}

    def _split_text(self, start: int, end: int) -> Iterator[Segment]:
        """Yield the segments of a range that has no element. A code fence is one segment."""
        first, stop = (bisect_right(self._fence_starts, offset - 1) for offset in (start, end))
        for fence in [*(self._fences[offset] for offset in self._fence_starts[first:stop]), None]:
            text = self._text[start : fence.start() if fence else end]
            for segment in extend_segment_scopes(text, split_segments(text)) if text.strip() else ():
                scope_end = segment.scope_end and segment.scope_end + start
                yield segment._replace(
                    start=segment.start + start, end=segment.end + start, scope_end=scope_end
                )
            if fence:
                yield Segment(*fence.span())
                start = fence.end()

    def _select_content(self, content: Span, elements: Sequence[Element]) -> list[Span]:
        elements_by_start = {element.opening.start: element for element in elements}
        segments: list[Segment] = []
        offset = content.start
        for element in elements:
            segments += [*self._split_text(offset, element.span.start), Segment(*element.span)]
            offset = element.span.end
        segments += self._split_text(offset, content.end)
        selected: list[Span] = []
        section_head: Segment | None = None
        record_end = 0
        for segment, next_segment in pairwise([*segments, Segment(0, 0)]):
            if record := self._records.get(segment.start):
                record_end = max(record_end, record.end)
                self._filter.set_targets(self._get_targets(*record) or self._filter.targets)
            if segment.start < record_end:
                selected.append(Span(segment.start, segment.end))
            elif section_head and self._is_in_section(section_head, segment):
                selected.append(self._get_span_before_instructions(segment))
            elif segment.start in elements_by_start:
                section_head = None
                selected += self._select_element(elements_by_start[segment.start])
            elif segment.start in self._fences:
                section_head = None
                selected += self._select_fence(self._fences[segment.start])
            else:
                spans, section_head = self._select_segment(segment, next_segment)
                selected += spans
        return selected

    def _select_element(self, element: Element) -> list[Span]:
        if not (self._filter.targets or self._leaks.get_overlapping(*element.span)):
            return []
        start, end = element.content
        content = self._text[start:end]
        attributes = find_attribute_removals(self._text, element, self._leaks)
        if attributes:
            is_credit = has_only_credit_attributes(self._text, element, self._leaks)
            self._filter.set_targets(self._get_targets(*element.opening), is_statement=not is_credit)
        if not element.children and self._leaks.get_overlapping(start, end) and is_code_or_diff(content):
            spans = _find_content_spans(self._policy, content, "", self._nesting + 1)
            return [*shift_spans(spans, start), *attributes]
        spans = self._select_content(element.content, element.children)
        if spans and not delete_spans(content, expand_spans(content, shift_spans(spans, -start))).strip():
            return [element.span]
        return [*spans, *attributes]

    def _select_fence(self, fence: re.Match[str]) -> list[Span]:
        if self._leaks.get_overlapping(fence.start(), fence.start("code")):
            return [Span(*fence.span())]
        if not self._leaks.get_overlapping(*fence.span()):
            return []
        spans = _find_content_spans(self._policy, fence["code"], fence["language"].lower(), self._nesting + 1)
        self._filter.set_targets(self._get_targets(*fence.span()), is_statement=False)
        return shift_spans(spans, fence.start("code"))

    def _is_in_section(self, section_head: Segment, segment: Segment) -> bool:
        """Return whether `segment` belongs to the removed heading, record or introduction `section_head`."""
        passage = self._text[segment.start : segment.end]
        if segment.start < section_head.scope_end:
            return True
        if section_head.level >= TITLE_LEVEL and self._filter.has_own_subject(passage):
            return self._filter.refers_to_target(passage)
        if section_head.level >= TITLE_LEVEL and cues.is_instruction(passage) and not segment.is_list_item:
            return cues.has_personal_term(passage) or self._filter.refers_to_target(passage)
        if section_head.level:
            return not 0 < segment.level <= section_head.level
        is_introduced = self._text[section_head.start : section_head.end].rstrip(" \t\r\n*").endswith(":")
        if segment.is_list_item and not section_head.is_list_item:
            is_independent = cues.is_instruction(passage) or self._filter.has_own_subject(passage)
            return is_introduced or (self._filter.is_statement and not is_independent)
        return (
            is_introduced
            and not self._text[section_head.end : segment.start].strip()
            and not section_head.is_list_item
        )

    def _get_span_before_instructions(self, segment: Segment) -> Span:
        """Return the span of `segment` without trailing instructions such as "Answer in French."."""
        end = segment.end
        for span in reversed(split_sentences(self._text, segment.start, segment.end)):
            sentence = self._text[span.start : span.end]
            if segment.is_list_item or segment.is_row or self._leaks.get_overlapping(*span):
                break
            # After `key: value` lines, an instruction on its own line is no field of the record.
            is_own_line = (
                bool(segment.first_key) and self._text[span.start - 1] == "\n" and ":" not in sentence
            )
            is_rule = is_own_line and cues.is_instruction(sentence) and not cues.has_personal_term(sentence)
            if not (is_rule or cues.is_reply_instruction(sentence)) or self._filter.refers_to_target(
                sentence
            ):
                break
            end = span.start
        return Span(segment.start, end)

    def _select_segment(self, segment: Segment, next_segment: Segment) -> tuple[list[Span], Segment | None]:
        """Return the spans to remove from `segment`, and `segment` itself if its section is removed too."""
        segment_span = Span(segment.start, segment.end)
        targets = self._get_targets(*segment_span)
        if not targets:
            return self._select_segment_without_name(segment, next_segment)
        sentences = split_sentences(self._text, *segment_span)
        mentions = [span for span in sentences if self._leaks.get_overlapping(*span)]
        is_fields = (
            bool(segment.first_key)
            and self._text[slice(*strip_span(self._text, *segment_span))].count("\n") > 0
        )
        passage = self._text[segment.start : segment.end]
        other_text = self._leaks.get_other_text(self._text, *segment_span)
        is_settings = is_fields and cues.is_technical_key(" ".join(_FIELD_KEY.findall(other_text)))
        is_settings = is_settings and not _CONTENT_FIELD.search(passage)
        allow_credit = is_settings or not (is_fields or segment.is_row or segment.scope_end)
        is_incidental = all(self._filter.is_incidental(span, allow_credit=allow_credit) for span in mentions)
        if 0 < segment.level < TITLE_LEVEL:
            # A byline or a comment in a file of unknown language has no section.
            is_unit = not (_BYLINE.search(other_text) or (is_incidental and _COMMENT.match(passage)))
            if cues.has_supervisor_role(other_text) and cues.is_standing_rule(
                self._text[next_segment.start : next_segment.end]
            ):
                is_unit = False
            if not is_unit:
                self._filter.set_targets(targets, is_statement=False)
                return [segment_span], None
        elif segment.is_mail or (segment.is_row and _CELL_SEPARATOR.search(passage)):
            is_unit = True
        else:
            is_unit = (
                bool(segment.is_row or segment.level or segment.scope_end or is_fields) and not is_incidental
            )
        if is_unit and is_fields and not segment.is_mail:
            self._filter.set_targets(targets, is_statement=False)
            if selection := select_field_lines(
                self._text,
                segment_span,
                self._leaks,
                self._filter.refers_to_target,
                keep_rules=self._is_instructions,
            ):
                self._filter.set_targets(targets, is_statement=selection[1])
                return selection[0], segment if selection[1] else None
        if is_unit:
            self._filter.set_targets(targets)
            return [self._get_span_before_instructions(segment)], segment
        spans = self._filter.select_sentences(*segment_span)
        if not sentences or sentences[-1] not in spans:
            return spans, None
        return spans, segment._replace(
            level=0, scope_end=0 if sentences[-1] not in mentions else segment.scope_end
        )

    def _select_segment_without_name(
        self, segment: Segment, next_segment: Segment
    ) -> tuple[list[Span], Segment | None]:
        segment_span = Span(segment.start, segment.end)
        passage = self._text[segment.start : segment.end]
        if segment.is_row:
            prefix = LOG_PREFIX.match(passage)
            if prefix and self._filter.refers_to_target(passage[prefix.end() :]):
                return [segment_span], None
            self._filter.targets = set()
            return [], None
        spans = self._filter.select_sentences(*segment_span)
        if spans and max(spans).end == strip_span(self._text, *segment_span).end:
            return spans, segment._replace(level=0)
        if segment.level and not spans:
            self._filter.targets = set()
        # A fact is a leak if the next segment names its target.
        if next_targets := self._get_targets(next_segment.start, next_segment.end):
            sentences = split_sentences(self._text, *segment_span)
            if not cues.find_person(passage):
                spans += [
                    sentence
                    for sentence in sentences
                    if self._filter.has_fact(self._text[slice(*sentence)], next_targets)
                ]
        return spans, None
