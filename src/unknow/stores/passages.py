"""The Passage retrieval unit, and the splitting of text into passage-sized chunks."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

from unknow.text.name_fields import join_name_fields
from unknow.text.segmentation import Segment, iter_segments

MAX_CHUNK_WORDS = 70
SEGMENT_SEPARATOR = "\n\n"
"""Separator after a heading, list item or field in a chunk, where a space would merge two sentences."""
_SUBJECT_NAME_COLUMNS = ("firstname", "givenname", "lastname", "familyname", "surname")


@dataclass(frozen=True)
class Passage:
    """The unit of retrieval: a chunk of a document, or one row or record.

    Attributes:
        text: The text that is indexed and shown to the model.
        title: The document's title, or the name in the row.
        source: The path or URL that the passage was read from.
        location: The position in source, such as "line 12" or "customers rowid 7".
        fields: The (column, value) pairs of a row or record. Empty for prose.
        table: The table of a database row.
    """

    text: str
    title: str
    source: str
    location: str
    document: str
    """Identifier shared by all passages of one document."""
    parents: tuple[str, ...] = ()
    """For a database row, the `document` of each row that it references."""
    fields: tuple[tuple[str, str], ...] = ()
    table: str = ""


def split_sentences(text: str) -> list[str]:
    """Split text into sentences.

    Args:
        text: Plain text or Markdown.

    Returns:
        The sentences in order. A heading, list item or field counts as a sentence.
    """
    return [segment.text for segment in iter_segments(text)]


def split_into_chunks(text: str) -> list[str]:
    """Split text into passage-sized chunks, at sentence boundaries where possible.

    Args:
        text: Plain text or Markdown.

    Returns:
        Chunks of at most MAX_CHUNK_WORDS words, not counting short leading headings.
    """
    return [chunk_text for _, chunk_text in iter_chunks_with_line_numbers(text)]


def iter_chunks_with_line_numbers(text: str) -> Iterator[tuple[int, str]]:
    """Yield (first line number, chunk) pairs. A heading starts a chunk and stays with the text below it."""
    group: list[Segment] = []
    word_count = 0
    for segment in (*_split_long_segment(unsplit_segment) for unsplit_segment in iter_segments(text)):
        segment_word_count = len(segment.text.split())
        has_only_headings = all(member.is_heading for member in group) and word_count <= MAX_CHUNK_WORDS // 4
        if not has_only_headings and (
            segment.is_heading or word_count + segment_word_count > MAX_CHUNK_WORDS
        ):
            yield group[0].line, _join_segments(group)
            group, word_count = [], 0
        group.append(segment)
        word_count += segment_word_count
    if group:
        yield group[0].line, _join_segments(group)


def format_fields(fields: Iterable[tuple[str, str]]) -> str:
    """Format a record on one line.

    Args:
        fields: The (key, value) pairs.

    Returns:
        Text of the form "key: value; key: value", with whitespace in the values collapsed.
    """
    return "; ".join(f"{key}: {' '.join(value.split())}" for key, value in fields)


def get_row_name(fields: Sequence[tuple[str, str]]) -> str:
    """Return the name of the person or entity that a row describes.

    Args:
        fields: The row's (column name, value) pairs.

    Returns:
        The name, or "" if the row has none.
    """
    values = {_normalize_column_key(key): value for key, value in fields}
    # A column such as `emergency_first_name` may name a third party, so it has the lowest priority.
    name_parts = [(key, values[key]) for key in _SUBJECT_NAME_COLUMNS if key in values]
    name = values.get("fullname") or next(iter(join_name_fields(name_parts)), "") or values.get("name")
    return " ".join(name.split()) if name else next(iter(join_name_fields(fields)), "")


@lru_cache(maxsize=4096)
def _normalize_column_key(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def _split_long_segment(segment: Segment) -> Iterator[Segment]:
    words = segment.text.split()
    words_per_part = math.ceil(len(words) / math.ceil(len(words) / MAX_CHUNK_WORDS))
    for start in range(0, len(words), words_per_part):
        yield replace(segment, text=" ".join(words[start : start + words_per_part]))


def _join_segments(group: list[Segment]) -> str:
    text = group[0].text
    for previous, segment in pairwise(group):
        ends_sentence = previous.text.rstrip("\"'”’»)]").endswith(tuple(".!?…。！？"))
        text += (" " if ends_sentence and not segment.text[0].islower() else SEGMENT_SEPARATOR) + segment.text
    return text
