"""Parse the table formats of multiple-choice questions: question text, options and answer."""

import ast
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, dropwhile, takewhile
from operator import not_
from pathlib import Path
from random import Random
from string import ascii_uppercase

from unknow.core.errors import UnknowError
from unknow.stores.grids import SAMPLE_ROW_COUNT, read_grids
from unknow.stores.records import normalize_field_name
from unknow.stores.tables import RECORD_SUFFIXES, read_table

_COLUMN_ALIASES = {
    **dict.fromkeys(("stem", "prompt"), "question"),
    **dict.fromkeys(("answerkey", "answer key", "correct answer", "correct", "gold", "label"), "answer"),
    "options": "choices",
}
SPLIT_NAMES = ("test", "dev", "val", "validation", "train")
_DOMAIN_COLUMNS = ("domain", "high-level domain", "subject", "category")
_OPTION_COLUMN_PATTERN = re.compile(
    r"(?:(?:option|choice|answer)[ _-]?)?([a-z])|(?:option|choice|answer)[ _-]?(\d+)"
)
_DISTRACTOR_COLUMN_PATTERN = re.compile(r"(?:incorrect|wrong|distractor)[ _-]?(?:answer)?[ _-]?\d*")
_LETTER_PATTERN = re.compile(r"\(?([A-Za-z])[.)]?")
_LIST_ITEM_PATTERN = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?<=[\[ ,])-?\d[\d.]*(?=[,\]])""", re.DOTALL
)


@dataclass(frozen=True)
class QuestionRow:
    """A question as its table states it, before the answer is resolved to an option."""

    text: str
    options: Mapping[str, str]
    """Option texts by their label in the file. Blank options are kept, because the answer's index counts
    them.
    """
    answer: str
    domain: str = ""


def _normalize_options(value: object) -> dict[str, str]:
    """Convert a decoded list or mapping of options to texts by label. Return {} for other values."""
    match value:
        case {"text": list(texts), "label": list(labels)}:
            return dict(zip(map(str, labels), map(str, texts), strict=False))
        case [{"text": _, "label": _}, *_]:
            return {
                str(choice.get("label")): str(choice.get("text"))
                for choice in value
                if isinstance(choice, dict)
            }
        case dict():
            return {str(label): str(text) for label, text in value.items()}
        case list():
            return {f"#{index}": "" if text is None else str(text) for index, text in enumerate(value)}
    return {}


def _parse_options_cell(cell: str) -> dict[str, str]:
    with suppress(ValueError, RecursionError):
        return _normalize_options(json.loads(cell, parse_int=str, parse_float=str))
    if cell.startswith("["):
        # pandas writes a list as its Python repr, and a NumPy array without commas.
        with suppress(ValueError, SyntaxError):
            return _normalize_options(
                [ast.literal_eval(literal) for literal in _LIST_ITEM_PATTERN.findall(cell)]
            )
    separator = next((candidate for candidate in ("\n", " | ") if candidate in cell), "|")
    return _normalize_options([part.strip() for part in cell.split(separator) if part.strip()])


def _split_inline_options(text: str) -> tuple[str, dict[str, str]]:
    """Split the format of ARC's CSV files, `Which ...? (A) one (B) two`, into the stem and the options."""
    for labels in (ascii_uppercase, "123456789"):
        remainder, parts = text, list[str]()
        for label in labels:
            prefix, marker, suffix = remainder.partition(f"({label}) ")
            if not marker:
                break
            parts, remainder = [*parts, prefix.strip()], suffix
        if len(parts) > 1:
            return parts[0], dict(zip(labels, [*parts[1:], remainder.strip()], strict=False))
    return text, {}


def _extract_option_columns(cells: Mapping[str, str]) -> dict[str, str]:
    """Return the option columns with consecutive labels from A, 0 or 1. An isolated N or X is ignored."""
    columns = {
        match[1] or match[2]: cell
        for name, cell in cells.items()
        if (match := _OPTION_COLUMN_PATTERN.fullmatch(name))
    }
    label_sequences = (ascii_uppercase, map(str, count(0)), map(str, count(1)))
    labels = max(
        (list(takewhile(lambda label: label.lower() in columns, sequence)) for sequence in label_sequences),
        key=len,
    )
    return {label: columns[label.lower()] for label in labels}


def _parse_row(cells: Mapping[str, str]) -> QuestionRow:
    text, answer = cells["question"], cells["answer"]
    domain_candidates = (cells.get(name, "") for name in _DOMAIN_COLUMNS)
    domain = next((name for name in domain_candidates if name and name.lower() not in SPLIT_NAMES), "")
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        nested = json.loads(text)
        return QuestionRow(str(nested["stem"]), _normalize_options(nested["choices"]), answer, domain)
    if cells.get("choices"):
        return QuestionRow(text, _parse_options_cell(cells["choices"]), answer, domain)
    if len(columns := _extract_option_columns(cells)) > 1:
        return QuestionRow(text, columns, answer, domain)
    if distractors := [
        cell for name, cell in cells.items() if cell and _DISTRACTOR_COLUMN_PATTERN.fullmatch(name)
    ]:
        # GPQA always lists the correct answer first.
        options = [answer, *distractors]
        Random(text.encode(errors="replace")).shuffle(options)
        return QuestionRow(text, _label_options(options), _index_to_letter(options.index(answer)), domain)
    return QuestionRow(*_split_inline_options(text), answer, domain)


def _is_header_row(cells: Sequence[str]) -> bool:
    return {"question", "answer"} <= {
        _COLUMN_ALIASES.get(name, name) for name in map(normalize_field_name, cells)
    }


def _read_headerless_rows(path: Path) -> list[QuestionRow]:
    """Read MMLU's format: question, options, answer letter. Return [] for a table in another format."""
    grids = read_grids(path, ["question", *_COLUMN_ALIASES])
    rows = [*dropwhile(lambda row: len(row.non_empty_cells) < 3, grid) for grid in grids]
    if (
        not rows
        or "question" in map(normalize_field_name, rows[0].cells)
        or not _LETTER_PATTERN.fullmatch(rows[0].non_empty_cells[-1])
    ):
        return []
    if any(_is_header_row(row.cells) for row in rows[:SAMPLE_ROW_COUNT]):
        return []
    table = [list(dropwhile(not_, reversed(row.cells)))[::-1] for row in rows]
    for row, cells in zip(rows, table, strict=True):
        if len(cells) != len(table[0]):
            raise UnknowError(
                f"{path}, {row.location}: {len(cells)} cells, but the first row has {len(table[0])}. "
                "Enclose values that contain the delimiter in double quotes, or add a header row."
            )
    # The first column may be an exported row index.
    text_column_index = int(all(cells[0].isdigit() for cells in table))
    return [
        QuestionRow(cells[text_column_index], _label_options(cells[text_column_index + 1 : -1]), cells[-1])
        for cells in table
    ]


def _label_options(options: Sequence[str]) -> dict[str, str]:
    return {_index_to_letter(index): option for index, option in enumerate(options)}


def _index_to_letter(index: int) -> str:
    return chr(ord("A") + index)


def _parse_answer_label(row: QuestionRow) -> int:
    return list(row.options).index(row.answer.strip("().").upper())


def _parse_answer_letter(row: QuestionRow) -> int:
    """Return the index of a letter answer, for options that are not labelled with letters."""
    if not (letter := _LETTER_PATTERN.fullmatch(row.answer)) or all(map(str.isalpha, row.options)):
        raise ValueError
    return ascii_uppercase.index(letter[1].upper())


def _parse_answer_text(row: QuestionRow) -> int:
    texts = list(row.options.values())
    return (
        texts.index(row.answer)
        if row.answer in texts
        else list(map(normalize_field_name, texts)).index(normalize_field_name(row.answer))
    )


_ANSWER_PARSERS: dict[str, Callable[[QuestionRow], int]] = {
    "a label": _parse_answer_label,
    "a letter": _parse_answer_letter,
    "an option's text": _parse_answer_text,
    "a number from 0": lambda row: int(row.answer),
    "a number from 1": lambda row: int(row.answer) - 1,
}


def _resolve_answer_index(parse_answer: Callable[[QuestionRow], int], row: QuestionRow) -> int | None:
    """Return the index of the non-blank option that parse_answer selects, or None."""
    with suppress(ValueError):
        options = list(row.options.values())
        return index if 0 <= (index := parse_answer(row)) < len(options) and options[index] else None
    return None


def resolve_answer_indices(path: Path, rows: Sequence[QuestionRow]) -> list[int]:
    """Return the index of the correct option of each row.

    One answer format must be valid for the whole file, because `2` may be an option's text, a 0-based index
    or a 1-based index. Raises UnknowError if no format is valid or the valid formats conflict.
    """
    indices_by_format = {
        name: [_resolve_answer_index(parse_answer, row) for row in rows]
        for name, parse_answer in _ANSWER_PARSERS.items()
    }
    valid_formats = {
        name: [index for index in indices if index is not None]
        for name, indices in indices_by_format.items()
        if None not in indices
    }
    if not valid_formats:
        row_index = min(indices_by_format.values(), key=lambda indices: indices.count(None)).index(None)
        raise UnknowError(
            f"{path}, question {row_index + 1}: the answer {rows[row_index].answer[:40]!r} names none of its "
            f"{len(rows[row_index].options)} options. Use letters, numbers or texts consistently."
        )
    first_format, *other_formats = valid_formats
    if (
        conflicting_format := next(
            (
                candidate
                for candidate in other_formats
                if valid_formats[candidate] != valid_formats[first_format]
            ),
            None,
        )
    ) and rows[0].answer.isdigit():
        is_unambiguous_label = first_format == "a label" and "an option's text" not in valid_formats
        if not is_unambiguous_label:
            raise UnknowError(
                f"{path}: each answer may be {first_format} or {conflicting_format}. Use letters instead."
            )
    return valid_formats[first_format]


def read_question_rows(path: Path) -> list[QuestionRow]:
    """Read the questions of a table, with or without a header row."""
    rows = [] if path.suffix.lower() in RECORD_SUFFIXES else _read_headerless_rows(path)
    return rows or [_parse_row(cells) for cells in read_table(path, ["question", "answer"], _COLUMN_ALIASES)]
