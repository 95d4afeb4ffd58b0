"""Tests of `harness run` against mock endpoints on loopback."""

import csv
import subprocess
import sys
from collections import Counter

import pytest
from mock_endpoint import Response, build_completion, serve_chat_endpoint
from selectolax.lexbor import LexborHTMLParser
from workflows.harnesses import mock_models

from unknow import AgentConfig, Endpoint, Memory, UnknowError, harness_run, harness_score

FAST_OPTIONS = {"harness": "few-shot", "no_controls": True, "curve": 0, "labels": mock_models.LABELS}


def run_harness(
    directory,
    *,
    student=mock_models.respond_as_student,
    teacher=mock_models.respond_as_teacher,
    rows=None,
    out="out",
    **options,
):
    rows = rows or [row[:2] for row in mock_models.generate_alerts(80)]
    table = mock_models.write_table(directory / "alerts.csv", ["id", "text", "gold"][: len(rows[0])], rows)
    with serve_chat_endpoint(student) as student_url, serve_chat_endpoint(teacher) as teacher_url:
        models = {"student": student_url, "teacher": teacher_url if teacher else None}
        return harness_run(table, out=directory / out, **models, **options)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def full_run(tmp_path_factory):
    directory, teacher_requests, student_requests = tmp_path_factory.mktemp("full"), [], []
    models = {
        "student": mock_models.record_requests(mock_models.respond_as_student, student_requests),
        "teacher": mock_models.record_requests(mock_models.respond_as_teacher, teacher_requests),
    }
    result = run_harness(
        directory, **models, rows=mock_models.generate_alerts(100), judge="student", check=20, curve=20, k=3
    )
    return result, directory / "out", teacher_requests, student_requests


def test_built_in_harnesses_help_and_controls_do_not(full_run):
    result, *_ = full_run
    verdicts = {arm.name: arm.verdict for arm in result.ranking}
    assert [verdicts.pop(name) for name in ("memory", "few-shot", "lesson")] == ["helps"] * 3
    assert verdicts.keys() == {"placebo", "sabotage"}
    assert "helps" not in verdicts.values()
    assert result.teacher_check.outcome == "passed"
    assert all(len(arm.curve) == 4 and 0 < arm.corrections <= 12 for arm in result.ranking)


def test_teacher_is_queried_only_on_disagreements_without_changing_gain(full_run):
    result, out, teacher_requests, student_requests = full_run
    rows, counts = (
        read_csv(out / "predictions.csv"),
        Counter(map(mock_models.get_input_text, teacher_requests)),
    )
    changed = [
        row["input"]
        for row in rows
        if any(row[f"harnessed {arm.name}"] != row["student"] for arm in result.ranking)
    ]
    assert [row["input"] for row in rows if row["input"] in counts] == changed
    assert len(changed) == result.calls["teacher_test"] < len(rows)
    assert (set(counts.values()), sum(result.calls.values())) == (
        {1},
        len(teacher_requests) + len(student_requests),
    )
    for arm in result.ranking:
        net_correct_count = sum(
            (row[f"harnessed {arm.name}"] == row["gold"]) - (row["student"] == row["gold"]) for row in rows
        )
        assert arm.delta_teacher.value == net_correct_count / len(rows)


def test_notes_contain_no_test_item(full_run):
    _, out, _, student_requests = full_run
    notes = "".join(mock_models.get_prompt(body).rpartition("Input: ")[0] for body in student_requests)
    assert "Mistake: Valid" in notes
    assert not [row for row in read_csv(out / "predictions.csv") if f"{row['input']}\n" in notes]


def test_score_reproduces_gains_from_saved_predictions(full_run):
    result, out, *_ = full_run
    gains = [
        {arm.name: (arm.delta_teacher, arm.delta_gold) for arm in scored_result.ranking}
        for scored_result in (result, harness_score(out / "predictions.csv"))
    ]
    assert gains[0] == gains[1]


def test_judge_position_bias_is_detected(full_run):
    judge = full_run[0].judge
    assert (judge.reliability.value, judge.self_preference.value, judge.order_flips.value) == (0.5, 0.5, 1)


def test_learned_notes_are_saved_privately_and_omitted_from_report(full_run):
    _, out, *_ = full_run
    with Memory(AgentConfig(memory=out / "learnt" / "lesson.db").memory) as memory:
        (entry,) = memory.search("a lottery win")
    assert entry.text == 'Answer "Spam". Applies only when it says lottery.'
    assert entry.text in (out / "learnt" / "lesson.txt").read_text()
    assert "lottery" not in (out / "report.html").read_text() + (out / "result.json").read_text()
    assert {path.stem for path in (out / "learnt").iterdir()} == {"memory", "few-shot", "lesson"}
    assert not any(path.stat().st_mode & 0o077 for path in [*out.glob("*/*"), *out.glob("*.csv")])


def test_user_text_is_escaped_in_html_and_csv(tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    rows = [(f"={row_id}", f"{text} {markup}") for row_id, text, _ in mock_models.generate_alerts(40)]
    run_harness(
        tmp_path,
        rows=rows,
        teacher=lambda _: {"content": "Spam"},
        student=lambda body: {"content": "Spam" if "Notes" in mock_models.get_prompt(body) else "Valid"},
        show_secrets=True,
        **FAST_OPTIONS,
    )
    page = LexborHTMLParser((tmp_path / "out" / "report.html").read_text())
    assert markup in page.css_first("details").text()
    assert not page.css("img")
    rows_to_label = read_csv(tmp_path / "out" / "to_label.csv")
    assert {row["id"][:2] for row in rows_to_label} == {"'="}
    labeled_table = mock_models.write_table(
        tmp_path / "l.csv", ["id", "gold"], [(row["id"], "spam") for row in rows_to_label]
    )
    assert harness_score(tmp_path / "out" / "predictions.csv", labelled=labeled_table).delta_gold.value == 1


class Recorder:
    def __init__(self):
        self.rounds = []

    def learn(self, corrections):
        self.rounds.append(list(corrections))

    def recall(self, text):
        return ""


@pytest.mark.parametrize("cost", ["spam=5", "Phishing=0", {"Spam>Valid": 2}])
def test_only_the_costliest_mistakes_are_corrected(tmp_path, cost):
    recorder = Recorder()
    result = run_harness(tmp_path, **FAST_OPTIONS | {"harness": recorder}, cost=cost, k=2, rounds=2)
    assert [
        [(correction.wrong, correction.right) for correction in corrections]
        for corrections in recorder.rounds
    ] == [[("Valid", "Spam")] * 2] * 2
    assert (result.best, result.verdict, result.calls["teacher_test"]) == ("Recorder", "cannot tell", 0)
    assert result.calls["teacher_rounds"] < 40


def test_human_corrections_replace_teacher(tmp_path):
    rows = mock_models.generate_alerts(80)
    corrections = mock_models.write_table(
        tmp_path / "c.csv", ["id", "label"], [(row_id, label.upper()) for row_id, _, label in rows[:30]]
    )
    result = run_harness(tmp_path, teacher=None, rows=rows, corrections=corrections, **FAST_OPTIONS)
    assert (result.verdict, result.teacher_check.outcome) == ("helps", "people")
    assert "accuracy" in result.summary


def test_replies_without_a_label_count_as_wrong(tmp_path):
    def respond_with_invalid_replies(body):
        word = mock_models.get_input_text(body).split()[0]
        invalid_replies = {
            "meeting": {"content": ""},
            "lottery": build_completion({"content": "Spam"}, "length"),
            "invoice": 400,
        }
        return invalid_replies.get(
            word, {"content": "Who knows?"} if word == "discount" else mock_models.respond_as_student(body)
        )

    result = run_harness(tmp_path, student=respond_with_invalid_replies, k=10, **FAST_OPTIONS)
    rows = read_csv(tmp_path / "out" / "predictions.csv")
    assert {row["input"].split()[0] for row in rows if row["student"]} == {"password"}
    assert result.delta_teacher.value == sum("password" in row["input"] for row in rows) / len(rows)
    assert "count as wrong" in result.notes[0]


@pytest.mark.parametrize("role", ["student", "teacher"])
def test_run_resumes_after_endpoint_outage_without_repeating_calls(tmp_path, role):
    answered_prompts, is_down = [], [False, True]

    def respond_with_outage(body):
        if is_down[len(answered_prompts) >= 25]:
            return Response(503, {}, {"retry-after-ms": "1"})
        answered_prompts.append(mock_models.get_prompt(body))
        return getattr(mock_models, f"respond_as_{role}")(body)

    expected = run_harness(tmp_path, out="whole", **FAST_OPTIONS)
    with (
        serve_chat_endpoint(respond_with_outage) as url,
        serve_chat_endpoint(
            mock_models.respond_as_student if role == "teacher" else mock_models.respond_as_teacher
        ) as healthy_url,
    ):
        models = {"student": healthy_url, "teacher": healthy_url, role: Endpoint(url=url, retries=1)}
        with pytest.raises(UnknowError, match=f"The {role}, test, failed: HTTP 503"):
            harness_run(tmp_path / "alerts.csv", out=tmp_path / "out", **models, **FAST_OPTIONS)
        assert not (tmp_path / "out" / "result.json").exists()
        is_down[1] = False
        assert (
            harness_run(tmp_path / "alerts.csv", out=tmp_path / "out", **models, **FAST_OPTIONS) == expected
        )
        harness_run(
            tmp_path / "alerts.csv", out=tmp_path / "again", reuse=tmp_path / "out", **models, **FAST_OPTIONS
        )
        with pytest.raises(UnknowError, match="not empty"):
            harness_run(tmp_path / "alerts.csv", out=tmp_path / "out", **models, **FAST_OPTIONS)
    assert len(answered_prompts) == len(set(answered_prompts)) > 25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"harness": "magic"}, "is not memory"),
        ({"harness": dict}, "needs the methods"),
        ({"harness": ["lesson", "Lesson"]}, "is taken"),
        ({"cost": "Ham=2"}, "'Ham' is not one of"),
        ({"cost": "Spam"}, "LABEL=COST"),
        ({"rounds": 0}, "rounds"),
        ({"teacher": None}, "--teacher"),
        ({"student": lambda _: 400}, "The student, test, failed: HTTP 400"),
    ],
)
def test_invalid_options_are_rejected(tmp_path, options, message):
    with pytest.raises(UnknowError, match=message):
        run_harness(tmp_path, **FAST_OPTIONS | options)


def test_cli_runs_harness_from_file(tmp_path):
    (tmp_path / "own.py").write_text(
        "class Everything:\n"
        "    notes = ''\n"
        "    def learn(self, corrections):\n"
        "        self.notes += ''.join(f'Input: {c.text}\\nLabel: {c.right}\\n' for c in corrections)\n"
        "    def recall(self, text):\n"
        "        return self.notes\n"
    )
    mock_models.write_table(
        tmp_path / "t.csv", ["id", "mail"], [row[:2] for row in mock_models.generate_alerts(60)]
    )
    with (
        serve_chat_endpoint(mock_models.respond_as_student) as student,
        serve_chat_endpoint(mock_models.respond_as_teacher) as teacher,
    ):
        options = (
            f"--student {student} --teacher {teacher} --harness own.py:Everything --no-controls --curve 0"
        )
        command = f"harness run t.csv --input Mail --labels {mock_models.LABELS} --out out {options}".split()
        process = subprocess.run(
            [sys.executable, "-m", "unknow.cli.main", *command],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
    assert (process.returncode, process.stdout.partition(":")[0]) == (0, "HELPS"), process.stderr
    assert "to_label.csv" in process.stdout
