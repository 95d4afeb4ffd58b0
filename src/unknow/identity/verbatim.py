"""Detect word n-grams copied from a protected text, or from a passage that is stored only as fingerprints."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from heapq import merge

import numpy as np
from numpy.typing import NDArray

from unknow.identity.target import FINGERPRINT_LENGTH, Target
from unknow.text.normalization import Word, normalize_text
from unknow.text.phrase_index import PhraseIndex, Span

NGRAM_SIZE = 8
# A shorter overlap with the question is treated as coincidence, not as a quotation.
_QUOTE_NGRAM_SIZE = 4
_HASH_BYTES = FINGERPRINT_LENGTH * 3 // 4


def iter_ngrams(normalized_words: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Iterate over every window of `NGRAM_SIZE` consecutive words.

    Args:
        normalized_words: A text's normalized words, in order.

    Returns:
        The overlapping n-grams. There are none if the text has fewer than `NGRAM_SIZE` words.
    """
    return zip(*[normalized_words[offset:] for offset in range(NGRAM_SIZE)], strict=False)


def hash_ngrams(ngrams: Iterable[Sequence[str]]) -> list[bytes]:
    """Compute fingerprint hashes. Exports store them, so the hash function must never change.

    Args:
        ngrams: Sequences of normalized words.

    Returns:
        A 6-byte hash for each n-gram, in order.
    """
    return [blake2b(" ".join(ngram).encode(), digest_size=_HASH_BYTES).digest() for ngram in ngrams]


def compute_ngram_hashes(normalized_words: Sequence[str]) -> list[bytes]:
    """Compute the fingerprint hashes of a text.

    Args:
        normalized_words: The text's normalized words, in order.

    Returns:
        One hash per n-gram, in text order.
    """
    return hash_ngrams(iter_ngrams(normalized_words))


def encode_fingerprints(hashes: Iterable[bytes]) -> str:
    """Encode hashes as a `Target.fingerprints` value.

    Args:
        hashes: Hashes from `hash_ngrams`.

    Returns:
        The distinct hashes in base64. They are sorted, which discards the order of the text.
    """
    return b64encode(b"".join(sorted(set(hashes)))).decode()


def decode_fingerprints(encoded: str) -> list[bytes]:
    """Decode the fingerprints of a target.

    Args:
        encoded: A `Target.fingerprints` value: concatenated hashes in Base64.

    Returns:
        The n-gram hashes, in stored order.
    """
    hashes = b64decode(encoded)
    return [hashes[start : start + _HASH_BYTES] for start in range(0, len(hashes), _HASH_BYTES)]


class _FingerprintIndex:
    """Fingerprints in one sorted array, because a dict of millions of hashes takes ten times the memory."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._names = [target.name for target in targets]
        hashes = _hashes_to_uint64(b64decode("".join(target.fingerprints for target in targets)))
        counts = [len(target.fingerprints) // FINGERPRINT_LENGTH for target in targets]
        order = np.argsort(hashes)
        self._hashes = hashes[order]
        self._owners = np.repeat(np.arange(len(targets), dtype=np.int32), counts)[order]

    def find(self, word_texts: Sequence[str]) -> Iterator[tuple[int, str]]:
        """Yield the word index and target name of each indexed n-gram in `word_texts`."""
        if len(word_texts) < NGRAM_SIZE:
            return
        hashes = _hashes_to_uint64(b"".join(compute_ngram_hashes(word_texts)))
        first_indices = self._hashes.searchsorted(hashes)
        for position in np.flatnonzero(self._hashes.take(first_indices, mode="clip") == hashes).tolist():
            stop = self._hashes.searchsorted(hashes[position], "right")
            for owner in self._owners[first_indices[position] : stop].tolist():
                yield position, self._names[owner]


def _hashes_to_uint64(packed_hashes: bytes) -> NDArray[np.uint64]:
    padded = np.zeros((len(packed_hashes) // _HASH_BYTES, 8), np.uint8)
    padded[:, :_HASH_BYTES] = np.frombuffer(packed_hashes, np.uint8).reshape(-1, _HASH_BYTES)
    return padded.view(np.uint64).ravel()


class VerbatimIndex:
    """An index of the targets' protected texts and fingerprints."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets_by_hash: dict[int, frozenset[str]] = {}
        short_texts = []
        for target in targets:
            for text in map(normalize_text, target.texts):
                text_words = text.split()
                if len(text_words) < NGRAM_SIZE:
                    short_texts.append((text, (target.name, text)))
                else:
                    self._index_ngrams(target.name, text_words)
        self._short_texts = PhraseIndex(short_texts)
        fingerprinted_targets = [target for target in targets if target.fingerprints]
        self._fingerprint_index = _FingerprintIndex(fingerprinted_targets) if fingerprinted_targets else None

    def _index_ngrams(self, target: str, text_words: Sequence[str]) -> None:
        owner = frozenset([target])
        for ngram_hash in _iter_window_hashes(text_words, NGRAM_SIZE):
            owners = self._targets_by_hash.setdefault(ngram_hash, owner)
            if target not in owners:
                self._targets_by_hash[ngram_hash] = owners | owner

    def iter_phrases(self) -> Iterator[str]:
        """Iterate over the normalized protected texts that are shorter than `NGRAM_SIZE` words."""
        return iter(self._short_texts)

    def may_match(self, normalized_words: Sequence[str]) -> bool:
        """Prefilter a text for `find`, without computing offsets.

        Args:
            normalized_words: The text's normalized words, in order.

        Returns:
            False if `find` cannot match. True does not guarantee a match.
        """
        return self._short_texts.may_match("".join(normalized_words)) or bool(
            self._find_copied_ranges(normalized_words)
        )

    def find(self, words: Sequence[Word], question_words: Sequence[Word]) -> Iterator[tuple[str, Span]]:
        """Find the protected text that `words` reproduce.

        Args:
            words: The words of the text to search.
            question_words: The words of the question. What it quotes does not count as reproduced.

        Yields:
            The target's name and the span of each reproduced passage.
        """
        fully_quoted = {label for label, _ in self._short_texts.find(question_words)}
        for (target, text), span in self._short_texts.find(words):
            if (target, text) not in fully_quoted:
                yield target, span
        if not (self._targets_by_hash or self._fingerprint_index):
            return
        word_texts = [word.text for word in words]
        runs = self._find_copied_ranges(word_texts)
        quoted_positions = (
            _find_quoted_positions(word_texts, [word.text for word in question_words]) if runs else set()
        )
        for target, run in runs:
            unquoted_positions = [position for position in run if position not in quoted_positions]
            if len(unquoted_positions) >= NGRAM_SIZE:
                yield target, Span(words[unquoted_positions[0]].start, words[unquoted_positions[-1]].end)

    def _find_copied_ranges(self, word_texts: Sequence[str]) -> list[tuple[str, range]]:
        runs_by_target: dict[str, list[range]] = {}
        text_matches = (
            (position, target)
            for position, ngram_hash in enumerate(
                _iter_window_hashes(word_texts, NGRAM_SIZE) if self._targets_by_hash else ()
            )
            for target in self._targets_by_hash.get(ngram_hash, ())
        )
        for position, target in merge(
            text_matches, self._fingerprint_index.find(word_texts) if self._fingerprint_index else ()
        ):
            runs = runs_by_target.setdefault(target, [])
            start = runs.pop().start if runs and runs[-1].stop >= position else position
            runs.append(range(start, position + NGRAM_SIZE))
        return [(target, run) for target, runs in runs_by_target.items() for run in runs]


def _find_quoted_positions(word_texts: Sequence[str], question_words: Sequence[str]) -> set[int]:
    question_hashes = set(_iter_window_hashes(question_words, _QUOTE_NGRAM_SIZE))
    return {
        *range(start, start + _QUOTE_NGRAM_SIZE)
        for start, ngram_hash in enumerate(_iter_window_hashes(word_texts, _QUOTE_NGRAM_SIZE))
        if ngram_hash in question_hashes
    }


def _iter_window_hashes(word_texts: Sequence[str], size: int) -> Iterator[int]:
    """Iterate over a 64-bit hash of each window of `size` words, valid in this process only."""
    return map(hash, zip(*(word_texts[offset:] for offset in range(size)), strict=False))
