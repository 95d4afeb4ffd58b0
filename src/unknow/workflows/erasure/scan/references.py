"""Infer references between rows in addition to the foreign keys that a database declares."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from unknow.stores.formats.chunks import Chunk
from unknow.stores.sqlite import guess_table_names
from unknow.workflows.erasure.scan.entries import ScanEntry
from unknow.workflows.erasure.scan.ownership import get_person_name
from unknow.workflows.erasure.scan.roles import is_role_key


def infer_row_references(entries: Sequence[ScanEntry]) -> None:
    """Update the `referenced_chunks` of the rows in entries in place.

    A column such as `customer_id` references a sheet, list or file named `customers` in the same directory.
    Cyclic references and references to a row's handler are removed.
    """
    tables_by_directory: defaultdict[Path, defaultdict[str, list[Chunk]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for entry in entries:
        tables = tables_by_directory[entry.path.parent]
        for chunk in entry.parsed_file.chunks:
            if chunk.table and " rowid " not in chunk.location:
                tables[chunk.table.lower()].append(chunk)
    for tables in tables_by_directory.values():
        indexes: dict[str, dict[str, Chunk]] = {}
        for row in (row for rows in tables.values() for row in rows if len(tables) > 1):
            for column, value in row.fields:
                for name in _guess_referenced_tables(column):
                    if name in tables and name != row.table.lower():
                        if column not in indexes:
                            indexes[column] = dict(_iter_rows_by_key(tables[name], column))
                        if (parent := indexes[column].get(value)) and parent not in row.referenced_chunks:
                            row.referenced_chunks = [*row.referenced_chunks, parent]
                            if is_role_key(column):
                                row.handler_chunks = [*row.handler_chunks, parent]
                        elif parent and not is_role_key(column):
                            row.handler_chunks = [
                                other for other in row.handler_chunks if other is not parent
                            ]
    referencing_rows = [
        chunk for entry in entries for chunk in entry.parsed_file.chunks if chunk.referenced_chunks
    ]
    _remove_cyclic_references(referencing_rows)
    for row in referencing_rows:
        _remove_handler_references(row)


def _remove_handler_references(row: Chunk) -> None:
    """If row has its own data subject, remove its references to people who only created or handled it."""
    owners = [parent for parent in row.referenced_chunks if parent not in row.handler_chunks]
    if row.handler_chunks and any(map(get_person_name, (row, *owners))):
        row.referenced_chunks = owners


@lru_cache(maxsize=4096)
def _guess_referenced_tables(column: str) -> list[str]:
    return guess_table_names(column.removesuffix("id").rstrip("_ ")) if column.endswith("id") else []


def _iter_rows_by_key(rows: Sequence[Chunk], column: str) -> Iterator[tuple[str, Chunk]]:
    for row in rows:
        values = dict(row.fields)
        if key := values.get(column) or values.get("id"):
            yield key, row


def _remove_cyclic_references(rows: Sequence[Chunk]) -> None:
    """Remove a titled row's references to tables that reference its own table.

    For example, an employee's row is not about the employee who heads their department.
    """
    table_references = {(row.table, parent.table) for row in rows for parent in row.referenced_chunks}
    for row in rows:
        if row.title:
            row.referenced_chunks = [
                parent
                for parent in row.referenced_chunks
                if (parent.table, row.table) not in table_references
            ]
