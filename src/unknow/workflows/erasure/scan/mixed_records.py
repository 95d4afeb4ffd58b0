"""Detect the records that match a target but also contain another person's data."""

import re
from collections.abc import Sequence
from string import digits

from unknow.identity.matching import TargetMatch
from unknow.identity.other_contacts import has_other_contact
from unknow.identity.people import find_other_people, has_other_subject, is_other_person_label
from unknow.stores.formats.chunks import Chunk
from unknow.stores.passages import split_sentences
from unknow.text.names import NameForms, build_name_forms, find_subject_in_fields
from unknow.text.phrase_index import Span
from unknow.workflows.erasure.scan.ownership import get_person_name, is_target_name
from unknow.workflows.erasure.scan.roles import SUBJECT_KEY, is_role_key, split_fields_by_match

OTHER_PERSON_REASON = "it matches the target, but also contains another person's data"
PERSONAL_PRONOUN = re.compile(r"\b(?:she|her|hers|herself|he|him|his|himself)\b", re.IGNORECASE)
_ANAPHOR = re.compile(r"\b(?:they|them|their|both|also|too|same|it|this|that|so)\b", re.IGNORECASE)
_PARTY_COLUMN = re.compile(r"sender|from|recipient|to|author|buyer|owner|guest|user|who|about")
_NAME_LIST = re.compile(r"(?:(?:[^\W\d_a-z][\w'’.-]*+|and|&)(?:[,;/|]? |[,;/|]|$)){2,}+")
_MIN_PROSE_WORDS = 3


def has_other_person_label(chunk: Chunk, targets: Sequence[NameForms]) -> bool:
    """Return whether the row or entry in chunk is labeled with a person who is not among targets."""
    parties = [value for key, value in chunk.fields if _PARTY_COLUMN.fullmatch(key)]
    owner = find_subject_in_fields(chunk.fields) or chunk.title
    # The subject of a target's message, such as "Late Delivery", only looks like a name.
    is_target_message = any(is_target_name(party, forms) for party in parties for forms in targets)
    if is_target_message and chunk.prose and not find_other_people(f"topic: {owner}", targets):
        owner = ""
    return any(is_other_person_label(label, targets) for label in (owner, *parties))


def has_text_about_other_person(chunk: Chunk, targets: Sequence[NameForms]) -> bool:
    """Return whether a text column of the row in chunk states something about a person not in targets."""
    texts = (value for _, value in chunk.fields if len(value.split()) >= _MIN_PROSE_WORDS)
    return any(has_other_subject(text, targets) for text in texts if not text.istitle())


def blank_spans(text: str, spans: Sequence[Span]) -> str:
    """Return text with spaces in place of spans, so that all offsets remain valid."""
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text


def is_mixed_record(chunk: Chunk, targets: Sequence[NameForms], quotations: Sequence[Span] = ()) -> bool:
    """Return whether chunk contains data about a person who is not among targets.

    Args:
        chunk: A row, a paragraph or a memory entry.
        targets: The name forms of the targets that chunk certainly matches.
        quotations: The spans of protected texts in its raw text. The people in them do not count.
    """
    if chunk.fields:
        is_mixed = not quotations and has_text_about_other_person(chunk, targets)
        return is_mixed or has_other_person_label(chunk, targets)
    text = blank_spans(chunk.raw_text, quotations)
    # The raw text of a memory entry starts with its subject. A paragraph's title is that of its document.
    if chunk.raw_text.startswith(f"{chunk.title}\n{chunk.prose}"):
        return has_other_subject(text[len(chunk.title) :], targets) or has_other_person_label(chunk, targets)
    return has_other_subject(text if quotations else chunk.prose or text, targets)


def has_other_person_contact(chunk: Chunk, targets: Sequence[NameForms], secrets: Sequence[str]) -> bool:
    """Return whether chunk identifies a person who is not among targets by an address or a phone number.

    Args:
        chunk: A row, a paragraph or a memory entry.
        targets: The name forms of the targets that chunk certainly matches.
        secrets: The known addresses and numbers of those targets.
    """
    text = "\n".join(f"{key}: {value}" for key, value in chunk.fields) or chunk.prose or chunk.raw_text
    return has_other_contact(text, targets, secrets, chunk.title)


def lists_other_people(row: Chunk, hits: Sequence[TargetMatch]) -> bool:
    """Return whether row is not a target's own, and has other people, as an account has several contacts.

    Args:
        row: A row or JSON record.
        hits: The hits of all targets in row.
    """
    targets = [build_name_forms(name, ()) for name in {hit.target for hit in hits}]
    if any(is_target_name(get_person_name(row), name_forms) for name_forms in targets):
        return False
    # The cells of a header, or of a table without one, all have the key "value".
    if any(hit.kind == "text" for hit in hits) or all(key == "value" for key, _ in row.fields):
        return False
    matched_fields, other_fields = split_fields_by_match(row, hits)
    matched_keys = {key.rstrip(digits) for key, _ in matched_fields}
    siblings = [value for key, value in other_fields if key.rstrip(digits) in matched_keys]
    if not siblings and any(
        SUBJECT_KEY.match(key) and "." not in key and len(value.split()) < 4 for key, value in matched_fields
    ):
        return False
    return any("@" in value or is_other_person_label(value, targets) for value in siblings) or any(
        find_other_people(f"{key.lower()}: {value}", targets)
        for key, value in row.fields
        if not is_role_key(key) and _NAME_LIST.fullmatch(value)
    )


def find_target_sentences(chunk: Chunk, targets: Sequence[NameForms]) -> tuple[Span, ...]:
    """Find the sentences of a mixed paragraph that are about the targets alone.

    Args:
        chunk: A paragraph for which `is_mixed_record` is true.
        targets: The name forms of the targets that it certainly matches.

    Returns:
        Their spans in the raw text, with the adjacent spaces. Empty if a sentence is not clearly either the
        targets' or another person's.
    """
    text, offset = chunk.raw_text, 0
    spans: list[Span] = []
    is_target_subject = None
    for sentence in split_sentences(text):
        match = re.compile(r"\s+".join(map(re.escape, sentence.split()))).search(text, offset)
        if not match or any(map(str.isalnum, text[offset : match.start()])):
            return ()
        has_target = any(forms.find_mentions(sentence, include_short_forms=True) for forms in targets)
        has_other = bool(find_other_people(sentence, targets))
        if has_target and not has_other:
            is_target_subject = True
        elif has_other and not has_target:
            if PERSONAL_PRONOUN.search(sentence) or _ANAPHOR.search(sentence):
                return ()
            is_target_subject = False
        elif (
            has_target or not is_target_subject or not PERSONAL_PRONOUN.match(sentence) or spans[0].start > 0
        ):
            return ()
        offset = match.end()
        if is_target_subject:
            spans.append(Span(match.start(), len(text) - len(text[offset:].lstrip(" \t"))))
    return () if any(map(str.isalnum, text[offset:])) else tuple(spans)
