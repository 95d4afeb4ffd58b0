"""Find the rest of a ticket, letter or conversation in which only one line or message names the target."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from unknow.identity.people import find_other_people
from unknow.stores.formats.chunks import Chunk
from unknow.text.names import NameForms
from unknow.workflows.erasure.scan.context import ChunkContext
from unknow.workflows.erasure.scan.ownership import get_leading_name, get_person_name, is_target_name

REMAINDER_REASON = "it is part of a ticket, letter or conversation that is linked to the target"

_CONVERSATION_KEY = re.compile(
    r"(?:.*[._ ])?(?:conversation|conv|session|thread|chat|dialog(?:ue)?|ticket|case|call)"
    r"(?:[._ ]?(?:id|uuid|key|ts|no|number))|conversation|session|thread|chat|ticket"
)
_SPEAKER_KEYS = frozenset({"role", "speaker", "sender", "author", "from"})
_SUBJECT_LABEL = re.compile(
    r"[\W_]*((?:request[eo]r|reporter|customer|client|patient|caller|applicant|sender|from|user|member|tenant"
    r"|employee|student|guest|contact|e-?mail|(?:full |first |last )?name"
    r"|(?:submitted|reported|opened|raised|requested|sent) by)(?: name| e-?mail)?)\**\s*[:=|]",
    re.IGNORECASE,
)
_INTRODUCTION = re.compile(
    r"(?:\b(?:I am|I['’]m|my name is|my name['’]s|this is|it['’]s|I,|my e-?mail(?: address)? is)"
    r"|^\W*(?:dear|hi|hello)),? (?:(?:Mrs?|Ms|Dr)\.? )?$",
    re.IGNORECASE,
)
_CLOSING = re.compile(
    r"(?:\b(?:regards|sincerely|faithfully|truly|thanks|thank you|best|wishes|cheers|yours|love|signed"
    r"|grüßen?|cordialement|saludos)\W*|(?:^|\s)[-–—]{1,2}\s*)$",
    re.IGNORECASE,
)
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|me)\b")
_CONTEXT_LENGTH = 60


def find_remainders(
    context: ChunkContext, name_forms: NameForms, starts_by_chunk: dict[Chunk, list[int]]
) -> Iterator[Chunk]:
    """Yield the chunks that may be the target's, because the target wrote or requested their document.

    Args:
        context: The index of all scanned chunks.
        name_forms: The target's names.
        starts_by_chunk: The start offsets of the target's hits in each chunk that is a certain match.
    """
    yield from _find_conversation_rows(context, name_forms, starts_by_chunk)
    document_keys = {context.get_document_key(chunk) for chunk in starts_by_chunk if chunk.prose}
    for document in map(context.get_document, document_keys):
        # Each direction is one pass, so that the time is linear in the document's length.
        yield from _iter_following_chunks(document, name_forms, starts_by_chunk)
        yield from _iter_signed_chunks(document, name_forms, starts_by_chunk)
        yield from _iter_first_person_chunks(document, name_forms, starts_by_chunk)


@lru_cache(maxsize=4096)
def _is_conversation_key(key: str) -> bool:
    return bool(_CONVERSATION_KEY.fullmatch(key))


def _get_conversation_ids(row: Chunk) -> set[tuple[str, str]]:
    return {(key, value) for key, value in row.fields if _is_conversation_key(key)}


def _find_conversation_rows(
    context: ChunkContext, name_forms: NameForms, matched_chunks: Collection[Chunk]
) -> Iterator[Chunk]:
    ids_by_entry = defaultdict(set)
    for chunk in matched_chunks:
        if conversation_ids := _get_conversation_ids(chunk):
            ids_by_entry[context.entry_by_chunk[chunk]].update(conversation_ids)
    for entry, conversation_ids in ids_by_entry.items():
        for row in entry.parsed_file.chunks:
            if not conversation_ids.isdisjoint(row.fields):
                name = get_person_name(row)
                if not name or row.prose or is_target_name(name, name_forms):
                    yield row


def _get_label(chunk: Chunk) -> str:
    match = None if chunk.fields else _SUBJECT_LABEL.match(chunk.prose)
    return match[1].lower() if match else ""


def _has_prefix(pattern: re.Pattern[str], text: str, starts: Sequence[int]) -> bool:
    return any(pattern.search(text[max(0, start - _CONTEXT_LENGTH) : start]) for start in starts)


def _is_introduction(chunk: Chunk, starts: Sequence[int]) -> bool:
    is_message = not _get_conversation_ids(chunk) and any(key in _SPEAKER_KEYS for key, _ in chunk.fields)
    return (is_message or not chunk.fields) and _has_prefix(_INTRODUCTION, chunk.raw_text, starts)


def _split_paragraphs(document: Sequence[Chunk]) -> list[list[Chunk]]:
    paragraphs: list[list[Chunk]] = []
    for chunk in document:
        if not paragraphs or not chunk.continues_previous:
            paragraphs.append([])
        paragraphs[-1].append(chunk)
    return paragraphs


def _starts_other_record(chunk: Chunk, label: str, name_forms: NameForms) -> bool:
    """Return whether chunk repeats label, or names another person as a requester or speaker."""
    if label and _get_label(chunk) == label:
        return True
    others = find_other_people(chunk.prose, [name_forms])
    if label:
        return bool(others and _get_label(chunk) and chunk.prose.endswith(others[0].text) and "name" in label)
    return (
        _has_prefix(_INTRODUCTION, chunk.prose, [name.start for name in others])
        and (not chunk.fields or ("role", "user") in chunk.fields)
        and not re.search(r"\b(?:from|with|at|help)\b", chunk.prose)
    )


def _iter_following_chunks(
    document: Sequence[Chunk], name_forms: NameForms, starts_by_chunk: dict[Chunk, list[int]]
) -> Iterator[Chunk]:
    """Yield the chunks from a line such as "Requester: Mara Voss" or "I am Mara Voss" to the next record."""
    is_open, label = False, ""
    for paragraph in _split_paragraphs(document):
        pending: list[Chunk] = []
        has_marker = False
        for chunk in paragraph:
            if starts := starts_by_chunk.get(chunk):
                if _is_introduction(chunk, starts):
                    is_open, has_marker, label = True, True, ""
                elif _get_label(chunk) and len(chunk.raw_text[: min(starts)].partition(":")[2].split()) < 3:
                    is_open, has_marker, label = True, True, label if has_marker else _get_label(chunk)
            elif is_open and _starts_other_record(chunk, label, name_forms):
                yield from pending if has_marker else ()
                is_open, has_marker, pending = False, False, []
            elif is_open and (_FIRST_PERSON.search(chunk.prose) or not get_leading_name(chunk.prose)):
                pending.append(chunk)
        yield from pending


def _iter_signed_chunks(
    document: Sequence[Chunk], name_forms: NameForms, starts_by_chunk: dict[Chunk, list[int]]
) -> Iterator[Chunk]:
    """Yield the chunks between the target's signature and the previous signature, and its postscript."""
    pending: list[Chunk] = []
    previous_text, has_first_person, is_after_signature = "", False, False
    for chunk in document if not document[0].fields else ():
        starts = starts_by_chunk.get(chunk)
        is_short = len(chunk.prose.split()) < 6
        follows_closing = bool(_CLOSING.search(previous_text[-_CONTEXT_LENGTH:]))
        if starts and (
            _has_prefix(_CLOSING, chunk.raw_text, [start for start in starts if start > 2])
            or (
                is_short
                and min(starts) < 5
                and (follows_closing or has_first_person)
                and not _is_sentence(chunk)
            )
        ):
            yield from pending
            pending, has_first_person, is_after_signature = [], False, True
        elif is_after_signature and (chunk.continues_previous or re.match(r"P\.?S\b", chunk.prose)):
            yield chunk
        elif follows_closing and is_short and find_other_people(chunk.prose, [name_forms]):
            pending, has_first_person, is_after_signature = [], False, False
        else:
            pending.append(chunk)
            has_first_person |= bool(_FIRST_PERSON.search(chunk.prose))
            is_after_signature = False
        previous_text = chunk.prose


def _iter_first_person_chunks(
    document: Sequence[Chunk], name_forms: NameForms, matched_chunks: Collection[Chunk]
) -> Iterator[Chunk]:
    """Yield the paragraphs in the first person for which the target is the last person that was named."""
    is_open = False
    for chunk in document if not document[0].fields else ():
        if chunk in matched_chunks:
            is_open = True
        elif is_open and _FIRST_PERSON.search(chunk.prose):
            yield chunk
        elif is_open and find_other_people(chunk.prose, [name_forms]):
            is_open = False


def _is_sentence(chunk: Chunk) -> bool:
    return bool(re.search(r" [a-z]+\b(?![.@]\w)|^\s*#|:", chunk.raw_text))
