"""Add, restore and prune the generations of one agent in its snapshot store."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from unknow.core.errors import UnknowError
from unknow.workflows.evolution.agent_state import AgentState, build_agent_state
from unknow.workflows.evolution.file_restore import SnapshotRestorer
from unknow.workflows.evolution.history import Generation, PendingRollback, read_history
from unknow.workflows.evolution.snapshots import Snapshot, capture_snapshot, read_snapshot
from unknow.workflows.evolution.store import SnapshotStore

logger = logging.getLogger(__name__)


class GenerationArchive:
    """The history of one agent, with access to the snapshot of each generation."""

    def __init__(self, agent_path: Path, store: SnapshotStore) -> None:
        self.agent_path, self.store, self.history = agent_path, store, read_history(store.directory)

    def save_history(self) -> None:
        """Write the history to the store atomically."""
        self.history.save(self.store.directory)

    def load_snapshot(self, generation_number: int) -> Snapshot:
        """Return the snapshot of a generation."""
        return read_snapshot(self.store, self.history.get_generation(generation_number).snapshot)

    def load_state(self, generation_number: int) -> AgentState:
        """Return the agent state of a generation."""
        return build_agent_state(self.load_snapshot(generation_number), self.store, self.agent_path.parent)

    def capture_current_state(self) -> AgentState:
        """Snapshot the live agent and return its state, without adding a generation."""
        snapshot = read_snapshot(self.store, capture_snapshot(self.agent_path, self.store))
        return build_agent_state(snapshot, self.store, self.agent_path.parent)

    def add_generation(self, snapshot_digest: str, label: str) -> Generation:
        """Append an unchecked generation to the in-memory history, and return it."""
        timestamp = datetime.now(UTC).isoformat(timespec="seconds")
        generation = Generation(
            number=len(self.history.generations), snapshot=snapshot_digest, time=timestamp, label=label
        )
        self.history.generations.append(generation)
        return generation

    def _get_or_add_backup_generation(self, snapshot_digest: str, target_generation: int) -> Generation:
        """Return the last generation if it has the same files and links, or else add a new one."""
        last_generation = self.history.generations[-1]
        live_snapshot = read_snapshot(self.store, snapshot_digest)
        with suppress(UnknowError):
            if ((last_snapshot := self.load_snapshot(last_generation.number)).files, last_snapshot.links) == (
                live_snapshot.files,
                live_snapshot.links,
            ):
                return last_generation
        backup = self.add_generation(snapshot_digest, f"before the rollback to {target_generation}")
        backup.status = "kept"
        return backup

    def _iter_later_file_versions(self, path_key: str, after_generation: int) -> Iterator[Path]:
        """Yield the stored versions of a file from later generations, newest first."""
        for generation in reversed(self.history.generations[after_generation + 1 :]):
            with suppress(UnknowError, KeyError):
                yield self.store.get_object_path(self.load_snapshot(generation.number).files[path_key])

    def roll_back(
        self,
        target_generation: int | None = None,
        *,
        include_data: bool = False,
        entry_ids: list[int] | None = None,
        snapshot_digest: str | None = None,
    ) -> tuple[Generation, list[str]]:
        """Restore the live files to a generation, after saving their current state as a backup generation.

        Args:
            target_generation: The generation to restore. None restores the baseline.
            include_data: Whether to restore documents, databases and the guard's targets too.
            entry_ids: The only memory entries to restore; other rows are left unchanged. None restores the
                whole memory file.
            snapshot_digest: A snapshot derived from the generation's, to restore instead of it.

        Returns:
            The backup generation, and the path keys of the files that were removed.

        Raises:
            UnknowError: There is no such generation, or its files cannot be restored.
        """
        history = self.history
        if (
            target_generation := history.baseline if target_generation is None else target_generation
        ) is None:
            raise UnknowError("No generation has been accepted, so there is no baseline to restore.")
        restorer = SnapshotRestorer(
            read_snapshot(self.store, snapshot_digest or history.get_generation(target_generation).snapshot),
            self.store,
            self.agent_path,
            include_data=include_data,
            confined=history.confined,
        )
        restorer.verify_and_recover_files()
        backup = None
        # A restored symlink exposes other files, which also need a backup before they are overwritten.
        while True:
            live_snapshot = read_snapshot(
                self.store,
                digest := capture_snapshot(self.agent_path, self.store, restorer.affected_path_keys),
            )
            changed_links = restorer.find_changed_links(live_snapshot)
            if (
                backup is None
                or changed_links
                or restorer.find_changed_files(live_snapshot)
                or restorer.find_extra_files(live_snapshot)
            ):
                generation = self._get_or_add_backup_generation(digest, target_generation)
                backup = backup or generation
            history.rollback = PendingRollback(
                to=target_generation, data=include_data, entry_ids=entry_ids, snapshot_digest=snapshot_digest
            )
            self.save_history()
            if not changed_links:
                break
            restorer.restore_links(changed_links)
        restorer.restore_files(
            live_snapshot, lambda key: self._iter_later_file_versions(key, target_generation), entry_ids
        )
        history.rollback = None
        if history.get_generation(target_generation).status in ("anchor", "accepted"):
            anchors = [
                generation.number
                for generation in history.generations[: target_generation + 1]
                if generation.status == "anchor"
            ]
            history.baseline, history.anchor = target_generation, anchors[-1]
        self.save_history()
        return backup, restorer.find_extra_files(live_snapshot)

    def resume_interrupted_rollback(self) -> None:
        """Complete the rollback that the history records as pending, if there is one."""
        if pending := self.history.rollback:
            logger.warning("The rollback to generation %d was interrupted; resuming it.", pending.to)
            self.roll_back(
                pending.to,
                include_data=pending.data,
                entry_ids=pending.entry_ids,
                snapshot_digest=pending.snapshot_digest,
            )

    def prune_snapshots(self) -> int:
        """Keep only the files of the anchor, baseline and last generation, and return the bytes freed."""
        self.resume_interrupted_rollback()
        history, retained_digests = self.history, set()
        for number in {history.anchor, history.baseline, len(history.generations) - 1} - {None, -1}:
            retained_digests |= {
                history.get_generation(number or 0).snapshot,
                *self.load_snapshot(number or 0).files.values(),
            }
        return self.store.delete_objects_except(retained_digests)
