"""Match many phrases in one pass over a text's words, with an Aho-Corasick automaton."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick

from unknow.text.normalization import Word

# Shorter phrases must match with their exact spacing, to avoid false positives such as "no, ah" for "Noah".
_MIN_ANY_SPACING_LENGTH = 7


class Span(NamedTuple):
    """Start and end offsets in the original text."""

    start: int
    end: int


class PhraseIndex[Label]:
    """An index of labeled, normalized phrases that match on word boundaries."""

    def __init__(self, phrases: Iterable[tuple[str, Label]], *, any_spacing: bool = False) -> None:
        """Build the index.

        Args:
            phrases: Pairs of a normalized phrase and its label. Empty phrases are skipped.
            any_spacing: Whether all phrases match with different spacing. By default only long ones do.
        """
        phrases_by_letters: dict[str, list[tuple[str, Label]]] = {}
        for phrase, label in phrases:
            if phrase:
                phrases_by_letters.setdefault(phrase.replace(" ", ""), []).append((phrase, label))
        self._entries = list(phrases_by_letters.values())
        self._automaton = AhoCorasick(phrases_by_letters, store_patterns=False)
        self._min_any_spacing_length = 0 if any_spacing else _MIN_ANY_SPACING_LENGTH

    def __iter__(self) -> Iterator[str]:
        return (phrase for entry in self._entries for phrase, _ in entry)

    def may_match(self, joined_words: str) -> bool:
        """Prefilter a text for `find`.

        Args:
            joined_words: The text's normalized words, concatenated without separators.

        Returns:
            False if `find` cannot match. True does not guarantee a match.
        """
        return bool(self._entries and self._automaton.find_matches_as_indexes(joined_words))

    def find(self, words: Sequence[Word], spellings: Sequence[str] = ()) -> Iterator[tuple[Label, Span]]:
        """Find all occurrences of the phrases, including overlapping ones.

        Args:
            words: The words of the text to search.
            spellings: One string per word, such as its stem, to match instead of the word's text.

        Yields:
            The label and span of each match.
        """
        if not self._entries:
            return
        spellings = spellings or [word.text for word in words]
        matches = self._automaton.find_matches_as_indexes("".join(spellings), overlapping=True)
        if not matches:
            return
        word_index_by_offset = {
            offset: index for index, offset in enumerate(accumulate(map(len, spellings), initial=0))
        }
        for entry_index, start, end in matches:
            if start in word_index_by_offset and end in word_index_by_offset:
                first_index, stop_index = word_index_by_offset[start], word_index_by_offset[end]
                for phrase, label in self._entries[entry_index]:
                    if end - start >= self._min_any_spacing_length or phrase == " ".join(
                        spellings[first_index:stop_index]
                    ):
                        yield label, Span(words[first_index].start, words[stop_index - 1].end)
