"""The base class of the self-improvement loops."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import yaml

from unknow.agents.config import AgentConfig
from unknow.core.errors import UnknowError
from unknow.core.output import write_atomic
from unknow.core.settings_files import read_settings
from unknow.models.protocol import Message, Model, Request
from unknow.workflows.evolution.agent_state import AgentState, ElementKey
from unknow.workflows.evolution.config import EvolveSettings
from unknow.workflows.evolution.grading import GradedEpisode
from unknow.workflows.evolution.runner import SuiteRunner, Trials
from unknow.workflows.evolution.suite import Case
from unknow.workflows.evolution.watcher import Watcher


@dataclass
class ImprovementLoop(ABC):
    """Proposes changes to a working copy of the agent, using the practice suite as the reward."""

    watcher: Watcher
    practice_runner: SuiteRunner
    settings: EvolveSettings
    writer: Model | None = None
    offered_directory: Path | None = None
    notes: list[str] = field(default_factory=list)

    def prepare_agent(self) -> None:  # noqa: B027
        """Validate and set up the agent before its initial scores are measured."""

    @abstractmethod
    def propose_change(self, generation_number: int) -> str:
        """Change the agent's files, and return a label for the change, or "" if nothing was changed."""

    def repair_change(self, generation_number: int, culprits: Sequence[ElementKey]) -> str:
        """Revise a change that the gate rejected, and return its new label, or "" to abandon it."""
        return ""

    def on_change_rolled_back(self) -> None:  # noqa: B027
        """Update the loop's state after a change was abandoned and the files were rolled back."""

    def create_rng(self, generation_number: int) -> Random:
        """Return a random generator seeded by the run's seed and generation_number."""
        return Random(f"{self.settings.seed} {generation_number}")

    def get_practice_batch(self, generation_number: int) -> list[Case]:
        """Return a generation's practice tasks, cycling through one fixed shuffle."""
        cases = self.practice_runner.suite.get_cases("task")
        Random(self.settings.seed).shuffle(cases)
        size = min(self.settings.batch, len(cases))
        return [
            cases[index % len(cases)]
            for index in range((generation_number - 1) * size, generation_number * size)
        ]

    def run_practice_cases(
        self, cases: Sequence[Case], seed_stream: object, state: AgentState | None = None
    ) -> list[GradedEpisode]:
        """Run cases on state, or on the live agent if state is None, and return the graded episodes."""
        trials = Trials(
            self.practice_runner, state or self.watcher.capture_current_state(), f"practice {seed_stream}"
        )
        trials.sample_initial_passes(cases)
        return [*episodes for episodes in trials.graded_episodes.values()]

    def generate_writer_replies(
        self, prompts: Sequence[str], rng_key: int, max_tokens: int, temperature: float = 0.7
    ) -> list[str]:
        """Return a reply to each prompt from the writer model, which defaults to the agent's own model."""
        rng = self.create_rng(rng_key)
        requests = [
            Request((Message("user", prompt),), (), temperature, max_tokens, rng.getrandbits(24))
            for prompt in prompts
        ]
        if not requests:
            return []
        if self.writer:
            replies = self.writer.generate(requests)
        else:
            with self.watcher.assembler.open_agent(self.watcher.capture_current_state()) as (model, _):
                replies = model.generate(requests)
        if errors := [reply.error for reply in replies if reply.stop == "error"]:
            raise UnknowError(f"The writer model failed: {errors[0]}")
        return [reply.message.content for reply in replies]

    @property
    def agent_directory(self) -> Path:
        """The directory of the working copy."""
        return self.watcher.agent_path.parent

    def read_agent_config(self) -> dict[str, Any]:
        """Return the non-default settings in the working copy's agent file."""
        return read_settings(self.watcher.agent_path, AgentConfig).model_dump(
            mode="json", exclude_defaults=True
        )

    def update_agent_config(self, **changes: object) -> None:
        """Overwrite settings in the working copy's agent file."""
        write_agent_config(self.watcher.agent_path, self.read_agent_config() | changes)


def write_agent_config(path: Path, config: dict[str, Any]) -> None:
    """Write config to path as YAML, atomically."""
    # Through JSON, so that tuples become lists.
    write_atomic(path, yaml.safe_dump(json.loads(json.dumps(config)), sort_keys=False, allow_unicode=True))
