"""Interpret the cells of a predictions table whose labels are not listed."""

import re
from collections.abc import Sequence
from pathlib import Path

from unknow.reporting.formatting import format_count
from unknow.workflows.harnesses.ambiguity import find_missing_markers
from unknow.workflows.harnesses.labels import MAX_LABELS, Label, LabelSet
from unknow.workflows.harnesses.normalization import normalize_label
from unknow.workflows.harnesses.predictions import LabelColumn

type LabelAliases = dict[Label, Label]
_FAILURE = re.compile(r"\W*(?:error|timeout|timed out)(?:\W*\Z|\s*[:(\d])", re.IGNORECASE)
# In a table that contains one of these, "error" is an ordinary class.
_STATUSES = frozenset("debug info warn warning critical fatal crash ok success pass correct noerror".split())
_PLACEHOLDERS = frozenset("none unknown todo tbd unlabelled unlabeled missing skip skipped failed".split())
_BOOLEAN_LABELS = dict.fromkeys(["true", "yes", "t", "y", "1"], "true") | dict.fromkeys(
    ["false", "no", "f", "n", "0"], "false"
)
_SENTENCE = re.compile(r"[:\n]|\s\S+[.!]\Z|(?:\s+\S+){4}")
_MAX_LABELS_IN_NOTE = 5
_MAX_CLASSES_FOR_TYPO_NOTE = 20


def is_placeholder(label: str) -> bool:
    """Return whether label is a word such as `unknown` or `TODO`, which usually means "no label"."""
    return normalize_label(label) in _PLACEHOLDERS


def is_call_failure(cell: str) -> bool:
    """Return whether a cell records an error or a timeout instead of a reply.

    Args:
        cell: A cell of a model's column.

    Returns:
        True for cells such as `ERROR`, `Error: 503` and `timeout`.
    """
    return bool(_FAILURE.match(cell))


def _format_labels(labels: set[str]) -> str:
    """Format labels for a note. Error details are dropped, since they may quote an input or an API key."""
    words = sorted({match[0] if (match := _FAILURE.match(label)) else label for label in labels})
    return ", ".join(repr(word.rstrip(":( ")[:40]) for word in words[:_MAX_LABELS_IN_NOTE])


def _find_non_labels(
    gold: set[str], teacher_labels: set[str], student_labels: set[str], plain_student: set[str]
) -> set[str]:
    """Return the placeholders and error messages that are not labels.

    A placeholder is a label if two sources use it. Two models can both fail, so an error message also needs
    gold.
    """
    all_labels = gold | teacher_labels | student_labels
    # Otherwise the teacher and a harness would seem to agree on items on which both failed.
    shared = (gold & (teacher_labels | student_labels)) | (teacher_labels & plain_student)
    has_statuses = not _STATUSES.isdisjoint(map(normalize_label, all_labels))
    classes = shared if has_statuses else shared & gold
    return {label for label in all_labels - shared if is_placeholder(label)} | {
        label for label in all_labels - classes if _FAILURE.match(label)
    }


def _extract_labels_from_sentences(
    gold: set[str], teacher_labels: set[str], student_labels: set[str]
) -> LabelAliases:
    """Map each sentence to the label that it states. A value shared by teacher and student is a label."""
    all_labels, certain_labels = (
        gold | teacher_labels | student_labels,
        gold | (teacher_labels & student_labels),
    )
    plain_labels = sorted(
        label for label in all_labels if label in certain_labels or not _SENTENCE.search(label)
    )
    if not 2 <= len(plain_labels) <= MAX_LABELS:
        return {}
    label_set = LabelSet(plain_labels)
    return {
        reply: label
        for reply in all_labels.difference(plain_labels)
        if (label := label_set.parse_label(reply))
    }


def _has_conflicting_codes(column: LabelColumn) -> bool:
    """Return whether two one-character labels have the same truth value, as F and N do in T/F/N."""
    codes = {
        key for label in set(column) if label and len(key := normalize_label(label)) == 1
    } & _BOOLEAN_LABELS.keys()
    return len({_BOOLEAN_LABELS[code] for code in codes}) < len(codes)


def infer_label_aliases(
    path: Path, gold: LabelColumn, teacher: LabelColumn, students: Sequence[LabelColumn]
) -> tuple[LabelAliases, list[str]]:
    """Return a map from cell values to the label that they mean (None for no label), and notes that report
    it.
    """
    is_missing_by_marker = find_missing_markers(path, gold, teacher, students)
    student_labels = (*set(answers) for answers in students)
    labels_by_source = [set(filter(None, labels)) for labels in (gold, teacher, student_labels)]
    notes = []
    if marker_labels := {marker for marker, is_missing in is_missing_by_marker.items() if not is_missing}:
        notes.append(
            f"Treated as a label: {_format_labels(marker_labels)}. "
            "If it is not, list the labels with --labels."
        )
    non_labels = _find_non_labels(
        labels_by_source[0], labels_by_source[1], labels_by_source[2], set(filter(None, students[0]))
    )
    if non_labels := non_labels | (is_missing_by_marker.keys() - marker_labels):
        notes.append(
            f"Treated as missing: {_format_labels(non_labels)}. "
            "If one is a label, list them all with --labels."
        )
    gold_labels, teacher_labels, valid_student_labels = (
        source_labels - non_labels for source_labels in labels_by_source
    )
    if aliases := _extract_labels_from_sentences(gold_labels, teacher_labels, valid_student_labels):
        notes.append(f"A label was parsed from {format_count(len(aliases), 'distinct sentence')}.")
    predicted_labels = {aliases.get(label) or label for label in teacher_labels | valid_student_labels}
    if all(normalize_label(label) in _BOOLEAN_LABELS for label in predicted_labels) and not any(
        map(_has_conflicting_codes, (gold, teacher, *students))
    ):
        for label in gold_labels | teacher_labels | valid_student_labels:
            aliases[label] = _BOOLEAN_LABELS.get(normalize_label(aliases.get(label) or label), label)
    elif (
        len(predicted_labels) <= _MAX_CLASSES_FOR_TYPO_NOTE
        and gold_labels & predicted_labels
        and (unpredicted_labels := gold_labels - predicted_labels)
    ):
        notes.append(f"No model gives the gold label {_format_labels(unpredicted_labels)}. Is it misspelt?")
    return aliases | dict.fromkeys(non_labels), notes
