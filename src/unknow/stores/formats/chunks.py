"""The data model that every file parser produces."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple

from unknow.stores.passages import format_fields
from unknow.stores.records import Fields, get_record_text, get_record_title
from unknow.text.decoding import extract_strings
from unknow.text.name_fields import join_name_fields
from unknow.text.phrase_index import Span

_MAX_STRINGS_PER_CHUNK = 2000


@dataclass(eq=False, slots=True)
class Chunk:
    """A paragraph, row or record: the smallest unit that is reported or removed. Compared by identity."""

    location: str
    raw_text: str
    """All text in the chunk, including markup, metadata and decoded data."""
    prose: str = ""
    """The visible free text, if any."""
    title: str = ""
    fields: Fields = ()
    table: str = ""
    document: str = ""
    """Identifier shared by the chunks of one embedded document. Empty for the file's top-level text."""
    referenced_chunks: Sequence[Chunk] = ()
    """The rows or records that this one references, for example through a foreign key."""
    handler_chunks: Sequence[Chunk] = ()
    """The subset of `referenced_chunks` that is referenced only through a column such as `created_by`."""
    parent: Chunk | None = None
    """The enclosing heading, key or element."""
    header_row: Chunk | None = None
    """The first row of the Markdown table that this chunk is a row of."""
    continues_previous: bool = False
    """Whether the chunk follows the previous one with no blank line in between."""
    is_binary: bool = False
    """Whether the text was extracted from binary data, where words may lack boundaries."""
    is_redundant: bool = False
    """Whether the chunk mostly duplicates others, so that it counts only for a target that they do not match.
    """

    @property
    def text(self) -> str:
        """The prose if there is any, and otherwise the formatted fields."""
        return self.prose or format_fields(self.fields)


class RedactedFile(NamedTuple):
    """The bytes of a file after chunks were removed, and a note about side effects."""

    data: bytes
    note: str = ""


@dataclass
class ParsedFile:
    """The chunks of a file, and the reasons why parts of it could not be read."""

    chunks: list[Chunk] = field(default_factory=list)
    unread_reasons: list[str] = field(default_factory=list)
    """One reason for each part of the file, or the whole file, that was not read."""
    redact: Callable[[set[Chunk]], RedactedFile] | None = None
    """Returns the file without the given chunks, and may raise `UnknowError`. None if unsupported."""
    is_database: bool = False
    open_database: Callable[[], AbstractContextManager[sqlite3.Connection]] | None = None
    """Opens a private copy of the database as it was parsed. None for other formats."""
    redact_spans: Callable[[set[Chunk], Mapping[Chunk, Sequence[Span]]], RedactedFile] | None = None
    """Like `redact`, but also removes spans of the raw text of other chunks. None if unsupported."""

    def add_embedded_file(self, name: str, embedded_file: ParsedFile) -> None:
        """Add the chunks and unread reasons of an attachment or archive member.

        Args:
            name: The prefix for each chunk's location and document, and for each reason.
            embedded_file: The parsed member. Its chunks are modified in place.
        """
        for chunk in embedded_file.chunks:
            chunk.location = f"{name}, {chunk.location}"
            chunk.document = f"{name}, {chunk.document}"
        self.chunks += embedded_file.chunks
        self.unread_reasons += [f"{name}: {reason}" for reason in embedded_file.unread_reasons]


def build_record_chunk(location: str, fields: Fields, table: str, *, extra_text: str = "") -> Chunk:
    """Build the chunk of a row or record.

    Args:
        location: The record's position in its file. Also used as its `document`.
        fields: The (normalized key, value) pairs.
        table: The name of the table, sheet or list that contains the record.
        extra_text: Text that is searched but is not a field, such as the content of a BLOB.

    Returns:
        A chunk whose title and prose are taken from fields.
    """
    title = get_record_title(fields)
    # Values are adjacent, so that a name split over two columns still matches.
    raw_text = " |\n".join(
        [
            *dict.fromkeys([title, *join_name_fields(fields)]),
            ", ".join([value for _, value in fields]),
            extra_text,
        ]
    )
    return Chunk(location, raw_text, get_record_text(fields), title, fields, table, document=location)


def build_binary_chunks(location: str, data: bytes, *, is_redundant: bool = False) -> list[Chunk]:
    """Build chunks from the printable strings in data."""
    extracted_strings = extract_strings(data)
    return [
        Chunk(
            location,
            "\n".join(extracted_strings[start : start + _MAX_STRINGS_PER_CHUNK]),
            is_binary=not is_redundant,
            is_redundant=is_redundant,
        )
        for start in range(0, len(extracted_strings), _MAX_STRINGS_PER_CHUNK)
    ]


def join_redacted_parts(parts: Iterable[str]) -> RedactedFile:
    """Concatenate the retained text parts into a UTF-8 file."""
    return RedactedFile("".join(parts).encode())
