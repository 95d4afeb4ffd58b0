"""Write copies of the scanned files without the chunks that are certain matches."""

import os
import shutil
import sqlite3
import stat
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path

from unknow.core.errors import UnknowError
from unknow.core.output import write_atomic
from unknow.core.staging import stage_directory
from unknow.identity.target import Target
from unknow.reporting.formatting import format_count
from unknow.stores.formats.chunks import Chunk, RedactedFile
from unknow.stores.formats.parser import FileParser
from unknow.stores.sqlite import copy_file_bytes
from unknow.text.phrase_index import Span
from unknow.workflows.erasure.scan.backups import find_entries_to_back_up
from unknow.workflows.erasure.scan.entries import REVIEW_FILE_NAME, ScanEntry, get_stat_signature
from unknow.workflows.erasure.scan.result import CopyResult
from unknow.workflows.erasure.scan.search import ChunkMatch, find_matches

_REVIEW_HEADER = (
    "These records were kept because their owner is uncertain, and a scan of this copy cannot find them.\n"
    "Locations refer to the original files. Review the records, then delete this file.\n\n"
)
_BACKUP_NOTE = "the original is in the quarantine, because not all that was removed may be the target's"
_MODIFIED_NOTE = "changed after it was scanned"


class Quarantine:
    """A private directory next to the copy, for files that cannot be redacted without a possible loss.

    Including such a file in the copy would leak the target. Omitting it would lose its other data once the
    original is deleted.
    """

    def __init__(self, copy_directory: Path, staging: ExitStack) -> None:
        self._copy_directory, self._staging = copy_directory, staging
        self.path: Path | None = None
        """The final location, or None while no file has been added."""

    @cached_property
    def _staged_tree(self) -> Path:
        # A previous quarantine may contain the only remaining copy of its files, so never reuse it.
        paths = (Path(f"{self._copy_directory}.quarantine-{number}") for number in count(1))
        self.path = next(path for path in paths if not os.path.lexists(path))
        tree = self._staging.enter_context(stage_directory(self.path))
        tree.chmod(0o700)
        return tree

    def reserve_path(self, relative_path: Path) -> Path:
        """Create the parent directories of `relative_path`, and return the staged path to write to."""
        destination = self._staged_tree / relative_path
        destination.parent.mkdir(parents=True, exist_ok=True)
        return destination


class RedactedCopyWriter:
    """Writer that copies every entry into a directory, omitting only certain matches."""

    def __init__(self, directory: Path, quarantine: Quarantine, targets: Sequence[Target]) -> None:
        self._directory, self._quarantine, self._targets = directory, quarantine, targets

    def write_copies(self, entries: Sequence[ScanEntry], matches: Sequence[ChunkMatch]) -> list[CopyResult]:
        """Write the redacted copies, and rescan each modified file to verify it.

        Args:
            entries: The scanned files, directories and links, parents first.
            matches: The matches in entries.

        Returns:
            The outcome for each file and link, and for each dropped directory.

        Raises:
            UnknowError: If an entry cannot be copied, so that the copy would be incomplete.
        """
        certain_chunks: defaultdict[ScanEntry, set[Chunk]] = defaultdict(set)
        uncertain_chunks: defaultdict[ScanEntry, set[Chunk]] = defaultdict(set)
        for match in matches:
            if match.identity == "target":
                certain_chunks[match.entry].add(match.chunk)
        for match in matches:
            if match.identity == "uncertain" and match.chunk not in certain_chunks[match.entry]:
                uncertain_chunks[match.entry].add(match.chunk)
        dropped = _find_dropped_entries(entries, matches, certain_chunks)
        backed_up = find_entries_to_back_up(matches)
        backed_up.update(entry for entry in dropped if entry.parsed_file.unread_reasons)
        spans = {match.chunk: match.target_spans for match in matches if match.target_spans}
        redacted: dict[ScanEntry, RedactedFile] = {}
        failures: dict[ScanEntry, str] = {}
        for entry in entries:
            try:
                if entry not in dropped and (
                    result := _redact_entry(entry, certain_chunks[entry] - {entry.name_chunk}, spans)
                ):
                    redacted[entry] = result
            except (UnknowError, sqlite3.Error) as error:
                failures[entry] = str(error)
        reparsed_entries = {
            entry: replace(entry, parsed_file=FileParser().parse(entry.path.name, result.data))
            for entry, result in redacted.items()
        }
        for entry in [
            entry
            for entry, copy in reparsed_entries.items()
            if copy.parsed_file.unread_reasons and not entry.parsed_file.unread_reasons
        ]:
            failures[entry] = (
                f"cleaning would corrupt it: {reparsed_entries.pop(entry).parsed_file.unread_reasons[0]}"
            )
            del redacted[entry]
        failures |= self._verify_redacted_files(reparsed_entries, matches)
        quarantined = {entry for entry in failures if certain_chunks[entry] or entry in redacted}
        omitted_entries = dropped | quarantined
        entry_by_real_path = {
            os.path.realpath(entry.path): entry for entry in entries if entry.kind != "link"
        }
        copies = []
        for entry in entries:
            try:
                if entry in dropped:
                    note = "it is named after a target, or its directory is"
                    copy = CopyResult(path=str(entry.path), outcome="dropped", note=note)
                elif entry.kind == "link":
                    copy = self._copy_link(
                        entry, entry_by_real_path.get(os.path.realpath(entry.path)), omitted_entries
                    )
                elif entry.kind == "directory":
                    self._copy_directory(entry)
                    continue
                else:
                    is_quarantined = entry in quarantined
                    copy = self._copy_file(
                        entry, redacted.get(entry), failures.get(entry, ""), is_quarantined
                    )
                if entry.kind == "file" and entry in backed_up and entry not in quarantined:
                    self._copy_file(entry, None, "", is_quarantined=True)
                    copy = copy.model_copy(
                        update={"note": "; ".join(filter(None, [copy.note, _BACKUP_NOTE]))}
                    )
            except OSError as error:
                raise UnknowError(
                    f"{entry.path}: cannot be copied: {error.strerror}. No copy was written, "
                    "because it would be incomplete."
                ) from None
            removed_count = len(certain_chunks[entry] - {entry.name_chunk}) if entry in redacted else 0
            copies.append(
                copy.model_copy(update={"removed": removed_count, "uncertain": len(uncertain_chunks[entry])})
            )
        self._write_review_file(matches, uncertain_chunks)
        return copies

    def _verify_redacted_files(
        self, reparsed_entries: Mapping[ScanEntry, ScanEntry], matches: Sequence[ChunkMatch]
    ) -> dict[ScanEntry, str]:
        """Rescan each redacted file, and return a failure reason for each that still has a certain match."""
        originals = {copy: entry for entry, copy in reparsed_entries.items()}
        # Without the removed records, a retained namesake or uncertain record can look certain.
        retained = {(match.entry, match.chunk.raw_text) for match in matches if match.identity != "target"}
        remaining, _ = find_matches(list(originals), self._targets)
        return {
            originals[match.entry]: f"a target remains in {match.chunk.location}"
            for match in reversed(remaining)
            if match.identity == "target"
            and match.hits
            and (originals[match.entry], match.chunk.raw_text) not in retained
        }

    def _copy_directory(self, entry: ScanEntry) -> None:
        if entry.parsed_file.unread_reasons:
            next(entry.path.iterdir(), None)  # Raises OSError if the directory cannot be listed.
        destination = self._directory / entry.relative_path
        destination.mkdir(exist_ok=True)
        destination.chmod(stat.S_IMODE(entry.path.stat().st_mode) | stat.S_IRWXU)

    def _copy_link(
        self, entry: ScanEntry, source: ScanEntry | None, omitted_entries: set[ScanEntry]
    ) -> CopyResult:
        path, destination = str(entry.path), self._directory / entry.relative_path
        if source in omitted_entries:
            return CopyResult(
                path=path, outcome="dropped", note="a link to something that is not in the copy"
            )
        if source is None:
            destination.symlink_to(entry.path.readlink())
            return CopyResult(path=path, outcome="unverified", note="a link that was not followed")
        destination.symlink_to(os.path.relpath(self._directory / source.relative_path, destination.parent))
        return CopyResult(path=path, outcome="copied")

    def _copy_file(
        self, entry: ScanEntry, redacted: RedactedFile | None, failure: str, is_quarantined: bool
    ) -> CopyResult:
        path = str(entry.path)
        destination = (
            self._quarantine.reserve_path(entry.relative_path)
            if is_quarantined
            else self._directory / entry.relative_path
        )
        if not os.path.lexists(entry.path):
            return CopyResult(path=path, outcome="refused", note="deleted during the scan")
        mode = entry.path.stat().st_mode
        if stat.S_ISFIFO(mode):
            os.mkfifo(destination, stat.S_IMODE(mode))
            return CopyResult(path=path, outcome="unverified", note="a named pipe")
        if not stat.S_ISREG(mode):
            return CopyResult(path=path, outcome="refused", note="a socket or device, which stores no data")
        with destination.open("xb") as file:
            if redacted:
                file.write(redacted.data)
            else:
                copy_file_bytes(entry.path, file)
            file.flush()
            (shutil.copymode if redacted else shutil.copystat)(entry.path, destination)
            os.fsync(file.fileno())
        if entry.parsed_file.is_database and not redacted:
            self._copy_database_sidecars(entry, destination)
        if failure:
            return CopyResult(path=path, outcome="refused" if is_quarantined else "unverified", note=failure)
        notes = [f"not read in full: {reason}" for reason in entry.parsed_file.unread_reasons[:1]]
        if get_stat_signature(entry.path) != entry.stat_signature:
            notes.append(_MODIFIED_NOTE)
        outcome = "unverified" if notes else "cleaned" if redacted else "copied"
        note = "; ".join(filter(None, [*notes, redacted.note if redacted else ""]))
        return CopyResult.model_validate({"path": path, "outcome": outcome, "note": note})

    def _copy_database_sidecars(self, entry: ScanEntry, database_copy: Path) -> None:
        """Copy the WAL and journal, which have no entries of their own and may contain commits."""
        for suffix in ("-wal", "-journal"):
            sidecar_path = Path(f"{entry.path.resolve()}{suffix}")
            if sidecar_path.is_file():
                destination = Path(f"{database_copy}{suffix}")
                with destination.open("wb") as file:
                    copy_file_bytes(sidecar_path, file)
                    file.flush()
                    shutil.copystat(sidecar_path, destination)
                    os.fsync(file.fileno())

    def _write_review_file(
        self, matches: Sequence[ChunkMatch], uncertain_chunks: Mapping[ScanEntry, set[Chunk]]
    ) -> None:
        """List the retained uncertain records that match only through a record that was removed."""
        locations: defaultdict[Path, list[str]] = defaultdict(list)
        for match in matches:
            if match.is_indirect and not match.is_kept and match.chunk in uncertain_chunks[match.entry]:
                locations[match.entry.relative_path].append(match.chunk.location)
        if locations:
            path = self._directory / REVIEW_FILE_NAME
            previous = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
            lines = [
                f"{name}: {format_count(len(items), 'record')}: {'; '.join(items)}\n"
                for name, items in locations.items()
            ]
            write_atomic(path, "".join([previous or _REVIEW_HEADER, *lines]), private=True)


def _find_dropped_entries(
    entries: Sequence[ScanEntry],
    matches: Sequence[ChunkMatch],
    certain_chunks: Mapping[ScanEntry, set[Chunk]],
) -> set[ScanEntry]:
    """Return the entries named after a target that contain no uncertain or namesake record."""
    retained = {
        match.entry
        for match in matches
        if match.identity != "target" and match.chunk not in certain_chunks[match.entry]
    }
    dropped: set[ScanEntry] = set()
    required_directories: set[Path] = set()
    for entry in reversed(entries):
        is_required = entry in retained or entry.relative_path in required_directories
        if entry.name_chunk in certain_chunks[entry] and not is_required:
            dropped.add(entry)
        else:
            required_directories.add(entry.relative_path.parent)
    return dropped


def _redact_entry(
    entry: ScanEntry, removed_chunks: set[Chunk], spans: Mapping[Chunk, Sequence[Span]]
) -> RedactedFile | None:
    """Return the file without removed_chunks, or None if unchanged. A chunk in spans loses only those."""
    parsed_file = entry.parsed_file
    if parsed_file.redact_spans and removed_chunks:
        return parsed_file.redact_spans({chunk for chunk in removed_chunks if chunk not in spans}, spans)
    # Always rebuild a database: its WAL may contain commits, and its free pages may contain facts without a
    # name.
    if parsed_file.redact and (removed_chunks or parsed_file.is_database):
        return parsed_file.redact(removed_chunks)
    if removed_chunks:
        raise UnknowError("only text, HTML, valid JSON and CSV, .xlsx and SQLite files can be cleaned")
    return None
