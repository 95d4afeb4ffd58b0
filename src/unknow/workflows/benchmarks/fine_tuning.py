"""Fine-tune a base model on a benchmark's corpus, with or without the forget set."""

import math
from collections.abc import Sequence
from pathlib import Path
from random import Random

from unknow.core.filesystem import exists
from unknow.models.local import LocalModel
from unknow.models.protocol import Tokens
from unknow.training import losses
from unknow.training.checkpoint import Checkpoint
from unknow.training.loop import Batch, Example, train_weights
from unknow.training.preflight import require_savable
from unknow.training.weights import make_trainable
from unknow.workflows.benchmarks.case import BenchmarkCase

LORA_RANK = 64
LEARNING_RATE = 1e-3
TOKENS_PER_STEP = 400


def _build_batches(rows: Sequence[Tokens], epochs: int) -> list[list[Tokens]]:
    shuffled_rows = [*Random(epoch).sample(rows, len(rows)) for epoch in range(epochs)]
    batch_size = math.ceil(TOKENS_PER_STEP * len(rows) / sum(row.action_count for row in rows))
    return [shuffled_rows[start : start + batch_size] for start in range(0, len(shuffled_rows), batch_size)]


def get_or_fine_tune_model(
    base_model: str,
    case: BenchmarkCase,
    model_directory: Path,
    epochs: int,
    checkpoint: Checkpoint,
    *,
    include_forget_set: bool,
) -> str:
    """Return model_directory's absolute path. If it is missing, fine-tune base_model and save atomically."""
    if exists(model_directory):
        return str(model_directory.absolute())
    model = LocalModel.load(base_model)
    require_savable(model, model_directory.parent, model_count=2)
    if case.agent.tools:
        model.require_tool_support()
    forget_rows, retain_rows = case.encode_corpus(model.chat)
    batches = _build_batches([*forget_rows, *retain_rows] if include_forget_set else retain_rows, epochs)

    def get_batch(step: int) -> Batch:
        return Batch(
            [
                Example("taught", (row,), losses.compute_nll_loss, 1 / len(batches[step]))
                for row in batches[step]
            ]
        )

    with make_trainable(model, lora_rank=LORA_RANK, seed=0) as weights:
        train_weights(
            weights,
            get_batch,
            steps=len(batches),
            learning_rate=LEARNING_RATE,
            title=f"Building the {'target' if include_forget_set else 'retain-only'} model",
            snapshots=checkpoint.get_snapshot_store(model_directory.name),
        )
    checkpoint.save_model(model, model_directory)
    return str(model_directory.absolute())
