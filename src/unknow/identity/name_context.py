"""Infer from the words around a capitalized phrase whether it denotes a person or a thing."""

import re

from unknow.text.normalization import STOPWORDS

_ATTRIBUTES = (
    r"colou?r|shade|tint|paint|finish|fabric|flavou?r|scent|fragrance|variety|variant|font|theme|brand"
    r"|edition|sku|swatch|palette"
)
_FIELD_SEPARATOR = r"""["'*]*\s*[:=][\s"'*\[]*"""
_PRODUCT_KEY = re.compile(
    rf"(?<![^\W_])(?:{_ATTRIBUTES}|style|product|item|size|material)s?{_FIELD_SEPARATOR}$", re.IGNORECASE
)
_NON_PERSON_KEY = re.compile(
    r"(?<![^\W_])(?:model|plan|tier|package|subscription|device|category|type|status|issue|reason|priority"
    r"|topic|city|town|county|state|region|country|street|location|branch|store|company|employer|department"
    r"|carrier|method|channel|language|occupation|job|role|position|diagnosis|condition)"
    rf"s?{_FIELD_SEPARATOR}$",
    re.IGNORECASE,
)
_EPONYM_HEAD = re.compile(
    r" (?:Institute|Foundation|University|College|School|Hospital|Clinic|Museum|Library|Airport|Centre|Center"
    r"|Stadium|Theat(?:re|er)|Street|Road|Avenue|Square|Award|Prize|Collection)\b(?![:=])"
)
_ATTRIBUTE_HEAD = re.compile(
    rf"\b(?:(?:{_ATTRIBUTES})s?(?: is| was| are| called| named)?|painted|dyed|colou?red) [\"'“]?$",
    re.IGNORECASE,
)
_ATTRIBUTE_NOUN = re.compile(
    rf"\b(?:(?:{_ATTRIBUTES})s?|(?:in|out of) stock|sold out|sells (?:well|best|out)|goes (?:well|with)"
    r"|comes in|discontinued|restocked)\b",
    re.IGNORECASE,
)
_LOCATIVE = re.compile(r"\b(?:in|at|near|inside) $", re.IGNORECASE)
_LOCATIVE_LIST = re.compile(r"\b(?:in|at) (?:[A-Z]\w+,? )+(?:and|or) $")
_PHRASAL_HEAD = re.compile(
    r"\b(?:check|log|sign|book|call|bring|brought|let|loop|fill|pencil|interest|trust|confiden|faith|believ"
    r"|diagnos|found|detect|look|shout|yell|angry|mad|annoy|smil|laugh|aim|direct|sit|sat)\w* \w+ $",
    re.IGNORECASE,
)
_POSSESSIVE = re.compile(r"['’]s\b|,? (?:who|whose)\b")
_PERSON_NOUNS = (
    r"name|customer|client|patient|user|member|guest|tenant|student|employee|colleague|caller|buyer|agent"
    r"|manager|contact|friend|wife|husband|partner|mother|father|son|daughter|sister|brother"
)
_PERSON_CUE = re.compile(
    rf"\b(?:(?:{_PERSON_NOUNS})s?|she|he|her|his|him|dear|hi|hello|thanks|regards|born|aged|met|spoke|told"
    r"|sent|wrote|rang|paid|owes?|owed|gave|married|attn|cc|i['’]?m|i am|this is"
    r"|(?:ask|tell|call|phon|ring|email|messag|writ|send|remind|meet|speak|talk|thank|invit|refund|invoic"
    r"|pay|bill|charg|deliver|contact|notif|hir|interview|visit|forward|repl|assign|refer|help|complain"
    r"|account|appointment|address|birthday|parcel|letter|ticket|prescri|treat|diagnos)(?:e|y)?"
    r"(?:s|d|t|ed|ied|ing|ment|ption)?)\b|@\w|\bby $",
    re.IGNORECASE,
)
_ADDRESS_PREFIX = re.compile(
    r"(?:\b(?:in|at|near)|\b\d+\w?,?|(?<![^\W_])(?i:address):)(?: [A-Z0-9][\w'’.-]*,?)+, $"
)
_INSTRUMENT_PREFIX = re.compile(r"\b(?:via|using|uses|used|on) $")
_THING_NAME = re.compile(
    r"(?:san|santa|los|las|new|fort|port|lake|mount|north|south|east|west|royal|united|national) .+"
    r"|.+ (?:mail|express|pay|plus|pro|premium|prime|max|mini|air|airways|airlines|energy|insurance|mobile"
    r"|telecom|services?|systems|logistics|delivery|freight|motors|store|market|cloud|card|city|bay|valley)"
)
_RETAIL_NOUN = re.compile(
    r" (?:store(?! credit)|shop(?!s)|branch(?:es)?|outlet|showroom|voucher|coupon|gift ?card|catalog(?:ue)?"
    r"|brand|range|product|website|advert|sale|warehouse|franchise|stockist)s?\b"
)
_DITRANSITIVE_VERB = re.compile(
    r"\b(?:(?:send|giv|offer|issu|promis|show|award|ow|post|mail|email)(?:e|e?s|ed|ing)?|sent|gave) $",
    re.IGNORECASE,
)
_LEGAL_FORM = re.compile(r",? (?:plc|ltd|llc|llp|inc|gmbh|& (?:co|sons|partners))\b", re.IGNORECASE)
_DETERMINER = re.compile(r"\b(?:an?|the|our|your|their|any|each|every|another|some) $", re.IGNORECASE)
# After a determiner and a person's name, these words do not make the name a brand.
_PERSONAL_HEAD = re.compile(
    r" (?:account|case|file|record|profile|order|ticket|complaint|claim|refund|invoice|payment|booking|call"
    r"|appointment|request|query|enquiry|inquiry|issue|matter|dispute|contract|application|interview|meeting"
    r"|email|letter|thread|report|note|entry|parcel|delivery|return|loan|debt|balance|family|household)s?\b"
)
_NEXT_WORD = re.compile(r" ([a-z]+)\b")


def is_brand_modifier(before: str, after: str) -> bool:
    """Return whether a name modifies a noun as a brand does, or is followed by a legal form such as "plc".

    Args:
        before: The text before the name, such as "We sell the ".
        after: The text after the name, which must not start with a verb.
    """
    if _LEGAL_FORM.match(after):
        return True
    if not _DETERMINER.search(before):
        # In "Send Mara Voss vouchers", the name is an indirect object.
        return bool(_RETAIL_NOUN.match(after)) and not _DITRANSITIVE_VERB.search(before)
    following = _NEXT_WORD.match(after)
    return bool(following and following[1] not in STOPWORDS and not _PERSONAL_HEAD.match(after))


def is_thing_position(before: str, after: str) -> bool:
    """Return whether a phrase is in the position of a place or an attribute, whatever its words are.

    Args:
        before: The text before the phrase, such as "It comes in " or "Colour: ".
        after: The text after the phrase.
    """
    if _POSSESSIVE.match(after):
        return False
    return bool(
        (_LOCATIVE.search(before) and not _PHRASAL_HEAD.search(before))
        or (_LOCATIVE_LIST.search(before) and not re.match(r" \w", after))
        or _PRODUCT_KEY.search(before)
        or _ATTRIBUTE_HEAD.search(before)
        or _EPONYM_HEAD.match(after)
    )


def has_person_cue(before: str, after: str) -> bool:
    """Return whether the sentence around a phrase has a word that applies to people.

    Args:
        before: The part of the sentence before the phrase.
        after: The part of the sentence after the phrase.
    """
    return bool(_POSSESSIVE.match(after) or _PERSON_CUE.search(before) or _PERSON_CUE.search(after))


def has_product_cue(before: str, after: str) -> bool:
    """Return whether the sentence around a phrase has a term that applies to products, such as "in stock".

    Args:
        before: The part of the sentence before the phrase.
        after: The part of the sentence after the phrase.
    """
    return not _POSSESSIVE.match(after) and bool(_ATTRIBUTE_NOUN.search(f"{before} {after}"))


def expects_non_person(before: str) -> bool:
    """Return whether the phrase after `before` continues an address, or follows "via" or "Plan:"."""
    return any(pattern.search(before) for pattern in (_ADDRESS_PREFIX, _INSTRUMENT_PREFIX, _NON_PERSON_KEY))


def has_thing_affix(normalized_phrase: str) -> bool:
    """Return whether the first or last word of `normalized_phrase` is typical of a place, firm or product."""
    return bool(_THING_NAME.fullmatch(normalized_phrase))
