"""The kernels that are tuned for one predictor: one line, and lines along an axis or by group."""

import numpy as np

from ..._base import pool
from ..._core import LineJob, RefineGroupsJob, SumGroupsJob, axis_job, moments_dtype
from ..moments import Moments, as_moments
from ..problem import Problem
from ..solutions.line_array import LineArray, LineOutput

_BYTES_PER_GROUP = 64  # of the sums that each row is added to
_FEWEST_SERIES = 8


def accumulate_line(problem: Problem) -> Moments:
    """Return the moments of a single line."""
    job = LineJob(*problem.observed.line_sources(in_pieces=True))
    problem.run(job, problem.options.workers)
    return as_moments(job.moments())


def has_many_series(problem: Problem) -> bool:
    """Return whether enough series lie side by side to fill the vector lanes."""
    return int(problem.rows_first.y.values.shape[-1]) >= _FEWEST_SERIES


def solve_along_axis(problem: Problem) -> LineArray:
    """Return a line for each series of a grid or, with groups, for each group of each series."""
    output = LineOutput(problem.fits, problem.terms.weighted, problem.options)
    cost = problem.series * problem.rows + 16 * problem.fits
    threads = pool.thread_count(cost, problem.options.workers)
    segments = problem.segments() if problem.groups else None
    job = axis_job(*problem.rows_first.line_sources(), output.store, threads, segments)
    problem.run(job, threads)
    job.finish()
    is_flat = problem.observed.y.values.ndim == 2 and not problem.groups
    return output.array(problem.layout, None if is_flat else problem.in_fit_shape)


def solve_groups(problem: Problem) -> LineArray:
    """Return a line for each group of one series."""
    return _scan_groups(problem).array(problem.layout)


def accumulate_groups(problem: Problem) -> Moments:
    """Return the moments of a line for each group of one series."""
    moments = np.zeros((problem.fits, moments_dtype(2).itemsize), np.uint8)
    _scan_groups(problem, moments)
    return moments


def _scan_groups(problem: Problem, moments: Moments | None = None) -> LineOutput:
    """Sum 1-D columns by group, without sorting the rows, and return the solved lines.

    If `moments` is given, it is filled instead. Groups whose float64 sums lost too many digits
    are summed again in double-double.
    """
    groups, sources = problem.groups, problem.observed.sources()
    assert groups is not None
    output = LineOutput(problem.fits, problem.terms.weighted, problem.options)
    summed = SumGroupsJob(
        *groups.job_arguments(sources, groups.chunk_count(_BYTES_PER_GROUP)), output.store
    )
    if moments is not None:
        # Residuals that will be scored need more digits of a line than its fields do.
        summed.select_moments(moments, problem.spec.covariance.is_robust)
    problem.run(summed, groups.threads)
    if summed.needs_refinement:
        refinement = RefineGroupsJob(*groups.job_arguments(sources), output.store)
        refinement.prepare(summed)
        pool.run(refinement, groups.threads)
    return output
