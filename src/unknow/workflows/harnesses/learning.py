"""Run the learning rounds of one harness or control."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from unknow.core.errors import UnknowError
from unknow.workflows.harnesses import prompts
from unknow.workflows.harnesses.costs import MisclassificationCosts
from unknow.workflows.harnesses.labeler import BATCH_SIZE, Labeler
from unknow.workflows.harnesses.labels import Label
from unknow.workflows.harnesses.protocol import PLACEBO, SABOTAGE, Correction, Harness
from unknow.workflows.harnesses.task import LabelingTask, TaskItem

_MAX_UNLABELED_REPLIES = 20


def _predict_labels(
    model: Labeler,
    task: LabelingTask,
    items: Sequence[TaskItem],
    calibration_inputs: Sequence[str],
    recall_notes: Callable[[str], str],
) -> list[Label]:
    """Label items. Notes shift a model's label bias, so the calibration prompts include their notes too."""
    if not items:
        return []
    texts = ([item.text for item in items], calibration_inputs if model.is_calibrated(task.labels) else ())
    item_prompts, calibration_prompts = (
        [prompts.build_labeling_prompt(task, text, recall_notes(text)) for text in text_group]
        for text_group in texts
    )
    return model.predict_labels(item_prompts, task.labels, calibration_prompts)


@dataclass
class Teacher:
    """The source of reference labels: human corrections first, then the teacher model if there is one."""

    task: LabelingTask
    model: Labeler | None
    calibration_inputs: Sequence[str]
    model_labels: dict[str, Label] = field(default_factory=dict)
    """The teacher model's labels by item id."""

    @property
    def call_count(self) -> int:
        """The number of distinct calls to the teacher model."""
        return self.model.call_count if self.model else 0

    def can_label(self, item: TaskItem) -> bool:
        """Return whether there is a teacher model or a human label for item."""
        return bool(self.model or item.human_label)

    def label_items(self, items: Sequence[TaskItem]) -> list[Label]:
        """Return each item's human label, or else the teacher model's, or else None."""
        self.query_model(item for item in items if not item.human_label)
        return [item.human_label or self.model_labels.get(item.id) for item in items]

    def query_model(self, items: Iterable[TaskItem]) -> None:
        """Add the teacher model's labels for the items that are not yet in `model_labels`."""
        if self.model:
            new_items = [item for item in items if item.id not in self.model_labels]
            labels = _predict_labels(self.model, self.task, new_items, self.calibration_inputs, lambda _: "")
            self.model_labels.update(zip((item.id for item in new_items), labels, strict=True))
            # Fail early: otherwise every harness would query the whole pool in search of a correction.
            if len(self.model_labels) >= _MAX_UNLABELED_REPLIES and not any(self.model_labels.values()):
                raise UnknowError(
                    f"The teacher, {self.model.model.name}, gave no label in {len(self.model_labels)} "
                    f"replies. They were truncated, or did not contain {self.task.labels.describe_format()}."
                )


@dataclass(frozen=True)
class LearningRun:
    """The task, student, teacher and costs that all harnesses of a run share."""

    task: LabelingTask
    student: Labeler
    teacher: Teacher
    costs: MisclassificationCosts
    max_corrections: int

    def predict_student_labels(
        self, items: Sequence[TaskItem], harness_name: str = "", harness: Harness | None = None
    ) -> list[Label]:
        """Return the student's labels with the notes from harness, or with no notes if harness is None."""

        def recall_notes(text: str) -> str:
            notes = "" if harness is None else _call_harness(harness_name, lambda: harness.recall(text))
            if not isinstance(notes, str):
                raise UnknowError(
                    f'The harness {harness_name}: `recall` must return text, or "" for nothing.'
                )
            return notes

        return _predict_labels(self.student, self.task, items, self.teacher.calibration_inputs, recall_notes)

    def run_round(
        self, harness_name: str, harness: Harness, items: Sequence[TaskItem], rng: random.Random
    ) -> int:
        """Pass the corrections for one round's items to harness, and return their count."""
        if harness_name == PLACEBO:
            # The placebo learns the student's own answers: notes of the same form and count, without the
            # teacher.
            student_answers = zip(
                items, self.predict_student_labels(items[: self.max_corrections]), strict=False
            )
            corrections = [Correction(item.text, label, label) for item, label in student_answers if label]
        else:
            corrections = self._find_costliest_errors(harness_name, harness, items)
        if harness_name == SABOTAGE:
            corrections = [self._corrupt_correction(correction, rng) for correction in corrections]
            corrections = [correction for correction in corrections if correction.right]
        _call_harness(harness_name, lambda: harness.learn(corrections))
        return len(corrections)

    def _find_costliest_errors(
        self, harness_name: str, harness: Harness, items: Sequence[TaskItem]
    ) -> list[Correction]:
        """Return the costliest errors. Items are shuffled, so stop once enough have the maximum cost."""
        labelable_items = [item for item in items if self.teacher.can_label(item)]
        costed_corrections: list[tuple[float, Correction]] = []
        processed_count = max_cost_count = 0
        while processed_count < len(labelable_items) and max_cost_count < self.max_corrections:
            # The batch size grows while errors are rare, so that calls still run concurrently.
            batch = labelable_items[
                processed_count : processed_count
                + min(BATCH_SIZE, max(self.max_corrections - max_cost_count, processed_count // 4))
            ]
            processed_count += len(batch)
            answers, labels = (
                self.predict_student_labels(batch, harness_name, harness),
                self.teacher.label_items(batch),
            )
            for item, answer, teacher_label in zip(batch, answers, labels, strict=True):
                if teacher_label and (cost := self.costs(teacher_label, answer)):
                    costed_corrections.append((cost, Correction(item.text, answer, teacher_label)))
                    max_cost_count += cost == self.costs.max_cost
        return [
            correction
            for _, correction in sorted(costed_corrections, key=lambda entry: -entry[0])[
                : self.max_corrections
            ]
        ]

    def _corrupt_correction(self, correction: Correction, rng: random.Random) -> Correction:
        known_labels = {*self.task.labels.names, *self.teacher.model_labels.values(), correction.wrong}
        wrong_labels = sorted(label for label in known_labels if label and label != correction.right)
        # Prefer a label other than the student's own error, which would not change its behaviour.
        choices = [label for label in wrong_labels if label != correction.wrong] or wrong_labels or [""]
        return replace(correction, right=rng.choice(choices))


def _call_harness[T](harness_name: str, callback: Callable[[], T]) -> T:
    """Call callback, and convert any exception to an `UnknowError` that names the harness."""
    try:
        return callback()
    except UnknowError:
        raise
    except Exception as error:  # The user's own harness can raise anything.
        raise UnknowError(f"The harness {harness_name} failed: {type(error).__name__}: {error}") from error
