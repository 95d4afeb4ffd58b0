"""Graph metrics of chains of thought: nodes are clusters of steps, and edges join consecutive steps."""

import math
import re
import warnings
from collections.abc import Hashable, Sequence
from itertools import groupby, islice

lazy import networkx as nx
lazy from sklearn.cluster import KMeans
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.feature_extraction.text import TfidfVectorizer

from unknow.core.extras import require_extra
from unknow.core.statistics.rates import estimate_mean
from unknow.workflows.reasoning.result import GraphMetrics
lazy from unknow.models.embedding import Embedder

MAX_CLUSTERS = 200
_MAX_KMEANS_SAMPLES = 20_000
_STEP_BOUNDARY_PATTERN = re.compile(r"(?<=[.!?])(?<!^\d\.)(?<!^\d\d\.)\s+")


def split_steps(thought: str) -> list[str]:
    """Split thought into sentences and lines. A list item's number stays attached to its text."""
    return [
        step
        for line in thought.splitlines()
        for step in _STEP_BOUNDARY_PATTERN.split(line.strip())
        if any(map(str.isalnum, step))
    ]


def count_cycles(walk: Sequence[Hashable]) -> int:
    """Count how often walk returns to a node that it has left."""
    return len(list(groupby(walk))) - len(set(walk))


def _build_graph(walk: Sequence[Hashable]) -> nx.DiGraph:
    graph = nx.DiGraph()
    nx.add_path(graph, [node for node, _ in groupby(walk)])
    return graph


def compute_diameter(walk: Sequence[Hashable]) -> int:
    """Return the length in edges of the longest shortest directed path."""
    lengths = nx.all_pairs_shortest_path_length(_build_graph(walk))
    return max(
        (int(length) for _, lengths_by_target in lengths for length in lengths_by_target.values()), default=0
    )


def compute_small_world_index(walk: Sequence[Hashable]) -> float | None:
    """Return the small-world index of the undirected graph of walk, or None below three nodes.

    The index is the clustering coefficient over the mean path length, each relative to a random graph.
    """
    graph = _build_graph(walk).to_undirected()
    if (node_count := len(graph)) < 3:
        return None
    mean_degree = 2 * graph.number_of_edges() / node_count
    clustering = nx.average_clustering(graph) / (mean_degree / (node_count - 1))
    return float(
        clustering / (nx.average_shortest_path_length(graph) / (math.log(node_count) / math.log(mean_degree)))
    )


def require_embedding(model_name: str | None) -> None:
    """Fail early if the embedding model cannot be loaded, because graphs are computed at the end of a run."""
    if model_name:
        require_extra("train", "--embedding")
        _cluster_steps(["A trial."], model_name, 0)


def _cluster_steps(texts: list[str], embedding: str | None, seed: int) -> list[int]:
    if embedding:
        vectors = Embedder(embedding)(texts)
    else:
        vectors = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", max_features=20_000).fit_transform(texts)
    cluster_count = min(MAX_CLUSTERS, math.isqrt(len(texts) * 4), len(set(texts)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        kmeans = KMeans(cluster_count, n_init=1, random_state=seed).fit(
            vectors[:: -(-len(texts) // _MAX_KMEANS_SAMPLES)]
        )
    return list(kmeans.predict(vectors).tolist())


def compute_graph_metrics(
    thoughts_by_model: Sequence[Sequence[str]], embedding: str | None, seed: int
) -> list[GraphMetrics | None]:
    """Return the graph metrics of each model, or None for one with fewer than two non-empty chains.

    All models share one clustering, so that their metrics are comparable.
    """
    steps_by_model = [
        [thought_steps for thought in model_thoughts if (thought_steps := split_steps(thought))]
        for model_thoughts in thoughts_by_model
    ]
    texts = [
        step for model_steps in steps_by_model for thought_steps in model_steps for step in thought_steps
    ]
    nodes = iter(_cluster_steps(texts, embedding, seed) if texts else ())
    metrics: list[GraphMetrics | None] = []
    for model_steps in steps_by_model:
        walks = [list(islice(nodes, len(thought_steps))) for thought_steps in model_steps]
        small_world_indices = [
            index for walk in walks if (index := compute_small_world_index(walk)) is not None
        ]
        metrics.append(
            GraphMetrics(
                steps=estimate_mean([len(walk) for walk in walks]),
                cycles=estimate_mean([count_cycles(walk) for walk in walks]),
                diameter=estimate_mean([compute_diameter(walk) for walk in walks]),
                small_world=estimate_mean(small_world_indices) if len(small_world_indices) > 1 else None,
            )
            if len(walks) > 1
            else None
        )
    return metrics
