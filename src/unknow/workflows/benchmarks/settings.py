"""The options of `bench` as resolved for one benchmark, which results and checkpoints store."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from unknow.workflows.benchmarks.config import BenchmarkName
from unknow.workflows.options import Retrieval
from unknow.workflows.results import FrozenModel
from unknow.workflows.unlearning.settings import TrainingSettings

SMALL_SCALE = 20
_UNUSED_FIELDS = {"rwku": {"split", "scale", "epochs"}, "muse": {"split", "target"}, "tofu": {"target"}}


class BenchSettings(FrozenModel):
    """The validated settings of one benchmark run."""

    benchmark: BenchmarkName
    target: tuple[str, ...] = ()
    """RWKU's people, by name or number. Each is unlearned from a fresh model."""
    split: Literal["forget01", "forget05", "forget10"] = "forget01"
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**63)], ...] = Field(default=(0,), min_length=1)
    retrieval: Retrieval = "always"
    limit: int | None = Field(default=None, ge=2)
    """The maximum number of items per set, except for the forget questions and RWKU's neighbour set."""
    scale: int | None = Field(default=None, ge=2)
    """Excerpts per side (MUSE) or retained authors (TOFU). None means the whole published corpus."""
    epochs: int = Field(default=8, ge=1, le=1000)
    show_secrets: bool = False

    @property
    def unused_fields(self) -> set[str]:
        """The fields that belong to other benchmarks."""
        return _UNUSED_FIELDS[self.benchmark]


@dataclass(frozen=True)
class MethodConfig:
    """The training settings of one compared method, and whether it also runs stage 2."""

    training: TrainingSettings
    stage2: bool
