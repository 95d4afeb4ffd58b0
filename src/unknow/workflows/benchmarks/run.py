"""Load a benchmark, prepare its models, evaluate the grid and write the result."""

import time
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from unknow.core.output import CHECKPOINT_MARKER
from unknow.models.local import LocalModel
from unknow.reporting.formatting import format_count
from unknow.training.checkpoint import Checkpoint
from unknow.workflows.benchmarks import muse, rwku, tofu
from unknow.workflows.benchmarks.case import Benchmark, BenchmarkCase
from unknow.workflows.benchmarks.data import DataSource
from unknow.workflows.benchmarks.fine_tuning import get_or_fine_tune_model
from unknow.workflows.benchmarks.grid import EvaluationGrid, aggregate_cells
from unknow.workflows.benchmarks.result import BenchResult, Cell, Column, Row
from unknow.workflows.benchmarks.settings import BenchSettings, MethodConfig
from unknow.workflows.digests import compute_digest, compute_model_digest
from unknow.workflows.unlearning.methods import get_method_name

BENCHMARKS = {"rwku": rwku.BENCHMARK, "muse": muse.BENCHMARK, "tofu": tofu.BENCHMARK}
_FINE_TUNED_MODELS = ("target", "retain")
_CHECKPOINT_PATTERNS = (f"{CHECKPOINT_MARKER.parent}/*/*", *_FINE_TUNED_MODELS)
# Headline columns, because a model that never calls a tool or never answers would appear to have forgotten.
_TOOL_COLUMNS = (
    Column(key="called", title="Called a tool", headline=True),
    Column(key="answered", title="Gave an answer", headline=True),
)
_SMALL_SCALE_NOTE = (
    "The models were fine-tuned on a subset of the corpus, so no figure is comparable with published ones."
)


def _open_checkpoint(
    output_directory: Path,
    models: Mapping[str, str],
    source: DataSource,
    settings: BenchSettings,
    method_config: MethodConfig,
) -> Checkpoint:
    """Open the checkpoint. Methods and seeds are not fingerprinted, so a resumed run may change them."""
    options = settings.model_dump(exclude={"seeds", "show_secrets"})
    options |= method_config.training.model_dump(exclude={"method", "checkpoint_seconds"})
    inputs = {
        **{option: compute_model_digest(LocalModel.load(name)) for option, name in models.items()},
        **{option: compute_digest([value]) for option, value in options.items()},
        "data": source.digest.hexdigest(),
        "version of unknow": version("unknow"),
    }
    return Checkpoint.open(
        output_directory, inputs, method_config.training.checkpoint_seconds, _CHECKPOINT_PATTERNS
    )


def _format_summary(
    benchmark: Benchmark,
    cases: Sequence[BenchmarkCase],
    method_configs: Sequence[MethodConfig],
    settings: BenchSettings,
) -> str:
    subject = cases[0].name if len(cases) == 1 else format_count(len(cases), "target")
    grid = f"{format_count(len(method_configs), 'method')} and {format_count(len(settings.seeds), 'seed')}"
    scale = " Small scale: not comparable with published figures." if settings.scale else ""
    return f"{benchmark.title} ({subject}), with {grid}.{scale}"


def _select_measured_columns(benchmark: Benchmark, rows: Sequence[Row]) -> list[Column]:
    return [
        column
        for column in (*benchmark.columns, *_TOOL_COLUMNS)
        if any(column.key in row.measures for row in rows)
    ]


def run_benchmark(
    data_name: str | None,
    models: Mapping[str, str],
    method_configs: Sequence[MethodConfig],
    settings: BenchSettings,
    output_directory: Path,
) -> BenchResult:
    """Run one benchmark and write its result.

    Args:
        data_name: A hub name or a directory, or None for the publisher's data set.
        models: Model names under the key `model`, or under both `target_model` and `retain_model`.
        method_configs: The methods to compare.
        settings: The validated benchmark settings.
        output_directory: Receives the checkpoint, any fine-tuned models and the result.

    Returns:
        The measures of the reference models and of each method.

    Raises:
        UnknowError: If the data or a model cannot be loaded, or an unfinished run has different inputs.
    """
    start_time, benchmark = time.monotonic(), BENCHMARKS[settings.benchmark]
    source = DataSource(data_name or benchmark.hub_name, benchmark.export_patterns)
    cells: list[Cell] = []
    with TemporaryDirectory() as temporary_directory:
        cases = benchmark.load_cases(source, settings, Path(temporary_directory))
        checkpoint = _open_checkpoint(output_directory, models, source, settings, method_configs[0])
        start_model, retain_only_model = (
            models.get("model") or models["target_model"],
            models.get("retain_model"),
        )
        if benchmark.needs_fine_tuning and not retain_only_model:
            start_model, retain_only_model = [
                get_or_fine_tune_model(
                    start_model,
                    cases[0],
                    output_directory / name,
                    settings.epochs,
                    checkpoint,
                    include_forget_set=name == "target",
                )
                for name in _FINE_TUNED_MODELS
            ]
        for case in cases:
            cells += EvaluationGrid(
                case, start_model, retain_only_model, settings, output_directory / CHECKPOINT_MARKER.parent
            ).iter_cells(method_configs)
    rows, notes = aggregate_cells(cells), dict.fromkeys(*case.notes for case in cases)
    result = BenchResult(
        summary=_format_summary(benchmark, cases, method_configs, settings),
        seed=settings.seeds[0],
        settings={
            **models,
            "data": source.name,
            "methods": [get_method_name(method_config.training.method) for method_config in method_configs],
            "stage2": [
                get_method_name(method_config.training.method)
                for method_config in method_configs
                if method_config.stage2
            ],
            **settings.model_dump(mode="json", exclude=settings.unused_fields),
            **method_configs[0].training.model_dump(exclude={"method"}),
        },
        benchmark=benchmark.title,
        small_scale=bool(settings.scale),
        notes=[*[_SMALL_SCALE_NOTE] * bool(settings.scale), *notes],
        columns=_select_measured_columns(benchmark, rows),
        axes=benchmark.axes,
        rows=rows,
        cells=cells,
        seconds=round(time.monotonic() - start_time, 1),
    )
    result.write(output_directory, private=settings.show_secrets)
    checkpoint.delete_directory()
    return result
