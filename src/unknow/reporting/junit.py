"""Render checks as JUnit XML, for display and gating in CI systems."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

Status = Literal["passed", "failure", "error", "skipped"]
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class JUnitCase:
    """One `testcase` element."""

    name: str
    status: Status
    message: str = ""


def render_junit(suite_name: str, cases: Sequence[JUnitCase]) -> str:
    """Render a JUnit XML document with one test suite.

    Args:
        suite_name: The name of the suite, and the `classname` of its cases.
        cases: The test cases.

    Returns:
        The document. Characters that XML forbids are replaced with `?`.
    """
    statuses: list[str] = [case.status for case in cases]
    status_by_attribute = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    totals = {"tests": str(len(cases))} | {
        key: str(statuses.count(status)) for key, status in status_by_attribute.items()
    }
    root = Element("testsuites")
    suite_element = SubElement(root, "testsuite", totals, name=suite_name)
    for case in cases:
        element = SubElement(suite_element, "testcase", classname=suite_name, name=case.name)
        if case.status == "passed":
            SubElement(element, "system-out").text = case.message
        else:
            SubElement(element, case.status, message=case.message)
    indent(root)
    document = _INVALID_XML_CHARACTER.sub("?", tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{document}\n'
