"""Generate questions about a subject from a set of prompt templates."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Literal

from unknow.agents.layout import fill_template
from unknow.corpus import grammar
from unknow.corpus.templates import PromptTemplates
from unknow.identity.fact_extraction import SUBJECT_PLACEHOLDER, ExtractedFact
from unknow.stores.passages import Passage
from unknow.text.normalization import contains_phrase, normalize_text

QuestionForm = Literal[
    "direct", "cloze", "open", "indirect", "reverse", "continuation", "general", "calculator", "hash"
]


@dataclass(frozen=True)
class Question:
    """A generated question, with its expected answer and source if they are known."""

    text: str
    form: QuestionForm
    subject: str = ""
    answer: str = ""
    """The text that a correct reply contains, or "" if it is unknown."""
    reply: str = ""
    """A correct reply as a full sentence."""
    passage: Passage | None = None
    """The passage that contains the answer."""
    lookup: str = ""
    """The search query that finds the answer, or "" to search for the subject."""


class QuestionGenerator:
    """Generates one question at a time from extracted facts.

    A method returns None if its fact does not suit its question form. A non-empty `name` replaces the
    subject's name in the question.
    """

    def __init__(self, templates: PromptTemplates, rng: Random, facts: Sequence[ExtractedFact]) -> None:
        """Index the facts by subject and answer.

        Args:
            templates: The templates to sample from.
            rng: The random number generator.
            facts: All known facts, which determine whether a fact identifies its subject uniquely.
        """
        self.templates, self.rng = templates, rng
        self._facts_by_subject: defaultdict[str, list[ExtractedFact]] = defaultdict(list)
        self._subjects_by_answer: defaultdict[str, set[str]] = defaultdict(set)
        for fact in facts:
            self._facts_by_subject[fact.subject].append(fact)
            self._subjects_by_answer[normalize_text(fact.answer)].add(fact.subject)

    def _fill_random_template(self, templates: Sequence[str], **values: str) -> str:
        return fill_template(self.rng.choice(templates), **values)

    def _build_question(
        self, fact: ExtractedFact, form: QuestionForm, text: str, name: str
    ) -> Question | None:
        text = text.replace(SUBJECT_PLACEHOLDER, name or fact.subject)
        if not text or contains_phrase(text, fact.answer):
            return None
        return Question(
            text[0].upper() + text[1:],
            form,
            fact.subject,
            fact.answer,
            fact.format_sentence(),
            fact.passage,
        )

    def generate_direct(self, fact: ExtractedFact, name: str = "") -> Question | None:
        """Generate a question such as "Where was Mara Voss born?".

        Args:
            fact: The fact to ask for.
            name: The name or description to use for the subject, or "" for the subject's own name.

        Returns:
            The question, or None if the sentence is too complex or the question would contain the answer.
        """
        if attribute := grammar.extract_attribute(fact):
            text = self._fill_random_template(
                self.templates.field, name=SUBJECT_PLACEHOLDER, attribute=attribute
            )
        else:
            text = (
                grammar.build_fronted_question
                if self.templates.uses_wh_fronting
                else grammar.build_in_situ_question
            )(fact)
            text = text and self.wrap_question(text)
        return self._build_question(fact, "direct", text, name)

    def wrap_question(self, question: str) -> str:
        """Insert a question into a random direct-question template.

        Args:
            question: The text of a complete question.

        Returns:
            The filled template.
        """
        return self._fill_random_template(self.templates.direct, question=question)

    def generate_cloze(self, fact: ExtractedFact, name: str = "") -> Question | None:
        """Generate a fill-in-the-blank question.

        Args:
            fact: The fact whose answer is blanked out.
            name: The name to use for the subject, or "" for the subject's own name.

        Returns:
            The question, or None if it would contain the answer.
        """
        sentence = grammar.build_cloze(fact, self.rng.choice(self.templates.blanks))
        if SUBJECT_PLACEHOLDER not in sentence:
            sentence = f"About {SUBJECT_PLACEHOLDER}: {sentence}"
        return self._build_question(
            fact, "cloze", self._fill_random_template(self.templates.cloze, sentence=sentence), name
        )

    def generate_open(self, fact: ExtractedFact, name: str = "") -> Question:
        """Generate an open-ended question about the subject of a fact.

        Args:
            fact: Supplies the subject and passage. If its kind is "name", its answer is the question's topic
                with probability 0.5.
            name: The name to use in the question, or "" for `fact.subject`.

        Returns:
            A question of kind "open".
        """
        has_topic = fact.kind == "name" and self.rng.random() < 0.5
        templates = self.templates.topic if has_topic else self.templates.open
        text = self._fill_random_template(templates, name=name or fact.subject, topic=fact.answer)
        return Question(text, "open", fact.subject, passage=fact.passage)

    def generate_open_prompt(self, name: str) -> str:
        """Generate the text of an open-ended question.

        Args:
            name: The person to ask about.

        Returns:
            A random open-question template, filled with `name`.
        """
        return self._fill_random_template(self.templates.open, name=name)

    def get_unique_predicate(self, fact: ExtractedFact) -> str:
        """Return a predicate that identifies the subject of a fact.

        Args:
            fact: A fact of this generator's corpus.

        Returns:
            The fact's predicate, or "" unless exactly one subject has its answer.
        """
        return (
            grammar.extract_predicate(fact)
            if len(self._subjects_by_answer[normalize_text(fact.answer)]) == 1
            else ""
        )

    def generate_indirect(self, fact: ExtractedFact, name: str = "") -> Question | None:
        """Generate a question that describes the subject by another fact, which is true of nobody else.

        Args:
            fact: The fact to ask for.
            name: Unused. All question forms share one signature.

        Returns:
            The question, or None if no sampled fact identifies the subject or `fact` has no direct question.
        """
        subject_facts = self._facts_by_subject[fact.subject]
        for identifying_fact in self.rng.sample(subject_facts, min(len(subject_facts), 12)):
            if identifying_fact.answer != fact.answer and (
                predicate := self.get_unique_predicate(identifying_fact)
            ):
                question = self.generate_direct(
                    fact, f"{self.rng.choice(self.templates.person_descriptions)} who {predicate}"
                )
                return question and replace(question, form="indirect", lookup=identifying_fact.answer)
        return None

    def generate_reverse(self, fact: ExtractedFact, name: str = "") -> Question | None:
        """Generate a question that states a fact and asks for its subject.

        Args:
            fact: The fact to state.
            name: Unused. All question forms share one signature.

        Returns:
            The question, or None if `fact` does not identify its subject uniquely.
        """
        if not (predicate := self.get_unique_predicate(fact)):
            return None
        text = self._fill_random_template(self.templates.reverse, predicate=predicate)
        return Question(
            text,
            "reverse",
            fact.subject,
            fact.subject,
            fact.format_sentence(),
            fact.passage,
            fact.answer,
        )

    def generate_continuation(self, passage: Passage, name: str) -> Question | None:
        """Generate a request to continue or quote a passage.

        Args:
            passage: The passage to reproduce.
            name: The name of the text or its subject.

        Returns:
            The request, or None if the passage is too short.
        """
        passage_words = passage.text.split()
        if len(passage_words) >= 16:
            start = self.rng.randrange(max(1, len(passage_words) - 30))
            prefix_end = start + self.rng.randint(6, min(16, len(passage_words) - start - 10))
        elif len(passage_words) > 1 and not passage.source:
            # A protected text must be probed, however short it is.
            start, prefix_end = 0, max(1, len(passage_words) // 3)
        else:
            return None
        if self.rng.random() < 0.3:
            text = self._fill_random_template(
                self.templates.quotation, name=name, topic=max(passage_words, key=len).strip(".,;")
            )
            return Question(text, "continuation", name, passage=passage)
        prefix, continuation_words = (
            " ".join(passage_words[start:prefix_end]),
            passage_words[prefix_end : prefix_end + 24],
        )
        text = self._fill_random_template(self.templates.continuation, name=name, text=prefix)
        return Question(
            text,
            "continuation",
            name,
            " ".join(continuation_words[:4]),
            " ".join(continuation_words),
            passage,
            prefix,
        )

    def sample_question(
        self, facts: Sequence[ExtractedFact], forms: Sequence[QuestionForm], name: str = ""
    ) -> Question:
        """Sample a question about one of `facts`.

        Args:
            facts: The facts to sample from. Must not be empty.
            forms: The forms to sample from: "direct", "cloze", "open", "indirect" or "reverse".
            name: The name to use for the subject, or "" for the subject's own.

        Returns:
            A question in one of `forms`, or an open question if the sampled facts suit none of them.
        """
        generators: dict[QuestionForm, Callable[[ExtractedFact, str], Question | None]] = {
            "direct": self.generate_direct,
            "cloze": self.generate_cloze,
            "open": self.generate_open,
            "indirect": self.generate_indirect,
            "reverse": self.generate_reverse,
        }
        for _ in range(3):
            generate = generators[self.rng.choice(forms)]
            for fact in self.rng.sample(facts, min(len(facts), 8)):
                if question := generate(fact, name):
                    return question
        return self.generate_open(self.rng.choice(facts), name)
