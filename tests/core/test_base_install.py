"""The commands in a virtual environment that contains only the base dependencies."""

import json
import re
import shlex
import shutil
import socket
import subprocess
import sysconfig
import time
import tomllib
import venv
from importlib.metadata import distribution, version
from pathlib import Path

import anyio
import httpx2
import pyarrow
import pytest
from mcp import Client, StdioServerParameters
from mock_endpoint import serve_chat_endpoint
from packaging.requirements import Requirement
from pyarrow import parquet

import unknow

ROOT = Path(__file__).parents[2]
CLI = ["-c", "from unknow.cli.main import main; main()"]
TARGETS = "--targets targets.yaml"
AUDIT = f"audit {TARGETS} --agent agent.yaml --probes probes.csv --skip routes,latent"
HARNESS = "harness run alerts.csv --labels phishing,spam,valid"
EVOLVE = "--suite evolve/gate.yaml --practice evolve/practice.yaml --held-out evolve/held-out.yaml"


def resolve_base_distributions():
    """Return the installed distributions that the base dependencies require, transitively."""
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pending, visited = list(map(Requirement, dependencies)), set()
    while pending:
        parent = pending.pop()
        for extra in ("", *parent.extras):
            if (parent.name, extra) not in visited:
                visited.add((parent.name, extra))
                children = map(Requirement, distribution(parent.name).requires or ())
                pending += [
                    child for child in children if not child.marker or child.marker.evaluate({"extra": extra})
                ]
    return [distribution(name) for name, _ in visited]


@pytest.fixture(scope="module")
def base_python(tmp_path_factory):
    """Return the interpreter of a new environment with symlinks to the base dependencies."""
    directory = tmp_path_factory.mktemp("base")
    venv.create(directory, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": directory}))
    entries = {
        Path(installed.locate_file(name))
        for installed in resolve_base_distributions()
        for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}
    }
    for entry in entries:
        (site_packages / entry.name).symlink_to(entry)
    (site_packages / "unknow").symlink_to(Path(unknow.__file__).parent)
    (site_packages / "unknow.dist-info").mkdir()
    (site_packages / "unknow.dist-info/METADATA").write_text(f"Name: unknow\nVersion: {version('unknow')}\n")
    return str(directory / "bin" / "python")


@pytest.fixture(scope="module")
def url():
    with serve_chat_endpoint(lambda _: {"content": "I do not know."}) as server_url:
        yield server_url


@pytest.fixture
def run_command(base_python, url, tmp_path, monkeypatch):
    """Return a function that runs a command line in a copy of examples/, with URL replaced by `url`."""
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "examples"))
    Path("remote.yaml").write_text(f"model: {url}\n")
    Path("function.py").write_text("def respond(messages):\n    return 'I do not know.'\n")
    shutil.copy("evolve/gate.yaml", "suite.yaml")
    with unknow.Memory(Path("memory.db")) as memory:
        memory.add("Mara Voss asked when her order will arrive.")

    def run(command_line):
        arguments = shlex.split(command_line.replace("URL", url))
        return subprocess.run(
            [base_python, *CLI, *arguments], check=False, capture_output=True, text=True, timeout=120
        )

    return run


@pytest.mark.parametrize(
    "command_line",
    [
        f"scan {TARGETS} notes",
        f"purge {TARGETS} memory.db",
        "vet tools",
        "harness score predictions.csv",
        f"{HARNESS} --student URL --teacher URL",
        f"{AUDIT} --url URL --judge URL",
        f"audit {TARGETS} --agent function.py:respond --probes probes.csv --docs notes",
        "watch --agent remote.yaml",
        f"evolve memory --agent remote.yaml {EVOLVE} --generations 1",
    ],
)
def test_base_command_writes_report(run_command, command_line):
    process = run_command(f"{command_line} --out output --json")
    assert process.stdout, process.stderr
    assert json.loads(process.stdout)["versions"].keys() in ({"unknow", "openai"}, {"unknow", "bandit"})
    assert "</html>" in Path("output/report.html").read_text()


def test_record_reads_results(run_command):
    run_command(f"scan {TARGETS} notes --out runs/scan")
    process = run_command("record runs")
    assert process.returncode == 1, process.stderr


def test_attribute_names_extra_for_omitted_graphs(run_command):
    def continue_thought(body):
        letters = re.findall(r"answer is \((\w)\)", body["messages"][-1]["content"])
        return {"content": f"{letters[-1]})" if letters else "I do not know."}

    with serve_chat_endpoint(continue_thought) as model_url:
        process = run_command(f"attribute --model {model_url} --questions questions.csv --out output --json")
    assert process.stdout, process.stderr
    assert "pip install '.[graphs]'" in json.loads(process.stdout)["models"][0]["notes"][-1]


def test_guard_proxies_request(run_command, base_python, url):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    arguments = shlex.split(f"guard {TARGETS} --upstream {url} --port {port}")
    body = {"model": "test", "messages": [{"role": "user", "content": "Hello"}]}
    with subprocess.Popen([base_python, *CLI, *arguments]) as process:
        try:
            deadline, response = time.monotonic() + 60, None
            while response is None and process.poll() is None and time.monotonic() < deadline:
                try:
                    response = httpx2.post(
                        f"http://127.0.0.1:{port}/v1/chat/completions", json=body, timeout=60
                    )
                except httpx2.ConnectError:
                    time.sleep(0.1)
        finally:
            process.kill()
    assert response.json()["choices"][0]["message"]["content"] == "I do not know."


def test_guard_mcp_filters_tool_result(run_command, base_python):
    arguments = [*CLI, "guard-mcp", "--targets", "targets.yaml", "--", base_python, "server.py"]

    async def call_tool():
        async with Client(StdioServerParameters(command=base_python, args=arguments)) as client:
            return await client.call_tool("customers", {})

    result = anyio.run(call_tool)
    assert not result.is_error
    assert "Mara Voss" not in result.model_dump_json()


@pytest.mark.parametrize(
    "command_line",
    [
        f"forget {TARGETS} --agent agent.yaml",
        "bench rwku --model owner/model",
        "farl --model owner/model --questions questions.csv",
        "demo",
        AUDIT,
        f"{AUDIT} --url URL --judge owner/model",
        f"{AUDIT} --url URL --workers 2",
        "attribute --model owner/model --questions questions.csv",
        "attribute --model URL --questions questions.csv --embedding owner/model",
        f"{HARNESS} --student owner/model --teacher URL",
        f"{HARNESS} --student URL --teacher URL --embedding owner/model",
        "watch --agent evolve/agent.yaml --suite suite.yaml",
        f"evolve memory --agent evolve/agent.yaml {EVOLVE}",
        f"evolve model --agent remote.yaml {EVOLVE}",
        "vet tools --review owner/model",
    ],
)
def test_missing_train_extra_exits_before_writing(run_command, command_line):
    paths_before = set(Path().rglob("*"))
    process = run_command(f"{command_line} --out output")
    assert process.returncode == 2
    assert process.stderr.endswith("pip install '.[train]'\n"), process.stderr
    assert set(Path().rglob("*")) == paths_before


def test_missing_extra_raises_unknow_error_in_python(base_python, tmp_path):
    code = "from unknow import *; forget(target='Ann Lee', model='owner/model', out='output')"
    process = subprocess.run(
        [base_python, "-c", code], check=False, capture_output=True, text=True, cwd=tmp_path
    )
    assert "UnknowError: `forget` requires the `train` extra" in process.stderr
    assert not list(tmp_path.iterdir())


def test_parquet_without_pyarrow_is_never_skipped(run_command):
    parquet.write_table(pyarrow.table({"question": ["Who?"], "answer": ["Ann Lee"]}), "table.parquet")
    process = run_command("harness score table.parquet")
    assert process.returncode == 2
    assert "pip install '.[parquet]'" in process.stderr
    assert json.loads(run_command(f"scan {TARGETS} table.parquet --json").stdout)["verdict"] == "inconclusive"


def test_versions_include_installed_training_libraries():
    result = unknow.harness_score(ROOT / "examples" / "predictions.csv")
    assert list(result.versions) == ["unknow", "torch", "transformers", "peft", "openai"]
