"""Transfer functions for the methods of strings, lists and dicts."""

import re

from unknow.code_analysis.domain import strings
from unknow.code_analysis.domain.frames import CallSite
from unknow.code_analysis.domain.lattice import join_values
from unknow.code_analysis.domain.memory_model import (
    UNKNOWN_KEY_VALUES,
    append_items,
    get_any_element,
    load_item,
    make_unknown_mapping,
    store_item,
    unpack_items,
    update_fields,
)
from unknow.code_analysis.domain.taint import (
    EMPTY_SET,
    NONE,
    UNKNOWN_TEXT,
    UNTAINTED,
    AbstractValue,
    Facts,
    Taint,
    add_traits,
    combine_values,
    extend_access_path,
    make_facts,
    make_literal,
    make_record,
    make_sequence,
)
from unknow.code_analysis.rules import signature_verification
from unknow.code_analysis.rules.taint_sinks import check_call_sink
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.sanitizers import CHARACTER_TESTS, TRAITS_BY_TYPE
from unknow.code_analysis.transfer import affix_guards, guards


def get_mutated_receiver(call: CallSite) -> AbstractValue | None:
    """Return the receiver after a mutating method call, or None if call does not mutate it."""
    container, first_argument = call.receiver, call.get_argument("0")
    if container.dotted_name[:1] not in ("", "?") and not container.dotted_name.startswith(
        ("io.", "collections.", "set(", "list(")
    ):
        return None
    match call.method:
        case "write" if container.dotted_name == "io.StringIO()":
            return strings.concatenate_strings([container, first_argument])._replace(
                dotted_name=container.dotted_name
            )
        case "append" | "add" | "appendleft" | "write" | "put":
            return append_items(container, [first_argument])
        case "extend":
            return append_items(container, unpack_items(first_argument))
        case "insert" if container.items is not None and call.get_argument("0").constant == 0:
            return make_sequence([call.get_argument("1"), *container.items])
        case "insert":
            return append_items(container, [call.get_argument("1")])
        case "setdefault":
            return store_item(container, first_argument, call.get_argument("1"))
        case "update" if container.fields is not None:
            new_fields = dict(
                (
                    make_unknown_mapping(first_argument)
                    if first_argument.fields is None and first_argument.taints
                    else first_argument
                ).fields
                or ()
            )
            return make_record(update_fields(dict(container.fields), new_fields | call.keywords), container)
    return None


def evaluate_method_call(call: CallSite) -> AbstractValue | None:
    """Return the result of a modeled method call, or None if the method is not modeled."""
    subject, first_argument = call.receiver, call.get_argument("0")
    match call.method:
        case "get" | "pop" | "getlist" | "getvalue" if call.positional:
            stored_value = load_item(subject, first_argument)
            if first_argument.taints and subject.fields and subject.get_field(UNKNOWN_KEY_VALUES) is None:
                stored_value = stored_value._replace(if_true=guards.make_allowlist_facts(first_argument))
            fallback = call.get_argument("1 default") if call.get_arguments("1 default") else NONE
            if call.keywords.get("type", UNTAINTED).dotted_name in TRAITS_BY_TYPE:
                stored_value = add_traits(stored_value, TRAITS_BY_TYPE[call.keywords["type"].dotted_name])
            return join_values(stored_value, fallback)
        case "getvalue" if subject.dotted_name == "io.StringIO()":
            return subject._replace(dotted_name="")
        case "items":
            values = (
                load_item(subject, UNTAINTED)
                if subject.fields is not None
                else extend_access_path(subject, "value")
            )
            return make_sequence([make_sequence([get_any_element(subject), values])])
        case "values" if not call.arguments:
            return make_sequence([load_item(subject, UNTAINTED)])
        case "format" if not subject.dotted_name.startswith("psycopg"):
            if subject.text == UNKNOWN_TEXT and any(value.instance_of for value in call.arguments):
                check_call_sink(call, h.TEMPLATE, subject)  # `{0.__init__.__globals__}` reads the module.
            return strings.apply_str_format(subject, call.positional, call.keywords)
        case "format_map" | "substitute" | "safe_substitute":
            return strings.concatenate_strings([subject, combine_values(call.arguments)])
        case "join" if len(call.positional) == 1 and call.dotted_name[:1] in "?.":
            parts = (
                first_argument.items
                if first_argument.items is not None
                else [get_any_element(first_argument)]
            )
            text = strings.concatenate_strings(
                [fragment for part in parts for fragment in (subject, part)][1:]
            )
            # A list may have grown in a loop, so its text is known only in part.
            return (
                text
                if first_argument.is_constant
                else text._replace(text=text.text + UNKNOWN_TEXT, constants=EMPTY_SET, is_constant=False)
            )
        case "replace" if len(call.positional) >= 2 and not call.dotted_name.startswith("os."):
            return _evaluate_replace(call, subject, first_argument, call.get_argument("1"))
        case "translate":
            return add_traits(
                extend_access_path(subject, "translate()"), _get_translation_traits(first_argument)
            )
        case "split" | "rsplit" | "partition" | "rpartition" if not call.dotted_name.startswith("os.path."):
            return _evaluate_split(call, first_argument if call.dotted_name == "shlex.split" else subject)
        case "lstrip" | "strip" if call.positional:
            leading = {
                {"/": h.RELATIVE, "-": h.NO_LEADING_DASH}.get(character, "")
                for character in first_argument.text
            }
            return add_traits(combine_values([subject]), frozenset(leading - {""}))
        case "encode" if first_argument.text in ("unicode_escape", "unicode-escape"):
            return add_traits(combine_values([subject]), frozenset("\r\n"))
        case "startswith" | "endswith" if "hmac" in subject.tags and first_argument.taints:
            signature_verification.report_truncated_mac_comparison(call.frame, call.node)
        case "startswith" if subject.taints:
            return affix_guards.evaluate_startswith(call.frame, call.node, subject, first_argument)
        case "endswith" if subject.taints:
            return affix_guards.evaluate_endswith(call.frame, call.node, subject, first_argument)
        case "issubset" if guards.is_trusted_reference(first_argument, subject):
            return guards.make_condition(subject, guards.make_allowlist_facts(subject))
        case "issuperset" if guards.is_trusted_reference(subject, first_argument):
            return guards.make_condition(first_argument, guards.make_allowlist_facts(first_argument))
        case name if name in CHARACTER_TESTS:
            return guards.make_condition(subject, _make_character_test_facts(subject, CHARACTER_TESTS[name]))
    return None


def _make_character_test_facts(subject: AbstractValue, traits: h.Traits) -> Facts:
    """Return facts about subject, and about `name` in a test such as `name.replace("_", "").isalnum()`."""
    facts = set(make_facts(subject, traits))
    for fact in list(facts):
        access_path, removed = list(fact.access_path), ""
        while access_path and access_path[-1].startswith("without "):
            removed += access_path.pop().removeprefix("without ").removesuffix("()")
        facts.add(fact._replace(access_path=tuple(access_path), traits=traits - set(removed)))
    return frozenset(facts)


def _evaluate_replace(
    call: CallSite, subject: AbstractValue, old: AbstractValue, new: AbstractValue
) -> AbstractValue:
    if new.taints:
        before, _, after = subject.text.partition(old.text)
        prefix = subject._replace(text=before, constants=EMPTY_SET)
        return strings.concatenate_strings([prefix, new, AbstractValue(text=after)])
    # Removing `../` in one pass can create a new occurrence.
    removal_traits = (
        guards.get_absence_traits(text for text in old.string_constants if text != "../")
        if len(call.positional) == 2
        else set()
    )
    if new.text not in (old.text * 2, "\\" + old.text):
        removal_traits -= set(new.text)
    # Backslash escapes work in SQL, but not in XPath, HTML or shell single quotes.
    elif new.text[0] == "\\" and removal_traits & {"'", '"'}:
        removal_traits = {h.SQL.name}
    if new.text == "/" and any("/" in taint.traits for taint in subject.taints):
        subject = subject._replace(
            taints=frozenset(_reintroduce_character(taint, "/") for taint in subject.taints)
        )
    result = add_traits(
        extend_access_path(subject, f"without {''.join(old.string_constants)}()"), frozenset(removal_traits)
    )
    return result._replace(is_constant=subject.is_constant and new.is_constant)


def _reintroduce_character(taint: Taint, character: str) -> Taint:
    """Return taint under a new source, because facts about the old source may exclude character."""
    source = taint.source._replace(name=f"{taint.name} changed"[:200])
    return Taint(source, (), taint.traits - {character})


def _get_translation_traits(table: AbstractValue) -> h.Traits:
    keys = [key for key, _ in table.fields or ()]
    if UNKNOWN_KEY_VALUES in keys:
        return frozenset("\r\n")  # Assume that a computed table covers the control characters.
    return frozenset(chr(key) if isinstance(key, int) and 0 <= key < 128 else str(key) for key in keys)


def _evaluate_split(call: CallSite, subject: AbstractValue) -> AbstractValue:
    parts = extend_access_path(subject, "split()")
    if call.dotted_name != "shlex.split" and call.arguments:
        separator = call.get_argument("0 sep").text
        removes_separator = len(separator) == len(call.arguments) == 1 and "split" in call.method
        return add_traits(parts, frozenset({separator})) if removes_separator else parts
    parts = add_traits(parts, frozenset("\r\n"))
    if call.dotted_name == "shlex.split" and (shell := re.match(r"(\S*sh) (-c) ['\"]", subject.text)):
        return make_sequence([*map(make_literal, shell.groups()), combine_values([subject])])
    first_word, *_ = subject.text.split(maxsplit=1) or [UNKNOWN_TEXT]
    if subject.is_constant and UNKNOWN_TEXT not in subject.text:
        return make_sequence([make_literal(word) for word in subject.text.split()])
    return (
        parts
        if UNKNOWN_TEXT in first_word
        else make_sequence([make_literal(first_word), extend_access_path(parts, "*")])
    )
