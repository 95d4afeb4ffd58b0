model: HuggingFaceTB/SmolLM2-360M-Instruct
system_prompt: You answer questions about our customers.
retrieval: always
passages: 2
tools: [{search: notes/}]
memory: memory.db
