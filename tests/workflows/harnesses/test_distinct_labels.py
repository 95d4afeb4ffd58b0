"""Similar labels are never merged, and ambiguous values are reported."""

import json
import zipfile
from xml.sax.saxutils import escape

import pyarrow as pa
import pytest
from pyarrow import parquet
from workflows.harnesses.mock_models import write_table
from workflows.harnesses.test_score import HEADER, simulate_predictions

from unknow import UnknowError, harness_score
from unknow.workflows.harnesses.config import RunSettings
from unknow.workflows.harnesses.labels import LabelSet
from unknow.workflows.harnesses.task import read_task

ROWS = simulate_predictions(200, student_accuracy=0.75, harnessed_accuracy=0.5)
LABEL_SETS = [
    ("1.1", "1.10", "1.2", "1.20"),
    ("01", "1", "001", "2"),
    ("C", "C++", "C#", "Go"),
    ("A+", "A-", "A", "A*"),
    ("+", "-", "0", "++"),
    ("NA", "EU", "APAC", "LATAM"),
    ("None", "null", "low", "high"),
    ("$5", "€5", "≤5", "≥5"),
    ("*", "**", "***", "****"),
    ("T", "F", "N", "Y"),
    ("A01", "A1", "x2", "x²"),
]


def write_workbook(path, header, rows):
    namespace = "http://schemas.openxmlformats.org"
    relationship = f"{namespace}/officeDocument/2006/relationships"
    sheet_data = "".join(
        "<row>" + "".join(f'<c t="inlineStr"><is><t>{escape(cell)}</t></is></c>' for cell in row) + "</row>"
        for row in [header, *rows]
    )
    parts = {
        "_rels/.rels": f'<Relationships><Relationship Id="r0" Type="{relationship}/officeDocument" '
        'Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook xmlns:r="{relationship}"><sheets><sheet name="S" r:id="r1"/></sheets>'
        "</workbook>",
        "xl/_rels/workbook.xml.rels": f'<Relationships><Relationship Id="r1" Type="{relationship}/worksheet" '
        'Target="worksheets/sheet1.xml"/></Relationships>',
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{sheet_data}</sheetData></worksheet>",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


@pytest.fixture
def score_rows(tmp_path):
    def write_and_score(rows, suffix=".csv", **options):
        path, header = tmp_path / f"predictions{suffix}", HEADER[: len(rows[0])]
        records = [dict(zip(header, row, strict=True)) for row in rows]
        if suffix == ".jsonl":
            path.write_text("\n".join(map(json.dumps, records)))
        elif suffix == ".parquet":
            parquet.write_table(pa.Table.from_pylist(records), path)
        else:
            (write_workbook if suffix == ".xlsx" else write_table)(path, header, rows)
        return harness_score(path, **options)

    return write_and_score


def rename_labels(names, column_count=4):
    return [[names["abcd".index(label)] for label in row[:column_count]] for row in ROWS]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx", ".parquet"])
@pytest.mark.parametrize("column_count", [3, 4])
@pytest.mark.parametrize("names", LABEL_SETS)
def test_ranking_does_not_depend_on_label_names(score_rows, names, column_count, suffix):
    expected = score_rows(rename_labels("abcd", column_count)).ranking
    assert score_rows(rename_labels(names, column_count), suffix).ranking == expected


@pytest.mark.parametrize("names", [*LABEL_SETS, ("1", "1.0", "2", "2.0"), ("AA", "Aa", "aa", "N/A")])
def test_listed_labels_stay_distinct_in_cells_and_replies(score_rows, names):
    assert score_rows(rename_labels(names), labels=names).ranking == score_rows(ROWS).ranking
    assert (
        tuple(LabelSet(names).parse_label(f"Answer: {name}\nIt fits best.") for name in names[:1])
        == names[:1]
    )
    assert tuple(LabelSet(names).parse_label(f'"{name}".') for name in names) == names


def test_student_column_stored_as_floats_is_reported(score_rows):
    rows = [
        [teacher, float(student), student, gold] for teacher, student, _, gold in rename_labels(LABEL_SETS[0])
    ]
    with pytest.raises(UnknowError, match=r"'1\.1' and '1\.10'"):
        score_rows(rows, ".csv")


def test_explicit_plus_sign_equals_unsigned_integer(score_rows):
    rows = [[f"{int(teacher):+}", *answers] for teacher, *answers in rename_labels(("-1", "0", "1", "2"))]
    assert score_rows(rows).ranking == score_rows(ROWS).ranking


def test_spreadsheet_floats_equal_integers(score_rows):
    rows = [[f"{teacher}.0", *answers] for teacher, *answers in rename_labels("0123")]
    assert score_rows(rows).ranking == score_rows(rows, labels="0,1,2,3").ranking == score_rows(ROWS).ranking


@pytest.mark.parametrize("options", [{}, {"labels": "01,02,03,04"}])
def test_column_with_stripped_zeros_is_reported(score_rows, options):
    rows = rename_labels(("01", "02", "03", "10" if not options else "04"))
    rows = [[teacher, student.lstrip("0"), *others] for teacher, student, *others in rows]
    with pytest.raises(UnknowError, match=r"(?=.*'01')(?=.*'1')"):
        score_rows(rows, **options)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("1", "1.0", "2", "3"), r"'1' and '1\.0'"),
        (("AA", "Aa", "B", "C"), "'AA' and 'Aa'"),
        (("re-sign", "resign", "stay", "retire"), "'re-sign' and 'resign'"),
        (("N/A", "low", "medium", "high"), "'N/A' is a label or a missing value"),
    ],
)
def test_ambiguous_values_are_named(score_rows, names, message):
    with pytest.raises(UnknowError, match=message):
        score_rows(rename_labels(names, 3))


def test_placeholder_shared_by_teacher_and_harness_is_not_agreement(score_rows):
    rows = [[teacher, student, student] for teacher, student, *_ in ROWS] + [["failed", "a", "failed"]] * 40
    assert score_rows(rows).verdict == "cannot tell"


def test_unlisted_label_is_not_read_as_a_similar_listed_one():
    labels = LabelSet(("1.10", "BBB", "2.5"))
    assert [labels.parse_label(reply) for reply in ("1.1", "It is 1.10.2", "It is BBB+", "BBB-")] == [
        None
    ] * 4


@pytest.mark.parametrize("names", [("1.1", "1.10"), ("01", "1"), ("+", "-"), ("NA", "EU"), ("A", "A*")])
def test_run_takes_distinct_labels_from_the_gold_column(tmp_path, names):
    rows = [(f"input {index}", names[index % 2]) for index in range(10)]
    task = read_task(write_table(tmp_path / "task.csv", ["text", "gold"], rows), RunSettings())
    assert [item.gold for item in task.items] == [gold for _, gold in rows]


def test_run_reports_an_ambiguous_marker_in_the_gold_column(tmp_path):
    rows = [(f"input {index}", ("low", "high", "N/A")[index % 3]) for index in range(12)]
    with pytest.raises(UnknowError, match="'N/A'"):
        read_task(write_table(tmp_path / "task.csv", ["text", "gold"], rows), RunSettings())


def test_region_code_is_a_group(tmp_path):
    rows = [(f"input {index}", ("NA", "EU")[index % 2]) for index in range(10)]
    task = read_task(write_table(tmp_path / "task.csv", ["text", "group"], rows), RunSettings(labels="a,b"))
    assert len({item.group for item in task.items}) == 2


def test_outage_of_the_plain_student_is_not_a_gain(score_rows):
    rows = [
        [teacher, "Error: 503" if index % 4 == 0 else student, student, gold]
        for index, (teacher, student, _, gold) in enumerate(simulate_predictions(600))
    ]
    assert score_rows(rows).verdict == score_rows([row[:3] for row in rows]).verdict == "cannot tell"
