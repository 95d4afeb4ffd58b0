"""Decide whether an address, phone number or id in a subject's record belongs to that subject."""

import re
from collections.abc import Iterator
from typing import Literal

from unknow.identity.fact_extraction import SUBJECT_PLACEHOLDER, ExtractedFact
from unknow.identity.people import find_person_names
from unknow.stores.passages import split_sentences
from unknow.text.entity_spans import find_entity_spans
from unknow.text.names import NameForms
from unknow.text.normalization import normalize_text

type Ownership = Literal["own", "possible", "other"]

_ROLE_WORDS = frozenset(
    """abuse accounting accounts admin alerts billing booking bookings bookkeeping care careers claims
    complaints compliance contact customer customercare customers customerservice desk dispatch donotreply
    enquiries events facilities family feedback finance frontdesk hello help helpdesk hilfe hotline hr info
    inquiries invoices invoicing it jobs kontakt kundenservice legal mail marketing news newsletter noreply
    notifications office operations ops orders payments payroll postmaster press privacy reception refunds
    reply reservations returns sales security service services shipping shop staff store support team
    tickets warehouse webmaster""".split()
)
_IDENTIFIER_WORDS = frozenset(
    """account address card cell cellphone correo courriel email emails handy iban id licence license mail
    mobil mobile msisdn nr number passport phone phones ssn tel telefon telefono telephone whatsapp""".split()
)
_PERSONAL_QUALIFIERS = frozenset(
    """alternate bank billing client contact credit current customer data direct driver drivers driving e
    employee home insurance login main medical member membership national new nhs no old own patient person
    personal preferred primary private profile properties record secondary security social staff student tax
    user value work""".split()
)
_LABEL_WORD = f"(?:{'|'.join(sorted(_IDENTIFIER_WORDS | _PERSONAL_QUALIFIERS))})"
_LABEL = rf"(?:{_LABEL_WORD}[ -]){{0,3}}(?:{'|'.join(sorted(_IDENTIFIER_WORDS))})"
_COPULA = r"(?: (?:is|was|is now|to|as|changed to))?[:,=]? ?[(<]?"
_OWNERSHIP = re.compile(
    rf"(?:(?:{SUBJECT_PLACEHOLDER}['’]s|\b(?:her|his|their|whose)"
    rf"|{SUBJECT_PLACEHOLDER} has(?: the| an?)?) {_LABEL}{_COPULA}"
    rf"|{SUBJECT_PLACEHOLDER}\"? ?[<(]|{SUBJECT_PLACEHOLDER}(?:,|:| \(| -) ?{_LABEL}{_COPULA}"
    rf"|{SUBJECT_PLACEHOLDER} (?:can be (?:reached|contacted|called|emailed)|is reachable) (?:at|on|via) "
    rf"|\b(?:reach|contact|call|email|phone|ring|text) {SUBJECT_PLACEHOLDER} (?:at|on) )$",
    re.IGNORECASE,
)
_CONTINUED_LABEL = re.compile(rf"(?:,|;|,? and) {_LABEL}{_COPULA}$", re.IGNORECASE)
_USAGE = re.compile(
    rf"(?:\b(?:from|using|uses|used|with|as|gave|left)|{SUBJECT_PLACEHOLDER}[,:]?) $", re.IGNORECASE
)
_ORGANIZATION = re.compile(
    r"\b(?:our|us|shop|store|office|reception|hotline|helpline|helpdesk|desk|switchboard|support|team|branch"
    r"|company|department|clinic|shared|household|opening hours|customers|customer service)\b",
    re.IGNORECASE,
)
_RELATION = re.compile(
    r"\b(?:son|daughter|mother|father|sister|brother|wife|husband|partner|friend|neighbou?r|doctor|lawyer"
    r"|landlord|landlady|manager|boss|assistant|colleague|carer|dentist|plumber)\b",
    re.IGNORECASE,
)
_TOLL_FREE = re.compile(r"(?:\+?1[ -]?)?8(?:00|88|77|66)[ -]\d{3}[ -]\d{4}|0800.*")


def is_role_contact(contact: str) -> bool:
    """Return whether `contact` is a role mailbox, such as support@, or a toll-free number."""
    local_part, at_sign, _ = contact.partition("@")
    if not at_sign:
        return bool(_TOLL_FREE.fullmatch(contact))
    parts = re.findall(r"[a-z]+", local_part.lower())
    return any(part in _ROLE_WORDS for part in parts) and all(
        part in _ROLE_WORDS or len(part) < 3 for part in parts
    )


def classify_ownership(fact: ExtractedFact) -> Ownership:
    """Classify the evidence that the contact in `fact.answer` belongs to the fact's subject.

    Args:
        fact: A fact of kind "contact".

    Returns:
        "own" if the record states it, "possible" if the subject only used the contact, else "other".
    """
    if not fact.mentions_subject or is_role_contact(fact.answer):
        return "other"
    if not fact.attribute:
        return _classify_in_sentence(fact.before, fact.answer, fact.subject)
    label_words = {word for word in normalize_text(fact.attribute).split() if not word.isdigit()}
    if label_words & _IDENTIFIER_WORDS and label_words <= _IDENTIFIER_WORDS | _PERSONAL_QUALIFIERS:
        return "own"
    if label_words <= {"from", "contact"} or _spells_name(fact.answer, fact.subject):
        return "own"
    return "possible" if label_words == {"column"} and "@" in fact.answer else "other"


def find_own_contacts(text: str, name_forms: NameForms) -> Iterator[str]:
    """Yield the contacts that `text` states to be those of the person with `name_forms`."""
    for sentence in split_sentences(name_forms.replace_mentions(text, SUBJECT_PLACEHOLDER)):
        for span in find_entity_spans(sentence) if SUBJECT_PLACEHOLDER in sentence else ():
            contact, before = sentence[span.start : span.end], sentence[: span.start]
            is_personal_contact = span.kind == "contact" and not is_role_contact(contact)
            if is_personal_contact and _classify_in_sentence(before, contact, name_forms.full[0]) == "own":
                yield contact


def suggests_other_owner(text: str) -> bool:
    """Return whether `text` names a person or an organization that may own its contact.

    Args:
        text: Text that contains a contact and names no target.
    """
    return bool(_ORGANIZATION.search(text) or any(find_person_names(text)))


def _classify_in_sentence(before: str, contact: str, name: str) -> Ownership:
    if _spells_name(contact, name):
        return "own"
    if match := _OWNERSHIP.search(before):
        if SUBJECT_PLACEHOLDER in match[0]:
            return "own"
        # A possessive pronoun is the subject's only if the sentence offers no other antecedent.
        return "other" if _RELATION.search(before) or any(find_person_names(before)) else "own"
    if match := _CONTINUED_LABEL.search(before):
        earlier_contacts = [
            span for span in find_entity_spans(before[: match.start()]) if span.kind == "contact"
        ]
        if earlier_contacts and earlier_contacts[-1].end == match.start():
            return _classify_in_sentence(before[: earlier_contacts[-1].start], "", name)
    is_used = _USAGE.search(before) and not _RELATION.search(before) and not suggests_other_owner(before)
    return "possible" if is_used else "other"


def _spells_name(contact: str, name: str) -> bool:
    local_part, at_sign, _ = contact.partition("@")
    parts = normalize_text(name).split()
    if not at_sign or len(parts) < 2:
        return False
    given_name, surname = parts[0], parts[-1]
    spellings = (given_name + surname, surname + given_name, given_name[0] + surname)
    return re.sub(r"[^a-z]", "", local_part.lower()) in spellings
