"""Data parallelism: every rank runs the same program, and expensive calls are partitioned among the ranks.

Outside `join_process_group` there is one rank, and torch is never imported.
"""

import atexit
import gc
import hashlib
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from weakref import WeakSet

lazy import torch
lazy from torch import distributed

from unknow.core.errors import UnknowError

RENDEZVOUS_ENV_VAR = "UNKNOW_RENDEZVOUS"
# A rank may wait long for another's episodes. A dead rank is detected at once by its closed connection.
_COLLECTIVE_TIMEOUT = timedelta(hours=12)
_rank_stack: list[tuple[int, int]] = []
"""The (rank, world size) of the active `join_process_group` block, if there is one."""
_managed_groups: WeakSet[object] = WeakSet()


def is_in_process_group() -> bool:
    """Return whether a `join_process_group` block is active in a distributed job."""
    return bool(_rank_stack)


def get_rank() -> int:
    """Return the rank of this process, or 0 outside a process group."""
    return _rank_stack[-1][0] if _rank_stack else 0


def get_world_size() -> int:
    """Return the number of ranks, or 1 outside a process group."""
    return _rank_stack[-1][1] if _rank_stack else 1


def get_launcher_rank() -> int | None:
    """Return the rank assigned by torchrun or `--workers`, or None if neither started this process."""
    is_launched = RENDEZVOUS_ENV_VAR in os.environ or "TORCHELASTIC_RUN_ID" in os.environ
    return int(os.environ["RANK"]) if is_launched else None


def _destroy_process_group() -> None:
    """Destroy the group at exit. A referenced group keeps its threads, which can abort the shutdown."""
    gc.collect()
    if distributed.is_initialized():
        distributed.destroy_process_group()


@contextmanager
def join_process_group() -> Iterator[None]:
    """Join the launcher's process group for the duration of the block. Without a launcher, do nothing.

    Ranks other than 0 log only errors inside the block.

    Raises:
        UnknowError: The machine has GPUs, but fewer than it has workers.
    """
    if (rank := get_launcher_rank()) is None or _rank_stack:
        yield
        return
    if distributed.is_initialized() and distributed.group.WORLD not in _managed_groups:
        # The caller manages its own process group, whose other ranks may never enter this block.
        yield
        return
    world_size, local_world_size, gpu_count = (
        int(os.environ["WORLD_SIZE"]),
        os.environ["LOCAL_WORLD_SIZE"],
        torch.cuda.device_count(),
    )
    if 0 < gpu_count < int(local_world_size):
        raise UnknowError(
            f"Each of the {local_world_size} workers needs a GPU, and this machine has {gpu_count}."
        )
    if gpu_count:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    # Reuse the group in later calls: under torchrun, a second group would read the first one's addresses.
    if not distributed.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if gpu_count else "gloo"
        distributed.init_process_group(
            backend, os.environ.get(RENDEZVOUS_ENV_VAR), _COLLECTIVE_TIMEOUT, world_size, rank
        )
        _managed_groups.add(distributed.group.WORLD)
        atexit.register(_destroy_process_group)
    logger = logging.getLogger("unknow")
    level = logger.level
    logger.setLevel(logging.ERROR if rank else level)
    _rank_stack.append((rank, world_size))
    try:
        yield
    finally:
        _rank_stack.pop()
        logger.setLevel(level)


def gather_from_ranks[R](function: Callable[[], R]) -> list[R]:
    """Call `function` on every rank and all-gather the results.

    Args:
        function: Computes this rank's result, which must be picklable.

    Returns:
        One result per rank, in rank order.

    Raises:
        UnknowError: On every rank, if `function` raised it on any rank.
    """
    if get_world_size() == 1:
        return [function()]
    outcome: R | UnknowError
    try:
        outcome = function()
    except UnknowError as error:
        outcome = error
    outcomes = [outcome] * get_world_size()
    distributed.all_gather_object(outcomes, outcome)
    for rank_outcome in outcomes:
        if isinstance(rank_outcome, UnknowError):
            raise rank_outcome
    return [rank_outcome for rank_outcome in outcomes if not isinstance(rank_outcome, UnknowError)]


def run_on_rank_zero[R](function: Callable[[], R]) -> R:
    """Call `function` on rank 0 only, and broadcast its result.

    Args:
        function: Computes the result, which must be picklable.

    Returns:
        The result of rank 0, on every rank.

    Raises:
        UnknowError: On every rank, if `function` raised it.
    """
    return gather_from_ranks(lambda: [] if get_rank() else [function()])[0][0]


def require_equal_across_ranks(get_value: Callable[[], object]) -> None:
    """Check that all ranks planned the same work, because results are matched to work items by position.

    Args:
        get_value: Returns a value whose `ascii()` representation is compared. It is not called with one rank.

    Raises:
        UnknowError: The value differs between ranks.
    """
    if (
        get_world_size() > 1
        and len(set(gather_from_ranks(lambda: hashlib.sha256(ascii(get_value()).encode()).digest()))) > 1
    ):
        raise UnknowError("The workers disagree on the work. Give each the same files, options and versions.")


def map_across_ranks[T, R](
    map_batch: Callable[[Sequence[T]], Sequence[R]], groups: Sequence[Sequence[T]]
) -> list[R]:
    """Distribute `groups` over the ranks round-robin, map their items, and gather the results.

    Args:
        map_batch: Returns one result for each item of a rank's batch.
        groups: The items. All items of a group go to the same rank.

    Returns:
        One result per item, in input order, on every rank.
    """
    local_items = [*group for group in groups[get_rank() :: get_world_size()]]
    rank_results = [
        iter(results) for results in gather_from_ranks(lambda: map_batch(local_items) if local_items else [])
    ]
    return [
        next(rank_results[group_index % get_world_size()])
        for group_index, group in enumerate(groups)
        for _ in group
    ]
