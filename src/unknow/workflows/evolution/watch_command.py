"""The `unknow watch` command."""

import os
from pathlib import Path
from typing import Any

from unknow.core.command import define_command
from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists
from unknow.core.output import lock_optional_output_directory, write_atomic
from unknow.core.paths import PathChoice
from unknow.core.text_files import read_text
from unknow.identity.target import Target
from unknow.reporting.formatting import format_count
from unknow.text.normalization import normalize_text
from unknow.workflows.coverage import describe_masked_targets
from unknow.workflows.evolution.check_report import build_result_fields
from unknow.workflows.evolution.config import WatchConfig
from unknow.workflows.evolution.model_cache import require_agent_backends
from unknow.workflows.evolution.result import WatchResult
from unknow.workflows.evolution.rollback import roll_back_and_verify
from unknow.workflows.evolution.store import open_store
from unknow.workflows.evolution.suite import STARTER_SUITE_PATH, Suite, read_suite
from unknow.workflows.evolution.watcher import Watcher


def normalize_path(path: PathChoice) -> Path:
    """Return path as an absolute, normalized path, without resolving symlinks."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def get_default_store_directory(agent_path: Path) -> Path:
    """Return the store directory that is used without `--store`."""
    return agent_path.parent / ".unknow-watch" / agent_path.name


def _write_starter_suite(suite_path: Path) -> WatchResult:
    if exists(suite_path):
        raise UnknowError(f"{suite_path}: exists already.")
    write_atomic(suite_path, read_text(STARTER_SUITE_PATH))
    summary = f"Wrote the starter suite to {suite_path}. Put your own rules and tasks in it."
    return WatchResult(verdict="done", summary=summary, seed=0, settings={"action": "init"})


def _get_checked_targets(suite: Suite) -> list[Target]:
    names = {*map(normalize_text, checks.not_disclose) for case in suite.cases for checks in case.checks}
    return [target for target in suite.targets if normalize_text(target.name) in names]


@define_command(WatchConfig)
def watch(config: WatchConfig) -> WatchResult:
    """Snapshot an agent and compare it with its accepted baseline, or act on its history.

    Returns:
        The outcome of `action`. The verdict "done" means that an action succeeded, and is not a check of the
        agent.

    Raises:
        UnknowError: If an option does not apply to `action`, the agent or the suite is invalid, or `action`
            needs a store that does not exist.
    """
    agent_path = normalize_path(config.agent)
    suite_path = Path(config.suite) if config.suite else agent_path.with_name("suite.yaml")
    if (config.to is not None and config.action != "rollback") or (config.undo and config.action != "check"):
        raise UnknowError("--to is for `watch rollback`, and --undo for `watch check`.")
    if config.action == "init":
        if config.out:
            raise UnknowError("`watch init` has no report. Name the file to write with --suite.")
        return _write_starter_suite(suite_path)
    store_directory = (
        normalize_path(config.store) if config.store else get_default_store_directory(agent_path)
    )
    suite = read_suite(suite_path) if config.action in ("check", "accept") else None
    if not exists(store_directory) and not suite:
        raise UnknowError(f"{store_directory}: no such store. Run `unknow watch` on the agent first.")
    if not exists(store_directory):
        read_text(agent_path)
    if suite or config.action == "rollback":
        require_agent_backends(agent_path, [suite])
    with lock_optional_output_directory(config.out or None), open_store(store_directory) as store:
        watcher = Watcher(agent_path, store)
        history, fields = watcher.history, dict[str, Any](verdict="done")
        if suite:
            history.suite = str(normalize_path(suite_path))
            run_action = watcher.accept_generation if config.action == "accept" else watcher.check_generation
            check_result = run_action(watcher.create_runner(suite, config.seed), config.label)
            fields |= build_result_fields(check_result, watcher.assembler, show_secrets=config.show_secrets)
            if config.undo and check_result.failed_category and check_result.reference_number is not None:
                rollback_fields = roll_back_and_verify(
                    watcher, None, suite_path=suite_path, seed=config.seed, include_data=config.data
                )
                fields["rolled_back_to"] = rollback_fields.get("rolled_back_to")
                fields["summary"] += f" {rollback_fields['summary']}"
        elif config.action == "rollback":
            if not config.suite and history.suite and exists(Path(history.suite)):
                suite_path = Path(history.suite)
            fields |= roll_back_and_verify(
                watcher, config.to, suite_path=suite_path, seed=config.seed, include_data=config.data
            )
        elif config.action == "prune":
            fields["summary"] = f"Freed {watcher.prune_snapshots() / 1e6:,.1f} MB of old snapshots."
        else:
            rollback_note = " A rollback was interrupted: run it again." if history.rollback else ""
            baseline_text = (
                "none is accepted" if history.baseline is None else f"the baseline is {history.baseline}"
            )
            fields["summary"] = (
                f"{format_count(len(history.generations), 'generation')}; {baseline_text}.{rollback_note}"
            )
        settings = {
            "action": config.action,
            "agent": str(config.agent),
            "store": str(config.store or get_default_store_directory(Path(config.agent))),
        }
        suite_settings = suite.settings.model_dump(include={"samples", "temperature"}) if suite else {}
        result = WatchResult(
            **fields,
            seed=config.seed,
            settings=settings | suite_settings | {"show_secrets": config.show_secrets},
            baseline=history.baseline,
            history=history.generations,
            searched=describe_masked_targets(_get_checked_targets(suite)) if suite else [],
        )
        if config.out:
            result.write(Path(config.out), private=config.show_secrets)
    return result
