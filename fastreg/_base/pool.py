"""Runs a job of the core on the calling thread and a pool of worker threads."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from .._core import THREAD_COST, CallsJob, Job, ThreadPool
from .machine import default_workers

_START_SECONDS = 1.0

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class _StartEvent(threading.Event):
    """The event that `Thread.start` waits for, with a time limit.

    A new thread that cannot get the memory to run Python ends without ever setting it.
    """

    def wait(self, timeout: float | None = None) -> bool:
        return super().wait(_START_SECONDS)


class _Pool:
    """Daemon threads that are started on demand, and that share jobs with their callers.

    Unlike `concurrent.futures`, it still serves threads that outlive the main one.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all threads, as the child of a fork must."""
        self._lock, self._queue = threading.Lock(), ThreadPool()
        self._threads: list[threading.Thread] = []

    def run(self, job: Job, extra_threads: int) -> None:
        """Run a job to its end on the calling thread and up to so many others."""
        if len(self._threads) < extra_threads:
            self._start_threads(extra_threads)
        self._queue.run(job, extra_threads)

    def _start_threads(self, count: int) -> None:
        # If threads or memory run out, or Python is shutting down, the existing threads must do.
        with self._lock, suppress(RuntimeError, MemoryError):
            self._queue.max_idle = default_workers() - 1
            while len(self._threads) < count:
                thread = threading.Thread(
                    target=self._queue.run_helper, name="fastreg", daemon=True
                )
                thread._started = _StartEvent()  # type: ignore[attr-defined]
                thread.start()
                # A thread counts even if it failed to start, so that no later fit waits for it.
                self._threads.append(thread)
                if not thread.is_alive():
                    break

    def retire(self) -> None:
        """End the threads, unless they are working for another caller, which may take long."""
        with self._lock:
            if not self._queue.shut_down_if_idle():
                return
            threads, self._threads, self._queue = self._threads, [], ThreadPool()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    # Python warns of a fork made while threads are alive, and the child would not have them.
    os.register_at_fork(before=_pool.retire, after_in_child=_pool.reset)


def thread_count(cost: int, workers: int | None) -> int:
    """Return how many threads are worth using for work of this cost, up to `workers`."""
    useful = cost // THREAD_COST
    return min(useful, workers or default_workers()) if useful > 1 else 1


def run(job: Job, workers: int | None) -> None:
    """Run a job to its end, on as many threads as its cost is worth."""
    threads = thread_count(job.cost, workers)
    if threads > 1 and job.tasks > 1:
        _pool.run(job, min(threads, job.tasks) - 1)
    else:
        job.work()


def map_in_threads(
    function: Callable[[_Item], _Result], items: Sequence[_Item], threads: int | None = None
) -> list[_Result]:
    """Apply a function that releases the GIL to each item, by default with a thread for each."""
    job = CallsJob(function, items)
    run(job, threads or len(items))
    return job.results


def row_ranges(rows: int, parts: int) -> list[slice]:
    """Return slices that cut so many rows into nearly equal parts."""
    return [slice(k * rows // parts, (k + 1) * rows // parts) for k in range(parts)]
