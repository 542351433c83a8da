"""Runs a job of the core on the calling thread and a pool of helpers."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from .._core import THREAD_COST, Job, SlicedJob
from .limits import default_workers

_COST_PER_SLICE = 1 << 28  # a fraction of a second


class _Invitation:
    """A helper joins a job only if it gets here before the caller has finished it."""

    def __init__(self, job: "Job | _Calls") -> None:
        self._job: Job | _Calls | None = job
        self._lock = threading.Lock()

    def accept(self) -> None:
        with self._lock:
            if self._job is not None:
                # A helper with no memory for its buffers has claimed no task.
                with suppress(MemoryError):
                    self._job.work()

    def close(self) -> None:
        with self._lock:
            self._job = None


class _Pool:
    """Unlike concurrent.futures, it still serves threads that outlive the main one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._queue: SimpleQueue[_Invitation | None] = SimpleQueue()
        self._helpers: list[threading.Thread] = []

    def invite(self, job: "Job | _Calls", count: int) -> list[_Invitation]:
        with self._lock:
            with suppress(RuntimeError):  # out of threads, or shutting down: make do
                while len(self._helpers) < count:
                    helper = threading.Thread(target=self._serve, name="fastreg", daemon=True)
                    helper.start()
                    self._helpers.append(helper)
            invitations = [_Invitation(job) for _ in self._helpers[:count]]
            for invitation in invitations:
                self._queue.put(invitation)
        return invitations

    def retire(self) -> None:
        with self._lock:
            for _ in self._helpers:
                self._queue.put(None)
            while self._helpers:
                self._helpers.pop().join()

    def _serve(self) -> None:
        for invitation in iter(self._queue.get, None):
            invitation.accept()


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
        _share(job, helpers)


def _share(job: "Job | _Calls", helpers: int) -> None:
    invitations = []
    try:
        invitations = _pool.invite(job, helpers)
        job.work()
        _close(invitations)
    except BaseException:
        job.stop()
        _close(invitations)
        raise


def _close(invitations: list[_Invitation]) -> None:
    for invitation in invitations:
        invitation.close()


def run_in_slices(job: SlicedJob, rows: int, workers: int | None) -> None:
    step = max(4096, rows * _COST_PER_SLICE // max(job.cost, 1))
    for start in range(0, rows, step):
        job.select_rows(start, min(start + step, rows))
        run(job, workers)


class _Calls:
    """Work in Python, which the pool shares out as it does a job's tasks."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._function, self._left = function, deque(enumerate(items))
        self.results: list[Any] = [None] * len(items)
        self.errors: list[Exception] = []

    def work(self) -> None:
        while not self.errors:
            try:
                k, item = self._left.popleft()
            except IndexError:
                return
            try:
                self.results[k] = self._function(item)
            except Exception as error:
                self.errors.append(error)

    def stop(self) -> None:
        self._left.clear()


def map_in_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """For other libraries' functions that release the GIL. Each item may get a thread."""
    calls = _Calls(function, items)
    _share(calls, len(items) - 1)
    if calls.errors:
        raise calls.errors[0]
    return calls.results
