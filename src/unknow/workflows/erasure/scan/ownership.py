"""Heuristics that detect when a record linked to a target belongs to another person."""

import re
import unicodedata
from collections.abc import Collection

from unknow.identity.ambiguity import is_dictionary_word, load_given_names
from unknow.stores.formats.chunks import Chunk
from unknow.stores.passages import get_row_name
from unknow.text.entity_spans import PROPER_NOUN_PATTERN
from unknow.text.names import NameForms, find_subject_in_fields, is_person_name
from unknow.text.normalization import normalize_text

_LEADING_NAME = re.compile(rf"[\W\d]*+({PROPER_NOUN_PATTERN})(?:[,:]? +[a-z\d(]|: )")
_STOPWORD_NAME = re.compile(r"\b(?:May|Will)\b")
_PREVIOUS_NAME_WORD = re.compile(r"\b([^\W\da-z_]\w+) $")
_MAX_WORD_LENGTH = 40
_TITLES = frozenset("Mr Mrs Ms Miss Mx Dr Prof Dear Hi Hello Today Yesterday Later Then".split())
_NON_PERSON_SUFFIX = re.compile(r"(?:day|ics|ing|[Cc]linic|Hospital|Bank|Test|Inc|Ltd|LLC|GmbH)$")
_DATA_SUBJECT_TABLE = re.compile(
    r"(?:.*[_ -])?(?:customer|client|patient|buyer|guest|member|"
    r"student|subscriber|tenant|user|person|people)s?",
    re.IGNORECASE,
)
_NAME_COLUMN = re.compile(
    r"(?:(?:full|display|customer|client|patient|employee|person|member|student|requester|contact|caller|guest"
    r"|user|buyer|tenant|recipient|sender|owner)[ _]?)(?:name)?|name"
    r"|姓名|氏名|名前|名字|客户|客戶|顧客名?|이름|성명|고객명|(?:ال)?اسم|نام|שם|नाम|ชื่อ"
)
_MAX_NAME_WORDS = 5


def _is_person_name(name: str) -> bool:
    return is_person_name(_STOPWORD_NAME.sub("Name", name)) and not _NON_PERSON_SUFFIX.search(name)


def _is_data_subject_row(row: Chunk) -> bool:
    return bool(_DATA_SUBJECT_TABLE.fullmatch(row.table))


def get_person_name(row: Chunk) -> str:
    """Return the full name of the person whom `row` is about, or ""."""
    name = find_subject_in_fields(row.fields) or get_row_name(row.fields)
    return name if _is_person_name(name) else ""


def get_leading_name(text: str) -> str:
    """Return the full name of a person that `text` starts with, or ""."""
    match = _LEADING_NAME.match(text)
    name = match[1] if match else ""
    return name if _is_person_name(name) else ""


def has_short_name(text: str, name_forms: NameForms) -> bool:
    """Return whether text has the first name or surname in name_forms, and not as part of another name."""
    for start, _ in name_forms.find_mentions(text, include_short_forms=True):
        previous = _PREVIOUS_NAME_WORD.search(text, max(0, start - _MAX_WORD_LENGTH), start)
        if not previous or not is_person_name(f"{previous[1]} Name") or previous[1] in _TITLES:
            return True
    return False


def is_target_name(name: str, name_forms: NameForms) -> bool:
    """Return whether name contains the first and last word of a full name in name_forms, in any order."""
    name_words = set(normalize_text(name).split())
    return any(
        {*parts[:1], *parts[-1:]} <= name_words
        for parts in map(str.split, map(normalize_text, name_forms.full))
    )


def _is_uncapitalized_name(value: str) -> bool:
    """Return whether `value` may be a name in a script without letter case, or in lower case."""
    words = value.split()
    categories = {unicodedata.category(character) for character in value}
    if not 0 < len(words) <= _MAX_NAME_WORDS or "Nd" in categories or "@" in value:
        return False
    if "Lo" in categories:
        return True
    is_lowercase_name = value.islower() and len(words) > 1 and words[0] in load_given_names()
    return is_lowercase_name and not is_dictionary_word(words[0])


def _has_other_uncapitalized_name(row: Chunk, name_forms: NameForms) -> bool:
    """Return whether a name column of `row` has an uncapitalized name, and none has the target's."""
    names = [get_row_name(row.fields), *(value for key, value in row.fields if _NAME_COLUMN.fullmatch(key))]
    # Scripts without letter case often have optional spaces between the parts of a name.
    target_letters = {normalize_text(name).replace(" ", "") for name in name_forms.full}
    return any(map(_is_uncapitalized_name, names)) and not any(
        is_target_name(name, name_forms) or normalize_text(name).replace(" ", "") in target_letters
        for name in (*names, *(" ".join(reversed(name.split())) for name in names))
    )


def has_other_owner(
    chunk: Chunk, name_forms: NameForms, linked_chunks: Collection[Chunk], *, is_match: bool
) -> bool:
    """Return whether a chunk that is linked to a target may be another person's record.

    Args:
        chunk: A paragraph or row.
        name_forms: The target's names.
        linked_chunks: All chunks that are linked to the target.
        is_match: Whether chunk itself contains an identifier of the target.

    Returns:
        True if it names another person as its subject, or if its references do not make it the target's.
    """
    if is_match and chunk.fields and _has_other_uncapitalized_name(chunk, name_forms):
        return True
    name = row_owner = get_person_name(chunk) if chunk.fields else ""
    if not row_owner and not is_match:
        is_listed_name = chunk.continues_previous and _is_person_name(chunk.prose)
        name = chunk.prose if is_listed_name else get_leading_name(chunk.prose)
    if name:
        return not is_target_name(name, name_forms) and (
            bool(row_owner) or not _has_anaphoric_reference(chunk, name_forms)
        )
    linked_parents = [parent for parent in chunk.referenced_chunks if parent in linked_chunks]
    if not linked_parents or is_match:
        return False
    if all(parent in chunk.handler_chunks for parent in linked_parents):
        return True
    unlinked_parents = [
        parent
        for parent in chunk.referenced_chunks
        if parent not in linked_chunks and parent not in chunk.handler_chunks
    ]
    if any(map(_is_data_subject_row, unlinked_parents)):
        return True
    # An order belongs to its customer, even if it also references a salesperson or a product.
    if any(map(_is_data_subject_row, linked_parents)):
        return False
    return _is_data_subject_row(chunk) or (
        any(map(get_person_name, linked_parents)) and any(map(get_person_name, unlinked_parents))
    )


def _has_anaphoric_reference(chunk: Chunk, name_forms: NameForms) -> bool:
    """Return whether chunk has a pronoun in its first clause, or a short form of the target's name."""
    first_clause = re.split(r"[.;]", chunk.prose, maxsplit=1)[0]
    return bool(
        re.search(r"\b(?:her|him|his|she|he)\b", first_clause) or has_short_name(chunk.prose, name_forms)
    )
