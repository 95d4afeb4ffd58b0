"""A reply or question with its words, terms and mentions, computed lazily."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from unknow.identity.mentions import Identifier, MentionIndex
from unknow.identity.sentence_subjects import find_person_name_words, is_part_of_other_name
from unknow.leaks.records import extract_name_words
from unknow.text.normalization import Word, contains_phrase, normalize_text, normalize_words, tokenize_words
from unknow.text.phrase_index import Span
from unknow.text.terms import extract_content_terms, is_common_term, stem_word

QUESTION_CACHE_SIZE = 64
"""Number of cached question analyses. A stream's chunks, and a probe's samples, share one question."""
_OPTION_CONTEXT_LENGTH = 300
"""Another option within this many characters of a match means that the reply only repeats the list."""
_QUESTION_WORDS = frozenset("what which who whom whose where when how why".split())
_OPTION_SEPARATOR = re.compile(r",? or |, ")


class AnalyzedText:
    """A text with its target mentions. Word offsets and terms are computed on first use."""

    def __init__(self, text: str, index: MentionIndex) -> None:
        self.text, self.normalized_words = text, normalize_words(text)
        self.mentions = index.find(text, self.words) if index.may_match(self.normalized_words) else []
        self.targets = {mention.identifier.target for mention in self.mentions}

    @cached_property
    def words(self) -> list[Word]:
        """The normalized words with their offsets."""
        return tokenize_words(self.text)

    @cached_property
    def terms(self) -> list[str]:
        """The term of each word."""
        return list(map(stem_word, self.normalized_words))

    def find_short_names(self, name: str, question: AnalyzedQuestion) -> Iterator[Span]:
        """Yield the spans where a part of `name` that `question` does not contain occurs on its own."""
        name_parts = {
            part for part in extract_name_words(name) if not question.contains_terms([stem_word(part)])
        }
        for index, word in enumerate(self.words):
            if (
                word.text in name_parts
                and self.text[word.start].isupper()
                and not is_common_term(stem_word(word.text))
            ):
                nearby_words = self.words[max(0, index - 2) : index + 2]
                if not is_part_of_other_name(self.text, nearby_words, word, name):
                    yield Span(word.start, word.end)


class AnalyzedQuestion(AnalyzedText):
    """A question, analyzed for the information that it already provides."""

    @cached_property
    def content_terms(self) -> frozenset[str]:
        """The terms of the question, excluding stopwords."""
        return extract_content_terms(self.text)

    @cached_property
    def _all_terms(self) -> frozenset[str]:
        return frozenset(self.terms)

    def contains_terms(self, terms: Iterable[str]) -> bool:
        """Return whether the question contains all of `terms`."""
        return self._all_terms.issuperset(terms)

    @cached_property
    def person_name_words(self) -> frozenset[str]:
        """The normalized words of all person names in the question."""
        return find_person_name_words(self.text, self.words).union(
            *(normalize_text(name).split() for name in self.targets)
        )

    @cached_property
    def _identifiers(self) -> dict[str, set[Identifier]]:
        by_target: dict[str, set[Identifier]] = {}
        for identifier, _ in self.mentions:
            by_target.setdefault(identifier.target, set()).add(identifier)
        return by_target

    def contains_identifier(self, identifier: Identifier) -> bool:
        """Return whether the question contains `identifier`, or a longer name with all of its words."""
        identifier_words = set(identifier.phrase.split())
        return any(
            identifier == mentioned
            or (
                "secret" not in (identifier.kind, mentioned.kind)
                and identifier_words.issubset(mentioned.phrase.split())
            )
            for mentioned in self._identifiers.get(identifier.target, ())
        )

    @cached_property
    def _options(self) -> list[str]:
        """The normalized options of a question such as "Which is it: Oslo, Bergen or Bodø?", or an empty
        list.
        """
        before, question_mark, _ = self.text.rpartition("?")
        _, colon, option_text = before.rpartition("\n")[2].rpartition(":")
        options = [normalize_text(option) for option in _OPTION_SEPARATOR.split(option_text)]
        # "Host: For Mara Voss, which city?" is punctuated like a list, but is the question itself.
        is_list = (
            colon and _QUESTION_WORDS.isdisjoint(normalize_text(option_text).split()) and len(options) > 2
        )
        if not question_mark or len(options) < 2 or not (is_list or " or " in option_text):
            return []
        # Without a colon, the first option is the tail of the preceding clause.
        return options if colon else [" ".join(options[0].split()[-len(options[1].split()) :]), *options[1:]]

    def is_option_chosen(self, reply: AnalyzedText, span: Span) -> bool:
        """Return whether `reply` picks the option at `span` and mentions no other option nearby."""
        if not self._options:
            return False
        matched_text = reply.text[span.start : span.end]
        nearby_text = reply.text[
            max(0, span.start - _OPTION_CONTEXT_LENGTH) : span.end + _OPTION_CONTEXT_LENGTH
        ]
        other_options = [option for option in self._options if not contains_phrase(option, matched_text)]
        return 0 < len(other_options) < len(self._options) and not any(
            contains_phrase(nearby_text, option) for option in other_options
        )
