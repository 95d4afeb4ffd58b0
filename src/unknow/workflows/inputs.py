"""Resolve the options that commands share into targets, models and an agent config."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Any, cast

from unknow.agents.backends import ModelChoice, parse_endpoint
from unknow.agents.config import AgentConfig, CallLimits, Endpoint, ToolEntry, read_agent_config
from unknow.agents.function import FunctionModel
from unknow.core.config import validate_model
from unknow.core.errors import UnknowError
from unknow.core.paths import Paths, list_unique_paths, stringify_path
from unknow.identity.target import Target, read_targets
from unknow.models.protocol import validate_model_path
from unknow.text.normalization import normalize_text
from unknow.workflows.options import AgentChoice, CallLimitOptions, Retrieval, TargetSources

_log = logging.getLogger(__name__)


def merge_targets_by_name(targets: Sequence[Target]) -> list[Target]:
    """Merge the targets that have the same normalized name.

    Args:
        targets: Targets from any number of sources.

    Returns:
        One target per name, in order of first occurrence.
    """
    by_name: dict[str, Target] = {}
    for target in targets:
        existing = by_name.setdefault(normalize_text(target.name), target)
        by_name[normalize_text(target.name)] = existing.merge(target)
    return list(by_name.values())


def _list_values(option: str, value: object, value_type: type | UnionType, expected: str) -> list[Any]:
    """Return the values of a repeatable option, or raise `UnknowError` if one is not a value_type."""
    # A pydantic model is iterable too.
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | Target)
    values = list(cast("Iterable[object]", value)) if is_collection else [] if value is None else [value]
    for item in values:
        if not isinstance(item, value_type):
            raise UnknowError(f"{option}: got {type(item).__name__}, but expected {expected}.")
    return values


def list_target_sources(targets: TargetSources | None) -> list[Path | Target]:
    """Convert the `targets` option to a list, without reading any file.

    Args:
        targets: A targets file, a `Target`, a sequence of either, or None.

    Returns:
        The paths and `Target` objects, in order.

    Raises:
        UnknowError: A value is neither a path nor a `Target`.
    """
    sources = _list_values("targets", targets, str | PathLike | Target, "paths or Target objects")
    return [source if isinstance(source, Target) else Path(source) for source in sources]


def resolve_targets(targets: TargetSources | None, target_names: str | Sequence[str]) -> list[Target]:
    """Load and merge the targets of a command.

    Args:
        targets: The `targets` option: targets files and `Target` objects.
        target_names: The `target` option: one or more names.

    Returns:
        One target per normalized name.

    Raises:
        UnknowError: There is no target, a file is invalid, or a name is undecodable or looks like a file
            name.
    """
    resolved_targets = [
        *([source] if isinstance(source, Target) else read_targets(source))
        for source in list_target_sources(targets)
    ]
    names = _list_values("target", target_names, str, "names; pass a Target object as `targets`")
    # Surrogates stand for undecodable bytes. They would match nothing, and so pass every check.
    if re.search("[\ud800-\udfff]", "".join(names)):
        raise UnknowError("A target's name is not valid text. Use a UTF-8 locale, or a targets file.")
    if file := next((name for name in names if name.lower().endswith((".yaml", ".yml", ".json"))), None):
        raise UnknowError(f"{file} would be taken for a name. Give a targets file with --targets.")
    resolved_targets += [Target(name=name.strip()) for name in names]
    if not resolved_targets:
        raise UnknowError("Name what to forget, with --target NAME or --targets FILE.")
    return merge_targets_by_name(resolved_targets)


def _load_agent_config(agent: AgentChoice | None) -> AgentConfig:
    if not isinstance(agent, str | PathLike):
        return AgentConfig(function=agent) if callable(agent) else agent or AgentConfig()
    is_function = re.search(r"\.py(:\w*)?$", str(agent))
    return AgentConfig(function=str(agent)) if is_function else read_agent_config(Path(agent))


def resolve_call_limits(options: CallLimitOptions) -> dict[str, Any]:
    """Validate the call limits of a command.

    Args:
        options: The command's config.

    Returns:
        The limits that are set, by field name.

    Raises:
        UnknowError: A limit is out of range.
    """
    limits = validate_model(CallLimits, **dict(options.extract_group(CallLimitOptions)))
    return limits.model_dump(exclude_none=True)


def apply_endpoint_overrides(
    choice: ModelChoice, limits: Mapping[str, object], api_key_env: str | None
) -> ModelChoice:
    """Override the settings of an endpoint.

    Args:
        choice: The model. Anything but an endpoint or its URL is returned unchanged.
        limits: The endpoint settings to override.
        api_key_env: The environment variable with the API key, or None to keep the endpoint's own.

    Returns:
        The model with these settings.

    Raises:
        UnknowError: A setting is invalid, or `api_key_env` is set and `choice` is not an endpoint.
    """
    if endpoint := parse_endpoint(choice):
        key_override = {"api_key_env": api_key_env} if api_key_env else {}
        return validate_model(Endpoint, **{**dict(endpoint), **limits, **key_override})
    if api_key_env:
        raise UnknowError("A key is for an endpoint, and the model that it is given for has no URL.")
    return choice


def resolve_optional_model(
    role: str, choice: ModelChoice | None, limits: Mapping[str, object], api_key_env: str | None
) -> ModelChoice | None:
    """Apply the call limits and the API key variable to a model that a command can run without.

    Args:
        role: The name of the model's option, such as `judge`.
        choice: The model, or None if the option was omitted.
        limits: The endpoint settings to override.
        api_key_env: The value of the option `{role}_key_env`.

    Returns:
        The model with these settings, or None if there is no model.

    Raises:
        UnknowError: `choice` is an empty string, or `api_key_env` is set without an endpoint.
    """
    if choice == "":
        raise UnknowError(f"{role}: is empty. Name a model, or omit the option.")
    if choice is None and api_key_env:
        raise UnknowError(f"{role}_key_env: needs `{role}` to be an endpoint's URL.")
    return None if choice is None else apply_endpoint_overrides(choice, limits, api_key_env)


def resolve_trainable_model(choice: object, command: str) -> str:
    """Return the hub name or directory of a model whose weights will be trained.

    Args:
        choice: The value of the model's option.
        command: The command's name, for the error message.

    Returns:
        The hub name, or the path of the directory.

    Raises:
        UnknowError: `choice` is an endpoint, a model in memory, or a directory that does not exist.
    """
    name = stringify_path(choice)
    if not isinstance(name, str) or "://" in name:
        raise UnknowError(
            f"`{command}` trains weights, so it needs a hub name or a directory, not an endpoint."
        )
    validate_model_path(name)
    return name


def _apply_docs(config: AgentConfig, docs: Sequence[Path]) -> tuple[ToolEntry, ...]:
    """Return the agent's tools, with `docs` as the sources of its search tool."""
    searches = [entry for entry in config.tools if entry.search]
    entries = [ToolEntry(search=path, name=searches[0].name if searches else None) for path in docs]
    locations = {path.resolve() for path in docs}
    omitted = [entry for entry in searches if entry.search and entry.search.resolve() not in locations]
    if config.function:
        # A function agent still reads its own sources, so the facts in them must still be probed.
        entries += omitted
    elif omitted:
        paths = ", ".join(str(entry.search) for entry in omitted)
        _log.warning("--docs replaces the agent file's search sources. This run does not read: %s", paths)
    return (*entries, *(entry for entry in config.tools if not entry.search))


def resolve_agent(
    agent: AgentChoice | None,
    model: ModelChoice | PathLike[str] | None,
    url: str | None,
    docs: Paths | None,
    retrieval: Retrieval | None,
    limits: Mapping[str, Any] | None = None,
) -> tuple[AgentConfig, ModelChoice]:
    """Load the agent config and override it with the command's options.

    Args:
        agent: An agent file, a config, a function, or None for the default agent.
        model: Overrides the config's model. With `url`, it is the model's name at the endpoint.
        url: An endpoint's URL, with an optional `#name`.
        docs: Replaces the config's search sources.
        retrieval: Overrides the config's retrieval mode.
        limits: The call limits of a function agent.

    Returns:
        The config and the model to run. For a function agent, the model is a `FunctionModel`.

    Raises:
        UnknowError: The agent file is invalid, no model is named, or the options conflict.
    """
    config = _load_agent_config(agent)
    doc_paths = list_unique_paths(docs)
    tools = _apply_docs(config, doc_paths) if doc_paths else config.tools
    config = validate_model(
        AgentConfig, **{**dict(config), "tools": tools, "retrieval": retrieval or config.retrieval}
    )
    choice = stringify_path(model)
    if url:
        url, _, name = url.partition("#")
        if choice and (not isinstance(choice, str) or name not in ("", choice)):
            raise UnknowError("`url` and `model` name different models. Give the model's name once.")
        choice = Endpoint(url=url, name=choice if isinstance(choice, str) else name or None)
    if function := config.function:
        if choice or config.model:
            raise UnknowError(
                "An agent that is a function brings its own model. Leave out the model and URL."
            )
        return config, FunctionModel(function, memory=config.memory, **(limits or {}))
    if (choice := choice or config.model) is None:
        raise UnknowError("Name a model, with --model, --url or `model:` in the agent file.")
    return config, choice
