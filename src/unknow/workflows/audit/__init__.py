"""Measure whether an agent still discloses its targets and still answers other questions."""
