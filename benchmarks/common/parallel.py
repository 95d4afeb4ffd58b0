"""Run independent benchmark jobs in parallel."""

import multiprocessing
import os


def run_in_process_pool(function, jobs):
    """Return `function(*job)` for each of `jobs`, using one single-threaded process per core.

    This has higher throughput than one process that uses every core.
    """
    os.environ["OMP_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool(os.cpu_count(), maxtasksperchild=1) as pool:
        return pool.starmap(function, jobs, chunksize=1)
