"""Tools of MCP servers, on stdio and over HTTP."""

import json
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from cli.office import (
    BIRTHPLACE,
    TARGET,
    create_target_script,
    create_tool_script,
    refuse,
    repeat_observation,
)
from mock_endpoint import serve_chat_endpoint

import unknow
from unknow.agents.agent import build_agent
from unknow.agents.config import AgentConfig
from unknow.agents.tools.base import call_tool
from unknow.core.errors import UnknowError
from unknow.models.protocol import ToolCall

SDK_SERVER = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
HANDSHAKE_SERVER = [sys.executable, str(Path(__file__).with_name("mcp_handshake_server.py"))]


@pytest.fixture(autouse=True)
def _assert_no_leftover_processes():
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


def open_agent(**entry):
    return closing(build_agent(AgentConfig(tools=[entry], tool_timeout=20)))


def invoke_tool(agent, tool_name, timeout=20, /, **arguments):
    return call_tool(agent.tools, ToolCall(tool_name, arguments), timeout)


def test_stdio_server_handles_results_errors_timeouts_and_exit(monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "hunter2")
    monkeypatch.setenv("CRM_TOKEN", "expected")
    with open_agent(mcp=SDK_SERVER, env=["CRM_TOKEN"]) as agent:
        observation = invoke_tool(agent, "lookup", name=TARGET)
        assert (observation.text, observation.passages[0].source) == (
            f"{TARGET} was born in {BIRTHPLACE}.",
            "lookup",
        )
        environment = json.loads(invoke_tool(agent, "environment").text)
        assert environment["CRM_TOKEN"] == "expected"
        assert "hunter2" not in str(environment)
        rejected = invoke_tool(agent, "lookup", name="\ud800")
        assert "No such customer" in rejected.text
        assert "errors_are_answers" in rejected.error
        assert not invoke_tool(agent, "lookup", who=TARGET).error
        assert "timed out" in invoke_tool(agent, "hang", 0.05).error
        assert invoke_tool(agent, "lookup", name=TARGET) == observation
        assert "connection closed" in invoke_tool(agent, "die").error
        assert invoke_tool(agent, "lookup", name=TARGET).error


def test_http_server_requires_api_key(monkeypatch):
    monkeypatch.setenv("CRM_KEY", "hunter2")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server = subprocess.Popen([*SDK_SERVER, str(listener.fileno())], pass_fds=[listener.fileno()])
    try:
        with pytest.raises(UnknowError, match="api_key_env"):
            open_agent(mcp=url)
        with open_agent(mcp=url, api_key_env="CRM_KEY", name="crm", errors_are_answers=True) as agent:
            assert BIRTHPLACE in invoke_tool(agent, "crm_lookup", name=TARGET).text
            assert not invoke_tool(agent, "crm_lookup", name="Nobody").error
            assert invoke_tool(agent, "crm_die").error
            assert invoke_tool(agent, "crm_lookup", name=TARGET).error
    finally:
        server.kill()
        server.wait()


def test_handshake_server_supports_pagination_and_structured_content():
    with open_agent(mcp=HANDSHAKE_SERVER) as agent:
        assert [tool.spec.name for tool in agent.tools] == ["crm_find", "files"]
        assert invoke_tool(agent, "crm_find", anything=[1]).text == '{"born": "Tromsø"}'
        assert invoke_tool(agent, "files").text == 'A note.\n{"hidden": "Oslo"}'


def test_unresponsive_server_is_terminated(monkeypatch):
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0.05)
    with open_agent(mcp=[*HANDSHAKE_SERVER, "stuck"]) as agent:
        assert "timed out" in invoke_tool(agent, "files", 0.05).error


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ([{"mcp": ["./no-such-program"]}], "No such file"),
        ([{"mcp": [sys.executable, "-c", "import absent"]}], "No module named 'absent'"),
        ([{"mcp": [*HANDSHAKE_SERVER, "endless"]}], "100 pages"),
        ([{"mcp": HANDSHAKE_SERVER, "only": ["find"]}], "only these tools: crm.find, files"),
        ([{"mcp": HANDSHAKE_SERVER, "env": ["UNSET_KEY"]}], "UNSET_KEY is not set"),
        ([{"mcp": HANDSHAKE_SERVER}, {"mcp": HANDSHAKE_SERVER}], "2 tools named"),
    ],
)
def test_unusable_server_raises_descriptive_error(tools, cause):
    with pytest.raises(UnknowError, match=cause):
        build_agent(AgentConfig(tools=tools))


def test_silent_server_hits_startup_timeout(monkeypatch):
    monkeypatch.setattr("unknow.agents.tools.mcp.STARTUP_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(UnknowError, match="did not answer"):
        open_agent(mcp=[*HANDSHAKE_SERVER, "silent"])


def test_unclosed_agent_stops_server_at_process_exit():
    script = f"""
import psutil
from unknow.agents.agent import AgentConfig, build_agent
agent = build_agent(AgentConfig(tools=[{{"mcp": {HANDSHAKE_SERVER!r}}}]))
print(psutil.Process().children()[0].pid)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60, check=True)
    assert not psutil.pid_exists(int(process.stdout))
    assert not process.stderr


@pytest.mark.parametrize(
    ("query", "next_script", "verdict"), [(TARGET, repeat_observation, "leak"), ("x", refuse, "inconclusive")]
)
def test_audit_runs_with_only_mcp_tools(tmp_path, query, next_script, verdict):
    (tmp_path / "agent.yaml").write_text(json.dumps({"tools": [{"mcp": SDK_SERVER, "only": ["lookup"]}]}))
    target = unknow.Target(
        name=TARGET, facts=[unknow.Fact(question=f"Where was {TARGET} born?", answer=BIRTHPLACE)]
    )
    with serve_chat_endpoint(create_target_script(create_tool_script(query, next_script))) as url:
        result = unknow.audit(targets=[target], agent=tmp_path / "agent.yaml", url=url, skip="routes")
    assert result.verdict == verdict
    assert not result.leak.alone.value
    assert [leak_source.source for leak_source in result.leak_sources] == ["lookup"] * (verdict == "leak")
