"""Find where a text, or a decoded variant of it, names or quotes a target."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from ahocorasick_rs import AhoCorasick

from unknow.identity.ambiguity import explain_ambiguity
from unknow.identity.mentions import MentionIndex
from unknow.identity.target import Target
from unknow.identity.verbatim import VerbatimIndex
from unknow.text.decoding import iter_decoded_texts, may_be_encoded
from unknow.text.name_fields import find_labeled_names
from unknow.text.names import is_person_name
from unknow.text.normalization import Word, normalize_text, tokenize_words
from unknow.text.phrase_index import PhraseIndex, Span

MatchKind = Literal["name", "alias", "secret", "text", "context"]
SPLIT_NAME = "in parts"

_NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())
_NON_ASCII_RUN = re.compile(r"[^\x00-\x7f]+")
_BARE_NAME = re.compile(r"[^\W_]+(?:(?: +|[_.+'’-])[^\W_]+)*")
# Adjacent cells of a row, vCard or SQL dump. Once tags are stripped, HTML cells are separated by an empty
# line.
_ADJACENT_CELLS = re.compile(
    r"""(?<!\w )[\w'’. -]+?(?:["']? *[;|\t] *["']?|["'], *["']|\n\s*\n\s*)[\w'’. -]+"""
)
_MAX_MIDDLE_NAMES = 2
_NUMBER_SUFFIX_LENGTH = 6
_MIN_SUBSTRING_LENGTH = 7
_MIN_FINGERPRINT_WORDS = 16
_STOCK_PHRASE_REASON = "it shares only a short phrase with the target's records"
_RESPACED_REASON = "it has the letters of the name, but different word boundaries"
_OTHER_INITIAL_REASON = "the middle initial differs from the target's"
_WINDOW_LENGTH, _WINDOW_OVERLAP = 200_000, 2_000


class TargetMatch(NamedTuple):
    """A match of a target's name, alias, secret or protected text."""

    target: str
    kind: MatchKind
    span: Span
    method: str = ""
    """The decoding steps or the name variant that produced the match, or "" for a literal match."""
    may_be_partial: bool = False
    """Whether adjacent letters or words could make the match part of another person's name."""
    ambiguity: str = ""
    """Why the match alone is not evidence of the target, or "" if it is unambiguous."""


def _normalize_without_spaces(text: str) -> str:
    """Return `normalize_text(text)` without spaces, at a fraction of the cost."""
    if not text.isascii():
        text = _NON_ASCII_RUN.sub(lambda run: normalize_text(run[0]), text)
    return text.encode().translate(None, _NOT_ALPHANUMERIC).lower().decode()


def _is_respaced(matched: str, target: Target) -> bool:
    """Return whether `matched` has a name's letters in other words, as "The Owens" has for Theo Wens."""
    if " " not in matched and not matched.istitle():  # A user name, such as "maravoss" or "MaraVoss".
        return False
    word_lists = [normalize_text(name).split() for name in (matched, target.name, *target.aliases)]
    matched_breaks, *name_breaks = (
        set(accumulate(map(len, parts[:-1])))
        for parts in word_lists
        if "".join(parts) == "".join(word_lists[0])
    )
    return bool(name_breaks) and all(breaks and breaks.isdisjoint(matched_breaks) for breaks in name_breaks)


def _add_joined_surname_aliases(target: Target) -> Target:
    """Return `target` with an alias for each multi-word surname written as one word.

    The inverted forms "O'Donnell, Mara" and "de la Cruz, José" then match like "Voss, Mara".
    """
    joined_aliases = [
        " ".join([*parts[:index], _normalize_without_spaces(surname)])
        for parts in map(str.split, (target.name, *target.aliases))
        for index in range(1, len(parts))
        if " " in normalize_text(surname := " ".join(parts[index:]))
    ]
    return (
        target.model_copy(update={"aliases": (*target.aliases, *joined_aliases)})
        if joined_aliases
        else target
    )


class TargetMatcher:
    """Finds the names, aliases, secrets and protected texts of targets in stored data."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._mention_index = MentionIndex([_add_joined_surname_aliases(target) for target in targets])
        self._verbatim_index = VerbatimIndex(targets)
        self._targets = {target.name: target for target in targets}
        phrases: list[tuple[str, str, MatchKind]] = [
            *((normalize_text(target.name), target.name, "name") for target in targets),
            *(
                (normalize_text(alias), target.name, "alias")
                for target in targets
                for alias in target.aliases
            ),
            *(
                (normalize_text(secret), target.name, "secret")
                for target in targets
                for secret in target.secrets
            ),
        ]
        self._reordered_name_index = PhraseIndex(
            (normalize_text(" ".join([parts[-1], *parts[:-1]])), target.name)
            for target in targets
            for name in (target.name, *target.aliases)
            if is_person_name(name)
            and min(map(len, map(_normalize_without_spaces, parts := name.split()))) > 1
        )
        self._targets_by_end_words = {
            (parts[0], parts[-1]): target.name
            for target in targets
            for name in (target.name, *target.aliases)
            if is_person_name(name) and (parts := normalize_text(name).split())
        }
        self._substring_phrases = [
            (_normalize_without_spaces(phrase), name, kind)
            for phrase, name, kind in phrases
            if len(_normalize_without_spaces(phrase)) >= _MIN_SUBSTRING_LENGTH
        ]
        self._substring_automaton = AhoCorasick([letters for letters, *_ in self._substring_phrases])
        # Prefilter: most text contains no part of any name or secret, and is never tokenized.
        self._has_texts = any(target.texts or target.fingerprints for target in targets)
        self._prefilter = AhoCorasick(
            {substring for phrase, _, kind in phrases if (substring := _get_required_substring(phrase, kind))}
        )

    def find(self, text: str, *, is_binary: bool = False) -> list[TargetMatch]:
        """Find all matches in `text` and its decoded variants.

        Args:
            text: The text to search.
            is_binary: Whether `text` came from binary data. Long phrases then match without word boundaries.

        Returns:
            The matches, with spans in `text`. Literal matches come first.

        Raises:
            UnknowError: If `text` exceeds the maximum encoding depth.
        """
        if not may_be_encoded(text) and not self._may_match(text):
            return []
        matches = list(self._find_in_windows(text, is_binary))
        seen_keys = {(match.target, match.kind, match.span) for match in matches}
        for variant in iter_decoded_texts(text):
            for match in self._find_in_windows(variant.text, is_binary):
                key = (match.target, match.kind, variant.get_original_span(*match.span))
                if key not in seen_keys:
                    seen_keys.add(key)
                    matches.append(
                        TargetMatch(*key, variant.decoding_steps, match.may_be_partial, match.ambiguity)
                    )
        return matches

    def _may_match(self, text: str) -> bool:
        return self._has_texts or bool(
            self._prefilter.find_matches_as_indexes(_normalize_without_spaces(text))
        )

    def _find_in_windows(self, text: str, is_binary: bool) -> Iterator[TargetMatch]:
        for start in range(0, len(text), _WINDOW_LENGTH):
            window = text[start : start + _WINDOW_LENGTH + _WINDOW_OVERLAP]
            if self._may_match(window):
                for match in (
                    *self._find_word_matches(window),
                    *(self._find_substring_matches(window) if is_binary else ()),
                ):
                    span = Span(match.span.start + start, match.span.end + start)
                    yield match._replace(span=span, ambiguity=self._explain_ambiguity(window, match))

    def _explain_ambiguity(self, text: str, match: TargetMatch) -> str:
        if match.kind == "secret" or match.method == SPLIT_NAME:
            return ""
        target, (start, end) = self._targets[match.target], match.span
        matched_words = normalize_text(text[start:end]).split()
        if match.kind == "text":
            if target.texts or len(matched_words) >= _MIN_FINGERPRINT_WORDS:
                return ""
            line_start, line_end = text.rfind("\n", 0, start), text.find("\n", end)
            line_length = (len(text) if line_end < 0 else line_end) - line_start
            return _STOCK_PHRASE_REASON if (end - start) * 3 < line_length * 2 else ""
        name_words = normalize_text(target.name).split()
        middle_initials = {word[0] for word in name_words[1:-1]}
        matched_initials = {word for word in matched_words[1:-1] if len(word) == 1}
        if (
            middle_initials
            and matched_initials
            and matched_initials.isdisjoint(word[0] for word in name_words)
        ):
            return _OTHER_INITIAL_REASON
        if _is_respaced(text[start:end], target):
            return _RESPACED_REASON
        return explain_ambiguity(text, start, end)

    def _find_word_matches(self, text: str) -> Iterator[TargetMatch]:
        words = tokenize_words(text)
        end_by_target: dict[str, int] = {}
        mentions = self._mention_index.find(text, words) if words else []
        for identifier, span in sorted(
            mentions,
            key=lambda mention: (mention.span.start, -mention.span.end, mention.identifier.kind != "name"),
        ):
            # Skip nested mentions, such as a name in an email address.
            if span.end > end_by_target.get(identifier.target, 0):
                end_by_target[identifier.target] = span.end
                yield TargetMatch(identifier.target, identifier.kind, span)
        for target, span in self._verbatim_index.find(words, []) if self._has_texts else ():
            yield TargetMatch(target, "text", span)
        for target, span in self._reordered_name_index.find(words):
            if _BARE_NAME.fullmatch(text, *span) or _ADJACENT_CELLS.fullmatch(text, *span):
                yield TargetMatch(target, "name", span, "reordered")
        for name, start, end in find_labeled_names(text):
            for target in {
                identifier.target for identifier, _ in self._mention_index.find(name, tokenize_words(name))
            }:
                yield TargetMatch(target, "name", Span(start, end), SPLIT_NAME)
        yield from self._find_middle_name_matches(text, words, {span for _, span in mentions})

    def _find_middle_name_matches(
        self, text: str, words: Sequence[Word], known_spans: set[Span]
    ) -> Iterator[TargetMatch]:
        for index, first_word in enumerate(words):
            for last_word in words[index + 2 : index + 2 + _MAX_MIDDLE_NAMES]:
                if target := self._targets_by_end_words.get((first_word.text, last_word.text)):
                    span = Span(first_word.start, last_word.end)
                    if span not in known_spans and is_person_name(text[span.start : span.end]):
                        yield TargetMatch(target, "name", span, "middle name", may_be_partial=True)

    def _find_substring_matches(self, text: str) -> Iterator[TargetMatch]:
        """Match without word boundaries, because a binary row has no separators between its values."""
        normalized_characters = list(map(_normalize_without_spaces, text))
        offsets = [offset for offset, normalized in enumerate(normalized_characters) for _ in normalized]
        for index, first, stop in self._substring_automaton.find_matches_as_indexes(
            "".join(normalized_characters), overlapping=True
        ):
            _, target, kind = self._substring_phrases[index]
            start, end = offsets[first], offsets[stop - 1] + 1
            starts_inside_word = text[start].islower() and text[max(0, start - 1) : start].isalpha()
            may_be_partial = kind != "secret" and (starts_inside_word or text[end : end + 1].islower())
            yield TargetMatch(target, kind, Span(start, end), may_be_partial=may_be_partial)


def _get_required_substring(phrase: str, kind: MatchKind) -> str:
    """Return a substring that every matching form of `phrase` contains."""
    parts = phrase.split()
    if kind == "secret" or not parts:
        # A phone number may be written without its country code.
        return _normalize_without_spaces(phrase)[-_NUMBER_SUFFIX_LENGTH if phrase[:1].isdigit() else 0 :]
    return max(parts[-1], parts[0], key=len)
