function: support.py:answer
memory: memory.db
