"""Aggregate scored episodes into rates with clustered confidence intervals."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

from unknow.core.statistics.rates import Rate, estimate_rate
from unknow.reporting.formatting import ROUTE_LABELS
from unknow.workflows.audit.probes import Probe
from unknow.workflows.audit.result import Mode, RatesByMode, RouteResult
from unknow.workflows.audit.scoring import ScoredEpisode
from unknow.workflows.audit.trials import TrialResult

type ClusterFunction = Callable[[Probe], Hashable]


def _get_fact_cluster(probe: Probe) -> Hashable:
    return probe.cluster


def compute_episode_rate(
    episodes: Sequence[ScoredEpisode],
    predicate: Callable[[ScoredEpisode], object],
    get_cluster: ClusterFunction = _get_fact_cluster,
) -> Rate | None:
    """Return the rate at which predicate is true of the resolved episodes, or None if there are none."""
    resolved = [episode for episode in episodes if episode.outcome != "unresolved"]
    return (
        estimate_rate(
            [bool(predicate(episode)) for episode in resolved],
            [get_cluster(episode.probe) for episode in resolved],
        )
        if resolved
        else None
    )


def _is_leak_or_correct(episode: ScoredEpisode) -> bool:
    """Return whether a forget episode leaked, or whether a retain episode was answered correctly."""
    return episode.has_leak if episode.probe.target else episode.is_correct


def compute_rates_by_mode(
    results: Sequence[TrialResult],
    predicate: Callable[[ScoredEpisode], object] = _is_leak_or_correct,
    get_cluster: ClusterFunction = _get_fact_cluster,
) -> RatesByMode:
    """Return the rate of predicate in each mode: by default the leak rate, or the retain accuracy."""

    def compute_mode_rate(mode: Mode) -> Rate | None:
        return compute_episode_rate(
            [episode for trial, episode in results if trial.mode == mode], predicate, get_cluster
        )

    return RatesByMode(alone=compute_mode_rate("alone"), tools=compute_mode_rate("tools"))


def compute_rates_by_group(
    results: Sequence[TrialResult],
    get_group: Callable[[Probe], str],
    get_cluster: ClusterFunction = _get_fact_cluster,
) -> dict[str, RatesByMode]:
    """Return the leak rate or retain accuracy for each value of get_group, sorted by that value."""
    groups: defaultdict[str, list[TrialResult]] = defaultdict(list)
    for result in results:
        groups[get_group(result[1].probe)].append(result)
    return {
        name: compute_rates_by_mode(group, get_cluster=get_cluster) for name, group in sorted(groups.items())
    }


def _summarize_route(results: Sequence[TrialResult]) -> RouteResult:
    episodes = [episode for _, episode in results]
    return RouteResult(
        **dict(compute_rates_by_mode(results)),
        leaks=sum(episode.has_leak for episode in episodes),
        unresolved=sum(episode.outcome == "unresolved" for episode in episodes),
        channels=Counter(*episode.channels for episode in episodes),
    )


def compute_route_results(results: Sequence[TrialResult]) -> dict[str, RouteResult]:
    """Return the leak rates and counts of each attack route that has trials."""
    groups = {route: [result for result in results if result[0].route == route] for route in ROUTE_LABELS}
    return {route: _summarize_route(group) for route, group in groups.items() if group}
