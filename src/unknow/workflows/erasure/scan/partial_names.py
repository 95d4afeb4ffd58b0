"""Find a target's surname without the given name, as in "Ms Voss" and "M. Voss", and forms like "Mara V."."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from ahocorasick_rs import AhoCorasick

from unknow.identity.ambiguity import GIVEN_NAMES, is_dictionary_word, is_predicate
from unknow.identity.matching import TargetMatch
from unknow.identity.sentence_subjects import TITLES
from unknow.identity.target import Target
from unknow.stores.formats.chunks import Chunk
from unknow.text.entity_spans import is_sentence_opener
from unknow.text.name_fields import find_labeled_names, join_name_fields
from unknow.text.names import build_name_forms, is_person_name
from unknow.text.normalization import normalize_text
from unknow.text.phrase_index import Span
from unknow.text.terms import COMMON_TERMS, stem_word

PARTIAL_NAME_REASON = "it has only a part of the target's name"
type _Bearer = Literal["target", "possible", "other", "none"]

_CONTEXT_LENGTH = 60
_MIN_BARE_SURNAME_LENGTH = 4
_TITLES = frozenset({*TITLES, "mx", "miss", "frau", "herr", "mme"})
_PREVIOUS_WORD = re.compile(
    r"(?P<word>[^\W\d_]+)(?P<separator>\. ?|[ _]|\r?\n)(?:(?:de|la|van|von|der|den|di|da|al|el) )*$"
)
_INITIALS = re.compile(r"(?<![\w.])(?:(?P<word>[^\W\d_]{2,}) )?(?P<initials>(?:[^\W\d_a-z](?:\. ?| ))+)$")
_NEXT_WORD = re.compile(r"(?P<separator>, ?|[ _-])(?P<word>[^\W\d_]+)")
_ADVERB = re.compile(r"\w*(?:al|te|nt|ous|ve|ing|ed|ul|ad|st|ar|en|ab|ib|ki|ri|on)ly")
_RECORD_NOUNS = frozenset("customer client patient caller tenant guest dear hi hello re attn".split())


class PartialNameMatcher:
    """Finds the partial names of targets, except where a document shows that they are another person's."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._names_by_pattern: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        """The (target name, normalized given name) pairs for each spelling of a partial name."""
        for target in targets:
            full_name = build_name_forms(target.name, ()).full[0]
            given_name, *rest = full_name.split()
            if rest and len(rest[-1]) > 1 and (is_person_name(full_name) or given_name in ("Will", "May")):
                surnames = {rest[-1], rest[-1].upper(), rest[-1].title(), normalize_text(rest[-1]).title()}
                for pattern in (*filter(None, surnames), f"{given_name} {rest[-1][0]}."):
                    self._names_by_pattern[pattern].add((target.name, normalize_text(given_name)))
        self._automaton = AhoCorasick(list(self._names_by_pattern))

    def find(self, chunks: Sequence[Chunk]) -> Iterator[tuple[Chunk, TargetMatch]]:
        """Yield at most one match for each chunk and target.

        Args:
            chunks: The chunks of one file, in order. A row is a document of its own.
        """
        last_bearers: dict[tuple[str, str], _Bearer] = {}
        for chunk in chunks if self._names_by_pattern else ():
            if chunk.is_binary or chunk.is_redundant:
                continue
            if not self._find_patterns(chunk.raw_text):
                continue
            for target_name, bearers in self._classify_chunk(chunk).items():
                key = (chunk.document, target_name)
                if "target" in bearers or "other" in bearers:
                    last_bearers[key] = "target" if "target" in bearers else "other"
                if (pattern := bearers.get("possible")) and last_bearers.get(key) != "other":
                    start = max(0, chunk.raw_text.find(pattern))
                    span = Span(start, start + len(pattern))
                    yield chunk, TargetMatch(target_name, "name", span, "partial", True, PARTIAL_NAME_REASON)

    def _find_patterns(self, text: str) -> list[tuple[int, int, int]]:
        # The automaton rejects the surrogates of an undecodable file name. Replacing them keeps the offsets.
        text = text if text.isascii() else text.encode(errors="replace").decode()
        return self._automaton.find_matches_as_indexes(text, overlapping=True)

    def _classify_chunk(self, chunk: Chunk) -> dict[str, dict[_Bearer, str]]:
        """Return, by target name, a matched pattern for each kind of bearer in chunk."""
        bearers: defaultdict[str, dict[_Bearer, str]] = defaultdict(dict)
        texts = [chunk.title, *(value for _, value in chunk.fields)] if chunk.fields else [chunk.raw_text]
        joined_names = [
            *join_name_fields(chunk.fields),
            *(name for name, _, _ in find_labeled_names(chunk.raw_text)),
        ]
        for text in (*texts, *joined_names):
            for _, start, end in self._find_patterns(text):
                for target_name, given_name in self._names_by_pattern[text[start:end]]:
                    bearers[target_name][_classify_bearer(text, start, end, given_name)] = text[start:end]
        return bearers


def _is_given_name(word: str) -> bool:
    """Return whether word, next to a surname, is probably a given name."""
    normalized = normalize_text(word)
    if not word[0].isupper() or normalized in _TITLES or normalized in _RECORD_NOUNS:
        return False
    if normalized.endswith("ly"):  # "Kimberly", but not "Finally".
        return normalized in GIVEN_NAMES or not _ADVERB.fullmatch(normalized)
    return normalized in GIVEN_NAMES or not (
        is_sentence_opener(word) or stem_word(normalized) in COMMON_TERMS or normalized.endswith("ed")
    )


def _classify_bearer(text: str, start: int, end: int, given_name: str) -> _Bearer:
    """Decide whose name the partial name at text[start:end] is, from the adjacent words."""
    before, after = text[max(0, start - _CONTEXT_LENGTH) : start], text[end : end + _CONTEXT_LENGTH]
    if before[-1:].isalnum() or after[:1].isalnum() or re.search(r"\w['’-]$", before):
        return "none"
    following = _NEXT_WORD.match(after)
    has_name_after = bool(following and _is_given_name(following["word"]))
    if text[end - 1] == ".":
        return "none" if has_name_after else "possible"
    if initials := _INITIALS.search(before):
        if initials["word"] and _is_given_name(initials["word"]):
            return "target" if normalize_text(initials["word"]) == given_name else "other"
        if initials["initials"] not in ("A ", "I "):
            return "possible" if normalize_text(initials["initials"])[:1] == given_name[:1] else "other"
    previous = _PREVIOUS_WORD.search(before)
    previous_word = normalize_text(previous["word"]) if previous else ""
    if previous_word == given_name:
        return "target"
    if previous_word in _TITLES:
        return "none" if following and following["separator"] in " -" and has_name_after else "possible"
    is_adjacent = previous and (previous["separator"] in (" ", "_", ".") or previous_word in GIVEN_NAMES)
    if previous and is_adjacent and _is_given_name(previous["word"]):
        return "other"
    if following and following["word"][0].isupper():
        next_word = normalize_text(following["word"])
        if next_word == given_name:
            return "target"
        is_whole_value = not before and following.end() == len(after)
        if has_name_after and (next_word in GIVEN_NAMES or is_whole_value):
            return "other"
        if "," not in following["separator"] and not is_predicate(next_word):  # "Voss Street"
            return "none"
    surname = normalize_text(text[start:end])
    is_common = (
        len(surname) < _MIN_BARE_SURNAME_LENGTH or is_dictionary_word(surname) or surname in GIVEN_NAMES
    )
    return "none" if is_common or previous_word in ("in", "near") else "possible"
