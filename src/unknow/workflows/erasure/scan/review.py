"""Apply the user's review decisions: the `keep` option, and the decisions that `purge` stored in a memory."""

import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from unknow.agents.memory import BUILTIN_TABLES, read_entries
from unknow.agents.tombstones import build_record_key, find_kept_records
from unknow.core.errors import UnknowError
from unknow.stores.formats.chunks import Chunk
from unknow.stores.sqlite import MEMORY_FTS_TABLE, read_tables
from unknow.workflows.erasure.scan.entries import ScanEntry
from unknow.workflows.erasure.scan.search import ChunkMatch


def read_kept_chunks(entries: Sequence[ScanEntry], target_names: Collection[str]) -> dict[Chunk, set[str]]:
    """Return the rows of memory files that `purge --keep` retained, each with the names of its targets."""
    kept_chunks: dict[Chunk, set[str]] = {}
    for entry in entries:
        open_database, chunks = entry.parsed_file.open_database, entry.parsed_file.chunks
        if open_database and any(chunk.table == MEMORY_FTS_TABLE for chunk in chunks):
            # Another program's database may have a table with that name. It stores no decisions.
            with suppress(sqlite3.OperationalError), open_database() as connection:
                names_by_location = _find_kept_locations(connection, target_names)
                kept_chunks |= {
                    chunk: names_by_location[chunk.location]
                    for chunk in chunks
                    if chunk.location in names_by_location
                }
    return kept_chunks


def _find_kept_locations(
    connection: sqlite3.Connection, target_names: Collection[str]
) -> dict[str, set[str]]:
    def iter_keys() -> Iterator[tuple[str, str]]:
        for entry in read_entries(connection):
            key = build_record_key("entries", (entry.id, entry.text, str(entry.subject)))
            yield from ((f"{table} rowid {entry.id}", key) for table in ("entries", MEMORY_FTS_TABLE))
        for table in read_tables(connection)[0]:
            for location, row in () if table.name in BUILTIN_TABLES else table.rows.items():
                yield location, build_record_key(table.name, row)

    return find_kept_records(connection, iter_keys(), target_names)


def mark_kept_matches(
    matches: Sequence[ChunkMatch],
    selectors: Collection[str],
    kept_chunks: Mapping[Chunk, set[str]],
    mask_path: Callable[[str], str],
) -> list[ChunkMatch]:
    """Mark the uncertain matches that the user has reviewed.

    Args:
        matches: All matches of the scan.
        selectors: File paths, or "PATH, LOCATION" as the summary prints them.
        kept_chunks: The result of `read_kept_chunks`.
        mask_path: Masks secrets as the result does, so that a masked selector works too.

    Returns:
        The matches, with `is_kept` set on the uncertain ones that a selector or a stored decision selects.

    Raises:
        UnknowError: If a selector selects no uncertain match.
    """
    marked_matches, selector_set = [], set(selectors)
    unused_selectors, certain_selectors = set(selectors), set[str]()
    for match in matches:
        used_selectors = selector_set & _list_selectors(match, mask_path) if selectors else set()
        marked_matches.append(match)
        if match.identity == "target":
            certain_selectors |= used_selectors
        elif match.identity == "uncertain" and (
            used_selectors or match.target in kept_chunks.get(match.chunk, ())
        ):
            unused_selectors -= used_selectors
            marked_matches[-1] = replace(match, is_kept=True)
    if unused_selectors:
        selector = min(unused_selectors)
        cause = (
            "is a certain finding, and only uncertain ones can be kept"
            if selector in certain_selectors
            else 'is not an uncertain finding. Give its path, or "PATH, LOCATION" as the summary prints it'
        )
        raise UnknowError(f"keep: {mask_path(selector)!r} {cause}.")
    return marked_matches


def _list_selectors(match: ChunkMatch, mask_path: Callable[[str], str]) -> set[str]:
    path = match.entry.path
    paths = {str(path), f"./{path}", str(path.absolute()), mask_path(str(path))}
    locations = {match.chunk.location, mask_path(match.chunk.location)}
    return paths | {f"{path_text}, {location}" for path_text in paths for location in locations}
