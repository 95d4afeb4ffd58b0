"""The option groups that several commands share.

Config modules are imported for `--help`, so they name heavy types only through `type` aliases, which are
evaluated lazily.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from unknow.core.config import OUTPUT_PANEL, Config, Unvalidated, option
from unknow.core.paths import PathChoice
lazy from unknow.agents.backends import ModelChoice
lazy from unknow.agents.config import AgentConfig
lazy from unknow.agents.function import AgentFunction
lazy from unknow.identity.target import Target

TARGETS_PANEL = "What to forget"
ENDPOINT_PANEL = "Endpoints and functions"
RUNNING_PANEL = "Running"

type TargetSources = PathChoice | Target | Iterable[PathChoice | Target]
"""Targets files and `Target` objects, in any combination."""
type ModelSource = ModelChoice
"""A hub name, a directory, a URL with an optional `#name`, an `Endpoint`, or a model in memory."""
type AgentDefinition = PathChoice | AgentConfig
"""An agent file, or its contents."""
type AgentChoice = AgentDefinition | AgentFunction
"""An agent file, its contents, the user's own function, or FILE.py:FUNCTION."""
Retrieval = Literal["tool", "always"]


class TargetOptions(Config):
    """The targets of a command. Both options accumulate."""

    targets: Unvalidated[TargetSources | None] = option(
        "A YAML file of names, secrets, facts and texts. Repeat it for several.",
        default=None,
        panel=TARGETS_PANEL,
        metavar="FILE",
        cli_type=list[Path],
    )
    target: Unvalidated[str | Sequence[str]] = option(
        "A target's name. Repeat it for several.",
        default=(),
        panel=TARGETS_PANEL,
        metavar="NAME",
        cli_type=list[str],
    )


class ApiKeyOptions(Config):
    """The authentication of the endpoint under test."""

    api_key_env: str | None = option(
        "The environment variable with the endpoint's API key.",
        default=None,
        panel=ENDPOINT_PANEL,
        metavar="NAME",
    )


class JudgeKeyOptions(Config):
    """The authentication of the judge's endpoint."""

    judge_key_env: str | None = option(
        "The environment variable with the judge's API key.",
        default=None,
        panel=ENDPOINT_PANEL,
        metavar="NAME",
    )


class CallLimitOptions(Config):
    """Overrides of the limits of every endpoint and function agent. `CallLimits` validates them."""

    concurrency: Unvalidated[int | None] = option(
        "The maximum number of concurrent calls.", default=None, panel=ENDPOINT_PANEL
    )
    timeout: Unvalidated[float | None] = option(
        "The timeout of one call, in seconds.", default=None, panel=ENDPOINT_PANEL
    )
    max_calls: Unvalidated[int | None] = option(
        "The maximum number of calls to each model or function.", default=None, panel=ENDPOINT_PANEL
    )


class WorkerOptions(Config):
    """Data parallelism on one machine."""

    workers: int = option(
        "The number of processes on this machine, one per GPU.", default=1, panel=RUNNING_PANEL
    )


class ReportOptions(Config):
    """The optional output directory of a command that cannot be resumed."""

    out: PathChoice | None = option(
        "A new directory for result.json and report.html.", default=None, panel=OUTPUT_PANEL, metavar="DIR"
    )


class ResumableReportOptions(Config):
    """The optional output directory of a command that can be resumed."""

    out: PathChoice | None = option(
        "A directory for result.json and report.html. An unfinished run in it is resumed.",
        default=None,
        panel=OUTPUT_PANEL,
        metavar="DIR",
    )


class MaskingOptions(Config):
    """Whether outputs mask the targets' facts."""

    show_secrets: bool = option(
        "Do not mask the targets' facts in the output.", default=False, panel=OUTPUT_PANEL
    )
