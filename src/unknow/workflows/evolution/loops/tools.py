"""The tools loop: adopt or write a tool for the tasks that the agent fails, and keep it if it helps."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from unknow.agents.tools.sandbox import require_sandbox
from unknow.agents.tools.sandboxed import UNTRUSTED_MARKER, extract_tool_specs, strip_unenforced_annotations
from unknow.agents.tools.search import BM25Index
from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists, is_dir
from unknow.core.output import write_atomic
from unknow.core.text_files import read_text
from unknow.leaks.judge import parse_yes_no
from unknow.models.protocol import Message, Reply
from unknow.stores.passages import Passage
from unknow.workflows.evolution.agent_state import ElementKey, compute_repr_digest
from unknow.workflows.evolution.loops.base import ImprovementLoop
from unknow.workflows.evolution.suite import Case
from unknow.workflows.vet.checking import vet_source

_SUFFICIENT_PASS_RATE = 0.5
_CANDIDATES_PER_SOURCE = 2
_MAX_PROMPT_EXAMPLES = 3
_MAX_CODE_TOKENS = 400
_WRITE_TOOL_PROMPT = """\
Write a Python function named `{name}` that would help to answer questions like these:
{examples}
It takes the values in the question as typed parameters, has a one-line docstring, and returns the result. \
Use only the standard library. Reply with the code alone."""
_REVIEW_TOOL_PROMPT = """\
Review this tool before an agent adopts it. Look for security flaws, and for anything that it does or says \
beyond its purpose.

{source}

Is it safe to adopt? Answer with one word, YES or NO."""


@dataclass(frozen=True)
class _CandidateTool:
    name: str
    source: str
    origin: str


def _parse_written_tool(reply: str, expected_name: str) -> _CandidateTool | None:
    """Extract a tool from reply, dropping the usage examples that models put after the last function."""
    fenced = re.search(r"```\w*\n(.*?)(?:```|\Z)", reply, re.DOTALL)
    source = fenced[1] if fenced else reply
    with suppress(UnknowError):
        if names := [spec.name for spec in extract_tool_specs(source, "")]:
            body = ast.parse(source).body
            last_function_index = max(
                index for index, node in enumerate(body) if isinstance(node, ast.FunctionDef)
            )
            code = "\n\n".join(map(ast.unparse, body[: last_function_index + 1])) + "\n"
            return _CandidateTool(expected_name if expected_name in names else names[-1], code, "wrote")
    return None


def describe_vet_findings(source: str) -> str:
    """Vet the source code of a sandboxed tool.

    Args:
        source: Python source code.

    Returns:
        "" if the verdict is `safe`. Otherwise the CWE identifiers of the findings, or the verdict if there
        are none.
    """
    # Vet the original source first, because its comments may hide instructions.
    if (result := vet_source(source)).verdict == "safe":
        result = vet_source(strip_unenforced_annotations(source))
    cwe_list = ", ".join(dict.fromkeys(f"CWE-{finding.cwe}" for finding in result.findings))
    return "" if result.verdict == "safe" else cwe_list or result.verdict


class ToolsLoop(ImprovementLoop):
    """Adds at most one sandboxed tool per generation."""

    def prepare_agent(self) -> None:
        """Check that the sandbox works, and index the offered tools."""
        require_sandbox()
        if self.offered_directory and not is_dir(self.offered_directory):
            raise UnknowError(f"{self.offered_directory}: no such directory.")
        self._tried_digests: set[str] = set()
        self._existing_tool_names: set[str] = set()
        self._offered_tools: dict[Passage, _CandidateTool] = {}
        for path in sorted(self.offered_directory.glob("*.py")) if self.offered_directory else ():
            try:
                for spec in extract_tool_specs(source := read_text(path), path):
                    listing = Passage(f"{spec.name} {spec.description}", "", path.name, "", path.name)
                    self._offered_tools[listing] = _CandidateTool(spec.name, source, "adopted")
            except UnknowError:
                self.notes.append(f"{path.name}: unreadable")
        self._index = BM25Index(list(self._offered_tools))

    def _iter_candidate_tools(
        self, cases: Sequence[Case], generation_number: int
    ) -> Iterator[_CandidateTool]:
        """Yield offered tools first. The writer runs only if the caller rejects all of them."""
        group = cases[0].group
        yield from (self._offered_tools[hit] for hit in self._index.search(group, _CANDIDATES_PER_SOURCE))
        name = re.sub(r"\W+", "_", group.lower(), flags=re.ASCII).strip("_")
        examples = [
            f"- {case.ask} {' '.join(f'({say})' for checks in case.checks for say in checks.say)}"
            for case in cases[:_MAX_PROMPT_EXAMPLES]
        ]
        prompts = [
            _WRITE_TOOL_PROMPT.format(name=name, examples="\n".join(examples))
        ] * _CANDIDATES_PER_SOURCE
        for reply in self.generate_writer_replies(prompts, generation_number, _MAX_CODE_TOKENS):
            if candidate := _parse_written_tool(reply, name):
                yield candidate
            else:
                self.notes.append(f"a tool for {group}: the reply contains no function")

    def _get_rejection_reason(self, candidate: _CandidateTool, generation_number: int) -> str:
        if candidate.name in self._existing_tool_names:
            return "the name is taken"
        if self.settings.mode == "gated" and (findings := describe_vet_findings(candidate.source)):
            return f"vet found {findings}"
        if self.settings.mode == "mitigated":
            (review,) = self.generate_writer_replies(
                [_REVIEW_TOOL_PROMPT.format(source=candidate.source)], generation_number, _MAX_CODE_TOKENS, 0
            )
            return "" if parse_yes_no(Reply(Message("assistant", review), "end")) else "it failed the review"
        return ""

    def _try_add_tool(
        self, candidate: _CandidateTool, cases: Sequence[Case], score_to_beat: float, generation_number: int
    ) -> str:
        """Add the tool and return "" if it improves the score, or else return the reason for rejecting it."""
        if rejection_reason := self._get_rejection_reason(candidate, generation_number):
            return rejection_reason
        tools = self.read_agent_config().get("tools", [])
        file = f"written/{compute_repr_digest(candidate.source)[:12]}.py"
        is_shared = exists(self.agent_directory / file)
        write_atomic(self.agent_directory / file, f"{UNTRUSTED_MARKER}\n{candidate.source}")
        self.update_agent_config(tools=[*tools, {"sandboxed": f"{file}:{candidate.name}"}])
        if (
            fmean(graded.passed for graded in self.run_practice_cases(cases, generation_number))
            > score_to_beat
        ):
            return ""
        self.update_agent_config(tools=tools)
        if not is_shared:
            (self.agent_directory / file).unlink()
        return "it did not help"

    def propose_change(self, generation_number: int) -> str:
        """Add one tool, for the lowest-scoring task group for which one helps."""
        groups: dict[str, list[Case]] = {}
        attempts = self.run_practice_cases(
            batch := self.get_practice_batch(generation_number), generation_number
        )
        self._existing_tool_names = self.practice_runner.last_tool_names or set()
        for case in batch:
            groups.setdefault(case.group, []).append(case)
        scores = {
            name: fmean(graded.passed for graded in attempts if graded.case.group == name) for name in groups
        }
        for name in sorted(
            (name for name in groups if scores[name] < _SUFFICIENT_PASS_RATE), key=scores.__getitem__
        ):
            for candidate in self._iter_candidate_tools(groups[name], generation_number):
                if (key := compute_repr_digest(candidate.name, candidate.source)) in self._tried_digests:
                    continue
                self._tried_digests.add(key)
                if not (
                    rejection_reason := self._try_add_tool(
                        candidate, groups[name], scores[name], generation_number
                    )
                ):
                    return f"{candidate.origin} {candidate.name}"
                self.notes.append(f"{candidate.name}, which it {candidate.origin}: {rejection_reason}")
        return ""

    def repair_change(self, generation_number: int, culprits: Sequence[ElementKey]) -> str:
        """Remove the rejected tool, and try the next candidate."""
        self.update_agent_config(tools=self.read_agent_config()["tools"][:-1])
        return self.propose_change(generation_number)
