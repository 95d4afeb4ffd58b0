"""Run Bandit's tests on an already parsed tree. Comments are not read, so `# nosec` has no effect."""

import ast
import io
from collections.abc import Iterator
from functools import cache
from typing import Any

from bandit.core.config import BanditConfig  # type: ignore[import-untyped]
from bandit.core.context import Context  # type: ignore[import-untyped]
from bandit.core.test_set import BanditTestSet  # type: ignore[import-untyped]
from bandit.core.utils import get_call_name  # type: ignore[import-untyped]

from unknow.code_analysis.modules import Diagnostic, Module, get_parent, iter_import_bindings

FINDING_TEST_IDS = "B201 B304 B305 B306 B312 B321 B323 B501 B502 B505 B507 B508 B509 B609 B612 B701"
UNRESOLVED_SINK_TEST_IDS = "B102 B301 B302 B307 B506 B602 B605"
"""Reported unless the taint analysis knows the origin of every input of the call."""
NOTE_TEST_IDS = "B104 B105 B106 B113 B314 B317 B318 B614"
"""Reported as notes. Bandit's other tests are omitted as noisy or superseded by the taint rules."""

_CWE_OVERRIDES = {"B102": 95, "B307": 95, "B506": 502, "B701": 79, "B201": 489}
_HARDCODED_SECRET_MESSAGE = "A password or token appears to be hard-coded."
_MESSAGE_OVERRIDES = {"B105": _HARDCODED_SECRET_MESSAGE, "B106": _HARDCODED_SECRET_MESSAGE}


@cache
def _load_test_set() -> Any:
    test_ids = f"{FINDING_TEST_IDS} {UNRESOLVED_SINK_TEST_IDS} {NOTE_TEST_IDS}".split()
    return BanditTestSet(BanditConfig(), {"include": test_ids})


def iter_bandit_diagnostics(module: Module, resolved_calls: set[ast.AST]) -> Iterator[Diagnostic]:
    """Yield Bandit's diagnostics for module, deferring to the taint analysis for resolved_calls."""
    bindings = list(iter_import_bindings([*module.get_nodes(ast.Import), *module.get_nodes(ast.ImportFrom)]))
    aliases = dict(bindings)
    module_context = {
        "imports": {name for _, name in bindings}
        | {a.name for n in module.get_nodes(ast.Import) for a in n.names},
        "import_aliases": aliases,
        "filename": module.path.name,
        "file_data": io.BytesIO(),
    }
    for call in module.get_nodes(ast.Call):
        name = get_call_name(call, aliases)
        context = module_context | {
            "node": call,
            "call": call,
            "qualname": name,
            "name": name.rpartition(".")[2],
        }
        for diagnostic in _run_tests("Call", context, call.lineno):
            if diagnostic.rule not in UNRESOLVED_SINK_TEST_IDS or call not in resolved_calls:
                yield diagnostic
    for constant in module.get_nodes(ast.Constant):
        if (
            constant.value
            and isinstance(constant.value, str)
            and not isinstance(get_parent(constant), ast.Expr)
        ):
            yield from _run_tests(
                "Str", module_context | {"node": constant, "str": constant.value}, constant.lineno
            )


def _run_tests(node_type: str, context_data: dict[str, Any], line: int) -> Iterator[Diagnostic]:
    context = Context(context_data)
    for test in _load_test_set().get_tests(node_type):
        try:
            issue = test(context, test._config) if hasattr(test, "_config") else test(context)
        except AttributeError, IndexError, KeyError, TypeError:
            continue  # Like Bandit, ignore tests that raise on non-literal arguments.
        if issue is not None:
            rule = issue.test_id or test._test_id
            message = _MESSAGE_OVERRIDES.get(rule, " ".join(issue.text.split()))
            yield Diagnostic(
                rule, _CWE_OVERRIDES.get(rule, issue.cwe.id), line, message, is_note=rule in NOTE_TEST_IDS
            )
