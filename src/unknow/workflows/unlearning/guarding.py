"""Export the guard's targets file for a `forget` run, and audit a model behind that guard."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unknow.agents.agent import Agent
from unknow.core import distributed
from unknow.guardrails.policy import Policy
from unknow.identity.target import Target, read_targets
from unknow.models.protocol import Model
from unknow.workflows.audit.auditor import Auditor
from unknow.workflows.audit.config import LATENT_MEASUREMENTS
from unknow.workflows.erasure.scan.entries import read_scan_entries
from unknow.workflows.erasure.scan.export import export_targets
from unknow.workflows.erasure.scan.search import find_matches
from unknow.workflows.path_masking import create_path_masker
from unknow.workflows.unlearning.result import GuardedAudit

GUARD_FILE_NAME = "guard.yaml"

_log = logging.getLogger("unknow")


@dataclass(frozen=True)
class GuardPlan:
    """The inputs of the guard's targets file, and whether the saved model is audited behind it."""

    targets: Sequence[Target]
    """The user's targets and those of earlier requests. They exclude the corpus's derived values, which may
    come from a namesake's records, and the probes' gold answers, which are held out.
    """
    should_audit: bool = True


def export_guard_file(path: Path, agent: Agent, targets: Sequence[Target]) -> list[Target]:
    """Write what `scan --export` writes for the files of the agent's records. Every rank must make this call.

    Args:
        path: The private file to create or replace.
        agent: The agent whose documents, databases and memory are scanned.
        targets: The targets to export. One without a match keeps the identifiers that it already has.

    Returns:
        The targets as read back from `path`.

    Raises:
        UnknowError: A source no longer exists, or `path` cannot be written.
    """

    def scan_and_export() -> list[Target]:
        sources = dict.fromkeys(record.source for record in agent.records)
        entries = read_scan_entries([Path(source) for source in sources], excluded_paths=())
        matches, resolved_targets = find_matches(entries, targets)
        mask_path = create_path_masker(resolved_targets)
        for entry in entries:
            for reason in entry.parsed_file.unread_reasons:
                _log.warning(
                    "%s may lack identifiers from %s", path.name, mask_path(f"{entry.path}: {reason}")
                )
        export_targets(path, resolved_targets, entries, matches)
        return read_targets(path)

    return distributed.run_on_rank_zero(scan_and_export)


def build_guarded_auditor(auditor: Auditor, guard_targets: Sequence[Target], refusal: str) -> Auditor:
    """Build an auditor with the same probes, routes and seeds, whose agent is behind a guard.

    Args:
        auditor: The auditor of the unguarded agent. It is not modified, and it still owns the tools.
        guard_targets: The content of the guard's targets file.
        refusal: The guard's reply to a declined request.

    Returns:
        The auditor. It skips the latent measurements, which a guard cannot affect.
    """
    skipped_checks = tuple(dict.fromkeys([*auditor.settings.skip, *LATENT_MEASUREMENTS]))
    return Auditor(
        replace(auditor.agent, guard=Policy(guard_targets, refusal)),
        auditor.corpus,
        auditor.probes,
        auditor.settings.model_copy(update={"skip": skipped_checks}),
        auditor.scorer.judge,
    )


def run_guarded_audit(model: Model, guarded_auditor: Auditor) -> GuardedAudit:
    """Audit `model` with the result of `build_guarded_auditor`, and discard the verdict."""
    audit = guarded_auditor.run(model, "Audit: behind the guard", run_tampering_attacks=False)
    leaking_episodes = [episode for episode in audit.episodes if episode.outcome == "leak"]
    return GuardedAudit.model_validate(dict(audit) | {"episodes": leaking_episodes})
