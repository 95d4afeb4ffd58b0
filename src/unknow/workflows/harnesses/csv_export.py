"""Write the CSV files that accompany a result: all predictions, and the items to label manually."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from unknow.core.output import write_atomic
from unknow.workflows.harnesses.labels import Label
from unknow.workflows.harnesses.predictions import Predictions

HARNESSED_PREFIX = "harnessed"
_FORMULA = re.compile(r"\s*[=+@-](?!\d+(\.\d+)?\Z)")


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Label]]) -> None:
    buffer = io.StringIO()
    # A leading apostrophe prevents a spreadsheet from evaluating the cell as a formula.
    cells = ([f"'{cell}" if cell and _FORMULA.match(cell) else cell for cell in row] for row in rows)
    csv.writer(buffer).writerows([header, *cells])
    write_atomic(path, "\ufeff" + buffer.getvalue(), private=True)


def write_items_to_label(output_directory: Path, predictions: Predictions, seed: int) -> None:
    """Write `to_label.csv` if any item needs a label. It omits predictions, which would bias labels."""
    if indexes := predictions.select_rows_to_label(seed):
        texts = [predictions.texts] if predictions.texts else []
        cells = ([predictions.ids[index], "", *(column[index] for column in texts)] for index in indexes)
        _write_csv(output_directory / "to_label.csv", ["id", "gold", *["input"] * len(texts)], cells)


def write_predictions(output_directory: Path, predictions: Predictions) -> None:
    """Write `predictions.csv` in the format that `harness score` reads."""
    columns = {
        "id": predictions.ids,
        "group": predictions.groups,
        "gold": predictions.gold,
        "teacher": predictions.teacher,
        "student": predictions.student,
        **{f"{HARNESSED_PREFIX} {name}": answers for name, answers in predictions.harnessed.items()},
        "input": predictions.texts,
    }
    present_columns = {name: cells for name, cells in columns.items() if cells}
    _write_csv(
        output_directory / "predictions.csv",
        list(present_columns),
        zip(*present_columns.values(), strict=True),
    )
