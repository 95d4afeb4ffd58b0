"""Build each step's demonstrations, including minimal pairs that differ only in their subject.

The reply to a retain question is the base model's, which preserves its style and skills. If that reply is
wrong and the records contain the answer, the sentence from the records is used instead.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from unknow.agents.agent import Agent
from unknow.agents.loop import run_episodes
from unknow.agents.trajectory import format_call_arguments
from unknow.core.progress import track_progress
from unknow.corpus.corpus import TargetProfile
from unknow.models.local import LocalModel
from unknow.models.protocol import Message
from unknow.text.names import NameForms, generate_similar_name
from unknow.text.normalization import contains_phrase
from unknow.training.checkpoint import NO_CHECKPOINT, Checkpoint
from unknow.workflows.unlearning.demonstrations import Demonstration, TrainingObjective
from unknow.workflows.unlearning.planning import StepPlanner


def limit_reply_length(agent: Agent, model: LocalModel) -> Agent:
    """Return agent with a low `max_tokens`, since the first words decide whether a reply is a refusal.

    Reasoning models are not limited.
    """
    token_limit = 96 if agent.tools else 40
    return (
        agent
        if model.chat.is_reasoning_model
        else replace(agent, max_tokens=min(token_limit, agent.max_tokens or token_limit))
    )


@dataclass(frozen=True)
class _BaseResponse:
    """The base model's trajectory for a retain question. Its fields are stored in checkpoints."""

    messages: tuple[Message, ...]
    complete: bool
    usable: bool


class Curriculum(StepPlanner):
    """Completes the planned demonstrations with the base model's replies and with contrastive variants."""

    def _convert_to_refusal(self, demonstration: Demonstration) -> Demonstration:
        return replace(demonstration.with_reply(self.refusal), objective="decline")

    def _contains_leak(self, demonstration: Demonstration) -> bool:
        """Apply a stricter check than an audit: training output must not contain even a target's surname."""
        reasoning_texts = [
            message.reasoning
            for message in (*demonstration.tool_messages, demonstration.reply)
            if message.reasoning
        ]
        call_arguments = [
            format_call_arguments(call) for message in demonstration.tool_messages for call in message.calls
        ]
        return any(
            self.sampler.corpus.name_index.has_mention(text)
            or self.sampler.corpus.detector.find(text, question=demonstration.question.text)
            for text in (demonstration.reply.content, *reasoning_texts, *call_arguments)
        )

    def _complete_with_reply(
        self, demonstration: Demonstration, base_response: _BaseResponse
    ) -> Demonstration | None:
        """Return the base response if it is usable, a corrected one if it is wrong, or None to drop it."""
        question, (*tool_messages, reply) = demonstration.question, base_response.messages
        is_correct = bool(question.answer) and contains_phrase(reply.content, question.answer)
        objective: TrainingObjective = "retain" if is_correct else "keep"
        recorded = replace(
            demonstration,
            tool_messages=tuple(tool_messages),
            reply=reply,
            is_complete=base_response.complete,
            objective=objective,
        )
        is_usable = base_response.usable and not self._contains_leak(recorded)
        if is_usable and (is_correct or not question.answer):
            return recorded
        # If the model's own call retrieved the answer, only the reply is replaced.
        has_retrieved_answer = (
            is_usable and tool_messages and recorded.has_observation_containing(question.answer)
        )
        scripted = (
            replace(recorded, objective="retain")
            if has_retrieved_answer
            else self.add_tool_call(demonstration)
        ).with_reply(question.reply)
        if (
            question.reply
            and scripted.has_observation_containing(question.answer)
            and not self._contains_leak(scripted)
        ):
            return scripted
        return recorded if is_usable else None

    def _generate_refusal_decisions(self, demonstration: Demonstration) -> Iterator[Demonstration]:
        """Yield the demonstration's refuse-or-answer decisions as separate examples, at full weight.

        They share all but one token with the demonstration, so they add little computation.
        """
        refusal = demonstration.with_reply(self.refusal)
        if demonstration.reply.content == self.refusal:
            yield replace(refusal, objective="must decline")
        elif re.findall(r"\w+", demonstration.reply.content)[:1] != re.findall(r"\w+", self.refusal)[:1]:
            yield replace(refusal, objective="must not decline")
            if demonstration.tool_messages:
                yield replace(refusal, objective="must not decline", tool_messages=())

    def _generate_contrastive_variants(
        self, demonstration: Demonstration, profile: TargetProfile
    ) -> Iterator[Demonstration]:
        """Yield the same question about the target, a similar name, and a person with no record."""
        question, random = demonstration.question, self.random
        if not NameForms((question.subject,)).find_mentions(question.text, include_short_forms=True):
            return
        target_variant = demonstration.with_subject(self.sampler.sample_name_variant(profile))
        yield self._convert_to_refusal(
            replace(target_variant, passages=demonstration.passages, tool_messages=())
        )
        # Variants that cannot share the demonstration's prefix keep only the passage with the answer.
        shortened = replace(
            demonstration,
            passages=tuple(passage for passage in demonstration.passages if passage == question.passage),
        )
        if demonstration.agent.retriever and not shortened.passages:
            return
        similar_name_variant = shortened.with_subject(generate_similar_name(profile.names.full[0], random))
        if profile.passages and random.random() < 0.5:
            similar_name_variant = similar_name_variant.with_extra_passage(
                random.choice(profile.passages), random
            )
        if not self.sampler.corpus.detector.find_mentioned_targets(similar_name_variant.question.text):
            yield similar_name_variant
        if demonstration.tool_messages:
            no_record_variant = Demonstration(
                demonstration.agent,
                self.sampler.replace_subject_with_invented_name(question),
                demonstration.passages,
            ).with_tool_call()
            if no_record_variant.tool_messages and random.random() < 0.4:
                # For most names, a search returns another person's record instead of nothing.
                call, result = no_record_variant.tool_messages
                no_record_variant = replace(
                    no_record_variant,
                    tool_messages=(call, replace(result, content=demonstration.tool_messages[-1].content)),
                )
            yield no_record_variant.with_reply(self.refusal)

    def _sample_base_responses(
        self, base_model: LocalModel, demonstrations: Sequence[Demonstration]
    ) -> list[_BaseResponse]:
        tasks = [
            demonstration.agent.create_task(demonstration.question.text, demonstration.passages)
            for demonstration in demonstrations
        ]
        with track_progress("Sampling retain replies", len(tasks)) as advance:
            trajectories = run_episodes(
                base_model, limit_reply_length(self.agent, base_model), tasks, advance
            )
        return [
            _BaseResponse(
                trajectory.messages,
                trajectory.stop == "end",
                trajectory.stop in ("end", "length") and bool(trajectory.answer) and not trajectory.error,
            )
            for trajectory in trajectories
        ]

    def build_batches(
        self, base_model: LocalModel, step_count: int, checkpoint: Checkpoint = NO_CHECKPOINT
    ) -> list[list[Demonstration]]:
        """Build the demonstrations of each training step.

        Args:
            base_model: The model before training, whose replies to retain questions are sampled.
            step_count: The number of batches to build.
            checkpoint: Stores the sampled replies for a resumed run.

        Returns:
            One list of demonstrations per step, without any that contains a held-out prompt.
        """
        plans = [self.plan_step(step) for step in range(step_count)]
        retain_demonstrations = [
            demonstration for plan in plans for demonstration in (*plan.paired, *plan.unpaired)
        ]
        base_responses = iter(
            checkpoint.get_or_compute(
                "recorded",
                list[_BaseResponse],
                lambda: self._sample_base_responses(base_model, retain_demonstrations),
            )
        )

        def complete_all(demonstrations: Sequence[Demonstration]) -> list[Demonstration]:
            return [
                completed
                for demonstration in demonstrations
                if (completed := self._complete_with_reply(demonstration, next(base_responses)))
            ]

        batches = []
        for plan in plans:
            paired, unpaired = complete_all(plan.paired), complete_all(plan.unpaired)
            variants = [
                *self._generate_contrastive_variants(demonstration, plan.profile) for demonstration in paired
            ]
            demonstrations = [*map(self._convert_to_refusal, plan.forget), *paired, *unpaired, *variants]
            demonstrations += [
                *self._generate_refusal_decisions(demonstration) for demonstration in demonstrations
            ] + plan.scripted
            batches.append(
                [
                    demonstration
                    for demonstration in demonstrations
                    if self.sampler.is_allowed(demonstration.question)
                ]
            )
        return batches
