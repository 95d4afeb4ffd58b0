"""The result types of `vet`."""

from importlib.metadata import version
from typing import Literal

from pydantic import Field

from unknow.workflows.results import FrozenModel, Result
lazy from unknow.code_analysis.tables.cwe import get_weakness
lazy from unknow.reporting.page import render_page


class Finding(FrozenModel):
    """A weakness or a note at one source line."""

    cwe: int
    line: int
    message: str
    rule: str
    """The name of a built-in rule, or a Bandit test ID such as `B501`."""
    code: str = ""
    """The source line, with apparent secrets masked."""


class FileResult(FrozenModel):
    """The verdict and findings for one file."""

    path: str
    verdict: Literal["safe", "unsafe", "unreadable"]
    findings: list[Finding] = Field(default_factory=list)
    notes: list[Finding] = Field(default_factory=list)
    """Informational diagnostics, which are often harmless and do not affect the verdict."""
    reason: str = ""
    """Why the file could not be checked completely. A file with findings is `unsafe` regardless."""


class VetResult(Result):
    """The overall verdict of `vet`, and the result for each file."""

    command_name = "vet"

    verdict: Literal["unsafe", "clear", "inconclusive"]
    files: list[FileResult]
    versions: dict[str, str] = Field(default_factory=lambda: {n: version(n) for n in ("unknow", "bandit")})

    def render_report(self) -> str:
        """Return the result as a self-contained HTML page."""
        return render_page("vet.html", result=self.model_dump(mode="json"), weakness=get_weakness)
