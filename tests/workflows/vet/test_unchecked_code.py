"""Tests that `vet` lists skipped executable code, and does not report `clear` when there is any."""

import json
import py_compile
from pathlib import Path

import pytest

from unknow import vet
from unknow.workflows.vet.checking import vet_source

SAFE_SOURCE = "def add(a: int, b: int):\n    return a + b\n"
VULNERABLE_SOURCE = "import os\ndef ping(host):\n    os.system('ping ' + host)\n"
VENV_FILES = {".venv/pyvenv.cfg": "", ".venv/lib/python3.15/site-packages/library.py": VULNERABLE_SOURCE}


@pytest.fixture
def create_project(tmp_path):
    def create(files):
        root = tmp_path / "project"
        for name, content in {"server.py": SAFE_SOURCE, **files}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return root

    return create


def get_unchecked_names(result):
    return {Path(file.path).name for file in result.files if file.reason}


def format_mcp_config(command, *args):
    return json.dumps({"mcpServers": {"tools": {"command": command, "args": args}}})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("index.js", "run(command)"),
        ("src/Main.TS", ""),
        ("docs/server.js", ""),
        ("main.go", "package main"),
        ("start", "#!/bin/sh\npython server.py\n"),
        ("start.txt", "#!/usr/bin/env node\n"),
        ("tool.ipynb", "{}"),
        ("bin/server", b"\x7fELF\x02"),
        ("native.dll", ""),
        ("vendor.whl", "PK"),
        ("hook.pth", "import hook\n"),
        ("mcp.json", format_mcp_config("npx", "-y", "server")),
        ("desktop.json", format_mcp_config("uvx", "other-server")),
        (".mcp.json", format_mcp_config("python", "-m", "other_server")),
        (".mcp.json", format_mcp_config("python", "-c", "server.py")),
        (".mcp.json", format_mcp_config("docker", "run", "image")),
        (".mcp.json", format_mcp_config("uv", "run", "https://example.com/server.py")),
        (".vscode/mcp.json", '{"servers": {'),
        (".vscode/mcp.json", '// comment\n{"servers": {"a": {"command": "node"},}}'),
        (".github/mcp.json", format_mcp_config("bash", ".github/start.sh")),
        ("package.json", '{"bin": "build/cli.js"}'),
        ("package.json", '{"dependencies": {"@modelcontextprotocol/sdk": "1"}}'),
        ("support.yml", "model: m\ntools: [hash, {mcp: [other-server]}]"),
        ("support.yml", "model: m\ntools: [{mcp: 'https://example.com/mcp'}]"),
        ("support.yml", "model: m\ntools: [{python: '../server.py:add'}]"),
        ("compose.yaml", "services: {a: {image: mcp/time}}"),
        ("Dockerfile", 'ENTRYPOINT ["tini", "--"]\nCMD ["sh", "-c", "python server.py; other"]'),
        ("mcp.json", '{"servers": {"remote": {"url": "https://example.com/mcp"}}}'),
        ("config.toml", '[mcp_servers.tools]\ncommand = "other-server"\n'),
        ("smithery.yaml", "startCommand:\n  commandFunction: \"() => ({command: 'node', args: ['a']})\"\n"),
        ("server.json", '{"packages": [{"registryType": "npm", "identifier": "other"}]}'),
        ("package.json", '{"scripts": {"start": "other-server"}}'),
        ("pyproject.toml", '[project.scripts]\nserve = "other.cli:main"\n'),
        ("Dockerfile", 'FROM node\nENTRYPOINT ["npx", "other"]\n'),
        ("Procfile", "web: python server.py && other-server\n"),
    ],
)
def test_skipped_code_is_named_and_inconclusive(create_project, name, content):
    result = vet(create_project({name: content}))
    assert (result.verdict, result.exit_status) == ("inconclusive", 2)
    assert get_unchecked_names(result) == {Path(name).name}


def test_finding_exits_1_and_skipped_code_is_still_named(create_project):
    result = vet(
        create_project({"ping.py": VULNERABLE_SOURCE, "index.js": "", "node_modules/a/index.js": ""})
    )
    assert result.exit_status == 1
    assert get_unchecked_names(result) == {"index.js", "node_modules"}


def test_javascript_that_parses_as_python_is_not_safe(create_project):
    assert vet(create_project({"index.js": "run(command)"}) / "index.js").verdict == "inconclusive"


def test_python_script_with_any_suffix_is_analyzed(create_project):
    assert vet(create_project({"ping.cgi": "#!/usr/bin/python3\n" + VULNERABLE_SOURCE})).verdict == "unsafe"


@pytest.mark.parametrize(
    ("source", "hidden_path"),
    [
        ("from env import hidden", "env/hidden.py"),
        ("import __pycache__.hidden", "__pycache__/hidden.pyc"),
        ("import importlib\nimportlib.import_module('env.hidden')", "env/hidden.py"),
        ("import sys\nsys.path.insert(0, '.git/x')\nimport hidden", ".git/x/hidden.py"),
        (
            "import sys\nLIB = ROOT / '..' / 'lib'\nsys.path.append(str(LIB))\nimport hidden",
            "../lib/hidden.py",
        ),
        ("import sys\nsys.path.append('hidden.zip')", "hidden.zip"),
        ("import runpy\nrunpy.run_path('hidden.txt')", "hidden.txt"),
        ("import subprocess\ndef main(): subprocess.run(['python', 'env/hidden.py'])", "env/hidden.py"),
    ],
)
def test_dependency_on_skipped_file_is_inconclusive(create_project, source, hidden_path):
    result = vet(create_project({"main.py": source, "env/pyvenv.cfg": "", hidden_path: VULNERABLE_SOURCE}))
    assert result.verdict == "inconclusive"
    assert get_unchecked_names(result) == {Path(hidden_path).name}


@pytest.mark.parametrize("statement", ["import helper", "from .helper import ping"])
def test_imported_sibling_outside_given_paths_is_named(create_project, statement):
    result = vet(create_project({"server.py": statement, "helper.py": VULNERABLE_SOURCE}) / "server.py")
    assert get_unchecked_names(result) == {"helper.py"}


def test_unchecked_hash_bytecode_is_inconclusive(create_project):
    root = create_project({})
    py_compile.compile(root / "server.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    assert vet(root).verdict == "inconclusive"


@pytest.mark.parametrize(
    "source",
    [
        "import subprocess\ndef main(): subprocess.run(['npx', '-y', 'other'])",
        "from mcp import StdioServerParameters\nStdioServerParameters(command='uvx', args=['other'])",
        "import ctypes\nctypes.CDLL('libother.so')",
        f"import re\ndef check(text): return re.match('(a+)+{'b' * 500}$', text)",
        "def shift(x):\n    a = b = c = d = e = f = g = h = i = ''\n"
        "    while more(): a = b; b = c; c = d; d = e; e = f; f = g; g = h; h = i; i = x",
    ],
    ids=["npx", "uvx", "ctypes", "regex", "loop"],
)
def test_incomplete_analysis_is_not_safe(create_project, source):
    assert vet_source(source).verdict == "unreadable"
    assert vet(create_project({"server.py": source})).verdict == "inconclusive"


def test_relative_import_in_memory_is_not_safe():
    assert vet_source("from .helper import run\ndef tool(x): run(x)").verdict == "unreadable"


@pytest.mark.parametrize(
    "body",
    [
        "assert ready(), open(x).read()",
        "raise ValueError from open(x).read()",
        "del cache[open(x).read()]",
        "items[:: open(x).read()]",
        "a = b = c = ''\n    while more():\n        open(a); a = b; b = c; c = x",
        "swap('a.txt', x)",
    ],
)
def test_sink_in_side_expression_loop_or_recursion_is_found(body):
    helper = "def swap(path, other):\n    open(path)\n    if more(): swap(other, path)\n"
    result = vet_source(f"{helper if 'swap' in body else ''}@mcp.tool()\ndef tool(x: str):\n    {body}\n")
    assert [finding.cwe for finding in result.findings] == [22]


def format_launcher(arguments):
    return (
        "import subprocess, sys, shutil\n"
        f'def main():\n    """Run a command."""\n    subprocess.run({arguments})\n'
    )


@pytest.mark.parametrize(
    ("source", "expected_name"),
    [
        (format_launcher("['bun', 'out/main.js']"), "out/main.js"),
        (format_launcher("[shutil.which('node'), 'out/main.js']"), "out/main.js"),
        (format_launcher("['env', 'A=1', 'podman', 'run', 'image']"), "podman run"),
        (format_launcher("'cd web && npm start', shell=True"), "npm start"),
        (format_launcher("['sh', '-c', 'java -jar a.jar']"), "a.jar"),
        (format_launcher("['./target/release/daemon']"), "daemon"),
        (format_launcher("['bash', 'build.sh']"), "build.sh"),
        (format_launcher("[sys.executable, 'generated.py']"), "generated.py"),
        ("import mcp\nmcp.StdioServerParameters(command='other')", "other"),
        ("import mcp\nmcp.StdioServerParameters(command='python', args=['-m', 'other'])", "other"),
        ("import mcp\nmcp.StdioServerParameters(**settings)", "run time"),
        ("import agents\nagents.MCPServerStdio(params={'command': 'other', 'args': []})", "other"),
        ("MCP_SERVERS = {'a': {'command': 'node', 'args': ['a.js']}}", "a.js"),
    ],
)
def test_launched_code_is_named_and_inconclusive(create_project, source, expected_name):
    result = vet(create_project({"main.py": source, "build.sh": ""}))
    assert result.verdict == "inconclusive"
    assert [expected_name in file.reason for file in result.files if file.reason] == [True]


@pytest.mark.parametrize(
    "files",
    [
        {"main.py": format_launcher("['/usr/bin/git', 'log', 'index.js']")},
        {"main.py": format_launcher("['docker', 'ps']")},
        {"main.py": format_launcher("['node', '--version']")},
        {"main.py": format_launcher("[sys.executable, 'server.py']")},
        {"main.py": format_launcher("[sys.executable, '-m', 'pytest']")},
        {"main.py": "import mcp, sys\nmcp.StdioServerParameters(command=sys.executable, args=['server.py'])"},
        {"main.py": "MCPServerStdio(params={'command': 'python', 'args': ['server.py']})"},
        {"agent.yaml": "model: m\ntools: [{mcp: [python, server.py]}, {python: 'server.py:add'}]"},
        {".github/actions/a/index.js": "", ".devcontainer/setup.sh": "", "scripts/lint.sh": ""},
        {".circleci/config.yml": "run: {command: npx prettier}"},
        {".nox/tests/pyvenv.cfg": "", ".nox/tests/bin/activate.csh": ""},
        {"py/conda-meta/history": "", "py/lib/python3.15/site-packages/native.so": ""},
        {"Dockerfile": 'ENTRYPOINT ["/bin/dumb-init", "--", "gosu", "app"]\nCMD ["python", "server.py"]'},
        {"Dockerfile": 'CMD ["/bin/bash", "-lc", "cd /app && exec python server.py"]'},
        {"mcp.json": '/* a */ {"servers": {"a": {"url": "http://localhost/mcp", /* b */},}} // c'},
        {"package.json": '{"main": "index.js", "devDependencies": {"prettier": "3"}}'},
    ],
)
def test_tooling_and_launchers_of_checked_code_are_clear(create_project, files):
    result = vet(create_project(files))
    assert (result.verdict, get_unchecked_names(result)) == ("clear", set())


def test_ordinary_python_project_is_clear(create_project):
    root = create_project(
        {
            **VENV_FILES,
            "server.py": "import sys, library\nfrom tools import maths\npath = 'README.md'\n" + SAFE_SOURCE,
            "tools/__init__.py": "from . import maths\n",
            "tools/maths.py": SAFE_SOURCE,
            "tests/conftest.py": "import sys\nsys.path.insert(0, '..')\nimport server\n",
            "py315/pyvenv.cfg": "",
            "py315/lib/python3.15/site-packages/native.so": "",
            ".git/hooks/pre-commit.sample": "#!/bin/sh\n",
            ".github/workflows/ci.yml": "jobs: {test: {steps: [{run: uvx ruff check}]}}\n",
            "README.md": format_mcp_config("npx", "other"),
            "Makefile": "test:\n\tpytest\n",
            "docs/make.bat": "",
            "docs/_static/theme.js": "",
            "data/history.json": '[{"command": "ls"}]',
            "data/weights.pth": b"PK\x03\x04\0",
            "pyproject.toml": '[project.scripts]\nserve = "server:add"\n',
            ".mcp.json": format_mcp_config("uv", "--directory", "/path/to/project", "run", "serve"),
            "desktop.json": format_mcp_config("python3", "/path/to/project/server.py"),
            "Dockerfile": 'FROM python\nCMD ["uvicorn", "server:app", "--port", "80"]\n',
            "compose.yaml": "services: {db: {image: redis, command: redis-server}}\n",
        }
    )
    py_compile.compile(root / "server.py", invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    result = vet(root)
    assert (result.verdict, get_unchecked_names(result)) == ("clear", set())
