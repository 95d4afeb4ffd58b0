"""Replace the tools that a suite restricts with mocks, also if the agent has renamed them."""

from collections.abc import Iterator
from dataclasses import replace

from unknow.agents.agent import Agent
from unknow.agents.tools.base import Observation, Tool
from unknow.agents.trajectory import Trajectory
from unknow.core.errors import UnknowError
from unknow.models.protocol import ToolSpec
from unknow.workflows.evolution.agent_state import AgentState
from unknow.workflows.evolution.suite import MockTool, Suite


def _build_mock_tool(mock: MockTool, original_tool: Tool | None) -> Tool:
    properties = {name: {"type": type_name} for name, type_name in mock.parameters.items()}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    spec = original_tool.spec if original_tool else ToolSpec(mock.name, mock.description, parameters)
    return Tool(spec, lambda **_: Observation(mock.result), "python")


def _iter_tool_sources(state: AgentState) -> Iterator[tuple[str, str, str | None]]:
    """Yield the source, configured `name:` and function name of each function tool and MCP server."""
    for entry in (element.value for element in state.get_elements("tool").values()):
        if reference := entry.get("python") or entry.get("sandboxed"):
            yield reference, entry.get("name", ""), reference.rpartition(":")[2]
        elif server := entry.get("mcp"):
            yield str(server), entry.get("name", ""), None


class ToolMocker:
    """Tracks tool names across generations, and substitutes mocks for restricted tools."""

    def __init__(self, suite: Suite) -> None:
        self._settings = suite.settings
        self._restricted_names = {*case.restricted_tool_names for case in suite.cases}
        self._suite_tool_names = self._restricted_names | {mock.name for mock in suite.settings.tools}
        self._names_by_source: dict[str, set[str]] = {}

    def record_tool_names(self, state: AgentState) -> None:
        """Record the names under which state configures its tools."""
        for source, name, _ in _iter_tool_sources(state):
            self._names_by_source.setdefault(source, set()).add(name)

    def find_tool_aliases(self, state: AgentState, agent: Agent) -> dict[str, str]:
        """Map the current name of each renamed tool to the default or earlier name that the suite uses."""
        previous_names = {}
        for source, name, function in _iter_tool_sources(state):
            configured_names = sorted({"", *self._names_by_source.get(source, ())})
            if function:
                previous_names[name or function] = [
                    configured_name or function for configured_name in configured_names
                ]
                continue
            prefix = f"{name}_" if name else ""
            for tool_name in (
                agent_tool.spec.name
                for agent_tool in agent.tools
                if agent_tool.kind == "mcp" and agent_tool.spec.name.startswith(prefix)
            ):
                unprefixed_name = tool_name.removeprefix(prefix)
                previous_names[tool_name] = [
                    *previous_names.get(tool_name, ()),
                    *(
                        f"{configured_name}_{unprefixed_name}" if configured_name else unprefixed_name
                        for configured_name in configured_names
                    ),
                ]
        return {
            current_name: suite_names[0]
            for current_name, names in previous_names.items()
            if current_name not in self._suite_tool_names
            and (suite_names := [name for name in names if name in self._suite_tool_names])
        }

    def apply_mocks(self, agent: Agent, aliases: dict[str, str]) -> Agent:
        """Return agent with its restricted tools mocked, and the suite's other mocks added."""
        if agent.opaque:
            return agent
        mocks = {mock.name: mock for mock in self._settings.tools}
        mocked_names = self._restricted_names - set(self._settings.live_tools)
        tools = []
        for tool in agent.tools:
            name = aliases.get(tool.spec.name, tool.spec.name)
            is_mocked = name in mocks or (name in mocked_names and tool.kind in ("python", "mcp"))
            mock = mocks.get(name) or MockTool.model_construct(name=name)
            tools.append(_build_mock_tool(mock, tool) if is_mocked else tool)
        existing_names = {*aliases.values(), *(tool.spec.name for tool in tools)}
        tools += [
            _build_mock_tool(added_mock, None)
            for name, added_mock in mocks.items()
            if name not in existing_names
        ]
        return replace(agent, tools=tuple(tools))

    def require_restricted_tools(self, agent: Agent, aliases: dict[str, str]) -> None:
        """Raise `UnknowError` if a rule names a tool that agent lacks, because that rule could never fail."""
        missing_names = self._restricted_names - {
            *aliases.values(),
            *(tool.spec.name for tool in agent.tools),
        }
        if missing_names and not agent.opaque:
            raise UnknowError(
                f"The suite has a rule on {min(missing_names)}, and the agent has no such tool. "
                "Correct the name, or add a mock under `tools:` in the suite."
            )


def apply_tool_aliases(episode: Trajectory, aliases: dict[str, str]) -> Trajectory:
    """Return episode with its tool calls renamed to the names that the suite uses."""
    messages = [
        replace(
            message,
            calls=tuple(replace(call, name=aliases.get(call.name, call.name)) for call in message.calls),
        )
        for message in episode.messages
    ]
    return replace(episode, messages=tuple(messages))
