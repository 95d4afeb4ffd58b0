"""Find the people other than the targets that a text names."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unknow.identity.ambiguity import GIVEN_NAMES, is_dictionary_word, is_predicate, load_given_names
from unknow.identity.name_context import expects_non_person, has_thing_affix, is_thing_position
from unknow.identity.sentence_subjects import TITLES
from unknow.stores.passages import split_sentences
from unknow.text import vocabulary
from unknow.text.entity_spans import PROPER_NOUN_PATTERN, is_sentence_opener
from unknow.text.names import NameForms, is_person_name
from unknow.text.normalization import normalize_text
from unknow.text.terms import COMMON_PLACE_TERMS, COMMON_TERMS, stem_word

_PROPER_NOUN = re.compile(PROPER_NOUN_PATTERN)
_NON_PERSON_PREFIX = re.compile(r"(?:\b(?:in|at|the|an?|near)|\d,?) $", re.IGNORECASE)
_NON_PERSON_SUFFIX = re.compile(
    r"\w*(?:day|ics)|\w{5,}ed|airport|avenue|bank|clinic|college|company|corp|gmbh|group|hospital|hotel|inc|institute"
    r"|labs|llc|ltd|road|school|square|station|street|test|university"
)
_CLAUSE_START = re.compile(
    r"(?:^\W*|[,;:|(&/\n–—-]\s*|\b(?:and|but|while|whereas|that|because|unlike)\s)(?:(?:Mrs?|Ms|Dr)\.? )?$"
)
_BACK_REFERENCE = re.compile(
    r"\b(?:is|was) (?:her|his)\b|\b(?:her|him)(?=\W*$| (?:a|an|the|in|on|at|to|so|about|for)\b)"
)
_FOLLOWING_WORDS = re.compile(r" ([a-z]+)(?: (\w+))?")
_PERSON_VERBS = frozenset(vocabulary.PERSON_VERBS)
_PREFIX_LENGTH = 20
_CONTEXT_LENGTH = 80
_LOWERCASE_SUBJECT = re.compile(r"(?:^|[,;] |\b(?:and|but) )(?=(([a-z]+)(?: [a-z]+)?) ([a-z]+)\b)")
_OWN_DATA = re.compile(r"['’]s |:|,? (?:who|whose) | \(?\d")
_POSSESSED_OBJECT = re.compile(r" \w+ (?:her|his) (?:parcel|package|order|card|payment|claim|refund|letter)")


class PersonName(NamedTuple):
    """A person's name and its start offset in the text."""

    text: str
    start: int


def find_person_names(text: str) -> Iterator[PersonName]:
    """Yield each capitalized phrase of `text` that may be a person's name."""
    for match in _PROPER_NOUN.finditer(text):
        if _NON_PERSON_PREFIX.search(text, max(0, match.start() - _PREFIX_LENGTH), match.start()):
            continue
        parts = match[0].split()
        # Skip a capitalized sentence opener, as in "Ask Jon Berg".
        while parts and (
            is_sentence_opener(parts[0])
            or (len(parts) > 2 and stem_word(normalize_text(parts[0])) in COMMON_TERMS)
        ):
            del parts[0]
        name = " ".join(parts)
        if (name_words := normalize_text(name).split()) and _is_person(name, name_words, text, match.end()):
            yield PersonName(name, match.end() - len(name))


def find_other_people(text: str, targets: Sequence[NameForms]) -> list[PersonName]:
    """Find the people other than the targets that a text names.

    Args:
        text: The text to search.
        targets: The name forms of the targets.

    Returns:
        The names that are neither a target's name nor a part of one, in text order. A phrase is omitted if
        there is evidence that it denotes a thing, and none that it denotes a person.
    """
    return [
        name
        for name in find_person_names(text)
        if not _is_target(name.text, targets) and not _denotes_thing(text, name)
    ]


def has_other_subject(text: str, targets: Sequence[NameForms]) -> bool:
    """Return whether `text` states something about a person who is not among `targets`.

    A person who is only the object of a statement about a target, as in "Mara Voss rang Jon Berg", does not
    count.

    Args:
        text: The text to check, sentence by sentence.
        targets: The name forms of each target.
    """
    for sentence in (part for line in text.splitlines() for part in split_sentences(line)):
        if _has_lowercase_subject(sentence, targets):
            return True
        if not (others := find_other_people(sentence, targets)):
            continue
        if any(name_forms.find_mentions(sentence, include_short_forms=True) for name_forms in targets):
            if any(_is_subject(sentence, name) for name in others):
                return True
        elif not _BACK_REFERENCE.search(sentence) and not re.match(r"(?:She|He|Her|His)\b", sentence):
            return True
    return False


def _has_lowercase_subject(sentence: str, targets: Sequence[NameForms]) -> bool:
    """Return whether a clause starts with another person's name in lower case, as in "jon berg owes 90"."""
    return any(
        given_name in load_given_names()
        and not is_dictionary_word(given_name)
        and (verb in _PERSON_VERBS or verb in ("is", "has", "was"))
        and not _is_target(name, targets)
        for name, given_name, verb in _LOWERCASE_SUBJECT.findall(sentence)
    )


def _denotes_thing(text: str, name: PersonName) -> bool:
    """Return whether the words or the position of `name` indicate a place, an organization or a product."""
    end = name.start + len(name.text)
    before = text[max(0, name.start - _CONTEXT_LENGTH) : name.start].rpartition("\n")[2]
    after = text[end : end + _CONTEXT_LENGTH].partition("\n")[0]
    name_words = normalize_text(name.text).split()
    has_given_name = name_words[0] in load_given_names()
    if name_words[0] in TITLES or (has_given_name and len(name_words) > 1):
        return False
    following = _FOLLOWING_WORDS.match(after)
    has_predicate = bool(following and is_predicate(following[1], following[2] or ""))
    has_own_data = bool(_OWN_DATA.match(after))
    is_thing = is_thing_position(before, after) or (not has_given_name and expects_non_person(before))
    if is_thing and not has_predicate and not has_own_data:
        return True
    if has_thing_affix(" ".join(name_words)):
        # "San" and "Max" also occur in people's names, so one affix does not outweigh a predicate.
        if not has_own_data and not (following and following[1] in _PERSON_VERBS):
            return True
        return all(map(is_dictionary_word, name_words)) or bool(_POSSESSED_OBJECT.match(after))
    return False


def _is_person(name: str, name_words: list[str], text: str, end: int) -> bool:
    if _NON_PERSON_SUFFIX.fullmatch(name_words[-1]):
        return False
    if name_words[0] in GIVEN_NAMES or (name_words[0] in TITLES and len(name_words) > 1):
        return True
    if len(name_words) > 1 and name_words[0] in load_given_names() and not is_dictionary_word(name_words[0]):
        return True
    if (
        name.isupper()
        or all(stem_word(word) in COMMON_TERMS for word in name_words)
        or stem_word(name_words[-1]) in COMMON_PLACE_TERMS
    ):
        return False
    following = _FOLLOWING_WORDS.match(text, end)
    has_dictionary_word = any(map(is_dictionary_word, name_words))
    if len(name_words) == 1:
        return not has_dictionary_word and bool(following and following[1] in _PERSON_VERBS)
    # "Blue Kettle" is a product, unless the text says something of it as of a person.
    has_predicate = text.startswith((":", "'s", "’s"), end) or (
        following and is_predicate(following[1], following[2] or "")
    )
    return is_person_name(name) and bool(has_predicate or not has_dictionary_word)


def is_other_person_label(label: str, targets: Sequence[NameForms]) -> bool:
    """Return whether `label` may name a person who is not among `targets`.

    Args:
        label: A memory entry's subject or a row's name.
        targets: The name forms of each target.
    """
    return bool(find_other_people(label, targets)) or (
        is_person_name(label) and not _is_target(label, targets)
    )


def _is_target(name: str, targets: Sequence[NameForms]) -> bool:
    name_words = {word for word in normalize_text(name).split() if word not in TITLES}
    for name_forms in targets:
        target_words = {*normalize_text(form).split() for form in name_forms.full}
        if (
            name_forms.find_mentions(name, include_short_forms=False)
            or set(name_forms.first_and_last_words) <= name_words
            or name_words <= target_words
        ):
            return True
        # "Ask Mara" and "Dear Voss" are a common word and a part of the name.
        first_word, *rest = normalize_text(name).split()
        if rest and stem_word(first_word) in COMMON_TERMS and set(rest) <= target_words:
            return True
    return False


def _is_subject(sentence: str, name: PersonName) -> bool:
    after = sentence[name.start + len(name.text) :]
    is_described = re.match(r"['’]s |,? (?:who|whose|is|was|has) ", after)
    return bool(is_described or _CLAUSE_START.search(sentence[: name.start]))
