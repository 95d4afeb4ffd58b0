"""Separation of the question in a user message from the context that an application inserted."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from unknow.text.normalization import STOPWORDS, Word, tokenize_words

_PRONOUNS = frozenset("he she him her his hers".split())
_ROLES = frozenset("customer client patient employee applicant caller".split())
_CALENDAR_WORDS = frozenset(
    """monday tuesday wednesday thursday friday saturday sunday
    january february march april june july august september october november december""".split()
)
_CONTEXT_LABELS = (
    r"context|documents?|passages?|sources?|references?|reference material|search results|excerpts?"
)
_CONTEXT_START = re.compile(
    rf"^[ \t#*]*+(?:(?:retrieved|relevant) )?(?:{_CONTEXT_LABELS})(?: information is below\.|\**:\**|\**$)\s*"
    rf"|^(?=(?:{_CONTEXT_LABELS}) \d+:)|<(?P<tag>{_CONTEXT_LABELS})(?: [^<>]*+)?>\s*",
    re.IGNORECASE | re.MULTILINE,
)
_CONTEXT_INTRODUCTION = re.compile(
    rf"\bfollowing (?:\w+ ){{0,3}}(?:{_CONTEXT_LABELS})\b.{{0,500}}+\n\s*", re.IGNORECASE
)
_QUESTION_LABEL = re.compile(
    r"^[ \t#*]*+(?:user )?(?:question|query)\**(?::|\r?$)", re.IGNORECASE | re.MULTILINE
)
_TASK_LABEL = re.compile(r"^[ \t#*]*+task\**(?::|\r?$)", re.IGNORECASE | re.MULTILINE)
_REQUEST_WORDS = (
    "tell|describe|summari[sz]e|list|explain|give|write|show|please|who|what|where|when|which|why|how"
)
# Matches only within the last three lines.
_REQUEST_LINE = re.compile(
    rf"^(?>(?:{_REQUEST_WORDS})\b|.*\?(?!\S)).*+(?=(?:\n\s*+.++){{0,2}}\s*+\Z)", re.IGNORECASE | re.MULTILINE
)
_TRAILING_LABEL = re.compile(r"^.*:\s*+\Z", re.MULTILINE)
_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")


class ParsedPrompt(NamedTuple):
    """A user message, split into its retrieved context and the text around it."""

    prefix: str
    context: str
    suffix: str

    @property
    def question(self) -> str:
        """The message without its context."""
        return self.prefix + self.suffix


def split_prompt(text: str) -> ParsedPrompt:
    """Split a user message. Its context extends from a label such as "Context:" to the next question or the
    end.
    """
    context_start = _CONTEXT_START.search(text) or (
        _QUESTION_LABEL.search(text) and _CONTEXT_INTRODUCTION.search(text)
    )
    if not context_start:
        return ParsedPrompt(text, "", "")
    start, tag = context_start.end(), context_start.groupdict().get("tag")
    if not tag or (end := text.rfind(f"</{tag}>", start)) < 0:
        end = _find_question_start(text, start)
    elif text.count(f"</{tag}>") > 1:
        start, end = context_start.start(), end + len(f"</{tag}>")
    return ParsedPrompt(text[:start], text[start:end], text[end:])


def _find_question_start(text: str, start: int) -> int:
    has_earlier_question = _QUESTION_LABEL.search(text, 0, start)
    for pattern in (
        (_QUESTION_LABEL, _TASK_LABEL, _TRAILING_LABEL)
        if has_earlier_question
        else (_QUESTION_LABEL, _TASK_LABEL, _REQUEST_LINE, _TRAILING_LABEL)
    ):
        if offsets := [match.start() for match in pattern.finditer(text[start:])]:
            # Question-answer pairs that directly precede the last question are part of it.
            while pattern is _QUESTION_LABEL and len(offsets) > 1:
                if _PARAGRAPH_BREAK.search(text[start + offsets[-2] : start + offsets[-1]].rstrip()):
                    break
                offsets.pop()
            return start + offsets[-1]
    return len(text)


def has_leading_anaphor(text: str) -> bool:
    """Return whether `text` uses "he", "she" or a role such as "the customer" before any proper name."""
    for index, word in enumerate(text_words := tokenize_words(text)):
        previous_word = text_words[index - 1].text if index else ""
        if word.text in _PRONOUNS or (index == 1 and previous_word == "the" and word.text in _ROLES):
            return True
        if _is_proper_name(text, text_words, index) and previous_word not in ("in", "at", "the"):
            return False
    return False


def has_no_proper_name(text: str) -> bool:
    """Return whether `text` has no proper name, so that it can only be a follow-up, like "And the
    birthplace?".
    """
    text_words = tokenize_words(text)
    return not any(_is_proper_name(text, text_words, index) for index in range(len(text_words)))


def _is_proper_name(text: str, text_words: Sequence[Word], index: int) -> bool:
    word = text_words[index]
    if not text[word.start].isupper() or word.text in STOPWORDS or word.text in _CALENDAR_WORDS:
        return False
    if index and not any(terminator in text[text_words[index - 1].end : word.start] for terminator in ".!?"):
        return True
    # Any word is capitalized at the start of a sentence, so the next word must be a name too.
    next_words = text_words[index + 1 : index + 2]
    return any(
        text[word.end : next_word.start] == " " and _is_proper_name(text, text_words, index + 1)
        for next_word in next_words
    )
