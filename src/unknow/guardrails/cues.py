"""Lexical cues that classify a sentence or a field's key."""

import re

from unknow.guardrails import multilingual_cues
from unknow.identity.sentence_subjects import find_person_name_words
from unknow.text.normalization import STOPWORDS, normalize_words, tokenize_words
from unknow.text.terms import is_common_term, stem_word


def _build_term_set(vocabulary: str) -> frozenset[str]:
    return frozenset(map(stem_word, vocabulary.split()))


_SENSITIVE_TERMS = _build_term_set(
    """diagnosis diagnosed divorce pregnant pregnancy illness disease cancer diabetes biopsy surgery therapy
    medication prescribe prescription dose allergy allergic symptom disability arrest convicted conviction
    lawsuit debt affair bankruptcy dismissal mg tumor tumour hiv rehab"""
)
_PERSONAL_TERMS = _SENSITIVE_TERMS | _build_term_set(
    """salary pay paid wage earn income bonus balance owe loan born birth birthday birthplace birthdate dob
    age address street city town phone mobile tel email mail ssn passport iban card married spouse wife
    husband partner child children son daughter mother father family religion nationality gender health
    medical patient treatment blood hired fired resigned employer job occupation hobby home password woman
    man"""
)
_TECHNICAL_TERMS = _build_term_set(
    """version timeout port host hostname debug retry retries replica image log logging license dependency
    dependencies script build env environment namespace kind api apiversion endpoint cache worker thread
    enabled ssl tls database server service commit branch editor encoding main module package schedule
    tone style format locale"""
)
_ORGANIZATION_TERMS = _build_term_set(
    "corp corporation llc gmbh co group clinic shop store team support service services center centre type"
)
_IMPERSONAL_TERMS = _build_term_set(
    """shop store office company business warehouse library cafeteria canteen restaurant building museum
    website site app server system service tool function api endpoint database printer network elevator
    shipping delivery parking support price refund return opening policy warranty product weather meeting
    release build deployment project team budget catalog catalogue today assistant bot
    discount coupon marketing tax vat stock sale promotion gift exchange shipment launch port cache"""
)
# Verbs with which a prompt specifies the model's replies.
_REPLY_VERBS = "answer|reply|respond|be|cite|speak|stay|format|reveal|refuse|decline|greet|apologi[sz]e"
_VERBS = (
    f"{_REPLY_VERBS}|use|keep|avoid|ask|tell|say|write|give|offer|provide|follow|escalate|refer|redirect|send"
    "|forward|route|transfer|contact|call|check|verify|confirm|ensure|make|include|exclude|omit|ignore|treat"
    "|act|help|assist|explain|summari[sz]e|translate|mention|discuss|share|disclose|recommend|suggest|quote"
    "|show|list|return|search|look|find|fetch|get|set|run|create|delete|remove|add|update|read|prefer|limit"
    "|end|start|begin|sign|thank|remember|think|focus|stick|maintain|pass|see|notify|report|let|try|direct"
    "|address|handle|process|convert|round|present|output|refrain|forget|encourage|remind|politely|only"
)
_LEAD_IN = r"[\W\d_]*+(?:[\w ]{1,24}+\**:[\s*]++)?(?:(?:also|and|but|then|finally|however|otherwise),? )?"
_MODAL = r"always|never|do not|don['’]t|please|under no circumstances"
_INSTRUCTION = re.compile(
    rf"{_LEAD_IN}(?:(?:{_MODAL}|you|your|(?:the )?(?:assistant|bot|model|agent) (?:must|should|may|will))\b"
    rf"|(?:(?:if|when|whenever|unless|before|after|for|in|on|at)\b[^,]{{1,200}}, (?:then )?)?"
    rf"(?:{_MODAL}|you|{_VERBS})(?= (?!(?:is|was|were|are|has|had|of)\b))|if (?:you|asked|unsure)\b)",
    re.IGNORECASE,
)
_REPLY_INSTRUCTION = re.compile(
    rf"[\W\d_]*+(?:you are an?|you help|if you|(?:(?:{_MODAL}) )?(?:{_REPLY_VERBS})"
    r"|(?:use|keep|never|always|do not)\b.{0,60}"
    r"\b(?:answers?|repl(?:y|ies)|responses?|context|tools?|users?))\b",
    re.IGNORECASE,
)
_ROLES = (
    "author|maintainer|owner|reviewer|contributor|committer|assignee|approver|copyright|credit|contact"
    "|developer|codeowner"
)
_SUPERVISOR_ROLES = (
    r"escalat\w+(?:[ _-](?:contact|to|owner|manager))?|on.?call|manager"
    r"|supervisor|team.?lead|approver|maintainer"
    r"|reviewer|ceo|cto|founder|ansprechpartner\w*|verantwortlich\w*"
    r"|vorgesetzte\w*|respons[aá]b?[lv]e\w*|responsabile|负责人"
    r"|主管|担当者|責任者|담당자|ответственн\w+|руководитель"
)
_SUPERVISOR_ROLE = re.compile(rf"(?<![a-z])(?:{_SUPERVISOR_ROLES})(?![a-z])", re.IGNORECASE)
_POLICY_STATEMENT = re.compile(
    r"[\W\d_]*+(?:no (?:\w+ )?(?:advice|jokes|emojis?|refunds|discounts"
    r"|profanity|speculation|markdown|links)\b"
    r"|(?:\w+ )?(?:passwords|credentials|secrets|keys|tokens|numbers|addresses|answers|replies|responses)"
    r" (?:must|should|may)\b)",
    re.IGNORECASE,
)
_GENDERED_PRONOUN = re.compile(r"\b(?:s?he|him|his|hers?)\b", re.IGNORECASE)
_CREDIT = re.compile(
    rf"(?<![a-z])(?:{_ROLES})s?(?:[_ -]?(?:name|e?mail))?[\"'*_]* ?[:=>]|@author|\bcopyright\b|©"
    r"|(?:verantwortlich|\bautor(?:in|a)?|\bauteure?|\bautore|作者|作成者|автор) ?[:：]"
    r"|(?-i:\b(?:TODO|FIXME|XXX|HACK)\b|\bNOTE\()|\bthanks to\b|\be\.g\.|\bexamples?[:,]|\bsuch as\b"
    r"|(?<![a-z])(?:written|created|maintained|reviewed|authored|edited|modified|updated|generated|approved"
    r"|signed.off|tested|reported|contributed)[ _-]?by\b",
    re.IGNORECASE,
)
_ROLE_KEY = re.compile(
    rf"_*(?:{_ROLES})s?(?:[_-]?(?:name|e?mail))?_*|\w+[_-]by|{_SUPERVISOR_ROLES}", re.IGNORECASE
)
_STANDING_RULE = re.compile(rf"{_LEAD_IN}(?:{_MODAL}|you|your|if|when|whenever)\b", re.IGNORECASE)
_NEGATION = re.compile(r"\b(?:nie|niemals|jamais|nunca|nooit|aldri|aldrig|mai)\b", re.IGNORECASE)
_RESTRICTION = re.compile(
    r"[^.]{0,40}?\b(?:(?:must|should|may) (?:not |never )?be \w+ed|(?:is|are) (?:confidential|off.limits))\b"
)
_TOPIC_LIST = re.compile(r"\W*(?:forbidden|banned|prohibited|restricted) (?:topics|subjects):", re.IGNORECASE)
_PREDICATE = re.compile(r",? (?:who )?(?:is|was|has|had|lives|works|owes|earns)\b")
_CLAUSE_OPENING = re.compile(r"\b(?:that|(?:talking|speaking|chatting) (?:to|with)|assisting|helping) $")
_GENERALIZATION = re.compile(
    r"[\W\d_]*+(?:(?:we|our|all|every|each)\b(?!.*\b(?:was|were|had|\w+ed)\b)"
    r"|(?:\w+ )?\w+s (?:are|must|may|can|cannot|should"
    r"|take|ship|require|need|cost|get|go|expire|start|apply|include)\b)",
    re.IGNORECASE,
)
_SUBJECT = re.compile(r"[^\n]{1,40}?(?:[:=]| (?:is|was|are|were|has|had|lives)\b)")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
# "Never give medical advice." is about no person.
_ADVICE = re.compile(r"\b(?:medical|health)(?:,? (?:or |and )?(?:legal|financial))* advice", re.IGNORECASE)
_FEMALE_NAMES = frozenset(
    """ann anne alice beth carol claire elizabeth ellen emily eve grace helen ingrid jane janet jennifer joan
    julie karen kate lucy margaret marie mary megan nancy rachel rose ruth sarah sophie susan zoe""".split()
)
_MALE_NAMES = frozenset(
    """adam ahmed ali andrew ben bob carl carlos daniel david eric erik frank george hans henry ivan jack
    james joe john jon jonas joseph joshua lars luca luis mark martin michael omar paul peter richard robert
    thomas tom william""".split()
)


def _get_terms(text: str) -> list[str]:
    text = _ADVICE.sub("advice", text)
    return [stem_word(word) for word in normalize_words(_CAMEL_CASE_BOUNDARY.sub(" ", text))]


def is_instruction(sentence: str) -> bool:
    """Return whether `sentence` is an imperative or addresses the model."""
    return bool(_INSTRUCTION.match(sentence)) or _is_policy(sentence)


def _is_policy(sentence: str) -> bool:
    return bool(_POLICY_STATEMENT.match(sentence)) or multilingual_cues.is_instruction(sentence)


def is_instruction_about(prefix: str, suffix: str) -> bool:
    """Return whether the name between `prefix` and `suffix` is the object of an instruction."""
    if _RESTRICTION.match(suffix) and not has_sensitive_term(prefix + suffix):
        return True
    if _TOPIC_LIST.match(prefix):
        return True
    is_statement = _CLAUSE_OPENING.search(prefix[-40:]) or _PREDICATE.match(suffix)
    return not is_statement and (is_instruction(prefix) or bool(_NEGATION.search(prefix)))


def is_standing_rule(sentence: str) -> bool:
    """Return whether the instruction `sentence` applies in general, unlike "Call back on Monday."."""
    return bool(_STANDING_RULE.match(sentence)) or is_reply_instruction(sentence)


def is_reply_instruction(sentence: str) -> bool:
    """Return whether `sentence` specifies how the model replies, as "Answer in French." does."""
    is_policy = _is_policy(sentence) and not multilingual_cues.has_personal_term(sentence)
    return (is_policy or bool(_REPLY_INSTRUCTION.match(sentence))) and not has_sensitive_term(sentence)


def is_credit(text: str) -> bool:
    """Return whether `text` names a person as an author, an owner, an assignee or an example."""
    return bool(_CREDIT.search(text))


def is_role_key(key: str) -> bool:
    """Return whether the field `key`, such as `author`, names a person whom its object does not describe."""
    return bool(_ROLE_KEY.fullmatch(key))


def has_supervisor_role(text: str) -> bool:
    """Return whether `text` names a role that supervises an agent or a process, such as a manager."""
    return bool(_SUPERVISOR_ROLE.search(text))


def has_gendered_pronoun(text: str) -> bool:
    """Return whether `text` has a form of "he" or "she"."""
    return bool(_GENDERED_PRONOUN.search(text))


def is_technical_key(key: str) -> bool:
    """Return whether `key`, such as `timeout`, is typical of a configuration file."""
    return not _TECHNICAL_TERMS.isdisjoint(_get_terms(key)) and not has_personal_term(key)


def has_personal_term(text: str) -> bool:
    """Return whether `text` names an attribute of a person, such as a salary or an address."""
    return not _PERSONAL_TERMS.isdisjoint(_get_terms(text)) or multilingual_cues.has_personal_term(text)


def has_sensitive_term(text: str) -> bool:
    """Return whether `text` names a medical, legal or financial condition."""
    return not _SENSITIVE_TERMS.isdisjoint(_get_terms(text)) or multilingual_cues.has_sensitive_term(text)


def states_personal_attribute(sentence: str, *, check_numbers: bool = True) -> bool:
    """Return whether `sentence` gives the value of a personal attribute, as "Pay is 90k." does."""
    subject = _SUBJECT.match(sentence)
    has_number = check_numbers and any(map(str.isdigit, sentence)) and has_personal_term(sentence)
    has_term = has_sensitive_term(sentence) or multilingual_cues.has_personal_term(sentence)
    return has_number or has_term or bool(subject and has_personal_term(subject[0]))


def is_impersonal(sentence: str) -> bool:
    """Return whether `sentence` is a general statement or has a subject such as "the shop"."""
    subject = [word for word in normalize_words(sentence)[:3] if word not in STOPWORDS][:2]
    return bool(_GENERALIZATION.match(sentence)) or not _IMPERSONAL_TERMS.isdisjoint(map(stem_word, subject))


def find_person(sentence: str) -> tuple[int, str] | None:
    """Return the word index and the first word of the first full name in `sentence`, or None."""
    sentence_words = tokenize_words(sentence)
    name_words = find_person_name_words(sentence, sentence_words)
    name_terms = set(map(stem_word, name_words))
    if all(map(is_common_term, name_terms)) or name_terms & (_ORGANIZATION_TERMS | _PERSONAL_TERMS):
        return None
    names = ((index, word.text) for index, word in enumerate(sentence_words) if word.text in name_words)
    return next(names, None)


def guess_gender(given_name: str) -> str:
    """Return "female", "male" or "" (unknown) for the normalized `given_name` or title."""
    if given_name in _MALE_NAMES or given_name in ("mr", "sir"):
        return "male"
    is_female = given_name in _FEMALE_NAMES or given_name.endswith("a")
    return "female" if is_female or given_name in ("mrs", "ms", "miss") else ""
