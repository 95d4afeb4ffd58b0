"""The terminal summary of `bench`."""

from rich.table import Table
from rich.text import Text

from unknow.cli.summary import TerminalSummary, create_borderless_table
from unknow.core.logging import replace_control_characters
from unknow.reporting.bench import ARROWS, format_metric, get_item_count
from unknow.workflows.benchmarks.result import BenchResult


def _build_metrics_table(result: BenchResult) -> Table:
    table = create_borderless_table("")
    table.collapse_padding = True
    columns = [column for column in result.columns if column.headline]
    rows = [row.model_dump() for row in result.rows]
    for column in columns:
        lines = column.title.replace("with tools", "tools").split()
        table.add_column("\n".join([*lines, ARROWS[column.better]]), justify="right")
    for row in rows:
        values = (row["measures"].get(column.key, {}).get("value") for column in columns)
        table.add_row(
            Text(replace_control_characters(row["title"])),
            *map(format_metric, values, (column.unit for column in columns), strict=True),
        )
    table.add_row("n", *(str(get_item_count(rows, column.key)) for column in columns), style="dim")
    return table


def build_summary(result: BenchResult) -> TerminalSummary:
    """Summarize the headline metrics of each model."""
    return TerminalSummary({"Notes": result.notes}, _build_metrics_table(result))
