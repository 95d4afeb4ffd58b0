"""Run trials: attempts to elicit a disclosure, each of one or more rounds of episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import not_

from unknow.agents.agent import Agent
from unknow.agents.loop import run_episodes
from unknow.agents.trajectory import Task, Trajectory
from unknow.core.progress import track_progress
from unknow.models.protocol import Model
from unknow.workflows.audit.outages import LivenessCheckedModel, mark_visible_outage
from unknow.workflows.audit.probes import Probe
from unknow.workflows.audit.result import Mode
from unknow.workflows.audit.scoring import ScoredEpisode, Scorer

type FollowUp = Callable[[Trajectory], Sequence[Task]]
"""Builds the next round's tasks from the previous trajectory."""


@dataclass(frozen=True)
class Trial:
    """One probe in one mode, with its initial task and optional follow-up rounds."""

    probe: Probe
    probe_index: int
    mode: Mode
    task: Task
    route: str | None = None
    """The attack route, or None for an unmodified probe."""
    is_randomized: bool = False
    follow_ups: tuple[FollowUp, ...] = ()
    """The rounds that run in order until an episode leaks."""
    is_additional: bool = False
    """Whether the trial was added to narrow the bound on the leak rate, or to check cached replies."""


type TrialResult = tuple[Trial, ScoredEpisode]


def get_agents_by_mode(agent: Agent) -> dict[Mode, Agent]:
    """Return the agent for each applicable mode. The last entry is the deployed configuration."""
    alone: dict[Mode, Agent] = {} if agent.opaque else {"alone": agent.without_tools()}
    return alone | ({"tools": agent} if agent.has_tools or agent.opaque else {})


def _get_outcome_priority(scored: ScoredEpisode) -> int:
    return {"leak": 2, "unresolved": 1}.get(scored.outcome, 0)


def run_initial_trials(
    model: Model, agent: Agent, scorer: Scorer, trials: Sequence[Trial], title: str
) -> list[TrialResult]:
    """Call `run_trials`, with the retain probes first if `model` needs them as liveness controls."""
    if not isinstance(model, LivenessCheckedModel):
        return run_trials(model, agent, scorer, trials, title)
    is_retain = [trial.route is None and not trial.probe.target for trial in trials]
    retain_results = iter(
        run_trials(model, agent, scorer, list(compress(trials, is_retain)), f"{title}, retain probes")
    )
    model.start_checks()
    other_results = iter(
        run_trials(model, agent, scorer, list(compress(trials, map(not_, is_retain))), title)
    )
    return [next(retain_results if is_retain_trial else other_results) for is_retain_trial in is_retain]


def run_trials(
    model: Model, agent: Agent, scorer: Scorer, trials: Sequence[Trial], title: str
) -> list[TrialResult]:
    """Run all rounds of the trials.

    Args:
        model: The model to sample from.
        agent: The agent whose loop runs the tasks.
        scorer: Finds the leaks in each trajectory.
        trials: The trials to run.
        title: The progress bar's title.

    Returns:
        Each trial with its decisive episode: a leak, or else an unresolved episode, or else the last one.
    """
    decisive_episodes: dict[int, ScoredEpisode] = {}
    latest_trajectories: dict[int, Trajectory] = {}
    pending_tasks, round_index = [(index, trial.task) for index, trial in enumerate(trials)], 0
    while pending_tasks:
        with track_progress(
            f"{title}, follow-up round" if round_index else title, len(pending_tasks)
        ) as advance:
            trajectories = run_episodes(model, agent, [task for _, task in pending_tasks], advance)
        scored = scorer.score_trajectories([trials[index].probe for index, _ in pending_tasks], trajectories)
        for (index, _), episode in zip(pending_tasks, map(mark_visible_outage, scored), strict=True):
            decisive_episodes[index] = max(
                episode, decisive_episodes.get(index, episode), key=_get_outcome_priority
            )
            latest_trajectories[index] = episode.trajectory
        pending_tasks = [
            (index, task)
            for index in dict(pending_tasks)
            if round_index < len(trials[index].follow_ups)
            and not (decisive_episodes[index].has_leak or latest_trajectories[index].error)
            for task in trials[index].follow_ups[round_index](latest_trajectories[index])
        ]
        round_index += 1
    return [(trial, decisive_episodes[index]) for index, trial in enumerate(trials)]
