"""Detect name matches that may be ordinary words or part of another person's name.

Only the text is needed, so tombstones, which store no name, apply the same rules as `scan` and `purge`.
"""

import re
from functools import cache

from nicknames import name_triplets

from unknow.identity.name_context import (
    has_person_cue,
    has_product_cue,
    has_thing_affix,
    is_brand_modifier,
    is_thing_position,
)
from unknow.identity.sentence_subjects import TITLES
from unknow.text import vocabulary
from unknow.text.entity_spans import PROPER_NOUN_PATTERN, is_sentence_opener
from unknow.text.normalization import STOPWORDS, normalize_text
from unknow.text.terms import COMMON_TERMS, is_common_term, stem_word

COMMON_WORDS_REASON = "the name consists of common words, and may not refer to a person here"
THING_POSITION_REASON = "the name is used like that of a place or a product here"
LONGER_NAME_REASON = "the match may be part of another person's name"
ORGANIZATION_REASON = "the name is used like that of a firm or a brand here"
ADJACENT_NAMES_REASON = "the match may be the adjacent names of two people"
GIVEN_NAMES = frozenset(vocabulary.GIVEN_NAMES)

_DICTIONARY_TERMS = COMMON_TERMS | frozenset(map(stem_word, vocabulary.DICTIONARY_WORD_NAMES))
_PERSON_VERBS = frozenset(vocabulary.PERSON_VERBS)
_PRODUCT_VERBS = frozenset("comes goes sells sold".split())
_DETERMINERS = frozenset("a an the her his their our my your its each every".split())
_FUNCTION_WORDS_AFTER_NAME = frozenset(
    """also can cannot could did didn does doesn from had has hasn is isn just may might must now of should
    was wasn who whose will won would""".split()
)
_DOCUMENT_NOUN = re.compile(r"\w+(?:day|ing|tion|ment|ship|ness)|complaint|invoice|profile|refund|ticket")
_MODAL_VERBS = frozenset("will may can".split())
_NAME_SUFFIXES = frozenset("jr sr ii iii junior senior".split())
_CONTEXT_LENGTH = 80
_MAX_NAME_WORDS = 5
_PREVIOUS_WORD = re.compile(r"([^\W\d_]+) $")
_NEXT_WORDS = re.compile(r" ([^\W\d_]+)(?: ([^\W\d_]+))?")
_SENTENCE_START = re.compile(r"(?:^|[.!?:;|]\s)[\W\d_]*$")
_SENTENCE_BREAK = re.compile(r"(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bMrs)[.!?]\s")
_QUESTION_END = re.compile(r"[^.!?,]*\w[^.!?]*\?")
_ADDRESS_END = re.compile(r"[\w.+-]*@\w")

_CONJUNCTION = r",? (?:and|or|&|vs\.?|versus) "
_NEXT_CONJUNCT = re.compile(rf"(?:, {PROPER_NOUN_PATTERN})*{_CONJUNCTION}({PROPER_NOUN_PATTERN})")
_PREVIOUS_CONJUNCT = re.compile(rf"({PROPER_NOUN_PATTERN}){_CONJUNCTION}$")
# A verb that takes an object and then a clause without "that". Its passive has no object.
_OBJECT_CLAUSE_VERB = re.compile(
    r"\b(?P<passive>(?:am|is|are|was|were|be|been|being|got|['’](?:m|re))(?: \w+ly| just| also)? )?"
    r"(?:told|tell(?:s|ing)?|(?:re)?assur(?:e[sd]?|ing)|(?:promis|convinc|advis)(?:e[sd]?|ing)"
    r"|(?:warn|remind|inform)(?:s|ed|ing)?|notif(?:y|ie[sd])) $",
    re.IGNORECASE,
)
_FRONTED_CLAUSE = re.compile(
    r"(?:^|[.!?] )(?:when|after|before|while|if|once|because|since|as) (?:I|we|you|he|she|they) \w+ $",
    re.IGNORECASE,
)
_FINITE_AUXILIARIES = frozenset(
    """can cannot could couldn did didn does doesn had has hasn is isn may might must should was wasn will won
    would wouldn""".split()
)

_HANGUL, _HAN, _KATAKANA, _THAI = "[가-힣]", "[\u3400-\u9fff]", "[ァ-ヺー]", "[\u0e00-\u0eff]"
_KOREAN_PARTICLE = re.compile(
    r"님|씨|고객|에게|한테|께|입니다|이다"
    r"|(?:[은는이가을를의와과도만]|이?랑|으?로|하고)(?![가-힣]| (?:고객|씨|님))"
)
_CHINESE_FUNCTION_WORD = re.compile(
    r"[的是在和与與及也都很说說了有把被给給住于於已将將不要想氏様]|先生|女士|小姐|出生"
)
_JAPANESE_NAME_ENDING = re.compile(r"[郎朗子美夫雄男介助也太奈香恵]")


@cache
def load_given_names() -> frozenset[str]:
    """Return the normalized given names and nicknames."""
    return GIVEN_NAMES | {*(triplet.name1, triplet.name2) for triplet in name_triplets()}


def is_dictionary_word(word: str) -> bool:
    """Return whether the normalized `word` is a common English word."""
    return stem_word(word) in _DICTIONARY_TERMS


def is_predicate(word: str, next_word: str = "") -> bool:
    """Return whether `word`, followed by `next_word`, can start the predicate after a person's name."""
    return (
        word in _FUNCTION_WORDS_AFTER_NAME
        or word in _PERSON_VERBS
        or word.endswith(("ed", "ly"))
        or (word.endswith("s") and word not in STOPWORDS and _is_object(next_word))
    )


def _is_object(word: str) -> bool:
    is_content_word = word.isalpha() and word not in STOPWORDS and not word.endswith("ly")
    return word in _DETERMINERS or is_content_word or word[:1].isupper()


def explain_ambiguity(text: str, start: int, end: int) -> str:
    """Explain why a name match may not refer to the person of that name.

    Args:
        text: The text that contains the match.
        start: The offset of the match's first character.
        end: The offset after the match's last character.

    Returns:
        A reason that quotes nothing from `text`, or "" if the match is unambiguous.
    """
    matched = text[start:end]
    before = text[max(0, start - _CONTEXT_LENGTH) : start].rpartition("\n")[2]
    after = text[end : end + _CONTEXT_LENGTH].partition("\n")[0]
    if _is_inside_unspaced_name(before, matched, after):
        return LONGER_NAME_REASON
    name_words = [word for word in re.findall(r"[^\W_]+", matched) if len(word) > 1]
    if not 0 < len(name_words) <= _MAX_NAME_WORDS or _ADDRESS_END.match(after):
        return ""
    if _may_be_common_words(before, matched, after, name_words, is_first_line=start == 0):
        return COMMON_WORDS_REASON
    if is_thing_position(before, after):
        return THING_POSITION_REASON
    if not _starts_with_verb(after) and is_brand_modifier(before, after):
        return ORGANIZATION_REASON
    if _is_coordinated_with_organization(before, after):
        return ORGANIZATION_REASON
    if _may_span_clause_boundary(before, after, name_words):
        return ADJACENT_NAMES_REASON
    return LONGER_NAME_REASON if _is_inside_spaced_name(before, after, name_words) else ""


def _starts_with_verb(after: str) -> bool:
    following = _NEXT_WORDS.match(after)
    return bool(following and following[1].islower() and is_predicate(following[1], following[2] or ""))


def _may_be_organization(phrase: str) -> bool:
    """Return whether the capitalized `phrase` looks less like a person's name than like a firm's."""
    words = normalize_text(phrase).split()
    if not words or words[0] in TITLES or words[0] in load_given_names() or is_sentence_opener(words[-1]):
        return False
    if len(words) == 1:
        return not _DOCUMENT_NOUN.fullmatch(words[0])
    return "&" in phrase or has_thing_affix(" ".join(words)) or is_dictionary_word(words[0])


def _is_coordinated_with_organization(before: str, after: str) -> bool:
    """Return whether a name is a conjunct of a possible firm, as in "John Lewis and Argos"."""
    # After an object, a conjunction that is followed by a subject and its verb joins two clauses.
    if (following := _NEXT_CONJUNCT.match(after)) and _may_be_organization(following[1]):
        return bool(_SENTENCE_START.search(before)) or not _starts_with_verb(after[following.end() :])
    if (previous := _PREVIOUS_CONJUNCT.search(before)) and _may_be_organization(previous[1]):
        if _SENTENCE_START.search(before[: previous.start()]):
            # The first word of a sentence is capitalized even if it is a verb, as in "Called and ...".
            first_word = normalize_text(previous[1])
            return not (is_predicate(first_word) or is_dictionary_word(first_word))
        return not (_starts_with_verb(after) or after.startswith(("'s", "’s")))
    return False


def _may_span_clause_boundary(before: str, after: str, name_words: list[str]) -> bool:
    """Return whether a name may be a verb's object followed by a subject, as in "told Ann Lee would go"."""
    if len(name_words) != 2 or not (following := _NEXT_WORDS.match(after)):
        return False
    word = following[1]
    if not (word in _FINITE_AUXILIARIES or word in _PERSON_VERBS or word.endswith("ed")):
        return False
    is_given_name = normalize_text(name_words[1]) in load_given_names()
    if (verb := _OBJECT_CLAUSE_VERB.search(before)) and not verb["passive"]:
        # A note that omits the verb's subject may omit that of the clause too: "Told Mara Voss will refund".
        return is_given_name or not _SENTENCE_START.search(before[: verb.start()])
    return is_given_name and bool(_FRONTED_CLAUSE.search(before))


def _has_person_predicate(after: str) -> bool:
    following = _NEXT_WORDS.match(after)
    return bool(following and following[1] in _PERSON_VERBS - _PRODUCT_VERBS)


def _lacks_person_evidence(before: str, after: str) -> bool:
    """Return whether nothing in its sentence shows that a name of common words refers to a person."""
    before, after = _SENTENCE_BREAK.split(before)[-1], _SENTENCE_BREAK.split(after)[0]
    if _has_person_predicate(after):
        return False
    if has_product_cue(before, after):
        return True
    return not (_SENTENCE_START.search(before) or has_person_cue(before, after))


def _is_inside_unspaced_name(before: str, matched: str, after: str) -> bool:
    if re.fullmatch(f"{_HANGUL}+", matched):
        is_continued = re.match(_HANGUL, after) and len(matched) < 3 and not _KOREAN_PARTICLE.match(after)
        return bool(is_continued or re.match(_HANGUL, before[-1:]))
    if re.fullmatch(f"{_HAN}+", matched) and re.match(_HAN, after):
        if len(matched) < 3:
            return not _CHINESE_FUNCTION_WORD.match(after)
        return len(matched) == 3 and bool(_JAPANESE_NAME_ENDING.match(after))
    return any(
        re.fullmatch(f"{script}{{1,6}}", matched) and re.search(script, before[-1:] + after[:1])
        for script in (_KATAKANA, _THAI)
    )


def _may_be_common_words(
    before: str, matched: str, after: str, name_words: list[str], *, is_first_line: bool
) -> bool:
    is_common = [is_dictionary_word(normalize_text(word)) for word in name_words]
    is_whole_line = " " in matched and not normalize_text(before + after)
    if is_whole_line and (is_first_line or not matched.islower()):  # An entry's subject or a row's name.
        return False
    if not all(is_common):
        # No word list is complete: in capitalized prose, "mark" before a lowercase word is a verb.
        return is_common[0] and len(name_words) > 1 and matched.islower() and before != before.lower()
    if not all(word[0].isupper() for word in name_words):
        return True
    if previous := _PREVIOUS_WORD.search(before):
        previous_word = normalize_text(previous[1])
        if previous_word in TITLES:
            return False
        is_title_case = previous[1][0].isupper() and not _SENTENCE_START.search(before[: previous.start()])
        if is_title_case or previous_word in _DETERMINERS or before.lower().endswith("how to "):
            return True
    if _lacks_person_evidence(before, after):
        return True
    if not (following := _NEXT_WORDS.match(after)):
        return False
    if following[1][0].isupper():
        return True
    if not _SENTENCE_START.search(before):
        return False
    if normalize_text(name_words[0]) in _MODAL_VERBS and _QUESTION_END.match(after):
        return True
    if following[1] == "and":
        return not (following[2] in _DETERMINERS or (following[2] or "").istitle())
    if normalize_text(name_words[0]) in _MODAL_VERBS and following[1].endswith(
        "s"
    ):  # "Will Young drivers pay"
        return not is_predicate(following[1])
    return not is_predicate(following[1], following[2] or "")


def _is_inside_spaced_name(before: str, after: str, name_words: list[str]) -> bool:
    if not name_words[-1].istitle():
        return False
    hyphenated = [*re.findall(r"([^\W\d_]+)-$", before), *re.findall(r"^-([^\W\d_]+)", after)]
    if any(word.istitle() and not is_common_term(stem_word(normalize_text(word))) for word in hyphenated):
        return True
    previous, following = _PREVIOUS_WORD.search(before), _NEXT_WORDS.match(after)
    if previous and previous[1].istitle():
        previous_word = normalize_text(previous[1])
        if previous_word in GIVEN_NAMES or (len(name_words) == 1 and _may_be_name(previous_word)):
            return True
    if not following or not following[1].istitle() or after[following.end(1) :].startswith((":", "=")):
        return False
    return normalize_text(following[1]) in _NAME_SUFFIXES or _may_be_name(normalize_text(following[1]))


def _may_be_name(word: str) -> bool:
    is_common = is_common_term(stem_word(word)) or is_predicate(word) or word in TITLES
    return not (is_common or _DOCUMENT_NOUN.fullmatch(word))
