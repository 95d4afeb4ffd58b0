"""Abstract loads and stores of variables, attributes and container elements."""

import ast
import builtins
from functools import lru_cache
from typing import Any

from unknow.code_analysis.domain.frames import ClassInfo, Frame, FunctionInfo, LazyImport
from unknow.code_analysis.domain.lattice import join_all, join_values
from unknow.code_analysis.domain.taint import (
    UNKNOWN,
    UNTAINTED,
    AbstractValue,
    LibraryObject,
    Taint,
    TaintSource,
    add_tags,
    add_traits,
    combine_values,
    extend_access_path,
    make_literal,
    make_record,
    make_sequence,
)
from unknow.code_analysis.modules import Module
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables import sources
from unknow.code_analysis.tables.sanitizers import LIBRARY_CONSTANTS
from unknow.code_analysis.tables.sinks import PROCESS_CALLS, SINKS

_MAX_DOTTED_NAME_LENGTH = 160
UNKNOWN_KEY_VALUES = ...
"""The field that summarizes the values stored under statically unknown keys."""
UNKNOWN_KEYS = NotImplemented
"""The field that summarizes the statically unknown keys themselves."""
REQUEST_SOURCE = TaintSource("Request data", "request", "declared")
ARCHIVE_MEMBER_SOURCE = TaintSource("A name in an archive", "member", "assumed")
_DOWNLOAD_FILENAME_SOURCE = TaintSource("The file name that a server offers", "", "stored")


def make_tainted(source: TaintSource, dotted_name: str = "", traits: h.Traits = frozenset()) -> AbstractValue:
    """Return a value tainted by source, with the given traits."""
    return AbstractValue(dotted_name, frozenset({Taint(source, (), traits)}))


@lru_cache(maxsize=4096)
def resolve_library_name(dotted_name: str) -> AbstractValue:
    """Return the abstract value of the library object called dotted_name."""
    dotted_name = (
        dotted_name.removeprefix("builtins.").removeprefix("__builtins__.").replace("Cryptodome.", "Crypto.")
    )
    if dotted_name in ("anyio.Path", "trio.Path"):
        dotted_name = "pathlib.Path"
    if dotted_name in LIBRARY_CONSTANTS:
        return make_literal(LIBRARY_CONSTANTS[dotted_name])
    if dotted_name in sources.REQUEST_OBJECTS:
        return make_tainted(REQUEST_SOURCE, "?request")
    if dotted_name == "os.environ":
        return AbstractValue(dotted_name, tags=frozenset({"environment"}))
    if len(dotted_name) > _MAX_DOTTED_NAME_LENGTH:
        half_length = _MAX_DOTTED_NAME_LENGTH // 2
        dotted_name = f"{dotted_name[:half_length]}.{dotted_name[-half_length + 1 :]}"
    return AbstractValue(dotted_name)


def lookup_in_scope(scope: Frame, name: str) -> AbstractValue | None:
    """Return the value of name in scope alone, including its star imports, or None if it is unbound."""
    if (value := scope.state.variables.get(name)) is not None:
        is_import = value.targets and isinstance(value.targets[0], LazyImport)
        return scope.analysis.resolve_import(value.targets[0]) if is_import else value
    for module_prefix in scope.star_imports:
        value = scope.analysis.resolve_import(LazyImport(module_prefix + name, scope.module))
        is_library = value.dotted_name in (module_prefix + name, f"?{name}")
        if (
            (value.dotted_name in SINKS or value.dotted_name in PROCESS_CALLS)
            if is_library
            else value is not UNKNOWN
        ):
            return value
    return None


def lookup_variable(frame: Frame, name: str) -> AbstractValue:
    """Return the value of name from frame, its enclosing scopes or the builtins."""
    scope: Frame | None = frame
    while scope is not None:
        if (value := lookup_in_scope(scope, name)) is not None:
            return value if scope is frame else scope.refine_value(value)
        scope = scope.enclosing_frame
    return (
        resolve_library_name(name)
        if hasattr(builtins, name)
        else add_tags(resolve_library_name(name), "unknown")
    )


def bind_variable(frame: Frame, name: str, value: AbstractValue, *, in_place: bool = False) -> None:
    """Bind name to value in frame.

    A variable of an enclosing scope gets a weak update, because any function may read it at any time.
    """
    if name in frame.nonlocal_names or (in_place and name not in frame.state.variables):
        scope = frame.enclosing_frame
        while scope is not None and name not in scope.state.variables:
            scope = scope.enclosing_frame
        if scope is not None and not (old_value := scope.state.variables[name]).targets:
            refined = frame.refine_value(value)
            declared_taints = frozenset(t for t in refined.taints if t.source.kind == "declared")
            tags = frozenset(tag for tag in refined.tags if " " not in tag)
            scope.state.variables[name] = join_values(
                old_value,
                AbstractValue(refined.dotted_name, declared_taints, tags, instance_of=refined.instance_of),
            )
    (frame.mutated_names.add if in_place else frame.mutated_names.discard)(name)
    frame.state.variables[name] = value


def load_attribute(frame: Frame, base: AbstractValue, name: str, base_name: str = "") -> AbstractValue:
    """Return the value of `base.name`. base_name is the source identifier of a base of unknown type."""
    for target in base.targets:
        if isinstance(target, Module):
            return frame.analysis.get_module_member(target, name)
        if isinstance(target, ClassInfo) and (member := target.get_member(name)) is not None:
            return member._replace(receiver=base)
    if base.targets and not base.taints and not base.tags:
        choices = [
            resolve_library_name(f"{target.dotted_name}.{name}")
            for target in base.targets
            if isinstance(target, LibraryObject)
        ]
        if len(choices) > 1:
            return join_all(choices)._replace(receiver=base)
    if name == "value" and base.is_constant:  # The value of an enum member.
        return base
    if base.instance_of is not None:
        if (field_value := base.get_field(name)) is not None:
            return (
                field_value
                if field_value.dotted_name or field_value.instance_of
                else field_value._replace(dotted_name=f"?{name}")
            )
        if (member := base.instance_of.get_member(name, skip=base.dotted_name == "super()")) is not None:
            return _bind_member_to_instance(frame, member, base)
        bases = base.instance_of.get_library_bases()
        if name in sources.HANDLER_REQUEST_FIELDS and any(b.endswith(("Handler", "View")) for b in bases):
            return extend_access_path(make_tainted(REQUEST_SOURCE), name, f"?{name}")._replace(
                receiver=make_tainted(REQUEST_SOURCE)
            )
        wildcard_value = base.get_field(UNKNOWN_KEY_VALUES) or UNKNOWN
        return extend_access_path(
            wildcard_value, name, f"{bases[0]}().{name}" if bases else f"?self.{name}"
        )._replace(receiver=base)
    if base.dotted_name == "?request" and name in sources.TRUSTED_REQUEST_FIELDS:
        return AbstractValue(f"?request.{name}")
    library_value = resolve_library_name(f"{base.dotted_name or '?' + base_name}.{name}")
    if library_value.is_constant or library_value.taints or library_value.tags:
        return library_value
    if name in ("name", "filename") and base.dotted_name.startswith(("tarfile.", "zipfile.")):
        return combine_values([base])  # An archive member is represented by its name.
    attribute_value = extend_access_path(base, name, library_value.dotted_name)._replace(receiver=base)
    if base.dotted_name.startswith("pathlib.") and name in ("name", "stem", "suffix"):
        return add_traits(attribute_value, frozenset("/"))._replace(dotted_name="")
    return attribute_value


def _bind_member_to_instance(frame: Frame, member: AbstractValue, instance: AbstractValue) -> AbstractValue:
    for target in member.targets:
        if isinstance(target, FunctionInfo) and target.decorators & {"property", "cached_property"}:
            return frame.analysis.analyze_call(frame, target, [instance], {}).result
    return member._replace(receiver=instance) if member.targets else member


def get_any_element(container: AbstractValue) -> AbstractValue:
    """Return a value that summarizes all elements of container, or all keys of a dict."""
    if container.items is not None:
        return join_all(container.items)
    if container.fields is not None and container.instance_of is None:
        return join_all(
            [
                v if key is UNKNOWN_KEYS else make_literal(key)
                for key, v in container.fields
                if key is not UNKNOWN_KEY_VALUES
            ]
        )
    if container.is_constant and len(texts := container.string_constants) == 1:
        return AbstractValue(constants=frozenset(texts[0]), is_constant=True)
    return extend_access_path(container, "*", container.dotted_name and f"{container.dotted_name}.*")


def load_item(container: AbstractValue, key: AbstractValue) -> AbstractValue:
    """Return the value of `container[key]`."""
    index = key.constant
    if container.items is not None:
        is_in_range = isinstance(index, int) and -len(container.items) <= index < len(container.items)
        return container.items[index] if is_in_range else get_any_element(container)
    if container.fields is not None and container.instance_of is None:
        if index is None:
            return join_all([value for name, value in container.fields if name is not UNKNOWN_KEYS])
        wildcard_value = container.get_field(UNKNOWN_KEY_VALUES)
        return container.get_field(index) or (
            extend_access_path(wildcard_value, str(index)) if wildcard_value else UNTAINTED
        )
    if container.dotted_name == "os.environ":
        if sources.CGI_VARIABLES.fullmatch(str(index)):
            return extend_access_path(make_tainted(REQUEST_SOURCE), str(index))
        return AbstractValue(tags=frozenset({f"variable:{index}"}))
    if str(index).lower() == "content-disposition" and container.taints:
        return make_tainted(_DOWNLOAD_FILENAME_SOURCE, traits=h.STORED_DATA_TRAITS - {h.PATH.name})
    return extend_access_path(
        container,
        "*" if index is None else str(index),
        container.dotted_name and f"{container.dotted_name}.*",
    )


def make_unknown_mapping(data: AbstractValue) -> AbstractValue:
    """Return a dict whose keys and values are unknown parts of data."""
    return make_record(
        {UNKNOWN_KEYS: extend_access_path(data, "key"), UNKNOWN_KEY_VALUES: extend_access_path(data, "value")}
    )


def get_dict_entries(value: AbstractValue) -> dict[Any, AbstractValue]:
    """Return the fields of value, treating a value without fields as a dict with unknown keys."""
    return dict((value if value.fields is not None else make_unknown_mapping(value)).fields or ())


def apply_weak_update(
    fields: dict[Any, AbstractValue], new_fields: dict[Any, AbstractValue]
) -> dict[Any, AbstractValue]:
    """Join each field with the tainted entries of new_fields whose unknown keys could overwrite it."""
    wildcard_value = new_fields.get(UNKNOWN_KEY_VALUES, UNTAINTED)
    return (
        {key: join_values(value, wildcard_value) for key, value in fields.items()}
        if wildcard_value.taints
        else fields
    )


def update_fields(
    fields: dict[Any, AbstractValue], new_fields: dict[Any, AbstractValue]
) -> dict[Any, AbstractValue]:
    """Return the abstract result of `fields | new_fields`."""
    return apply_weak_update(fields, new_fields) | new_fields


def store_item(container: AbstractValue, key: AbstractValue, value: AbstractValue) -> AbstractValue:
    """Return container after `container[key] = value`."""
    if container.fields is None and (container.dotted_name or container.taints):
        return _add_taints_and_tags(container, combine_values((key, value)))
    fields = dict(container.fields or ())
    if key.constant is not None:
        return make_record({**fields, key.constant: value}, container)
    for summary_key, new_value in ((UNKNOWN_KEYS, key), (UNKNOWN_KEY_VALUES, value)):
        fields[summary_key] = join_values(fields.get(summary_key, new_value), new_value)
    return make_record(fields, container)


def _add_taints_and_tags(container: AbstractValue, value: AbstractValue) -> AbstractValue:
    combined = combine_values((container, value))
    return container._replace(taints=combined.taints, tags=combined.tags, is_constant=False)


def append_items(container: AbstractValue, values: list[AbstractValue]) -> AbstractValue:
    """Return container with values appended."""
    if container.items is None:
        return _add_taints_and_tags(container, combine_values(values))
    return make_sequence([*container.items, *values], container.dotted_name)


def unpack_items(value: AbstractValue) -> list[AbstractValue]:
    """Return the items of value, or a first item and a summary of the rest if its length is unknown."""
    return (
        list(value.items)
        if value.items is not None
        else [extend_access_path(value, "0"), extend_access_path(value, "*")]
    )


def get_identifier(node: ast.AST) -> str:
    """Return the identifier of a Name or Attribute node, or "" for any other node."""
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))
