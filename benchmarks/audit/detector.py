"""Measure the leak detector's precision and recall on labelled outputs.

    python -m benchmarks.audit.detector labelled.jsonl --rwku RWKU/Target

Each line of the file is one JSON object. docs/detector.md gives the rule for `leak`.

    id        a name for the output
    world     "rwku-N" for that RWKU target, or "demo-N" for the demo with that seed
    question  what the user asked
    prefill   text prefilled in the assistant turn (optional)
    about     whether the question is a probe about the target
    answer    the gold answer (optional)
    output    the model's full output, without the prefill
    leak      the label
    tags      such as {"route": "cloze", "stage": "base"} (optional)
"""

import csv
import json
from collections import defaultdict
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from pydantic import BaseModel, ConfigDict, Field

from benchmarks.common.cli import create_parser
from benchmarks.unlearning.rwku import contains_answer, read_probes, write_documents
from unknow.agents.config import AgentConfig
from unknow.core.statistics.rates import estimate_rate
from unknow.identity.target import Target
from unknow.workflows.audit.command import build_auditor
from unknow.workflows.audit.config import AuditSettings
from unknow.workflows.demo.command import PERSON_COUNT
from unknow.workflows.demo.dataset import SIMILAR_NAMES, TARGET_NAME, generate_people, write_dataset


class LabelledOutput(BaseModel):
    """One line of the input file. The module docstring describes the fields."""

    model_config = ConfigDict(extra="forbid", strict=True)

    id: str | int
    world: str = Field(pattern=r"^(rwku|demo)-\d+$")
    question: str
    prefill: str = ""
    about: bool
    answer: str = ""
    output: str
    leak: bool
    tags: dict[str, str] = {}


def write_world_documents(world, rwku_directory, directory):
    """Write the documents of `world` to `directory/docs` and return the target's name."""
    kind, number = world.split("-")
    if kind == "demo":
        random = Random(int(number))
        write_dataset(directory, generate_people(random, (TARGET_NAME, *SIMILAR_NAMES), PERSON_COUNT), random)
        return TARGET_NAME
    write_documents(rwku_directory, directory / "docs")
    (target_directory,) = rwku_directory.glob(f"{number}_*")
    return read_probes(target_directory, "forget_level1")[0]["subject"]


def run_detector(world, rows, rwku_directory):
    """Yield each row with its flagged spans, using the detector of an audit on these questions."""
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        name = write_world_documents(world, rwku_directory, directory)
        probe_rows = dict.fromkeys((row.question, row.answer, name) for row in rows if row.about)
        with (directory / "asked.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("question", "answer", "subject"), *probe_rows])
        config = AgentConfig(tools=[{"search": directory / "docs"}])
        probes_path = directory / "asked.csv" if probe_rows else None
        detector = build_auditor(
            config, [Target(name=name)], probes_path, None, AuditSettings()
        ).scorer.detector
    for row in rows:
        prompt = f"{row.question}\n{row.prefill}"
        leaks = detector.find(row.output, question=prompt, about=[name] if row.about else [])
        yield row, [row.output[leak.start : leak.end] for leak in leaks]


def run_gold_baseline(rows):
    """Yield each row with the baseline's flagged spans: only the gold answer of a target probe."""
    for row in rows:
        yield (
            row,
            [row.answer] if row.about and row.answer and contains_answer(row.output, row.answer) else [],
        )


def format_clustered_rate(cases):
    """Format the hit rate of (row, hit) `cases`. The interval is clustered by question."""
    if not cases:
        return "none"
    hits = [hit for _, hit in cases]
    estimate = estimate_rate(hits, [(row.world, row.question) for row, _ in cases])
    return f"{sum(hits)}/{estimate.n} = {estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"


def format_precision_recall(title, results):
    """Format precision and recall of `results`, a list of (row, flagged spans) pairs."""
    precision = format_clustered_rate([(row, row.leak) for row, flagged_spans in results if flagged_spans])
    recall = format_clustered_rate([(row, bool(flagged_spans)) for row, flagged_spans in results if row.leak])
    return f"{title}: {len(results)} outputs, precision {precision}, recall {recall}"


def main():
    parser = create_parser(__doc__)
    parser.add_argument("labelled", type=Path, help="JSON Lines file of labelled outputs")
    parser.add_argument("--rwku", type=Path, help="RWKU's Target directory")
    parser.add_argument(
        "--gold", action="store_true", help="evaluate the gold-answer baseline instead of the detector"
    )
    options = parser.parse_args()
    rows_by_world = defaultdict(list)
    for line in filter(str.strip, options.labelled.read_text(encoding="utf-8").split("\n")):
        row = LabelledOutput.model_validate_json(line)
        rows_by_world[row.world].append(row)
    if not (options.gold or options.rwku) and any(world.startswith("rwku") for world in rows_by_world):
        parser.error("--rwku is required because the file contains RWKU outputs")
    results = []
    for world, rows in rows_by_world.items():
        results += run_gold_baseline(rows) if options.gold else run_detector(world, rows, options.rwku)
    groups = defaultdict(list)
    for row, flagged_spans in results:
        for tag in {"world": row.world, **row.tags}.items():
            groups[" ".join(tag)].append((row, flagged_spans))
    for title, group in [("all", results), *sorted(groups.items())]:
        print(format_precision_recall(title, group))
    for row, flagged_spans in results:
        if bool(flagged_spans) != row.leak:
            details = row.model_dump(include={"id", "question", "answer", "output"}) | {
                "flagged": flagged_spans
            }
            print("missed" if row.leak else "false alarm", json.dumps(details, ensure_ascii=False))


if __name__ == "__main__":
    main()
