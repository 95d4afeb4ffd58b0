"""The `unknow harness run` command."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unknow.agents.backends import ModelChoice, open_model, parse_endpoint, require_backends
from unknow.core.command import define_command
from unknow.core.config import ensure_list
from unknow.core.errors import UnknowError
from unknow.core.extras import require_extra
from unknow.core.filesystem import exists, is_dir
from unknow.core.output import CACHE_DIRECTORY, lock_output_directory
from unknow.models.cache import CallCache
from unknow.workflows.harnesses import prompts
from unknow.workflows.harnesses.built_in import RetrievalHarness
from unknow.workflows.harnesses.config import HarnessRunConfig, RunSettings
from unknow.workflows.harnesses.costs import MisclassificationCosts
from unknow.workflows.harnesses.csv_export import write_items_to_label, write_predictions
from unknow.workflows.harnesses.experiment import run_experiment
from unknow.workflows.harnesses.judge_evaluation import evaluate_judge
from unknow.workflows.harnesses.labeler import Labeler
from unknow.workflows.harnesses.learning import LearningRun, Teacher
from unknow.workflows.harnesses.registry import build_harnesses, resolve_harnesses
from unknow.workflows.harnesses.result import HarnessResult
from unknow.workflows.harnesses.task import read_task, split_items
from unknow.workflows.harnesses.verdict import build_harness_result
from unknow.workflows.inputs import apply_endpoint_overrides, resolve_call_limits, resolve_optional_model

CALLS_DIRECTORY = "calls"
_log = logging.getLogger("unknow")


@contextmanager
def _open_call_cache(output_directory: Path, reuse_directory: Path | None) -> Iterator[CallCache]:
    """Yield the call cache, and on success rename its directory, which marks the run as reusable."""
    if reuse_directory and not is_dir(reuse_directory / CALLS_DIRECTORY):
        raise UnknowError(f"{reuse_directory}: not the output directory of a finished `harness run`.")
    with lock_output_directory(output_directory, resumable=True, resume_marker=CACHE_DIRECTORY):
        if reuse_directory:
            shutil.copytree(
                reuse_directory / CALLS_DIRECTORY, output_directory / CACHE_DIRECTORY, dirs_exist_ok=True
            )
        cache = CallCache(output_directory / CACHE_DIRECTORY)
        try:
            yield cache
        except BaseException:
            if exists(output_directory / CACHE_DIRECTORY):
                _log.warning("The answers so far are cached. Repeat the command to resume.")
            raise
        (output_directory / CACHE_DIRECTORY).rename(output_directory / CALLS_DIRECTORY)


@define_command(HarnessRunConfig)
def harness_run(config: HarnessRunConfig) -> HarnessResult:
    """Let each harness learn from a teacher's corrections, and measure whether it then helps the student.

    `judge` may be "student". An unfinished run in `out` is resumed.

    Returns:
        The ranking of the harnesses and controls, with the verdict on the best harness.

    Raises:
        UnknowError: If an option or the table is invalid, or a model or a harness fails.
    """
    settings = config.extract_group(RunSettings)
    limits = resolve_call_limits(config)
    teacher = resolve_optional_model("teacher", config.teacher, limits, config.teacher_key_env)
    judge = resolve_optional_model("judge", config.judge, limits, config.judge_key_env)
    if teacher is None and settings.corrections is None:
        raise UnknowError(
            "Name a stronger model with --teacher, or a file of human labels with --corrections."
        )
    require_backends(config.student, teacher, None if judge == "student" else judge)
    if settings.embedding:
        require_extra("train", "--embedding")
    selected_harnesses = resolve_harnesses(ensure_list(config.harness))
    if not selected_harnesses:
        raise UnknowError("harness: name at least one.")
    task = read_task(Path(config.table), settings)
    costs, (pool, test_items) = (
        MisclassificationCosts(settings.cost, task.labels),
        split_items(task.items, settings),
    )
    if teacher is None and not any(item.human_label for item in pool):
        raise UnknowError(f"{settings.corrections}: all its items fall in the test set. Give more of them.")
    output_directory = Path(config.out)
    for note in task.notes:
        _log.info("%s", note)

    with _open_call_cache(output_directory, Path(config.reuse) if config.reuse else None) as cache:

        def open_labeler(role: str, choice: ModelChoice, key_env: str | None) -> Labeler:
            choice = apply_endpoint_overrides(choice, limits, key_env)
            endpoint = parse_endpoint(choice)
            return Labeler(role, open_model(choice, cache), cache, endpoint.url if endpoint else "")

        student_labeler = open_labeler("student", config.student, config.api_key_env)
        teacher_labeler = open_labeler("teacher", teacher, config.teacher_key_env) if teacher else None
        judge_labeler = None
        if judge:
            judge_labeler = (
                Labeler("judge", student_labeler.model, cache, student_labeler.url)
                if judge == "student"
                else open_labeler("judge", judge, config.judge_key_env)
            )
        harnesses = build_harnesses(selected_harnesses, student_labeler, task, settings)
        calibration_inputs = prompts.select_calibration_inputs(pool, settings.calibration)
        learning_run = LearningRun(
            task, student_labeler, Teacher(task, teacher_labeler, calibration_inputs), costs, settings.k
        )
        outcome = run_experiment(learning_run, harnesses, pool, test_items, settings)
        judge_evaluation = (
            evaluate_judge(judge_labeler, task, test_items, outcome.predictions) if judge_labeler else None
        )
        model_names = {
            "student": student_labeler.model.name,
            "teacher": teacher_labeler.model.name if teacher_labeler else "people",
        }
        result = build_harness_result(
            outcome.predictions,
            outcome.teacher_check,
            seed=settings.seed,
            notes=task.notes,
            arm_details=outcome.arm_details,
            external_check_count=outcome.pool_check_count,
            judge=judge_evaluation,
            calls=outcome.call_counts | ({"judge": judge_labeler.call_count} if judge_labeler else {}),
            settings={
                "table": Path(config.table).name,
                **model_names,
                **settings.model_dump(mode="json", exclude={"seed"}),
            },
        )
        cache.create_directory()
        for name in selected_harnesses:
            if isinstance(harness := harnesses[name], RetrievalHarness):
                harness.save_notes(output_directory / "learnt" / name)
        write_predictions(output_directory, outcome.predictions)
        write_items_to_label(output_directory, outcome.predictions, settings.seed)
        result.write(output_directory, private=settings.show_secrets)
    return result
