"""Finds the CPUs, memory and vector instructions that this process may use."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._version import __version__

_DOUBLES_PER_LINE = 8


def default_workers() -> int:
    """Return the CPUs that this process may use, or PYTHON_CPU_COUNT, up to OMP_NUM_THREADS."""
    cpus = _as_count(sys._xoptions.get("cpu_count") or os.environ.get("PYTHON_CPU_COUNT"))
    if cpus is None:
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        cpus = cpus or 1
        cpus = min(cpus, cpu_quota() or cpus)
    omp_threads = _as_count(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0])
    return min(cpus, omp_threads or cpus)


def _as_count(setting: object) -> int | None:
    """Return a setting as a positive integer, or None if it is not one."""
    text = str(setting).strip() if setting else ""
    if not text.isdecimal():
        return None
    return int(text) or None


@cache
def cpu_quota(root: str = "") -> int | None:
    """Return the tightest CPU limit of this process's control groups, in whole CPUs, or None."""
    quotas = []
    for folder in _control_groups(root, "cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # No limit is "max", or -1 in version 1.
                quota, period = map(int, " ".join(_read(f"{folder}/{f}") for f in files).split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


@cache
def memory_limit(root: str = "") -> float:
    """Return the bytes of memory that this process may use.

    Where that is unknown, as on Windows, it is infinite, and too large an allocation just fails.
    """
    limits = [math.inf]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for folder in _control_groups(root, "memory"):
        for file in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int(_read(f"{folder}/{file}")))
    return min(limit for limit in limits if limit > 0)


def check_memory(fits: int, bytes_each: int) -> None:
    """Raise `MemoryError` if the results of so many fits cannot fit in memory.

    Otherwise the system would grant the memory, and kill the process once it was filled.
    """
    if fits * bytes_each > 1 << 24 and fits * bytes_each > (limit := memory_limit()):
        raise MemoryError(
            f"the result would take {fits * bytes_each / 1e9:,.1f} GB ({fits:,} fits of "
            f"{bytes_each:,} bytes), but this process has {limit / 1e9:,.1f} GB; "
            "fit fewer at a time"
        )


def _control_groups(root: str, controller: str) -> Iterator[str]:
    """Yield the folders of this process's control groups, and of those above them.

    The topmost folder is included, since a container may show its own group there.
    """
    with suppress(OSError, ValueError):
        for line in _read(f"{root}/proc/self/cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top = f"{root}/sys/fs/cgroup"
                if controllers:
                    top += f"/{controller}"
                steps = [top, *path.split("/")]
                yield from ("/".join(steps[:k]) for k in range(2, len(steps) + 1))


def _read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()


# FASTREG_SIMD overrides the core's own choice of a vector path.
if _forced := os.environ.get("FASTREG_SIMD"):
    if _forced.lower() not in _core.available_paths():
        raise ImportError(
            f"FASTREG_SIMD is {_forced!r}, but this machine runs only "
            + ", ".join(_core.available_paths())
        )
    _core.use_path(_forced.lower())


def show_config(mode: Literal["stdout", "dicts"] = "stdout") -> dict[str, Any] | None:
    """Print the vector path, thread count and versions in use; with "dicts", return them."""
    import platform

    config: dict[str, Any] = {
        "fastreg": __version__,
        "simd": _core.current_path(),
        "simd_available": _core.available_paths(),
        "workers": default_workers(),
        "platform": f"{sys.platform} {platform.machine()}",
        "python": platform.python_version(),
        "numpy": np.__version__,
    }
    if mode == "dicts":
        return config
    if mode != "stdout":
        raise ValueError(f"mode must be 'stdout' or 'dicts', not {mode!r}")
    for name, value in config.items():
        print(f"{name:15}", ", ".join(value) if isinstance(value, list) else value)
    return None


def aligned_zeros(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Return zeros that start a cache line, so that no vector of them lies across two."""
    size = math.prod(shape)
    memory = np.zeros(size + _DOUBLES_PER_LINE)
    start = -memory.ctypes.data // 8 % _DOUBLES_PER_LINE
    return memory[start : start + size].reshape(shape)
