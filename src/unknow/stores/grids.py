"""Read delimited text and spreadsheets as grids of text cells."""

import csv
import datetime
import io
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

lazy from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from unknow.core.errors import UnknowError
from unknow.core.text_files import read_text

DELIMITED_SUFFIXES = (".csv", ".tsv")
SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_CELL_CHARACTERS = 10_000_000
SAMPLE_ROW_COUNT = 50
"""Number of leading rows used to detect the delimiter and the header."""
# Excel's "sep=" hint, and the Markdown code fence around a table copied from a chat.
_NON_DATA_LINE = re.compile(r"sep=.?|```\w*")


@dataclass(frozen=True)
class Row:
    """One row of a delimited file or a sheet."""

    location: str
    cells: tuple[str, ...]
    line_numbers: range
    """The row's 1-based line numbers in the file, or its row number in the sheet."""

    @property
    def non_empty_cells(self) -> list[str]:
        """The cells that have a value."""
        return [cell for cell in self.cells if cell]


def read_grids(path: Path, expected_columns: Collection[str] = ()) -> list[list[Row]]:
    """Read a delimited file or spreadsheet without interpreting its header.

    Args:
        path: The file. Any suffix outside SPREADSHEET_SUFFIXES is read as delimited text.
        expected_columns: Lowercase column names that help to detect the delimiter.

    Returns:
        One grid per non-empty sheet, without empty rows.

    Raises:
        UnknowError: If the file is missing or malformed.
    """
    is_spreadsheet = path.suffix.lower() in SPREADSHEET_SUFFIXES
    grids = _read_sheets(path) if is_spreadsheet else [_read_delimited_file(path, expected_columns)]
    return [rows for grid in grids if (rows := [row for row in grid if row.non_empty_cells])]


def find_header_index(grid: list[Row]) -> int:
    """Return the index of the first row that is about as wide as the table. Title rows are narrower."""
    rows = grid[:SAMPLE_ROW_COUNT]
    max_cell_count = max(len(row.non_empty_cells) for row in rows)
    widths = {
        index: _get_used_width(row.cells)
        for index, row in enumerate(rows)
        if 2 * len(row.non_empty_cells) > max_cell_count
    }
    median_width = statistics.median_low(widths.values())
    return next(index for index, width in widths.items() if width >= median_width)


def clean_cell(text: str) -> str:
    """Normalize no-break spaces, and remove NULs, BOMs and padding, which prevent names from matching."""
    return text.replace("\u00a0", " ").replace("\0", "").replace("\ufeff", "").strip()


def validate_row_width(path: Path, header: Row, row: Row) -> None:
    """Raise UnknowError if row is longer than header and has a value beyond its last named column."""
    if len(row.cells) > len(header.cells) and any(row.cells[_get_used_width(header.cells) :]):
        raise UnknowError(
            f"{path}, {row.location}: {len(row.cells)} cells, but the header ({header.location}) has "
            f"{len(header.cells)}. Put double quotes around values that hold the separator."
        )


def _get_used_width(cells: Sequence[str]) -> int:
    """Return the 1-based position of the last non-empty cell, or 0."""
    return max((number for number, cell in enumerate(cells, 1) if cell), default=0)


def _read_delimited_file(path: Path, expected_columns: Collection[str]) -> list[Row]:
    text = read_text(path)
    try:
        return parse_delimited_rows(text, path.suffix, expected_columns)
    except UnknowError as error:
        raise UnknowError(f"{path}, {error}") from None


def parse_delimited_rows(text: str, suffix: str, expected_columns: Collection[str] = ()) -> list[Row]:
    """Parse text as CSV, detecting whether the delimiter is a comma, a semicolon or a tab.

    Args:
        text: The file's content.
        suffix: The file's suffix. For ".tsv", a tab wins ties.
        expected_columns: Lowercase column names that help to detect the delimiter.

    Returns:
        All rows, including empty ones.

    Raises:
        UnknowError: If the quoting is invalid.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    # The first delimiter wins ties. The comma comes late because it often occurs as text in every row.
    delimiters = "\t;," if suffix.lower() == ".tsv" else ";,\t"
    delimiter = max(delimiters, key=lambda candidate: _score_delimiter(text, candidate, expected_columns))
    # Without strict=True, an unclosed quote would consume all following rows.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows, line_number = [], 1
    try:
        for cells in reader:
            if not _NON_DATA_LINE.fullmatch("".join(cells)):
                rows.append(
                    Row(
                        f"line {line_number}",
                        tuple(map(clean_cell, cells)),
                        range(line_number, reader.line_num + 1),
                    )
                )
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise UnknowError(
            f'line {line_number}: {error}. Close each quote, and write a quote inside a value as "".'
        ) from None
    return rows


def _score_delimiter(text: str, delimiter: str, expected_columns: Collection[str]) -> tuple[int, ...]:
    """Return a sort key: expected columns matched, whether the header splits, then the modal row width's
    frequency and value.
    """
    reader = csv.reader(
        io.StringIO(text[:MAX_CELL_CHARACTERS], newline=""), delimiter=delimiter, skipinitialspace=True
    )
    rows = list(islice(reader, SAMPLE_ROW_COUNT))
    rows = [cells for cells in rows if cells]
    matched_columns = [
        {cell.strip().lower() for cell in cells}.intersection(expected_columns)
        # A data row can contain a column name by chance. In that case the rows below it do not split.
        if not index or len(cells) == 1 or any(len(later_cells) > 1 for later_cells in rows[index + 1 :])
        else set()
        for index, cells in enumerate(rows)
    ]
    header_width = max(
        (len(cells) for cells, names in zip(rows, matched_columns, strict=True) if names), default=0
    )
    # A table with one column has no separator, so a spreadsheet may leave the commas in it unquoted.
    widths = Counter(len(cells) for cells in rows if len(cells) > 1 or header_width == 1)
    modal_width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return len(set().union(*matched_columns)), header_width > 1, *modal_width


def _read_sheets(path: Path) -> list[list[Row]]:
    try:
        with path.open("rb") as file:
            return list(read_sheet_grids(file, path.suffix).values())
    except FileNotFoundError:
        raise UnknowError(f"{path}: no such file.") from None
    except (CalamineError, OSError) as error:
        raise UnknowError(f"{path}: not a readable spreadsheet: {error}.") from None


def read_sheet_grids(file: BinaryIO, suffix: str) -> dict[str, list[Row]]:
    """Return the rows of each sheet in a workbook, keyed by sheet name."""
    expand_merged_cells = suffix.lower() != ".ods"  # Calamine cannot read merged cells from ODS files.
    with CalamineWorkbook.from_filelike(file) as workbook:
        sheets = (
            workbook.get_sheet_by_name(name, load_merged_cells=expand_merged_cells)
            for name in workbook.sheet_names
        )
        return {
            sheet.name: list(_iter_sheet_rows(sheet, expand_merged_cells=expand_merged_cells))
            for sheet in sheets
        }


def _iter_sheet_rows(sheet: CalamineSheet, *, expand_merged_cells: bool) -> Iterator[Row]:
    values = sheet.to_python(skip_empty_area=False)
    # A vertically merged cell is stored only in its first row, but applies to all of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if expand_merged_cells else ():
        for cells in values[top + 1 : bottom + 1]:
            if left < len(cells) and cells[left] == "" and any(cell != "" for cell in cells):
                cells[left] = values[top][left]
    for row_number, cells in enumerate(values, 1):
        yield Row(
            f"{sheet.name} row {row_number}",
            tuple(map(_format_cell, cells)),
            range(row_number, row_number + 1),
        )


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        # Spreadsheets store 1992 as 1992.0, and show 15 digits.
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, datetime.time):
        return str(value).removesuffix(":00")
    return clean_cell(str(value))
