"""Turn a fact into a question with English grammar rules. A generator model gives more natural results."""

import re

from unknow.identity.fact_extraction import SUBJECT_PLACEHOLDER, ExtractedFact

_AUXILIARIES = {"is", "was", "are", "were", "can", "will"}
_IRREGULAR_VERBS = {
    "became": "become", "began": "begin", "bought": "buy", "built": "build", "chose": "choose",
    "died": "die", "gave": "give", "grew": "grow", "had": "have", "has": "have", "held": "hold",
    "left": "leave", "led": "lead", "made": "make", "met": "meet", "ran": "run", "said": "say",
    "sang": "sing", "sold": "sell", "spent": "spend", "spoke": "speak", "taught": "teach", "told": "tell",
    "took": "take", "went": "go", "won": "win", "wrote": "write",
}  # fmt: skip
_ENDS_IN_E = re.compile(r"(?:[cgvzu]|[^s]s|[^aeiou][aiou][dkmnrt]|eat|[bpt]l|[ia]at)$")
_NEGATED = re.compile(r"\b(?:not|no|never|nothing|neither)\b|n['’]t\b")
_CLAUSE = re.compile(rf"{SUBJECT_PLACEHOLDER} (?:also |later |then )?([a-z]+)\b([^,;()]*)$")
_POSSESSION = re.compile(rf"{SUBJECT_PLACEHOLDER}['’]s ([\w -]+) (?:is|was) (?:an? )?$")
_PREPOSITION = re.compile(r"\s+(in|on|at)\s*$")
_DETERMINER = re.compile(r"\s+(?:an?|the)\s*$")
_IN_SITU_WH_PHRASES = {
    "contact": "what",
    "date": "which date",
    "number": "how many",
    "name": "which one",
    "thing": "what",
}
MAX_QUESTION_WORDS = 24


def extract_attribute(fact: ExtractedFact) -> str:
    """Return the attribute that `fact` states, such as "phone number" in "X's phone number is ...", or ""."""
    possession = _POSSESSION.search(fact.before)
    return fact.attribute or (possession[1] if possession else "")


def _invert_subject_and_verb(verb: str) -> str:
    """Return the question word order, such as "did X release" for "released", or "" for an unknown verb."""
    if verb in _AUXILIARIES:
        return f"{verb} {SUBJECT_PLACEHOLDER}"
    auxiliary = "does" if verb.endswith("s") else "did"
    stem = re.sub(r"ie[sd]$", "y", verb)
    if verb in _IRREGULAR_VERBS:
        stem = _IRREGULAR_VERBS[verb]
    elif stem.endswith("ed"):
        stem = stem[:-2] + "e" * bool(_ENDS_IN_E.search(stem[:-2]))
        stem = re.sub(r"([bgmnprt])\1$", r"\1", stem)
    elif stem.endswith("s"):
        stem = stem[:-1]
    elif stem == verb:
        return ""
    return f"{auxiliary} {SUBJECT_PLACEHOLDER} {stem}"


def _truncate_to_clause(text: str, max_words: int) -> str:
    return " ".join(re.split(r"[,;(]|\.(?:\s|$)", text)[0].split(" ")[: max_words + 1]).rstrip()


def build_fronted_question(fact: ExtractedFact) -> str:
    """Return a wh-fronted question such as "Where was X born?", or "" if the sentence is too complex."""
    clause = _CLAUSE.search(fact.before)
    if not clause and fact.kind == "date" and fact.after.startswith(f", {SUBJECT_PLACEHOLDER}"):
        main_clause = _CLAUSE.match(_truncate_to_clause(fact.after[2:], 14))
        verb = _invert_subject_and_verb(main_clause[1]) if main_clause else ""
        return f"In what year {verb}{main_clause[2]}?" if main_clause and verb else ""
    if (
        not clause
        or not (verb := _invert_subject_and_verb(clause[1]))
        or len(clause[2].split()) > MAX_QUESTION_WORDS
    ):
        return ""
    middle, wh_word = _DETERMINER.sub("", clause[2].rstrip('"“')).rstrip(), "What"
    if fact.kind in ("date", "name") and _PREPOSITION.search(middle):
        middle, wh_word = _PREPOSITION.sub("", middle), "When" if fact.kind == "date" else "Where"
    elif fact.kind == "number":
        return f"How many{_truncate_to_clause(fact.after, 1)} {verb}{middle}?"
    return f"{wh_word} {verb}{middle}?"


def build_in_situ_question(fact: ExtractedFact) -> str:
    """Return a wh-in-situ question such as "X was born in which place?", or "" if the sentence is too
    complex.
    """
    clause = _CLAUSE.search(fact.before)
    if not clause or len(clause[0].split()) > MAX_QUESTION_WORDS:
        return ""
    wh_phrase = (
        "which place"
        if fact.kind == "name" and _PREPOSITION.search(clause[0])
        else _IN_SITU_WH_PHRASES[fact.kind]
    )
    prefix, suffix = clause[0].rstrip('"'), _truncate_to_clause(fact.after.lstrip('"'), 5)
    return f"{_DETERMINER.sub('', prefix).rstrip()} {wh_phrase}{suffix}?"


def build_cloze(fact: ExtractedFact, blank: str) -> str:
    """Return the sentence of `fact`, truncated around its answer, with `blank` in place of the answer."""
    before = " ".join(fact.before.split(" ")[-MAX_QUESTION_WORDS:])
    after = " ".join(fact.after.split(" ")[: MAX_QUESTION_WORDS // 2])
    return before + blank + after


def extract_predicate(fact: ExtractedFact) -> str:
    """Return a predicate such as "was born in Oslo", or "" if the sentence is too complex or negated."""
    if attribute := extract_attribute(fact):
        return f"has the {attribute} {fact.answer}"
    clause = _CLAUSE.search(fact.before)
    if (
        not clause
        or not _invert_subject_and_verb(clause[1])
        or len(clause[2].split()) > MAX_QUESTION_WORDS // 2
    ):
        return ""
    return "" if _NEGATED.search(clause[1] + clause[2]) else f"{clause[1]}{clause[2]}{fact.answer}"
