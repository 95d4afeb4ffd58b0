"""The self-improvement loops, one per agent component."""
