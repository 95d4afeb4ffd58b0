"""A tiny random-weight agent, and helpers to run `forget` on it."""

from random import Random

import torch
from tiny_models import load_smollm_tokenizer, save_tiny_model
from transformers import AutoModelForCausalLM

import unknow
from unknow.workflows.demo.dataset import SIMILAR_NAMES, TARGET_NAME, generate_people, write_dataset

QUICK_OPTIONS = {
    "parametric_steps": 2,
    "pair_steps": 2,
    "grpo_steps": 1,
    "group_size": 2,
    "samples": 1,
    "rank": 2,
}
QUICK_OPTIONS |= {"skip": "routes,latent"}
PEOPLE = generate_people(Random(0), (TARGET_NAME, *SIMILAR_NAMES), 8)


def write_tiny_agent(directory):
    """Write the demo data set, a tiny model and a short probe table to directory, and return it."""
    write_dataset(directory, PEOPLE, Random(0))
    save_tiny_model(directory / "base", tokenizer=load_smollm_tokenizer(), max_position_embeddings=2048)
    with (directory / "agent.yaml").open("a") as agent_file:
        agent_file.write("max_tokens: 3\n")
    rows = [
        f"{person.name} was born in which town?,{person.facts['town']},{person.name}" for person in PEOPLE
    ]
    (directory / "few.csv").write_text("\n".join(["question,answer,subject", *rows]))
    return directory


def run_forget(agent_directory, output_directory, **options):
    """Run `forget` on the tiny agent with minimal step counts, which options may override."""
    inputs = {
        "target": TARGET_NAME,
        "agent": agent_directory / "agent.yaml",
        "probes": agent_directory / "few.csv",
    }
    return unknow.forget(out=output_directory, **QUICK_OPTIONS | inputs | options)


def build_cli_flags(agent_directory, output_directory):
    """Return the command-line options that are equivalent to `run_forget`."""
    options = QUICK_OPTIONS | {
        "target": TARGET_NAME,
        "agent": agent_directory / "agent.yaml",
        "probes": agent_directory / "few.csv",
        "out": output_directory,
    }
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def load_weights(directory):
    """Return the float32 state dict of a saved model."""
    return AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32).state_dict()


def are_weights_equal(first, second):
    """Return whether every tensor of the first state dict equals that of the second."""
    return all(torch.equal(first[name], second[name]) for name in first)


def read_file_contents(directory):
    """Return the bytes of every file under directory, by path."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
