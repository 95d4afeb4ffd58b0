"""Reading files and directories as passages."""

import json

import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from unknow.core.errors import UnknowError
from unknow.stores.documents import read_passages


def summarize_passages(path):
    return [(passage.title, passage.text, passage.location) for passage in read_passages(path)]


def build_pdf_dictionary(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def write_pdf(path, pages):
    writer = PdfWriter()
    font = build_pdf_dictionary(
        Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica")
    )
    for lines in pages:
        page = writer.add_blank_page(300, 300)
        page[NameObject("/Resources")] = build_pdf_dictionary(Font=build_pdf_dictionary(F1=font))
        stream = DecodedStreamObject()
        text_operators = " ".join(f"({line}) Tj 0 -14 Td" for line in lines)
        stream.set_data(f"BT /F1 12 Tf 20 250 Td {text_operators} ET".encode())
        page.replace_contents(stream)
    writer.write(path)
    return path


def test_directory_is_read_recursively_in_order_with_one_warning(write_file, tmp_path, caplog):
    for name in ("b/mara_voss-cv.TXT", "a.txt", ".hidden.txt", ".git/c.txt", "x.png", "y.docx"):
        write_file(name, "Some text.")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert [passage.title for passage in read_passages(tmp_path)] == ["a", "mara voss cv"]
    assert len(caplog.records) == 1
    assert "x.png, y.docx" in caplog.text


def test_markdown_is_split_at_headings(write_file):
    path = write_file("a.md", "# Mara Voss\r\n\r\nShe sails.\r\n\r\n## Work\r\nShe is a\r\nvet.\r\n")
    assert summarize_passages(path) == [
        ("Mara Voss", "Mara Voss\n\nShe sails.", "line 1"),
        ("Mara Voss", "Work\n\nShe is a vet.", "line 5"),
    ]
    assert {(passage.source, passage.document) for passage in read_passages(path)} == {(str(path), str(path))}


def test_html_yields_visible_text_and_title(write_file):
    page = """<title>Mara &amp; Co</title><style>p {}</style><h1>\n About</h1><script>track()</script>
        <p><b>M</b>ara lives in\n\n Oslo.</p><table><tr><th>Phone</th><td>555</td></tr></table>"""
    assert summarize_passages(write_file("a.html", page)) == [
        ("Mara & Co", "About\n\nMara lives in Oslo. Phone | 555", "part 1")
    ]


def test_pdf_passages_are_located_by_page(tmp_path):
    path = write_pdf(tmp_path / "cv.pdf", [["Mara was born in", "Oslo."], [], ["She sails."]])
    assert summarize_passages(path) == [
        ("cv", "Mara was born in Oslo.", "page 1"),
        ("cv", "She sails.", "page 3"),
    ]


def test_pdf_without_text_is_an_error(write_file, tmp_path):
    write_file("good.txt", "Text.")
    write_pdf(tmp_path / "scan.pdf", [[]])
    with pytest.raises(UnknowError, match=r"scan\.pdf.*OCR"):
        read_passages(tmp_path)


def test_json_records_become_prose_or_row_passages(write_file):
    records = [
        {"subject": "Mara Voss", "text": "She sails far away from home each year. " * 10},
        {"Body": "No title."},
        {"title": "CEO", "name": "Ivo Lund", "home": {"city": "Oslo"}, "age": 40, "pet": None},
    ]
    first, second, untitled, row = read_passages(write_file("a.json", json.dumps(records)))
    assert (second.title, second.location) == ("Mara Voss", "record 1, part 2")
    assert first.document == second.document != untitled.document
    assert (untitled.title, untitled.text, untitled.fields) == ("", "No title.", ())
    assert (row.title, row.text) == ("Ivo Lund", "title: CEO; name: Ivo Lund; home.city: Oslo; age: 40")
    assert dict(row.fields)["home.city"] == "Oslo"


def test_title_row_above_header_becomes_passage(write_file):
    assert summarize_passages(
        write_file("a.csv", "sep=;\nStaff;May;\nFirst name;Last name;Phone\nMara;Voss;007\n")
    ) == [
        ("", "Staff; May", "line 2"),
        ("Mara Voss", "first name: Mara; last name: Voss; phone: 007", "line 4"),
    ]


def test_table_with_only_text_columns_is_read_as_prose(write_file):
    assert summarize_passages(write_file("a.csv", "id,title,text\n1,Mara,She sails.")) == [
        ("Mara", "She sails.", "line 2")
    ]


def test_every_sheet_is_read(write_workbook):
    path = write_workbook("a.xlsx", {"A": [["name", "age"], ["Mara", 41]], "B": [[], ["name"], ["Ivo"]]})
    assert summarize_passages(path) == [
        ("Mara", "name: Mara; age: 41", "A row 2"),
        ("Ivo", "name: Ivo", "B row 3"),
    ]


@pytest.mark.parametrize("name", ["bad.pdf", "bad.json", "bad.xlsx", "bad.db", "bad.txt"])
def test_corrupt_file_raises_error(write_file, tmp_path, name):
    write_file("good.txt", "Text.")
    write_file(name, b"\xff broken" * 50)
    with pytest.raises(UnknowError, match=name):
        read_passages(tmp_path)


def test_missing_path_or_blank_directory_raises_error(write_file, tmp_path):
    with pytest.raises(UnknowError, match="no such file or directory"):
        read_passages(tmp_path / "absent")
    write_file("blank.txt", " \n")
    with pytest.raises(UnknowError, match="no readable text"):
        read_passages(tmp_path)


def test_heading_with_no_break_space_is_used_as_title(write_file):
    assert read_passages(write_file("a.md", "#\u00a0Mara Voss\n\nShe keeps bees."))[0].title == "Mara Voss"


def test_json_nesting_limit_is_enforced(tmp_path):
    def write_nested_json(depth):
        (path := tmp_path / "deep.json").write_text(
            '{"town": ' + "[" * (depth - 1) + '"Oslo"' + "]" * (depth - 1) + "}"
        )
        return path

    assert "Oslo" in read_passages(write_nested_json(500))[0].text
    for depth in (501, 3000, 300_000):
        with pytest.raises(UnknowError, match="nested more than 500 levels"):
            read_passages(write_nested_json(depth))
