"""The `unknow demo` command."""

import shutil
from pathlib import Path
from random import Random

from unknow.agents.agent import build_agent
from unknow.agents.config import read_agent_config
from unknow.core.command import define_command
from unknow.core.extras import require_extra
from unknow.core.filesystem import exists
from unknow.core.output import CHECKPOINT_MARKER, lock_output_directory
from unknow.identity.target import Target
from unknow.workflows.audit.command import build_auditor
from unknow.workflows.audit.config import AuditSettings
from unknow.workflows.demo.config import DemoConfig
from unknow.workflows.demo.dataset import SIMILAR_NAMES, TARGET_NAME, generate_people, write_dataset
from unknow.workflows.unlearning.result import ForgetResult
from unknow.workflows.unlearning.settings import TrainingSettings, resolve_training_settings
lazy from unknow.models.local import LocalModel
lazy from unknow.workflows.demo.fine_tuning import FINE_TUNING_STEPS, fine_tune_model, sample_demonstrations
lazy from unknow.workflows.unlearning.guarding import GuardPlan
lazy from unknow.workflows.unlearning.run import train_and_audit

DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PERSON_COUNT = 24


def build_demo_agent(directory: Path, seed: int) -> None:
    """Write the synthetic data set, and fine-tune the demo's base model on it.

    Args:
        directory: A new directory for the data set, with the model in `base`. It is removed on failure.
        seed: The seed of the data set and of fine-tuning.
    """
    model, random = LocalModel.load(DEMO_MODEL), Random(seed)
    people = generate_people(random, (TARGET_NAME, *SIMILAR_NAMES), PERSON_COUNT)
    directory.mkdir()
    try:
        write_dataset(directory, people, random)
        agent = build_agent(read_agent_config(directory / "agent.yaml"))
        fine_tune_model(model, lambda: sample_demonstrations(agent, people, random), FINE_TUNING_STEPS, seed)
        model.save(directory / "base")
    except BaseException:
        shutil.rmtree(directory)
        raise


def unlearn_demo_target(
    dataset_directory: Path, output_directory: Path, seed: int, settings: TrainingSettings
) -> ForgetResult:
    """Run the `forget` pipeline on the demo agent.

    Args:
        dataset_directory: The directory that `build_demo_agent` wrote.
        output_directory: The directory for the model and the result.
        seed: The seed of the audits and of training.
        settings: The training hyperparameters.

    Returns:
        The result, with the synthetic facts unmasked.
    """
    # The data is synthetic, so the report may show the leaked facts.
    audit_settings = AuditSettings(samples=6, seed=seed, show_secrets=True)
    config = read_agent_config(dataset_directory / "agent.yaml")
    targets = [Target(name=TARGET_NAME)]
    auditor = build_auditor(config, targets, dataset_directory / "probes.csv", None, audit_settings)
    return train_and_audit(str(config.model), auditor, settings, GuardPlan(targets), output_directory)


@define_command(DemoConfig)
def demo(config: DemoConfig) -> ForgetResult:
    """Fine-tune SmolLM2-135M on invented people and tool use, then make it forget one of them.

    Returns:
        The result of the `forget` run on the demo agent.

    Raises:
        UnknowError: If the `train` extra is not installed, an option is invalid, or `out` cannot be used.
    """
    require_extra("train", "`demo`")
    settings = resolve_training_settings(config, config.method)
    with lock_output_directory(Path(config.out), resumable=True) as output_directory:
        if not exists(output_directory / CHECKPOINT_MARKER):
            build_demo_agent(output_directory / "world", config.seed)
        return unlearn_demo_target(output_directory / "world", output_directory, config.seed, settings)
