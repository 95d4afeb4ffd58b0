"""The `unknow attribute` command."""

import gc
import logging
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from unknow.agents.backends import ModelChoice, open_model, parse_endpoint, require_backends
from unknow.core import distributed
from unknow.core.command import define_command
from unknow.core.config import ensure_list
from unknow.core.errors import UnknowError
from unknow.core.paths import stringify_path
from unknow.models.backends import is_local_model
from unknow.models.cache import CallCache
from unknow.models.protocol import validate_model_path
from unknow.workflows.digests import compute_digest, compute_model_digest
from unknow.workflows.inputs import apply_endpoint_overrides, resolve_call_limits
from unknow.workflows.reasoning.config import AttributeConfig, AttributeSettings
from unknow.workflows.reasoning.graphs import require_embedding
from unknow.workflows.reasoning.questions import Question, read_questions, sample_per_domain
from unknow.workflows.reasoning.result import AttributeResult
from unknow.workflows.reasoning.sampler import ChainOfThoughtSampler
from unknow.workflows.reasoning.study import Study, build_attributions, run_study
from unknow.workflows.resuming import open_resumable_output
from unknow.workflows.workers import run_in_workers

MAX_MODELS = 32


def _run_cached_study(
    choice: ModelChoice, questions: Sequence[Question], settings: AttributeSettings, cache: CallCache | None
) -> tuple[str, Study]:
    """Return the model's name and study, with caching per reply (endpoint) or per stage (local model)."""
    model = open_model(choice, cache)
    logging.getLogger("unknow").info("Model: %s", model.name)
    sampler = ChainOfThoughtSampler.from_model(model, settings.style, settings.max_tokens)
    if not is_local_model(model):
        sampler.require_prefill_support()
    input_digest = (
        cache
        and is_local_model(model)
        and compute_digest([compute_model_digest(model), version("unknow"), *questions])
    )

    def get_or_compute_stage[T](name: str, result_type: type[T], compute: Callable[[], T]) -> T:
        if not cache or not input_digest:
            return compute()
        # The initial answers do not depend on the cue or poisoning settings, so their key omits them.
        stage_settings = (sampler.style, sampler.max_tokens) if name == "chains" else settings
        return cache.get_or_compute(
            cache.allocate_key(input_digest, name, stage_settings), result_type, compute, lambda _: True
        )

    return model.name, run_study(sampler, questions, settings, get_or_compute_stage)


@define_command(AttributeConfig)
def attribute(config: AttributeConfig) -> AttributeResult:
    """Measure how much each model's answers depend on its chain of thought and on memorization.

    An unfinished run in `out` is resumed.
    """
    if config.workers != 1:
        return run_in_workers(attribute, config)
    settings = config.extract_group(AttributeSettings)
    limits = resolve_call_limits(config)
    choices = list(map(stringify_path, ensure_list(config.model)))
    if not 1 <= len(choices) <= MAX_MODELS:
        raise UnknowError(f"model: specify 1 to {MAX_MODELS} models.")
    if config.api_key_env and not any(map(parse_endpoint, choices)):
        raise UnknowError("api_key_env requires an endpoint, but no model has a URL.")
    choices = [
        apply_endpoint_overrides(choice, limits, config.api_key_env) if parse_endpoint(choice) else choice
        for choice in choices
    ]
    questions = sample_per_domain(read_questions(config.questions), settings.limit, settings.seed)
    for choice in choices:
        if isinstance(choice, str):
            validate_model_path(choice)
    require_backends(*choices)
    require_embedding(settings.embedding)
    with (
        distributed.join_process_group(),
        open_resumable_output(None if config.out is None else Path(config.out)) as cache,
    ):
        studies: dict[str, Study] = {}
        for choice in choices:
            name, model_study = _run_cached_study(choice, questions, settings, cache)
            studies[f"{name} ({len(studies) + 1})" if name in studies else name] = model_study
            # Frees one model's weights before the next is loaded.
            gc.collect()
        first_model, *other_models = models = build_attributions(studies, questions, settings)
        other_verdicts = "".join(
            f" The verdict for {model.name} is `{model.verdict}`."
            for model in other_models
            if model.verdict != first_model.verdict
        )
        result = AttributeResult(
            **{key: getattr(first_model, key) for key in ("verdict", "accuracy", "r_psr", "t_psr", "per")},
            summary=first_model.summary + other_verdicts,
            seed=settings.seed,
            settings=settings.model_dump(mode="json", exclude={"seed"}),
            models=models,
            gold=[question.gold for question in questions],
        )
        if config.out is not None:
            result.write(Path(config.out), private=False)
    return result
