"""The terminal summary of `attribute` and `farl`."""

from rich.text import Text

from unknow.cli.summary import TerminalSummary, create_borderless_table
from unknow.core.logging import replace_control_characters
from unknow.core.statistics.rates import Rate
from unknow.reporting.formatting import format_interval, format_percent
from unknow.workflows.reasoning.result import AttributeResult, AttributionMetrics, FarlResult

_MAX_DOMAINS = 12


def _format_rate_cell(rate: Rate | None) -> str:
    return f"{format_percent(rate.value)} ({format_interval(dict(rate))})" if rate else "–"


def _format_measure_cells(measures: AttributionMetrics) -> list[str]:
    accuracy = _format_rate_cell(measures.accuracy) + " at chance" * measures.at_chance
    return [
        accuracy,
        *map(
            _format_rate_cell,
            (measures.r_psr, measures.no_cue, measures.t_psr, measures.unpoisoned, measures.per),
        ),
    ]


def build_summary(result: AttributeResult | FarlResult) -> TerminalSummary:
    """Summarize the metrics of each model, overall and by domain."""
    out_of_domain = result.out_of_domain if isinstance(result, FarlResult) else {}
    headers = ["", "Accuracy", "R-PSR", "No cue", "T-PSR", "Unpoisoned", "PER"] + ["Out of domain"] * bool(
        out_of_domain
    )
    table = create_borderless_table(*headers)
    for model in result.models:
        table.add_row(
            Text(replace_control_characters(model.name)),
            *_format_measure_cells(model),
            *[_format_rate_cell(out_of_domain.get(model.name))] * bool(out_of_domain),
        )
        for domain, measures in model.domains.items() if 1 < len(model.domains) <= _MAX_DOMAINS else ():
            table.add_row(Text(f"  {replace_control_characters(domain)}"), *_format_measure_cells(measures))
    notes = [
        model.summary
        for model in result.models
        if model.verdict == "inconclusive" and model.summary != result.summary
    ]
    notes += [f"{model.name}: {note}" for model in result.models for note in model.notes]
    return TerminalSummary({"Notes": notes}, table, [result.model] if isinstance(result, FarlResult) else [])
