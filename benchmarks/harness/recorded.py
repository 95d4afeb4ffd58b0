"""Evaluate `harness score` on recorded answers, with a second model acting as the harnessed student.

python -m benchmarks.harness.recorded DATA
"""

import csv
import json
import math
import random
import tempfile
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.stats import pearsonr

from benchmarks.common.cli import create_parser
from unknow import harness_score
from unknow.core.statistics.rates import estimate_mean_change
from unknow.workflows.harnesses.predictions import Predictions, compute_accuracy_changes

LABEL_BUDGET, TRIAL_COUNT = 100, 100


def load_ctibench(data_directory):
    """Return CTIBench's gold labels and the recorded answers by model."""
    with (data_directory / "ctibench" / "cti-rcm-responses.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    columns = {name: [None if row[name] == "Error" else row[name] for row in rows] for name in rows[0]}
    return columns.pop("GT"), columns


def parse_final_answer(solution):
    """Return the normalized number after the last "A: " in `solution`, or None."""
    _, separator, answer = solution.rpartition("A: ")
    try:
        return f"{float(answer.replace(',', '')):f}" if separator else None
    except ValueError:
        return None


def load_gsm8k(data_directory):
    """Return GSM8K's gold answers and the recorded answers by model."""
    lines = (
        (data_directory / "gsm8k" / "example_model_solutions.jsonl").read_text(encoding="utf-8").splitlines()
    )
    rows = list(map(json.loads, lines))
    models = [name for name, value in rows[0].items() if isinstance(value, dict)]
    columns = {name: [parse_final_answer(row[name]["solution"]) for row in rows] for name in models}
    return [parse_final_answer(row["ground_truth"]) for row in rows], columns


def compute_agreement(answers, reference):
    """Return the fraction of `answers` that equal `reference`. None never matches."""
    return sum(a is not None and a == b for a, b in zip(answers, reference, strict=True)) / len(answers)


def score_columns(**columns):
    """Run `harness_score` on a temporary table of `columns`."""
    with tempfile.TemporaryDirectory() as directory, Path(directory, "t.csv").open("w", newline="") as file:
        rows = enumerate(zip(*columns.values(), strict=True))
        csv.writer(file).writerows([["id", *columns], *([index, *row] for index, row in rows)])
        file.flush()
        return harness_score(file.name)


def estimate_label_savings(unlabelled, gold, true_delta):
    """Return the fraction of labels saved over random labelling at equal width, and the coverage of ΔG."""
    harnessed, widths, covered = unlabelled.harnessed["harnessed"], [], []
    for seed in range(TRIAL_COUNT):
        labelled_indices = set(unlabelled.select_rows_to_label(seed)[:LABEL_BUDGET])
        labelled = replace(
            unlabelled,
            gold=[label if index in labelled_indices else None for index, label in enumerate(gold)],
        )
        interval = labelled.estimate_gold_gain(harnessed, unlabelled.student, 1)
        widths.append(interval.high - interval.low)
        covered.append(interval.low <= true_delta <= interval.high)
    item_changes, generator = compute_accuracy_changes(harnessed, unlabelled.student, gold), random.Random(0)

    def compute_mean_width(count):
        rates = [estimate_mean_change(generator.sample(item_changes, count)) for _ in range(TRIAL_COUNT // 4)]
        return np.mean([rate.high - rate.low for rate in rates])

    counts = np.unique(np.geomspace(LABEL_BUDGET // 2, len(gold), 10).astype(int))
    required_label_count = math.exp(
        np.interp(
            -np.log(np.mean(widths)), [-np.log(compute_mean_width(int(c))) for c in counts], np.log(counts)
        )
    )
    return 1 - LABEL_BUDGET / required_label_count, np.mean(covered)


def evaluate_dataset(name, gold, models):
    """Score every (teacher, student, harnessed) triple of `models`, and print correlations and savings."""
    accuracy = {model: compute_agreement(answers, gold) for model, answers in models.items()}
    print(name, len(gold), {model: round(value, 3) for model, value in accuracy.items()})
    # The less accurate model is the student, so that each pair is counted once.
    ranked, rows = sorted(models, key=accuracy.get), []
    for teacher in ranked:
        for student, harnessed in combinations([model for model in ranked if model != teacher], 2):
            teacher_answers, student_answers, harnessed_answers = (
                models[model] for model in (teacher, student, harnessed)
            )
            result = score_columns(
                teacher=teacher_answers, student=student_answers, harnessed=harnessed_answers, gold=gold
            )
            assert math.isclose(
                result.delta_teacher.value,
                compute_agreement(harnessed_answers, teacher_answers)
                - compute_agreement(student_answers, teacher_answers),
                abs_tol=1e-12,
            )
            assert math.isclose(
                result.delta_gold.value,
                compute_agreement(harnessed_answers, gold) - compute_agreement(student_answers, gold),
                abs_tol=1e-12,
            )
            sparse_teacher_answers = [
                label if old != new else None
                for label, old, new in zip(teacher_answers, student_answers, harnessed_answers, strict=True)
            ]
            assert (
                score_columns(
                    teacher=sparse_teacher_answers, student=student_answers, harnessed=harnessed_answers
                ).delta_teacher
                == result.delta_teacher
            )
            row = {"T": result.delta_teacher.value, "G": result.delta_gold.value, "teacher": teacher}
            row |= {"passed": result.teacher_check.outcome == "passed"}
            if teacher == ranked[-1]:
                unlabelled = Predictions(
                    list(map(str, range(len(student_answers)))),
                    student_answers,
                    {"harnessed": harnessed_answers},
                    sparse_teacher_answers,
                    [None] * len(student_answers),
                )
                saved, covered = estimate_label_savings(unlabelled, gold, result.delta_gold.value)
                row |= {
                    "calls": 1 - result.ranking[0].differing / len(student_answers),
                    "labels": saved,
                    "covered": covered,
                }
            rows.append(row)
    best_teacher_rows = [row for row in rows if "calls" in row]
    for title, subset in (
        ("any teacher", rows),
        ("check passed", [r for r in rows if r["passed"]]),
        ("best teacher", best_teacher_rows),
    ):
        r = pearsonr([row["T"] for row in subset], [row["G"] for row in subset]).statistic
        overestimate_count = sum(row["T"] > row["G"] for row in subset)
        print(f"  {title}: n = {len(subset)}, r = {r:.2f}, ΔT above ΔG in {overestimate_count}")
    for key in ("calls", "labels", "covered"):
        values = [row[key] for row in best_teacher_rows]
        print(f"  {key}: mean {np.mean(values):.0%}, {min(values):.0%} to {max(values):.0%}")


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "data",
        type=Path,
        help="directory with ctibench/cti-rcm-responses.tsv and gsm8k/example_model_solutions.jsonl",
    )
    data_directory = parser.parse_args().data
    evaluate_dataset("CTIBench", *load_ctibench(data_directory))
    evaluate_dataset("GSM8K", *load_gsm8k(data_directory))


if __name__ == "__main__":
    main()
