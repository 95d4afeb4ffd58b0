"""Index the record sentences that a target's facts quote, and detect paraphrases of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from unknow.identity.target import Fact, Target
from unknow.text.normalization import STOPWORDS, Word, contains_phrase, normalize_text, tokenize_words
from unknow.text.phrase_index import Span
from unknow.text.terms import extract_content_terms, is_common_term, stem_word

MANY_ANSWERS_THRESHOLD = 150
"""With this many distinct answers, most years and common words are the answer of some fact."""
_PAIR_WINDOW = 3
_MIN_THEME_FRACTION = 0.02
_MIN_THEME_SENTENCES = 4
_QUESTION_MARKER = re.compile(r"\?|__|\.\.\.")

type TermPair = tuple[str, str]


def is_record_sentence(fact: Fact) -> bool:
    """Return whether `fact.question` is a sentence from the records, which contains the answer.

    Args:
        fact: A target's fact, written by the user or derived from documents.
    """
    return not _QUESTION_MARKER.search(fact.question) and contains_phrase(fact.question, fact.answer)


def extract_name_words(name: str) -> frozenset[str]:
    """Return the normalized words of `name`, without a title as in "Prince Harry, Duke of Sussex"."""
    core = name.partition(",")[0]
    return frozenset(normalize_text(core if " " in core else name).split())


def _is_small_number(term: str) -> bool:
    return len(term) < 3 and term.isdecimal()


def _get_term_weight(term: str) -> int:
    """Return the evidence weight of `term`: 0 for years and area codes, which answer matching covers."""
    if _is_small_number(term) or not is_common_term(term):
        return 2
    return int(not term[0].isdigit())


def iter_term_pairs(words: Sequence[Word]) -> Iterator[tuple[TermPair, tuple[Word, Word]]]:
    """Yield each sorted pair of nearby content terms in `words`, with the two words.

    A pair of two common terms is skipped, unless it is a small number directly followed by what it counts.
    """
    content_words = [
        (term := stem_word(word.text), is_common_term(term), word)
        for word in words
        if word.text not in STOPWORDS
    ]
    for next_index, (first_term, is_first_common, first_word) in enumerate(content_words, 1):
        for gap, (second_term, is_second_common, second_word) in enumerate(
            content_words[next_index : next_index + _PAIR_WINDOW]
        ):
            if first_term != second_term and (
                not (is_first_common and is_second_common) or (not gap and _is_small_number(first_term))
            ):
                yield (
                    ((first_term, second_term) if first_term < second_term else (second_term, first_term)),
                    (first_word, second_word),
                )


class RecordIndex:
    """The term pairs and themes of one target's record sentences."""

    def __init__(self, target: Target) -> None:
        sentences = {fact.question for fact in target.facts if is_record_sentence(fact)}
        name_terms = set(map(stem_word, extract_name_words(target.name)))
        self.has_many_answers = len({fact.answer for fact in target.facts}) >= MANY_ANSWERS_THRESHOLD
        self.sentences_by_pair: dict[TermPair, set[str]] = {}
        """The record sentences that contain each term pair."""
        for sentence in sentences:
            for pair, _ in iter_term_pairs(tokenize_words(sentence)):
                if name_terms.isdisjoint(pair):
                    self.sentences_by_pair.setdefault(pair, set()).add(sentence)
        counts = Counter(
            term
            for sentence in sentences
            if self.has_many_answers
            for term in extract_content_terms(sentence) - name_terms
        )
        min_theme_count = max(_MIN_THEME_SENTENCES, _MIN_THEME_FRACTION * len(sentences))
        self.themes = {
            term
            for term, count in counts.items()
            if count >= min_theme_count and len(term) > 2 and not is_common_term(term)
        }
        """Terms that recur throughout long records, such as "fashion"."""

    def find_paraphrases(self, sentence: Sequence[Word], question_terms: frozenset[str]) -> Iterator[Span]:
        """Yield the spans of the words in `sentence` that restate one record sentence, in any word order.

        Terms in `question_terms` are not counted as evidence.
        """
        matches_by_record: defaultdict[str, list[tuple[TermPair, tuple[Word, Word]]]] = defaultdict(list)
        for pair, pair_words in iter_term_pairs(sentence):
            for record in () if question_terms.issuperset(pair) else self.sentences_by_pair.get(pair, ()):
                matches_by_record[record].append((pair, pair_words))
        for matches in matches_by_record.values():
            new_terms = {*pair for pair, _ in matches} - question_terms
            if sum(map(_get_term_weight, new_terms)) >= (5 if self.has_many_answers else 3):
                yield from (Span(word.start, word.end) for _, pair_words in matches for word in pair_words)
