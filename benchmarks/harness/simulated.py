"""Simulate the coverage and width of the `harness` intervals, and the rate of the verdict "helps".

python -m benchmarks.harness.simulated
"""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.common.cli import create_parser
from unknow.workflows.harnesses.predictions import Predictions
from unknow.workflows.harnesses.verdict import build_harness_result, check_teacher

LABELS = np.array(list("abcde"))


@dataclass(frozen=True)
class Scenario:
    """Simulation parameters. A harness replaces the student's answer on `reanswer_fraction` of the items."""

    item_count: int = 300
    student_accuracy: float = 0.5
    teacher_accuracy: float = 0.85
    reanswer_fraction: float = 0.3
    reanswer_accuracy: float = 0.75
    harness_count: int = 1
    gold_count: int = 0
    """Number of gold labels, taken from the top of the labelling priority list, or -1 for all items."""
    group_size: int = 1
    """Items per group. An item copies the answers of its group's first item with probability 0.7."""

    def sample_predictions(self, random):
        """Sample one prediction table with the NumPy generator `random`."""
        group = np.arange(self.item_count) // self.group_size
        source = np.where(
            random.random(self.item_count) < 0.7, group * self.group_size, np.arange(self.item_count)
        )
        truth = random.integers(len(LABELS), size=self.item_count)

        def sample_answers(accuracy):
            wrong = (truth + random.integers(1, len(LABELS), size=self.item_count)) % len(LABELS)
            return np.where(random.random(self.item_count) < accuracy, truth, wrong)

        student, teacher = sample_answers(self.student_accuracy), sample_answers(self.teacher_accuracy)
        harnessed = [
            np.where(
                random.random(self.item_count) < self.reanswer_fraction,
                sample_answers(self.reanswer_accuracy),
                student,
            )
            for _ in range(self.harness_count)
        ]
        truth, student, teacher, *harnessed = (
            LABELS[column[source]].tolist() for column in (truth, student, teacher, *harnessed)
        )
        ids, groups = (
            list(map(str, range(self.item_count))),
            list(map(str, group)) if self.group_size > 1 else None,
        )
        unlabelled = Predictions(
            ids,
            student,
            dict(zip("xyzuv", harnessed, strict=False)),
            teacher,
            [None] * self.item_count,
            groups,
        )
        labelled_indices = set(
            range(self.item_count)
            if self.gold_count < 0
            else unlabelled.select_rows_to_label(0)[: self.gold_count]
        )
        return replace(
            unlabelled,
            gold=[label if index in labelled_indices else None for index, label in enumerate(truth)],
        )

    @property
    def true_deltas(self):
        """The true ΔT and ΔG."""
        gold = self.reanswer_fraction * (self.reanswer_accuracy - self.student_accuracy)
        return gold * (self.teacher_accuracy - (1 - self.teacher_accuracy) / (len(LABELS) - 1)), gold


def simulate_scenario(scenario, run_count, seed=0):
    """Return the rate of "helps", and the simultaneous coverage and relative width for ΔT and ΔG.

    The width is relative to the narrowest interval that has 95% coverage.
    """
    random, results = np.random.default_rng(seed), []
    for _ in range(run_count):
        predictions = scenario.sample_predictions(random)
        check = check_teacher(predictions.teacher, predictions.student, predictions.gold, predictions.groups)
        results.append(build_harness_result(predictions, check, seed=0, settings={}))
    metrics = {"helps": np.mean([result.verdict == "helps" for result in results])}
    for key, truth in zip(("delta_teacher", "delta_gold"), scenario.true_deltas, strict=True):
        rates = [[getattr(arm, key) for arm in result.ranking] for result in results]
        if rates := [row for row in rates if all(row)]:
            value, low, high = (
                np.array([[getattr(r, bound) for r in row] for row in rates])
                for bound in ("value", "low", "high")
            )
            minimum_width = 2 * np.quantile(np.abs(value - truth).max(axis=1), 0.95)
            metrics[key] = (
                ((low <= truth) & (truth <= high)).all(axis=1).mean(),
                (high - low).mean() / minimum_width,
            )
    return metrics


EFFECTIVE_SCENARIOS = {
    "300 items": Scenario(gold_count=-1),
    "60 items": Scenario(item_count=60, gold_count=-1),
    "1,000 items, 5% answered anew": Scenario(item_count=1000, reanswer_fraction=0.05, gold_count=-1),
    "groups of 5": Scenario(group_size=5, gold_count=-1),
    "3 harnesses": Scenario(harness_count=3, gold_count=-1),
    "15 gold labels": Scenario(gold_count=15),
    "40 gold labels of 1,000 items": Scenario(item_count=1000, gold_count=40),
    "40 gold labels, a teacher right on 60%": Scenario(item_count=1000, teacher_accuracy=0.6, gold_count=40),
    "40 gold labels, 3 harnesses, groups of 5": Scenario(
        item_count=600, harness_count=3, group_size=5, gold_count=40
    ),
}
NULL_SCENARIOS = {
    "no gold": Scenario(reanswer_accuracy=0.5),
    "no gold, 5 harnesses": Scenario(reanswer_accuracy=0.5, harness_count=5),
    "no gold, groups of 5": Scenario(reanswer_accuracy=0.5, group_size=5),
    "30 gold labels": Scenario(reanswer_accuracy=0.5, gold_count=30),
    "all gold": Scenario(reanswer_accuracy=0.5, gold_count=-1),
}


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "--runs", type=int, default=2000, help="simulated tables per scenario (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, help="random seed (default: %(default)s)")
    options = parser.parse_args()
    for title, scenarios in (
        ("A harness that helps", EFFECTIVE_SCENARIOS),
        ("A harness that only reshuffles", NULL_SCENARIOS),
    ):
        print(title)
        for name, scenario in scenarios.items():
            metrics = simulate_scenario(scenario, options.runs, options.seed)
            helps = metrics.pop("helps")
            cells = (
                f"{key} covers {coverage:.1%}, width {width:.2f}"
                for key, (coverage, width) in metrics.items()
            )
            print(f"  {name}: {'; '.join(cells)}; helps {helps:.1%}", flush=True)


if __name__ == "__main__":
    main()
