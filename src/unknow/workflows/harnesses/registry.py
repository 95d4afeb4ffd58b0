"""Resolve the `harness` option and build the harnesses of a run."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from unknow.agents.tools.python import load_function
from unknow.core.errors import UnknowError
from unknow.workflows.harnesses.built_in import (
    NoteWriter,
    RetrievalHarness,
    format_example_notes,
    format_mistake_notes,
    generate_lesson_notes,
)
from unknow.workflows.harnesses.config import BUILT_IN_HARNESSES, HarnessChoice, RunSettings
from unknow.workflows.harnesses.labeler import Labeler
from unknow.workflows.harnesses.labels import compute_loose_key
from unknow.workflows.harnesses.protocol import CONTROLS, Harness
from unknow.workflows.harnesses.task import LabelingTask
lazy from unknow.models.embedding import Embedder


def resolve_harnesses(choices: Sequence[HarnessChoice]) -> dict[str, Harness | None]:
    """Map each harness name to its instance, or to None for a built-in one, which needs the student."""
    selected_harnesses: dict[str, Harness | None] = {}
    for choice in choices:
        name, custom_harness = _resolve_harness(choice)
        if (
            name in selected_harnesses
            or name in CONTROLS
            or (custom_harness is not None and name in BUILT_IN_HARNESSES)
        ):
            raise UnknowError(f"harness: the name {name} is taken. Give each class its own, or a `name`.")
        selected_harnesses[name] = custom_harness
    return selected_harnesses


def _resolve_harness(choice: HarnessChoice) -> tuple[str, Harness | None]:
    if isinstance(choice, str):
        if ".py" not in choice:
            if name := next(
                (name for name in BUILT_IN_HARNESSES if compute_loose_key(name) == compute_loose_key(choice)),
                None,
            ):
                return name, None
            raise UnknowError(f"harness: {choice!r} is not {', '.join(BUILT_IN_HARNESSES)} or FILE.py:CLASS.")
        choice = load_function(choice, Path())
    try:
        custom_harness = choice if isinstance(choice, Harness) and not isinstance(choice, type) else choice()
    except Exception as error:  # The user's own code can raise anything.
        raise UnknowError(f"harness: {choice!r} cannot be instantiated without arguments: {error}") from error
    if not isinstance(custom_harness, Harness):
        raise UnknowError(
            f"harness: {type(custom_harness).__name__} needs the methods learn(corrections) and recall(text)."
        )
    return str(getattr(custom_harness, "name", type(custom_harness).__name__)), custom_harness


def build_harnesses(
    selected_harnesses: Mapping[str, Harness | None],
    student: Labeler,
    task: LabelingTask,
    settings: RunSettings,
) -> dict[str, Harness]:
    """Instantiate the built-in harnesses, and add the controls unless `settings.no_controls` is set."""
    embedder = None
    if settings.embedding:
        embedder = Embedder(settings.embedding)
    note_writers: dict[str, NoteWriter] = {
        "memory": format_mistake_notes,
        "lesson": partial(generate_lesson_notes, student, task),
    }
    all_harnesses = {**selected_harnesses, **dict.fromkeys(() if settings.no_controls else CONTROLS)}
    return {
        name: RetrievalHarness(note_writers.get(name, format_example_notes), settings.recall, embedder)
        if custom_harness is None
        else custom_harness
        for name, custom_harness in all_harnesses.items()
    }
