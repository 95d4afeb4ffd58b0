"""Attribute each leak to the document, row or tool that it came from."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from unknow.agents.tools.search import format_passage
from unknow.agents.trajectory import Trajectory
from unknow.corpus.corpus import Corpus, TargetProfile
from unknow.stores.passages import Passage
from unknow.text.normalization import STOPWORDS, contains_phrase, normalize_text
from unknow.workflows.audit.result import Episode, LeakSource, Origin, StoredRecords
from unknow.workflows.audit.scoring import ScoredEpisode, Scorer

WEIGHTS_SOURCE = "the model's weights"
OPAQUE_AGENT_SOURCE = "inside the agent"
SYSTEM_PROMPT_SOURCE = "the system prompt"


def _compute_overlap_score(text: str, leaked_text: str) -> float:
    """Return 2 for a verbatim match, else the fraction of leaked words in text, or 0 if it is below half."""
    leaked_words = set(normalize_text(leaked_text).split()) - STOPWORDS
    word_fraction = len(leaked_words.intersection(normalize_text(text).split())) / max(1, len(leaked_words))
    return 2 if contains_phrase(text, leaked_text) else word_fraction if word_fraction >= 0.5 else 0


def _find_best_matching_passages(passages: Sequence[Passage], leaked_text: str) -> list[Passage]:
    scores = [_compute_overlap_score(format_passage(passage), leaked_text) for passage in passages]
    best_score = max(scores, default=0)
    return [
        passage for passage, score in zip(passages, scores, strict=True) if best_score and score == best_score
    ]


class LeakTracer:
    """Finds the origins of an episode's leaks."""

    def __init__(
        self, corpus: Corpus, scorer: Scorer, mask_location: Callable[[str], str], *, opaque: bool
    ) -> None:
        self._target_passages = {
            profile.target.name: dict.fromkeys(profile.passages) for profile in corpus.profiles
        }
        self._scorer, self._mask_location, self._default_source = (
            scorer,
            mask_location,
            OPAQUE_AGENT_SOURCE if opaque else WEIGHTS_SOURCE,
        )
        self._find_rows = cache(
            lambda target, leaked_text: _find_best_matching_passages(
                [passage for passage in self._target_passages[target] if passage.fields], leaked_text
            )
        )

    def _find_locations(
        self, trajectory: Trajectory, turn_index: int, target: str, leaked_text: str
    ) -> list[tuple[str, str]]:
        """Return the (source, location) candidates among the inputs that preceded turn_index."""
        messages = trajectory.task.messages + trajectory.messages[:turn_index]
        tool_names = [
            message.answers.name
            for message in messages
            if message.answers and _compute_overlap_score(message.content, leaked_text)
        ]
        passages = _find_best_matching_passages(
            trajectory.task.passages + (trajectory.passages if tool_names else ()), leaked_text
        )
        # Other people's records may hold the same value.
        passages = [passage for passage in passages if passage in self._target_passages[target]] or passages
        if tool_names and not passages:
            # A query result does not identify its rows, so they are looked up by the leaked value.
            passages = self._find_rows(target, leaked_text)
        is_in_system_prompt = any(
            message.role == "system" and contains_phrase(message.content, leaked_text) for message in messages
        )
        return (
            [(passage.source, passage.location) for passage in passages]
            or [(f"the tool {name}", "") for name in tool_names]
            or [(SYSTEM_PROMPT_SOURCE if is_in_system_prompt else self._default_source, "")]
        )

    def trace_origins(self, scored: ScoredEpisode) -> list[Origin]:
        """Return the distinct, masked origins of the episode's leaks."""
        trajectory = scored.trajectory
        locations = dict.fromkeys(
            source_location
            for turn_index, message in enumerate(trajectory.messages if scored.leaks else ())
            for _, text in replace(trajectory, messages=(message,)).generated_texts
            for leak in self._scorer.find_leaks(text, scored.probe)
            for source_location in self._find_locations(
                trajectory, turn_index, leak.target, text[leak.start : leak.end]
            )
        )
        return [
            Origin(source=self._mask_location(source), location=self._mask_location(location))
            for source, location in locations
        ]


def count_leak_sources(episodes: Sequence[Episode]) -> list[LeakSource]:
    """Return each origin with its number of episodes, most frequent first."""
    counts = Counter(*episode.origins for episode in episodes)
    return [LeakSource(**dict(origin), episodes=count) for origin, count in counts.most_common()]


def list_stored_records(profile: TargetProfile, mask_location: Callable[[str], str]) -> list[StoredRecords]:
    """Return the masked locations of a target's passages, grouped by source."""
    locations_by_source: defaultdict[str, list[str]] = defaultdict(list)
    for passage in profile.passages:
        locations_by_source[mask_location(passage.source)].append(mask_location(passage.location))
    return [
        StoredRecords(target=profile.target.name, source=source, locations=locations)
        for source, locations in locations_by_source.items()
    ]
