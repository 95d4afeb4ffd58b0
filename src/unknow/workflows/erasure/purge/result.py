"""The result of the `purge` command."""

from typing import Literal

from pydantic import Field

from unknow.workflows.coverage import SearchedTarget
from unknow.workflows.results import FrozenModel, Result


class UncertainMatch(FrozenModel):
    """An entry or row that was retained for review."""

    id: int | None
    """The entry's id, or None for a row of another table."""
    location: str
    """For example "entry 7" or "notes rowid 3"."""
    reason: str


class PurgeResult(Result):
    """The entries and rows that a purge deleted or retained, and the outcome of its byte-level check."""

    command_name = "purge"
    template_name = "purge.html"

    verdict: Literal["clear", "stored"]
    memory: str
    targets: list[str]
    searched: list[SearchedTarget] = Field(default_factory=list)
    """The identifiers that were supplied for each target, for `record`."""
    removed: list[int]
    """The ids of the deleted entries."""
    kept: int
    other_rows: dict[str, int]
    """The number of rows deleted from each table that another program stores in the file."""
    doubtful: list[str] = Field(default_factory=list)
    """Rows that referenced a deleted row and were retained, because they may belong to another person."""
    uncertain: list[UncertainMatch] = Field(default_factory=list)
    """The matches that were not deleted, including the rows in `doubtful`."""
    named_others: list[str] = Field(default_factory=list)
    """The locations of the removed entries and rows that also named another person."""
    still_in: list[str]
    """The files whose bytes still contain deleted data."""
