"""Save the state needed to resume a run. It contains the targets' facts, so only the user can read it."""

import json
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeForm

from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from unknow.core import distributed
from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists, is_dir
from unknow.core.output import CHECKPOINT_MARKER, fsync_path, write_atomic
from unknow.core.text_files import read_text
from unknow.models.local import LocalModel

type TrainingHistory = list[dict[str, float]]
FORMAT_VERSION = "1"
RESUME_HINT = "The last checkpoint is intact: fix the cause, and run the same command again."
# Minimum ratio of training time to saving time.
_MIN_TRAIN_TO_SAVE_RATIO = 20
_DEFAULT_PROGRESS_PATTERNS = (f"{CHECKPOINT_MARKER.parent}/*/step-*", "model")


class SnapshotStore:
    """The training state of one phase: an atomically created directory per step, with one file per shard."""

    def __init__(self, directory: Path, interval_seconds: float) -> None:
        self._directory, self._interval_seconds = directory, interval_seconds
        self._next_save_time = time.monotonic() + interval_seconds

    def _list_step_directories(self) -> list[Path]:
        return sorted(self._directory.glob("step-*"))

    def _translate_write_errors(self, action: Callable[[], object]) -> None:
        try:
            action()
        except (OSError, SafetensorError) as error:
            raise UnknowError(
                f"{self._directory}: a checkpoint cannot be written: {error}. {RESUME_HINT}"
            ) from None

    def is_save_due(self) -> bool:
        """Return whether the save interval has elapsed on rank 0. Every rank must make this call."""
        return distributed.run_on_rank_zero(lambda: time.monotonic() >= self._next_save_time)

    def save(self, history: TrainingHistory, tensors: Mapping[str, Tensor], *, is_sharded: bool) -> None:
        """Replace the previous snapshot atomically. Every rank must make this call.

        Args:
            history: The metrics of each completed step.
            tensors: This rank's weights and optimizer state.
            is_sharded: Whether each rank writes its own file. Otherwise only rank 0 writes.

        Raises:
            UnknowError: If a file cannot be written. The previous snapshot is kept.
        """
        start_time, staging_directory = time.monotonic(), self._directory / "unfinished"

        def write_shard() -> None:
            if is_sharded or not distributed.get_rank():
                staging_directory.mkdir(parents=True, exist_ok=True)
                path = staging_directory / f"{distributed.get_rank()}.safetensors"
                save_file(
                    {name: tensor.contiguous() for name, tensor in tensors.items()},
                    path,
                    {"history": json.dumps(history)},
                )
                fsync_path(path)

        def commit_snapshot() -> None:
            previous_directories = self._list_step_directories()
            fsync_path(staging_directory)
            staging_directory.rename(self._directory / f"step-{len(history):09}")
            fsync_path(self._directory)
            for directory in previous_directories:
                shutil.rmtree(directory)

        try:
            distributed.gather_from_ranks(lambda: self._translate_write_errors(write_shard))
            distributed.run_on_rank_zero(lambda: self._translate_write_errors(commit_snapshot))
        except UnknowError:
            shutil.rmtree(staging_directory, ignore_errors=True)
            raise
        now = time.monotonic()
        self._next_save_time = now + (
            self._interval_seconds
            and max(self._interval_seconds, _MIN_TRAIN_TO_SAVE_RATIO * (now - start_time))
        )

    def load(self, restore_tensor: Callable[[str, Tensor], None], *, is_sharded: bool) -> TrainingHistory:
        """Load the latest snapshot. Every rank must make this call.

        Args:
            restore_tensor: Is called with the name and value of each saved tensor.
            is_sharded: Whether each rank reads its own file. Otherwise all read that of rank 0.

        Returns:
            The metrics of each completed step, or [] if there is no snapshot.

        Raises:
            UnknowError: If the file is missing or corrupt.
        """
        if not (step_directories := distributed.run_on_rank_zero(self._list_step_directories)):
            return []
        path = step_directories[-1] / f"{distributed.get_rank() if is_sharded else 0}.safetensors"
        try:
            with safe_open(path, "pt") as file:
                for name in file.keys():  # noqa: SIM118 - not a mapping
                    restore_tensor(name, file.get_tensor(name))
                history: TrainingHistory = json.loads(file.metadata()["history"])
        except (OSError, SafetensorError) as error:
            raise UnknowError(
                f"{path}: corrupt ({error}). Delete {self._directory.parent} to start again."
            ) from None
        return history


@dataclass(frozen=True)
class Checkpoint:
    """The saved progress of a run. If `directory` is None, nothing is saved."""

    directory: Path | None = None
    interval_seconds: float = 0
    """The minimum time between two snapshots of the training state."""

    @classmethod
    def open(
        cls,
        output_directory: Path,
        input_digests: Mapping[str, str],
        interval_seconds: float,
        progress_patterns: Sequence[str] = _DEFAULT_PROGRESS_PATTERNS,
    ) -> Checkpoint:
        """Create a checkpoint, or open that of an interrupted run. Every rank must make this call.

        Args:
            output_directory: The run's output directory.
            input_digests: A digest of each input of the run, keyed by a name to show to the user.
            interval_seconds: The minimum time between two snapshots.
            progress_patterns: Glob patterns relative to output_directory. Once a file matches one,
                input_digests must equal the saved digests.

        Raises:
            UnknowError: If the inputs differ from the interrupted run's, or a node cannot access the
                directory.
        """
        directory, path, input_digests = (
            output_directory / CHECKPOINT_MARKER.parent,
            output_directory / CHECKPOINT_MARKER,
            {"format": FORMAT_VERSION, **input_digests},
        )

        def has_saved_progress() -> bool:
            # Each command has its own input names, and `progress_patterns` do not match another command's
            # files.
            is_other_command = json.loads(read_text(path)).keys() != input_digests.keys()
            if is_other_command and any(stored_path != path for stored_path in directory.iterdir()):
                return True
            return any(any(output_directory.glob(pattern)) for pattern in progress_patterns)

        def initialize_directory() -> None:
            if not (exists(path) and has_saved_progress()):
                # No progress is saved yet, so a rejected run may be restarted with different options.
                for stored_path in set(directory.glob("*.json")) - {path}:
                    stored_path.unlink()
                write_atomic(path, json.dumps(input_digests), private=True)
            directory.chmod(0o700)

        def verify_inputs() -> None:
            if not exists(path):
                raise UnknowError(
                    f"{output_directory}: every node must have access to this directory. "
                    "Use a shared file system."
                )
            saved_digests = json.loads(read_text(path))
            if changed_names := [
                name
                for name in {**saved_digests, **input_digests}
                if saved_digests.get(name) != input_digests.get(name)
            ]:
                raise UnknowError(
                    f"{output_directory} contains an unfinished run, and this one differs in: "
                    f"{', '.join(changed_names)}. "
                    "Restore those to resume, or delete the directory to start again."
                )

        distributed.run_on_rank_zero(initialize_directory)
        distributed.gather_from_ranks(verify_inputs)
        return cls(directory, interval_seconds)

    def get_or_compute[T](
        self,
        name: str,
        value_type: TypeForm[T],
        compute: Callable[[], T],
        is_cacheable: Callable[[T], bool] = lambda _: True,
    ) -> T:
        """Return a stored value, or compute and store it. Every rank must make this call.

        Args:
            name: The stem of the value's JSON file.
            value_type: The type with which pydantic serializes and validates the value.
            compute: Computes the value if none is stored.
            is_cacheable: Whether a computed value is final. Other values are returned but not stored.
        """
        if self.directory is None:
            return compute()
        path, adapter = self.directory / f"{name}.json", TypeAdapter(value_type)
        if (text := distributed.run_on_rank_zero(lambda: read_text(path) if exists(path) else None)) is None:
            value = compute()
            computed_text = text = json.dumps(adapter.dump_python(value))
            if is_cacheable(value):
                distributed.run_on_rank_zero(lambda: write_atomic(path, computed_text, private=True))
        return adapter.validate_python(json.loads(text))

    def save_model(
        self, model: LocalModel, model_directory: Path, write_extra_files: Callable[[Path], object] = str
    ) -> None:
        """Save a model atomically, unless model_directory exists. Every rank must make this call.

        Args:
            model: The model to save.
            model_directory: The destination.
            write_extra_files: Is called with the staging directory before that is renamed.

        Raises:
            UnknowError: If a file cannot be written.
        """
        staging_directory = (self.directory or model_directory.parent) / "unsaved-model"

        def write_model() -> None:
            try:
                shutil.rmtree(staging_directory, ignore_errors=True)
                model.save(staging_directory)
                write_extra_files(staging_directory)
                for path in staging_directory.rglob("*"):
                    fsync_path(path)
                staging_directory.rename(model_directory)
            except (OSError, SafetensorError) as error:
                shutil.rmtree(staging_directory, ignore_errors=True)
                raise UnknowError(
                    f"{model_directory.parent}: the model cannot be saved: {error}. {RESUME_HINT}"
                ) from error

        if not distributed.run_on_rank_zero(model_directory.exists):
            distributed.run_on_rank_zero(write_model)

    def get_snapshot_store(self, phase: str) -> SnapshotStore | None:
        """Return the snapshot store of a training phase.

        Args:
            phase: The phase's name, used as a subdirectory of the checkpoint.

        Returns:
            The store, or None if checkpointing is disabled.
        """
        return SnapshotStore(self.directory / phase, self.interval_seconds) if self.directory else None

    def delete_directory(self) -> None:
        """Delete the checkpoint directory, if any. Every rank must make this call."""

        def delete_files(directory: Path) -> None:
            # Delete the input digests last, so that a run interrupted here can still be completed.
            for path in sorted(directory.iterdir(), key=lambda path: path.name == CHECKPOINT_MARKER.name):
                shutil.rmtree(path) if is_dir(path) else path.unlink()
            directory.rmdir()

        distributed.run_on_rank_zero(lambda: delete_files(self.directory) if self.directory else None)


NO_CHECKPOINT = Checkpoint()
