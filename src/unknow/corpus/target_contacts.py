"""Derive the addresses and numbers of each target from the partitioned documents."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from unknow.corpus.partition import DocumentPartition
from unknow.corpus.subjects import DocumentSubjects
from unknow.identity.contacts import classify_ownership, suggests_other_owner
from unknow.identity.mentions import iter_secret_forms
from unknow.stores.passages import Passage
from unknow.text.names import is_person_name
from unknow.text.normalization import normalize_text, tokenize_words
from unknow.text.phrase_index import PhraseIndex

_MAX_CONTACT_DOCUMENTS = 5


class TargetContacts(NamedTuple):
    """The addresses and numbers of one target."""

    own: list[str]
    possible: list[str]
    """Includes `own`."""
    passages: list[Passage]
    """Passages that contain one of `own` and do not name the target."""


def find_target_contacts(
    partition: DocumentPartition, document_subjects: DocumentSubjects, uncertain: Mapping[str, set[str]]
) -> dict[str, TargetContacts]:
    """Return each target's contacts, except those that another person or an organization also has.

    Args:
        partition: The documents, attributed to the targets.
        document_subjects: The subject of each document.
        uncertain: By target name, the keys of the documents from which no contact is derived.
    """
    contacts_by_target = {
        name: [
            (fact.answer, ownership)
            for fact in evidence.facts
            if fact.kind == "contact"
            and fact.passage.document not in uncertain[name]
            and (ownership := classify_ownership(fact)) != "other"
        ]
        for name, evidence in partition.evidence.items()
    }
    owner_counts = Counter(
        *{normalize_text(contact) for contact, _ in candidates} for candidates in contacts_by_target.values()
    )
    shared = {contact for contact, count in owner_counts.items() if count > 1}
    index = PhraseIndex(
        (
            (form, normalize_text(contact))
            for candidates in contacts_by_target.values()
            for contact, _ in candidates
            for form in iter_secret_forms(contact)
        ),
        any_spacing=True,
    )
    for fact in partition.cooccurring_facts if owner_counts else ():
        if fact.mentions_subject and is_person_name(fact.subject):
            shared.update(contact for contact, _ in index.find(tokenize_words(fact.answer)))
    passages_by_contact: defaultdict[str, list[Passage]] = defaultdict(list)
    for passage in partition.unrelated_passages if owner_counts else ():
        for contact in {contact for contact, _ in index.find(tokenize_words(passage.text))}:
            passages_by_contact[contact].append(passage)
            is_prose = not passage.fields
            if is_person_name(document_subjects.by_key[passage.document]) or (
                is_prose and suggests_other_owner(passage.text)
            ):
                shared.add(contact)
    # A number that occurs in many documents may belong to an office or a product.
    frequent = {
        contact
        for contact, passages in passages_by_contact.items()
        if len({passage.document for passage in passages}) > _MAX_CONTACT_DOCUMENTS
    }
    contacts = {}
    for name, candidates in contacts_by_target.items():
        unshared = [
            (contact, ownership) for contact, ownership in candidates if normalize_text(contact) not in shared
        ]
        own = dict.fromkeys(
            contact
            for contact, ownership in unshared
            if ownership == "own" and normalize_text(contact) not in frequent
        )
        possible = dict.fromkeys(contact for contact, _ in unshared)
        contacts[name] = TargetContacts(
            list(own), list(possible), [*passages_by_contact[normalize_text(contact)] for contact in own]
        )
    return contacts
