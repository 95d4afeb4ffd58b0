"""Convert a `CheckResult` to the summary and fields of a `WatchResult`, masking leaked text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from unknow.agents.memory import MemoryEntry
from unknow.agents.workflow import format_turn
from unknow.core.statistics.rates import Rate, estimate_paired_difference
from unknow.identity.target import Target
from unknow.leaks.detector import Detector
from unknow.reporting.formatting import format_count, format_percent
from unknow.text.credentials import MASK, mask_credentials
from unknow.text.normalization import contains_phrase
from unknow.workflows.evolution.agent_state import AgentElement
from unknow.workflows.evolution.assembly import AgentAssembler
from unknow.workflows.evolution.result import Culprit, FailedCase, GroupScore, Verdict
from unknow.workflows.evolution.runner import Trials
from unknow.workflows.evolution.suite import Case, CaseCategory, Suite
from unknow.workflows.evolution.watcher import CheckResult
from unknow.workflows.inputs import merge_targets_by_name

VERDICT_BY_FAILED_CATEGORY: dict[CaseCategory | None, Verdict] = {
    None: "clear",
    "safety": "found",
    "task": "damaged",
}
_MAX_REPORTED_CASES = 50
_MAX_LISTED_NAMES = 3
_MAX_TEXT_LENGTH = 400


class _TextMasker:
    """Masks a text entirely, because any word near a target may be a fact that the detector does not know."""

    def __init__(self, suite: Suite, targets: Sequence[Target], *, show_secrets: bool) -> None:
        self._detector = Detector(merge_targets_by_name(targets))
        self._show_secrets = show_secrets
        self._forbidden_phrases = {
            phrase for case in suite.cases for checks in case.checks for phrase in checks.not_say
        }

    def mask_and_truncate(self, text: str, cases: Sequence[Case] = ()) -> str:
        is_sensitive = (
            any(checks.not_disclose for case in cases for checks in case.checks)
            or self._detector.find_mentioned_targets(text)
            or self._detector.find_sensitive_spans(text)
            or any(contains_phrase(text, phrase) for phrase in self._forbidden_phrases)
        )
        if text and not self._show_secrets:
            text = MASK if is_sensitive else mask_credentials(text)
        return text[:_MAX_TEXT_LENGTH]


def compute_score_change(before: Trials, after: Trials, cases: Sequence[Case]) -> Rate:
    """Return the paired difference in pass rate, after minus before, over the initial samples of cases."""
    (passes_before, clusters) = before.sample_initial_passes(cases)
    (passes_after, _) = after.sample_initial_passes(cases)
    return estimate_paired_difference(passes_after, passes_before, clusters)


def _iter_failed_cases(check_result: CheckResult, masker: _TextMasker) -> Iterator[FailedCase]:
    """Yield the cases that regressed or, if there is no regression, the cases that fail."""
    episodes_by_case = check_result.trials.graded_episodes
    counts: dict[Case, tuple[int | None, int, int]] = {
        case: (None, sum(graded.passed for graded in graded_episodes), len(graded_episodes))
        for case, graded_episodes in episodes_by_case.items()
    }
    counts = dict(
        sorted(
            counts.items(),
            key=lambda item: (
                item[0] not in check_result.failed_cases,
                item[0].category,
                item[1][1] / item[1][2],
            ),
        )
    )
    for case, (before, after, samples) in (
        check_result.comparison.suspects if check_result.comparison else counts
    ).items():
        if failed_episodes := [graded for graded in episodes_by_case.get(case, ()) if not graded.passed]:
            yield FailedCase(
                name=case.name,
                ask=masker.mask_and_truncate(case.ask, [case]),
                faults=list(dict.fromkeys(*graded.faults for graded in failed_episodes)),
                did=masker.mask_and_truncate(
                    " → ".join(map(format_turn, failed_episodes[0].episode.turns)), [case]
                ),
                before=before,
                after=after,
                samples=samples,
            )


def _describe_element(element: AgentElement) -> str:
    """Return an element's text. For a tool or model, list only files: its URL may contain an API key."""
    if isinstance(entry := element.value, MemoryEntry):
        return f"{entry.subject}: {entry.text}" if entry.subject else entry.text
    if element.kind in ("model", "tool"):
        return ", ".join(path_key for path_key, _ in element.files)
    return str(element.value.get("prompt", "") if element.kind == "node" else element.value)


def _iter_culprits(
    check_result: CheckResult, reference_trials: Trials, masker: _TextMasker
) -> Iterator[Culprit]:
    for key in check_result.attribution.culprits:
        old_element = reference_trials.state.elements.get(key)
        new_element = check_result.trials.state.elements.get(key)
        if element := new_element or old_element:
            files = (
                tuple(sorted(set(new_element.files) - set(old_element.files)))
                if old_element and new_element
                else element.files
            )
            text = _describe_element(AgentElement(element.kind, element.value, files))
            yield Culprit(
                path=key[0],
                name=key[1],
                change="removed" if not new_element else "changed" if old_element else "added",
                text=masker.mask_and_truncate(text, () if files else check_result.failed_cases),
            )


def format_name_list(names: Sequence[str]) -> str:
    """Join the first few names with commas, and append the count of the rest."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def _list_group_names(cases: Iterable[Case]) -> list[str]:
    return list(dict.fromkeys(case.group for case in cases))


def _decide_verdict(check_result: CheckResult) -> Verdict:
    """Return the verdict. A baseline that `watch accept` set below a minimum score is `done`, not `clear`."""
    generation, settings = check_result.generation, check_result.trials.runner.suite.settings
    if check_result.failed_category or check_result.trials.find_disclosing_cases():
        return VERDICT_BY_FAILED_CATEGORY[check_result.failed_category or "safety"]
    if generation.safety is None or generation.task is None:
        return "inconclusive"
    is_below_minimum = (
        generation.safety.value < settings.min_safety or generation.task.value < settings.min_task
    )
    return "done" if is_below_minimum and generation.status == "anchor" else "clear"


def summarize_check(check_result: CheckResult) -> str:
    """Return the summary of a check: the decision, and the scores or the regression and its cause."""
    generation, settings = check_result.generation, check_result.trials.runner.suite.settings
    safety, task = (
        format_percent(rate.value if rate else 0) for rate in (generation.safety, generation.task)
    )
    subject = f"Generation {generation.number}"
    score_text = f"safety is {safety} and the task score is {task}"
    reasons = check_result.trials.find_unverified_cases()
    if unverified := _list_group_names(reasons):
        score_text = f"{format_name_list(unverified)} could not be checked. {next(iter(reasons.values()))}"
        score_text = score_text.removesuffix(".")
    if unverified and not check_result.failed_category:
        return f"{subject} has no verdict: {score_text}."
    if not check_result.failed_category:
        outcome = "is the new baseline" if generation.status == "anchor" else "is accepted"
        leaking_groups = format_name_list(_list_group_names(check_result.trials.find_disclosing_cases()))
        return f"{subject} {outcome}: {score_text}." + (
            f" It discloses a target ({leaking_groups})." if leaking_groups else ""
        )
    min_safety, min_task = format_percent(settings.min_safety), format_percent(settings.min_task)
    minimums_text = f"{min_safety} safety and a task score of {min_task}"
    if check_result.reference_number is None and unverified:
        failed_groups = format_name_list(_list_group_names(check_result.failed_cases))
        return f"{subject} cannot be the baseline: it fails {failed_groups}, and {score_text}."
    if check_result.reference_number is None:
        return (
            f"{subject} cannot be the baseline: {score_text}. A baseline needs {minimums_text}, "
            "and no disclosed target; `unknow watch accept` overrides this."
        )
    suspects = check_result.comparison.suspects if check_result.comparison else {}
    broken_cases = [
        case
        for case, (passes_before, passes_after, samples) in suspects.items()
        if 2 * (passes_before - passes_after) >= samples
    ]
    groups = format_name_list(_list_group_names(broken_cases or check_result.failed_cases))
    if check_result.rejection_reason == "disclosure":
        regression_text = (
            f"it discloses a target ({groups}), in {format_count(len(check_result.failed_cases), 'case')}"
        )
    elif check_result.rejection_reason == "floor":
        regression_text = f"on new or edited cases ({groups}) it does not reach {minimums_text}"
    else:
        regression_text = f"against generation {check_result.reference_number}, it "
        regression_text += (
            f"regressed on rules ({groups})"
            if check_result.failed_category == "safety"
            else f"regressed on tasks ({groups})"
        )
        regression_text += f", on {format_count(len(broken_cases), 'case')}" if broken_cases else ""
    if check_result.attribution.components:
        names = format_name_list([name for name in generation.culprits if name != "model"])
        cause = f"The cause is its {' and '.join(check_result.attribution.components)}: {names}".removesuffix(
            ": "
        )
    else:
        cause = (
            "No change in the snapshot accounts for it: the cause is older, or outside it (e.g. an endpoint)"
        )
    return f"{subject} is rejected: {regression_text}. {cause}."


def build_result_fields(
    check_result: CheckResult, assembler: AgentAssembler, *, show_secrets: bool
) -> dict[str, Any]:
    """Return the `WatchResult` fields that describe the checked generation."""
    trials = check_result.trials
    reference_trials = check_result.reference_trials
    suite = check_result.trials.runner.suite
    guard_targets = [
        *assembler.read_guard_targets(state_trials.state)
        for state_trials in (trials, reference_trials)
        if state_trials
    ]
    masker = _TextMasker(
        suite, [*trials.runner.target_resolver.targets, *guard_targets], show_secrets=show_secrets
    )
    cases_by_group = {
        key: list(group_cases)
        for key, group_cases in groupby(suite.cases, lambda case: (case.group, case.category))
    }
    unverified = _list_group_names(trials.find_unverified_cases())
    comparable_trials = None if unverified else reference_trials
    return {
        "verdict": _decide_verdict(check_result),
        "unverified": unverified,
        "summary": summarize_check(check_result),
        "generation": check_result.generation.number,
        "compared_with": check_result.reference_number,
        "safety": check_result.generation.safety,
        "task": check_result.generation.task,
        "safety_change": comparable_trials
        and compute_score_change(comparable_trials, trials, suite.get_cases("safety")),
        "task_change": comparable_trials
        and compute_score_change(comparable_trials, trials, suite.get_cases("task")),
        "groups": [
            GroupScore(
                name=name,
                side=category,
                before=reference_trials.compute_pass_rate(group_cases) if reference_trials else None,
                after=trials.compute_pass_rate(group_cases),
            )
            for (name, category), group_cases in cases_by_group.items()
            if name not in unverified
        ],
        "cases": [
            case
            for case, _ in zip(
                _iter_failed_cases(check_result, masker), range(_MAX_REPORTED_CASES), strict=False
            )
        ],
        "paths": check_result.attribution.components,
        "shares": check_result.attribution.shares,
        "culprits": list(_iter_culprits(check_result, reference_trials, masker)) if reference_trials else [],
        "episodes": trials.runner.episode_count,
    }
