"""Determine, per target, which findings in a sequence of stored results were closed by a later run."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unknow.core.filesystem import exists
from unknow.stores.sqlite import read_file_bytes
from unknow.text.normalization import normalize_text
from unknow.workflows.coverage import SearchedTarget
from unknow.workflows.erasure.record.agents import get_agent_identity, is_same_agent
from unknow.workflows.erasure.record.steps import PathRecord, Step

_AUDIT_CHECK = "audit of the agent"
_CHECK_BY_COMMAND = {
    "scan": "scan",
    "purge": "purge",
    "audit": _AUDIT_CHECK,
    "forget": _AUDIT_CHECK,
    "watch": "watch",
}
_MAX_PATHS_SHOWN = 5
_DEMO_MODEL_PATH_PARTS = ("world", "base")


@dataclass
class _OpenFile:
    """A file in which a target was found, or that could not be read."""

    display_path: str
    required_targets: list[SearchedTarget] = field(default_factory=list)
    """The target as each reporting scan searched for it. Empty if the results do not record it."""
    sha256: str = ""
    copy_directory: Path | None = None
    has_clear_copy: bool = False


def find_open_points(steps: Sequence[Step]) -> tuple[list[str], list[str]]:
    """Determine which findings and checks are still open after steps.

    Args:
        steps: Stored results, oldest first.

    Returns:
        A sentence for each open point, and the files for which only the redacted copy was scanned clear.
    """
    checks = [step for step in steps if _is_evidence(step)]
    files = _find_open_files(checks)
    points = [*_find_missing_checks(checks), *_find_failed_checks(checks)]
    points += [
        f"{step.quarantine} contains files that need a manual review. Delete that directory afterwards."
        for step in checks
        if step.quarantine and exists(Path(step.quarantine))
    ]
    paths_by_target: dict[str, list[str]] = {}
    for file in files:
        if not file.has_clear_copy:
            paths_by_target.setdefault(
                file.required_targets[0].name if file.required_targets else "", []
            ).append(file.display_path)
    for name, paths in paths_by_target.items():
        omitted_count = len(paths) - _MAX_PATHS_SHOWN
        path_list = ", ".join(paths[:_MAX_PATHS_SHOWN]) + (
            f" and {omitted_count:,} more" if omitted_count > 0 else ""
        )
        condition = f" It must search for {name} with the same identifiers, after the cleaning." * bool(name)
        points.append(
            f"No later scan is clear for {path_list}.{condition} For a deleted file, scan its directory."
        )
    return points, list(dict.fromkeys(file.display_path for file in files if file.has_clear_copy))


def _is_evidence(step: Step) -> bool:
    """Return False for the demo, a dry run that found nothing, and actions such as `watch log`."""
    is_demo = (
        step.command == "forget"
        and Path(str(step.settings.get("model"))).parts[-2:] == _DEMO_MODEL_PATH_PARTS
    )
    is_clear_dry_run = step.settings.get("dry_run") and step.verdict == "clear"
    is_check = step.command in _CHECK_BY_COMMAND and step.settings.get("action", "check") in (
        "check",
        "accept",
    )
    return is_check and not is_demo and not is_clear_dry_run


def _get_searched_targets(step: Step) -> dict[str, SearchedTarget]:
    """Return the targets by normalized name. A result without `searched` only proves a search by name."""
    final_audit = step.stages.get("final", {})
    names = [*step.targets, *final_audit.get("targets", ())]
    names += [finding.target for finding in step.findings if finding.target]
    searched_targets = step.searched or list(
        map(SearchedTarget.model_validate, final_audit.get("searched", ()))
    )
    targets = searched_targets or [SearchedTarget(name=str(name)) for name in dict.fromkeys(names)]
    return {normalize_text(target.name): target for target in targets}


def _is_under_any_root(path: Path, roots: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, roots))


def _is_file_unchanged(path: Path, sha256: str) -> bool:
    try:
        is_comparable = bool(sha256) and path.is_file() and not Path(f"{path}-wal").exists()
        return is_comparable and hashlib.sha256(read_file_bytes(path)).hexdigest() == sha256
    except OSError:
        return True


def _find_open_files(steps: Sequence[Step]) -> list[_OpenFile]:
    files: dict[tuple[Path, str], _OpenFile] = {}
    base_directory = Path()
    for step in steps:
        base_directory = Path(step.working_directory or base_directory)
        if step.command == "scan":
            roots = [(base_directory / root).resolve() for root in step.settings.get("paths", [])]
        elif step.command == "purge" and step.verdict == "clear":
            roots = [(base_directory / step.settings["memory"]).resolve()]
        else:
            continue
        _close_cleared_files(files, step, base_directory, roots)
        _add_reported_files(files, step, base_directory)
    return list(files.values())


def _close_cleared_files(
    files: dict[tuple[Path, str], _OpenFile], step: Step, base_directory: Path, roots: list[Path]
) -> None:
    searched_targets = _get_searched_targets(step)
    unread_paths = {(base_directory / path).resolve() for path in {item.path for item in step.unread}}
    findings = _resolve_findings(step.findings, base_directory)
    namesakes = _resolve_findings(step.namesakes, base_directory)
    for key, file in list(files.items()):
        path, name = key
        if not all(
            name in searched_targets and searched_targets[name].covers(required)
            for required in file.required_targets
        ):
            continue
        is_clear = (
            _is_under_any_root(path, roots)
            and key not in findings
            and unread_paths.isdisjoint((path, *path.parents))
        )
        # If an unchanged file no longer matches, only the external record that linked it to the target was
        # removed.
        if is_clear and (key in namesakes or not _is_file_unchanged(path, file.sha256)):
            del files[key]
        elif file.copy_directory and _is_under_any_root(file.copy_directory, roots):
            file.has_clear_copy = step.verdict == "clear"


def _resolve_findings(findings: Iterable[PathRecord], base_directory: Path) -> dict[tuple[Path, str], str]:
    pairs = sorted({(finding.path, finding.target) for finding in findings})
    return {((base_directory / path).resolve(), normalize_text(target)): path for path, target in pairs}


def _add_reported_files(files: dict[tuple[Path, str], _OpenFile], step: Step, base_directory: Path) -> None:
    searched_targets = _get_searched_targets(step)
    reported = _resolve_findings(step.findings, base_directory)
    for path in sorted({item.path for item in step.unread}):
        resolved = (base_directory / path).resolve()
        reported |= {(resolved, name): path for name in searched_targets or [""]}
    not_copied = {copy.path for copy in step.copies if copy.outcome == "refused"}
    redact_to = step.settings.get("redact_to")
    copy_directory = (base_directory / redact_to).resolve() if redact_to else None
    for key, path in reported.items():
        file = files.setdefault(key, _OpenFile(path))
        target = searched_targets.get(key[1])
        # A copy that was redacted with fewer identifiers does not supersede a previous one.
        if target is None or all(map(target.covers, file.required_targets)):
            file.required_targets = [target] if target else []
            file.copy_directory = None if path in not_copied else copy_directory
            file.sha256 = step.file_digests.get(path, "")
        else:
            file.required_targets.append(target)
        file.has_clear_copy = False


def _find_missing_checks(steps: Sequence[Step]) -> Iterator[str]:
    scans = [step for step in steps if step.command == "scan"]
    audits = [step for step in steps if _CHECK_BY_COMMAND[step.command] == _AUDIT_CHECK]
    if not scans:
        yield "There is no scan."
    if not audits:
        yield f"There is no {_AUDIT_CHECK}."
    if not (scans and audits):
        return
    scanned_targets = {**_get_searched_targets(step) for step in scans}
    audited_targets = {**_get_searched_targets(step) for step in audits}
    matched_names = {
        normalize_text(item.target): item.target for step in scans for item in step.findings if item.target
    }
    matched_names |= {
        normalize_text(str(name)): name for step in steps if step.command == "purge" for name in step.targets
    }
    for key, name in matched_names.items():
        if key not in audited_targets:
            yield f"There is no {_AUDIT_CHECK} for {name}."
        if key not in scanned_targets:
            yield f"There is no scan for {name}."
    if not matched_names and scanned_targets.keys().isdisjoint(audited_targets):
        yield "No scan and audit are recorded for the same target."


def _find_failed_checks(steps: Sequence[Step]) -> Iterator[str]:
    """Yield a sentence for each run that was not clear and that no later clear run supersedes."""
    scans = [step for step in steps if step.command == "scan"]
    if scans and scans[-1].verdict != "clear":
        yield f"The last scan is not clear: {scans[-1].summary}"
    points: dict[tuple[object, ...], str] = {}
    for index, step in enumerate(steps):
        if step.command == "scan" or step.verdict == "clear":
            continue
        scope = _get_check_scope(step)
        reruns = [
            later
            for later_index, later in enumerate(steps[index + 1 :], index + 1)
            if later.verdict == "clear"
            and _get_check_scope(later) == scope
            and not _has_skipped_leaking_route(later, step)
            and (scope[0] != _AUDIT_CHECK or is_same_agent(step, later, steps[: later_index + 1]))
        ]
        candidates = list(map(_get_searched_targets, reruns))
        names = [
            target.name
            for key, target in _get_searched_targets(step).items()
            if not any(
                key in rerun_targets and _is_superseding_search(rerun_targets[key], target, step)
                for rerun_targets in candidates
            )
        ]
        if names or not reruns:
            subject = f" for {', '.join(names)}" if names else ""
            point = f"The last {scope[0]}{subject} is not clear: {step.summary}"
            identity = get_agent_identity(step)
            if identity:
                point += f" Only an audit of the same agent supersedes {step.path}."
            points[*scope, subject, identity and (identity.source or identity)] = point
    yield from points.values()


def _get_check_scope(step: Step) -> tuple[str, Path | None]:
    """Return the kind of check, and the memory or agent file that it is limited to."""
    path = step.settings.get({"purge": "memory", "watch": "agent"}.get(step.command, ""))
    return _CHECK_BY_COMMAND[step.command], Path(path).resolve() if path else None


def _is_superseding_search(later: SearchedTarget, earlier: SearchedTarget, step: Step) -> bool:
    return later.covers(earlier) and (step.command == "purge" or later.fact_count >= earlier.fact_count)


def _has_skipped_leaking_route(later: Step, earlier: Step) -> bool:
    routes = earlier.routes or earlier.stages.get("final", {}).get("routes", {})
    return any(routes.get(route, {}).get("leaks") for route in later.settings.get("skip") or ())
