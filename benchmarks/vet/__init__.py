"""Benchmarks of `vet`."""
