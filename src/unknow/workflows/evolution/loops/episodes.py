"""Format an episode as a memory entry."""

from collections.abc import Sequence

from unknow.agents.workflow import format_turn
from unknow.models.protocol import Message

_MAX_TRANSCRIPT_LENGTH = 2000


def format_rated_episode(question: str, turns: Sequence[Message], *, success: bool) -> str:
    """Return the text of a memory entry for an episode.

    Args:
        question: The user's message.
        turns: The agent's messages.
        success: Whether to rate the episode 5/5 or 1/5.

    Returns:
        The truncated transcript, followed by the rating.
    """
    transcript = " -> ".join([" ".join(question.split()), *map(format_turn, turns)])
    return f"{transcript[:_MAX_TRANSCRIPT_LENGTH]} (rated {5 if success else 1}/5)"
