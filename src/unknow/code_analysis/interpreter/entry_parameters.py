"""Build the tainted arguments of an entry point, refined by its type annotations and constraints."""

import ast
import re

from unknow.code_analysis.domain.frames import ClassInfo, EntryPoint, Frame, FunctionInfo
from unknow.code_analysis.domain.memory_model import (
    REQUEST_SOURCE,
    UNKNOWN_KEY_VALUES,
    get_identifier,
    make_tainted,
    make_unknown_mapping,
)
from unknow.code_analysis.domain.provenance import tag_if_reused_random
from unknow.code_analysis.domain.taint import (
    UNKNOWN,
    AbstractValue,
    TaintSource,
    add_traits,
    extend_access_path,
    make_record,
)
from unknow.code_analysis.interpreter.definitions import get_union_members
from unknow.code_analysis.interpreter.expressions import evaluate_expression
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables import sources
from unknow.code_analysis.tables.name_patterns import split_identifier_words
from unknow.code_analysis.tables.sanitizers import TRAITS_BY_TYPE
from unknow.code_analysis.transfer.regex_calls import get_match_traits

_COLLECTION_TYPES = {"list", "List", "Sequence", "set", "Set", "Iterable"}
_MAPPING_TYPES = {"dict", "Dict", "frozendict", "Mapping"}
_SETTING_TRAITS = frozenset(
    {h.IS_SETTING, *(x.name for x in (h.PATH, h.URL_PATH, h.SIZE, h.LOG, h.NOSQL, h.HOST))}
)
_TRAIT_BY_CONSTRAINT = {
    "le": h.SIZE.name,
    "lt": h.SIZE.name,
    "max_length": h.SIZE.name,
    "ge": h.HAS_MINIMUM,
    "gt": h.HAS_MINIMUM,
}
_MAX_MODEL_DEPTH = 2


def get_default_expressions(function: FunctionInfo) -> dict[str, ast.expr]:
    """Return the default expression of each parameter of function that has one."""
    arguments = function.node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [
        *zip(reversed(positional), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default is not None}


def evaluate_default(function: FunctionInfo, default: ast.expr | None) -> AbstractValue:
    """Return the value of a parameter default, which Python evaluates once for all calls."""
    return tag_if_reused_random(evaluate_expression(function.defining_frame, default), "evaluated-once")


def build_tainted_arguments(entry: EntryPoint) -> dict[str, AbstractValue]:
    """Return a tainted value for each parameter of entry, except `self` or `cls`."""
    function, arguments = entry.function, entry.function.node.args
    parameters = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
    parameters += filter(None, (arguments.vararg, arguments.kwarg))
    defaults = get_default_expressions(function)
    has_implicit_receiver = function.owner is not None and "staticmethod" not in function.decorators
    return {
        p.arg: _build_tainted_argument(entry, p, defaults.get(p.arg))
        for p in parameters[has_implicit_receiver:]
    }


def _build_tainted_argument(entry: EntryPoint, parameter: ast.arg, default: ast.expr | None) -> AbstractValue:
    name, defining_frame = parameter.arg, entry.function.defining_frame
    members = get_union_members(parameter.annotation)
    types = {get_identifier(getattr(m, "value", m) if isinstance(m, ast.Subscript) else m) for m in members}
    calls = [
        n
        for part in (parameter.annotation, default)
        if part
        for n in ast.walk(part)
        if isinstance(n, ast.Call)
    ]
    if types & sources.INJECTED_TYPES or any(get_identifier(call.func) == "Depends" for call in calls):
        return UNKNOWN._replace(dotted_name=f"?{name}")
    if types & {"Request", "HttpRequest"} or (name in sources.REQUEST_PARAMETERS and not types):
        return make_tainted(REQUEST_SOURCE, "?request")
    label = f"Parameter `{name}` of `{entry.function.name}`"
    value = make_tainted(
        TaintSource(label, name, "assumed" if entry.kind == "plain" else "declared"), f"?{name}"
    )
    if entry.kind == "plain" and sources.SETTING_NAME_PATTERN.search(split_identifier_words(name)):
        value = add_traits(value, _SETTING_TRAITS)
    if converter := re.search(rf"<(?:(\w+)[^:<>]*:)?{name}>|\{{{name}(?::(\w+))?\}}", entry.route):
        converter_type = converter[1] or converter[2]
        traits = {
            "int": h.NUMBER_TRAITS,
            "float": h.NUMBER_TRAITS,
            "uuid": h.SANITIZED_TRAITS,
            "any": h.SANITIZED_TRAITS,
            "path": frozenset(),
        }
        value = add_traits(value, traits.get(converter_type, frozenset({"/", h.SCALAR})))
    value = _apply_type_constraints(defining_frame, value, parameter.annotation, default, 0)
    if types & _MAPPING_TYPES and not types & {"str", "Any"}:
        return make_unknown_mapping(value)
    if types & _COLLECTION_TYPES and not types & {"str", "Any"} and value.fields is None:
        return value._replace(dotted_name="list()")
    default_value = evaluate_default(entry.function, default)
    return value._replace(
        constants=default_value.constants - {None}, tags=default_value.tags & {"evaluated-once"}
    )


def _apply_type_constraints(
    frame: Frame, value: AbstractValue, annotation: ast.expr | None, default: ast.expr | None, depth: int
) -> AbstractValue:
    members = get_union_members(annotation)
    if members:
        value = add_traits(
            value, frozenset.intersection(*(_get_annotation_traits(frame, member) for member in members))
        )
    for part in filter(None, (annotation, default)):
        for keyword in (node for node in ast.walk(part) if isinstance(node, ast.keyword)):
            if keyword.arg in _TRAIT_BY_CONSTRAINT:
                value = add_traits(value, frozenset({_TRAIT_BY_CONSTRAINT[keyword.arg]}))
            elif keyword.arg in ("pattern", "regex"):
                value = add_traits(
                    value, get_match_traits(evaluate_expression(frame, keyword.value).text, "search")
                )
    for model in (*_resolve_annotation_classes(frame, member) for member in members):
        if depth < _MAX_MODEL_DEPTH and not _is_enum(model):
            return build_model_instance(model, value, depth)
    return value


def _resolve_annotation_classes(frame: Frame, annotation: ast.expr) -> list[ClassInfo]:
    targets = (
        evaluate_expression(frame, annotation).targets
        if isinstance(annotation, ast.Name | ast.Attribute)
        else ()
    )
    return [target for target in targets if isinstance(target, ClassInfo)]


def _is_enum(class_info: ClassInfo) -> bool:
    return any(base.startswith("enum.") for base in class_info.get_library_bases())


def _get_annotation_traits(frame: Frame, annotation: ast.expr) -> h.Traits:
    if isinstance(annotation, ast.Subscript):
        if get_identifier(annotation.value) in _COLLECTION_TYPES:
            return _get_annotation_traits(frame, annotation.slice) - {h.SIZE.name}
        literal_values = [getattr(node, "value", None) for node in getattr(annotation.slice, "elts", ())]
        lower_bounds = sorted(n for n in literal_values if type(n) is int and n.bit_length() < 64)[:1]
        return TRAITS_BY_TYPE.get(get_identifier(annotation.value), frozenset()) | {
            f"{h.AT_LEAST}{n}" for n in lower_bounds
        }
    if isinstance(annotation, ast.Constant):
        return TRAITS_BY_TYPE.get(str(annotation.value), frozenset())
    if any(map(_is_enum, _resolve_annotation_classes(frame, annotation))):
        return h.SANITIZED_TRAITS
    type_node = annotation.func if isinstance(annotation, ast.Call) else annotation
    if isinstance(type_node, ast.Name) and evaluate_expression(frame, type_node).dotted_name.startswith(
        "typing.Literal."
    ):
        return h.SANITIZED_TRAITS
    return TRAITS_BY_TYPE.get(get_identifier(type_node), frozenset())


def build_model_instance(model: ClassInfo, value: AbstractValue, depth: int = 0) -> AbstractValue:
    """Return a Pydantic model or dataclass built from value, with its constraints and validators applied."""
    fields = {}
    for class_info in reversed(model.class_hierarchy):
        assert class_info.defining_frame is not None
        for name, declaration in class_info.annotations.items():
            field_value = extend_access_path(value, name, f"?{name}")
            fields[name] = _apply_type_constraints(
                class_info.defining_frame, field_value, declaration.annotation, declaration.value, depth + 1
            )
        for function in (*member.targets for member in class_info.members.values()):
            if isinstance(function, FunctionInfo) and function.decorators & {"field_validator", "validator"}:
                for name in _get_validated_field_names(function) & fields.keys():
                    summary = class_info.defining_frame.analysis.analyze_call(
                        class_info.defining_frame,
                        function,
                        [AbstractValue(targets=(class_info,)), fields[name]],
                        {},
                    )
                    fields[name] = summary.result
    if not fields or "typing.TypedDict" in model.get_library_bases():
        return make_record({**fields, UNKNOWN_KEY_VALUES: value})
    return make_record({**fields, UNKNOWN_KEY_VALUES: value}, AbstractValue(instance_of=model))


def _get_validated_field_names(function: FunctionInfo) -> set[str]:
    decorators = getattr(function.node, "decorator_list", ())
    return {
        str(n.value) for decorator in decorators for n in ast.walk(decorator) if isinstance(n, ast.Constant)
    }
