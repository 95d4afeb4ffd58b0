"""Render source code findings as SARIF 2.1.0, which code hosts and editors display inline."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

_SCHEMA_URL = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
# SARIF reads braces as placeholders (3.11.5) and square brackets as links (3.11.6).
_MESSAGE_ESCAPES = str.maketrans({"{": "{{", "}": "}}", "[": "\\[", "]": "\\]", "\\": "\\\\"})


class Alert(NamedTuple):
    """One finding, with its weakness class and source location."""

    cwe: int
    weakness: str
    remedy: str
    level: str
    message: str
    path: str
    line: int


def _build_locations(path: str, **extra_fields: Any) -> list[dict[str, Any]]:
    file = Path(path)
    file = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    uri = file.as_uri() if file.is_absolute() else quote(file.as_posix())
    return [{"physicalLocation": {"artifactLocation": {"uri": uri}, **extra_fields}}]


def _build_rule(alert: Alert) -> dict[str, Any]:
    return {
        "id": f"CWE-{alert.cwe}",
        "shortDescription": {"text": alert.weakness},
        "help": {"text": alert.remedy or alert.weakness},
        "helpUri": f"https://cwe.mitre.org/data/definitions/{alert.cwe}.html",
        "properties": {"tags": ["security", f"external/cwe/cwe-{alert.cwe:03}"]},
    }


def render_sarif(
    tool_name: str, version: str, alerts: Sequence[Alert], unchecked_files: Mapping[str, str]
) -> str:
    """Render a SARIF log with one run.

    Args:
        tool_name: The name of the analyzer.
        version: Its version.
        alerts: The findings.
        unchecked_files: The reason for each path that was not fully checked. Any entry marks the run as
            unsuccessful.

    Returns:
        The JSON document.
    """
    rules = {alert.cwe: _build_rule(alert) for alert in sorted(alerts)}
    results = [
        {
            "ruleId": rules[alert.cwe]["id"],
            "ruleIndex": list(rules).index(alert.cwe),
            "level": alert.level,
            "message": {"text": alert.message.translate(_MESSAGE_ESCAPES)},
            "locations": _build_locations(alert.path, region={"startLine": alert.line}),
        }
        for alert in alerts
    ]
    notifications = [
        {
            "level": "error",
            "message": {"text": reason.translate(_MESSAGE_ESCAPES)},
            "locations": _build_locations(path),
        }
        for path, reason in unchecked_files.items()
    ]
    run = {
        "tool": {"driver": {"name": tool_name, "version": version, "rules": list(rules.values())}},
        "invocations": [
            {"executionSuccessful": not unchecked_files, "toolExecutionNotifications": notifications}
        ],
        "results": results,
    }
    return json.dumps({"$schema": _SCHEMA_URL, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"
