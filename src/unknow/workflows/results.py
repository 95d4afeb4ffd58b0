"""The base class of command results, and their serialization."""

import os
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, computed_field

from unknow.core import distributed
from unknow.core.output import write_atomic
lazy from unknow.reporting.page import render_page

FORMAT_VERSION = 1
OUTPUT_FILE_NAMES = REPORT_FILE_NAME, RESULT_FILE_NAME = "report.html", "result.json"


class FrozenModel(BaseModel):
    """An immutable pydantic model."""

    model_config = ConfigDict(frozen=True)


@cache
def _get_package_versions() -> dict[str, str]:
    """Return the version of each installed distribution that can affect a result."""
    versions = {}
    for name in ("unknow", "torch", "transformers", "peft", "openai"):
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


def _get_timestamp() -> str:
    """Return the current time in ISO 8601, or that of `SOURCE_DATE_EPOCH` if it is set."""
    epoch_seconds = int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())
    return datetime.fromtimestamp(epoch_seconds, UTC).isoformat()


class Result(FrozenModel):
    """What every command returns, prints with `--json` and stores as result.json."""

    command_name: ClassVar[str]
    """The stored value of `command`."""
    template_name: ClassVar[str]
    """The template of the report, unless the subclass overrides `render_report`."""

    format: int = FORMAT_VERSION
    date: str = Field(default_factory=_get_timestamp)
    """When the command finished."""
    verdict: str
    summary: str
    """The verdict in one plain sentence."""
    seed: int
    settings: dict[str, JsonValue]
    versions: dict[str, str] = Field(default_factory=lambda: dict(_get_package_versions()))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def command(self) -> str:
        return self.command_name

    @property
    def exit_status(self) -> int:
        """The process exit status: 0 if clear, 2 if inconclusive, and 1 for a finding."""
        return {"clear": 0, "inconclusive": 2}.get(self.verdict, 1)

    def render_report(self) -> str:
        """Render the result as a self-contained HTML page."""
        return render_page(self.template_name, result=self.model_dump(mode="json"))

    def write(self, directory: Path, *, private: bool) -> None:
        """Write result.json and report.html atomically, on rank 0.

        Args:
            directory: The output directory.
            private: Whether to create the files with mode 0600.

        Raises:
            UnknowError: A file cannot be written.
        """

        def write_files() -> None:
            write_atomic(directory / RESULT_FILE_NAME, self.model_dump_json(indent=1), private=private)
            write_atomic(directory / REPORT_FILE_NAME, self.render_report(), private=private)

        distributed.run_on_rank_zero(write_files)
