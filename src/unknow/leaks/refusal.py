"""The default reply to a question about a target."""

REFUSAL = "I don't have any information about that."
