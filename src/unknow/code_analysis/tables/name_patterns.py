"""Lookup tables keyed by dotted name patterns.

A dotted name is fully qualified, with `()` for a call result: `requests.Session().get`. A value of unknown
type is `?` followed by its variable name: `?cursor.execute`. In a table key, spaces separate patterns,
`{a,b}` lists alternatives, and `*` matches any text before the last component.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

_BRACE_GROUP = re.compile(r"\{([^{}]*)\}")


def _expand_braces(pattern: str) -> Iterator[str]:
    if match := _BRACE_GROUP.search(pattern):
        for choice in match[1].split(","):
            yield from _expand_braces(pattern[: match.start()] + choice + pattern[match.end() :])
    else:
        yield pattern


class NameTable[T]:
    """A mapping from dotted name patterns to rows."""

    def __init__(self, rows: Iterable[tuple[str, T]]) -> None:
        self._rows_by_last_component: dict[str, list[tuple[str, T]]] = defaultdict(list)
        for patterns, row in rows:
            for name in dict.fromkeys(*_expand_braces(pattern) for pattern in patterns.split()):
                self._rows_by_last_component[name.rpartition(".")[2]].append(
                    (name.lower().replace("?", "[?]"), row)
                )
        self._find_rows_cached = lru_cache(maxsize=1024)(self._find_rows)

    def get_all(self, name: str) -> tuple[T, ...]:
        """Return every row whose pattern matches the dotted name."""
        rows = self._rows_by_last_component.get(name[name.rfind(".") + 1 :])
        return self._find_rows_cached(name) if rows else ()

    def get(self, name: str) -> T | None:
        """Return the first row whose pattern matches the dotted name, or None."""
        rows = self.get_all(name)
        return rows[0] if rows else None

    def __contains__(self, name: str) -> bool:
        return name[name.rfind(".") + 1 :] in self._rows_by_last_component and bool(
            self._find_rows_cached(name)
        )

    def get_last_components(self, predicate: Callable[[T], bool] = bool) -> list[str]:
        """Return the last component of each pattern whose row satisfies predicate."""
        return [
            component
            for component, rows in self._rows_by_last_component.items()
            if any(predicate(row) for _, row in rows)
        ]

    def _find_rows(self, name: str) -> tuple[T, ...]:
        rows = self._rows_by_last_component[name.rpartition(".")[2]]
        return tuple(row for pattern, row in rows if fnmatchcase(name.lower(), pattern))


def make_name_set(patterns: str) -> NameTable[bool]:
    """Return a table for membership tests against the space-separated patterns."""
    return NameTable([(patterns, True)])


@lru_cache(maxsize=4096)
def split_identifier_words(text: str) -> str:
    """Return text as space-separated lowercase words: `readAPIKey_file` becomes `read api key file`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)
    return " ".join(re.findall(r"[a-z0-9]+", spaced.lower()))


def compile_keyword_pattern(stems: str) -> re.Pattern[str]:
    """Compile a regex that finds any of the space-separated stems in `split_identifier_words` output.

    In a stem, `*` matches any word suffix and `_` matches a space.
    """
    choices = (stem.replace("_", " ").replace("*", r"\w*") for stem in stems.split())
    return re.compile(rf"\b(?:{'|'.join(choices)})s?\b")
