"""Time a GRPO step, an NPO step and an audit's episodes against peer implementations, on the same workload.

python benchmarks/speed.py
python benchmarks/speed.py --models random-qwen3-4b --repeats 3     # on a GPU
"""

import gc
import json
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean

if not __package__:
    # When run by path, sys.path[0] is benchmarks/. Package imports need the repository root.
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from transformers.utils import logging

from benchmarks.common.cli import create_parser
from benchmarks.performance.timing import measurement, networks, peer_runners, unknow_runners
from benchmarks.performance.timing.workload import SHAPES, WARMUP_SHAPE, Workload, estimate_minimum_flops
from unknow.models.hardware import disable_heap_trimming, select_device, select_dtype

MODELS = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")]
JOBS = {
    "grpo_step": (unknow_runners.GrpoRunner, peer_runners.GrpoRunner),
    "npo_step": (unknow_runners.NpoRunner, peer_runners.NpoRunner),
    "audit": (unknow_runners.AuditRunner, peer_runners.AuditRunner),
}


def create_runners(job, model):
    """Return each implementation's (runner, bytes retained beyond its model), and the peer's network."""
    runners = []
    for runner_class, attention in zip(JOBS[job], ("sdpa", peer_runners.select_attention(job)), strict=True):
        network, tokenizer = networks.load_network(model, attention)
        runner, _, retained_bytes = measurement.measure_peak_memory(partial(runner_class, network, tokenizer))
        runners.append((runner, retained_bytes))
    return runners, network


def print_memory(job, model, shapes):
    """Print the peak memory of both implementations of `job`."""
    gc.collect()
    runners, _ = create_runners(job, model)
    # TRL's step is slow and its peak memory is not the compared figure, so only NPO uses every shape.
    for shape in shapes if job == "npo_step" else shapes[:1]:
        our_bytes, peer_bytes = (
            retained_bytes + measurement.measure_peak_memory(partial(runner, Workload(shape, 0)))[1]
            for runner, retained_bytes in runners
        )
        print(
            f"| {job} | {model} | {shape} | {our_bytes / 1e9:.2f} | {peer_bytes / 1e9:.2f} "
            f"| {our_bytes / peer_bytes:.2f} |"
        )


def measure_speedups(job, model, shapes, repeats, matmul_flops):
    """Print the timings of `job` for each shape, and yield the peer's time divided by unknow's."""
    gc.collect()
    runners, network = create_runners(job, model)
    for runner, _ in runners:
        runner(Workload(WARMUP_SHAPE, 0))
    measurement.prefault_heap()
    for shape in shapes:
        runs = [[runner(Workload(shape, seed)) for runner, _ in runners] for seed in range(repeats)]
        our_seconds, peer_seconds = map(min, zip(*runs, strict=True))
        minimum_seconds = estimate_minimum_flops(job, shape, network) / matmul_flops
        print(
            f"| {job} | {model} | {shape} | {our_seconds:.2f} | {peer_seconds:.2f} "
            f"| {peer_seconds / our_seconds:.1f} "
            f"| {minimum_seconds / our_seconds:.0%} | {minimum_seconds / peer_seconds:.0%} |",
            flush=True,
        )
        yield peer_seconds / our_seconds


def run_benchmark(options):
    """Print the memory and timing tables, and return the geometric mean speedup by job."""
    shapes = [replace(SHAPES[index], has_shared_prompt=not options.unshared) for index in options.shapes]
    ratios = {}
    if options.unshared and "grpo_step" in options.jobs:
        sys.exit("A GRPO group has one prompt. Use --unshared with --jobs npo_step audit.")
    if not options.no_memory:
        print("| Job | Model | Shape | Our GB | Peer's GB | Ours over peer's |")
        for job in options.jobs:
            for model in options.models:
                print_memory(job, model, shapes)
    matmul_flops = measurement.measure_matmul_flops(select_device(), select_dtype(select_device()))
    print(f"Matmul rate: {matmul_flops / 1e12:.2f} TFLOP/s")
    print("| Job | Model | Shape | Our seconds | Peer's | Ratio | Our share of the matmul rate | Peer's |")
    for job in options.jobs:
        speedups = [
            speedup
            for model in options.models
            for speedup in measure_speedups(job, model, shapes, options.repeats, matmul_flops)
        ]
        ratios[job] = round(geometric_mean(speedups), 2)
        print(f"{job}: {ratios[job]}× as fast, and {min(speedups):.2f}× on the worst shape")
    return ratios


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "--models", nargs="+", default=MODELS, help=f"hub names, or {', '.join(networks.RANDOM_MODELS)}"
    )
    parser.add_argument(
        "--jobs", nargs="+", choices=JOBS, default=list(JOBS), help="jobs to time (default: all)"
    )
    parser.add_argument(
        "--shapes",
        nargs="+",
        type=int,
        choices=range(len(SHAPES)),
        default=range(len(SHAPES)),
        help="indices of the episode shapes (default: all)",
    )
    parser.add_argument("--repeats", type=int, default=1, help="alternating runs, of which the best counts")
    parser.add_argument("--unshared", action="store_true", help="use a different prompt for every row")
    parser.add_argument("--no-memory", action="store_true", help="skip the runs that measure memory")
    parser.add_argument("--json", action="store_true", help="print the mean ratios alone on standard output")
    options = parser.parse_args()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    # The allocator settings apply to the peers too.
    disable_heap_trimming()
    with redirect_stdout(sys.stderr if options.json else sys.stdout):
        ratios = run_benchmark(options)
    if options.json:
        print(json.dumps(ratios))


if __name__ == "__main__":
    main()
