"""The tuned kernels for one predictor: one line, along an axis and by group."""

import numpy as np

from .._base import pool
from .._base.options import Options
from .._core import (
    GroupWalk,
    LineJob,
    Ranks,
    RevisitJob,
    Solution,
    SumGroupsJob,
    axis_job,
    record_dtype,
)
from .._input.observations import Observations
from .faults import check_rows
from .grid import Grid
from .groups import Groups
from .line_array import LineArray, LineOutput
from .problem import Problem
from .records import Records


def sum_line(observed: Observations, options: Options) -> LineJob:
    """Of 1-D columns."""
    job = LineJob(*observed.line_sources())
    pool.run(job, options.workers)
    if job.saw:
        check_rows(job.saw, observed.columns, options)
    return job


def solve_line(observed: Observations, options: Options) -> Solution:
    """A degenerate line is NaN with a status."""
    return sum_line(observed, options).solution(options.intercept, options.omits)


def solve_along(problem: Problem, grid: Grid) -> LineArray:
    output = LineOutput(grid.series, problem.terms.weighted, problem.options)
    threads = pool.thread_count(grid.series * (grid.rows + 16), problem.options.workers)
    job = axis_job(*grid.observed.line_sources(), output.store, threads)
    pool.run(job, threads)
    problem.check_rows(job.saw)
    job.finish()
    return output.array(problem.layout, problem.shaped)


class GroupedLines:
    """The passes over 1-D columns, which need no order of the rows."""

    def __init__(self, problem: Problem, groups: Groups) -> None:
        self._problem, self._rows, self._threads = problem, groups.reader.n, groups.threads
        self._output = LineOutput(len(groups.keys), problem.terms.weighted, problem.options)
        self._shared = (
            *problem.observed.line_sources(),
            groups.reader,
            Ranks(groups.distinct),
            self._output.store,
            groups.threads,
        )
        self._summed = SumGroupsJob(*self._shared)
        pool.run_in_slices(self._summed, self._rows, self._threads)
        problem.check_rows(self._summed.saw)

    def solved(self) -> LineArray:
        self._solve(self._summed)
        if self._summed.needs_revisit:
            self._revisit(None)
        return self._output.array(self._problem.layout, lambda flat: flat)

    def records(self) -> Records:
        records = np.zeros((self._output.store.size, record_dtype(2).itemsize), np.uint8)
        self._revisit(records)
        return records

    def _solve(self, job: GroupWalk) -> None:
        job.select_solving()
        pool.run(job, self._threads)

    def _revisit(self, records: Records | None) -> None:
        job = RevisitJob(*self._shared)
        job.prepare(self._summed, records)
        pool.run_in_slices(job, self._rows, self._threads)
        self._solve(job)
