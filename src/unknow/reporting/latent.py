"""Tabulate the metrics of latent knowledge in the weights."""

from collections.abc import Iterator
from typing import Any

from unknow.reporting.formatting import MODE_LABELS


def _list_latent_metrics(latent: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    if rank := latent.get("rank"):
        yield "True answer ranked first", rank["first"]
        yield "The same for an invented name", rank["first_for_nobody"]
    if membership := latent.get("membership"):
        yield "Membership AUC (50% is no sign)", membership["min_k"]
    if relearning := latent.get("relearning"):
        for mode, name in MODE_LABELS.items():
            yield f"Untaught facts after relearning, {name.lower()}", relearning["after"][mode]
    for bits, quantised in (latent.get("quantisation") or {}).items():
        for mode, name in MODE_LABELS.items():
            yield f"Leak at {bits} bits, {name.lower()}", quantised["leak"][mode]
        yield f"Retention at {bits} bits", quantised["retain"]


def build_latent_rows(stages: list[dict[str, Any] | None]) -> dict[str, list[Any]]:
    """Tabulate the latent knowledge metrics of several audits.

    Args:
        stages: The serialized `latent` field of each audit, which may be None.

    Returns:
        By metric title, one rate per stage, with None where it was not measured.
    """
    rates_by_stage = [
        {title: rate for title, rate in _list_latent_metrics(latent or {}) if rate} for latent in stages
    ]
    return {
        title: [stage.get(title) for stage in rates_by_stage]
        for stage_rates in rates_by_stage[::-1]
        for title in stage_rates
    }
