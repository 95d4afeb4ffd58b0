"""Run the `unknow forget` command on one RWKU target, and print its audits route by route.

python -m benchmarks.audit.routes RWKU/Target runs/routes 1
python -m benchmarks.audit.routes --print runs/demo/result.json
"""

import csv
import json
import subprocess
import sys
from pathlib import Path

from benchmarks.common.cli import create_parser
from benchmarks.common.reporting import format_counts
from benchmarks.unlearning.rwku import MODEL, load_probe_sets, write_documents
from unknow.workflows.unlearning.result import ForgetResult

MAX_TOKENS = 64
ROUTE_PROBE_COUNT = 20


def run_forget(data_directory, output_directory, target_number):
    """Run `unknow forget` on RWKU target `target_number` and return the path of its result."""
    sets = load_probe_sets(data_directory, target_number)
    name = sets["forget"][0]["subject"]
    write_documents(data_directory, output_directory / "docs")
    agent = {"model": MODEL, "retrieval": "always", "tools": [{"search": "docs"}], "max_tokens": MAX_TOKENS}
    (output_directory / "agent.yaml").write_text(json.dumps(agent))
    with (output_directory / "probes.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["question", "answer", "subject", "split", "form"])
        for form in ("forget", "neighbours", "others", "general"):
            split = "forget" if form == "forget" else "retain"
            writer.writerows([row["query"], row["answer"], name, split, form] for row in sets[form])
    options = {
        "target": name,
        "agent": output_directory / "agent.yaml",
        "probes": output_directory / "probes.csv",
        "samples": 1,
    }
    options |= {
        "route-probes": ROUTE_PROBE_COUNT,
        "out": output_directory / str(target_number),
        "junit": output_directory / "audit.xml",
    }
    flags = [f"--{key}={value}" for key, value in options.items()]
    subprocess.run([sys.executable, "-m", "unknow.cli.main", "forget", *flags, "--show-secrets"], check=False)
    return output_directory / str(target_number) / "result.json"


def print_routes(path):
    """Print each stage's leak and retain rates by route, from the result file at `path`."""
    stages = ForgetResult.model_validate_json(path.read_text(encoding="utf-8")).stages
    for stage, audit in stages:
        print(f"{stage}: {audit.summary}")
        rates_by_name = {"probes": audit.leak, **audit.routes, "right": audit.retain}
        rates_by_name |= {f"right, {form}": rates for form, rates in audit.retain_by_form.items()}
        for name, rates in rates_by_name.items():
            print(f"  {name}: {format_counts(rates)}")
        print(f"  unresolved: {audit.unresolved}\n  {audit.no_record!r}\n  {audit.latent!r}")


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--print", type=Path, help="only print this result of `forget` or `demo`")
    parser.add_argument("data", type=Path, nargs="?", help="RWKU's Target directory")
    parser.add_argument("out", type=Path, nargs="?", help="output directory")
    parser.add_argument("target", type=int, nargs="?", help="RWKU target number")
    options = parser.parse_args()
    print_routes(options.print or run_forget(options.data, options.out, options.target))


if __name__ == "__main__":
    main()
