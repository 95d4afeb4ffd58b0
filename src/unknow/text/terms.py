"""Map words to terms: one canonical form for a word's inflections, or a number's or month's spellings."""

import re
import threading
from collections.abc import Iterable
from functools import lru_cache

from Stemmer import Stemmer

from unknow.text import vocabulary
from unknow.text.normalization import STOPWORDS, normalize_text

_STEMMER, _STEMMER_LOCK = Stemmer("english", 0), threading.Lock()
_NUMBER = re.compile(r"0?(\d\d?)|(\d+)(?:st|nd|rd|th|er)")
_SHORT_OR_YEAR = re.compile(r"[a-z]|\d{1,3}|(?:1\d|20)\d\ds?")
_CANONICAL_SPELLINGS = {word: row[0] for row in vocabulary.SPELLING_VARIANTS for word in row}
MONTH_TERMS = tuple(row[0] for row in vocabulary.MONTHS)


@lru_cache(maxsize=1 << 16)
def stem_word(word: str) -> str:
    """Map a word to its term.

    Args:
        word: One normalized word.

    Returns:
        Its canonical spelling, as "october" for "oct" and "3" for "third", or else its English stem.
    """
    if word in _CANONICAL_SPELLINGS:
        return _CANONICAL_SPELLINGS[word]
    if number := _NUMBER.fullmatch(word):
        return number[1] or number[2]
    with _STEMMER_LOCK:
        return str(_STEMMER.stemWord(word))


def extract_content_terms(text: str) -> frozenset[str]:
    """Extract the terms that carry the meaning of a text.

    Args:
        text: Text that need not be normalized.

    Returns:
        The terms of all words except stopwords.
    """
    return frozenset(stem_word(word) for word in normalize_text(text).split() if word not in STOPWORDS)


def _build_term_set(words: Iterable[str]) -> frozenset[str]:
    return frozenset(map(stem_word, words))


COMMON_TERMS = _build_term_set([*vocabulary.COMMON_WORDS, *STOPWORDS])
COMMON_PLACE_TERMS = _build_term_set(vocabulary.COMMON_PLACES)


def is_number_or_month(term: str) -> bool:
    """Return whether `term` starts with a digit or is a month name.

    Args:
        term: A non-empty normalized term.
    """
    return term[0].isdigit() or term in MONTH_TERMS


@lru_cache(maxsize=1 << 16)
def is_common_term(term: str) -> bool:
    """Return whether `term` often occurs by chance.

    Args:
        term: A normalized term.

    Returns:
        True for a common word or place name, a month, a year, a letter or a small number.
    """
    return (
        term in COMMON_TERMS
        or term in COMMON_PLACE_TERMS
        or term in MONTH_TERMS
        or bool(_SHORT_OR_YEAR.fullmatch(term))
    )
