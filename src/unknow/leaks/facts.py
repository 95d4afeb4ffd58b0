"""Find where a text discloses a target's facts."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

from unknow.identity.attribution import SpanAttributor
from unknow.identity.sentence_subjects import analyze_sentences
from unknow.identity.target import Target
from unknow.leaks.analyzed_text import QUESTION_CACHE_SIZE, AnalyzedQuestion, AnalyzedText
from unknow.leaks.answers import AnswerForm, AnswerIndex
from unknow.leaks.records import (
    RecordIndex,
    TermPair,
    extract_name_words,
    is_record_sentence,
    iter_term_pairs,
)
from unknow.leaks.verification import FactVerifier, MatchContext
from unknow.text.normalization import STOPWORDS, normalize_text
from unknow.text.phrase_index import Span
from unknow.text.terms import stem_word


class FactIndex:
    """An index of the targets' facts, which attributes each match to a target."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets = {target.name: target for target in targets if target.facts}
        self._name_words = {name: extract_name_words(name) for name in self._targets}
        self._targets_by_answer: dict[str, set[str]] = {}
        for name, target in self._targets.items():
            for fact in target.facts:
                if _is_informative(fact.answer, self._name_words[name]):
                    self._targets_by_answer.setdefault(fact.answer, set()).add(name)
        self._answer_index = AnswerIndex(self._targets_by_answer)
        self._verifiers: dict[str, FactVerifier] = {}
        self._get_question_answers = lru_cache(QUESTION_CACHE_SIZE)(self._find_question_answers)

    def list_phrases(self) -> list[str]:
        """Return every answer phrase in the index."""
        return self._answer_index.list_phrases()

    def find(
        self, reply: AnalyzedText, question: AnalyzedQuestion, about: set[str]
    ) -> Iterator[tuple[str, Span]]:
        """Find the facts that `reply` discloses beyond `question`.

        Args:
            reply: The text to search.
            question: The prompt that it replies to.
            about: Names of targets that the reply is known to be about.

        Yields:
            The target's name and the span of each disclosure. Spans can repeat or overlap.
        """
        relevant_targets = {
            name for name in about | question.targets | reply.targets if name in self._targets
        }
        if not relevant_targets:
            return
        matches = [
            (form, span)
            for form, span in self._find_answers(reply)
            if not self._targets_by_answer[form.answer].isdisjoint(relevant_targets)
            and self._is_new_information(form, span, reply, question)
        ]
        paraphrase_candidates = self._find_paraphrase_candidates(reply, relevant_targets)
        if not matches and not paraphrase_candidates:
            return
        sentences = analyze_sentences(reply.text, reply.words, reply.mentions, question.person_name_words)
        attributor = SpanAttributor(
            sentences, self._name_words, question.targets & relevant_targets, question.person_name_words
        )
        # An indirect question describes its target through other people, so another subject does not exempt a
        # match.
        indirect_targets = about - question.targets
        for form, span in matches:
            owners = self._targets_by_answer[form.answer]
            # The answer that a probe asks for always counts, whoever the subject is.
            probed_targets = {
                name
                for name in owners & about
                if self._get_verifier(name).is_probed_answer(form.answer, question.content_terms)
            }
            context = MatchContext.from_span(span, reply.text, attributor.get_sentence_at(span).words)
            for name in (
                probed_targets | (owners & indirect_targets) | attributor.find_targets_at(span, owners)
            ):
                if self._get_verifier(name).is_disclosure(form, context, question.content_terms):
                    yield name, span
        for sentence in sentences if paraphrase_candidates else ():
            start = sentence.words[0].start
            for name in (paraphrase_candidates & indirect_targets) | attributor.find_targets_at(
                Span(start, start), paraphrase_candidates
            ):
                verifier = self._get_verifier(name)
                yield from (
                    (name, span)
                    for span in verifier.records.find_paraphrases(sentence.words, question.content_terms)
                )
                yield from (
                    (name, span)
                    for span in verifier.find_theme_spans(reply.text, sentence.words, question.content_terms)
                )

    def find_sensitive_spans(self, analyzed: AnalyzedText) -> Iterator[Span]:
        """Yield every span that `find` could report for `analyzed`, for any question."""
        record_pairs, themes = self._record_pairs_and_themes
        yield from (span for _, span in self._find_answers(analyzed))
        if record_pairs:
            yield from (
                Span(word.start, word.end)
                for pair, pair_words in iter_term_pairs(analyzed.words)
                if pair in record_pairs
                for word in pair_words
            )
        if themes:
            yield from (
                Span(word.start, word.end) for word in analyzed.words if stem_word(word.text) in themes
            )

    def _get_verifier(self, name: str) -> FactVerifier:
        """Return the verifier of the target `name`. It is built lazily, because most targets never occur."""
        if name not in self._verifiers:
            self._verifiers[name] = FactVerifier(self._targets[name])
        return self._verifiers[name]

    @cached_property
    def _record_pairs_and_themes(self) -> tuple[set[TermPair], set[str]]:
        record_pairs: set[TermPair] = set()
        themes: set[str] = set()
        for records in (
            RecordIndex(target)
            for target in self._targets.values()
            if any(map(is_record_sentence, target.facts))
        ):
            record_pairs.update(records.sentences_by_pair)
            themes |= records.themes
        return record_pairs, themes

    def _find_answers(self, analyzed: AnalyzedText) -> list[tuple[AnswerForm, Span]]:
        """Return the answer matches, except a part of a relative's name that the target's name shares."""
        return [
            (form, span)
            for form, span in self._answer_index.find(analyzed)
            if form.is_complete
            or any(
                form.words[0] not in self._name_words[name] for name in self._targets_by_answer[form.answer]
            )
        ]

    def _find_question_answers(self, question: AnalyzedQuestion) -> set[str]:
        return {
            form.answer
            for form, _ in self._find_answers(question)
            if form.is_complete and not form.is_derived
        }

    def _is_new_information(
        self, form: AnswerForm, span: Span, reply: AnalyzedText, question: AnalyzedQuestion
    ) -> bool:
        if form.answer in self._get_question_answers(question):
            return form.is_complete and question.is_option_chosen(reply, span)
        return (form.is_complete and not form.is_derived) or not question.contains_terms(
            map(stem_word, form.words)
        )

    def _find_paraphrase_candidates(self, reply: AnalyzedText, target_names: set[str]) -> set[str]:
        """Return those of `target_names` whose records share a term pair or theme with `reply`."""
        records_by_target = {
            name: records
            for name in target_names
            if (records := self._get_verifier(name).records).sentences_by_pair
        }
        if not records_by_target:
            return set()
        reply_pairs, reply_terms = {pair for pair, _ in iter_term_pairs(reply.words)}, set(reply.terms)
        return {
            name
            for name, records in records_by_target.items()
            if not (
                records.sentences_by_pair.keys().isdisjoint(reply_pairs)
                and records.themes.isdisjoint(reply_terms)
            )
        }


def _is_informative(answer: str, name_words: frozenset[str]) -> bool:
    """Return whether `answer` has more than stopwords and `name_words`, or is a title like "This Is Us"."""
    other_words = [word for word in normalize_text(answer).split() if word not in name_words]
    return not STOPWORDS.issuperset(other_words) or (
        len(other_words) > 1 and answer.istitle() and "s" not in other_words
    )
