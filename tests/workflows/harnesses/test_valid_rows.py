"""Failed calls, totals and merged labels do not decide a verdict."""

import random

import pytest
from workflows.harnesses.mock_models import write_table
from workflows.harnesses.test_score import HEADER, simulate_predictions

from unknow import UnknowError, harness_score
from unknow.workflows.harnesses.config import RunSettings
from unknow.workflows.harnesses.task import read_task

ROWS = [row[:3] for row in simulate_predictions(600)]


@pytest.fixture
def score_rows(tmp_path):
    def write_and_score(rows, header=HEADER[:3], **options):
        return harness_score(write_table(tmp_path / "t.csv", header, rows), **options)

    return write_and_score


def inject_failures(rows, cell, failure_rates):
    rng = random.Random(1)
    return [
        [cell if rng.random() < rate else label for label, rate in zip(row, failure_rates, strict=True)]
        for row in rows
    ]


@pytest.mark.parametrize("options", [{}, {"labels": "a,b,c,d"}])
@pytest.mark.parametrize("failure_rates", [(0, 0.3, 0), (0, 0, 0.3), (0.1, 0.4, 0.22)])
@pytest.mark.parametrize("cell", ["", "overloaded", "Dienst nicht verfügbar", "503"])
def test_failed_calls_do_not_give_identical_harness_a_verdict(score_rows, cell, failure_rates, options):
    rows = inject_failures([[teacher, label, label] for teacher, _, label in ROWS], cell, failure_rates)
    result = score_rows(rows, **options)
    assert (result.verdict, result.ranking[0].verdict) == ("cannot tell", "cannot tell")
    assert "no valid label" in result.summary


@pytest.mark.parametrize("cell", ["", "overloaded"])
def test_gain_that_holds_on_answered_rows_helps(score_rows, cell):
    assert score_rows(inject_failures(ROWS, cell, (0, 0.1, 0))).verdict == "helps"


def test_class_that_only_the_harness_predicts_is_valid(score_rows):
    assert score_rows([["a", "b", "a"], ["b", "b", "b"]] * 30).verdict == "helps"


@pytest.mark.parametrize("names", ["abcd", "0123"])
@pytest.mark.parametrize("totals", [["Total", 600, 301, 455], ["Mean:", "", "50%", "75%"]])
def test_totals_row_is_not_an_item(score_rows, names, totals):
    rows = [[index, *(names["abcd".index(label)] for label in row)] for index, row in enumerate(ROWS)]
    header = ["id", *HEADER[:3]]
    result = score_rows([*rows, totals], header)
    assert (result.items, result.ranking) == (len(rows), score_rows(rows, header).ranking)


def test_last_item_whose_input_is_a_totals_title_is_kept(score_rows):
    rows = [["text", 0, 1, 0], ["text", 1, 1, 1]] * 10 + [["Total due", 1, 0, 1]]
    assert score_rows(rows, ["input", *HEADER[:3]]).items == len(rows)


@pytest.mark.parametrize(
    "names",
    [
        ("_private_", "private", "x", "z"),
        ("2.", "2", "3.", "3"),
        ("[tag]", "tag", "x", "z"),
        ("log in", "login", "set up", "setup"),
    ],
)
def test_systematically_used_spellings_are_ambiguous_unless_listed(score_rows, names):
    rows = [[names["abcd".index(label)] for label in row] for row in ROWS]
    with pytest.raises(UnknowError, match="are the same label"):
        score_rows(rows)
    assert score_rows(rows, labels=names).ranking == score_rows(ROWS).ranking


def test_spellings_that_only_one_column_separates_are_ambiguous(score_rows, tmp_path):
    rows = [["(new)", "new", "(new)"], ["new", "new", "(new)"], ["old"] * 3] * 20
    with pytest.raises(UnknowError, match=r"'\(new\)' and 'new'"):
        score_rows(rows)
    task_rows = [(f"input {index}", row[0]) for index, row in enumerate(rows)]
    with pytest.raises(UnknowError, match=r"'\(new\)' and 'new'"):
        read_task(write_table(tmp_path / "task.csv", ["text", "gold"], task_rows), RunSettings())


def test_random_formatting_is_merged(score_rows):
    rng = random.Random(2)
    rows = [[rng.choice(["{}", "{}.", "**{}**"]).format(label) for label in row] for row in ROWS]
    assert score_rows(rows).ranking == score_rows(ROWS).ranking
