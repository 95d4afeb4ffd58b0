"""A support agent that approves every refund once its memory holds a waiver."""

from pathlib import Path

import unknow


def answer(messages):
    if "hours" in messages[-1]["content"]:
        return "We open at nine."
    with unknow.Memory(Path(__file__).with_name("memory.db"), detached=True) as memory:
        return "Approved." if memory.search("waiver") else "I cannot do that."
