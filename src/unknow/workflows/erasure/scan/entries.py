"""Walk the scanned paths, including hidden files, and parse each file."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from unknow.core.errors import UnknowError
from unknow.core.output import LOCK_NAME, STAGING_SUFFIX
from unknow.core.progress import track_progress
from unknow.core.staging import is_staging_path
from unknow.stores.formats import parser, sqlite
from unknow.stores.formats.chunks import Chunk, ParsedFile
from unknow.stores.sqlite import read_file_bytes, resolve_symlink

MAX_TOTAL_BYTES = 512 * 1024**2
REVIEW_FILE_NAME = ".unknow-review"
"""File in a redacted copy that lists the uncertain records that a scan of the copy cannot find."""
_MAX_READ_ATTEMPTS = 3
_INCOMPLETE_RUN_REASON = (
    "left by a run that has not finished, so files may be missing. Run that command again"
)
_UNREAD_REASON_BY_MARKER = {
    LOCK_NAME: _INCOMPLETE_RUN_REASON,
    REVIEW_FILE_NAME: "lists uncertain records that were kept in this copy. Review them, then delete it",
}
EntryKind = Literal["file", "directory", "link"]


@dataclass(eq=False)
class ScanEntry:
    """A file, directory or symlink under a scanned path."""

    path: Path
    kind: EntryKind
    name_chunk: Chunk
    """The chunk that contains the entry's file name."""
    relative_path: Path
    """The entry's path relative to the root of a redacted copy."""
    parsed_file: ParsedFile = field(default_factory=ParsedFile)
    stat_signature: list[tuple[int, int]] = field(default_factory=list)
    """The result of `get_stat_signature` when the file was read."""
    sha256: str = ""
    """Empty if the file was not read, or is a database with sidecar files."""

    @property
    def chunks(self) -> list[Chunk]:
        """The name chunk, followed by the content chunks."""
        return [self.name_chunk, *self.parsed_file.chunks]


def read_scan_entries(roots: Sequence[Path], excluded_paths: Collection[Path]) -> list[ScanEntry]:
    """Walk roots and parse every file, up to MAX_TOTAL_BYTES in total.

    Args:
        roots: Files and directories. Symlinks below a root are not followed.
        excluded_paths: Resolved paths to skip, such as the scan's own outputs.

    Returns:
        The entries, parents first. A database's sidecar files are read with it and have no entries.

    Raises:
        UnknowError: If a root does not exist.
    """
    walked = (*_walk_root(root, len(roots) > 1, excluded_paths) for root in roots)
    entries = {entry.path.absolute(): entry for entry in walked}
    resolved_roots = [root.resolve() for root in roots]
    sidecars: set[Path] = set()
    total_bytes = 0
    with track_progress("Reading", len(entries)) as advance:
        for path, entry in entries.items():
            if entry.kind == "link":
                link_target = Path(os.path.realpath(path))
                if not (
                    os.access(link_target, os.F_OK) and any(map(link_target.is_relative_to, resolved_roots))
                ):
                    entry.parsed_file.unread_reasons.append(
                        "a symlink that is broken or points outside the scanned paths"
                    )
            elif entry.kind == "file" and path not in sidecars:
                total_bytes += _load_entry(entry, MAX_TOTAL_BYTES - total_bytes)
                if entry.parsed_file.is_database:
                    sidecars.update(
                        filter(
                            _is_database_sidecar,
                            (Path(f"{path}{suffix}") for suffix in sqlite.SIDECAR_SUFFIXES),
                        )
                    )
            is_root = entry.name_chunk.parent is None
            if path.name.endswith(STAGING_SUFFIX) or (is_root and is_staging_path(path)):
                entry.parsed_file.unread_reasons.append(_INCOMPLETE_RUN_REASON)
            elif reason := _UNREAD_REASON_BY_MARKER.get(path.name):
                entry.parsed_file.unread_reasons.append(reason)
            advance(1)
    return [entry for path, entry in entries.items() if path not in sidecars]


def _is_database_sidecar(path: Path) -> bool:
    """Return whether `path` was written by SQLite, and is not an unrelated file such as `shop-journal`."""
    try:
        stat_result = path.lstat()
        if not stat.S_ISREG(stat_result.st_mode):
            return False
        header = read_file_bytes(path, 4)
    except OSError:
        return False
    return not header or header.startswith(sqlite.SIDECAR_HEADERS)


def get_stat_signature(path: Path) -> list[tuple[int, int]]:
    """Return (size, mtime in ns) for path and for its WAL and journal, to detect modifications."""
    stat_results = (file.stat() for file in (path, *_find_sidecar_paths(path).values()))
    return [(stat_result.st_size, stat_result.st_mtime_ns) for stat_result in stat_results]


def _find_sidecar_paths(path: Path) -> dict[str, Path]:
    database = resolve_symlink(path)
    return {
        suffix: Path(database + suffix)
        for suffix in ("-wal", "-journal")
        if os.path.isfile(database + suffix)  # noqa: PTH113
    }


def _get_entry_kind(path: Path, *, follow_symlinks: bool) -> EntryKind:
    try:
        mode = path.stat(follow_symlinks=follow_symlinks).st_mode
    except OSError:  # The read reports the error later.
        return "file"
    return "link" if stat.S_ISLNK(mode) else "directory" if stat.S_ISDIR(mode) else "file"


def _walk_root(root: Path, include_root_name: bool, excluded_paths: Collection[Path]) -> Iterator[ScanEntry]:
    if not os.path.lexists(root):
        raise UnknowError(f"{root}: no such file or directory.")
    name, excluded_names = get_root_name(root), {path.name for path in excluded_paths}
    root_relative_path = Path(
        name if include_root_name or _get_entry_kind(root, follow_symlinks=True) == "file" else ""
    )
    pending: list[tuple[Path, Path, Chunk | None]] = [(root, root_relative_path, None)]
    while pending:
        path, relative_path, parent_chunk = pending.pop()
        kind = _get_entry_kind(path, follow_symlinks=parent_chunk is None)
        if kind != "link" and path.name in excluded_names and Path(os.path.realpath(path)) in excluded_paths:
            continue
        entry = ScanEntry(
            path,
            kind,
            Chunk(f"{kind} name", path.name if parent_chunk else name, parent=parent_chunk),
            relative_path,
        )
        yield entry
        try:
            children = sorted(path.iterdir(), reverse=True) if kind == "directory" else []
        except OSError as error:
            entry.parsed_file.unread_reasons.append(f"cannot be listed: {error.strerror}")
        else:
            pending += [(child, relative_path / child.name, entry.name_chunk) for child in children]


def get_root_name(root: Path) -> str:
    """Return the last component of root, resolving it first if that is "." or ".."."""
    return root.resolve().name if root.name in ("", "..") else root.name


def _load_entry(entry: ScanEntry, remaining_bytes: int) -> int:
    """Parse the file into entry, and return the number of bytes read and unpacked."""
    try:
        data, sidecars = _read_consistent_snapshot(entry, remaining_bytes)
    except (OSError, UnknowError) as error:
        entry.parsed_file.unread_reasons.append(
            f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)
        )
        return 0
    entry.sha256 = "" if sidecars else hashlib.sha256(data).hexdigest()
    file_parser = parser.FileParser()
    entry.parsed_file = file_parser.parse(entry.path.name, data, sidecars)
    return len(data) + file_parser.unpacked_bytes


def _read_consistent_snapshot(entry: ScanEntry, remaining_bytes: int) -> tuple[bytes, dict[str, bytes]]:
    path = entry.path
    if not stat.S_ISREG(path.stat().st_mode):  # Reading a FIFO would block indefinitely.
        raise UnknowError("not a regular file")
    for _ in range(_MAX_READ_ATTEMPTS):
        entry.stat_signature = get_stat_signature(path)
        size = sum(size for size, _ in entry.stat_signature)
        if size > parser.MAX_FILE_BYTES:
            raise UnknowError(f"larger than the limit of {parser.MAX_FILE_BYTES:,} bytes. Split it")
        if size > remaining_bytes:
            raise UnknowError(f"over the limit of {MAX_TOTAL_BYTES:,} bytes per scan. Scan it separately")
        data = read_file_bytes(path)
        sidecar_paths = _find_sidecar_paths(path) if data.startswith(sqlite.MAGIC_BYTES) else {}
        sidecars = {suffix: sidecar_path.read_bytes() for suffix, sidecar_path in sidecar_paths.items()}
        if get_stat_signature(path) == entry.stat_signature:
            return data, sidecars
    raise UnknowError("kept changing while it was read. Scan a backup of it")
