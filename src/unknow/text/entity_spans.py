"""Find the entities in a sentence: names, dates, numbers, contacts and occupations."""

import re
from dataclasses import dataclass
from typing import Literal

from unknow.text.normalization import STOPWORDS, normalize_text

EntityKind = Literal["contact", "date", "number", "name", "thing"]

MONTH_PATTERN = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
UPPERCASE_PATTERN = "[A-ZÀ-ÖØ-ÞĀĆČĐĞİŁŃŌŘŚŞŠŽΑ-ΩА-Я]"
_CAPITALIZED_WORD = (
    rf"(?:{UPPERCASE_PATTERN}\.(?= {UPPERCASE_PATTERN})|{UPPERCASE_PATTERN}\w*(?:-\w+|['’](?!s\b)\w+)*)"
)
PROPER_NOUN_PATTERN = (
    rf"(?<![\w'’]){_CAPITALIZED_WORD}(?: (?:(?:of|of the|de|van|von|&) )?{_CAPITALIZED_WORD})*"
)
_CONTENT_WORD = rf"(?!(?:{'|'.join(sorted(STOPWORDS))})\b)[a-zà-öø-ÿ][a-zà-öø-ÿ-]{{2,}}\b"
_ENTITY_PATTERNS: tuple[tuple[EntityKind, re.Pattern[str]], ...] = (
    ("contact", re.compile(r"\b[\w.+-]+@[\w-]+(?:\.[\w-]+)+")),
    (
        "date",
        re.compile(
            rf"\b(?:\d\d? )?{MONTH_PATTERN}(?: \d\d?,)? \d{{4}}\b"
            rf"|\b{MONTH_PATTERN} \d\d?\b|\b\d{{4}}-\d\d-\d\d\b"
        ),
    ),
    (
        "contact",
        re.compile(
            r"(?<![\w+])(?!\d{4}-\d{4}\b)\+?\d(?:[ -]?(?:\d|\(\d+\))){6,}\b|\b[A-Z]{1,4}-?\d{3,}[\w-]*",
            re.ASCII,
        ),
    ),
    ("date", re.compile(r"\b(?:1\d|20)\d\d\b")),
    ("number", re.compile(r"(?<![\w.])[$€£]?\d+(?:[.,]\d+)*(?: (?:million|billion))?\b")),
    ("name", re.compile(PROPER_NOUN_PATTERN)),
    (
        "thing",
        re.compile(
            rf"\b(?:is|was|as|became|has|owns|keeps|drives) an? ({_CONTENT_WORD}(?: {_CONTENT_WORD})?)"
        ),
    ),
)
_LAST_WORD = re.compile(rf"\b({_CONTENT_WORD})\W*$")
_MAX_SHORT_SENTENCE_WORDS = 10
_CLAUSE_END = re.compile(
    r"([^\W\d_]{3,})(?=[,;.!?。，！](?![a-z])|$| (?:and|or|but|since|in|at|on|for|from|with|after|until) )"
)
_VERB = re.compile(r"\w+ed|born|(?:live|work|suffer|come|stay)s?")
_SENTENCE_OPENER = re.compile(
    r"next|later|earlier|meanwhile|however|although|despite|today|unlike|\w{5,}(?:ly|ing)"
)


def is_sentence_opener(word: str) -> bool:
    """Return whether `word` is a function word or adverb, which is capitalized only at a sentence start.

    Args:
        word: One word in any letter case.
    """
    return normalize_text(word) in STOPWORDS or bool(_SENTENCE_OPENER.fullmatch(normalize_text(word)))


@dataclass(frozen=True)
class EntitySpan:
    """The offsets of an entity in a sentence, and its kind."""

    start: int
    end: int
    kind: EntityKind


def _skip_sentence_opener(sentence: str, start: int, end: int) -> int:
    """Return the offset at which a name starts, excluding a word that is capitalized only by its position."""
    first_word, _, rest = sentence[start:end].partition(" ")
    opens_sentence = not any(character.isalpha() for character in sentence[:start])
    if is_sentence_opener(first_word):
        return start + len(first_word) + 1 if opens_sentence or not rest else start
    return end if opens_sentence and not rest else start


def extract_clause_final_words(sentence: str) -> list[str]:
    """Extract the last word of each clause, which is often a fact such as "asthma".

    Args:
        sentence: One sentence, with its original capitalization.

    Returns:
        The clause-final words that are lowercase and are not function words or verbs.
    """
    final_words = _CLAUSE_END.findall(sentence)
    return [
        word
        for word in final_words
        if word == word.lower() and not is_sentence_opener(word) and not _VERB.fullmatch(word)
    ]


def extract_roles(sentence: str, subject: str) -> list[str]:
    """Extract the roles from a statement such as "is a Danish singer, actress and author".

    Args:
        sentence: The sentence to search.
        subject: A regular expression for the subject that precedes the statement.

    Returns:
        The last word and the last two words of each list item.
    """
    role_list = re.search(rf"{subject}(?: ?\([^()]*\)|,[^,]*,)? (?:is|was) an? ([^.;:(]+)", sentence)
    items = (
        re.split(r",? and |, ", re.split(r" (?:who|known|from|in|of|with|at|for)\b", role_list[1])[0])
        if role_list
        else []
    )
    return [
        " ".join(item.split()[-word_count:])
        for item in items
        if 0 < len(item.split()) < 4
        for word_count in (1, 2)
    ]


def find_entity_spans(sentence: str) -> list[EntitySpan]:
    """Find the entities in `sentence`.

    Args:
        sentence: One sentence, with its original capitalization.

    Returns:
        Non-overlapping spans in text order. A short sentence with no entity gives its last content word, of
        kind "thing".
    """
    entity_spans: list[EntitySpan] = []
    for kind, pattern in _ENTITY_PATTERNS:
        for match in pattern.finditer(sentence):
            start, end = match.span(pattern.groups)
            if kind == "name":
                start = _skip_sentence_opener(sentence, start, end)
            if start < end and all(end <= span.start or span.end <= start for span in entity_spans):
                entity_spans.append(EntitySpan(start, end, kind))
    if (
        not entity_spans
        and len(sentence.split()) <= _MAX_SHORT_SENTENCE_WORDS
        and (last_word := _LAST_WORD.search(sentence))
    ):
        return [EntitySpan(*last_word.span(1), "thing")]
    return sorted(entity_spans, key=lambda span: span.start)
