"""Digests of the inputs of `forget`, which a resumed run must match."""

from collections.abc import Iterable
from importlib.metadata import version

from unknow.core import distributed
from unknow.models.local import LocalModel
from unknow.models.protocol import Model
from unknow.workflows.audit.auditor import Auditor
from unknow.workflows.digests import compute_digest, compute_model_digest
from unknow.workflows.unlearning.methods import compute_method_fingerprint
from unknow.workflows.unlearning.settings import TrainingSettings


def compute_input_digests(
    model: LocalModel, auditor: Auditor, settings: TrainingSettings, generator: Model | None
) -> dict[str, str]:
    """Return a digest per input, keyed by the name that is reported when that input has changed."""
    agent, judge = auditor.agent, auditor.scorer.judge
    agent_fields = [
        value for name, value in vars(agent).items() if name not in ("tools", "retriever", "records")
    ]
    options = auditor.settings.model_dump() | settings.model_dump(exclude={"checkpoint_seconds"})
    inputs: dict[str, Iterable[object]] = {
        "documents and rows": ((record.title, record.text) for record in agent.records),
        "targets": (profile.target.model_dump() for profile in auditor.corpus.profiles),
        "probes": auditor.probes,
        "agent": [*agent_fields, bool(agent.retriever), *(tool.spec for tool in agent.tools)],
        "judge": [judge and judge.model.name],
        "generator": [generator and generator.name],
        "version of unknow": [version("unknow")],
        # Only sharded full-weight checkpoints depend on the number of workers.
        "workers": [
            distributed.get_world_size()
            if settings.full_weights and distributed.is_in_process_group()
            else None
        ],
        **{name: [value] for name, value in options.items()},
        "method": [compute_method_fingerprint(settings.method)],
    }
    return {"model": compute_model_digest(model)} | {
        name: compute_digest(items) for name, items in inputs.items()
    }
