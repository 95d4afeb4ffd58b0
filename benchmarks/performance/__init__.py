"""Run time and memory benchmarks."""
