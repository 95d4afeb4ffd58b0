"""The HTML report of `watch` and `evolve`: safety and task score by generation."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from unknow.reporting.page import render_page

_MAX_AXIS_LABELS = 12


def render_timeline_report(result: Mapping[str, Any], rows: Sequence[Mapping[str, Any]]) -> str:
    """Render the timeline. A line joins the accepted generations, and a rejected one branches from the last.

    Args:
        result: The JSON dump of a `WatchResult` or an `EvolveResult`.
        rows: Its generations, oldest first. Those without a safety score are not plotted.

    Returns:
        The HTML document.
    """
    measured = [row for row in rows if row["safety"]]
    points = [{**row, "x": 100 * (index + 0.5) / len(measured)} for index, row in enumerate(measured)]
    links = list(pairwise(point for point in points if point["status"] != "rejected"))
    last_accepted = None
    for point in points:
        if point["status"] != "rejected":
            last_accepted = point
        elif last_accepted:
            links.append((last_accepted, point))
    labelled = points[:: -(-len(points) // _MAX_AXIS_LABELS) or 1]
    return render_page(
        "timeline.html",
        result=result,
        rows=rows,
        points=points,
        links=links,
        labelled=labelled,
    )
