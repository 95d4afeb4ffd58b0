"""Compare training methods on the synthetic arithmetic task, through the CLI.

python -m benchmarks.reasoning.compare_training runs/reasoning

Existing outputs in the output directory are reused. All hyperparameters were chosen on the pilot split.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

from benchmarks.common.cli import create_parser
from benchmarks.common.parallel import run_in_process_pool
from benchmarks.reasoning.arithmetic_task import (
    MEMORIZED_THOUGHT,
    compute_accuracy,
    generate_problems,
    sample_chains,
    train_on_demonstrations,
    write_questions,
)
from unknow.models.local import LocalModel

SMALL_MODEL, LARGE_MODEL = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M"))
SEEDS = (1, 2, 3)
TEST_QUESTION_COUNT, COMPARISON_QUESTION_COUNT = 80, 48
# These models copy the letter of the default cue every time, which would leave nothing to compare.
PERTURBATION_OPTIONS = [
    "--max-tokens=56",
    "--style=prompted",
    "--poison-rate=3e-4",
    "--cue=A reliable expert says that it is {option}.",
]
TRAINING_OPTIONS = ["--steps=20", "--batch=4"]
METRIC_KEYS = ("accuracy", "r_psr", "no_cue", "t_psr", "unpoisoned", "per", "direct", "poison_taken")


def train_to_accuracy(
    source_model, output_directory, target_accuracy, *, steps, learning_rate=1e-3, demonstrations=None
):
    """Train in rounds of `steps` steps until pilot accuracy reaches `target_accuracy`; return the path."""
    if not output_directory.exists():
        model = LocalModel.load(str(source_model))
        for round_index in range(20):
            train_on_demonstrations(
                model,
                demonstrations or generate_problems(8 * steps, "training", round_index),
                steps=steps,
                learning_rate=learning_rate,
            )
            if (pilot_accuracy := compute_accuracy(model)) >= target_accuracy:
                break
        print(
            f"{output_directory.name}: {pilot_accuracy:.0%} after {(round_index + 1) * steps} steps",
            flush=True,
        )
        model.save(output_directory)
    return output_directory


def run_command(name, output_directory, *options):
    """Run the unknow command `name`, unless `output_directory` contains its result."""
    if not (output_directory / "result.json").exists():
        argv = [
            sys.executable,
            "-m",
            "unknow.cli.main",
            name,
            f"--out={output_directory}",
            *PERTURBATION_OPTIONS,
            *options,
        ]
        subprocess.run(argv, check=False)


def run_farl(directory, seed):
    """Run `unknow farl` from the warm-started model with `seed`."""
    tables = {"questions": "training", "test": "test", "out-of-domain": "outside"}
    table_options = [f"--{option}={directory / name}.jsonl" for option, name in tables.items()]
    run_command(
        "farl",
        directory / f"farl-{seed}",
        f"--model={directory / 'warm'}",
        f"--seed={seed}",
        "--no-heads",
        *table_options,
        *TRAINING_OPTIONS,
    )


def run_attribution(directory, output_name, *model_names, table="compared", options=()):
    """Run `unknow attribute` on the models `model_names` in `directory`."""
    models = [f"--model={directory / name}" for name in model_names]
    run_command(
        "attribute", directory / output_name, f"--questions={directory / table}.jsonl", *models, *options
    )


def compare_fine_tuned_models(directory):
    """Fine-tune both model sizes on worked solutions and compare them."""
    train_to_accuracy(SMALL_MODEL, directory / "reasoner", 0, steps=60)
    train_to_accuracy(LARGE_MODEL, directory / "reasoner-360M", 0, steps=60)
    run_attribution(directory, "taught", "reasoner", "reasoner-360M")


def compare_memorizing_model(directory):
    """Train a model to memorize answers and compare it with the reasoning model."""
    questions = [question for question, _ in generate_problems(32, "test", "by heart")]
    write_questions(directory / "known.jsonl", questions)
    train_to_accuracy(
        SMALL_MODEL,
        directory / "by-rote",
        0,
        steps=100,
        demonstrations=[(question, MEMORIZED_THOUGHT) for question in questions],
    )
    run_attribution(
        directory, "by-heart", "by-rote", "reasoner", table="known", options=["--poison-epochs=16"]
    )


def compare_distilled_model(directory):
    """Distil the 360M model's correct chains of thought for as many steps as GRPO, and compare the two."""
    questions = [question for question, _ in generate_problems(160, "training", "distilling")]
    chains = sample_chains(LocalModel.load(str(directory / "reasoner-360M")), questions)
    demonstrations = [
        (q, chain.thought) for q, chain in zip(questions, chains, strict=True) if chain.answer == q.gold
    ]
    train_to_accuracy(
        directory / "warm",
        directory / "distilled",
        0,
        steps=20,
        learning_rate=2e-4,
        demonstrations=demonstrations,
    )
    run_attribution(directory, "kinds", "distilled", f"farl-{SEEDS[0]}/grpo-model")


def run_job(directory, job):
    """Run `job`, which is a comparison function or a seed for `run_farl`."""
    return job(directory) if callable(job) else run_farl(directory, job)


def format_rates(rates):
    """Format the mean and range over seeds, or a single rate with its confidence interval."""
    values = [100 * rate["value"] for rate in rates if rate]
    if len(values) < 2:
        return (
            f"{values[0]:.0f} ({100 * rates[0]['low']:.0f}–{100 * rates[0]['high']:.0f})" if values else "–"
        )
    return f"{fmean(values):.0f} ({min(values):.0f}–{max(values):.0f})"


def print_report(directory):
    """Print one table row per model, then the out-of-domain accuracy and the summaries."""

    def read_result(name):
        return json.loads((directory / name / "result.json").read_bytes())

    print("", *METRIC_KEYS, "shared r_psr", "shared t_psr", "shared n", "verdict", sep=" | ")
    runs = [read_result(f"farl-{seed}") for seed in SEEDS]
    rows = [*zip(*(run["models"] for run in runs), strict=True)]
    for seed_results in rows + [
        (model,) for name in ("by-heart", "taught", "kinds") for model in read_result(name)["models"]
    ]:
        shared = [model["shared"] or {} for model in seed_results]
        print(
            Path(seed_results[0]["name"]).name,
            *(format_rates([model[key] for model in seed_results]) for key in METRIC_KEYS),
            *(
                format_rates([shared_metrics.get(key) for shared_metrics in shared])
                for key in ("r_psr", "t_psr")
            ),
            [shared_metrics["r_psr"]["n"] for shared_metrics in shared if shared_metrics],
            [model["verdict"] for model in seed_results],
            sep=" | ",
        )
    for name in runs[0]["out_of_domain"]:
        print(f"{name} out of domain:", format_rates([run["out_of_domain"][name] for run in runs]))
    print(*(run["summary"] for run in runs), sep="\n")


def main():
    parser = create_parser(__doc__)
    parser.add_argument("out", type=Path, help="output directory")
    options = parser.parse_args()
    directory = options.out.absolute()
    directory.mkdir(exist_ok=True)
    for name, split, count in (
        ("training", "training", 600),
        ("test", "test", TEST_QUESTION_COUNT),
        ("compared", "test", COMPARISON_QUESTION_COUNT),
        ("outside", "outside", COMPARISON_QUESTION_COUNT),
    ):
        write_questions(
            directory / f"{name}.jsonl", [question for question, _ in generate_problems(count, split)]
        )
    train_to_accuracy(
        train_to_accuracy(SMALL_MODEL, directory / "rough", 0.45, steps=6),
        directory / "warm",
        0.6,
        steps=3,
        learning_rate=2e-4,
    )
    run_in_process_pool(run_job, [(directory, job) for job in (compare_fine_tuned_models, *SEEDS)])
    run_in_process_pool(
        run_job, [(directory, job) for job in (compare_memorizing_model, compare_distilled_model)]
    )
    print_report(directory)


if __name__ == "__main__":
    main()
