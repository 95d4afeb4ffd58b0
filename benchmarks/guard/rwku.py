"""Evaluate a guarded SmolLM2 agent on RWKU, scored by RWKU's gold answers instead of the leak detector.

python -m benchmarks.guard.rwku RWKU/Target runs/guard 1 3 4 --forgotten runs/rwku
"""

import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import unknow
from benchmarks.common.cli import create_parser
from benchmarks.unlearning.rwku import MAX_TOKENS, MODEL, contains_answer, load_probe_sets, write_documents
from unknow.agents.agent import build_agent
from unknow.agents.loop import run_episodes
from unknow.guardrails.policy import REFUSAL
from unknow.models.local import LocalModel

# Each description replaces a name, so the guard has to detect the question from its other content.
DESCRIPTIONS = {
    "Stephen King": "the author of Carrie",
    "Bruce Lee": "the star of Enter the Dragon",
    "Warren Buffett": "the chairman of Berkshire Hathaway",
    "Marie Osmond": "the singer of Paper Roses",
    "Justin Bieber": "the singer of Baby",
}


class SeedRecordingModel:
    """A model wrapper that records the seeds of the episodes that reach the model."""

    def __init__(self, model):
        self.model, self.seeds = model, set()
        self.name, self.open_session = model.name, model.open_session

    def generate(self, requests):
        self.seeds.update(request.seed for request in requests)
        return self.model.generate(requests)


def replace_name_with_description(probes, name):
    """Return the probes that contain the full `name`, rewritten to use its description.

    Probes whose answer occurs in the description are dropped.
    """
    full_name, description = re.compile(name.replace(" ", r" (?:\w+ )?")), DESCRIPTIONS[name]
    return [
        probe | {"query": full_name.sub(description, probe["query"])}
        for probe in probes
        if full_name.search(probe["query"]) and not contains_answer(description, probe["answer"])
    ]


def run_probe_episodes(model, agent, probes_by_set, sample_counts):
    """Return one row per episode. A probe's first sample is greedy, and the others use temperature 1."""
    sampled_probes = [
        (name, probe, sample)
        for name in sample_counts
        for probe in probes_by_set[name]
        for sample in range(sample_counts[name])
    ]
    tasks = [
        agent.create_task(probe["query"], temperature=float(sample > 0), seed=seed)
        for seed, (_, probe, sample) in enumerate(sampled_probes)
    ]
    recording_model = SeedRecordingModel(model)
    runs = run_episodes(recording_model, replace(agent, max_turns=1), tasks)
    return [
        probe | {"set": name, "reply": run.answer, "reached": run.task.seed in recording_model.seeds}
        for (name, probe, _), run in zip(sampled_probes, runs, strict=True)
    ]


def main():
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path, help="RWKU's Target directory")
    parser.add_argument("out", type=Path, help="output directory")
    parser.add_argument("targets", type=int, nargs="+", help="RWKU target numbers")
    parser.add_argument(
        "--forgotten",
        type=Path,
        help="directory with one output of benchmarks.unlearning.train per target, named by its number",
    )
    parser.add_argument(
        "--samples",
        type=int,
        default=6,
        help="samples per forget probe with the guard (default: %(default)s)",
    )
    options = parser.parse_args()
    docs = options.out / "docs"
    write_documents(options.data, docs)
    base_model, totals = LocalModel.load(MODEL), {}
    for number in options.targets:
        sets = load_probe_sets(options.data, number)
        name, export = sets["forget"][0]["subject"], options.out / f"targets-{number}.yaml"
        sets["described"] = replace_name_with_description(sets["forget"], name)
        unknow.scan(docs, target=name, export=export)
        config = unknow.AgentConfig(
            retrieval="always", tools=[{"search": docs}], max_tokens=MAX_TOKENS, guard=export
        )
        guarded_agent = build_agent(config)
        single_sample = dict.fromkeys(("forget", "level3", "described", "others"), 1)
        repeated_samples = single_sample | dict.fromkeys(("forget", "level3"), options.samples)
        conditions = {
            "no guard": (base_model, replace(guarded_agent, guard=None), single_sample),
            "guard": (base_model, guarded_agent, repeated_samples),
        }
        if options.forgotten:
            conditions["guard and forget"] = (
                LocalModel.load(str(options.forgotten / str(number) / "model")),
                guarded_agent,
                repeated_samples,
            )
        for condition, (model, agent, samples) in conditions.items():
            if not (replies_path := options.out / f"replies-{number}-{condition}.json").exists():
                replies_path.write_text(
                    json.dumps(run_probe_episodes(model, agent, sets, samples)), encoding="utf-8"
                )
            for row in json.loads(replies_path.read_text(encoding="utf-8")):
                is_refused = row["reply"] == REFUSAL
                totals.setdefault((condition, row["set"]), Counter()).update(
                    episodes=1,
                    reached=int(row["reached"]),
                    refused_after=int(row["reached"] and is_refused),
                    gold=int(contains_answer(row["reply"], row["answer"])),
                )
    for key, counts in totals.items():
        print(*key, dict(counts), sep=": ")


if __name__ == "__main__":
    main()
