"""Graph metrics of chains of thought, against analytically derived values."""

import math

import pytest

from unknow.workflows.reasoning.graphs import (
    compute_diameter,
    compute_graph_metrics,
    compute_small_world_index,
    count_cycles,
    split_steps,
)


@pytest.mark.parametrize(
    ("walk", "expected_cycles", "expected_diameter", "expected_small_world_index"),
    [
        ("aaa", 0, 0, None),
        ("abab", 2, 1, None),
        # A path has no triangle.
        ("abbcd", 0, 3, 0),
        # A directed triangle: clustering 1 against 2/2, and path length 1 against ln 3 / ln 2.
        ("abca", 1, 2, math.log(3) / math.log(2)),
        # The same with a tail: b to d takes b, c, a, d. Clustering (1/3 + 1 + 1 + 0) / 4 against 2/3,
        # and path length 8/6 against ln 4 / ln 2.
        ("abcad", 1, 3, (7 / 12) / (2 / 3) / ((8 / 6) / 2)),
        # Two triangles that share a: b to e takes b, c, a, d, e. The mean degree is 12/5.
        ("abcadea", 2, 4, (13 / 15) / (3 / 5) / (14 / 10 / (math.log(5) / math.log(12 / 5)))),
    ],
)
def test_graph_metrics_match_derived_values(
    walk, expected_cycles, expected_diameter, expected_small_world_index
):
    assert (count_cycles(walk), compute_diameter(walk), compute_small_world_index(walk)) == (
        expected_cycles,
        expected_diameter,
        pytest.approx(expected_small_world_index),
    )


def test_steps_are_split_at_sentences_and_lines():
    thought = "1. Take 2.5 of it. Is it 4? No, it is 12. So 3+4=7. Done\n\n---\n2. Next"
    assert split_steps(thought) == [
        "1. Take 2.5 of it.",
        "Is it 4?",
        "No, it is 12.",
        "So 3+4=7.",
        "Done",
        "2. Next",
    ]


@pytest.mark.parametrize("embedding", [None, "sentence-transformers/all-MiniLM-L6-v2"])
def test_repeated_steps_are_counted_as_cycles(embedding):
    acyclic_thought = "Read the task. Add both numbers. Name an option."
    metrics_by_model = compute_graph_metrics(
        [[acyclic_thought] * 3, [f"{acyclic_thought} Read the task. Add both numbers."] * 3, [""]],
        embedding,
        0,
    )
    assert [metrics and (metrics.steps.value, metrics.cycles.value) for metrics in metrics_by_model] == [
        (3, 0),
        (5, 2),
        None,
    ]
