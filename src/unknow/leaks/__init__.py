"""Leak detection: whether a text discloses a target, by string matching or an LLM judge."""
