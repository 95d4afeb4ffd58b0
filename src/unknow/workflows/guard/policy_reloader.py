"""Reloading of the guard's policy when a targets file changes."""

import logging
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from unknow.core.errors import UnknowError
from unknow.core.paths import PathChoice
from unknow.guardrails.policy import Policy
from unknow.identity.target import read_targets
from unknow.workflows.guard.monitor import Monitor
from unknow.workflows.inputs import list_target_sources, resolve_targets
from unknow.workflows.options import TargetSources

_log = logging.getLogger(__name__)

# A partially written file can be valid and lack its last targets.
_DEBOUNCE_SECONDS = 0.05


def _read_file_stamp(path: Path) -> tuple[int, ...]:
    """Return the file metadata that changes with every edit, or () if `path` is inaccessible."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class PolicyReloader:
    """Provides the current `policy` and its `monitor`. It is thread-safe."""

    def __init__(
        self,
        targets: TargetSources | None,
        target_names: str | Sequence[str],
        refusal: str,
        log_path: PathChoice | None,
    ) -> None:
        """Load the initial policy.

        Args:
            targets: Targets files or target objects, or None.
            target_names: The names of additional targets.
            refusal: The text that replaces a declined reply.
            log_path: The decision log, or None to use the logger.

        Raises:
            UnknowError: If the targets are invalid or the log cannot be written.
        """
        self._sources = list_target_sources(targets)
        self._target_names = [target_names] if isinstance(target_names, str) else list(target_names)
        self._refusal = refusal
        self._lock = threading.Lock()
        self.monitor = Monitor(Path(log_path) if log_path else None)
        self.is_stale = False
        self._file_stamps = self._read_file_stamps()
        self._file_targets = {path: read_targets(path) for path in self._sources if isinstance(path, Path)}
        self.policy = self._build_policy()

    def refresh_policy(self) -> Policy:
        """Reload the targets files if any has changed, and return the policy. An invalid file keeps its old
        targets.
        """
        with self._lock:
            while (file_stamps := self._read_file_stamps()) != self._file_stamps:
                time.sleep(_DEBOUNCE_SECONDS)
                if file_stamps == self._read_file_stamps():
                    self._file_stamps = file_stamps
                    self._reload_files()
        return self.policy

    def _reload_files(self) -> None:
        # Catch every exception, so that the other files and later edits are still loaded.
        errors: list[Exception] = []
        for path in self._file_targets:
            try:
                self._file_targets[path] = read_targets(path)
            except Exception as error:
                errors.append(error)
        try:
            if len(errors) < len(self._file_targets):
                self.policy = self._build_policy()
        except Exception as error:
            errors.append(error)
        for failure in errors:
            can_show = isinstance(failure, UnknowError) and not self.policy.contains_leak(str(failure))
            cause = failure if can_show else "Invalid file. Run `unknow scan --targets FILE` for details."
            _log.warning("The previous targets remain active. %s", cause)
        self.is_stale = bool(errors)
        self.monitor.stale_gauge.set(self.is_stale)

    def _read_file_stamps(self) -> list[tuple[int, ...]]:
        return [_read_file_stamp(source) for source in self._sources if isinstance(source, Path)]

    def _build_policy(self) -> Policy:
        loaded_targets = [
            *(self._file_targets[source] if isinstance(source, Path) else [source])
            for source in self._sources
        ]
        targets = resolve_targets(loaded_targets, self._target_names)
        policy = Policy(targets, self._refusal, self.monitor.record_decision)
        self.monitor.target_gauge.set(len(targets))
        _log.info("Active targets: %d.", len(targets))
        if name_only_count := sum(
            not (target.facts or target.texts or target.fingerprints) for target in targets
        ):
            _log.warning(
                "%d of %d targets have names or secrets only. The guard cannot detect a passage or answer "
                "about them that omits these, nor buffer a fact that is streamed before the name. "
                "`unknow scan --export FILE` writes a targets file with facts and passages.",
                name_only_count,
                len(targets),
            )
        return policy
