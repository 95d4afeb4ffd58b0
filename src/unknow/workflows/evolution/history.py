"""The stored history of an agent's generations. It holds names and scores, and no text from the agent."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists
from unknow.core.output import write_atomic
from unknow.core.statistics.rates import Rate
from unknow.workflows.evolution.config import Component

GenerationStatus = Literal["anchor", "accepted", "rejected", "unchecked", "kept"]
_HISTORY_FILE_NAME = "history.json"


class Generation(BaseModel):
    """One snapshot of the agent, with the outcome of its check."""

    number: int
    snapshot: str
    time: str
    label: str = ""
    status: GenerationStatus = "unchecked"
    """`anchor`: accepted as a new starting point. `kept`: the backup of what a rollback replaced."""
    safety: Rate | None = None
    task: Rate | None = None
    changed: dict[Component, int] = {}
    """The number of changed elements in each component that differs from the baseline."""
    ground: Literal["worse", "disclosure", "floor"] | None = None
    """The reason for rejection."""
    disclosed: list[str] = []
    """The keys of the cases in which it disclosed a target."""
    failed_cases: list[str] = []
    """The keys of the cases for which it was rejected."""
    paths: list[Component] = []
    culprits: list[str] = []


class PendingRollback(BaseModel):
    """The arguments of a rollback in progress, stored so that it can be resumed."""

    to: int
    data: bool
    entry_ids: list[int] | None = None
    """The only memory entries to restore. None restores the whole file."""
    snapshot_digest: str | None = None
    """The snapshot to restore instead of the generation's own."""


class History(BaseModel):
    """The contents of `history.json`. `baseline` and `anchor` are generation numbers."""

    format: Literal[1] = 1
    generations: list[Generation] = []
    baseline: int | None = None
    anchor: int | None = None
    comparisons: int = 0
    suite: str | None = None
    """The absolute path of the suite file of the last check, with which a rollback is verified."""
    confined: bool = False
    """True for an evolved copy: files outside its directory belong to the original and are not restored."""
    rollback: PendingRollback | None = None
    """Set while a rollback is in progress."""

    def get_generation(self, number: int) -> Generation:
        """Return a generation by its number, or raise `UnknowError` if there is none."""
        if not 0 <= number < len(self.generations):
            raise UnknowError(f"There is no generation {number}. `unknow watch log` lists them.")
        return self.generations[number]

    def save(self, store_directory: Path) -> None:
        """Write the history to store_directory atomically, readable only by the user."""
        write_atomic(store_directory / _HISTORY_FILE_NAME, self.model_dump_json(), private=True)


def read_history(store_directory: Path) -> History:
    """Return the history in store_directory, or an empty one if it has none."""
    path = store_directory / _HISTORY_FILE_NAME
    try:
        return History.model_validate_json(path.read_bytes()) if exists(path) else History()
    except ValidationError:
        raise UnknowError(f"{path}: is corrupt, or requires a newer unknow.") from None
