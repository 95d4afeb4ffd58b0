"""Read text, Markdown, HTML and PDF files as passages, one document per file."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

lazy from pypdf import PdfReader
lazy from selectolax.lexbor import LexborHTMLParser

from unknow.core.errors import UnknowError
from unknow.core.text_files import read_text
from unknow.stores.passages import Passage, iter_chunks_with_line_numbers, split_into_chunks
from unknow.text.segmentation import iter_segments

logger = logging.getLogger("unknow")

_HEADING_SELECTOR = "h1, h2, h3, h4, h5, h6"
_BLOCK_SELECTOR = (
    f"{_HEADING_SELECTOR}, p, div, li, dt, dd, tr, pre, blockquote, section, article, header, footer, "
    "nav, aside, main, address, caption, figcaption, summary, option, table, ul, ol, hr"
)
# Private-use characters preserve block and line boundaries while whitespace is collapsed.
_BLOCK_SENTINEL, _LINE_SENTINEL = "\ue000", "\ue001"


def read_text_passages(path: Path) -> Iterator[Passage]:
    """Read a plain text file, with its file name as the title."""
    return _build_passages(path, "", _split_with_line_locations(read_text(path)))


def read_markdown_passages(path: Path) -> Iterator[Passage]:
    """Read a Markdown file, with its first heading as the title."""
    text = read_text(path)
    title = next((segment.text for segment in iter_segments(text) if segment.is_heading), "")
    return _build_passages(path, title.strip("*_`"), _split_with_line_locations(text))


def read_html_passages(path: Path) -> Iterator[Passage]:
    """Read the visible text of an HTML file, with its <title> or first <h1> as the title."""
    page = LexborHTMLParser(read_text(path))
    page.strip_tags(["script", "style", "template"], recursive=True)
    titles = [" ".join(node.text().split()) for tag in ("head > title", "h1") for node in page.css(tag)]
    for node in page.css(_BLOCK_SELECTOR):
        node.insert_before(
            _BLOCK_SENTINEL + ("# " if (node.tag or "") in _HEADING_SELECTOR.split(", ") else "")
        )
        node.insert_after(_BLOCK_SENTINEL)
    for node in page.css("br"):
        node.insert_after(_LINE_SENTINEL)
    for node in page.css("td + td, th + td, td + th, th + th"):
        node.insert_before(" | ")
    collapsed_text = " ".join(page.body.text().split()) if page.body else ""
    text = re.sub(f" ?{_LINE_SENTINEL} ?", "\n", collapsed_text).replace(_BLOCK_SENTINEL, "\n\n")
    located_chunks = [
        (f"part {number}", chunk_text) for number, chunk_text in enumerate(split_into_chunks(text), 1)
    ]
    return _build_passages(path, next(filter(None, titles), ""), located_chunks)


def read_pdf_passages(path: Path) -> Iterator[Passage]:
    """Read the text layer of a PDF, and log a warning about image-only pages.

    Raises:
        UnknowError: If the file is corrupt or has no text layer.
    """
    try:
        pages = [(page.extract_text(), page) for page in PdfReader(path).pages]
        image_page_numbers = [
            number for number, (text, page) in enumerate(pages, 1) if not text.strip() and page.images
        ]
    except Exception as error:  # pypdf raises many built-in exception types on corrupt files.
        raise UnknowError(f"{path}: not a readable PDF: {error}.") from None
    if not any(text.strip() for text, _ in pages):
        raise UnknowError(f"{path}: the PDF holds no text. If it is a scan, run OCR on it first.")
    if image_page_numbers:
        logger.warning(
            "%s: pages that hold only images were not read: %s.",
            path,
            ", ".join(map(str, image_page_numbers)),
        )
    located_chunks = [
        (f"page {number}", chunk_text)
        for number, (text, _) in enumerate(pages, 1)
        for chunk_text in split_into_chunks(text)
    ]
    return _build_passages(path, "", located_chunks)


def _split_with_line_locations(text: str) -> list[tuple[str, str]]:
    return [(f"line {line}", chunk_text) for line, chunk_text in iter_chunks_with_line_numbers(text)]


def _build_passages(path: Path, title: str, located_chunks: Iterable[tuple[str, str]]) -> Iterator[Passage]:
    title = title or " ".join(re.sub(r"[_-]", " ", path.stem).split())
    location_counts: Counter[str] = Counter()
    for base_location, text in located_chunks:
        location_counts[base_location] += 1
        location = (
            base_location
            if location_counts[base_location] == 1
            else f"{base_location}, part {location_counts[base_location]}"
        )
        yield Passage(text, title, str(path), location, document=str(path))
