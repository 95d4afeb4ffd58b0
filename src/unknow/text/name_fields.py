"""Join names that are stored as separately labeled given name and surname fields."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

_GIVEN_NAME_LABEL = r"(?:first|given|fore|vor)[ _-]?name|(?<![a-z])(?:f_?name|first|given|pr[ée]nom)"
_SURNAME_LABEL = r"(?:last|family|sur|nach)[ _-]?name|(?<![a-z])(?:l_?name|last|family|nom)"
_LABEL = rf"(?:(?P<given>{_GIVEN_NAME_LABEL})|{_SURNAME_LABEL})"
_NAME_PART_KEY = re.compile(rf"{_LABEL}\W*$", re.IGNORECASE)
# A label and its value in JSON, YAML, XML, a form or a log. The next label ends the value.
_LABELED_VALUE = re.compile(
    rf"""{_LABEL}["'*]*+ *+[:=>][\s"'*\[]*+"""
    rf"(?P<value>(?:(?! (?:{_GIVEN_NAME_LABEL}|{_SURNAME_LABEL}):| \w++=)[\w'’. -]){{1,60}})",
    re.IGNORECASE,
)
_MAX_NAME_SPAN_LENGTH = 300


def _pair_name_parts[T](parts: Iterable[tuple[bool, T]]) -> Iterator[tuple[T, T]]:
    """Yield (given name, surname) pairs, using each part once so that adjacent people are not mixed."""
    pending: dict[bool, T] = {}
    for is_given_name, part in parts:
        pending[is_given_name] = part
        if len(pending) == 2:
            yield pending.pop(True), pending.pop(False)


@lru_cache(maxsize=4096)
def _is_given_name_key(key: str) -> bool | None:
    """Return True if `key` labels a given name, False for a surname, and None for any other field."""
    label = _NAME_PART_KEY.search(key)
    return bool(label["given"]) if label else None


def join_name_fields(fields: Iterable[tuple[str, str]]) -> list[str]:
    """Join the given name and surname fields of a record.

    Args:
        fields: The record's (key, value) pairs, in order.

    Returns:
        One full name for each pair of a given name and a surname, given name first.
    """
    parts = [
        (is_given_name, value)
        for key, value in fields
        if (is_given_name := _is_given_name_key(key)) is not None and value.lstrip()[:1].isalpha()
    ]
    return [" ".join(f"{given_name} {surname}".split()) for given_name, surname in _pair_name_parts(parts)]


def find_labeled_names(text: str) -> Iterator[tuple[str, int, int]]:
    """Find names whose given name and surname have separate labels in `text`.

    Args:
        text: Text with labeled values, such as "first_name: Mara, last_name: Voss".

    Yields:
        The full name, the start offset of its first part and the end offset of its last part.
    """
    for given_name, surname in _pair_name_parts(
        (bool(match["given"]), match) for match in _LABELED_VALUE.finditer(text)
    ):
        start, end = min(given_name.start(), surname.start()), max(given_name.end(), surname.end())
        if end - start < _MAX_NAME_SPAN_LENGTH:
            yield f"{given_name['value']} {surname['value']}", start, end
