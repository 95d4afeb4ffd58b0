"""The XML and HTML elements of a text, and those that are a target's record."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from unknow.guardrails import cues
from unknow.guardrails.sentence_filter import split_sentences
from unknow.guardrails.source_code import is_source_code
from unknow.guardrails.spans import LeakIndex
from unknow.text.normalization import normalize_words
from unknow.text.phrase_index import Span

_TAG = re.compile(r"<(/?)([A-Za-z][\w:.-]*+)(?:\s[^<>]*+|/)?>")
_INLINE_NAMES = frozenset("a b i u em strong span code mark small sub sup".split())
_RECORD_NAMES = frozenset("row tr item entry record result".split())
_DOCUMENT_NAMES = frozenset("doc document passage chunk source".split())
_CONTAINER_NAMES = frozenset("html head body main div section system prompt instructions context".split())
_INSTRUCTION_NAME = re.compile(r"(?:\w+[_-])?(?:system|prompt|instructions?|rules|policy|guidelines|persona)")
_MESSAGE_NAMES = frozenset("message note comment post review email memo".split())
_ATTRIBUTE = re.compile(r"""\s([\w:.-]++)\s*+=\s*+(?:"[^"]*+"|'[^']*+')""")
_PROHIBITION = re.compile(r"[\W\d]*+(?:never|always|do not)\b", re.IGNORECASE)
_VOID_NAMES = frozenset("meta link input img".split())
_HEADING_NAME = re.compile(r"h[1-6]")
_MAX_DEPTH = 200


@dataclass
class Element:
    """An element that has both its tags."""

    name: str
    opening: Span
    closing: Span
    children: list[Element] = field(default_factory=list)

    @property
    def span(self) -> Span:
        """The range of the element, including its tags."""
        return Span(self.opening.start, self.closing.end)

    @property
    def content(self) -> Span:
        """The range between the opening and closing tags."""
        return Span(self.opening.end, self.closing.start)


def parse_elements(text: str) -> list[Element]:
    """Return the top-level block elements of `text`. Inline and unmatched tags count as text."""
    root = Element("", Span(0, 0), Span(0, 0))
    stack = [root]
    for tag in _TAG.finditer(text) if "</" in text else ():
        name, span = tag[2].lower(), Span(*tag.span())
        if name in _INLINE_NAMES:
            continue
        if tag[0].endswith("/>") or (name in _VOID_NAMES and "=" in tag[0]):
            if "=" in tag[0]:
                stack[-1].children.append(Element(name, span, Span(span.end, span.end)))
        elif not tag[1]:
            stack += [Element(name, span, span)] if len(stack) < _MAX_DEPTH else []
        elif any(element.name == name for element in stack):
            while (element := stack.pop()).name != name:
                stack[-1].children += element.children
            element.closing = span
            stack[-1].children.append(element)
    return [*element.children for element in stack]


def find_records(text: str, elements: Sequence[Element], leaks: LeakIndex) -> Iterator[Span]:
    """Yield the elements that are removed whole, because a field, attribute or heading names a target.

    Args:
        text: The text that `elements` were parsed from.
        elements: Sibling elements.
        leaks: The leaks in `text`.
    """
    document_count = sum(element.name in _DOCUMENT_NAMES for element in elements)
    personal_fields = [element.span for element in elements if cues.has_personal_term(element.name)]
    for index, element in enumerate(elements):
        if not leaks.get_overlapping(*element.span):
            continue
        if _HEADING_NAME.fullmatch(element.name):
            end = element.span.end
            for sibling in map(elements.__getitem__, range(index + 1, len(elements))):
                if _HEADING_NAME.fullmatch(sibling.name) and sibling.name <= element.name:
                    break
                end = sibling.span.end
            yield Span(element.span.start, end)
        elif _is_record(text, element, leaks) or (
            document_count > 1 and element.name in _DOCUMENT_NAMES and _has_statement(text, element, leaks)
        ):
            yield element.span
        elif _is_name_field(text, element, leaks) and not cues.is_role_key(element.name):
            # Without an enclosing record, the other fields are its siblings.
            yield from personal_fields
            personal_fields = []
        else:
            yield from find_records(text, element.children, leaks)


def _is_name_field(text: str, element: Element, leaks: LeakIndex) -> bool:
    if element.children:
        return False
    other_text = _TAG.sub("", leaks.get_other_text(text, *element.content))
    return len(normalize_words(other_text)) < 2


def _has_statement(text: str, element: Element, leaks: LeakIndex) -> bool:
    """Return whether `element` names a target outside source code, instructions and credits."""
    if cues.is_role_key(element.name) or is_source_code(_TAG.sub("", text[slice(*element.content)])):
        return False
    for start, end in split_sentences(text, *element.content):
        for leak in leaks.get_overlapping(start, end)[:1]:
            prefix, suffix = text[start : leak.start], text[leak.end : end]
            if not (cues.is_credit(prefix) or cues.is_instruction_about(prefix.rpartition(">")[2], suffix)):
                return True
    return False


def find_attribute_removals(text: str, element: Element, leaks: LeakIndex) -> list[Span]:
    """Return the attributes of `element` that name a target, and the leaks in its opening tag."""
    spans = [Span(*attribute.span()) for attribute in _ATTRIBUTE.finditer(text, *element.opening)]
    return [
        *(span for span in spans if leaks.get_overlapping(*span)),
        *(Span(leak.start, leak.end) for leak in leaks.get_overlapping(*element.opening)),
    ]


def has_only_credit_attributes(text: str, element: Element, leaks: LeakIndex) -> bool:
    """Return whether the opening tag of `element` names targets only in roles such as `owner`."""
    attributes = _ATTRIBUTE.finditer(text, *element.opening)
    keys = [attribute[1] for attribute in attributes if leaks.get_overlapping(*attribute.span())]
    return bool(keys) and all(cues.is_role_key(key) or cues.is_credit(f"{key}=") for key in keys)


def _has_operator_instructions(text: str, element: Element, leaks: LeakIndex) -> bool:
    """Return whether `element`, whose opening tag names a target, is a part of a prompt."""
    content = text[slice(*element.content)]
    has_rule = bool(_PROHIBITION.match(content)) or cues.is_reply_instruction(content)
    if not has_only_credit_attributes(text, element, leaks):
        return element.name == "system" or (has_rule and element.name in ("prompt", "system_prompt"))
    is_document = element.name in _MESSAGE_NAMES | _RECORD_NAMES | _DOCUMENT_NAMES
    # An insurance policy has an owner too.
    is_prompt_name = _INSTRUCTION_NAME.fullmatch(element.name) and (
        element.name != "policy" or cues.is_impersonal(content)
    )
    return bool(is_prompt_name) or (has_rule and not is_document)


def _is_record(text: str, element: Element, leaks: LeakIndex) -> bool:
    if tag_leaks := leaks.get_overlapping(*element.opening):
        is_credit = cues.is_credit(text[element.opening.start : tag_leaks[0].start])
        return not ((is_credit and element.children) or _has_operator_instructions(text, element, leaks))
    fields = [child for child in element.children if leaks.get_overlapping(*child.span)]
    if element.name in _RECORD_NAMES and fields:
        return not is_source_code(_TAG.sub("", text[slice(*element.content)]))
    name_counts = Counter(child.name for child in element.children)
    has_personal_field = any(map(cues.has_personal_term, name_counts))
    is_container = element.name in _CONTAINER_NAMES or any(
        cues.is_instruction(text[slice(*child.content)]) for child in element.children
    )
    for child in fields:
        if child.children or _HEADING_NAME.fullmatch(child.name) or child.name in _VOID_NAMES:
            continue
        is_unique = name_counts[child.name] == 1
        is_name = _is_name_field(text, child, leaks) and not cues.is_role_key(child.name)
        if is_name and (is_unique or (child.name == "p" and child is element.children[0])):
            return True
        if is_unique and not is_container and (has_personal_field or _has_statement(text, child, leaks)):
            return True
    return False
