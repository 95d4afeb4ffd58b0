"""Decide whether a certain match is plainly the target's alone, so that its removal needs no backup."""

import re
from collections.abc import Mapping, Sequence

from unknow.identity.people import find_person_names
from unknow.stores.formats.chunks import Chunk
from unknow.stores.passages import split_sentences
from unknow.text.names import build_name_forms
from unknow.workflows.erasure.scan.entries import ScanEntry
from unknow.workflows.erasure.scan.mixed_records import PERSONAL_PRONOUN, blank_spans
from unknow.workflows.erasure.scan.ownership import has_short_name
from unknow.workflows.erasure.scan.roles import has_only_role, split_fields_by_match
from unknow.workflows.erasure.scan.search import ChunkMatch

_FIELD_LINE = re.compile(r"\**[^\W\d][^\d:\n]{0,30}:\**[ \t]+\S")
_OWNER_LABEL = re.compile(
    r"\W*(?:(?:from|to|name|customer|client|patient|requester)\W*(?:\S+@\S+\s*)?)?", re.I
)
_CLAUSE_BREAK = re.compile(r"(?<=[.!?;])\s")
_SUBJECT_KEY = re.compile(r"(?:customer|client|patient|user|person|profile|member|requester|messages)\b")


def find_entries_to_back_up(matches: Sequence[ChunkMatch]) -> set[ScanEntry]:
    """Return the entries with a certain match that may also contain data that is not the target's."""
    match_by_chunk = {match.chunk: match for match in matches if match.identity == "target"}
    return {
        match.entry
        for match in match_by_chunk.values()
        if match.chunk is not match.entry.name_chunk and not _is_exclusive(match, match_by_chunk)
    }


def _has_unexplained_sentence(match: ChunkMatch) -> bool:
    """Return whether a sentence of the chunk has an email address, and does not refer to the target."""
    name_forms = build_name_forms(match.target, ())
    texts = {match.chunk.raw_text[hit.span.start : hit.span.end] for hit in match.hits}
    return any(
        "@" in sentence
        and not (PERSONAL_PRONOUN.search(sentence) or has_short_name(sentence, name_forms))
        and not any(text in sentence for text in texts)
        for sentence in _CLAUSE_BREAK.split(match.chunk.prose)
    )


def _is_exclusive(match: ChunkMatch, match_by_chunk: Mapping[Chunk, ChunkMatch]) -> bool:
    chunk = match.chunk
    if match.is_mixed and not match.target_spans:
        return False
    if match.target_spans or any(parent in match_by_chunk for parent in chunk.referenced_chunks):
        return True
    if match.hits and chunk.fields:
        # A record that has the target only in a nested object, as an account has a contact, is not theirs.
        matched_fields, other_fields = split_fields_by_match(chunk, match.hits)
        if any(key == "value" and any(find_person_names(value)) for key, value in other_fields):
            return False
        is_nested = all("." in key and not _SUBJECT_KEY.match(key) for key, _ in matched_fields)
        return not has_only_role(chunk, match.hits) and not (matched_fields and is_nested)
    if match.hits:
        prefix = chunk.raw_text[: min(hit.span.start for hit in match.hits)]
        return not _has_unexplained_sentence(match) and (
            not chunk.prose or len(split_sentences(f"{prefix}Name")) < 2
        )
    if PERSONAL_PRONOUN.search(chunk.prose) or has_short_name(
        chunk.prose, build_name_forms(match.target, ())
    ):
        return True
    if chunk.continues_previous and _FIELD_LINE.match(chunk.prose) and match.entry.path.suffix:
        return True
    ancestor = chunk.parent
    # In a file with no suffix, such as a script, "#" may start a comment and not a heading.
    while ancestor and match.entry.path.suffix:
        if (heading := match_by_chunk.get(ancestor)) and heading.hits:
            label = blank_spans(ancestor.raw_text, [hit.span for hit in heading.hits])
            return bool(_OWNER_LABEL.fullmatch(re.sub(r"</?\w+>", "", label)))
        ancestor = ancestor.parent
    return False
