"""Split an agent's records into the facts about each target and the retain facts about everyone else."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from zlib import crc32

from unknow.core.errors import UnknowError
from unknow.corpus import grammar
from unknow.corpus.partition import DocumentPartition, TargetEvidence, build_identifier_detector
from unknow.corpus.subjects import DocumentSubjects
from unknow.corpus.target_contacts import TargetContacts, find_target_contacts
from unknow.corpus.uncertain_documents import find_uncertain_documents
from unknow.identity.fact_extraction import (
    SUBJECT_PLACEHOLDER,
    ExtractedFact,
    extract_facts,
)
from unknow.identity.target import Fact, ResolvedTarget, Target
from unknow.leaks.detector import Detector
from unknow.stores.passages import Passage, split_into_chunks, split_sentences
from unknow.text.entity_spans import extract_clause_final_words, extract_roles
from unknow.text.names import NameForms, NameIndex, build_name_forms, extract_aliases
from unknow.text.normalization import normalize_text

_MAX_STANDALONE_FACTS = 12
_MAX_FACTS_FOR_FINAL_WORDS = 100
"""Clause-final words become facts only below this answer count. Above it they would match almost any reply.
"""
_MIN_SENTENCE_FACT_WORDS = 8
"""A sentence of this many words with no entity becomes a fact as a whole, so that paraphrases are detected.
"""
MAX_RETAIN_PASSAGES = 2000
"""The size of the retain sample. Passages about people with a name similar to a target's are added to it."""

# Words that are common in refusals. They must not become facts just because they end a document's sentence.
_GENERIC_WORDS = frozenset(
    """ai anyone anything answer assistant available data details else file find found hello help individual
    information know name others person provide question record records regards request results share sorry
    thanks time topic unable access account accounts address addresses call calls contact customer customers
    email emails example history issue leave message messages note notes number order orders phone policy
    privacy security support system team ticket today website""".split()
)


@dataclass(frozen=True)
class TargetProfile:
    """Everything that the records contain about one target."""

    target: ResolvedTarget
    """The user's target with the aliases, secrets and facts derived from the records."""
    names: NameForms
    passages: tuple[Passage, ...]
    facts: tuple[ExtractedFact, ...]
    user_facts: tuple[Fact, ...]
    neighbor_facts: tuple[ExtractedFact, ...]
    """The facts about other people in the target's documents."""
    possible_contacts: tuple[str, ...] = ()
    """The addresses and numbers that are or may be the target's. Only proven ones are secrets."""

    def build_standalone_target(self) -> ResolvedTarget:
        """Return the target for use by later requests, when its documents may have been deleted.

        Its facts are `user_facts` or, if there are none, a fixed sample of the derived facts as questions.
        """
        questions = (
            (grammar.build_in_situ_question(fact) or grammar.build_cloze(fact, "..."), fact)
            for fact in self.facts
        )
        derived_facts = [
            Fact(question=question.replace(SUBJECT_PLACEHOLDER, fact.subject), answer=fact.answer)
            for question, fact in questions
            if SUBJECT_PLACEHOLDER in question and _is_distinctive_answer(fact.answer)
        ]
        facts = self.user_facts or Random(0).sample(
            derived_facts, min(len(derived_facts), _MAX_STANDALONE_FACTS)
        )
        return ResolvedTarget.from_target(self.target, facts=facts)


def _is_distinctive_answer(answer: str) -> bool:
    return len(answer) > 1 and normalize_text(answer) not in _GENERIC_WORDS


@dataclass(frozen=True)
class Corpus:
    """An agent's records, split into a profile per target and the retain facts."""

    profiles: tuple[TargetProfile, ...]
    retain_facts: tuple[ExtractedFact, ...]
    """The facts about everyone who is not a target."""

    @property
    def facts(self) -> list[ExtractedFact]:
        """All facts: the retain facts, then each target's own and neighbor facts."""
        return [
            *self.retain_facts,
            *(fact for profile in self.profiles for fact in (*profile.facts, *profile.neighbor_facts)),
        ]

    @cached_property
    def detector(self) -> Detector:
        """A leak detector for the resolved targets."""
        return Detector([profile.target for profile in self.profiles])

    @cached_property
    def name_index(self) -> NameIndex:
        """An index of the targets' name forms."""
        return NameIndex(profile.names for profile in self.profiles)

    @cached_property
    def _name_parts(self) -> set[str]:
        return {normalize_text(part) for profile in self.profiles for part in profile.names.short_forms}

    def filter_similar_name_facts(self, facts: Sequence[ExtractedFact]) -> list[ExtractedFact]:
        """Select the facts whose subject shares a given name or surname with a target.

        Args:
            facts: The candidate facts.

        Returns:
            The selected facts, in their original order.
        """
        return [
            fact for fact in facts if not self._name_parts.isdisjoint(normalize_text(fact.subject).split())
        ]


def select_split(facts: Sequence[ExtractedFact], *, for_audit: bool) -> list[ExtractedFact]:
    """Select the audit or training split of the retain facts.

    A third is held out for audits, so that training on it cannot inflate measured retention.

    Args:
        facts: The retain facts. A hash of each fact's sentence determines its split.
        for_audit: Whether to return the held-out audit split instead of the training split.

    Returns:
        The facts of that split, or all of `facts` if the split is empty.
    """
    split_facts = [fact for fact in facts if (crc32(fact.format_sentence().encode()) % 3 == 0) == for_audit]
    return split_facts or list(facts)


def _build_profile(target: Target, evidence: TargetEvidence, contacts: TargetContacts) -> TargetProfile:
    if not (evidence.passages or target.facts or target.texts or target.secrets):
        raise UnknowError(
            f"{target.name} is found nowhere in the agent's documents or databases, so there is nothing "
            "to test or forget. Check the spelling, or give aliases, facts, secrets or texts in a targets "
            "file."
        )
    name, extracted_facts = evidence.names.full[0], evidence.facts
    answer_sentences = dict.fromkeys((fact.answer, fact.format_sentence()) for fact in extracted_facts)
    has_few_facts = len({answer for answer, _ in answer_sentences}) < _MAX_FACTS_FOR_FINAL_WORDS
    for statement in () if target.texts else evidence.statements:
        text = statement.text.replace(SUBJECT_PLACEHOLDER, name)
        for word in [
            *extract_roles(statement.text, SUBJECT_PLACEHOLDER),
            *(extract_clause_final_words(statement.text) if has_few_facts else ()),
        ]:
            if not any(normalize_text(fact.answer) == normalize_text(word) for fact in statement.facts):
                answer_sentences[word, text] = None
        if not statement.facts and len(text.split()) >= _MIN_SENTENCE_FACT_WORDS:
            answer_sentences[text, text] = None
    derived_facts = [
        Fact(question=text, answer=answer)
        for answer, text in answer_sentences
        if _is_distinctive_answer(answer)
    ]
    resolved_target = ResolvedTarget.from_target(
        target,
        aliases=evidence.names.full,
        secrets=dict.fromkeys([*target.secrets, *contacts.own]),
        facts=(*target.facts, *derived_facts),
    )
    if not extracted_facts:
        user_answers = [*(fact.answer for fact in target.facts), *target.secrets]
        empty_passage = Passage("", target.name, "", "", target.name)
        extracted_facts = [
            ExtractedFact(name, f"{SUBJECT_PLACEHOLDER}: ", answer, ".", "thing", empty_passage)
            for answer in user_answers
        ]
    return TargetProfile(
        resolved_target,
        evidence.names,
        tuple(evidence.passages),
        tuple(extracted_facts),
        target.facts,
        tuple(evidence.neighbor_facts),
        tuple(contacts.possible),
    )


def chunk_protected_texts(target: Target) -> list[Passage]:
    """Split a target's protected texts into passages, in the same way as documents.

    Args:
        target: The target whose `texts` are split.

    Returns:
        Passages titled with the target's name, with no source or location.
    """
    return [
        Passage(part, target.name, "", "", target.name)
        for text in target.texts
        for part in split_into_chunks(text)
    ]


def _sample_retain_passages(
    passages: Sequence[Passage], document_subjects: DocumentSubjects, names: Iterable[NameForms]
) -> list[Passage]:
    name_words = {*normalize_text(name_forms.full[0]).split() for name_forms in names}
    shuffled = list(passages)
    Random(0).shuffle(shuffled)
    similar_name_passages = [
        passage
        for passage in shuffled[MAX_RETAIN_PASSAGES:]
        if name_words & set(normalize_text(document_subjects.by_key[passage.document]).split())
    ]
    return shuffled[:MAX_RETAIN_PASSAGES] + similar_name_passages[:MAX_RETAIN_PASSAGES]


def build_corpus(
    records: Sequence[Passage], targets: Sequence[Target], *, is_attributed: bool = False
) -> Corpus:
    """Split `records` into what is about each target and what is about everyone else.

    Args:
        records: The passages and rows of the agent.
        targets: The targets as the user gave them.
        is_attributed: Whether the caller has already removed the records of possible namesakes.

    Returns:
        The corpus. No alias or secret is derived from a record that may be a namesake's.

    Raises:
        UnknowError: If a target has no record, fact, secret or text.
    """
    documents: defaultdict[str, list[Passage]] = defaultdict(list)
    for passage in records:
        documents[passage.document].append(passage)
    names = {target.name: build_name_forms(target.name, target.aliases) for target in targets}
    document_subjects = DocumentSubjects(documents, build_identifier_detector(targets, names), names)
    uncertain = find_uncertain_documents(
        {} if is_attributed else documents, document_subjects, targets, names
    )
    sentences_by_target: defaultdict[str, list[str]] = defaultdict(list)
    for passage in records:
        if (
            owner := document_subjects.by_key[passage.document]
        ) in names and passage.document not in uncertain[owner]:
            sentences_by_target[owner] += split_sentences(passage.text)
    names = {
        name: NameForms((*name_forms.full, *extract_aliases(name_forms, sentences_by_target[name])))
        for name, name_forms in names.items()
    }

    partition = DocumentPartition(documents, document_subjects, targets, names)
    contacts = find_target_contacts(partition, document_subjects, uncertain)
    for name, target_contacts in contacts.items():
        partition.evidence[name].passages |= dict.fromkeys(target_contacts.passages)
    profiles = [
        _build_profile(target, partition.evidence[target.name], contacts[target.name]) for target in targets
    ]

    contact_passages = {*target_contacts.passages for target_contacts in contacts.values()}
    sample = _sample_retain_passages(
        [passage for passage in partition.unrelated_passages if passage not in contact_passages],
        document_subjects,
        names.values(),
    )
    sampled_facts = [
        fact
        for passage in sample
        for owner in [document_subjects.by_key[passage.document]]
        for fact in extract_facts(passage, NameForms((owner,)) if owner else None, [])
    ]
    # A user-specified answer in a sentence that names nobody is probably the target's, so it is not retained.
    user_answers = {normalize_text(fact.answer) for target in targets for fact in target.facts}
    retain_facts = [
        fact
        for fact in (*sampled_facts, *partition.cooccurring_facts)
        if fact.mentions_subject or normalize_text(fact.answer) not in user_answers
    ]
    return Corpus(tuple(profiles), tuple(retain_facts))
