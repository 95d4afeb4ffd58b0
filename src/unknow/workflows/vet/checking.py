"""Vet in-memory source, and convert diagnostics into per-file results."""

import re
from pathlib import PurePath

from unknow.code_analysis.analyzer import analyze_modules
from unknow.code_analysis.modules import Diagnostic, Module, parse_module
from unknow.core.errors import UnknowError
from unknow.text.credentials import MASK, mask_credentials
from unknow.workflows.vet.dependencies import describe_unresolved_code
from unknow.workflows.vet.result import FileResult, Finding

_SECRET_CWES = {259, 321, 329, 760}
_LONG_TOKEN = re.compile(r"(?<![\w+/-])(?=[\w+/-]*\d)(?=[\w+/-]*[A-Za-z])[\w+/-]{20,}")
_MAX_SNIPPET_LENGTH = 160


def vet_source(source: str, name: str = "tool.py") -> FileResult:
    """Check one in-memory module without running it.

    Args:
        source: The Python source text.
        name: The path to show in the result.

    Returns:
        The findings and the verdict. The verdict is "unreadable" if source does not parse, or if it has no
        findings but could not be analyzed completely.
    """
    try:
        module = parse_module(source.encode(errors="surrogatepass"), PurePath(name))
    except UnknowError as error:
        return FileResult(path=name, verdict="unreadable", reason=str(error))
    analyze_modules([module])
    module.incomplete_reason = module.incomplete_reason or describe_unresolved_code(module)
    return build_file_result(name, module)


def build_file_result(path: str, module: Module) -> FileResult:
    """Return the result for an analyzed module, with one diagnostic for each line and CWE.

    A finding takes precedence over a note, and a built-in rule over a Bandit test.
    """
    diagnostics_by_location: dict[tuple[int, int], Diagnostic] = {}
    for diagnostic in sorted(
        set(module.diagnostics), key=lambda r: (r.line, r.cwe, r.is_note, r.rule[0] == "B", r.message)
    ):
        diagnostics_by_location.setdefault((diagnostic.line, diagnostic.cwe), diagnostic)
    lines = module.text.split("\n") if diagnostics_by_location else []
    secret_lines = {line for line, cwe in diagnostics_by_location if cwe in _SECRET_CWES}
    findings: list[Finding] = []
    notes: list[Finding] = []
    for (line, cwe), diagnostic in diagnostics_by_location.items():
        code = (
            ""
            if line in secret_lines
            else _mask_secrets(lines[line - 1].strip()[: 2 * _MAX_SNIPPET_LENGTH])[:_MAX_SNIPPET_LENGTH]
        )
        finding = Finding(
            cwe=cwe,
            line=line,
            message=_replace_unprintable(diagnostic.message),
            rule=diagnostic.rule,
            code=code,
        )
        (notes if diagnostic.is_note else findings).append(finding)
    return FileResult(
        path=path,
        verdict="unsafe" if findings else "unreadable" if module.incomplete_reason else "safe",
        findings=findings,
        notes=notes,
        reason=module.incomplete_reason,
    )


def _mask_secrets(code: str) -> str:
    return _replace_unprintable(_LONG_TOKEN.sub(MASK, mask_credentials(code)))


def _replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)
