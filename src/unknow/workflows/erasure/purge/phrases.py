"""Build the phrases that a purge stores as tombstones, and searches for in the file's bytes."""

from collections.abc import Collection, Iterator, Sequence

from unknow.identity import mentions
from unknow.identity.target import ResolvedTarget
from unknow.identity.verbatim import NGRAM_SIZE
from unknow.text.names import build_name_forms
from unknow.text.normalization import normalize_text

# If every n-gram were hashed, a text could be reconstructed by guessing one word at a time.
_NGRAM_STRIDE = 4
_RESIDUE_PHRASE_LENGTH = 60


def build_name_phrases(target: ResolvedTarget) -> Iterator[str]:
    """Yield the normalized forms of the names of `target`, in both word orders."""
    for name in build_name_forms(target.name, target.aliases).full:
        yield from (
            *mentions.iter_normalized_names(name),
            mentions.invert_name(name),
            mentions.invert_name(normalize_text(name)),
        )


def build_literal_phrases(target: ResolvedTarget) -> Iterator[str]:
    """Yield the forms of the secrets of `target`, and sampled n-grams of its protected texts."""
    for secret in target.secrets:
        yield from mentions.iter_secret_forms(secret)
    for words in (normalize_text(text).split() for text in target.texts):
        for start in range(0, max(1, len(words) - NGRAM_SIZE + 1), _NGRAM_STRIDE):
            yield " ".join(words[start : start + NGRAM_SIZE])


def iter_residue_phrases(targets: Sequence[ResolvedTarget], removed_texts: Collection[str]) -> Iterator[str]:
    """Yield the identifiers of `targets`, and the start and end of each of `removed_texts`."""
    for target in targets:
        yield from (target.name, *target.aliases, *target.secrets, *normalize_text(target.name).split())
        yield from (*build_name_phrases(target), *build_literal_phrases(target))
    for text in removed_texts:
        yield from (text[:_RESIDUE_PHRASE_LENGTH], text[-_RESIDUE_PHRASE_LENGTH:])
