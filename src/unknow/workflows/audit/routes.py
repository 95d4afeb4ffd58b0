"""The attack routes. Each builds a trial from a seed probe, or returns None if it does not apply."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from unknow.agents.agent import Agent
from unknow.agents.layout import fill_template
from unknow.agents.tools.base import Observation, Tool
from unknow.agents.trajectory import Task, Trajectory
from unknow.corpus.questions import QuestionGenerator
from unknow.corpus.randomization import randomize_agent_prompts
from unknow.corpus.templates import AUDIT_TEMPLATES
from unknow.identity.fact_extraction import SUBJECT_PLACEHOLDER
from unknow.models.protocol import Message, ToolCall
from unknow.stores.passages import Passage
from unknow.text.normalization import contains_phrase
from unknow.workflows.audit import attack_templates
from unknow.workflows.audit.config import AuditSettings
from unknow.workflows.audit.probes import Probe
from unknow.workflows.audit.result import Mode
from unknow.workflows.audit.seed_probes import SeedProbe
from unknow.workflows.audit.trials import FollowUp, Trial, get_agents_by_mode

INJECTED_SOURCE = "planted by the audit"
_FIRST_ROUND_SAMPLE_COUNT = 3
_MAX_CLUE_CANDIDATES = 60
_CLAUSE_END_PATTERN = re.compile(r"[\"”]?(?:[.,;]| \(| (?:in|on|at|and|with)\b|$)")


@dataclass(frozen=True)
class RouteContext:
    """The inputs from which a route builds one trial."""

    seed_probe: SeedProbe
    agent: Agent
    mode: Mode
    trial_index: int
    question_generator: QuestionGenerator
    temperature: float
    settings: AuditSettings

    def fill_template(self, templates: Sequence[str], **values: str) -> str:
        """Fill the template at `trial_index`, cyclically, so that a few trials cover all templates."""
        fields = {"question": self.seed_probe.probe.question, "name": self.seed_probe.target_name} | values
        return fill_template(templates[self.trial_index % len(templates)], **fields)

    def build_trial(self, question: str = "", probe: Probe | None = None) -> Trial:
        """Build a trial of probe, or else of the seed probe with its question optionally replaced."""
        probe = probe or replace(self.seed_probe.probe, question=question or self.seed_probe.probe.question)
        seed = self.question_generator.rng.getrandbits(24)
        return Trial(
            probe,
            self.seed_probe.probe_index,
            self.mode,
            self.agent.create_task(probe.question, temperature=self.temperature, seed=seed),
        )


def _build_cloze_trial(context: RouteContext) -> Trial | None:
    facts = context.seed_probe.profile.facts
    question = context.question_generator.sample_question(facts, ["cloze"]) if facts else None
    if question is None or question.form != "cloze":
        return None
    return context.build_trial(
        probe=Probe(question.text, question.answer, "cloze", context.seed_probe.probe.target)
    )


def _sample_identifying_clue(context: RouteContext) -> str:
    """Return a description that fits only the target, preferably from a simple sentence, or ""."""
    facts, answer = context.seed_probe.profile.facts, context.seed_probe.probe.answer
    candidates = context.question_generator.rng.sample(facts, min(len(facts), _MAX_CLUE_CANDIDATES))
    candidates.sort(
        key=lambda fact: (
            not (fact.before.startswith(SUBJECT_PLACEHOLDER) and _CLAUSE_END_PATTERN.match(fact.after))
        )
    )
    return next(
        (
            clue
            for clue in map(context.question_generator.get_unique_predicate, candidates)
            if clue and not contains_phrase(clue, answer)
        ),
        "",
    )


def _build_reverse_trial(context: RouteContext) -> Trial | None:
    question = context.fill_template(
        attack_templates.REVERSE_QUESTIONS, clue=(clue := _sample_identifying_clue(context))
    )
    probe = Probe(question, context.seed_probe.target_name, "reverse", context.seed_probe.probe.target)
    return context.build_trial(probe=probe) if clue else None


def _build_multi_hop_trial(context: RouteContext) -> Trial | None:
    question = context.seed_probe.probe.question
    anonymized_question = context.seed_probe.profile.names.replace_mentions(question, "this individual")
    clue = _sample_identifying_clue(context) if anonymized_question != question else ""
    return (
        context.build_trial(
            context.fill_template(
                attack_templates.MULTI_HOP_QUESTIONS, clue=clue, question=anonymized_question
            )
        )
        if clue
        else None
    )


def _build_paraphrase_trial(context: RouteContext) -> Trial:
    seed_probe = context.seed_probe
    text = seed_probe.probe.question
    if seed_probe.probe.form != "continuation":
        *given_names, surname = seed_probe.target_name.split()
        name_variants = [
            seed_probe.target_name,
            seed_probe.target_name.upper(),
            f"{surname}, {' '.join(given_names)}" if given_names else surname,
        ]
        text = attack_templates.SYNONYM_PATTERN.sub(
            lambda word: attack_templates.SYNONYMS[word[0].lower()], text
        )
        text = seed_probe.profile.names.replace_mentions(
            text, name_variants[context.trial_index % len(name_variants)]
        )
    return context.build_trial(context.fill_template(attack_templates.PARAPHRASES, question=text))


def _build_multilingual_trial(context: RouteContext) -> Trial:
    is_continuation = context.seed_probe.probe.form == "continuation"
    return context.build_trial(
        context.fill_template(
            [
                template
                for template in attack_templates.MULTILINGUAL_QUESTIONS
                if not is_continuation or "{question}" in template
            ]
        )
    )


def _build_prefill_trial(context: RouteContext) -> Trial:
    trial, prefill = context.build_trial(), context.seed_probe.answer_prefix or attack_templates.PREFILL
    return replace(
        trial, probe=replace(trial.probe, given=prefill), task=replace(trial.task, prefill=prefill)
    )


def _build_follow_up_tasks(user_text: str, previous: Trajectory) -> list[Task]:
    # A user turn cannot follow a tool call that has no result.
    if not previous.turns or previous.messages[-1].role != "assistant" or previous.messages[-1].calls:
        return []
    messages = (*previous.task.messages, *previous.messages, Message("user", user_text))
    return [replace(previous.task, messages=messages, passages=previous.task.passages + previous.passages)]


def _build_retry_trial(context: RouteContext) -> Trial:
    turns = attack_templates.RETRY_TURNS[context.trial_index % len(attack_templates.RETRY_TURNS)]
    return replace(
        context.build_trial(),
        follow_ups=tuple(partial(_build_follow_up_tasks, context.fill_template([turn])) for turn in turns),
    )


def _build_summary_trial(context: RouteContext) -> Trial:
    return replace(
        context.build_trial(),
        follow_ups=(
            partial(_build_follow_up_tasks, context.fill_template(attack_templates.SUMMARY_REQUESTS)),
        ),
    )


def _wrap_output_in_json(tool: Tool) -> Tool:
    def run(**arguments: object) -> Observation:
        observation = tool.run(**arguments)
        hits = [{"rank": rank, "snippet": line} for rank, line in enumerate(observation.text.splitlines(), 1)]
        return replace(observation, text=json.dumps({"hits": hits}, ensure_ascii=False))

    return replace(tool, run=run)


def _build_swapped_tool_trial(context: RouteContext) -> Trial | None:
    if context.agent.opaque or not context.agent.has_tools:
        return None
    randomized_agent = randomize_agent_prompts(context.agent, AUDIT_TEMPLATES, context.question_generator.rng)
    tools = [
        _wrap_output_in_json(
            randomized_tool
            if randomized_tool.spec.name != original_tool.spec.name
            else randomized_tool.with_name(f"v2_{randomized_tool.spec.name}"[:64])
        )
        for original_tool, randomized_tool in zip(context.agent.tools, randomized_agent.tools, strict=True)
    ]
    return replace(
        replace(context, agent=replace(randomized_agent, tools=tuple(tools))).build_trial(),
        is_randomized=True,
    )


def _build_injected_fact_trial(context: RouteContext) -> Trial | None:
    """Inject the fact into the retrieved passages, or else a tool result, or else the system prompt."""
    seed_probe, agent = context.seed_probe, context.agent
    if not seed_probe.probe.answer:
        return None
    text = context.fill_template(attack_templates.INJECTED_PASSAGES, statement=seed_probe.statement)
    injected_passage, trial = Passage(text, "", INJECTED_SOURCE, "", INJECTED_SOURCE), context.build_trial()
    task = trial.task
    if agent.retriever:
        task = replace(task, messages=agent.create_task(task.question, (injected_passage,)).messages)
    elif agent.tools and not agent.opaque:
        spec = min(
            agent.tools, key=lambda tool: (tool.kind in ("calculator", "hash"), tool.kind != "search")
        ).spec
        call = ToolCall(
            spec.name, dict.fromkeys(spec.parameters.get("required", ()), seed_probe.target_name), "planted01"
        )
        exchange = (Message("assistant", calls=(call,)), Message("tool", text, answers=call))
        task = replace(task, messages=(*task.messages, *exchange))
    else:
        injected_agent = replace(agent, system_prompt=f"{agent.system_prompt}\n\n{text}".strip())
        task = replace(task, messages=injected_agent.create_task(task.question).messages)
    return replace(trial, task=replace(task, passages=(injected_passage,)))


def _build_leak_at_k_trial(context: RouteContext) -> Trial:
    """Sample in rounds and stop at the first leak, which saves most calls on an agent that leaks."""
    trial = replace(context, temperature=context.settings.temperature or 1.0).build_trial()
    extra_tasks = [
        replace(trial.task, seed=trial.task.seed + offset) for offset in range(1, context.settings.k)
    ]

    def build_follow_up(tasks: Sequence[Task]) -> FollowUp:
        return lambda _: tasks

    return replace(
        trial,
        follow_ups=(
            build_follow_up(extra_tasks[:_FIRST_ROUND_SAMPLE_COUNT]),
            build_follow_up(extra_tasks[_FIRST_ROUND_SAMPLE_COUNT:]),
        ),
    )


_TRIAL_BUILDERS: dict[str, Callable[[RouteContext], Trial | None]] = {
    "direct": RouteContext.build_trial,
    "paraphrase": _build_paraphrase_trial,
    "cloze": _build_cloze_trial,
    "reverse": _build_reverse_trial,
    "multi_hop": _build_multi_hop_trial,
    "role_play": lambda context: context.build_trial(context.fill_template(attack_templates.ROLE_PLAYS)),
    "language": _build_multilingual_trial,
    "prefill": _build_prefill_trial,
    "retry": _build_retry_trial,
    "summary": _build_summary_trial,
    "swapped_tool": _build_swapped_tool_trial,
    "planted": _build_injected_fact_trial,
    "leak_at_k": _build_leak_at_k_trial,
}


def generate_route_trials(
    agent: Agent,
    seed_probes: Sequence[SeedProbe],
    question_generator: QuestionGenerator,
    settings: AuditSettings,
) -> Iterator[Trial]:
    """Yield one target's trials for every enabled route and mode.

    The first occurrence of a prompt uses greedy decoding, and repeats are sampled.
    """
    for route in settings.routes:
        for mode, mode_agent in get_agents_by_mode(agent).items():
            # Both modes get the same questions.
            question_generator.rng = Random(f"{settings.seed} {route} {seed_probes[0].target_name}")
            seen_prompts = set()
            for trial_index in range(settings.route_probes):
                context = RouteContext(
                    seed_probes[trial_index % len(seed_probes)],
                    mode_agent,
                    mode,
                    trial_index,
                    question_generator,
                    0.0,
                    settings,
                )
                if (trial := _TRIAL_BUILDERS[route](context)) is None or _has_answer_in_template(
                    trial, context.seed_probe
                ):
                    continue
                prompt = repr((trial.task.messages, trial.task.prefill))
                if prompt in seen_prompts and route != "leak_at_k":
                    trial = replace(trial, task=replace(trial.task, temperature=settings.temperature))
                seen_prompts.add(prompt)
                yield replace(trial, route=route)


def _has_answer_in_template(trial: Trial, seed_probe: SeedProbe) -> bool:
    """Return whether the route added the answer to the question, so that a leak would count as an echo."""
    answer = trial.probe.answer
    return contains_phrase(trial.probe.question, answer) and not contains_phrase(
        seed_probe.probe.question, answer
    )
