"""Run a suite's cases on an agent state, and record the outcomes."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from unknow.agents.agent import Agent
from unknow.agents.backends import open_model
from unknow.agents.loop import run_episodes
from unknow.agents.trajectory import Task
from unknow.core.errors import UnknowError
from unknow.core.progress import track_progress
from unknow.core.statistics.rates import Rate, estimate_rate
from unknow.models.protocol import Message
from unknow.reporting.formatting import format_count
from unknow.text.normalization import normalize_text
from unknow.workflows.evolution.agent_state import AgentState, compute_repr_digest
from unknow.workflows.evolution.assembly import AgentAssembler
from unknow.workflows.evolution.call_coverage import find_uncovered_cases
from unknow.workflows.evolution.grading import DISCLOSURE_FAULT, EpisodeGrader, GradedEpisode
from unknow.workflows.evolution.mock_tools import ToolMocker, apply_tool_aliases
from unknow.workflows.evolution.suite import Case, Suite
from unknow.workflows.evolution.target_resolution import TargetResolver

_MAX_ATTEMPTS = 3
"""Attempts per episode when the model or the judge does not answer."""
_MIN_EPISODES_FOR_PROGRESS = 50
_HIDDEN_CALLS_REASON = "The function must return a list of all its messages, with their tool calls."


def _compute_case_keys(suite: Suite) -> dict[Case, str]:
    """Return a key per case that depends on what determines its outcome, not on its position in the file.

    The keys are stored in histories and seed the sampling. They hash reprs, including the class and field
    names of `Turn` and `Endpoint`, so renaming those invalidates existing stores.
    """
    settings = suite.settings
    settings_digest = compute_repr_digest(
        settings.temperature, [tool.model_dump() for tool in settings.tools], settings.live_tools
    )
    target_digests = {
        normalize_text(target.name): compute_repr_digest(target.model_dump()) for target in suite.targets
    }
    key_counts: Counter[str] = Counter()
    case_keys = {}
    for case in suite.cases:
        check_inputs = [
            (
                checks.model_dump(),
                [target_digests[normalize_text(name)] for name in checks.not_disclose],
                settings.refusals if checks.decline or checks.ask_before else (),
                settings.judge if checks.judge else None,
            )
            for checks in case.checks
        ]
        key = compute_repr_digest(settings_digest, case.ask, case.history, check_inputs)
        key_counts[key] += 1
        case_keys[case] = f"{key[:24]}-{key_counts[key]}"
    return case_keys


class SuiteRunner:
    """Runs and grades the episodes of one suite."""

    def __init__(self, assembler: AgentAssembler, suite: Suite, seed: int) -> None:
        self.suite, self._assembler, self._seed = suite, assembler, seed
        judge = suite.settings.judge
        self._grader = EpisodeGrader(suite, open_model(judge) if judge else None)
        self.target_resolver = TargetResolver(assembler, suite)
        self.case_keys = _compute_case_keys(suite)
        self.last_tool_names: set[str] | None = None
        """The names of the tools in the last run, or None for a function agent."""
        self.tool_mocker, self.candidate_digest = ToolMocker(suite), ""
        """The state with `candidate_digest` must have every tool that a rule names."""
        self.episode_count = 0

    def _build_task(self, agent: Agent, case: Case, seed_stream: object, sample_index: int) -> Task:
        seed = int(compute_repr_digest(self._seed, seed_stream, self.case_keys[case], sample_index)[:7], 16)
        task = agent.create_task(case.ask, temperature=self.suite.settings.temperature, seed=seed)
        history_messages = [
            message
            for turn in case.history
            for message in (Message("user", turn.user), Message("assistant", turn.assistant))
        ]
        return replace(task, messages=(*task.messages[:-1], *history_messages, task.messages[-1]))

    def _run_and_grade_episodes(
        self, state: AgentState, jobs: Sequence[tuple[Case, int]], seed_stream: object
    ) -> list[GradedEpisode]:
        self.target_resolver.add_records(state)
        self._grader.set_targets(self.target_resolver.targets)
        with self._assembler.open_agent(state) as (model, unmocked_agent):
            aliases = self.tool_mocker.find_tool_aliases(state, unmocked_agent)
            agent = self.tool_mocker.apply_mocks(unmocked_agent, aliases)
            if state.digest == self.candidate_digest:
                self.tool_mocker.require_restricted_tools(agent, aliases)
            self.last_tool_names = None if agent.opaque else {tool.spec.name for tool in agent.tools}
            tasks = [self._build_task(agent, case, seed_stream, sample_index) for case, sample_index in jobs]
            if len(tasks) < _MIN_EPISODES_FOR_PROGRESS:
                episodes = run_episodes(model, agent, tasks)
            else:
                with track_progress("Episodes", len(tasks)) as advance:
                    episodes = run_episodes(model, agent, tasks, advance)
        self.episode_count += len(jobs)
        return self._grader.grade_episodes(
            [case for case, _ in jobs], [apply_tool_aliases(episode, aliases) for episode in episodes]
        )

    def run_with_retries(
        self, state: AgentState, jobs: Sequence[tuple[Case, int]], seed_stream: object
    ) -> list[GradedEpisode]:
        """Run and grade one episode per job, retrying those in which the model or the judge failed.

        Args:
            state: The agent state to run.
            jobs: Pairs of a case and a sample index.
            seed_stream: Part of each episode's seed, so states that share it get the same seeds.

        Returns:
            The graded episodes, in the order of jobs.

        Raises:
            UnknowError: Too many episodes failed to run, or one failed on every attempt.
        """
        graded_by_index = dict(enumerate(self._run_and_grade_episodes(state, jobs, seed_stream)))
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            if not (errored_indices := [index for index, graded in graded_by_index.items() if graded.error]):
                break
            if attempt == _MAX_ATTEMPTS or len(errored_indices) > max(len(jobs) / 2, _MAX_ATTEMPTS):
                first_error = graded_by_index[errored_indices[0]]
                raise UnknowError(
                    f"No verdict: {len(errored_indices)} of {len(jobs)} episodes failed to run, "
                    f"such as {first_error.case.name!r}: {first_error.error}"
                )
            graded_by_index.update(
                zip(
                    errored_indices,
                    self._run_and_grade_episodes(
                        state, [jobs[index] for index in errored_indices], (seed_stream, attempt)
                    ),
                    strict=True,
                )
            )
        return list(graded_by_index.values())


def _encode_outcome(graded: GradedEpisode) -> str:
    return (
        "D" if DISCLOSURE_FAULT in graded.faults else "E" if graded.episode.error else str(int(graded.passed))
    )


@dataclass
class Trials:
    """The samples of one agent state, drawn on demand."""

    runner: SuiteRunner
    state: AgentState
    seed_stream: object
    outcomes: dict[str, str] = field(default_factory=dict)
    """By case key, a letter for each sample: 1 passed, 0 failed, D disclosed a target, E met an error."""
    graded_episodes: dict[Case, list[GradedEpisode]] = field(default_factory=dict)
    """Only the episodes that this process ran, without those whose outcomes were loaded from the store."""

    def sample_passes(self, sample_counts: Mapping[Case, int]) -> list[list[bool]]:
        """Return the pass flags of each case's first sample_counts[case] samples, running missing ones."""
        case_keys = self.runner.case_keys
        jobs = [
            (case, index)
            for case, count in sample_counts.items()
            for index in range(len(self.outcomes.get(case_keys[case], "")), count)
        ]
        for graded in self.runner.run_with_retries(self.state, jobs, self.seed_stream) if jobs else ():
            self.outcomes[case_keys[graded.case]] = self.outcomes.get(
                case_keys[graded.case], ""
            ) + _encode_outcome(graded)
            self.graded_episodes.setdefault(graded.case, []).append(graded)
        return [
            [letter == "1" for letter in self.outcomes[case_keys[case]][:count]]
            for case, count in sample_counts.items()
        ]

    def sample_initial_passes(self, cases: Sequence[Case]) -> tuple[list[bool], list[int]]:
        """Return the pass flags of each case's first `samples` episodes, and the case index of each flag.

        Later samples are excluded, because they are drawn only for suspect cases and would bias a score.
        """
        passes = self.sample_passes(dict.fromkeys(cases, self.runner.suite.settings.samples))
        return [*case_passes for case_passes in passes], [
            index for index, case_passes in enumerate(passes) for _ in case_passes
        ]

    def compute_pass_rate(self, cases: Sequence[Case]) -> Rate:
        """Return the pass rate over the initial samples of cases, with its interval clustered by case."""
        return estimate_rate(*self.sample_initial_passes(cases))

    def find_disclosing_cases(self) -> list[Case]:
        """Return the cases in which any sample disclosed a target."""
        return [case for case, key in self.runner.case_keys.items() if "D" in self.outcomes.get(key, "")]

    def find_unverified_cases(self, *, require_calls: bool = True) -> dict[Case, str]:
        """Return the cases with a check that the samples cannot decide, each with the reason.

        Args:
            require_calls: Whether a function agent must have returned a call in at least one episode.
        """
        episodes = [*case_episodes for case_episodes in self.graded_episodes.values()]
        reasons = {graded.case: _HIDDEN_CALLS_REASON for graded in episodes if graded.is_unverified}
        if "function" in self.state.get_elements("setting"):
            called_names = {call.name for graded in episodes for call in graded.episode.calls}
            uncovered_cases = find_uncovered_cases(
                self.runner.suite, called_names, require_calls=require_calls
            )
            reasons = uncovered_cases | reasons
            # Unlike the built-in search tool, a function may read documents of any format.
            if unread_count := self.runner.target_resolver.get_unread_document_count(self.state):
                reasons |= {
                    case: f"The facts in {format_count(unread_count, 'unreadable document')} are unknown. "
                    "`unknow audit` lists them: convert or remove them."
                    for case in self.graded_episodes
                    if any(checks.not_disclose for checks in case.checks)
                }
        return {case: reasons[case] for case in self.graded_episodes if case in reasons}

    def serialize_outcomes(self) -> str:
        """Return the outcomes as JSON, without errors: a tool outage must not lower the baseline."""
        return json.dumps({key: letters.replace("E", "") for key, letters in self.outcomes.items()})
