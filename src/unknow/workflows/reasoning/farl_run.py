"""Train each method from the base model, save the result, and evaluate the saved model."""

import gc
import logging
import time
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from unknow.core import distributed
from unknow.core.output import CHECKPOINT_MARKER
from unknow.core.statistics.rates import estimate_rate
from unknow.models.local import LocalModel
from unknow.training.checkpoint import Checkpoint, TrainingHistory
from unknow.training.preflight import require_savable
from unknow.workflows.digests import compute_digest, compute_model_digest
from unknow.workflows.reasoning.config import FarlSettings, Style
from unknow.workflows.reasoning.graphs import require_embedding
from unknow.workflows.reasoning.paired_comparison import compare_models, decide_farl_verdict
from unknow.workflows.reasoning.result import FarlResult, TrainingSummary
from unknow.workflows.reasoning.sampler import ChainOfThoughtSampler
from unknow.workflows.reasoning.splits import Splits
from unknow.workflows.reasoning.study import Study, build_attributions, run_study
from unknow.workflows.reasoning.trainer import ReasoningTrainer

_WORK_FILES = (f"{CHECKPOINT_MARKER.parent}/base.json",)


@dataclass
class _FarlRun:
    """The state shared by the training and evaluation stages of one `farl` run."""

    base_model_name: str
    style: Style
    splits: Splits
    settings: FarlSettings
    checkpoint: Checkpoint

    def _load_model(self, model_name: str) -> tuple[LocalModel, ChainOfThoughtSampler]:
        gc.collect()
        model = LocalModel.load(model_name)
        return model, ChainOfThoughtSampler.from_model(model, self.style, self.settings.max_tokens)

    def train_and_save(self, method: str, model_directory: Path) -> TrainingHistory:
        """Train a fresh copy of the base model with method, and save it in model_directory."""
        model, sampler = self._load_model(self.base_model_name)
        history = ReasoningTrainer(
            model, sampler, self.splits.training, self.settings, self.checkpoint
        ).train(method)
        self.checkpoint.save_model(model, model_directory)
        return history

    def evaluate_model(self, method: str, model_name: str) -> tuple[Study, list[bool]]:
        """Return the in-domain study, and whether each out-of-domain answer is correct."""
        logging.getLogger("unknow").info("Testing: %s", method)
        (_, sampler), out_of_domain_questions = self._load_model(model_name), self.splits.out_of_domain
        in_domain_study = run_study(
            sampler,
            self.splits.in_domain,
            self.settings,
            lambda stage, result_type, compute: self.checkpoint.get_or_compute(
                f"{method}-{stage}", result_type, compute
            ),
        )
        chains = sampler.sample_chains(out_of_domain_questions, "Out of domain")
        return in_domain_study, [
            chain.answer == question.gold
            for chain, question in zip(chains, out_of_domain_questions, strict=True)
        ]


def _prepare_run(model_name: str, splits: Splits, settings: FarlSettings, output_directory: Path) -> _FarlRun:
    """Validate the inputs before training, and open the checkpoint in output_directory."""
    require_embedding(settings.embedding)
    model = LocalModel.load(model_name)
    require_savable(model, output_directory, 1 if settings.no_baselines else 1 + len(set(settings.baseline)))
    inputs = {
        "model": compute_model_digest(model),
        "questions": compute_digest(
            question for split_questions in vars(splits).values() for question in (*split_questions, None)
        ),
        "version of unknow": version("unknow"),
        **{key: compute_digest([value]) for key, value in settings if key != "checkpoint_seconds"},
    }
    checkpoint = Checkpoint.open(output_directory, inputs, settings.checkpoint_seconds, _WORK_FILES)
    return _FarlRun(
        model_name,
        ChainOfThoughtSampler.from_model(model, settings.style).style,
        splits,
        settings,
        checkpoint,
    )


def train_and_compare(
    model_name: str, splits: Splits, settings: FarlSettings, output_directory: Path
) -> FarlResult:
    """Train and evaluate FARL and its baselines, and write the result to output_directory.

    Stages that an earlier run completed in output_directory are loaded from its checkpoint.
    """
    start_time, run = time.monotonic(), _prepare_run(model_name, splits, settings, output_directory)
    baselines = () if settings.no_baselines else settings.baseline
    model_directories = {method: output_directory / f"{method}-model" for method in baselines} | {
        "farl": output_directory / "model"
    }
    get_or_compute, training = run.checkpoint.get_or_compute, {}
    evaluations = {
        "base": get_or_compute(
            "base", tuple[Study, list[bool]], partial(run.evaluate_model, "base", model_name)
        )
    }
    for method, path in model_directories.items():
        curve = get_or_compute(f"{method}-curve", TrainingHistory, partial(run.train_and_save, method, path))
        if not distributed.run_on_rank_zero(path.exists):
            run.train_and_save(method, path)
        evaluations[method] = get_or_compute(
            method, tuple[Study, list[bool]], partial(run.evaluate_model, method, str(path.absolute()))
        )
        training[method] = TrainingSummary(
            model=str(path),
            curve=curve,
            rollouts=settings.steps * min(settings.batch, len(splits.training)) * settings.group_size,
            sampled_tokens=round(sum(step["tokens"] for step in curve)),
        )
    model_attributions = build_attributions(
        {method: method_study for method, (method_study, _) in evaluations.items()},
        splits.in_domain,
        settings,
    )
    models, gold = (
        {attribution.name: attribution for attribution in model_attributions},
        [question.gold for question in splits.in_domain],
    )
    out_of_domain_correctness = {method: correctness for method, (_, correctness) in evaluations.items()}
    against_base = {
        method: compare_models(models[method], models["base"], gold, out_of_domain_correctness)
        for method in model_directories
    }
    verdict, summary = decide_farl_verdict(against_base["farl"])
    result = FarlResult(
        verdict=verdict,
        summary=summary,
        seed=settings.seed,
        settings={"base": model_name} | settings.model_dump(mode="json", exclude={"seed"}),
        **{key: getattr(models["farl"], key) for key in ("accuracy", "r_psr", "t_psr", "per")},
        models=model_attributions,
        gold=gold,
        model=str(model_directories["farl"]),
        splits={split_name: len(questions) for split_name, questions in vars(splits).items()},
        out_of_domain={
            method: estimate_rate(correctness)
            for method, correctness in out_of_domain_correctness.items()
            if correctness
        },
        against_base=against_base,
        against_grpo=compare_models(models["farl"], models["grpo"], gold, out_of_domain_correctness)
        if "grpo" in models
        else None,
        training=training,
        seconds=round(time.monotonic() - start_time, 1),
    )
    result.write(output_directory, private=False)
    run.checkpoint.delete_directory()
    return result
