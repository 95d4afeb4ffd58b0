"""Parse delimited text and spreadsheets into one chunk per row."""

import io
import re
from itertools import zip_longest

from unknow.core.errors import UnknowError
from unknow.stores.formats.chunks import (
    Chunk,
    ParsedFile,
    RedactedFile,
    build_record_chunk,
    join_redacted_parts,
)
from unknow.stores.formats.text import split_lines
from unknow.stores.formats.workbook import remove_workbook_rows
from unknow.stores.grids import Row, find_header_index, parse_delimited_rows, read_sheet_grids
from unknow.stores.records import normalize_field_name

_DATA_CELL = re.compile(r"[-+(]?\d[\d\W]*|.*@.*")
"""Matches a number, date or email address, none of which occurs in a header."""


class _Grid:
    """The row chunks of one table."""

    def __init__(self, rows: list[Row], table: str, parent: Chunk | None = None) -> None:
        rows = [row for row in rows if any(row.cells)]
        header_row_index = find_header_index(rows) if rows else 0
        self.rows_by_chunk: dict[Chunk, Row] = {}
        self._header_chunk = None
        columns: list[str] = []
        for index, row in enumerate(rows):
            fields = tuple((key or "value", cell) for key, cell in zip_longest(columns, row.cells) if cell)
            chunk = build_record_chunk(row.location, fields, table)
            chunk.parent = parent
            self.rows_by_chunk[chunk] = row
            if index < header_row_index:  # A title row can name the table's data subject.
                parent = chunk
            elif (
                index == header_row_index and len(rows) > 1 and not any(map(_DATA_CELL.fullmatch, row.cells))
            ):
                columns = list(map(normalize_field_name, row.cells))
                self._header_chunk = (
                    chunk
                    if len(row.non_empty_cells) > 1 and _looks_like_header(row, rows[index + 1])
                    else None
                )

    def get_line_numbers(self, removed_chunks: set[Chunk]) -> set[int]:
        """Return the line numbers of removed_chunks. Raise UnknowError if retained rows would lose their
        header.
        """
        if self._header_chunk in removed_chunks and not removed_chunks.issuperset(self.rows_by_chunk):
            raise UnknowError("a column is named after a target, so the table needs a manual edit")
        return {*row.line_numbers for chunk, row in self.rows_by_chunk.items() if chunk in removed_chunks}


def _looks_like_header(row: Row, next_row: Row) -> bool:
    """Return whether row has column names. If both rows contain only words, there may be no header."""
    return any(map(_DATA_CELL.fullmatch, next_row.cells)) or any(cell.islower() for cell in row.cells[:1])


def parse_delimited(text: str, suffix: str, table: str) -> ParsedFile:
    """Parse CSV or TSV text. Redaction removes whole lines and leaves the others unchanged."""
    bom = "\ufeff" if text.startswith("\ufeff") else ""
    text = text.removeprefix(bom)
    grid = _Grid(parse_delimited_rows(text, suffix), table)

    def redact(removed_chunks: set[Chunk]) -> RedactedFile:
        removed_line_numbers = grid.get_line_numbers(removed_chunks)
        return join_redacted_parts(
            [
                bom,
                *(
                    line
                    for line_number, line in enumerate(split_lines(text), 1)
                    if line_number not in removed_line_numbers
                ),
            ]
        )

    return ParsedFile(list(grid.rows_by_chunk), redact=redact)


def parse_spreadsheet(data: bytes, suffix: str) -> ParsedFile:
    """Parse a workbook into chunks for its sheet names and rows. Only .xlsx and .xlsm support redaction."""
    chunks: list[Chunk] = []
    grids = {}
    for sheet_number, (name, rows) in enumerate(read_sheet_grids(io.BytesIO(data), suffix).items(), 1):
        name_chunk = Chunk(f"name of sheet {sheet_number}", name)
        grids[name] = _Grid(rows, name, name_chunk)
        chunks += [name_chunk, *grids[name].rows_by_chunk]

    def redact(removed_chunks: set[Chunk]) -> RedactedFile:
        return RedactedFile(
            remove_workbook_rows(
                data, {name: grid.get_line_numbers(removed_chunks) for name, grid in grids.items()}
            )
        )

    return ParsedFile(chunks, redact=redact if suffix in (".xlsx", ".xlsm") else None)
