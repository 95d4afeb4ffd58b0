"""Build a runnable agent from an `AgentState`, using the files in the store instead of the live files."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

from unknow.agents.agent import Agent, build_agent
from unknow.agents.config import AgentConfig, ToolEntry
from unknow.agents.isolation.scopes import snapshot_redirect
from unknow.agents.memory import Memory, MemoryEntry, index_entry
from unknow.core.config import validate_model
from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists
from unknow.identity.target import Target, read_targets
from unknow.models.protocol import Model
from unknow.stores.documents import read_passages
from unknow.stores.passages import Passage
from unknow.stores.sqlite import read_database_passages
from unknow.workflows.audit.unread_inputs import find_unread_inputs
from unknow.workflows.evolution.agent_state import AgentElement, AgentState, compute_repr_digest
from unknow.workflows.evolution.model_cache import ModelCache, resolve_hub_revision
from unknow.workflows.evolution.snapshots import (
    SQLITE_SIDECAR_SUFFIXES,
    get_path_key,
    map_reference_path,
    map_tool_paths,
)
from unknow.workflows.evolution.store import SnapshotStore
from unknow.workflows.inputs import resolve_agent


def iter_connected_nodes(elements: dict[str, AgentElement]) -> Iterator[dict[str, Any]]:
    """Yield the workflow nodes without dangling inputs, skipping a node whose inputs were all removed."""
    names: set[str] = set()
    for node in (element.value for element in elements.values()):
        inputs = [name for name in node.get("inputs", ()) if name in names]
        if inputs or not node.get("inputs"):
            names.add(node["name"])
            yield node | {"inputs": inputs}


@contextmanager
def _isolate_snapshot_imports(live_paths_by_copy: dict[Path, Path]) -> Iterator[None]:
    """Import modules from the snapshot's copies, because two snapshots may hold two versions of a module."""

    def pop_modules(files: set[Path]) -> dict[str, Any]:
        paths = set(map(str, files))
        names = [
            name
            for name, module in list(sys.modules.items())
            if getattr(module, "__dict__", {}).get("__file__") in paths
        ]
        return {name: sys.modules.pop(name) for name in names if name != "__main__"}

    if not live_paths_by_copy:
        yield
        return
    search_path, live_modules = list(sys.path), pop_modules(set(live_paths_by_copy.values()))
    directories = {copy.parent for copy in live_paths_by_copy}
    sys.path[:0] = [str(directory) for directory in directories if directories.isdisjoint(directory.parents)]
    invalidate_caches()
    try:
        yield
    finally:
        pop_modules(set(live_paths_by_copy))
        sys.path[:] = search_path
        sys.modules.update(live_modules)


def _may_contain_code(element: AgentElement) -> bool:
    return element.kind == "setting" or (
        element.kind == "tool" and bool(element.value.keys() & {"python", "mcp"})
    )


def _mirror_directory_entries(directory: Path, mirror_root: Path) -> None:
    """Symlink the entries of directory into its mirror, so that copied code finds its sibling files."""
    if (mirror := mirror_root / str(directory).lstrip("/")).is_symlink():
        mirror.unlink()
    mirror.mkdir(exist_ok=True)
    for entry in directory.iterdir() if os.access(directory, os.R_OK) else ():
        if entry.name != "__pycache__" and not os.path.lexists(mirror / entry.name):
            (mirror / entry.name).symlink_to(entry)


class AgentAssembler:
    """Materializes agent states in a scratch directory of the store, and opens them as agents."""

    def __init__(self, store: SnapshotStore, agent_directory: Path, model_cache: ModelCache) -> None:
        self._store, self._agent_directory, self._model_cache = store, agent_directory, model_cache
        self._scratch_directory = store.new_scratch_path()

    def _resolve_element_path(self, element: AgentElement, path_key: str) -> Path:
        """Return the path of the element's version of a file, or the live path if it captured no files."""
        if not element.files:
            return self._agent_directory / path_key
        root = self._scratch_directory / compute_repr_digest(element.files)[:16]
        if not exists(root):
            self._materialize_element_files(element, root)
        return root / str(self._agent_directory / path_key).lstrip("/")

    def _materialize_element_files(self, element: AgentElement, mirror_root: Path) -> None:
        live_paths = [self._agent_directory / path_key for path_key, _ in element.files]
        for live_path, (_, digest) in zip(live_paths, element.files, strict=True):
            (copy := mirror_root / str(live_path).lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            if element.kind == "model":
                copy.symlink_to(self._store.get_object_path(digest))
            else:
                shutil.copyfile(self._store.get_verified_object_path(digest), copy)
                copy.chmod(0o700)
        for directory in (
            sorted({*live_path.parents for live_path in live_paths}) if _may_contain_code(element) else ()
        ):
            _mirror_directory_entries(directory, mirror_root)

    def _build_tool_config(self, element: AgentElement) -> dict[str, Any]:
        tool = map_tool_paths(
            ToolEntry.model_validate(element.value),
            lambda path_key: str(self._resolve_element_path(element, path_key)),
        )
        if isinstance(tool.get("mcp"), list):
            captured_files = dict(element.files)
            path_keys = {
                argument: get_path_key(argument, self._agent_directory)
                for argument in tool["mcp"]
                if argument.startswith("/")
            }
            tool["mcp"] = [
                str(self._resolve_element_path(element, path_keys[argument]))
                if path_keys.get(argument) in captured_files
                else argument
                for argument in tool["mcp"]
            ]
        return tool

    def resolve_model_source(self, state: AgentState) -> Any:
        """Return the `model` setting for a state: a directory, a hub name or an endpoint."""
        model = state.elements["model", "model"]
        name, revision = model.value["name"], model.value["revision"]
        if model.files:
            return str(self._resolve_element_path(model, name))
        return resolve_hub_revision(name, revision) if revision else name

    def read_guard_targets(self, state: AgentState) -> list[Target]:
        """Return the targets of the state's guard, or an empty list if it has none."""
        guard = state.get_elements("setting").get("guard")
        return read_targets(self._resolve_element_path(guard, guard.value)) if guard else []

    def read_records(self, state: AgentState) -> tuple[list[Passage], int]:
        """Return the passages of the state's documents, databases and memory, and the unread document count.

        It replaces the memory copy, so no agent of this assembler may be open.
        """
        with self._report_live_paths():
            config = self._build_agent_config(state)
            records = [*read_passages(entry.search) for entry in config.tools if entry.search]
            records += [*read_database_passages(entry.sql) for entry in config.tools if entry.sql]
            if config.memory:
                with Memory(config.memory, detached=True) as memory:
                    records += memory.list_passages()
            return records, len(find_unread_inputs(config, records).documents)

    def _create_memory_copy(self, state: AgentState) -> Path:
        """Create a fresh memory file for one run, and link it at the live file's path in each code mirror."""
        memory_setting = state.get_elements("setting").get("memory")
        live_path = self._agent_directory / (memory_setting.value if memory_setting else "memory.db")
        directory = self._scratch_directory / "memory"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        if memory_setting:
            shutil.copyfile(
                self._store.get_object_path(memory_setting.memory_digest), directory / live_path.name
            )
        with Memory(directory / live_path.name) as memory:
            _replace_memory_entries(
                memory, [element.value for element in state.get_elements("entry").values()]
            )
        for element in (
            element for element in state.elements.values() if element.files and _may_contain_code(element)
        ):
            root = self._resolve_element_path(element, "/")
            mirrored = self._resolve_element_path(element, str(live_path))
            for parent in reversed(live_path.parents):
                _mirror_directory_entries(parent, root)
            for suffix in ("", *SQLITE_SIDECAR_SUFFIXES):
                Path(f"{mirrored}{suffix}").unlink(missing_ok=True)
            mirrored.symlink_to(directory / live_path.name)
        return directory / live_path.name

    def _build_agent_config(self, state: AgentState) -> AgentConfig:
        settings = state.get_elements("setting")
        values = {name: element.value for name, element in settings.items()}
        if guard := settings.get("guard"):
            values["guard"] = self._resolve_element_path(guard, guard.value)
        if function := settings.get("function"):
            values["function"] = map_reference_path(
                function.value, lambda path_key: str(self._resolve_element_path(function, path_key))
            )
        if "memory" in values or state.get_elements("entry"):
            values["memory"] = self._create_memory_copy(state)
        if state.get_elements("model"):
            values["model"] = self.resolve_model_source(state)
        tools = [self._build_tool_config(element) for element in state.get_elements("tool").values()]
        return validate_model(
            AgentConfig,
            **values,
            tools=tools,
            workflow=list(iter_connected_nodes(state.get_elements("node"))),
        )

    @contextmanager
    def open_agent(self, state: AgentState) -> Iterator[tuple[Model, Agent]]:
        """Yield the model and agent of a state. Error messages name the user's files, not their copies."""
        with self._report_live_paths(), self._open_agent_from_copies(state) as model_and_agent:
            yield model_and_agent

    @contextmanager
    def _report_live_paths(self) -> Iterator[None]:
        """Replace the paths of snapshot copies in an `UnknowError` with those of the user's files."""
        try:
            yield
        except UnknowError as error:
            raise UnknowError(
                re.sub(rf"{re.escape(str(self._scratch_directory))}/[0-9a-f]{{16}}", "", str(error))
            ) from None

    @contextmanager
    def _open_agent_from_copies(self, state: AgentState) -> Iterator[tuple[Model, Agent]]:
        config = self._build_agent_config(state)
        live_paths_by_copy = {
            self._resolve_element_path(element, path_key): self._agent_directory / path_key
            for (_, name), element in state.elements.items()
            if name == "function" or (element.kind == "tool" and "python" in element.value)
            for path_key, _ in element.files
        }
        setting = state.get_elements("setting").get("memory")
        redirect = (
            (self._agent_directory / setting.value, config.memory) if setting and config.memory else None
        )
        with _isolate_snapshot_imports(live_paths_by_copy), snapshot_redirect.set(redirect):
            config, choice = resolve_agent(config, None, None, None, None)
            model = self._model_cache.open_cached_model(state.component_digests["model"], choice)
            with closing(build_agent(config)) as agent:
                yield model, agent


def _replace_memory_entries(memory: Memory, entries: Sequence[MemoryEntry]) -> None:
    existing_entries = {replace(entry, created=0) for entry in memory.list()}
    with memory.transaction() as connection:
        for entry in existing_entries.difference(entries):
            memory.remove(entry.id)
        for entry in (entry for entry in entries if entry not in existing_entries):
            connection.execute(
                "INSERT INTO entries VALUES (?, ?, ?, 0)", (entry.id, entry.text, entry.subject)
            )
            index_entry(connection, entry)
