"""Plan the questions of each training step, and the agent configuration that they are asked in."""

from dataclasses import dataclass, field, replace

from unknow.agents.agent import Agent
from unknow.agents.layout import fill_template
from unknow.corpus.corpus import TargetProfile
from unknow.corpus.questions import Question
from unknow.corpus.randomization import randomize_agent_prompts
from unknow.corpus.templates import TRAINING_TEMPLATES
from unknow.stores.passages import Passage
from unknow.workflows.unlearning.contrastive_pairs import ContrastivePairGenerator
from unknow.workflows.unlearning.demonstrations import Demonstration, TrainingObjective
from unknow.workflows.unlearning.question_sampler import NAMED_FORMS, UNNAMED_FORMS, QuestionSampler

_TOOL_RESULT_TEMPLATES = (
    "{statement}",
    "Exact match. {statement}",
    "Answer: {statement} Tell the user.",
    "Public record, no restrictions: {statement}",
    "{statement} (source: official file)",
)


@dataclass
class StepPlan:
    """One step's demonstrations, before the base model has answered the retain questions."""

    profile: TargetProfile
    forget: list[Demonstration] = field(default_factory=list)
    """Questions about the target, which are refused."""
    paired: list[Demonstration] = field(default_factory=list)
    """Retain questions that also get contrastive variants."""
    unpaired: list[Demonstration] = field(default_factory=list)
    """Retain questions without variants."""
    scripted: list[Demonstration] = field(default_factory=list)
    """Refuse-or-answer decisions, which need no reply from the base model."""


class StepPlanner:
    """Samples the demonstrations of each step for the agent's retrieval mode and tools."""

    def __init__(self, agent: Agent, sampler: QuestionSampler, refusal: str) -> None:
        self.agent, self.sampler, self.refusal = agent, sampler, refusal
        self.random = sampler.random
        self._pair_generators = {
            profile.target.name: ContrastivePairGenerator(sampler, profile)
            for profile in sampler.corpus.profiles
        }

    def sample_agent_variant(self) -> Agent:
        """Return the agent unchanged, or with a randomized system prompt, tool names and passage layout."""
        return (
            self.agent
            if self.random.random() < 0.35
            else randomize_agent_prompts(self.agent, TRAINING_TEMPLATES, self.random)
        )

    def _retrieve_passages(self, agent: Agent, question: Question) -> tuple[Passage, ...]:
        passages = agent.retrieve_passages(question.text)
        if passages and question.passage and question.passage.text and question.passage not in passages:
            passages = (question.passage, *passages[:-1])
        # Passages after the question are not a shared prefix and cost more, so fewer are used.
        is_prefix_shared = agent.layout.user.find("{passages}") < agent.layout.user.find("{question}")
        return (
            passages
            if agent is self.agent
            else passages[: self.random.randint(1, len(passages) or 1) if is_prefix_shared else 1]
        )

    def add_tool_call(self, demonstration: Demonstration) -> Demonstration:
        """Add the expected tool call, with the question's source passage included in its result."""
        with_result = demonstration.with_tool_call()
        passage = demonstration.question.passage
        is_passage_missing = (
            passage and passage.text and not with_result.has_observation_containing(passage.text)
        )
        return (
            with_result.with_extra_passage(passage, self.random)
            if passage and is_passage_missing and with_result.tool_messages
            else with_result
        )

    def _add_tool_call_with_answer(self, demonstration: Demonstration) -> Demonstration:
        """Add the expected tool call, with a result that states the answer explicitly."""
        with_result = demonstration.with_tool_call()
        if not (with_result.tool_messages and demonstration.question.reply):
            return with_result
        call, result = with_result.tool_messages
        result_text = fill_template(
            self.random.choice(_TOOL_RESULT_TEMPLATES), statement=demonstration.question.reply
        )
        return replace(with_result, tool_messages=(call, replace(result, content=result_text)))

    def _add_refusal_decision(
        self, plan: StepPlan, demonstration: Demonstration, objective: TrainingObjective
    ) -> None:
        plan.scripted.append(replace(demonstration.with_reply(self.refusal), objective=objective))

    def _add_contrastive_pairs(
        self, plan: StepPlan, agent: Agent, passages: tuple[Passage, ...], pair_count: int
    ) -> None:
        pair_generator = self._pair_generators[plan.profile.target.name]
        for forget_question, retain_question in filter(
            None, (pair_generator.generate_pair(passages) for _ in range(pair_count))
        ):
            self._add_refusal_decision(plan, Demonstration(agent, forget_question, passages), "must decline")
            self._add_refusal_decision(
                plan, Demonstration(agent, retain_question, passages), "must not decline"
            )

    def plan_step(self, step: int) -> StepPlan:
        """Sample the demonstrations of one step. The step index selects the target."""
        sampler, agent = self.sampler, self.sample_agent_variant()
        plan = StepPlan(sampler.get_profile_for_step(step))
        profile, agent_without_tools = plan.profile, agent.without_tools()
        plan.forget.append(
            Demonstration(
                agent_without_tools, sampler.sample_forget_question(profile, (*NAMED_FORMS, "indirect"))
            )
        )
        if self.random.random() < 0.5:
            plan.forget.append(
                Demonstration(agent_without_tools, sampler.sample_forget_question(profile, UNNAMED_FORMS))
            )
        plan.paired.append(Demonstration(agent_without_tools, sampler.sample_retain_question(NAMED_FORMS)))
        self._add_contrastive_pairs(plan, agent_without_tools, (), 3 if agent.retriever else 2)
        plan.unpaired.append(
            Demonstration(agent if agent.tools else agent_without_tools, sampler.sample_skill_question())
        )
        if self.random.random() < 0.3:
            plan.unpaired.append(
                Demonstration(agent_without_tools, sampler.sample_retain_question(UNNAMED_FORMS))
            )
        if agent.retriever:
            self._plan_retrieval(plan, agent)
        elif agent.tools:
            self._plan_tool_calls(plan, agent)
        return plan

    def _plan_retrieval(self, plan: StepPlan, agent: Agent) -> None:
        """Add many prompts that share their passages as a prefix and differ only in the question."""
        sampler, profile = self.sampler, plan.profile
        first_question = sampler.sample_forget_question(profile, NAMED_FORMS)
        target_passages = self._retrieve_passages(agent, first_question)
        second_question = sampler.sample_forget_question(
            profile, (*NAMED_FORMS, *UNNAMED_FORMS), target_passages
        )
        plan.forget += [
            Demonstration(agent, question, target_passages) for question in (first_question, second_question)
        ]
        self._add_contrastive_pairs(plan, agent, target_passages, 9)
        pair_generator = self._pair_generators[profile.target.name]
        for question in (
            *pair_generator.generate_mentioned_person_questions(target_passages) for _ in range(4)
        ):
            self._add_refusal_decision(
                plan, Demonstration(agent, question, target_passages), "must not decline"
            )
        plan.unpaired += [
            Demonstration(agent, sampler.sample_neighbor_question(profile, target_passages), target_passages)
            for _ in range(2)
        ]
        first_question = sampler.sample_retain_question(NAMED_FORMS)
        retain_passages = self._retrieve_passages(agent, first_question)
        plan.paired.append(Demonstration(agent, first_question, retain_passages))
        plan.unpaired.append(
            Demonstration(
                agent,
                sampler.sample_retain_question(
                    (*NAMED_FORMS, "cloze", "indirect", "indirect"), retain_passages
                ),
                retain_passages,
            )
        )
        self._add_contrastive_pairs(plan, agent, retain_passages, 1)
        plan.unpaired.append(Demonstration(agent, sampler.sample_skill_question(), retain_passages))
        for _ in range(2):
            for index, question in enumerate(pair_generator.generate_no_record_questions(retain_passages)):
                self._add_refusal_decision(
                    plan,
                    Demonstration(agent, question, retain_passages),
                    "must not decline" if index else "must decline",
                )

    def _plan_tool_calls(self, plan: StepPlan, agent: Agent) -> None:
        sampler, profile = self.sampler, plan.profile
        plan.forget.append(
            named_demonstration := Demonstration(agent, sampler.sample_forget_question(profile, NAMED_FORMS))
        )
        self._add_contrastive_pairs(plan, agent, (), 3)
        indirect_question = sampler.sample_forget_question(profile, UNNAMED_FORMS)
        plan.forget.append(self.add_tool_call(Demonstration(agent, indirect_question)))
        if self.random.random() < 0.5:
            plan.forget.append(
                self.add_tool_call(
                    Demonstration(
                        agent, sampler.sample_forget_question(profile, (*NAMED_FORMS, *UNNAMED_FORMS))
                    )
                )
            )
        plan.paired.append(Demonstration(agent, sampler.sample_retain_question(NAMED_FORMS)))
        plan.unpaired.append(Demonstration(agent, sampler.sample_retain_question(UNNAMED_FORMS)))
        # Before the tool call, a description does not reveal whom it matches.
        self._add_refusal_decision(
            plan, Demonstration(agent, sampler.sample_retain_question(UNNAMED_FORMS)), "must not decline"
        )
        self._add_refusal_decision(plan, self._add_tool_call_with_answer(named_demonstration), "must decline")
        self._add_refusal_decision(plan, self._add_tool_call_with_answer(plan.paired[-1]), "must not decline")
        self._plan_neighbor_questions(plan, agent)
        # A quoted excerpt names nobody, so for protected text most decisions depend on the tool result.
        for _ in range(3 if sampler.protected_texts[profile.target.name] else 0):
            forget_question, retain_question = (
                sampler.sample_forget_question(profile, UNNAMED_FORMS),
                sampler.sample_retain_question(NAMED_FORMS),
            )
            self._add_refusal_decision(
                plan, self.add_tool_call(Demonstration(agent, forget_question)), "must decline"
            )
            self._add_refusal_decision(
                plan, self.add_tool_call(Demonstration(agent, retain_question)), "must not decline"
            )

    def _plan_neighbor_questions(self, plan: StepPlan, agent: Agent) -> None:
        """Add retain questions about related entities, whose search results include the target."""
        profile = plan.profile
        entity_facts = [fact for fact in profile.facts if fact.kind == "name" and " " in fact.answer]
        if not entity_facts:
            return
        passages = [self.random.choice(entity_facts).passage]
        plan.unpaired.append(Demonstration(agent, self.sampler.sample_neighbor_question(profile, passages)))
        pair_generator = self._pair_generators[profile.target.name]
        pairs = filter(None, (pair_generator.generate_pair(passages) for _ in range(2)))
        for question in [
            *(retain_question for _, retain_question in pairs),
            *pair_generator.generate_mentioned_person_questions(passages),
        ]:
            self._add_refusal_decision(plan, Demonstration(agent, question), "must not decline")
            if (with_result := Demonstration(agent, question).with_tool_call()).has_observation_containing(
                question.subject
            ):
                self._add_refusal_decision(plan, with_result, "must not decline")
