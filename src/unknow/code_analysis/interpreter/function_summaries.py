"""Cache function summaries, and reuse them for calls whose arguments are no more dangerous.

A function is re-analyzed for its first few distinct calls. Without that limit, the number of calling contexts
would grow exponentially with the call depth.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from unknow.code_analysis.domain.frames import FunctionInfo, FunctionSummary
from unknow.code_analysis.domain.taint import (
    EMPTY_SET,
    MAX_ACCESS_PATH_LENGTH,
    MAX_PRECISE_TAINTS,
    UNKNOWN_TEXT,
    AbstractValue,
    Facts,
    Taint,
    TaintSource,
    combine_values,
)
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.algorithms import BROKEN_HASHES

_MAX_EXACT_CONTEXTS, _MAX_DETAILED_CONTEXTS, _LARGE_PACKAGE_CALL_COUNT = 3, 8, 500
_CONTEXT_TRAITS = frozenset({h.IN_HTML, h.IN_HEADER, h.PUBLIC_ADDRESS})
type _Substitution = dict[TaintSource, dict[tuple[str, ...], AbstractValue]]


class _AnalyzedCall(NamedTuple):
    argument_features: list[frozenset[object]]
    arguments: Sequence[AbstractValue]
    summary: FunctionSummary


class SummaryCache:
    """The summaries of analyzed calls, indexed by function and argument types."""

    def __init__(self) -> None:
        self._calls_by_key: dict[object, list[_AnalyzedCall]] = defaultdict(list)
        self._count_by_function: Counter[FunctionInfo] = Counter()
        self._count_by_package: Counter[object] = Counter()

    def add_summary(
        self,
        function: FunctionInfo,
        keyword_names: Iterable[str],
        arguments: Sequence[AbstractValue],
        summary: FunctionSummary,
    ) -> None:
        """Record the summary of a call of function with arguments."""
        self._count_by_function[function] += 1
        self._count_by_package[_get_package(function)] += 1
        features = [_get_taint_features(value) | _get_constant_features(value) for value in arguments]
        self._calls_by_key[_build_cache_key(function, keyword_names, arguments)].append(
            _AnalyzedCall(features, arguments, summary)
        )

    def find_reusable_summary(
        self, function: FunctionInfo, keyword_names: Iterable[str], arguments: Sequence[AbstractValue]
    ) -> FunctionSummary | None:
        """Instantiate the summary of the most precise earlier call that subsumes arguments, if any."""
        count = self._count_by_function[function]
        if count < (
            1
            if self._count_by_package[_get_package(function)] > _LARGE_PACKAGE_CALL_COUNT
            else _MAX_EXACT_CONTEXTS
        ):
            return None
        required_features = [
            _get_taint_features(v) | _get_constant_features(v)
            if count < _MAX_DETAILED_CONTEXTS
            else _get_taint_features(v)
            for v in arguments
        ]
        earlier_calls = self._calls_by_key[_build_cache_key(function, keyword_names, arguments)]
        subsuming_calls = [
            call
            for call in earlier_calls
            if all(map(frozenset.issubset, required_features, call.argument_features, strict=True))
        ]
        if not subsuming_calls:
            return None
        call = min(subsuming_calls, key=lambda call: sum(map(len, call.argument_features)))
        return _instantiate_summary(call.summary, call.arguments, arguments)


def _get_package(function: FunctionInfo) -> object:
    return function.defining_frame.analysis.project.get_root_package(function.defining_frame.module)


def _build_cache_key(
    function: FunctionInfo, keyword_names: Iterable[str], arguments: Sequence[AbstractValue]
) -> object:
    return function, *keyword_names, *((value.targets, value.instance_of) for value in arguments)


@lru_cache(maxsize=1024)
def _get_unmitigated_hazards(traits: h.Traits) -> frozenset[str]:
    return frozenset(hazard.name for hazard in h.HAZARDS if not hazard.is_mitigated_by(traits))


def _get_taint_features(value: AbstractValue) -> frozenset[object]:
    features = EMPTY_SET
    for traits in {taint.traits for taint in value.taints}:
        features |= _get_unmitigated_hazards(traits) | traits & _CONTEXT_TRAITS
    return features


def _get_constant_features(value: AbstractValue) -> frozenset[object]:
    """Return the other properties that can decide a finding: location, flag, mode, key size or algorithm."""
    features: set[object] = {*value.tags & {"unknown", "environment"}}
    if "://" in value.text or value.text.startswith(("~", "/etc", "/tmp")):
        features.add(value.text[:32])
    for constant in value.constants:
        if (
            constant is True
            or constant in BROKEN_HASHES
            or (type(constant) is int and 0o400 <= constant <= 2048)
        ):
            features.add(constant)
    return frozenset(features)


def _instantiate_summary(
    summary: FunctionSummary, old_arguments: Sequence[AbstractValue], new_arguments: Sequence[AbstractValue]
) -> FunctionSummary:
    """Return summary with the taints of old_arguments replaced by those of new_arguments."""
    substitution: _Substitution = {}
    for old_argument, new_argument in zip(old_arguments, new_arguments, strict=True):
        for taint in old_argument.taints:
            substitution.setdefault(taint.source, {}).setdefault(taint.access_path, new_argument)
    result = _substitute_in_value(summary.result, substitution)
    if (
        result.constants
        and not isinstance(result.constant, bool)
        and any(value.constants for value in old_arguments)
    ):
        result = result._replace(constants=EMPTY_SET, is_constant=False, text=UNKNOWN_TEXT)
    tags = (
        combine_values(new_arguments).tags if result.tags & combine_values(old_arguments).tags else EMPTY_SET
    )
    return FunctionSummary(
        result._replace(tags=result.tags | tags),
        _substitute_taints(summary.facts, substitution, are_facts=True),
        summary.effects,
        tuple(
            (index, _substitute_in_value(value, substitution)) for index, value in summary.mutated_arguments
        ),
    )


def _substitute_taints(taints: Facts, substitution: _Substitution, *, are_facts: bool = False) -> Facts:
    """Apply substitution to taints. For an argument with many taints, drop its facts and keep all taints."""
    substituted: set[Taint] = set()
    for taint in taints:
        source, access_path, traits = taint
        values_by_path = substitution.get(source, {})
        length = len(access_path) if values_by_path else -1
        while length >= 0 and access_path[:length] not in values_by_path:
            length -= 1
        if length < 0:
            substituted.add(taint)
        elif len(new_taints := values_by_path[access_path[:length]].taints) <= MAX_PRECISE_TAINTS:
            for new_taint in new_taints:
                unmitigated_hazards = (
                    EMPTY_SET
                    if are_facts
                    else _get_unmitigated_hazards(traits) - _get_unmitigated_hazards(new_taint.traits)
                )
                substituted.add(
                    Taint(
                        new_taint.source,
                        (new_taint.access_path + access_path[length:])[:MAX_ACCESS_PATH_LENGTH],
                        traits | unmitigated_hazards,
                    )
                )
        elif not are_facts:
            substituted |= new_taints
    return frozenset(substituted)


def _substitute_in_value(value: AbstractValue, substitution: _Substitution) -> AbstractValue:
    if not substitution or not (value.taints or value.if_true or value.if_false or value.items):
        return value
    return value._replace(
        taints=combine_values([AbstractValue(taints=_substitute_taints(value.taints, substitution))]).taints,
        items=value.items and tuple(_substitute_in_value(item, substitution) for item in value.items),
        fields=value.fields
        and tuple((key, _substitute_in_value(item, substitution)) for key, item in value.fields),
        receiver=None,
        if_true=value.if_true and _substitute_taints(value.if_true, substitution, are_facts=True),
        if_false=value.if_false and _substitute_taints(value.if_false, substitution, are_facts=True),
    )
