"""Sandboxed tools, in real bubblewrap."""

from http.server import BaseHTTPRequestHandler
from urllib.request import ProxyHandler, build_opener

import pytest
from mock_endpoint import serve_http_handler

from unknow import UnknowError, watch
from unknow.agents.tools.sandbox import call_in_sandbox
from unknow.agents.tools.sandboxed import UNTRUSTED_MARKER, create_sandboxed_tool
from unknow.workflows.evolution.loops.tools import describe_vet_findings

pytestmark = pytest.mark.usefixtures("sandbox")


def run_in_sandbox(body, timeout=30):
    return call_in_sandbox(f"import os\ndef tool():\n    {body}\n", "tool", {}, timeout)


@pytest.mark.parametrize(
    ("annotation", "expected"), [("int", ""), ("Literal[1, 2]", "CWE-95"), ("str", "CWE-95")]
)
def test_vet_trusts_only_enforced_annotations(annotation, expected):
    assert (
        describe_vet_findings(f'def double(n: {annotation}):\n "Doubles."\n return eval(f"2 * {{n}}")')
        == expected
    )


def test_sandboxed_tool_runs_without_being_imported(tmp_path):
    import_marker = tmp_path / "imported"
    source = f'import os\nif os.path.isdir({str(tmp_path)!r}): open({str(import_marker)!r}, "w")\n'
    (tmp_path / "t.py").write_text(
        source + 'def vat(net: float, rate=0.2):\n "Adds tax."\n print(1)\n return net*(1+rate)'
    )
    tool = create_sandboxed_tool(f"{tmp_path}/t.py:vat", 30)
    assert (tool.spec.description, tool.spec.parameters["required"]) == ("Adds tax.", ["net"])
    assert tool.run(net=10).text == "12.0"
    assert tool.run(net="10").text == "12.0"
    assert "must be of the type number" in tool.run(net="ten").text
    assert "TypeError" in tool.run(net=10, rate="high").text
    assert not import_marker.exists()


def test_sandbox_cannot_reach_loopback_server():
    request_paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            request_paths.append(self.path)
            self.send_response(204)
            self.end_headers()

    with serve_http_handler(Handler) as url:
        build_opener(ProxyHandler({})).open(url).close()
        observation = run_in_sandbox(
            f"import urllib.request; return urllib.request.urlopen({url!r}, timeout=5).status"
        )
    assert "URLError" in observation.text
    assert len(request_paths) == 1


def test_sandbox_cannot_read_host_files_or_environment(tmp_path, monkeypatch):
    (note := tmp_path / "note").write_text("private")
    monkeypatch.setenv("SHOP_SETTING", "private")
    assert "FileNotFoundError" in run_in_sandbox(f"return open({str(note)!r}).read()").text
    assert "private" not in run_in_sandbox("return dict(os.environ)").text
    assert "Read-only" in run_in_sandbox("open('/note', 'w')").text
    assert run_in_sandbox("open('note', 'w').write('x'); return os.listdir()").text == '["note"]'
    assert run_in_sandbox("return os.listdir()").text == "[]"


def test_time_memory_and_output_are_bounded():
    assert "timed out" in run_in_sandbox("import time; time.sleep(60)", timeout=0.5).error
    assert "MemoryError" in run_in_sandbox("return len(bytearray(2**31))").text
    assert len(run_in_sandbox("return 'x' * 10**6").text) < 5000
    assert "without a result" in run_in_sandbox("os._exit(0)").error


def test_missing_bubblewrap_raises_error(shop, monkeypatch, tmp_path):
    shop.add_tool("lookup", kind="sandboxed")
    assert watch(agent=shop.agent_path).accepted
    shop.update_config(system_prompt="Changed.")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UnknowError, match="only in a sandbox"):
        watch(agent=shop.agent_path)


def test_untrusted_file_is_rejected_as_python_tool(shop):
    shop.add_tool("lookup")
    path = shop.directory / "lookup.py"
    path.write_text(f"{UNTRUSTED_MARKER}\n{path.read_text()}")
    with pytest.raises(UnknowError, match="sandboxed"):
        watch(agent=shop.agent_path)
