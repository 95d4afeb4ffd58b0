"""Split a text into sentences and infer the subject of each from capitalization and English pronouns."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from unknow.identity.mentions import Mention
from unknow.text.normalization import ABBREVIATIONS, STOPWORDS, Word, normalize_text
from unknow.text.phrase_index import Span


def _build_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


TITLES = _build_word_set("mr mrs ms miss dr prof professor sir")
_PRONOUNS = _build_word_set("he she they his her their")
_NON_PERSON_PREFIXES = _build_word_set("the a an in at")
_OBJECT_PREFIXES = _NON_PERSON_PREFIXES | _build_word_set("of to for from with by on about like unlike")
_PERSONAL_VERBS = _build_word_set("born lives lived works worked studied grew married died moved")
_NON_PERSON_NOUNS = _build_word_set(
    "university college school institute hospital bank labs inc ltd company street city award prize"
)
_OTHER_PERSON_WORDS = _build_word_set(
    "him them they their both together wife husband spouse partner mother father son daughter sister brother"
)

_SENTENCE_GAP = re.compile(r"[\n\u3002\uff01\uff1f]|[.!?][\"'\u201d\u2019)\]*]*\s")
_NAME_GAP = re.compile(r"[ \u00a0'\u2019-]|\. ?")
_LIST_ITEM = re.compile(r"\n[ \t]*(?:[-*\u2022|]|\d+[.)] |[^\n:.]{1,30}:)")


@dataclass(frozen=True)
class Person:
    """A person's name in a text: its span, its normalized words and the targets that it identifies."""

    span: Span
    words: frozenset[str]
    targets: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Sentence:
    """A sentence with its inferred subject."""

    words: Sequence[Word]
    targets: frozenset[str]
    """The names of the targets that the sentence mentions."""
    subject: Person | None
    inherits_subject: bool
    """Whether the subject is the previous sentence's, because this one starts with a pronoun or is a list
    item.
    """

    @property
    def refers_to_other_person(self) -> bool:
        """Whether the sentence refers to a person besides its subject, as in "Jon Berg met her in Oslo"."""
        word_texts = [word.text for word in self.words]
        return not _OTHER_PERSON_WORDS.isdisjoint(word_texts) or any(
            text == "her" and next_word in STOPWORDS for text, next_word in pairwise([*word_texts, "a"])
        )


def analyze_sentences(
    text: str, words: Sequence[Word], mentions: Sequence[Mention], person_name_words: frozenset[str]
) -> list[Sentence]:
    """Split `text` into sentences and infer the subject of each.

    Args:
        text: The text to analyze.
        words: The result of `tokenize_words(text)`.
        mentions: The target mentions in `text`.
        person_name_words: Normalized words that are a person's name even on their own.

    Returns:
        The sentences in order.
    """
    known_name_words = person_name_words | find_person_name_words(text, words)
    mentions = sorted(mentions, key=lambda mention: mention.span)
    mention_starts = [mention.span.start for mention in mentions]
    sentences: list[Sentence] = []
    previous_end = 0
    for sentence_words in _split_sentences(text, words, mentions):
        sentence_mentions = mentions[
            bisect_left(mention_starts, sentence_words[0].start) : bisect_left(
                mention_starts, sentence_words[-1].end
            )
        ]
        person = _find_first_person(text, sentence_words, sentence_mentions, known_name_words)
        pronoun = next((word for word in sentence_words if word.text in _PRONOUNS), None)
        if pronoun and (person is None or pronoun.start < person.span.start):
            person, inherits_subject = None, True
        else:
            line_start = text.rfind("\n", previous_end, sentence_words[0].start)
            inherits_subject = person is None and line_start >= 0 and bool(_LIST_ITEM.match(text, line_start))
        if inherits_subject and sentences:
            person = sentences[-1].subject
        mentioned_targets = frozenset(mention.identifier.target for mention in sentence_mentions)
        sentences.append(Sentence(sentence_words, mentioned_targets, person, inherits_subject))
        previous_end = sentence_words[-1].end
    return sentences


def find_person_name_words(text: str, words: Sequence[Word]) -> frozenset[str]:
    """Find the words of every phrase that looks like a person's full name.

    Args:
        text: The text to search.
        words: The result of `tokenize_words(text)`.

    Returns:
        The normalized words of those phrases.
    """
    return frozenset(
        word.text
        for run in _find_capitalized_runs(text, words)
        if len(run) > 1 and not _is_non_person(words, run, _NON_PERSON_PREFIXES)
        for word in words[run.start : run.stop]
    )


def is_part_of_other_name(text: str, words: Sequence[Word], word: Word, expected_name: str) -> bool:
    """Test whether a word belongs to a different name, as "John" in "John Cooper" does for John Smith.

    Args:
        text: The original text.
        words: Consecutive words of `text` that include `word`.
        word: The word to test.
        expected_name: The name that `word` is assumed to be part of.

    Returns:
        Whether an adjacent capitalized word is neither a title nor part of `expected_name`.
    """
    expected_words = TITLES.union(normalize_text(expected_name).split())
    word_index = words.index(word)
    run = next((run for run in _find_capitalized_runs(text, words) if word_index in run), range(0))
    # Skip the first word, which is capitalized in any sentence.
    return any(
        words[neighbor_index].text not in expected_words
        for neighbor_index in run
        if neighbor_index and abs(neighbor_index - word_index) == 1
    )


def _split_sentences(
    text: str, words: Sequence[Word], mentions: Sequence[Mention]
) -> Iterator[Sequence[Word]]:
    mention_offsets = {*range(span.start + 1, span.end) for _, span in mentions}
    start_index = 0
    for index, (word, next_word) in enumerate(pairwise(words), 1):
        gap = text[word.end : next_word.start]
        if gap == " " or not _SENTENCE_GAP.search(gap) or next_word.start in mention_offsets:
            continue
        is_list_number = index - start_index == 1 and word.text.isdigit() and len(word.text) < 3
        if gap != ". " or not (_is_abbreviation(text, word) or is_list_number):
            yield words[start_index:index]
            start_index = index
    if words:
        yield words[start_index:]


def _is_abbreviation(text: str, word: Word) -> bool:
    return word.text in ABBREVIATIONS or (len(word.text) == 1 and text[word.start].isupper())


def _find_first_person(
    text: str, words: Sequence[Word], mentions: Sequence[Mention], known_name_words: frozenset[str]
) -> Person | None:
    for run in _find_capitalized_runs(text, words):
        span = Span(words[run.start].start, words[run.stop - 1].end)
        if mentions and mentions[0].span.start < span.end:
            break
        if _is_subject(text, words, run, known_name_words):
            return Person(span, frozenset(word.text for word in words[run.start : run.stop]) - TITLES)
    if not mentions:
        return None
    span = mentions[0].span
    targets = frozenset(mention.identifier.target for mention in mentions if mention.span.start == span.start)
    return Person(
        span, frozenset(word.text for word in words if span.start <= word.start < span.end), targets
    )


def _is_subject(text: str, words: Sequence[Word], run: range, known_name_words: frozenset[str]) -> bool:
    if _is_non_person(words, run, _OBJECT_PREFIXES):
        return False
    if run.start and ":" in text[words[run.start - 1].end : words[run.start].start]:
        # The value of a field is the subject only if the field's label is "name".
        return words[run.start - 1].text == "name"
    predicate = (word.text for word in words[run.stop : run.stop + 2])
    verb = next((word for word in predicate if word not in ("was", "has")), "")
    is_followed_by_verb = verb in _PERSONAL_VERBS and text.startswith(" ", words[run.stop - 1].end)
    return len(run) > 1 or words[run.start].text in known_name_words or is_followed_by_verb


def _is_non_person(words: Sequence[Word], run: range, prefix_words: frozenset[str]) -> bool:
    if run.start and words[run.start - 1].text in prefix_words:
        return True
    return any(word.text in _NON_PERSON_NOUNS for word in words[run.start : run.stop])


def _find_capitalized_runs(text: str, words: Sequence[Word]) -> Iterator[range]:
    run = range(0)
    for index, word in enumerate(words):
        if not text[word.start].isupper():
            continue
        if word.text in STOPWORDS and not (len(word.text) == 1 and text.startswith(".", word.end)):
            continue
        if run and run.stop == index and _continues_name(text, words[index - 1], word):
            run = range(run.start, index + 1)
            continue
        if run:
            yield run
        run = range(index, index + 1)
    if run:
        yield run


def _continues_name(text: str, word: Word, next_word: Word) -> bool:
    gap = text[word.end : next_word.start]
    return bool(_NAME_GAP.fullmatch(gap)) and ("." not in gap or _is_abbreviation(text, word))
