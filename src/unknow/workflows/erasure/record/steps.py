"""The stored results that `record` reads."""

from typing import Any

from pydantic import Field

from unknow.workflows.coverage import AgentIdentity, SearchedTarget
from unknow.workflows.results import FORMAT_VERSION, FrozenModel


class PathRecord(FrozenModel):
    """A finding, a copy or an unread file of a stored result."""

    path: str
    outcome: str = ""
    target: str = ""


class StoredResult(FrozenModel):
    """The keys of any command's result.json that `record` reads."""

    format: int = Field(le=FORMAT_VERSION)
    date: str = ""
    """Like `command`, absent from results written before version 0.4."""
    command: str = ""
    verdict: str
    summary: str
    settings: dict[str, Any]
    findings: list[PathRecord] = Field(default_factory=list, exclude=True)
    namesakes: list[PathRecord] = Field(default_factory=list, exclude=True)
    copies: list[PathRecord] = Field(default_factory=list, exclude=True)
    unread: list[PathRecord] = Field(default_factory=list, exclude=True)
    searched: list[SearchedTarget] = Field(default_factory=list, exclude=True)
    targets: list[Any] = Field(default_factory=list, exclude=True)
    stages: dict[str, Any] = Field(default_factory=dict, exclude=True)
    routes: dict[str, Any] = Field(default_factory=dict, exclude=True)
    agent_identity: AgentIdentity | None = Field(default=None, exclude=True)
    model: Any = Field(default="", exclude=True)
    """The directory of the model that `forget` saved."""
    quarantine: str = Field(default="", exclude=True)
    working_directory: str = Field(default="", exclude=True)
    file_digests: dict[str, str] = Field(default_factory=dict, exclude=True)


class Step(StoredResult):
    """A stored result, with the path and digest of its file."""

    path: str
    sha256: str
