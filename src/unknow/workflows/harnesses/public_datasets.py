"""Recognize public data sets by their columns."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unknow.core.errors import UnknowError

type Rows = list[dict[str, str]]
_CITATION_OR_TAG = re.compile(r"\s*\(Citation:[^()]*(?:\([^()]*\)[^()]*)*\)|</?code>")
_LINK = re.compile(r"\[([^\[\]]*)\]\(https?://[^()\s]*\)")


@dataclass(frozen=True)
class TableLayout:
    """The roles of a table's columns, with the task's labels and instruction."""

    inputs: tuple[str, ...]
    id: str = "id"
    gold: str | None = None
    group: str | None = None
    labels: tuple[str, ...] = ()
    pattern: str | None = None
    instruction: str = "Label the input."


_PUBLISHED_LAYOUTS = (
    # PhishFuzzer. The body is last, so that truncation removes only body text.
    TableLayout(
        ("sender", "subject", "url", "file", "body"),
        id="no.",
        gold="type",
        group="original_id",
        labels=("Phishing", "Spam", "Valid"),
        instruction="Classify the email.",
    ),
    # CTIBench's root cause mapping.
    TableLayout(
        ("description",),
        id="url",
        gold="gt",
        pattern="cwe",
        instruction="Name the weakness behind the vulnerability.",
    ),
)


def detect_public_dataset(path: Path, rows: Rows) -> tuple[Rows, TableLayout | None]:
    """Return the rows and their layout, which is None for an unknown table.

    A STIX bundle is converted to one row per ATT&CK technique.
    """
    if rows[0].get("type") == "bundle" and "objects" in rows[0]:
        return _parse_attack_bundles(path, rows)
    phishfuzzer, ctibench = _PUBLISHED_LAYOUTS
    if {*phishfuzzer.inputs, "type"} <= rows[0].keys():
        return rows, phishfuzzer
    return rows, ctibench if {"description", "prompt", "gt"} <= rows[0].keys() else None


def _parse_attack_bundles(path: Path, bundles: Rows) -> tuple[Rows, TableLayout]:
    try:
        rows = [*_iter_active_techniques(json.loads(bundle["objects"] or "[]")) for bundle in bundles]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UnknowError(f"{path}: a STIX bundle, but not shaped as ATT&CK's ({error!r}).") from None
    if not rows:
        raise UnknowError(f"{path}: the STIX bundle has no current ATT&CK technique with a single tactic.")
    tactics = tuple(sorted({row["tactic"] for row in rows}))
    instruction = "Name the ATT&CK tactic that the technique serves."
    return rows, TableLayout(
        ("text",), gold="tactic", group="parent", labels=tactics, instruction=instruction
    )


def _iter_active_techniques(objects: Sequence[dict[str, Any]]) -> Iterator[dict[str, str]]:
    """Yield a row per active technique. One with several tactics has no single label and is skipped."""
    for stix_object in objects:
        if (
            stix_object["type"] != "attack-pattern"
            or stix_object.get("revoked")
            or stix_object.get("x_mitre_deprecated")
        ):
            continue
        phases = [
            phase
            for phase in stix_object.get("kill_chain_phases", ())
            if phase["kill_chain_name"].endswith("attack")
        ]
        technique_ids = [
            reference["external_id"]
            for reference in stix_object.get("external_references", ())
            if reference["source_name"].endswith("attack") and "external_id" in reference
        ]
        if len(phases) == 1 and technique_ids:
            text = _LINK.sub(r"\1", _CITATION_OR_TAG.sub("", stix_object.get("description", "")))
            parent = technique_ids[0].partition(".")[0]
            yield {
                "id": technique_ids[0],
                "parent": parent,
                "text": text.strip(),
                "tactic": phases[0]["phase_name"],
            }
