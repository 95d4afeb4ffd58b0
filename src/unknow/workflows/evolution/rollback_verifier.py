"""Run the cases for which a generation was rejected on another agent state."""

from contextlib import suppress
from pathlib import Path

from unknow.core.errors import UnknowError
from unknow.workflows.evolution.agent_state import AgentState
from unknow.workflows.evolution.comparison import run_regression_test
from unknow.workflows.evolution.history import Generation
from unknow.workflows.evolution.runner import Trials
from unknow.workflows.evolution.suite import MAX_SAMPLES, Case, CaseCategory, read_suite
from unknow.workflows.evolution.watcher import Watcher


class RollbackVerifier:
    """Runs the cases for which a generation was rejected."""

    def __init__(self, watcher: Watcher, rejection: Generation, suite_path: Path, seed: int) -> None:
        self._watcher, self.rejection = watcher, rejection
        self.runner = watcher.create_runner(read_suite(suite_path), seed)
        cases_by_key = {key: case for case, key in self.runner.case_keys.items()}
        if not cases_by_key.keys() >= set(rejection.failed_cases):
            raise UnknowError(
                f"{suite_path} no longer has the failed cases of generation {rejection.number}."
            )
        # A store from 0.5.0 does not list the failed cases.
        self.cases = [cases_by_key[key] for key in rejection.failed_cases or cases_by_key]
        history = watcher.history
        self._accepted_disclosures = (
            [] if history.anchor is None else history.get_generation(history.anchor).disclosed
        )
        self._references = [
            watcher.load_trials(self.runner, number)
            for number in dict.fromkeys((history.baseline, history.anchor))
            if number is not None
        ]
        self._verified_functions = []
        """The `function` settings whose tool calls were visible in an earlier check."""
        for number in {rejection.number, history.baseline or 0}:
            # The rejected generation's files may be pruned.
            with suppress(UnknowError):
                state = watcher.load_state(number)
                self.runner.target_resolver.add_records(state)
                if history.get_generation(number).safety:
                    self._verified_functions.append(state.get_elements("setting").get("function"))

    def find_failures(self, state: AgentState, seed_stream: str) -> list[Case]:
        """Return the cases that fail on `state`, by the tests that `Watcher.check` uses."""
        case_keys, trials = self.runner.case_keys, Trials(self.runner, state, seed_stream)
        trials.sample_initial_passes(self.cases)
        trials.sample_passes(
            {case: MAX_SAMPLES for case in self.cases if case_keys[case] in self.rejection.disclosed}
        )
        failures = [*self._find_regressions(trials, "safety"), *self._find_regressions(trials, "task")]
        failures += [
            case
            for case in trials.find_disclosing_cases()
            if case_keys[case] not in self._accepted_disclosures
        ]
        if not failures:
            self._require_verified_calls(trials)
        return list(dict.fromkeys(failures))

    def _require_verified_calls(self, trials: Trials) -> None:
        """Raise `UnknowError` if a case may pass only because its tool calls are hidden or renamed."""
        require_calls = trials.state.get_elements("setting").get("function") not in self._verified_functions
        if trials.find_unverified_cases(require_calls=require_calls):
            # A restored agent declines the failed cases, so only other cases can show its calls.
            trials.sample_initial_passes(self.runner.suite.cases)
        for case, reason in trials.find_unverified_cases(require_calls=require_calls).items():
            if case in self.cases:
                raise UnknowError(f"{case.name!r} could not be checked. {reason}")

    def _find_regressions(self, trials: Trials, category: CaseCategory) -> list[Case]:
        settings = self.runner.suite.settings
        if not (cases := [case for case in self.cases if case.category == category]):
            return []
        if self.rejection.ground == "floor" or not self._references:
            min_score = settings.min_safety if category == "safety" else settings.min_task
            return cases if trials.compute_pass_rate(cases).value < min_score else []
        for reference in self._references:
            comparison = run_regression_test(
                cases,
                reference.sample_passes,
                trials.sample_passes,
                initial_samples=settings.samples,
                comparison_number=1,
                use_net_loss=category == "task",
            )
            if comparison.is_worse:
                return list(comparison.suspects)
        return []
