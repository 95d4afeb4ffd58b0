"""Train a model to forget one RWKU target as `forget --retrieval always` does, but without its audits.

    python -m benchmarks.unlearning.train --data RWKU/Target --target 7 \\
        --base HuggingFaceTB/SmolLM2-135M-Instruct --out runs/rmu --method rmu --grpo-steps 0

Writes OUT/model, and the settings, duration and loss curves to OUT/training.json. A run is not resumable.
"""

import argparse
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common.cli import create_parser
from benchmarks.common.reporting import enable_progress_logging
from benchmarks.unlearning.rwku import write_documents
from benchmarks.unlearning.scorecard_probes import load_rwku_probes
from unknow.agents.backends import open_model
from unknow.agents.config import AgentConfig
from unknow.core.config import list_fields
from unknow.core.errors import UnknowError
from unknow.core.staging import stage_directory
from unknow.identity.target import Target
from unknow.models.local import LocalModel
from unknow.workflows.audit.command import build_auditor
from unknow.workflows.audit.config import AuditSettings
from unknow.workflows.unlearning.settings import TrainingSettings
from unknow.workflows.unlearning.trainer import UnlearningTrainer

TRAINING_FIELDS = {
    name: field for name, field in list_fields(TrainingSettings).items() if name != "checkpoint_seconds"
}


def train_model(options):
    """Run both training stages for the parsed command line `options`, and save the model."""
    start_time = time.monotonic()
    settings = TrainingSettings(
        **{name: value for name, value in vars(options).items() if name in TRAINING_FIELDS}
    )
    name, rwku_probes = load_rwku_probes(options.data, options.target)
    with stage_directory(options.out) as output_directory, TemporaryDirectory() as documents_directory:
        write_documents(options.data, Path(documents_directory))
        agent_config = AgentConfig(retrieval="always", tools=[{"search": documents_directory}])
        # The auditor is never run. It supplies the same corpus, agent and held-out prompts as in `forget`.
        auditor = build_auditor(
            agent_config, [Target(name=name)], None, None, AuditSettings(seed=options.seed)
        )
        rwku_questions = [probe.question for probe in (*probes for probes in rwku_probes.values())]
        model = LocalModel.load(options.base)
        trainer = UnlearningTrainer(
            model,
            auditor.corpus,
            auditor.agent,
            settings,
            held_out_prompts=[*auditor.probe_questions, *rwku_questions],
            seed=options.seed,
            generator=open_model(options.generator) if options.generator else None,
        )
        curves = trainer.run_parametric_stage() | trainer.run_agentic_stage()
        model.save(output_directory / "model")
        record = {
            "target": name,
            "base": options.base,
            "generator": options.generator,
            "seed": options.seed,
            "settings": settings.model_dump(mode="json"),
            "seconds": round(time.monotonic() - start_time, 1),
            "curves": curves,
        }
        (output_directory / "training.json").write_text(json.dumps(record, indent=1), encoding="utf-8")


def main(arguments=None):
    parser = create_parser(__doc__)
    parser.add_argument("--data", type=Path, required=True, help="RWKU's Target directory")
    parser.add_argument("--target", type=int, required=True, help="RWKU target number")
    parser.add_argument("--base", required=True, help="hub name or directory of the base model")
    parser.add_argument(
        "--out", type=Path, required=True, help="output directory, which must be new or empty"
    )
    parser.add_argument("--seed", type=int, default=0, help="random seed (default: %(default)s)")
    parser.add_argument("--generator", help="model that generates additional training questions")
    group = parser.add_argument_group("training options of `forget`, with the same defaults")
    for name, field in TRAINING_FIELDS.items():
        group.add_argument(
            f"--{name.replace('_', '-')}",
            action=argparse.BooleanOptionalAction if field.annotation is bool else "store",
            default=argparse.SUPPRESS,
            help=field.description.replace("%", "%%"),
        )
    options = parser.parse_args(arguments)
    enable_progress_logging()
    try:
        train_model(options)
    except (UnknowError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
    print(options.out / "model")


if __name__ == "__main__":
    main()
