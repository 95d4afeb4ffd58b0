"""Decide which records of a memory to delete or list, and delete them in one transaction."""

import sqlite3
from collections.abc import Collection, Sequence
from operator import attrgetter

from ahocorasick_rs import AhoCorasick, Implementation

from unknow.agents.memory import BUILTIN_TABLES, MemoryEntry, index_entry, read_entries
from unknow.agents.tombstones import (
    build_record_key,
    find_unresolved_records,
    mark_kept_records,
    mark_unresolved_records,
    write_fingerprint_tombstones,
    write_tombstones,
)
from unknow.core.errors import UnknowError
from unknow.identity.matching import TargetMatcher
from unknow.identity.target import Target
from unknow.stores.sqlite_deletion import find_foreign_key_violations
from unknow.text.decoding import extract_strings
from unknow.text.names import build_name_forms, is_person_name
from unknow.text.normalization import normalize_text
from unknow.workflows.erasure.purge import row_deletion
from unknow.workflows.erasure.purge.memory_records import (
    SCHEMA_TABLE,
    MemoryRecord,
    RecordMatch,
    find_subject_matches,
    match_memory_records,
    read_memory_records,
)
from unknow.workflows.erasure.purge.phrases import build_literal_phrases, build_name_phrases
from unknow.workflows.erasure.scan.mixed_records import has_other_person_label, has_text_about_other_person

_MIN_DISTINCTIVE_LENGTH = 30
_COPY_REASON = "it repeats the text of a removed entry, but may be another person's"
REFERENCE_REASON = "it refers to a removed row, but may be another person's"


def _format_row(values: Sequence[object]) -> str:
    parts = (
        " ".join(extract_strings(value)) if isinstance(value, bytes) else str(value)
        for value in values
        if value is not None
    )
    return "\n".join(["", *parts, ""])


def _get_selectors(record: MemoryRecord) -> set[str]:
    return {record.location, record.table if record.entry_id is None else str(record.entry_id)}


def _build_subject_key(subject: str) -> str:
    return build_record_key("subject", [subject.casefold()])


def _repair_search_index(connection: sqlite3.Connection, entries: Sequence[MemoryEntry]) -> None:
    """Make the index agree with `entries`, because a manually edited entry leaves stale terms in it."""
    stale_rows = dict(connection.execute("SELECT rowid, words FROM entry_words"))
    unindexed_entries = []
    for entry in entries:
        if stale_rows.get(entry.id) == normalize_text(f"{entry.subject} {entry.text}"):
            del stale_rows[entry.id]
        else:
            unindexed_entries.append(entry)
    connection.executemany("DELETE FROM entry_words WHERE rowid = ?", [(rowid,) for rowid in stale_rows])
    for entry in unindexed_entries:
        index_entry(connection, entry)


class PurgeTransaction:
    """The decisions and deletions of one purge, within the transaction of `connection`."""

    def __init__(self, connection: sqlite3.Connection, targets: Sequence[Target]) -> None:
        self._connection = connection
        self.records = read_memory_records(connection)
        names = [target.name for target in targets]
        unresolved = find_unresolved_records(connection, self.records, attrgetter("key"), names)
        subjects = {record.subject for record in self.records if record.subject}
        self._linked_subjects = find_unresolved_records(connection, subjects, _build_subject_key, names)
        self.matches, self.targets = match_memory_records(self.records, targets, unresolved)
        self._listed_keys: dict[MemoryRecord, str] = {}
        self.reasons: dict[str, str] = {}
        """Why each retained record is listed, by record key. Set by `delete_certain_matches`."""
        for match in self.matches.values():
            if match.linked_subject:
                self._linked_subjects.setdefault(match.linked_subject, set()).update(match.target_names)
        for record, match in find_subject_matches(self.records, self._linked_subjects):
            self.matches.setdefault(record, match)

    def get_removed_entries(self) -> list[MemoryRecord]:
        """Return the entries that are certain matches, oldest first."""
        return [record for record in self.records if record.entry_id is not None and self._is_certain(record)]

    def get_listed_entry_ids(self) -> set[int | None]:
        """Return the ids of the entries that `delete_certain_matches` listed."""
        return {record.entry_id for record in self._listed_keys}

    def confirm_matches(self, remove: Collection[str], keep: Collection[str]) -> None:
        """Make the listed records that `remove` selects certain. Call it before `delete_certain_matches`.

        Raises:
            UnknowError: If a selector in `remove` selects no listed record, or one that `keep` selects too.
        """
        listed = [
            record
            for record in self.records
            if (record in self.matches or record.unread_reasons)
            and not self._is_certain(record)
            and record.table != SCHEMA_TABLE
        ]
        for record in self._select_records("remove", remove, listed):
            if not _get_selectors(record).isdisjoint(keep):
                raise UnknowError(f"{record.location} is in both keep and remove. Nothing was changed.")
            self.matches[record] = RecordMatch(self.matches.get(record, RecordMatch(set())).target_names)

    def dismiss_matches(self, keep: Collection[str]) -> None:
        """Drop the records that `keep` selects from `reasons`, and store that decision for `scan`.

        Call it after `delete_certain_matches`.

        Raises:
            UnknowError: If a selector selects no listed record. The caller must roll the transaction back.
        """
        for record in self._select_records("keep", keep, self._listed_keys):
            key = self._listed_keys[record]
            self.reasons.pop(key, None)
            names = self.matches[record].target_names if record in self.matches else ()
            mark_kept_records(self._connection, [(key, name) for name in names])

    def _select_records(
        self, option: str, selectors: Collection[str], listed: Collection[MemoryRecord]
    ) -> list[MemoryRecord]:
        if invalid := sorted(set(selectors) - {*_get_selectors(record) for record in listed}):
            is_certain = any(
                self._is_certain(record) and invalid[0] in _get_selectors(record) for record in self.matches
            )
            detail = " It is a certain match, which a purge always deletes." if is_certain else ""
            raise UnknowError(f"{option}: {invalid[0]!r} is not a listed match.{detail} Nothing was changed.")
        return [record for record in listed if not _get_selectors(record).isdisjoint(selectors)]

    def delete_certain_matches(self) -> dict[str, int]:
        """Delete the certain matches, store the tombstones, and return the deleted row count by table."""
        connection, removed = self._connection, self.get_removed_entries()
        preexisting_violations = find_foreign_key_violations(connection)
        connection.executemany("DELETE FROM entries WHERE id = ?", [(record.entry_id,) for record in removed])
        retained = read_entries(connection)
        _repair_search_index(connection, retained)
        write_tombstones(connection, (*build_name_phrases(target) for target in self.targets))
        write_tombstones(
            connection, (*build_literal_phrases(target) for target in self.targets), is_literal=True
        )
        write_fingerprint_tombstones(connection, "".join(target.fingerprints for target in self.targets))

        matched_names = {*match.target_names for match in self.matches.values() if not match.reason}
        name_forms = [
            build_name_forms(target.name, target.aliases)
            for target in self.targets
            if target.name in matched_names
        ]
        rows = [record for record in self.records if record.entry_id is None]
        # A copy in a history or queue table may not name its subject. A short text must be a whole value.
        texts = {record.chunk.prose for record in removed} - {entry.text for entry in retained}
        patterns = [text if len(text) >= _MIN_DISTINCTIVE_LENGTH else f"\n{text}\n" for text in texts]
        # The noncontiguous NFA is the fastest automaton to build.
        copy_matcher = AhoCorasick(patterns, implementation=Implementation.NoncontiguousNFA)
        entry_ids = {record.chunk.prose: record.entry_id for record in removed}
        for row in rows:
            if row not in self.matches and (
                copied_texts := copy_matcher.find_matches_as_strings(_format_row(row.values))
            ):
                # The text names no target, so only a reference to the entry attributes the row.
                is_linked = any(map(self._is_certain, row.parents)) or any(
                    text in entry_ids and entry_ids[text] in row.values for text in copied_texts
                )
                is_target_row = is_linked and not has_other_person_label(row.chunk, name_forms)
                self.matches[row] = RecordMatch(matched_names, "" if is_target_row else _COPY_REASON)

        keys_to_delete = {row.key for row in rows if self._is_certain(row)}
        retained_rows = {*(row.key, row.location) for row in rows if not self._is_certain(row)}
        matcher = TargetMatcher(self.targets)

        def should_delete(table: str, rowid: int | None, values: Sequence[object]) -> bool:
            if (key := build_record_key(table, values)) in keys_to_delete:
                return True
            if key in retained_rows or f"{table} rowid {rowid}" in retained_rows:
                return False
            # A trigger inserted this row during the purge.
            text = _format_row(values)
            return bool(copy_matcher.find_matches_as_indexes(text) or matcher.find(text))

        def is_protected(location: str) -> bool:
            row = rows_by_location.get(location)
            if row is None or self._is_certain(row):
                return False
            return row in self.matches or has_text_about_other_person(row.chunk, name_forms)

        rows_by_location = {row.location: row for row in rows}
        row_counts, uncertain_locations = row_deletion.delete_rows(
            connection, should_delete, is_person_name, BUILTIN_TABLES, preexisting_violations, is_protected
        )
        self._mark_retained_records(set(uncertain_locations), matched_names)
        return row_counts

    def _is_certain(self, record: MemoryRecord) -> bool:
        return record in self.matches and not self.matches[record].reason

    def _mark_retained_records(self, uncertain_locations: Collection[str], matched_names: set[str]) -> None:
        # An entry has no foreign key, so one that was not matched is needed only as the parent of a row.
        parents = {*record.parents for record in self.records}
        records = [
            record
            for record in self.records
            if record.entry_id is None or record in self.matches or record.unread_reasons or record in parents
        ]
        remaining = read_memory_records(self._connection, {record.entry_id for record in records})
        remaining_by_key = {record.key: record for record in remaining}
        remaining_by_location = {
            record.location: record for record in remaining if " rowid " in record.location
        }

        def find_remaining(record: MemoryRecord) -> MemoryRecord | None:
            # A row whose foreign key was set to NULL has a new key, but keeps its rowid until compaction.
            return remaining_by_key.get(record.key) or (
                None if self._is_certain(record) else remaining_by_location.get(record.location)
            )

        marks = [
            *((_build_subject_key(subject), name) for name in names)
            for subject, names in self._linked_subjects.items()
        ]
        for record in records:
            if not (current := find_remaining(record)):
                continue
            match = self.matches.get(record)
            is_dangling = current.key == record.key and not all(map(find_remaining, record.parents))
            if match and not match.reason:
                match = RecordMatch(match.target_names, "a trigger or a view kept it from being deleted")
            elif not match and (is_dangling or record.location in uncertain_locations):
                match = RecordMatch(matched_names, REFERENCE_REASON)
            if match:
                marks += [(current.key, name) for name in match.target_names]
            if match or record.unread_reasons:
                self._listed_keys[record] = current.key
                self.reasons[current.key] = (
                    match.reason if match else f"not read in full: {record.unread_reasons[0]}"
                )
        mark_unresolved_records(self._connection, marks)
