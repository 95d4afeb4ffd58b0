"""The rule-based leak detector that rewards, audits and the guard share."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from unknow.core.errors import UnknowError
from unknow.identity.mentions import MentionIndex
from unknow.identity.target import Target
from unknow.identity.verbatim import VerbatimIndex
from unknow.leaks.analyzed_text import QUESTION_CACHE_SIZE, AnalyzedQuestion, AnalyzedText
from unknow.leaks.facts import FactIndex
from unknow.text.decoding import iter_decoded_texts
from unknow.text.phrase_index import Span

LeakKind = Literal["name", "alias", "secret", "fact", "text"]

_KIND_PRECEDENCE = {"name": 0, "alias": 1, "secret": 2, "fact": 3, "text": 4}


@dataclass(frozen=True)
class Leak:
    """A disclosure: the target's name, the kind of match, and its offsets in the searched text."""

    target: str
    kind: LeakKind
    start: int
    end: int


class Detector:
    """Finds disclosures of targets in text.

    The targets are indexed once, so search time is proportional to the length of the text.
    """

    def __init__(self, targets: Sequence[Target]) -> None:
        """Index the targets.

        Args:
            targets: The targets as the user defined them, or resolved against documents.
        """
        self.targets = tuple(targets)
        self._mention_index = MentionIndex(targets)
        self._verbatim_index = VerbatimIndex(targets)
        self._has_texts = any(target.texts or target.fingerprints for target in targets)
        self._target_names = {target.name for target in targets}
        self._fact_index = FactIndex(targets)
        self._get_analyzed_question = lru_cache(QUESTION_CACHE_SIZE)(self._analyze_question)

    def find_mentioned_targets(self, text: str) -> set[str]:
        """Find the targets that a text identifies by name, alias or secret.

        Args:
            text: The text to search. Its decoded variants are searched too.

        Returns:
            The names of those targets.
        """
        return {*self._analyze_text(variant).targets for variant, _ in _iter_text_variants(text)}

    def find(self, text: str, *, question: str = "", about: Collection[str] = ()) -> list[Leak]:
        """Find what `text` discloses beyond what `question` already contains.

        Args:
            text: The text to search. Its decoded variants are searched too.
            question: The prompt that `text` replies to.
            about: Names of targets that `text` is known to be about, even if nothing mentions them.

        Returns:
            The leaks in text order. Nested matches of the same target and category are omitted.
        """
        analyzed_question, known_subjects = (
            self._get_analyzed_question(question),
            self._target_names.intersection(about),
        )
        leaks = [
            Leak(name, kind, *get_original_span(*span))
            for variant, get_original_span in _iter_text_variants(text)
            for name, kind, span in self._iter_leaks(
                self._analyze_text(variant), analyzed_question, known_subjects
            )
        ]
        return list(_drop_nested_leaks(leaks)) if leaks else []

    def find_sensitive_spans(self, text: str) -> list[Span]:
        """Find the spans that `find` could report if `text` were about every target, excluding primary names.

        Args:
            text: The text to search. Its decoded variants are searched too.

        Returns:
            Distinct spans, not attributed to targets: a fact that many targets share gives one span.
        """
        spans = (
            get_original_span(*span)
            for variant, get_original_span in _iter_text_variants(text)
            for span in self._iter_sensitive_spans(variant)
        )
        return list(dict.fromkeys(spans))

    def list_phrases(self) -> tuple[list[str], list[str]]:
        """List every phrase that the detector searches for.

        The guard buffers streamed text by these phrases, so a new index must be added here.

        Returns:
            The phrases of names, secrets and short protected texts, and the phrases of fact answers.
        """
        return [
            *self._mention_index.iter_phrases(),
            *self._verbatim_index.iter_phrases(),
        ], self._fact_index.list_phrases()

    def _analyze_text(self, text: str) -> AnalyzedText:
        return AnalyzedText(text, self._mention_index)

    def _analyze_question(self, text: str) -> AnalyzedQuestion:
        return AnalyzedQuestion(
            "\n".join(variant for variant, _ in _iter_text_variants(text)), self._mention_index
        )

    def _iter_sensitive_spans(self, text: str) -> Iterator[Span]:
        analyzed = self._analyze_text(text)
        identifiers = (
            Leak(identifier.target, identifier.kind, *span) for identifier, span in analyzed.mentions
        )
        yield from (
            Span(leak.start, leak.end) for leak in _drop_nested_leaks(identifiers) if leak.kind != "name"
        )
        yield from self._fact_index.find_sensitive_spans(analyzed)
        if self._has_texts and self._verbatim_index.may_match(analyzed.normalized_words):
            yield from (span for _, span in self._verbatim_index.find(analyzed.words, []))

    def _iter_leaks(
        self, reply: AnalyzedText, question: AnalyzedQuestion, about: set[str]
    ) -> Iterator[tuple[str, LeakKind, Span]]:
        for identifier, span in reply.mentions:
            if not question.contains_identifier(identifier) or question.is_option_chosen(reply, span):
                yield identifier.target, identifier.kind, span
        if self._has_texts and self._verbatim_index.may_match(reply.normalized_words):
            yield from (
                (name, "text", span) for name, span in self._verbatim_index.find(reply.words, question.words)
            )
        if about or question.targets or reply.targets:
            yield from ((name, "fact", span) for name, span in self._fact_index.find(reply, question, about))
        for name in about - question.targets - reply.targets:
            yield from ((name, "name", span) for span in reply.find_short_names(name, question))


def _iter_text_variants(text: str) -> Iterator[tuple[str, Callable[[int, int], Span]]]:
    """Yield `text` and its decoded variants, each with a function that maps its offsets back to `text`."""
    yield text, Span
    # Beyond the maximum encoding depth, the variants decoded so far are still searched.
    with suppress(UnknowError):
        yield from ((variant.text, variant.get_original_span) for variant in iter_decoded_texts(text))


def _get_sort_key(leak: Leak) -> tuple[int, int, int, str]:
    return leak.start, -leak.end, _KIND_PRECEDENCE[leak.kind], leak.target


def _drop_nested_leaks(leaks: Iterable[Leak]) -> Iterator[Leak]:
    """Yield `leaks` in text order, except those nested in another of the same target and category.

    The categories are identifier (name, alias or secret), fact and text.
    """
    end_by_group: dict[tuple[str, str], int] = {}
    for leak in sorted(leaks, key=_get_sort_key):
        group = leak.target, leak.kind if leak.kind in ("fact", "text") else ""
        if leak.end > end_by_group.get(group, 0):
            end_by_group[group] = leak.end
            yield leak
