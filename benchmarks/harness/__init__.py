"""Benchmarks of `harness run` and `harness score`."""
