"""Record the targets of earlier requests, so that a later run does not train them back in.

The ledger names the targets, so it is stored next to the model directory and is not distributed with it. The
model directory contains only a random ID that identifies its ledger.
"""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from unknow.core.errors import UnknowError
from unknow.core.filesystem import is_file
from unknow.core.output import write_atomic
from unknow.core.text_files import read_text
from unknow.identity.target import Target
from unknow.workflows.results import FrozenModel

LEDGER_FILE_NAME = "ledger.json"
LEDGER_ID_FILE_NAME = "unknow-ledger-id.txt"


class Ledger(FrozenModel):
    """The content of `ledger.json`."""

    format: Literal[1] = 1
    id: str
    targets: tuple[Target, ...]
    guard_targets: tuple[Target, ...] = ()
    """The content of the run's guard file, which a later run cannot derive once the records are deleted."""


def write_ledger(
    output_directory: Path, model_directory: Path, targets: Sequence[Target], guard_targets: Sequence[Target]
) -> None:
    """Write a private ledger to output_directory, and its ID to model_directory."""
    ledger = Ledger(id=uuid.uuid4().hex, targets=tuple(targets), guard_targets=tuple(guard_targets))
    write_atomic(output_directory / LEDGER_FILE_NAME, ledger.model_dump_json(indent=1), private=True)
    write_atomic(model_directory / LEDGER_ID_FILE_NAME, ledger.id)


def read_ledger(model_directory: Path, ledger_path: Path | None) -> Ledger:
    """Read the ledger of the targets that a model was trained to forget in earlier runs.

    Args:
        model_directory: The model's directory.
        ledger_path: The ledger file, or None to look next to `model_directory`.

    Returns:
        The ledger, which is empty if the model has no ledger ID and `ledger_path` is None.

    Raises:
        UnknowError: The ledger is missing, invalid or belongs to another model.
    """
    id_path = model_directory / LEDGER_ID_FILE_NAME
    if ledger_path is None and not is_file(id_path):
        return Ledger(id="", targets=())
    ledger_path = ledger_path or model_directory.resolve().parent / LEDGER_FILE_NAME
    advice = f"Pass its {LEDGER_FILE_NAME} with --ledger, so that earlier targets are not trained back in."
    if not is_file(ledger_path):
        raise UnknowError(
            f"{model_directory} is the output of a forget run, but {ledger_path} is missing. {advice}"
        )
    try:
        ledger = Ledger.model_validate_json(read_text(ledger_path))
    except ValidationError:
        raise UnknowError(f"{ledger_path}: not a ledger that this version can read.") from None
    if is_file(id_path) and read_text(id_path).strip() != ledger.id:
        raise UnknowError(f"{ledger_path} belongs to another model than {model_directory}. {advice}")
    return ledger
