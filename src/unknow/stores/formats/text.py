"""Parse text files into paragraphs, list items, table rows and log entries."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from unknow.stores.formats.chunks import Chunk, ParsedFile, RedactedFile, join_redacted_parts
from unknow.text.normalization import STOPWORDS
from unknow.text.phrase_index import Span

_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
_HEADING = re.compile(r"\ufeff? {0,3}(#{1,6})[ \t\u00a0]+(.*)")
_UNDERLINE = re.compile(r"(?:(={3,})|-{3,})\s*$")
_LIST_ITEM = re.compile(r"\s*+(?:[-*+•]\s|\d{1,3}[.)]\s|\|)")
_STANDALONE_LINE = re.compile(r"\s*+(?:[\[{#]|\d+[-:/]\d|\**\w[\w ]{0,30}\**:\**\s)")
_FENCE_OR_RULE = re.compile(r"\s*+(?:```|~~~|[-=*_]{3,}\s*$|\|[-:| ]+$)")
_SENTENCE_END = tuple('.!?:。！？"”')
_FIELD_DELIMITER = re.compile(r"\S\t|[,;|][^\s\d]|\d[,;|]\d+[,;|]")
_LOWERCASE_WORD = re.compile(r"(?<![\w@.])[a-zà-öø-ÿ]+(?![\w@])")
_SENTENCE_OPENER = re.compile(r"(?:The|An?|This|Our|We)\s")
_MIN_WRAPPED_LINE_LENGTH, _MAX_WRAPPED_LINE_LENGTH = 40, 130
_MAX_LINES_PER_BLOCK = 30
_MAX_EMAIL_HEADERS = 40


@dataclass
class _Block:
    """Consecutive lines that form one chunk."""

    line_number: int
    lines: list[str]
    trailing_blank_lines: str = ""


def split_lines(text: str) -> list[str]:
    """Split text at CR, LF and CRLF only, keeping the line endings."""
    return _LINE.findall(text)


def is_record_line(line: str) -> bool:
    """Return whether `line` is a delimited row or a dated entry, and so independent of the previous line.

    Args:
        line: One line of a text file.
    """
    return bool(_FIELD_DELIMITER.search(line) or re.match(r"\[?\d+[-:/]\d", line))


def has_same_template(first: str, second: str) -> bool:
    """Return whether two lines fill the same template, ignoring capitalized words and numbers.

    Args:
        first: One line, in its original letter case.
        second: The line to compare it with.

    Returns:
        True if they share more than half of each line's lowercase words, including one that is not a
        stopword.
    """
    first_words, second_words = (set(_LOWERCASE_WORD.findall(line)) for line in (first, second))
    shared_words = first_words & second_words
    return bool(shared_words - STOPWORDS) and 2 * len(shared_words) > max(len(first_words), len(second_words))


def parse_prose(text: str) -> ParsedFile:
    """Parse plain text or Markdown into blocks, each linked to its enclosing heading or list item."""
    blocks = [*_split_records(block) for block in _iter_blocks(text)]
    chunks: list[Chunk] = []
    headers = {block.lines[0].lstrip("\ufeff").partition(": ")[0] for block in blocks[:_MAX_EMAIL_HEADERS]}
    title, is_email = "", {"From", "Subject"} <= headers
    outline: list[tuple[int, Chunk]] = []
    for index, block in enumerate(blocks):
        raw_text, first_line = "".join(block.lines), block.lines[0]
        level, heading = _parse_heading(block.lines)
        title = title or heading.strip("*_`")
        is_item = bool(_LIST_ITEM.match(first_line))
        continues_previous = index > 0 and not blocks[index - 1].trailing_blank_lines
        # Outline order: headings, then paragraphs, then list items by indentation.
        level = level or (_get_email_header_level(first_line) if is_email else 0)
        rank = level or (10 + len(first_line) - len(first_line.lstrip()) if is_item else 9)
        while outline and outline[-1][0] >= rank:
            outline.pop()
        chunk = Chunk(
            f"line {block.line_number}",
            raw_text,
            heading or raw_text.strip(),
            continues_previous=continues_previous and not is_item,
        )
        if (_FENCE_OR_RULE.match(first_line) and len(raw_text.split()) < 2) or not any(
            map(str.isalnum, raw_text)
        ):
            chunk.prose = ""  # Code fences and rules are retained regardless of their context.
        elif outline:
            chunk.parent = outline[-1][1]
        if (
            level
            or is_item
            or raw_text.rstrip().endswith(":")
            or (len(raw_text.split()) < 5 and not continues_previous)
        ):
            outline.append((rank, chunk))
        if continues_previous and first_line.startswith("|") and chunks[-1].raw_text.startswith("|"):
            chunk.header_row = chunks[-1].header_row or chunks[-1]
        chunks.append(chunk)
    for chunk in chunks:
        chunk.title = title

    def redact_spans(removed_chunks: set[Chunk], spans: Mapping[Chunk, Sequence[Span]]) -> RedactedFile:
        retained_parts: list[str] = []
        needs_separator = False
        for chunk, block in zip(chunks, blocks, strict=True):
            if chunk not in removed_chunks:
                retained_parts.append(_remove_spans("".join(block.lines), spans.get(chunk, ())))
            if chunk not in removed_chunks or needs_separator:
                retained_parts.append(block.trailing_blank_lines)
                needs_separator = not block.trailing_blank_lines
        return join_redacted_parts(retained_parts)

    return ParsedFile(
        chunks, redact=lambda removed_chunks: redact_spans(removed_chunks, {}), redact_spans=redact_spans
    )


def _remove_spans(text: str, spans: Sequence[Span]) -> str:
    """Return text without spans, which are sorted, and without the spaces that would then end a line."""
    for start, end in reversed(spans):
        prefix, suffix = text[:start], text[end:]
        text = (prefix if suffix.partition("\n")[0].strip() else prefix.rstrip(" \t")) + suffix
    return text


def parse_log(text: str) -> ParsedFile:
    """Parse a log into one chunk per entry: a line and the indented lines below it."""
    entries: list[_Block] = []
    for line_number, line in enumerate(split_lines(text), 1):
        if entries and line[0].isspace():
            entries[-1].lines.append(line)
        else:
            entries.append(_Block(line_number, [line]))
    chunks = [
        Chunk(f"line {entry.line_number}", "".join(entry.lines), continues_previous=True) for entry in entries
    ]
    source_by_chunk = {chunk: chunk.raw_text for chunk in chunks}
    return ParsedFile(
        chunks,
        redact=lambda removed_chunks: join_redacted_parts(
            raw_text for chunk, raw_text in source_by_chunk.items() if chunk not in removed_chunks
        ),
    )


def _get_email_header_level(line: str) -> int:
    """Return a heading level for a From or single-recipient To header, so it scopes the email, or else 0."""
    if line.lstrip("\ufeff").startswith("From: "):
        return 7
    return 8 if line.startswith("To: ") and line.count("@") < 2 and ";" not in line else 0


def _iter_blocks(text: str) -> Iterator[_Block]:
    block = None
    for line_number, line in enumerate(split_lines(text), 1):
        if block and line.isspace():
            block.trailing_blank_lines += line
        elif block and not block.trailing_blank_lines and _is_continuation_line(block.lines, line):
            block.lines.append(line)
        else:
            if block:
                yield block
            block = _Block(line_number, [line])
    if block:
        yield block


def _split_records(block: _Block) -> Iterator[_Block]:
    """Split a block whose lines are separate records, not one hard-wrapped paragraph."""
    is_sentence = block.lines[-1].rstrip().endswith(_SENTENCE_END)
    start = 0
    for index, (previous, line) in enumerate(pairwise(block.lines), 1):
        if line[0].isspace() or _UNDERLINE.match(line):
            continue
        last_word = "".join(previous.split()[-1:])
        is_unfinished = last_word in STOPWORDS or last_word.endswith(",")
        starts_record = not line[0].islower() and (not is_sentence or _SENTENCE_OPENER.match(line))
        if has_same_template(previous, line) or (starts_record and not is_unfinished):
            yield _Block(block.line_number + start, block.lines[start:index])
            start = index
    yield _Block(block.line_number + start, block.lines[start:], block.trailing_blank_lines)


def _is_continuation_line(lines: list[str], line: str) -> bool:
    last_line = lines[-1].rstrip()
    if _FENCE_OR_RULE.match(last_line) or _HEADING.match(last_line) or len(lines) >= _MAX_LINES_PER_BLOCK:
        return False
    if _UNDERLINE.match(line):
        return len(lines) == 1 and ":" not in last_line
    if _LIST_ITEM.match(line) or _STANDALONE_LINE.match(line) or _FENCE_OR_RULE.match(line):
        return False
    if line[0].isspace():
        return True
    if (
        last_line.endswith(_SENTENCE_END)
        or _FIELD_DELIMITER.search(line)
        or len(last_line) > _MAX_WRAPPED_LINE_LENGTH
    ):
        return False
    return len(last_line) >= _MIN_WRAPPED_LINE_LENGTH or (" " in line and line[0].islower())


def _parse_heading(lines: list[str]) -> tuple[int, str]:
    """Return the level and text of a Markdown heading, or (0, "") if lines are not a heading."""
    if atx_match := _HEADING.match(lines[0]):
        return len(atx_match[1]), atx_match[2].strip()
    if len(lines) == 2 and (underline := _UNDERLINE.match(lines[1])):
        return 1 if underline[1] else 2, lines[0].strip()
    return 0, ""
