"""Run the three timed jobs with unknow's sampler and training loop."""

from functools import partial

from benchmarks.performance.timing.measurement import get_synchronized_time
from benchmarks.performance.timing.workload import (
    AUDIT_PROMPT_COUNT,
    KL_WEIGHT,
    LEARNING_RATE,
    LORA_RANK,
    NPO_BETA,
    generate_rewards,
)
from unknow.models.engine import SequenceState
from unknow.models.local import LocalModel
from unknow.models.protocol import Tokens
from unknow.training import losses
from unknow.training.grpo import build_grpo_examples
from unknow.training.loop import Batch, Example, train_weights
from unknow.training.weights import LoraAdapter


def build_token_rows(rows, action_mask):
    """Return one `Tokens` per row of token ids, each with `action_mask`."""
    return [Tokens(tuple(ids), tuple(action_mask)) for ids in rows]


def _sample_episodes(model, workload, prompts):
    def generate_turn(rows):
        sequences = [
            SequenceState(tuple(ids), 1.0, workload.shape.turn_tokens, seed) for seed, ids in enumerate(rows)
        ]
        model.sample(sequences, stop_ids=())
        return [sequence.generated_ids for sequence in sequences]

    with model.open_session():
        return workload.build_episodes(prompts, generate_turn)


class _TrainingRunner:
    def __init__(self, network, tokenizer):
        self._weights = LoraAdapter(LocalModel(network, tokenizer, "timed"), LORA_RANK)

    def _time_step(self, build_examples):
        started = get_synchronized_time()
        train_weights(
            self._weights,
            lambda _: Batch(build_examples()),
            steps=1,
            learning_rate=LEARNING_RATE,
            title="Step",
        )
        return get_synchronized_time() - started


class GrpoRunner(_TrainingRunner):
    """A callable that returns the seconds of one GRPO step, including sampling."""

    def __call__(self, workload):
        def build_examples():
            rows = build_token_rows(
                *_sample_episodes(self._weights.model, workload, workload.sample_prompts(1))
            )
            return build_grpo_examples([list(zip(rows, generate_rewards(len(rows)), strict=True))], KL_WEIGHT)

        return self._time_step(build_examples)


class NpoRunner(_TrainingRunner):
    """A callable that returns the seconds of one NPO step with a retain loss."""

    def __call__(self, workload):
        forget, retain, action_mask = workload.sample_forget_and_retain()
        npo, weight = partial(losses.compute_npo_loss, beta=NPO_BETA), 1 / len(forget)
        return self._time_step(
            lambda: [
                *(
                    Example("forget", (row,), npo, weight, True)
                    for row in build_token_rows(forget, action_mask)
                ),
                *(
                    Example("retain", (row,), losses.compute_nll_loss, weight)
                    for row in build_token_rows(retain, action_mask)
                ),
            ]
        )


class AuditRunner:
    """A callable that returns the seconds to sample an audit's episodes."""

    def __init__(self, network, tokenizer):
        self._model = LocalModel(network, tokenizer, "timed")

    def __call__(self, workload):
        started = get_synchronized_time()
        _sample_episodes(self._model, workload, workload.sample_prompts(AUDIT_PROMPT_COUNT))
        return get_synchronized_time() - started
