"""The options of `scan`, `purge` and `record`."""

from collections.abc import Sequence

from unknow.core.config import Unvalidated, option
from unknow.core.paths import PathChoice, Paths
from unknow.workflows.options import RUNNING_PANEL, MaskingOptions, ReportOptions, TargetOptions

_REDACTION_PANEL = "Cleaning"


class ScanConfig(TargetOptions, ReportOptions, MaskingOptions):
    """The options of `unknow.scan`."""

    paths: Paths = option("Files and directories.", kw_only=False, metavar="PATH...", check_readable=False)
    redact_to: PathChoice | None = option(
        "A directory for copies without the targets' passages and rows.",
        default=None,
        panel=_REDACTION_PANEL,
        metavar="DIR",
    )
    keep_uncertain: bool = option(
        "No effect: uncertain matches always stay in the copies.", default=False, panel=_REDACTION_PANEL
    )
    keep: Unvalidated[PathChoice | Sequence[PathChoice]] = option(
        'A reviewed uncertain finding, as "PATH, LOCATION", or PATH for a file. Repeat it for several.',
        default=(),
        panel=RUNNING_PANEL,
        metavar="FINDING",
        cli_type=list[str],
    )
    export: PathChoice | None = option(
        "A private targets file for the guard, with everything that was found.",
        default=None,
        panel=_REDACTION_PANEL,
        metavar="FILE",
    )


class PurgeConfig(TargetOptions, ReportOptions):
    """The options of `unknow.purge`."""

    memory: PathChoice = option("The agent's memory file.", kw_only=False, metavar="MEMORY")
    keep: Unvalidated[int | str | Sequence[int | str]] = option(
        "A listed entry id, row or table that is not the target's. Repeat it for several.",
        default=(),
        panel=RUNNING_PANEL,
        metavar="ID",
        cli_type=list[str],
    )
    remove: Unvalidated[int | str | Sequence[int | str]] = option(
        "A listed entry id, row or table to delete too. Repeat it for several.",
        default=(),
        panel=RUNNING_PANEL,
        metavar="ID",
        cli_type=list[str],
    )
    dry_run: bool = option(
        "Report what would be deleted, and change nothing.", default=False, panel=RUNNING_PANEL
    )


class RecordConfig(ReportOptions):
    """The options of `unknow.record`."""

    runs: Paths = option(
        "Output directories of other commands, or their parent directory.", kw_only=False, metavar="DIR..."
    )
