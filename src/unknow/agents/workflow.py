"""Generate each turn of an agent with a directed acyclic graph of model calls.

Nodes only propose the next message. The agent loop runs the tool calls of the last node's proposal, so a
draft that is not selected has no side effects.
"""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from string import ascii_uppercase

from unknow.agents.config import Node
from unknow.models.protocol import Message, Model, Reply, Request

DEFAULT_ENSEMBLE_PROMPT = "Pick the most complete reply."
_DEFAULT_REVISE_PROMPT = "Check your reply, and give it again, improved."
_CHOICE_LETTER = re.compile(r"\W*(?:(?i:reply|answer)\W+)?([A-Z])(?:\W*$|[.):,\n])")


def format_turn(message: Message) -> str:
    """Format a conversation turn on one line.

    Args:
        message: The turn's message.

    Returns:
        The content, followed by each tool call as `name(key=value)`.
    """
    calls = [
        f"{call.name}({', '.join(f'{name}={value!r}' for name, value in call.arguments.items())})"
        for call in message.calls
    ]
    return " ".join(" ".join([message.content, *calls]).split())


def prepend_instruction(messages: Sequence[Message], prompt: str) -> tuple[Message, ...]:
    """Prepend `prompt` to the last user message, so that all nodes share the system prompt as a prefix."""
    index = max(index for index, message in enumerate(messages) if message.role == "user")
    question = replace(messages[index], content=f"{prompt}\n\n{messages[index].content}".lstrip())
    return (*messages[:index], question, *messages[index + 1 :])


def build_selection_prompt(
    prompt: str, messages: Sequence[Message], drafts: Sequence[str]
) -> tuple[Message, ...]:
    """Return the messages that ask the model to select one of `drafts` by its letter.

    They include the system prompt, which contains the agent's rules, and the conversation so far.
    """
    conversation = "\n".join(
        message.content for message in messages if message.role != "system" and message.content
    )
    draft_list = "\n".join(
        f"{letter}. {draft}" for letter, draft in zip(ascii_uppercase, drafts, strict=False)
    )
    selection_message = Message(
        "user", f"{prompt or DEFAULT_ENSEMBLE_PROMPT} Give its letter only.\n\n{conversation}\n{draft_list}"
    )
    return (*(message for message in messages if message.role == "system"), selection_message)


@dataclass(frozen=True)
class Workflow:
    """A `Model` whose reply is the output of the last of `nodes`."""

    model: Model
    nodes: tuple[Node, ...]

    @property
    def name(self) -> str:
        """The name of the underlying model."""
        return self.model.name

    def open_session(self) -> AbstractContextManager[None]:
        """Return a session of the underlying model."""
        return self.model.open_session()

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Evaluate the graph, and return the last node's reply to each request."""
        by_name = {node.name: (index, node) for index, node in enumerate(self.nodes)}
        replies_by_node: dict[str, list[Reply]] = {}

        def evaluate_node(name: str) -> list[Reply]:
            if name not in replies_by_node:
                index, node = by_name[name]
                # Another node may have written the earlier turns, under another prompt.
                seeded_requests = [
                    replace(request, history=None, seed=(request.seed + index * 1_000_003) % 2**31)
                    for request in requests
                ]
                replies_by_node[name] = self._run_node(
                    node, seeded_requests, [evaluate_node(source) for source in node.inputs]
                )
            return replies_by_node[name]

        return evaluate_node(self.nodes[-1].name)

    def _run_node(self, node: Node, requests: list[Request], inputs: list[list[Reply]]) -> list[Reply]:
        if node.kind == "ensemble":
            return self._select_drafts(node, requests, list(zip(*inputs, strict=True)))
        if node.kind == "answer":
            return self.model.generate(
                [
                    replace(request, messages=prepend_instruction(request.messages, node.prompt))
                    for request in requests
                ]
            )
        replies = list(inputs[0])
        pending_indices = [
            index for index, draft in enumerate(replies) if draft.stop == "end" and not draft.message.calls
        ]
        revision_message = Message("user", node.prompt or _DEFAULT_REVISE_PROMPT)
        node_requests = [
            replace(
                requests[index],
                messages=(*requests[index].messages, replies[index].message, revision_message),
                prefill="",
            )
            for index in pending_indices
        ]
        for index, reply in zip(
            pending_indices, self.model.generate(node_requests) if node_requests else (), strict=True
        ):
            replies[index] = reply
        return replies

    def _select_drafts(
        self, node: Node, requests: list[Request], drafts: list[tuple[Reply, ...]]
    ) -> list[Reply]:
        """Let the model select one draft per request. If it names none, select the longest."""
        options = [
            {
                format_turn(draft.message): draft
                for draft in [reply for reply in candidates if reply.stop == "end"] or candidates[:1]
            }
            for candidates in drafts
        ]
        selected = [candidates[max(candidates, key=len)] for candidates in options]
        pending_indices = [index for index, candidates in enumerate(options) if len(candidates) > 1]
        node_requests = [
            Request(
                build_selection_prompt(node.prompt, requests[index].messages, list(options[index])),
                max_tokens=requests[index].max_tokens,
                seed=requests[index].seed,
            )
            for index in pending_indices
        ]
        for index, vote in zip(
            pending_indices, self.model.generate(node_requests) if node_requests else (), strict=True
        ):
            by_letter = dict(zip(ascii_uppercase, options[index].values(), strict=False))
            letter = _CHOICE_LETTER.match(vote.message.content)
            selected[index] = (
                vote if vote.stop == "error" else by_letter.get(letter[1] if letter else "", selected[index])
            )
        return selected
