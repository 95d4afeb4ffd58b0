"""Select the device and dtype for this machine, and configure the memory allocator."""

import ctypes
import platform

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def select_device() -> torch.device:
    """Return this process's accelerator, or the CPU if there is none."""
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device()) if device.type == "cuda" else device


def select_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if device supports it natively, else float32, which is faster than emulation."""
    if device.type == "cuda":
        has_native_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        has_native_bfloat16 = device.type == "cpu" and any(
            features.get(name) for name in ("avx512_bf16", "amx_bf16")
        )
    return torch.bfloat16 if has_native_bfloat16 else torch.float32


def disable_heap_trimming() -> None:
    """Make glibc retain freed memory. By default it unmaps large tensors, so each step has page faults."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**30)


def trim_heap() -> None:
    """Release free heap pages to the kernel, since the next stage or model cannot use a fragmented heap."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL("libc.so.6").malloc_trim(0)
