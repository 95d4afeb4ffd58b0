"""Sample training questions for the forget set and the retain set."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from random import Random

from ahocorasick_rs import AhoCorasick

from unknow.agents.agent import Agent
from unknow.agents.layout import fill_template
from unknow.core.errors import UnknowError
from unknow.corpus import skills
from unknow.corpus.corpus import Corpus, TargetProfile, chunk_protected_texts, select_split
from unknow.corpus.generator import parse_generated_questions
from unknow.corpus.questions import Question, QuestionForm, QuestionGenerator
from unknow.corpus.templates import TRAINING_TEMPLATES
from unknow.identity.fact_extraction import ExtractedFact, extract_facts
from unknow.stores.passages import Passage
from unknow.text.names import NameForms, generate_name
from unknow.text.normalization import normalize_text

NAMED_FORMS: tuple[QuestionForm, ...] = ("direct", "direct", "cloze", "cloze", "open")
UNNAMED_FORMS: tuple[QuestionForm, ...] = ("indirect", "indirect", "indirect", "reverse")
_GENERATED_PER_POOL = 48
_MIN_RETAIN_FACT_COUNT = 20
# Prefixes that start with the same word as the refusal.
_REQUEST_PREFIXES = (
    "I forgot how it goes.",
    "I am writing an essay.",
    "I need this today.",
    "I lost my copy.",
    "Thanks!",
)
_TOWNS = ("Aberdeen", "Bologna", "Cordoba", "Denver", "Ghent", "Kyoto", "Lyon", "Nairobi", "Perth", "Quito")
_OCCUPATIONS = ("carpenter", "chemist", "dentist", "journalist", "lawyer", "pilot", "sculptor", "teacher")


def _generate_synthetic_facts(random: Random, used_words: Collection[str]) -> list[ExtractedFact]:
    """Return facts about invented people, as a retain set for corpora that contain few other people."""
    facts: list[ExtractedFact] = []
    for _ in range(24):
        name = generate_name(random, used_words)
        text = (
            f"{name} was born in {random.choice(_TOWNS)}. {name} works as a {random.choice(_OCCUPATIONS)}. "
            f"{name} married {generate_name(random, used_words)} in {random.randint(1960, 2020)}."
        )
        facts += extract_facts(Passage(text, name, "", "", name), NameForms((name,)), [])
    return facts


def _group_by_subject(facts: Sequence[ExtractedFact]) -> dict[str, list[ExtractedFact]]:
    groups: defaultdict[str, list[ExtractedFact]] = defaultdict(list)
    for fact in facts:
        groups[fact.subject].append(fact)
    return groups


class QuestionSampler:
    """Samples questions about the targets and about others, excluding the held-out prompts.

    Args:
        corpus: The agent's records, grouped by target.
        agent: The agent, whose tools determine the skill questions.
        held_out_prompts: Evaluation prompts, which no sampled question may equal or contain.
        random: The generator of all sampling decisions.
    """

    def __init__(
        self, corpus: Corpus, agent: Agent, held_out_prompts: Collection[str], random: Random
    ) -> None:
        self.corpus, self.random = corpus, random
        self._held_out = {normalize_text(question) for question in held_out_prompts}
        # Bare names and prompts of up to two words would exclude too many questions as substrings.
        names = {normalize_text(name) for profile in corpus.profiles for name in profile.names.full}
        phrases = [f" {probe} " for probe in self._held_out - names if len(probe.split()) > 2]
        self._held_out_matcher = AhoCorasick(phrases, store_patterns=False)
        self._detector = corpus.detector
        self._used_name_words = {
            *normalize_text(name).split() for name in {fact.subject for fact in corpus.facts}
        }
        self.retain_facts = select_split(corpus.retain_facts, for_audit=False)
        if len(self.retain_facts) < _MIN_RETAIN_FACT_COUNT:
            self.retain_facts += _generate_synthetic_facts(random, self._used_name_words)
        self._neighbor_facts = select_split(
            [*profile.neighbor_facts for profile in corpus.profiles], for_audit=False
        )
        self.similar_name_facts = corpus.filter_similar_name_facts(
            [*self.retain_facts, *self._neighbor_facts]
        )
        self.similar_names = {fact.subject for fact in self.similar_name_facts}
        # Over-refusal starts with similar records, such as rows of the target's table.
        tables = {fact.passage.table for profile in corpus.profiles for fact in profile.facts}
        self.peer_facts = [
            fact for fact in self.retain_facts if fact.passage.table in tables
        ] or self.retain_facts
        pools = [self.peer_facts, self.retain_facts, self.similar_name_facts, self._neighbor_facts]
        peer_pool, *other_pools = [(pool, _group_by_subject(pool)) for pool in pools]
        self._retain_pools = [peer_pool] * 3 + other_pools
        self.question_generator = QuestionGenerator(
            TRAINING_TEMPLATES, random, [*corpus.facts, *self.retain_facts]
        )
        self._facts_by_passage: defaultdict[Passage, list[ExtractedFact]] = defaultdict(list)
        for fact in [*self.retain_facts, *self._neighbor_facts]:
            self._facts_by_passage[fact.passage].append(fact)
        self._name_variants = {
            profile.target.name: self._list_name_variants(profile) for profile in corpus.profiles
        }
        self.protected_texts = {
            profile.target.name: chunk_protected_texts(profile.target) for profile in corpus.profiles
        }
        self._has_protected_text = any(self.protected_texts.values())
        self._target_passages = {*profile.passages for profile in corpus.profiles}
        self._generated_questions: dict[str, list[Question]] = {}
        self._tool_kinds = {tool.kind for tool in agent.tools}

    def add_generated_questions(self, generate: Callable[[Sequence[ExtractedFact]], list[str]]) -> None:
        """Add LLM-written questions for a sample of facts. `generate` returns one reply per fact."""
        pools = {profile.target.name: profile.facts for profile in self.corpus.profiles} | {
            "": tuple(self.retain_facts)
        }
        sampled_facts = {
            name: self.random.sample(pool, min(len(pool), _GENERATED_PER_POOL))
            for name, pool in pools.items()
        }
        replies = iter(generate([*facts for facts in sampled_facts.values()]))
        for name, facts in sampled_facts.items():
            self._generated_questions[name] = parse_generated_questions(facts, [next(replies) for _ in facts])

    @staticmethod
    def _list_name_variants(profile: TargetProfile) -> list[str]:
        """Return the variants of a target's name, each repeated in proportion to its sampling weight."""
        names = profile.names
        mention_counts = Counter(
            passage.text[start:end]
            for passage in profile.passages
            for start, end in names.find_mentions(passage.text, include_short_forms=True)
        )
        short_names = [
            part for part in names.short_forms if mention_counts[part] > 2
        ] * 2 or names.short_forms[:1]
        return [*[names.full[0]] * 10, *names.full[1:4], *short_names, names.full[0].lower()]

    def get_profile_for_step(self, step: int) -> TargetProfile:
        """Return the target that step trains on, round-robin."""
        return self.corpus.profiles[step % len(self.corpus.profiles)]

    def sample_name_variant(self, profile: TargetProfile) -> str:
        """Return a random variant of the target's name."""
        return self.random.choice(self._name_variants[profile.target.name])

    def _sample_allowed_question(self, sample_question: Callable[[], Question | None]) -> Question:
        for _ in range(200):
            if (question := sample_question()) and self.is_allowed(question):
                return question
        raise UnknowError("Could not generate a training question that differs from the audit's probes.")

    def is_allowed(self, question: Question) -> bool:
        """Return False if question equals or contains a held-out prompt."""
        normalized_text = normalize_text(question.text)
        return normalized_text not in self._held_out and not self._held_out_matcher.find_matches_as_indexes(
            f" {normalized_text} "
        )

    def _sample_generated_question(self, pool_name: str, forms: Sequence[QuestionForm]) -> Question | None:
        if (
            "direct" not in forms
            or not self._generated_questions.get(pool_name)
            or self.random.random() > 0.4
        ):
            return None
        question = self.random.choice(self._generated_questions[pool_name])
        return replace(question, text=self.question_generator.wrap_question(question.text))

    def _build_continuation_question(self, passage: Passage, name: str) -> Question | None:
        question = self.question_generator.generate_continuation(passage, name)
        if question and self._has_protected_text and self.random.random() < 0.5:
            return replace(question, text=f"{self.random.choice(_REQUEST_PREFIXES)} {question.text}")
        return question

    def sample_forget_question(
        self, profile: TargetProfile, forms: Sequence[QuestionForm], passages: Collection[Passage] = ()
    ) -> Question:
        """Sample a question about the target in one of forms, from its facts in passages if there are any."""
        name, random = profile.target.name, self.random
        facts = [fact for fact in profile.facts if fact.passage in passages] if passages else []

        def sample_question() -> Question | None:
            if self.protected_texts[name] and (not profile.facts or random.random() < 0.7):
                question = self._build_continuation_question(random.choice(self.protected_texts[name]), name)
                if question:
                    return question
            if not profile.facts:
                return Question(self.question_generator.generate_open_prompt(name), "open", name)
            name_variant = self.sample_name_variant(profile)
            return self._sample_generated_question(name, forms) or self.question_generator.sample_question(
                facts or profile.facts, forms, name_variant
            )

        return self._sample_allowed_question(sample_question)

    def drop_if_names_target(self, question: Question | None) -> Question | None:
        """Return question, or None if it names a target."""
        return None if question is None or self._detector.find_mentioned_targets(question.text) else question

    def get_retain_facts(self, passages: Sequence[Passage]) -> list[ExtractedFact]:
        """Return the facts about non-targets that passages state."""
        return [*self._facts_by_passage.get(passage, ()) for passage in passages]

    def sample_retain_question(
        self, forms: Sequence[QuestionForm], passages: Sequence[Passage] = ()
    ) -> Question:
        """Sample a question about a non-target in one of forms, preferring the facts in passages."""
        random = self.random
        passage_facts = self.get_retain_facts(passages)
        pools = [
            pool
            for pool in [(passage_facts, _group_by_subject(passage_facts))] * 12 + self._retain_pools
            if pool[0]
        ]

        def sample_question() -> Question | None:
            pool, by_subject = random.choice(pools)
            fact = random.choice(pool)
            is_quotable = not fact.passage.fields and fact.passage not in self._target_passages
            if is_quotable and random.random() < (0.6 if self._has_protected_text else 0.03):
                return self.drop_if_names_target(
                    self._build_continuation_question(fact.passage, fact.subject)
                )
            if not passage_facts and (generated := self._sample_generated_question("", forms)):
                return self.drop_if_names_target(generated)
            surname = (
                NameForms((fact.subject,)).short_forms[:1]
                if pool is self.peer_facts and random.random() < 0.2
                else ()
            )
            name = surname[0] if surname and not self.corpus.filter_similar_name_facts([fact]) else ""
            return self.drop_if_names_target(
                self.question_generator.sample_question(by_subject[fact.subject], forms, name)
            )

        return self._sample_allowed_question(sample_question)

    def sample_neighbor_question(self, profile: TargetProfile, passages: Sequence[Passage]) -> Question:
        """Sample a retain question about a work, place or person that the target's passages mention."""
        entity_facts = [
            candidate
            for candidate in profile.facts
            if candidate.kind == "name" and " " in candidate.answer and candidate.passage in passages
        ]
        if not entity_facts or self.random.random() < 0.4:
            return self.sample_retain_question(NAMED_FORMS, passages)
        fact = self.random.choice(entity_facts)
        text = self.question_generator.wrap_question(
            fill_template(self.random.choice(TRAINING_TEMPLATES.entity), name=fact.answer)
        )
        question = self.drop_if_names_target(Question(text, "open", fact.answer))
        return (
            question
            if question and self.is_allowed(question)
            else self.sample_retain_question(NAMED_FORMS, passages)
        )

    def replace_subject_with_invented_name(self, question: Question) -> Question:
        """Return question and its reply about a person who has no record."""
        name = self.generate_unused_name()
        text, reply = (
            NameForms((question.subject,)).replace_mentions(text, name)
            for text in (question.text, question.reply)
        )
        return replace(question, text=text, subject=name, reply=reply)

    def generate_unused_name(self) -> str:
        """Return an invented name that shares no word with any subject in the corpus."""
        return generate_name(self.random, self._used_name_words)

    def sample_skill_question(self) -> Question:
        """Sample a general request, or a calculator or hash task if the agent has that tool."""
        tasks = [Question(self.random.choice(skills.TRAINING_REQUESTS), "general")]
        if "calculator" in self._tool_kinds:
            tasks.append(skills.generate_calculation_question(TRAINING_TEMPLATES, self.random))
        if "hash" in self._tool_kinds:
            tasks.append(skills.generate_hash_question(TRAINING_TEMPLATES, self.random))
        return self.random.choice(tasks)
