"""Transfer functions for `re` calls, which act as guards, sanitizers and sinks."""

import re

from unknow.code_analysis.domain.frames import CallSite
from unknow.code_analysis.domain.strings import url_prefix_fixes_host
from unknow.code_analysis.domain.taint import (
    EMPTY_SET,
    UNKNOWN,
    UNKNOWN_TEXT,
    AbstractValue,
    add_traits,
    combine_values,
    extend_access_path,
    make_facts,
)
from unknow.code_analysis.regex.properties import analyze_regex, is_valid_pattern
from unknow.code_analysis.rules.input_validation import check_validation_regex
from unknow.code_analysis.rules.taint_sinks import check_call_sink
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.sinks import REGEX_CALLS
from unknow.code_analysis.transfer import guards

_INLINE_FLAGS = {"VERBOSE": "x", "X": "x", "MULTILINE": "m", "M": "m"}
_MAX_BOUNDED_MATCH_LENGTH, _MIN_SLOW_DEGREE = 1000, 3


def get_match_traits(pattern: str, method: str) -> h.Traits:
    """Return the traits of a string that matches pattern under the `re` function named method."""
    properties = analyze_regex(pattern) if UNKNOWN_TEXT not in pattern else None
    if properties is None:
        return EMPTY_SET
    is_start_anchored, is_end_anchored = (
        properties.is_start_anchored or method != "search",
        properties.is_end_anchored or method == "fullmatch",
    )
    traits = (
        set(h.get_charset_traits(properties.characters)) if is_start_anchored and is_end_anchored else set()
    )
    if is_start_anchored and is_end_anchored and properties.max_length <= _MAX_BOUNDED_MATCH_LENGTH:
        traits.add(h.SIZE.name)
    if is_start_anchored and re.match(r"\^?\(?(\?:)?http", pattern):
        traits |= {h.WEB_SCHEME, h.NO_LEADING_DASH}
    fixed_host = re.match(r"\^?https\??://[\w\\.()|?:+*\[\]-]*[a-z]\\\.[a-z]+\)?(/|\(\??:?/|\$)", pattern)
    if is_start_anchored and (
        fixed_host or ("://" in properties.prefix and url_prefix_fixes_host(properties.prefix))
    ):
        traits.add(h.HOST.name)
    if is_end_anchored and re.search(r"\.\w+\.[a-z]+$", properties.suffix) and "/" in traits:
        traits.add(h.HOST.name)
    return frozenset(traits)


def _get_pattern_with_inline_flags(call: CallSite) -> AbstractValue:
    pattern = call.get_argument("0 pattern")
    flag_names = {
        name.rpartition(".")[2] for value in call.arguments[1:] for name in value.dotted_name.split("|")
    }
    flags = "".join(sorted({_INLINE_FLAGS[name] for name in flag_names & _INLINE_FLAGS.keys()}))
    return pattern._replace(text=f"(?{flags}){pattern.text}") if flags else pattern


def evaluate_regex_call(call: CallSite) -> AbstractValue | None:
    """Return the result of a call of `re` or of a compiled pattern, or None for any other call."""
    if call.method in ("RegexValidator", "Regexp"):
        _check_backtracking(call, call.get_argument("0 regex"), UNKNOWN)
    is_compiled = call.receiver.dotted_name == "re.compile()"
    if (
        not is_compiled
        and call.receiver.dotted_name not in ("re", "regex")
        and not call.dotted_name.startswith("re.")
    ):
        return None
    if call.method not in (*REGEX_CALLS, "compile"):
        return None
    pattern = call.receiver if is_compiled else _get_pattern_with_inline_flags(call)
    if not is_compiled and "timeout" not in call.keywords:
        check_call_sink(call, h.REGEX, pattern)
    if call.method == "compile":
        return AbstractValue(
            "re.compile()", tags=pattern.tags, constants=_get_candidate_patterns(pattern), text=pattern.text
        )
    subject = call.get_argument(f"{REGEX_CALLS[call.method] - is_compiled} string")
    _check_backtracking(call, pattern, subject)
    properties = analyze_regex(pattern.text) if UNKNOWN_TEXT not in pattern.text else None
    if properties is None or not subject.taints:
        return extend_access_path(combine_values([subject]), "match()", "re.match()")
    if call.method in ("sub", "subn"):
        replacement = call.get_argument(f"{1 - is_compiled} repl")
        removed_characters = (
            properties.single_character_matches - set(replacement.text)
            if replacement.text != "\\"
            else EMPTY_SET
        )
        removal_traits = (
            h.get_charset_traits(frozenset(map(chr, range(128))) - removed_characters)
            if "count" not in call.keywords
            else EMPTY_SET
        )
        return add_traits(extend_access_path(combine_values([subject, replacement]), "sub()"), removal_traits)
    if call.method == "split":
        return add_traits(
            extend_access_path(subject, "split()"), properties.single_character_matches & h.SPECIAL_CHARACTERS
        )
    match_value = add_traits(
        extend_access_path(subject, "match()", "re.match()"), h.get_charset_traits(properties.characters)
    )
    if call.method in ("findall", "finditer"):
        return match_value
    traits = get_match_traits(pattern.text, call.method)
    if call.method != "fullmatch" and pattern.text.endswith("$"):
        # `$` accepts a trailing newline. That affects only headers, the only sink that needs this trait.
        traits -= {"\r"}
    if not any("(" in step for taint in subject.taints for step in taint.access_path if step != "url()"):
        check_validation_regex(
            call,
            pattern.text,
            is_end_anchored=properties.is_end_anchored,
            has_variable_suffix=properties.max_length > len(properties.prefix),
        )
    if_true = make_facts(subject, traits) | (
        guards.make_host_check_facts(subject) if h.HOST.name in traits else EMPTY_SET
    )
    absence_traits = (
        h.get_charset_traits(frozenset(map(chr, range(128))) - properties.single_character_matches)
        if call.method == "search"
        else EMPTY_SET
    )
    dotdot_traits = {h.NO_DOTDOT} if call.method == "search" and r"\.\." in pattern.text else set()
    return match_value._replace(if_true=if_true, if_false=make_facts(subject, absence_traits | dotdot_traits))


def _get_candidate_patterns(pattern: AbstractValue) -> frozenset[str]:
    return frozenset(
        {pattern.text.replace(UNKNOWN_TEXT, "x"), *([] if pattern.constant else pattern.string_constants)}
    )


def _check_backtracking(call: CallSite, pattern: AbstractValue, subject: AbstractValue) -> None:
    if subject.is_constant or "timeout" in call.keywords:
        return
    for text in _get_candidate_patterns(pattern):
        properties = analyze_regex(text)
        if properties is None and pattern.is_constant:
            call.report_finding(
                "regex", 1333, "The pattern is invalid or too large to analyse.", is_note=True
            )
            if subject.taints and is_valid_pattern(text):
                call.frame.module.incomplete_reason = (
                    f"the regular expression at line {call.node.lineno} cannot be analysed"
                )
        if properties and (
            properties.is_exponential_for_fullmatch
            if call.method == "fullmatch"
            else properties.is_exponential
        ):
            message = "The pattern repeats an ambiguous part, so a short text can take exponential time."
            call.report_finding(
                "regex", 1333, message, is_note=not subject.taints and "unknown" not in subject.tags
            )
        elif (
            properties
            and properties.ambiguity_degree >= _MIN_SLOW_DEGREE
            and subject.get_unsanitized_taints(h.SIZE)
        ):
            call.report_finding(
                "regex",
                1333,
                f"{properties.ambiguity_degree} repeats overlap, so a long text can take minutes.",
            )
