# The agent of agent.yaml after the two requests of docs/erasure.md.
model: ./next/forget/model
system_prompt: You answer questions about our customers.
retrieval: always
passages: 2
tools: [{search: clean/notes/}]
memory: memory.db
