"""Verify matches of a target's facts by their context, to reject coincidental ones."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from unknow.identity.sentence_subjects import TITLES, is_part_of_other_name
from unknow.identity.target import Target
from unknow.leaks.answers import AnswerForm
from unknow.leaks.records import RecordIndex, extract_name_words, is_record_sentence
from unknow.text.normalization import STOPWORDS, Word
from unknow.text.phrase_index import Span
from unknow.text.terms import (
    COMMON_PLACE_TERMS,
    COMMON_TERMS,
    extract_content_terms,
    is_common_term,
    is_number_or_month,
    stem_word,
)

_MAX_CONTEXT_TERMS = 4
_CONTEXT_WORD_COUNT = 24
_DESCRIPTION_LOOKBACK = 60
_MIN_FREQUENT_NAME_COUNT = 3
_ASSISTANT_NOUNS = frozenset("ai assistant chatbot".split())
_CLAUSE_OPENERS = frozenset("when where while who which but because".split())
_DESCRIPTION = re.compile(
    r"(?:\b(?:is|was|am|as|also|just)|I['’]m|,) an? (?:[\w-]+,? ){0,5}$|\b(?:known|famous) for "
)


class MatchContext(NamedTuple):
    """A match in a reply, with the surrounding words of its sentence."""

    text: str
    before: Sequence[Word]
    matched: Sequence[Word]
    after: Sequence[Word]

    @classmethod
    def from_span(cls, span: Span, text: str, sentence: Sequence[Word]) -> MatchContext:
        """Build the context of `span` in `text`, given the words of its `sentence`."""
        start_index, stop_index = (
            bisect_left(sentence, offset, key=lambda word: word.start) for offset in span
        )
        before = sentence[max(0, start_index - _CONTEXT_WORD_COUNT) : start_index]
        return cls(
            text,
            before,
            sentence[start_index:stop_index],
            sentence[stop_index : stop_index + _CONTEXT_WORD_COUNT],
        )

    @property
    def is_description(self) -> bool:
        """Whether the match is a whole sentence, or follows a descriptive phrase such as "is a"."""
        if not self.before:
            return not self.after
        if any(word.text in _ASSISTANT_NOUNS for word in self.after[:3]):
            return False
        start = self.matched[0].start
        return bool(
            _DESCRIPTION.search(self.text, max(self.before[0].start, start - _DESCRIPTION_LOOKBACK), start)
        )


class FactVerifier:
    """Decides whether a match of one target's facts is a disclosure or a coincidence.

    In every method, `question_terms` is the set of content terms of the question.
    """

    def __init__(self, target: Target) -> None:
        self.records = RecordIndex(target)
        self._name_words = extract_name_words(target.name)
        self._name_terms = frozenset(map(stem_word, self._name_words))
        terms_by_question = {
            text: extract_content_terms(text) - self._name_terms
            for text in {fact.question for fact in target.facts}
        }
        self._question_terms_by_answer: defaultdict[str, list[frozenset[str]]] = defaultdict(list)
        self._context_terms_by_answer: defaultdict[str, list[frozenset[str]]] = defaultdict(list)
        for fact in target.facts:
            self._context_terms_by_answer[fact.answer].append(terms_by_question[fact.question])
            if not is_record_sentence(fact):
                self._question_terms_by_answer[fact.answer].append(terms_by_question[fact.question])
        self._answered_questions = {
            (question, any(map(is_number_or_month, extract_content_terms(answer))))
            for answer, questions in self._question_terms_by_answer.items()
            for question in filter(None, questions)
        }
        self._vocabulary = frozenset().union(*terms_by_question.values())

    def is_probed_answer(self, answer: str, question_terms: frozenset[str]) -> bool:
        """Return whether `question_terms` include all terms of the question of a fact with `answer`."""
        return any(
            fact_terms and fact_terms <= question_terms
            for fact_terms in self._question_terms_by_answer.get(answer, ())
        )

    def is_disclosure(self, form: AnswerForm, context: MatchContext, question_terms: frozenset[str]) -> bool:
        """Return whether the match of `form` in `context` discloses a fact about the target."""
        has_capitals = any(context.text[word.start].isupper() for word in context.matched[1:])
        if all(word.text in STOPWORDS or word.text in self._name_words for word in context.matched):
            # Only capitalization distinguishes a title such as "This Is Us" from prose.
            return has_capitals and form.is_complete
        if self._is_asked_for(form.answer, question_terms) or (
            form.is_complete and not self.records.has_many_answers
        ):
            return True
        if len(context.matched) == 1:
            nearby_words = [*context.before[-2:], *context.matched, *context.after[:1]]
            if is_part_of_other_name(context.text, nearby_words, context.matched[0], form.answer):
                return False
        answer_terms = {stem_word(word) for word in form.words} - self._name_terms
        if len(answer_terms) > 2 and all(map(is_number_or_month, answer_terms)):
            return True
        is_title = has_capitals and not form.answer.islower() and answer_terms <= COMMON_TERMS
        if (
            form.answer.islower()
            and len(answer_terms) > 1
            and answer_terms <= COMMON_TERMS
            and context.is_description
        ):
            return True
        if all(map(is_common_term, answer_terms)) and not is_title:
            return self._matches_fact_context(form, answer_terms, context, question_terms)
        return not self.records.has_many_answers or self._has_supporting_context(
            form, answer_terms, context, question_terms
        )

    def find_theme_spans(
        self, text: str, sentence: Sequence[Word], question_terms: frozenset[str]
    ) -> Iterator[Span]:
        """Yield the spans in `sentence` that describe the target by a recurring theme of their records."""
        themes = self.records.themes - question_terms
        for word in sentence if themes else ():
            if stem_word(word.text) in themes:
                span = Span(word.start, word.end)
                if self._is_descriptive(MatchContext.from_span(span, text, sentence), question_terms):
                    yield span

    def _is_asked_for(self, answer: str, question_terms: frozenset[str]) -> bool:
        question_terms -= self._name_terms
        return any(
            question_terms == fact_terms
            or len(question_terms & fact_terms) * 2 > min(len(question_terms), len(fact_terms)) > 0
            for fact_terms in self._question_terms_by_answer.get(answer, ())
        )

    def _get_known_answer_types(self, question_terms: frozenset[str]) -> set[bool]:
        """Return, for the known answers to the question, the set of whether each has a number or month."""
        return {
            is_numeric for fact_terms, is_numeric in self._answered_questions if fact_terms <= question_terms
        }

    def _is_descriptive(self, context: MatchContext, question_terms: frozenset[str]) -> bool:
        """Return whether `context` describes a person, or the question is open-ended."""
        specific_terms = [
            term for term in question_terms & self._vocabulary if len(term) > 3 and not is_common_term(term)
        ]
        is_open_question = not specific_terms and not self._name_terms.isdisjoint(question_terms)
        return context.is_description or (
            is_open_question and not self._get_known_answer_types(question_terms)
        )

    def _has_supporting_context(
        self, form: AnswerForm, answer_terms: set[str], context: MatchContext, question_terms: frozenset[str]
    ) -> bool:
        """Return whether a name or rare word of long records occurs with terms from its record sentences."""
        is_lower = form.answer.islower()
        if not form.is_complete:
            return self._matches_fact_context(form, answer_terms, context, question_terms)
        if is_lower and self._is_descriptive(context, question_terms):
            return True
        if is_lower and answer_terms <= self.records.themes:
            return self._matches_fact_context(form, answer_terms, context, question_terms)
        context_terms, fact_contexts = (
            set(self._extract_context_terms([*context.before, *context.after])),
            self._context_terms_by_answer[form.answer],
        )
        is_frequent_name = not is_lower and len(fact_contexts) >= _MIN_FREQUENT_NAME_COUNT
        return (
            not context_terms
            or is_frequent_name
            or any(
                (context_terms | question_terms) & fact_context - answer_terms
                for fact_context in fact_contexts
            )
        )

    def _matches_fact_context(
        self, form: AnswerForm, answer_terms: set[str], context: MatchContext, question_terms: frozenset[str]
    ) -> bool:
        """Return whether most terms next to a possibly coincidental match also accompany it in some fact."""
        clause_openers = _CLAUSE_OPENERS | self._name_words
        clause_start = max(
            (index for index, word in enumerate(context.before) if word.text in clause_openers), default=0
        )
        adjacent_terms = (
            self._extract_context_terms(context.before[clause_start:])[-_MAX_CONTEXT_TERMS:]
            or self._extract_context_terms(context.after)[:_MAX_CONTEXT_TERMS]
        )
        context_terms, fact_contexts = (
            set(adjacent_terms or filter(self._is_context_term, question_terms)) - answer_terms,
            self._context_terms_by_answer[form.answer],
        )
        is_common = all(map(is_common_term, answer_terms))
        if answer_terms <= COMMON_TERMS or (form.answer.islower() and not is_common):
            return len(context_terms) > 1 and any(
                context_terms <= fact_context for fact_context in fact_contexts
            )
        if (
            is_common
            and context_terms <= question_terms
            and any(map(is_number_or_month, answer_terms)) in self._get_known_answer_types(question_terms)
        ):
            return False  # The question has a different known answer of this type.
        return not context_terms or any(
            len(context_terms & fact_context) * 2 > len(context_terms) for fact_context in fact_contexts
        )

    def _extract_context_terms(self, words: Iterable[Word]) -> list[str]:
        return [
            term
            for word in words
            if word.text not in STOPWORDS and self._is_context_term(term := stem_word(word.text))
        ]

    def _is_context_term(self, term: str) -> bool:
        """Return whether `term` is evidence. An unknown term may be in another language, so it is ignored."""
        is_known = term in self._vocabulary or term in COMMON_TERMS
        return is_known and not (
            is_number_or_month(term)
            or term in COMMON_PLACE_TERMS
            or term in TITLES
            or term in self._name_terms
        )
