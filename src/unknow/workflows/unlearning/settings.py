"""The training options with the loss resolved, and the values derived from them."""

from unknow.core.config import Config, Converted, option
from unknow.workflows.unlearning.config import DEFAULT_METHOD, MethodChoice, TrainingOptions
from unknow.workflows.unlearning.methods import MethodField


class _ResolvedMethod(Config):
    method: Converted[MethodChoice, MethodField] = option("The loss of stage 1.", default=DEFAULT_METHOD)


class TrainingSettings(TrainingOptions, _ResolvedMethod):
    """The options that the trainer reads, and that results and checkpoints store."""

    @property
    def lora_rank(self) -> int | None:
        """The LoRA rank, or None if all weights are trained."""
        return None if self.full_weights else self.rank

    @property
    def base_learning_rate(self) -> float:
        """The `learning_rate` option, or the default for LoRA or full weights."""
        return self.learning_rate or (5e-5 if self.full_weights else 1e-3)

    def compute_step_counts(self, target_count: int) -> dict[str, int]:
        """Scale the step counts to the number of targets.

        Each additional target adds half the steps of the first, because all targets share the refusal
        behavior.

        Args:
            target_count: The number of targets in the run.

        Returns:
            The number of steps per phase. "pairs" is absent with the `plain` recipe.
        """
        pair_steps = {"pairs": self.pair_steps} if self.recipe == "pairs" else {}
        grpo_steps = self.grpo_steps if self.grpo_steps is not None else 6 if pair_steps else 30
        single_target_steps = {"parametric": self.parametric_steps, **pair_steps, "grpo": grpo_steps}
        return {phase: round(count * (1 + target_count) / 2) for phase, count in single_target_steps.items()}


def resolve_training_settings(options: TrainingOptions, method: MethodChoice) -> TrainingSettings:
    """Combine a command's training options with one loss.

    Args:
        options: Any config that includes the training options.
        method: The loss of stage 1. A user's file is imported here.

    Returns:
        The settings of one training run.

    Raises:
        UnknowError: `method` is not a valid loss.
    """
    return TrainingSettings(method=method, **dict(options.extract_group(TrainingOptions)))
