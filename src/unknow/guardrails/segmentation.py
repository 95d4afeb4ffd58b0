"""Segmentation of a document into the passages, rows and records that are removed or retained as units."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

# A quoted cell can contain line breaks.
_LINE = re.compile(r'(?:(?<![^,;\t\n])"(?:[^"]++|"")*+"(?![^,;\t\r\n])|[^"\n]++|")++\n?|\n')
_SEPARATOR_LINE = re.compile(r"[\s=*_-]*")
_HEADING = re.compile(r"(#{1,6}) ")
_LIST_MARKER = re.compile(r"\s*(?:[-*•]|\d+[.)]|\[\d+\])\s+")
_FIELD = re.compile(r"[*\"']*([^\W\d][\w.-]*(?: [\w.-]+){0,2})[*\"']*(?::| : |：)")
_FIELD_WORD = re.compile(r"\b(?:name|date|number|address|title|id|place|type|code)\b", re.IGNORECASE)
_ROW = re.compile(
    r"\S\t|\||\w  +\w|[;,] [\w ]{1,30}[:=]|[^\s\d][,;]\S|\d[,;][^\s\d]|^[({[].*[)}\]],?$"
    r"|^[\w.]+=(?:\"[^\"]*\"|\S*) [\w.]+="
    r"|^\[?\d+[:/-]\d\d[\d:/T.Z -]*[] ]|^[^\s:]+:\d+:"  # A log line or a line of grep output.
)
_TABLE_RULE = re.compile(r"[ :|-]*\|[ :|-]*")
_FULL_NAME = re.compile(r"([^\W\d][\w'’.-]*) ([^\W\d][\w'’-]*)")
_SENTENCE_END = re.compile(r"[.!?…。！？][\"'”’)\]*]*$")
_NAME_ROW = re.compile(r"\|?[ *]*(?:full )?name[ *]*[|,\t]", re.IGNORECASE)
LOG_PREFIX = re.compile(
    r"(?:\[?(?:(?:[A-Z][a-z]{2} +\d\d? )?\d+[:/-]\d\d[\d:/T.,Z+-]*|TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL)"
    r"[]: ]+)+|\[(?:trace|debug|info|warn|warning|error)\] |(?:\d{1,3}\.){3}\d{1,3} "
)
_MAX_CELL_WORDS = 3
_MAX_SHORT_LINE_WORDS = 8
TITLE_LEVEL = 7
"""The level of a title line that is a name, below the six Markdown levels. Other titles are one deeper."""
_MAX_ROW_CHARACTERS = 500


class Segment(NamedTuple):
    """A heading, paragraph, list item, row, record or email, as a range of offsets."""

    start: int
    end: int
    level: int = 0
    """The heading level, or 0 if the segment is not a heading or a title."""
    is_list_item: bool = False
    is_row: bool = False
    scope_end: int = 0
    """End offset of the dependent text (lines after a colon, a header's table, an email's body), or 0."""
    first_key: str = ""
    """The first key of a block of `key: value` lines, or ""."""
    is_mail: bool = False


class _Line(NamedTuple):
    start: int
    end: int
    body: str
    """The line without its indentation and list marker."""
    indent: int
    is_list_item: bool

    @property
    def is_unterminated(self) -> bool:
        return not _SENTENCE_END.search(self.body[-8:])

    @property
    def is_short(self) -> bool:
        return (
            self.is_unterminated
            and len(self.body.split(maxsplit=_MAX_SHORT_LINE_WORDS)) <= _MAX_SHORT_LINE_WORDS
        )

    @property
    def is_row(self) -> bool:
        cells = self.body[:_MAX_ROW_CHARACTERS].split(", ")
        has_cells = (
            self.is_unterminated
            and len(cells) > 2
            and all(cell.count(" ") < _MAX_CELL_WORDS for cell in cells)
        )
        return has_cells or bool(LOG_PREFIX.match(self.body) or _ROW.search(self.body[:_MAX_ROW_CHARACTERS]))

    @property
    def field_key(self) -> str:
        """The key of a `key: value` line, or "". A name, as in "Jon Berg: pilot", is not a key."""
        match = _FIELD.match(self.body)
        return (
            match[1]
            if match and (_FIELD_WORD.search(match[1]) or not _starts_with_full_name(match[1]))
            else ""
        )


class _BlockLayout(NamedTuple):
    """The format of a block of consecutive lines."""

    is_table: bool
    is_record: bool
    """Whether the block has `key: value` lines."""
    is_wrapped: bool
    is_paragraph: bool
    """Whether blank lines separate the block from others, so that a single line break is a weak boundary."""


def split_segments(text: str) -> list[Segment]:
    """Split `text` into contiguous segments that cover it. Each includes the blank lines that follow it."""
    segments = list(_iter_segments(text)) or [Segment(0, 0)]
    starts = [0, *(segment.start for segment in segments[1:]), len(text)]
    return [
        segment._replace(start=start, end=end)
        for segment, (start, end) in zip(segments, pairwise(starts), strict=True)
    ]


def _iter_segments(text: str) -> Iterator[Segment]:
    lines = [_parse_line(match) for match in _LINE.finditer(text)]
    blocks = [list(block) for is_separator, block in groupby(lines, _is_separator_line) if not is_separator]
    for block in blocks:
        layout = _detect_block_layout(block, is_paragraph=len(blocks) > 1)
        first_line, seen_keys = block[0], {block[0].field_key}
        # A table with a "name" row is transposed: each row is a field of one person.
        is_transposed = any(_NAME_ROW.match(line.body) for line in block[2:])
        for previous_line, line in pairwise(block):
            if is_transposed or _continues_segment(first_line, seen_keys, previous_line, line, layout):
                seen_keys.add(line.field_key)
                continue
            yield _build_segment(first_line, block, layout)
            first_line, seen_keys = line, {line.field_key}
        yield _build_segment(first_line, block, layout)


def _parse_line(match: re.Match[str]) -> _Line:
    text = match[0]
    marker = _LIST_MARKER.match(text)
    body = text[marker.end() if marker else 0 :].strip()
    return _Line(*match.span(), body, len(text) - len(text.lstrip()), bool(marker))


def _is_separator_line(line: _Line) -> bool:
    return bool(_SEPARATOR_LINE.fullmatch(line.body))


def _starts_with_full_name(text: str) -> bool:
    name = _FULL_NAME.match(text)
    return bool(name and name[1][0].isupper() and name[2][0].isupper())


def _detect_block_layout(block: Sequence[_Line], *, is_paragraph: bool) -> _BlockLayout:
    starts_with_name = [_starts_with_full_name(line.body) and not line.field_key for line in block]
    is_name_list = not is_paragraph and all(starts_with_name[1:]) and sum(starts_with_name) > 1
    is_table = is_name_list or 2 * sum(line.is_row for line in block) > len(block)
    is_record = any(line.field_key and line.is_short for line in block)
    return _BlockLayout(
        is_table,
        is_record,
        not is_table and any(map(_is_wrapped_line, block, block[1:], strict=False)),
        is_paragraph,
    )


def _is_wrapped_line(previous_line: _Line, line: _Line) -> bool:
    return (
        previous_line.is_unterminated
        and line.body[0].islower()
        and not line.field_key
        and not line.is_list_item
    )


def _continues_segment(
    first_line: _Line, seen_keys: set[str], previous_line: _Line, line: _Line, layout: _BlockLayout
) -> bool:
    if _HEADING.match(line.body) or _HEADING.match(first_line.body) or _introduces_block(first_line):
        return False
    if line.indent > first_line.indent:
        return True
    if layout.is_table:
        # A message of a log or a chat can wrap.
        return bool(LOG_PREFIX.match(first_line.body)) and not line.is_row and line.body[0].islower()
    if (
        line.field_key
        and (layout.is_record or first_line.is_short)
        and (first_line.field_key or not first_line.is_list_item)
    ):
        return line.field_key not in seen_keys
    if line.is_list_item:
        return False
    is_same_paragraph = (layout.is_paragraph or first_line.is_list_item) and not _starts_with_full_name(
        line.body
    )
    return (
        layout.is_wrapped
        or is_same_paragraph
        or previous_line.is_unterminated
        or (first_line.is_short and not first_line.is_list_item)
    )


def _introduces_block(line: _Line) -> bool:
    return line.body.endswith(":") and not line.indent and not line.is_list_item


def _build_segment(first_line: _Line, block: Sequence[_Line], layout: _BlockLayout) -> Segment:
    if heading := _HEADING.match(first_line.body):
        return Segment(first_line.start, first_line.end, len(heading[1]))
    is_row = first_line.is_row and (first_line.is_unterminated or (layout.is_table and len(block) > 1))
    is_title = len(block) == 1 and first_line.is_short and not (first_line.is_list_item or is_row)
    # A title that is a name ranks above other titles.
    level = is_title * (TITLE_LEVEL + (not _starts_with_full_name(first_line.body)))
    is_header = first_line is block[0] and len(block) > 1 and _TABLE_RULE.fullmatch(block[1].body)
    scope_end = block[-1].end if is_header or _introduces_block(first_line) else 0
    return Segment(
        first_line.start,
        first_line.end,
        level,
        first_line.is_list_item,
        is_row,
        scope_end,
        "" if is_row else first_line.field_key,
    )
