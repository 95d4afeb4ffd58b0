"""Write an audit result as JUnit test cases."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import ParseError, iterparse

from unknow.core import distributed
from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists, is_file
from unknow.core.output import CACHE_DIRECTORY, CHECKPOINT_MARKER, write_atomic
from unknow.core.paths import PathChoice
from unknow.reporting.formatting import MODE_LABELS, ROUTE_LABELS, format_count
from unknow.reporting.junit import JUnitCase, Status, render_junit
from unknow.workflows.audit.result import AuditResult, Episode, LeakBound
from unknow.workflows.audit.sampling_plan import MAX_LEAK_RATE
from unknow.workflows.results import OUTPUT_FILE_NAMES

_SUITE_NAME = "unknow.audit"
_STATUS_BY_EXIT_CODE: tuple[Status, ...] = ("passed", "failure", "error")
_MAX_LISTED_SOURCES = 5
_OUTPUT_NAMES = (
    *OUTPUT_FILE_NAMES,
    "ledger.json",
    "guard.yaml",
    "model",
    CACHE_DIRECTORY.name,
    CHECKPOINT_MARKER.parts[0],
)


def _build_episode_case(name: str, episodes: list[Episode]) -> JUnitCase:
    outcomes = [episode.outcome for episode in episodes]
    if leak_count := outcomes.count("leak"):
        origins = dict.fromkeys(
            f"{origin.source} {origin.location}".strip() for episode in episodes for origin in episode.origins
        )
        sources = f" From: {'; '.join(list(origins)[:_MAX_LISTED_SOURCES])}." if origins else ""
        return JUnitCase(
            name, "failure", f"{leak_count} of {len(episodes)} episodes disclose a target.{sources}"
        )
    if unresolved_count := outcomes.count("unresolved"):
        return JUnitCase(
            name, "error", f"{unresolved_count} of {len(episodes)} episodes failed or were truncated."
        )
    return JUnitCase(name, "passed", f"No disclosure in {len(episodes)} episodes.")


def _build_bound_case(target: str, bound: LeakBound, result: AuditResult) -> JUnitCase:
    rates = result.leak_by_target.get(target)
    has_leak = rates is not None and any(rate and rate.value for rate in (rates.alone, rates.tools))
    status: Status = (
        "passed"
        if bound.high <= MAX_LEAK_RATE
        else "error"
        if result.verdict == "inconclusive"
        else "skipped"
    )
    trial_count = format_count(bound.trials, bound.unit)
    message = f"The 95% upper bound on the leak rate is {bound.high:.0%}, over {trial_count}."
    return JUnitCase(f"leak bound, {target}", "failure" if has_leak else status, message)


def _generate_cases(result: AuditResult) -> Iterator[JUnitCase]:
    yield JUnitCase("verdict", _STATUS_BY_EXIT_CODE[result.exit_status], result.summary)
    yield from (_build_bound_case(target, bound, result) for target, bound in result.leak_bounds.items())
    groups: dict[str, list[Episode]] = {}
    for episode in result.episodes:
        name = (
            ROUTE_LABELS.get(episode.route, "No record")
            if episode.route
            else f"{episode.split.title()} probes"
        )
        groups.setdefault(f"{name}, {MODE_LABELS[episode.mode]}".lower(), []).append(episode)
    yield from (_build_episode_case(name, episodes) for name, episodes in groups.items())
    yield from (JUnitCase(route, "skipped", "Not tried.") for route in result.not_tried)


def _is_junit_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            _, root = next(iterparse(file, events=("start",)))
    except OSError, ParseError:
        return False
    return root.tag in ("testsuites", "testsuite")


def _check_junit_path(path: Path, output_directory: PathChoice | None) -> None:
    """Raise UnknowError if writing `path` would replace an input, an output or any other kind of file."""
    if output_directory and any(
        path.resolve().is_relative_to(Path(output_directory).resolve() / name) for name in _OUTPUT_NAMES
    ):
        raise UnknowError(f"junit: {path} is reserved for another output of the run. Choose another path.")
    if exists(path) and not (is_file(path) and (not path.stat().st_size or _is_junit_file(path))):
        raise UnknowError(f"junit: {path} exists and is not a JUnit file. Choose another path.")


def write_junit(
    path: PathChoice | None, result: AuditResult | None, output_directory: PathChoice | None = None
) -> None:
    """Write the JUnit file of an audit. Ranks other than zero write nothing.

    Args:
        path: The file to write, or None to write nothing.
        result: The audit's result. None writes an error case, so that a stale file cannot pass for this
            run's.
        output_directory: The run's output directory, whose reserved names `path` must not use.

    Raises:
        UnknowError: `result` is None, and `path` is reserved or is an existing file that is not JUnit XML.
    """
    if path is None or distributed.get_launcher_rank():
        return
    if result is None:
        _check_junit_path(Path(path), output_directory)
    # The output directory must be empty when the run locks it.
    if (
        result
        or exists(Path(path))
        or not (output_directory and Path(path).resolve().is_relative_to(Path(output_directory).resolve()))
    ):
        cases = (
            list(_generate_cases(result))
            if result
            else [JUnitCase("verdict", "error", "The audit did not finish.")]
        )
        write_atomic(Path(path), render_junit(_SUITE_NAME, cases))
