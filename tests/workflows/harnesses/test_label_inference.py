"""Cells and columns whose meaning differs from what their value or name suggests."""

import pytest
from workflows.harnesses.mock_models import write_table
from workflows.harnesses.test_score import HEADER, simulate_predictions

from unknow import UnknowError, harness_score
from unknow.workflows.harnesses.config import RunSettings
from unknow.workflows.harnesses.task import read_task

LABEL_NAMES = dict(zip("abcd", ("spam", "ham", "phishing", "malware"), strict=True))
ROWS = [[LABEL_NAMES[label] for label in row] for row in simulate_predictions(200)]
ROWS_WITHOUT_GOLD = [row[:3] for row in ROWS]


@pytest.fixture
def score_rows(tmp_path):
    def write_and_score(rows, header=HEADER[:3], **options):
        return harness_score(write_table(tmp_path / "t.csv", header, rows), **options)

    return write_and_score


@pytest.mark.parametrize("cell", ["ERROR", "[error]", "Error: bad key sk-123", "timeout", "NA"])
def test_simultaneous_failures_do_not_count_as_agreement(score_rows, cell):
    unchanged_rows = [
        [teacher_label, student_label, student_label] for teacher_label, student_label, _ in ROWS_WITHOUT_GOLD
    ]
    result = score_rows([*unchanged_rows, *[[cell, "spam", cell]] * 40])
    assert result.ranking == score_rows([*unchanged_rows, *[["", "spam", ""]] * 40]).ranking
    assert result.verdict == "cannot tell"
    assert "sk-123" not in result.model_dump_json()


@pytest.mark.parametrize(
    ("word", "other", "column_count"),
    [("error", "warning", 3), ("error", "x", 4), ("none", "x", 3), ("malware: worm", "x", 3)],
)
def test_error_or_placeholder_word_can_be_a_label(score_rows, word, other, column_count):
    rows = [row[:column_count] for row in ROWS]
    renamed = [[{"spam": word, "ham": other}.get(label, label) for label in row] for row in rows]
    assert (
        score_rows(renamed, HEADER[:column_count]).ranking == score_rows(rows, HEADER[:column_count]).ranking
    )


@pytest.mark.parametrize("cell", ["NA", "None", "TODO", "unlabelled"])
def test_placeholder_is_not_a_gold_label(score_rows, cell):
    results = [
        score_rows([[*row[:3], row[3] if index < 80 else filler] for index, row in enumerate(ROWS)], HEADER)
        for filler in (cell, "")
    ]
    assert results[0].ranking == results[1].ranking


def test_boolean_spellings_are_equivalent(score_rows):
    boolean_rows = [[label in ("spam", "ham") for label in row] for row in ROWS]
    mixed = [
        [
            teacher_label,
            int(student_label),
            ("no", "Yes")[harnessed_label] if index % 2 else harnessed_label,
            float(gold),
        ]
        for index, (teacher_label, student_label, harnessed_label, gold) in enumerate(boolean_rows)
    ]
    expected = score_rows(boolean_rows, HEADER).ranking
    assert score_rows(mixed, HEADER).ranking == expected
    assert score_rows([map(int, row) for row in boolean_rows], HEADER, labels=[0, 1]).ranking == expected


@pytest.mark.parametrize("reply", ["Label: {}", "This is {}.", "{}\n\nIt has a link"])
def test_verbose_replies_are_not_penalized(score_rows, reply):
    rows = [
        [teacher_label, student_label, reply.format(harnessed_label) if index % 3 else harnessed_label]
        for index, (teacher_label, student_label, harnessed_label) in enumerate(ROWS_WITHOUT_GOLD)
    ]
    assert score_rows(rows).ranking == score_rows(ROWS_WITHOUT_GOLD).ranking


@pytest.mark.parametrize("options", [{}, {"labels": list(LABEL_NAMES.values())}])
@pytest.mark.parametrize(
    ("name", "values"), [("label", ["inbox"]), ("label", ["inbox", "work"]), ("group", ["x"]), ("id", ["7"])]
)
def test_unrelated_column_with_reserved_name_is_ignored(score_rows, name, values, options):
    rows = [[*row, values[index % len(values)]] for index, row in enumerate(ROWS_WITHOUT_GOLD)]
    assert score_rows(rows, [*HEADER[:3], name], **options).ranking == score_rows(ROWS_WITHOUT_GOLD).ranking


def test_inferred_column_is_reported_and_can_be_disabled(score_rows):
    rows, header = [[*row, row[0] == row[2]] for row in ROWS], [*HEADER[:3], "label", "parent"]
    label_note, parent_note = score_rows(rows, header).notes
    assert "--gold ''" in label_note
    assert "parent puts the rows in 2 groups" in parent_note
    assert score_rows(rows, header, gold="", group="").ranking == score_rows(ROWS_WITHOUT_GOLD).ranking


def test_few_gold_labels_disjoint_from_predictions_are_rejected(score_rows):
    with pytest.raises(UnknowError, match="column gold: no model ever gives"):
        score_rows(
            [[*row, index if index < 5 else ""] for index, row in enumerate(ROWS_WITHOUT_GOLD)], HEADER
        )


def test_misspelled_gold_label_is_reported(score_rows):
    assert "'phising'" in score_rows([*ROWS, ["spam", "spam", "ham", "phising"]], HEADER).notes[0]


def test_repeated_item_counts_once(score_rows):
    rows = [[*row, index] for index, row in enumerate(ROWS_WITHOUT_GOLD[:20])]
    single_gain, repeated_gain = (
        score_rows(rows * repeat_count, [*HEADER[:3], "id"]).delta_teacher for repeat_count in (1, 20)
    )
    assert (repeated_gain.low, repeated_gain.high) == pytest.approx((single_gain.low, single_gain.high))


def test_manual_labels_are_matched_by_input_after_rows_are_reordered(score_rows, tmp_path):
    rows, header = [[*row[:3], f"mail {index}"] for index, row in enumerate(ROWS)], [*HEADER[:3], "text"]
    labeled_rows = [(f"row {index + 1}", row[3], f"mail {index}") for index, row in enumerate(ROWS)]
    labelled = write_table(tmp_path / "l.csv", ["id", "gold", "input"], labeled_rows)
    assert score_rows(rows[::-1], header, labelled=labelled).ranking == score_rows(ROWS, HEADER).ranking


def write_and_read_task(directory, header, rows, **options):
    return read_task(write_table(directory / "t.csv", header, rows), RunSettings(**options))


def test_unrelated_label_and_parent_columns_of_task_are_ignored(tmp_path):
    rows = [(f"mail {index}", "inbox", "NA") for index in range(9)]
    loaded_task = write_and_read_task(tmp_path, ["message", "label", "parent"], rows, labels=[0, 1])
    assert [note.split()[2] for note in loaded_task.notes] == ["label", "message"]
    assert ({item.gold for item in loaded_task.items}, len({item.group for item in loaded_task.items})) == (
        {None},
        9,
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["TODO"] * 7 + ["spam", "ham"], "Name the labels"), (["x"] * 9, "1 different value")],
)
def test_label_set_is_not_inferred_from_uninformative_column(tmp_path, cells, message):
    with pytest.raises(UnknowError, match=message):
        write_and_read_task(tmp_path, ["text", "label"], enumerate(cells))


def test_corrections_with_conflicting_ids_are_matched_by_input(tmp_path):
    corrections = write_table(tmp_path / "c.csv", ["id", "text", "label"], [[1, "Another", "b"]])
    rows = [[1, "One mail"], [2, "Another"]]
    loaded_task = write_and_read_task(tmp_path, ["id", "text"], rows, labels="a,b", corrections=corrections)
    assert [item.human_label for item in loaded_task.items] == [None, "b"]
