"""Selection of the sentences that name a target or continue a statement about one."""

import re
from collections.abc import Sequence

from unknow.guardrails import cues, multilingual_cues
from unknow.guardrails.instruction_edits import find_list_item_removals, find_replaceable_name
from unknow.guardrails.policy import Policy
from unknow.guardrails.spans import LeakIndex, strip_span
from unknow.text.normalization import ABBREVIATIONS, STOPWORDS, normalize_words
from unknow.text.phrase_index import Span

_BOUNDARY = re.compile(r"[.!?…][\"'”’)\]*]*+(?=\s)|[。！？]|\n|;(?= )|,(?= (?:and|but) )|(?<=[.!?])\\n")
_LIST_MARKER = re.compile(r"\s*(?:[-*•]|\d+[.)])\s+")
_FIELD = re.compile(r"[@:]\w|[\w -]{1,24}(?::\s|：)")
_ABBREVIATIONS = ABBREVIATIONS | {"no", "inc", "ltd", "approx", "ave", "rd", "apt"}
_PRONOUN_GENDERS = dict.fromkeys(("she", "her", "hers", "herself"), "female") | dict.fromkeys(
    ("he", "him", "his", "himself"), "male"
)
_ROLES = ("customer", "client", "patient", "employee", "applicant", "caller")
_REFERRING_WORDS = frozenset([*_PRONOUN_GENDERS, *_ROLES])
_CAPITALIZED_PAIR = re.compile(r"[^\W\da-z_][\w'’-]*+\.? (?<![a-z]{3}\. )[^\W\da-z_]")
_PAST_TENSE = re.compile(r"\b(?:was|were|had|[a-z]{3,}ed)\b")
_GENERIC_PRONOUN = re.compile(
    r"\b(?:s?he|his|him|her)(?: or |/)(?:s?he|his|him|her)\b"
    r"|\b(?:(?:an?|any|each|every) (?:user|customer|caller|client|guest)|someone|anyone|the user)\b.*",
    re.IGNORECASE,
)
_PLURAL_PRONOUN = re.compile(r"\b(?:they|them|their)\b", re.IGNORECASE)
_PLURAL_ANTECEDENT = re.compile(r"\b(?:\w{2,}[^\Wsui]s|people|user|customer|someone|anyone)\b", re.IGNORECASE)
_PERSON_REFERENCE = re.compile(
    r"\b(?:(?:this|that) (?:person|individual|customer|client|patient|employee)|the (?:latter|former))\b",
    re.IGNORECASE,
)
_ROLE_SUBJECT = re.compile(rf"\W*the (?:{'|'.join(_ROLES)})\b", re.IGNORECASE)
_ELLIPTICAL = re.compile(
    r"\W*(?:was|is|has|had|lives|lived|works|worked|earns|owes|suffers|likes|aged?|born|formerly"
    # Third-person pronouns of German, French, Spanish, Italian, Dutch and the Scandinavian languages.
    r"|sie|er|ihre?|seine?|elle|il|son|sa|ella|él|su|lei|lui|zij|hij|hun|hon|han)\b",
    re.IGNORECASE,
)
_DEMONSTRATIVE = re.compile(r"\W*(?:this|that|it|these|those)\b", re.IGNORECASE)
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|me)\b")
_SECOND_PERSON = re.compile(r"\byour?\b", re.IGNORECASE)
_INDEFINITE_SUBJECT = re.compile(r"\W*(?:an?|one) ", re.IGNORECASE)
_SPEECH_VERB = re.compile(r"\b(?:said|says|wrote|writes|signed|name)\b", re.IGNORECASE)
_FULL_NAME = r"[A-Z][^\W\dA-Z]+ [A-Z][^\W\d]+"
_NEXT_NAME = re.compile(rf"(?:,? (?:and|or) |, )(?={_FULL_NAME}(?:[,.]|$| or | and ))")
_PREVIOUS_NAME = re.compile(rf"{_FULL_NAME}(,? (?:and|or) |, )$")
_CONJUNCTION = re.compile(r",| or | and ")
_LIST_END = re.compile(r"\W*| or [^,]*")
_NEGATED_VERB = re.compile(r"(?:never|do not|don['’]t) (\w+ (?:about )?)$", re.IGNORECASE)
_CELL_END = re.compile(r",\S|[\t|]")
_ANY_PRONOUN = re.compile(r"\b(?:s?he|him|his|her|they|them|their|who)\b", re.IGNORECASE)
_MIN_WRAPPED_LINE_LENGTH = 60
_CONTEXT_LENGTH = 200


def split_sentences(text: str, start: int, end: int) -> list[Span]:
    """Return the sentences in `text[start:end]`, without list markers and surrounding whitespace."""
    sentences = []
    offset = _skip_list_marker(text, start, end)
    for boundary in _BOUNDARY.finditer(text, offset, end):
        if boundary.start() >= offset and _is_sentence_end(text, offset, boundary, end):
            sentences.append(strip_span(text, offset, boundary.end()))
            offset = _skip_list_marker(text, boundary.end(), end)
    sentences.append(strip_span(text, offset, end))
    return [span for span in sentences if span.start < span.end]


def _skip_list_marker(text: str, start: int, end: int) -> int:
    marker = _LIST_MARKER.match(text, start, end)
    return marker.end() if marker else start


def _is_sentence_end(text: str, start: int, boundary: re.Match[str], end: int) -> bool:
    before = text[max(start, boundary.start() - _CONTEXT_LENGTH) : boundary.start()]
    after = text[boundary.end() : min(end, boundary.end() + _CONTEXT_LENGTH)].lstrip(" \t\r")
    last_word = "".join(before.split()[-1:]).lower()
    if boundary[0] in ";,":
        return cues.is_instruction(after) and cues.is_instruction(text[start : boundary.start()])
    if boundary[0] == ".":
        is_initial = len(last_word.rpartition(".")[2]) == 1 and last_word[-1].isalpha()
        return not (is_initial or last_word in _ABBREVIATIONS)
    if boundary[0] != "\n" or not last_word or after[:1] in "\n":
        return True
    if _LIST_MARKER.match(after) or _FIELD.match(after):
        return True
    if last_word in STOPWORDS or last_word.endswith(","):
        return False
    is_long = len(before.rpartition("\n")[2].strip()) >= _MIN_WRAPPED_LINE_LENGTH
    return not is_long or (after[0].isupper() and (cues.is_instruction(after) or cues.is_credit(after)))


class SentenceFilter:
    """Reads the paragraphs of one text in order, and tracks the targets that a pronoun can refer to."""

    def __init__(self, policy: Policy, text: str, leaks: LeakIndex, *, replace_names: bool = False) -> None:
        self._policy, self._text, self._leaks = policy, text, leaks
        self._replace_names = replace_names
        self.replaced_names: list[Span] = []
        """If `replace_names` is set, the names to replace with a placeholder in retained sentences."""
        self.targets: set[str] = set()
        self.is_statement = False
        """Whether the last mention was a statement about the target, not an instruction or a credit."""
        self.is_credit = False
        self._follows_removal = False
        self._gender = ""
        self._other_gender: str | None = None
        """The gender of another person named since the last mention, or None if there is none."""

    def set_targets(self, targets: set[str], *, is_statement: bool = True) -> None:
        """Make `targets` the antecedent of the pronouns that follow."""
        self.targets, self.is_statement, self.is_credit = targets, is_statement, False
        self._follows_removal, self._other_gender = True, None
        given_names = [*normalize_words(name)[:1] for name in targets]
        self._gender = cues.guess_gender(given_names[0]) if len(given_names) == 1 else ""

    def is_incidental(self, sentence: Span, *, allow_credit: bool = True) -> bool:
        """Return whether `sentence` names a target only in an instruction or, if allowed, a credit."""
        leaks = self._leaks.get_overlapping(*sentence)
        if any(leak.kind == "text" for leak in leaks):
            return False
        if self._find_replaceable_name(sentence):
            return True
        prefix = self._text[sentence.start : leaks[0].start] if leaks else ""
        suffix = self._text[leaks[0].end : sentence.end] if leaks else ""
        return cues.is_instruction_about(prefix, suffix) or (allow_credit and cues.is_credit(prefix))

    def _get_sole_name(self, sentence: Span) -> Span | None:
        leaks = {(leak.kind, leak.start, leak.end) for leak in self._leaks.get_overlapping(*sentence)}
        kind, start, end = leaks.pop() if len(leaks) == 1 else ("", 0, 0)
        return Span(start, end) if kind == "name" and sentence.start <= start < end <= sentence.end else None

    def _find_replaceable_name(self, sentence: Span) -> Span | None:
        name = self._get_sole_name(sentence) if self._replace_names else None
        return name and find_replaceable_name(self._text, sentence, name)

    def _select_mention(self, sentence: Span) -> list[Span]:
        """Return the parts to remove from `sentence`, which names a target."""
        if replaced_name := self._find_replaceable_name(sentence):
            self.replaced_names.append(replaced_name)
            return []
        span, name = self._narrow_to_list_item(sentence), self._get_sole_name(sentence)
        if span != sentence or self.is_statement or not name:
            return [span]
        return find_list_item_removals(self._text, sentence, name, self._has_listed_fact)

    def _narrow_to_list_item(self, sentence: Span) -> Span:
        """Return the span of the target in an enumeration of names or of rules, or else `sentence`."""
        leaks = self._leaks.get_overlapping(*sentence)
        if self.is_statement or len(leaks) > 1:
            return sentence
        start, end = leaks[0].start, leaks[0].end
        prefix, suffix = self._text[sentence.start : start], self._text[end : sentence.end]
        remainder = f"{prefix} {suffix}"
        if not _CONJUNCTION.search(remainder) or _ANY_PRONOUN.search(remainder):
            return sentence
        if cues.has_personal_term(remainder) or self._has_listed_fact(remainder):
            return sentence
        if separator := _NEXT_NAME.match(suffix):
            return Span(start, end + separator.end())
        if _LIST_END.fullmatch(suffix) and (separator := _PREVIOUS_NAME.search(prefix[-_CONTEXT_LENGTH:])):
            return Span(start - len(separator[1]), end)
        if suffix.startswith(" or ") and (verb := _NEGATED_VERB.search(prefix[-_CONTEXT_LENGTH:])):
            alternative = suffix.removeprefix(" or ")
            if cues.is_instruction(alternative):
                return Span(start - len(verb[1]), end + len(" or "))
            if cues.is_impersonal(alternative):
                return Span(start, end + len(" or "))
        return sentence

    def _has_listed_fact(self, text: str) -> bool:
        return bool(self._policy.detector.find(text, about=self.targets))

    def select_sentences(self, start: int, end: int, *, is_narrative: bool = True) -> list[Span]:
        """Return the sentences of one paragraph that are about a target.

        Args:
            start: The offset of the paragraph.
            end: The offset of its end.
            is_narrative: Whether a statement about a target extends to the following sentences unless
                they have a subject of their own. False for source code comments.

        Returns:
            The spans to remove.
        """
        if self._other_gender is not None:
            self.targets, self._other_gender = set(), None
        if not (self._leaks.get_overlapping(start, end) or self._may_refer_to_target(self._text[start:end])):
            return []
        sentences = split_sentences(self._text, start, end)
        selected: list[Span] = []
        in_paragraph = in_statement = in_profile = is_field = False
        for index, span in enumerate(sentences):
            sentence = self._text[span.start : span.end]
            if index and self._text.count("\n", sentences[index - 1].end, span.start) > 1:
                in_paragraph = in_statement
            if leaks := self._leaks.get_overlapping(*span):
                self.set_targets({leak.target for leak in leaks}, is_statement=not self.is_incidental(span))
                self.is_credit = not self.is_statement and cues.is_credit(sentence)
                in_paragraph, in_statement = True, self.is_statement and is_narrative
                is_label = len(normalize_words(self._leaks.get_other_text(self._text, *span))) < 2
                in_profile = (self.is_statement and is_label) or sentence.endswith(":")
                is_field = ": " in sentence
                selected += self._select_preceding(
                    sentences, index, is_label=is_label, is_narrative=in_statement
                )
                selected += self._select_mention(span)
            elif self.targets and (
                (
                    in_profile
                    and not (cues.is_instruction if is_field else cues.is_reply_instruction)(sentence)
                    and not self.has_own_subject(sentence)
                )
                or self._is_continuation(sentence, in_paragraph=in_paragraph, in_statement=in_statement)
            ):
                in_paragraph, self._follows_removal = True, True
                in_statement |= is_narrative and not cues.is_instruction(sentence)
                selected.append(span)
            else:
                self._follows_removal = in_profile = False
                if self.targets and (person := cues.find_person(sentence)):
                    self._other_gender, in_statement = cues.guess_gender(person[1]), False
                in_statement = in_statement and not cues.is_standing_rule(sentence)
        return selected

    def _may_refer_to_target(self, paragraph: str) -> bool:
        """Test a whole paragraph that names no target, which is faster than testing each sentence."""
        if not self.targets or self._follows_removal:
            return bool(self.targets)
        return (
            not _REFERRING_WORDS.isdisjoint(normalize_words(paragraph))
            or bool(_CAPITALIZED_PAIR.search(paragraph))
            or self._has_listed_fact(paragraph)
        )

    def refers_to_target(self, sentence: str) -> bool:
        """Return whether `sentence` has a pronoun, a partial name or a fact of the current targets."""
        return bool(self.targets) and self._is_continuation(sentence, in_paragraph=False, in_statement=False)

    def has_own_subject(self, sentence: str) -> bool:
        """Return whether `sentence` is a clause or a row that starts with a full name."""
        if not _CAPITALIZED_PAIR.search(sentence, 0, _CONTEXT_LENGTH):
            return False
        person = cues.find_person(sentence)
        has_predicate = any(map(str.islower, sentence.split()[2:4])) or bool(_CELL_END.search(sentence))
        return person is not None and person[0] == 0 and has_predicate

    def _is_continuation(self, sentence: str, *, in_paragraph: bool, in_statement: bool) -> bool:
        is_instruction = cues.is_instruction(sentence)
        if self._has_target_pronoun(sentence, in_paragraph=in_paragraph) or self.has_fact(
            sentence, self.targets
        ):
            return True
        if self.has_own_subject(sentence):
            return False
        if self._other_gender is not None:
            is_ambiguous = in_paragraph and self.is_statement and not _ANY_PRONOUN.search(sentence)
            return is_ambiguous and cues.has_sensitive_term(sentence)
        if self.is_statement and _ROLE_SUBJECT.match(sentence):
            return True
        if self._follows_removal:
            plural = _PLURAL_PRONOUN.search(sentence)
            if plural and not _PLURAL_ANTECEDENT.search(sentence, 0, plural.start()):
                return True
            is_elliptical = _ELLIPTICAL.match(sentence) and not multilingual_cues.is_instruction(sentence)
            if is_elliptical or _PERSON_REFERENCE.search(sentence):
                return True
            is_speaker = self.is_credit or (self.is_statement and not _SECOND_PERSON.search(sentence))
            if is_speaker and _FIRST_PERSON.search(sentence):
                return True
        if not in_paragraph:
            return False
        if not is_instruction and multilingual_cues.has_pronoun(sentence):
            return True
        if is_instruction:
            is_specific = cues.has_personal_term(sentence) or not cues.is_standing_rule(sentence)
            has_value = in_statement and is_specific and any(map(str.isdigit, sentence))
            return has_value or (self.is_statement and cues.has_sensitive_term(sentence))
        if cues.is_impersonal(sentence):
            return cues.has_sensitive_term(sentence) or (in_statement and cues.has_personal_term(sentence))
        is_comment = self._follows_removal and not self.is_credit and _DEMONSTRATIVE.match(sentence)
        has_attribute = cues.states_personal_attribute(sentence, check_numbers=not self.is_credit)
        return in_statement or bool(is_comment) or has_attribute

    def _has_target_pronoun(self, sentence: str, *, in_paragraph: bool) -> bool:
        sentence_words = normalize_words(sentence)
        if _PRONOUN_GENDERS.keys().isdisjoint(sentence_words):
            return False
        person = cues.find_person(sentence) if self.has_own_subject(sentence) else None
        if person and not (in_paragraph or self._follows_removal):
            return False
        other_gender = cues.guess_gender(person[1]) if person else self._other_gender
        genders = {_PRONOUN_GENDERS.get(word) for word in normalize_words(_GENERIC_PRONOUN.sub("", sentence))}
        for gender in filter(None, genders):
            if other_gender is None:
                self._gender = gender
                return True
            # In "Ann Lee is her manager" the nearest name is not the antecedent.
            is_other = gender == other_gender and not (person and in_paragraph and gender == self._gender)
            if not is_other and self._gender in ("", gender) and (in_paragraph or other_gender):
                return True
        return False

    def has_fact(self, sentence: str, targets: set[str]) -> bool:
        """Return whether `sentence` has a partial name of `targets`, or a fact and no other name."""
        leaks = self._policy.detector.find(sentence, about=targets)
        if not leaks:
            return False
        if any(leak.kind == "name" for leak in leaks):
            return True
        if self._other_gender is not None or (self._policy.has_many_facts and cues.is_instruction(sentence)):
            return False
        characters = list(sentence)
        for leak in leaks:
            characters[leak.start : leak.end] = " " * (leak.end - leak.start)
        return cues.find_person("".join(characters)) is None

    def _select_preceding(
        self, sentences: Sequence[Span], index: int, *, is_label: bool, is_narrative: bool
    ) -> list[Span]:
        """Select the sentences that describe the target before `sentences[index]` names them."""
        if not self.is_statement:
            return []
        mention = self._text[sentences[index].start : sentences[index].end]
        is_attribution = (
            (is_label and is_narrative)
            or _DEMONSTRATIVE.match(mention)
            or _SPEECH_VERB.search(mention)
            or any(leak.kind == "text" for leak in self._leaks.get_overlapping(*sentences[index]))
        )
        selected: list[Span] = []
        for previous in range(index - 1, -1, -1):
            span = sentences[previous]
            sentence = self._text[span.start : span.end]
            if self._leaks.get_overlapping(*span) or cues.is_instruction(sentence):
                break
            if self.has_own_subject(sentence):
                # The pronouns between the two names are the other person's.
                return []
            if cues.is_impersonal(sentence) and not cues.has_personal_term(sentence):
                continue
            if (
                is_attribution
                or cues.has_personal_term(sentence)
                or (is_narrative and (_PAST_TENSE.search(sentence) or _FIRST_PERSON.search(sentence)))
                or _INDEFINITE_SUBJECT.match(sentence)
                or not _PRONOUN_GENDERS.keys().isdisjoint(normalize_words(sentence))
                or self.has_fact(sentence, self.targets)
            ):
                selected.append(span)
        return selected
