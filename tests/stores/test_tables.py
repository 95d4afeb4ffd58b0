"""Reading tables from delimited text, JSON and spreadsheets."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unknow import scan
from unknow.core.errors import UnknowError
from unknow.stores.grids import parse_delimited_rows
from unknow.stores.tables import read_table

REQUIRED_COLUMNS = ("question", "answer")
EXPECTED_ROWS = [{"question": "Born, when?", "answer": "1992"}, {"question": "Where?", "answer": "Tromsø"}]
JSON_RECORDS = ['{"Query": "Born, when?", "answer": 1992}', '{"question": "Where?", "answer": ["Tromsø"]}']


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", 'question,answer\n"Born, when?",1992\nWhere?,Tromsø'),
        ("t.csv", 'question, answer,,\n"Born, when?", 1992,,\nquestion, answer,,\nWhere?, Tromsø,,'),
        ("t.CSV", "\ufeffProbes, May\r\n;\r\n Query ;ANSWER\r\nBorn, when?;1992\r\n;\r\nWhere?;Tromsø\r\n"),
        ("t.csv", "```csv\nquestion;answer\nBorn,\u00a0when?;1992\0\nWhere?;Tromsø\n```"),
        ("t.csv", "\ufeffquestion;answer\nBorn, when?;1992\n\ufeffQuestion;Answer\nWhere?;Tromsø"),
        ("t.jsonl", "".join(f"\ufeff{record}\n" for record in JSON_RECORDS)),
        ("t.tsv", "question\tanswer\nBorn, when?\t1992\nWhere?\tTromsø\n"),
        ("t.json", f"[{','.join(JSON_RECORDS)}]"),
        ("t.json", f'{{"probes": [{",".join(JSON_RECORDS)}]}}'),
        ("t.json", "\n".join(JSON_RECORDS)),
        ("t.jsonl", "\n\n".join(JSON_RECORDS)),
    ],
)
def test_all_formats_yield_the_same_rows(write_file, name, text):
    assert read_table(write_file(name, text), REQUIRED_COLUMNS, {"query": "question"}) == EXPECTED_ROWS


def test_workbook_title_rows_and_notes_sheet_are_skipped(write_workbook):
    probes = [["Probes"], [], ["Question", "Answer"], ["Born, when?", 1992], ["Where?", "Tromsø"]]
    assert (
        read_table(write_workbook("t.xlsx", {"Notes": [["Read me"]], "Probes": probes}), REQUIRED_COLUMNS)
        == EXPECTED_ROWS
    )


def test_canonical_column_takes_precedence_over_synonym(write_file):
    rows = read_table(write_file("t.csv", "query,question\na,b"), ["question"], {"query": "question"})
    assert rows == [{"query": "a", "question": "b"}]


def test_every_row_has_every_column(write_file):
    rows = read_table(write_file("t.jsonl", '{"a": 1}\n{"a": null, "b": true}'), ["a"])
    assert rows == [{"a": "1", "b": ""}, {"a": "", "b": "true"}]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "", "no rows"),
        ("t.csv", "question,answer\n", "no rows"),
        ("t.csv", "question,reply\na,b", "line 1: no column named answer"),
        ("t.csv", "question,answer,Answer\na,b,c", "more than one column"),
        ("t.csv", "question,answer\na,b\nBorn, when?,1992", "line 3: 3 cells"),
        ("t.csv", 'question,answer\na,"b\nc,d', "line 2.*Close each quote"),
        ("t.jsonl", '{"question": "a", "answer": "b"}\n{"question": }', "line 2, column 14"),
        ("t.jsonl", '{"question": "a", "answer": "b"}\n{"question": "c"}', "record 2: no column"),
        ("t.json", '{"answer": "a", "answer": "b"}', "duplicate key"),
        ("t.json", "[1]", "record 1: expected an object"),
        ("t.xlsx", "not a workbook", "not a readable spreadsheet"),
    ],
)
def test_invalid_table_error_names_file_and_cause(write_file, name, text, message):
    with pytest.raises(UnknowError, match=f"{name}.*{message}"):
        read_table(write_file(name, text), REQUIRED_COLUMNS)


CELL_STRATEGY = st.text('aø1,;\t"\n ', min_size=1, max_size=8).map(str.strip).filter(bool)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(CELL_STRATEGY, CELL_STRATEGY), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_csv_round_trip_preserves_rows(tmp_path_factory, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([REQUIRED_COLUMNS, *rows])
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    path.write_bytes(text.getvalue().encode())
    assert read_table(path, REQUIRED_COLUMNS) == [
        dict(zip(REQUIRED_COLUMNS, row, strict=True)) for row in rows
    ]


@pytest.mark.parametrize("preamble", ["", "Alerts of May\n", "Exported,2020-01-02\n"])
def test_single_column_table_is_not_split_at_commas(write_file, preamble):
    path = write_file("t.csv", f"{preamble}Text\nHalf price, today\nMeet at ten\nPay, now\n")
    texts = [row["text"] for row in read_table(path, [], {"text": "text"})]
    assert texts == ["Half price, today", "Meet at ten", "Pay, now"]


def test_title_row_is_not_mistaken_for_single_column_header(write_file):
    path = write_file("t.csv", "Question\nquestion,answer\nWhere?,Oslo\n")
    assert read_table(path, REQUIRED_COLUMNS) == [{"question": "Where?", "answer": "Oslo"}]


def test_semicolon_delimiter_is_preferred_when_every_row_has_a_comma(write_file):
    path = write_file("t.csv", "Name;Cafe\u0301, Ort\nVoss, Mara;Oslo\n")
    assert read_table(path, []) == [{"name": "Voss, Mara", "café, ort": "Oslo"}]


def test_unquoted_comma_is_rejected_despite_padded_header(write_file):
    with pytest.raises(UnknowError, match="line 2: 5 cells"):
        read_table(write_file("t.csv", "question,answer,,\nBorn, when?,1992,,\n"), REQUIRED_COLUMNS)


def test_redaction_is_refused_if_retained_row_shares_merged_cell(write_workbook, tmp_path):
    rows = [["team", "name"], ["Sales", "Mara Voss"], ["", "Owen Pryce"]]
    path = write_workbook("t.xlsx", {"Data": rows}, merged_range="A2:A3")
    (copy,) = scan(path, target="Mara Voss", redact_to=tmp_path / "clean").copies
    assert (copy.outcome, "merged cell" in copy.note) == ("refused", True)


def test_column_name_in_data_row_does_not_affect_delimiter_detection():
    rows = parse_delimited_rows("name,by\nMara Voss,email;text\nOwen Pryce,post\n", ".csv", ["text"])
    assert rows[1].cells == ("Mara Voss", "email;text")


def test_merged_cell_value_applies_to_each_row(write_workbook):
    rows = [["subject", "answer"], ["Mara Voss", "Oslo"], ["", "bees"], ["", "Graz"]]
    path = write_workbook("t.xlsx", {"Data": rows}, merged_range="A2:A3")
    assert [row["subject"] for row in read_table(path, ["answer"])] == ["Mara Voss", "Mara Voss", ""]


def test_sheet_without_known_column_is_skipped(write_workbook):
    path = write_workbook("t.xlsx", {"Notes": [["by", "Ann"], ["on", "Monday"]], "Data": [["text"], ["Hi"]]})
    assert read_table(path, [], {"text": "text"}) == [{"text": "Hi"}]
