"""Find all chunks that are about each target, and decide how certain each match is."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, chain, groupby

from unknow.core.errors import UnknowError
from unknow.identity.matching import TargetMatch, TargetMatcher
from unknow.identity.namesakes import Identity, IdentityVerdict
from unknow.identity.target import ResolvedTarget, Target
from unknow.stores.formats.chunks import Chunk
from unknow.text.names import build_name_forms
from unknow.text.normalization import normalize_text
from unknow.text.phrase_index import Span
from unknow.workflows.erasure.scan.attribution import attribute_chunks
from unknow.workflows.erasure.scan.context import ChunkContext
from unknow.workflows.erasure.scan.entries import ScanEntry
from unknow.workflows.erasure.scan.mixed_records import (
    OTHER_PERSON_REASON,
    find_target_sentences,
    has_other_person_contact,
    is_mixed_record,
)
from unknow.workflows.erasure.scan.ownership import is_target_name
from unknow.workflows.erasure.scan.partial_names import PARTIAL_NAME_REASON, PartialNameMatcher
from unknow.workflows.erasure.scan.references import infer_row_references
from unknow.workflows.erasure.scan.remainders import REMAINDER_REASON, find_remainders

type HitsByChunk = dict[Chunk, list[TargetMatch]]
_MAX_CHUNKS_PER_BATCH = 200
_TARGET_SENTENCES = IdentityVerdict(
    "target", "some sentences are about the target, and the rest about others"
)
# A copy omits such a record and quarantines the original. A purge keeps no original, so it only lists it.
_TITLED_RECORD = IdentityVerdict(
    "target", "its title is the target's name, and it also mentions other people"
)
_POSSIBLE_CONTACT = IdentityVerdict("uncertain", "it has an address or number that may be the target's")


@dataclass(frozen=True)
class ChunkMatch:
    """A chunk that is linked to one target, with its attribution."""

    entry: ScanEntry
    chunk: Chunk
    target: str
    hits: list[TargetMatch]
    """Empty if only its context links the chunk to the target."""
    identity: Identity
    reason: str
    """Why the chunk has this identity."""
    target_spans: tuple[Span, ...] = ()
    """If not empty, only these sentences of the raw text are the target's. The rest are other people's."""
    is_mixed: bool = False
    """Whether the chunk is certainly about the target, and also contains another person's data."""
    is_kept: bool = False
    """Whether the user reviewed this uncertain match, so that it is not a finding."""
    is_indirect: bool = False
    """Whether the link to the target depends on other chunks, so that it is lost if they are removed."""


def find_matches(
    entries: Sequence[ScanEntry], targets: Sequence[Target], unresolved_chunks: Collection[Chunk] = ()
) -> tuple[list[ChunkMatch], list[ResolvedTarget]]:
    """Find the chunks that match each target, and decide how certain each match is.

    Args:
        entries: The files to search.
        targets: The targets as the user specified them.
        unresolved_chunks: Chunks in which the name alone is not enough for a certain match.

    Returns:
        The matches in file order, and the targets with the identifiers that certain matches add.
    """
    matches, enriched_targets = _find_identifier_matches(entries, targets, unresolved_chunks)
    matches = list(_separate_mixed_chunks(matches, enriched_targets))
    matched_keys = {(match.chunk, match.target) for match in matches}
    partial_name_matcher = PartialNameMatcher(targets)
    partial_matches = [
        ChunkMatch(entry, chunk, hit.target, [hit], "uncertain", PARTIAL_NAME_REASON)
        for entry in entries
        for chunk, hit in partial_name_matcher.find(entry.chunks)
        if (chunk, hit.target) not in matched_keys
    ]
    if partial_matches:
        indexes = {chunk: index for index, chunk in enumerate(chain(*(entry.chunks for entry in entries)))}
        matches = sorted([*matches, *partial_matches], key=lambda match: indexes[match.chunk])
    return matches, enriched_targets


def _separate_mixed_chunks(matches: Sequence[ChunkMatch], targets: Sequence[Target]) -> Iterator[ChunkMatch]:
    """Yield matches, with each mixed chunk narrowed to the targets' sentences, or made uncertain."""
    targets_by_name = {target.name: target for target in targets}
    get_name_forms = cache(lambda name: build_name_forms(name, targets_by_name[name].aliases))
    for chunk, group in groupby(matches, key=lambda match: match.chunk):
        chunk_matches = list(group)
        certain_matches = [match for match in chunk_matches if match.identity == "target"]
        name_forms = [get_name_forms(match.target) for match in certain_matches]
        hits = [*match.hits for match in certain_matches]
        quotations = [hit.span for hit in hits if hit.kind == "text"]
        entry = chunk_matches[0].entry
        is_content = not (chunk is entry.name_chunk or chunk.is_binary or chunk.is_redundant)
        if not (certain_matches and is_content):
            yield from chunk_matches
            continue
        secrets = [*targets_by_name[match.target].secrets for match in certain_matches]
        has_other_contact = not quotations and has_other_person_contact(chunk, name_forms, secrets)
        if not (has_other_contact or is_mixed_record(chunk, name_forms, quotations)):
            yield from chunk_matches
            continue
        # Sentences are attributed by the names in them, which is not possible for a bare contact.
        is_separable = entry.parsed_file.redact_spans and not has_other_contact
        spans = find_target_sentences(chunk, name_forms) if is_separable else ()
        if not all(any(start <= hit.span.start < end for start, end in spans) for hit in hits):
            spans = ()
        if spans:
            identity, reason = _TARGET_SENTENCES
        elif hits and any(is_target_name(chunk.title, forms) for forms in name_forms):
            identity, reason = _TITLED_RECORD
        else:
            identity, reason = IdentityVerdict("uncertain", OTHER_PERSON_REASON)
        for match in chunk_matches:
            yield (
                replace(match, identity=identity, reason=reason, target_spans=spans, is_mixed=True)
                if match.identity == "target"
                else match
            )


def _attribute_remainders(
    context: ChunkContext,
    hits: HitsByChunk,
    attributions: dict[tuple[Chunk, str], IdentityVerdict],
    targets: Sequence[Target],
) -> None:
    """Add the rest of each target's tickets, letters and conversations to attributions, as uncertain."""
    starts: defaultdict[str, defaultdict[Chunk, list[int]]] = defaultdict(lambda: defaultdict(list))
    for chunk, chunk_hits in hits.items():
        for hit in chunk_hits:
            if attributions[chunk, hit.target].identity == "target":
                starts[hit.target][chunk].append(hit.span.start)
    for target in targets:
        name_forms = build_name_forms(target.name, target.aliases)
        for chunk in find_remainders(context, name_forms, dict(starts[target.name])):
            attributions.setdefault((chunk, target.name), IdentityVerdict("uncertain", REMAINDER_REASON))


def _find_identifier_matches(
    entries: Sequence[ScanEntry], targets: Sequence[Target], unresolved_chunks: Collection[Chunk]
) -> tuple[list[ChunkMatch], list[ResolvedTarget]]:
    """Return the matches of supplied and derived identifiers and their context, and the enriched targets."""
    infer_row_references(entries)
    targets_by_name = {
        target.name: ResolvedTarget.from_target(target, aliases=_expand_aliases(target)) for target in targets
    }
    matcher = TargetMatcher(list(targets_by_name.values()))
    hits = _search_entries(entries, matcher)
    matched_targets = [
        targets_by_name[name]
        for name in sorted({hit.target for chunk_hits in hits.values() for hit in chunk_hits})
    ]
    resolved_targets = [ResolvedTarget.from_target(target) for target in targets]
    if not matched_targets:
        return [], resolved_targets
    directly_matched_chunks = set(hits)
    context = ChunkContext(entries, matcher)
    related_chunks, derived_targets = context.find_related_chunks(hits, matched_targets)
    attributions = attribute_chunks(context, hits, related_chunks, matched_targets, unresolved_chunks)

    # Derive aliases, numbers and addresses only from certain matches, because they match further chunks.
    uncertain_chunks = {chunk for (chunk, _), (identity, _) in attributions.items() if identity != "target"}
    uncertain_chunks -= {chunk for (chunk, _), (identity, _) in attributions.items() if identity == "target"}
    if uncertain_chunks:
        related_chunks, derived_targets = context.find_related_chunks(hits, matched_targets, uncertain_chunks)
    possible_contacts = context.possible_contacts
    if new_hits := _search_derived_identifiers(entries, targets_by_name, derived_targets, hits):
        # With these chunks as evidence, a number that other people share is dropped. Rows without a name,
        # such as orders, are not evidence of sharing.
        evidence_hits = {
            chunk: chunk_hits for chunk, chunk_hits in new_hits.items() if chunk.prose or chunk.title
        }
        _, derived_targets = context.find_related_chunks(
            evidence_hits | hits, matched_targets, uncertain_chunks
        )
        matched_entries = list({context.entry_by_chunk[chunk]: None for chunk in new_hits})
        for chunk, chunk_hits in _search_derived_identifiers(
            matched_entries, targets_by_name, derived_targets, hits
        ).items():
            hits.setdefault(chunk, []).extend(chunk_hits)
        related_chunks, _ = context.find_related_chunks(hits, derived_targets, uncertain_chunks)
        attributions = (
            attribute_chunks(context, hits, related_chunks, matched_targets, unresolved_chunks) | attributions
        )

    # An unconfirmed contact yields only uncertain matches, and none if other people share it.
    secrets = {target.name: target.secrets for target in derived_targets}
    unconfirmed_targets = [
        Target(name=name, secrets=remaining)
        for name, contacts in possible_contacts.items()
        if (remaining := tuple(contact for contact in contacts if contact not in secrets[name]))
    ]
    if new_hits := _search_derived_identifiers(entries, targets_by_name, unconfirmed_targets, hits):
        context.find_related_chunks(new_hits | hits, matched_targets, uncertain_chunks)
        unconfirmed_targets = [
            Target(name=name, secrets=contacts) for name, contacts in context.possible_contacts.items()
        ]
        matched_entries = list({context.entry_by_chunk[chunk]: None for chunk in new_hits})
        for chunk, chunk_hits in _search_derived_identifiers(
            matched_entries, targets_by_name, unconfirmed_targets, hits
        ).items():
            hits.setdefault(chunk, []).extend(chunk_hits)
            for hit in chunk_hits:
                attributions.setdefault((chunk, hit.target), _POSSIBLE_CONTACT)

    _attribute_remainders(context, hits, attributions, matched_targets)
    matches = [
        ChunkMatch(
            context.entry_by_chunk[chunk],
            chunk,
            name,
            [hit for hit in hits.get(chunk, ()) if hit.target == name],
            *attribution,
            is_indirect=chunk not in directly_matched_chunks,
        )
        for (chunk, name), attribution in sorted(
            attributions.items(), key=lambda item: (context.index_by_chunk[item[0][0]], item[0][1])
        )
    ]
    primary_matches = {(match.entry, match.target) for match in matches if not match.chunk.is_redundant}
    enriched = {target.name: target for target in derived_targets}
    return (
        [
            match
            for match in matches
            if not match.chunk.is_redundant or (match.entry, match.target) not in primary_matches
        ],
        [
            target.merge(enriched[target.name]) if target.name in enriched else target
            for target in resolved_targets
        ],
    )


def _expand_aliases(target: Target) -> tuple[str, ...]:
    return tuple(name for name in build_name_forms(target.name, target.aliases).full if name != target.name)


def _iter_new_identifiers(original: Target, derived: Target) -> Iterator[Target]:
    """Yield a target with only the aliases and secrets that derived adds to original, if there are any."""
    known_identifiers = set(map(normalize_text, (original.name, *original.aliases, *original.secrets)))
    aliases = tuple(alias for alias in derived.aliases if normalize_text(alias) not in known_identifiers)
    secrets = tuple(secret for secret in derived.secrets if normalize_text(secret) not in known_identifiers)
    if aliases or secrets:
        yield Target(name=original.name, aliases=aliases, secrets=secrets)


def _search_derived_identifiers(
    entries: Sequence[ScanEntry],
    targets_by_name: dict[str, ResolvedTarget],
    derived_targets: Sequence[Target],
    known_hits: HitsByChunk,
) -> HitsByChunk:
    """Return the hits of derived aliases and secrets in chunks that do not yet have a hit for that target."""
    new_identifiers = [
        *_iter_new_identifiers(targets_by_name[target.name], target) for target in derived_targets
    ]
    new_hits = {
        chunk: [
            hit
            for hit in hits
            if all(hit.target != known_hit.target for known_hit in known_hits.get(chunk, ()))
        ]
        for chunk, hits in (
            _search_entries(entries, TargetMatcher(new_identifiers)) if new_identifiers else {}
        ).items()
    }
    return {chunk: hits for chunk, hits in new_hits.items() if hits}


def _search_entries(entries: Sequence[ScanEntry], matcher: TargetMatcher) -> HitsByChunk:
    hits_by_chunk: defaultdict[Chunk, list[TargetMatch]] = defaultdict(list)
    for entry in entries:
        for batch in _batch_adjacent_chunks(entry.chunks):
            try:
                hits = matcher.find(
                    "".join([_get_newline_terminated_text(chunk) for chunk in batch]),
                    is_binary=batch[0].is_binary,
                )
            except UnknowError:
                reason = f"{batch[0].location}: encoded too many layers deep"
                if reason not in entry.parsed_file.unread_reasons:
                    entry.parsed_file.unread_reasons.append(reason)
                continue
            chunk_offsets = (
                list(accumulate((len(_get_newline_terminated_text(chunk)) for chunk in batch), initial=0))
                if hits
                else []
            )
            for hit in hits:
                start, end = hit.span
                for index in range(
                    bisect_right(chunk_offsets, start) - 1, bisect_right(chunk_offsets, end - 1)
                ):
                    span = Span(max(0, start - chunk_offsets[index]), end - chunk_offsets[index])
                    hits_by_chunk[batch[index]].append(hit._replace(span=span))
    return dict(hits_by_chunk)


def _batch_adjacent_chunks(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    """Yield batches of adjacent chunks to search together, because a name or blob may wrap across lines."""
    batch: list[Chunk] = []
    for chunk in chunks:
        if batch and (
            not chunk.continues_previous
            or batch[0].location.endswith(" name")
            or len(batch) >= _MAX_CHUNKS_PER_BATCH
        ):
            yield batch
            batch = batch[-1:] if chunk.continues_previous and len(batch) > 1 else []
        batch.append(chunk)
    yield batch


def _get_newline_terminated_text(chunk: Chunk) -> str:
    return chunk.raw_text if chunk.raw_text.endswith("\n") else f"{chunk.raw_text}\n"
