"""Benchmarks of `scan`."""
