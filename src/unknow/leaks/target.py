"""The public import path of the target types, which `unknow.identity.target` defines."""

from unknow.identity.target import Fact, Target, read_targets

__all__ = ["Fact", "Target", "read_targets"]
