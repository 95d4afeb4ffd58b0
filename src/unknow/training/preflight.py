"""Verify, before training, that the trained model can be saved completely."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

from transformers.utils import CONFIG_NAME

from unknow.core import distributed
from unknow.core.errors import UnknowError
from unknow.core.output import CHECKPOINT_MARKER
from unknow.models.local import LocalModel
from unknow.models.source_files import find_checkpoint_directory, read_tensor_sizes

# Older checkpoints store these buffers, which transformers computes from the config.
_DERIVED_BUFFER = re.compile(
    r"(?:inv_freq|position_ids|masked_bias|causal_mask|\.(?:attn|attention)\.bias|embed_positions\.weights)\Z"
)


def require_savable(model: LocalModel, output_directory: Path, model_count: int = 1) -> None:
    """Save the untrained model to a temporary directory, and compare the result with its source checkpoint.

    Args:
        model: A model returned by `LocalModel.load`. Every rank must make this call.
        output_directory: The existing directory into which the run will save its models.
        model_count: The number of models that the run saves, including those saved before resuming.
            With 0, only the checkpoint's format is checked.

    Raises:
        UnknowError: If the checkpoint is quantised or an adapter, if saving fails or drops weights, or if
            `output_directory` has too little free space.
    """
    distributed.run_on_rank_zero(lambda: _verify_savable(model, output_directory, model_count))


def _build_error(model: LocalModel, cause: str) -> UnknowError:
    return UnknowError(f"Cannot train {model.name}, because it could not be saved completely: {cause}")


def _verify_savable(model: LocalModel, output_directory: Path, model_count: int) -> None:
    source_directory = find_checkpoint_directory(model.name)
    if source_directory is None or hasattr(model.network, "peft_config"):
        raise _build_error(model, "it is a PEFT adapter. Merge it into its base model first.")
    # The loaded config is not sufficient: transformers removes the entry when it dequantises on loading.
    config = json.loads((source_directory / CONFIG_NAME).read_bytes())
    if any(section.get("quantization_config") for section in (config, config.get("text_config") or {})):
        raise _build_error(
            model, f"its {CONFIG_NAME} has a quantization_config. Train the unquantised checkpoint instead."
        )
    remaining_count = model_count - len(list(output_directory.glob(f"*/{CONFIG_NAME}")))
    if remaining_count <= 0:
        return
    required_bytes = remaining_count * sum(parameter.nbytes for parameter in model.network.parameters())
    if (free_bytes := shutil.disk_usage(output_directory).free) < required_bytes:
        raise _build_error(
            model,
            f"the weights need {required_bytes / 1e6:,.1f} MB of disk space, and {output_directory} has "
            f"{free_bytes / 1e6:,.1f} MB free.",
        )
    saved_sizes = _run_trial_save(model, output_directory)
    if dropped_names := _find_dropped_tensors(model, read_tensor_sizes(source_directory), saved_sizes):
        raise _build_error(
            model,
            f"{type(model.network).__name__} does not load {len(dropped_names)} of its tensors, such as "
            f"{dropped_names[0]}. Use a checkpoint that contains only the language model.",
        )


def _run_trial_save(model: LocalModel, output_directory: Path) -> dict[str, int]:
    """Return the saved tensors' sizes. A killed run's files in the checkpoint directory block no rerun."""
    trial_directory = output_directory / CHECKPOINT_MARKER.parent / "trial-model"
    try:
        shutil.rmtree(trial_directory, ignore_errors=True)
        trial_directory.mkdir(0o700, parents=True)
        model.save(trial_directory)
        return read_tensor_sizes(trial_directory)
    except Exception as error:  # transformers raises many types for a model that it cannot serialise.
        raise _build_error(model, " ".join(str(error).split()) or type(error).__name__) from error
    finally:
        shutil.rmtree(trial_directory, ignore_errors=True)
        with suppress(OSError):
            trial_directory.parent.rmdir()


def _find_dropped_tensors(
    model: LocalModel, source_sizes: dict[str, int], saved_sizes: dict[str, int]
) -> list[str]:
    """Saving can rename tensors, so the unmatched ones on the two sides are compared by total size."""
    # A tied weight is in the state dict, but is saved under one name only.
    unmatched_names = source_sizes.keys() - saved_sizes.keys() - model.network.state_dict().keys()
    missing_names = [name for name in unmatched_names if not _DERIVED_BUFFER.search(name)]
    added_names = saved_sizes.keys() - source_sizes.keys()
    if sum(source_sizes[name] for name in missing_names) <= sum(saved_sizes[name] for name in added_names):
        return []
    added_suffixes = tuple(name.partition(".")[2] for name in added_names)
    return sorted([name for name in missing_names if not name.endswith(added_suffixes)] or missing_names)
