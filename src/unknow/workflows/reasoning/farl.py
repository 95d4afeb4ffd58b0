"""The `unknow farl` command."""

from pathlib import Path

from unknow.core import distributed
from unknow.core.command import define_command
from unknow.core.extras import require_extra
from unknow.core.output import lock_output_directory
from unknow.workflows.inputs import resolve_trainable_model
from unknow.workflows.reasoning.config import FarlConfig, FarlSettings
from unknow.workflows.reasoning.questions import read_questions
from unknow.workflows.reasoning.result import FarlResult
from unknow.workflows.reasoning.splits import split_questions
from unknow.workflows.workers import run_in_workers
lazy from unknow.workflows.reasoning.farl_run import train_and_compare


@define_command(FarlConfig)
def farl(config: FarlConfig) -> FarlResult:
    """Train a model to rely on reasoning, save it as `out/model`, and compare it with SFT and plain GRPO.

    An unfinished run in `out` is resumed.
    """
    require_extra("train", "`farl`")
    if config.workers != 1:
        return run_in_workers(farl, config)
    settings = config.extract_group(FarlSettings)
    model_name = resolve_trainable_model(config.model, "farl")
    test_sets = (read_questions(tables) if tables else [] for tables in (config.test, config.out_of_domain))
    splits = split_questions(read_questions(config.questions), next(test_sets), next(test_sets), settings)
    with (
        distributed.join_process_group(),
        lock_output_directory(Path(config.out), resumable=True) as output_directory,
    ):
        return train_and_compare(model_name, splits, settings, output_directory)
