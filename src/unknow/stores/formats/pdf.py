"""Parse PDF files: page text, attachments, and the strings in metadata, annotations and forms."""

import io
from collections.abc import Callable, Iterator
from typing import Any

lazy from pypdf import PdfReader
lazy from pypdf.generic import TextStringObject

from unknow.core.errors import UnknowError
from unknow.stores.formats.chunks import Chunk, ParsedFile, build_binary_chunks
from unknow.stores.passages import split_into_chunks

_MIN_PAGE_TEXT_LENGTH = 200
"""A page with an image and fewer characters than this is treated as a scanned page."""
_MIN_IMAGE_PIXELS = 250_000
"""Smaller images are assumed to be logos."""
_MAX_FORM_DEPTH = 2


def parse_pdf(data: bytes, parse_attachment: Callable[[str, bytes], ParsedFile]) -> ParsedFile:
    """Parse a PDF, reporting pages with images that may contain text as unread.

    Args:
        data: The file's content.
        parse_attachment: Parses an attachment, given its name and content.

    Raises:
        UnknowError: If the file needs a password.
    """
    reader = PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise UnknowError("encrypted")
    parsed_file = ParsedFile()
    for number, page in enumerate(reader.pages, 1):
        text = page.extract_text()
        if len(text) < _MIN_PAGE_TEXT_LENGTH and page.images:
            parsed_file.unread_reasons.append(f"page {number} is an image. Run OCR on it first")
        elif _has_large_image(page):
            parsed_file.unread_reasons.append(f"page {number} has an image that may contain text")
        parsed_file.chunks += [
            Chunk(f"page {number}", chunk_text, chunk_text, continues_previous=True)
            for chunk_text in split_into_chunks(text)
        ]
    if not parsed_file.chunks and not parsed_file.unread_reasons:
        parsed_file.unread_reasons.append("its pages have no extractable text")
    for name, versions in reader.attachments.items():
        for attachment in versions:
            parsed_file.add_embedded_file(f"attachment {name}", parse_attachment(name, attachment))
    object_numbers = sorted({*reader.xref_objStm, *(*table for table in reader.xref.values())})
    for number in filter(None, object_numbers):
        if text := "\n".join(_iter_text_strings(reader.get_object(number))):
            parsed_file.chunks.append(Chunk(f"metadata or note in object {number}", text))
    parsed_file.chunks += build_binary_chunks("the file's bytes", data, is_redundant=True)
    return parsed_file


def _has_large_image(container: Any, depth: int = 0) -> bool:
    """Return whether a page or form has an image of at least _MIN_IMAGE_PIXELS."""
    resources = container["/Resources"] if "/Resources" in container else {}  # noqa: SIM401 - resolves references
    for reference in resources["/XObject"].values() if "/XObject" in resources else ():
        item = reference.get_object()
        if "/Width" in item and item["/Width"] * item["/Height"] >= _MIN_IMAGE_PIXELS:
            return True
        if depth < _MAX_FORM_DEPTH and _has_large_image(item, depth + 1):
            return True
    return False


def _iter_text_strings(value: object) -> Iterator[str]:
    if isinstance(value, TextStringObject):
        yield str(value)
    elif isinstance(value, dict | list):
        for item in dict.values(value) if isinstance(value, dict) else value:
            yield from _iter_text_strings(item)
