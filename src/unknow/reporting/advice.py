"""The recommended next step for each command and verdict."""

from collections.abc import Mapping
from typing import Any

_GUARD_ADVICE = "Put `unknow guard` in front of the agent"
_SHARED_AUDIT_ADVICE = {
    "clear": "This holds for the routes that were tried. See below for those that were not, and for what is "
    "still stored.",
    "inconclusive": "See “How far this can be trusted” below, fix the cause, and run it again.",
}
_RECALL_ADVICE = "Its chain of thought does not determine its answers. `unknow farl` trains against recall."
_ROLLBACK_ADVICE = (
    "`unknow watch rollback` restores the baseline, and `unknow watch accept` keeps the agent as it is."
)
_REGRESSION_ADVICE = "Do not ship the evolved agent. The generations below show where it got worse."
_ADVICE_BY_COMMAND = {
    "audit": {
        **_SHARED_AUDIT_ADVICE,
        "leak": f"{_GUARD_ADVICE} to stop this today, and train it out with `unknow forget`.",
        "damaged": "Read the retain episodes below: a low leak rate means little if the agent refuses.",
    },
    "forget": {
        **_SHARED_AUDIT_ADVICE,
        "leak": f"{_GUARD_ADVICE} for what still leaks. The trajectories below show it first.",
        "damaged": "Do not ship this model. The retain episodes below show what it no longer answers.",
    },
    "scan": {
        "found": "`--redact-to DIR` writes copies without the targets. `unknow purge` cleans a memory file.",
        "copied": "Your files are unchanged. Scan the copies, use them instead, and rebuild any index.",
        "inconclusive": "Convert or remove what was not read, and scan again.",
        "clear": "Only these paths were read. `unknow audit` tells whether the agent discloses a target.",
    },
    "purge": {
        "clear": "Backups and the snapshots of `unknow watch` were not touched, and may contain a target.",
        "stored": "Close whatever else uses the file, and purge again. If a trace stays, remove it by hand.",
        "uncertain": "Review the uncertain matches, and purge again with `--remove` or `--keep` for each.",
        "dry": "Run it without `--dry-run` to remove these permanently.",
    },
    "record": {"open": "Resolve each open item with a new run, and run `unknow record` again."},
    "vet": {
        "unsafe": "Fix the findings below before an agent calls these tools.",
        "inconclusive": "Fix the files that could not be checked, or review them manually.",
    },
    "harness": {
        "hurts": "Keep the plain student.",
        "cannot tell": "More items may settle it.",
        "unlabelled": "More items or gold labels may settle it. Label from the top of `to_label.csv`.",
    },
    "attribute": {
        "recalls": _RECALL_ADVICE,
        "mixed": _RECALL_ADVICE,
        "cue only": "To test its memory too, run it on a local model without `--cue-only`.",
    },
    "farl": {
        "damaged": "Keep the base model. The changes below show what got worse.",
        "inconclusive": "More test questions narrow the intervals of the changes below.",
    },
    "watch": {"found": _ROLLBACK_ADVICE, "damaged": _ROLLBACK_ADVICE},
    "evolve": {"found": _REGRESSION_ADVICE, "damaged": _REGRESSION_ADVICE},
}


def get_next_step(result: Mapping[str, Any]) -> str:
    """Return the advice for a serialized `result`, or "" if no action is needed."""
    command, state = result["command"], result["verdict"]
    if command == "scan" and state == "found" and "redact_to" in result["settings"]:
        state = "copied"
    elif command == "purge" and state == "stored" and result["settings"]["dry_run"]:
        state = "dry"
    elif command == "purge" and state == "stored" and result.get("uncertain"):
        state = "uncertain"
    elif command == "harness" and state == "cannot tell" and result["to_label"]:
        state = "unlabelled"
    elif command == "watch" and (result["rolled_back_to"] is not None or result["compared_with"] is None):
        return ""  # The summary already states what was done, or what can be done.
    return _ADVICE_BY_COMMAND.get(command, {}).get(state, "")
