"""Decide from a whole table whether similar values are distinct labels, and fail if that is ambiguous."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import combinations
from pathlib import Path

from unknow.core.errors import UnknowError
from unknow.workflows.harnesses.labels import Label, LabelSet, compute_loose_key, is_missing
from unknow.workflows.harnesses.merged_values import find_merged_classes
from unknow.workflows.harnesses.normalization import normalize_label, strip_formatting

_MAX_LABEL_WORDS = 3
_MAX_CODE_LENGTH = 3
_MAX_COMPARED_VARIANTS = 20
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?")
_ZERO_PADDED_NUMBER = re.compile(r"-?(?:0\d+(?:\.\d+)?|\d+\.\d+0)")
_SHORT_WORDS = frozenset(["yes", "no", "y", "n", "ok"])
# A missing-value marker is a label if the table also has one of these labels.
_RELATED_LABELS = {"-": {"+"}, "na": {"eu", "emea", "apac", "latam", "asia", "oce", "sa", "af", "as", "oc"}}


def _group_values(values: Iterable[str], compute_key: Callable[[str], str]) -> list[list[str]]:
    """Return the groups of two or more values that have the same key."""
    groups = defaultdict(list)
    for value in sorted(values):
        groups[compute_key(value)].append(value)
    return [group[:_MAX_COMPARED_VARIANTS] for group in groups.values() if len(group) > 1]


def _build_ambiguity_error(path: Path, first: str, second: str) -> UnknowError:
    return UnknowError(
        f"{path}: cannot determine whether {first[:60]!r} and {second[:60]!r} are the same label. "
        "If they are, write them identically. If they are not, rename one, or list all labels, "
        "including both, with --labels."
    )


def _check_merged_values(path: Path, columns: Sequence[set[str]]) -> None:
    """Fail if the columns use two values as separate classes although `normalize_label` merges them."""
    all_values = set[str]().union(*columns)
    has_fractions = any(
        _NUMBER.fullmatch(key) and not key.lstrip("-").isdigit() for key in map(normalize_label, all_values)
    )
    groups = _group_values(all_values, normalize_label)
    long_group_count = sum(len(normalize_label(group[0])) > _MAX_CODE_LENGTH for group in groups)
    for first, second in (*combinations(group, 2) for group in groups):
        has_both = [first in column and second in column for column in columns]
        if _NUMBER.fullmatch(first):
            is_ambiguous = all(has_both) or (has_fractions and any(has_both))
        elif len(key := normalize_label(first)) <= _MAX_CODE_LENGTH:
            # If long labels also vary, the table's case is merely inconsistent.
            is_ambiguous = all(has_both) and not long_group_count and key not in _SHORT_WORDS
        else:
            is_ambiguous = all(has_both) and len(groups) == 1 and first.casefold() != second.casefold()
        if is_ambiguous:
            raise _build_ambiguity_error(path, first, second)


def check_parsed_labels(
    path: Path, columns: Sequence[Sequence[str]], labels_by_cell: Mapping[str, Label]
) -> None:
    """Fail if two values that a column uses systematically are parsed as one label.

    Args:
        path: The table, for error messages.
        columns: The raw cells of gold, the teacher, the plain student and each harness, in that order.
        labels_by_cell: The parsed label of each cell.

    Raises:
        UnknowError: If such values exist.
    """
    if pair := find_merged_classes(columns, labels_by_cell):
        raise _build_ambiguity_error(path, *pair)


def check_similar_labels(path: Path, gold: Iterable[str], predictions: Iterable[Iterable[str]]) -> list[str]:
    """Check values such as `1.1` and `1.10` in a table whose labels are not listed.

    They are distinct labels if the gold column or two other columns contain both. Otherwise one source may
    have reformatted its labels, and neither merging nor separating them is safe. Nor is it if the teacher's
    or the plain student's column has no zero-padded number, since it may have been stored as floats.

    Args:
        path: The table, for error messages.
        gold: The cells of the gold column.
        predictions: The cells of each model's column, starting with the teacher's and the plain student's.

    Returns:
        Notes that name the similar values that are treated as distinct labels.

    Raises:
        UnknowError: If the table does not show whether two values are the same label.
    """
    columns = [
        {
            value
            for value in map(strip_formatting, set(cells))
            if not is_missing(value) and len(value.split()) <= _MAX_LABEL_WORDS
        }
        for cells in (gold, *predictions)
    ]
    _check_merged_values(path, [column for column in columns if column])
    column_keys = [set(map(normalize_label, column)) for column in columns]
    values_by_key = {normalize_label(value): value for value in sorted(set[str]().union(*columns))}
    distinct_pairs = []
    for pair in (
        *combinations(group, 2) for group in _group_values(values_by_key.values(), compute_loose_key)
    ):
        pair_keys = set(map(normalize_label, pair))
        has_both = [pair_keys <= keys for keys in column_keys]
        is_padding_lost = any(map(_ZERO_PADDED_NUMBER.fullmatch, pair)) and any(
            pair_keys & keys and not any(map(_ZERO_PADDED_NUMBER.fullmatch, keys))
            for keys in column_keys[1:3]
        )
        if is_padding_lost or (not has_both[0] and sum(has_both) < 2):
            raise _build_ambiguity_error(path, *pair)
        distinct_pairs.append(f"{pair[0][:40]!r} and {pair[1][:40]!r}")
    return [f"Treated as distinct labels: {'; '.join(distinct_pairs[:5])}."] if distinct_pairs else []


def check_listed_labels(path: Path, labels: LabelSet, cells: Iterable[str]) -> None:
    """Fail if a cell, such as `1`, is not a listed label but may be a reformatted one, such as `01`.

    Args:
        path: The table, for error messages.
        labels: The listed labels.
        cells: The cells of the models' columns.

    Raises:
        UnknowError: If such a cell exists. Counting it as a wrong answer would bias the comparison.
    """
    names_by_loose_key = {compute_loose_key(name): name for name in labels.names}
    for cell in sorted(set(cells)):
        if (
            not is_missing(cell)
            and not labels.parse_label(cell)
            and (name := names_by_loose_key.get(compute_loose_key(cell)))
        ):
            raise _build_ambiguity_error(path, cell, name)


def has_related_label(marker: str, values: Collection[str]) -> bool:
    """Return whether a missing-value marker belongs to a known label set, as in `+`/`-` and `NA`/`EU`.

    Args:
        marker: A value for which `is_missing` is true.
        values: The other values in the table.

    Returns:
        True if `marker` is a label.
    """
    related_labels = _RELATED_LABELS.get(normalize_label(marker), set())
    return not related_labels.isdisjoint(map(normalize_label, values))


def build_marker_error(path: Path, marker: str) -> UnknowError:
    """Build the error for a value that can be a label or a missing value.

    Args:
        path: The table.
        marker: The value.

    Returns:
        An error that names the value and the option that resolves it.
    """
    return UnknowError(
        f"{path}: cannot determine whether {marker!r} is a label or a missing value. List all labels with "
        f"--labels, and include {marker!r} only if it is one."
    )


def _is_predicted(marker: str, reference: Sequence[str | None], answers: Sequence[str | None]) -> bool:
    """Return whether `answers` has `marker` at a clearly higher rate where `reference` has it."""
    counts = Counter(
        (expected == marker, answer == marker)
        for expected, answer in zip(reference, answers, strict=True)
        if expected and answer
    )
    recall, false_positive_rate = (
        counts[is_expected, True] / max(1, counts[is_expected, True] + counts[is_expected, False])
        for is_expected in (True, False)
    )
    return recall > false_positive_rate + 0.25


def find_missing_markers(
    path: Path,
    gold: Sequence[str | None],
    teacher: Sequence[str | None],
    students: Sequence[Sequence[str | None]],
) -> Mapping[str, bool]:
    """Classify values such as `NA`, `null` and `-` in a table whose labels are not listed.

    Args:
        path: The table, for error messages.
        gold: The gold label of each row.
        teacher: The teacher's label of each row.
        students: The labels of the plain student, followed by those of each harness.

    Returns:
        For each such value in the table, whether it is a missing value. If not, it is a label.

    Raises:
        UnknowError: If the teacher and the plain student both use a value whose meaning is not shown.
    """
    all_values = set(filter(None, set[str | None]().union(gold, teacher, *students)))
    markers = {value for value in all_values if is_missing(strip_formatting(value))}
    is_missing_by_marker = {}
    for marker in sorted(markers):
        is_shared = marker in teacher and marker in students[0]
        # A partly filled gold column has missing values that no model predicts.
        is_gold_class = any(_is_predicted(marker, gold, answers) for answers in (teacher, *students)) and any(
            marker in answers for answers in students
        )
        is_second_class = is_shared and len(all_values) == 2 and len(markers) == 1
        is_null_class = (
            marker == "null"
            and is_shared
            and not any(gold)
            and any(_is_predicted(marker, teacher, answers) for answers in students)
        )
        is_label = has_related_label(marker, all_values) or is_gold_class or is_second_class or is_null_class
        if is_shared and not is_label and (marker in gold or not any(gold)):
            raise build_marker_error(path, marker)
        is_missing_by_marker[marker] = not is_label
    return is_missing_by_marker
