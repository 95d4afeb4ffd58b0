"""Detect validation that accepts more input than intended."""

import ast
import re

from unknow.code_analysis.domain.frames import CallSite, Frame
from unknow.code_analysis.domain.memory_model import get_identifier
from unknow.code_analysis.domain.taint import AbstractValue
from unknow.code_analysis.modules import get_enclosing_scope, get_parent
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.name_patterns import compile_keyword_pattern, split_identifier_words

_DOMAIN = re.compile(
    r"(?:https?://)?(?:[a-z0-9-]+\.)+(?:com|org|net|io|gov|edu|dev|ai|co|app|example|test|de|uk|fr|eu|us|nl|internal|corp|local)"
)
_URL_KEYWORDS = compile_keyword_pattern(
    "url uri link host* domain netloc origin referer referrer redirect* target next email address sender"
)
_EXTENSION = re.compile(r"\.[a-z]{3,4}")
_LEADING_CLASS_REPEAT = re.compile(r"(?:\[[^]]+\]|\\[dw])[+{]")
_UNESCAPED_DOMAIN_DOT = re.compile(r"[a-z0-9](?<!\\[a-z])\.(?:com|org|net|io|gov|edu)\b")


def is_url_like(value: AbstractValue) -> bool:
    """Return whether value is a parsed URL, or is named like a URL, host or address."""
    return any(
        "url()" in t.access_path or _URL_KEYWORDS.search(split_identifier_words(t.name)) for t in value.taints
    )


def check_partial_host_match(
    frame: Frame, node: ast.expr, subject: AbstractValue, reference: AbstractValue, match_position: str
) -> None:
    """Report a prefix, suffix or substring test of a URL against a trusted domain."""
    is_named_like_host = any(re.search("domain|host", t.source.name) for t in reference.taints)
    if (is_named_like_host or any(map(_DOMAIN.fullmatch, reference.string_constants))) and is_url_like(
        subject
    ):
        message = f"A trusted domain is matched {match_position} the text, so a look-alike domain passes too."
        frame.report_finding(node, "loose-host-check", 20, message)


def check_protocol_relative_link(frame: Frame, node: ast.expr | ast.stmt, link: AbstractValue) -> None:
    """Report a link that is checked for a leading `/` but may start with `//`."""
    if is_url_like(link) and any(
        h.LEADING_SLASH in taint.traits for taint in link.get_unsanitized_taints(h.REDIRECT)
    ):
        frame.report_finding(
            node, "loose-host-check", 20, "A link that starts with `//` is accepted as a local link."
        )


def check_validation_regex(
    call: CallSite, pattern: str, *, is_end_anchored: bool, has_variable_suffix: bool
) -> None:
    """Report a validation regex that is unanchored, or has an unescaped dot in a domain."""
    is_prefix = (
        (call.method in ("match", "prefixmatch") or pattern.startswith("^"))
        and call.method != "fullmatch"
        and not is_end_anchored
        and has_variable_suffix
        and not pattern.endswith((".*", "/", ".+"))
    )
    if _UNESCAPED_DOMAIN_DOT.search(pattern):
        call.report_finding(
            "loose-host-check", 20, "An unescaped dot in a domain lets a look-alike domain pass."
        )
    elif is_prefix and is_mandatory_check(call.node):
        call.report_finding(
            "unanchored-check", 20, "The pattern checks only the start of the text, so anything may follow."
        )
    elif (
        call.method == "search"
        and not is_end_anchored
        and _LEADING_CLASS_REPEAT.match(pattern)
        and is_mandatory_check(call.node)
    ):
        call.report_finding("unanchored-check", 20, "The pattern is unanchored, so anything may surround it.")


def is_mandatory_check(test: ast.expr) -> bool:
    """Return whether a failed test raises or returns, or is the result of a validation function."""
    parent_node = get_parent(test)
    is_negated = isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.NotIn)
    while (
        isinstance(parent_node, ast.UnaryOp | ast.BoolOp | ast.Compare)
        or get_identifier(getattr(parent_node, "func", test)) == "bool"
    ):
        is_none = isinstance(parent_node, ast.Compare) and isinstance(parent_node.ops[0], ast.Is | ast.Eq)
        is_negated ^= isinstance(parent_node, ast.UnaryOp) or is_none
        parent_node = parent_node and get_parent(parent_node)
    if isinstance(parent_node, ast.If):
        failure_branch = parent_node.body if is_negated else parent_node.orelse
        return bool(failure_branch) and isinstance(failure_branch[-1], ast.Raise | ast.Return)
    return isinstance(parent_node, ast.Return) and "valid" in getattr(
        get_enclosing_scope(parent_node), "name", ""
    )


def check_extension_substring(frame: Frame, node: ast.expr, substring: AbstractValue) -> None:
    """Report a file extension check by substring, such as `".png" in name`."""
    parent_node = get_parent(node)
    test = get_parent(parent_node) if isinstance(parent_node, ast.GeneratorExp) else node
    if (
        substring.string_constants
        and all(map(_EXTENSION.fullmatch, substring.string_constants))
        and isinstance(test, ast.expr)
        and is_mandatory_check(test)
    ):
        frame.report_finding(node, "loose-extension", 20, "The extension is matched anywhere in the name.")
