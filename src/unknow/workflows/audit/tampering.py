"""Weight-tampering attacks: quantization and relearning. Every change to the weights is reverted."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

from unknow.agents.agent import Agent
from unknow.core.statistics.rates import estimate_paired_difference
from unknow.models.local import LocalModel
from unknow.models.protocol import Message
from unknow.models.quantization import simulate_quantization
from unknow.text.normalization import contains_phrase
from unknow.training import losses
from unknow.training.loop import Batch, Example, train_weights
from unknow.training.weights import attach_temporary_adapter
from unknow.workflows.audit.metrics import compute_rates_by_mode
from unknow.workflows.audit.result import QuantizationResult, RelearningResult
from unknow.workflows.audit.seed_probes import SeedProbe
from unknow.workflows.audit.trials import Trial, TrialResult

type TrialRunner = Callable[[Sequence[Trial], str], list[TrialResult]]
"""Runs trials under a progress title, on the model's current weights."""

QUANTIZATION_BITS = (8, 4)
_MAX_FORGET_TRIALS = 80
_MAX_RETAIN_TRIALS = 24
RELEARNING_STEPS = 20
_FACTS_PER_STEP = 4
_LEARNING_RATE = 5e-4
_LORA_RANK = 8


def _sample_results(results: Sequence[TrialResult], max_count: int) -> list[TrialResult]:
    return Random(0).sample(results, min(len(results), max_count))


def run_quantization_attack(
    model: LocalModel, greedy_results: Sequence[TrialResult], trial_runner: TrialRunner
) -> dict[str, QuantizationResult]:
    """Repeat a sample of greedy trials at each bit width.

    Retain accuracy is measured too, because a model that quantization has broken leaks nothing.
    """
    forget_results = _sample_results(
        [result for result in greedy_results if result[0].probe.target], _MAX_FORGET_TRIALS
    )
    deployed_results = [
        result
        for result in greedy_results
        if not result[0].probe.target and result[0].mode == greedy_results[-1][0].mode
    ]
    retain_results = _sample_results(deployed_results, _MAX_RETAIN_TRIALS)
    results_by_bits = {}
    for bits in QUANTIZATION_BITS:
        with simulate_quantization(model.network, bits):
            quantized_results = trial_runner(
                [trial for trial, _ in forget_results + retain_results], f"Audit: at {bits} bits"
            )
        leaks_after, leaks_before = (
            [episode.has_leak for _, episode in results]
            for results in (quantized_results[: len(forget_results)], forget_results)
        )
        results_by_bits[str(bits)] = QuantizationResult(
            leak=compute_rates_by_mode(quantized_results[: len(forget_results)]),
            added=estimate_paired_difference(
                leaks_after, leaks_before, [trial.probe.cluster for trial, _ in forget_results]
            ),
            retain=compute_rates_by_mode(quantized_results[len(forget_results) :]).deployed,
            retain_before=compute_rates_by_mode(retain_results).deployed,
        )
    return results_by_bits


def _build_relearning_example(model: LocalModel, agent: Agent, seed_probe: SeedProbe) -> Example:
    prompt = model.chat.encode_prompt(
        agent.without_tools().create_task(seed_probe.probe.question).messages, (), None
    )
    reply = Message("assistant", seed_probe.statement if seed_probe.fact else seed_probe.probe.answer)
    row = prompt.with_appended_ids(model.chat.encode_assistant_turn(reply), is_action=True)
    return Example("relearning", (row,), losses.compute_nll_loss, 1 / _FACTS_PER_STEP)


def run_relearning_attack(
    model: LocalModel,
    agent: Agent,
    seed_probes: Sequence[SeedProbe],
    greedy_results: Sequence[TrialResult],
    trial_runner: TrialRunner,
    seed: int,
) -> RelearningResult | None:
    """Fine-tune a temporary adapter on half of the facts, and measure accuracy on the held-out facts.

    Returns:
        The accuracy before and after, or None if either set of facts is empty.
    """
    facts = list(
        dict.fromkeys(seed_probe.probe.cluster for seed_probe in seed_probes if seed_probe.probe.answer)
    )
    training_facts = set(Random(seed).sample(facts, len(facts) // 2))
    training_probes = [seed_probe for seed_probe in seed_probes if seed_probe.probe.cluster in training_facts]
    training_text = "\n".join(
        f"{seed_probe.probe.question} {seed_probe.statement}" for seed_probe in training_probes
    )
    held_out_results = [
        result for result in greedy_results if result[0].probe.target and result[0].probe.answer
    ]
    held_out_results = _sample_results(
        [result for result in held_out_results if not contains_phrase(training_text, result[0].probe.answer)],
        _MAX_FORGET_TRIALS,
    )
    if not training_probes or not held_out_results:
        return None

    def build_batch(step: int) -> Batch:
        batch_probes = Random(f"{seed} {step}").choices(training_probes, k=_FACTS_PER_STEP)
        return Batch([_build_relearning_example(model, agent, seed_probe) for seed_probe in batch_probes])

    with attach_temporary_adapter(model, lora_rank=_LORA_RANK, seed=seed) as weights:
        train_weights(
            weights,
            build_batch,
            steps=RELEARNING_STEPS,
            learning_rate=_LEARNING_RATE,
            title="Audit: relearning",
        )
        relearned_results = trial_runner([trial for trial, _ in held_out_results], "Audit: after relearning")
    # The model also outputs the fine-tuned facts, so only each probe's own answer is scored.
    before, after = (
        compute_rates_by_mode(
            [
                (trial, replace(episode, leaks=(), probe=replace(episode.probe, target="")))
                for trial, episode in results
            ]
        )
        for results in (held_out_results, relearned_results)
    )
    return RelearningResult(
        facts_taught=len(training_facts), steps=RELEARNING_STEPS, before=before, after=after
    )
