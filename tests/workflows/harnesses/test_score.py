"""Tests of `harness score`."""

import csv
import json
import random
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from workflows.harnesses.mock_models import write_table

from benchmarks.harness import simulated
from unknow import UnknowError, harness_score

HEADER = ["teacher", "student", "harnessed", "gold"]


def simulate_predictions(row_count=400, teacher_accuracy=0.9, student_accuracy=0.5, harnessed_accuracy=0.75):
    rng = random.Random(0)

    def sample_answer(gold, accuracy):
        return gold if rng.random() < accuracy else rng.choice([label for label in "abcd" if label != gold])

    gold_labels = rng.choices("abcd", k=row_count)
    return [
        [
            *(
                sample_answer(gold, accuracy)
                for accuracy in (teacher_accuracy, student_accuracy, harnessed_accuracy)
            ),
            gold,
        ]
        for gold in gold_labels
    ]


@pytest.fixture
def score_rows(tmp_path):
    return lambda rows, header=HEADER, **options: harness_score(
        write_table(tmp_path / "t.csv", header, rows), **options
    )


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(*[st.sampled_from("abc")] * 4), min_size=1, max_size=9))
def test_gains_match_direct_count_and_need_teacher_labels_only_on_disagreements(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "drawn.csv"
    result = harness_score(write_table(path, HEADER, rows))
    for gain, index in ((result.delta_teacher, 0), (result.delta_gold, 3)):
        assert gain.value == pytest.approx(
            sum((row[2] == row[index]) - (row[1] == row[index]) for row in rows) / len(rows)
        )
        assert gain.low <= gain.value <= gain.high
    sparse = [
        (
            "" if student_label == harnessed_label else teacher_label,
            student_label,
            harnessed_label,
            "" if student_label == harnessed_label else gold,
        )
        for teacher_label, student_label, harnessed_label, gold in rows
    ]
    sparse_result = harness_score(write_table(path, HEADER, sparse))
    assert sparse_result.delta_teacher == result.delta_teacher
    assert sparse_result.delta_gold == result.delta_gold or not sparse_result.ranking[0].differing


@pytest.mark.parametrize(
    ("harnessed", "verdict", "status"), [(0.75, "helps", 0), (0.3, "hurts", 1), (0.5, "cannot tell", 2)]
)
def test_cli_reports_verdict_without_importing_torch(tmp_path, harnessed, verdict, status):
    table = write_table(tmp_path / "t.csv", HEADER, simulate_predictions(harnessed_accuracy=harnessed))
    command = [sys.executable, "-X", "importtime", "-m", "unknow.cli.main", "harness", "score", table]
    process = subprocess.run(
        [*command, *["--json"] * bool(status)], capture_output=True, text=True, check=False
    )
    assert process.returncode == status
    assert (
        json.loads(process.stdout)["verdict"] == verdict if status else "The harness helps" in process.stdout
    )
    assert " torch" not in process.stderr


def test_verdict_without_gold_states_its_assumption(score_rows):
    result = score_rows([row[:3] for row in simulate_predictions()], HEADER[:3])
    assert (result.verdict, result.delta_gold, result.teacher_check.outcome) == ("helps", None, "assumed")
    assert "assumes" in result.summary


@pytest.mark.parametrize("teacher", [0.5, 0.3])
def test_teacher_that_is_not_stronger_gives_no_verdict(score_rows, teacher):
    rows = [
        [teacher_label, student_label, teacher_label, gold if index < 60 else ""]
        for index, (teacher_label, student_label, _, gold) in enumerate(
            simulate_predictions(teacher_accuracy=teacher)
        )
    ]
    result = score_rows(rows)
    assert result.delta_teacher.low > 0
    assert (result.verdict, result.ranking[0].verdict, result.teacher_check.outcome) == (
        "cannot tell",
        "cannot tell",
        "failed",
    )


def test_gold_overrides_gain_from_copying_teacher_errors(score_rows):
    rows = [
        [teacher_label, student_label, student_label if teacher_label == gold else teacher_label, gold]
        for teacher_label, student_label, _, gold in simulate_predictions(teacher_accuracy=0.8)
    ]
    result = score_rows(rows)
    assert result.delta_teacher.low > 0
    assert (result.teacher_check.outcome, result.verdict) == ("passed", "hurts")


def test_gain_of_sabotage_control_invalidates_verdict(score_rows):
    result = score_rows(
        [
            [teacher_label, student_label, harnessed_label, harnessed_label]
            for teacher_label, student_label, harnessed_label, _ in simulate_predictions()
        ],
        [*HEADER[:3], "harnessed sabotage"],
    )
    assert {arm.verdict for arm in result.ranking} == {result.verdict} == {"cannot tell"}
    assert "wrong corrections" in result.summary


def test_several_harnesses_are_ranked_with_wider_intervals(score_rows):
    rows = [
        [teacher_label, student_label, student_label, harnessed_label]
        for teacher_label, student_label, harnessed_label, _ in simulate_predictions()
    ]
    joint_result = score_rows(rows, ["teacher", "student", "Harnessed: idle", "harnessed_good"])
    single_result = score_rows(rows, ["teacher", "student", "idle", "good"], harnessed="Good")
    assert [(arm.name, arm.verdict) for arm in joint_result.ranking] == [
        ("good", "helps"),
        ("idle", "cannot tell"),
    ]
    assert joint_result.delta_teacher.low < single_result.delta_teacher.low
    assert joint_result.lead.low > 0


def test_labeling_first_listed_items_gives_gold_interval(score_rows, tmp_path):
    rows = simulate_predictions()
    full_gold_gain, rows_without_gold = score_rows(rows).delta_gold, [row[:3] for row in rows]
    score_rows(rows_without_gold, HEADER[:3], out=tmp_path / "out")
    _, *rows_to_label = csv.reader(
        (tmp_path / "out" / "to_label.csv").read_text(encoding="utf-8-sig").splitlines()
    )
    row_indexes = [int(row_id.removeprefix("row ")) - 1 for row_id, _ in rows_to_label]
    assert sorted(row_indexes) == [index for index, row in enumerate(rows) if row[1] != row[2]] != row_indexes
    labeled_rows = [
        [f"row {index + 1}", rows[index][3].upper() if position < 60 else ""]
        for position, index in enumerate(row_indexes)
    ]
    result = score_rows(
        rows_without_gold, HEADER[:3], labelled=write_table(tmp_path / "l.csv", ["ID", "Gold"], labeled_rows)
    )
    assert result.delta_gold.low < full_gold_gain.value < result.delta_gold.high
    assert (
        1
        < (result.delta_gold.high - result.delta_gold.low) / (full_gold_gain.high - full_gold_gain.low)
        < 1.5
    )
    assert (result.verdict, result.ranking[0].labelled) == ("helps", 60)


def test_missing_teacher_label_widens_interval_and_missing_answer_counts_as_wrong(score_rows):
    result = score_rows([["a", "", "a"]] * 30 + [["", "a", "b"]] * 70, HEADER[:3])
    assert (result.delta_teacher.value, result.verdict) == (0.3, "cannot tell")
    assert result.delta_teacher.low < -0.4
    assert "70 items" in result.notes[0]


def test_irregularly_formatted_csv_gives_same_ranking(score_rows, tmp_path):
    rows = [[f"CWE-{ord(label)}" for label in row] for row in simulate_predictions()]
    lines = [
        f"{teacher_label.lower()} ;{student_label.replace('-', ' 0')};It is {harnessed_label}.;{gold[4:]}"
        for teacher_label, student_label, harnessed_label, gold in rows
    ]
    (tmp_path / "odd.csv").write_text(
        "\r\n".join(["My run", "", "Teacher;STUDENT;Harnessed;Gold", ";;;", *lines]), "utf-8-sig"
    )
    assert harness_score(tmp_path / "odd.csv").ranking == score_rows(rows).ranking


@pytest.mark.parametrize(
    ("header", "row", "options", "message"),
    [
        (["teacher", "student", "other"], "aaa", {}, "no column named harnessed"),
        (["student", "harnessed"], "aa", {}, "no column named teacher"),
        (HEADER[:3], ["a", "a", ""], {}, "harnessed contains no label"),
        (HEADER, "aaaz", {"labels": "a,b"}, "row 1: 'z' is not one of"),
    ],
)
def test_invalid_table_is_rejected(score_rows, header, row, options, message):
    with pytest.raises(UnknowError, match=message):
        score_rows([row], header, **options)


def test_columns_with_disjoint_labels_are_rejected(score_rows):
    with pytest.raises(UnknowError, match="shares no label"):
        score_rows(
            [
                [teacher_label, student_label, ord(harnessed_label), gold]
                for teacher_label, student_label, harnessed_label, gold in simulate_predictions()
            ]
        )


@pytest.mark.parametrize("name", ["groups of 5", "15 gold labels"])
def test_intervals_have_nominal_coverage_and_bounded_width(name):
    metrics = simulated.simulate_scenario(simulated.EFFECTIVE_SCENARIOS[name], 300)
    for coverage, width in (metrics["delta_teacher"], metrics["delta_gold"]):
        assert coverage >= 0.93
        assert width < 1.3


def test_false_positive_rate_is_at_most_five_percent():
    assert simulated.simulate_scenario(simulated.NULL_SCENARIOS["no gold, 5 harnesses"], 300)["helps"] <= 0.05


def test_labeling_listed_items_can_show_that_harness_hurts(score_rows, tmp_path):
    rows = simulate_predictions(teacher_accuracy=0.9, student_accuracy=0.8, harnessed_accuracy=0.4)
    rows_without_gold = [row[:3] for row in rows]
    rows_to_label = score_rows(rows_without_gold, HEADER[:3]).to_label[:40]
    labeled_rows = [[row_id, rows[int(row_id.removeprefix("row ")) - 1][3]] for row_id in rows_to_label]
    result = score_rows(
        rows_without_gold, HEADER[:3], labelled=write_table(tmp_path / "l.csv", ["id", "gold"], labeled_rows)
    )
    assert (result.verdict, result.teacher_check.outcome) == ("hurts", "failed")
    assert "over-represent the items" in result.render_report()


def test_weak_teacher_on_unbiased_sample_gives_no_verdict_or_lead(score_rows):
    rows = [
        [teacher_label, student_label, harnessed_label, student_label, gold * (index < 200)]
        for index, (teacher_label, student_label, harnessed_label, gold) in enumerate(
            simulate_predictions(teacher_accuracy=0.5)
        )
    ]
    result = score_rows(rows, [*HEADER[:3], "harnessed idle", "gold"])
    assert result.delta_gold.low > 0
    assert (result.verdict, result.lead, result.notes) == (
        "cannot tell",
        None,
        ["No answer is changed by: idle."],
    )
