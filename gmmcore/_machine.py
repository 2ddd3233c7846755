"""The cores and memory that this process may use."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PROCESS = Path("/proc/self")
SMALL_JOB = 2**26  # bytes; below this, measuring the process would cost a share of the job's time


def _read(path: Path) -> str:
    """A file of Linux's about this process or its limits; empty where there is none."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those around it, whose limits all bind."""
    lines = (line.split(":", 2) for line in _read(PROCESS / "cgroup").splitlines())
    groups = {name: Path(group) for _, names, group in lines for name in names.split(",")}
    for mount in _read(PROCESS / "mountinfo").splitlines():
        _, _, _, root, folder, *_, kind, _, options = mount.split(" ")
        if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(",")):
            group = groups.get(controller if kind == "cgroup" else "", Path(root))
            # A container mounts only its own branch of the hierarchy.
            inner = group.relative_to(root) if group.is_relative_to(root) else Path()
            yield from (folder / level for level in (inner, *inner.parents))


def _limits(group: Path, *names: str) -> list[int]:
    """The numbers in these files, without the "max" or -1 that stands for no limit."""
    return [int(word) for name in names for word in _read(group / name).split() if word.isdecimal()]


@cache
def _cpu_quota() -> int:
    """The cores' worth of time that the control groups allow, rounded up."""
    names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    quotas = (_limits(group, *names) for group in _groups("cpu"))
    return min((math.ceil(q[0] / q[1]) for q in quotas if len(q) == 2), default=sys.maxsize)


def default_threads() -> int:
    """OMP_NUM_THREADS, which joblib sets in its workers, else the cores we are allowed."""
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return int(requested)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _cpu_quota())


@cache
def _group_memory() -> int:
    names = ("memory.max", "memory.limit_in_bytes")
    sizes = (size for group in _groups("memory") for size in _limits(group, *names))
    return min(sizes, default=sys.maxsize)


def _memory_limits() -> list[tuple[int, int, str]]:
    """Each limit, and how much of it this process has taken, in bytes; and what sets it."""
    if sys.platform == "win32":  # it refuses at once what it cannot back
        return [(sys.maxsize, 0, "the address space's")]
    import resource

    page = resource.getpagesize()
    pages = _read(PROCESS / "statm").split() or ["0"] * 6
    mapped, resident, of_files, _, _, data = (page * int(count) for count in pages[:6])
    held = resident - of_files  # a memory map's pages are given up on demand
    limits = [
        (page * os.sysconf("SC_PHYS_PAGES"), held, "this machine's"),
        (_group_memory(), held, "the control group's"),
        (resource.getrlimit(resource.RLIMIT_AS)[0], mapped, "ulimit -v's"),
        (resource.getrlimit(resource.RLIMIT_DATA)[0], data, "ulimit -d's"),
    ]
    return [limit for limit in limits if limit[0] > 0]


def total_memory() -> int:
    """The bytes that this process may hold in all."""
    return min(_memory_limits())[0]


def require_memory(size: float, job: str, cure: str) -> None:
    """Refuse, before anything is allocated, a job that needs `size` more bytes than there are."""
    if size < SMALL_JOB:
        return
    left, limit, owner = min((most - used, most, owner) for most, used, owner in _memory_limits())
    if size > left:
        raise MemoryError(
            f"{job} needs about {size / 1e9:,.2f} GB of memory, but only {max(left, 0) / 1e9:,.2f} "
            f"GB is left of {owner} {limit / 1e9:,.2f} GB. {cure}"
        )
