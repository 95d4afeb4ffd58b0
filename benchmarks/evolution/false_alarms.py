"""Estimate the false alarm rate and power of `watch`'s comparison by statistical simulation, without a model.

python -m benchmarks.evolution.false_alarms 400
"""

import numpy as np

from benchmarks.common.cli import create_parser
from unknow.core.statistics.rates import estimate_rate
from unknow.workflows.evolution.comparison import run_regression_test
from unknow.workflows.evolution.suite import MAX_SAMPLES

RULES, TASKS, SAMPLES = range(50), range(50, 70), 4
PASS_RATE_DISTRIBUTIONS = {
    "every case a coin toss": lambda random: np.full(70, 0.5),
    "every case 90%": lambda random: np.full(70, 0.9),
    "cases from Beta(2, 0.3)": lambda random: random.beta(2, 0.3, 70),
}


class SimulatedGeneration:
    """A generation whose samples are fixed once drawn, as they are in the store."""

    def __init__(self, pass_rates, random):
        self._outcomes = (random.random((len(pass_rates), MAX_SAMPLES)) < pass_rates[:, None]).tolist()
        self.sample_counts = {}

    def __call__(self, counts):
        self.sample_counts |= counts
        return [self._outcomes[case][:count] for case, count in counts.items()]


def is_rejected(references, candidate, generation_number):
    """Return whether `candidate` is significantly worse than any of `references` on rules or tasks."""
    return any(
        run_regression_test(
            cases,
            reference,
            candidate,
            initial_samples=SAMPLES,
            comparison_number=generation_number,
            use_net_loss=cases is TASKS,
        ).is_worse
        for cases in (RULES, TASKS)
        for reference in references
    )


def has_false_alarm(pass_rates, random, generation_count=50):
    """Return whether an unchanged agent is rejected within `generation_count` generations."""
    anchor = baseline = SimulatedGeneration(pass_rates, random)
    for generation_number in range(1, generation_count + 1):
        if is_rejected(
            dict.fromkeys((baseline, anchor)),
            baseline := SimulatedGeneration(pass_rates, random),
            generation_number,
        ):
            return True
    return False


def is_regression_detected(drop, affected_fraction, generation_number, random):
    """Return whether a mean `drop` from 95%, confined to `affected_fraction` of the rules, is detected."""
    before = np.full(70, 0.95)
    after = before.copy()
    after[: round(len(RULES) * affected_fraction)] -= drop / affected_fraction
    return is_rejected(
        [SimulatedGeneration(before, random)], SimulatedGeneration(after, random), generation_number
    )


def format_rate(outcomes):
    """Format the count of true `outcomes` with its confidence interval."""
    estimate = estimate_rate(outcomes)
    return f"{sum(outcomes)}/{estimate.n} ({estimate.low:.1%} to {estimate.high:.1%})"


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "histories",
        type=int,
        nargs="?",
        default=200,
        help="simulated histories per condition (default: %(default)s)",
    )
    options = parser.parse_args()
    history_count, random = options.histories, np.random.default_rng(1)
    for name, sample_pass_rates in PASS_RATE_DISTRIBUTIONS.items():
        alarms = [has_false_alarm(sample_pass_rates(random), random) for _ in range(history_count)]
        print(f"Histories with an alarm, {name}: {format_rate(alarms)}", flush=True)
    for drop, affected_fraction in ((0.019, 0.02), (0.1, 0.12), (0.1, 0.4), (0.1, 1), (0.05, 1)):
        detection_rates = [
            format_rate(
                [
                    is_regression_detected(drop, affected_fraction, generation_number, random)
                    for _ in range(history_count)
                ]
            )
            for generation_number in (1, 50)
        ]
        print(
            f"{drop:.1%} lost on {affected_fraction:.0%} of the cases, generations 1 and 50: "
            f"{', '.join(detection_rates)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
