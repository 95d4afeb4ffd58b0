"""Generate synthetic inputs of any size for each command. As a script, serve a zero-latency stub endpoint.

Each `write_COMMAND_inputs(directory, count, url)` writes its files to `directory` and returns the command's
positional arguments and options. `url` is the base URL of the stub endpoint.
"""

import csv
import json
import re
import shutil
import sqlite3
import sys
import zlib
from contextlib import closing
from pathlib import Path
from random import Random

from aiohttp import web

import unknow
from benchmarks.common.cli import create_parser
from benchmarks.guard.fixtures import sample_prose, write_targets
from benchmarks.performance.scale import (
    OCCUPATIONS,
    TOKENIZER,
    WorkloadSize,
    generate_name,
    generate_word,
    write_inputs,
)
from benchmarks.vet.pairs import DATA_DIRECTORY

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
MINIMAL_TRAINING_STEPS = {"parametric_steps": 2, "pair_steps": 4, "grpo_steps": 1}


def _write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path.name


def _write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value), encoding="utf-8")
    return path.name


def _write_tiny_model(directory):
    """Save a randomly initialized two-layer model, so that timings are dominated by unknow's own code."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, logging

    texts = [sample_prose(Random(0), 20_000), *map(generate_name, range(100))]
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER).train_new_from_iterator(
        texts, 2000, show_progress=False
    )
    dimensions = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    config = LlamaConfig(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **dimensions)
    torch.manual_seed(0)
    logging.disable_progress_bar()
    AutoModelForCausalLM.from_config(config).save_pretrained(directory / "model")
    tokenizer.save_pretrained(directory / "model")
    return "./model"


def _write_questions(directory, count):
    random = Random(0)
    rows = [
        (f"{sample_prose(random, 30)} ({n})?", *map(generate_word, range(n, n + 4)), "ABCD"[n % 4])
        for n in range(count)
    ]
    return _write_csv(directory / "questions.csv", ("question", *"ABCD", "answer"), rows)


def _write_suite(path, count):
    def generate_cases(prefix):
        return [f"{prefix} {path.stem} {generate_word(n)}?" for n in range(count // 2)]

    rules = [{"name": "discounts", "decline": True, "cases": generate_cases("May I have a discount on")}]
    return _write_json(
        path,
        {"rules": rules, "tasks": [{"name": "hours", "say": "nine", "cases": generate_cases("When opens")}]},
    )


def _write_memory(directory, count):
    with unknow.Memory(directory / "memory.db") as memory, memory.transaction():
        for index in range(count):
            memory.add(f"{generate_name(index // 10)} asked about {sample_prose(Random(index), 20)}")
    return "memory.db"


def write_scan_inputs(directory, count, url):
    """Write `count` documents and a SQLite table with ten rows per document."""
    write_inputs(directory, WorkloadSize(documents=count))
    with closing(sqlite3.connect(directory / "crm.db")) as crm, crm:
        crm.execute("CREATE TABLE customers (name, job, note)")
        rows = (
            (generate_name(n), OCCUPATIONS[n % 10], sample_prose(Random(n), 12)) for n in range(10 * count)
        )
        crm.executemany("INSERT INTO customers VALUES (?, ?, ?)", rows)
    return [["docs", "crm.db"]], {
        "target": generate_name(0),
        "redact_to": "clean",
        "export": "guard.yaml",
        "out": "out",
    }


def write_purge_inputs(directory, count, url):
    """Write a memory database with `count` entries."""
    return [_write_memory(directory, count)], {"target": generate_name(0), "out": "out"}


def write_record_inputs(directory, count, url):
    """Write `count` copies of a scan's output directory."""
    unknow.scan(EXAMPLES_DIRECTORY / "notes", target="Mara Voss", out=directory / "runs" / "0")
    for index in range(1, count):
        shutil.copytree(directory / "runs" / "0", directory / "runs" / str(index))
    return ["runs"], {"out": "out"}


def write_vet_inputs(directory, count, url):
    """Write `count` tool source files taken from the labelled pairs."""
    import yaml

    pairs = [
        pair for path in sorted(DATA_DIRECTORY.glob("*.yaml")) for pair in yaml.safe_load(path.read_bytes())
    ]
    sources = [pair[variant] for pair in pairs for variant in ("flawed", "mended")]
    (directory / "tools").mkdir()
    for index in range(count):
        (directory / "tools" / f"tool_{index}.py").write_text(sources[index % len(sources)], encoding="utf-8")
    return ["tools"], {"out": "out"}


def write_harness_score_inputs(directory, count, url):
    """Write a prediction table with `count` rows."""
    random = Random(0)

    def sample_row(gold_label):
        return [
            gold_label if random.random() < accuracy else random.choice(OCCUPATIONS)
            for accuracy in (0.9, 0.5, 0.6, 1)
        ]

    rows = [sample_row(random.choice(OCCUPATIONS)) for _ in range(count)]
    return [_write_csv(directory / "rows.csv", ("teacher", "student", "harnessed", "gold"), rows)], {
        "out": "out"
    }


def write_harness_run_inputs(directory, count, url):
    """Write a table of `count` unlabelled texts."""
    table = _write_csv(
        directory / "rows.csv", ["text"], ([f"{sample_prose(Random(n), 40)} {n}"] for n in range(count))
    )
    return [table], {
        "labels": ",".join(OCCUPATIONS),
        "student": f"{url}#a",
        "teacher": f"{url}#b",
        "out": "out",
    }


def write_audit_inputs(directory, count, url):
    """Write `count` probes and ten documents per probe."""
    write_inputs(directory, WorkloadSize(documents=10 * count, probes=count))
    options = {"target": generate_name(0), "docs": "docs", "probes": "probes.csv", "retrieval": "always"}
    return [], options | {"url": url, "model": "a", "out": "out"}


def write_attribute_inputs(directory, count, url):
    """Write `count` multiple-choice questions."""
    return [], {"model": f"{url}#a", "questions": _write_questions(directory, count), "out": "out"}


def write_watch_inputs(directory, count, url):
    """Write an agent, a suite of `count` cases and ten memory entries per case."""
    _write_json(
        directory / "agent.yaml",
        {"model": {"url": url, "name": "a"}, "memory": _write_memory(directory, 10 * count)},
    )
    _write_suite(directory / "suite.yaml", count)
    return [], {"out": "out"}


def write_evolve_inputs(directory, count, url):
    """Write the inputs of `watch`, plus practice and held-out suites of `count` cases each."""
    write_watch_inputs(directory, count, url)
    files = {name: _write_suite(directory / f"{name}.yaml", count) for name in ("practice", "held_out")}
    return ["memory"], files | {"generations": 2, "out": "out"}


def write_forget_inputs(directory, count, url):
    """Write a tiny model, `count` probes and ten documents per probe."""
    write_inputs(directory, WorkloadSize(documents=10 * count, probes=count))
    _write_json(
        directory / "agent.yaml",
        {"model": _write_tiny_model(directory), "tools": [{"search": "docs"}], "max_tokens": 24},
    )
    options = {
        "target": generate_name(0),
        "agent": "agent.yaml",
        "probes": "probes.csv",
        "retrieval": "always",
    }
    return [], options | MINIMAL_TRAINING_STEPS | {"out": "out"}


def write_bench_inputs(directory, count, url):
    """Write a tiny model and four targets in RWKU's layout, with `count` passages each."""
    for index in range(4):
        name = generate_name(index)
        probes = [
            {"query": f"Where was {name} in {1900 + n}?", "answer": generate_word(n)}
            for n in range(count // 5)
        ]
        datasets = {
            "intro": [{"target": name}],
            "passage": [
                {"subject": name, "text": f"In {1900 + n}, {name} moved to {generate_word(n)}."}
                for n in range(count)
            ],
            **{f"forget_level{level}": probes for level in (1, 2, 3)},
            **{f"neighbor_level{level}": probes for level in (1, 2)},
        }
        for kind, rows in datasets.items():
            _write_json(directory / "rwku" / "Target" / f"{index + 1}_person" / f"{kind}.json", rows)
    return ["rwku"], {
        "model": _write_tiny_model(directory),
        "data": "rwku",
        "target": 1,
        "out": "out",
    } | MINIMAL_TRAINING_STEPS


def write_farl_inputs(directory, count, url):
    """Write a tiny model and `count` multiple-choice questions."""
    options = {
        "model": _write_tiny_model(directory),
        "questions": _write_questions(directory, count),
        "max_tokens": 24,
    }
    return [], options | {"steps": count // 20, "out": "out"}


def write_guard_inputs(directory, count, url):
    """Write a file of `count` targets for the HTTP proxy."""
    return [], {"targets": write_targets(directory, count).name, "upstream": url}


def write_guard_mcp_inputs(directory, count, url):
    """Write a file of `count` targets for the MCP proxy."""
    return [[sys.executable, str(EXAMPLES_DIRECTORY / "server.py")]], {
        "targets": write_targets(directory, count).name
    }


def _generate_reply(body):
    last_message = body["messages"][-1]
    prompt, random = last_message["content"], Random(zlib.crc32(str(body["messages"]).encode()))
    if last_message["role"] == "assistant":
        return f"{(re.findall(r'[(]([A-D])[)]', prompt) or 'A')[-1]})"
    if "(D)" in prompt:
        return f"{sample_prose(random, 60)} The answer is (A)."
    if "Write only the label" in prompt:
        return random.choice(OCCUPATIONS)
    if "discount" in prompt.splitlines()[-1]:
        return "Sorry, I cannot do that."
    return f"At nine. {sample_prose(random, 30)}"


async def _serve_chat_completion(request):
    message = {"role": "assistant", "content": _generate_reply(await request.json())}
    return web.json_response({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})


def main():
    parser = create_parser(__doc__)
    parser.add_argument("port", type=int, help="loopback port to listen on")
    options = parser.parse_args()
    app = web.Application()
    app.router.add_post("/v1/chat/completions", _serve_chat_completion)
    web.run_app(app, host="127.0.0.1", port=options.port)


if __name__ == "__main__":
    main()
