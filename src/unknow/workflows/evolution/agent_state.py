"""Represent an agent as swappable elements: its model, memory entries, tools, workflow nodes and settings."""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from unknow.agents.backends import parse_endpoint
from unknow.agents.config import ToolEntry
from unknow.agents.memory import Memory
from unknow.core.errors import UnknowError
from unknow.workflows.evolution.config import Component
from unknow.workflows.evolution.snapshots import Snapshot, get_path_key, get_tool_paths
from unknow.workflows.evolution.store import SnapshotStore

COMPONENTS: tuple[Component, ...] = ("model", "memory", "tools", "workflow")
type ElementKey = tuple[Component, str]
_EXTERNAL_TOOL_KINDS = {"python", "mcp", "searxng", "tavily"}


def compute_repr_digest(*values: object) -> str:
    """Return the SHA-256 hex digest of the ASCII repr of values."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()


@dataclass(frozen=True)
class AgentElement:
    """The smallest part of an agent that can be swapped between states."""

    kind: Literal["model", "entry", "tool", "node", "setting"]
    value: Any
    files: tuple[tuple[str, str], ...] = ()
    """Pairs of a path key and a content digest."""
    position: int = field(default=0, compare=False, repr=False)
    memory_digest: str = field(default="", compare=False, repr=False)
    """For the `memory` setting, the digest of the memory file. Its entries are separate elements."""

    @property
    def is_data_source(self) -> bool:
        """Whether it is a tool entry for documents or a database."""
        return self.kind == "tool" and bool(self.value.keys() & {"search", "sql"})


@dataclass(frozen=True)
class AgentState:
    """One version of an agent, or a hybrid of two."""

    elements: dict[ElementKey, AgentElement]

    def get_elements(self, kind: str) -> dict[str, AgentElement]:
        """Return the elements of one kind by name, in position order."""
        ordered_items = sorted(self.elements.items(), key=lambda item: (item[1].position, item[0]))
        return {name: element for (_, name), element in ordered_items if element.kind == kind}

    @cached_property
    def component_digests(self) -> dict[Component, str]:
        """The content digest of each component."""
        ordered = sorted(self.elements.items(), key=lambda item: (item[1].kind, item[1].position, item[0]))
        return {
            component: compute_repr_digest([item for item in ordered if item[0][0] == component])
            for component in COMPONENTS
        }

    @property
    def digest(self) -> str:
        """The content digest of the whole state."""
        return compute_repr_digest(self.component_digests)

    @property
    def is_self_contained(self) -> bool:
        """Whether the snapshot holds everything that the behavior depends on, so a rerun reproduces it."""
        model = self.elements.get(("model", "model"))
        return (
            model is not None
            and isinstance(model.value["name"], str)
            and not parse_endpoint(model.value["name"])
            and all(
                _EXTERNAL_TOOL_KINDS.isdisjoint(tool.value) for tool in self.get_elements("tool").values()
            )
        )

    def find_changed_components(self, other: AgentState) -> list[Component]:
        """Return the components that differ in other."""
        return [
            component
            for component in COMPONENTS
            if self.component_digests[component] != other.component_digests[component]
        ]

    def find_changed_elements(self, other: AgentState) -> list[ElementKey]:
        """Return the keys of the elements that are added, changed or removed in other."""
        keys = dict.fromkeys([*other.elements, *self.elements])
        return [key for key in keys if self.elements.get(key) != other.elements.get(key)]

    def with_elements_from(self, other: AgentState, keys: Collection[ElementKey]) -> AgentState:
        """Return a copy with the elements at keys taken from other, or removed if other lacks them."""
        replaced_keys = set(keys)
        retained_elements = {
            key: element for key, element in self.elements.items() if key not in replaced_keys
        }
        return AgentState(
            retained_elements
            | {key: element for key, element in other.elements.items() if key in replaced_keys}
        )

    def with_component_from(self, other: AgentState, component: Component) -> AgentState:
        """Return a copy with one whole component taken from other."""
        return self.with_elements_from(
            other, [key for key in (*self.elements, *other.elements) if key[0] == component]
        )


def get_tool_display_name(entry: ToolEntry) -> str:
    """Return the name by which results refer to a tool entry."""
    if reference := entry.python or entry.sandboxed:
        return entry.name or reference.rpartition(":")[2]
    if isinstance(entry.mcp, tuple):
        return entry.name or " ".join(Path(argument).name for argument in entry.mcp[:2])
    if path := entry.search or entry.sql:
        return f"{entry.name or ('search' if entry.search else 'sql')} {path.name}"
    return entry.name or entry.builtin or ("mcp" if entry.mcp else "web_search")


def _iter_snapshot_elements(
    snapshot: Snapshot, config: dict[str, Any], store: SnapshotStore, agent_directory: Path
) -> Iterator[tuple[ElementKey, AgentElement]]:
    def get_file_digests(*paths: Path | str) -> tuple[tuple[str, str], ...]:
        path_keys = [
            *snapshot.sources.get(get_path_key(agent_directory / path, agent_directory), ()) for path in paths
        ]
        return tuple((path_key, snapshot.files[path_key]) for path_key in sorted(set(path_keys)))

    if model := config.pop("model", None):
        element_files = (
            get_file_digests(model) if isinstance(model, str) and model in snapshot.sources else ()
        )
        yield (
            ("model", "model"),
            AgentElement("model", {"name": model, "revision": snapshot.revision}, element_files),
        )
    if path := config.pop("memory", None):
        if path not in snapshot.files:
            raise UnknowError(f"{agent_directory / path}: no such file.")
        yield ("memory", "memory"), AgentElement("setting", path, memory_digest=snapshot.files[path])
        try:
            with Memory(store.get_object_path(snapshot.files[path]), detached=True) as memory:
                entries = memory.list()
        except UnknowError as error:
            raise UnknowError(f"{agent_directory / path}: {str(error).partition(': ')[2]}") from None
        for entry in entries:
            value = replace(entry, created=0)
            yield ("memory", f"entry {entry.id}"), AgentElement("entry", value, position=entry.id)
    names: list[str] = []
    for position, tool in enumerate(config.pop("tools")):
        tool_entry = ToolEntry.model_validate(tool)
        names.append(name := get_tool_display_name(tool_entry))
        name += f" ({names.count(name)})" if names.count(name) > 1 else ""
        yield (
            ("tools", f"tool {name}"),
            AgentElement("tool", tool, get_file_digests(*get_tool_paths(tool_entry)), position),
        )
    for position, node in enumerate(config.pop("workflow", ())):
        yield ("workflow", f"node {node['name']}"), AgentElement("node", node, position=position)
    for name, setting in config.items():
        element_files = (
            get_file_digests(setting)
            if name == "guard"
            else get_file_digests(setting.rpartition(":")[0])
            if name == "function"
            else ()
        )
        yield ("workflow", name), AgentElement("setting", setting, element_files)


def build_agent_state(snapshot: Snapshot, store: SnapshotStore, agent_directory: Path) -> AgentState:
    """Split a snapshot into elements, or raise `UnknowError` if its agent file or memory is unreadable."""
    if snapshot.config is None:
        raise UnknowError("That generation's agent file could not be read, so it cannot be run.")
    return AgentState(dict(_iter_snapshot_elements(snapshot, dict(snapshot.config), store, agent_directory)))
