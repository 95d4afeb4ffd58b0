"""The `unknow harness score` command."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

from pydantic import JsonValue

from unknow.core.command import define_command
from unknow.core.errors import UnknowError
from unknow.core.output import lock_optional_output_directory
from unknow.reporting.formatting import format_count
from unknow.stores.records import normalize_field_name
from unknow.workflows.harnesses.ambiguity import (
    check_listed_labels,
    check_parsed_labels,
    check_similar_labels,
)
from unknow.workflows.harnesses.columns import (
    GOLD_COLUMNS,
    GROUP_COLUMNS,
    INPUT_COLUMNS,
    describe_inferred_columns,
    get_column_cells,
    get_row_groups,
    get_row_ids,
    has_only_non_labels,
    parse_human_label,
    read_human_labels,
    read_rows,
    resolve_column_name,
)
from unknow.workflows.harnesses.config import HarnessScoreConfig
from unknow.workflows.harnesses.csv_export import HARNESSED_PREFIX, write_items_to_label
from unknow.workflows.harnesses.label_inference import infer_label_aliases, is_call_failure
from unknow.workflows.harnesses.labels import LabelSet, is_mostly_cwe, parse_label_list
from unknow.workflows.harnesses.predictions import LabelColumn, Predictions
from unknow.workflows.harnesses.public_datasets import Rows
from unknow.workflows.harnesses.result import HarnessResult
from unknow.workflows.harnesses.valid_rows import count_summary_rows
from unknow.workflows.harnesses.verdict import build_harness_result, check_teacher

MAX_HARNESSES = 100
_MIN_LABELS_FOR_OVERLAP = 10


def _find_harness_columns(path: Path, rows: Rows, requested_columns: Sequence[str]) -> dict[str, str]:
    """Map each harness name to its column name."""
    column_names = list(map(normalize_field_name, requested_columns)) or [
        name for name in rows[0] if name.startswith(HARNESSED_PREFIX)
    ]
    columns_by_harness = {
        re.sub(rf"^{HARNESSED_PREFIX}[\W_]*", "", name) or name: name for name in column_names
    }
    if len(columns_by_harness) < len(set(column_names)):
        raise UnknowError(f"{path}: two columns name the same harness. Rename one.")
    if not columns_by_harness:
        raise UnknowError(
            f"{path}: no column named {HARNESSED_PREFIX}. Needed: teacher, student, {HARNESSED_PREFIX}."
        )
    if len(columns_by_harness) > MAX_HARNESSES:
        raise UnknowError(f"{path}: more than the limit of {MAX_HARNESSES} harnesses.")
    return columns_by_harness


def _check_columns_share_labels(path: Path, answers: Mapping[str, LabelColumn], teacher: str) -> None:
    """Fail if two columns share no label: a column of 0 and 1 would never match a column of words."""
    labels = {name: set(cells) - {None} for name, cells in answers.items()}
    if empty_columns := [name for name in answers if name != teacher and not labels[name]]:
        raise UnknowError(f"{path}: the column {empty_columns[0]} contains no label.")
    usable_columns = [
        name for name, cells in answers.items() if len(cells) - cells.count(None) >= _MIN_LABELS_FOR_OVERLAP
    ]
    for first, second in combinations([name for name in usable_columns if len(labels[name]) > 1], 2):
        if labels[first].isdisjoint(labels[second]):
            raise UnknowError(
                f"{path}: the column {first} shares no label with the column {second}. "
                "Use the same spelling, give --labels or --pattern if the cells are whole replies, "
                "or choose with --harnessed."
            )


def _is_disjoint_from_predictions(gold: LabelColumn, answers: Mapping[str, LabelColumn]) -> bool:
    """Return whether no model predicts any gold label, given enough labels to rule out chance."""
    predicted_labels = {label for cells in answers.values() for label in set(cells) if label}
    gold_count = len(gold) - gold.count(None)
    has_enough_labels = gold_count >= _MIN_LABELS_FOR_OVERLAP or (
        gold_count > 0 and len(gold) >= _MIN_LABELS_FOR_OVERLAP * len(predicted_labels)
    )
    return has_enough_labels and predicted_labels.isdisjoint(gold)


def _find_group_column(rows: Rows, requested_column: str | None) -> str | None:
    """Return requested_column, or else a group or id column that has repeated, but not constant, values."""
    if requested_column is not None:
        return resolve_column_name(rows, requested_column)
    values_by_column = {
        name: {row[name] for row in rows} for name in (*GROUP_COLUMNS, "id") if name in rows[0]
    }
    return next((name for name, values in values_by_column.items() if 1 < len(values) < len(rows)), None)


@define_command(HarnessScoreConfig)
def harness_score(config: HarnessScoreConfig) -> HarnessResult:
    """Determine from a table of predictions whether a harness helps. Most options name its columns.

    Returns:
        The ranking of the harnesses, with the verdict on the best one.

    Raises:
        UnknowError: If a column is missing, or the labels are invalid or ambiguous.
    """
    path, teacher, student = (
        Path(config.table),
        normalize_field_name(config.teacher),
        normalize_field_name(config.student),
    )
    gold, group, requested_columns = config.gold, config.group, config.harnessed
    labels, pattern, manual_labels_path = config.labels, config.pattern, config.labelled
    rows = read_rows(
        path, [teacher, student, *requested_columns, *filter(None, (gold, group))], [HARNESSED_PREFIX]
    )
    columns_by_harness = _find_harness_columns(path, rows, requested_columns)
    student_columns = (student, *columns_by_harness.values())
    summary_row_count = count_summary_rows(rows, (teacher, *student_columns))
    rows = rows[: len(rows) - summary_row_count]
    gold_column = resolve_column_name(rows, gold, *GOLD_COLUMNS)
    group_column = _find_group_column(rows, group)
    input_column = resolve_column_name(rows, None, *INPUT_COLUMNS)
    if not (labels or pattern) and any(
        is_mostly_cwe(get_column_cells(rows, name)) for name in (student, teacher)
    ):
        pattern = "cwe"
    label_set, ids = LabelSet(parse_label_list(labels), pattern), get_row_ids(rows, "id")
    texts = get_column_cells(rows, input_column) if input_column else []
    gold_cells = get_column_cells(rows, gold_column)
    manual_labels_by_id = (
        read_human_labels(Path(manual_labels_path), ids, texts, label_set, [input_column or "input"])
        if manual_labels_path
        else {}
    )

    answers = {
        name: [label_set.parse_label(row[name]) for row in rows] for name in (teacher, *student_columns)
    }
    table_gold = list(map(label_set.parse_label, gold_cells))
    manual_gold = list(map(manual_labels_by_id.get, ids))
    notes: list[str] = []
    if not (labels or pattern):
        gold_labels = [new or old for new, old in zip(manual_gold, table_gold, strict=True)]
        label_aliases, notes = infer_label_aliases(
            path, gold_labels, answers[teacher], [answers[name] for name in student_columns]
        )
        for label_column in (table_gold, manual_gold, *answers.values()):
            label_column[:] = [label_aliases.get(label, label) for label in label_column]
    model_cells = [get_column_cells(rows, name) for name in answers]
    if label_set.names:
        check_listed_labels(path, label_set, (*column_cells for column_cells in model_cells))
    elif not label_set.is_cwe:
        notes += check_similar_labels(path, [*gold_cells, *manual_labels_by_id.values()], model_cells)
        check_parsed_labels(
            path,
            [gold_cells, *model_cells],
            {
                cell: label
                for cells, parsed in zip(
                    (gold_cells, *model_cells), (table_gold, *answers.values()), strict=True
                )
                for cell, label in zip(cells, parsed, strict=True)
            },
        )
    if summary_row_count:
        notes.append(f"Skipped {format_count(summary_row_count, 'row')} of totals at the end of the table.")
    _check_columns_share_labels(path, answers, teacher)
    is_gold_ignored = (
        not gold
        and gold_column == "label"
        and (has_only_non_labels(label_set, gold_cells) or _is_disjoint_from_predictions(table_gold, answers))
    )
    if is_gold_ignored:
        gold_column, table_gold = None, [None] * len(rows)
    else:
        for row_id, cell in zip(ids, gold_cells, strict=True):
            parse_human_label(label_set, cell, f"{path}, {row_id}")
    for location, label_column in (
        (f"{path}, column {gold_column}", table_gold),
        (manual_labels_path, manual_gold),
    ):
        if _is_disjoint_from_predictions(label_column, answers):
            raise UnknowError(
                f"{location}: no model ever gives any of these gold labels. Use the same spelling."
            )

    # A failed call is not a wrong answer of the plain student, or an outage would make any harness help.
    failed_indexes = [
        index
        for index, row in enumerate(rows)
        if answers[student][index] is None and is_call_failure(row[student])
    ]
    for index in failed_indexes:
        answers[teacher][index] = table_gold[index] = manual_gold[index] = None
    if failed_indexes:
        notes.append(
            f"The plain student's call failed on {format_count(len(failed_indexes), 'item')}, "
            "whose teacher and gold labels are therefore not used."
        )

    groups = get_row_groups(rows, ids, group_column) if group_column else None
    predictions = Predictions(
        ids=ids,
        student=answers[student],
        harnessed={name: answers[source] for name, source in columns_by_harness.items()},
        teacher=answers[teacher],
        gold=[new or old for new, old in zip(manual_gold, table_gold, strict=True)],
        groups=groups,
        texts=texts,
        has_inferred_labels=not (labels or pattern),
    )
    notes += describe_inferred_columns(
        None if gold else gold_column,
        None if group else group_column,
        groups or (),
        is_gold_ignored=is_gold_ignored,
    )
    settings: dict[str, JsonValue] = {
        "table": path.name,
        "teacher": teacher,
        "student": student,
        "gold": gold_column,
        "group": group_column,
    }
    teacher_check = check_teacher(predictions.teacher, predictions.student, predictions.gold, groups)
    result = build_harness_result(
        predictions, teacher_check, seed=config.seed, notes=notes, settings=settings | {"pattern": pattern}
    )
    with lock_optional_output_directory(config.out or None) as output_directory:
        if output_directory:
            write_items_to_label(output_directory, predictions, config.seed)
            result.write(output_directory, private=False)
    return result
