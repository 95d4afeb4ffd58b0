"""Transfer functions for Python's built-in functions."""

import ast

from unknow.code_analysis.domain.frames import CallSite
from unknow.code_analysis.domain.lattice import join_all
from unknow.code_analysis.domain.memory_model import get_any_element, get_identifier
from unknow.code_analysis.domain.taint import (
    EMPTY_SET,
    UNTAINTED,
    AbstractValue,
    add_traits,
    combine_values,
    extend_access_path,
    make_facts,
    make_record,
    make_sequence,
)
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.sanitizers import CHARACTER_TESTS, TRAITS_BY_TYPE
from unknow.code_analysis.transfer import guards


def evaluate_builtin_call(call: CallSite) -> AbstractValue | None:
    """Return the result of call, or None if no built-in transfer function determines it."""
    first_argument = call.get_argument("0")
    match call.dotted_name:
        case "isinstance":
            return _evaluate_isinstance(call, first_argument, call.get_argument("1"))
        case "all":
            return guards.make_condition(
                first_argument, guards.lift_element_facts(get_any_element(first_argument).if_true)
            )
        case "any":
            test = get_any_element(first_argument)
            if_true = frozenset(fact for fact in test.if_true or () if "*" not in fact.access_path)
            return guards.make_condition(first_argument, if_true, guards.lift_element_facts(test.if_false))
        case "bool":
            return guards.negate_condition(guards.negate_condition(first_argument))
        case "min" | "max" if len(call.positional) > 1:
            is_bounded = any(
                guards.is_trusted_reference(value, combine_values(call.positional))
                or not value.get_unsanitized_taints(h.SIZE)
                for value in call.positional
            )
            trait = h.SIZE.name if call.dotted_name == "min" else h.HAS_MINIMUM
            return add_traits(combine_values(call.positional), frozenset({trait} if is_bounded else ()))
        case "dict" | "frozendict" if not call.positional or first_argument.fields is not None:
            return make_record({**dict(first_argument.fields or ()), **call.keywords})
        case "list" | "set" | "tuple" | "frozenset" | "sorted" if (
            not call.positional or first_argument.items is not None
        ):
            return first_argument if call.positional else make_sequence([])
        case "set" | "frozenset" if first_argument.is_constant and first_argument.string_constants:
            return make_sequence([get_any_element(first_argument)])
        case "enumerate":
            return make_sequence([make_sequence([UNTAINTED, get_any_element(first_argument)])])
        case "zip":
            return make_sequence([make_sequence([get_any_element(value) for value in call.positional])])
        case "next":
            return join_all([get_any_element(first_argument), *call.positional[1:]])
        case "filter" if (name := first_argument.dotted_name.removeprefix("str.")) in CHARACTER_TESTS:
            return add_traits(extend_access_path(call.get_argument("1"), "filter()"), CHARACTER_TESTS[name])
        case "str.maketrans":
            keys = "".join(value.text for value in call.get_arguments("0 2"))
            return (
                first_argument
                if first_argument.fields is not None
                else make_record(dict.fromkeys(keys, UNTAINTED))
            )
        case "unicodedata.category":  # Assume that the category is used to reject control characters.
            call.frame.assume_facts(make_facts(first_argument, "\r\n"))
        case "math.isfinite":
            return guards.make_condition(first_argument, make_facts(first_argument, {h.NO_NAN}))
        case "math.isnan":
            return guards.make_condition(first_argument, EMPTY_SET, make_facts(first_argument, {h.NO_NAN}))
        case "dataclasses.field" | "pydantic.Field" if call.get_argument("0 default").constant not in (
            None,
            ...,
        ):
            return call.get_argument("0 default")
        case "typing.cast":
            return call.get_argument("1")
    return None


def _evaluate_isinstance(call: CallSite, subject: AbstractValue, types: AbstractValue) -> AbstractValue:
    type_names = [type_value.dotted_name for type_value in types.items or ()] or types.dotted_name.split("|")
    if any(type_name.startswith("ast.") for type_name in type_names):
        if {"ast.Call", "ast.Attribute"} <= set(type_names) or _checks_only_root_node(
            call, subject, type_names
        ):
            return guards.make_condition(subject)
        tree_taints = (
            t._replace(
                access_path=t.access_path[: t.access_path.index("*") + 1] if "*" in t.access_path else ()
            )
            for t in subject.taints
        )
        return guards.make_condition(
            subject, make_facts(AbstractValue(taints=frozenset(tree_taints)), {h.CODE.name})
        )
    traits = frozenset.intersection(*(TRAITS_BY_TYPE.get(type_name, EMPTY_SET) for type_name in type_names))
    return guards.make_condition(
        subject, make_facts(subject, traits), make_facts(subject, {h.SCALAR} if "dict" in type_names else ())
    )


def _checks_only_root_node(call: CallSite, subject: AbstractValue, type_names: list[str]) -> bool:
    """Return whether only the root of a syntax tree is type-checked, with no traversal of its children."""
    function = call.frame.function
    if (
        function is None
        or type_names == ["ast.Constant"]
        or any(t.access_path != ("body",) for t in subject.taints)
    ):
        return False
    return all(
        get_identifier(node) not in (function.name, "walk", "visit") for node in ast.walk(function.node)
    )
