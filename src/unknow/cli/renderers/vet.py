"""The terminal summary of `vet`."""

from unknow.cli.summary import TerminalSummary
from unknow.code_analysis.tables.cwe import get_weakness
from unknow.reporting.formatting import format_count
from unknow.workflows.vet.result import VetResult


def build_summary(result: VetResult) -> TerminalSummary:
    """Summarize the findings and their remedies."""
    findings = [(file.path, finding) for file in result.files for finding in file.findings]
    note_count = sum(len(file.notes) for file in result.files)
    sections = {
        "Findings": [
            f"{path}:{finding.line}: CWE-{finding.cwe} {finding.message}" for path, finding in findings
        ],
        "Usual remedies": [
            f"CWE-{cwe} {get_weakness(cwe).name}. {get_weakness(cwe).remedy}"
            for cwe in sorted({finding.cwe for _, finding in findings})
        ],
        "Not checked in full": [f"{file.path}: {file.reason}" for file in result.files if file.reason],
        "Notes": [f"{format_count(note_count, 'note')}, often harmless (see --json or --out)"]
        if note_count
        else [],
    }
    return TerminalSummary(sections)
