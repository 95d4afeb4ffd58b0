"""Read the files of the checkpoint that a local model was loaded from."""

import json
import math
from pathlib import Path

from safetensors import safe_open
from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME
from transformers.utils.hub import cached_file

from unknow.core.filesystem import is_dir, is_file

_PROCESSOR_FILE_NAMES = (
    "processor_config.json",
    "preprocessor_config.json",
    "video_preprocessor_config.json",
    "audio_tokenizer_config.json",
    "chat_template.json",
)


def _find_file(model_name: str, file_name: str) -> Path | None:
    path = cached_file(
        model_name,
        file_name,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    return Path(path) if path else None


def find_checkpoint_directory(model_name: str) -> Path | None:
    """Return the directory that contains a loaded model's files.

    Args:
        model_name: A directory or a Hub repository name.

    Returns:
        The directory itself or the snapshot in the Hub cache, or None if the repository has no config.json.
    """
    if is_dir(Path(model_name)):
        return Path(model_name)
    config_path = _find_file(model_name, CONFIG_NAME)
    return config_path.parent if config_path else None


def read_processor_files(model_name: str) -> dict[str, bytes]:
    """Read the image, video and audio processor files, which `save_pretrained` does not write.

    Args:
        model_name: A directory or a Hub repository name.

    Returns:
        The content of each processor file that the checkpoint has, by file name.
    """
    paths = {file_name: _find_file(model_name, file_name) for file_name in _PROCESSOR_FILE_NAMES}
    return {file_name: path.read_bytes() for file_name, path in paths.items() if path}


def read_tensor_sizes(directory: Path) -> dict[str, int]:
    """Read the safetensors headers of a checkpoint, without loading the weights.

    Args:
        directory: A checkpoint with a single weights file or with an index of shards.

    Returns:
        The number of elements in each tensor, by tensor name.
    """
    file_names = {SAFE_WEIGHTS_NAME}
    if not is_file(directory / SAFE_WEIGHTS_NAME):
        file_names = set(
            json.loads((directory / SAFE_WEIGHTS_INDEX_NAME).read_bytes())["weight_map"].values()
        )
    tensor_sizes = {}
    for file_name in file_names:
        with safe_open(directory / file_name, "pt") as file:
            for tensor_name in file.keys():  # noqa: SIM118 - not a mapping
                tensor_sizes[tensor_name] = math.prod(file.get_slice(tensor_name).get_shape())
    return tensor_sizes
