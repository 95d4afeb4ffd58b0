"""The terminal summary of `record`."""

from unknow.cli.summary import TerminalSummary
from unknow.workflows.erasure.record.command import RecordResult


def build_summary(result: RecordResult) -> TerminalSummary:
    """Summarize the recorded runs and the open items."""
    steps = [
        f"{step.date or 'not dated'}  {step.command}  {step.verdict}  {step.path}" for step in result.steps
    ]
    return TerminalSummary(
        {"Steps": steps, "Open": result.open, "Replace with their cleaned copies": result.originals},
        max_section_items=len(steps) + len(result.open),
    )
