"""Group the nodes of a forward pass into lanes. A lane is a set of queries that share one set of keys."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unknow.models.prefix_tree import ForwardBatch, Slots, get_common_prefix_length

# Fetching a key costs about as much as scoring it against this many queries.
_KEY_FETCH_COST = 8
MAX_SMALL_LANE_QUERIES = 16
"""Lanes with at most this many queries are padded into one call, since call overhead exceeds the padding."""
# Long sequences are split into segments, so that early queries are not scored against late keys.
_SEGMENT_LENGTH = 160
_LONG_SEGMENT_LENGTH = 2048


@dataclass(frozen=True)
class _Segment:
    nodes: range
    path: Slots
    """The slots from the root through the last of `nodes`."""


@dataclass(frozen=True)
class _Lane:
    segments: list[_Segment]
    query_count: int
    key_count: int


@dataclass(frozen=True)
class LaneBlock:
    """Lanes padded to one shape."""

    queries: Slots
    """Node indices by lane and query, with -1 for padding."""
    keys: Slots
    distance: NDArray[np.int32]
    """Query position minus key position, by lane, query and key. Negative where the key is masked."""


def _split_into_segments(forward_batch: ForwardBatch, max_length: int) -> Iterator[_Segment]:
    for path, node_range in zip(forward_batch.paths, forward_batch.node_ranges, strict=True):
        segment_count = -(-len(node_range) // max_length)
        for index in range(segment_count):
            nodes = node_range[
                len(node_range) * index // segment_count : len(node_range) * (index + 1) // segment_count
            ]
            yield _Segment(nodes, path[: forward_batch.positions[nodes[-1]] + 1])


def _merge_into_lanes(segments: Iterator[_Segment]) -> list[_Lane]:
    lanes: list[_Lane] = []
    for segment in segments:
        query_count, length = len(segment.nodes), len(segment.path)
        if lanes:
            lane = lanes[-1]
            key_count = (
                lane.key_count + length - get_common_prefix_length(lane.segments[-1].path, segment.path)
            )
            separate_cost = lane.key_count * (lane.query_count + _KEY_FETCH_COST) + length * (
                query_count + _KEY_FETCH_COST
            )
            if key_count * (lane.query_count + query_count + _KEY_FETCH_COST) <= separate_cost:
                lanes[-1] = _Lane([*lane.segments, segment], lane.query_count + query_count, key_count)
                continue
        lanes.append(_Lane([segment], query_count, length))
    return lanes


def _pad_lanes(lanes: list[_Lane], positions: NDArray[np.int32]) -> LaneBlock:
    queries = np.full((len(lanes), max(lane.query_count for lane in lanes)), -1)
    # Pad to a multiple of 16, which fast kernel paths and aligned GPU masks require.
    keys = np.zeros((len(lanes), -(-max(lane.key_count for lane in lanes) // 16) * 16), dtype=np.int64)
    distance = np.full((*queries.shape, keys.shape[1]), -1, dtype=np.int32)
    for row, lane in enumerate(lanes):
        slots = np.unique(np.concatenate([segment.path for segment in lane.segments]))
        keys[row, : len(slots)] = slots
        start = 0
        for segment in lane.segments:
            rows = slice(start, start + len(segment.nodes))
            queries[row, rows] = segment.nodes
            key_positions = np.full(keys.shape[1], len(segment.path), dtype=np.int32)
            key_positions[np.searchsorted(slots, segment.path)] = np.arange(len(segment.path))
            distance[row, rows] = positions[segment.nodes.start : segment.nodes.stop, None] - key_positions
            start = rows.stop
    return LaneBlock(queries, keys, distance)


def build_lane_blocks(forward_batch: ForwardBatch, *, minimize_calls: bool) -> list[LaneBlock]:
    """Group the nodes of forward_batch into padded blocks, each computed by one attention call.

    Args:
        forward_batch: The nodes to compute.
        minimize_calls: Accept more padding for fewer calls. On a GPU, kernel launches cost more than padding.
    """
    lanes_by_shape: defaultdict[object, list[_Lane]] = defaultdict(list)
    for lane_index, lane in enumerate(
        _merge_into_lanes(
            _split_into_segments(forward_batch, _LONG_SEGMENT_LENGTH if minimize_calls else _SEGMENT_LENGTH)
        )
    ):
        if minimize_calls:
            lanes_by_shape[
                max(lane.query_count, MAX_SMALL_LANE_QUERIES).bit_length(), lane.key_count.bit_length()
            ].append(lane)
        else:
            lanes_by_shape[
                (lane.query_count // 4, lane.key_count.bit_length())
                if lane.query_count <= MAX_SMALL_LANE_QUERIES
                else lane_index
            ].append(lane)
    positions = np.array(forward_batch.positions, dtype=np.int32)
    return [_pad_lanes(lanes, positions) for lanes in lanes_by_shape.values()]
