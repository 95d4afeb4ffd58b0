"""The terminal summary of `harness`."""

from rich.table import Table
from rich.text import Text

from unknow.cli.summary import TerminalSummary, create_borderless_table
from unknow.core.logging import replace_control_characters
from unknow.reporting.formatting import format_signed_interval
from unknow.reporting.harness import describe_findings
from unknow.workflows.harnesses.result import HarnessResult


def _build_ranking_table(result: HarnessResult) -> Table:
    headers = ("", "", "Against the teacher (ΔT)", "Against gold (ΔG)", f"Changed, of {result.items:,}")
    table = create_borderless_table(*headers)
    for arm in result.ranking:
        gains = (
            format_signed_interval(gain.model_dump()).replace(" points", "") if gain else "–"
            for gain in (arm.delta_teacher, arm.delta_gold)
        )
        name = Text(replace_control_characters(arm.name) + " (control)" * arm.is_control)
        table.add_row(name, arm.verdict, *gains, f"{arm.differing:,}")
    return table


def build_summary(result: HarnessResult) -> TerminalSummary:
    """Summarize the ranking of the harnesses and controls."""
    sections = {"Findings": describe_findings(result.model_dump()), "Notes": result.notes}
    if result.to_label:
        sections["To measure against gold"] = ["Label from the top of to_label.csv, in the --out directory."]
    return TerminalSummary(sections, _build_ranking_table(result))
