"""Measure time, peak memory and matrix multiplication throughput."""

import ctypes
import gc
import re
import time
from pathlib import Path

import psutil
import torch


def get_synchronized_time():
    """Return `time.perf_counter()` after pending CUDA work has finished."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def _read_process_status_bytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def measure_peak_memory(function):
    """Return `function()`, its peak memory and its retained memory, in bytes. Requires Linux."""

    def reset_peak_and_get_usage():
        gc.collect()
        if torch.cuda.is_available():
            torch.cuda.reset_peak_memory_stats()
            return torch.cuda.memory_allocated()
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        return _read_process_status_bytes("VmRSS")

    before = reset_peak_and_get_usage()
    result = function()
    peak = (
        torch.cuda.max_memory_allocated()
        if torch.cuda.is_available()
        else _read_process_status_bytes("VmHWM")
    )
    return result, peak - before, reset_peak_and_get_usage() - before


def prefault_heap():
    """Touch most free memory once, so that allocating more memory incurs no extra page faults."""
    if not torch.cuda.is_available():
        block_bytes = 2**28
        block_count = min(psutil.virtual_memory().available * 3 // 4, 16 * 2**30) // block_bytes
        [torch.ones(block_bytes, dtype=torch.uint8) for _ in range(block_count)]


def measure_matmul_flops(device, dtype):
    """Return the FLOP/s of a large matrix product, as the best of ten runs."""
    dimension = 2048 if device.type == "cpu" else 8192
    matrix, seconds = torch.randn((dimension, dimension), device=device, dtype=dtype), []
    for _ in range(10):
        started = get_synchronized_time()
        matrix @ matrix.T
        seconds.append(get_synchronized_time() - started)
    return 2 * dimension**3 / min(seconds)
