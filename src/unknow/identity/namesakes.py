"""Decide whether a record with a target's name is about the target or a namesake."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from unknow.identity.contacts import find_own_contacts, is_role_contact
from unknow.identity.people import find_other_people
from unknow.identity.target import Target
from unknow.text.names import build_name_forms
from unknow.text.normalization import STOPWORDS, normalize_text, tokenize_words
from unknow.text.phrase_index import PhraseIndex

Identity = Literal["target", "uncertain", "namesake"]
AttributeValues = defaultdict[str, set[str]]

_BIRTH = re.compile(r"\b(?:born|birth\w*|dob)\b")
_BIRTH_FIELD = re.compile(r"born(?: in| on)?|dob|birth ?(?:date|day|year|place|city)?|\w+ of birth")
_OPENING_BIRTH = re.compile(r"(?:born|date of birth|dob)\b([^.;)\n]{0,60})", re.IGNORECASE)
_LOOSE_BIRTH = re.compile(
    r"\b(?:born\b|b\.|d\.?o\.?b\b|birth(?: ?(?:date|day|year))?\b)[^;\n]{0,25}?(?<!\d)((?:19|20)\d\d)(?!\d)",
    re.IGNORECASE,
)
_YEAR = re.compile(r"(?<!\d)(?:1[89]|20)\d\d(?!\d)")
_PLACE = re.compile(r"\bin ((?!(?:Jan|Febr)uary|March|April|May\b|Ju(?:ne|ly)|August|\w+ber\b)[^\W\da-z]\w+)")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)+")
_PHONE = re.compile(r"(?<![\d-])(?!\d{4}-\d\d-\d\d)\+?\d[\d ()-]{6,}\d")
_RELATIVE = re.compile(
    r"\b(?:son|daughter|child|children|baby|mother|father|sister|brother|wife|husband|partner|friend)s?\b"
)


class IdentityVerdict(NamedTuple):
    """Whom a record is about, with the reason."""

    identity: Identity
    reason: str
    """A human-readable reason that quotes nothing from the record."""


PROVEN = IdentityVerdict("target", "it contains a secret or a protected text of the target")
_CONFIRMED = IdentityVerdict("target", "it has the name and agrees with a fact of the target")
_OTHER_BIRTH = IdentityVerdict("namesake", "it has the name, but a different birth year or birthplace")
_CONFLICTING_BIRTH = IdentityVerdict("uncertain", "it has the name, but its birth details may differ")
_OTHER_CONTACT = IdentityVerdict("uncertain", "it has the name, but a different address or phone number")
_CONFLICTING_RECORDS = IdentityVerdict(
    "uncertain", "records with this name differ in birth details or contacts"
)


class Record(Protocol):
    """A passage or a row."""

    @property
    def text(self) -> str: ...
    @property
    def prose(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def table(self) -> str: ...
    @property
    def fields(self) -> tuple[tuple[str, str], ...]: ...


def find_shared_contacts(records: Iterable[Record]) -> set[str]:
    """Find the contacts that several people use, such as an office number.

    Args:
        records: The records to search. Only rows with a title count.

    Returns:
        The normalized addresses and numbers that occur in rows with different titles.
    """
    contact_owners = {
        (contact, normalize_text(record.title))
        for record in records
        if record.fields and record.title
        for contacts in _extract_contacts(record.text).values()
        for contact in contacts
    }
    return {
        contact for contact, count in Counter(contact for contact, _ in contact_owners).items() if count > 1
    }


class NamesakeClassifier:
    """Classifies records that have a target's name as the target's, a namesake's, or uncertain.

    Addresses and phone numbers change, so only a different birth year or birthplace proves a namesake.
    """

    def __init__(self, target: Target, get_shared_contacts: Callable[[], Collection[str]]) -> None:
        """Collect the attributes that are known of `target`.

        Args:
            target: The target, whose secrets and facts are the reference.
            get_shared_contacts: Returns the normalized contacts that several people use. Called only if
                needed.
        """
        self._get_shared_contacts = get_shared_contacts
        # The questions of derived facts in an export contain "...". Their answers, such as a clerk's name,
        # are not identifying.
        user_facts = (fact for fact in target.facts if "..." not in fact.question)
        self._answer_index = PhraseIndex((normalize_text(fact.answer), fact) for fact in user_facts)
        self._name_forms = build_name_forms(target.name, target.aliases)
        self._known_attributes = _extract_contacts("\n".join(target.secrets))
        for fact in target.facts:
            if self._is_birth_question(normalize_text(fact.question)):
                _add_birth_attributes(self._known_attributes, fact.answer)
        subject = "|".join(
            map(re.escape, [*self._name_forms.full, *self._name_forms.short_forms, "She", "He"])
        )
        self._birth_pattern = re.compile(
            rf"\b(?:{subject})(?:,| was| \(|, an? [\w ]{{1,30}},?) ?born\b([^.;)\n]{{0,60}})",
            re.IGNORECASE,
        )

    def _is_birth_question(self, question: str) -> bool:
        name_words = {*normalize_text(name).split() for name in self._name_forms.full}
        other_words = set(_BIRTH.sub("", question).split()) - name_words - STOPWORDS
        return bool(_BIRTH.search(question)) and other_words <= {
            "year",
            "date",
            "day",
            "place",
            "city",
            "town",
        }

    def classify_groups[Key](
        self, groups: Mapping[Key, Sequence[Record]], proven_keys: Collection[Key]
    ) -> tuple[dict[Key, IdentityVerdict], bool]:
        """Classify the groups of records whose content is evidence of their identity.

        Args:
            groups: Groups of records that each describe one person, such as the passages of a document.
            proven_keys: The keys of the groups that contain one of the target's secrets or protected texts.

        Returns:
            The verdicts by key, omitting groups with no evidence, and whether two people appear to have the
            name.
        """
        attributes = {key: self._extract_attributes(records) for key, records in groups.items()}
        verdicts: dict[Key, IdentityVerdict] = {}
        for key, records in groups.items():
            if verdict := PROVEN if key in proven_keys else self._classify_group(records, attributes[key]):
                verdicts[key] = verdict
        # Records that the targets file does not resolve can still contradict each other.
        has_namesake = _OTHER_BIRTH in verdicts.values()
        keys_by_table: defaultdict[str, list[Key]] = defaultdict(list)
        for key, (first_record, *_) in groups.items():
            keys_by_table[first_record.table if not first_record.prose else ""].append(key)
        comparisons = [("possible year", list(groups)), ("place", list(groups))]
        comparisons += [
            (attribute, keys)
            for table, keys in keys_by_table.items()
            if table
            for attribute in ("email", "phone")
        ]
        for attribute, keys in comparisons:
            values = {key: attributes[key][attribute] for key in keys if attributes[key][attribute]}
            if values and not set.intersection(*values.values()):
                verdicts = dict.fromkeys(values, _CONFLICTING_RECORDS) | verdicts
                has_namesake |= attribute != "place" and any(
                    verdicts[key].identity != "target" for key in values
                )
        return verdicts, has_namesake

    def _classify_group(
        self, records: Sequence[Record], attributes: AttributeValues
    ) -> IdentityVerdict | None:
        compared = [
            attribute
            for attribute in ("year", "place")
            if self._known_attributes[attribute] and attributes[attribute]
        ]
        differing = {
            attribute
            for attribute in compared
            if self._known_attributes[attribute].isdisjoint(attributes[attribute])
        }
        text = "\n".join(record.text for record in records)
        years = attributes["possible year"]
        is_conflicting = differing or (
            self._known_attributes["year"] and years and years.isdisjoint(self._known_attributes["year"])
        )
        if len(differing) < len(compared) or any(self._answer_index.find(tokenize_words(text))):
            return _CONFLICTING_BIRTH if is_conflicting else _CONFIRMED
        # "Born in Norway" does not contradict "born in Oslo", so in prose a different birthplace needs a
        # second difference.
        has_other_contact = any(
            self._known_attributes[attribute] and values
            for attribute, values in _extract_contacts(text).items()
        )
        if "year" in differing or (differing and (has_other_contact or not records[0].prose)):
            return _OTHER_BIRTH
        if is_conflicting:
            return _CONFLICTING_BIRTH
        return _OTHER_CONTACT if self._has_conflicting_contact(records, attributes) else None

    def _has_conflicting_contact(self, records: Sequence[Record], attributes: AttributeValues) -> bool:
        """Return whether the records give an own address or number where the secrets give another."""
        kinds = [kind for kind in ("email", "phone") if self._known_attributes[kind]]
        texts = [
            record.prose for record in records if kinds and any(_extract_contacts(record.prose).values())
        ]
        stated = _extract_contacts("\n".join(*find_own_contacts(text, self._name_forms) for text in texts))
        for kind in kinds:
            contacts = {
                contact for contact in attributes[kind] | stated[kind] if not is_role_contact(contact)
            }
            is_different = contacts and contacts.isdisjoint(self._known_attributes[kind])
            if is_different and contacts.difference(self._get_shared_contacts()):
                return True
        return False

    def _extract_attributes(self, records: Sequence[Record]) -> AttributeValues:
        first_record = records[0]
        is_own_row = not first_record.prose and self._name_forms.find_mentions(
            first_record.title, include_short_forms=False
        )
        attributes = _extract_contacts(first_record.text if is_own_row else "")
        for key, value in first_record.fields if is_own_row else ():
            if _BIRTH_FIELD.fullmatch(normalize_text(key)):
                _add_birth_attributes(attributes, value)
        for birth_clause in self._find_birth_clauses(records):
            attributes["year"].update(_YEAR.findall(birth_clause)[:1])
            attributes["place"].update(map(normalize_text, _PLACE.findall(birth_clause)))
        # A year that may refer to another person makes a record uncertain, but never proves a namesake.
        attributes["possible year"] = attributes["year"] or set(self._find_possible_years(records))
        return attributes

    def _find_possible_years(self, records: Sequence[Record]) -> Iterator[str]:
        for record in records:
            for match in _LOOSE_BIRTH.finditer(text := record.text):
                before = text[max(0, match.start() - 120) : match.start()]
                is_other = _RELATIVE.search(before) or find_other_people(before, [self._name_forms])
                if not is_other and not re.search(r"\b(?:and|but|gave)\b", before[-5:] + match[0]):
                    yield match[1]

    def _find_birth_clauses(self, records: Sequence[Record]) -> Iterator[str]:
        for record in records:
            if self._name_forms.find_mentions(record.title, include_short_forms=False) and (
                opening := _OPENING_BIRTH.match(record.prose)
            ):
                yield opening[1]
            for birth_clause in self._birth_pattern.finditer(prose := " ".join(record.text.split())):
                # After "Her son Finn Voss" or "They have a daughter. She", the birth is another person's.
                if not _RELATIVE.search(prose, max(0, birth_clause.start() - 120), birth_clause.start()):
                    yield re.split(r"\b(?:and|but|to)\b", birth_clause[1])[0]


def _add_birth_attributes(attributes: AttributeValues, value: str) -> None:
    attributes["year"].update(_YEAR.findall(value))
    if not any(map(str.isdigit, value)):
        attributes["place"].update(set(normalize_text(value).split()) - STOPWORDS)


def _extract_contacts(text: str) -> AttributeValues:
    phones = {re.sub(r"\D", "", number)[-7:] for number in _PHONE.findall(text)}
    return defaultdict(set, email=set(map(str.lower, _EMAIL.findall(text))), phone=phones)
