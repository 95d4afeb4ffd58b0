"""Randomize an agent's tool names and prompts."""

from dataclasses import replace
from random import Random

from unknow.agents.agent import Agent
from unknow.agents.tools.base import Tool
from unknow.corpus.templates import PromptTemplates


def randomize_agent_prompts(agent: Agent, templates: PromptTemplates, rng: Random) -> Agent:
    """Return a copy of `agent` with sampled tool names, layout and system prompt.

    Args:
        agent: The agent to copy. Only its search and SQL tools are renamed.
        templates: The names, layouts and system prompts to sample from.
        rng: The random number generator.

    Returns:
        The new agent. A tool keeps its name if the sampled one is already in use.
    """
    used_names = {tool.spec.name for tool in agent.tools}

    def rename_tool(tool: Tool) -> Tool:
        if tool.kind == "search":
            name, description = rng.choice(templates.search_tools)
        elif tool.kind == "sql":
            name, description = rng.choice(templates.sql_tools), tool.spec.description
        else:
            return tool
        if name in used_names:
            return tool
        used_names.add(name)
        return tool.with_name(name, description)

    return replace(
        agent,
        tools=tuple(map(rename_tool, agent.tools)),
        layout=rng.choice(templates.layouts),
        system_prompt=rng.choice([agent.system_prompt, *templates.system_prompts]),
    )
