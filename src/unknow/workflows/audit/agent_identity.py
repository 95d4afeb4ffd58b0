"""Which agent an audit measured, in a form that `record` can compare and a result can store."""

import inspect
from functools import partial
from os import PathLike
from pathlib import Path

from unknow.agents.backends import ModelChoice, parse_endpoint
from unknow.agents.config import AgentConfig
from unknow.workflows.coverage import AgentIdentity, compute_identity_digest
from unknow.workflows.options import AgentChoice

_MAX_WRAPPER_DEPTH = 4


def identify_agent(agent: AgentChoice | None, config: AgentConfig, model: ModelChoice) -> AgentIdentity:
    """Identify the agent of an audit. The auditor adds the model.

    Args:
        agent: The value of the option `agent`.
        config: The config that `resolve_agent` returned for it.
        model: The model that `resolve_agent` returned for it.
    """
    if isinstance(agent, str | PathLike) and str(agent) != config.function:
        return AgentIdentity(source=compute_identity_digest(str(Path(agent).resolve())))
    if config.function:
        return AgentIdentity(source=compute_identity_digest(_describe_function(config.function)))
    endpoint = parse_endpoint(model)
    # An erasure replaces the documents and adds a guard, so neither is part of the identity.
    tools = [tool for tool in config.tools if not tool.search]
    return AgentIdentity(
        config=compute_identity_digest(repr((config.system_prompt, config.workflow, config.memory, tools))),
        endpoint=compute_identity_digest(endpoint.url.rstrip("/")) if endpoint else "",
        is_sole_model=bool(endpoint and not endpoint.name),
    )


def _describe_function(function: object) -> str:
    if not isinstance(function, str):
        return _describe_callable(function, _MAX_WRAPPER_DEPTH)
    path, _, name = function.rpartition(":")
    return f"{Path(path).expanduser().resolve()}:{name}"


def _describe_callable(value: object, depth: int) -> str:
    """Return the file and name of `value`, with the strings, paths and functions that are bound to it."""
    if isinstance(value, str | PathLike):
        return str(value)
    if not (depth and callable(value)):
        return ""
    if isinstance(value, partial):
        name, bound_values = "partial", [value.func, *value.args, *value.keywords.values()]
    elif inspect.ismethod(value):
        name, bound_values = "method", [value.__func__, *getattr(value.__self__, "__dict__", {}).values()]
    elif inspect.isfunction(value):
        code = value.__code__
        line_suffix = f":{code.co_firstlineno}" if code.co_name == "<lambda>" else ""
        name = f"{Path(code.co_filename).resolve()}:{value.__qualname__}{line_suffix}"
        bound_values = [*inspect.getclosurevars(value).nonlocals.values()]
    else:
        name = type(value).__qualname__
        bound_values = [type(value).__call__, *getattr(value, "__dict__", {}).values()]
    return "\0".join(filter(None, [name, *(_describe_callable(item, depth - 1) for item in bound_values)]))
