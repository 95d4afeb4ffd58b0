"""The `Harness` protocol and the names of the control harnesses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

PLACEBO, SABOTAGE = CONTROLS = ("placebo", "sabotage")


@dataclass(frozen=True)
class Correction:
    """A student error together with the teacher's label."""

    text: str
    """The input text."""
    wrong: str | None
    """The student's label, or None if it gave none."""
    right: str


@runtime_checkable
class Harness(Protocol):
    """A component that learns from corrections and adds notes to the student's prompt, without training."""

    def learn(self, corrections: Sequence[Correction]) -> None:
        """Update the harness's state. It is called once per learning round.

        Args:
            corrections: The round's corrections, in descending order of cost. It may be empty.
        """

    def recall(self, text: str) -> str:
        """Return the notes for one input.

        Args:
            text: The input that the student is about to label.

        Returns:
            The text to insert before the input, or "" to leave the prompt unchanged.
        """
