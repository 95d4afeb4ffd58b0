"""Removal of comments, literals and records about a target from source code and configuration files."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from unknow.guardrails import cues
from unknow.guardrails.policy import Policy
from unknow.guardrails.sentence_filter import SentenceFilter
from unknow.guardrails.spans import LeakIndex, delete_spans, shift_spans, strip_span
from unknow.text.normalization import normalize_words
from unknow.text.phrase_index import Span

_TOKEN = re.compile(
    r"(?P<block>\"\"\".*?(?:\"\"\"|\Z)|'''.*?(?:'''|\Z)|(?<![\w/.*])/\*.*?(?:\*/|\Z)|<!--.*?(?:-->|\Z)"
    r"|\(\*\s.*?(?:\*\)|\Z)|\{-\s.*?(?:-\}|\Z)|<#.*?(?:#>|\Z)|--\[\[.*?(?:\]\]|\Z)|^=begin.*?(?:^=end|\Z))"
    r"|(?P<comment>(?:(?<!\S)(?:#++(?!include|define|if|endif|\[)|--(?=\s))|(?<![:\w])//[/!]?"
    r"|^[ \t]*+(?:;++|%++|[!'](?= )|REM\b))[^\r\n]*+)"
    r"|(?P<string>\"(?:[^\"\\\n]|\\.)*+\"|(?<![^\Wfrbu])(?<![&<])'(?:[^'\\\n]|\\.|'')*+'(?!\w)"
    r"|`[^`]*+`)",
    re.DOTALL | re.MULTILINE,
)
_DELIMITER = re.compile(
    r"\A(?:\"\"\"|'''|/\*+!?|<!--|\(\*|\{-|<#|--\[\[|=begin)|(?:\"\"\"|'''|\*+/|-->|\*\)|-\}|#>|\]\]|=end)\Z"
    r"|^[ \t]*\*(?!/)",
    re.MULTILINE,
)
_COMMENT_MARKER = re.compile(r"\s*(?:REM|[#/!;%'-]+)")
_CODE_LINE = re.compile(
    r"(?:\d+\t\s*)?(?:(?:def|class|import|package|func|fn|function|const|let|var|val|pub|public|private|static"
    r"|return|using|namespace|module|require|export|local|elif|else|end|fi|done|echo|defmodule|puts|struct"
    r"|async|await|raise|pass|try|except|print|#include|#define|SELECT|INSERT|CREATE|UPDATE|FROM|WHERE|RUN"
    r"|COPY|CMD|ENV|LABEL|MAINTAINER)\b(?!.*\w\.$)|from \S+ import |(?:if|for|while|with) .*:$|@\w+"
    r"|[\w.$\[\]-]++(?: ?: [\w\[\], |]+?)? *(?::=|<-|[+?]?=|::)"
    r"(?![^(]*[^,] [\w.]+=)|[\w.:$!]++\(|\([a-z][\w-]* "
    r"|\\[a-z]+\{|\[\[?[a-z][\w.\" -]*\]\]?$|[)\]}]+[,;]?$|.*(?:\{|[)\w\"'];)$)"
)
_ENTRY = re.compile(
    r"(?P<indent>[ \t]*+(?:- +)?)(?:(?:export|const|let|var|final|String) )*[\"']?(?P<key>[\w.$/-]++)[\"']?"
    r"[ \t]*+(?::=|=|:(?=\s|$))[ \t]*+(?P<value>.*)"
)
_LITERAL_VALUE = re.compile(r"[\"'\d]|[^()\[\]{}]*$")
_IDENTITY_KEY = re.compile(
    r"name|user|customer|client|patient|employee|applicant|person|member|phone|mail", re.IGNORECASE
)
_BRACKET = re.compile(r"[(\[{]|[)\]}]")
_STATEMENT = re.compile(r";|\b(?:return|if|for|func|function)\b|=>|:=")
_VALUE = re.compile(r"[\"'`]|\b\d")
_CONDITION = re.compile(r"\W*(?:if|elif|else if|case|when)\b")
_COMMENT_LINE = re.compile(r"[ \t]*(?://|/\*|[;%]+ |# (?:TODO|FIXME))")
_PROSE_LINE = re.compile(
    r"^(?:[-*] )?[A-Z](?:[a-z]| [a-z])(?:[^=({;\r\n]|; |(?<= )\()*+(?=\r?$)", re.MULTILINE
)
_GIT_LOG = re.compile(r"^commit [0-9a-f]{7,}", re.MULTILINE)
_YAML_COMMENT = re.compile(r"\S[ \t]*\r?\n *# ")
_TRAILING_COMMENT = re.compile(r"\s(?:#|//) ")
_KEY_END = re.compile(r"(?:[:=]|=>)\s*$")
_TRAILING_COMMA = re.compile(r"\s*,")
_MAX_LINE_LENGTH = 300
_MAX_SAMPLED_CHARACTERS = 20_000
_MAX_RECORD_LENGTH = 4000


def is_source_code(text: str) -> bool:
    """Return whether `text` is a program or a configuration file, not prose or a list of records."""
    sample = text[:_MAX_SAMPLED_CHARACTERS]
    if sample.startswith("#!") or _GIT_LOG.search(sample):
        return True
    code = _TOKEN.sub(lambda token: '""' if token["string"] else "", sample)
    lines = [line[:_MAX_LINE_LENGTH] for line in map(str.strip, code.splitlines()) if line]
    keys = [entry["key"] for line in lines if (entry := _ENTRY.match(line)) and entry["key"][0].islower()]
    if 2 * len(keys) > len(lines) and (_YAML_COMMENT.search(sample) or any(map(cues.is_technical_key, keys))):
        return True
    code_line_count = sum(bool(_CODE_LINE.match(line)) for line in lines)
    # A single line without a comment may be a row of `key=value` pairs.
    has_context = "\n" in sample.strip() or bool(_TRAILING_COMMENT.search(sample))
    return has_context and 5 * code_line_count >= 2 * len(lines) > 0


def are_all_in_comments(text: str, leaks: LeakIndex) -> bool:
    """Return whether each leak is on a line that starts with a comment marker, in whichever language."""
    line_starts = (
        text.rfind("\n", max(0, leak.start - _MAX_LINE_LENGTH), leak.start) + 1 for leak in leaks.leaks
    )
    return all(_COMMENT_LINE.match(text, start) for start in line_starts)


def find_source_removals(policy: Policy, text: str, leaks: LeakIndex) -> list[Span]:
    """Return the spans of a source or configuration file that are about a target.

    Args:
        policy: The targets.
        text: The file's content, in any language.
        leaks: The leaks in `text`.

    Returns:
        Sentences of comments and string literals, records, and lines with a leak outside those.
    """
    return list(_SourceFile(policy, text, leaks).find_removals())


class _SourceFile:
    def __init__(self, policy: Policy, text: str, leaks: LeakIndex) -> None:
        self._text, self._leaks = text, leaks
        self._tokens = list(_TOKEN.finditer(text))
        self._token_starts = [token.start() for token in self._tokens]
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text)), len(text) + 1]
        # Both views have the offsets of `text`.
        self._prose = _TOKEN.sub(_mask_delimiters, text)
        self._code = _TOKEN.sub(_mask_content, text)
        self._filter = SentenceFilter(policy, self._prose, leaks)
        self._prose_lines = {
            self._get_line_index(line.start()): line
            for line in _PROSE_LINE.finditer(text)
            if self._code[line.start()] != " " and not (_CODE_LINE.match(line[0]) or _ENTRY.match(line[0]))
        }
        self._brackets = self._match_brackets()
        self._visited_entries: set[tuple[int, int, bool]] = set()

    def find_removals(self) -> Iterator[Span]:
        previous_end = 0
        for start, end, is_data in self._group_tokens():
            # A credit is no antecedent for pronouns that follow other code.
            if self._filter.is_credit and self._code[previous_end:start].strip():
                self._filter.targets = set()
            previous_end = end
            # Unlike a docstring, a triple-quoted string that is assigned or passed is data.
            is_assigned = self._text[max(0, start - 4) : start].rstrip("frb ").endswith(("=", "("))
            sentences = self._filter.select_sentences(start, end, is_narrative=is_data or is_assigned)
            spans = [span for sentence in sentences for span in self._split_lines(sentence)]
            if (
                spans
                and not is_data
                and not delete_spans(self._prose[start:end], shift_spans(spans, -start)).strip()
            ):
                # An emptied docstring stays, because it may be the only statement of its block.
                spans += [] if self._text[start] in "\"'" else [Span(start, end)]
            yield from spans
        covered_end = 0
        for leak in self._leaks.leaks:
            if leak.end > covered_end and self._get_line_index(leak.start) not in self._prose_lines:
                spans = list(self._find_describing_code(leak.start, leak.end))
                covered_end = max((end for start, end in spans if start <= leak.start), default=0)
                yield from spans

    def _split_lines(self, span: Span) -> Iterator[Span]:
        """Split `span` at line breaks, so that the comment markers of partly retained lines stay."""
        for index in range(self._get_line_index(span.start), self._get_line_index(span.end - 1) + 1):
            start, end = self._get_line(index)
            yield strip_span(self._prose, max(start, span.start), min(end, span.end))

    def _group_tokens(self) -> list[tuple[int, int, bool]]:
        """Return the ranges of natural language, each with a flag that is False for a comment."""
        tokens = [
            token for token in self._tokens if self._get_line_index(token.start()) not in self._prose_lines
        ]
        groups: list[tuple[int, int, bool]] = []
        previous_end = None
        for token in sorted([*tokens, *self._prose_lines.values()], key=re.Match.start):
            kind = token.lastgroup or "prose"
            gap = "" if previous_end is None else self._text[previous_end : token.start()]
            is_line = kind in ("comment", "prose")
            if is_line and gap.isspace() and gap.count("\n") == 1:
                groups[-1] = (groups[-1][0], token.end(), groups[-1][2])
            elif kind != "string" or " " in token[0] or self._leaks.get_overlapping(*token.span()):
                groups.append((*token.span(), kind in ("string", "prose")))
            previous_end = token.end() if is_line else None
        return groups

    def _match_brackets(self) -> dict[int, list[Span]]:
        """Map the start of each leak to the pairs of brackets around it, innermost first."""
        enclosing: dict[int, list[Span]] = {}
        stack: list[int] = []
        for bracket in _BRACKET.finditer(self._code):
            if bracket[0] in "([{":
                stack.append(bracket.start())
            elif stack:
                span = Span(stack.pop(), bracket.end())
                for leak in self._leaks.get_overlapping(*span):
                    enclosing.setdefault(leak.start, []).append(span)
        return enclosing

    def _get_line_index(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset) - 1

    def _get_line(self, index: int) -> Span:
        return Span(self._line_starts[index], self._line_starts[index + 1] - 1)

    def _read_line(self, index: int) -> str:
        return self._text[slice(*self._get_line(index))] if 0 <= index < len(self._line_starts) - 1 else ""

    def _find_describing_code(self, start: int, end: int) -> Iterator[Span]:
        """Yield the code that describes the target named at `start`: their line, record or entries."""
        index = self._get_line_index(start)
        line = self._get_line(index)
        token_index = bisect_right(self._token_starts, start) - 1
        token = self._tokens[token_index] if token_index >= 0 else None
        if token and token.end() < end:
            token = None
        prefix = self._text[max(line.start, start - _MAX_LINE_LENGTH) : start]
        other_text = ""
        if token:
            window = max(token.start(), start - _MAX_LINE_LENGTH), min(token.end(), end + _MAX_LINE_LENGTH)
            other_text = self._leaks.get_other_text(self._prose, *window)
        is_name = len(normalize_words(other_text)) < 2
        if token and not token["string"]:
            code = self._code[line.start : token.start()]
            if (
                _VALUE.search(code)
                and not cues.is_credit(prefix)
                and (is_name or cues.has_personal_term(code))
            ):
                yield line
            elif not cues.is_credit(prefix) and (is_name or cues.has_personal_term(other_text)):
                yield from self._find_entries(self._get_line_index(token.end() - 1), 1, is_record=is_name)
            return
        if not token:
            yield Span(line.start, self._get_line(self._get_line_index(end - 1)).end)
        is_credit = cues.is_credit(prefix.rpartition(",")[2])
        if not is_credit and (record := self._find_record(start, token, is_name=is_name)):
            yield record
            return
        entry = _ENTRY.match(self._read_line(index))
        is_key = bool(entry and start < line.start + entry.start("value"))
        if is_key or not token:
            yield from self._find_nested_lines(index)
        elif is_name and _CONDITION.match(prefix):
            yield from self._find_entries(index, 1, is_record=False)
        if not token and prefix.strip().startswith("[") and not entry:
            yield from self._find_entries(index, 1, is_record=True)
        elif entry and not is_key:
            is_record = is_name and not is_credit and bool(_IDENTITY_KEY.search(entry["key"]))
            yield from self._find_entries(index, 1, is_record=is_record)
            if "-" not in entry["indent"]:
                yield from self._find_entries(index, -1, is_record=is_record)

    def _find_record(self, start: int, token: re.Match[str] | None, *, is_name: bool) -> Span | None:
        if start not in self._brackets or not token:
            return None
        group = self._find_record_brackets(self._brackets[start])
        if self._code[token.end() : token.end() + 4].lstrip().startswith((":", "=>")):
            return self._find_item(token.start(), group.end - 1)
        if group.end - group.start > _MAX_RECORD_LENGTH:
            return None
        content = self._code[group.start + 1 : token.start()] + self._code[token.end() : group.end - 1]
        if _STATEMENT.search(content) or "," not in content:
            return None
        is_call = self._code[group.start] == "(" and self._code[group.start - 1 : group.start].isalnum()
        if not _VALUE.search(content) or (is_call and not is_name):
            return None
        values = self._leaks.get_other_text(self._prose, group.start + 1, group.end - 1).split(",")
        if not is_call and all(" " in value.strip() and value.istitle() for value in values if value.strip()):
            return self._find_item(token.start(), group.end - 1)
        if not is_call and (comma := _TRAILING_COMMA.match(self._code, group.end)):
            return Span(group.start, comma.end())
        return Span(group.start + 1, group.end - 1)

    def _find_record_brackets(self, groups: list[Span]) -> Span:
        """Return the innermost of `groups`, or the object with personal fields of which it is a value."""
        for inner, outer in pairwise(groups):
            is_value = _KEY_END.search(self._code[max(outer.start, inner.start - 8) : inner.start])
            if not is_value or outer.end - outer.start > _MAX_RECORD_LENGTH:
                break
            siblings = self._text[outer.start : inner.start] + self._text[inner.end : outer.end]
            if cues.has_personal_term(siblings) and "{" not in siblings[1:]:
                return outer
        return groups[0]

    def _find_item(self, start: int, end: int) -> Span:
        """Return the comma-separated item at `start`, with its comma."""
        depth = 0
        for offset in range(start, end):
            depth += (self._code[offset] in "([{") - (self._code[offset] in ")]}")
            if self._code[offset] == "," and not depth:
                return Span(start, offset + 1)
        return Span(start, end)

    def _find_nested_lines(self, index: int) -> Iterator[Span]:
        """Yield the lines that are indented under line `index`, and the bracket that closes them."""
        entry = _ENTRY.match(line := self._read_line(index))
        indent = len(entry["indent"]) if entry else _get_indent(line)
        while (line := self._read_line(index := index + 1)).strip() and _get_indent(line) > indent:
            yield self._get_line(index)
            if _get_indent(closing := self._read_line(index + 1)) == indent and closing.strip() in (
                "}",
                ")",
                "]",
            ):
                yield self._get_line(index + 1)

    def _find_entries(self, index: int, step: int, *, is_record: bool) -> Iterator[Span]:
        """Yield the adjacent assignments that describe the person on line `index`, in direction `step`."""
        first = _ENTRY.match(self._read_line(index))
        keys = {first["key"]} if first else set()
        while entry := _ENTRY.match(line := self._read_line(index := index + step)):
            if (index, step, is_record) in self._visited_entries:
                return
            first = first or entry
            depth = len(entry["indent"]) - len(first["indent"])
            is_item = "-" in entry["indent"] and not depth
            if depth < 0 or (not depth and entry["key"] in keys) or (is_item and step > 0):
                return
            keys.add(entry["key"])
            self._visited_entries.add((index, step, is_record))
            is_personal = cues.has_personal_term(entry["key"]) or self._filter.refers_to_target(line)
            is_field = is_record and _is_same_record(first["key"], entry)
            if _LITERAL_VALUE.match(entry["value"]) and (is_personal or is_field):
                yield self._get_line(index)
                yield from self._find_nested_lines(index)
            if is_item:
                return


def _is_same_record(name_key: str, entry: re.Match[str]) -> bool:
    """Return whether `entry` is a field of the record whose `name_key` has a target's name."""
    prefix = re.split(r"[_.]", name_key)[0]
    if prefix != name_key and prefix.lower() not in ("full", "first", "last", "display"):
        return entry["key"].startswith(prefix)
    is_mapping = name_key.lower() != "user" and "=" not in entry[0]
    return is_mapping or not cues.is_technical_key(entry["key"])


def _get_indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _mask_delimiters(token: re.Match[str]) -> str:
    text = token[0]
    if token["string"]:
        return f" {text[1:-1]} "
    marker = _COMMENT_MARKER.match(text) if token["comment"] else None
    if marker:
        return text[marker.end() :].rjust(len(text))
    return _DELIMITER.sub(lambda delimiter: " " * len(delimiter[0]), text)


def _mask_content(token: re.Match[str]) -> str:
    return f'"{" " * (len(token[0]) - 2)}"' if token["string"] else " " * len(token[0])
