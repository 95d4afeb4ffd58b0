"""Evaluate unlearning methods on RWKU, MUSE and TOFU, over several seeds."""
