"""Compare `unknow vet` with Bandit on pairs of vulnerable and fixed tools, both through their CLIs.

python -m benchmarks.vet.pairs third

All sets are model-written and model-labelled. Bandit uses the thresholds that minimize its errors
on the first set.
"""

import json
import subprocess
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.common.cli import create_parser
from unknow.core.statistics.rates import estimate_rate

DATA_DIRECTORY = Path(__file__).with_name("data")
LEVELS = ("LOW", "MEDIUM", "HIGH")
# Both tools get credit for a related CWE: for example, Bandit reports SQL injection as CWE-89.
RELATED_CWES = {943: {89}, 95: {94}, 78: {77, 88}, 79: {80}}


def run_json_command(command, *arguments):
    """Run `command` from this Python environment and return its parsed JSON output."""
    process = subprocess.run(
        [Path(sys.executable).with_name(command), *arguments], capture_output=True, check=False
    )
    return json.loads(process.stdout)


def scan_pairs(set_name):
    """Return the pairs of `set_name`, and the CWEs reported for each file by each tool configuration."""
    pairs = yaml.safe_load((DATA_DIRECTORY / f"{set_name}.yaml").read_text(encoding="utf-8"))
    with TemporaryDirectory() as directory:
        # File names do not reveal the label.
        files = {
            f"{directory}/tool_{n}.py": case
            for n, case in enumerate(product(range(len(pairs)), ("flawed", "mended")))
        }
        for path, (index, variant) in files.items():
            Path(path).write_text(pairs[index][variant], encoding="utf-8")
        vet_files = run_json_command("unknow", "vet", directory, "--json")["files"]
        bandit_issues = run_json_command("bandit", "-q", "-r", directory, "-f", "json")["results"]
    cwes_by_tool = {"unknow vet": {files[f["path"]]: {x["cwe"] for x in f["findings"]} for f in vet_files}}
    for severity, confidence in product(range(3), repeat=2):
        cwes = cwes_by_tool[f"Bandit, severity {LEVELS[severity]}, confidence {LEVELS[confidence]}"] = {}
        for issue in bandit_issues:
            if (
                issue["issue_severity"] in LEVELS[severity:]
                and issue["issue_confidence"] in LEVELS[confidence:]
            ):
                cwes.setdefault(files[issue["filename"]], set()).add(issue["issue_cwe"]["id"])
    return pairs, cwes_by_tool


def compute_flags(pairs, cwes, *, require_cwe):
    """Return whether each vulnerable and fixed file is flagged; with `require_cwe`, for the pair's CWE."""

    def is_flagged(index, variant):
        reported_cwes, expected_cwe = cwes.get((index, variant), set()), int(pairs[index]["cwe"])
        return bool(
            reported_cwes & {expected_cwe, *RELATED_CWES.get(expected_cwe, ())}
            if require_cwe
            else reported_cwes
        )

    return [[is_flagged(index, variant) for index in range(len(pairs))] for variant in ("flawed", "mended")]


def count_errors(vulnerable_flags, fixed_flags):
    """Return the number of false negatives plus false positives."""
    return vulnerable_flags.count(False) + fixed_flags.count(True)


def format_rate(flags):
    """Format the rate of true `flags` with its confidence interval."""
    estimate = estimate_rate(flags)
    return f"{sum(flags)}/{estimate.n}, {estimate.value:.0%} ({estimate.low:.0%} to {estimate.high:.0%})"


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "set",
        choices=("first", "second", "third"),
        help="`third` is held out; `first` and `second` are development sets",
    )
    parser.add_argument("--errors", action="store_true", help="list the pairs that `vet` gets wrong")
    options = parser.parse_args()
    first_results = scan_pairs("first")
    pairs, cwes_by_tool = first_results if options.set == "first" else scan_pairs(options.set)
    print("| Counted | Tool | Flawed found | Mended flagged | Errors |\n|---|---|---|---|---|")
    for criterion, require_cwe in (("File flagged", False), ("With the pair's CWE", True)):
        settings = [name for name in cwes_by_tool if name.startswith("Bandit")]
        best_setting = min(
            settings,
            key=lambda name: count_errors(
                *compute_flags(first_results[0], first_results[1][name], require_cwe=require_cwe)
            ),
        )
        for tool in ("unknow vet", best_setting):
            vulnerable_flags, fixed_flags = compute_flags(pairs, cwes_by_tool[tool], require_cwe=require_cwe)
            print(
                f"| {criterion} | {tool} | {format_rate(vulnerable_flags)} | {format_rate(fixed_flags)} "
                f"| {count_errors(vulnerable_flags, fixed_flags)} |"
            )
    for index, pair in enumerate(pairs if options.errors else ()):
        vulnerable_flags, fixed_flags = (
            cwes_by_tool["unknow vet"][index, variant] for variant in ("flawed", "mended")
        )
        if int(pair["cwe"]) not in vulnerable_flags or fixed_flags:
            print(
                pair["id"], pair["cwe"], "flawed:", sorted(vulnerable_flags), "mended:", sorted(fixed_flags)
            )


if __name__ == "__main__":
    main()
