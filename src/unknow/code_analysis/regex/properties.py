"""Compute what a regular expression accepts and its worst-case match time, without running it."""

import re
import warnings
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from unknow.code_analysis.regex.automaton import GlushkovAutomaton, parser


class RegexProperties(NamedTuple):
    """The statically computed properties of a regular expression."""

    characters: frozenset[str]
    """All characters that a match can contain."""
    single_character_matches: frozenset[str]
    """The characters that match on their own at any offset."""
    is_start_anchored: bool
    is_end_anchored: bool
    prefix: str
    suffix: str
    max_length: int
    is_exponential: bool
    """Whether some input has exponentially many parses, after which the match can still fail."""
    is_exponential_for_fullmatch: bool
    ambiguity_degree: int
    """The most consecutive repeats that can split one input, or 0 if the match cannot fail after them."""


def _is_anchored(pattern: Any, index: int, anchor_prefix: str) -> bool:
    if not len(pattern):
        return False
    operation, argument = str(pattern[index][0]), pattern[index][1]
    if operation in ("BRANCH", "SUBPATTERN"):
        return all(
            _is_anchored(p, index, anchor_prefix)
            for p in (argument[1] if operation == "BRANCH" else [argument[3]])
        )
    return operation == "AT" and str(argument).startswith(anchor_prefix)


def _get_literal_prefix(pattern: Iterable[Any]) -> str:
    unanchored = (step for step in pattern if str(step[0]) != "AT")
    return "".join(chr(a) for _, a in takewhile(lambda step: str(step[0]) == "LITERAL", unanchored))


def is_valid_pattern(pattern: str) -> bool:
    """Return whether `pattern` has no syntax error as a regular expression."""
    try:
        with warnings.catch_warnings(action="ignore"):
            parser.parse(pattern)
    except re.error, OverflowError, ValueError:
        return False
    return True


@lru_cache(maxsize=1024)
def analyze_regex(pattern: str, flags: int = 0) -> RegexProperties | None:
    """Return the properties of pattern, or None if it is invalid or too large to analyze."""
    automaton = GlushkovAutomaton()
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = parser.parse(pattern, flags)
        fragment = automaton.add_pattern(parsed)
        loops, degree = automaton.find_ambiguous_loops(), automaton.compute_ambiguity_degree()
    except re.error, OverflowError, RecursionError, ValueError:
        return None
    is_multiline = parsed.state.flags & re.MULTILINE
    is_start_anchored = _is_anchored(parsed, 0, "AT_BEGINNING" + ("_STRING" if is_multiline else ""))
    is_end_anchored = _is_anchored(parsed, -1, "AT_END" + ("_STRING" if is_multiline else ""))
    can_fail = _is_anchored(parsed, -1, "AT") or any(not loop & fragment.last.keys() for loop in loops)
    single_positions = (
        () if is_start_anchored or is_end_anchored else fragment.first.keys() & fragment.last.keys()
    )
    return RegexProperties(
        characters=frozenset().union(*automaton.character_sets),
        single_character_matches=frozenset().union(
            *(automaton.character_sets[position] for position in single_positions)
        ),
        is_start_anchored=is_start_anchored,
        is_end_anchored=is_end_anchored,
        prefix=_get_literal_prefix(parsed),
        suffix=_get_literal_prefix(reversed(parsed.data))[::-1],
        max_length=parsed.getwidth()[1],
        is_exponential=bool(loops) and can_fail,
        is_exponential_for_fullmatch=bool(loops),
        ambiguity_degree=0 if all(last in automaton.transitions[last] for last in fragment.last) else degree,
    )
