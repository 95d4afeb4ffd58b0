"""Match the answer of a fact in its variants: exact, inflected, reformatted or partial."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from unknow.leaks.analyzed_text import AnalyzedText
from unknow.text.normalization import STOPWORDS, normalize_text
from unknow.text.phrase_index import PhraseIndex, Span
from unknow.text.terms import COMMON_TERMS, MONTH_TERMS, is_common_term, stem_word

_ARTICLES = ("the", "a", "an")
_AGENT_NOUN = re.compile(r"([a-z]{3,})(?:er|or|ist)")
_YEAR = re.compile(r"(?:1\d|20)\d\d")
_MAX_VARIED_ANSWER_WORDS = 8


class AnswerForm(NamedTuple):
    """A variant in which a text can state an answer."""

    answer: str
    words: tuple[str, ...]
    """The normalized words of the answer that this form discloses."""
    is_complete: bool
    needs_capital: bool = False
    is_derived: bool = False
    """Whether it is a derivation, as "sings" is of "singer". A question with it has not stated the answer."""


class AnswerIndex:
    """An index of the variants of many answers."""

    def __init__(self, answers: Iterable[str]) -> None:
        word_phrases: list[tuple[str, AnswerForm]] = []
        term_phrases: list[tuple[str, AnswerForm]] = []
        for answer in answers:
            word_forms, term_forms = _build_answer_forms(answer)
            word_phrases += word_forms
            term_phrases += term_forms
        self._word_index, self._term_index = PhraseIndex(word_phrases), PhraseIndex(term_phrases)

    def list_phrases(self) -> list[str]:
        """Return every phrase in the index, whether it matches words or terms."""
        return [*self._word_index, *self._term_index]

    def find(self, analyzed: AnalyzedText) -> list[tuple[AnswerForm, Span]]:
        """Return the distinct answer forms that occur in `analyzed`, each with its span."""
        matches: dict[tuple[AnswerForm, Span], None] = {}
        if self._word_index.may_match("".join(analyzed.normalized_words)):
            matches |= dict.fromkeys(self._word_index.find(analyzed.words, analyzed.normalized_words))
        if self._term_index.may_match("".join(analyzed.terms)):
            matches |= dict.fromkeys(self._term_index.find(analyzed.words, analyzed.terms))
        return [
            (form, span)
            for form, span in matches
            if not form.needs_capital or analyzed.text[span.start].isupper()
        ]


def _build_answer_forms(answer: str) -> tuple[list[tuple[str, AnswerForm]], list[tuple[str, AnswerForm]]]:
    """Return the phrases of `answer` to match against words, and those to match against terms."""
    parts = normalize_text(answer).split()
    parts = parts[1:] if len(parts) > 1 and parts[0] in _ARTICLES else parts
    full_form = AnswerForm(answer, tuple(parts), is_complete=True)
    exact_forms = [(spelling, full_form) for spelling in _build_separator_variants(parts)]
    if len(parts) > _MAX_VARIED_ANSWER_WORDS or STOPWORDS.issuperset(parts):
        return exact_forms, []
    return [*exact_forms, *_iter_partial_forms(full_form)], _build_date_forms(
        full_form
    ) or _build_inflected_forms(full_form)


def _build_separator_variants(parts: Sequence[str]) -> set[str]:
    """Return the answer and, if it is an integer, its forms with and without a thousands separator."""
    digits = "".join(parts)
    if not digits.isdecimal() or any(len(group) != 3 for group in parts[1:]) or not 3 < len(digits) < 7:
        return {" ".join(parts)}
    return {" ".join(parts), digits, f"{digits[:-3]} {digits[-3:]}"}


def _build_date_forms(full_form: AnswerForm) -> list[tuple[str, AnswerForm]]:
    """Return the forms of a date in each common order, and its partial forms. Empty if it is not a date."""
    terms = [stem_word(word) for word in full_form.words if word != "of"]
    year = next(filter(_YEAR.fullmatch, terms), "")
    if (
        len(terms) == 3
        and terms[0] == year
        and terms[1].isdecimal()
        and 0 < int(terms[1]) <= len(MONTH_TERMS)
    ):
        terms[1] = MONTH_TERMS[int(terms[1]) - 1]
    month = next((part for part in terms if part in MONTH_TERMS), "")
    day = next((part for part in terms if part.isdecimal() and len(part) < 3), "")
    if not month or len(terms) < 2 or len(terms) != 1 + bool(year) + bool(day):
        return []
    month_number = str(MONTH_TERMS.index(month) + 1)

    def iter_orderings(day: str, year: str) -> Iterator[tuple[str, AnswerForm]]:
        form = AnswerForm(full_form.answer, tuple(filter(None, (month, day, year))), is_complete=False)
        orders = [(month, day, year), (day, month, year), (day, "de", month, year and "de", year)]
        orders += [(day, "of", month, year)] if day else [(month, "of", year), (month, "de", year)]
        orders += (
            [(year, month_number, day), (day, month_number, year), (month_number, day, year)]
            if day and year
            else []
        )
        for order in orders:
            yield " ".join(filter(None, order)), full_form if len(form.words) == len(terms) else form

    forms = [
        *iter_orderings(day, year),
        *([*iter_orderings(day, ""), *iter_orderings("", year)] if day and year else []),
    ]
    return [*forms, (year, AnswerForm(full_form.answer, (year,), is_complete=False))]


def _build_inflected_forms(full_form: AnswerForm) -> list[tuple[str, AnswerForm]]:
    """Return the stemmed and derived forms of an answer. Names are not stemmed: "Waits" is not "waiting"."""
    if full_form.answer[1:] != full_form.answer[1:].lower() or (
        full_form.answer.istitle() and len(full_form.words) > 1
    ):
        return []
    terms = [stem_word(word) for word in full_form.words]
    spellings = [" ".join(terms)]
    if full_form.answer.istitle():
        return [(spellings[0], full_form._replace(needs_capital=True))]
    if re.fullmatch(r"[2-9][1-9]", terms[0]):
        tens, ones = terms[0][0], terms[0][1]
        spellings.append(" ".join([f"{tens}0", "one" if ones == "1" else ones, *terms[1:]]))
    forms = [(spelling, full_form) for spelling in spellings]
    if (agent_noun := _AGENT_NOUN.fullmatch(full_form.answer)) and (
        gerund_term := stem_word(f"{agent_noun[1]}ing")
    ) not in COMMON_TERMS:
        forms.append(
            (
                gerund_term,
                AnswerForm(full_form.answer, (f"{agent_noun[1]}ing",), is_complete=True, is_derived=True),
            )
        )
    return forms


def _iter_partial_forms(full_form: AnswerForm) -> Iterator[tuple[str, AnswerForm]]:
    """Yield a form for each distinctive word of a multi-word answer, such as a surname."""
    capitalized_words = {
        normalize_text(word) for word in re.findall(r"\w+", full_form.answer) if word[0].isupper()
    }
    for word in full_form.words if len(full_form.words) > 1 else ():
        if len(word) > 2 and not is_common_term(stem_word(word)):
            yield (
                word,
                AnswerForm(
                    full_form.answer, (word,), is_complete=False, needs_capital=word in capitalized_words
                ),
            )
