"""The `record` command: a dated summary of the runs that served an erasure request."""

import hashlib
from codecs import BOM_UTF8
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from unknow.core.command import define_command
from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists, is_dir
from unknow.core.output import CACHE_DIRECTORY, CHECKPOINT_MARKER, LOCK_NAME, lock_optional_output_directory
from unknow.core.paths import list_distinct_paths
from unknow.reporting.formatting import format_count
from unknow.workflows.erasure.config import RecordConfig
from unknow.workflows.erasure.record.closure import find_open_points
from unknow.workflows.erasure.record.steps import Step, StoredResult
from unknow.workflows.results import RESULT_FILE_NAME, Result


class RecordResult(Result):
    """The runs of an erasure request in date order, and the points that are still open."""

    command_name = "record"
    template_name = "record.html"

    verdict: Literal["clear", "open"]
    steps: list[Step]
    open: list[str]
    originals: list[str] = Field(default_factory=list)
    """Files that contained a target, and for which only the redacted copies were rescanned."""


def _load_step(path: Path) -> Step:
    try:
        stored = StoredResult.model_validate_json((content := path.read_bytes()).removeprefix(BOM_UTF8))
    except OSError as error:
        raise UnknowError(f"{path}: cannot be read: {error.strerror}.") from None
    except ValidationError:
        raise UnknowError(f"{path}: not a result that this version can read.") from None
    return Step(**dict(stored), path=str(path), sha256=hashlib.sha256(content).hexdigest())


def _find_directories_containing(run_path: Path, name: str | Path) -> list[Path]:
    return sorted(directory for directory in (run_path, *run_path.glob("*")) if exists(directory / name))


def _find_result_files(run_path: Path) -> list[Path]:
    result_files = (
        [
            directory / RESULT_FILE_NAME
            for directory in _find_directories_containing(run_path, RESULT_FILE_NAME)
        ]
        if is_dir(run_path)
        else [run_path]
    )
    if not result_files:
        raise UnknowError(f"{run_path}: contains no {RESULT_FILE_NAME}, nor does any subdirectory.")
    return result_files


@define_command(RecordConfig)
def record(config: RecordConfig) -> RecordResult:
    """List the results in the run directories by date, and report what is still open.

    Returns:
        The result, whose verdict is "clear" only if there is no open point.

    Raises:
        UnknowError: If a path has no result file, or a result cannot be read.
    """
    run_paths = list_distinct_paths(config.runs)
    result_files = {path.resolve(): path for run_path in run_paths for path in _find_result_files(run_path)}
    all_steps = sorted(
        map(_load_step, result_files.values()), key=lambda step: (step.date, Path(step.path).stat().st_mtime)
    )
    steps = [step for step in all_steps if step.command != "record"]
    open_points, originals = find_open_points(steps)
    unfinished = {
        *_find_directories_containing(run_path, marker)
        for run_path in run_paths
        for marker in (CHECKPOINT_MARKER, CACHE_DIRECTORY, LOCK_NAME)
    }
    open_points += [
        f"The run in {directory} has not finished."
        for directory in sorted(unfinished)
        if config.out is None or directory.resolve() != Path(config.out).resolve()
    ]
    outcome = (
        f"{format_count(len(open_points), 'point')} still open"
        if open_points
        else "and the last check of each kind is clear"
    )
    caveat = f" For {format_count(len(originals), 'file')}, only the cleaned copy was scanned clear."
    caveat *= bool(originals and not open_points)
    result = RecordResult(
        verdict="open" if open_points else "clear",
        summary=f"{format_count(len(steps), 'step')} on record, {outcome}.{caveat}",
        seed=0,
        settings={"runs": list(map(str, run_paths))},
        steps=steps,
        open=open_points,
        originals=originals,
    )
    with lock_optional_output_directory(config.out) as output_directory:
        if output_directory:
            result.write(output_directory, private=any(step.settings.get("show_secrets") for step in steps))
    return result
