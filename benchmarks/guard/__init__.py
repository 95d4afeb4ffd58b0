"""Benchmarks of `guard`."""
