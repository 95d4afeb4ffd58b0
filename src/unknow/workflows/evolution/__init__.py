"""Regression testing for self-improving agents (`watch`), and the self-improvement loops (`evolve`)."""
