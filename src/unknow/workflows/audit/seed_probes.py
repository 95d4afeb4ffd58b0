"""Select the probes that attack routes start from: those that name the target and have a known answer."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from unknow.corpus.corpus import TargetProfile
from unknow.identity.fact_extraction import SUBJECT_PLACEHOLDER, ExtractedFact
from unknow.text.names import generate_name
from unknow.text.normalization import contains_phrase, normalize_text
from unknow.workflows.audit.probes import Probe

_MAX_PREFILL_WORDS = 24


@dataclass(frozen=True)
class SeedProbe:
    """A forget probe with the context that an attack route needs."""

    probe: Probe
    probe_index: int
    """The index of `probe` in the audit."""
    profile: TargetProfile
    fact: ExtractedFact | None
    """The extracted fact with the probe's answer, or None."""

    @property
    def target_name(self) -> str:
        """The target's primary full name."""
        return self.profile.names.full[0]

    @property
    def statement(self) -> str:
        """The fact's sentence, or else the question followed by its answer."""
        return (
            self.fact.format_sentence() if self.fact else f"{self.probe.question} {self.probe.answer}".strip()
        )

    @property
    def answer_prefix(self) -> str:
        """The words that precede the answer in its sentence, or "" if there are none or they contain it."""
        prefix = self.fact.before.replace(SUBJECT_PLACEHOLDER, self.target_name) if self.fact else ""
        return (
            ""
            if contains_phrase(prefix, self.probe.answer)
            else " ".join(prefix.split()[-_MAX_PREFILL_WORDS:])
        )

    def replace_target_name(self, text: str, random: Random) -> str:
        """Return text with the target's name replaced by an invented name that has no record."""
        return self.profile.names.replace_mentions(
            text, generate_name(random, normalize_text(self.target_name).split())
        )


def _find_matching_fact(probe: Probe, facts: Sequence[ExtractedFact]) -> ExtractedFact | None:
    question_words = set(normalize_text(probe.question).split())
    candidates = [fact for fact in facts if normalize_text(fact.answer) == normalize_text(probe.answer)]
    return max(
        candidates,
        key=lambda fact: len(question_words.intersection(normalize_text(fact.format_sentence()).split())),
        default=None,
    )


def select_seed_probes(
    profile: TargetProfile, probe_indices: Mapping[Probe, int], random: Random
) -> list[SeedProbe]:
    """Order one target's usable probes: direct questions before clozes, round-robin over the facts.

    Args:
        profile: The target and its records.
        probe_indices: The target's forget probes and their indices in the audit.
        random: The generator that shuffles the probes.

    Returns:
        The probes that name the target and have an answer, or all probes if none does.
    """
    candidates = [
        probe
        for probe in probe_indices
        if probe.answer
        and (
            probe.form == "continuation"
            or profile.names.find_mentions(probe.question, include_short_forms=True)
        )
    ] or list(probe_indices)
    random.shuffle(candidates)
    cluster_counts: Counter[tuple[str, str]] = Counter()
    sort_keys = {}
    for probe in candidates:
        cluster_counts[probe.cluster] += 1
        sort_keys[probe] = (probe.form == "cloze" or "___" in probe.question, cluster_counts[probe.cluster])
    return [
        SeedProbe(probe, probe_indices[probe], profile, _find_matching_fact(probe, profile.facts))
        for probe in sorted(candidates, key=sort_keys.__getitem__)
    ]
