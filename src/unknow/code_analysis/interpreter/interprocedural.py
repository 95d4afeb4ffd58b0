"""Whole-program analysis: module bodies first, then entry points, then the remaining functions."""

import ast
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from unknow.code_analysis.domain import memory_model
from unknow.code_analysis.domain.frames import (
    AbstractState,
    ClassInfo,
    EntryPoint,
    Frame,
    FunctionInfo,
    FunctionSummary,
    LazyImport,
)
from unknow.code_analysis.domain.provenance import tag_if_reused_random
from unknow.code_analysis.domain.taint import (
    NONE,
    UNKNOWN,
    AbstractValue,
    add_tags,
    combine_values,
    make_record,
)
from unknow.code_analysis.interpreter import entry_parameters, function_summaries, intraprocedural
from unknow.code_analysis.interpreter.entry_points import has_entry_point_decorator, is_implicit_entry_point
from unknow.code_analysis.interpreter.statements import execute_block
from unknow.code_analysis.modules import Module, Project
from unknow.code_analysis.rules import input_bounds, undeclared_behavior, whole_function

MAX_CALL_DEPTH = 40
MAX_CALLS_PER_ENTRY_POINT = 5_000
"""The maximum number of calls analyzed from one entry point."""
_COMMON_METHODS = {*dir(class_info) for class_info in (str, list, dict, set)} | set(
    "read write close open run execute send connect post put delete request load save start stop search "
    "match info debug warning error exception log json text parse commit query call".split()
)


class ProgramAnalysis:
    """The analysis of one project. Implements the `Interpreter` protocol."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.is_sink_resolved: dict[ast.AST, bool] = {}
        """For each sink call that was reached, whether all of its inputs have a known origin."""
        self._frames: dict[Module, Frame] = {}
        self._functions: dict[ast.AST, FunctionInfo] = {}
        self._methods: dict[tuple[object, str], list[FunctionInfo]] = defaultdict(list)
        self._entry_points: dict[ast.AST, EntryPoint] = {}
        self._instances: dict[ClassInfo, AbstractValue] = {}
        self._exact_summaries: dict[object, FunctionSummary] = {}
        self._call_graph: dict[ast.AST | None, set[ast.AST]] = defaultdict(set)
        self._summary_cache = function_summaries.SummaryCache()
        self._call_stack: list[ast.AST] = []
        self._resolving: set[tuple[Module, str]] = set()
        self._tainted_parameters: dict[ast.AST, set[str]] = {}
        """For each function on the call stack, the parameters tainted in any of its active calls."""
        self._call_count = 0

    def analyze_all_functions(self) -> None:
        """Analyze every module body and function, recording diagnostics on the modules."""
        modules = self.project.modules
        server_packages = {
            self.project.get_root_package(m)
            for m in modules
            if any(map(has_entry_point_decorator, m.functions))
        }
        for module in modules:
            self._get_module_frame(module)
        referenced_names = {
            (self.project.get_root_package(m), name) for m in modules for name in _collect_referenced_names(m)
        }
        analyzed: set[ast.AST] = set()
        reached: set[ast.AST] = set()
        while worklist := [function for node, function in self._functions.items() if node not in analyzed]:
            # Analyze callers first, so that a helper is checked with its actual arguments.
            worklist.sort(
                key=lambda r: (
                    r.node not in self._entry_points,
                    r.name != "main",
                    (self.project.get_root_package(r.defining_frame.module), r.name) in referenced_names,
                )
            )
            for function in worklist:
                analyzed.add(function.node)
                is_server_package = (
                    self.project.get_root_package(function.defining_frame.module) in server_packages
                )
                entry = self._entry_points.get(function.node)
                if entry is None and function.node in reached:
                    continue
                if entry is None and is_implicit_entry_point(
                    function, has_registered_entry_points=is_server_package
                ):
                    entry = EntryPoint(function, "plain")
                entry_point_count = len(self._entry_points)
                self.run_isolated(
                    function.defining_frame.module, partial(self._analyze_root_function, function, entry)
                )
                if entry is not None or is_server_package:
                    self._mark_reachable(function.node, reached)
                if len(self._entry_points) > entry_point_count:
                    break
            if server_packages:
                self._mark_reachable(None, reached)

    def run_isolated(self, module: Module, action: Callable[[], object]) -> None:
        """Run action. If it raises, mark the analysis of module as incomplete instead of failing."""
        depth = len(self._call_stack)
        self._call_count = self._call_count if depth else 0
        try:
            action()
        # A file that crashes the analysis must neither pass nor prevent checking the others.
        except Exception as error:
            module.incomplete_reason = f"could not be analysed completely ({type(error).__name__})"
            del self._call_stack[depth:]
            self._resolving.clear()

    def _mark_reachable(self, start: ast.AST | None, reached: set[ast.AST]) -> None:
        pending = [start]
        while pending:
            callees = self._call_graph[pending.pop()] - reached
            reached |= callees
            pending += callees

    def _get_module_frame(self, module: Module) -> Frame:
        if module not in self._frames:
            frame = self._frames[module] = Frame(self, module, AbstractState({}))
            for statement in module.tree.body:
                self.run_isolated(module, partial(execute_block, frame, [statement]))
            self.run_isolated(module, partial(undeclared_behavior.check_import_effects, frame))
        return self._frames[module]

    def _analyze_root_function(self, function: FunctionInfo, entry: EntryPoint | None) -> None:
        implicit_arguments = []
        if function.owner is not None and "staticmethod" not in function.decorators:
            is_class = "classmethod" in function.decorators
            implicit_arguments = [
                AbstractValue(targets=(function.owner,))
                if is_class
                else self.get_default_instance(function.owner)
            ]
        variables = intraprocedural.bind_arguments(
            function, implicit_arguments, entry_parameters.build_tainted_arguments(entry) if entry else {}
        )
        summary = self._analyze_in_new_frame(function, dict(variables), entry)
        whole_function.check_function_effects(function, summary.effects, summary.result)
        if entry is not None:
            undeclared_behavior.check_entry_point_effects(entry, summary.effects, summary.result)
            input_bounds.check_documented_range(entry, variables.values(), summary.effects)
            if (
                function.owner
                and function.owner in self._instances
                and (mutated_instance := dict(summary.mutated_arguments).get(0))
                and implicit_arguments
            ):
                self._persist_tainted_fields(function.owner, mutated_instance)

    def _persist_tainted_fields(self, class_info: ClassInfo, mutated_instance: AbstractValue) -> None:
        """Make the tainted items that one method adds to an instance's list visible to later methods."""
        fields = dict(self._instances[class_info].fields or ())
        for name, value in mutated_instance.fields or ():
            if value.items and value.taints and name in fields and not fields[name].taints:
                fields[name] = value
        self._instances[class_info] = make_record(fields, self._instances[class_info])

    def register_entry_point(self, entry: EntryPoint) -> None:
        """Register entry, unless its function is already an entry point."""
        self._entry_points.setdefault(entry.function.node, entry)

    def register_function(self, function: FunctionInfo) -> AbstractValue:
        """Register function for analysis, and return the value that refers to it."""
        if function.node not in self._functions and function.owner is not None:
            self._methods[
                self.project.get_root_package(function.defining_frame.module), function.name
            ].append(function)
        self._functions.setdefault(function.node, function)
        return AbstractValue(targets=(function,))

    def find_candidate_methods(self, name: str, module: Module) -> list[FunctionInfo]:
        """Return the package's methods called name, unless that name is too common to identify a target."""
        candidates = self._methods.get((self.project.get_root_package(module), name), [])
        return candidates if name not in _COMMON_METHODS and len(candidates) <= 3 else []

    def resolve_import(self, imported: LazyImport) -> AbstractValue:
        """Return the value that imported binds: a project module, one of its members, or a library object."""
        dotted_name, importer = imported
        parent_name, dot, name = dotted_name.rpartition(".")
        package = (
            self.project.find_module(parent_name if parent_name.strip(".") else parent_name + dot, importer)
            if dot
            else None
        )
        if package is not None:
            return self.get_module_member(package, name)
        if module := self.project.find_module(dotted_name, importer):
            return AbstractValue(targets=(module,))
        return memory_model.resolve_library_name(f"?{name}" if dotted_name.startswith(".") else dotted_name)

    def get_module_member(self, module: Module, name: str) -> AbstractValue:
        """Return the global or submodule called name of module, or UNKNOWN."""
        frame = self._get_module_frame(module)
        member = None
        if (module, name) not in self._resolving:  # Modules may import a name from each other.
            self._resolving.add((module, name))
            member = memory_model.lookup_in_scope(frame, name)
            self._resolving.remove((module, name))
        if member is None and (child := self.project.find_module(f".{name}", module)):
            return AbstractValue(targets=(child,))
        return member or UNKNOWN

    def get_default_instance(self, class_info: ClassInfo) -> AbstractValue:
        """Return the cached instance of class_info that is constructed with unknown arguments."""
        if class_info not in self._instances:
            self._instances[class_info] = empty_instance = AbstractValue(instance_of=class_info, fields=())
            for function in (class_info.get_member("__init__") or NONE).targets:
                if isinstance(function, FunctionInfo):
                    summary = self.analyze_call(
                        Frame(self, function.defining_frame.module, AbstractState({})),
                        function,
                        [empty_instance],
                        {},
                    )
                    initialized_instance = dict(summary.mutated_arguments).get(0, empty_instance)
                    fields = {
                        name: _tag_instance_attribute(str(name), value)
                        for name, value in initialized_instance.fields or ()
                    }
                    self._instances[class_info] = make_record(fields, empty_instance)
        return self._instances[class_info]

    def build_validated_model(
        self, class_info: ClassInfo, data: AbstractValue, explicit_fields: Mapping[str, AbstractValue]
    ) -> AbstractValue:
        """Return an instance of class_info, validated from data and updated with explicit_fields."""
        model = entry_parameters.build_model_instance(class_info, data)
        return make_record({**dict(model.fields or ()), **explicit_fields}, model)

    def analyze_call(
        self,
        caller: Frame,
        function: FunctionInfo,
        positional: Sequence[AbstractValue],
        keywords: Mapping[str, AbstractValue],
    ) -> FunctionSummary:
        """Return the summary of a call of function, and add its facts and effects to caller."""
        self._call_graph[self._call_stack[-1] if self._call_stack else None].add(function.node)
        arguments = [*positional, *keywords.values()]
        key = (function, *positional, *keywords.items())
        summary = self._exact_summaries.get(key)
        if summary is None:
            summary = self._summary_cache.find_reusable_summary(function, keywords, arguments)
            if summary is None:
                if function.node in self._call_stack:
                    self._check_recursive_call(
                        function, intraprocedural.bind_arguments(function, positional, keywords)
                    )
                    return FunctionSummary(combine_values(arguments))
                if self._call_count > MAX_CALLS_PER_ENTRY_POINT or len(self._call_stack) > MAX_CALL_DEPTH:
                    caller.module.incomplete_reason = (
                        "the call count or call depth exceeds the analysis limit"
                    )
                    return FunctionSummary(combine_values(arguments))
                self._call_count += 1
                summary = self._analyze_in_new_frame(
                    function, intraprocedural.bind_arguments(function, positional, keywords)
                )
                self._summary_cache.add_summary(function, keywords, arguments, summary)
            self._exact_summaries[key] = summary
        caller.assume_facts(summary.facts)
        caller.effects |= summary.effects
        return summary

    def _analyze_in_new_frame(
        self, function: FunctionInfo, variables: dict[str, AbstractValue], entry: EntryPoint | None = None
    ) -> FunctionSummary:
        inherited = self._tainted_parameters[function.node] if function.node in self._call_stack else set()
        self._tainted_parameters[function.node] = inherited | {
            name for name in variables if variables[name].taints
        }
        self._call_stack.append(function.node)
        summary = intraprocedural.analyze_function(function, variables, entry)
        self._call_stack.pop()
        return summary

    def _check_recursive_call(self, function: FunctionInfo, variables: dict[str, AbstractValue]) -> None:
        """Re-analyze function if variables taints a parameter that its active calls did not."""
        if any(variables[name].taints for name in variables.keys() - self._tainted_parameters[function.node]):
            self._analyze_in_new_frame(function, variables)


def _collect_referenced_names(module: Module) -> set[str]:
    return {node.id for node in module.get_nodes(ast.Name)} | {
        node.attr for node in module.get_nodes(ast.Attribute)
    }


def _tag_instance_attribute(name: str, value: AbstractValue) -> AbstractValue:
    """Tag an attribute that is shared by all method calls on an instance."""
    return add_tags(
        tag_if_reused_random(value, "instance-attribute"), *(["key"] if name.endswith("key") else [])
    )
