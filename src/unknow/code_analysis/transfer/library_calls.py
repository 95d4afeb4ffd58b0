"""Transfer functions for calls into code outside the analyzed project."""

import posixpath

from unknow.code_analysis.domain import strings
from unknow.code_analysis.domain.frames import CallSite
from unknow.code_analysis.domain.memory_model import (
    ARCHIVE_MEMBER_SOURCE,
    load_attribute,
    load_item,
    make_tainted,
    resolve_library_name,
)
from unknow.code_analysis.domain.provenance import tag_call_result
from unknow.code_analysis.domain.taint import (
    EMPTY_SET,
    AbstractValue,
    Taint,
    TaintSource,
    add_tags,
    add_traits,
    combine_values,
    extend_access_path,
    make_facts,
    make_literal,
    make_sequence,
)
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables import sanitizers, sources
from unknow.code_analysis.transfer import guards, method_calls
from unknow.code_analysis.transfer.builtin_calls import evaluate_builtin_call
from unknow.code_analysis.transfer.regex_calls import evaluate_regex_call

_TRAITS_PRESERVED_BY_DECODING = frozenset({*(hazard.name for hazard in h.HAZARDS), h.HAS_MINIMUM})
"""Decoding can reintroduce an excluded character, but does not undo an allowlist check."""
_AUTHENTICATED_DATA_TRAITS = frozenset({h.DESERIALIZATION.name, h.DECOMPRESSION.name})
_UNKNOWN_CLIENT_RESULT_TRAITS = frozenset({h.LOG.name, h.SIZE.name})
"""A client of unknown class rarely returns its input text or number verbatim."""


def make_stored_data(source_description: str, dotted_name: str, tag_source: AbstractValue) -> AbstractValue:
    """Return a value read from outside the program, with the tags of tag_source."""
    source = TaintSource(f"Data from {source_description}", "", "stored")
    return make_tainted(source, dotted_name, h.STORED_DATA_TRAITS)._replace(
        tags=tag_source.tags - {"unknown"}
    )


def evaluate_library_call(call: CallSite) -> AbstractValue:
    """Return the result of call from the first transfer function that applies."""
    result = evaluate_regex_call(call) or _evaluate_modeled_call(call) or evaluate_builtin_call(call)
    if result is None and call.callee.receiver is not None and call.dotted_name not in sources.READ_CALLS:
        result = method_calls.evaluate_method_call(call)
    return result or _evaluate_table_driven_call(call)


def _evaluate_modeled_call(call: CallSite) -> AbstractValue | None:
    first_argument, subject = call.get_argument("0"), call.receiver
    match call.dotted_name:
        case "os.getenv" | "os.environ.get" if first_argument.text in ("TMPDIR", "TEMP", "TMP"):
            return AbstractValue(text="/tmp")
        case "os.getenv" | "os.environ.get":
            return load_item(resolve_library_name("os.environ"), first_argument)._replace(
                constants=call.get_argument("1 default").constants - {None}
            )
        case "os.path.join" | "posixpath.join":
            return strings.join_path(call.positional)
        case "os.path.isabs":
            return guards.make_condition(first_argument, EMPTY_SET, make_facts(first_argument, {h.RELATIVE}))
        case "os.path.split":
            return make_sequence(
                [
                    extend_access_path(first_argument, "dirname()"),
                    add_traits(extend_access_path(first_argument, "basename()"), frozenset("/")),
                ]
            )
        case "urllib.parse.urljoin":
            tail = call.get_argument("1")
            starts_fixed = strings.url_prefix_fixes_host(tail.text.partition("\0")[0])
            return combine_values([first_argument, tail])._replace(
                text=first_argument.text + ("/" if starts_fixed else "") + tail.text
            )
        case "__import__" | "importlib.import_module" if isinstance(first_argument.constant, str):
            return resolve_library_name(first_argument.constant)
        case "getattr" if isinstance(name := call.get_argument("1").constant, str):
            return load_attribute(call.frame, first_argument, name)
        case "getattr":
            return (
                combine_values([call.get_argument("1")], "?chosen")
                if call.get_argument("1").taints
                else combine_values([first_argument])
            )
        case "super" if call.frame.function and call.frame.function.owner:
            instance = call.frame.state.variables.get("self", first_argument)
            return instance._replace(dotted_name="super()", instance_of=call.frame.function.owner)
        case "urllib.request.Request" | "requests.Request":
            return call.get_argument("1 url" if call.dotted_name == "requests.Request" else "0 url")._replace(
                tags=combine_values(call.arguments).tags
            )
        case "string.Template" | "textwrap.dedent" | "inspect.cleandoc":
            return first_argument
    match call.method:
        case "compare_digest":
            signed_taints = (*value.taints for value in call.positional if "hmac" in value.tags)
            return guards.make_condition(
                first_argument,
                frozenset(Taint(t.source, (), _AUTHENTICATED_DATA_TRAITS) for t in signed_taints),
            )._replace(dotted_name=f"{call.dotted_name}()")
        case "joinpath":
            return strings.join_path([subject, *call.positional])._replace(dotted_name="pathlib.Path()")
        case "with_suffix" | "with_name" | "with_stem":
            name = add_traits(combine_values([first_argument]), frozenset("/"))
            return combine_values([subject, name], "pathlib.Path()")._replace(text=subject.text)
        case "to_html" if call.get_argument("escape").constant is False:
            return add_traits(combine_values([subject]), frozenset({h.IN_HTML}))
        case "is_absolute":
            return guards.make_condition(subject, EMPTY_SET, make_facts(subject, {h.RELATIVE}))
        case "is_relative_to" if guards.is_trusted_reference(first_argument, subject):
            return guards.make_condition(subject, guards.make_path_containment_facts(subject))
        case "relative_to" if guards.is_trusted_reference(first_argument, subject):
            call.frame.assume_facts(guards.make_path_containment_facts(subject))
            return call.frame.refine_value(subject)
        case "visit" if "ast." in first_argument.dotted_name:
            call.frame.assume_facts(
                make_facts(first_argument, {h.CODE.name})
            )  # Assume that a visitor rejects disallowed nodes.
        case "render" if "escapes" in subject.tags:
            context_items = [*call.keywords.items(), *(call.get_argument("0").fields or ())]
            unescaped_values = [value for name, value in context_items if f"unescaped:{name}" in subject.tags]
            escaped = add_traits(combine_values(call.arguments), frozenset({h.HTML.name}))
            return combine_values(
                [escaped, add_traits(combine_values(unescaped_values), frozenset({h.IN_HTML}))]
            )
        case "render" if subject.dotted_name.startswith(("jinja2.", "mako.")):
            return add_traits(
                combine_values(call.arguments), frozenset({h.IN_HTML} if "markup" in subject.tags else ())
            )
    return None


def _evaluate_table_driven_call(call: CallSite) -> AbstractValue:
    dotted_name, first_argument = call.dotted_name, call.get_argument("0")
    inputs = [call.receiver, *call.arguments]
    result = resolve_library_name(f"{dotted_name}()")
    if result.is_constant or result.taints:
        return result
    combined = combine_values(inputs, result.dotted_name)
    if source_description := sources.READ_CALLS.get(dotted_name):
        path = call.receiver if dotted_name.startswith("pathlib.") else first_argument
        return make_stored_data(source_description, combined.dotted_name, combined)._replace(
            text=path.text if call.method == "open" else combined.text
        )
    if dotted_name in sources.ARCHIVE_OPENERS:
        return add_tags(
            make_tainted(ARCHIVE_MEMBER_SOURCE, combined.dotted_name, h.STORED_DATA_TRAITS - {h.PATH.name}),
            *combined.tags,
        )
    if dotted_name == "django.template.Context":
        return first_argument
    if dotted_name in sanitizers.VALUE_PRESERVING_CALLS:
        result = _evaluate_value_preserving_call(call, combined)
    elif dotted_name in sanitizers.DECODERS:
        decoded_taints = (
            Taint(
                t.source._replace(name=f"{t.name} decoded"[:200]),
                (),
                t.traits & _TRAITS_PRESERVED_BY_DECODING,
            )
            for t in combined.taints
        )
        result = AbstractValue(
            combined.dotted_name,
            frozenset(decoded_taints),
            combined.tags | ({"decoded"} if dotted_name != "json.loads" else set()),
        )
    else:
        result = extend_access_path(
            combined,
            "url()" if dotted_name in sanitizers.URL_PARSERS else f"{call.method}()",
            combined.dotted_name,
        )
    if dotted_name.startswith("?") and not call.receiver.taints:
        result = add_traits(result, _UNKNOWN_CLIENT_RESULT_TRAITS)
    for traits in sanitizers.SANITIZERS.get_all(dotted_name):
        if call.method == "escape" and call.get_argument("1 quote").constant is False:
            traits = frozenset("<>")  # noqa: PLW2901
        elif (
            call.method == "quote"
            and call.get_arguments("1 safe")
            and "/" not in call.get_argument("1 safe").text
        ):
            traits |= {"/"}
        result = add_traits(result, traits)
        if dotted_name in sanitizers.VALIDATING_CONSTRUCTORS:
            call.frame.assume_facts(make_facts(first_argument, traits))
    if traits_if_true := sanitizers.VALIDATION_PREDICATES.get(dotted_name):
        return guards.make_condition(first_argument, make_facts(first_argument, traits_if_true))
    if dotted_name in sources.PURE_CALLS:
        owner = call.receiver
        is_module = (
            owner.dotted_name[:1] not in ("", "?") and "(" not in owner.dotted_name and not owner.taints
        )
        operands = call.arguments if is_module or call.callee.receiver is None else inputs
        result = result._replace(is_constant=all(value.is_constant for value in operands))
    return tag_call_result(call, result)


def _evaluate_value_preserving_call(call: CallSite, combined: AbstractValue) -> AbstractValue:
    # In `text.rstrip("/")` and `text.encode("utf-8")` the argument is an option, unlike in `jwt.decode`.
    has_option = call.method.endswith("strip") or (
        call.method.endswith("code") and call.get_argument("0").is_constant
    )
    is_method = call.callee.receiver is not None and (
        call.receiver.taints or has_option or not call.positional
    )
    subject = call.receiver if is_method else call.get_argument("1" if call.method == "normalize" else "0")
    if call.dotted_name.startswith("pathlib.") and call.method.endswith("Path"):
        return strings.join_path(call.positional)._replace(dotted_name="pathlib.Path()")
    result = combine_values([subject], combined.dotted_name)._replace(
        text=subject.text, constants=subject.constants
    )
    if call.dotted_name in sanitizers.PATH_NORMALIZERS:
        taints = (t._replace(traits=t.traits | {h.NORMALIZED_PATH}) for t in subject.taints)
        text = posixpath.normpath(subject.text) if subject.text.endswith("/") else subject.text
        dotted_name = "pathlib.Path()" if call.method == "resolve" else combined.dotted_name
        return AbstractValue(dotted_name, frozenset(taints), subject.tags, text=text)
    # For example, an environment variable with a default.
    if call.dotted_name == "int" and not subject.is_constant:
        parsed_integers = (
            int(text) for text in subject.string_constants if text.isdecimal() and len(text) < 20
        )
        return result._replace(constants=frozenset({*subject.int_constants, *parsed_integers}))
    if call.dotted_name == "float":
        return add_tags(result, "float")
    if call.dotted_name == "bytes" and subject.int_constants:
        is_short = subject.is_constant and 0 < subject.int_constants[0] <= 64
        return (
            make_literal(bytes(subject.int_constants[0]))
            if is_short
            else result._replace(constants=EMPTY_SET)
        )
    if call.method in ("keys", "copy", "deepcopy") or (call.dotted_name == "int" and subject.is_constant):
        return make_literal(_fold_int_call(call)) if call.dotted_name == "int" else subject
    return result


def _fold_int_call(call: CallSite) -> int | None:
    try:
        return int(call.get_argument("0").text, call.get_argument("1 base").constant or 10)
    except ValueError, TypeError:
        return next(iter(call.get_argument("0").int_constants), None)
