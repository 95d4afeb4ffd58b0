"""Apply the matching of `scan` to the entries and user tables of a memory, one record at a time."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched, pairwise
from pathlib import Path

from unknow.agents.memory import BUILTIN_TABLES
from unknow.agents.tombstones import build_record_key
from unknow.identity.fact_extraction import starts_with_pronoun
from unknow.identity.matching import TargetMatch
from unknow.identity.people import find_other_people, is_other_person_label
from unknow.identity.target import ResolvedTarget, Target
from unknow.stores.formats.chunks import Chunk, ParsedFile, build_record_chunk
from unknow.stores.formats.parser import FileParser
from unknow.stores.records import normalize_field_name
from unknow.stores.sqlite import build_row_fields, get_table_columns, read_tables
from unknow.text.names import NameForms, build_name_forms
from unknow.text.normalization import normalize_text
from unknow.workflows.erasure.purge.entry_ownership import (
    classify_mentions,
    find_owner_labels,
    is_category_label,
)
from unknow.workflows.erasure.scan.attribution import UNRESOLVED
from unknow.workflows.erasure.scan.entries import ScanEntry
from unknow.workflows.erasure.scan.mixed_records import OTHER_PERSON_REASON, blank_spans
from unknow.workflows.erasure.scan.partial_names import PARTIAL_NAME_REASON
from unknow.workflows.erasure.scan.search import ChunkMatch, find_matches

SCHEMA_TABLE = "sqlite_master"
_PRONOUN_REASON = "it starts with a pronoun, and follows an entry about the target"
_ROLE_REASON = "it names the target only in a role, such as its author or a contact"
_OTHER_SUBJECT_REASON = "it matches the target, but its subject may be another person"
_SAME_SUBJECT_REASON = "it has the subject of an entry that may be about the target"
_SELECT_ENTRIES = """SELECT id, CAST(text AS TEXT), subject FROM entries
WHERE :ids IS NULL OR id IN (SELECT value FROM json_each(:ids)) ORDER BY id"""
_DECODING_BATCH_SIZE = 100
_NO_PATH, _NO_NAME = Path(), Chunk("", "")
_OWNER_COLUMN = re.compile(r"(?:subject|user|customer|client|patient|member|owner|account)(?: ?id)?")
_IDENTIFIER = re.compile(r"\w(?:[\w.@+-]*\w)?")
_SCHEMA_REASON = "the schema matches the target, and a purge does not change the schema"


@dataclass(eq=False)
class MemoryRecord:
    """An entry, a row of a user's table, or a schema statement."""

    table: str
    values: tuple[object, ...]
    chunk: Chunk
    entry_id: int | None = None
    unread_reasons: list[str] = field(default_factory=list)
    """One reason for each part of the record that could not be read."""
    parents: Sequence[MemoryRecord] = ()

    @property
    def location(self) -> str:
        """The record's position, such as "entry 7" or "notes rowid 3"."""
        return self.chunk.location

    @property
    def subject(self) -> str:
        """An entry's subject, or "" for a row."""
        return "" if self.entry_id is None else self.chunk.title.strip()

    @property
    def key(self) -> str:
        """A content-based identifier, because VACUUM may renumber rows."""
        return build_record_key(self.table, self.values)


@dataclass
class RecordMatch:
    """The targets that a memory record matches, and whether the match is certain."""

    target_names: set[str]
    reason: str = ""
    """Why the record must not be deleted, or "" if the match is certain."""
    mentions_other_people: bool = False
    linked_subject: str = ""
    """The entry's subject, if it may be an identifier of the target that the user did not supply."""
    is_demoted: bool = False
    """Whether the search considered the match certain, although the record may be another person's."""


class _RecordEntry(ScanEntry):
    """A scan entry for one record, because adjacent records are not parts of one document."""

    @property
    def chunks(self) -> list[Chunk]:
        """The record's chunk. There is no file name to search."""
        return self.parsed_file.chunks


def read_memory_records(
    connection: sqlite3.Connection, entry_ids: Collection[int | None] | None = None
) -> list[MemoryRecord]:
    """Return the entries in order, then the rows and schema statements of the user's tables.

    Args:
        connection: The memory database.
        entry_ids: The entries to return, or None for all.
    """
    records = {}
    id_list = None if entry_ids is None else json.dumps(list(entry_ids))
    for entry_id, text, stored_subject in connection.execute(_SELECT_ENTRIES, {"ids": id_list}):
        subject = str(stored_subject)
        chunk = Chunk(f"entry {entry_id}", f"{subject}\n{text}", prose=text, title=subject)
        records[f"entries rowid {entry_id}"] = MemoryRecord(
            "entries", (entry_id, text, subject), chunk, entry_id
        )
    has_user_tables = bool(get_table_columns(connection).keys() - BUILTIN_TABLES)
    tables, parents = read_tables(connection) if has_user_tables else ([], {})
    for table in tables:
        columns = list(map(normalize_field_name, table.columns))
        for location, row in () if table.name in BUILTIN_TABLES else table.rows.items():
            blobs = [FileParser().parse_blob(value) for value in row if isinstance(value, bytes)]
            blob_text = "\n".join(chunk.raw_text for blob in blobs for chunk in blob.chunks)
            chunk = build_record_chunk(
                location, build_row_fields(columns, row), table.name, extra_text=blob_text
            )
            unread_reasons = [f"a BLOB is {reason}" for blob in blobs for reason in blob.unread_reasons]
            records[location] = MemoryRecord(table.name, row, chunk, unread_reasons=unread_reasons)
    for location in records.keys() & parents.keys():
        records[location].parents = [records[parent] for parent in parents[location] if parent in records]
    statements = connection.execute("SELECT rowid, tbl_name, sql FROM sqlite_master WHERE sql NOT NULL")
    return [
        *records.values(),
        *(
            MemoryRecord(SCHEMA_TABLE, (sql,), Chunk(f"{SCHEMA_TABLE} rowid {rowid}", sql))
            for rowid, table_name, sql in statements
            if not table_name.startswith(BUILTIN_TABLES[1] + "_") and table_name not in BUILTIN_TABLES
        ),
    ]


def match_memory_records(
    records: Sequence[MemoryRecord], targets: Sequence[Target], unresolved: Mapping[MemoryRecord, set[str]]
) -> tuple[dict[MemoryRecord, RecordMatch], list[ResolvedTarget]]:
    """Find the records that match a target, and decide which of them certainly belong to targets alone.

    Args:
        records: The result of `read_memory_records`. Decoding failures are added to their `unread_reasons`.
        targets: The targets as the user specified them.
        unresolved: The records that a previous purge listed, each with the names of its targets.

    Returns:
        The matches, and the targets with the identifiers that certain matches add.
    """
    record_by_entry = {
        _RecordEntry(
            _NO_PATH, "file", _NO_NAME, _NO_PATH, ParsedFile([record.chunk], record.unread_reasons)
        ): record
        for record in records
    }
    for batch in batched(record_by_entry, _DECODING_BATCH_SIZE, strict=False):
        # Few records embed data, so one check of the concatenated batch usually suffices.
        batch_text = "\n;\n".join(entry.chunks[0].raw_text for entry in batch)
        if _decode_embedded_data(ParsedFile([Chunk("", batch_text)])):
            for entry in batch:
                _decode_embedded_data(entry.parsed_file)
    unresolved_chunks = {record.chunk for record in unresolved}
    matches, enriched_targets = _search_records(record_by_entry, targets, unresolved_chunks)
    # The search derives identifiers from the matches that it considers certain. Repeat it without those that
    # were demoted afterwards.
    demoted = {record: match for record, match in matches.items() if match.is_demoted}
    if demoted and _count_identifiers(enriched_targets) > _count_identifiers(targets):
        unresolved_chunks |= {record.chunk for record in demoted}
        matches, enriched_targets = _search_records(record_by_entry, targets, unresolved_chunks)
        matches |= {record: match for record, match in demoted.items() if record in matches}
    name_forms = {target.name: build_name_forms(target.name, target.aliases) for target in enriched_targets}
    for record, match in _find_weak_matches(records, matches, name_forms):
        matches.setdefault(record, match)
    for record, target_names in unresolved.items():
        matches.setdefault(record, RecordMatch(target_names, UNRESOLVED.reason))
    return matches, enriched_targets


def find_subject_matches(
    records: Sequence[MemoryRecord], names_by_subject: Mapping[str, set[str]]
) -> Iterator[tuple[MemoryRecord, RecordMatch]]:
    """Yield an uncertain match for each record that has or quotes a subject that may be a target's.

    Args:
        records: The result of `read_memory_records`.
        names_by_subject: The names of the targets that each subject may identify.
    """
    names_by_label = {subject.casefold(): names for subject, names in names_by_subject.items()}
    # A plain word or number, such as "user" or "7", identifies a person only as a subject or an owner column.
    identifiers = {label for label in names_by_label if not label.isalpha() and not label.isdigit()}
    for record in records if names_by_label else ():
        owners = [value for key, value in record.chunk.fields if _OWNER_COLUMN.fullmatch(key)]
        labels = {
            *map(str.casefold, (record.subject, *owners)),
            *identifiers.intersection(_IDENTIFIER.findall(record.chunk.raw_text.casefold())),
        }
        if target_names := {*names_by_label.get(label, ()) for label in labels}:
            yield record, RecordMatch(target_names, _SAME_SUBJECT_REASON)


def _decode_embedded_data(parsed_file: ParsedFile) -> bool:
    """Decode the data in the only chunk of `parsed_file`, and return whether there was any."""
    text = parsed_file.chunks[0].raw_text
    FileParser().decode_embedded_data(parsed_file, text.encode(errors="replace"))
    return parsed_file.chunks[0].raw_text != text or bool(parsed_file.unread_reasons)


def _count_identifiers(targets: Sequence[Target]) -> int:
    return sum(len(target.aliases) + len(target.secrets) for target in targets)


def _search_records(
    record_by_entry: Mapping[_RecordEntry, MemoryRecord],
    targets: Sequence[Target],
    unresolved_chunks: set[Chunk],
) -> tuple[dict[MemoryRecord, RecordMatch], list[ResolvedTarget]]:
    chunk_matches, enriched_targets = find_matches(list(record_by_entry), targets, unresolved_chunks)
    matches_by_chunk: defaultdict[Chunk, list[ChunkMatch]] = defaultdict(list)
    for chunk_match in chunk_matches:
        matches_by_chunk[chunk_match.chunk].append(chunk_match)
    name_forms = {target.name: build_name_forms(target.name, target.aliases) for target in enriched_targets}
    matches = {
        record: _build_record_match(record, matches_by_chunk[record.chunk], name_forms)
        for record in record_by_entry.values()
        if record.chunk in matches_by_chunk
    }
    return matches, enriched_targets


def _build_record_match(
    record: MemoryRecord, chunk_matches: Sequence[ChunkMatch], name_forms: Mapping[str, NameForms]
) -> RecordMatch:
    target_names = {chunk_match.target for chunk_match in chunk_matches}
    references = [match for match in chunk_matches if match.identity == "target" or match.is_mixed]
    certain_names = [name_forms[reference.target] for reference in references]
    if not certain_names:
        return RecordMatch(target_names, chunk_matches[0].reason)
    if record.table == SCHEMA_TABLE:
        return RecordMatch(target_names, _SCHEMA_REASON)
    # People named inside a protected text are part of that text, so blank out its spans.
    quotations = [hit.span for chunk_match in chunk_matches for hit in chunk_match.hits if hit.kind == "text"]
    text = blank_spans(record.chunk.raw_text, quotations)
    match = RecordMatch(target_names)
    if not quotations:
        hits = [*reference.hits for reference in references]
        match.reason, match.linked_subject = _check_ownership(record, hits, certain_names)
    if any(reference.is_mixed for reference in references):
        match.reason = OTHER_PERSON_REASON
    match.is_demoted = bool(match.reason)
    match.mentions_other_people = not match.reason and bool(find_other_people(text, certain_names))
    return match


def _check_ownership(
    record: MemoryRecord, hits: Sequence[TargetMatch], targets: Sequence[NameForms]
) -> tuple[str, str]:
    """Return the `reason` and the `linked_subject` of a record that certainly refers to `targets`."""
    subject, chunk = record.subject, record.chunk
    name_parts = {*map(normalize_text, name_forms.short_forms) for name_forms in targets}
    if subject and (
        any(hit.span.start < len(chunk.title) for hit in hits) or normalize_text(subject) in name_parts
    ):
        return "", ""
    text = "\n".join(f"{key}: {value}" for key, value in chunk.fields) or chunk.prose
    if (kind := classify_mentions(text, targets)) == "role":
        return _ROLE_REASON, ""
    owners = find_owner_labels("\n".join(value for _, value in chunk.fields) or text)
    if any(is_other_person_label(label, targets) for label in (subject, *owners)):
        return OTHER_PERSON_REASON, ""
    # An owner's id is the target's if it matched, or if the entry introduces the target by name.
    matched_text = " ".join(chunk.raw_text[hit.span.start : hit.span.end] for hit in hits)
    if owners and kind != "topic" and not any(label in matched_text for label in owners):
        return _OTHER_SUBJECT_REASON, ""
    if is_category_label(subject):
        return "", ""
    return ("" if kind == "topic" else _OTHER_SUBJECT_REASON), subject


def _find_weak_matches(
    records: Sequence[MemoryRecord],
    matches: Mapping[MemoryRecord, RecordMatch],
    name_forms: Mapping[str, NameForms],
) -> Iterator[tuple[MemoryRecord, RecordMatch]]:
    """Yield the records that refer to a target only by a part of a name as their subject, or by a pronoun."""
    names_by_part: defaultdict[str, set[str]] = defaultdict(set)
    for target_name, forms in name_forms.items():
        for part in forms.short_forms:
            names_by_part[normalize_text(part)].add(target_name)
    for record in records:
        if record.subject and (target_names := names_by_part.get(normalize_text(record.subject))):
            yield record, RecordMatch(set(target_names), PARTIAL_NAME_REASON)
    antecedents: Collection[str] = ()
    for previous, record in pairwise(record for record in records if record.entry_id is not None):
        if previous in matches:
            antecedents = () if matches[previous].reason else matches[previous].target_names
        if not antecedents or record.chunk.title or not starts_with_pronoun(record.chunk.prose):
            antecedents = ()
        if antecedents:
            yield record, RecordMatch(set(antecedents), _PRONOUN_REASON)
