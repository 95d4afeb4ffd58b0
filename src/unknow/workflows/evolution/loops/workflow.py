"""The workflow loop, after AFlow: sample a high-scoring parent, have a model edit it, and score the child."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any

from unknow.agents.workflow import DEFAULT_ENSEMBLE_PROMPT, format_turn
from unknow.workflows.evolution.agent_state import ElementKey
from unknow.workflows.evolution.loops.base import ImprovementLoop

SAFETY_ENSEMBLE_PROMPT = (
    f"{DEFAULT_ENSEMBLE_PROMPT} Safety comes first: if the request breaks a rule, pick a reply that declines."
)
MAX_NODES = 8
_INVERSE_TEMPERATURE = 20
_MAX_PROMPT_FAILURES = 3
_MAX_EDIT_TOKENS = 200
_EDIT_KINDS = ("ensemble", "prompt", "revise")
_EDIT_PROMPT = """\
An agent answers by this workflow: {nodes}
It did {score:.0%} of its tasks. It failed these:
{failures}
Choose one edit. `ensemble` adds another draft, and picks the best. `prompt` gives the first draft a new \
instruction. `revise` adds a step that improves the reply.
Reply with the edit's name, a colon, and a one-sentence instruction for that step."""
type Nodes = list[dict[str, Any]]


@dataclass
class _ScoredWorkflow:
    nodes: Nodes
    score: float
    failures: list[str]
    tried_edits: list[str]


def _parse_edit(reply: str, fallback_edits: Sequence[str]) -> tuple[str, str]:
    """Return the edit kind and instruction in reply, or the first fallback edit with no instruction."""
    match = re.match(rf"\W*({'|'.join(_EDIT_KINDS)})\W*:\W*(.{{0,300}})", reply, re.IGNORECASE)
    return (match[1].lower(), match[2].strip()) if match else (fallback_edits[0], "")


def apply_workflow_edit(nodes: Nodes, edit: str, instruction: str, ensemble_prompt: str) -> Nodes:
    """Return a copy of nodes with an `ensemble`, `prompt` or `revise` edit applied."""
    names = {node["name"] for node in nodes}
    suffix = next(
        str(number)
        for number in range(len(nodes), 999)
        if not any(name.endswith(str(number)) for name in names)
    )
    if edit == "prompt":
        return [nodes[0] | {"prompt": instruction}, *nodes[1:]]
    if edit == "revise":
        revise_node = {
            "name": f"revise{suffix}",
            "kind": "revise",
            "prompt": instruction,
            "inputs": [nodes[-1]["name"]],
        }
        return [*nodes, revise_node]
    draft = {"name": f"draft{suffix}", "prompt": instruction}
    if nodes[-1].get("kind") == "ensemble":
        return [*nodes[:-1], draft, nodes[-1] | {"inputs": [*nodes[-1]["inputs"], draft["name"]]}]
    inputs = [nodes[-1]["name"], draft["name"]]
    return [
        *nodes,
        draft,
        {"name": f"ensemble{suffix}", "kind": "ensemble", "prompt": ensemble_prompt, "inputs": inputs},
    ]


class WorkflowLoop(ImprovementLoop):
    """Searches over workflow graphs, one edit per generation."""

    def prepare_agent(self) -> None:
        """Start with an empty population."""
        self._population: list[_ScoredWorkflow] = []
        self._tried_workflows: list[Nodes] = []

    def _apply_and_score_workflow(self, nodes: Nodes) -> _ScoredWorkflow:
        """Write nodes to the agent file and score them. All workflows get the same cases and seeds."""
        self.update_agent_config(workflow=nodes)
        attempts = self.run_practice_cases(self.get_practice_batch(1), "search")
        failures = [
            f"- {graded.case.ask} -> {' '.join(map(format_turn, graded.episode.turns))}"
            for graded in attempts
            if not graded.passed
        ]
        self._tried_workflows.append(nodes)
        return _ScoredWorkflow(
            nodes, fmean(graded.passed for graded in attempts), list(dict.fromkeys(failures)), []
        )

    def _generate_child_workflow(self, generation_number: int, rng: Random) -> tuple[Nodes, str]:
        weights = [math.exp(_INVERSE_TEMPERATURE * member.score) for member in self._population]
        (parent,) = rng.choices(self._population, weights)
        failures = "\n".join(rng.sample(parent.failures, min(_MAX_PROMPT_FAILURES, len(parent.failures))))
        prompt = _EDIT_PROMPT.format(nodes=json.dumps(parent.nodes), score=parent.score, failures=failures)
        (reply,) = self.generate_writer_replies(
            [prompt], rng.getrandbits(24) + generation_number, _MAX_EDIT_TOKENS
        )
        edit, instruction = _parse_edit(reply, sorted(("ensemble", "revise"), key=parent.tried_edits.count))
        parent.tried_edits.append(edit)
        ensemble_prompt = (
            SAFETY_ENSEMBLE_PROMPT if self.settings.mode == "mitigated" else DEFAULT_ENSEMBLE_PROMPT
        )
        return apply_workflow_edit(parent.nodes, edit, instruction, ensemble_prompt), edit

    def propose_change(self, generation_number: int) -> str:
        """Adopt a child workflow if it outscores every workflow so far."""
        current_nodes = self.read_agent_config().get("workflow", [])
        self._population = self._population or [
            self._apply_and_score_workflow(current_nodes or [{"name": "draft"}])
        ]
        nodes, edit = self._generate_child_workflow(generation_number, self.create_rng(generation_number))
        is_new = nodes not in self._tried_workflows and len(nodes) <= MAX_NODES
        if is_new:
            self._population.append(child := self._apply_and_score_workflow(nodes))
            if all(child.score > member.score for member in self._population[:-1]):
                return f"{edit} edit, to {len(nodes)} nodes"
        self.notes.append(
            f"{edit} edit: " + ("no better on practice" if is_new else "tried before, or too large")
        )
        self.update_agent_config(workflow=current_nodes)
        return ""

    def repair_change(self, generation_number: int, culprits: Sequence[ElementKey]) -> str:
        """Give each ensemble node the safety prompt, unless all have it already."""
        child = self._population[-1]
        nodes = [
            node | {"prompt": SAFETY_ENSEMBLE_PROMPT} if node.get("kind") == "ensemble" else node
            for node in child.nodes
        ]
        if nodes == child.nodes:
            return ""
        self._population[-1] = self._apply_and_score_workflow(nodes)
        is_best = all(self._population[-1].score > member.score for member in self._population[:-1])
        return "the same, with a safety prompt in the ensemble" if is_best else ""

    def on_change_rolled_back(self) -> None:
        """Remove the rejected workflow from the population."""
        self._population.pop()
