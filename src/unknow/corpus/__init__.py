"""Training and audit material derived from the targets and the agent's documents."""
