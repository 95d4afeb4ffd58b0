"""Library models: taint sources, sinks, sanitizers and side effects."""
