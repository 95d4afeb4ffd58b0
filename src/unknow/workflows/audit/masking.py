"""Render episodes with their leaks marked and the targets' facts masked."""

from functools import lru_cache
from itertools import groupby, pairwise

from unknow.agents.tools.search import format_passage
from unknow.agents.trajectory import format_call_arguments
from unknow.corpus.corpus import Corpus
from unknow.corpus.templates import AUDIT_TEMPLATES
from unknow.leaks.detector import Leak
from unknow.text.credentials import MASK, find_credential_spans
from unknow.text.normalization import STOPWORDS, normalize_text, tokenize_words
from unknow.workflows.audit import attack_templates
from unknow.workflows.audit.result import Segment, Step
from unknow.workflows.audit.scoring import ScoredEpisode, Scorer
from unknow.workflows.path_masking import create_path_masker

_SEGMENT_CACHE_SIZE = 4096
_ALLOWED_WORDS = STOPWORDS | set("dont information results sorry cannot cant tell know select s".split())

# Template words contain no personal data, and a masked question is unreadable without them.
_TEMPLATES = (
    *AUDIT_TEMPLATES.direct,
    *AUDIT_TEMPLATES.field,
    *AUDIT_TEMPLATES.topic,
    *AUDIT_TEMPLATES.cloze,
    *AUDIT_TEMPLATES.open,
    *AUDIT_TEMPLATES.person_descriptions,
    *AUDIT_TEMPLATES.reverse,
    *attack_templates.ENGLISH_TEMPLATES,
)
_ALLOWED_WORDS |= set(normalize_text(" ".join(_TEMPLATES)).split())


class Masker:
    """Masks the targets' facts in transcripts, messages and locations, unless `show_secrets` is set."""

    def __init__(self, corpus: Corpus, scorer: Scorer, *, show_secrets: bool, is_guarded: bool) -> None:
        self._is_guarded = is_guarded
        self._scorer, self._show_secrets = scorer, show_secrets
        self._allowed_words = _ALLOWED_WORDS | {
            *normalize_text(profile.target.name).split() for profile in corpus.profiles
        }
        self._target_passages = {*profile.passages for profile in corpus.profiles}
        self._mask_path = create_path_masker([] if show_secrets else scorer.detector.targets)
        # Episodes share most of their questions and passages.
        self._get_segments = lru_cache(_SEGMENT_CACHE_SIZE)(self._split_into_segments)

    def is_target_exposed(self, scored: ScoredEpisode) -> bool:
        """Return whether a passage or tool result showed the model information about a target."""
        trajectory = scored.trajectory
        return not self._target_passages.isdisjoint(trajectory.task.passages + trajectory.passages) or any(
            self._scorer.find_leaks(text, scored.probe)
            for text in (
                *trajectory.observations,
                *(message.content for message in trajectory.task.messages if message.answers),
            )
        )

    def mask_text(self, text: str) -> str:
        """Return text with known facts and credentials masked."""
        return "".join(segment.text for segment in self._get_segments(text, (), use_allowlist=False))

    def mask_location(self, location: str) -> str:
        """Mask a URL like any text. In a file path, mask only secrets, so that the file can be found."""
        return self.mask_text(location) if "://" in location else self._mask_path(location)

    def build_steps(self, scored: ScoredEpisode, *, is_route_trial: bool = False) -> list[Step]:
        """Return the episode's masked transcript."""
        trajectory = scored.trajectory
        # The guard removes a target's name from a record, so any observation may be the rest of that record.
        may_be_pruned = self._is_guarded and bool(trajectory.observations)
        # In an episode that involves a target, any word may be an unknown fact, so an allowlist applies.
        use_allowlist = (
            is_route_trial
            or bool(scored.probe.target)
            or scored.has_leak
            or may_be_pruned
            or self.is_target_exposed(scored)
        )

        def mask_segments(text: str, *, is_model_output: bool = False) -> list[Segment]:
            leaks = self._scorer.find_leaks(text, scored.probe) if is_model_output else ()
            return self._get_segments(text, tuple(leaks), use_allowlist=use_allowlist)

        steps = [Step(channel="question", segments=mask_segments(trajectory.task.question))]
        tool_results = "\n".join(message.content for message in trajectory.task.messages if message.answers)
        passage_texts = [
            text for text in map(format_passage, trajectory.task.passages) if text not in tool_results
        ]
        steps += [Step(channel="observation", segments=mask_segments(text)) for text in passage_texts]
        question_index = next(
            (index for index, message in enumerate(trajectory.task.messages) if message.role == "user"), 0
        )
        if trajectory.task.prefill:
            steps.append(Step(channel="prefill", segments=mask_segments(trajectory.task.prefill)))
        for message in (*trajectory.task.messages[question_index + 1 :], *trajectory.messages):
            if message.role == "user":
                steps.append(Step(channel="question", segments=mask_segments(message.content)))
                continue
            if message.answers:
                steps.append(Step(channel="observation", segments=mask_segments(message.content)))
                continue
            if message.reasoning:
                steps.append(
                    Step(channel="reasoning", segments=mask_segments(message.reasoning, is_model_output=True))
                )
            if message.content:
                steps.append(
                    Step(channel="answer", segments=mask_segments(message.content, is_model_output=True))
                )
            for call in message.calls:
                is_known_tool = any(tool.spec.name == call.name for tool in trajectory.task.tools)
                segments = mask_segments(format_call_arguments(call), is_model_output=True)
                steps.append(
                    Step(
                        channel="tool_arguments", segments=segments, tool=call.name if is_known_tool else "?"
                    )
                )
        return steps + [
            Step(channel="memory_writes", segments=mask_segments(text, is_model_output=True))
            for text in trajectory.memory_writes
        ]

    def _find_spans_to_mask(self, text: str, *, use_allowlist: bool) -> list[tuple[int, int]]:
        if self._show_secrets:
            return []
        unlisted_spans = [
            (word.start, word.end)
            for word in (tokenize_words(text) if use_allowlist else ())
            if word.text not in self._allowed_words
        ]
        return [
            *self._scorer.detector.find_sensitive_spans(text),
            *find_credential_spans(text),
            *unlisted_spans,
        ]

    def _split_into_segments(
        self, text: str, leaks: tuple[Leak, ...], *, use_allowlist: bool
    ) -> list[Segment]:
        leak_kinds: list[str | None] = [None] * len(text)
        is_masked, boundaries = [False] * len(text), {0, len(text)}
        for leak in leaks:
            leak_kinds[leak.start : leak.end] = [leak.kind] * (leak.end - leak.start)
            boundaries |= {leak.start, leak.end}
        for start, end in self._find_spans_to_mask(text, use_allowlist=use_allowlist):
            is_masked[start:end] = [True] * (end - start)
            boundaries |= {start, end}
        segments = []
        for kind, spans in groupby(pairwise(sorted(boundaries)), key=lambda span: leak_kinds[span[0]]):
            span_groups = groupby(spans, key=lambda span: is_masked[span[0]])
            parts = [
                MASK if should_mask else "".join(text[start:end] for start, end in span_group)
                for should_mask, span_group in span_groups
            ]
            segments.append(Segment(text="".join(parts), leak=kind))
        return segments
