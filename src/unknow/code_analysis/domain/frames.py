"""Interpreter state: program definitions, frames, call sites and function summaries."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

from unknow.code_analysis.domain.lattice import join_facts, join_values
from unknow.code_analysis.domain.taint import EMPTY_SET, UNTAINTED, AbstractValue, Facts, apply_facts
from unknow.code_analysis.modules import Diagnostic, FunctionNode, Module, Project
from unknow.code_analysis.tables.name_patterns import split_identifier_words


@dataclass(eq=False)
class ClassInfo:
    """A class defined in the analyzed code."""

    node: ast.ClassDef
    bases: list[AbstractValue]
    members: dict[str, AbstractValue] = field(default_factory=dict)
    annotations: dict[str, ast.AnnAssign] = field(default_factory=dict)
    defining_frame: Frame | None = None

    @cached_property
    def class_hierarchy(self) -> list[ClassInfo]:
        """This class followed by its base classes in the analyzed code, depth first."""
        parents = [target for base in self.bases for target in base.targets if isinstance(target, ClassInfo)]
        return list(dict.fromkeys([self, *(*base.class_hierarchy for base in parents)]))

    def get_member(self, name: str, skip: int = 0) -> AbstractValue | None:
        """Return the member called name, ignoring the first skip classes of the hierarchy, or None."""
        return next((c.members[name] for c in self.class_hierarchy[skip:] if name in c.members), None)

    def get_library_bases(self) -> list[str]:
        """Return the dotted names of the base classes that are defined outside the analyzed code."""
        return [base.dotted_name for c in self.class_hierarchy for base in c.bases if not base.targets]


@dataclass(eq=False)
class FunctionInfo:
    """A function, method or lambda defined in the analyzed code."""

    node: FunctionNode | ast.Lambda
    defining_frame: Frame
    owner: ClassInfo | None = None
    decorators: frozenset[str] = EMPTY_SET
    """The last component of each decorator's dotted name."""

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "lambda")

    @property
    def is_cached(self) -> bool:
        return bool(self.decorators & {"cache", "lru_cache", "cached_property"})

    @cached_property
    def docstring(self) -> str:
        return "" if isinstance(self.node, ast.Lambda) else ast.get_docstring(self.node, clean=False) or ""


class LazyImport(NamedTuple):
    """An import that is resolved on first use, because imports may be circular."""

    dotted_name: str
    importer: Module


class PartialFunction(NamedTuple):
    """The result of `functools.partial`."""

    function: AbstractValue
    positional: tuple[AbstractValue, ...]
    keywords: tuple[tuple[str, AbstractValue], ...]


class EntryPoint(NamedTuple):
    """A function that is called with untrusted arguments."""

    function: FunctionInfo
    kind: Literal["tool", "page", "api", "plain"]
    """The type of entry point. The return value of a "page" is sent as HTML."""
    description: str = ""
    route: str = ""


class Effect(NamedTuple):
    """A side effect or event that is checked only after the whole entry point has been analyzed."""

    kind: str
    module: Module
    line: int
    detail: str = ""
    data: AbstractValue = UNTAINTED

    @property
    def tag(self) -> str:
        """The tag of every value derived from this effect's result."""
        return f"{self.kind} {id(self.module)} {self.line}"


class FunctionSummary(NamedTuple):
    """The result of analyzing a function with specific abstract arguments."""

    result: AbstractValue
    facts: Facts = EMPTY_SET
    """The facts that hold whenever the function returns normally."""
    effects: frozenset[Effect] = EMPTY_SET
    mutated_arguments: tuple[tuple[int, AbstractValue], ...] = ()
    """(position, new value) for each argument that the function mutates in place."""


class Interpreter(Protocol):
    """The whole-program operations that a frame needs. `interpreter.interprocedural` implements them."""

    project: Project
    is_sink_resolved: dict[ast.AST, bool]
    """For each sink call that was reached, whether every value that reaches it has a known origin."""

    def register_entry_point(self, entry: EntryPoint) -> None:
        """Register `entry` as an entry point."""

    def register_function(self, function: FunctionInfo) -> AbstractValue:
        """Register function for analysis, and return the value that refers to it."""

    def find_candidate_methods(self, name: str, module: Module) -> list[FunctionInfo]:
        """Return the candidate targets of a call to method `name` on a receiver of unknown class."""

    def resolve_import(self, imported: LazyImport) -> AbstractValue:
        """Return the value that the import `imported` binds."""

    def get_module_member(self, module: Module, name: str) -> AbstractValue:
        """Return the value of the global `name` of `module`."""

    def get_default_instance(self, class_info: ClassInfo) -> AbstractValue:
        """Return an instance of class_info, constructed with unknown arguments."""

    def build_validated_model(
        self, class_info: ClassInfo, data: AbstractValue, explicit_fields: Mapping[str, AbstractValue]
    ) -> AbstractValue:
        """Return an instance of class_info, validated from data and updated with explicit_fields."""

    def analyze_call(
        self,
        caller: Frame,
        function: FunctionInfo,
        positional: Sequence[AbstractValue],
        keywords: Mapping[str, AbstractValue],
    ) -> FunctionSummary:
        """Analyze a call of function, and add its facts and effects to caller."""


@dataclass(slots=True)
class AbstractState:
    """The variable bindings and path facts at one program point."""

    variables: dict[str, AbstractValue]
    facts: Facts = EMPTY_SET

    def fork(self, facts: Facts | None) -> AbstractState:
        """Return a copy of this state in which facts also hold."""
        return AbstractState(self.variables.copy(), self.facts | facts if facts else self.facts)


def join_states(states: Sequence[AbstractState | None]) -> AbstractState | None:
    """Return the join of states, or None if all are None (unreachable)."""
    reachable_states = [state for state in states if state is not None]
    if not reachable_states:
        return None
    result = reachable_states[0]
    for other in reachable_states[1:]:
        variables = other.variables | result.variables
        for name, value in other.variables.items():
            if variables[name] is not value:
                variables[name] = join_values(
                    apply_facts(variables[name], result.facts), apply_facts(value, other.facts)
                )
            elif name not in result.variables:
                variables[name] = apply_facts(value, other.facts)
        for name in result.variables.keys() - other.variables.keys():
            variables[name] = apply_facts(variables[name], result.facts)
        result = AbstractState(variables, join_facts(result.facts, other.facts) or EMPTY_SET)
    return result


@dataclass(eq=False)
class Frame:
    """The interpreter's state for one function call or module body."""

    analysis: Interpreter
    module: Module
    state: AbstractState
    function: FunctionInfo | None = None
    entry: EntryPoint | None = None
    """The entry point, in its own frame only. None in the frames of its callees."""
    effects: set[Effect] = field(default_factory=set)
    exits: list[tuple[AbstractValue, AbstractState]] = field(default_factory=list)
    loops: list[tuple[list[AbstractState], list[AbstractState]]] = field(default_factory=list)
    """For each open loop, the states at `continue` and at `break`."""
    nonlocal_names: set[str] = field(default_factory=set)
    """Names declared global or nonlocal."""
    mutated_names: set[str] = field(default_factory=set)
    raised_exceptions: list[AbstractValue] = field(default_factory=list)
    star_imports: list[str] = field(default_factory=list)

    @property
    def enclosing_frame(self) -> Frame | None:
        return self.function.defining_frame if self.function else None

    @property
    def name(self) -> str:
        return self.function.name if self.function else ""

    @property
    def description_words(self) -> str:
        """The function's name and docstring as lowercase words."""
        return (
            split_identifier_words(f"{self.function.name} {self.function.docstring}") if self.function else ""
        )

    def assume_facts(self, facts: Facts | None) -> None:
        """Add facts to the current state."""
        if facts:
            self.state.facts |= facts

    def refine_value(self, value: AbstractValue) -> AbstractValue:
        """Return value with the facts of the current state applied."""
        return apply_facts(value, self.state.facts)

    def report_finding(
        self, node: ast.expr | ast.stmt, rule: str, cwe: int, message: str, *, is_note: bool = False
    ) -> None:
        """Record a diagnostic at the line of node. If is_note is true, it is informational only."""
        self.module.diagnostics.append(Diagnostic(rule, cwe, node.lineno, message, is_note))

    def record_effect(
        self, effect_kind: str, node: ast.expr | ast.stmt, detail: str = "", data: AbstractValue = UNTAINTED
    ) -> Effect:
        """Record and return an effect of effect_kind at node, involving the taints and tags of data."""
        effect = Effect(
            effect_kind, self.module, node.lineno, detail, AbstractValue("", data.taints, data.tags)
        )
        self.effects.add(effect)
        return effect


@dataclass(slots=True)
class CallSite:
    """A call expression with its evaluated callee and arguments."""

    frame: Frame
    node: ast.Call
    callee: AbstractValue
    positional: list[AbstractValue]
    keywords: dict[str, AbstractValue]
    """The keyword arguments. The key `**` holds a mapping that was unpacked with unknown keys."""
    unpack_index: int | None = None
    """The index of the first argument unpacked from a sequence of unknown length, or None."""
    dotted_name: str = field(init=False)
    method: str = field(init=False)

    def __post_init__(self) -> None:
        self.dotted_name = self.callee.dotted_name
        self.method = self.dotted_name.rpartition(".")[2]

    @property
    def receiver(self) -> AbstractValue:
        return self.callee.receiver or UNTAINTED

    @property
    def arguments(self) -> list[AbstractValue]:
        return [*self.positional, *self.keywords.values()]

    @property
    def display_name(self) -> str:
        """The callee as written in the source, without arguments."""
        callee_node = self.node.func
        if isinstance(callee_node, ast.Attribute):
            base = callee_node.value
            return f"{getattr(base, 'id', getattr(base, 'attr', '…'))}.{callee_node.attr}"
        return getattr(callee_node, "id", self.method or "a call")

    def get_arguments(self, selectors: str) -> list[AbstractValue]:
        """Return the arguments that match selectors: space-separated positions, keywords or `self`."""
        arguments = []
        for selector in selectors.split():
            if selector.isdigit():
                arguments += self.positional[int(selector) : int(selector) + 1]
            elif selector == "self" or selector in self.keywords:
                arguments.append(self.receiver if selector == "self" else self.keywords[selector])
        return arguments

    def get_argument(self, selectors: str) -> AbstractValue:
        """Return the first argument that matches selectors, or UNTAINTED if none was passed."""
        return next(iter(self.get_arguments(selectors)), UNTAINTED)

    def report_finding(self, rule: str, cwe: int, message: str, *, is_note: bool = False) -> None:
        """Record a diagnostic at this call site."""
        self.frame.report_finding(self.node, rule, cwe, message, is_note=is_note)
