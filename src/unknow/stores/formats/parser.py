"""Select the parser for a file by its magic bytes, then by its suffix, and unpack containers."""

import base64
import email
import email.policy
import io
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from gzip import GzipFile
from pathlib import PurePath
from typing import IO
from zipfile import ZipFile

import numpy as np

from unknow.core.errors import UnknowError
from unknow.stores.formats import sqlite
from unknow.stores.formats.chunks import Chunk, ParsedFile, build_binary_chunks
from unknow.stores.formats.grids import parse_delimited, parse_spreadsheet
from unknow.stores.formats.json_records import parse_json
from unknow.stores.formats.markup import parse_markup
from unknow.stores.formats.pdf import parse_pdf
from unknow.stores.formats.text import parse_log, parse_prose
from unknow.stores.grids import DELIMITED_SUFFIXES, SPREADSHEET_SUFFIXES
from unknow.stores.tables import JSON_SUFFIXES

MAX_FILE_BYTES = 256 * 1024**2
MAX_NESTING_DEPTH = 4
_PROSE_SUFFIXES = ("", ".txt", ".text", ".md", ".markdown", ".rst")
_CONTROL_BYTES = bytes([*range(7), *range(14, 26)])
_ZLIB_HEADERS = (b"x\x01", b"x\x5e", b"x\x9c", b"x\xda")
_MAX_DIGEST_BYTES = 64
_PRINTER_SETTINGS = re.compile(r"(?:xl|word|ppt)/printerSettings/printerSettings\d*\.bin")
# The base64 forms of the magic numbers of gzip, ZIP, PDF, PNG, JPEG and GIF.
_BASE64_PREFIXES = ("H4sI", "UEsDB", "JVBERi0", "iVBORw0KGg", "/9j/", "R0lGOD")
# At least 8 characters of hex-encoded UTF-8 text.
_HEX_TEXT = re.compile(
    r"(?<![0-9a-f])(?=[0-9a-f]{16})(?:[2-7][0-9a-f]|0[9ad]|(?:[cd]|e[0-9a-f][89ab])[0-9a-f][89ab][0-9a-f]){8,}+",
    re.IGNORECASE,
)
_BASE64_FILE = re.compile(
    rf"(?:{'|'.join(_BASE64_PREFIXES)})[A-Za-z0-9+/]{{24}}(?:[A-Za-z0-9+/]|\r?\n(?=[A-Za-z0-9+/]{{4}}))*+"
)


class FileParser:
    """Parser for one file, with a single decompression budget for all files nested in it."""

    def __init__(self) -> None:
        self.unpacked_bytes = 0
        self._depth = 0

    def parse(self, name: str, data: bytes, sidecars: Mapping[str, bytes] | None = None) -> ParsedFile:
        """Parse a file, falling back to its printable strings if it is corrupt or unsupported.

        Args:
            name: The file name. Its suffix selects among the text formats.
            data: The file's content.
            sidecars: The content of a SQLite database's sidecar files, keyed by suffix such as "-wal".

        Returns:
            The chunks. A parse error is recorded in `unread_reasons` and is not raised.
        """
        self._depth += 1
        try:
            if self._depth > MAX_NESTING_DEPTH + 1:
                raise UnknowError(f"nested more than {MAX_NESTING_DEPTH} levels deep")
            return self._parse_by_format(PurePath(name), data, sidecars or {})
        except UnknowError as error:
            cause = str(error)
        except Exception as error:
            # Parsers raise many exception types on corrupt files, and the messages may quote content.
            cause = f"corrupt, or not in the expected format ({type(error).__name__})"
        finally:
            self._depth -= 1
        return ParsedFile(
            build_binary_chunks("the file's bytes", b"\xff".join([data, *(sidecars or {}).values()])), [cause]
        )

    def _parse_by_format(self, name: PurePath, data: bytes, sidecars: Mapping[str, bytes]) -> ParsedFile:
        suffix = name.suffix.lower()
        if data.startswith(sqlite.MAGIC_BYTES):
            parsed_file = sqlite.parse_database(data, sidecars, self.parse_blob)
            return self.decode_embedded_data(parsed_file, b"".join([data, *sidecars.values()]))
        if data.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in data[:1024]):
            return parse_pdf(data, self.parse)
        if data.startswith(b"PK\x03\x04"):
            return self._parse_zip(data, suffix)
        if suffix == ".xls" and data.startswith(b"\xd0\xcf\x11\xe0"):
            return ParsedFile(
                parse_spreadsheet(data, suffix).chunks
                + build_binary_chunks("the file's bytes", data, is_redundant=True)
            )
        if data.startswith(b"\x1f\x8b"):
            return self._parse_compressed(name.stem, GzipFile(fileobj=io.BytesIO(data)))
        if data.startswith(_ZLIB_HEADERS):
            with suppress(zlib.error):
                decompressor = zlib.decompressobj()
                inflated = decompressor.decompress(data, MAX_FILE_BYTES + 1)
                # A truncated stream, or one with trailing data, would leave bytes unread.
                if (decompressor.eof and not decompressor.unused_data) or len(inflated) > MAX_FILE_BYTES:
                    return self._parse_compressed("", io.BytesIO(inflated))
        if suffix == ".eml":
            return self._parse_email(data)
        if data.startswith(b"{\\rtf"):
            raise UnknowError("RTF, whose markup can split a name. Only its printable strings were searched")
        with suppress(UnicodeDecodeError):
            # Tolerate a few control bytes: text exports can contain a stray NUL, while binary data has many.
            if len(data) - len(data.translate(None, _CONTROL_BYTES)) <= 1 + len(data) // 100:
                return self.decode_embedded_data(_parse_text(data.decode(), suffix, name.stem), data)
        raise UnknowError("binary, encrypted or not UTF-8. Only its printable strings were searched")

    def decode_embedded_data(self, parsed_file: ParsedFile, data: bytes) -> ParsedFile:
        """Append decoded hex text and base64-encoded files to the chunks that embed them.

        Args:
            parsed_file: The file to update in place.
            data: The file's bytes, used to skip the base64 search if they have no known magic number.

        Returns:
            parsed_file, with an unread reason for each embedded file that could not be read.
        """
        for chunk in parsed_file.chunks:
            for encoded in _HEX_TEXT.findall(chunk.raw_text):
                chunk.raw_text += f"\n{bytes.fromhex(encoded).decode(errors='replace')}"
        if not any(prefix.encode() in data for prefix in _BASE64_PREFIXES):
            return parsed_file
        for chunk in parsed_file.chunks:
            for match in _BASE64_FILE.finditer("" if chunk.is_redundant else chunk.raw_text):
                if re.match(r"[A-Za-z0-9+/]", chunk.raw_text[max(0, match.start() - 1) : match.start()]):
                    continue
                encoded = "".join(match[0].split())
                encoded = encoded[:-1] if len(encoded) % 4 == 1 else encoded
                embedded = self.parse("", base64.b64decode(encoded + "=="))
                chunk.raw_text += "".join(
                    f"\n{embedded_chunk.raw_text}" for embedded_chunk in embedded.chunks
                )
                parsed_file.unread_reasons += [
                    f"{chunk.location}, base64 data: {reason}" for reason in embedded.unread_reasons[:1]
                ]
        return parsed_file

    def _read_within_budget(self, stream: IO[bytes] | GzipFile) -> bytes:
        with stream:
            data = stream.read(max(0, MAX_FILE_BYTES - self.unpacked_bytes) + 1)
        self.unpacked_bytes += len(data)
        if self.unpacked_bytes > MAX_FILE_BYTES:
            raise UnknowError(f"unpacks to more than the limit of {MAX_FILE_BYTES:,} bytes")
        return data

    def _parse_compressed(self, name: str, stream: IO[bytes] | GzipFile) -> ParsedFile:
        decompressed_file = self.parse(name, self._read_within_budget(stream))
        return ParsedFile(decompressed_file.chunks, decompressed_file.unread_reasons)

    def _parse_zip(self, data: bytes, suffix: str) -> ParsedFile:
        parsed_archive = ParsedFile()
        with ZipFile(io.BytesIO(data)) as archive:
            parsed_archive.chunks += build_binary_chunks("the archive's comment", archive.comment)
            for entry in archive.infolist():
                parsed_archive.chunks.append(
                    name_chunk := Chunk(f"{entry.filename}, its name", entry.filename)
                )
                if entry.flag_bits & 1:
                    parsed_archive.unread_reasons.append(f"{entry.filename}: encrypted")
                    continue
                member = self.parse(entry.filename, self._read_within_budget(archive.open(entry)))
                for chunk in member.chunks:
                    chunk.parent = chunk.parent or name_chunk
                if _PRINTER_SETTINGS.fullmatch(entry.filename):  # Excel stores a driver's settings as bytes.
                    member.unread_reasons = []
                parsed_archive.add_embedded_file(entry.filename, member)
        if suffix not in SPREADSHEET_SUFFIXES:
            return parsed_archive
        sheets = parse_spreadsheet(data, suffix)
        for chunk in parsed_archive.chunks:
            # Comments and properties are searched normally. The XML parts with cells duplicate the rows.
            chunk.is_redundant = bool(
                re.match(r"xl/(?:worksheets/|sharedStr|workbook)|content\.xml", chunk.location)
            )
            chunk.prose, chunk.parent = "", None
        return ParsedFile(sheets.chunks + parsed_archive.chunks, parsed_archive.unread_reasons, sheets.redact)

    def _parse_email(self, data: bytes) -> ParsedFile:
        parsed_file = ParsedFile()
        for part_number, part in enumerate(
            email.message_from_bytes(data, policy=email.policy.default).walk(), 1
        ):
            headers = "\n".join(f"{key}: {value}" for key, value in part.items())
            parsed_file.chunks.append(Chunk(f"headers of part {part_number}", headers))
            if isinstance(body := part.get_payload(decode=True), bytes):
                if part.get_content_maintype() == "text":
                    body = body.decode(part.get_content_charset("utf-8"), errors="replace").encode()
                name = part.get_filename() or ("part.html" if part.get_content_subtype() == "html" else "")
                parsed_file.add_embedded_file(f"part {part_number}", self.parse(name, body))
        parsed_file.chunks += build_binary_chunks("the file's bytes", data, is_redundant=True)
        return parsed_file

    def parse_blob(self, data: bytes) -> ParsedFile:
        """Parse the value of a BLOB column.

        Args:
            data: The value, whose format is detected from its content.

        Returns:
            The chunks. A digest of up to 64 bytes or an embedding has no unread reasons.
        """
        if len(data) > _MAX_DIGEST_BYTES and _is_embedding(data):
            return ParsedFile(build_binary_chunks("", data, is_redundant=True))
        parsed_file = self.parse("", data)
        return ParsedFile(parsed_file.chunks) if len(data) <= _MAX_DIGEST_BYTES else parsed_file


def _is_embedding(data: bytes) -> bool:
    """Return whether data is a float vector. Text and compressed data decode to very large floats."""
    with np.errstate(invalid="ignore"):
        candidate_magnitudes = (
            np.abs(np.frombuffer(data, f"<f{width}")) for width in (4, 8) if len(data) % width == 0
        )
        return (
            any(
                (magnitudes < 1000).all() and (magnitudes > 1e-6).any() for magnitudes in candidate_magnitudes
            )
            and not data.isascii()
        )


def _parse_text(text: str, suffix: str, stem: str) -> ParsedFile:
    # A malformed file is still searched in full, but cannot be redacted.
    with suppress(UnknowError, ValueError, RecursionError):
        if suffix in JSON_SUFFIXES:
            return parse_json(text, stem, is_json_lines=suffix != ".json")
        if suffix in DELIMITED_SUFFIXES:
            return parse_delimited(text, suffix, stem)
    if suffix in (".html", ".htm", ".xhtml"):
        return parse_markup(text)
    if suffix in (".xml", ".rels", ".svg"):
        return ParsedFile(parse_markup(text).chunks)
    if suffix in _PROSE_SUFFIXES:
        return parse_prose(text)
    return parse_log(text) if suffix == ".log" else ParsedFile(parse_log(text).chunks)
