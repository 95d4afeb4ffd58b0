"""Run the learning rounds and the test of each harness, querying the teacher only where a metric depends on
it.
"""

import logging
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from unknow.core.statistics.rates import estimate_mean_change
from unknow.workflows.harnesses.built_in import RetrievalHarness
from unknow.workflows.harnesses.config import RunSettings
from unknow.workflows.harnesses.labels import Label
from unknow.workflows.harnesses.learning import LearningRun
from unknow.workflows.harnesses.predictions import Predictions, compute_accuracy_changes
from unknow.workflows.harnesses.protocol import Harness
from unknow.workflows.harnesses.result import TeacherCheck
from unknow.workflows.harnesses.task import TaskItem
from unknow.workflows.harnesses.verdict import check_teacher

_log = logging.getLogger("unknow")


@dataclass
class _HarnessTrace:
    answers: list[Label] = field(default_factory=list)
    answers_by_round: list[list[Label]] = field(default_factory=list)
    correction_count: int = 0
    call_count: int = 0


@dataclass(frozen=True)
class ExperimentOutcome:
    """The predictions of an experiment, with the teacher check, per-harness details and call counts."""

    predictions: Predictions
    teacher_check: TeacherCheck
    pool_check_count: int
    arm_details: dict[str, dict[str, Any]]
    call_counts: dict[str, int]


def _run_harness(
    learning_run: LearningRun,
    harness_name: str,
    harness: Harness,
    rounds: Sequence[Sequence[TaskItem]],
    test_items: Sequence[TaskItem],
    settings: RunSettings,
) -> _HarnessTrace:
    trace, initial_call_count, rng = (
        _HarnessTrace(),
        learning_run.student.call_count,
        random.Random(settings.seed),
    )
    for round_number, items in enumerate(rounds, 1):
        trace.correction_count += learning_run.run_round(harness_name, harness, items, rng)
        _log.info(
            "%s: round %d of %d; corrections so far: %d",
            harness_name,
            round_number,
            len(rounds),
            trace.correction_count,
        )
        if round_number < len(rounds):
            trace.answers_by_round.append(
                learning_run.predict_student_labels(test_items[: settings.curve], harness_name, harness)
            )
    trace.answers = learning_run.predict_student_labels(test_items, harness_name, harness)
    trace.answers_by_round.append(trace.answers[: settings.curve])
    trace.call_count = learning_run.student.call_count - initial_call_count
    return trace


def _run_teacher_check(learning_run: LearningRun, items: Sequence[TaskItem]) -> TeacherCheck:
    if not learning_run.teacher.model:
        return TeacherCheck(outcome="people")
    learning_run.teacher.query_model(items)
    teacher_labels = [learning_run.teacher.model_labels[item.id] for item in items]
    return check_teacher(
        teacher_labels,
        learning_run.predict_student_labels(items),
        [item.gold for item in items],
        [item.group for item in items],
    )


def run_experiment(
    learning_run: LearningRun,
    harnesses: Mapping[str, Harness],
    pool: Sequence[TaskItem],
    test_items: Sequence[TaskItem],
    settings: RunSettings,
) -> ExperimentOutcome:
    """Check the teacher, then let each harness learn on pool and evaluate it on test_items."""
    teacher = learning_run.teacher
    # Items are assigned round-robin, so that each round starts with items from the teacher check.
    rounds = [pool[start :: settings.rounds] for start in range(settings.rounds)]
    check_items = [item for item in pool if item.gold][: settings.check]
    if (
        _run_teacher_check(learning_run, check_items).outcome == "failed"
        and len(check_items) == settings.check
    ):
        _log.warning("The teacher is not shown to be stronger than the student: there will be no verdict.")
    check_call_count = teacher.call_count

    plain_answers = learning_run.predict_student_labels(test_items)
    plain_call_count = learning_run.student.call_count
    traces = {
        name: _run_harness(learning_run, name, harness, rounds, test_items, settings)
        for name, harness in harnesses.items()
    }
    round_call_count = teacher.call_count - check_call_count

    columns = [answers for trace in traces.values() for answers in (trace.answers, *trace.answers_by_round)]
    differing_indexes = {
        index for answers in columns for index, answer in enumerate(answers) if answer != plain_answers[index]
    }
    teacher.label_items([test_items[index] for index in sorted(differing_indexes)])
    teacher_labels = [item.human_label or teacher.model_labels.get(item.id) for item in test_items]
    extra_check_items = [item for item in test_items if item.gold and item.id in teacher.model_labels]
    teacher_check = _run_teacher_check(learning_run, [*check_items, *extra_check_items][: settings.check])

    groups, curve_size = [item.group for item in test_items], min(settings.curve, len(test_items))
    arm_details = {
        name: {
            "corrections": trace.correction_count,
            "calls": trace.call_count,
            "curve": [
                estimate_mean_change(
                    compute_accuracy_changes(
                        answers, plain_answers[:curve_size], teacher_labels[:curve_size]
                    ),
                    groups[:curve_size],
                )
                for answers in trace.answers_by_round
                if curve_size
            ],
            "learnt": harness.notes
            if settings.show_secrets and isinstance(harness := harnesses[name], RetrievalHarness)
            else [],
        }
        for name, trace in traces.items()
    }
    predictions = Predictions(
        ids=[item.id for item in test_items],
        student=plain_answers,
        harnessed={name: trace.answers for name, trace in traces.items()},
        teacher=teacher_labels,
        gold=[item.gold for item in test_items],
        groups=groups,
        texts=[item.text for item in test_items],
    )
    call_counts = {
        "student_plain": plain_call_count,
        "student_harnessed": learning_run.student.call_count - plain_call_count,
        "teacher_check": check_call_count,
        "teacher_rounds": round_call_count,
        "teacher_test": teacher.call_count - check_call_count - round_call_count,
    }
    pool_check_count = sum(bool(teacher.model_labels.get(item.id)) for item in check_items)
    return ExperimentOutcome(predictions, teacher_check, pool_check_count, arm_details, call_counts)
