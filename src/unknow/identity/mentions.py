"""Find where a text identifies a target by name, alias or secret."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from unknow.identity.target import Target
from unknow.text.normalization import (
    ABBREVIATIONS,
    APOSTROPHES,
    STOPWORDS,
    Word,
    normalize_text,
    tokenize_words,
)
from unknow.text.phrase_index import PhraseIndex, Span
from unknow.text.terms import COMMON_TERMS, stem_word

_COUNTRY_CODE = re.compile(r"\s*\(?\+\d{1,3}\D+(?=\d)")
_MIN_PHONE_NUMBER_LENGTH = 7
_ENDS_WITH_WORD = re.compile(r"(\w+) $")
_STARTS_WITH_WORD = re.compile(r" (\w\w+)")
_MAX_GIVEN_NAME_LENGTH = 30
_SINGLE_LETTER = re.compile(r"(?<!\S)\S(?!\S)")
_NEXT_INITIAL = re.compile(r" ([^\W\d])\.")
_APOSTROPHE = re.compile(rf"[{APOSTROPHES}](?=\w)")
_SENTENCE_END = re.compile(r"(\w\w++)[.!?]++[\"'\u201d\u2019)]*+\s++(?=(\w+))")


class Identifier(NamedTuple):
    """A normalized name, alias or secret, with the name of its target."""

    target: str
    kind: Literal["name", "alias", "secret"]
    phrase: str


class Mention(NamedTuple):
    """An occurrence of an identifier in a text."""

    identifier: Identifier
    span: Span


class MentionIndex:
    """An index of the targets' names, aliases and secrets, with their spelling variants."""

    def __init__(self, targets: Sequence[Target]) -> None:
        names = [Identifier(target.name, "name", normalize_text(target.name)) for target in targets]
        names += [
            Identifier(target.name, "alias", normalize_text(alias))
            for target in targets
            for alias in target.aliases
        ]
        secrets = [
            (form, Identifier(target.name, "secret", normalize_text(secret)))
            for target in targets
            for secret in target.secrets
            for form in iter_secret_forms(secret)
        ]
        raw_names = [*(target.name for target in targets), *(*target.aliases for target in targets)]
        name_pairs = list(zip(raw_names, names, strict=True))
        shortened_pairs = [
            (short_name, name)
            for raw_name, name in name_pairs
            if (short_name := _remove_middle_initials(raw_name, name.phrase))
        ]
        self._names = PhraseIndex(
            [
                *((name.phrase, name) for name in names),
                *((normalize_text(short_name), name) for short_name, name in shortened_pairs),
            ]
        )
        self._full_names = PhraseIndex((name.phrase, name) for name in names if " " in name.phrase)
        names_without_apostrophes = [
            normalize_text(_APOSTROPHE.sub("", raw_name))
            for raw_name in raw_names
            if _APOSTROPHE.search(raw_name)
        ]
        self._names_without_initials = PhraseIndex(
            (_SINGLE_LETTER.sub("", phrase).strip(), None)
            for phrase in chain((name.phrase for name in names), names_without_apostrophes)
            if " " in phrase
        )
        self._inverted_names = PhraseIndex(
            (invert_name(form), name) for form, name in chain(name_pairs, shortened_pairs)
        )
        self._names_with_periods = {
            name.phrase for raw_name, name in name_pairs if _SENTENCE_END.search(raw_name)
        }
        self._text_secrets = PhraseIndex(entry for entry in secrets if not _has_digit(entry[0]))
        self._numeric_secrets = PhraseIndex(
            (entry for entry in secrets if _has_digit(entry[0])), any_spacing=True
        )

    def iter_phrases(self) -> Iterator[str]:
        """Iterate over every normalized phrase in the index."""
        return chain(self._names, self._inverted_names, self._text_secrets, self._numeric_secrets)

    def may_match(self, normalized_words: Sequence[str]) -> bool:
        """Prefilter a text for `find`. This rejects most texts.

        Args:
            normalized_words: The text's normalized words, in order.

        Returns:
            False if `find` cannot match. True does not guarantee a match.
        """
        joined_words = "".join(normalized_words)
        indexes = (self._names, self._inverted_names, self._text_secrets, self._numeric_secrets)
        if any(index.may_match(joined_words) for index in indexes):
            return True
        return self._names_without_initials.may_match(
            "".join([part for part in normalized_words if len(part) > 1])
        )

    def find(self, text: str, words: Sequence[Word]) -> list[Mention]:
        """Find every mention, including nested and repeated ones.

        Args:
            text: The text to search.
            words: The result of `tokenize_words(text)`.

        Returns:
            The mentions, in no particular order.
        """
        word_texts = [word.text for word in words]
        matches = [
            *index.find(words, word_texts)
            for index in (self._names, self._text_secrets, self._numeric_secrets)
        ]
        if "," in text:
            matches += [
                (name, span)
                for name, span in self._inverted_names.find(words, word_texts)
                if _is_inverted_name(text, span) and not _has_other_initial(text, span, name.phrase)
            ]
        without_initials = [word for word in words if len(word.text) > 1 or not _is_initial(text, word)]
        if len(without_initials) < len(words):
            matches += self._full_names.find(without_initials)
        return [
            Mention(identifier, span)
            for identifier, span in matches
            if identifier.kind == "secret"
            or identifier.phrase in self._names_with_periods
            or not _crosses_sentence_boundary(text, span)
        ]


def iter_normalized_names(name: str) -> Iterator[str]:
    """Iterate over the normalized forms of a name.

    Args:
        name: A name or alias, not normalized.

    Yields:
        The normalized name, then its form without middle initials if it has any.
    """
    yield (phrase := normalize_text(name))
    if short_name := _remove_middle_initials(name, phrase):
        yield normalize_text(short_name)


def _remove_middle_initials(name: str, phrase: str) -> str:
    """Return `name` without its middle initials, or "" if it has none. The "O" of "O'Brien" is kept."""
    parts = phrase.split()
    if (
        len(parts) < 3
        or len(parts[0]) == 1
        or not any(len(part) == 1 and part.islower() for part in parts[1:-1])
    ):
        return ""
    initials = [word for word in tokenize_words(name)[1:-1] if _is_single_letter(name, word)]
    for word in reversed(initials):
        name = name[: word.start] + name[word.end :].removeprefix(".")
    return name if initials else ""


def invert_name(name: str) -> str:
    """Move the last word of a name to the front, as in "Voss, Mara".

    Args:
        name: The name as written.

    Returns:
        The normalized result, or "" for a single word or if it would be ordinary prose, such as "King, the".
    """
    parts = [normalized for part in name.split() if (normalized := normalize_text(part))]
    if len(parts) < 2 or parts[0] in ("the", "a", "an") or all(part in STOPWORDS for part in parts):
        return ""
    return " ".join([parts[-1], *parts[:-1]])


def _is_inverted_name(text: str, span: Span) -> bool:
    if "," not in text[span.start : span.end]:
        return False
    before = _ENDS_WITH_WORD.search(text, max(0, span.start - _MAX_GIVEN_NAME_LENGTH), span.start)
    after = _STARTS_WITH_WORD.match(text, span.end)
    # "Jon Voss, Mara Berg" lists two other people.
    return not (before and after and before[1].istitle() and after[1].istitle())


def _has_other_initial(text: str, span: Span, phrase: str) -> bool:
    """Return whether a different middle initial follows `span`, as in "Lund, Ida B." for Ida K. Lund."""
    initials = _SINGLE_LETTER.findall(phrase.rpartition(" ")[0].partition(" ")[2])
    is_shortened = not set(initials) <= set(normalize_text(text[span.start : span.end]).split())
    following = _NEXT_INITIAL.match(text, span.end)
    return bool(is_shortened and following and normalize_text(following[1]) not in initials)


def _crosses_sentence_boundary(text: str, span: Span) -> bool:
    """Return whether `span` crosses a sentence boundary, as in "the will. Young people".

    An ambiguous case such as "Mara. Voss is her surname" is treated as one name.
    """
    for boundary in _SENTENCE_END.finditer(text, span.start, span.end):
        before, after = boundary.groups()
        if after[0].isupper() and normalize_text(before) not in ABBREVIATIONS:
            are_common_words = all(
                stem_word(normalize_text(word)) in COMMON_TERMS for word in (before, after)
            )
            if before.islower() or (are_common_words and _STARTS_WITH_WORD.match(text, span.end)):
                return True
    return False


def _is_single_letter(text: str, word: Word) -> bool:
    return len(word.text) == 1 and word.text.islower() and not _APOSTROPHE.match(text, word.end)


def _is_initial(text: str, word: Word) -> bool:
    if not _is_single_letter(text, word):
        return False
    # A bare lowercase letter, as in a search query, is an initial unless it is an English word.
    return word.text not in STOPWORDS or text[word.start].isupper() or text.startswith(".", word.end)


def iter_secret_forms(secret: str) -> Iterator[str]:
    """Generate the spellings by which a secret is matched.

    Args:
        secret: The secret as written.

    Yields:
        The normalized secret and, for an international phone number, its 00-prefixed and national forms.
    """
    yield normalize_text(secret)
    if country_code := _COUNTRY_CODE.match(secret):
        yield f"00{normalize_text(secret)}"
        national_number = normalize_text(secret[country_code.end() :]).replace(" ", "")
        if len(national_number) >= _MIN_PHONE_NUMBER_LENGTH:
            yield from (national_number, f"0{national_number}")


def _has_digit(phrase: str) -> bool:
    return any(map(str.isdigit, phrase))
