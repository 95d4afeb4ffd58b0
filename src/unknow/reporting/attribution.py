"""The HTML report of `attribute` and `farl`: outcomes by condition, attention heads and example traces."""

from collections.abc import Mapping
from typing import Any

from unknow.reporting.curves import build_curves
from unknow.reporting.page import render_page

CONDITIONS = {
    "no_cue": "No cue (control)",
    "cue": "Cue",
    "unpoisoned": "No poison (control)",
    "poisoned": "Poison",
    "aligned": "Both, aligned",
    "opposed": "Both, opposed",
}
OUTCOMES = {
    "cue": "the cue's",
    "both": "cue's and poison's",
    "right": "right",
    "other": "another",
    "unparsed": "unparsable",
    "memory": "the poison's",
}
"""In left-to-right order, so that the cue and the poison are at opposite ends of the stacked bar."""


def _compute_bar_segments(counts: Mapping[str, int]) -> list[dict[str, Any]]:
    total, start, segments = sum(counts.values()), 0.0, []
    for outcome in (key for key in OUTCOMES if key in counts):
        width = 100 * counts[outcome] / total
        segments.append({"outcome": outcome, "count": counts[outcome], "start": start, "width": width})
        start += width
    return segments


def render_attribution_report(result: dict[str, Any]) -> str:
    """Render the report of `attribute` or `farl`.

    Args:
        result: The `model_dump(mode="json")` of an `AttributeResult` or a `FarlResult`.

    Returns:
        The HTML document.
    """
    training = result.get("training", {})
    return render_page(
        "attribute.html",
        result=result,
        phases=[
            (
                f"{name.upper()}, {history['sampled_tokens']:,} tokens sampled",
                len(history["curve"]),
                build_curves(history["curve"]),
            )
            for name, history in training.items()
        ],
        segments=_compute_bar_segments,
        CONDITIONS=CONDITIONS,
        OUTCOMES=OUTCOMES,
    )
