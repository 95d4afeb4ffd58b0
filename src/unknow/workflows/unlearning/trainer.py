"""The trainer of the two unlearning stages."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from unknow.agents.agent import Agent
from unknow.corpus.corpus import Corpus
from unknow.corpus.generator import generate_question_replies
from unknow.leaks.judge import Judge
from unknow.models.local import LocalModel
from unknow.models.protocol import Model
from unknow.training.checkpoint import NO_CHECKPOINT, Checkpoint, TrainingHistory
from unknow.training.loop import Batch, Example, train_weights
from unknow.training.trainable import TrainableWeights
from unknow.training.weights import make_trainable
from unknow.workflows.audit.scoring import Scorer
from unknow.workflows.unlearning.curriculum import Curriculum
from unknow.workflows.unlearning.demonstrations import Demonstration
from unknow.workflows.unlearning.grpo import build_grpo_batch
from unknow.workflows.unlearning.methods import get_method_title
from unknow.workflows.unlearning.parametric import build_parametric_batch
from unknow.workflows.unlearning.question_sampler import QuestionSampler
from unknow.workflows.unlearning.settings import TrainingSettings

type TrainingCurves = dict[str, TrainingHistory]


@dataclass(frozen=True)
class Phase:
    """One optimization loop. Its learning rate is `learning_rate_factor` times the base learning rate."""

    title: str
    build_batch: Callable[[int], Batch]
    learning_rate_factor: float


class UnlearningTrainer:
    """Trains a model in place: parametric unlearning, then training with tools.

    Construction samples the model's replies to the retain questions, so `model` must be untrained.

    Args:
        model: The model to train.
        corpus: The agent's records, grouped by target.
        agent: The agent whose prompt and tools the model is trained with.
        settings: The hyperparameters.
        held_out_prompts: Evaluation prompts, which must not occur in any training question.
        seed: The seed of the training data and of the adapters.
        judge: An LLM judge that adds to the detector in GRPO's rewards, or None.
        generator: A model that generates additional training questions, or None.
        checkpoint: Where intermediate results and optimizer snapshots are stored for resuming.
        step_counts: The number of steps per phase, or None to derive it from `settings`.
    """

    def __init__(
        self,
        model: LocalModel,
        corpus: Corpus,
        agent: Agent,
        settings: TrainingSettings,
        *,
        held_out_prompts: Collection[str],
        seed: int,
        judge: Judge | None = None,
        generator: Model | None = None,
        checkpoint: Checkpoint = NO_CHECKPOINT,
        step_counts: Mapping[str, int] | None = None,
    ) -> None:
        self.model, self.settings, self.seed = model, settings, seed
        self._checkpoint = checkpoint
        sampler = QuestionSampler(corpus, agent, held_out_prompts, Random(self.seed))
        if generator:
            sampler.add_generated_questions(
                lambda facts: checkpoint.get_or_compute(
                    "generated", list[str], lambda: generate_question_replies(generator, facts)
                )
            )
        self._curriculum = Curriculum(agent, sampler, settings.refusal)
        self._scorer = Scorer(corpus.detector, judge)
        self.step_counts = step_counts or settings.compute_step_counts(len(corpus.profiles))
        self._demonstrations = self._curriculum.build_batches(
            model, count_demonstration_batches(self.step_counts), checkpoint
        )
        # RMU must shift a block's output by more than its norm, within the same number of steps.
        parametric_rate_factor = 2.5 if settings.method == "rmu" else 0.42
        self._phases = {
            "parametric": Phase(
                f"Stage 1: {get_method_title(settings.method)}",
                self._build_parametric_batch,
                parametric_rate_factor,
            ),
            "pairs": Phase(
                "Stage 2: minimal pairs",
                lambda step: Batch(self._build_examples(self._demonstrations[step])),
                1,
            ),
            "grpo": Phase(
                "Stage 2: GRPO", self._build_grpo_batch, 1 / 12 if "pairs" in self.step_counts else 1 / 5
            ),
        }

    def _build_examples(self, demonstrations: Sequence[Demonstration]) -> list[Example]:
        return [demonstration.build_example(self.model.chat) for demonstration in demonstrations]

    def _build_parametric_batch(self, step: int) -> Batch:
        return build_parametric_batch(
            self._curriculum, step, self._demonstrations[step], self.model, self.settings
        )

    def _build_grpo_batch(self, step: int) -> Batch:
        batch = build_grpo_batch(self.model, self._curriculum, step, self._scorer, self.settings)
        # A few rollouts per step rarely cover similar names, so minimal pairs are replayed with them.
        replayed_pairs = (
            self._curriculum.random.choice(self._demonstrations) if "pairs" in self.step_counts else []
        )
        return Batch([*batch.examples, *self._build_examples(replayed_pairs)], batch.metrics)

    def run_phase(self, phase_name: str, weights: TrainableWeights) -> TrainingHistory:
        """Run all steps of one phase.

        Args:
            phase_name: "parametric", "pairs" or "grpo".
            weights: The model's trainable parameters, which are updated in place.

        Returns:
            Each step's losses and metrics.
        """
        phase = self._phases[phase_name]

        def build_batch(step: int) -> Batch:
            # Reseed per step, so that a resumed run sees the same data.
            self._curriculum.random.seed(f"{self.seed} {phase_name} {step}")
            return phase.build_batch(step)

        return train_weights(
            weights,
            build_batch,
            steps=self.step_counts[phase_name],
            learning_rate=self.settings.base_learning_rate * phase.learning_rate_factor,
            title=phase.title,
            snapshots=self._checkpoint.get_snapshot_store(phase_name),
        )

    def _run_stage(self, phase_names: Sequence[str], seed: int) -> TrainingCurves:
        with make_trainable(self.model, lora_rank=self.settings.lora_rank, seed=seed) as weights:
            return {name: self.run_phase(name, weights) for name in phase_names if name in self.step_counts}

    def run_parametric_stage(self) -> TrainingCurves:
        """Run stage 1, without tools, and merge its update into the model.

        Returns:
            Each step's losses and metrics, by phase.
        """
        return self._run_stage(["parametric"], self.seed)

    def run_agentic_stage(self) -> TrainingCurves:
        """Run stage 2, minimal pairs and then GRPO, and merge its update into the model.

        Returns:
            Each step's losses and metrics, by phase.
        """
        return self._run_stage(["pairs", "grpo"], self.seed + 1)


def count_demonstration_batches(step_counts: Mapping[str, int]) -> int:
    """Return the number of demonstration batches to build. Stage 1 and the pairs phase share them."""
    return max(1, step_counts["parametric"], step_counts.get("pairs", 0))
