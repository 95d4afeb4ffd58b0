"""Select the rows of a predictions table that hold labels, as opposed to failed calls or totals."""

import re
from collections import Counter
from collections.abc import Sequence
from math import sqrt

from unknow.workflows.harnesses.predictions import LabelColumn, Predictions
from unknow.workflows.harnesses.public_datasets import Rows

_MIN_Z_SCORE = 3
_MIN_RECALL_MARGIN = 0.25
_MAX_SUMMARY_ROWS = 5
_SUMMARY_TITLE = re.compile(
    r"\W*(?:grand |sub)?(?:totals?|sum|summary|count|average|avg|mean|overall|accuracy|agreement)\b.{0,20}",
    re.IGNORECASE,
)
_STATISTIC = re.compile(r"[-+]?[\d.,]+(?: ?%|/\d+)?|=.+")


def _find_predicted_labels(reference: LabelColumn, answers: LabelColumn) -> set[str]:
    """Return the labels whose recall against `reference` clearly exceeds their false positive rate."""
    pairs = [(expected, answer) for expected, answer in zip(reference, answers, strict=True) if expected]
    reference_counts = Counter(expected for expected, _ in pairs)
    answer_counts = Counter(answer for _, answer in pairs)
    predicted_labels = set()
    for label, count in Counter(expected for expected, answer in pairs if expected == answer).items():
        recall = count / reference_counts[label]
        false_positive_rate = (answer_counts[label] - count) / max(1, len(pairs) - reference_counts[label])
        chance_count = reference_counts[label] * answer_counts[label] / len(pairs)
        z_score = (count - chance_count) / sqrt(chance_count)
        if recall > false_positive_rate + _MIN_RECALL_MARGIN or z_score > _MIN_Z_SCORE:
            predicted_labels.add(label)
    return predicted_labels


def _infer_valid_labels(predictions: Predictions, harnessed: LabelColumn) -> set[str]:
    """Return the values that the table shows to be labels.

    The teacher's calls can fail too. Its value is therefore not accepted if one student gives it more often
    than the other, by over one standard deviation, and neither gives it on the same rows as the teacher.
    """
    student = predictions.student
    # The teacher's cell may be empty where the students agree.
    reference = [
        teacher_label or (old_label if old_label == new_label else None)
        for teacher_label, old_label, new_label in zip(predictions.teacher, student, harnessed, strict=True)
    ]
    student_counts, harnessed_counts = Counter(student), Counter(harnessed)
    balanced_labels = {
        label
        for label, count in student_counts.items()
        if abs(count - harnessed_counts[label]) <= sqrt(count + harnessed_counts[label])
    }
    predicted_labels = _find_predicted_labels(reference, student) | _find_predicted_labels(
        reference, harnessed
    )
    teacher_labels = set(filter(None, predictions.teacher))
    return set(filter(None, predictions.gold)) | (teacher_labels & (balanced_labels | predicted_labels))


def select_answered_rows(predictions: Predictions, harness_name: str) -> list[int]:
    """Select the rows on which the plain and the harnessed student both give a valid label.

    Args:
        predictions: The labels on the test items.
        harness_name: A key of `predictions.harnessed`.

    Returns:
        The row indexes.
    """
    harnessed = predictions.harnessed[harness_name]
    valid_labels = (
        _infer_valid_labels(predictions, harnessed)
        if predictions.has_inferred_labels
        else set(filter(None, (*predictions.student, *harnessed)))
    )
    return [
        index
        for index, answers in enumerate(zip(predictions.student, harnessed, strict=True))
        if valid_labels.issuperset(answers)
    ]


def count_summary_rows(rows: Rows, model_columns: Sequence[str]) -> int:
    """Count the rows at the end of a table that hold totals or averages instead of predictions.

    Args:
        rows: The table.
        model_columns: The names of the columns that hold predictions.

    Returns:
        The number of trailing rows whose model cells are statistics. If labels are numbers too, such a row
        needs a title such as `Total`, and a value that no item has.
    """
    item_count = max(len(rows) - _MAX_SUMMARY_ROWS, (len(rows) + 1) // 2)
    labels = {row[name] for row in rows[:item_count] for name in model_columns} - {""}
    has_numeric_labels = any(map(_STATISTIC.fullmatch, labels))
    summary_count = 0
    for row in reversed(rows[item_count:]):
        cells = {row[name] for name in model_columns} - {""}
        titles = set(filter(_SUMMARY_TITLE.fullmatch, row.values())) - labels
        statistics = cells - titles
        if not all(map(_STATISTIC.fullmatch, statistics)) or (statistics and statistics <= labels):
            break
        if not (titles or (statistics and not has_numeric_labels)):
            break
        summary_count += 1
    return summary_count
