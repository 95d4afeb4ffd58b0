"""Write a snapshot over the live files. Each step is idempotent, so a restore can be resumed."""

import shutil
import sqlite3
import stat
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path

from unknow.agents.memory import BUSY_TIMEOUT_SECONDS
from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists, is_dir, is_file
from unknow.core.output import fsync_path
from unknow.workflows.evolution import symlinks
from unknow.workflows.evolution.memory_restore import prepare_memory_for_restore, restore_memory_entries
from unknow.workflows.evolution.snapshots import SQLITE_SIDECAR_SUFFIXES, Snapshot
from unknow.workflows.evolution.store import SnapshotStore, is_sqlite_database


def _replace_file_atomically(source_path: Path, live_path: Path, default_mode: int) -> None:
    live_path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = live_path.with_name(".unknow-rollback.tmp")
    temporary_path.unlink(missing_ok=True)
    temporary_path.touch(0o600)
    shutil.copyfile(source_path, temporary_path)
    fsync_path(temporary_path)
    temporary_path.chmod(stat.S_IMODE(live_path.stat().st_mode) if exists(live_path) else default_mode)
    temporary_path.replace(live_path)
    fsync_path(live_path.parent)


def _overwrite_database(source_path: Path, live_path: Path) -> None:
    """Overwrite in one transaction that open connections see. A new file would conflict with the old WAL."""
    with closing(sqlite3.connect(live_path, timeout=BUSY_TIMEOUT_SECONDS)) as live_connection:
        # Take the lock first, with a timeout: backup() would wait for a writer indefinitely.
        live_connection.execute("BEGIN EXCLUSIVE")
        live_connection.rollback()
        with closing(sqlite3.connect(f"{source_path.as_uri()}?immutable=1", uri=True)) as source_connection:
            source_connection.backup(live_connection)


class SnapshotRestorer:
    """Restores one snapshot. Each `live_snapshot` argument must already be recorded in the history."""

    def __init__(
        self, target: Snapshot, store: SnapshotStore, agent_path: Path, *, include_data: bool, confined: bool
    ) -> None:
        self._target = target
        self._store = store
        self._agent_path = agent_path
        self._agent_directory = agent_path.parent
        self._sources = [
            source
            for source, files in target.sources.items()
            if files
            and (include_data or source not in target.data)
            and not (confined and Path(source).is_absolute())
        ]
        self._path_keys = {*target.sources[source] for source in self._sources}
        self.affected_path_keys = [*self._sources, *sorted(self._path_keys)]

    def verify_and_recover_files(self) -> None:
        """Verify the snapshot's stored files, and let SQLite recover interrupted writes in live databases."""
        for path_key in self._path_keys:
            self._store.get_verified_object_path(self._target.files[path_key])
        for live_path in (self._agent_directory / path_key for path_key in self._target.files):
            if is_file(live_path) and any(
                exists(Path(f"{live_path}{suffix}")) for suffix in SQLITE_SIDECAR_SUFFIXES
            ):
                with (
                    suppress(sqlite3.Error),
                    closing(sqlite3.connect(live_path, timeout=BUSY_TIMEOUT_SECONDS)) as connection,
                ):
                    connection.execute("SELECT count(*) FROM sqlite_master")

    def _get_directory_file_keys(self, live_snapshot: Snapshot) -> set[str]:
        """Return the path keys of the live files inside the directories to restore."""
        directories = [source for source in self._sources if source not in self._target.files]
        return {*live_snapshot.sources.get(directory, ()) for directory in directories}

    def find_changed_links(self, live_snapshot: Snapshot) -> list[str]:
        """Return the symlinks to restore. Raise `UnknowError` if an obstructing path cannot be backed up."""
        candidate_keys = symlinks.expand_with_parents(
            [*self._path_keys, *self._get_directory_file_keys(live_snapshot)]
        )
        changed_links = symlinks.find_changed_symlinks(
            self._target.links, live_snapshot.links, candidate_keys
        )
        directories = symlinks.expand_with_parents(self._path_keys) - self._path_keys
        for path_key in sorted(directories | self._path_keys):
            live_path, parents = self._agent_directory / path_key, set(map(str, Path(path_key).parents))
            if (
                path_key in changed_links
                and Path(path_key).is_absolute()
                and not {path_key, *parents} & set(self._sources)
            ):
                raise UnknowError(f"{live_path}: this symlink has changed, and is outside the agent's files.")
            if exists(live_path) and not live_path.is_symlink() and parents.isdisjoint(changed_links):
                expected_type = (
                    "symlink"
                    if path_key in changed_links
                    else "directory"
                    if path_key in directories
                    else "file"
                )
                if is_dir(live_path) != (expected_type == "directory"):
                    raise UnknowError(
                        f"{live_path}: was a {expected_type} in the snapshot. Move it, and roll back again."
                    )
        return changed_links

    def restore_links(self, path_keys: Iterable[str]) -> None:
        """Set each symlink in path_keys to its state in the snapshot."""
        for path_key in path_keys:
            symlinks.restore_symlink(path_key, self._target.links.get(path_key), self._agent_directory)

    def find_extra_files(self, live_snapshot: Snapshot) -> list[str]:
        """Return the path keys of live files in restored directories that the snapshot lacks."""
        return sorted(self._get_directory_file_keys(live_snapshot) - self._target.files.keys())

    def find_changed_files(self, live_snapshot: Snapshot) -> list[str]:
        """Return the path keys of the files to write, with the agent file last."""
        changed_keys = [
            path_key
            for path_key in self._path_keys
            if live_snapshot.files.get(path_key) != self._target.files[path_key]
        ]
        return sorted(changed_keys, key=lambda path_key: (path_key == self._agent_path.name, path_key))

    def restore_files(
        self,
        live_snapshot: Snapshot,
        get_later_versions: Callable[[str], Iterable[Path]],
        entry_ids: list[int] | None,
    ) -> None:
        """Remove the extra files and write the changed ones.

        Args:
            live_snapshot: The snapshot of the live files.
            get_later_versions: Maps a path key to its later stored versions, in which to look for a purge.
            entry_ids: The only memory entries to restore. None restores the whole memory file.
        """
        for path_key in self.find_extra_files(live_snapshot):
            (self._agent_directory / path_key).unlink(missing_ok=True)
        for path_key in self.find_changed_files(live_snapshot):
            live_path = (self._agent_directory / path_key).resolve()
            stored_path = self._store.get_object_path(self._target.files[path_key])
            is_memory = path_key == (self._target.config or {}).get("memory")
            if is_memory and entry_ids is not None and is_file(live_path) and is_sqlite_database(live_path):
                restore_memory_entries(stored_path, live_path, entry_ids)
                continue
            if is_sqlite_database(stored_path):
                stored_path = prepare_memory_for_restore(
                    stored_path, live_path, get_later_versions(path_key), self._store
                )
                if is_file(live_path) and is_sqlite_database(live_path):
                    _overwrite_database(stored_path, live_path)
                    continue
                for suffix in SQLITE_SIDECAR_SUFFIXES:
                    Path(f"{live_path}{suffix}").unlink(missing_ok=True)
            _replace_file_atomically(stored_path, live_path, self._target.modes.get(path_key, 0o600))
