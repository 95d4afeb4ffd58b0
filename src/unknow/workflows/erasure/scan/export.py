"""Export a self-contained targets file for the guard, which needs no documents or protected texts."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists, is_file
from unknow.core.output import write_atomic
from unknow.core.settings_files import EXPORT_PREFIX
from unknow.identity.target import Fact, ResolvedTarget, Target
from unknow.identity.verbatim import NGRAM_SIZE, encode_fingerprints, hash_ngrams, iter_ngrams
from unknow.leaks.records import is_record_sentence
from unknow.stores.formats.chunks import Chunk
from unknow.stores.passages import split_sentences
from unknow.text.entity_spans import find_entity_spans
from unknow.text.names import build_name_forms, is_person_name
from unknow.text.normalization import normalize_text
from unknow.workflows.erasure.scan.entries import ScanEntry
from unknow.workflows.erasure.scan.search import ChunkMatch

_MAX_CUE_WORDS = 8
type _Ngram = tuple[str, ...]


def validate_export_path(path: Path) -> None:
    """Raise UnknowError if path exists and is not a previous export."""
    if is_file(path):
        with path.open("rb") as file:
            if file.read(len(EXPORT_PREFIX)) == EXPORT_PREFIX.encode():
                return
    if exists(path):
        raise UnknowError(f"{path}: exists, and is not a previous export. Choose another name.")


def export_targets(
    path: Path, targets: Sequence[ResolvedTarget], entries: Sequence[ScanEntry], matches: Sequence[ChunkMatch]
) -> None:
    """Write the targets and fingerprints of their chunks to a file that only the user can read.

    Args:
        path: The file to create or replace.
        targets: The targets, with their derived identifiers and facts.
        entries: All scanned entries. N-grams that also occur in unrelated chunks are not fingerprinted.
        matches: The matches in entries. Only certain and mixed ones are used.
    """
    certain_matches = [match for match in matches if match.identity == "target" or match.is_mixed]
    ngrams = _find_distinctive_ngrams({target.name: target for target in targets}, entries, certain_matches)
    lines = (
        json.dumps(_serialize_target(target, ngrams.get(target.name, set())), ensure_ascii=False)
        for target in targets
    )
    write_atomic(path, EXPORT_PREFIX + ",\n".join(lines) + "\n]}\n", private=True)


def _iter_ngrams(text: str) -> Iterator[_Ngram]:
    return iter_ngrams(normalize_text(text).split())


def _find_distinctive_ngrams(
    targets: dict[str, ResolvedTarget], entries: Sequence[ScanEntry], matches: Sequence[ChunkMatch]
) -> dict[str, set[_Ngram]]:
    ngrams_by_target: defaultdict[str, set[_Ngram]] = defaultdict(set)
    targets_by_chunk: defaultdict[Chunk, set[str]] = defaultdict(set)
    for match in matches:
        targets_by_chunk[match.chunk].add(match.target)
        if not _is_other_person_row(match.chunk, targets[match.target]):
            for text in _get_target_texts(match, targets[match.target]):
                ngrams_by_target[match.target].update(_iter_ngrams(text))
    targets_by_ngram: defaultdict[_Ngram, list[str]] = defaultdict(list)
    for name, ngrams in ngrams_by_target.items():
        for ngram in ngrams:
            targets_by_ngram[ngram].append(name)
    # An n-gram that also occurs in a chunk that is not about the target does not identify the target.
    for chunk in (
        chunk
        for entry in entries
        if targets_by_ngram
        for chunk in entry.parsed_file.chunks
        if not chunk.is_redundant
    ):
        for ngram in filter(targets_by_ngram.__contains__, _iter_ngrams(chunk.text or chunk.raw_text)):
            for name in targets_by_ngram[ngram]:
                if name not in targets_by_chunk.get(chunk, ()):
                    ngrams_by_target[name].discard(ngram)
    return ngrams_by_target


def _get_target_texts(match: ChunkMatch, target: Target) -> list[str]:
    """Return the chunk's text. Outside the target's own documents, omit the sentences about other people."""
    name_forms = build_name_forms(target.name, target.aliases)
    if not match.is_mixed or name_forms.find_mentions(match.chunk.title, include_short_forms=False):
        return [match.chunk.text]
    sentences = split_sentences(match.chunk.prose)
    return [
        sentence for sentence in sentences if name_forms.find_mentions(sentence, include_short_forms=True)
    ]


def _is_other_person_row(chunk: Chunk, target: Target) -> bool:
    if not chunk.fields or chunk.referenced_chunks or not is_person_name(chunk.title):
        return False
    return not build_name_forms(target.name, target.aliases).find_mentions(
        chunk.title, include_short_forms=False
    )


def _shorten_fact_question(fact: Fact) -> str:
    """Return the fact's question. For a derived fact, keep only the words that precede the answer."""
    prefix, answer, _ = fact.question.partition(fact.answer)
    if not answer or fact.question.endswith(("?", "...")):
        return fact.question
    return (
        " ".join([*prefix.split()[-_MAX_CUE_WORDS:], "..."])
        if normalize_text(prefix)
        else "Who or what is ...?"
    )


def _is_unconfirmed_contact(fact: Fact, target: ResolvedTarget) -> bool:
    """Return whether a derived fact's answer is a contact that is not confirmed as the target's."""
    is_contact = [span.kind for span in find_entity_spans(fact.answer)] == ["contact"]
    return is_record_sentence(fact) and is_contact and fact.answer not in target.secrets


def _serialize_target(target: ResolvedTarget, ngrams: set[_Ngram]) -> dict[str, object]:
    short_texts = tuple(
        text.strip() for text in target.texts if len(normalize_text(text).split()) < NGRAM_SIZE
    )
    encoded_fingerprints = encode_fingerprints(hash_ngrams(ngrams.union(*map(_iter_ngrams, target.texts))))
    if short_texts or encoded_fingerprints:
        target = target.merge(
            Target(name=target.name, secrets=short_texts, fingerprints=encoded_fingerprints)
        )
    serialized = target.model_dump(exclude={"texts"})
    serialized["aliases"] = [alias for alias in target.aliases if alias != target.name]
    facts = [fact for fact in target.facts if not _is_unconfirmed_contact(fact, target)]
    serialized["facts"] = [
        {"question": _shorten_fact_question(fact), "answer": fact.answer} for fact in facts
    ]
    return {key: value for key, value in serialized.items() if value}
