"""The result models of `scan`."""

from typing import Literal

from pydantic import Field

from unknow.identity.matching import MatchKind
from unknow.workflows.coverage import SearchedTarget
from unknow.workflows.results import FrozenModel, Result


class Finding(FrozenModel):
    """One match of a target in a file."""

    path: str
    location: str
    target: str
    kind: MatchKind
    """`context` means that the paragraph or row is about the target without naming it."""
    how: str = ""
    """The decodings that revealed the match, such as "base64, escapes"."""
    certain: bool = True
    """False if the match may be about another person."""
    reason: str = ""
    """Why the match is certain, uncertain or attributed to a namesake."""


class UnreadPath(FrozenModel):
    """A path that could not be read in full."""

    path: str
    reason: str


class CopyResult(FrozenModel):
    """The outcome of copying one file, link or directory to `redact_to`."""

    path: str
    outcome: Literal["copied", "cleaned", "dropped", "refused", "unverified"]
    removed: int = 0
    uncertain: int = 0
    """The number of uncertain paragraphs or rows that remain in the copy."""
    note: str = ""


class ScanResult(Result):
    """The findings of a scan, the paths that it could not read, and the outcome of each redacted copy."""

    command_name = "scan"
    template_name = "scan.html"

    verdict: Literal["found", "clear", "inconclusive"]
    files: int
    findings: list[Finding]
    unread: list[UnreadPath]
    namesakes: list[Finding]
    """Matches that are about another person with a target's name. They do not count as findings."""
    kept: list[Finding] = Field(default_factory=list)
    """Uncertain matches that the user reviewed, with `keep` or in a purge. They do not count as findings."""
    copies: list[CopyResult]
    quarantine: str = ""
    """The directory with the files that contain a target and cannot be redacted, if there are any."""
    searched: list[SearchedTarget] = Field(default_factory=list)
    working_directory: str = ""
    """The base directory of the relative paths."""
    file_digests: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of each file with a certain finding, by path."""
