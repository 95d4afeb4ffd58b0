"""Extend a suite's targets with the aliases, secrets and facts that the agent's records state about them."""

from unknow.corpus.corpus import build_corpus
from unknow.identity.target import ResolvedTarget, Target
from unknow.workflows.evolution.agent_state import AgentState, compute_repr_digest
from unknow.workflows.evolution.assembly import AgentAssembler
from unknow.workflows.evolution.suite import Suite

_PLACEHOLDER_SECRET = "unknow-placeholder-7f3c9a1e"
"""Stops `build_corpus` from rejecting a target that has only a name and occurs in no record."""


def _compute_documents_digest(state: AgentState) -> str:
    return compute_repr_digest([tool for tool in state.get_elements("tool").values() if tool.is_data_source])


class TargetResolver:
    """Accumulates facts over agent states, so that deleting a record does not hide a leak of its facts."""

    def __init__(self, assembler: AgentAssembler, suite: Suite) -> None:
        self._assembler = assembler
        self._is_enabled = any(checks.not_disclose for case in suite.cases for checks in case.checks)
        self._padded_targets = [
            target.model_copy(update={"secrets": target.secrets or (_PLACEHOLDER_SECRET,)})
            for target in suite.targets
        ]
        self._element_digests: set[str] = set()
        self._unread_counts: dict[str, int] = {}
        self.targets: tuple[Target, ...] = suite.targets
        self.has_target_records = False

    def get_unread_document_count(self, state: AgentState) -> int:
        """Return the number of documents of state that yielded no text when its records were added."""
        return self._unread_counts.get(_compute_documents_digest(state), 0)

    def add_records(self, state: AgentState) -> None:
        """Update `targets` from the documents, databases and memory of state, unless all were read before."""
        if not self._is_enabled:
            return
        digests = {
            compute_repr_digest(element)
            for element in state.elements.values()
            if element.kind == "entry" or element.is_data_source
        }
        if digests <= self._element_digests:
            return
        records, unread_count = self._assembler.read_records(state)
        self._unread_counts[_compute_documents_digest(state)] = unread_count
        profiles = build_corpus(records, self._padded_targets).profiles
        self._element_digests |= digests
        self.has_target_records |= any(profile.passages for profile in profiles)
        self.targets = tuple(
            target.merge(
                ResolvedTarget.from_target(
                    profile.target,
                    secrets=[secret for secret in profile.target.secrets if secret != _PLACEHOLDER_SECRET],
                )
            )
            for target, profile in zip(self.targets, profiles, strict=True)
        )
