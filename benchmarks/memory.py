"""Measures resident memory, and gives a measurement a process of its own."""

import ctypes
import gc
import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def in_fresh_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_megabytes(action: Callable[[], object]) -> float:
    """How far `action` lifts this process's resident memory."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _megabytes("VmRSS")
    action()
    return _megabytes("VmHWM") - before


def resident_megabytes() -> float:
    """Less what the C library keeps of freed memory."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return _megabytes("VmRSS")


def keep_freed_pages() -> None:
    """Otherwise a call takes from none to thousands of page faults, by the heap's layout alone."""
    ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 1 << 30)
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 1 << 25)  # The most that glibc allows.


def _megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert match is not None
    return int(match[1]) / 1024
