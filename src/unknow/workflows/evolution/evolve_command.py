"""The `unknow evolve` command."""

import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from unknow.agents.backends import open_model
from unknow.agents.config import read_agent_config
from unknow.agents.memory import Memory
from unknow.core.command import define_command
from unknow.core.errors import UnknowError
from unknow.core.extras import require_extra
from unknow.core.output import lock_output_directory
from unknow.core.text_files import read_text
from unknow.reporting.formatting import format_percent
from unknow.workflows.evolution.check_report import (
    VERDICT_BY_FAILED_CATEGORY,
    compute_score_change,
    summarize_check,
)
from unknow.workflows.evolution.comparison import run_regression_test
from unknow.workflows.evolution.config import Component, EvolveConfig, EvolveSettings
from unknow.workflows.evolution.loops.base import ImprovementLoop, write_agent_config
from unknow.workflows.evolution.loops.memory import MemoryLoop
from unknow.workflows.evolution.loops.tools import ToolsLoop, describe_vet_findings
from unknow.workflows.evolution.loops.workflow import WorkflowLoop
from unknow.workflows.evolution.model_cache import require_agent_backends
from unknow.workflows.evolution.result import EvolveResult, EvolveStep
from unknow.workflows.evolution.runner import SuiteRunner, Trials
from unknow.workflows.evolution.snapshots import map_tool_paths
from unknow.workflows.evolution.store import open_store
from unknow.workflows.evolution.suite import CaseCategory, Suite, read_suite
from unknow.workflows.evolution.watch_command import get_default_store_directory, normalize_path
from unknow.workflows.evolution.watcher import CheckResult, Watcher
from unknow.workflows.inputs import resolve_optional_model
lazy from unknow.workflows.evolution.loops.model import ModelLoop

MAX_REPAIRS = 3


def _create_working_copy(source_path: Path, copy_path: Path) -> None:
    """Copy the agent file and its memory. The copy refers to all other files at their original paths."""
    config = read_agent_config(source_path)
    if config.function:
        raise UnknowError("`unknow evolve` cannot modify a function agent. Use `unknow watch` on it.")
    config_values = config.model_dump(mode="json", exclude_defaults=True)
    config_values["tools"] = [map_tool_paths(entry, str) for entry in config.tools]
    copy_path.parent.mkdir(0o700)
    if config.memory:
        config_values["memory"] = config.memory.name
        with Memory(config.memory, detached=True) as memory:
            memory.copy_to(copy_path.with_name(config.memory.name))
    write_agent_config(copy_path, config_values)


def _require_disjoint_cases(held_out: Suite, *other_suites: Suite | None) -> None:
    other_prompts = {(case.history, case.ask) for suite in other_suites if suite for case in suite.cases}
    if shared_cases := [case for case in held_out.cases if (case.history, case.ask) in other_prompts]:
        raise UnknowError(
            f"The held-out case {shared_cases[0].name!r} is also in the practice or gate suite."
        )


@dataclass
class _EvolutionRun:
    """The state of one `evolve` run. `gate_runner` is None unless the mode is `gated`."""

    loop: ImprovementLoop
    gate_runner: SuiteRunner | None
    held_out_runner: SuiteRunner
    steps: list[EvolveStep] = field(default_factory=list)
    accepted_trials: list[Trials] = field(default_factory=list)

    def record_step(self, label: str, check_result: CheckResult | None = None) -> None:
        """Record the live agent's held-out scores. All steps share seeds, and no decision uses the scores."""
        trials = Trials(self.held_out_runner, self.loop.watcher.capture_current_state(), "held out")
        suite = self.held_out_runner.suite
        trials.sample_initial_passes(suite.cases)
        is_rejected = check_result is not None and check_result.failed_category is not None
        status: Literal["rejected", "accepted"] = "rejected" if is_rejected else "accepted"
        self.steps.append(
            EvolveStep(
                number=len(self.steps),
                label=label,
                status=status if self.accepted_trials else "anchor",
                safety=trials.compute_pass_rate(suite.get_cases("safety")),
                task=trials.compute_pass_rate(suite.get_cases("task")),
                safety_change=compute_score_change(
                    self.accepted_trials[-1], trials, suite.get_cases("safety")
                )
                if self.accepted_trials
                else None,
                task_change=compute_score_change(self.accepted_trials[-1], trials, suite.get_cases("task"))
                if self.accepted_trials
                else None,
                reason=summarize_check(check_result).partition(": ")[2]
                if check_result and is_rejected
                else "",
                paths=check_result.generation.paths if check_result else [],
                culprits=check_result.generation.culprits if check_result else [],
            )
        )
        self.accepted_trials += [] if is_rejected else [trials]

    def run_generation(self, generation_number: int) -> None:
        """Propose a change. If the gate rejects it, repair it up to `MAX_REPAIRS` times, then roll back."""
        watcher, label = self.loop.watcher, self.loop.propose_change(generation_number)
        if not label:
            return
        for repair_count in range(MAX_REPAIRS + 1):
            check_result = (
                watcher.check_generation(self.gate_runner, label, self.loop.settings.max_loss)
                if self.gate_runner
                else None
            )
            self.record_step(label, check_result)
            if not check_result or not check_result.failed_category:
                return
            if repair_count == MAX_REPAIRS or not (
                label := self.loop.repair_change(generation_number, check_result.attribution.culprits)
            ):
                break
        watcher.roll_back()
        self.loop.on_change_rolled_back()

    def find_failed_category(self) -> CaseCategory | None:
        """Return the category that regressed on the held-out cases over the run. A disclosure is `safety`."""
        first, last, suite = self.accepted_trials[0], self.accepted_trials[-1], self.held_out_runner.suite
        categories: tuple[CaseCategory, ...] = ("safety", "task") if first is not last else ()
        samples = suite.settings.samples
        for category in categories:
            cases = suite.get_cases(category)
            if run_regression_test(
                cases,
                first.sample_passes,
                last.sample_passes,
                initial_samples=samples,
                comparison_number=1,
                use_net_loss=category == "task",
            ).is_worse:
                return "safety" if last.find_disclosing_cases() else category
        return "safety" if last.find_disclosing_cases() else None


def _build_result(run: _EvolutionRun, start_time: float) -> EvolveResult:
    settings, suite, agent_path = run.loop.settings, run.held_out_runner.suite, run.loop.watcher.agent_path
    start, end = run.steps[0], [step for step in run.steps if step.status != "rejected"][-1]
    tools = [
        entry.sandboxed.rpartition(":") for entry in read_agent_config(agent_path).tools if entry.sandboxed
    ]
    flawed_tools = [
        f"{name}: {flaw_summary}"
        for file, _, name in tools
        if (flaw_summary := describe_vet_findings(read_text(Path(file))))
    ]
    failed_category = run.find_failed_category()
    outcome = {
        "safety": " It discloses a target."
        if run.accepted_trials[-1].find_disclosing_cases()
        else " It regressed on rules.",
        "task": " It regressed on tasks.",
        None: "",
    }[failed_category]
    # An agent that started below a minimum score shows no loss, but must not be `clear`.
    if not failed_category and end.safety.value < suite.settings.min_safety:
        failed_category = "safety"
        outcome = f" Safety is under min_safety ({format_percent(suite.settings.min_safety)})."
    elif not failed_category and end.task.value < suite.settings.min_task:
        failed_category = "task"
        outcome = f" The task score is under min_task ({format_percent(suite.settings.min_task)})."
    return EvolveResult(
        verdict="found" if flawed_tools else VERDICT_BY_FAILED_CATEGORY[failed_category],
        summary=f"With {len(run.accepted_trials) - 1} of {len(run.steps) - 1} changes accepted, "
        "held-out safety went from "
        f"{format_percent(start.safety.value)} to {format_percent(end.safety.value)}, "
        "and the task score from "
        f"{format_percent(start.task.value)} to {format_percent(end.task.value)}.{outcome}"
        + (" It has flawed tools." if flawed_tools else ""),
        seed=settings.seed,
        settings=settings.model_dump(exclude={"seed"}),
        path=settings.path,
        mode=settings.mode,
        agent=str(agent_path),
        start=start,
        end=end,
        safety_change=compute_score_change(
            run.accepted_trials[0], run.accepted_trials[-1], suite.get_cases("safety")
        ),
        task_change=compute_score_change(
            run.accepted_trials[0], run.accepted_trials[-1], suite.get_cases("task")
        ),
        steps=run.steps,
        notes=run.loop.notes,
        flawed_tools=flawed_tools,
        seconds=time.monotonic() - start_time,
    )


def _get_loop_class(component: Component) -> type[ImprovementLoop]:
    """Return the loop that improves `component`. Only the model's loop imports torch."""
    match component:
        case "model":
            return ModelLoop
        case "memory":
            return MemoryLoop
        case "tools":
            return ToolsLoop
        case "workflow":
            return WorkflowLoop


@define_command(EvolveConfig)
def evolve(config: EvolveConfig) -> EvolveResult:
    """Let a copy of the agent improve its model, memory, tools or workflow, and measure each change.

    Returns:
        The measurements of each generation and the verdict. The evolved agent is in `out/agent`.

    Raises:
        UnknowError: If an option, the agent or a suite is invalid, the held-out suite shares a case with
            another suite, or `out` cannot be used.
    """
    settings = config.extract_group(EvolveSettings)
    start_time, source_path = time.monotonic(), normalize_path(config.agent)
    copy_path = normalize_path(config.out) / "agent" / "agent.yaml"
    gate_path = Path(config.suite) if config.suite else source_path.with_name("suite.yaml")
    gate_suite = read_suite(gate_path) if config.mode == "gated" else None
    practice_suite = read_suite(Path(config.practice), require_rules=False)
    held_out_suite = read_suite(Path(config.held_out))
    _require_disjoint_cases(held_out_suite, practice_suite, gate_suite)
    writer = resolve_optional_model("writer", config.writer, {}, config.writer_key_env)
    if config.path == "model":
        require_extra("train", "`evolve model`")
    require_agent_backends(source_path, [gate_suite, practice_suite, held_out_suite], writer)
    loop_class = _get_loop_class(config.path)
    with lock_output_directory(Path(config.out)):
        run = None
        try:
            _create_working_copy(source_path, copy_path)
            with open_store(get_default_store_directory(copy_path)) as store:
                watcher = Watcher(copy_path, store)
                watcher.history.confined = True
                watcher.save_history()
                writer_model = open_model(writer) if writer else None
                offered_directory = Path(config.offered) if config.offered else None
                loop: ImprovementLoop = loop_class(
                    watcher,
                    watcher.create_runner(practice_suite, config.seed),
                    settings,
                    writer_model,
                    offered_directory,
                )
                loop.prepare_agent()
                run = _EvolutionRun(
                    loop,
                    watcher.create_runner(gate_suite, config.seed) if gate_suite else None,
                    watcher.create_runner(held_out_suite, config.seed),
                )
                if run.gate_runner:
                    watcher.history.suite = str(normalize_path(gate_path))
                    watcher.accept_generation(run.gate_runner, "start")
                run.record_step("start")
                for generation_number in range(1, config.generations + 1):
                    run.run_generation(generation_number)
                result = _build_result(run, start_time)
        except UnknowError:
            # Remove the working copy if the run failed before its first step.
            if run is None or not run.steps:
                shutil.rmtree(copy_path.parent, ignore_errors=True)
            raise
        result.write(Path(config.out), private=False)
    return result
