"""The options of `vet`."""

from unknow.core.config import OUTPUT_PANEL, Unvalidated, option
from unknow.core.paths import PathChoice, Paths
from unknow.workflows.options import ModelSource, ReportOptions

_REVIEW_PANEL = "A model's review"


class VetConfig(ReportOptions):
    """The options of `unknow.vet`."""

    paths: Paths = option(
        "Python files and directories.", kw_only=False, metavar="PATH...", check_readable=False
    )
    review: Unvalidated[ModelSource | None] = option(
        "A model (hub name, directory or URL) that also reviews each file.",
        default=None,
        panel=_REVIEW_PANEL,
        metavar="MODEL",
        cli_type=str,
    )
    review_key_env: str | None = option(
        "The environment variable with the reviewer's API key.",
        default=None,
        panel=_REVIEW_PANEL,
        metavar="NAME",
    )
    sarif: PathChoice | None = option(
        "Also write the findings as SARIF 2.1.0.", default=None, panel=OUTPUT_PANEL, metavar="FILE"
    )
