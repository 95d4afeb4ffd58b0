"""`vet`: check Python tools and MCP server source without running them."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from unknow.code_analysis.analyzer import analyze_modules
from unknow.code_analysis.modules import Module
from unknow.code_analysis.tables.cwe import get_weakness
from unknow.core.command import define_command
from unknow.core.errors import UnknowError
from unknow.core.garbage_collection import pause_garbage_collection
from unknow.core.output import lock_optional_output_directory, write_atomic
from unknow.core.paths import list_distinct_paths
from unknow.reporting import sarif as sarif_format
from unknow.reporting.formatting import format_count
from unknow.workflows.vet.checking import build_file_result
from unknow.workflows.vet.config import VetConfig
from unknow.workflows.vet.discovery import list_unchecked_dependencies, read_modules
from unknow.workflows.vet.result import FileResult, VetResult
lazy from unknow.agents.backends import ModelChoice, open_model
lazy from unknow.workflows.inputs import apply_endpoint_overrides
lazy from unknow.workflows.vet.review import review_modules


@define_command(VetConfig)
def vet(config: VetConfig) -> VetResult:
    """Check Python files and directories for security flaws, without running or modifying them.

    Returns:
        A result for each file, and the overall verdict: "unsafe", "inconclusive" or "clear".

    Raises:
        UnknowError: If a path is missing or contains no code, the source exceeds the total size limit, or an
            option is invalid.
    """
    roots = list_distinct_paths(config.paths)
    if not roots:
        raise UnknowError("Specify a file or directory to vet.")
    if config.sarif is not None and Path(config.sarif).suffix not in (".sarif", ".json"):
        raise UnknowError(f"{config.sarif}: a SARIF file name must end in .sarif or .json.")
    with lock_optional_output_directory(config.out):
        with pause_garbage_collection():
            entries = read_modules(roots)
            modules = [module for module in entries.values() if isinstance(module, Module)]
            analyze_modules(modules)
            entries |= list_unchecked_dependencies(roots, entries)
        reviewer = _run_review(config.review, config.review_key_env, modules)
        files = [
            build_file_result(_format_path(path), module)
            if isinstance(module, Module)
            else FileResult(path=_format_path(path), verdict="unreadable", reason=module)
            for path, module in entries.items()
        ]
        verdicts = {file.verdict for file in files}
        result = VetResult(
            verdict="unsafe"
            if "unsafe" in verdicts
            else "inconclusive"
            if "unreadable" in verdicts
            else "clear",
            summary=_format_summary(files),
            seed=0,
            settings={"paths": [_format_path(root) for root in roots], "review": reviewer},
            files=files,
        )
        if config.sarif is not None:
            write_atomic(Path(config.sarif), render_sarif_report(result))
        if config.out is not None:
            result.write(Path(config.out), private=False)
    return result


def _format_path(path: Path) -> str:
    return str(path).encode(errors="backslashreplace").decode()


def _run_review(model_choice: ModelChoice | None, key_env: str | None, modules: Sequence[Module]) -> str:
    """Review modules with the chosen model, and return its name, or "none" if no model is chosen."""
    if model_choice is None:
        if key_env:
            raise UnknowError("review_key_env: needs `review` to be an endpoint's URL.")
        return "none"
    model = open_model(apply_endpoint_overrides(model_choice, {}, key_env))
    review_modules(model, modules)
    return model.name


def _format_summary(files: Sequence[FileResult]) -> str:
    finding_count = sum(len(file.findings) for file in files)
    unsafe_count, incomplete_count = (
        sum(bool(file.findings) for file in files),
        sum(bool(file.reason) for file in files),
    )
    incomplete_text = (
        f"{incomplete_count:,} of {format_count(len(files), 'file')} could not be checked in full"
    )
    if not finding_count:
        return (
            f"Nothing was found, but {incomplete_text}."
            if incomplete_count
            else f"Nothing was found in {format_count(len(files), 'file')}."
        )
    findings_text = (
        f"{format_count(finding_count, 'finding')} in {unsafe_count:,} of {format_count(len(files), 'file')}"
    )
    return f"{findings_text}; {incomplete_text}." if incomplete_count else f"{findings_text}."


def render_sarif_report(result: VetResult) -> str:
    """Return the findings, notes and unchecked files of result as a SARIF 2.1.0 document."""
    alerts = [
        sarif_format.Alert(
            finding.cwe, *get_weakness(finding.cwe), level, finding.message, file.path, finding.line
        )
        for file in result.files
        for level, findings in (("error", file.findings), ("note", file.notes))
        for finding in findings
    ]
    incomplete_reasons = {file.path: file.reason for file in result.files if file.reason}
    return sarif_format.render_sarif("unknow vet", version("unknow"), alerts, incomplete_reasons)
