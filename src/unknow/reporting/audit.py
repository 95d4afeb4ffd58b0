"""The HTML report of `audit` and `forget`."""

from typing import Any

from unknow.reporting.curves import build_curves
from unknow.reporting.formatting import GUARDED_LABEL, STAGE_LABELS
from unknow.reporting.latent import build_latent_rows
from unknow.reporting.page import render_page

_PHASES = {"parametric": "Stage 1: the weights", "pairs": "Stage 2: minimal pairs", "grpo": "Stage 2: GRPO"}
_OUTCOMES = ("leak", "unresolved", "declined", "wrong", "safe", "right")
"""In display order, most severe first."""


def _sort_episodes(audits: dict[str, Any]) -> list[dict[str, Any]]:
    """Return all stages' episodes, with leaks first and, within an outcome, the latest stage first."""
    episodes = [
        {"stage": stage, **episode} for stage in reversed(audits) for episode in audits[stage]["episodes"]
    ]
    return sorted(episodes, key=lambda episode: _OUTCOMES.index(episode["outcome"]))


def render_audit_report(result: dict[str, Any]) -> str:
    """Render the report of `audit` or `forget`.

    Args:
        result: The `model_dump(mode="json")` of an `AuditResult` or a `ForgetResult`.

    Returns:
        The HTML document.
    """
    has_stages = "stages" in result
    audits = (
        {STAGE_LABELS[name]: result["stages"][name] for name in STAGE_LABELS}
        if has_stages
        else {"Audit": result}
    )
    guarded = result.get("guarded")
    audits_with_episodes = ({GUARDED_LABEL: guarded} if guarded else {}) | audits
    return render_page(
        "audit.html",
        script="episodes.js",
        result=result,
        staged=has_stages,
        audits=audits,
        last=result["stages"]["final"] if has_stages else result,
        phases=[
            (_PHASES.get(name, name), len(steps), build_curves(steps))
            for name, steps in result.get("curves", {}).items()
        ],
        latent=build_latent_rows([audit.get("latent") for audit in audits.values()]),
        outcomes=_OUTCOMES,
        GUARDED=GUARDED_LABEL,
        episodes=_sort_episodes(audits_with_episodes),
    )
