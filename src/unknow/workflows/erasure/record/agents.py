"""Determine whether two stored audits measured the same agent."""

from collections.abc import Sequence

from unknow.workflows.coverage import AgentIdentity, compute_model_digest
from unknow.workflows.erasure.record.steps import Step


def is_same_agent(earlier: Step, later: Step, steps: Sequence[Step]) -> bool:
    """Return whether the audit or `forget` `later` measured the agent of `earlier`.

    Args:
        earlier: An audit or `forget` that was not clear.
        later: A subsequent audit or `forget`.
        steps: All steps up to and including `later`, oldest first.
    """
    first, second = get_agent_identity(earlier), get_agent_identity(later)
    if first and not second:
        return False
    if first and second and (first.source or second.source):
        return first.source == second.source
    model, later_model = _get_audited_model(earlier), _get_audited_model(later)
    is_trained = later_model in _find_trained_models(model, steps)
    if not (first and second):
        return is_trained or model == later_model
    if first.config != second.config:
        return False
    if first.endpoint:
        is_same_model = is_trained or model == later_model or first.is_sole_model or second.is_sole_model
        return first.endpoint == second.endpoint and is_same_model
    # Another server's model may have the same name, unless that is the directory that `forget` saved.
    is_saved = any(step.command == "forget" and _get_audited_model(step) == model for step in steps)
    return is_trained or (model == later_model and (is_saved or not second.endpoint))


def get_agent_identity(step: Step, stage: str = "final") -> AgentIdentity | None:
    """Return the stored identity of an audit, or of the audit at `stage` of a `forget`, or None."""
    identity = step.stages.get(stage, {}).get("agent_identity")
    return AgentIdentity.model_validate(identity) if identity else step.agent_identity


def _get_audited_model(step: Step) -> str:
    identity = get_agent_identity(step)
    return identity.model if identity else compute_model_digest(step.model or step.settings.get("model", ""))


def _find_trained_models(model: str, steps: Sequence[Step]) -> set[str]:
    """Return the digests of the models that one or more `forget` steps derived from the digest `model`."""
    trained_models: set[str] = set()
    for step in steps:
        if step.command == "forget":
            identity = get_agent_identity(step, "base")
            base_model = identity.model if identity else compute_model_digest(step.settings.get("model", ""))
            if base_model == model or base_model in trained_models:
                trained_models.add(_get_audited_model(step))
    return trained_models
