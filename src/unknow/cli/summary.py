"""The terminal output of a command: its verdict, an optional table, titled lists, and the output paths."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from unknow.core.logging import replace_control_characters
from unknow.workflows.results import OUTPUT_FILE_NAMES, Result

_VERDICT_COLORS = ("green", "red", "yellow")
"""Indexed by exit status."""
# A narrow terminal may wrap a table's lines, but Rich must not truncate its numbers.
_CONSOLE_WIDTH = 200


@dataclass(frozen=True)
class TerminalSummary:
    """The content that a command prints below its verdict."""

    sections: Mapping[str, Sequence[str]]
    table: Table | None = None
    output_paths: Sequence[str] = ()
    """The paths written in addition to result.json and report.html."""
    max_section_items: int = 40


def create_borderless_table(*headers: str) -> Table:
    """Return an empty table with a rule below its `headers`."""
    return Table(*headers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def truncate_items(items: Sequence[str], max_items: int) -> list[str]:
    """Return the first `max_items` of `items`, followed by the count of any omitted ones."""
    return (
        [*items[:max_items], f"and {len(items) - max_items:,} more (see --json)"]
        if items[max_items:]
        else list(items)
    )


def render_summary(
    result: Result, summary: TerminalSummary, output_directory: Path | None, output: TextIO
) -> str:
    """Return the text for `output`, in colour if it is a terminal. No text is parsed as Rich markup."""
    sections = {
        title: truncate_items(items, summary.max_section_items) for title, items in summary.sections.items()
    }
    sections["Written"] = [
        *(str(output_directory / name) for name in OUTPUT_FILE_NAMES if output_directory),
        *summary.output_paths,
    ]
    console = Console(file=output, highlight=False, width=_CONSOLE_WIDTH)
    with console.capture() as captured:
        verdict = (f"{result.verdict.upper()}: ", f"bold {_VERDICT_COLORS[result.exit_status]}")
        console.print(Text.assemble(verdict, replace_control_characters(result.summary)), soft_wrap=True)
        if summary.table:
            console.print("", summary.table)
        for title, items in sections.items():
            if items:
                lines = ("\n  " + replace_control_characters(item).replace("\n", "?") for item in items)
                console.print(Text.assemble((f"\n{title}", "bold"), *lines), soft_wrap=True)
    return captured.get()
