"""Choose what a rollback without `--to` reverts, by running the failed cases before any file is written."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from unknow.core.errors import UnknowError
from unknow.workflows.evolution.agent_state import AgentState, ElementKey, build_agent_state
from unknow.workflows.evolution.attribution import attribute_regression
from unknow.workflows.evolution.history import Generation
from unknow.workflows.evolution.rollback_snapshot import RollbackSnapshotBuilder
from unknow.workflows.evolution.rollback_verifier import RollbackVerifier
from unknow.workflows.evolution.suite import Case
from unknow.workflows.evolution.watcher import Watcher

_MAX_ATTRIBUTION_ROUNDS = 16
_SEED_STREAM = "rollback plan"
_MEMORY_SETTING: ElementKey = ("memory", "memory")
_GUARD_SETTING: ElementKey = ("workflow", "guard")


@dataclass(frozen=True)
class RollbackPlan:
    """What to restore. The defaults restore a generation exactly."""

    action: Literal["restore", "skip"] = "restore"
    snapshot_digest: str | None = None
    """The snapshot to restore instead of the generation's own."""
    entry_ids: list[int] | None = None
    """The only memory entries to restore. None restores the whole file."""
    reverted_names: Sequence[str] | None = None
    """The names of the only elements that are reverted, or None if the plan is not limited to some."""
    failures: Sequence[Case] = ()
    """For `skip`, the cases that the baseline fails too."""


class _RollbackPlanner:
    """Reverts the attributed elements first, and more only while the failed cases still fail."""

    def __init__(self, watcher: Watcher, builder: RollbackSnapshotBuilder, *, include_data: bool) -> None:
        self._watcher, self._builder = watcher, builder
        self._live, self._baseline = (
            build_agent_state(snapshot, watcher.store, watcher.agent_path.parent)
            for snapshot in (builder.live, builder.baseline)
        )
        guards = [state.get_elements("setting").get("guard") for state in (self._live, self._baseline)]
        if builder.must_retain_guard or (guards[0] and guards[1] and guards[0].value == guards[1].value):
            self._baseline = self._baseline.with_elements_from(self._live, [_GUARD_SETTING])
        self._changed_keys = self._baseline.find_changed_elements(self._live)
        data_keys = [
            key
            for key in self._changed_keys
            if (element := self._baseline.elements.get(key))
            and element.is_data_source
            and key in self._live.elements
            and element.value == self._live.elements[key].value
        ]
        self._data_keys, self._retained_data_keys = (data_keys, []) if include_data else ([], data_keys)

    def _has_same_memory_file(self) -> bool:
        if _MEMORY_SETTING in self._changed_keys:
            return False
        setting = self._live.elements.get(_MEMORY_SETTING)
        path_keys = map(str, (setting.value, *Path(setting.value).parents)) if setting else ()
        return all(
            self._builder.baseline.links.get(key) == self._builder.live.links.get(key) for key in path_keys
        )

    def _add_dependent_keys(self, keys: Collection[ElementKey]) -> list[ElementKey]:
        """Return keys with the elements that cannot be kept if they are reverted, such as a shared file's."""
        selected_keys = {*keys, *self._data_keys}
        if any(component == "memory" for component, _ in keys) and not self._has_same_memory_file():
            selected_keys |= {_MEMORY_SETTING, *(key for key in self._changed_keys if key[0] == "memory")}
        while True:
            restored_files = dict(
                file
                for key in selected_keys
                if (element := self._baseline.elements.get(key))
                for file in element.files
            )
            dependent_keys = {
                key
                for key in self._changed_keys
                if key not in selected_keys
                and (element := self._live.elements.get(key))
                and not element.is_data_source
                and any(restored_files.get(path_key, digest) != digest for path_key, digest in element.files)
            }
            if not dependent_keys:
                return [
                    key
                    for key in dict.fromkeys([*self._changed_keys, *keys, _MEMORY_SETTING])
                    if key in selected_keys
                ]
            selected_keys |= dependent_keys

    def _build_state(self, keys: Collection[ElementKey]) -> AgentState:
        return self._live.with_elements_from(self._baseline, self._add_dependent_keys(keys))

    def _build_plan(self, keys: Collection[ElementKey]) -> RollbackPlan:
        keys = self._add_dependent_keys(keys)
        entry_ids = [int(name.removeprefix("entry ")) for _, name in keys if name.startswith("entry ")]
        return RollbackPlan(
            snapshot_digest=self._builder.build_partial_snapshot(self._live, self._baseline, keys),
            entry_ids=None if _MEMORY_SETTING in keys else entry_ids,
            reverted_names=[key[1] for key in keys if key not in self._retained_data_keys],
        )

    def _find_culprits(self, rejection: Generation) -> list[ElementKey]:
        """Return the changed elements to which rejection was attributed."""
        keys = [key for key in self._changed_keys if key[1] in rejection.culprits]
        rejected_elements = {}
        with suppress(UnknowError):
            rejected_elements = self._watcher.load_state(rejection.number).elements
        # An entry's id may have been reused since the rejection.
        return [
            key
            for key in keys
            if key[0] != "memory" or self._live.elements.get(key) == rejected_elements.get(key)
        ]

    def _extend_culprits(self, culprits: list[ElementKey], verifier: RollbackVerifier) -> bool:
        """Append to culprits until reverting them makes the failed cases pass, and return whether it does."""
        with suppress(UnknowError):
            verifier.runner.target_resolver.add_records(self._live)
            for _ in range(_MAX_ATTRIBUTION_ROUNDS):
                state = self._build_state(culprits)
                if not (failures := verifier.find_failures(state, _SEED_STREAM)):
                    return True
                if not (
                    keys := attribute_regression(verifier.runner, self._baseline, state, failures).culprits
                ):
                    break
                culprits += keys
        return False

    def create_plan(self, rejection: Generation, verifier: RollbackVerifier | None) -> RollbackPlan:
        """Return the least destructive plan with which the failed cases pass, or else the attributed one."""
        culprits = self._find_culprits(rejection)
        if verifier is None or self._extend_culprits(culprits, verifier):
            return self._build_plan(culprits)
        # A rollback must also work while the model is down. It is then reported as not verified.
        with suppress(UnknowError):
            if not (failures := verifier.find_failures(self._baseline, _SEED_STREAM)):
                keys = [*culprits, *(key for key in self._changed_keys if key[0] != "memory")]
                if not verifier.find_failures(self._build_state(keys), _SEED_STREAM):
                    return self._build_plan(keys)
                return RollbackPlan(snapshot_digest=self._builder.build_full_snapshot())
            if not culprits and not self._data_keys:
                return RollbackPlan("skip", failures=failures)
        return self._build_plan(culprits)


def plan_rollback(
    watcher: Watcher,
    baseline_number: int,
    rejection: Generation | None,
    verifier: RollbackVerifier | None,
    *,
    include_data: bool,
) -> RollbackPlan:
    """Plan a rollback to the baseline that never drops the live guard or one of its targets.

    Args:
        watcher: The agent and its history.
        baseline_number: The generation to revert to.
        rejection: The rejected generation. Without one, the whole baseline is restored.
        verifier: Runs the cases that rejection failed, or None if they cannot be run.
        include_data: Whether documents and databases are restored too.

    Returns:
        The plan. It restores the whole baseline if the live agent file or memory is unreadable.
    """
    builder, planner = RollbackSnapshotBuilder(watcher, baseline_number), None
    with suppress(UnknowError):
        planner = _RollbackPlanner(watcher, builder, include_data=include_data) if rejection else None
    if planner and rejection:
        return planner.create_plan(rejection, verifier)
    return RollbackPlan(snapshot_digest=builder.build_full_snapshot())
