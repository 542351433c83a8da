"""Runs a job of the core on the calling thread and a pool of helpers."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from .._core import THREAD_COST, CallsJob, Job, SlicedJob, ThreadPool
from .limits import default_workers

_COST_PER_SLICE = 1 << 28  # a fraction of a second
_START_SECONDS = 1.0


class _Started(threading.Event):
    """The event that `Thread.start` waits for, with a time limit.

    A new thread that cannot get the memory to run Python ends without ever setting it.
    """

    def wait(self, timeout: float | None = None) -> bool:
        return super().wait(_START_SECONDS)


class _Pool:
    """Unlike concurrent.futures, it still serves threads that outlive the main one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock, self._crew = threading.Lock(), ThreadPool()
        self._helpers: list[threading.Thread] = []

    def share(self, job: Job, helpers: int) -> None:
        if len(self._helpers) < helpers:
            self._hire(helpers)
        self._crew.run(job, helpers)

    def _hire(self, count: int) -> None:
        # Out of threads or of memory, or shutting down: make do with the helpers that there are.
        with self._lock, suppress(RuntimeError, MemoryError):
            self._crew.max_idle = default_workers() - 1
            while len(self._helpers) < count:
                helper = threading.Thread(target=self._crew.run_helper, name="fastreg", daemon=True)
                helper._started = _Started()  # type: ignore[attr-defined]
                helper.start()
                self._helpers.append(helper)  # even if it failed, so that no later fit waits for it
                if not helper.is_alive():
                    break

    def retire(self) -> None:
        """End the helpers, unless they are at work for another thread, which may take long."""
        with self._lock:
            if not self._crew.shut_down_if_idle():
                return
            helpers, self._helpers, self._crew = self._helpers, [], ThreadPool()
            for helper in filter(threading.Thread.is_alive, helpers):
                helper.join()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    # Python warns of a fork made while threads are alive, and the child would not have them.
    os.register_at_fork(before=_pool.retire, after_in_child=_pool.reset)


def thread_count(cost: int, workers: int | None) -> int:
    """How many threads work of this cost deserves."""
    useful = cost // THREAD_COST
    return min(useful, workers or default_workers()) if useful > 1 else 1


def run(job: Job, workers: int | None) -> None:
    helpers = min(job.tasks, thread_count(job.cost, workers)) - 1
    if helpers < 1:
        job.work()
    else:
        _pool.share(job, helpers)


def run_in_slices(job: SlicedJob, rows: int, workers: int | None) -> None:
    step = max(4096, rows * _COST_PER_SLICE // max(job.cost, 1))
    for start in range(0, rows, step):
        job.select_rows(start, min(start + step, rows))
        run(job, workers)


def map_in_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """For other libraries' functions that release the GIL. Each item may get a thread."""
    job = CallsJob(function, items)
    run(job, len(items))
    return job.results
