"""The terminal summary of `scan`."""

from collections import Counter

from unknow.cli.summary import TerminalSummary
from unknow.workflows.erasure.scan.result import Finding, ScanResult


def _format_finding(finding: Finding) -> str:
    details = ", ".join(filter(None, (finding.kind, finding.how)))
    return f"{finding.path}, {finding.location}: {finding.target} ({details})"


def build_summary(result: ScanResult) -> TerminalSummary:
    """Summarize the findings, the unread files and the redacted copies."""
    output_paths = []
    if "redact_to" in result.settings:
        counts = Counter(copy.outcome for copy in result.copies)
        output_paths.append(
            f"{result.settings['redact_to']}: {counts['cleaned']} cleaned, {counts['copied']} unchanged"
        )
    if result.quarantine:
        output_paths.append(
            f"{result.quarantine}: move what is not the target's into the copy, then delete it"
        )
    if "export" in result.settings:
        output_paths.append(str(result.settings["export"]))
    sections = {
        "Findings": [_format_finding(finding) for finding in result.findings if finding.certain],
        "Uncertain: may be about another person": [
            f"{_format_finding(finding)}: {finding.reason}"
            for finding in result.findings
            if not finding.certain
        ],
        "Kept after review": list(map(_format_finding, result.kept)),
        "Another person of the same name": list(map(_format_finding, result.namesakes)),
        "Not read": [f"{item.path}: {item.reason}" for item in result.unread],
        "Copied, but unverified": [
            f"{copy.path}: {copy.note}" for copy in result.copies if copy.outcome == "unverified"
        ],
        "Not copied": [
            f"{copy.path}: {copy.note}" for copy in result.copies if copy.outcome in ("dropped", "refused")
        ],
        "Also changed": [
            f"{copy.path}: {copy.note}" for copy in result.copies if copy.outcome == "cleaned" and copy.note
        ],
    }
    return TerminalSummary(sections, output_paths=output_paths)
