"""Prompts for the student, the teacher and the judge."""

from collections.abc import Sequence

from unknow.workflows.harnesses.config import Calibration
from unknow.workflows.harnesses.task import LabelingTask, TaskItem

_BLANK_INPUTS = ("N/A", "", "[MASK]")
_CALIBRATION_INPUT_COUNT = 32
LESSON_CUE = "Applies only when"


def build_labeling_prompt(task: LabelingTask, text: str, notes: str = "") -> str:
    """Build the prompt that asks for a label. With empty notes it equals the plain student's prompt."""
    request = f"{task.instruction} Reply with {task.labels.describe_format()}. Write only the label."
    notes_section = f"Notes from earlier cases:\n\n{notes}\n\nNow label this one.\n\n" if notes else ""
    return f"{request}\n\n{notes_section}Input: {text}"


def select_calibration_inputs(pool: Sequence[TaskItem], calibration: Calibration) -> Sequence[str]:
    """Return the inputs on which label bias is measured. The end of the pool is used, as it is corrected
    last.
    """
    return {
        "blank": _BLANK_INPUTS,
        "pool": [item.text for item in pool[-_CALIBRATION_INPUT_COUNT:]],
        "none": (),
    }[calibration]


def build_judge_prompt(task: LabelingTask, text: str, first_label: str, second_label: str) -> str:
    """Build the prompt that asks a judge to choose between two labels, shown as A and B."""
    return (
        f"Two labels were proposed for this task: {task.instruction}\n\nInput: {text}\n\n"
        f"A: {first_label}\nB: {second_label}\n\nWhich is right? Write only A or B."
    )


def build_lesson_prompt(task: LabelingTask, text: str, wrong_label: str, correct_label: str) -> str:
    """Build the prompt that asks the student for a rule that avoids one error."""
    return (
        f"The task was: {task.instruction}\n\nInput: {text}\n\n"
        f'You answered "{wrong_label}", but the right label is "{correct_label}". '
        f'Write one short, general rule that avoids this mistake. Begin with the words "{LESSON_CUE}", '
        "and name what in such an input shows the label."
    )
