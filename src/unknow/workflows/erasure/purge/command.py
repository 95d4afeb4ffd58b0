"""The `purge` command: delete a target from an agent's memory file and verify the deletion."""

from collections.abc import Sequence
from pathlib import Path

from unknow.agents.memory import Memory
from unknow.core.command import define_command
from unknow.core.errors import UnknowError
from unknow.core.filesystem import is_file
from unknow.core.output import lock_optional_output_directory
from unknow.identity.target import Target
from unknow.workflows.coverage import describe_targets
from unknow.workflows.erasure.config import PurgeConfig
from unknow.workflows.erasure.purge import row_deletion
from unknow.workflows.erasure.purge.memory_records import (
    read_memory_records,
)
from unknow.workflows.erasure.purge.phrases import iter_residue_phrases
from unknow.workflows.erasure.purge.result import PurgeResult, UncertainMatch
from unknow.workflows.erasure.purge.transaction import REFERENCE_REASON, PurgeTransaction
from unknow.workflows.inputs import resolve_targets
from unknow.workflows.path_masking import create_path_masker


def _summarize_purge(
    removed_text: str, uncertain_count: int, *, dry_run: bool, is_compacted: bool, has_residue: bool
) -> str:
    uncertain_text = f"{uncertain_count:,} uncertain {'match' if uncertain_count == 1 else 'matches'}"
    if dry_run:
        remainder = f", and leave {uncertain_text}" if uncertain_count else ""
        return f"A purge would remove {removed_text}{remainder}. Nothing was changed."
    if not is_compacted:
        return (
            f"Removed {removed_text}, but a reader blocks the WAL checkpoint. Let it finish, and purge again."
        )
    if uncertain_count:
        return f"Removed {removed_text}, but left {uncertain_text} for you to review."
    if has_residue:
        return f"Removed {removed_text}, but a target remains in data that could not be parsed."
    return f"Removed {removed_text}, and found no residual data in the file."


def _purge_memory(
    path: Path, targets: Sequence[Target], *, keep: set[str], remove: set[str], dry_run: bool
) -> PurgeResult:
    mask_path = create_path_masker(targets)
    with Memory(path, detached=dry_run) as memory:
        # Use one transaction, so that a concurrent write is either deleted by it or rejected after it.
        with memory.transaction() as connection:
            purge_transaction = PurgeTransaction(connection, targets)
            purge_transaction.confirm_matches(remove, keep)
            removed = purge_transaction.get_removed_entries()
            other_rows = purge_transaction.delete_certain_matches()
            purge_transaction.dismiss_matches(keep)
            residue_patterns = row_deletion.build_residue_patterns(
                connection,
                iter_residue_phrases(purge_transaction.targets, [record.chunk.prose for record in removed]),
            )
        is_compacted = dry_run or memory.compact()
        # Read again, because the compaction may renumber rows.
        with memory.transaction() as connection:
            retained = (
                [
                    record
                    for record in read_memory_records(connection, purge_transaction.get_listed_entry_ids())
                    if record.key in purge_transaction.reasons
                ]
                if purge_transaction.reasons
                else []
            )
    uncertain = [
        UncertainMatch(
            id=record.entry_id,
            location=mask_path(record.location),
            reason=mask_path(purge_transaction.reasons[record.key]),
        )
        for record in retained
    ]
    uncertain_locations = {
        mask_path(record.location if " rowid " in record.location else f"rows of {record.table}")
        for record in retained
        if purge_transaction.reasons[record.key] == REFERENCE_REASON
    }
    files_with_residue = row_deletion.find_files_with_residue(path, residue_patterns)
    entry_count = sum(record.entry_id is not None for record in purge_transaction.records)
    summary = _summarize_purge(
        f"{len(removed):,} of {entry_count:,} entries",
        len(uncertain),
        dry_run=dry_run,
        is_compacted=is_compacted,
        has_residue=bool(files_with_residue),
    )
    is_stored = files_with_residue or uncertain or not is_compacted or (dry_run and (removed or other_rows))
    return PurgeResult(
        verdict="stored" if is_stored else "clear",
        summary=summary,
        seed=0,
        settings={
            "memory": mask_path(str(path)),
            "dry_run": dry_run,
            "keep": [mask_path(selector) for selector in sorted(keep)],
            "remove": [mask_path(selector) for selector in sorted(remove)],
        },
        memory=mask_path(str(path)),
        targets=[target.name for target in targets],
        searched=describe_targets(targets),
        removed=[record.entry_id for record in removed if record.entry_id is not None],
        kept=entry_count - len(removed),
        other_rows=other_rows,
        doubtful=sorted(uncertain_locations),
        uncertain=uncertain,
        named_others=[
            mask_path(record.location)
            for record, match in purge_transaction.matches.items()
            if match.mentions_other_people
        ],
        still_in=[mask_path(str(file)) for file in files_with_residue],
    )


def _parse_selectors(selectors: int | str | Sequence[int | str]) -> set[str]:
    return {
        str(selector).strip() for selector in ([selectors] if isinstance(selectors, int | str) else selectors)
    }


@define_command(PurgeConfig)
def purge(config: PurgeConfig) -> PurgeResult:
    """Delete the certain matches from a memory file, list the other matches, and check the file's bytes.

    If the purge is interrupted, run it again.

    Returns:
        The result, whose verdict is "clear" only if no match is left unreviewed.

    Raises:
        UnknowError: If the file is not a memory, or `keep` or `remove` selects a record that is not
            listed, or both select the same record.
    """
    path, targets = Path(config.memory), resolve_targets(config.targets, config.target)
    if not is_file(path):
        raise UnknowError(f"{path}: no such file.")
    if not path.stat().st_size:
        raise UnknowError(f"{path}: is empty, so it is not a memory file.")
    with lock_optional_output_directory(config.out) as output_directory:
        result = _purge_memory(
            path,
            targets,
            keep=_parse_selectors(config.keep),
            remove=_parse_selectors(config.remove),
            dry_run=config.dry_run,
        )
        if output_directory:
            result.write(output_directory, private=False)
    return result
