"""Runs a job of the core on the calling thread and a pool of helpers."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from .._core import THREAD_COST, CallsJob, Crew, Job, SlicedJob
from .limits import default_workers

_COST_PER_SLICE = 1 << 28  # a fraction of a second


class _Pool:
    """Unlike concurrent.futures, it still serves threads that outlive the main one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock, self._crew = threading.Lock(), Crew()
        self._helpers: list[threading.Thread] = []

    def share(self, job: Job, helpers: int) -> None:
        if len(self._helpers) < helpers:
            self._hire(helpers)
        self._crew.share(job, helpers)

    def _hire(self, count: int) -> None:
        with self._lock, suppress(RuntimeError):  # out of threads, or shutting down: make do
            self._crew.most_idle = default_workers() - 1
            while len(self._helpers) < count:
                helper = threading.Thread(target=self._crew.serve, name="fastreg", daemon=True)
                helper.start()
                self._helpers.append(helper)

    def retire(self) -> None:
        with self._lock:
            self._crew.dismiss()
            self._crew = Crew()
            while self._helpers:
                self._helpers.pop().join()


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
