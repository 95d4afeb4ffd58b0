"""Python tools that are never imported: their source is parsed, and their calls are sandboxed."""

import ast
import builtins
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from unknow.agents.tools.base import Observation, Tool, create_invalid_call_observation
from unknow.agents.tools.sandbox import call_in_sandbox, require_sandbox
from unknow.core.errors import UnknowError
from unknow.core.text_files import read_text
from unknow.models.protocol import ToolSpec

UNTRUSTED_MARKER = "# unknow: run this file only in the sandbox."
"""The first line of a tool that a model wrote or adopted."""
MAX_SOURCE_CHARACTERS = 100_000
_JSON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}
# `vet` trusts a numeric annotation, so the type must be enforced at call time.
_VALIDATORS: dict[str, TypeAdapter[Any]] = {
    kind: TypeAdapter(getattr(builtins, name)) for name, kind in _JSON_TYPES.items()
} | {"number": TypeAdapter(int | float)}


def strip_unenforced_annotations(source: str) -> str:
    """Remove the parameter annotations that calls are not validated against, such as `list[int]`.

    Args:
        source: Python source code.

    Returns:
        The regenerated source, or `source` itself if it does not parse.
    """
    try:
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if (
                isinstance(node, ast.arg)
                and node.annotation
                and ast.unparse(node.annotation) not in _JSON_TYPES
            ):
                node.annotation = None
        return ast.unparse(tree)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return source


def extract_tool_specs(source: str, location: object) -> list[ToolSpec]:
    """Derive a tool specification from each public top-level function, without executing any code.

    Args:
        source: Python source code.
        location: Names the source in error messages.

    Returns:
        The specifications, in source order.

    Raises:
        UnknowError: `source` is too long or is not valid Python.
    """
    if len(source) > MAX_SOURCE_CHARACTERS:
        raise UnknowError(f"{location}: a sandboxed tool has at most {MAX_SOURCE_CHARACTERS:,} characters.")
    try:
        functions = {node.name: node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}
        return [
            _build_tool_spec(function) for name, function in functions.items() if not name.startswith("_")
        ]
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise UnknowError(f"{location}: not valid Python.") from None


def _build_tool_spec(function: ast.FunctionDef) -> ToolSpec:
    arguments = function.args
    required = arguments.args[: len(arguments.args) - len(arguments.defaults)]
    required += [
        argument
        for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        if not default
    ]
    parameters = {
        "type": "object",
        "properties": {
            argument.arg: _build_parameter_schema(argument)
            for argument in (*arguments.args, *arguments.kwonlyargs)
        },
        "required": [argument.arg for argument in required],
    }
    return ToolSpec(function.name, " ".join((ast.get_docstring(function) or "").split()), parameters)


def _build_parameter_schema(parameter: ast.arg) -> dict[str, str]:
    json_type = (
        _JSON_TYPES.get(ast.unparse(parameter.annotation).partition("[")[0]) if parameter.annotation else None
    )
    return {"type": json_type} if json_type else {}


def create_sandboxed_tool(reference: str, timeout: float) -> Tool:
    """Create a tool that runs an untrusted function in the sandbox.

    Args:
        reference: FILE.py:FUNCTION.
        timeout: The timeout of one call, in seconds.

    Returns:
        The tool.

    Raises:
        UnknowError: The function is not found, or the sandbox is unavailable.
    """
    file, _, name = reference.rpartition(":")
    if not file or not name.isidentifier():
        raise UnknowError(f"{reference!r}: expected FILE.py:FUNCTION, as in tools.py:lookup.")
    source = read_text(Path(file))
    spec = next((spec for spec in extract_tool_specs(source, file) if spec.name == name), None)
    if spec is None:
        raise UnknowError(f"{file}: has no function named {name!r}.")
    require_sandbox()

    def run(**arguments: Any) -> Observation:
        for key, value in arguments.items():
            if json_type := spec.parameters["properties"].get(key, {}).get("type"):
                try:
                    arguments[key] = _VALIDATORS[json_type].validate_python(value)
                except ValidationError:
                    return create_invalid_call_observation(f"{key} must be of the type {json_type}.")
        return call_in_sandbox(source, name, arguments, timeout)

    return Tool(spec, run, "sandboxed")
