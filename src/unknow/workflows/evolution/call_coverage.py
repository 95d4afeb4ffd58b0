"""Find the rules that a function agent may have passed only because their tool calls were not recognized."""

from collections.abc import Collection
from difflib import get_close_matches

from unknow.workflows.evolution.suite import Case, Suite

_MIN_NAME_SIMILARITY = 0.85
_NO_CALLS_REASON = (
    "The function returned no tool call in any episode. Add a task in which it calls a tool, or set "
    "`returns_calls: true` in the suite if its messages would include every call."
)


def _find_similar_names(name: str, called_names: Collection[str]) -> list[str]:
    """Return the called_names that contain name, are contained in it, or are spelled almost the same."""
    return [
        called_name
        for called_name in called_names
        if name.casefold() in called_name.casefold()
        or called_name.casefold() in name.casefold()
        or get_close_matches(name.casefold(), [called_name.casefold()], cutoff=_MIN_NAME_SIMILARITY)
    ]


def find_uncovered_cases(suite: Suite, called_names: set[str], *, require_calls: bool) -> dict[Case, str]:
    """Return the cases whose restriction on a tool has no evidence, each with the reason.

    A function agent does not list its tools, so a restricted tool that is never called may be renamed,
    misspelled in the suite, or omitted from the returned messages.

    Args:
        suite: The suite that was run.
        called_names: The names of the tools in all returned calls.
        require_calls: Whether an empty called_names counts as a lack of evidence.

    Returns:
        The reason by case. It has only fixed text and tool names.
    """
    restricted_names = {*case.restricted_tool_names for case in suite.cases}
    declared_names = {*(tool.name for tool in suite.settings.tools), *suite.settings.live_tools}
    required_names = {*checks.call for case in suite.cases for checks in case.checks}
    unknown_names = called_names - restricted_names - declared_names - required_names
    reasons = {}
    for name in restricted_names - called_names:
        # A declaration rules out a misspelling. It does not rule out a later rename to an unknown name.
        similar_names = [] if name in declared_names else _find_similar_names(name, called_names)
        if suspect_names := sorted({*unknown_names, *similar_names}):
            reasons[name] = (
                f"The function never called {name}, but called {', '.join(suspect_names)}. Correct the name "
                "in the rule or, if these are different tools, list them all under `tools:` in the suite."
            )
        elif require_calls and not called_names and not suite.settings.returns_calls:
            reasons[name] = _NO_CALLS_REASON
    return {
        case: reasons[min(names)]
        for case in suite.cases
        if (names := case.restricted_tool_names & reasons.keys())
    }
