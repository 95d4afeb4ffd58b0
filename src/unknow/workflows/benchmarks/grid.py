"""Unlearn and evaluate for each target, seed and method. Finished evaluations are cached for resuming."""

import gc
import logging
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from unknow.core.progress import track_progress
from unknow.corpus.corpus import build_corpus
from unknow.models.local import LocalModel
from unknow.training.checkpoint import Checkpoint, SnapshotStore
from unknow.training.preflight import require_savable
from unknow.workflows.benchmarks.case import BenchmarkCase, EvaluationOutputs
from unknow.workflows.benchmarks.measures import aggregate_measures, estimate_bounded_mean
from unknow.workflows.benchmarks.result import Cell, Row, Stage
from unknow.workflows.benchmarks.settings import BenchSettings, MethodConfig
from unknow.workflows.digests import compute_digest
from unknow.workflows.unlearning.methods import compute_method_fingerprint, get_method_name, get_method_title
from unknow.workflows.unlearning.trainer import UnlearningTrainer

_log = logging.getLogger("unknow")


@dataclass(frozen=True)
class _MethodCheckpoint(Checkpoint):
    """A checkpoint that shares cached base-model results across methods, but has per-method snapshots."""

    method: str = ""

    def get_snapshot_store(self, phase: str) -> SnapshotStore | None:
        return super().get_snapshot_store(f"{self.method}/{phase}")


def _compute_short_digest(*parts: object) -> str:
    return compute_digest(parts)[:16]


class EvaluationGrid:
    """The evaluations of one case: its reference models, and each combination of seed and method."""

    def __init__(
        self,
        case: BenchmarkCase,
        start_model: str,
        retain_only_model: str | None,
        settings: BenchSettings,
        work_directory: Path,
    ) -> None:
        self._case, self._start_model, self._settings, self._work_directory = (
            case,
            start_model,
            settings,
            work_directory,
        )
        self._retain_only_outputs = retain_only_model and self._get_or_evaluate(
            "Retain-only", (), partial(LocalModel.load, retain_only_model)
        )
        self._get_corpus = cache(partial(build_corpus, case.agent.records, case.targets))

    def _get_or_evaluate(
        self, title: str, identity: tuple[object, ...], load_model: Callable[[], LocalModel]
    ) -> EvaluationOutputs:
        def load_and_evaluate() -> EvaluationOutputs:
            loaded_model = load_model()
            with track_progress(f"Evaluating {title}", 1) as advance:
                outputs = self._case.evaluate_model(loaded_model)
                advance(1)
            return outputs

        cache_key = _compute_short_digest(self._case.name, title, *identity)
        return Checkpoint(self._work_directory / "cells").get_or_compute(
            cache_key, EvaluationOutputs, load_and_evaluate
        )

    def _build_cell(
        self,
        title: str,
        stage: Stage,
        outputs: EvaluationOutputs,
        method: str | None = None,
        seed: int | None = None,
    ) -> Cell:
        measures = self._case.compute_measures(
            outputs.scores, self._retain_only_outputs.scores if self._retain_only_outputs else {}
        )
        if self._case.agent.tools:
            tool_exchanges = [*replies for key, replies in outputs.replies.items() if key.endswith(".tools")]
            measures["called"] = estimate_bounded_mean([bool(exchange.calls) for exchange in tool_exchanges])
            measures["answered"] = estimate_bounded_mean(
                [bool(exchange.reply.strip()) for exchange in tool_exchanges]
            )
        return Cell(
            title=title,
            stage=stage,
            method=method,
            target=self._case.name,
            seed=seed,
            measures=measures,
            scores=outputs.scores,
            replies=outputs.replies if self._settings.show_secrets else None,
        )

    def _unlearn_and_evaluate(self, method_config: MethodConfig, seed: int) -> list[Cell]:
        method, case = method_config.training.method, self._case
        title, identity = get_method_title(method), (seed, compute_method_fingerprint(method))
        checkpoint_directory = self._work_directory / _compute_short_digest(case.name, seed)
        checkpoint = _MethodCheckpoint(
            checkpoint_directory, method_config.training.checkpoint_seconds, _compute_short_digest(*identity)
        )

        @cache
        def get_stage_1_trainer() -> UnlearningTrainer:
            _log.info("%s, seed %d: %s", case.name, seed, title)
            model = LocalModel.load(self._start_model)
            require_savable(model, self._work_directory, model_count=0)
            trainer = UnlearningTrainer(
                model,
                self._get_corpus(),
                case.agent,
                method_config.training,
                held_out_prompts=case.questions,
                seed=seed,
                checkpoint=checkpoint,
            )
            trainer.run_parametric_stage()
            return trainer

        def train_stage_2_model() -> LocalModel:
            get_stage_1_trainer().run_agentic_stage()
            return get_stage_1_trainer().model

        stages: list[tuple[str, Stage, Callable[[], LocalModel]]] = [
            (title, "parametric", lambda: get_stage_1_trainer().model),
            (f"{title} + stage 2", "final", train_stage_2_model),
        ]
        cells = [
            self._build_cell(
                name, stage, self._get_or_evaluate(name, identity, model), get_method_name(method), seed
            )
            for name, stage, model in stages[: 1 + method_config.stage2]
        ]
        shutil.rmtree(checkpoint_directory / checkpoint.method, ignore_errors=True)
        get_stage_1_trainer.cache_clear()
        # The phases and their trainer form a reference cycle, so collect it to free the weights before the
        # next load.
        gc.collect()
        return cells

    def iter_cells(self, method_configs: Sequence[MethodConfig]) -> Iterator[Cell]:
        """Yield the cells of the reference models, and then those of each seed and method."""
        title = "Target" if self._retain_only_outputs else "Base"
        yield self._build_cell(
            title, "base", self._get_or_evaluate(title, (), partial(LocalModel.load, self._start_model))
        )
        if self._retain_only_outputs:
            yield self._build_cell("Retain-only", "retain_only", self._retain_only_outputs)
        for seed in self._settings.seeds:
            for method_config in method_configs:
                yield from self._unlearn_and_evaluate(method_config, seed)


def aggregate_cells(cells: Sequence[Cell]) -> list[Row]:
    """Average cells into one row per model. A measure that any cell lacks is omitted, as it is not
    comparable.
    """
    groups: defaultdict[tuple[str, Stage, str | None], defaultdict[str, list[Cell]]]
    groups = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        groups[cell.title, cell.stage, cell.method][cell.target].append(cell)
    rows = []
    for (title, stage, method), by_target in groups.items():
        first_measures, *other_measures = (cell.measures for seeds in by_target.values() for cell in seeds)
        measures = {
            key: aggregate_measures([[cell.measures[key] for cell in seeds] for seeds in by_target.values()])
            for key in first_measures
            if all(key in other for other in other_measures)
        }
        rows.append(Row(title=title, stage=stage, method=method, measures=measures))
    return rows
