"""Restore a memory file or single entries without undoing a purge."""

import logging
import shutil
import sqlite3
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from dataclasses import astuple
from pathlib import Path

from unknow.agents.memory import Memory, index_entry
from unknow.core.errors import UnknowError
from unknow.stores.sqlite import connect_read_only
from unknow.workflows.evolution.store import SnapshotStore

logger = logging.getLogger(__name__)


def _read_tombstones(path: Path) -> set[bytes] | None:
    """Return the tombstone digests in path, or None if it is not a memory file."""
    with suppress(UnknowError, sqlite3.Error), closing(connect_read_only(path)) as connection:
        return {digest for (digest,) in connection.execute("SELECT digest FROM tombstones")}
    return None


def restore_memory_entries(snapshot_path: Path, live_path: Path, entry_ids: Collection[int]) -> None:
    """Restore single entries in one transaction. After a purge, entries are only removed.

    Args:
        snapshot_path: The stored copy of the memory.
        live_path: The memory file to change.
        entry_ids: The entries to restore. Those that the stored copy lacks are removed.
    """
    if not entry_ids:
        return
    was_purged = (_read_tombstones(live_path) or set()) - (_read_tombstones(snapshot_path) or set())
    with (
        Memory(snapshot_path, detached=True) as source,
        Memory(live_path) as memory,
        memory.transaction() as connection,
    ):
        entries = {} if was_purged else {entry.id: entry for entry in source.list()}
        for entry_id in entry_ids:
            memory.remove(entry_id)
            if entry := entries.get(entry_id):
                statement = "INSERT INTO entries (id, text, subject, created) VALUES (?, ?, ?, ?)"
                connection.execute(statement, astuple(entry))
                index_entry(connection, entry)


def prepare_memory_for_restore(
    snapshot_path: Path, live_path: Path, later_versions: Iterable[Path], store: SnapshotStore
) -> Path:
    """Return the database file to restore, so that no purged entry comes back.

    Args:
        snapshot_path: The stored copy that the rollback targets.
        live_path: The current file.
        later_versions: Stored copies of the same file from later generations, newest first.
        store: Provides scratch space.

    Returns:
        snapshot_path if there was no purge since. Otherwise a copy of the purged file without the entries
        that the snapshot lacks.
    """
    if (snapshot_tombstones := _read_tombstones(snapshot_path)) is None:
        return snapshot_path
    purged_path = next(
        (
            path
            for path in (live_path, *later_versions)
            if (_read_tombstones(path) or set()) - snapshot_tombstones
        ),
        None,
    )
    if purged_path is None:
        return snapshot_path
    shutil.copyfile(
        store.get_object_path(store.put_file(live_path)) if purged_path == live_path else purged_path,
        output_path := store.new_scratch_path(),
    )
    with (
        Memory(snapshot_path, detached=True) as snapshot_memory,
        Memory(output_path) as output_memory,
        output_memory.transaction(),
    ):
        snapshot_entries = set(snapshot_memory.list())
        for entry in output_memory.list():
            if entry not in snapshot_entries:
                output_memory.remove(entry.id)
    logger.warning("%s was purged after that snapshot, so deleted entries were not restored.", live_path)
    return output_path
