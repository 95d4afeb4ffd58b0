"""The user's own Python functions as tools."""

import asyncio
import builtins
import hashlib
import importlib.util
import inspect
import json
import sys
from annotationlib import Format, ForwardRef
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from unknow.agents.isolation.propagation import run_in_scope
from unknow.agents.isolation.scopes import MemoryIsolation
from unknow.agents.tools.base import Observation, Tool, create_invalid_call_observation
from unknow.agents.tools.sandboxed import UNTRUSTED_MARKER
from unknow.core.errors import UnknowError
from unknow.core.filesystem import is_file
from unknow.models.protocol import ToolSpec

_seeding_modules: dict[str, MemoryIsolation] = {}
"""Modules whose import wrote to a memory, each with the isolation that holds those writes."""


def create_python_tool(
    reference: str, base_directory: Path, isolation: MemoryIsolation | None = None
) -> Tool:
    """Create a tool from a user's function.

    Args:
        reference: FILE.py:FUNCTION.
        base_directory: The directory to which FILE is relative.
        isolation: Receives the function's memory writes. If None, a new one is created.

    Returns:
        The tool, named FUNCTION.

    Raises:
        UnknowError: The import fails, or the parameters have no JSON schema.
    """
    isolation = isolation or MemoryIsolation()
    tool = wrap_function_as_tool(import_isolated_function(reference, base_directory, isolation))
    return replace(tool, isolation=isolation).with_name(reference.rpartition(":")[2])


def import_isolated_function(
    reference: str, base_directory: Path, isolation: MemoryIsolation
) -> Callable[..., Any]:
    """Import a function so that its module's top-level code writes no live memory file.

    Args:
        reference: FILE.py:FUNCTION.
        base_directory: The directory to which FILE is relative.
        isolation: Receives the writes, which all its later calls see.

    Returns:
        The function.

    Raises:
        UnknowError: The import fails, or changes a live memory file.
    """
    # A cached module would not repeat its writes for this isolation.
    for name in [name for name, owner in _seeding_modules.items() if owner is not isolation]:
        del _seeding_modules[name]
        sys.modules.pop(name, None)
    earlier_modules = set(sys.modules)
    with isolation.open_scope(is_import=True) as scope:
        function = run_in_scope(scope, lambda: load_function(reference, base_directory))
    directory = (base_directory / Path(reference.rpartition(":")[0]).expanduser()).resolve().parent
    for name in sys.modules.keys() - earlier_modules if scope.has_written_base else ():
        file = Path(getattr(sys.modules[name], "__file__", None) or "/").resolve()
        if file.is_relative_to(directory) and "site-packages" not in file.relative_to(directory).parts:
            _seeding_modules[name] = isolation
    return function


def load_function(reference: str, base_directory: Path) -> Callable[..., Any]:
    """Import a function from a file, which executes the file.

    Args:
        reference: FILE.py:FUNCTION.
        base_directory: The directory to which FILE is relative.

    Returns:
        The function.

    Raises:
        UnknowError: `reference` is malformed, the import fails, or the function does not exist.
    """
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise UnknowError(f"{reference!r}: expected FILE.py:FUNCTION, as in tools.py:lookup.")
    path = base_directory / Path(file).expanduser()
    function: Callable[..., Any] | None = getattr(_import_file(path), name, None)
    if not callable(function):
        raise UnknowError(f"{path}: has no function named {name!r}.")
    return function


def wrap_function_as_tool(function: Callable[..., Any]) -> Tool:
    """Return a tool whose schema and description come from the signature and docstring of `function`."""
    name = getattr(function, "__name__", type(function).__name__)
    try:
        parameters = _resolve_parameters(function)
        arguments_model = _create_arguments_model(name, parameters)
        schema = arguments_model.model_json_schema(schema_generator=_SchemaWithoutTitles)
    except Exception as error:  # Annotations are the user's code, and can raise anything.
        cause = str(error).partition("\n")[0]
        raise UnknowError(
            f"Python tool {name!r}: its parameters cannot be described as JSON: {cause}"
        ) from None
    del schema["title"]
    named_parameters = [parameter for parameter in parameters if _is_named_parameter(parameter)]

    def run(**arguments: Any) -> Observation:
        try:
            validated = arguments_model.model_validate(arguments)
        except ValidationError as error:
            return create_invalid_call_observation(
                "; ".join(f"{details['loc'][0]}: {details['msg']}" for details in error.errors())
            )
        values = {
            parameter.name: getattr(validated, _get_field_name(parameter)) for parameter in named_parameters
        }
        positional = [
            values.pop(parameter.name)
            for parameter in named_parameters
            if parameter.kind is parameter.POSITIONAL_ONLY
        ]
        result = function(*positional, **values, **(validated.model_extra or {}))
        return Observation(
            _serialize_result(asyncio.run(_await_result(result)) if inspect.isawaitable(result) else result)
        )

    return Tool(ToolSpec(name, " ".join((inspect.getdoc(function) or "").split()), schema), run, "python")


def _resolve_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Evaluate the parameter annotations only. The return type may exist only for type checkers."""
    parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values()
    unwrapped = inspect.unwrap(getattr(function, "func", function))
    namespace = getattr(unwrapped, "__globals__", None) or vars(inspect.getmodule(unwrapped) or builtins)
    return [
        parameter.replace(annotation=ForwardRef(parameter.annotation).evaluate(globals=namespace))
        if isinstance(parameter.annotation, str)
        else parameter
        for parameter in parameters
    ]


class _SchemaWithoutTitles(GenerateJsonSchema):
    """Titles only repeat the names, and cost prompt tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _is_named_parameter(parameter: inspect.Parameter) -> bool:
    return parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def _get_field_name(parameter: inspect.Parameter) -> str:
    """Prefix the parameter's name, because pydantic reserves names such as `json`, `copy` and `_id`."""
    return f"argument_{parameter.name}"


def _create_arguments_model(name: str, parameters: list[inspect.Parameter]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        _get_field_name(parameter): (
            Any if parameter.annotation is parameter.empty else parameter.annotation,
            Field(... if parameter.default is parameter.empty else parameter.default, alias=parameter.name),
        )
        for parameter in filter(_is_named_parameter, parameters)
    }
    accepts_kwargs = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    return create_model(name, __config__=ConfigDict(extra="allow" if accepts_kwargs else "ignore"), **fields)


async def _await_result(result: Awaitable[object]) -> object:
    return await result


def _serialize_result(result: object) -> str:
    if isinstance(result, str):
        return result
    return json.dumps(to_jsonable_python(result, fallback=str), ensure_ascii=False)


def _import_file(path: Path) -> ModuleType:
    # One module for each file, so that its tools share state and two files named tools.py do not clash.
    name = f"unknow_tools_{hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    if not is_file(path) or spec is None or spec.loader is None:
        raise UnknowError(f"{path}: no such file.")
    if UNTRUSTED_MARKER.encode() in path.read_bytes():
        raise UnknowError(f"{path}: a model wrote or adopted this code. List it as `sandboxed:`.")
    if (directory := str(path.resolve().parent)) not in sys.path:
        sys.path.append(directory)  # The module may import its sibling files.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise UnknowError(f"{path}: importing it raised {type(error).__name__}: {error}") from error
    return module
