"""Build the snapshot that a rollback without `--to` restores: part of the baseline, and the live guard."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from unknow.core.errors import UnknowError
from unknow.core.text_files import read_text
from unknow.identity.target import read_targets
from unknow.workflows.evolution.agent_file import find_guard_setting, replace_settings
from unknow.workflows.evolution.agent_state import AgentState, ElementKey
from unknow.workflows.evolution.archive import GenerationArchive
from unknow.workflows.evolution.assembly import iter_connected_nodes
from unknow.workflows.evolution.snapshots import Snapshot, capture_snapshot, get_path_key, read_snapshot
from unknow.workflows.evolution.symlinks import Symlink
from unknow.workflows.inputs import merge_targets_by_name


def _build_settings(state: AgentState) -> dict[str, Any]:
    """Return the top-level settings of an agent file for state."""
    settings = {name: element.value for name, element in state.get_elements("setting").items()}
    if model := state.get_elements("model").get("model"):
        name = model.value["name"]
        settings["model"] = f"./{name}" if model.files and not Path(name).is_absolute() else name
    settings["tools"] = [element.value for element in state.get_elements("tool").values()] or None
    settings["workflow"] = list(iter_connected_nodes(state.get_elements("node"))) or None
    return settings


class RollbackSnapshotBuilder:
    """Combines the baseline's snapshot with that of the live files. It writes only to the store."""

    def __init__(self, archive: GenerationArchive, baseline_number: int) -> None:
        self._archive, self._store, self._agent_key = archive, archive.store, archive.agent_path.name
        self.baseline = archive.load_snapshot(baseline_number)
        self._baseline_guard: str | None = (self.baseline.config or {}).get("guard")
        self.live = read_snapshot(self._store, capture_snapshot(archive.agent_path, self._store, ()))
        self._live_guard = self._find_live_guard()
        self.must_retain_guard = self._live_guard is not None and not self._has_all_live_targets()
        """Whether the baseline's `guard` setting would leave a target of the live guard unprotected."""

    def _find_live_guard(self) -> str | None:
        if self.live.config is not None:
            return self.live.config.get("guard")
        agent_directory = self._archive.agent_path.parent
        with suppress(UnknowError):
            if guard := find_guard_setting(read_text(self._archive.agent_path)):
                return get_path_key(agent_directory / Path(guard).expanduser(), agent_directory)
        for generation in reversed(self._archive.history.generations):
            with suppress(UnknowError):
                if config := self._archive.load_snapshot(generation.number).config:
                    return config.get("guard")
        return None

    def _has_all_live_targets(self) -> bool:
        """Return whether the file that the baseline's guard names has every target of the live guard now."""
        if not self._baseline_guard or not self._live_guard or self._baseline_guard == self._live_guard:
            return self._baseline_guard == self._live_guard
        with suppress(UnknowError):
            baseline_targets, live_targets = (
                read_targets(self._archive.agent_path.parent / guard)
                for guard in (self._baseline_guard, self._live_guard)
            )
            merged_targets = merge_targets_by_name([*baseline_targets, *live_targets])
            return merged_targets == merge_targets_by_name(baseline_targets)
        return False

    def _edit_agent_file(
        self, snapshot: Snapshot, changes: Mapping[str, Any], settings: Mapping[str, Any]
    ) -> str:
        """Return the digest of snapshot's agent file with changes applied."""
        digest = snapshot.files[self._agent_key]
        if not changes:
            return digest
        text = read_text(self._store.get_verified_object_path(digest))
        return self._store.put_text(replace_settings(text, changes, settings))

    def _store_snapshot(self, sources: Collection[str], agent_digest: str, links: dict[str, Symlink]) -> str:
        """Store the baseline restricted to sources. No targets file is written or removed by restoring it."""
        guard_keys = {self._baseline_guard, self._live_guard}
        files = self.baseline.files | {self._agent_key: agent_digest}
        # A file that is listed in `files` and in no source is neither written nor removed as an extra file.
        files |= {path_key: "" for path_key in guard_keys if path_key}
        source_files = {
            source: [path_key for path_key in self.baseline.sources[source] if path_key not in guard_keys]
            for source in sources
        }
        snapshot = self.baseline.model_copy(update={"files": files, "sources": source_files, "links": links})
        return self._store.put_text(snapshot.model_dump_json())

    def build_full_snapshot(self) -> str:
        """Return the digest of a snapshot that restores the whole baseline, except for the guard."""
        changes = {"guard": self._live_guard} if self.must_retain_guard else {}
        agent_digest = self._edit_agent_file(self.baseline, changes, self.baseline.config or {})
        return self._store_snapshot(self.baseline.sources, agent_digest, self.baseline.links)

    def build_partial_snapshot(
        self, live_state: AgentState, baseline_state: AgentState, keys: Collection[ElementKey]
    ) -> str:
        """Return the digest of a snapshot that restores only the elements at keys.

        Args:
            live_state: The state of the live files.
            baseline_state: The state to take the elements from.
            keys: The elements to revert. If one is in the memory, the snapshot includes the memory file.
        """
        live_settings = _build_settings(live_state)
        settings = _build_settings(live_state.with_elements_from(baseline_state, keys))
        changes = {
            name: settings.get(name)
            for name in {**live_settings, **settings}
            if settings.get(name) != live_settings.get(name)
        }
        path_keys = {
            *dict(baseline_state.elements[key].files) for key in keys if key in baseline_state.elements
        }
        if any(component == "memory" for component, _ in keys) and (memory := settings.get("memory")):
            path_keys.add(memory)
        sources = [source for source, files in self.baseline.sources.items() if path_keys.issuperset(files)]
        links = {key: link for key, link in self.baseline.links.items() if key != self._agent_key}
        links |= {key: link for key, link in self.live.links.items() if key == self._agent_key}
        agent_digest = self._edit_agent_file(self.live, changes, live_settings)
        return self._store_snapshot([*sources, self._agent_key], agent_digest, links)
