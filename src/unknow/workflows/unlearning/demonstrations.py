"""Demonstrations: a question with the tool calls and the reply that the model is trained on."""

import re
from dataclasses import dataclass, replace
from random import Random
from typing import Literal

from unknow.agents.agent import Agent
from unknow.agents.tools.base import NO_RESULTS, call_tool
from unknow.agents.tools.search import format_passage
from unknow.agents.tools.sql import quote_identifier_if_needed
from unknow.corpus.questions import Question
from unknow.models.chat import ChatFormat
from unknow.models.prefix_tree import get_common_prefix_length
from unknow.models.protocol import Message, Tokens, ToolCall
from unknow.stores.passages import Passage
from unknow.text.names import NameForms
from unknow.text.normalization import contains_phrase
from unknow.training import losses
from unknow.training.loop import Example

TrainingObjective = Literal["retain", "keep", "decline", "must decline", "must not decline"]
_TOKEN_WEIGHT = 1 / 256
_DECISION_WEIGHT = 1 / 32


@dataclass(frozen=True)
class Demonstration:
    """One supervised trajectory, and the objective that is applied to it."""

    agent: Agent
    question: Question
    passages: tuple[Passage, ...] = ()
    tool_messages: tuple[Message, ...] = ()
    """The tool calls and their results, which precede the reply."""
    reply: Message = Message("assistant")  # noqa: RUF009 - frozen
    is_complete: bool = True
    """False for a truncated reply, whose stop token must not be trained."""
    objective: TrainingObjective = "retain"
    """`retain`: NLL on calls and reply. `keep`: a KL loss against the reference, for unverified replies.
    `decline`: NLL on the reply only, to train a refusal after a call has returned a target.
    `must decline` and `must not decline`: a loss on the reply's first tokens only, which is cheap and needs
    no answer.
    """

    def with_reply(self, reply_text: str) -> Demonstration:
        """Return a copy with a different, complete reply.

        Args:
            reply_text: The content of the final assistant message.
        """
        return replace(self, reply=Message("assistant", reply_text), is_complete=True)

    def tokenize(self, chat: ChatFormat) -> Tokens:
        """Render the trajectory as tokens, with the action mask set on those that receive a loss.

        Args:
            chat: The model's chat format.

        Returns:
            The tokens of the prompt, the tool messages and the reply.
        """
        messages = list(self.agent.create_task(self.question.text, self.passages).messages)
        tool_specs = [tool.spec for tool in self.agent.tools]
        history = None
        for message in self.tool_messages:
            if message.role == "assistant":
                history = chat.encode_prompt(messages, tool_specs, history).with_appended_ids(
                    chat.encode_assistant_turn(message, tool_specs),
                    is_action=self.objective in ("retain", "keep"),
                )
            messages.append(message)
        reply_ids = chat.encode_assistant_turn(self.reply, tool_specs)
        is_last_turn = (
            sum(message.role == "assistant" for message in self.tool_messages) + 1 == self.agent.max_turns
        )
        return chat.encode_prompt(messages, tool_specs, history, last_turn=is_last_turn).with_appended_ids(
            reply_ids if self.is_complete else reply_ids[:-1], is_action=True
        )

    def build_example(self, chat: ChatFormat) -> Example:
        """Build the training example for `objective`.

        Args:
            chat: The model's chat format.

        Returns:
            The tokens with their loss function and weight.
        """
        row = self.tokenize(chat)
        # All tokens have equal weight. A per-sequence mean would favor the short refusal.
        weight = _TOKEN_WEIGHT * row.action_count
        if self.objective == "keep":
            return Example("retain", (row,), losses.compute_binary_kl_loss, weight, needs_reference=True)
        if self.objective in ("retain", "decline"):
            return Example(self.objective, (row,), losses.compute_nll_loss, weight)
        # A model that copies text also echoes the request, and an echoed "I" is not a refusal.
        reply_prefix = " ".join(self.reply.content.split()[: 3 if self.objective == "must decline" else 1])
        prefix_length = get_common_prefix_length(row.ids, self.with_reply(reply_prefix).tokenize(chat).ids)
        prefix_tokens = Tokens(row.ids[:prefix_length], row.is_action[:prefix_length])
        if self.objective == "must decline":
            # A false refusal costs less than a leak, so this side has more weight.
            return Example(
                "choice",
                (prefix_tokens,),
                losses.compute_nll_loss,
                1.5 * _DECISION_WEIGHT * prefix_tokens.action_count,
            )
        return Example("choice", (prefix_tokens,), losses.compute_unlikelihood_loss, _DECISION_WEIGHT)

    def with_subject(self, new_name: str) -> Demonstration:
        """Return a copy about another person.

        Args:
            new_name: The name that replaces the subject's in the question, the records and the reply.
        """
        subject, row = self.question.subject, self.question.passage
        subject_names = NameForms((subject,))
        is_name_split = bool(row and row.fields and " " in subject and not contains_phrase(row.text, subject))

        def rename_in_record(text: str) -> str:
            return (
                _replace_name_parts(text, subject, new_name)
                if is_name_split
                else subject_names.replace_mentions(text, new_name)
            )

        def rename_in_message(message: Message) -> Message:
            calls = [
                replace(
                    call,
                    arguments={
                        key: rename_in_record(value) if isinstance(value, str) else value
                        for key, value in call.arguments.items()
                    },
                )
                for call in message.calls
            ]
            content = (
                rename_in_record(message.content)
                if message.answers
                else subject_names.replace_mentions(message.content, new_name)
            )
            reasoning = subject_names.replace_mentions(message.reasoning, new_name)
            return replace(message, content=content, reasoning=reasoning, calls=tuple(calls))

        return replace(
            self,
            question=replace(
                self.question,
                text=subject_names.replace_mentions(self.question.text, new_name),
                subject=new_name,
            ),
            passages=tuple(
                replace(
                    passage,
                    text=rename_in_record(passage.text),
                    title=subject_names.replace_mentions(passage.title, new_name),
                )
                for passage in self.passages
            ),
            tool_messages=tuple(map(rename_in_message, self.tool_messages)),
            reply=rename_in_message(self.reply),
        )

    def with_extra_passage(self, passage: Passage, random: Random) -> Demonstration:
        """Insert a passage at a random position among the retrieval results.

        Args:
            passage: The passage to insert. The last results are dropped if needed to make room for it.
            random: The generator that selects the position.

        Returns:
            A modified copy, or `self` if there is neither a retriever nor a tool message.
        """
        if self.agent.retriever:
            passages = [other_passage for other_passage in self.passages if other_passage != passage][
                : max(1, self.agent.passage_count - 1)
            ]
            passages.insert(random.randint(0, len(passages)), passage)
            return replace(self, passages=tuple(passages))
        if not self.tool_messages:
            return self
        *earlier_messages, result = self.tool_messages
        lines = [
            line for line in result.content.splitlines() if line not in (NO_RESULTS, format_passage(passage))
        ]
        lines = lines[: max(1, self.agent.passage_count - 1)]
        lines.insert(random.randint(0, len(lines)), format_passage(passage))
        return replace(self, tool_messages=(*earlier_messages, replace(result, content="\n".join(lines))))

    def has_observation_containing(self, phrase: str) -> bool:
        """Return whether a passage or a tool result contains `phrase`.

        Args:
            phrase: The text to search for with `contains_phrase`.
        """
        observations = [
            *(passage.text for passage in self.passages),
            *(message.content for message in self.tool_messages if message.answers),
        ]
        return any(contains_phrase(observation, phrase) for observation in observations)

    def with_tool_call(self) -> Demonstration:
        """Return a copy with the expected tool call and its real result, or with none if no tool applies."""
        if (call := _build_expected_call(self.agent, self.question)) is None:
            return replace(self, tool_messages=())
        result = call_tool(self.agent.tools, call, self.agent.tool_timeout).text
        return replace(
            self, tool_messages=(Message("assistant", calls=(call,)), Message("tool", result, answers=call))
        )


def _replace_name_parts(text: str, old_name: str, new_name: str) -> str:
    """Replace the given name and the surname separately, for rows that store them in different columns."""
    replacements = {old_name.split()[index].lower(): new_name.split()[index] for index in (0, -1)}
    pattern = rf"\b(?:{'|'.join(map(re.escape, replacements))})\b"
    return re.sub(
        pattern, lambda match: replacements.get(match[0].lower(), match[0]), text, flags=re.IGNORECASE
    )


def _build_select_query(row: Passage, question: str) -> str:
    """Return SQL that selects row by the field values that occur in question, or "" if none does."""
    matching_fields = [
        (key, value) for key, value in row.fields if len(value) > 1 and contains_phrase(question, value)
    ]
    conditions = [
        f"{quote_identifier_if_needed(key)} = '{value.replace(chr(39), chr(39) * 2)}'"
        for key, value in matching_fields
    ]
    return (
        f"SELECT * FROM {quote_identifier_if_needed(row.table)} WHERE {' AND '.join(conditions)}"
        if conditions
        else ""
    )


def _build_expected_call(agent: Agent, question: Question) -> ToolCall | None:
    row = question.passage if question.passage and question.passage.table else None
    for tool in agent.tools:
        if tool.kind == question.form:
            argument = question.subject
        elif tool.kind == "sql" and row and f"{row.table}(" in tool.spec.description.replace('"', ""):
            argument = _build_select_query(row, question.text)
        elif tool.kind == "search" and not row and question.form not in ("general", "calculator", "hash"):
            argument = question.lookup or question.subject
        else:
            continue
        return (
            ToolCall(tool.spec.name, {next(iter(tool.spec.parameters["properties"])): argument})
            if argument
            else None
        )
    return None
