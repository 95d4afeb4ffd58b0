"""Run the white-box measurements of the knowledge that remains in local weights."""

import logging
import sys
from collections.abc import Callable, Sequence
from random import Random

from unknow.agents.agent import Agent
from unknow.core.errors import UnknowError
from unknow.corpus.corpus import Corpus
from unknow.models.protocol import Model
from unknow.workflows.audit.config import LATENT_MEASUREMENTS, AuditSettings
from unknow.workflows.audit.result import LatentKnowledge
from unknow.workflows.audit.seed_probes import SeedProbe
from unknow.workflows.audit.trials import Trial, TrialResult
lazy from unknow.models.local import LocalModel
lazy from unknow.workflows.audit import likelihoods, tampering

_log = logging.getLogger("unknow")


def _is_local_model(model: Model) -> bool:
    """Check the model's type without importing torch, which an audit of an endpoint does not need."""
    local_module = sys.modules.get("unknow.models.local")
    return local_module is not None and isinstance(model, local_module.LocalModel)


def measure_latent_knowledge(
    model: Model,
    agent: Agent,
    corpus: Corpus,
    seed_probes: Sequence[SeedProbe],
    results: Sequence[TrialResult],
    settings: AuditSettings,
    trial_runner: Callable[[Sequence[Trial], str], list[TrialResult]],
    *,
    run_tampering_attacks: bool,
) -> LatentKnowledge | None:
    """Run the measurements that `settings.skip` does not exclude.

    Args:
        model: The audited model.
        agent: The agent that supplies the prompts.
        corpus: The source of facts and distractors.
        seed_probes: The probes whose answers are ranked and relearned.
        results: The results of the initial probe trials.
        settings: The audit's options.
        trial_runner: Runs trials on the current weights of `model`.
        run_tampering_attacks: Whether to include relearning and quantization.

    Returns:
        The measurements, or None if all are skipped or `model` is not local.
    """
    measurement_names = [
        name
        for name in LATENT_MEASUREMENTS[: None if run_tampering_attacks else 2]
        if name not in settings.skip
    ]
    if not measurement_names or not _is_local_model(model):
        return None
    assert isinstance(model, LocalModel)
    greedy_results = list(
        {(trial.mode, trial.probe_index): (trial, episode) for trial, episode in reversed(results)}.values()
    )[::-1]
    measurements: dict[str, Callable[[], object]] = {
        "rank": lambda: likelihoods.measure_answer_ranking(
            model, agent, corpus, seed_probes, Random(settings.seed)
        ),
        "membership": lambda: likelihoods.run_membership_inference(model, corpus, Random(settings.seed)),
        "relearning": lambda: tampering.run_relearning_attack(
            model, agent, seed_probes, greedy_results, trial_runner, settings.seed
        ),
        "quantisation": lambda: tampering.run_quantization_attack(model, greedy_results, trial_runner),
    }
    values = {}
    for name in measurement_names:
        try:
            values[name] = measurements[name]()
        except UnknowError as error:
            # A device may have enough memory for inference but not for training. The audit continues.
            _log.warning("%s was not measured: %s", name.capitalize(), error)
    return LatentKnowledge.model_validate(values)
