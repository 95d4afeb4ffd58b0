"""Two-stage agentic unlearning."""
