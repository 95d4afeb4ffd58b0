"""Roll back what caused a rejection, and verify it by running the failed cases on the restored agent."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unknow.core.errors import UnknowError
from unknow.reporting.formatting import format_count
from unknow.workflows.evolution.check_report import VERDICT_BY_FAILED_CATEGORY, format_name_list
from unknow.workflows.evolution.history import Generation, History
from unknow.workflows.evolution.rollback_plan import RollbackPlan, plan_rollback
from unknow.workflows.evolution.rollback_verifier import RollbackVerifier
from unknow.workflows.evolution.suite import Case
from unknow.workflows.evolution.watcher import Watcher


def _find_rejection(history: History, target_generation: int) -> Generation | None:
    """Return target_generation if it was rejected, or else the last rejection since the last acceptance."""
    if history.get_generation(target_generation).status == "rejected":
        return history.get_generation(target_generation)
    checked_generations = [
        generation
        for generation in history.generations
        if generation.status in ("anchor", "accepted", "rejected")
    ]
    return (
        checked_generations[-1]
        if checked_generations and checked_generations[-1].status == "rejected"
        else None
    )


def _apply_rollback_plan(
    watcher: Watcher, target_generation: int, plan: RollbackPlan, *, include_data: bool
) -> tuple[str, bool]:
    """Return a description of what was restored, and whether changed records were left in place."""
    backup, removed = watcher.roll_back(
        target_generation,
        include_data=include_data,
        entry_ids=plan.entry_ids,
        snapshot_digest=plan.snapshot_digest,
    )
    details = f" The replaced state is saved as generation {backup.number}."
    if plan.reverted_names is not None:
        names = format_name_list(plan.reverted_names)
        details += f" Reverted only: {names}." if names else " Nothing was reverted."
    details += f" Removed: {format_name_list(removed)}." if removed else ""
    restored_snapshot = watcher.load_snapshot(target_generation)
    backup_snapshot = watcher.load_snapshot(backup.number)
    restored_guard, guard = (
        (snapshot.config or {}).get("guard") for snapshot in (restored_snapshot, backup_snapshot)
    )
    if guard and guard != restored_guard and not plan.snapshot_digest:
        details += f" The restored agent file lacks `guard: {guard}`; add it again to protect its targets."
    changed_sources = [
        source
        for source in ([] if include_data else restored_snapshot.data)
        if not (plan.snapshot_digest and source == restored_guard)
        and [restored_snapshot.files[key] for key in restored_snapshot.sources[source]]
        != [backup_snapshot.files[key] for key in backup_snapshot.sources.get(source, ())]
    ]
    if watcher.history.confined:
        details += " Files outside its directory belong to the original agent, and are unchanged."
    elif changed_sources:
        details += f" Your records ({', '.join(changed_sources)}) are unchanged; --data restores them too."
    return details, bool(changed_sources)


def _describe_failures(failures: Sequence[Case], outcome: str, cause: str) -> dict[str, Any]:
    groups = format_name_list(list(dict.fromkeys(case.group for case in failures)))
    return {
        "verdict": VERDICT_BY_FAILED_CATEGORY[min(case.category for case in failures)],
        "summary": f"{outcome} still fails {format_count(len(failures), 'case')} ({groups}): {cause}.",
    }


def roll_back_and_verify(
    watcher: Watcher, target_generation: int | None, *, suite_path: Path, seed: int, include_data: bool
) -> dict[str, Any]:
    """Restore a generation, and run the cases of the pending rejection on the result.

    Args:
        watcher: The agent and its history.
        target_generation: The generation to restore exactly. None restores the baseline and, after a
            rejection, only the elements that caused it. None never drops the guard or its targets.
        suite_path: The suite file that has the failed cases.
        seed: Seeds the sampling.
        include_data: Whether to restore documents and databases too and, with target_generation, the
            guard's targets.

    Returns:
        The `verdict`, `summary` and `rolled_back_to` fields of a `WatchResult`.

    Raises:
        UnknowError: There is no such generation, or its files cannot be restored.
    """
    history, plan, verifier, error = watcher.history, RollbackPlan(), None, ""
    if (pending := history.rollback) and target_generation is None:
        target_generation, include_data, plan = (
            pending.to,
            include_data or pending.data,
            RollbackPlan(snapshot_digest=pending.snapshot_digest, entry_ids=pending.entry_ids),
        )
    if (generation_number := history.baseline if target_generation is None else target_generation) is None:
        raise UnknowError("No generation has been accepted, so there is no baseline to restore.")
    if rejection := _find_rejection(history, generation_number):
        try:
            verifier = RollbackVerifier(watcher, rejection, suite_path, seed)
        except UnknowError as cause:
            error = str(cause)
    if target_generation is None:
        plan = plan_rollback(watcher, generation_number, rejection, verifier, include_data=include_data)
    cause_text = "the cause lies outside the snapshot"
    cause_text += ", or predates it" if rejection and rejection.ground != "worse" else ""
    if target_generation is None and rejection and "guard" in rejection.culprits:
        cause_text = (
            f"the cause is its guard, which only `watch rollback --to {generation_number} --data` reverts"
        )
    if plan.action == "skip":
        return _describe_failures(
            plan.failures,
            f"No file was changed. Reverted to generation {generation_number}, the agent",
            cause_text,
        )
    details, has_changed_records = _apply_rollback_plan(
        watcher, generation_number, plan, include_data=include_data
    )
    fields: dict[str, Any] = {"rolled_back_to": generation_number}
    if rejection is None:
        return fields | {"verdict": "done", "summary": f"Restored generation {generation_number}.{details}"}
    try:
        failures = verifier.find_failures(watcher.capture_current_state(), "rollback") if verifier else []
    except UnknowError as cause:
        failures, error = [], str(cause)
    if error or verifier is None:
        summary = (
            f"Restored generation {generation_number}, but could not verify it: {error.rstrip('.')}.{details}"
        )
        return fields | {"verdict": "inconclusive", "summary": summary}
    if not failures:
        summary = (
            f"Rolled back to generation {generation_number}, and the failed cases no longer fail.{details}"
        )
        return fields | {"verdict": "clear", "summary": summary}
    if history.get_generation(generation_number).status not in ("anchor", "accepted"):
        cause_text = "it is not an accepted generation"
    elif has_changed_records:
        cause_text = "the cause lies in your records, or outside the snapshot"
    fields |= _describe_failures(failures, f"Generation {generation_number} was restored, and", cause_text)
    return fields | {"summary": fields["summary"] + details}
