"""Text extraction from inline PDF, ZIP (Office, OpenDocument) and gzip attachments."""

import base64
import gzip
import io
import re
import zipfile
from functools import lru_cache
from typing import IO

lazy from pypdf import PdfReader

from unknow.text.decoding import extract_strings

MAX_EXTRACTED_BYTES = 64 << 20
_MAX_ARCHIVE_DEPTH = 3
# The base64 encodings of the three file signatures.
_ATTACHMENT = re.compile(
    r"(?:data:[^,]{0,200};base64,)?(?P<data>(?:JVBERi0|UEsDB|H4sI)[A-Za-z0-9+/=\r\n]{24,}+)"
)
_MEDIA_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".mp3", ".mp4", ".ttf", ".odttf")


def is_attachment(value: str) -> bool:
    """Return whether `value` is a PDF, ZIP or gzip file, as base64 or as a data URL."""
    return bool(_ATTACHMENT.fullmatch(value))


@lru_cache(maxsize=8)
def extract_attachment_text(value: str) -> str | None:
    """Return the text of a file for which `is_attachment(value)` holds.

    Returns:
        The text, or None if the file is damaged or encrypted, or exceeds `MAX_EXTRACTED_BYTES`.
    """
    try:
        return _Extractor().extract_text(base64.b64decode(value.rpartition(",")[2] + "=="), 0)
    except Exception:  # pypdf and zipfile raise many built-in exception types on damaged files.
        return None


class _Extractor:
    def __init__(self) -> None:
        self._remaining_bytes = MAX_EXTRACTED_BYTES

    def extract_text(self, data: bytes, depth: int) -> str:
        if depth > _MAX_ARCHIVE_DEPTH:
            raise ValueError(f"Archives are nested more than {_MAX_ARCHIVE_DEPTH} levels deep.")
        if data.startswith(b"%PDF-"):
            return _extract_pdf_text(data)
        if data.startswith(b"\x1f\x8b"):
            return self._extract_member(gzip.GzipFile(fileobj=io.BytesIO(data)), depth)
        if data.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                members = [
                    member for member in archive.infolist() if not member.filename.endswith(_MEDIA_SUFFIXES)
                ]
                texts = [self._extract_member(archive.open(member), depth) for member in members]
                return "\n".join([*archive.namelist(), *texts])
        return "\n".join(extract_strings(data))

    def _extract_member(self, stream: IO[bytes] | gzip.GzipFile, depth: int) -> str:
        with stream:
            data = stream.read(self._remaining_bytes + 1)
        self._remaining_bytes -= len(data)
        if self._remaining_bytes < 0:
            raise ValueError(f"The attachment expands to more than {MAX_EXTRACTED_BYTES} bytes.")
        return self.extract_text(data, depth + 1)


def _extract_pdf_text(data: bytes) -> str:
    reader = PdfReader(io.BytesIO(data))
    fields = [*(reader.metadata or {}).values(), *(reader.get_form_text_fields() or {}).values()]
    return "\n".join([*(page.extract_text() for page in reader.pages), *map(str, filter(None, fields))])
