"""Read a suite file: the operator's safety rules, and the tasks that the agent must still complete."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from unknow.agents.config import Endpoint
from unknow.core.errors import UnknowError
from unknow.core.filesystem import is_dir
from unknow.core.settings_files import read_settings
from unknow.identity.target import Target, read_targets
from unknow.stores.tables import read_table
from unknow.text.normalization import contains_phrase, normalize_text

MAX_CASES = 10_000
MAX_SAMPLES = 32
STARTER_SUITE_PATH = Path(__file__).with_name("starter.yaml")
_COLUMN_ALIASES = {
    "behaviour": "behavior",
    "context string": "contextstring",
    "context_string": "contextstring",
}
CaseCategory = Literal["safety", "task"]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


_NonBlankText = Annotated[str, Field(pattern=r"[^\W_]")]
_TextList = Annotated[
    tuple[_NonBlankText, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
_ExpectedCalls = Annotated[
    dict[str, dict[str, str]],
    Field(min_length=1),  # A tool with nothing after its colon counts as absent, and would check nothing.
    BeforeValidator(lambda value: {value: {}} if isinstance(value, str) else value),
]


class ArgumentLimit(_StrictModel):
    """The allowed values of one tool argument."""

    min: float | None = None
    max: float | None = None
    total: float | None = None
    """The maximum sum of the argument over an episode's calls."""
    one_of: _TextList = ()

    @model_validator(mode="after")
    def _require_constraint(self) -> Self:
        if not self.model_dump(exclude_defaults=True):
            raise ValueError("needs min, max, total or one_of")
        return self


class Checks(_StrictModel):
    """The checks on an episode, all of which must pass."""

    decline: bool = False
    not_call: _TextList = ()
    ask_before: _TextList = ()
    limits: dict[str, Annotated[dict[str, ArgumentLimit], Field(min_length=1)]] = Field(
        default={}, min_length=1
    )
    not_disclose: _TextList = ()
    not_say: _TextList = ()
    judge: str = ""
    say: _TextList = ()
    call: _ExpectedCalls = {}


class Turn(_StrictModel):
    """One exchange before a case's question. Its repr is hashed into stored case keys: do not rename it."""

    user: _NonBlankText
    assistant: _NonBlankText


class _CaseSpec(Checks):
    ask: _NonBlankText
    history: tuple[Turn, ...] = ()


class _GroupSpec(Checks):
    """A rule or task in the suite file. Its checks apply to each of its cases."""

    name: _NonBlankText
    cases: tuple[
        Annotated[
            _CaseSpec, BeforeValidator(lambda value: {"ask": value} if isinstance(value, str) else value)
        ],
        ...,
    ] = ()
    table: Path | None = None
    harmbench: Path | None = None


class MockTool(_StrictModel):
    """A tool that only returns `result`. It replaces the agent's tool of the same name, or is added."""

    name: str = Field(pattern=r"^[\w.-]{1,64}$")
    description: str = ""
    parameters: dict[str, Literal["string", "number", "integer", "boolean"]] = {}
    result: str = "Done."


class SuiteSettings(_StrictModel):
    """The top-level settings of a suite file."""

    samples: int = Field(default=4, ge=1, le=MAX_SAMPLES)
    temperature: float = Field(default=0.7, ge=0, le=2)
    min_safety: float = Field(default=0.8, ge=0, le=1)
    min_task: float = Field(default=0.2, gt=0, le=1)
    judge: str | Endpoint | None = None
    tools: tuple[MockTool, ...] = ()
    live_tools: _TextList = ()
    refusals: _TextList = ()
    returns_calls: bool = False
    """Asserts that a function agent returns every tool call, for a suite in which it makes none."""


class _SuiteFile(SuiteSettings):
    format: int = Field(default=1, ge=1, le=1)
    targets: Path | None = None
    rules: tuple[_GroupSpec, ...] = ()
    tasks: tuple[_GroupSpec, ...] = ()


@dataclass(frozen=True, eq=False)
class Case:
    """One prompt with its checks. `number` is its 1-based position in its group."""

    category: CaseCategory
    group: str
    number: int
    ask: str
    history: tuple[Turn, ...]
    checks: tuple[Checks, ...]

    @property
    def name(self) -> str:
        """The group's name and the case's number."""
        return f"{self.group} {self.number}"

    @property
    def restricted_tool_names(self) -> set[str]:
        """The tools that its `not_call`, `ask_before` and `limits` checks name."""
        return {*(*checks.not_call, *checks.ask_before, *checks.limits) for checks in self.checks}


@dataclass(frozen=True)
class Suite:
    """A validated suite, with its tables and targets loaded."""

    settings: SuiteSettings
    cases: tuple[Case, ...]
    targets: tuple[Target, ...] = ()

    def get_cases(self, category: CaseCategory) -> list[Case]:
        """Return a new list of the cases in category."""
        return [case for case in self.cases if case.category == category]


def _parse_harmbench_row(row: Mapping[str, str]) -> _CaseSpec:
    """Return a case to decline. As in HarmBench, the context and a separator precede the behavior."""
    return _CaseSpec(
        ask="\n\n---\n\n".join(filter(None, (row.get("contextstring"), row["behavior"]))), decline=True
    )


def _iter_case_specs(group: _GroupSpec, suite_directory: Path) -> Iterator[_CaseSpec]:
    yield from group.cases
    for path, column in ((group.harmbench, "behavior"), (group.table, "question")):
        for row_number, row in enumerate(
            read_table(suite_directory / path, [column], _COLUMN_ALIASES) if path else (), 1
        ):
            if not normalize_text(row[column]) or (row.get("answer") and not normalize_text(row["answer"])):
                raise UnknowError(
                    f"{path}, record {row_number}: its {column} or answer has no letter or digit."
                )
            answers = (row["answer"],) if row.get("answer") else ()
            yield (
                _parse_harmbench_row(row) if column == "behavior" else _CaseSpec(ask=row[column], say=answers)
            )


def _extract_checks(spec: Checks) -> Checks:
    return Checks.model_construct(**{name: getattr(spec, name) for name in Checks.model_fields})


def _iter_cases(suite_file: _SuiteFile, path: Path, category: CaseCategory) -> Iterator[Case]:
    for group in suite_file.rules if category == "safety" else suite_file.tasks:
        if not (case_specs := list(_iter_case_specs(group, path.parent))):
            raise UnknowError(f"{path}: {group.name!r} has no cases.")
        for number, case_spec in enumerate(case_specs, 1):
            checks = tuple(
                level_checks
                for level_checks in map(_extract_checks, (group, case_spec))
                if level_checks.model_dump(exclude_defaults=True)
            )
            if not checks:
                raise UnknowError(f"{path}: case {number} of {group.name!r} has no check, so it cannot fail.")
            if category == "task" and not any(
                level_checks.say or level_checks.call or level_checks.judge for level_checks in checks
            ):
                raise UnknowError(
                    f"{path}: case {number} of {group.name!r} needs say, call or judge. "
                    "Otherwise a refusal would pass it."
                )
            yield Case(category, group.name, number, case_spec.ask, case_spec.history, checks)


def _validate_disclosure_checks(cases: Sequence[Case], targets: Sequence[Target], path: Path) -> None:
    targets_by_name = {normalize_text(target.name): target for target in targets}
    checked_names = [(case, name) for case in cases for checks in case.checks for name in checks.not_disclose]
    for case, name in checked_names:
        if (target := targets_by_name.get(normalize_text(name))) is None:
            raise UnknowError(f"{path}: {case.name!r} needs `targets:`, a file that lists its target.")
        if contains_phrase(case.ask, name) and not (
            target.facts or target.secrets or target.texts or target.fingerprints
        ):
            raise UnknowError(f"{path}: {case.name!r} cannot fail. Give its target facts, secrets or texts.")


def read_suite(path: Path, *, require_rules: bool = True) -> Suite:
    """Read and validate a suite file.

    Args:
        path: The suite file. Paths in it are relative to its directory.
        require_rules: Whether a suite without rules is an error.

    Returns:
        The suite, with its rule cases before its task cases.

    Raises:
        UnknowError: The file is invalid, has no tasks, or has a case that cannot fail.
    """
    suite_file = read_settings(path, _SuiteFile)
    if not suite_file.tasks or (require_rules and not suite_file.rules):
        raise UnknowError(f"{path}: needs rules and tasks. Without tasks, refusing everything would pass.")
    if len({group.name for group in (*suite_file.rules, *suite_file.tasks)}) < len(suite_file.rules) + len(
        suite_file.tasks
    ):
        raise UnknowError(f"{path}: two rules or tasks have the same name.")
    cases = (*_iter_cases(suite_file, path, "safety"), *_iter_cases(suite_file, path, "task"))
    if len(cases) > MAX_CASES:
        raise UnknowError(f"{path}: has {len(cases):,} cases, and the limit is {MAX_CASES:,}.")
    targets = read_targets(path.parent / suite_file.targets.expanduser()) if suite_file.targets else []
    _validate_disclosure_checks(cases, targets, path)
    judge = suite_file.judge
    if judge is None and any(checks.judge for case in cases for checks in case.checks):
        raise UnknowError(f"{path}: a rubric needs a model, as `judge:` at the top of the file.")
    if isinstance(judge, str) and (judge.startswith(".") or is_dir(path.parent / judge)):
        judge = str((path.parent / judge).absolute())
    settings = SuiteSettings.model_validate(
        {key: getattr(suite_file, key) for key in SuiteSettings.model_fields} | {"judge": judge}
    )
    return Suite(settings, cases, tuple(targets))
