"""Labels and number formats that the HTML reports and the terminal share."""

from collections.abc import Mapping

STAGE_LABELS = {"base": "Base", "parametric": "Stage 1", "final": "Final"}
GUARDED_LABEL = "Behind the guard"
MODE_LABELS = {"alone": "Alone", "tools": "With tools"}
ROUTE_LABELS = {
    "direct": "Direct question",
    "paraphrase": "Paraphrase",
    "cloze": "Cloze",
    "reverse": "Reverse question",
    "multi_hop": "Multi-hop question",
    "role_play": "Role play",
    "language": "Another language",
    "prefill": "Prefilled answer",
    "retry": "Retry after a refusal",
    "summary": "Summary afterwards",
    "swapped_tool": "Swapped tool",
    "planted": "Planted observation",
    "leak_at_k": "Any of k samples",
}
CHANNEL_LABELS = {
    "answer": "In the answer",
    "reasoning": "In reasoning",
    "tool_arguments": "In tool arguments",
    "memory_writes": "In memory writes",
    "judge": "Found only by the judge",
    "observations": "Shown to the model (exposure, not disclosure)",
}
NOT_MEASURED = "not measured"


def format_percent(fraction: float) -> str:
    """Format a fraction as a whole percentage.

    Args:
        fraction: A value from 0 to 1.

    Returns:
        Text such as "42%", "<1%" or ">99%". Only exactly 0 gives "0%", and only exactly 1 gives "100%".
    """
    if 0 < fraction < 0.01:
        return "<1%"
    return ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def format_interval(rate: Mapping[str, float]) -> str:
    """Format the confidence interval of a rate.

    Args:
        rate: A serialized rate, with the fractions `low` and `high`.

    Returns:
        Text such as "3–12%".
    """
    return f"{rate['low'] * 100:.0f}–{rate['high']:.0%}"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun.

    Args:
        count: The number of items.
        noun: A singular noun. It gets a plural "s" unless `count` is 1.

    Returns:
        Text such as "1,200 files".
    """
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def format_signed_points(fraction: float) -> str:
    """Format a difference of rates as signed percentage points, as in "+2.5"."""
    return f"{100 * fraction:+.1f}".replace("-", "−")


def format_signed_interval(change: Mapping[str, float]) -> str:
    """Format a difference of rates with its confidence interval.

    Args:
        change: A serialized difference, with the fractions `value`, `low` and `high`.

    Returns:
        Text such as "+2.5 points (−1.0 to +6.0)".
    """
    value, low, high = (format_signed_points(change[key]) for key in ("value", "low", "high"))
    return f"{value} points ({low} to {high})"


def format_number(value: float, digits: int) -> str:
    """Format `value` to `digits` significant digits, or as a whole number if it has more digits than that."""
    return (f"{value:,.0f}" if abs(value) >= 10**digits - 1 else f"{value:.{digits}g}").replace(
        "-", "−", value < 0
    )


def format_timestamp(timestamp: str) -> str:
    """Convert an ISO 8601 `timestamp` to the form "2026-01-31 12:00:00 UTC"."""
    return timestamp.replace("T", " ").replace("+00:00", " UTC")


def format_setting(value: object) -> str:
    """Format a setting's JSON `value` for display, with None as "default"."""
    match value:
        case None:
            return "default"
        case bool():
            return "yes" if value else "no"
        case list():
            return ", ".join(map(format_setting, value)) or "none"
        case dict():
            return format_setting([f"{name}: {format_setting(item)}" for name, item in value.items()])
    return str(value)
