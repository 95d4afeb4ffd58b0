"""Read JSON records and table rows as passages, one document per record."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

from unknow.core.json_files import read_json_records
from unknow.stores.grids import find_header_index, read_grids, validate_row_width
from unknow.stores.passages import Passage, format_fields, get_row_name, split_into_chunks

type Fields = tuple[tuple[str, str], ...]
"""The (key, value) pairs of a record, in source order. A key can repeat."""

_TEXT_KEYS = ("text", "content", "body", "passage")
_TITLE_KEYS = ("subject", "title", "name")


def read_json_passages(path: Path) -> Iterator[Passage]:
    """Yield the passages of each record in a JSON or JSON Lines file."""
    for position, record in enumerate(read_json_records(path), 1):
        fields = tuple(flatten_fields(record if isinstance(record, dict) else {"text": record}))
        yield from _build_prose_passages(path, f"record {position}", fields) or _build_row_passages(
            path, f"record {position}", fields
        )


def read_json_metadata_passages(path: Path) -> Iterator[Passage]:
    """Yield a passage for each prose record that has fields which `read_json_passages` omits."""
    for position, record in enumerate(read_json_records(path), 1):
        fields = tuple(flatten_fields(record)) if isinstance(record, dict) else ()
        title = _get_first_value(fields, *_TITLE_KEYS)
        metadata = tuple((key, value) for key, value in fields if key not in (*_TEXT_KEYS, "id"))
        if get_record_text(fields) and any(" ".join(value.split()) != title for _, value in metadata):
            yield from _build_row_passages(path, f"record {position}", metadata)


def read_grid_passages(path: Path) -> Iterator[Passage]:
    """Yield the passages of each row in a delimited file or spreadsheet."""
    for grid in read_grids(path, ["text"]):
        header_row_index = find_header_index(grid)
        header = grid[header_row_index]
        # Title rows can name the table's data subject. A single row is not a header.
        for row in grid[:header_row_index] if len(grid) > 1 else grid:
            yield from _build_prose_passages(path, row.location, (("text", "; ".join(row.non_empty_cells)),))
        columns = [
            normalize_field_name(cell) or f"column {position}"
            for position, cell in enumerate(header.cells, 1)
        ]
        is_prose = set(columns) <= {*_TEXT_KEYS, *_TITLE_KEYS, "id"}
        for row in grid[header_row_index + 1 :]:
            validate_row_width(path, header, row)
            fields = tuple((column, cell) for column, cell in zip(columns, row.cells, strict=False) if cell)
            yield from (
                is_prose and _build_prose_passages(path, row.location, fields)
            ) or _build_row_passages(path, row.location, fields)


def get_record_text(fields: Fields) -> str:
    """Return the free text of a record.

    Args:
        fields: The record's fields, with normalized keys.

    Returns:
        The values of the text, content, body and passage fields, separated by blank lines, or "".
    """
    return "\n\n".join([value for key, value in fields if key in _TEXT_KEYS])


def get_record_title(fields: Fields) -> str:
    """Return the title of a record.

    Args:
        fields: The record's fields, with normalized keys.

    Returns:
        The subject field, else the name in the record, else the title field, else "".
    """
    # In a record with a name, "title" is a job title or an honorific.
    return _get_first_value(fields, "subject") or get_row_name(fields) or _get_first_value(fields, "title")


def _build_prose_passages(path: Path, location: str, fields: Fields) -> list[Passage]:
    chunks = split_into_chunks(get_record_text(fields))
    title = _get_first_value(fields, *_TITLE_KEYS)
    return [
        Passage(
            text=chunk_text,
            title=title,
            source=str(path),
            location=f"{location}, part {part_number}" if len(chunks) > 1 else location,
            document=f"{path}#{location}",
        )
        for part_number, chunk_text in enumerate(chunks, 1)
    ]


def _build_row_passages(path: Path, location: str, fields: Fields) -> list[Passage]:
    if not fields:
        return []
    title = get_record_title(fields)
    return [Passage(format_fields(fields), title, str(path), location, f"{path}#{location}", fields=fields)]


def _get_first_value(fields: Fields, *keys: str) -> str:
    return next(
        (" ".join(value.split()) for preferred_key in keys for key, value in fields if key == preferred_key),
        "",
    )


def normalize_field_name(name: str) -> str:
    """Normalize a column name or JSON key for lookup.

    Args:
        name: The name as written in the file.

    Returns:
        The name in NFC and lowercase, with whitespace collapsed.
    """
    return " ".join(unicodedata.normalize("NFC", name).lower().split())


def flatten_fields(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield the (dotted key, text) pairs of a decoded JSON value.

    Args:
        value: The value. Only booleans and non-blank strings are yielded, so numbers must be decoded as
            strings.
        key: The dotted key of value. List items share the key of their list.
    """
    if isinstance(value, dict):
        for name, item in value.items():
            yield from flatten_fields(
                item, f"{key}.{normalize_field_name(name)}" if key else normalize_field_name(name)
            )
    elif isinstance(value, list):
        for item in value:
            yield from flatten_fields(item, key)
    elif isinstance(value, bool):
        yield key, str(value).lower()
    elif isinstance(value, str) and value.strip():
        yield key, value.strip()
