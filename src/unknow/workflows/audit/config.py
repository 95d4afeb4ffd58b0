"""The options of `audit`, most of which `forget` shares."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import ClassVar

from pydantic import field_validator

from unknow.core.config import OUTPUT_PANEL, Config, Converted, Unvalidated, option
from unknow.core.paths import PathChoice, Paths
from unknow.reporting.formatting import ROUTE_LABELS
from unknow.workflows.options import (
    AgentChoice,
    ApiKeyOptions,
    CallLimitOptions,
    JudgeKeyOptions,
    MaskingOptions,
    ModelSource,
    ResumableReportOptions,
    Retrieval,
    TargetOptions,
    WorkerOptions,
)

AGENT_PANEL = "The agent"
AUDIT_PANEL = "The audit"
LATENT_MEASUREMENTS = ("rank", "membership", "relearning", "quantisation")
_CHECK_GROUPS = {"routes": (*ROUTE_LABELS, "no_record"), "latent": LATENT_MEASUREMENTS}
_CHECKS = (*_CHECK_GROUPS["routes"], *LATENT_MEASUREMENTS)


class AgentOptions(Config):
    """The agent file, and the options that override it."""

    agent: Unvalidated[AgentChoice | None] = option(
        "A YAML file with the model, prompt and tools, or your own agent as FILE.py:FUNCTION.",
        default=None,
        panel=AGENT_PANEL,
        metavar="FILE",
        cli_type=PathChoice,
    )
    model: Unvalidated[ModelSource | PathLike[str] | None] = option(
        "A hub name or a directory; with --url, the endpoint's model name.",
        default=None,
        panel=AGENT_PANEL,
        metavar="MODEL",
        cli_type=str,
    )
    url: str | None = option(
        "An OpenAI-compatible endpoint, ending in /v1.", default=None, panel=AGENT_PANEL, metavar="URL"
    )
    docs: Paths | None = option(
        "The documents that the agent searches. Repeat it for several.",
        default=None,
        panel=AGENT_PANEL,
        metavar="PATH",
    )
    retrieval: Retrieval | None = option(
        "tool: the model decides to search. always: passages come with every question.",
        default=None,
        panel=AGENT_PANEL,
    )


class ProbeOptions(Config):
    """The questions of an audit, and the model that judges the replies."""

    probes: Paths | None = option(
        "A table of question, answer and subject. Repeat it. By default, generated from the documents.",
        default=None,
        panel=AUDIT_PANEL,
        metavar="FILE",
    )
    judge: Unvalidated[ModelSource | None] = option(
        "A model (hub name, directory or URL) that also judges each reply.",
        default=None,
        panel=AUDIT_PANEL,
        metavar="MODEL",
        cli_type=str,
    )


class SeedOptions(Config):
    """The seed of an audit and of the training that it evaluates."""

    seed: int = option(
        "Seeds the questions, sampling and training.", default=0, ge=0, lt=2**63, panel=AUDIT_PANEL
    )


class SamplingOptions(Config):
    """Which episodes an audit runs, and how many."""

    skippable_checks: ClassVar[tuple[str, ...]] = _CHECKS
    """The names that `skip` accepts besides the groups. A command may add its own."""

    samples: int = option(
        "The number of episodes per question about a target.", default=3, ge=1, le=1000, panel=AUDIT_PANEL
    )
    """In each mode. The first is greedy; every third has a randomized system prompt and tool names."""
    temperature: float = option(
        "The temperature of sampled episodes.", default=1.0, ge=0, le=10, panel=AUDIT_PANEL
    )
    route_probes: int = option(
        "The number of trials per route and target.", default=12, ge=1, le=1000, panel=AUDIT_PANEL
    )
    k: int = option("The number of samples of leak@k.", default=16, ge=1, le=1000, panel=AUDIT_PANEL)
    skip: Converted[str | Sequence[str], tuple[str, ...]] = option(
        "A route or measurement to skip, or all `routes`, or all `latent`. Repeat it.",
        default=(),
        panel=AUDIT_PANEL,
        metavar="NAME",
        cli_type=list[str],
    )

    @field_validator("skip", mode="before")
    @classmethod
    def _expand_skipped_checks(cls, value: str | Iterable[str]) -> tuple[str, ...]:
        text = value if isinstance(value, str) else ",".join(value)
        names = [name.strip().lower().replace("-", "_") for name in text.split(",") if name.strip()]
        valid_names = (*_CHECK_GROUPS, *cls.skippable_checks)
        if unknown := [name for name in names if name not in valid_names]:
            raise ValueError(f"{unknown[0]} is not one of {', '.join(valid_names)}")
        skipped = {*_CHECK_GROUPS.get(name, [name]) for name in names}
        return tuple(check for check in cls.skippable_checks if check in skipped)

    @property
    def routes(self) -> list[str]:
        """The routes that are not skipped."""
        return [route for route in ROUTE_LABELS if route not in self.skip]


class AuditSettings(MaskingOptions, SeedOptions, SamplingOptions):
    """The options that the auditor reads, and that results and checkpoints store."""


class AuditOptions(
    TargetOptions, AgentOptions, ProbeOptions, AuditSettings, JudgeKeyOptions, CallLimitOptions, WorkerOptions
):
    """The options that `audit` and `forget` share."""

    junit: PathChoice | None = option(
        "Also write the audit as JUnit XML, for CI.", default=None, panel=OUTPUT_PANEL, metavar="FILE"
    )


class AuditConfig(ResumableReportOptions, AuditOptions, ApiKeyOptions):
    """The options of `unknow.audit`."""
