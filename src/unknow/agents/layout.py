"""Format retrieved passages and memory entries into a prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from unknow.agents.config import DEFAULT_LAYOUT
from unknow.agents.memory import format_memory_entry
from unknow.agents.tools.search import format_passage
from unknow.models.protocol import Message
from unknow.stores.passages import Passage


def fill_template(template: str, **values: str) -> str:
    """Substitute `{name}` placeholders. Unlike `str.format`, leave all other braces unchanged.

    Args:
        template: The text with placeholders.
        **values: The value of each placeholder. Braces in a value are not substituted again.

    Returns:
        The filled template.
    """
    return re.sub(r"\{(\w+)\}", lambda field: values.get(field[1], field[0]), template)


@dataclass(frozen=True)
class Layout:
    """The templates that place the question and passages in the user and system messages."""

    user: str = DEFAULT_LAYOUT
    item: str = "{passage}"
    """The template of one passage, with {passage} (title and text), {text}, {title} and {number}."""
    system: str = ""
    """Added to the system prompt, for agents that put {passages} there."""

    def build_messages(
        self, system_prompt: str, question: str, passages: Sequence[Passage], recalled: Sequence[Passage] = ()
    ) -> tuple[Message, ...]:
        """Build the initial messages of an episode.

        Args:
            system_prompt: The agent's system prompt, which may be empty.
            question: The user's question.
            passages: The retrieved passages.
            recalled: The memory entries, which are listed before the question.

        Returns:
            The system message, unless it would be empty, and the user message.
        """
        passages_text = "\n".join(
            fill_template(
                self.item,
                passage=format_passage(passage),
                text=passage.text,
                title=passage.title,
                number=str(number),
            )
            for number, passage in enumerate(passages, 1)
        )
        system = f"{system_prompt}\n\n{fill_template(self.system, passages=passages_text)}".strip()
        user_content = fill_template(self.user, passages=passages_text, question=question)
        if recalled:
            label = "Question: " if user_content == question else ""
            user_content = "\n".join(
                ["From your memory:", *map(format_memory_entry, recalled), "", label + user_content]
            )
        user = Message("user", user_content)
        return (Message("system", system), user) if system else (user,)


QUESTION_ONLY = Layout("{question}")
