"""The built-in harnesses, which convert corrections to notes and retrieve those most similar to an input."""

import re
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

from unknow.agents.memory import Memory
from unknow.agents.tools.search import BM25Index
from unknow.core.output import write_atomic
from unknow.stores.passages import Passage
from unknow.workflows.harnesses import prompts
from unknow.workflows.harnesses.labeler import Labeler
from unknow.workflows.harnesses.protocol import Correction
from unknow.workflows.harnesses.task import LabelingTask
lazy from unknow.models.embedding import Embedder

MAX_EXCERPT_LENGTH = 300
type NoteWriter = Callable[[Sequence[Correction]], list[str]]


def _truncate_to_excerpt(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= MAX_EXCERPT_LENGTH else textwrap.wrap(line, MAX_EXCERPT_LENGTH)[0] + " …"


def format_example_notes(corrections: Sequence[Correction]) -> list[str]:
    """Return a note per correction with the input and the correct label (`few-shot`)."""
    return [
        f"Input: {_truncate_to_excerpt(correction.text)}\nLabel: {correction.right}"
        for correction in corrections
    ]


def format_mistake_notes(corrections: Sequence[Correction]) -> list[str]:
    """Return a note per correction with the input, the wrong label and the correct label (`memory`)."""
    return [
        f"Input: {_truncate_to_excerpt(correction.text)}\n"
        f"Mistake: {correction.wrong or 'no label'}\nLabel: {correction.right}"
        for correction in corrections
    ]


def generate_lesson_notes(
    student: Labeler, task: LabelingTask, corrections: Sequence[Correction]
) -> list[str]:
    """Return rules written by the student (`lesson`). It writes only the cue, never the label."""
    prefixes = [f'Answer "{correction.right}". {prompts.LESSON_CUE}' for correction in corrections]
    lesson_prompts = [
        prompts.build_lesson_prompt(task, correction.text, correction.wrong or "nothing", correction.right)
        for correction in corrections
    ]
    replies = student.generate_replies(
        lesson_prompts, [f"{prefix} the input mentions" for prefix in prefixes]
    )
    cues = (
        re.split(rf"{prompts.LESSON_CUE}\W*", reply, maxsplit=1, flags=re.IGNORECASE)[-1].strip()
        for reply in replies
    )
    return [
        f"{prefix} {_truncate_to_excerpt(cue.splitlines()[0])}"
        for prefix, cue in zip(prefixes, cues, strict=True)
        if cue
    ]


class RetrievalHarness:
    """A harness that stores corrections as notes, and retrieves them by BM25 or by embedding similarity."""

    def __init__(self, write_notes: NoteWriter, recall_count: int, embedder: Embedder | None = None) -> None:
        self.notes: list[str] = []
        self._write_notes, self._recall_count, self._embedder = write_notes, recall_count, embedder
        self._index = BM25Index([])

    def learn(self, corrections: Sequence[Correction]) -> None:
        """Add the notes for corrections, without duplicates, and rebuild the index."""
        self.notes = list(dict.fromkeys([*self.notes, *self._write_notes(corrections)]))
        self._index = BM25Index([Passage(note, "", "", "", "") for note in self.notes])

    def recall(self, text: str) -> str:
        """Return the notes most similar to text. The most similar one is last, next to the input."""
        if self._embedder and self.notes:
            similarities = self._embedder(self.notes) @ self._embedder([text])[0]
            similar_notes = [
                self.notes[index] for index in (-similarities).argsort(kind="stable")[: self._recall_count]
            ]
        else:
            similar_notes = [passage.text for passage in self._index.search(text, self._recall_count)]
        return "\n\n".join(reversed(similar_notes))

    def save_notes(self, path_stem: Path) -> None:
        """Write the notes to a `.txt` file and to a `.db` agent memory, both named after path_stem."""
        write_atomic(
            path_stem.with_suffix(".txt"), "".join(f"{note}\n\n" for note in self.notes), private=True
        )
        path_stem.with_suffix(".db").unlink(missing_ok=True)
        with Memory(path_stem.with_suffix(".db")) as memory, memory.transaction():
            for note in self.notes:
                memory.add(note)
