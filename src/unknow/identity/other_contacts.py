"""Detect the people whom a text identifies only by an email address or a phone number."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from unknow.identity.ambiguity import is_predicate
from unknow.identity.contacts import is_role_contact
from unknow.identity.mentions import iter_secret_forms
from unknow.text.names import NameForms
from unknow.text.normalization import normalize_text

_CONTACT = re.compile(
    r"(?<![\w.+-])(?P<email>[\w.+-]++@[\w-]+(?:\.[\w-]+)+)"
    r"|(?<![\w.+-])(?!\d{4}-\d\d-\d\d|\d\d[.-]\d\d[.-]\d{4})"
    r"(?:\+|\((?=\d+\)))?\d(?:(?:\)? ?\(?|[.-])\d){6,14}\b"
)
# Without one of these formats, a number may be an order number or an amount.
_PHONE_FORMAT = re.compile(r"[+(].*|0[1-9].{8,}|00[1-9].{9,}|\d{3}[ .-]\d{3}[ .-]\d{4}")
_ANNOTATION = r"(?: ?\([^()\n]{1,30}\)| ?[:=-] ?[\w$€£.]{1,12})?"
_LIST_SEPARATOR = re.compile(
    rf"""[>"']?{_ANNOTATION}(?:\s*[,;/|&]\s*(?:and |or )?| (?:and|or) |\s+(?:[-*•] |\d+[.)] )?)[<"']?""",
    re.IGNORECASE,
)
_CONTACT_LABEL = (
    r"(?:e-?mails?|address(?:es)?|(?:tele)?phones?|tel|mobiles?|cell|numbers?)"
    r"""(?:[ _]?\d)?(?: (?:are|is|were))?["'*]*[:=,]?[\s"'*\[]*$"""
)
_LABEL_PREFIX = re.compile(rf"(?<![^\W_]){_CONTACT_LABEL}", re.IGNORECASE)
_OWNER_LINK = re.compile(r": | ?\(| [-–] | (?:uses|used|has|(?:can be \w+ )?(?:at|on)) ")
_CONJUNCTION = re.compile(r" (?:and|&) ")
_CLAUSE_START = re.compile(r"(?:^\W*|[.!?,;|\n]\s+|\b(?:and|but|while|whereas|because) )<?$")
_FOLLOWING_WORDS = re.compile(r" ([a-z]+)(?: (\w+))?")
_BACK_REFERENCE = re.compile(
    r" (?:is|was) (?:\w+ )?(?:hers?|his|the (?:new|old)|no longer)\b| (?:bounce|belong)"
)
_CONTEXT_LENGTH = 80


class _Mention(NamedTuple):
    start: int
    end: int
    kind: Literal["name", "email", "phone"]
    is_target: bool


def has_other_contact(text: str, targets: Sequence[NameForms], secrets: Sequence[str], title: str) -> bool:
    """Return whether `text` lists, or states something about, a contact that may be another person's.

    A contact that the text introduces as a target's does not count, and neither does a role mailbox.

    Args:
        text: The text of a record that certainly matches `targets`.
        targets: The name forms of each target.
        secrets: The targets' known addresses and numbers.
        title: The title or subject of the record.
    """
    contacts = list(_find_contacts(text, targets, secrets))
    if all(contact.is_target for contact in contacts):
        return False
    names = [
        _Mention(start, end, "name", is_target=True)
        for forms in targets
        for start, end in forms.find_mentions(text, include_short_forms=False)
    ]
    names = _exclude_overlapping_names(names, contacts, len(text))
    is_named = bool(names) or any(forms.find_mentions(title, include_short_forms=False) for forms in targets)
    name_by_end = {name.end: name for name in names}
    name_starts = {name.start for name in names}
    has_target_email = any(contact.is_target and contact.kind == "email" for contact in contacts)
    for items in _group_into_lists(text, contacts):
        if all(item.is_target for item in items):
            continue
        start, end = items[0].start, items[-1].end
        context_start = max(0, start - _CONTEXT_LENGTH)
        before = text[context_start:start]
        # The text between the nearest preceding name of a target and the list.
        link = next(
            (text[index:start] for index in range(start, context_start, -1) if index in name_by_end), ""
        )
        if _OWNER_LINK.fullmatch(link) or (
            _LABEL_PREFIX.search(before) and (is_named or not any(item.is_target for item in items))
        ):
            continue
        if len(items) > 1:
            # "Name, number, number" is the usual layout of one person's contact details.
            if items[0].kind == "email" or not _LIST_SEPARATOR.fullmatch(link):
                return True
            continue
        after = text[end : end + _CONTEXT_LENGTH]
        conjunction = _CONJUNCTION.match(after)
        if _CONJUNCTION.fullmatch(link) or (conjunction and end + conjunction.end() in name_starts):
            return True
        # A clause that starts with a second address is about that address, even without a verb.
        is_second_email = has_target_email and items[0].kind == "email"
        is_subject = _CLAUSE_START.search(before) and (is_second_email or _starts_with_predicate(after))
        if is_subject and not _BACK_REFERENCE.match(after):
            return True
    return False


def _exclude_overlapping_names(
    names: Sequence[_Mention], contacts: Sequence[_Mention], text_length: int
) -> list[_Mention]:
    """Return the `names` that do not start inside a contact, such as the local part of an address."""
    is_inside_contact = bytearray(text_length)
    for contact in contacts:
        is_inside_contact[contact.start : contact.end] = b"\1" * (contact.end - contact.start)
    return [name for name in names if not is_inside_contact[name.start]]


def _find_contacts(text: str, targets: Sequence[NameForms], secrets: Sequence[str]) -> Iterator[_Mention]:
    """Yield the personal email addresses and phone numbers of `text`, in order."""
    if not (matches := [match for match in _CONTACT.finditer(text) if not is_role_contact(match[0])]):
        return
    secret_forms = {form.replace(" ", "") for secret in secrets for form in iter_secret_forms(secret)}
    keys = [normalize_text(match[0]).replace(" ", "") for match in matches]
    target_number_lengths = {len(key) for key in keys if key.isdigit() and key in secret_forms}
    for match, key in zip(matches, keys, strict=True):
        if match["email"]:
            is_target = key in secret_forms or any(_is_name_address(match[0], forms) for forms in targets)
            yield _Mention(*match.span(), "email", is_target)
        elif _PHONE_FORMAT.fullmatch(match[0]) or len(key) in target_number_lengths:
            yield _Mention(*match.span(), "phone", key in secret_forms)


def _is_name_address(address: str, name_forms: NameForms) -> bool:
    """Return whether the local part of `address` consists only of a name's words and initials."""
    letters = re.sub(r"[\W\d_]", "", normalize_text(re.split(r"[+@]", address)[0]))
    return any(
        re.fullmatch("(?:{}){{1,4}}".format("|".join(re.escape(part) for part in parts)), letters)
        for name in name_forms.full
        for parts in [{*(word, word[0]) for word in normalize_text(name).split()}]
    )


def _group_into_lists(text: str, contacts: Sequence[_Mention]) -> list[list[_Mention]]:
    """Group the consecutive `contacts` that have the same kind and only a separator between them."""
    lists: list[list[_Mention]] = []
    for contact in contacts:
        previous = lists[-1][-1] if lists else None
        if (
            previous
            and previous.kind == contact.kind
            and _LIST_SEPARATOR.fullmatch(text, previous.end, contact.start)
        ):
            lists[-1].append(contact)
        else:
            lists.append([contact])
    return lists


def _starts_with_predicate(after: str) -> bool:
    following = _FOLLOWING_WORDS.match(after)
    return bool(following and is_predicate(following[1], following[2] or ""))
