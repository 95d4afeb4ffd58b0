"""Read and deduplicate the inputs, and split them into a learning pool and a test set."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from unknow.core.errors import UnknowError
from unknow.reporting.formatting import format_count
from unknow.stores.records import normalize_field_name
from unknow.workflows.harnesses.ambiguity import (
    build_marker_error,
    check_parsed_labels,
    check_similar_labels,
    has_related_label,
)
from unknow.workflows.harnesses.columns import (
    GOLD_COLUMNS,
    GROUP_COLUMNS,
    INPUT_COLUMNS,
    describe_inferred_columns,
    format_input_text,
    get_column_cells,
    get_row_groups,
    get_row_ids,
    has_only_non_labels,
    normalize_input_text,
    parse_human_label,
    read_human_labels,
    read_rows,
    resolve_column_name,
)
from unknow.workflows.harnesses.config import RunSettings
from unknow.workflows.harnesses.label_inference import is_placeholder
from unknow.workflows.harnesses.labels import (
    MAX_LABELS,
    Label,
    LabelSet,
    compute_loose_key,
    is_missing,
    is_mostly_cwe,
    parse_label_list,
)
from unknow.workflows.harnesses.normalization import normalize_label
from unknow.workflows.harnesses.public_datasets import Rows, TableLayout, detect_public_dataset


@dataclass(frozen=True)
class TaskItem:
    """One input to label. Items with the same `group` are on the same side of the split."""

    id: str
    text: str
    group: str
    gold: Label = None
    human_label: Label = None
    """A label from the `corrections` file, which replaces the teacher's."""


@dataclass(frozen=True)
class LabelingTask:
    """The items, label set and instruction of a run, with notes on how the table was read."""

    items: list[TaskItem]
    labels: LabelSet
    instruction: str
    notes: list[str]


def read_task(path: Path, settings: RunSettings) -> LabelingTask:
    """Read the table at path, skipping empty and duplicate inputs and truncating long ones."""
    required_columns = [*settings.input, *filter(None, (settings.gold, settings.group))]
    rows, published_layout = detect_public_dataset(path, read_rows(path, required_columns, INPUT_COLUMNS))
    layout = _resolve_layout(path, rows, published_layout, settings)
    gold_cells = get_column_cells(rows, layout.gold)
    labels, ids = _resolve_label_set(path, layout, gold_cells), get_row_ids(rows, layout.id)
    groups, texts = (
        get_row_groups(rows, ids, layout.group),
        [format_input_text(row, layout.inputs) for row in rows],
    )
    guessed_gold = layout.gold if settings.gold is None else None
    is_gold_ignored = guessed_gold == "label" and has_only_non_labels(labels, gold_cells)
    guessed_group = layout.group if settings.group is None and not published_layout else None
    notes = describe_inferred_columns(guessed_gold, guessed_group, groups, is_gold_ignored=is_gold_ignored)
    if not (settings.input or published_layout) and layout.inputs[0] not in ("input", "text"):
        notes.append(f"The column {layout.inputs[0]} is used as the input. To change it, give --input.")
    if labels.names and not layout.labels:
        notes.append(f"The labels are those of the column {layout.gold}: {', '.join(labels.names)}.")
    gold_by_id, corrections_by_id = (
        read_human_labels(file, ids, texts, labels, layout.inputs) if file else {}
        for file in (settings.labelled, settings.corrections)
    )
    items = []
    for item_id, text, group, cell in zip(ids, texts, groups, gold_cells, strict=True):
        gold = None if is_gold_ignored else parse_human_label(labels, cell, f"{path}, {item_id}")
        if text:
            truncated_text = text[: settings.max_characters]
            items.append(
                TaskItem(
                    item_id,
                    truncated_text,
                    group,
                    gold_by_id.get(item_id, gold),
                    corrections_by_id.get(item_id),
                )
            )
    unique_items = _deduplicate_items(items)
    counts = {
        "with no input, skipped": len(rows) - len(items),
        "with a duplicate input, skipped": len(items) - len(unique_items),
        f"truncated to {settings.max_characters:,} characters": sum(
            len(text) > settings.max_characters for text in texts
        ),
    }
    notes += [
        f"{format_count(count, 'row')} {description}." for description, count in counts.items() if count
    ]
    return LabelingTask(unique_items, labels, layout.instruction, notes)


def _resolve_layout(
    path: Path, rows: Rows, published_layout: TableLayout | None, settings: RunSettings
) -> TableLayout:
    default_layout = published_layout or TableLayout(
        tuple(filter(None, [resolve_column_name(rows, None, *INPUT_COLUMNS)]))
    )
    layout = replace(
        default_layout,
        inputs=tuple(map(normalize_field_name, settings.input)) or default_layout.inputs,
        gold=resolve_column_name(rows, settings.gold, default_layout.gold, *GOLD_COLUMNS),
        group=resolve_column_name(rows, settings.group, default_layout.group, *GROUP_COLUMNS),
        instruction=settings.instruction or default_layout.instruction,
    )
    if not layout.inputs:
        raise UnknowError(f"{path}: no column named input or text. Name the input's columns with --input.")
    if layout.gold in layout.inputs:
        raise UnknowError(f"{path}: the column {layout.gold} cannot be both input and gold label.")
    if settings.labels or settings.pattern:
        return replace(layout, labels=tuple(parse_label_list(settings.labels)), pattern=settings.pattern)
    return layout


def _resolve_label_set(path: Path, layout: TableLayout, gold_cells: Sequence[str]) -> LabelSet:
    if layout.labels or layout.pattern:
        return LabelSet(layout.labels, layout.pattern)
    if is_mostly_cwe(gold_cells):
        return LabelSet(pattern="cwe")
    label_counts = Counter(filter(None, map(LabelSet().parse_label, gold_cells)))
    markers = [
        label for label in label_counts if is_missing(label) and not has_related_label(label, label_counts)
    ]
    if markers:
        raise build_marker_error(path, markers[0])
    # Infer the label set only if most rows have a gold label: a small sample may lack a rare class.
    if 2 * sum(count for label, count in label_counts.items() if not is_placeholder(label)) <= len(
        gold_cells
    ):
        raise UnknowError("Name the labels, as in --labels phishing,spam,valid, or give a --pattern.")
    check_similar_labels(path, gold_cells, [])
    check_parsed_labels(path, [gold_cells], {cell: normalize_label(cell) for cell in set(gold_cells)})
    if not 2 <= len(label_counts) <= MAX_LABELS:
        raise UnknowError(
            f"The column {layout.gold} has {format_count(len(label_counts), 'different value')}, "
            f"and a list of labels takes 2 to {MAX_LABELS}. "
            "Name the labels with --labels, or give a --pattern."
        )
    return LabelSet(sorted(label_counts, key=compute_loose_key))


def _deduplicate_items(items: Sequence[TaskItem]) -> list[TaskItem]:
    """Keep the first item for each input, and merge groups that share an input."""
    items_by_text: defaultdict[str, list[TaskItem]] = defaultdict(list)
    groups = DisjointSet(item.group for item in items)
    for item in items:
        duplicates = items_by_text[normalize_input_text(item.text)]
        duplicates.append(item)
        groups.merge(duplicates[0].group, item.group)
    return [
        replace(
            duplicates[0],
            group=groups[duplicates[0].group],
            gold=_get_unanimous_label([item.gold for item in duplicates]),
            human_label=_get_unanimous_label([item.human_label for item in duplicates]),
        )
        for duplicates in items_by_text.values()
    ]


def _get_unanimous_label(labels: Sequence[Label]) -> Label:
    distinct_labels = set(labels) - {None}
    return distinct_labels.pop() if len(distinct_labels) == 1 else None


def split_items(items: Sequence[TaskItem], settings: RunSettings) -> tuple[list[TaskItem], list[TaskItem]]:
    """Return the learning pool and the test set, each shuffled by the seed. No group is in both."""

    def compute_sort_key(text: str) -> bytes:
        return hashlib.sha256(f"{settings.seed} {text}".encode(errors="replace")).digest()

    shuffled = sorted(items, key=lambda item: compute_sort_key(item.text))
    groups: defaultdict[str, list[TaskItem]] = defaultdict(list)
    for item in shuffled:
        groups[item.group].append(item)
    target_size = min(round(settings.test_share * len(items)), settings.limit or len(items))
    test_groups, test_size = set(), 0
    # A group is keyed by its first input, so that the split does not depend on the row order.
    for name, members in sorted(
        groups.items(), key=lambda group: compute_sort_key(f"group {group[1][0].text}")
    ):
        if test_size < target_size and len(members) <= 2 * (target_size - test_size):
            test_groups.add(name)
            test_size += len(members)
    pool = [item for item in shuffled if item.group not in test_groups]
    if not test_groups or len(pool) < settings.rounds:
        raise UnknowError(
            f"{format_count(len(items), 'distinct input')} in {format_count(len(groups), 'group')}: "
            f"too few for {format_count(settings.rounds, 'round')} "
            "and a test set that shares no group with them."
            + " If the rows are independent, give --group ''."
            * (len(groups) < len(items))
        )
    return pool, [item for item in shuffled if item.group in test_groups]
