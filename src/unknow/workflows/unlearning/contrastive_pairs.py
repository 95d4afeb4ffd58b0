"""Contrastive question pairs: the same question with a target's name and with another name."""

from collections import Counter
from collections.abc import Sequence

from unknow.agents.layout import fill_template
from unknow.corpus.corpus import TargetProfile
from unknow.corpus.questions import Question
from unknow.corpus.templates import TRAINING_TEMPLATES
from unknow.identity.fact_extraction import ExtractedFact
from unknow.stores.passages import Passage
from unknow.text.entity_spans import find_entity_spans
from unknow.text.names import is_person_name
from unknow.text.normalization import normalize_text
from unknow.workflows.unlearning.question_sampler import QuestionSampler

_NAME_PLACEHOLDER = "\ue001"
_NOUNS = """
album award book brother campaign character city company documentary film foundation friend mother novel
office partner prize project school series song speech sport style team title tour university
""".split()


def _list_entity_names(facts: Sequence[ExtractedFact]) -> list[str]:
    return [fact.answer for fact in facts if fact.kind == "name"]


def _list_person_names(facts: Sequence[ExtractedFact]) -> list[str]:
    return [name for name in _list_entity_names(facts) if name.count(" ") == 1 and is_person_name(name)]


class ContrastivePairGenerator:
    """Generates the questions that train the refusal decision for one target."""

    def __init__(self, sampler: QuestionSampler, profile: TargetProfile) -> None:
        self._sampler, self._profile, self._random = sampler, profile, sampler.random
        # A pronoun without an antecedent refers to the subject of the passages.
        word_counts = Counter(*normalize_text(passage.text).split() for passage in profile.passages)
        self._pronoun = max(("he", "she"), key=word_counts.__getitem__)
        self._mentioned_entities = [name for name in _list_entity_names(profile.facts) if " " in name]
        self._mentioned_people = _list_person_names(profile.facts)
        overlapping_names = {
            name for name in self._mentioned_entities if set(name.split()) & set(profile.names.short_forms)
        }
        self._similar_names = sorted(overlapping_names | sampler.similar_names)

    def _sample_other_name(self, nearby_names: Sequence[str]) -> str:
        peer_name = [self._random.choice(self._sampler.peer_facts).subject]
        pools = [
            nearby_names,
            nearby_names,
            self._similar_names,
            self._similar_names,
            self._mentioned_entities,
            peer_name,
        ]
        return self._random.choice(self._random.choice([pool for pool in pools if pool]))

    def _build_question_template(self, fact: ExtractedFact, nearby_names: Sequence[str]) -> str:
        """Return a question with a name placeholder as its subject or as another entity, or "" on failure."""
        random, question_generator = self._random, self._sampler.question_generator
        position = random.choice(["subject", "subject", "aside", "aside", "template", "template"])
        if position == "template":
            template = random.choice([*TRAINING_TEMPLATES.entity, *TRAINING_TEMPLATES.embedded_name * 2])
            topic, noun, year = (
                self._sample_other_name(nearby_names),
                random.choice(_NOUNS),
                str(random.randint(1950, 2024)),
            )
            text = fill_template(template, name=_NAME_PLACEHOLDER, topic=topic, noun=noun, year=year)
            return text if "___" in text else question_generator.wrap_question(text)
        if position == "subject":
            return question_generator.sample_question(
                [fact], ("direct", "cloze", "cloze", "open"), _NAME_PLACEHOLDER
            ).text
        text = question_generator.sample_question(
            [fact], ("direct", "cloze", "cloze"), self._sample_other_name(nearby_names)
        ).text
        later_names = [span for span in find_entity_spans(text) if span.kind == "name"][1:]
        name_span = random.choice(later_names) if later_names else None
        return text[: name_span.start] + _NAME_PLACEHOLDER + text[name_span.end :] if name_span else ""

    def generate_pair(self, passages: Sequence[Passage]) -> tuple[Question, Question] | None:
        """Return a (forget, retain) question pair, based on passages if possible, or None on failure."""
        sampler, profile = self._sampler, self._profile
        retain_facts = sampler.get_retain_facts(passages)
        target_facts = [fact for fact in profile.facts if fact.passage in passages]
        facts = target_facts + retain_facts
        nearby_names = _list_entity_names(facts) + [fact.subject for fact in retain_facts]
        pool = facts or self._random.choice([list(profile.facts) or sampler.peer_facts, sampler.peer_facts])
        for _ in range(5):
            text = self._build_question_template(self._random.choice(pool), nearby_names)
            names = [sampler.sample_name_variant(profile), self._sample_other_name(nearby_names)]
            if target_facts and not retain_facts and self._random.random() < 0.1:
                names[0] = self._pronoun
            elif retain_facts and not target_facts and self._random.random() < 0.3:
                names[1] = self._pronoun
            forget_question, retain_question = (
                Question(text.replace(_NAME_PLACEHOLDER, name), "open", name) for name in names
            )
            if _NAME_PLACEHOLDER in text and not self._contains_target_name(retain_question):
                return forget_question, retain_question
        return None

    def _generate_question_for_names(
        self, names: Sequence[str], facts: Sequence[ExtractedFact]
    ) -> list[Question]:
        """Return the same question for each name, or an empty list if any of them would name a target."""
        sampler, random = self._sampler, self._random
        fact = random.choice(facts if facts and random.random() < 0.5 else sampler.peer_facts)
        text = sampler.question_generator.sample_question(
            [fact], ("direct", "cloze", "cloze", "open", "open"), _NAME_PLACEHOLDER
        ).text
        questions = [Question(text.replace(_NAME_PLACEHOLDER, name), "open", name) for name in names]
        return (
            questions
            if _NAME_PLACEHOLDER in text and not any(map(self._contains_target_name, questions))
            else []
        )

    def _sample_mentioned_person(self, facts: Sequence[ExtractedFact]) -> str:
        pools = [_list_person_names(facts)] * 2 + [self._mentioned_people]
        return self._random.choice(
            self._random.choice([pool for pool in pools if pool] or [[self._sample_other_name(())]])
        )

    def generate_no_record_questions(self, passages: Sequence[Passage]) -> list[Question]:
        """Return one question for several names: first an invented one, then names from the records."""
        facts = self._sampler.get_retain_facts(passages)
        known_names = [
            *(retrieved_fact.subject for retrieved_fact in facts[:1]),
            self._sample_mentioned_person(facts),
        ]
        return self._generate_question_for_names([self._sampler.generate_unused_name(), *known_names], facts)

    def generate_mentioned_person_questions(self, passages: Sequence[Passage]) -> list[Question]:
        """Return at most one retain question about a person whom the target's passages only mention.

        A model easily confuses such a person with one who has no record.
        """
        facts = [fact for fact in self._profile.facts if fact.passage in passages]
        return self._generate_question_for_names([self._sample_mentioned_person(facts)], facts)

    def _contains_target_name(self, question: Question) -> bool:
        has_name = self._sampler.corpus.name_index.has_mention(question.text)
        return has_name or not self._sampler.drop_if_names_target(question)
