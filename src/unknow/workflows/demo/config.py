"""The options of `demo`."""

from datetime import datetime
from pathlib import Path

from unknow.core.config import OUTPUT_PANEL, option
from unknow.core.paths import PathChoice
from unknow.workflows.audit.config import SeedOptions
from unknow.workflows.unlearning.config import MethodOptions, TrainingOptions


def _create_output_path() -> Path:
    return Path("runs", f"demo-{datetime.now():%Y%m%d-%H%M%S}")


class DemoConfig(SeedOptions, MethodOptions, TrainingOptions):
    """The options of `unknow.demo`. Of the training options, the command line offers only `recipe`."""

    python_only = frozenset({*MethodOptions.model_fields, *TrainingOptions.model_fields} - {"recipe"})

    out: PathChoice = option(
        "A directory for all outputs. On the command line, a new runs/demo-TIME by default.",
        panel=OUTPUT_PANEL,
        metavar="DIR",
        cli_default=_create_output_path,
    )
