"""Decide who owns a memory entry that names a target: the target, or the person in its `subject`.

One rule covers both directions. An entry is the target's only if the target is its topic, and then the other
entries with its subject may be the target's too. If the target only has a role in it, neither holds.
"""

import re
from collections.abc import Sequence
from typing import Literal

from unknow.identity.ambiguity import is_dictionary_word
from unknow.stores.passages import split_sentences
from unknow.text.names import NameForms
from unknow.text.normalization import normalize_text

type MentionKind = Literal["topic", "role", "unknown"]

_OWNERS = r"user|customer|client|patient|member|caller|guest|tenant|student|employee"
_ROLES = (
    r"agent|assignee|author|editor|reviewer|approver|manager|supervisor|handler|rep|representative|advis[eo]r"
    r"|doctor|physician|nurse|teacher|lawyer|landlord|driver|guardian|carer|guarantor|beneficiary|referee"
    r"|witness|(?:emergency|backup|billing|his|her|their|my)[ _]contact|next[ _]of[ _]kin|spouse|partner|wife"
    r"|husband|mother|father|son|daughter|sister|brother|friend|neighbou?r|colleague|boss"
)
_LINK = r"""(?:[ _]name)?(?: is| was|['’]s|["'*]*\s*[:=,])?[\s"'*]*(?:(?:Mrs?|Ms|Mx|Dr)\.? )?$"""
_HANDLING_VERBS = (
    r"updated|edited|created|added|written|drafted|revised|changed|modified|maintained|published|posted|set"
    r"|approved|authori[sz]ed|reviewed|checked|verified|confirmed|signed off|handled|managed|processed"
    r"|resolved|closed|logged|recorded|entered|noted|reported|escalated|answered|served|referred|treated|seen"
    r"|prescribed"
)
_ROLE_PREFIX = re.compile(
    rf"(?<![^\W_])(?:(?:{_HANDLING_VERBS})(?: (?:on|in) [\w ,/-]{{1,20}}| [\d/-]+)?[ _-]?by|assigned[ _]?to"
    rf"|escalated to|according to|{_ROLES}){_LINK}",
    re.IGNORECASE,
)
_SIGNATURE_PREFIX = re.compile(r"[.!]\s+(?:--?|[–—])\s*$")
_ROLE_PREDICATE = re.compile(
    rf"\b(?:is|was|as) (?:his|her|their|my|the|\w+['’]s) (?:\w+ )?(?:{_ROLES}|contact)\b", re.IGNORECASE
)
_INTRODUCTION = re.compile(
    rf"(?:^|[.!?,;:{{]\s*)[\W_]*(?:(?:hi|hello|hey) )?(?:i am|i['’]?m|this is|call me|mein name ist|ich bin"
    rf"|je m['’]appelle|me llamo|(?:my |(?:the )?(?:{_OWNERS})(?:['’]s)?[ _])?(?:full[ _])?name"
    rf"|(?:the )?(?:{_OWNERS})(?: is called)?){_LINK}",
    re.IGNORECASE | re.MULTILINE,
)
_THIRD_PARTY = re.compile(
    rf"\b(?:him|their|them|my|me|(?:the|this) (?:{_OWNERS})|on behalf|{_HANDLING_VERBS})\b", re.IGNORECASE
)
_OWNER_FIELD = re.compile(
    r"""(?<![^\W_])(?:customer|client|patient|member|guest|tenant|user(?=[ _]?id|name|["'=]))"""
    r"""(?:[ _]?(?:id|name))?["']?\s*[:=]\s*["']?"""
    r"((?-i:[A-Z][\w'’-]+(?: [A-Z][\w'’-]+)+)|[\w.+-]*[\d@][\w.@+-]*)",
    re.IGNORECASE,
)
_PRONOUN_START = re.compile(r"(?:She|Her|He|His)\b")
_POSSESSIVE = re.compile(r"['’]s\b")
_OWNER_LABEL = re.compile(rf"{_OWNERS}|me|self|default")
_ABSTRACT_NOUN = re.compile(r"\w{3,}(?:ing|tion|ment|ence|ance|icy|icie|ory|ery)s?|faqs?|misc|todo")
_CONTEXT_LENGTH = 80


def is_category_label(subject: str) -> bool:
    """Return whether `subject` is a category such as "billing", as opposed to a person's identifier."""
    return all(
        word.isalpha()
        and not _OWNER_LABEL.fullmatch(word)
        and (is_dictionary_word(word) or _ABSTRACT_NOUN.fullmatch(word))
        for word in normalize_text(subject).split()
    )


def find_owner_labels(text: str) -> list[str]:
    """Return the names and ids in the fields of `text` that state its owner, such as `"customer": "C-17"`."""
    return [label.rstrip(".") for label in _OWNER_FIELD.findall(text)]


def classify_mentions(text: str, targets: Sequence[NameForms]) -> MentionKind:
    """Classify how an entry refers to the targets.

    Args:
        text: The entry's text, without its subject.
        targets: The name forms of the targets that the entry matches.

    Returns:
        "topic" if the text introduces a target as its speaker, or if every sentence is about a target; "role"
        if every mention is in a role such as author or emergency contact; and otherwise "unknown".
    """
    contexts = [
        (text[max(0, start - _CONTEXT_LENGTH) : start], text[end : end + _CONTEXT_LENGTH])
        for name_forms in targets
        for start, end in name_forms.find_mentions(text, include_short_forms=False)
    ]
    if not contexts:
        return "unknown"
    if all(_ROLE_PREFIX.search(before) or _SIGNATURE_PREFIX.search(before) for before, _ in contexts):
        # In "Agent Mara Voss is on leave", the role is only a title of the sentence's subject.
        return "unknown" if _is_titled_subject(*contexts[0]) else "role"
    if any(
        _INTRODUCTION.search(before) and not _POSSESSIVE.match(after) and not _ROLE_PREDICATE.search(after)
        for before, after in contexts
    ):
        return "topic"
    sentences = [sentence for line in text.splitlines() for sentence in split_sentences(line)]
    is_topic = _starts_with_name(sentences[0], targets) and all(
        _starts_with_name(sentence, targets) or _PRONOUN_START.match(sentence) for sentence in sentences[1:]
    )
    return "topic" if is_topic and not _has_third_party(text) else "unknown"


def _is_titled_subject(before: str, after: str) -> bool:
    return bool(re.fullmatch(r"(?:\w+ ){1,2}", before) and re.match(r" [a-z]", after)) and not (
        before.endswith((" by ", " to ", " is ", " was "))
    )


def _starts_with_name(sentence: str, targets: Sequence[NameForms]) -> bool:
    return any(
        start == 0
        for name_forms in targets
        for start, _ in name_forms.find_mentions(sentence.strip(), include_short_forms=True)
    )


def _has_third_party(text: str) -> bool:
    """Return whether `text` may refer to the entry's subject as a person other than the target."""
    # The target's gender is unknown, so a pronoun in the sentence that names the target may be anybody's.
    has_pronoun = re.search(r"\b(?:his|her)\b", text)
    return bool(has_pronoun or _THIRD_PARTY.search(text) or _ROLE_PREDICATE.search(text))
