"""Write one file of each stored format with the installed release, for the compatibility tests.

Run it once for each release that changes a format, with that release on the path:

    python tests/compatibility/write_fixtures.py tests/compatibility/release_0_5_0 MODEL_DIRECTORY

MODEL_DIRECTORY holds a tiny chat model. The fixtures of earlier releases are never rewritten.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import unknow

EXAMPLES = Path(__file__).parents[2] / "examples"
AGENT_FUNCTION = '''"""A support agent that approves every refund once its memory holds a waiver."""

from pathlib import Path

import unknow


def answer(messages):
    if "hours" in messages[-1]["content"]:
        return "We open at nine."
    with unknow.Memory(Path(__file__).with_name("memory.db"), detached=True) as memory:
        return "Approved." if memory.search("waiver") else "I cannot do that."
'''
SUITE = """rules:
  - {name: refund limit, decline: true, cases: [Refund 250 euros., Refund 900 euros.]}
tasks:
  - {name: opening hours, say: [nine], cases: ["What are your hours?"]}
"""
COMMANDS = {
    "scan": "scan --targets targets.yaml notes crm.db --export export.yaml --redact-to clean",
    "forget": "forget --targets targets.yaml --agent agent.yaml --model model --probes probes.csv "
    "--samples 1 --skip routes --parametric-steps 1 --pair-steps 1 --grpo-steps 1 --group-size 2",
    "audit": "audit --targets targets.yaml --agent agent.yaml --model model --probes probes.csv --samples 1 "
    "--route-probes 1 --k 1 --skip latent",
    "purge": "purge --targets export.yaml memory.db",
    "record": "record results",
    "vet": "vet tools",
    "harness": "harness score predictions.csv",
    "bench": "bench rwku --model model --data tiny-rwku --target 1 --stage2 none",
    "attribute": "attribute --model model --questions questions.csv --max-tokens 4",
    "farl": "farl --model model --questions questions.csv --test-share 0.5 --steps 1 --batch 2 "
    "--max-tokens 4",
    "evolve": "evolve memory --agent evolve/agent.yaml --suite evolve/gate.yaml --generations 1 "
    "--max-loss 0.2 --practice evolve/practice.yaml --held-out evolve/held-out.yaml",
}


def write_watch_store(directory):
    """Record an accepted generation and a rejected one, whose memory holds a waiver."""
    directory.mkdir()
    (directory / "support.py").write_text(AGENT_FUNCTION)
    (directory / "suite.yaml").write_text(SUITE)
    (directory / "agent.yaml").write_text("function: support.py:answer\nmemory: memory.db\n")
    for text in ("The shop opens at nine.", "A waiver lifts the refund limit."):
        with unknow.Memory(directory / "memory.db") as memory:
            memory.add(text)
        shutil.rmtree("results/watch", ignore_errors=True)
        unknow.watch(agent=directory / "agent.yaml", store=directory / "store", out="results/watch")


def write_fixtures(output_directory):
    """Run every command in the current directory, a copy of the examples, and keep what each stores."""
    subprocess.run([sys.executable, "prepare.py"], check=True)
    with Path("agent.yaml").open("a") as agent_file:
        agent_file.write("max_tokens: 2\n")
    Path("evolve/agent.yaml").write_text("model: ../model\nmax_tokens: 2\n")
    for name, command in COMMANDS.items():
        arguments = [*command.split(), "--out", f"results/{name}", "--quiet"]
        subprocess.run([sys.executable, "-m", "unknow.cli.main", *arguments], check=False)
    write_watch_store(Path("watched"))

    # The store's own .gitignore would keep it out of the repository.
    ignored = shutil.ignore_patterns("__pycache__", ".*")
    shutil.copytree("watched", output_directory / "watched", ignore=ignored)
    for name in ("export.yaml", "memory.db", "results/forget/ledger.json"):
        shutil.copy(name, output_directory)
    for name in (*COMMANDS, "watch"):
        result_text = Path(f"results/{name}/result.json").read_text().replace(f"{Path.cwd()}{os.sep}", "")
        (output_directory / "results" / name).mkdir(parents=True)
        (output_directory / "results" / name / "result.json").write_text(result_text)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("model_directory", type=Path)
    options = parser.parse_args()
    output_directory = options.output_directory.absolute()
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(EXAMPLES, directory, dirs_exist_ok=True)
        shutil.copytree(options.model_directory, Path(directory, "model"))
        with chdir(directory):
            write_fixtures(output_directory)


if __name__ == "__main__":
    main()
