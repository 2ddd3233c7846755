"""The cores and memory that this process may use."""

from __future__ import annotations

import math
import os
from functools import cache
from pathlib import Path


def _cgroup(*names: str) -> list[int]:
    """The numbers in these control-group files; none where no limit is set."""
    try:
        words = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split()
        return [int(word) for word in words if int(word) > 0]
    except (OSError, ValueError):
        return []


@cache
def _cpu_quota() -> float:
    quota = _cgroup("cpu.max") or _cgroup("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return math.ceil(quota[0] / quota[1]) if len(quota) == 2 else math.inf


def default_threads() -> int:
    """OMP_NUM_THREADS, which joblib sets in its workers, else the cores we are allowed."""
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return int(requested)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(cores or 1, _cpu_quota()))


@cache
def total_memory() -> float:
    """In bytes; infinite on Windows, which itself refuses what it cannot back."""
    if not hasattr(os, "sysconf"):
        return math.inf
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *_cgroup("memory.max"), *_cgroup("memory/memory.limit_in_bytes")])


def require_memory(size: float, job: str, cure: str) -> None:
    """Refuse, before anything is allocated, a job that needs more bytes than the machine has."""
    if size > total_memory():
        raise MemoryError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, and this machine has "
            f"{total_memory() / 1e9:,.1f} GB. {cure}"
        )
