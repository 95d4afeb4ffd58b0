"""Group the chunks that must be about the same person, and attribute each group to a target or a namesake.

A group is an anchor chunk, which usually names the person, and the chunks that continue or reference it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from unknow.identity.matching import TargetMatch
from unknow.identity.namesakes import IdentityVerdict, NamesakeClassifier
from unknow.identity.target import Target
from unknow.stores.formats.chunks import Chunk
from unknow.text.names import build_name_forms
from unknow.workflows.erasure.scan.context import ChunkContext
from unknow.workflows.erasure.scan.mixed_records import OTHER_PERSON_REASON, lists_other_people
from unknow.workflows.erasure.scan.ownership import has_other_owner, has_short_name
from unknow.workflows.erasure.scan.roles import has_only_role, is_handled_record

_MAX_REFERENCE_DEPTH = 8
UNRESOLVED = IdentityVerdict(
    "uncertain", "an earlier purge listed it as uncertain, and it is still unresolved"
)
_NAMED = IdentityVerdict("target", "it names the target, or continues a record that does")
_SHARED_NAME = IdentityVerdict("uncertain", "two people have this name, and nothing shows which one is meant")
_OTHER_OWNER = IdentityVerdict("uncertain", "it is linked to the target, but may be another person's record")
_ROLE_ONLY = IdentityVerdict(
    "uncertain", "the target only has a role in it, such as agent or author, so it may be another's record"
)
_SHARED_RECORD = IdentityVerdict("uncertain", OTHER_PERSON_REASON)
_LONGER_NAME = IdentityVerdict(
    "uncertain", "the name has further letters or middle names, so it may be another's"
)


def attribute_chunks(
    context: ChunkContext,
    hits: Mapping[Chunk, list[TargetMatch]],
    related_chunks: Mapping[str, set[Chunk]],
    targets: Sequence[Target],
    unresolved_chunks: Collection[Chunk] = (),
) -> dict[tuple[Chunk, str], IdentityVerdict]:
    """Decide for each chunk that is linked to a target whether it is about that target.

    Args:
        context: The index of all scanned chunks.
        hits: The matcher's hits, by chunk.
        related_chunks: By target name, the chunks that are about the target according to their context.
        targets: The targets that have at least one hit.
        unresolved_chunks: Chunks in which the name alone is not enough for a certain match.

    Returns:
        The identity and its reason, keyed by (chunk, target name).
    """
    hits_by_target: defaultdict[str, defaultdict[Chunk, list[TargetMatch]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for chunk, chunk_hits in hits.items():
        for hit in chunk_hits:
            hits_by_target[hit.target][chunk].append(hit)
    children_by_parent: defaultdict[Chunk, list[Chunk]] = defaultdict(list)
    for chunk, entry in context.entry_by_chunk.items():
        if parent_chunk := chunk.parent or (
            entry.name_chunk if chunk is not entry.name_chunk and not chunk.is_redundant else None
        ):
            children_by_parent[parent_chunk].append(chunk)
    attributions: dict[tuple[Chunk, str], IdentityVerdict] = {}
    for target in targets:
        target_hits = dict(hits_by_target[target.name])
        groups = _group_by_anchor(
            context, target_hits, related_chunks.get(target.name, set()), children_by_parent
        )
        for anchor, attribution in _attribute_groups(
            context, target, groups, target_hits, unresolved_chunks
        ).items():
            attributions |= {(chunk, target.name): attribution for chunk in groups[anchor]}
        chunks = {*group for group in groups.values()}
        verdicts = dict(_find_third_party_records(groups, chunks, target_hits, hits))
        for chunk in _find_uncertain_chunks(context, target, chunks, target_hits, verdicts):
            if attributions[chunk, target.name].identity == "target":
                attributions[chunk, target.name] = verdicts.get(chunk, _OTHER_OWNER)
    return attributions


def _find_third_party_records(
    groups: Mapping[Chunk, list[Chunk]],
    chunks: set[Chunk],
    target_hits: Mapping[Chunk, list[TargetMatch]],
    all_hits: Mapping[Chunk, list[TargetMatch]],
) -> Iterator[tuple[Chunk, IdentityVerdict]]:
    """Yield the chunks in which the target only has a role, or is one of several listed people."""
    for chunk, hits in target_hits.items():
        if not chunk.fields:
            if is_handled_record(chunk, hits):
                yield chunk, _ROLE_ONLY
            elif has_only_role(chunk, hits):
                followers = (member for member in groups.get(chunk, ()) if member not in target_hits)
                yield from ((member, _ROLE_ONLY) for member in followers)
        elif chunks.isdisjoint(set(chunk.referenced_chunks).difference(chunk.handler_chunks)):
            if is_handled_record(chunk, hits):
                yield chunk, _ROLE_ONLY
            elif lists_other_people(chunk, all_hits[chunk]):
                yield chunk, _SHARED_RECORD


def _find_uncertain_chunks(
    context: ChunkContext,
    target: Target,
    chunks: set[Chunk],
    target_hits: Mapping[Chunk, list[TargetMatch]],
    third_party_chunks: Collection[Chunk],
) -> set[Chunk]:
    """Return third_party_chunks, and the other members of chunks that may be another person's records."""
    name_forms = build_name_forms(target.name, target.aliases)
    uncertain = {
        chunk for chunk in chunks if has_other_owner(chunk, name_forms, chunks, is_match=chunk in target_hits)
    }
    uncertain.update(third_party_chunks)
    uncertain.update(
        chunk
        for chunk in chunks
        if chunk not in target_hits
        and chunk.parent not in chunks
        and context.is_weakly_linked(chunk, name_forms)
    )
    # A pronoun after another person's record may refer to that person.
    for previous, chunk in pairwise(sorted(chunks, key=context.index_by_chunk.__getitem__)):
        is_continuation = previous in uncertain and (
            context.get_document_key(previous) == context.get_document_key(chunk)
        )
        is_unanchored = (
            chunk not in target_hits and chunk.parent not in chunks and not chunk.referenced_chunks
        )
        if is_continuation and is_unanchored and chunk.prose and not has_short_name(chunk.prose, name_forms):
            uncertain.add(chunk)
    pending = list(uncertain)
    while pending:
        for child in context.referencing_chunks.get(pending.pop(), ()):
            is_inherited = child in chunks and child not in target_hits and child not in uncertain
            if is_inherited and uncertain.issuperset(chunks.intersection(child.referenced_chunks)):
                uncertain.add(child)
                pending.append(child)
    return uncertain


def _group_by_anchor(
    context: ChunkContext,
    target_hits: Mapping[Chunk, list[TargetMatch]],
    related_chunks: set[Chunk],
    children_by_parent: Mapping[Chunk, list[Chunk]],
) -> dict[Chunk, list[Chunk]]:
    """Return the groups keyed by anchor chunk. A group that contains its anchor lists it first."""
    chunks = set(target_hits)
    pending = list(target_hits)
    while pending:
        new_children = [chunk for chunk in children_by_parent.get(pending.pop(), ()) if chunk not in chunks]
        chunks.update(new_children)
        pending += new_children
    anchor_by_chunk: dict[Chunk, Chunk] = {}
    latest_anchor_by_document: dict[object, Chunk] = {}
    for chunk in sorted(chunks | related_chunks, key=context.index_by_chunk.__getitem__):
        document_key = context.get_document_key(chunk)
        if any(hit.kind in ("name", "alias") for hit in target_hits.get(chunk, ())):
            anchor_by_chunk[chunk] = latest_anchor_by_document[document_key] = chunk
        else:
            parent_chunk = chunk.parent or context.entry_by_chunk[chunk].name_chunk
            anchor_by_chunk[chunk] = (
                latest_anchor_by_document.get(document_key) if chunk.prose else None
            ) or anchor_by_chunk.get(parent_chunk, chunk)
    groups: defaultdict[Chunk, list[Chunk]] = defaultdict(list)
    for chunk in anchor_by_chunk:
        anchor = anchor_by_chunk[chunk]
        for _ in range(_MAX_REFERENCE_DEPTH):
            anchor = next(
                (anchor_by_chunk[parent] for parent in anchor.referenced_chunks if parent in anchor_by_chunk),
                anchor,
            )
        groups[anchor].insert(0 if chunk is anchor else len(groups[anchor]), chunk)
    return groups


def _attribute_groups(
    context: ChunkContext,
    target: Target,
    groups: Mapping[Chunk, list[Chunk]],
    target_hits: Mapping[Chunk, list[TargetMatch]],
    unresolved_chunks: Collection[Chunk],
) -> dict[Chunk, IdentityVerdict]:
    """Return the attribution of each group, keyed by anchor chunk."""
    confirmed_anchors = {
        anchor
        for anchor, chunks in groups.items()
        for chunk in chunks
        if any(hit.kind in ("secret", "text") and not hit.ambiguity for hit in target_hits.get(chunk, ()))
    }
    ambiguous = {
        anchor: IdentityVerdict("uncertain", target_hits[anchor][0].ambiguity)
        for anchor in groups
        if anchor in target_hits
        and anchor not in confirmed_anchors
        and all(hit.ambiguity for hit in target_hits[anchor])
    }
    unambiguous = {anchor: chunks for anchor, chunks in groups.items() if anchor not in ambiguous}
    resolved_attributions, is_name_shared = NamesakeClassifier(
        target, context.get_shared_contacts
    ).classify_groups(unambiguous, confirmed_anchors)
    attributions_by_document: defaultdict[object, dict[str, IdentityVerdict]] = defaultdict(dict)
    for anchor, attribution in resolved_attributions.items():
        # Records in one file are independent, so one does not resolve the identity of another.
        if not anchor.fields:
            attributions_by_document[context.get_document_key(anchor)][attribution.identity] = attribution
    exact_match_chunks = {
        chunk
        for chunk, hits in target_hits.items()
        if not all(hit.may_be_partial or hit.ambiguity for hit in hits)
    }
    exact_match_documents = {
        context.get_document_key(chunk) for chunk in exact_match_chunks if chunk.prose and not chunk.fields
    }
    attributions = dict(ambiguous)
    for anchor in unambiguous:
        # If all resolved groups of a document agree, their identity applies to the whole document.
        document_attributions = (
            attributions_by_document[context.get_document_key(anchor)]
            if anchor.prose or anchor is context.entry_by_chunk[anchor].name_chunk
            else {}
        )
        if anchor in resolved_attributions or len(document_attributions) == 1:
            attributions[anchor] = resolved_attributions.get(anchor) or next(
                iter(document_attributions.values())
            )
        elif (
            anchor in target_hits
            and anchor not in exact_match_chunks
            and context.get_document_key(anchor) not in exact_match_documents
        ):
            attributions[anchor] = _LONGER_NAME
        else:
            attributions[anchor] = (
                _SHARED_NAME if is_name_shared else UNRESOLVED if anchor in unresolved_chunks else _NAMED
            )
    return attributions
