"""Benchmarks of `forget` and `demo`."""
