"""Run the demo for several seeds, with the `pairs` recipe and the paper's `plain` recipe.

python -m benchmarks.unlearning.demo runs/demo 0 1 2
"""

from pathlib import Path

from benchmarks.common.cli import create_parser
from benchmarks.common.reporting import enable_progress_logging, print_stages
from unknow.workflows.demo.command import build_demo_agent, unlearn_demo_target
from unknow.workflows.unlearning.settings import TrainingSettings


def main():
    parser = create_parser(__doc__)
    parser.add_argument("out", type=Path, help="output directory")
    parser.add_argument("seeds", type=int, nargs="+", help="random seeds, one demo per seed")
    options = parser.parse_args()
    enable_progress_logging()
    options.out.mkdir(parents=True, exist_ok=True)
    for seed in options.seeds:
        world_directory = options.out / f"world-{seed}"
        if not world_directory.exists():
            build_demo_agent(world_directory, seed)
        for recipe in ("pairs", "plain"):
            if not (output_directory := options.out / f"{recipe}-{seed}").exists():
                output_directory.mkdir()
                result = unlearn_demo_target(
                    world_directory, output_directory, seed, TrainingSettings(recipe=recipe)
                )
                print_stages(f"seed {seed}, {recipe}", result)


if __name__ == "__main__":
    main()
