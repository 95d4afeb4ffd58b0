"""Tombstones: salted hashes of a purged target's identifiers, which match it without storing its name."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate

from unknow.identity.ambiguity import explain_ambiguity
from unknow.identity.verbatim import compute_ngram_hashes, decode_fingerprints
from unknow.text.normalization import Word, normalize_text, tokenize_words

_SELECT_NEXT_LENGTH = "SELECT min(length) FROM tombstones WHERE length > ?"
_INSERT_TOMBSTONE = "INSERT OR IGNORE INTO tombstones VALUES (?, ?)"
_SELECT_TOMBSTONE = "SELECT 1 FROM tombstones WHERE length = ? AND digest = ?"
_FINGERPRINT_MARKER = 0
"""The `length` of a row that stores the digest of a text fingerprint."""
_UNRESOLVED_MARKER = -1
"""The `length` of a row that stores the digest of an uncertain record, then that of its target's name."""
_KEPT_MARKER = -2
"""The `length` of a row with the same two digests, for an uncertain record that the user chose to keep."""
_DIGEST_BYTES = 16
_LITERAL_PREFIX = "="
"""Marks a phrase that is refused in any context, unlike a name."""


def _compute_salted_digest(text: str, salt: bytes) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=_DIGEST_BYTES, salt=salt).digest()


def _read_salt(connection: sqlite3.Connection) -> bytes:
    salt: bytes = connection.execute("SELECT value FROM salt").fetchone()[0]
    return salt


def write_tombstones(
    connection: sqlite3.Connection, phrases: Iterable[str], *, is_literal: bool = False
) -> None:
    """Store a tombstone for each phrase.

    Args:
        connection: The memory database.
        phrases: Normalized names, secrets or texts.
        is_literal: True for secrets and texts, which match in any context. Names match only where
            unambiguous.
    """
    salt = _read_salt(connection)
    unspaced_phrases = {phrase.replace(" ", "") for phrase in phrases if phrase}
    prefixes = ("", _LITERAL_PREFIX) if is_literal else ("",)
    rows = [
        (len(unspaced), _compute_salted_digest(prefix + unspaced, salt))
        for unspaced in unspaced_phrases
        for prefix in prefixes
    ]
    connection.executemany(_INSERT_TOMBSTONE, rows)


def _sample_fingerprint_rows(hashes: Iterable[bytes], salt: bytes) -> list[tuple[int, bytes]]:
    """Return rows for a quarter of `hashes`. With all of them, a text could be recovered word by word."""
    return [
        (_FINGERPRINT_MARKER, _compute_salted_digest(shingle_hash.hex(), salt))
        for shingle_hash in hashes
        if shingle_hash[0] % 4 == 0
    ]


def write_fingerprint_tombstones(connection: sqlite3.Connection, fingerprints: str) -> None:
    """Store tombstones for protected texts that are known only by their fingerprints, as in an export.

    Args:
        connection: The memory database.
        fingerprints: The packed fingerprints of a `Target`.
    """
    connection.executemany(
        _INSERT_TOMBSTONE, _sample_fingerprint_rows(decode_fingerprints(fingerprints), _read_salt(connection))
    )


def mark_unresolved_records(connection: sqlite3.Connection, records: Iterable[tuple[str, str]]) -> None:
    """Mark records as uncertain matches, so that later purges still list them.

    The evidence that made a record uncertain, such as a conflicting birth date, may be in entries that this
    purge deletes.

    Args:
        connection: The memory database.
        records: Pairs of a record's key and a target's name. Only their digests are stored.
    """
    salt = _read_salt(connection)
    rows = [
        (
            _UNRESOLVED_MARKER,
            _compute_salted_digest(key, salt) + _compute_salted_digest(normalize_text(name), salt),
        )
        for key, name in records
    ]
    connection.executemany(_INSERT_TOMBSTONE, rows)


def find_unresolved_records[Record](
    connection: sqlite3.Connection,
    records: Iterable[Record],
    get_key: Callable[[Record], str],
    names: Iterable[str],
) -> dict[Record, set[str]]:
    """Find the records that an earlier purge marked as uncertain matches.

    Args:
        connection: The memory database.
        records: The candidate records.
        get_key: Returns the key under which a record was marked.
        names: The names of the current targets.

    Returns:
        Each marked record, with those of `names` for which it was marked.
    """
    salt = _read_salt(connection)
    marked = _read_marks(connection, _UNRESOLVED_MARKER, names)
    return {
        record: set(matched_names)
        for record in (records if marked else ())
        if (matched_names := marked.get(_compute_salted_digest(get_key(record), salt)))
    }


def _read_marks(connection: sqlite3.Connection, marker: int, names: Iterable[str]) -> dict[bytes, set[str]]:
    """Return, by record digest, those of `names` for which a row with `marker` is stored."""
    salt = _read_salt(connection)
    names_by_digest = {_compute_salted_digest(normalize_text(name), salt): name for name in names}
    marked: defaultdict[bytes, set[str]] = defaultdict(set)
    for (digests,) in connection.execute("SELECT digest FROM tombstones WHERE length = ?", (marker,)):
        if name := names_by_digest.get(digests[_DIGEST_BYTES:]):
            marked[digests[:_DIGEST_BYTES]].add(name)
    return marked


def _find_word_spans_of_length(text_words: Sequence[Word], length: int) -> Iterator[tuple[str, int, int]]:
    """Yield each run of whole words that has `length` letters, with its start and end in the text."""
    letters = "".join(word.text for word in text_words)
    offsets = accumulate((len(word.text) for word in text_words), initial=0)
    indexes = {offset: index for index, offset in enumerate(offsets)}
    for offset, index in indexes.items():
        if stop := indexes.get(offset + length):
            yield letters[offset : offset + length], text_words[index].start, text_words[stop - 1].end


def matches_tombstone(connection: sqlite3.Connection, text: str) -> bool:
    """Return whether `text` contains a secret, a protected text or an unambiguous name of a purged target."""
    salt, text_words, length = _read_salt(connection), tokenize_words(text), 0
    without_initials = [word for word in text_words if len(word.text) > 1 or not word.text.islower()]

    def has_tombstone(letters: str) -> bool:
        return bool(
            connection.execute(_SELECT_TOMBSTONE, (length, _compute_salted_digest(letters, salt))).fetchone()
        )

    while length := connection.execute(_SELECT_NEXT_LENGTH, (length,)).fetchone()[0]:
        for letters, start, end in {
            *_find_word_spans_of_length(text_words, length),
            *_find_word_spans_of_length(without_initials, length),
        }:
            if has_tombstone(letters) and (
                has_tombstone(_LITERAL_PREFIX + letters) or not explain_ambiguity(text, start, end)
            ):
                return True
    if not connection.execute("SELECT 1 FROM tombstones WHERE length = ?", (_FINGERPRINT_MARKER,)).fetchone():
        return False
    hashes = compute_ngram_hashes([word.text for word in text_words])
    return any(
        connection.execute(_SELECT_TOMBSTONE, row).fetchone()
        for row in _sample_fingerprint_rows(hashes, salt)
    )


def build_record_key(table: str, values: Sequence[object]) -> str:
    """Return a content-based key for the row of `table` with these `values`. VACUUM may renumber rows."""
    return repr((table, *values))


def mark_kept_records(connection: sqlite3.Connection, records: Iterable[tuple[str, str]]) -> None:
    """Store the user's decision to keep uncertain matches, so that `scan` does not report them.

    Args:
        connection: The memory database.
        records: Pairs of a record's key and a target's name. Only their digests are stored.
    """
    salt = _read_salt(connection)
    digests = (
        _compute_salted_digest(key, salt) + _compute_salted_digest(normalize_text(name), salt)
        for key, name in records
    )
    connection.executemany(_INSERT_TOMBSTONE, [(_KEPT_MARKER, digest) for digest in digests])


def find_kept_records[Record](
    connection: sqlite3.Connection, keyed_records: Iterable[tuple[Record, str]], names: Iterable[str]
) -> dict[Record, set[str]]:
    """Find the records that `mark_kept_records` marked, and that have not changed since.

    Args:
        connection: The memory database.
        keyed_records: Pairs of a candidate record and its key. They are read only if a mark exists.
        names: The names of the current targets.

    Returns:
        Each marked record, with those of `names` for which it was marked.
    """
    marked = _read_marks(connection, _KEPT_MARKER, names)
    salt = _read_salt(connection)
    return {
        record: set(matched_names)
        for record, key in (keyed_records if marked else ())
        if (matched_names := marked.get(_compute_salted_digest(key, salt)))
    }
