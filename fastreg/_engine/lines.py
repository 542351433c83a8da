"""The tuned kernels for one predictor: one line, along an axis and by group."""

import numpy as np

from .._base import pool
from .._base.options import Options
from .._core import LineJob, RefineGroupsJob, Solution, SumGroupsJob, axis_job, moments_dtype
from .._data.factorize import Groups
from .._model.observations import Observations
from .faults import check_rows
from .grid import Grid
from .problem import Problem
from .records import Records
from .solutions.line_array import LineArray, LineOutput

_BYTES_A_SUM = 64  # of a group's, that each row touches


def sum_line(observed: Observations, options: Options) -> LineJob:
    """Of 1-D columns."""
    job = LineJob(*observed.line_sources())
    pool.run(job, options.workers)
    if job.row_flags:
        check_rows(job.row_flags, observed.columns, options)
    return job


def solve_line(observed: Observations, options: Options) -> Solution:
    """A degenerate line is NaN with a status."""
    solution = sum_line(observed, options).solution(options.intercept, options.omits)
    solution.workers = options.workers
    return solution


def solve_along(problem: Problem, grid: Grid) -> LineArray:
    output = LineOutput(grid.series, problem.terms.weighted, problem.options)
    threads = pool.thread_count(grid.series * (grid.rows + 16), problem.options.workers)
    job = axis_job(*grid.observed.line_sources(), output.store, threads)
    pool.run(job, threads)
    problem.check_rows(job.row_flags)
    job.finish()
    return output.array(problem.layout, problem.shaped)


def _walk_groups(
    problem: Problem, groups: Groups, records: Records | None = None, is_exact: bool = False
) -> LineOutput:
    """Of 1-D columns, with no order of the rows. Given `records`, it fills those instead."""
    output = LineOutput(len(groups.keys), problem.terms.weighted, problem.options)
    walk = groups.walk(problem.observed.sources(), groups.parts_for(_BYTES_A_SUM))
    summed = SumGroupsJob(*walk, output.store)
    if records is not None:
        summed.select_moments(records, is_exact)
    pool.run(summed, groups.threads)
    problem.check_rows(summed.row_flags)
    if summed.needs_refinement:
        revisit = RefineGroupsJob(*groups.walk(problem.observed.sources()), output.store)
        revisit.prepare(summed)
        pool.run(revisit, groups.threads)
    return output


def solve_groups(problem: Problem, groups: Groups) -> LineArray:
    return _walk_groups(problem, groups).array(problem.layout, lambda flat: flat)


def sum_groups(problem: Problem, groups: Groups, is_exact: bool) -> Records:
    records = np.zeros((len(groups.keys), moments_dtype(2).itemsize), np.uint8)
    _walk_groups(problem, groups, records, is_exact)
    return records
