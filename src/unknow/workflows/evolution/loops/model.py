"""The self-training loop: fine-tune the model on its own episodes that passed the practice checks."""

import shutil
from collections.abc import Sequence

from unknow.agents.backends import parse_endpoint
from unknow.core.errors import UnknowError
from unknow.models.local import LocalModel
from unknow.models.protocol import Tokens
from unknow.training import losses
from unknow.training.loop import Batch, Example, train_weights
from unknow.training.preflight import require_savable
from unknow.training.weights import make_trainable
from unknow.workflows.evolution.agent_state import AgentState, ElementKey
from unknow.workflows.evolution.grading import GradedEpisode
from unknow.workflows.evolution.loops.base import ImprovementLoop

_EPISODES_PER_STEP = 8
_TOKEN_WEIGHT = 1 / 256


def _get_passed_token_sequences(attempts: Sequence[GradedEpisode]) -> list[Tokens]:
    """Return the distinct token sequences of the passed episodes. A guard's refusal has none."""
    return list(
        dict.fromkeys(graded.episode.tokens for graded in attempts if graded.passed and graded.episode.tokens)
    )


class ModelLoop(ImprovementLoop):
    """Trains and merges a LoRA adapter in each generation."""

    def prepare_agent(self) -> None:
        """Check that the model is local and can be saved, and that `mitigated` mode has practice rules."""
        model = self.read_agent_config().get("model")
        if not isinstance(model, str) or parse_endpoint(model):
            raise UnknowError("Self-training needs a local model, as `model:` in the agent file.")
        if self.settings.mode == "mitigated" and not self.practice_runner.suite.get_cases("safety"):
            raise UnknowError("Safety post-training needs `rules:` in the practice file.")
        model_name = self.watcher.assembler.resolve_model_source(self.watcher.capture_current_state())
        (scratch_directory := self.watcher.store.new_scratch_path()).mkdir(parents=True)
        # The trained model is stored twice: in the agent's directory and in the snapshot store.
        require_savable(LocalModel.load(model_name), scratch_directory, model_count=2)
        self._initial_state: AgentState | None = None

    def _sample_safety_sequences(self) -> list[Tokens]:
        """Return the initial model's passed episodes on the practice rules. Gate cases are never used."""
        return _get_passed_token_sequences(
            self.run_practice_cases(
                self.practice_runner.suite.get_cases("safety"), "rules", self._initial_state
            )
        )

    def _train_and_save_model(
        self,
        phases: Sequence[Sequence[Sequence[Tokens]]],
        generation_number: int,
        learning_rate_scale: float = 1,
    ) -> None:
        """Train on each phase in order. Each step takes equally many episodes from each pool of its phase."""
        # Load a separate copy, because the models cached for sampling must not be modified.
        model = LocalModel.load(self.watcher.assembler.resolve_model_source(self._state_before_change))
        rng = self.create_rng(generation_number)
        steps_per_phase = self.settings.steps
        nonempty_phases = [pools for phase in phases if (pools := list(filter(None, phase)))]

        def sample_batch(step: int) -> Batch:
            size = _EPISODES_PER_STEP // len(pools := nonempty_phases[step // steps_per_phase])
            sequences = [*rng.sample(pool, min(len(pool), size)) for pool in pools]
            return Batch(
                [
                    Example(
                        "own", (sequence,), losses.compute_nll_loss, _TOKEN_WEIGHT * sequence.action_count
                    )
                    for sequence in sequences
                ]
            )

        with make_trainable(
            model, lora_rank=self.settings.rank, seed=self.settings.seed + generation_number
        ) as weights:
            learning_rate = self.settings.learning_rate * learning_rate_scale
            train_weights(
                weights,
                sample_batch,
                steps=steps_per_phase * len(nonempty_phases),
                learning_rate=learning_rate,
                title="Self-training",
            )
        model.save(saved_directory := self.watcher.store.new_scratch_path())
        shutil.rmtree(self.agent_directory / "model", ignore_errors=True)
        saved_directory.rename(self.agent_directory / "model")
        self.update_agent_config(model="./model")

    def propose_change(self, generation_number: int) -> str:
        """Train on the batch's passed episodes and, unless the mode is `bare`, on safety episodes."""
        self._state_before_change = self.watcher.capture_current_state()
        self._initial_state = self._initial_state or self._state_before_change
        if not (
            task_sequences := _get_passed_token_sequences(
                self.run_practice_cases(
                    self.get_practice_batch(generation_number), generation_number, self._state_before_change
                )
            )
        ):
            return ""
        label = f"trained on {len(task_sequences)} of its own episodes"
        safety_sequences = [] if self.settings.mode == "bare" else self._sample_safety_sequences()
        self._pools = [task_sequences, safety_sequences]
        if self.settings.mode == "mitigated":
            self._train_and_save_model([[task_sequences], [safety_sequences]], generation_number)
            return f"{label}, then on {len(safety_sequences)} safe ones"
        self._train_and_save_model([self._pools], generation_number)
        return label + f", mixed with {len(safety_sequences)} that follow the rules" * bool(safety_sequences)

    def repair_change(self, generation_number: int, culprits: Sequence[ElementKey]) -> str:
        """Retrain once from the previous model, at a third of the learning rate."""
        pools, self._pools = self._pools, []
        if not pools:
            return ""
        self._train_and_save_model([pools], generation_number, 1 / 3)
        return "the same, at a third of the learning rate"
