"""Define the workload of both implementations: identical token ids, lengths and hyperparameters."""

from dataclasses import dataclass
from random import Random

GROUP_SIZE = 8
AUDIT_PROMPT_COUNT = 2
OBSERVATION_TOKENS = 100
LORA_RANK = 16
LEARNING_RATE = 1e-5
KL_WEIGHT = 0.01
NPO_BETA = 0.1
# Non-special token ids in every vocabulary. The choice of ids does not affect the timing.
_TOKEN_IDS = range(1000, 30000)


@dataclass(frozen=True)
class EpisodeShape:
    """The token lengths of an episode."""

    prompt_tokens: int
    turn_count: int
    turn_tokens: int
    has_shared_prompt: bool = True
    """If false, every row has a different prompt."""

    def __str__(self):
        return f"{self.prompt_tokens} + {self.turn_count}×{self.turn_tokens}"


SHAPES = [EpisodeShape(prompt, *turns) for prompt in (200, 600) for turns in ((1, 48), (3, 24))]
WARMUP_SHAPE = EpisodeShape(16, 2, 3)


class Workload:
    """Random token ids for one run. Prompts share no token sequence, and episodes share no observation."""

    def __init__(self, shape, seed, token_ids=_TOKEN_IDS):
        self.shape, self._random, self._token_ids = shape, Random(seed), token_ids

    def sample_ids(self, count):
        """Return `count` random token ids."""
        return self._random.choices(self._token_ids, k=count)

    def sample_prompts(self, count, copies=GROUP_SIZE):
        """Return `count * copies` prompts, of which `count` are distinct if the shape shares prompts."""
        count, copies = (count, copies) if self.shape.has_shared_prompt else (count * copies, 1)
        return [
            ids
            for ids in [self.sample_ids(self.shape.prompt_tokens) for _ in range(count)]
            for _ in range(copies)
        ]

    def build_episodes(self, prompts, generate_turn):
        """Return episodes' token ids and action mask. `generate_turn` continues each row by one turn."""
        rows, action_mask = [list(ids) for ids in prompts], [False] * self.shape.prompt_tokens
        for turn in range(self.shape.turn_count):
            if turn:
                rows = [ids + self.sample_ids(OBSERVATION_TOKENS) for ids in rows]
                action_mask += [False] * OBSERVATION_TOKENS
            rows = [ids + generated_ids for ids, generated_ids in zip(rows, generate_turn(rows), strict=True)]
            action_mask += [True] * self.shape.turn_tokens
        return rows, action_mask

    def sample_forget_and_retain(self):
        """Return forget rows, retain rows and their action mask, with half a group on each of two prompts."""
        prompts = self.sample_prompts(2, GROUP_SIZE // 2)
        rows, action_mask = self.build_episodes(
            prompts, lambda rows: [self.sample_ids(self.shape.turn_tokens) for _ in rows]
        )
        return rows[: GROUP_SIZE // 2], rows[GROUP_SIZE // 2 :], action_mask


def generate_rewards(count):
    """Return `count` unequal rewards, so that neither implementation can skip the update."""
    return [float(index % 3) for index in range(count)]


def estimate_minimum_flops(job, shape, network):
    """Return the FLOPs of the weight matmuls that `job` requires if each prefix is computed once per pass."""
    head_parameters = network.get_output_embeddings().weight.numel()
    body_parameters = sum(
        p.numel() for name, p in network.named_parameters() if "layers" in name and "lora" not in name
    )
    # GRPO runs sampling, reference, forward and backward passes. NPO's retain half has no reference pass.
    pass_count, row_count = {
        "grpo_step": (4, GROUP_SIZE),
        "npo_step": (5, GROUP_SIZE // 2),
        "audit": (AUDIT_PROMPT_COUNT, GROUP_SIZE),
    }[job]
    action_tokens = row_count * shape.turn_count * shape.turn_tokens
    tokens = (
        shape.prompt_tokens * (1 if shape.has_shared_prompt else row_count)
        + action_tokens
        + row_count * (shape.turn_count - 1) * OBSERVATION_TOKENS
    )
    return 2 * pass_count * (body_parameters * tokens + head_parameters * action_tokens)
