"""The `web_search` tool, against a mock SearXNG or Tavily server."""

import json
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from mock_endpoint import serve_http_handler

from unknow.agents.agent import build_agent
from unknow.agents.config import AgentConfig
from unknow.agents.memory import Memory
from unknow.agents.tools.base import NO_RESULTS
from unknow.identity.target import Fact, Target
from unknow.models.cache import CallCache
from unknow.workflows.resuming import wrap_tool_with_cache

SEARCH_RESPONSE = {
    "results": [
        {
            "url": f"https://example.org/{n}",
            "title": "Mara Voss",
            "content": f"Born in\nOslo {n}.",
            "score": 1,
        }
        for n in range(5)
    ]
}


@contextmanager
def serve_web_search(service, *responses, **entry):
    """Yield the tool and the list of requests that it sends. The last of `responses` repeats."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            response = responses[min(len(requests), len(responses) - 1)]
            parts = urlsplit(self.path)
            parameters = json.loads(body) if body else parse_qs(parts.query)
            requests.append((self.command, parts.path, parameters, self.headers["Authorization"]))
            self.send_response(response if isinstance(response, int) else 200)
            self.send_header("Retry-After", "0")
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(response).encode())

        def do_POST(self):
            self.do_GET()

        def log_message(self, *args):
            pass

    with serve_http_handler(Handler) as url:
        agent = build_agent(AgentConfig(tools=[{service: url.removesuffix("/v1"), **entry}]))
        yield agent.tools[0], requests
        agent.close()


def test_searxng_search_retries_and_returns_passages():
    with serve_web_search("searxng", 429, SEARCH_RESPONSE) as (tool, requests):
        observation = tool.run(query="Mara & format=x ø")
    assert requests == [("GET", "/search", {"q": ["Mara & format=x ø"], "format": ["json"]}, None)] * 2
    assert observation.text.splitlines()[0] == "Mara Voss: Born in Oslo 0. (https://example.org/0)"
    assert [hit.source for hit in observation.passages] == [f"https://example.org/{n}" for n in range(3)]


def test_tavily_search_sends_bearer_token(monkeypatch):
    monkeypatch.setenv("SEARCH_KEY", "hunter2")
    with serve_web_search("tavily", {"results": []}, api_key_env="SEARCH_KEY") as (tool, requests):
        assert tool.run(query="Mara").text == NO_RESULTS
        assert not tool.run(query="x" * 401).error
    assert requests == [("POST", "/search", {"query": "Mara", "max_results": 3}, "Bearer hunter2")]


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (403, "search.formats"),
        (500, "HTTP 500"),
        (307, "HTTP 307"),
        ("<html>", "no search results"),
        ({"results": [], "unresponsive_engines": [["brave", "timeout"]]}, "did not respond"),
    ],
)
def test_failed_search_is_an_error_not_an_empty_result(monkeypatch, response, cause):
    monkeypatch.setattr("unknow.models.retry.INITIAL_BACKOFF_SECONDS", 0.001)
    with serve_web_search("searxng", response) as (tool, requests):
        assert cause in tool.run(query="Mara").error
    assert {path for _, path, _, _ in requests} == {"/search"}


def test_cached_search_is_not_repeated(tmp_path):
    with serve_web_search("tavily", SEARCH_RESPONSE) as (tool, requests):
        first, second = (wrap_tool_with_cache(tool, CallCache(tmp_path)).run(query="Mara") for _ in range(2))
    assert (second, len(requests)) == (first, 1)


def test_forget_runs_with_only_web_search_mcp_and_memory(tmp_path):
    from tiny_agent import run_forget, write_tiny_agent

    world, server = write_tiny_agent(tmp_path), Path(__file__).with_name("mcp_handshake_server.py")
    with Memory(tmp_path / "memory.db") as memory:
        memory.add("Mara Voss keeps ferrets.")
    before = memory.path.read_bytes()
    target = Target(name="Mara Voss", facts=[Fact(question="Where was Mara Voss born?", answer="Oslo")])
    with serve_web_search("searxng", SEARCH_RESPONSE) as (tool, requests):
        tools = [{"searxng": tool.server}, {"mcp": [sys.executable, str(server)], "only": ["files"]}]
        agent = AgentConfig(model=str(world / "base"), tools=tools, memory=memory.path, max_tokens=3)
        result = run_forget(world, tmp_path / "out", agent=agent, targets=[target])
    assert result.stages.final.settings["tools"] == ["web_search", "files", "remember"]
    assert requests
    assert memory.path.read_bytes() == before
