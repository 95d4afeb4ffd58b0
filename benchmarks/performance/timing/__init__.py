"""Workloads, runners and measurement helpers for `benchmarks/speed.py`."""
