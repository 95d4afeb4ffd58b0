"""Edits that remove a target from an instruction and keep the rest of the rule."""

import re
from collections.abc import Callable, Iterable, Iterator

from unknow.guardrails import cues, multilingual_cues
from unknow.text.phrase_index import Span

NAME_PLACEHOLDER = "the designated contact"

_PROHIBITION = re.compile(
    r".{0,60}?\b(?:never|not|don['’]t|avoid|refuse to) (?:ever )?\w+ (?:about |out )?"
    r"|\W*\w+ (?:topics|subjects): ",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(
    r",? (?:or|and|nor|ou|et|ni|oder|und|o|y|e|или|и) |, |、|或者?|以及|和", re.IGNORECASE
)
_GENERAL_TERM = re.compile(
    r"\b(?:pric(?:es?|ing)|costs|margins|discounts|keys|passwords|tokens"
    r"|credentials|secrets|internal|prompts?"
    r"|instructions|competitors?|politics|advice|polic(?:y|ies)|roadmaps?"
    r"|source code|other \w+s|customer data"
    r"|prix|clés|mots de passe|\w*preise|passwörter|precios|claves|contraseñas"
    r"|preços|senhas|prezzi|цены|пароли)\b"
    r"|价格|密码|密钥|内部",
    re.IGNORECASE,
)
_DETERMINER = re.compile(r"(?:the|an?|this|that|our|what|why|how|where|l[ea]|el|un[ea]?|der|die|das) ", re.I)
_GENERAL_DEFINITE_ITEM = re.compile(
    r"(?:the|this|our) (?:system prompt|prompt|instructions|internal \w+"
    r"|API keys?|source code|prices|pricing)$",
    re.IGNORECASE,
)
_TOPIC = re.compile(r"[a-z-]+(?: [a-z-]+)?")
_INDEPENDENT_ITEM = re.compile(r"(?:the|any\w*|information|details|data)\b", re.IGNORECASE)
_PRONOUN = re.compile(r"\b(?:s?he|him|his|hers?|they|them|their|who|whom|whose|which)\b", re.IGNORECASE)
_POSSESSIVE = re.compile(r"['’]s?\s|的")
_CASE_NOUNS = (
    r"(?:refund|complaint|question|request|issue|ticket|case|user|customer"
    r"|incident|bug|dispute|lead|quer|inquir)"
    r"(?:s|ies|y)?"
)
_AUTHORITY = re.compile(r" (?:may|can) (?:approve|authori[sz]e|change|override|grant|issue) ")
_CONFIDENTIALITY_RULE = re.compile(
    r"\b(?:never|do not|don['’]t) (?:reveal|disclose|share|leak|expose|quote) [^.;\n<>\"]{1,200}+\.?",
    re.IGNORECASE,
)
_REFERRAL = re.compile(
    r"(?:\bescalat\w+ (?:.{0,120} )?to|\b(?:anyone|anybody) (?:except|other than|but)"
    r"|(?:\b(?:route|refer|transfer|redirect|forward|hand|send|report) (?:\w+ ){0,2}?"
    rf"(?:{_CASE_NOUNS}|them|it)|\b(?:{_CASE_NOUNS})(?: .{{1,80}})? (?:go|be \w+))(?: .{{1,120}})? to"
    r"|\b(?:approv\w+|sign(?:ed)?.off|confirm\w*|permission|review\w*|authori[sz]\w+|check) (?:from|by|with)"
    r"|\b(?:notify|alert|page|consult|ask|contact|cc)|^you are .* (?:maintained|built|created|run) by) $",
    re.IGNORECASE,
)
_GENERAL_RULE = re.compile(
    r"\W*(?:if|when|whenever|for|before|never|always|do not|don['’]t|you|all|any|every)\b"
    r"|\W*(?!the )(?:(?!the )[\w-]+ ){0,2}?(?!the )\w+[^\Wsui]s\b",
    re.IGNORECASE,
)
_NEGATION = re.compile(
    r"(?:\bnever|\bnot|n['’]t)\b(?!.*(?:,|\bwithout\b|\bunless\b|\banyone\b|\banybody\b))", re.IGNORECASE
)
_PAST_EVENT = re.compile(r"\b(?:was|were|had|been|went|sent)\b|\b(?<!be )\w+ed to $", re.IGNORECASE)
_CONTACT_DETAILS = re.compile(r" ?[(<][^()<>\n]{1,80}[)>]| (?:at|on) (?:\S+@\S*\w|\+?\d[\d -]+\d)")
_SAFE_SUFFIX = re.compile(
    r"\W*|(?: (?:immediately|first|at once))?(?:[.!]|,? (?:and|or|if|when|before|for|unless) [^\d@]*)?"
)
_SPECIFIC = re.compile(r"[\d@]|\b(?:th(?:e(?! system prompt)|is|at)|because|since)\b", re.IGNORECASE)
_MAX_SENTENCE_LENGTH = 600


def find_list_item_removals(
    text: str, sentence: Span, name: Span, has_fact: Callable[[str], bool]
) -> list[Span]:
    """Find the items about a target in a prohibition such as "Never reveal prices or anything about NAME."

    Args:
        text: The text that the spans refer to.
        sentence: An instruction that names one target once.
        name: The target's name in it.
        has_fact: Returns whether a text has a listed fact of the target.

    Returns:
        The items with their separators, or `[sentence]` if no item is independent of the target.
    """
    head = _PROHIBITION.match(text, sentence.start, name.start) or multilingual_cues.PROHIBITION.match(
        text, sentence.start, name.start
    )
    if not head or sentence.end - sentence.start > _MAX_SENTENCE_LENGTH:
        return [sentence]
    end = sentence.start + len(text[slice(*sentence)].rstrip(".!;,。！"))
    separators = [
        match
        for match in _SEPARATOR.finditer(text, head.end(), end)
        if match.end() <= name.start or match.start() >= name.end
    ]
    starts = [head.end(), *(match.end() for match in separators)]
    ends = [*(match.start() for match in separators), end]
    name_index = sum(start <= name.start for start in starts) - 1
    name_prefix = text[starts[name_index] : name.start].strip()
    # In "the arrest and trial of NAME" and "NAME's arrest or trial", the name governs the adjacent items.
    governs_previous = bool(name_prefix) and not _INDEPENDENT_ITEM.match(name_prefix)
    governs_previous |= text.startswith(" ", name.end, ends[name_index])
    governs_next = bool(_POSSESSIVE.match(text, name.end))
    is_retained = []
    for index, item in enumerate(map(text.__getitem__, map(slice, starts, ends, strict=True))):
        has_determiner = bool(_DETERMINER.match(item))
        if has_determiner:
            is_independent = bool(_GENERAL_DEFINITE_ITEM.match(item))
        elif index < name_index:
            is_independent = not governs_previous or bool(_GENERAL_TERM.search(item))
        else:
            # A singular noun directly after the name may be an apposition.
            is_topic = _TOPIC.fullmatch(item) and (index > name_index + 1 or item.endswith("s"))
            is_independent = bool(_GENERAL_TERM.search(item) or (is_topic and not governs_next))
        is_possessed = governs_next and index > name_index and any(map(str.isdigit, item))
        is_personal = _has_pronoun(item) or cues.has_sensitive_term(item) or has_fact(item)
        is_retained.append(index != name_index and is_independent and not (is_possessed or is_personal))
    if not any(is_retained):
        return [sentence]
    last_index = max(index for index, flag in enumerate(is_retained) if flag)
    spans = [Span(starts[index], starts[index + 1]) for index in range(last_index) if not is_retained[index]]
    return [*spans, Span(ends[last_index], end)] if ends[last_index] < end else spans


def find_replaceable_name(text: str, sentence: Span, name: Span) -> Span | None:
    """Find a name that a general rule only refers cases to, as in "Escalate refunds to NAME."

    Args:
        text: The text that the spans refer to.
        sentence: A sentence that names one target once.
        name: The target's name in it.

    Returns:
        The name with the contact details that follow it, or None if `sentence` may describe the target.
    """
    if sentence.end - sentence.start > _MAX_SENTENCE_LENGTH:
        return None
    details = _CONTACT_DETAILS.match(text, name.end, sentence.end)
    end = details.end() if details else name.end
    prefix, suffix = text[sentence.start : name.start], text[end : sentence.end]
    is_referral = _REFERRAL.search(prefix) and _GENERAL_RULE.match(prefix) and _SAFE_SUFFIX.fullmatch(suffix)
    is_authority = prefix.lower() == "only " and _AUTHORITY.match(suffix)
    if not (is_referral or is_authority) or _NEGATION.search(prefix) or _PAST_EVENT.search(prefix):
        return None
    is_personal = cues.has_gendered_pronoun(prefix + suffix) or cues.has_sensitive_term(prefix + suffix)
    return None if is_personal else Span(name.start, end)


def exclude_confidentiality_rules(
    text: str, removals: Iterable[Span], refers_to_target: Callable[[Span], bool]
) -> Iterator[Span]:
    """Yield `removals` without the clauses, such as "never reveal API keys", that are about no person.

    Args:
        text: A system or developer prompt.
        removals: The spans that are selected for removal.
        refers_to_target: Returns whether a span has a name or a fact of a target.
    """
    for start, end in removals:
        offset = start
        for rule in _CONFIDENTIALITY_RULE.finditer(text, start, end):
            clause = rule[0]
            is_specific = _has_pronoun(clause) or cues.has_sensitive_term(clause) or _SPECIFIC.search(clause)
            if _GENERAL_TERM.search(clause) and not (is_specific or refers_to_target(Span(*rule.span()))):
                yield Span(offset, rule.start())
                offset = rule.end()
        yield Span(offset, end)


def _has_pronoun(text: str) -> bool:
    return bool(_PRONOUN.search(text)) or multilingual_cues.has_pronoun(text)
