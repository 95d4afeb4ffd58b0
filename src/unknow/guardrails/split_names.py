"""Matching of names whose given name and surname are stored in separate fields or cells."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise, product

from unknow.leaks.detector import Detector, Leak
from unknow.text.normalization import normalize_words
from unknow.text.phrase_index import Span

_NAME_PART_PREFIXES = "first|last|given|family|middle|sur"
# A fast prefilter on lowercase text, which rejects nearly all prose.
_NAME_LABEL_PREFILTER = re.compile(
    "name(?:" + "|".join(f"(?<={kind}name)|(?<={kind}.name)" for kind in _NAME_PART_PREFIXES.split("|")) + ")"
)
_NAME_LABEL = re.compile(rf"\b(?:{_NAME_PART_PREFIXES})[ _-]?name[\"']?\s?[:=]", re.IGNORECASE)
_NAME_FIELD = re.compile(
    r"(?<!/)(?:(first|given)|last|family|sur)(?:[ _-]?name[\"'*]*+ ?[:=>]|>)"
    r"[ \"'*]*+([^,;|<\n\"]{0,60})",
    re.IGNORECASE,
)
# A comma or semicolon followed by a space is prose, unless it is adjacent to a quote.
_CELL_SEPARATOR = re.compile(r"[|\t,;](?:(?<![,;])|(?!\s)|(?<=['\"].)(?= )|(?= ['\"]))")
_ROW_SEPARATOR = re.compile(r"([)\]}], ?[(\[{])")
_MAX_NAME_CELL_LENGTH = 60


class SplitNameMatcher:
    """Finds a target's given name and surname in two fields of a record or two cells of a row."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._name_words: set[str] = set()
        self._given_names_by_surname: dict[str, set[str]] = {}
        for target in detector.targets:
            for name_words in map(normalize_words, (target.name, *target.aliases)):
                # An initial would match any cell such as "M" or "F".
                if len(name_words) > 1 and len(name_words[0]) > 1:
                    self._name_words.update(name_words)
                    self._given_names_by_surname.setdefault(name_words[-1], set()).add(name_words[0])

    def find_leaks(self, text: str) -> list[Leak]:
        """Return a leak for each pair of fields or cells in `text` that forms a target's name."""
        return [*self._match_field_pairs(text), *self._match_cell_pairs(text)]

    def contains_name_part(self, text: str) -> bool:
        """Return whether a field or a cell of `text` contains part of a target's name."""
        if any(
            not self._name_words.isdisjoint(normalize_words(field[2])) for field in _find_name_fields(text)
        ):
            return True
        cells = (*_normalize_cells(row) for _, row in _iter_rows(text))
        return any(self._name_words.issuperset(cell) and len("".join(cell)) > 1 for cell in cells)

    def _match_field_pairs(self, text: str) -> Iterator[Leak]:
        fields = _find_name_fields(text)
        # Pair the fields on the same line first, because the previous row may lack one.
        same_line_indexes = [
            index
            for index, (field, next_field) in enumerate(pairwise(fields))
            if "\n" not in text[field.end() : next_field.start()]
        ]
        paired_indexes: set[int] = set()
        for index in (*same_line_indexes, *range(len(fields) - 1)):
            field, next_field = fields[index : index + 2]
            if bool(field[1]) != bool(next_field[1]) and paired_indexes.isdisjoint((index, index + 1)):
                paired_indexes.update((index, index + 1))
                name = f"{field[2]} {next_field[2]}" if field[1] else f"{next_field[2]} {field[2]}"
                yield from (
                    Leak(target_name, "name", field.start(), next_field.end())
                    for target_name in self._detector.find_mentioned_targets(name)
                )

    def _match_cell_pairs(self, text: str) -> Iterator[Leak]:
        for span, row in _iter_rows(text):
            row_words = set(normalize_words(" ".join(row)))
            name_pairs = [
                (given_name, surname)
                for surname in row_words & self._given_names_by_surname.keys()
                for given_name in self._given_names_by_surname[surname] & row_words
            ]
            cells = _normalize_cells(row) if name_pairs else ()
            for given_name, surname in name_pairs:
                given_name_cells = [cell for cell in cells if cell[0] == given_name and surname not in cell]
                surname_cells = [cell for cell in cells if cell[-1] == surname and given_name not in cell]
                for given_name_cell, surname_cell in product(given_name_cells, surname_cells):
                    target_names = self._detector.find_mentioned_targets(
                        " ".join(given_name_cell + surname_cell)
                    )
                    yield from (Leak(target_name, "name", *span) for target_name in target_names)


def mask_name_labels(text: str) -> str:
    """Blank the labels in "first_name: Mara; last_name: Voss", so that the name matches. Offsets are
    preserved.
    """
    return (
        _NAME_LABEL.sub(lambda label: ",".ljust(len(label[0])), text)
        if _NAME_LABEL_PREFILTER.search(text.lower())
        else text
    )


def _find_name_fields(text: str) -> list[re.Match[str]]:
    return (
        list(_NAME_FIELD.finditer(text))
        if _NAME_LABEL_PREFILTER.search(text.lower()) or "<first>" in text
        else []
    )


def _iter_rows(text: str) -> Iterator[tuple[Span, list[str]]]:
    """Yield the span and the short cells of each line or printed tuple."""
    line_start = 0
    # Two spaces separate the cells of an aligned table.
    for line in text.replace("  ", " \t").split("\n"):
        # A comma at the end of a line is not a cell separator.
        if _CELL_SEPARATOR.search(line, 0, len(line) - 1):
            row_start = line_start
            for row in _ROW_SEPARATOR.split(line):
                if len(cells := _CELL_SEPARATOR.split(row)) > 1:
                    yield (
                        Span(row_start, row_start + len(row)),
                        [cell for cell in cells if len(cell) <= _MAX_NAME_CELL_LENGTH],
                    )
                row_start += len(row)
        line_start += len(line) + 1


def _normalize_cells(cells: Iterable[str]) -> set[tuple[str, ...]]:
    return set(filter(None, map(tuple, map(normalize_words, cells))))
