"""Read tables with named columns from delimited text, JSON, Parquet or spreadsheets."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

lazy from pyarrow import ArrowException, parquet

from unknow.core.errors import UnknowError
from unknow.core.extras import require_extra
from unknow.core.json_files import read_json_records
from unknow.stores.grids import (
    SAMPLE_ROW_COUNT,
    Row,
    clean_cell,
    find_header_index,
    read_grids,
    validate_row_width,
)
from unknow.stores.records import normalize_field_name

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
RECORD_SUFFIXES = (*JSON_SUFFIXES, ".parquet")


def read_table(path: Path, required: Sequence[str], synonyms: Mapping[str, str] = {}) -> list[dict[str, str]]:
    """Read a table as one dictionary per row.

    Args:
        path: The file. Its suffix selects the format.
        required: Lowercase names of the columns that must exist.
        synonyms: Canonical column names, keyed by alternative name.

    Returns:
        The non-empty rows, keyed by lowercase column name. Every row has every column; a missing value is "".

    Raises:
        UnknowError: If the file is unreadable or has no rows, or a column is missing or duplicated.
    """
    reader = _read_record_rows if path.suffix.lower() in RECORD_SUFFIXES else _read_grid_rows
    rows = [row for row in reader(path, required, synonyms) if any(row.values())]
    if not rows:
        raise UnknowError(f"{path}: the table has no rows.")
    empty_row = {column: "" for row in rows for column in row}
    return [empty_row | row for row in rows]


def _read_parquet_records(path: Path) -> list[object]:
    require_extra("parquet", f"The Parquet file {path}")
    try:
        return list(parquet.read_table(path).to_pylist())
    except (ArrowException, OSError) as error:
        raise UnknowError(f"{path}: not a readable Parquet file: {error}.") from None


def _read_record_rows(
    path: Path, required: Sequence[str], synonyms: Mapping[str, str]
) -> list[dict[str, str]]:
    rows = []
    reader = read_json_records if path.suffix.lower() in JSON_SUFFIXES else _read_parquet_records
    for record_number, record in enumerate(reader(path), 1):
        location = f"{path}, record {record_number}"
        if not isinstance(record, dict):
            raise UnknowError(f"{location}: expected an object with named fields.")
        if record:
            columns = _canonicalize_column_names(record, synonyms)
            _validate_columns(location, columns, required)
            rows.append(dict(zip(columns, map(_format_json_cell, record.values()), strict=True)))
    return rows


def _format_json_cell(value: object) -> str:
    match value:
        case None | []:
            return ""
        case str():
            return clean_cell(value)
        case [str(single_item)]:
            return clean_cell(single_item)
    return json.dumps(value, ensure_ascii=False, default=str)


def _read_grid_rows(path: Path, required: Sequence[str], synonyms: Mapping[str, str]) -> list[dict[str, str]]:
    grids = read_grids(path, [*required, *synonyms])
    tables = [grid[_find_header_row_index(grid, required, synonyms) :] for grid in grids]
    matching_tables = [
        table
        for table in tables
        if set(required) <= set(_canonicalize_column_names(table[0].cells, synonyms))
    ]
    if not required:
        matching_tables = [table for table in tables if _find_synonym_columns(table[0], synonyms)] or tables
    rows = []
    # Skip sheets that lack the columns. If all do, validate the first to report what is missing.
    for header, *body in matching_tables or tables[:1]:
        columns = _canonicalize_column_names(header.cells, synonyms)
        _validate_columns(f"{path}, {header.location}", columns, required)
        lowercase_header = tuple(map(str.lower, header.cells))
        for row in body:
            validate_row_width(path, header, row)
            # Concatenated files repeat the header row.
            if (
                row.cells[0].lower() != lowercase_header[0]
                or tuple(map(str.lower, row.cells)) != lowercase_header
            ):
                rows.append(
                    {column: cell for column, cell in zip(columns, row.cells, strict=False) if column}
                )
    return rows


def _find_header_row_index(grid: list[Row], required: Sequence[str], synonyms: Mapping[str, str]) -> int:
    rows = grid[:SAMPLE_ROW_COUNT]
    required_counts = [
        len(set(required) & set(_canonicalize_column_names(row.cells, synonyms))) for row in rows
    ]
    if any(required_counts):
        return required_counts.index(max(required_counts))
    index_by_width, known_columns = (
        find_header_index(grid),
        [_find_synonym_columns(row, synonyms) for row in rows],
    )
    if required or known_columns[index_by_width]:
        return index_by_width
    # Title rows can be as wide as a narrow table. A word that recurs is a value, not a column name.
    return next(
        (index for index, names in enumerate(known_columns) if names and known_columns.count(names) == 1),
        index_by_width,
    )


def _find_synonym_columns(row: Row, synonyms: Mapping[str, str]) -> set[str]:
    return synonyms.keys() & map(normalize_field_name, row.cells)


def _canonicalize_column_names(header: Iterable[str], synonyms: Mapping[str, str]) -> list[str]:
    names = list(map(normalize_field_name, header))
    # Leave a synonym unmapped if another column already has the canonical name.
    return [name if synonyms.get(name) in names else synonyms.get(name, name) for name in names]


def _validate_columns(location: str, columns: list[str], required: Sequence[str]) -> None:
    # Do not list the actual columns: in a file without a header, they are personal data.
    if missing := [name for name in required if name not in columns]:
        raise UnknowError(f"{location}: no column named {', '.join(missing)}. Needed: {', '.join(required)}.")
    if duplicates := [name for name in columns if name and columns.count(name) > 1]:
        raise UnknowError(f"{location}: more than one column maps to {duplicates[0]!r}. Rename one.")
