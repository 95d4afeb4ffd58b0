"""Parse HTML and XML into one chunk per block element. Redaction leaves all other source text unchanged."""

import html
import re
from collections import Counter
from collections.abc import Iterator

from unknow.stores.formats.chunks import Chunk, ParsedFile, RedactedFile, join_redacted_parts

_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<![^<>]*+>|<(script|style)\b.*?(?:</\1\s*>|\Z)"
    r"""|<(/?)([a-zA-Z][\w:.-]*+)(?:"[^"<]*+"|[^<>])*+>""",
    re.DOTALL | re.IGNORECASE,
)
_HEADING_TAGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_PAGE_TAGS = ("html", "head", "body", "main")
_CONTAINER_TAGS = frozenset(
    "div section article aside table tbody ul ol dl form figure details blockquote".split()
)
_BLOCK_TAGS = frozenset(
    "p li dt dd tr pre header footer nav address caption figcaption summary option select thead title "
    "meta link hr w:p w:tr a:p text:p text:h si row comment".split()
).union(_HEADING_TAGS, _PAGE_TAGS, _CONTAINER_TAGS)
_VOID_TAGS = frozenset("meta link hr br img input source area col embed wbr".split())
_SPACING_TAGS = frozenset("br td th w:tab w:tc".split())
_ROW_TAGS = ("tr", "w:tr")


def parse_markup(source: str) -> ParsedFile:
    """Parse source into chunks, each linked to its enclosing heading or container."""
    chunks: list[Chunk] = []
    line_number = 1
    # Stack of open containers and headings. Closing a container also closes the headings inside it.
    outline: list[tuple[str, Chunk]] = []
    for raw_text, opening_tag, closing_tag in _iter_block_spans(source):
        prose = " ".join(html.unescape(_TAG.sub(_get_tag_replacement, raw_text)).split())
        start_line = line_number + raw_text.count("\n", 0, len(raw_text) - len(raw_text.lstrip()))
        line_number += raw_text.count("\n")
        while (
            outline
            and opening_tag in _HEADING_TAGS
            and outline[-1][0] in _HEADING_TAGS
            and outline[-1][0] >= opening_tag
        ):
            outline.pop()
        chunk = Chunk(f"line {start_line}", raw_text, prose, parent=outline[-1][1] if outline else None)
        chunks.append(chunk)
        if opening_tag in _HEADING_TAGS or opening_tag in _CONTAINER_TAGS or opening_tag == "dt":
            if opening_tag == "dt" and outline and outline[-1][0] == "dt":
                chunk.parent = outline.pop()[1].parent
            outline.append((opening_tag, chunk))
        while closing_tag in _CONTAINER_TAGS and outline and outline.pop()[0] not in _CONTAINER_TAGS:
            pass
    titles = (
        chunk.prose
        for tag in ("<title", "<h1")
        for chunk in chunks
        if chunk.raw_text[: len(tag)].lower() == tag
    )
    title = next(filter(None, titles), "")
    for chunk in chunks:
        chunk.title = title

    source_by_chunk = {chunk: chunk.raw_text for chunk in chunks}

    def redact(removed_chunks: set[Chunk]) -> RedactedFile:
        return join_redacted_parts(
            _extract_unmatched_tags(raw_text) if chunk in removed_chunks else raw_text
            for chunk, raw_text in source_by_chunk.items()
        )

    content_chunks = [chunk for chunk in chunks if not _contains_only_plain_tags(chunk)]
    location_counts: Counter[str] = Counter()
    for chunk in content_chunks:
        location_counts[chunk.location] += 1
        if (part_number := location_counts[chunk.location]) > 1:
            chunk.location += f", part {part_number}"
    return ParsedFile(content_chunks, redact=redact)


def _contains_only_plain_tags(chunk: Chunk) -> bool:
    return (
        not chunk.prose
        and "=" not in chunk.raw_text
        and not re.search(r"(?i)<(?:!|script|style)", chunk.raw_text)
    )


def _iter_block_spans(source: str) -> Iterator[tuple[str, str, str]]:
    """Yield (source text, opening block tag, closing block tag) spans. A table row is one span."""
    start, opening_tag = 0, ""
    for tag in _TAG.finditer(source):
        name, is_closing = (tag[3] or "").lower(), bool(tag[2])
        is_in_cell = opening_tag in _ROW_TAGS and name not in (*_ROW_TAGS, "table", "tbody")
        if name not in _BLOCK_TAGS or is_in_cell:
            continue
        end = tag.end() if is_closing else tag.start()
        if end > start:
            yield source[start:end], opening_tag, name if is_closing else ""
        start, opening_tag = end, "" if is_closing else name
        if not is_closing and (name in _VOID_TAGS or name in _CONTAINER_TAGS):
            yield tag[0], name, ""
            start, opening_tag = tag.end(), ""
    yield source[start:], opening_tag, ""


def _get_tag_replacement(tag: re.Match[str]) -> str:
    return " " if (tag[3] or "").lower() in _SPACING_TAGS else ""


def _extract_unmatched_tags(raw_text: str) -> str:
    """Return the tags whose counterpart is outside raw_text, without their attributes."""
    unmatched_tags: list[str] = []
    for tag in _TAG.finditer(raw_text):
        name = (tag[3] or "").lower()
        if tag[0].lower().startswith("<!doctype"):
            unmatched_tags.append(tag[0])
        elif tag[2] and unmatched_tags and unmatched_tags[-1] == f"<{name}>":
            unmatched_tags.pop()
        elif name and name not in _VOID_TAGS and not tag[0].endswith("/>"):
            unmatched_tags.append(f"<{tag[2]}{name}>")
    return "".join(unmatched_tags)
