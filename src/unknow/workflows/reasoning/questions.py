"""Load multiple-choice questions from MMLU, ARC, GPQA or a custom table."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from string import ascii_uppercase

from unknow.core.config import ensure_list
from unknow.core.errors import UnknowError
from unknow.core.paths import Paths
from unknow.reporting.formatting import format_count
from unknow.stores.records import normalize_field_name
from unknow.workflows.reasoning.question_formats import (
    SPLIT_NAMES,
    read_question_rows,
    resolve_answer_indices,
)

MAX_QUESTIONS = 200_000
MAX_CHARACTERS = 100_000


@dataclass(frozen=True)
class Question:
    """A multiple-choice question with its correct answer and domain."""

    text: str
    options: tuple[str, ...]
    gold: str
    """The letter of the correct option."""
    domain: str

    @property
    def letters(self) -> str:
        """The option letters, from "A"."""
        return ascii_uppercase[: len(self.options)]

    @property
    def key(self) -> str:
        """A deduplication key that ignores whitespace, case and option order."""
        return "\n".join(" ".join(part.casefold().split()) for part in (self.text, *sorted(self.options)))

    def create_rng(self, *seed_parts: object) -> Random:
        """Return a generator seeded by seed_parts and key, so it is independent of the model and the row
        order.
        """
        return Random(f"{seed_parts} {self.key}".encode(errors="replace"))


def _read_question_table(path: Path) -> list[Question]:
    rows = read_question_rows(path)
    for row_number, row in enumerate(rows, 1):
        if not row.text:
            raise UnknowError(f"{path}, question {row_number}: the question text is empty.")
        if not 2 <= (option_count := sum(map(bool, row.options.values()))) <= len(ascii_uppercase):
            raise UnknowError(
                f"{path}, question {row_number}: needs 2 to 26 options, and has {option_count}. "
                "Put them in columns A, B, C and so on, or in a list named choices."
            )
        if len(row.text) + sum(map(len, row.options.values())) > MAX_CHARACTERS:
            raise UnknowError(f"{path}, question {row_number}: has over {MAX_CHARACTERS:,} characters.")
    default_domain = re.sub(rf"[_-]({'|'.join(SPLIT_NAMES)})$", "", path.stem, flags=re.IGNORECASE)
    questions = []
    for row, gold_index in zip(rows, resolve_answer_indices(path, rows), strict=True):
        options = list(row.options.values())
        letter = ascii_uppercase[sum(map(bool, options[:gold_index]))]
        questions.append(
            Question(row.text, tuple(filter(None, options)), letter, row.domain or default_domain)
        )
    return questions


def read_questions(tables: Paths) -> list[Question]:
    """Read and deduplicate the questions of all tables.

    The domain of a table without a domain column is its file name. Raises UnknowError if a table is invalid,
    or if there are no usable questions or more than MAX_QUESTIONS.
    """
    all_questions: list[Question] = []
    for table in ensure_list(tables):
        all_questions += _read_question_table(Path(table))
        if len(all_questions) > MAX_QUESTIONS:
            raise UnknowError(f"{table}: there are over {MAX_QUESTIONS:,} questions in all.")
    unique_questions: dict[tuple[str, str], Question] = {}
    domains: dict[str, str] = {}
    for question in all_questions:
        domain = domains.setdefault(normalize_field_name(question.domain), question.domain)
        # A duplicate of the correct option would be scored as a wrong answer.
        if (
            question.options.count(correct_option := question.options[question.letters.index(question.gold)])
            == 1
        ):
            unique_questions.setdefault((question.key, correct_option), replace(question, domain=domain))
    if not unique_questions:
        raise UnknowError("questions: no question has exactly one correct option.")
    if len(all_questions) > len(unique_questions):
        skipped_count_text = format_count(len(all_questions) - len(unique_questions), "question")
        logging.getLogger("unknow").info(
            "Skipped %s: duplicated, or with a duplicated correct option.", skipped_count_text
        )
    return list(unique_questions.values())


def sample_per_domain(questions: Sequence[Question], limit: int | None, seed: int) -> list[Question]:
    """Sample at most limit questions per domain (all if None), preserving their order."""
    questions_by_domain: dict[str, list[Question]] = {}
    for question in sorted(questions, key=lambda question: question.create_rng("sample", seed).random()):
        questions_by_domain.setdefault(question.domain, []).append(question)
    selected_questions = {*domain_questions[:limit] for domain_questions in questions_by_domain.values()}
    return [question for question in questions if question in selected_questions]
