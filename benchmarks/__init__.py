"""Benchmark scripts. Run them from the repository root as `python -m benchmarks.SUBJECT.SCRIPT`."""
