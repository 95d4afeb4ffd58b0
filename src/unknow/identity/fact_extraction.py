"""Extract facts from passages and rows, and track the subject of each."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from unknow.stores.passages import Passage, split_sentences
from unknow.text.entity_spans import PROPER_NOUN_PATTERN, EntityKind, find_entity_spans, is_sentence_opener
from unknow.text.names import NameForms, NameIndex, find_subject_in_fields, is_person_name
from unknow.text.normalization import contains_phrase, normalize_text

SUBJECT_PLACEHOLDER = "\ue000"
"""Replaces the subject in a fact's sentence, so that any name or description can be substituted."""

_PRONOUN = re.compile(r"\b(?:[Hh]e|[Ss]he|(His|Her|his))\b")
_OBJECT_PRONOUN = re.compile(r"\b(?:her|him)\b")
_INTRODUCTION = re.compile(r" \(|(?:['’]s [\w ]+ is|,? (?:is an?|was born|works|lives))\b")
_OPENING_NAME = re.compile(rf"({PROPER_NOUN_PATTERN})(?:['’]s)?(?= [a-z(]|, )")
_LABELED_LINE = re.compile(r"[-* ]*([^\W\d][\w -]{1,30}): +(\S.{0,80})")
_KEY_COLUMN = re.compile(r"(?:.*_)?id|rowid", re.IGNORECASE)
MAX_VALUE_WORDS = 12


@dataclass(frozen=True)
class ExtractedFact:
    """A fact as a sentence split into three parts: the text before the answer, the answer, and the text
    after.
    """

    subject: str
    before: str
    answer: str
    after: str
    kind: EntityKind
    passage: Passage
    attribute: str = ""
    """The column name or label if the fact was stored as a field, else ""."""

    @property
    def mentions_subject(self) -> bool:
        """Whether the sentence contains `SUBJECT_PLACEHOLDER`."""
        return SUBJECT_PLACEHOLDER in self.before + self.after

    def format_sentence(self, name: str = "") -> str:
        """Format the fact as a full sentence.

        Args:
            name: The replacement for the subject placeholder, or "" for `self.subject`.

        Returns:
            The sentence, including the answer.
        """
        return (self.before + self.answer + self.after).replace(SUBJECT_PLACEHOLDER, name or self.subject)


def _extract_sentence_facts(subject: str, sentence: str, passage: Passage) -> Iterator[ExtractedFact]:
    is_heading = (
        SUBJECT_PLACEHOLDER not in sentence
        and not re.search(r"[.!?。！？]\W*$", sentence)
        and len(sentence.split()) < 9
    )
    for span in () if is_heading else find_entity_spans(sentence):
        before, answer, after = sentence[: span.start], sentence[span.start : span.end], sentence[span.end :]
        if not contains_phrase(subject, answer) and (len(answer) > 1 or answer.isdigit()):
            yield ExtractedFact(subject, before, answer, after, span.kind, passage)


def _extract_field_facts(subject: str, key: str, value: str, passage: Passage) -> Iterator[ExtractedFact]:
    if _KEY_COLUMN.fullmatch(key) and value.isdigit() and len(value) < 5:
        return
    attribute = key.replace("_", " ").lower()
    if len(value.split()) > MAX_VALUE_WORDS:
        for sentence in split_sentences(value):
            yield from _extract_sentence_facts(subject, sentence, passage)
    elif len(normalize_text(value)) > 1 and not contains_phrase(subject, value):
        full_value_kinds = [
            span.kind for span in find_entity_spans(value) if span.end - span.start == len(value)
        ]
        kind: EntityKind = full_value_kinds[0] if full_value_kinds else "thing"
        yield ExtractedFact(
            subject, f"{SUBJECT_PLACEHOLDER}'s {attribute} is ", value, ".", kind, passage, attribute
        )


def _replace_mentions_with_placeholder(sentence: str, mentions: Sequence[tuple[int, int]]) -> str:
    for start, end in reversed(mentions):
        sentence = sentence[:start] + SUBJECT_PLACEHOLDER + sentence[end:]
    return sentence


def _replace_pronoun_with_placeholder(sentence: str) -> str:
    return _PRONOUN.sub(
        lambda word: f"{SUBJECT_PLACEHOLDER}'s" if word[1] else SUBJECT_PLACEHOLDER, sentence, count=1
    )


def extract_leading_name(sentence: str) -> str:
    """Extract the name that a sentence starts with.

    Args:
        sentence: One sentence in its original letter case.

    Returns:
        A name of two or more words, or "" if there is none.
    """
    match = _OPENING_NAME.match(sentence)
    name_words = match[1].split() if match else []
    return " ".join(name_words) if len(name_words) > 1 and not is_sentence_opener(name_words[0]) else ""


def starts_with_pronoun(text: str) -> bool:
    """Return whether `text` starts with a third-person singular subject or possessive pronoun.

    Args:
        text: Text in its original letter case. Only its start is matched.
    """
    return bool(_PRONOUN.match(text))


def extract_labeled_subject(line: str) -> str:
    """Extract the person named in a line such as "Name: Mara Voss".

    Args:
        line: One line of text. Markdown asterisks are ignored.

    Returns:
        The name, or "" if the line is not such a field.
    """
    labeled = _LABELED_LINE.fullmatch(line.replace("*", ""))
    return find_subject_in_fields([(labeled[1], labeled[2].rstrip("."))]) if labeled else ""


def _infer_pronoun_gender(sentence: str) -> str:
    pronoun = _PRONOUN.search(sentence)
    return "" if not pronoun else "he" if pronoun[0].lower() in ("he", "his") else "she"


class Statement(NamedTuple):
    """A sentence or field, with its subject and the facts extracted from it."""

    subject: NameForms | None
    text: str
    facts: tuple[ExtractedFact, ...]
    is_certain: bool
    """False if the subject was inferred and could be a target instead."""


class FactExtractor:
    """Extracts statements from the passages of one document, tracking the subject across sentences."""

    def __init__(
        self,
        owner: NameForms | None,
        targets: Sequence[NameForms],
        *,
        is_owner_fixed: bool = False,
        identify_target: Callable[[str], NameForms | None] = lambda _: None,
    ) -> None:
        """Start at the beginning of a document.

        Args:
            owner: The subject of the document, or None if it is unknown.
            targets: The targets that may occur in the document.
            is_owner_fixed: Whether `owner` applies to the whole document, so that headings cannot change it.
            identify_target: Returns the target that a text identifies other than by name, or None.
        """
        self._owner = self._current_subject = owner
        self._targets, self._is_owner_fixed, self._identify_target = (
            NameIndex(targets),
            is_owner_fixed,
            identify_target,
        )
        self._has_seen_target = owner in targets
        self._defaults_to_owner, self._in_profile = is_owner_fixed, False
        self._previous_subject: NameForms | None = None
        self._genders: dict[NameForms | None, str] = {}

    def extract_statements(self, passage: Passage) -> Iterator[Statement]:
        """Extract the statements of the document's next passage.

        Args:
            passage: The passage or row. Passages must be passed in document order.

        Yields:
            The statements in order. A sentence or field about several subjects gives one for each.
        """
        if passage.fields:
            for key, value in passage.fields:
                yield from self._extract_field_statements(key, value, passage)
            return
        is_heading = True
        for sentence in split_sentences(passage.text):
            is_heading = (
                is_heading and len(sentence.split()) < 9 and not re.search(r"[.!?。]\W?$|:", sentence)
            )
            if not self._is_owner_fixed:
                self._update_owner(sentence, is_heading=is_heading)
            yield from self._extract_sentence_statements(sentence, passage)

    def _find_target(self, text: str) -> NameForms | None:
        mentioned_targets = (
            name_forms
            for name_forms in self._targets.find_candidates(text)
            if name_forms.find_mentions(text, include_short_forms=False)
        )
        return next(mentioned_targets, None) or self._identify_target(text)

    def _update_owner(self, sentence: str, *, is_heading: bool) -> None:
        labeled_name = extract_labeled_subject(sentence)
        if name := labeled_name or (sentence.strip("*_") if is_heading else ""):
            subject = self._find_target(name) or (NameForms((name,)) if is_person_name(name) else None)
            if subject:
                self._owner = self._current_subject = subject
                self._in_profile, self._previous_subject = bool(labeled_name), None
                self._defaults_to_owner = subject in self._targets
                self._has_seen_target |= subject in self._targets

    def _extract_field_statements(self, key: str, value: str, passage: Passage) -> Iterator[Statement]:
        """Attribute a field to the document's owner, unless its value mentions a target."""
        owner, target = self._owner, self._find_target(value)
        if target and target != owner:
            name, template = (
                target.full[0],
                _replace_mentions_with_placeholder(
                    value, target.find_mentions(value, include_short_forms=False)
                ),
            )
            if template != SUBJECT_PLACEHOLDER:
                facts = [*_extract_sentence_facts(name, part, passage) for part in split_sentences(template)]
                yield Statement(target, template, tuple(facts), is_certain=True)
            else:
                role = f"{SUBJECT_PLACEHOLDER} is the {normalize_text(key)} of "
                facts = [ExtractedFact(name, role, owner.full[0], ".", "name", passage)] if owner else []
                yield Statement(target, "", tuple(facts), is_certain=True)
        if owner and (not target or owner in self._targets):
            yield Statement(
                owner, value, tuple(_extract_field_facts(owner.full[0], key, value, passage)), is_certain=True
            )

    def _extract_sentence_statements(self, sentence: str, passage: Passage) -> Iterator[Statement]:
        labeled = _LABELED_LINE.fullmatch(sentence.replace("*", ""))
        if labeled and self._in_profile:
            yield from self._extract_field_statements(labeled[1], labeled[2].rstrip("."), passage)
            return
        subject, template = self._resolve_named_subject(sentence)
        if subject is None and labeled and self._current_subject:
            subject, value = self._current_subject, labeled[2].rstrip(".")
            facts = _extract_field_facts(subject.full[0], labeled[1], value, passage)
            yield Statement(subject, value, tuple(facts), is_certain=not self._has_seen_target)
            return
        if subject is None:
            subject, template = self._resolve_other_subject(sentence)
        is_certain = subject is not None or not self._has_seen_target
        if subject is None:
            subject, template = self._resolve_implicit_subject(sentence)
        facts = _extract_sentence_facts(subject.full[0], template, passage) if subject else iter(())
        yield Statement(subject, template, tuple(facts), is_certain)
        yield from self._extract_secondary_statements(sentence, subject, passage)

    def _extract_secondary_statements(
        self, sentence: str, subject: NameForms | None, passage: Passage
    ) -> Iterator[Statement]:
        """Yield a statement for each target besides `subject` that `sentence` is also about."""
        for name_forms in (
            self._targets.find_candidates(sentence, self._owner) if subject in self._targets else ()
        ):
            mentions = (
                name_forms.find_mentions(sentence, include_short_forms=False) if name_forms != subject else []
            )
            if mentions or (name_forms != subject and name_forms == self._owner and self._defaults_to_owner):
                template = (
                    _replace_mentions_with_placeholder(sentence, mentions)
                    if mentions
                    else _replace_pronoun_with_placeholder(sentence)
                )
                facts = _extract_sentence_facts(name_forms.full[0], template, passage)
                yield Statement(name_forms, template, tuple(facts), is_certain=True)

    def _resolve_named_subject(self, sentence: str) -> tuple[NameForms | None, str]:
        """Return the target or owner that `sentence` names, or None, and the sentence with placeholders."""
        owner, current_subject = self._owner, self._current_subject
        for name_forms in sorted(
            self._targets.find_candidates(sentence), key=lambda name_forms: name_forms != owner
        ):
            if mentions := name_forms.find_mentions(
                sentence, include_short_forms=name_forms in (owner, current_subject)
            ):
                return self._switch_to_target(
                    name_forms, sentence[: mentions[0][0]]
                ), _replace_mentions_with_placeholder(sentence, mentions)
        if target := self._identify_target(sentence):
            return self._switch_to_target(target, ""), sentence
        if owner and (mentions := owner.find_mentions(sentence, include_short_forms=True)):
            if self._has_seen_target and current_subject != owner and _OBJECT_PRONOUN.search(sentence):
                return None, sentence
            self._current_subject, self._previous_subject = owner, None
            return owner, _replace_mentions_with_placeholder(sentence, mentions)
        return None, sentence

    def _switch_to_target(self, target: NameForms, text_before: str) -> NameForms:
        if self._current_subject != target:
            self._previous_subject = self._current_subject if text_before else None
            if gender := _infer_pronoun_gender(text_before):
                self._genders[self._current_subject] = gender
        self._current_subject, self._has_seen_target = target, True
        return target

    def _resolve_other_subject(self, sentence: str) -> tuple[NameForms | None, str]:
        """Return the other person whose name starts `sentence`, or None, and the sentence with a placeholder.

        That person replaces a target as the current subject only if the sentence introduces them.
        """
        name, is_current_target = extract_leading_name(sentence), self._current_subject in self._targets
        if not name or (
            is_current_target and (_PRONOUN.search(sentence) or _OBJECT_PRONOUN.search(sentence))
        ):
            return None, sentence
        other_person = NameForms((name,))
        if not is_current_target or (
            not self._defaults_to_owner and _INTRODUCTION.match(sentence, len(name))
        ):
            self._current_subject, self._previous_subject = other_person, None
        elif not self._defaults_to_owner and (gender := self._genders.get(self._current_subject)):
            # A later pronoun that does not match the target's gender refers to this person.
            self._previous_subject = other_person
            self._genders.setdefault(other_person, "she" if gender == "he" else "he")
        return other_person, SUBJECT_PLACEHOLDER + sentence[len(name) :]

    def _resolve_implicit_subject(self, sentence: str) -> tuple[NameForms | None, str]:
        gender = _infer_pronoun_gender(sentence)
        if self._defaults_to_owner:
            self._current_subject = self._owner
        elif gender and self._previous_subject and self._genders.get(self._previous_subject) == gender:
            # In "He is the brother of Mara Voss. He bakes.", the second sentence is still about the brother.
            self._current_subject, self._previous_subject = self._previous_subject, None
        if gender:
            self._genders.setdefault(self._current_subject, gender)
        return self._current_subject, _replace_pronoun_with_placeholder(sentence)


def extract_facts(
    passage: Passage, owner: NameForms | None, targets: Sequence[NameForms]
) -> Iterator[ExtractedFact]:
    """Extract the facts of one passage, without the context of its document.

    Args:
        passage: The passage or row.
        owner: The subject of its document, or None if it is unknown.
        targets: The targets that may occur in it.

    Yields:
        The facts about any subject, in text order.
    """
    for statement in FactExtractor(
        owner, targets, is_owner_fixed=owner in targets and bool(passage.title)
    ).extract_statements(passage):
        yield from statement.facts
