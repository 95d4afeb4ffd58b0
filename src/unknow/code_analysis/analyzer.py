"""Run the taint analysis and the syntactic rules over parsed modules."""

import sys
from collections.abc import Sequence
from functools import partial

from unknow.code_analysis.interpreter.interprocedural import ProgramAnalysis
from unknow.code_analysis.modules import Module, Project
from unknow.code_analysis.rules.bandit_adapter import iter_bandit_diagnostics
from unknow.code_analysis.rules.prompt_injection import iter_prompt_injection_diagnostics

_RECURSION_LIMIT = 20_000


def analyze_modules(modules: Sequence[Module]) -> None:
    """Analyze modules as one program, because data flows between them.

    Args:
        modules: The parsed files. Diagnostics, command lines and the reason for an incomplete analysis are
            recorded on each module in place.
    """
    analysis = ProgramAnalysis(Project(modules))
    previous_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(previous_limit, _RECURSION_LIMIT))
    try:
        analysis.analyze_all_functions()
        resolved_calls = {call for call, is_resolved in analysis.is_sink_resolved.items() if is_resolved}
        for module in modules:
            for reports in (
                iter_prompt_injection_diagnostics(module),
                iter_bandit_diagnostics(module, resolved_calls),
            ):
                analysis.run_isolated(module, partial(module.diagnostics.extend, reports))
    finally:
        sys.setrecursionlimit(previous_limit)
