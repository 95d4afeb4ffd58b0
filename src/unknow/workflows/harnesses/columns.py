"""Column helpers shared by the tables of inputs, predictions and manual labels."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from unknow.core.errors import UnknowError
from unknow.core.filesystem import is_file
from unknow.reporting.formatting import format_count
from unknow.stores.records import normalize_field_name
from unknow.stores.tables import read_table
from unknow.workflows.harnesses.ambiguity import has_related_label
from unknow.workflows.harnesses.labels import Label, LabelSet, compute_loose_key, is_missing
from unknow.workflows.harnesses.public_datasets import Rows

MAX_ROWS = 1_000_000
MAX_BYTES = 2**30
GOLD_COLUMNS = ("gold", "label", "gt", "ground truth", "ground_truth", "gold label", "gold_label")
INPUT_COLUMNS = ("input", "text", "question", "description", "alert", "message")
GROUP_COLUMNS = ("group", "parent")
_LOW_GROUP_COUNT = 20


def read_rows(path: Path, required_columns: Sequence[str], optional_columns: Sequence[str] = ()) -> Rows:
    """Read a table within the size limits. `optional_columns` only help to detect the delimiter."""
    if is_file(path) and path.stat().st_size > MAX_BYTES:
        raise UnknowError(f"{path}: larger than the limit of {MAX_BYTES >> 30} GiB.")
    rows = read_table(
        path,
        [normalize_field_name(name) for name in required_columns],
        {name: name for name in optional_columns},
    )
    if len(rows) > MAX_ROWS:
        raise UnknowError(f"{path}: more than the limit of {MAX_ROWS:,} rows.")
    return rows


def resolve_column_name(rows: Rows, requested_name: str | None, *default_names: str | None) -> str | None:
    """Return requested_name ("" means no column), or if it is None the first of default_names in rows."""
    if requested_name is not None:
        return normalize_field_name(requested_name) or None
    return next((name for name in default_names if name and name in rows[0]), None)


def get_column_cells(rows: Rows, column_name: str | None) -> list[str]:
    """Return the cells of a column, or empty strings if column_name is None."""
    return [row[column_name] if column_name else "" for row in rows]


def has_only_non_labels(labels: LabelSet, cells: Sequence[str]) -> bool:
    """Return whether some cells are filled in but none of them is a label."""
    return not any(map(labels.parse_label, cells)) and not all(map(is_missing, cells))


def get_row_groups(rows: Rows, ids: Sequence[str], group_column: str | None) -> list[str]:
    """Return each row's group. A row with a missing group value forms its own group."""
    cells = get_column_cells(rows, group_column)
    values = set(cells)
    missing_values = {value for value in values if is_missing(value) and not has_related_label(value, values)}
    return [
        f"id {row_id}" if cell in missing_values else cell.casefold()
        for row_id, cell in zip(ids, cells, strict=True)
    ]


def describe_inferred_columns(
    gold_column: str | None, group_column: str | None, groups: Sequence[str], *, is_gold_ignored: bool
) -> list[str]:
    """Return notes on inferred gold and group columns, whose names can also mean something else."""
    notes, group_count = [], len(set(groups))
    if is_gold_ignored:
        notes.append("The column label contains none of the labels, so it is not used as gold.")
    elif gold_column == "label":
        notes.append("The column label is used as gold. To disable this, give --gold ''.")
    if (
        group_column
        and group_count < len(groups)
        and (group_column != "group" or group_count < _LOW_GROUP_COUNT)
    ):
        notes.append(
            f"The column {group_column} puts the rows in {format_count(group_count, 'group')}, "
            "which widens the intervals. If they are independent, give --group ''."
        )
    return notes


def get_row_ids(rows: Rows, id_column: str) -> list[str]:
    """Return each row's id, or "row N" if its id is missing or not unique."""
    id_counts = Counter(row.get(id_column, "") for row in rows)
    return [
        row[id_column] if row.get(id_column) and id_counts[row[id_column]] == 1 else f"row {number}"
        for number, row in enumerate(rows, 1)
    ]


def parse_human_label(labels: LabelSet, cell: str, location: str) -> Label:
    """Parse a manually entered label. Unlike a model's reply, an invalid one raises `UnknowError`."""
    if (label := labels.parse_label(cell)) is None and not is_missing(cell):
        raise UnknowError(f"{location}: {cell[:60]!r} is not {labels.describe_format()}.")
    return label


def format_input_text(row: Mapping[str, str], input_columns: Sequence[str]) -> str:
    """Return the only input cell, or one "Column: value" line per non-empty input column."""
    if len(input_columns) == 1:
        return row[input_columns[0]]
    return "\n".join(f"{name.capitalize()}: {row[name]}" for name in input_columns if row[name])


def normalize_input_text(text: str) -> str:
    """Return text in NFKC, case-folded and with collapsed whitespace."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_human_labels(
    path: Path, ids: Sequence[str], texts: Sequence[str], labels: LabelSet, input_columns: Sequence[str]
) -> dict[str, str]:
    """Return labels by item id from a manually labelled file. Rows match items by id or by input text."""
    rows = read_rows(path, [], ["id", *input_columns, *GOLD_COLUMNS])
    text_columns = next(
        (names for names in (input_columns, ["input"]) if texts and rows[0].keys() >= set(names)), ()
    )
    if not (label_column := resolve_column_name(rows, None, *GOLD_COLUMNS)) or not (
        text_columns or "id" in rows[0]
    ):
        raise UnknowError(f"{path}: needs the columns id and label, or gold.")
    # Strip the apostrophe with which `to_label.csv` escapes a formula.
    texts_by_id = (
        {item_id: normalize_input_text(text).lstrip("'") for item_id, text in zip(ids, texts, strict=True)}
        if text_columns
        else {}
    )
    ids_by_text = {text: item_id for item_id, text in texts_by_id.items() if text}
    # A spreadsheet may have reformatted an id, but 1.1 cannot be resolved if both 1.10 and 1.100 exist.
    loose_key_counts = Counter(map(compute_loose_key, ids))
    ids_by_loose_key = {
        compute_loose_key(item_id): item_id
        for item_id in ids
        if loose_key_counts[compute_loose_key(item_id)] == 1
    }
    exact_ids, labels_by_id = set(ids), dict[str, str]()
    for number, row in enumerate(rows, 1):
        location, cell_id = f"{path}, row {number}", row.get("id", "")
        if not (label := parse_human_label(labels, row[label_column], location)):
            continue
        item_id = cell_id if cell_id in exact_ids else ids_by_loose_key.get(compute_loose_key(cell_id))
        text = normalize_input_text(format_input_text(row, text_columns)).lstrip("'")
        # The input text takes precedence: the file may use other ids, or the table may have been sorted.
        if text in ids_by_text and text != texts_by_id.get(item_id or ""):
            item_id = ids_by_text[text]
        if item_id is None:
            raise UnknowError(f"{location}: no row of the table has this {'id' if cell_id else 'input'}.")
        if labels_by_id.setdefault(item_id, label) != label:
            raise UnknowError(f"{location}: an earlier row gives this item another label.")
    if not labels_by_id:
        raise UnknowError(f"{path}: no row has a label in the column {label_column}.")
    return labels_by_id
