"""Benchmarks of `audit` and the leak detector."""
