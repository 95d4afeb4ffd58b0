"""Normalize text to case-folded, accent-free words that keep their source offsets."""

import codecs
import re
import unicodedata
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

STOPWORDS: frozenset[str] = frozenset(
    """
    a about above after again against all also am an and any are as at be because been before being below
    between both but by can cannot cant could couldnt d did didnt do does doesnt doing dont down during each
    either few for from further had has have having he her here hers herself him himself his how however i if
    in into is isnt it its itself just ll m may me might more most must my myself neither no nor not now of
    off on once only or other our ours out over own re s same shall she should since so some such t than that
    the their theirs them themselves then there these they this those though through to too under until up
    upon us ve very was wasnt we were what when where whether which while who whom whose why will with within
    without wont would yes yet you your yours
    """.split()
)
ABBREVIATIONS: frozenset[str] = frozenset("mr mrs ms dr prof st jr sr mt vs".split())


class Word(NamedTuple):
    """A normalized word with its offsets in the original text."""

    text: str
    start: int
    end: int


# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces, so each character is a word. So is each Korean
# syllable, because particles attach to a name.
_UNSPACED_SCRIPTS = (
    "\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
_TRAILING_MARKS = "\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u1160-\u11ff\u3099\u309a"
# "n't" stays attached to its verb. Otherwise "don't" would match the name Don.
_NEGATION = r"(?:(?<=n)'t\b)?"
_ASCII_WORD = re.compile(rf"[a-z0-9]+{_NEGATION}", re.ASCII)
_WORD = re.compile(rf"[{_UNSPACED_SCRIPTS}][{_TRAILING_MARKS}]*|[^ '{_UNSPACED_SCRIPTS}]+{_NEGATION}")
_ERROR_HANDLER_NAME = "unknow.fold"
_ASCII_TRANSLATION = re.sub(rb"[^a-z0-9'\x80-\xff]", b" ", bytes(range(256)).lower())

# Accents, Hebrew and Arabic vowel points, variation selectors and fillers. Other marks, such as the vowel
# signs of Devanagari, are part of the spelling.
_IGNORED_MARKS = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\u115f\u1160\u1ab0-\u1aff"
    "\u1dc0-\u1dff\u20d0-\u20ff\ufe00-\ufe0f\ufe20-\ufe2f\U000e0100-\U000e01ef]"
)
APOSTROPHES = "'\u2018\u2019\u02bb\u02bc\u00b4"
_TRADE_MARKS = "\u2122\u2120"
_LETTER_REPLACEMENTS = {
    "ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ŧ": "t", "\u0131": "i",
    "æ": "ae", "œ": "oe", "þ": "th",
}  # fmt: skip


def tokenize_words(text: str) -> list[Word]:
    """Split `text` into normalized words.

    Args:
        text: Text in any script and Unicode normalization form.

    Returns:
        The words in order, each with its offsets in `text`.
    """
    if text.isascii():
        matches = _ASCII_WORD.finditer(_lower_ascii(text))
        # Bypass the NamedTuple constructor, which would dominate the run time.
        return [
            tuple.__new__(Word, (match[0].replace("'", ""), match.start(), match.end())) for match in matches
        ]
    normalized_characters = list(map(_normalize_character, text))
    character_ends = list(accumulate(map(len, normalized_characters)))
    words = []
    for match in _WORD.finditer("".join(normalized_characters)):
        start, end = match.span()
        # The first bound applies when a word ends inside an expanded character. The second includes trailing
        # accents.
        original_end = max(bisect_right(character_ends, end - 1) + 1, bisect_right(character_ends, end))
        words.append(Word(match[0].replace("'", ""), bisect_right(character_ends, start), original_end))
    return words


def normalize_words(text: str) -> list[str]:
    """Split `text` into normalized words, several times faster than `tokenize_words`.

    Args:
        text: Text in any script and Unicode normalization form.

    Returns:
        The same words as `tokenize_words`, without offsets.
    """
    spaced = text.encode("ascii", _ERROR_HANDLER_NAME).translate(_ASCII_TRANSLATION).decode()
    if not spaced.isascii():
        return [word.replace("'", "") for word in _WORD.findall(spaced)]
    return f"{spaced} ".replace("n't ", "nt ").replace("n't'", "nt ").replace("'", " ").split()


def normalize_text(text: str) -> str:
    """Normalize `text` for comparison.

    Args:
        text: Text in any script and Unicode normalization form.

    Returns:
        Case-folded words without accents or punctuation, joined by single spaces, or "" if there are none.
    """
    return " ".join(normalize_words(text))


def contains_phrase(text: str, phrase: str) -> bool:
    """Test whether a phrase occurs in a text on word boundaries, after normalizing both.

    Args:
        text: The text to search.
        phrase: The phrase to find.

    Returns:
        Whether it occurs. A phrase with no words never does.
    """
    normalized = normalize_text(phrase)
    return bool(normalized) and f" {normalized} " in f" {normalize_text(text)} "


def _lower_ascii(text: str) -> str:
    return text.lower().replace("_", " ")


def _normalize_non_ascii_run(error: UnicodeError) -> tuple[bytes, int]:
    """Normalize the characters that `error` covers. As a codec error handler, it never runs on ASCII."""
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_normalize_character, error.object[error.start : error.end])).encode(), error.end


codecs.register_error(_ERROR_HANDLER_NAME, _normalize_non_ascii_run)


@lru_cache(maxsize=1 << 16)
def _normalize_character(character: str) -> str:
    if character in APOSTROPHES:
        return "'"
    if character in _TRADE_MARKS:
        return " "
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    normalized = "".join(map(_normalize_decomposed_character, decomposed))
    # Footnote marks and fractions are not part of the word before them.
    return f" {normalized} " if unicodedata.category(character) == "No" else normalized


def _normalize_decomposed_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf" or _IGNORED_MARKS.match(character):
        return ""
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if character in APOSTROPHES:
        return "'"
    return _LETTER_REPLACEMENTS.get(character, character) if category[0] in "LMN" else " "
