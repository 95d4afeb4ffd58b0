"""Detect the records in which a target only has a role, such as the agent of a customer's ticket."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from unknow.identity.matching import TargetMatch
from unknow.identity.people import find_person_names
from unknow.stores.formats.chunks import Chunk
from unknow.stores.records import Fields
from unknow.stores.sqlite_deletion import ROLE_COLUMN
from unknow.text.names import is_person_name
from unknow.text.normalization import normalize_text

_ATTRIBUTE_SUFFIX = re.compile(
    r"(?:_?(?:(?:first|last|full|given|family|user|display|sur)_?)?(?:name|e_?mail|phone|id|\d+))+$"
)
# The person in such a field is the record's subject, unless another field identifies a customer.
_AUTHOR_KEY = re.compile(r"(?:.*_)?(?:author|owner|user|staff|employee|operator|technician|nurse|actor)")
_CUSTOMERS = "cust(?:omer)?|client|patient|buyer|guest|student|subscriber|tenant|requester|caller|applicant"
_CUSTOMER_KEY = re.compile(_CUSTOMERS)
SUBJECT_KEY = re.compile(rf"(?:^|[_.])(?:{_CUSTOMERS}|member|candidate|account|contact|recipient)")
"""Matches a key for the person whom a record is about."""
_NAME_KEY = re.compile(r"subject|title|person|from|sender|payer|(?:bill|ship)(?:ing|_to)|(?:card_?)?holder")
_INLINE_FIELD = re.compile(r"(?<![\w.])([\w.]++)=((?:(?![\w.]++=)(?:\w++|[^=\n\w]))*+)")
_PARTY_KEY = re.compile(r"user|person|employee|sender|reporter|e_?mail|phone|mobile|address|(?:^|_)name$")
_EMAIL_ADDRESS = re.compile(r"\w@\w[\w-]*\.\w")
_ROLE_LABEL = re.compile(
    r"[\W_]*(?:(?P<label>[^\W\d][\w -]{0,30}?)\**:|(?:\w+ ){1,3}by\b|copyright\b)", re.IGNORECASE
)


def _split_key(key: str) -> list[str]:
    """Return the components of a dotted key, each without a suffix such as `_name` or `_email`."""
    return [_ATTRIBUTE_SUFFIX.sub("", part) for part in re.sub(r"[ -]", "_", key.lower()).split(".")]


@lru_cache(maxsize=4096)
def is_role_key(key: str) -> bool:
    """Return whether key, such as `agent_email` or `assignee.name`, identifies a record's handler."""
    return any(ROLE_COLUMN.search(part) or ROLE_COLUMN.search(part.rstrip("s")) for part in _split_key(key))


def split_fields_by_match(row: Chunk, hits: Sequence[TargetMatch]) -> tuple[Fields, Fields]:
    """Return the fields of row that contain a hit or a part of one, and the other fields."""
    texts = {row.raw_text[hit.span.start : hit.span.end] for hit in hits}
    words = {*re.findall(r"[^\W\d]{2,}", text) for text in texts}
    matched_fields = tuple(
        (key, value) for key, value in row.fields if value in words or any(text in value for text in texts)
    )
    matched_field_set = set(matched_fields)
    return matched_fields, tuple(field for field in row.fields if field not in matched_field_set)


def has_only_role(chunk: Chunk, hits: Sequence[TargetMatch]) -> bool:
    """Return whether all hits in chunk are in role fields, or in a line such as "Assignee: Mara Voss"."""
    if chunk.fields:
        matched_fields, _ = split_fields_by_match(chunk, hits)
        return bool(matched_fields) and all(is_role_key(key) for key, _ in matched_fields)
    prefix = _ROLE_LABEL.match(chunk.prose)
    if not hits or not prefix:
        return False
    label = (prefix["label"] or "").lower()
    return not label or label == "author" or is_role_key(label)


def is_handled_record(chunk: Chunk, hits: Sequence[TargetMatch]) -> bool:
    """Return whether the target only has a role in chunk, and another field identifies a different party.

    Args:
        chunk: A row, a JSON record, a row of a Markdown table, or a line of `key=value` pairs.
        hits: The hits of one target in chunk.
    """
    row = chunk if chunk.fields else replace(chunk, fields=_parse_inline_fields(chunk))
    matched_fields, other_fields = split_fields_by_match(row, hits)
    if not matched_fields:
        return False
    party_fields = [(key.replace(" ", "_"), value) for key, value in other_fields if not is_role_key(key)]
    unclear_fields = [(key, value) for key, value in matched_fields if not is_role_key(key)]
    if not unclear_fields:
        return any(
            SUBJECT_KEY.search(key)
            or _PARTY_KEY.search(key)
            or _EMAIL_ADDRESS.search(value)
            or any(find_person_names(value))
            for key, value in party_fields
        )
    if not all(_may_be_role_field(key, value) for key, value in unclear_fields):
        return False
    if any(_CUSTOMER_KEY.fullmatch(part) for key, _ in party_fields for part in _split_key(key)):
        return True
    # An `owner` is the record's subject or its account manager. An unrelated address suggests the latter.
    name_words = normalize_text(hits[0].target).split()
    return all("owner" in key for key, _ in unclear_fields) and any(
        _EMAIL_ADDRESS.search(value) and "owner" not in key and not any(word in value for word in name_words)
        for key, value in party_fields
    )


def _may_be_role_field(key: str, value: str) -> bool:
    """Return whether a field, such as `author`, is a role if another field identifies a customer."""
    stem = _split_key(key)[-1] or _split_key(key)[0]
    is_subject = not stem or stem == "value" or SUBJECT_KEY.search(key) or _NAME_KEY.fullmatch(stem)
    return bool(_AUTHOR_KEY.fullmatch(stem)) or (not is_subject and is_person_name(value))


def _parse_inline_fields(chunk: Chunk) -> Fields:
    if chunk.header_row:
        keys, values = (row.raw_text.split("|") for row in (chunk.header_row, chunk))
        pairs = zip(keys, values, strict=False)
        return tuple((key.strip(" *").lower(), value.strip()) for key, value in pairs if value.strip())
    return tuple((key.lower(), value.strip()) for key, value in _INLINE_FIELD.findall(chunk.raw_text))
