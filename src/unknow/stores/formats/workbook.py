"""Remove rows from an Excel workbook, preserving the numbers, styles and formulas of the other rows."""

import io
import re
from collections.abc import Mapping
from itertools import count
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

from unknow.core.errors import UnknowError

_ROW = re.compile(rb"<row\b([^<>]*?)(?:/>|>.*?</row>)", re.DOTALL)
_ROW_NUMBER = re.compile(rb'\br="(\d+)"')
_SHARED_CELL = re.compile(rb"""<c\b[^<>]*\bt=["']s["'][^<>]*>\s*<v>(\d+)</v>""")
_SHARED_STRING = re.compile(rb"<si\s*/>|<si>.*?</si>", re.DOTALL)
_SHARED_FORMULA = re.compile(rb"<f\b[^<>]*\bref=")
_MERGED_ROWS = re.compile(rb'<mergeCell ref="[A-Z]+(\d+):[A-Z]+(\d+)"')
_CALC_CHAIN_ENTRY = re.compile(rb"<[^<>]*calcChain\.xml[^<>]*/>")
_SHARED_STRINGS_PART = "xl/sharedStrings.xml"


def remove_workbook_rows(data: bytes, row_numbers_by_sheet: Mapping[str, set[int]]) -> bytes:
    """Return a copy of an XLSX file without the given rows.

    Args:
        data: The workbook file's content.
        row_numbers_by_sheet: The 1-based row numbers to remove, keyed by sheet name.

    Raises:
        UnknowError: If a retained row shares a merged cell or formula with a removed row, or the XML layout
            is unsupported.
    """
    with ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
        parts = {entry.filename: archive.read(entry) for entry in entries}
    used_string_indices: set[int] = set()
    for name, part in _get_sheet_part_names(parts).items():
        parts[part] = _remove_sheet_rows(parts[part], row_numbers_by_sheet.get(name, set()))
        used_string_indices.update(map(int, _SHARED_CELL.findall(parts[part])))
    if (
        _SHARED_STRINGS_PART in parts
    ):  # Cells reference shared strings by index, so blank the unused ones in place.
        string_indices = count()
        parts[_SHARED_STRINGS_PART] = _SHARED_STRING.sub(
            lambda string: string[0] if next(string_indices) in used_string_indices else b"<si><t></t></si>",
            parts[_SHARED_STRINGS_PART],
        )
    # Excel rebuilds a missing calculation chain, but reports a stale one as corruption.
    if parts.pop("xl/calcChain.xml", None):
        for manifest in ("[Content_Types].xml", "xl/_rels/workbook.xml.rels"):
            parts[manifest] = _CALC_CHAIN_ENTRY.sub(b"", parts[manifest])
    output = io.BytesIO()
    with ZipFile(output, "w") as archive:
        for entry in entries:
            if entry.filename in parts:
                archive.writestr(entry, parts[entry.filename])
    return output.getvalue()


def _get_sheet_part_names(parts: Mapping[str, bytes]) -> dict[str, str]:
    relationships = {
        relationship.get("Id"): relationship.get("Target", "")
        for relationship in fromstring(parts["xl/_rels/workbook.xml.rels"])
    }
    return {
        sheet.get("name", ""): "xl/" + relationships[value].removeprefix("/xl/")
        for sheet in fromstring(parts["xl/workbook.xml"]).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def _remove_sheet_rows(sheet: bytes, row_numbers: set[int]) -> bytes:
    removed_count = 0
    for top, bottom in (map(int, bounds) for bounds in _MERGED_ROWS.findall(sheet)):
        if top in row_numbers and not row_numbers.issuperset(range(top, bottom + 1)):
            raise UnknowError("retained rows share a merged cell with a matching row. Unmerge it")

    def filter_row(row: re.Match[bytes]) -> bytes:
        nonlocal removed_count
        number_match = _ROW_NUMBER.search(row[1])
        if not number_match or int(number_match[1]) not in row_numbers:
            return row[0]
        if _SHARED_FORMULA.search(row[0]):
            raise UnknowError("retained rows share a formula with a matching row")
        removed_count += 1
        return b""

    sheet = _ROW.sub(filter_row, sheet)
    if removed_count != len(row_numbers):
        raise UnknowError("the workbook's XML layout is not supported. Save it again in Excel")
    return sheet
