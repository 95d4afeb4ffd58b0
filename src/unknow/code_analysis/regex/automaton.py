"""Build a position automaton from a regular expression to detect ambiguity."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from importlib import import_module
from itertools import product
from typing import Any, NamedTuple

parser: Any = import_module("re._parser")
_ALPHABET = frozenset(map(chr, range(128))) | {"é"}
_CATEGORIES = {
    f"CATEGORY_{negation}{name}": frozenset(c for c in _ALPHABET if bool(re.match(form, c)) != bool(negation))
    for name, form in (("DIGIT", r"\d"), ("SPACE", r"\s"), ("WORD", r"\w"))
    for negation in ("", "NOT_")
}
_MAX_POSITIONS, _MAX_STEPS = 400, 200_000
_UNBOUNDED_REPEAT_THRESHOLD = 16


class _Fragment(NamedTuple):
    """A subexpression's first and last positions, counted because two paths to a position are ambiguous."""

    first: Counter[int]
    last: Counter[int]
    is_nullable: bool


def _get_character_set(operation: str, argument: Any) -> frozenset[str]:
    match operation:
        case "LITERAL":
            return frozenset(chr(argument))
        case "NOT_LITERAL":
            return _ALPHABET - {chr(argument)}
        case "RANGE":
            return frozenset(c for c in _ALPHABET if argument[0] <= ord(c) <= argument[1])
        case "CATEGORY":
            return _CATEGORIES[str(argument)]
        case "IN":
            members = frozenset().union(
                *(_get_character_set(str(o), a) for o, a in argument if str(o) != "NEGATE")
            )
            return _ALPHABET - members if str(argument[0][0]) == "NEGATE" else members
    return _ALPHABET - {"\n"}


class GlushkovAutomaton:
    """An automaton with one state for each pattern position that consumes a character."""

    def __init__(self) -> None:
        self.character_sets: list[frozenset[str]] = []
        self._step_count = 0
        self.transitions: dict[int, Counter[int]] = defaultdict(Counter)

    def concatenate_fragments(self, fragments: Iterable[_Fragment]) -> _Fragment:
        """Link fragments in sequence, and return the resulting fragment."""
        fragment = _Fragment(Counter(), Counter(), True)
        for next_fragment in fragments:
            self._add_transitions(fragment.last, next_fragment.first)
            fragment = _Fragment(
                fragment.first + next_fragment.first if fragment.is_nullable else fragment.first,
                fragment.last + next_fragment.last if next_fragment.is_nullable else next_fragment.last,
                fragment.is_nullable and next_fragment.is_nullable,
            )
        return fragment

    def add_pattern(self, pattern: Any) -> _Fragment:
        """Add the states of a parsed pattern, and return its fragment."""
        return self.concatenate_fragments(
            self._add_operation(str(operation), argument) for operation, argument in pattern
        )

    def _consume_step_budget(self, step_count: int) -> None:
        self._step_count += step_count
        if self._step_count > _MAX_STEPS:
            raise OverflowError

    def _add_transitions(self, sources: Counter[int], targets: Counter[int]) -> None:
        self._consume_step_budget(len(sources) * len(targets))
        for source, source_path_count in sources.items():
            self.transitions[source].update(
                {
                    target: source_path_count * target_path_count
                    for target, target_path_count in targets.items()
                }
            )

    def _add_position(self, characters: frozenset[str]) -> _Fragment:
        if len(self.character_sets) >= _MAX_POSITIONS:
            raise OverflowError
        self.character_sets.append(characters)
        return _Fragment(
            Counter([len(self.character_sets) - 1]), Counter([len(self.character_sets) - 1]), False
        )

    def _add_operation(self, operation: str, argument: Any) -> _Fragment:
        match operation:
            case "SUBPATTERN":
                return self.add_pattern(argument[3])
            case "BRANCH":
                firsts, lasts, optionals = zip(*map(self.add_pattern, argument[1]), strict=True)
                return _Fragment(sum(firsts, Counter()), sum(lasts, Counter()), any(optionals))
            case "MAX_REPEAT" | "MIN_REPEAT":
                return self._add_repetition(*argument)
            case "POSSESSIVE_REPEAT" | "ATOMIC_GROUP":  # These never backtrack, so each is a single position.
                inner = GlushkovAutomaton()
                inner.add_pattern(argument[2] if operation == "POSSESSIVE_REPEAT" else argument)
                return self._add_position(frozenset().union(*inner.character_sets))
            case "AT" | "ASSERT" | "ASSERT_NOT" | "FAILURE":
                return self.concatenate_fragments(())
        return self._add_position(_get_character_set(operation, argument))

    def _add_repetition(self, min_count: int, max_count: int, body: Any) -> _Fragment:
        if max_count == parser.MAXREPEAT or (
            max_count >= _UNBOUNDED_REPEAT_THRESHOLD and max_count > min_count
        ):
            copies = [self.add_pattern(body) for _ in range(min(max(min_count, 1), 3))]
            self._add_transitions(copies[-1].last, copies[-1].first)
            fragment = self.concatenate_fragments(copies)
            return fragment._replace(is_nullable=fragment.is_nullable or not min_count)
        tail = self.concatenate_fragments(())
        for _ in range(min(max_count - min_count, 2)):
            tail = self.concatenate_fragments([self.add_pattern(body), tail])._replace(is_nullable=True)
        return self.concatenate_fragments([*(self.add_pattern(body) for _ in range(min(min_count, 8))), tail])

    def find_ambiguous_loops(self) -> list[frozenset[int]]:
        """Return the cycles that have two distinct paths for the same input."""
        reachable = {start: self._find_reachable_positions(start) for start in list(self.transitions)}
        loops = {
            frozenset(q for q in reachable[p] if p in reachable.get(q, ()))
            for p in reachable
            if p in reachable[p]
        }
        return [loop for loop in loops if self._is_ambiguous_loop(loop)]

    def compute_ambiguity_degree(self) -> int:
        """Return the longest chain of repeats that can split one input, which is the degree of the match
        time.
        """
        repeats = sorted(
            position for position, successors in self.transitions.items() if position in successors
        )
        chains: dict[int, int] = {}
        for last in repeats:
            overlaps = ((first, self.character_sets[first] & self.character_sets[last]) for first in chains)
            predecessor_lengths = (
                chains[first]
                for first, common in overlaps
                if last in self._find_reachable_positions(first, common)
            )
            chains[last] = 1 + max(predecessor_lengths, default=0)
        return max(chains.values(), default=0)

    def _find_reachable_positions(self, start: int, characters: frozenset[str] | None = None) -> set[int]:
        seen: set[int] = set()
        pending = [start]
        while pending:
            successors = self.transitions[pending.pop()].keys() - seen
            if characters is not None:
                self._consume_step_budget(len(successors))
                successors = {
                    position for position in successors if self.character_sets[position] & characters
                }
            seen |= successors
            pending += successors
        return seen

    def _is_ambiguous_loop(self, loop: frozenset[int]) -> bool:
        pending = [(p, p) for p in loop]
        seen = set(pending)
        while pending:
            p, q = pending.pop()
            self._consume_step_budget(len(self.transitions[p]) * len(self.transitions[q]))
            for pair in product(loop & self.transitions[p].keys(), loop & self.transitions[q].keys()):
                if pair[0] == pair[1] and (p != q or self.transitions[p][pair[0]] > 1):
                    return True
                if pair not in seen and self.character_sets[pair[0]] & self.character_sets[pair[1]]:
                    seen.add(pair)
                    pending.append(pair)
        return False
