"""What this process may use: CPUs and memory."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache


def default_workers() -> int:
    """The CPUs that this process may use, or PYTHON_CPU_COUNT; capped by OMP_NUM_THREADS."""
    cpus = _count(sys._xoptions.get("cpu_count") or os.environ.get("PYTHON_CPU_COUNT"))
    if cpus is None:
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        cpus = min(cpus or 1, cpu_quota() or cpus or 1)
    return min(cpus, _count(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]) or cpus)


def _count(setting: object) -> int | None:
    text = str(setting).strip() if setting else ""
    return int(text) or None if text.isdecimal() else None


@cache
def cpu_quota(root: str = "") -> int | None:
    """The tightest limit of this process's control groups, in whole CPUs."""
    quotas = []
    for folder in _control_groups(root, "cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no limit is "max", or -1 in version 1
                quota, period = map(int, " ".join(_read(f"{folder}/{f}") for f in files).split())
                quotas += [math.ceil(quota / period)] * (quota > 0)
    return min(quotas, default=None)


@cache
def memory_limit(root: str = "") -> float:
    """In bytes. Where it is unknown, as on Windows, an allocation that is too large just fails."""
    limits = [math.inf]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for folder in _control_groups(root, "memory"):
        for file in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int(_read(f"{folder}/{file}")))
    return min(limit for limit in limits if limit > 0)


def check_room(fits: int, bytes_each: int) -> None:
    """The system would grant the memory, and kill the process once it was filled."""
    if fits * bytes_each > 1 << 24 and fits * bytes_each > (limit := memory_limit()):
        raise MemoryError(
            f"the result would take {fits * bytes_each / 1e9:,.1f} GB ({fits:,} fits of "
            f"{bytes_each:,} bytes), but this process has {limit / 1e9:,.1f} GB; "
            "fit fewer at a time"
        )


def _control_groups(root: str, controller: str) -> Iterator[str]:
    """Its own folders and those above. A container may show its group as the topmost."""
    with suppress(OSError, ValueError):
        for line in _read(f"{root}/proc/self/cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top = f"{root}/sys/fs/cgroup" + f"/{controller}" * bool(controllers)
                steps = [top, *path.split("/")]
                yield from ("/".join(steps[:k]) for k in range(2, len(steps) + 1))


def _read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()
