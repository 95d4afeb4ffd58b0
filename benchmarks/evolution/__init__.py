"""Benchmarks of `watch` and `evolve`."""
