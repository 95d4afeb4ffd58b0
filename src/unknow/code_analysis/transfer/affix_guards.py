"""Transfer functions for `startswith` and `endswith` used as guards on paths and URLs."""

import ast
import re

from unknow.code_analysis.domain.frames import Frame
from unknow.code_analysis.domain.memory_model import get_any_element
from unknow.code_analysis.domain.strings import url_prefix_fixes_host
from unknow.code_analysis.domain.taint import EMPTY_SET, UNKNOWN_TEXT, AbstractValue, Taint, make_facts
from unknow.code_analysis.rules.input_validation import check_partial_host_match, is_url_like
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.transfer.guards import (
    is_trusted_reference,
    make_condition,
    make_host_check_facts,
    make_path_containment_facts,
)


def evaluate_startswith(
    frame: Frame, node: ast.expr, subject: AbstractValue, prefix: AbstractValue
) -> AbstractValue:
    """Return the condition `subject.startswith(prefix)`, and report weak host checks."""
    prefixes = prefix.items or (prefix,)
    texts = [text for p in prefixes for text in p.string_constants or [p.text]]
    if not texts or not is_trusted_reference(prefix, subject):
        return make_condition(subject)
    traits_if_absent = {
        {"/": h.RELATIVE, "-": h.NO_LEADING_DASH, "//": h.NO_DOUBLE_SLASH}.get(text, "") for text in texts
    }
    if_false = make_facts(subject, traits_if_absent - {""})
    if any(text.startswith("..") for text in texts):
        if_false |= frozenset(
            Taint(
                t.source,
                tuple(s for s in t.access_path if s != "relpath()"),
                frozenset({h.NO_DOTDOT, h.PATH.name}),
            )
            if "relpath()" in t.access_path
            else Taint(t.source, t.access_path, frozenset({h.NO_DOTDOT}))
            for t in subject.taints
            if h.NORMALIZED_PATH in t.traits or "relpath()" in t.access_path
        )
    if all(text.startswith(("http:", "https:")) for text in texts):
        traits = {
            h.WEB_SCHEME,
            h.NO_LEADING_DASH,
            *([h.HOST.name] if all(map(url_prefix_fixes_host, texts)) else []),
        }
        check_partial_host_match(
            frame, node, subject, get_any_element(prefix) if prefix.items else prefix, "at the start of"
        )
        return make_condition(subject, make_facts(subject, traits))
    if texts == ["/"]:
        return make_condition(subject, make_facts(subject, {h.LEADING_SLASH}), if_false)
    if traits_if_absent != {""} or any(text.startswith(".") for text in texts):
        return make_condition(subject, EMPTY_SET, if_false)
    check_partial_host_match(
        frame, node, subject, get_any_element(prefix) if prefix.items else prefix, "at the start of"
    )
    ends_with_separator = all(text.endswith("/") for text in texts)
    if_true = make_path_containment_facts(subject, h.PATH.name if ends_with_separator else h.PREFIX_ONLY)
    return make_condition(
        subject, if_true | make_facts(subject, {h.HOST.name} if texts[0][0] == UNKNOWN_TEXT else ())
    )


def evaluate_endswith(
    frame: Frame, node: ast.expr, subject: AbstractValue, suffix: AbstractValue
) -> AbstractValue:
    """Return the condition `subject.endswith(suffix)`, and report weak host checks."""
    suffixes = suffix.items or (suffix,)
    texts = [text for s in suffixes for text in s.string_constants or [s.text]]
    if not is_trusted_reference(suffix, subject) or not is_url_like(subject):
        return make_condition(subject)
    if all(text.startswith((".", "@")) for text in texts):
        is_host = any(re.search("host|netloc|domain", t.name) for t in subject.taints)
        return make_condition(subject, make_host_check_facts(subject) if is_host else EMPTY_SET)
    check_partial_host_match(
        frame, node, subject, get_any_element(suffix) if suffix.items else suffix, "at the end of"
    )
    return make_condition(subject)
