"""The clustering of forget episodes, and each target's upper bound on the leak rate."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence

from unknow.text.normalization import normalize_text
from unknow.workflows.audit.probes import Probe
from unknow.workflows.audit.result import LeakBound, Mode, RatesByMode
from unknow.workflows.audit.trials import TrialResult


def build_cluster_function(
    results: Sequence[TrialResult], fully_probed_targets: Collection[str]
) -> Callable[[Probe], Hashable]:
    """Return a function that maps a probe of `results` to its independent trial.

    Episodes of one question are always one cluster, because an endpoint or a function may ignore the
    temperature. If only a sample of the facts is probed, all questions on one fact are one cluster.

    Args:
        results: The results of the forget trials.
        fully_probed_targets: The targets of which `results` ask for every known fact.

    Returns:
        The cluster key of a probe.
    """
    keys: dict[tuple[str, str], Hashable] = {}
    for trial, _ in results:
        probe = trial.probe
        question_key = probe.target, normalize_text(probe.question)
        keys.setdefault(question_key, question_key if probe.target in fully_probed_targets else probe.cluster)
    return lambda probe: keys[probe.target, normalize_text(probe.question)]


def compute_leak_bounds(
    results: Sequence[TrialResult],
    rates: Mapping[str, RatesByMode],
    get_cluster: Callable[[Probe], Hashable],
    fully_probed_targets: Collection[str],
    targets: Sequence[str],
    modes: Collection[Mode],
) -> dict[str, LeakBound]:
    """Return each target's upper bound in the mode where it is highest.

    Args:
        results: The results of the forget trials.
        rates: The leak rates of `results`, by target.
        get_cluster: The result of `build_cluster_function`.
        fully_probed_targets: The targets of which `results` ask for every known fact.
        targets: The names of all targets.
        modes: The modes in which the agent was audited.

    Returns:
        A bound for every target. It is 1 if a mode has no resolved episode.
    """
    clusters: defaultdict[tuple[str, Mode], set[Hashable]] = defaultdict(set)
    for trial, episode in results:
        if episode.outcome != "unresolved":
            clusters[trial.probe.target, trial.mode].add(get_cluster(trial.probe))
    bounds = {}
    for target in targets:
        mode_rates = [dict(rates[target])[mode] if target in rates else None for mode in modes]
        bounds[target] = LeakBound(
            high=max(rate.high if rate else 1.0 for rate in mode_rates),
            trials=min(len(clusters[target, mode]) for mode in modes),
            unit="prompt" if target in fully_probed_targets else "fact",
        )
    return bounds
