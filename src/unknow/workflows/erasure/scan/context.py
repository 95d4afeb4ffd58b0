"""Find the chunks that are about a target without naming it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise

from unknow.corpus.corpus import TargetProfile, build_corpus
from unknow.identity.matching import SPLIT_NAME, TargetMatch, TargetMatcher
from unknow.identity.namesakes import find_shared_contacts
from unknow.identity.target import ResolvedTarget, Target
from unknow.stores.formats.chunks import Chunk
from unknow.stores.formats.text import has_same_template, is_record_line
from unknow.stores.passages import Passage, split_sentences
from unknow.text.entity_spans import PROPER_NOUN_PATTERN
from unknow.text.names import NameForms, NameIndex, build_name_forms, is_person_name
from unknow.text.normalization import normalize_text
from unknow.text.terms import is_common_term, stem_word
from unknow.workflows.erasure.scan.entries import ScanEntry
from unknow.workflows.erasure.scan.ownership import get_leading_name, has_short_name, is_target_name

_PRONOUN = re.compile(
    r"\b(?:she|her|hers|herself|he|him|his|himself)\b|^\W*(?:they|their|born)\b", re.IGNORECASE
)
_PROFILE_INTRODUCTION = re.compile(r"\W*$|\s+\(|,? (?:is an?|was born|born)\b")
_OTHER_NAME = re.compile(rf"(?<!\b[Ii]n )(?<!\b[Aa]t )(?<!\b[Tt]he ){PROPER_NOUN_PATTERN}")
_NON_PERSON_SUFFIX = re.compile(r"(?:day|ics|ing|[Cc]linic|Bank|Test|Inc|Ltd|LLC|GmbH)$")
_UNTITLED = "untitled"
"""Placeholder for every file name, because the `attribution` module evaluates file names itself."""
_HEADING = re.compile(r"[^.!?:\n]{1,60}")
_FIELD_LINE = re.compile(r"\**[^\W\d][^\d:\n]{0,30}:\**\s")
_OPENING_LENGTH = 120
_MIN_MENTION_CHUNKS = 5
_LONG_DOCUMENT_CHUNKS, _MENTION_WINDOW_CHUNKS = 2000, 100


class ChunkContext:
    """Index of all scanned chunks by file, document and reference.

    It passes the documents around the hits to `build_corpus` as passages, and maps the result back to chunks.
    """

    def __init__(self, entries: Sequence[ScanEntry], matcher: TargetMatcher) -> None:
        self._matcher = matcher
        self.entry_by_chunk = {chunk: entry for entry in entries for chunk in entry.chunks}
        self.index_by_chunk = {chunk: index for index, chunk in enumerate(self.entry_by_chunk)}
        self.get_shared_contacts = cache(lambda: find_shared_contacts(self.entry_by_chunk))
        self.possible_contacts: dict[str, tuple[str, ...]] = {}
        """Confirmed and possible contacts by target name, from the last `find_related_chunks` call."""
        self._index_by_entry = {entry: index for index, entry in enumerate(entries)}
        self._documents: defaultdict[tuple[ScanEntry, str], list[Chunk]] = defaultdict(list)
        self.referencing_chunks: defaultdict[Chunk, list[Chunk]] = defaultdict(list)
        for chunk in self.entry_by_chunk:
            if chunk.prose or chunk.fields:
                self._documents[self.get_document_key(chunk)].append(chunk)
            for parent in chunk.referenced_chunks:
                self.referencing_chunks[parent].append(chunk)

    def get_document_key(self, chunk: Chunk) -> tuple[ScanEntry, str]:
        """Return the key of chunk's document. The untitled text records of a file share one key."""
        is_untitled_record = chunk.fields and chunk.prose and not chunk.title
        return self.entry_by_chunk[chunk], "untitled" if is_untitled_record else chunk.document

    def get_document(self, document_key: tuple[ScanEntry, str]) -> list[Chunk]:
        """Return the chunks with prose or fields that have document_key, in order."""
        return self._documents[document_key]

    def find_related_chunks(
        self,
        hits: Mapping[Chunk, list[TargetMatch]],
        targets: Sequence[Target],
        excluded_chunks: Collection[Chunk] = (),
    ) -> tuple[dict[str, set[Chunk]], list[ResolvedTarget]]:
        """Find the chunks that are about each target, and update `possible_contacts`.

        Args:
            hits: The matcher's hits, by chunk.
            targets: The targets to look for.
            excluded_chunks: Chunks to ignore, such as uncertain matches.

        Returns:
            The chunks by target name, and the targets with the identifiers and facts that those chunks add.
        """
        name_forms_by_target = {
            target.name: build_name_forms(target.name, target.aliases) for target in targets
        }
        chunks = [
            chunk
            for chunk in self._find_candidate_chunks(hits, name_forms_by_target)
            if chunk not in excluded_chunks
        ]
        chunk_by_passage = {self._build_passage(chunk, hits.get(chunk, [])): chunk for chunk in chunks}
        # A placeholder secret stops `build_corpus` from rejecting a target that occurs in no passage.
        padded_targets = [
            ResolvedTarget.from_target(target, secrets=(*target.secrets, target.name)) for target in targets
        ]
        profiles = (
            build_corpus(list(chunk_by_passage), padded_targets, is_attributed=True).profiles
            if padded_targets
            else ()
        )
        self.possible_contacts = {profile.target.name: profile.possible_contacts for profile in profiles}
        related_chunks = {
            profile.target.name: set(
                self._iter_confirmed_chunks(
                    profile, {chunk_by_passage[passage] for passage in profile.passages}, hits
                )
            ).difference(excluded_chunks)
            for profile in profiles
        }
        return related_chunks, [
            _drop_unreliable_identifiers(profile.target, original)
            for profile, original in zip(profiles, targets, strict=True)
        ]

    def is_weakly_linked(self, chunk: Chunk, name_forms: NameForms) -> bool:
        """Return whether only its position, or a surname in another name, links chunk to the target."""
        if not chunk.prose or chunk.referenced_chunks or (chunk.fields and chunk.title):
            return False
        if _PRONOUN.search(chunk.prose) or has_short_name(chunk.prose, name_forms):
            return False
        if name_forms.find_mentions(chunk.prose, include_short_forms=True):
            return True
        is_adjacent = chunk.continues_previous and not _FIELD_LINE.match(chunk.prose)
        return is_adjacent and not _is_target_document(
            self._documents[self.get_document_key(chunk)][0], name_forms
        )

    def _find_candidate_chunks(
        self, hits: Mapping[Chunk, list[TargetMatch]], name_forms_by_target: Mapping[str, NameForms]
    ) -> list[Chunk]:
        document_keys = {self.get_document_key(chunk) for chunk in hits if chunk.prose or chunk.fields}
        documents = (
            _select_chunks_near_hits(self._documents[document_key], hits) for document_key in document_keys
        )
        candidates = {
            *_exclude_other_subjects(document, hits, name_forms_by_target) for document in documents
        }
        pending = list(candidates)
        while pending:
            new_chunks = set(self.referencing_chunks.get(pending.pop(), ())) - candidates
            candidates |= new_chunks
            pending += new_chunks
        return sorted(
            (chunk for chunk in candidates if chunk.prose or chunk.fields),
            key=self.index_by_chunk.__getitem__,
        )

    def _get_passage_source(self, chunk: Chunk) -> str:
        return f"{self._index_by_entry[self.entry_by_chunk[chunk]]}/{_UNTITLED}"

    def _get_passage_document(self, chunk: Chunk) -> str:
        return (
            f"{self._get_passage_source(chunk)}#{chunk.document}"
            if chunk.fields
            else self._get_passage_source(chunk) + chunk.document
        )

    def _build_passage(self, chunk: Chunk, hits: list[TargetMatch]) -> Passage:
        decode_names = self._decode_obfuscated_names if any(hit.method for hit in hits) else str
        # A name can be split over several lines of a form, so that no line contains all of it.
        name_label = next(
            (f"Name: {hit.target}" for hit in hits if hit.method == SPLIT_NAME and not chunk.fields), ""
        )
        return Passage(
            text=name_label if len(chunk.text) < _OPENING_LENGTH and name_label else decode_names(chunk.text),
            title=decode_names(chunk.title) or ("" if chunk.fields else _UNTITLED),
            source=self._get_passage_source(chunk),
            location=str(self.index_by_chunk[chunk]),
            document=self._get_passage_document(chunk),
            parents=tuple(map(self._get_passage_document, chunk.referenced_chunks)),
            fields=() if chunk.prose else tuple((key, decode_names(value)) for key, value in chunk.fields),
            table=chunk.table,
        )

    def _decode_obfuscated_names(self, text: str) -> str:
        """Return text with each encoded or obfuscated match replaced by the target's name."""
        obfuscated_hits = (hit for hit in self._matcher.find(text) if hit.method and not hit.may_be_partial)
        target_by_span = {hit.span: hit.target for hit in obfuscated_hits if hit.kind != "text"}
        parts, offset = [], 0
        for span in sorted(target_by_span):
            if span.start >= offset:
                parts += [text[offset : span.start], target_by_span[span]]
                offset = span.end
        return "".join([*parts, text[offset:]])

    def _iter_confirmed_chunks(
        self, profile: TargetProfile, attributed_chunks: set[Chunk], hits: Mapping[Chunk, list[TargetMatch]]
    ) -> Iterator[Chunk]:
        """Yield the chunks with evidence, such as a pronoun or a name, that they are about the target.

        An incidental mention does not attribute the rest of a document to the target.
        """
        name, name_forms = profile.target.name, profile.names
        documents = [
            self._documents[document_key]
            for document_key in {self.get_document_key(chunk) for chunk in attributed_chunks}
        ]
        target_documents = [
            document for document in documents if _is_target_document(document[0], name_forms)
        ]
        for document in target_documents:
            # A heading such as "Bling Ring" looks like a person's name, but the target's mentions continue
            # below it.
            mentioning_chunks = [
                chunk for chunk in document if name_forms.find_mentions(chunk.prose, include_short_forms=True)
            ]
            yield from (
                document
                if len(mentioning_chunks) > max(len(document) / 2, _MIN_MENTION_CHUNKS)
                else mentioning_chunks
            )
            yield from attributed_chunks.intersection(document)
            mentioning_chunk_set = set(mentioning_chunks)
            yield from (
                heading
                for heading, next_chunk in pairwise(document)
                if next_chunk in mentioning_chunk_set and _HEADING.fullmatch(heading.prose)
            )
        previous_index = -2
        for chunk in sorted(attributed_chunks, key=self.index_by_chunk.__getitem__):
            if (
                (chunk.fields and (chunk.title or chunk.referenced_chunks or not chunk.prose))
                or (
                    chunk.continues_previous
                    and self.index_by_chunk[chunk] == previous_index + 1
                    and not is_record_line(chunk.raw_text)
                )
                or any(hit.target == name for hit in hits.get(chunk, ()))
                or _PRONOUN.search(chunk.prose)
                or name_forms.find_mentions(chunk.prose, include_short_forms=True)
            ):
                previous_index = self.index_by_chunk[chunk]
                yield chunk


def _is_target_document(first_chunk: Chunk, name_forms: NameForms) -> bool:
    return not first_chunk.fields and bool(
        name_forms.find_mentions(first_chunk.title, include_short_forms=False)
        or _starts_with_target_introduction(first_chunk, name_forms)
    )


def _starts_with_target_introduction(chunk: Chunk, name_forms: NameForms) -> bool:
    opening = chunk.prose[:_OPENING_LENGTH]
    return any(
        start < 5 and not opening[0].isdigit() and _PROFILE_INTRODUCTION.match(opening, end)
        for start, end in name_forms.find_mentions(opening, include_short_forms=False)
    )


def _select_chunks_near_hits(document: list[Chunk], hits: Collection[Chunk]) -> list[Chunk]:
    """Return document, or only a window after each hit if it is long and has no hit near its start."""
    if len(document) <= _LONG_DOCUMENT_CHUNKS or any(
        chunk in hits for chunk in document[:_MENTION_WINDOW_CHUNKS]
    ):
        return document
    selected_chunks, last_hit_index = [], 0
    for index, chunk in enumerate(document):
        last_hit_index = index if chunk in hits else last_hit_index
        if index - last_hit_index < _MENTION_WINDOW_CHUNKS:
            selected_chunks.append(chunk)
    return selected_chunks


def _exclude_other_subjects(
    document: list[Chunk],
    hits: Mapping[Chunk, list[TargetMatch]],
    name_forms_by_target: Mapping[str, NameForms],
) -> Iterator[Chunk]:
    """Yield the chunks of document, skipping those that follow a change of subject to another person."""
    mentioned_names = {
        name_forms_by_target[hit.target]
        for chunk in document
        for hit in hits.get(chunk, ())
        if hit.target in name_forms_by_target
    }
    is_profile = any(_is_target_document(document[0], name_forms) for name_forms in mentioned_names)
    name_index, is_other_subject = NameIndex(mentioned_names), False
    last_hit = next((chunk for chunk in document if chunk in hits), None)
    for chunk in document:
        if chunk in hits or chunk.parent in hits:
            is_other_subject, last_hit = False, chunk
        elif last_hit and _is_separate_record(chunk, last_hit, mentioned_names, is_profile=is_profile):
            is_other_subject = True
        elif is_profile or (chunk.fields and chunk.referenced_chunks) or name_index.has_mention(chunk.prose):
            is_other_subject = False
        elif not chunk.continues_previous and not chunk.fields and _starts_with_other_person(chunk.prose):
            is_other_subject = True
        if not is_other_subject:
            yield chunk


def _is_separate_record(
    chunk: Chunk, last_hit: Chunk, mentioned_names: set[NameForms], *, is_profile: bool
) -> bool:
    """Return whether chunk starts with another person's name, or repeats the template of last_hit."""
    if not chunk.prose or _PRONOUN.match(chunk.prose):
        return False
    name = get_leading_name(chunk.prose)
    if any(
        is_target_name(name, name_forms) or has_short_name(chunk.prose, name_forms)
        for name_forms in mentioned_names
    ):
        return False
    has_pronoun = bool(_PRONOUN.search(next(iter(split_sentences(chunk.prose)), "")))
    if has_same_template(last_hit.prose, chunk.prose) and (name or not has_pronoun):
        return bool(name) or chunk.continues_previous or not is_profile
    # "Finally Voss" is indistinguishable from "Kimberly Voss", so keep the chunk as an uncertain match.
    is_ambiguous = any(
        name_forms.find_mentions(name, include_short_forms=True) for name_forms in mentioned_names
    )
    return bool(name) and not (is_profile or has_pronoun or is_ambiguous)


def _starts_with_other_person(paragraph: str) -> bool:
    first_sentence = next(iter(split_sentences(paragraph)), "")
    return not _PRONOUN.search(first_sentence) and any(
        is_person_name(name)
        and not _NON_PERSON_SUFFIX.search(name)
        and not is_common_term(stem_word(normalize_text(name.split()[-1])))
        for name in _OTHER_NAME.findall(first_sentence)
    )


def _drop_unreliable_identifiers(derived: ResolvedTarget, original: Target) -> ResolvedTarget:
    """Drop derived aliases that are not full names, and the placeholder secret.

    A single word, such as a spouse's maiden name, would cause false positives.
    """
    aliases = tuple(alias for alias in derived.aliases if alias in original.aliases or is_person_name(alias))
    secrets = tuple(secret for secret in derived.secrets if secret != original.name)
    return ResolvedTarget.from_target(derived, aliases=aliases, secrets=secrets)
