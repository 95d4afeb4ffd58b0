"""The `unknow bench` command."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from unknow.core import distributed
from unknow.core.command import define_command
from unknow.core.config import ensure_list, validate_model
from unknow.core.errors import UnknowError
from unknow.core.extras import require_extra
from unknow.core.output import lock_output_directory
from unknow.core.paths import stringify_path
from unknow.workflows.benchmarks.config import BenchConfig
from unknow.workflows.benchmarks.result import BenchResult
from unknow.workflows.benchmarks.settings import SMALL_SCALE, BenchSettings, MethodConfig
from unknow.workflows.inputs import resolve_trainable_model
from unknow.workflows.unlearning.config import MethodChoice, TrainingOptions
from unknow.workflows.unlearning.methods import Method, get_method_name, resolve_method
from unknow.workflows.unlearning.settings import resolve_training_settings
lazy from unknow.workflows.benchmarks.run import run_benchmark


def _select_stage_2_methods(stage2: object, resolved_methods: Sequence[Method]) -> Sequence[Method]:
    keywords = [str(choice).lower() for choice in ensure_list(stage2)]
    if keywords in (["all"], ["true"]):
        return resolved_methods
    if keywords in (["none"], ["false"]):
        return []
    if {"all", "none"} & set(keywords):
        raise UnknowError("stage2: give `all` or `none` by itself.")
    stage_2_methods = list(map(resolve_method, ensure_list(stage2)))
    if unknown_methods := [method for method in stage_2_methods if method not in resolved_methods]:
        raise UnknowError(f"stage2: {get_method_name(unknown_methods[0])} is not among the methods.")
    return stage_2_methods


def _resolve_method_configs(
    methods: Sequence[MethodChoice], stage2: object, training: TrainingOptions
) -> list[MethodConfig]:
    resolved_methods = list(dict.fromkeys(map(resolve_method, methods)))
    if not resolved_methods:
        raise UnknowError("method: name at least one.")
    if len({get_method_name(method) for method in resolved_methods}) < len(resolved_methods):
        raise UnknowError(
            "method: two of your losses have the same name, so their rows would be indistinguishable."
        )
    stage_2_methods = _select_stage_2_methods(stage2, resolved_methods)
    return [
        MethodConfig(resolve_training_settings(training, resolved_method), resolved_method in stage_2_methods)
        for resolved_method in resolved_methods
    ]


def _check_models(settings: BenchSettings, models: Mapping[str, str]) -> None:
    if settings.benchmark == "rwku":
        if models.keys() != {"model"}:
            raise UnknowError("RWKU takes one model, which knows its people already. Name it with --model.")
        if not settings.target:
            raise UnknowError("Name one of RWKU's people with --target, by name or number, or give `all`.")
    elif models.keys() not in ({"model"}, {"target_model", "retain_model"}):
        raise UnknowError(
            "Name a base with --model, from which small target and retain-only models are built, "
            "or else give both --target-model and --retain-model."
        )


@define_command(BenchConfig)
def bench(config: BenchConfig) -> BenchResult:
    """Compare unlearning methods on `rwku`, `muse` or `tofu`, alone and with tools.

    An unfinished run in `out` is resumed.

    Returns:
        The measures of the reference models and of each method, per evaluation and averaged.

    Raises:
        UnknowError: If an option is invalid, or the data or a model cannot be loaded.
    """
    require_extra("train", "`bench`")
    model_choices = {
        "model": config.model,
        "target_model": config.target_model,
        "retain_model": config.retain_model,
    }
    models = {
        option: resolve_trainable_model(name, "bench") for option, name in model_choices.items() if name
    }
    target_names = (
        None if config.target is None else list(dict.fromkeys(map(str, ensure_list(config.target))))
    )
    benchmark_options = {
        "target": target_names,
        "split": config.split,
        "scale": config.scale,
        "epochs": config.epochs,
    }
    benchmark_options = {option: value for option, value in benchmark_options.items() if value is not None}
    settings = validate_model(
        BenchSettings,
        benchmark=config.benchmark.lower(),
        seeds=list(dict.fromkeys(ensure_list(config.seed))),
        retrieval=config.retrieval,
        limit=config.limit,
        show_secrets=config.show_secrets,
        **benchmark_options,
    )
    if unused_options := sorted(
        benchmark_options.keys() & (settings.unused_fields | ({"epochs"} if config.target_model else set()))
    ):
        raise UnknowError(f"{unused_options[0]}: has no effect on this run of {config.benchmark}. Remove it.")
    _check_models(settings, models)
    if "scale" not in settings.unused_fields and config.model and not config.scale:
        settings = settings.model_copy(update={"scale": SMALL_SCALE})
    method_configs = _resolve_method_configs(ensure_list(config.method), config.stage2, config)
    if distributed.get_launcher_rank() is not None:
        raise UnknowError("`bench` runs in one process. Start it without torchrun.")
    with lock_output_directory(Path(config.out), resumable=True) as output_directory:
        return run_benchmark(stringify_path(config.data), models, method_configs, settings, output_directory)
