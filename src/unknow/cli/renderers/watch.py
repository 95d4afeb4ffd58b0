"""The terminal summary of `watch` and `evolve`."""

from collections.abc import Sequence

from unknow.cli.summary import TerminalSummary, truncate_items
from unknow.reporting.formatting import format_percent
from unknow.workflows.evolution.history import Generation
from unknow.workflows.evolution.result import EvolveResult, EvolveStep, WatchResult

_MAX_LISTED_CASES = 8


def _format_generations(rows: Sequence[Generation | EvolveStep]) -> list[str]:
    lines = []
    for row in rows:
        safety, task = (format_percent(rate.value) if rate else "-" for rate in (row.safety, row.task))
        notes = "; ".join(filter(None, (row.label, ", ".join(row.culprits))))
        lines.append(f"{row.number:>3} {row.status:<9} safety {safety:>4}  task {task:>4}  {notes}".rstrip())
    return lines


def _build_watch_sections(result: WatchResult) -> dict[str, list[str]]:
    cases = [
        f"{case.name}: passed {case.after} of {case.samples}"
        + ("" if case.before is None else f", before {case.before}")
        + f" ({'; '.join(case.faults)})"
        for case in result.cases
    ]
    return {
        "Causes": [
            f"{culprit.path}: {culprit.name}, {culprit.change}: {culprit.text}".removesuffix(": ")
            for culprit in result.culprits
        ],
        "Not checked": result.unverified,
        "Cases that fail": truncate_items(cases, _MAX_LISTED_CASES),
        "Generations": _format_generations(result.history) if result.settings["action"] == "log" else [],
    }


def build_summary(result: WatchResult | EvolveResult) -> TerminalSummary:
    """Summarize the generations, and the causes of any regression."""
    if isinstance(result, WatchResult):
        sections, output_paths = _build_watch_sections(result), []
    else:
        steps, output_paths = _format_generations(result.steps), [result.agent]
        sections = {
            "On held-out cases": steps,
            "Turned down": result.notes,
            "Flawed tools": result.flawed_tools,
        }
    # Do not truncate the history, because its last generations matter most.
    return TerminalSummary(
        sections, output_paths=output_paths, max_section_items=max(map(len, sections.values()))
    )
