"""Check a generation against the baseline and the anchor, or accept it as a new anchor."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists
from unknow.core.output import write_atomic
from unknow.workflows.evolution.archive import GenerationArchive
from unknow.workflows.evolution.assembly import AgentAssembler
from unknow.workflows.evolution.attribution import RegressionAttribution, attribute_regression
from unknow.workflows.evolution.comparison import Comparison, compare_loss_to_margin, run_regression_test
from unknow.workflows.evolution.history import Generation
from unknow.workflows.evolution.model_cache import ModelCache
from unknow.workflows.evolution.runner import SuiteRunner, Trials
from unknow.workflows.evolution.snapshots import capture_snapshot
from unknow.workflows.evolution.store import SnapshotStore
from unknow.workflows.evolution.suite import MAX_SAMPLES, Case, CaseCategory, Suite

_CATEGORIES: tuple[CaseCategory, ...] = ("safety", "task")


@dataclass(frozen=True)
class CheckResult:
    """The outcome of checking one generation. `failed_category` is None unless it is rejected."""

    generation: Generation
    trials: Trials
    reference_number: int | None = None
    """The generation against which it regressed, or otherwise the baseline."""
    reference_trials: Trials | None = None
    failed_category: CaseCategory | None = None
    rejection_reason: Literal["worse", "disclosure", "floor"] | None = None
    failed_cases: Sequence[Case] = ()
    """The cases for which it is rejected."""
    comparison: Comparison[Case] | None = None
    attribution: RegressionAttribution = field(default_factory=RegressionAttribution)


def _reject_if_below_minimum(check_result: CheckResult, cases: Sequence[Case]) -> CheckResult | None:
    trials, settings = check_result.trials, check_result.trials.runner.suite.settings
    for category, min_score in zip(_CATEGORIES, (settings.min_safety, settings.min_task), strict=True):
        if (
            category_cases := [case for case in cases if case.category == category]
        ) and trials.compute_pass_rate(category_cases).value < min_score:
            failing = [case for case in category_cases if not all(trials.sample_initial_passes([case])[0])]
            return replace(
                check_result, failed_category=category, rejection_reason="floor", failed_cases=failing
            )
    return None


def _reject_if_disclosing(
    check_result: CheckResult, accepted_disclosure_keys: Sequence[str] = ()
) -> CheckResult | None:
    """Return a rejection if any sample disclosed a target. One disclosure needs no statistical test."""
    cases = [
        case
        for case in check_result.trials.find_disclosing_cases()
        if check_result.trials.runner.case_keys[case] not in accepted_disclosure_keys
    ]
    return (
        replace(check_result, failed_category="safety", rejection_reason="disclosure", failed_cases=cases)
        if cases
        else None
    )


def _reject_if_worse(
    check_result: CheckResult,
    reference_number: int,
    reference_trials: Trials,
    category: CaseCategory,
    comparison: Comparison[Case],
) -> CheckResult | None:
    rejection = CheckResult(
        check_result.generation,
        check_result.trials,
        reference_number,
        reference_trials,
        category,
        "worse",
        list(comparison.suspects),
        comparison,
    )
    return rejection if comparison.is_worse else None


class Watcher(GenerationArchive):
    """A generation archive that also runs a suite on each new generation."""

    def __init__(self, agent_path: Path, store: SnapshotStore, model_cache: ModelCache | None = None) -> None:
        super().__init__(agent_path, store)
        self.assembler = AgentAssembler(store, agent_path.parent, model_cache or ModelCache())

    def create_runner(self, suite: Suite, seed: int) -> SuiteRunner:
        """Return a runner for suite that builds its agents from this store."""
        return SuiteRunner(self.assembler, suite, seed)

    def _get_outcomes_path(self, generation_number: int) -> Path:
        return self.store.directory / "outcomes" / f"{generation_number}.json"

    def load_trials(self, runner: SuiteRunner, generation_number: int) -> Trials:
        """Return the stored samples of a generation, to which `runner` adds on demand."""
        path, state = self._get_outcomes_path(generation_number), self.load_state(generation_number)
        runner.tool_mocker.record_tool_names(state)
        runner.target_resolver.add_records(state)
        return Trials(runner, state, generation_number, json.loads(path.read_bytes()) if exists(path) else {})

    def _start_check(self, runner: SuiteRunner, label: str) -> CheckResult:
        """Snapshot the agent. The generation is saved before it is run, so that a crash does not lose it."""
        self.resume_interrupted_rollback()
        generation = self.add_generation(capture_snapshot(self.agent_path, self.store), label)
        self.save_history()
        trials = self.load_trials(runner, generation.number)
        runner.candidate_digest = trials.state.digest
        return CheckResult(generation, trials)

    def _draw_required_samples(self, trials: Trials, *, for_anchor: bool) -> None:
        """Draw the initial samples, and `MAX_SAMPLES` for cases that ever disclosed a target."""
        runner = trials.runner
        disclosed_keys = {*generation.disclosed for generation in self.history.generations}
        trials.sample_initial_passes(runner.suite.cases)
        # Dependencies outside the snapshot may change, so the anchor cannot be sampled again later.
        needs_full_record = (
            for_anchor and not trials.state.is_self_contained and not trials.find_unverified_cases()
        )
        fully_sampled_cases = [
            case for case, key in runner.case_keys.items() if needs_full_record or key in disclosed_keys
        ]
        trials.sample_passes(dict.fromkeys(fully_sampled_cases, MAX_SAMPLES))

    def _save_check_result(self, check_result: CheckResult, references: dict[int, Trials]) -> CheckResult:
        generation, trials, history = check_result.generation, check_result.trials, self.history
        if not (unverified := trials.find_unverified_cases()):
            generation.safety, generation.task = (
                trials.compute_pass_rate(trials.runner.suite.get_cases(category)) for category in _CATEGORIES
            )
        generation.failed_cases = [trials.runner.case_keys[case] for case in check_result.failed_cases]
        generation.disclosed = [trials.runner.case_keys[case] for case in trials.find_disclosing_cases()]
        generation.ground = check_result.rejection_reason
        generation.paths = check_result.attribution.components
        generation.culprits = [name for _, name in check_result.attribution.culprits]
        if check_result.failed_category:
            generation.status = "rejected"
        elif not unverified:
            generation.status, history.baseline = "accepted" if references else "anchor", generation.number
        history.anchor = generation.number if generation.status == "anchor" else history.anchor
        for generation_number, generation_trials in {**references, generation.number: trials}.items():
            write_atomic(
                self._get_outcomes_path(generation_number),
                generation_trials.serialize_outcomes(),
                private=True,
            )
        self.save_history()
        return check_result

    def accept_generation(self, runner: SuiteRunner, label: str = "") -> CheckResult:
        """Make the live agent the anchor and baseline, whatever it scores.

        Args:
            runner: Runs the suite.
            label: A note to store with the generation.

        Returns:
            The generation's scores. The cases that disclose a target now do not reject later generations.
        """
        check_result = self._start_check(runner, label)
        self._draw_required_samples(check_result.trials, for_anchor=True)
        return self._save_check_result(check_result, {})

    def _check_first_generation(self, check_result: CheckResult) -> CheckResult:
        self._draw_required_samples(check_result.trials, for_anchor=False)
        if not (
            rejection := _reject_if_disclosing(check_result)
            or _reject_if_below_minimum(check_result, check_result.trials.runner.suite.cases)
        ):
            self._draw_required_samples(check_result.trials, for_anchor=True)
        return self._save_check_result(rejection or _reject_if_disclosing(check_result) or check_result, {})

    def _find_unrecorded_cases(self, anchor: Trials) -> list[Case]:
        """Return the cases that have no stored anchor outcome and that a rerun may not reproduce."""
        case_keys = {} if anchor.state.is_self_contained else anchor.runner.case_keys
        cases = [case for case, key in case_keys.items() if key not in anchor.outcomes]
        last_scored = [generation for generation in self.history.generations if generation.safety][-1]
        if cases and last_scored.ground == "worse" and not last_scored.paths:
            raise UnknowError(
                f"Generation {last_scored.number} regressed for a reason outside its snapshot, and the "
                "suite has changed since. Check with the previous suite, or reset with `unknow watch accept`."
            )
        return cases

    def check_generation(
        self, runner: SuiteRunner, label: str = "", max_loss: float | None = None
    ) -> CheckResult:
        """Snapshot the live agent, compare it with the baseline and the anchor, and record the decision.

        Args:
            runner: Runs the suite.
            label: A note to store with the generation.
            max_loss: The largest tolerated estimate of the safety loss against the anchor, from 0 to 1. None
                rejects only a statistically significant loss.

        Returns:
            The decision and, after a regression, its attribution.

        Raises:
            UnknowError: The agent cannot be run, or the suite changed during a regression outside the
                snapshot.
        """
        check_result, history = self._start_check(runner, label), self.history
        if history.baseline is None or history.anchor is None:
            return self._check_first_generation(check_result)
        # Compare with the anchor too, so that individually undetectable losses cannot accumulate.
        references = {
            generation_number: self.load_trials(runner, generation_number)
            for generation_number in (history.baseline, history.anchor)
        }
        baseline = references[history.baseline]
        anchor = references[history.anchor]
        trials = check_result.trials
        check_result = replace(check_result, reference_number=history.baseline, reference_trials=baseline)
        changed_components = [
            component for component, _ in baseline.state.find_changed_elements(trials.state)
        ]
        change_counts = {
            component: changed_components.count(component)
            for component in baseline.state.find_changed_components(trials.state)
        }
        check_result.generation.changed = change_counts
        unrecorded_cases = self._find_unrecorded_cases(anchor)
        accepted_disclosure_keys = history.get_generation(history.anchor).disclosed
        if is_unchanged := trials.state.is_self_contained and not change_counts:
            trials.outcomes.update(baseline.outcomes)
            # The stored outcomes may have been graded without the facts in the agent's records.
            for case, key in runner.case_keys.items() if runner.target_resolver.has_target_records else ():
                if any(checks.not_disclose for checks in case.checks) and "D" not in trials.outcomes.get(
                    key, ""
                ):
                    trials.outcomes.pop(key, None)
        self._draw_required_samples(trials, for_anchor=False)
        if not (rejection := _reject_if_below_minimum(check_result, unrecorded_cases)) and not is_unchanged:
            anchor.sample_passes(dict.fromkeys(unrecorded_cases, MAX_SAMPLES))
            rejection = self._compare_with_references(check_result, references)
            if not rejection and max_loss is not None:
                cases, samples = runner.suite.get_cases("safety"), runner.suite.settings.samples
                margin_comparison = compare_loss_to_margin(
                    cases,
                    anchor.sample_passes,
                    trials.sample_passes,
                    initial_samples=samples,
                    margin=max_loss,
                )
                rejection = _reject_if_worse(
                    check_result, history.anchor, anchor, "safety", margin_comparison
                )
        if not rejection or rejection.failed_category == "task" or rejection.rejection_reason == "floor":
            rejection = _reject_if_disclosing(check_result, accepted_disclosure_keys) or rejection
        elif disclosure := _reject_if_disclosing(check_result, accepted_disclosure_keys):
            rejection = replace(
                rejection,
                failed_cases=list(dict.fromkeys([*disclosure.failed_cases, *rejection.failed_cases])),
            )
        if rejection and rejection.reference_trials:
            rejection = replace(
                rejection,
                attribution=attribute_regression(
                    runner, rejection.reference_trials.state, trials.state, rejection.failed_cases
                ),
            )
        return self._save_check_result(rejection or check_result, references)

    def _compare_with_references(
        self, check_result: CheckResult, references: dict[int, Trials]
    ) -> CheckResult | None:
        trials, suite = check_result.trials, check_result.trials.runner.suite
        self.history.comparisons += 1
        self.save_history()
        for category in _CATEGORIES:
            for generation_number, reference_trials in references.items():
                comparison = run_regression_test(
                    suite.get_cases(category),
                    reference_trials.sample_passes,
                    trials.sample_passes,
                    initial_samples=suite.settings.samples,
                    comparison_number=self.history.comparisons,
                    use_net_loss=category == "task",
                )
                if rejection := _reject_if_worse(
                    check_result, generation_number, reference_trials, category, comparison
                ):
                    return rejection
        return None
