"""Run `unknow harness run` with local models on two tasks and three seeds, and print ΔT against ΔG.

python -m benchmarks.harness.live DATA runs/harness
"""

import csv
import subprocess
import sys
from pathlib import Path

from scipy.stats import pearsonr

from benchmarks.common.cli import create_parser
from unknow.reporting.harness import describe_findings
from unknow.stores.tables import read_table
from unknow.workflows.harnesses.result import HarnessResult

STUDENT_MODEL, TEACHER_MODEL = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "1.7B"))
WEAKNESSES = {
    "CWE-79": "cross-site scripting",
    "CWE-89": "SQL injection",
    "CWE-787": "out-of-bounds write",
    "CWE-352": "cross-site request forgery",
    "CWE-434": "unrestricted file upload",
    "CWE-416": "use after free",
    "CWE-78": "OS command injection",
    "CWE-22": "path traversal",
}
SUBJECTS = ("elementary_mathematics", "formal_logic", "philosophy", "world_religions")
QUESTIONS_PER_SUBJECT = 80


def load_weakness_task(data_directory):
    """Return (vulnerability description, weakness name) pairs from CTIBench."""
    rows = read_table(data_directory / "ctibench" / "cti-rcm.tsv", ["description", "gt"])
    return [(row["description"], WEAKNESSES[row["gt"]]) for row in rows if row["gt"] in WEAKNESSES]


def load_subject_task(data_directory):
    """Return (question, subject name) pairs from MMLU."""
    examples = []
    for subject in SUBJECTS:
        with (data_directory / "mmlu" / f"{subject}_test.csv").open(encoding="utf-8", newline="") as file:
            examples += [(row[0], subject.replace("_", " ")) for row in csv.reader(file)][
                :QUESTIONS_PER_SUBJECT
            ]
    return examples


TASKS = {
    "weakness": (load_weakness_task, "Name the weakness behind the vulnerability."),
    "subject": (load_subject_task, "Name the school subject that the question belongs to."),
}


def run_harness(data_directory, output_directory, task, seed):
    """Return the result of `unknow harness run` for `task` and `seed`, reusing a saved one."""
    run_directory, (load_task, instruction) = output_directory / f"{task}-{seed}", TASKS[task]
    if not (run_directory / "result.json").exists():
        output_directory.mkdir(parents=True, exist_ok=True)
        with (output_directory / f"{task}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "gold"), *load_task(data_directory)])
        options = {
            "student": STUDENT_MODEL,
            "teacher": TEACHER_MODEL,
            "judge": "student",
            "instruction": instruction,
        }
        options |= {
            "limit": 120,
            "max-characters": 400,
            "curve": 0 if seed else 30,
            "seed": seed,
            "out": run_directory,
        }
        options |= {"reuse": output_directory / f"{task}-{seed - 1}"} if seed else {}
        flags = [f"--{name}={value}" for name, value in options.items()]
        command = [
            sys.executable,
            "-m",
            "unknow.cli.main",
            "harness",
            "run",
            output_directory / f"{task}.csv",
            *flags,
        ]
        subprocess.run(command, check=False)
    return HarnessResult.model_validate_json((run_directory / "result.json").read_text(encoding="utf-8"))


def print_correlations(title, results):
    """Print the Pearson correlation of ΔT and ΔG, with and without the control arms."""
    arms = [arm for result in results for arm in result.ranking]
    for subset_name, selected_arms in (
        ("all", arms),
        ("no controls", [arm for arm in arms if not arm.is_control]),
    ):
        correlation = pearsonr(
            [arm.delta_teacher.value for arm in selected_arms],
            [arm.delta_gold.value for arm in selected_arms],
        )
        print(f"{title}, {subset_name}: r = {correlation.statistic:.2f}, n = {len(selected_arms)}")


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "data", type=Path, help="directory with ctibench/cti-rcm.tsv and MMLU's mmlu/*_test.csv"
    )
    parser.add_argument("out", type=Path, help="output directory")
    parser.add_argument("--seeds", type=int, default=3, help="number of seeds (default: %(default)s)")
    options = parser.parse_args()
    results = {
        (task, seed): run_harness(options.data, options.out, task, seed)
        for seed in range(options.seeds)
        for task in TASKS
    }
    for (task, seed), result in sorted(results.items()):
        print(
            f"{task}, seed {seed}: {result.summary}",
            *describe_findings(result.model_dump()),
            result.calls,
            sep="\n  ",
        )
        for arm in result.ranking:
            gains = (
                f"{g.value:+.3f} ({g.low:+.3f}, {g.high:+.3f})" for g in (arm.delta_teacher, arm.delta_gold)
            )
            print(f"  {arm.name}: {arm.verdict}", *gains)
    for task in TASKS:
        print_correlations(task, [result for (name, _), result in results.items() if name == task])
    print_correlations("both", results.values())


if __name__ == "__main__":
    main()
