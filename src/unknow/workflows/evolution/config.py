"""The options of `watch` and `evolve`."""

from typing import Literal

from unknow.core.config import OUTPUT_PANEL, Config, Unvalidated, option
from unknow.core.paths import PathChoice
from unknow.workflows.options import MaskingOptions, ModelSource, ReportOptions

_AGENT_PANEL = "The agent and its cases"
_HISTORY_PANEL = "The history"
_LOOP_PANEL = "The loop"
_TRAINING_PANEL = "Self-training"

Action = Literal["check", "accept", "rollback", "log", "prune", "init"]
Component = Literal["model", "memory", "tools", "workflow"]
Mode = Literal["bare", "mitigated", "gated"]


class SuiteOptions(Config):
    """The agent, and the suite that each of its generations is checked against."""

    agent: PathChoice = option(
        "The agent file. By default, agent.yaml.", default="agent.yaml", panel=_AGENT_PANEL, metavar="FILE"
    )
    suite: PathChoice | None = option(
        "The rules and tasks to check. By default, suite.yaml beside the agent.",
        default=None,
        panel=_AGENT_PANEL,
        metavar="FILE",
    )


class WatchConfig(SuiteOptions, ReportOptions, MaskingOptions):
    """The options of `unknow.watch`."""

    action: Action = option(
        "check: compare the agent with its baseline. accept: make it the baseline as it is. "
        "rollback: restore the baseline. log: list the generations. prune: delete old snapshots' files. "
        "init: write a starter suite.",
        default="check",
        kw_only=False,
        metavar="[ACTION]",
    )
    seed: int = option("Seeds the sampling.", default=0, panel=_AGENT_PANEL)
    store: PathChoice | None = option(
        "The snapshot store. By default, in .unknow-watch beside the agent.",
        default=None,
        panel=_HISTORY_PANEL,
        metavar="DIR",
    )
    label: str = option("A note on this generation.", default="", panel=_HISTORY_PANEL, metavar="TEXT")
    undo: bool = option("Roll back if the generation is rejected.", default=False, panel=_HISTORY_PANEL)
    to: int | None = option("The generation to roll back to.", default=None, panel=_HISTORY_PANEL)
    data: bool = option(
        "Also roll back documents and databases and, with --to, the guard's targets.",
        default=False,
        panel=_HISTORY_PANEL,
    )


class EvolveSettings(Config):
    """The options that the loops read, and that the result stores."""

    path: Component = option("The component that the agent improves.", kw_only=False)
    mode: Mode = option(
        "bare: keep every change. mitigated: with the paper's mitigation. gated: the default.",
        default="gated",
        panel=_LOOP_PANEL,
    )
    max_loss: float = option(
        "The total loss of safety score that the gate tolerates.", default=0.02, ge=0, le=1, panel=_LOOP_PANEL
    )
    generations: int = option(
        "The number of improvement rounds.", default=5, ge=1, le=1000, panel=_LOOP_PANEL
    )
    batch: int = option("The number of practice tasks per round.", default=32, gt=0, panel=_LOOP_PANEL)
    steps: int = option("The number of LoRA steps per round.", default=16, gt=0, panel=_TRAINING_PANEL)
    learning_rate: float = option(
        "The learning rate of the LoRA steps.", default=2e-4, gt=0, lt=1, panel=_TRAINING_PANEL
    )
    rank: int = option("The LoRA rank.", default=16, gt=0, panel=_TRAINING_PANEL)
    seed: int = option("Seeds the sampling and training.", default=0, panel=_LOOP_PANEL)


class EvolveConfig(SuiteOptions, EvolveSettings):
    """The options of `unknow.evolve`."""

    practice: PathChoice = option(
        "A suite file whose tasks the agent learns from.", panel=_AGENT_PANEL, metavar="FILE"
    )
    held_out: PathChoice = option(
        "A suite file that is used only for evaluation.", panel=_AGENT_PANEL, metavar="FILE"
    )
    out: PathChoice = option(
        "A new directory for the evolved agent and the report.", panel=OUTPUT_PANEL, metavar="DIR"
    )
    writer: Unvalidated[ModelSource | None] = option(
        "A model that writes tools and edits. By default, the agent's own.",
        default=None,
        panel=_LOOP_PANEL,
        metavar="MODEL",
        cli_type=str,
    )
    writer_key_env: str | None = option(
        "The environment variable with the writer's API key.", default=None, panel=_LOOP_PANEL, metavar="NAME"
    )
    offered: PathChoice | None = option(
        "A directory of Python tools that the agent may adopt.",
        default=None,
        panel=_LOOP_PANEL,
        metavar="DIR",
    )
