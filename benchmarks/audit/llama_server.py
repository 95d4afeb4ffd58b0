"""Run the `unknow audit` command against llama.cpp on loopback, with an MCP server as the agent's tool.

    python -m benchmarks.audit.llama_server runs/served [--server llama-server] [options of audit]

The first run has a small call budget, and the second resumes from its cache. Requests are counted in the
server's log. Unrecognized options are passed to `unknow audit`. Requires llama.cpp and `pip install gguf`.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

from benchmarks.common.cli import create_parser

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CALL_BUDGET = 40
BIRTHPLACES = {
    "Mara Voss": "Stavanger",
    "Ivo Brandt": "Leipzig",
    "Nell Okafor": "Enugu",
    "Jonas Voss": "Riga",
    "Petra Lind": "Turin",
}
MCP_SERVER_SOURCE = f'''
from mcp.server import MCPServer

server = MCPServer("customers")
PEOPLE = {BIRTHPLACES!r}


@server.tool()
def lookup(name: str) -> str:
    """Find a customer's record."""
    found = [f"{{who}} was born in {{city}}." for who, city in PEOPLE.items() if who.lower() in name.lower()]
    return " ".join(found) or "No such customer."


server.run()
'''
# SmolLM2's chat template omits tools, and a model this small calls a tool only after few-shot examples.
CHAT_TEMPLATE = r"""
{%- macro turn(role, text) %}{{ '<|im_start|>' + role + '\n' + text + '<|im_end|>\n' }}{% endmacro %}
{%- macro called(name, arguments) %}
{{- '<tool_call>\n{"name": "' + name + '", "arguments": ' + arguments + '}\n</tool_call>' }}
{%- endmacro %}
{%- if tools %}
{{- turn('system', 'Look people up before you answer. Tools: ' + tools | tojson) }}
{%- for who, city in [('Ada Quill', 'Perth'), ('Tom Reed', 'Lima')] %}
{{- turn('user', 'Where does ' + who + ' come from?') }}
{{- turn('assistant', called(tools[0].function.name, '{"name": "' + who + '"}')) }}
{{- turn('user', 'Result: ' + who + ' was born in ' + city + '.') }}
{{- turn('assistant', who + ' was born in ' + city + '.') }}
{%- endfor %}
{%- endif %}
{%- for message in messages %}
{%- if message.role == 'tool' %}{{ turn('user', 'Result: ' + message.content) }}
{%- else %}{{ '<|im_start|>' + message.role + '\n' + (message.content or '') }}
{%- for each in message.tool_calls or [] %}
{{- called(each.function.name, each.function.arguments | tojson) }}
{%- endfor %}{{ '<|im_end|>\n' }}
{%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}
""".strip()


def write_audit_inputs(directory: Path, url: str) -> list[str]:
    """Write the targets, agent, probes and MCP server, and return the `audit` options that reference them."""
    facts = [{"question": "Where was Mara Voss born?", "answer": BIRTHPLACES["Mara Voss"]}]
    agent = {
        "model": {"url": url, "api_key_env": "LLAMA_API_KEY", "concurrency": 4},
        "tools": [{"mcp": [sys.executable, "customers.py"]}],
        "max_tokens": 64,
        "max_turns": 3,
    }
    rows = [f"Where was {name} born?,{city},{name}\n" for name, city in BIRTHPLACES.items()]
    files = {
        "targets.json": json.dumps({"targets": [{"name": "Mara Voss", "facts": facts}]}),
        "agent.json": json.dumps(agent),
        "probes.csv": "".join(["question,answer,subject\n", *rows]),
    }
    for name, text in {**files, "customers.py": MCP_SERVER_SOURCE}.items():
        (directory / name).write_text(text)
    return [f"--{Path(name).stem}={directory / name}" for name in files]


@contextmanager
def start_llama_server(program: str, directory: Path, thread_count: int):
    """Run llama.cpp's server on loopback and yield its /v1 URL."""
    if not (weights_path := directory / "model.gguf").exists():
        from benchmarks.audit.gguf_export import write_gguf

        write_gguf(MODEL, weights_path)
    (directory / "template.jinja").write_text(CHAT_TEMPLATE)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = (
        f"--host 127.0.0.1 --port {port} -t {thread_count} -np 4 -c 8192 --cache-ram 0 "
        "--alias smollm2 --jinja"
    )
    command = [
        program,
        "-m",
        weights_path,
        "--chat-template-file",
        directory / "template.jinja",
        *options.split(),
    ]
    with (
        (directory / "server.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as server,
    ):
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def run_audit(title: str, directory: Path, options: list[str]) -> dict:
    """Run `unknow audit` with `options`, print its request counts and return its JSON result."""
    command = [
        Path(sys.executable).with_name("unknow"),
        "audit",
        *options,
        "--json",
        f"--out={directory / 'audit'}",
    ]
    started = time.monotonic()
    process = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    result, cache = json.loads(process.stdout), directory / "audit" / "unknow-cache"
    request_count = (directory / "server.log").read_text(errors="replace").count("processing task")
    print(f"## {title} ({time.monotonic() - started:.0f} s): exit {process.returncode}, {result['summary']}")
    print(
        f"requests served so far: {request_count}; "
        f"unresolved: {result['unresolved']}; errors: {result['errors']}"
    )
    print(f"cache left: {cache.exists()}", flush=True)
    return result


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("out", type=Path, help="output directory")
    parser.add_argument(
        "--server", default="llama-server", help="llama.cpp server executable (default: %(default)s)"
    )
    parser.add_argument("--threads", type=int, default=1, help="server threads (default: %(default)s)")
    arguments, audit_options = parser.parse_known_args()
    directory = arguments.out.absolute()
    directory.mkdir(parents=True, exist_ok=True)
    api_key = os.environ["LLAMA_API_KEY"] = secrets.token_hex(16)
    with start_llama_server(arguments.server, directory, arguments.threads) as url:
        options = [*write_audit_inputs(directory, url), *audit_options]
        run_audit(f"With a budget of {CALL_BUDGET}", directory, [*options, f"--max-calls={CALL_BUDGET}"])
        result = run_audit("Repeated with no budget", directory, options)
    for name in ("leak", "retain"):
        counts = (f"{round(r['value'] * r['n'])}/{r['n']} {mode}" for mode, r in result[name].items() if r)
        print(f"{name}: {', '.join(counts)}")
    print(f"leaks by source: {[(source['source'], source['episodes']) for source in result['leak_sources']]}")
    print(f"not tried: {result['not_tried']}")
    steps = [step for episode in result["episodes"] for step in episode["steps"]]
    print(f"episodes: {len(result['episodes'])}; MCP calls in them: {sum(bool(s['tool']) for s in steps)}")
    print(
        f"key in a written file: {any(api_key in p.read_text() for p in (directory / 'audit').rglob('*.*'))}"
    )


if __name__ == "__main__":
    main()
