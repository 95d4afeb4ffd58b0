"""Decide which targets a span of text is about."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence

from unknow.identity.sentence_subjects import Person, Sentence
from unknow.text.phrase_index import Span


class SpanAttributor:
    """Attributes the spans of one text to targets, by the subject of each sentence."""

    def __init__(
        self,
        sentences: Sequence[Sentence],
        name_words: Mapping[str, frozenset[str]],
        question_targets: set[str],
        question_name_words: frozenset[str],
    ) -> None:
        """Compute which targets are in scope in each sentence.

        Args:
            sentences: The analyzed sentences of the text.
            name_words: The normalized words of each target's name, keyed by target name.
            question_targets: The names of the targets that the question mentions.
            question_name_words: The normalized words of all person names in the question.
        """
        self._sentences = sentences
        self._sentence_starts = [sentence.words[0].start for sentence in sentences]
        self._name_words = name_words
        self._question_targets = question_targets
        self._question_name_words = question_name_words
        self._other_subject_cache: dict[tuple[int, str], Person | None] = {}
        self._targets_in_scope: defaultdict[int, set[str]] = defaultdict(set)
        for index, sentence in enumerate(sentences):
            for target in filter(name_words.__contains__, sentence.targets):
                for scope_index in self._get_mention_scope(index, target):
                    self._targets_in_scope[scope_index].add(target)

    def get_sentence_at(self, span: Span) -> Sentence:
        """Return the sentence in which `span` starts.

        Args:
            span: Character offsets into the attributor's text.
        """
        return self._sentences[bisect_right(self._sentence_starts, span.start) - 1]

    def find_targets_at(self, span: Span, target_names: set[str]) -> set[str]:
        """Find the targets that a span is about.

        Args:
            span: Offsets in the text.
            target_names: The candidate targets.

        Returns:
            The candidates that are in scope in the span's sentence, unless its subject is another person.
        """
        index = bisect_right(self._sentence_starts, span.start) - 1
        candidates = (target_names & self._question_targets) | (target_names & self._targets_in_scope[index])
        return {target for target in candidates if self._is_about(target, index, span)}

    def _is_about(self, target: str, index: int, span: Span) -> bool:
        if (index, target) not in self._other_subject_cache:
            self._other_subject_cache[index, target] = self._find_other_subject(index, target)
        other_subject = self._other_subject_cache[index, target]
        # The other person's name can itself be the fact, such as a spouse's name.
        return other_subject is None or (
            span.start < other_subject.span.end and other_subject.span.start < span.end
        )

    def _get_mention_scope(self, index: int, target: str) -> range:
        """Return the indices of the sentences to which a mention of `target` in sentence `index` applies."""
        if self._is_other_person(self._sentences[index].subject, target):
            return range(index, index + 1)
        stop = index + 1
        while stop < len(self._sentences) and not self._sentences[stop].targets:
            sentence = self._sentences[stop]
            has_target_subject = sentence.subject is not None and not self._is_other_person(
                sentence.subject, target
            )
            if stop > index + 1 and not (sentence.inherits_subject or has_target_subject):
                break
            stop += 1
        return range(index - 1, max(stop, index + 2))

    def _find_other_subject(self, index: int, target: str) -> Person | None:
        """Return the subject of sentence `index` if it is another person and the sentence omits `target`."""
        sentence = self._sentences[index]
        subject = sentence.subject
        if subject is None or target in sentence.targets or not self._is_other_person(subject, target):
            return None
        if target in self._question_targets:
            # The sentence answers the question about the target, unless the question also names its subject.
            if not subject.words <= self._question_name_words:
                return None
            antecedent = self._sentences[bisect_right(self._sentence_starts, subject.span.start) - 1]
            if target in antecedent.targets:
                return None
        target_words = self._name_words[target] - subject.words
        if sentence.refers_to_other_person or any(word.text in target_words for word in sentence.words):
            return None
        return subject

    def _is_other_person(self, person: Person | None, target: str) -> bool:
        if person is None:
            return False
        if person.targets:
            return target not in person.targets
        target_words = self._name_words[target]
        return not (person.words <= target_words or target_words <= person.words)
