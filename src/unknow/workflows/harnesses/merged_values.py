"""Detect distinct classes that label parsing has merged, whichever normalization step merged them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from math import prod, sqrt

from unknow.workflows.harnesses.labels import Label
from unknow.workflows.harnesses.normalization import normalize_label

_MAX_COMPARED_SPELLINGS = 5
_MIN_SPELLING_COUNT = 3
_MIN_SPELLING_SHARE = 0.1
_MIN_EXPECTED_VARIANT_COUNT = 5
_MIN_ASSOCIATION_Z_SCORE = 4
_REFERENCE_COLUMN_COUNT = 3

type SpellingPair = tuple[str, str]


def _count_spellings(cells: Sequence[str], labels_by_cell: Mapping[str, Label]) -> dict[str, Counter[str]]:
    counts_by_label: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, count in Counter(cells).items():
        if label := labels_by_cell.get(cell):
            counts_by_label[label][cell] = count
    return counts_by_label


def _iter_frequent_pairs(counts: Counter[str]) -> Iterator[SpellingPair]:
    frequent_spellings = [
        cell for cell, count in counts.most_common(_MAX_COMPARED_SPELLINGS) if count >= _MIN_SPELLING_COUNT
    ]
    return combinations(sorted(frequent_spellings), 2)


def _is_label_specific(pair: SpellingPair, label: str, counts_by_label: Mapping[str, Counter[str]]) -> bool:
    """Return whether both spellings are common while the column's other labels have one spelling."""
    counts = counts_by_label[label]
    share = min(counts[cell] for cell in pair) / counts.total()
    is_sentence = any(" " in cell for cell in pair) and len(set(map(normalize_label, pair))) > 1
    if share < _MIN_SPELLING_SHARE or is_sentence:
        return False
    has_variants = [
        len(other_counts) > 1
        for other_label, other_counts in counts_by_label.items()
        if other_label != label
        and (len(other_counts) > 1 or share * other_counts.total() >= _MIN_EXPECTED_VARIANT_COUNT)
    ]
    return 2 * sum(has_variants) <= len(has_variants) if has_variants else len(counts_by_label) == 1


def _is_associated(pair: SpellingPair, joint_counts: Counter[SpellingPair]) -> bool:
    """Return whether two columns agree on the spelling more often than chance (one-sided 2x2 z-test)."""
    table = [[joint_counts[first, second] for second in pair] for first in pair]
    row_totals, column_totals = list(map(sum, table)), list(map(sum, zip(*table, strict=True)))
    determinant = table[0][0] * table[1][1] - table[0][1] * table[1][0]
    return determinant * sqrt(sum(row_totals)) > _MIN_ASSOCIATION_Z_SCORE * sqrt(
        prod(row_totals + column_totals)
    )


def find_merged_classes(
    columns: Sequence[Sequence[str]], labels_by_cell: Mapping[str, Label]
) -> SpellingPair | None:
    """Find two values that are parsed as one label, although a column uses both systematically.

    Inconsistent formatting affects all labels of a column, and is independent between columns. Two values are
    therefore separate classes if only their label varies, or if one column's choice predicts another's.

    Args:
        columns: The raw cells of gold, the teacher, the plain student and each harness, in that order.
        labels_by_cell: The parsed label of each cell.

    Returns:
        The first such pair, or None. A pair that never occurs within one row cannot affect the result, and is
        ignored unless there is only one column.
    """
    conflicting_labels = {
        label
        for row in set(zip(*columns, strict=True))
        for label, count in Counter(map(labels_by_cell.get, set(row))).items()
        if count > 1 or len(columns) == 1
    }
    for index, cells in enumerate(columns):
        counts_by_label = _count_spellings(cells, labels_by_cell)
        candidates = [
            (label, pair)
            for label, counts in counts_by_label.items()
            if label in conflicting_labels
            for pair in _iter_frequent_pairs(counts)
        ]
        if not candidates:
            continue
        joint_counts = [
            Counter(zip(reference, cells, strict=True))
            for reference in columns[: min(index, _REFERENCE_COLUMN_COUNT)]
        ]
        for label, pair in candidates:
            if _is_label_specific(pair, label, counts_by_label) or any(
                _is_associated(pair, counts) for counts in joint_counts
            ):
                return pair
    return None
