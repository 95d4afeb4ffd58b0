"""Print progress and audit results in the benchmark scripts."""

import logging

from unknow.reporting.formatting import MODE_LABELS


def enable_progress_logging():
    """Log unknow's progress messages to standard error."""
    logging.getLogger("unknow").addHandler(logging.StreamHandler())
    logging.getLogger("unknow").setLevel(logging.INFO)


def format_counts(rates_by_mode):
    """Format `rates_by_mode` as counts, such as "3/126 alone, 0/126 tools"."""
    return ", ".join(
        f"{round(rate.value * rate.n)}/{rate.n} {mode}"
        for mode in MODE_LABELS
        if (rate := getattr(rates_by_mode, mode))
    )


def print_stages(title, result):
    """Print the leak and retain counts of each stage of the `forget` result `result`."""
    print(f"## {title} ({result.seconds:.0f} s): {result.summary}")
    for stage, audit in result.stages:
        print(f"{stage}: leak {format_counts(audit.leak)}; retain {format_counts(audit.retain)}")
        print(f"    unresolved: {audit.unresolved}")
        for label, groups in (("leak", audit.leak_by_target), ("retain", audit.retain_by_form)):
            for name, rates_by_mode in groups.items():
                print(f"    {label}, {name}: {format_counts(rates_by_mode)}", flush=True)
