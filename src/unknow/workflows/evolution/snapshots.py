"""Capture and read snapshots: the agent file and every file that it references, stored by content."""

import ast
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError
lazy from huggingface_hub import try_to_load_from_cache

from unknow.agents.backends import parse_endpoint
from unknow.agents.config import AgentConfig, ToolEntry, read_agent_config
from unknow.core.errors import UnknowError
from unknow.core.filesystem import is_dir, is_file
from unknow.workflows.evolution.store import SnapshotStore, is_sqlite_database
from unknow.workflows.evolution.symlinks import Symlink, find_symlinks
from unknow.workflows.results import FrozenModel

MAX_FILES = 100_000
_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")
SQLITE_SIDECAR_SUFFIXES = ("-wal", "-shm", "-journal")


class Snapshot(FrozenModel):
    """The stored manifest of one version of an agent."""

    format: Literal[1] = 1
    config: dict[str, Any] | None
    """The agent config with path keys for paths. None if it was unreadable: restorable, but not runnable."""
    files: dict[str, str]
    """Content digests by path key (see `get_path_key`)."""
    sources: dict[str, list[str]]
    """For each file or directory that the agent references, the path keys of its files."""
    data: list[str]
    """The sources that are the user's data rather than part of the agent."""
    links: dict[str, Symlink] = Field(default_factory=dict)
    modes: dict[str, int] = Field(default_factory=dict)
    revision: str = ""
    """The commit of a model from the hub."""


def get_path_key(path: Path | str, agent_directory: Path) -> str:
    """Return path relative to agent_directory if it is inside it, and otherwise absolute."""
    absolute_path = Path(os.path.normpath(Path(path).expanduser().absolute()))
    return str(
        absolute_path.relative_to(agent_directory)
        if absolute_path.is_relative_to(agent_directory)
        else absolute_path
    )


def map_tool_paths(entry: ToolEntry, map_path: Callable[[str], str]) -> dict[str, Any]:
    """Return a tool entry as JSON values, with map_path applied to each of its paths."""
    tool_config = entry.model_dump(mode="json", exclude_defaults=True)
    for name in tool_config.keys() & {"search", "sql", "cwd"}:
        tool_config[name] = map_path(tool_config[name])
    for name in tool_config.keys() & {"python", "sandboxed"}:
        tool_config[name] = map_reference_path(tool_config[name], map_path)
    return tool_config


def map_reference_path(reference: str, map_path: Callable[[str], str]) -> str:
    """Apply map_path to the file of a `file:function` reference."""
    file, _, function = reference.rpartition(":")
    return f"{map_path(file)}:{function}"


def get_tool_paths(entry: ToolEntry) -> list[Path]:
    """Return the scripts, documents or databases that a tool entry references."""
    if isinstance(entry.mcp, tuple):
        return [
            (entry.cwd or Path()) / argument for argument in entry.mcp if argument.endswith(_SCRIPT_SUFFIXES)
        ]
    reference = entry.python or entry.sandboxed
    path = Path(reference.rpartition(":")[0]) if reference else entry.search or entry.sql
    return [path] if path else []


def _is_sqlite_sidecar(path: Path) -> bool:
    if not path.name.endswith(SQLITE_SIDECAR_SUFFIXES) or not is_file(path):
        return False
    database_path = path.parent / path.name.rpartition("-")[0]
    return is_file(database_path) and is_sqlite_database(database_path)


def _walk_files(path: Path, visited_directories: set[Path]) -> Iterator[Path]:
    """Yield the files under path as the agent reads them: follow symlinks, and skip hidden files."""
    if is_file(path):
        yield path
    elif is_dir(path) and path.resolve() not in visited_directories:
        visited_directories.add(path.resolve())
        for entry in sorted(path.iterdir()):
            if not entry.name.startswith((".", "~$", "__pycache__")) and not _is_sqlite_sidecar(entry):
                yield from _walk_files(entry, visited_directories)


def _find_script_files(script: Path) -> list[Path]:
    """Return script, and the sibling modules and packages that it imports transitively."""
    files = [script]
    for file in files:
        with suppress(SyntaxError, ValueError, RecursionError):
            for node in ast.walk(ast.parse(file.read_bytes())):
                names = [item.name for item in node.names] if isinstance(node, ast.Import) else []
                names += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
                for module_path in (script.parent / name.partition(".")[0] for name in names):
                    module_files = [module_path.with_suffix(".py"), *sorted(module_path.glob("**/*.py"))]
                    files += [item for item in module_files if is_file(item) and item not in files]
    return files


def _get_cached_hub_revision(model_name: str) -> str:
    with suppress(ValueError):
        if isinstance(cached := try_to_load_from_cache(model_name, "config.json"), str):
            return Path(cached).parent.name
    return ""


def _extract_config_paths(
    config: AgentConfig, agent_directory: Path
) -> tuple[dict[str, Any], dict[Path, str]]:
    """Return the config with path keys for paths, and the kind of each path: "code", "data" or "own"."""

    def to_path_key(path: Path | str) -> str:
        return get_path_key(path, agent_directory)

    config_values = config.model_dump(mode="json", exclude_defaults=True)
    config_values["tools"] = [map_tool_paths(entry, to_path_key) for entry in config.tools]
    path_kinds = {
        path: "data" if entry.search or entry.sql else "own" if entry.sandboxed else "code"
        for entry in config.tools
        for path in get_tool_paths(entry)
    }
    model_directory = (
        Path(config.model) if isinstance(config.model, str) and config.model.startswith("/") else None
    )
    for name, path in (("model", model_directory), ("memory", config.memory), ("guard", config.guard)):
        if path:
            config_values[name], path_kinds[path] = to_path_key(path), "data" if name == "guard" else "own"
    if isinstance(config.function, str):
        config_values["function"] = map_reference_path(config.function, to_path_key)
        path_kinds[Path(config.function.rpartition(":")[0])] = "code"
    return config_values, path_kinds


def capture_snapshot(
    agent_path: Path, store: SnapshotStore, extra_path_keys: Iterable[str] | None = None
) -> str:
    """Store the agent's current files.

    Args:
        agent_path: The absolute path of the agent file.
        store: The store to write to.
        extra_path_keys: Further paths to capture: those that a rollback will write. If not None, an
            unreadable agent file is tolerated.

    Returns:
        The digest of the snapshot.

    Raises:
        UnknowError: The agent file is unreadable, or a directory has more than `MAX_FILES` files.
    """
    agent_directory, config_values, revision = agent_path.parent, None, ""
    path_kinds: dict[Path, str] = {}
    try:
        config_values, path_kinds = _extract_config_paths(
            config := read_agent_config(agent_path), agent_directory
        )
        if (
            isinstance(config.model, str)
            and not config.model.startswith("/")
            and not parse_endpoint(config.model)
        ):
            revision = _get_cached_hub_revision(config.model)
    except UnknowError:
        if extra_path_keys is None:
            raise
    path_kinds = {
        agent_directory / key: "own" for key in (agent_path.name, *(extra_path_keys or ()))
    } | path_kinds
    sources: dict[str, list[str]] = {}
    for path, kind in path_kinds.items():
        path = path.expanduser()  # noqa: PLW2901
        is_script = kind == "code" and path.suffix == ".py" and is_file(path)
        files = _find_script_files(path) if is_script else _walk_files(path, {store.directory.resolve()})
        source_keys = sources.setdefault(get_path_key(path, agent_directory), [])
        for file in files:
            source_keys.append(get_path_key(file, agent_directory))
            if len(source_keys) > MAX_FILES:
                raise UnknowError(f"{path}: holds more than {MAX_FILES:,} files.")
    path_keys = sorted(set[str]().union(*sources.values()))
    snapshot = Snapshot(
        config=config_values,
        files={key: store.put_file(agent_directory / key) for key in path_keys},
        links=find_symlinks([*sources, *path_keys], agent_directory),
        modes={key: stat.S_IMODE((agent_directory / key).stat().st_mode) for key in path_keys},
        sources=sources,
        data=[get_path_key(path, agent_directory) for path, kind in path_kinds.items() if kind == "data"],
        revision=revision,
    )
    return store.put_text(snapshot.model_dump_json())


def read_snapshot(store: SnapshotStore, digest: str) -> Snapshot:
    """Return the snapshot with this digest, or raise `UnknowError` if it is missing or corrupt."""
    try:
        return Snapshot.model_validate_json(store.get_verified_object_path(digest).read_bytes())
    except ValidationError:
        raise UnknowError(f"{store.directory}: holds a snapshot that needs a newer unknow.") from None
