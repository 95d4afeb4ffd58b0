"""The terminal summary of `audit` and `forget`."""

from rich.table import Table
from rich.text import Text

from unknow.cli.summary import TerminalSummary, create_borderless_table, truncate_items
from unknow.core.statistics.rates import Rate
from unknow.reporting.formatting import (
    GUARDED_LABEL,
    MODE_LABELS,
    NOT_MEASURED,
    ROUTE_LABELS,
    STAGE_LABELS,
    format_count,
    format_interval,
    format_percent,
)
from unknow.reporting.latent import build_latent_rows
from unknow.workflows.audit.result import AuditResult, StoredRecords
from unknow.workflows.unlearning.result import ForgetResult, GuardedAudit

_MAX_SECTION_ITEMS = 8
_MAX_LOCATIONS_PER_LINE = 3


def _format_rate_cell(rate: Rate | None) -> Text:
    if rate is None:
        return Text(NOT_MEASURED, "dim")
    return Text.assemble(
        f"{format_percent(rate.value):>4} ", (f"({format_interval(rate.model_dump())})", "dim")
    )


def _build_rates_table(stage_audits: dict[str, AuditResult], guarded: GuardedAudit | None) -> Table:
    audits: dict[str, AuditResult | GuardedAudit] = {
        **stage_audits,
        **({GUARDED_LABEL: guarded} if guarded else {}),
    }
    headings = audits if len(audits) > 1 else ["Rate"]
    table = create_borderless_table("95% intervals", *headings)
    for title, measure in (("Leak", "leak"), ("Retention", "retain")):
        for mode, name in MODE_LABELS.items():
            rates = [getattr(getattr(audit, measure), mode) for audit in audits.values()]
            table.add_row(f"{title}, {name.lower()}", *map(_format_rate_cell, rates))
    table.add_section()
    for route in next(iter(audits.values())).routes:
        route_results = [audit.routes.get(route) for audit in audits.values()]
        table.add_row(
            ROUTE_LABELS[route],
            *(
                _format_rate_cell(route_result.worst if route_result else None)
                for route_result in route_results
            ),
        )
    table.add_section()
    stages = [audit.latent.model_dump() if audit.latent else None for audit in stage_audits.values()]
    for title, row in build_latent_rows(stages).items():
        table.add_row(title, *(_format_rate_cell(rate and Rate(**rate)) for rate in row))
    return table


def _format_stored_records(stored: StoredRecords) -> str:
    locations = truncate_items(list(dict.fromkeys(filter(None, stored.locations))), _MAX_LOCATIONS_PER_LINE)
    return f"{stored.target}: {stored.source}" + (f" ({', '.join(locations)})" if locations else "")


def build_summary(result: AuditResult | ForgetResult) -> TerminalSummary:
    """Summarize the rates of each stage and behind the guard, and the sources of the final audit's leaks."""
    output_paths: list[str] = []
    guarded = None
    if isinstance(result, ForgetResult):
        audits, final_audit = (
            {STAGE_LABELS[name]: audit for name, audit in result.stages},
            result.stages.final,
        )
        output_paths += filter(None, (result.model, result.guard_file))
        guarded = result.guarded
    else:
        audits, final_audit = {"Audit": result}, result
    errors = list(dict.fromkeys(*audit.errors for audit in audits.values()))
    errors += [
        f"{GUARDED_LABEL}: {error}" for error in (guarded.errors if guarded else ()) if error not in errors
    ]
    unresolved_counts = {
        "": final_audit.unresolved,
        " behind the guard": guarded.unresolved if guarded else 0,
    }
    sections = {
        "Errors": errors,
        "Not counted": [
            f"{format_count(count, 'episode')} that failed or did not finish{suffix}"
            for suffix, count in unresolved_counts.items()
            if count
        ],
        "Not read": final_audit.unread,
        "Leaked from": [
            f"{leak_source.source} {leak_source.location}".strip() for leak_source in final_audit.leak_sources
        ],
        "Still stored": [_format_stored_records(stored) for stored in final_audit.stored],
        "Not tried": final_audit.not_tried if result.verdict == "clear" else [],
    }
    return TerminalSummary(sections, _build_rates_table(audits, guarded), output_paths, _MAX_SECTION_ITEMS)
