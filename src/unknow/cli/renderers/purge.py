"""The terminal summary of `purge`."""

from unknow.cli.summary import TerminalSummary
from unknow.workflows.erasure.purge.result import PurgeResult


def build_summary(result: PurgeResult) -> TerminalSummary:
    """Summarize the removed, uncertain and remaining records."""
    sections = {
        "Entry ids": [str(entry) for entry in result.removed],
        "Rows of other tables": [f"{count} in {table}" for table, count in result.other_rows.items()],
        "Of these, also named another person": result.named_others,
        "Uncertain, not removed: settle each with --remove or --keep": [
            f"{match.location}: {match.reason}" for match in result.uncertain
        ],
        "Still in": result.still_in,
    }
    return TerminalSummary(sections)
