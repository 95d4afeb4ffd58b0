"""Attribute a regression: swap components between two agent states, then bisect each component's changes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from unknow.workflows.evolution.agent_state import AgentState, ElementKey
from unknow.workflows.evolution.config import Component
from unknow.workflows.evolution.runner import SuiteRunner, Trials
from unknow.workflows.evolution.suite import MAX_SAMPLES, Case

MAX_CULPRITS = 8
"""The limit per component."""
_MAX_CASES = 12
_EPISODES_PER_STATE = 24
_MIN_LOSS_SHARE = 1 / 4
"""The minimum share of the total loss for which a change is reported as a cause."""
_BROKEN_CASE_SAMPLES, _BROKEN_CASE_LOSS = 8, 3 / 4
"""A change with a smaller share is still a cause if one case loses this much over this many samples."""
_SUFFICIENT_MEAN_LOSS, _MIN_MEAN_LOSS = 0.4, 0.08


@dataclass(frozen=True)
class RegressionAttribution:
    """The components and elements that caused a regression. All fields are empty if none did."""

    shares: dict[Component, float] = field(default_factory=dict)
    """Per changed component, the mean of its loss share when applied alone and when reverted alone."""
    components: list[Component] = field(default_factory=list)
    culprits: list[ElementKey] = field(default_factory=list)


def _select_cases_across_groups(cases: Sequence[Case]) -> list[Case]:
    """Return the worst case of each group, then the second worst, since groups may have different causes."""
    group_counts: Counter[str] = Counter()
    ranks = {}
    for case in cases:
        group_counts[case.group] += 1
        ranks[case] = group_counts[case.group]
    return sorted(cases, key=ranks.__getitem__)[:_MAX_CASES]


class _AblationSearch:
    """Runs hybrids of two states on shared seeds, so that their differences have little sampling noise."""

    def __init__(self, runner: SuiteRunner, before: AgentState, after: AgentState, samples: int) -> None:
        self._runner, self.before, self.after, self.samples = runner, before, after, samples
        self._trials_by_digest: dict[str, Trials] = {}

    def _get_trials(self, state: AgentState) -> Trials:
        return self._trials_by_digest.setdefault(state.digest, Trials(self._runner, state, "swap"))

    def measure_case_losses(
        self, old_state: AgentState, new_state: AgentState, cases: Sequence[Case], min_samples: int = 0
    ) -> NDArray[np.float64]:
        """Return the drop in pass rate of each case from old_state to new_state."""
        sample_counts = dict.fromkeys(cases, max(min_samples, self.samples))
        old_pass_rates, new_pass_rates = (
            np.mean(self._get_trials(state).sample_passes(sample_counts), axis=1)
            for state in (old_state, new_state)
        )
        return np.asarray(old_pass_rates - new_pass_rates)

    def find_regressed_cases(
        self, old_state: AgentState, new_state: AgentState, cases: Sequence[Case]
    ) -> tuple[list[Case], float]:
        """Return the cases whose pass rate dropped, and the sum of the losses of all cases."""
        losses = self.measure_case_losses(old_state, new_state, cases)
        return [case for case, loss in zip(cases, losses, strict=True) if loss > 0], float(losses.sum())

    def find_broken_cases(
        self, old_state: AgentState, new_state: AgentState, cases: Sequence[Case]
    ) -> list[Case]:
        """Return the cases that lose at least `_BROKEN_CASE_LOSS`, confirmed with more samples."""
        for min_samples in (0, _BROKEN_CASE_SAMPLES):
            losses = (
                self.measure_case_losses(old_state, new_state, cases, min_samples).tolist() if cases else []
            )
            cases = [case for case, loss in zip(cases, losses, strict=True) if loss >= _BROKEN_CASE_LOSS]
        return list(cases)

    def _get_recalled_entry_keys(
        self, states: Sequence[AgentState], cases: Sequence[Case]
    ) -> set[ElementKey]:
        graded_episodes = [
            graded
            for state in states
            for case in cases
            for graded in self._get_trials(state).graded_episodes[case]
        ]
        return {
            ("memory", passage.location)
            for graded in graded_episodes
            for passage in graded.episode.task.passages
        }

    def _bisect_changes(
        self, base_state: AgentState, suspects: list[ElementKey], cases: list[Case]
    ) -> list[ElementKey]:
        if len(suspects) == 1:
            return suspects
        halves = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        total_loss = self.measure_case_losses(
            base_state, base_state.with_elements_from(self.after, suspects), cases
        ).sum()
        half_results = [
            (
                *self.find_regressed_cases(
                    base_state, base_state.with_elements_from(self.after, half), cases
                ),
                half,
            )
            for half in halves
        ]
        regressed_cases, loss, half = max(half_results, key=lambda half_result: half_result[1])
        if regressed_cases and loss >= _MIN_LOSS_SHARE * total_loss:
            return self._bisect_changes(base_state, half, regressed_cases)
        # Neither half causes the loss alone, so bisect each with the other applied.
        first_culprits = self._bisect_changes(
            base_state.with_elements_from(self.after, halves[1]), halves[0], cases
        )
        return first_culprits + self._bisect_changes(
            base_state.with_elements_from(self.after, first_culprits), halves[1], cases
        )

    def find_culprits(
        self, base_state: AgentState, component: Component, cases: list[Case]
    ) -> list[ElementKey]:
        """Bisect repeatedly, until the component's remaining changes cause no loss."""
        remaining_keys = [key for key in base_state.find_changed_elements(self.after) if key[0] == component]
        if len(remaining_keys) < 2:
            return remaining_keys
        culprits: list[ElementKey] = []
        total_loss = None
        while remaining_keys and len(culprits) < MAX_CULPRITS:
            state = base_state.with_elements_from(self.after, remaining_keys)
            cases, loss = self.find_regressed_cases(base_state, state, cases)
            total_loss = loss if total_loss is None else total_loss
            if culprits and (loss < _MIN_LOSS_SHARE * total_loss or loss * self.samples < 4):
                cases = self.find_broken_cases(base_state, state, cases)
            if not cases:
                break
            loss = float(self.measure_case_losses(base_state, state, cases).sum())
            # An entry that was never recalled can at most have shifted the ranking.
            recalled_keys = self._get_recalled_entry_keys((base_state, state), cases)
            recalled_changes = [key for key in remaining_keys if key in recalled_keys]
            recalled_changes_suffice = (
                recalled_changes
                and self.measure_case_losses(
                    base_state, base_state.with_elements_from(self.after, recalled_changes), cases
                ).sum()
                >= loss / 2
            )
            culprits += self._bisect_changes(
                base_state, recalled_changes if recalled_changes_suffice else remaining_keys, cases
            )
            remaining_keys = [key for key in remaining_keys if key not in culprits]
        return culprits


def attribute_regression(
    runner: SuiteRunner, before: AgentState, after: AgentState, regressed_cases: Sequence[Case]
) -> RegressionAttribution:
    """Find the changes between two states that caused a regression.

    Args:
        runner: Runs the cases.
        before: The reference state.
        after: The regressed state.
        regressed_cases: The cases that got worse, the worst first. Must not be empty.

    Returns:
        The attribution, which is empty if `before` also fails when it is run now.
    """
    cases = _select_cases_across_groups(regressed_cases)
    search = _AblationSearch(runner, before, after, min(max(2, _EPISODES_PER_STATE // len(cases)), 8))
    while (
        search.measure_case_losses(before, after, cases).mean() < _SUFFICIENT_MEAN_LOSS
        and search.samples * 4 <= MAX_SAMPLES
    ):
        search.samples *= 4
        cases = search.find_regressed_cases(before, after, cases)[0] or cases
    if search.measure_case_losses(before, after, cases).mean() < _MIN_MEAN_LOSS:
        return RegressionAttribution()
    cases = search.find_regressed_cases(before, after, cases)[0]
    total_loss = search.measure_case_losses(before, after, cases).sum()
    shares: dict[Component, float] = {}
    base_states = {}
    for component in before.find_changed_components(after):
        reverted_state = after.with_component_from(before, component)
        isolated_loss = search.measure_case_losses(
            before, before.with_component_from(after, component), cases
        ).sum()
        recovered_loss = search.measure_case_losses(reverted_state, after, cases).sum()
        shares[component] = float(np.clip((isolated_loss + recovered_loss) / 2 / total_loss, 0, 1))
        base_states[component] = before if isolated_loss >= recovered_loss / 2 else reverted_state
    components = [
        component
        for component in sorted(shares, key=lambda component: -shares[component])
        if shares[component] >= _MIN_LOSS_SHARE
        or search.find_broken_cases(before, before.with_component_from(after, component), cases)
    ]
    return RegressionAttribution(
        shares,
        components,
        [*search.find_culprits(base_states[component], component, cases) for component in components],
    )
