"""Benchmarks of `attribute` and `farl`."""
