"""Process-wide test setup, and fixtures that write input files."""

import os
import signal
import zipfile
from xml.sax.saxutils import escape

import pytest

# Fix the timestamp, so that the results of two runs are identical.
os.environ["SOURCE_DATE_EPOCH"] = "1800000000"
# A background job ignores SIGINT, and the subprocesses that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

OOXML_NAMESPACE = "http://schemas.openxmlformats.org"


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes to a path under tmp_path, and returns that path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def build_cell_xml(reference, value):
    if isinstance(value, str):
        return f'<c r="{reference}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    return f'<c r="{reference}"><v>{value}</v></c>'


def build_sheet_xml(rows, merged_range):
    body = ""
    for row_number, row in enumerate(rows, 1):
        cells = "".join(
            build_cell_xml(f"{chr(65 + index)}{row_number}", value) for index, value in enumerate(row)
        )
        body += f'<row r="{row_number}">{cells}</row>'
    body = f"<sheetData>{body}</sheetData>"
    if merged_range:
        body += f'<mergeCells><mergeCell ref="{merged_range}"/></mergeCells>'
    return f'<worksheet xmlns="{OOXML_NAMESPACE}/spreadsheetml/2006/main">{body}</worksheet>'


@pytest.fixture
def write_workbook(tmp_path):
    """Return a function that writes a minimal XLSX file from rows keyed by sheet name."""

    def write(name, sheets, merged_range=""):
        relationship_types = f"{OOXML_NAMESPACE}/officeDocument/2006/relationships"
        relationships_template = (
            f'<Relationships xmlns="{OOXML_NAMESPACE}/package/2006/relationships">{{}}</Relationships>'
        )
        sheet_elements = sheet_relationships = ""
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for sheet_number, (title, rows) in enumerate(sheets.items(), 1):
                archive.writestr(
                    f"xl/worksheets/sheet{sheet_number}.xml", build_sheet_xml(rows, merged_range)
                )
                sheet_elements += f'<sheet name="{title}" sheetId="{sheet_number}" r:id="r{sheet_number}"/>'
                sheet_relationships += (
                    f'<Relationship Id="r{sheet_number}" Type="{relationship_types}/worksheet" '
                )
                sheet_relationships += f'Target="worksheets/sheet{sheet_number}.xml"/>'
            root_relationship = (
                f'<Relationship Id="r0" Type="{relationship_types}/officeDocument" Target="xl/workbook.xml"/>'
            )
            workbook = (
                f'<workbook xmlns:r="{relationship_types}"><sheets>{sheet_elements}</sheets></workbook>'
            )
            archive.writestr("_rels/.rels", relationships_template.format(root_relationship))
            archive.writestr("xl/_rels/workbook.xml.rels", relationships_template.format(sheet_relationships))
            archive.writestr("xl/workbook.xml", workbook)
        return tmp_path / name

    return write
