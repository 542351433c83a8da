"""The general kernel, which sums any model over any rows, and the quicker kernels for models."""

import numpy as np

from ..._base import pool
from ..._base.machine import check_memory
from ..._core import (
    ROW_NEGATIVE_WEIGHT,
    SCATTERED_PREDICTORS,
    ModelJob,
    ScatteredJob,
    Segments,
    SegmentsJob,
    SharedAxisJob,
    moments_size,
)
from ..._data.column import Column
from ..checks import check_enough_rows
from ..moments import Moments, as_moments, merge_chunks
from ..problem import Problem
from ..solutions.model_array import ModelArray
from ..solutions.model_output import ModelOutput

_FEWEST_SHARING = 8  # series side by side; fewer are quicker to fit one by one
_FEWEST_SCATTERED = 12  # rows in a group; with fewer, its sums take more memory than its rows
_LONG_GROUP = 1 << 15  # rows; from here float64 sums seldom keep 12 digits of a standard error
_SHORTEST_CHUNK, _LONGEST_CHUNK = 1 << 16, 1 << 21  # rows
_FEWEST_IN_A_CHUNK = 512  # rows of each group


def accumulate(problem: Problem) -> Moments:
    """Return the moments of each fit, in the core's order. This is the general kernel."""
    if problem.grid:
        return _accumulate_segments(problem, problem.segments(), 1)
    options = problem.options
    if (
        not problem.needs_all_digits
        and problem.terms.kind != "line"
        and not (problem.terms.drops_columns or problem.counts)
    ):
        # Refuse now, before memory is taken for the products of thousands of columns.
        check_enough_rows(problem.rows, problem.terms, options.intercept)
    form = problem.form()
    job = ModelJob(form, problem.observed.sources(in_pieces=True), problem.needs_all_digits)
    return run_passes(job, options.workers, problem)


def run_passes(job: ModelJob, workers: int | None, problem: Problem | None = None) -> Moments:
    """Run a job until its moments have enough digits, and return them.

    If the rows are those of a `problem`, one that its options do not allow is an error.
    """
    run = problem.run if problem else pool.run
    while job.advance():
        run(job, workers)
    return as_moments(job.moments())


def _accumulate_segments(problem: Problem, segments: Segments, chunks: int) -> Moments:
    """Return each fit's moments, merged from those of so many chunks of its rows."""
    form, workers = problem.form(), problem.options.workers
    check_memory(problem.fits, chunks * moments_size(form))
    moments = np.empty((chunks * problem.fits, moments_size(form)), np.uint8)
    job = SegmentsJob(form, problem.rows_first.sources(), segments, None, moments)
    problem.run(job, workers)
    return merge_chunks(form, moments, problem.fits, workers)


def chunk_count(problem: Problem) -> int:
    """Return how many chunks to cut the rows into, so that each stays in cache while it is read.

    Only long groups in no order gain. A polynomial does not, since its chunks must be summed in
    double-double. The count depends on the data's shape alone, so `workers` changes no result.
    """
    groups = problem.groups
    if not groups or groups.bounds is not None or problem.terms.degree:
        return 1
    rows, count = problem.rows, len(groups.keys)
    if not 0 < count * _LONG_GROUP <= rows:
        return 1
    size = moments_size(problem.form())
    length = max(count * max(_FEWEST_IN_A_CHUNK, size), _SHORTEST_CHUNK)
    return max(rows // length, 1) if length <= _LONGEST_CHUNK else 1


def accumulate_in_chunks(problem: Problem) -> Moments:
    """Return the moments of long groups, whose rows are sorted by key one chunk at a time."""
    groups, chunks = problem.groups, chunk_count(problem)
    assert groups is not None
    return _accumulate_segments(problem, groups.segments_of(groups.distinct, chunks), chunks)


def solve_segments(problem: Problem) -> ModelArray:
    """Solve each model as soon as its rows are summed, and store no moments."""
    form = problem.form()
    output, sources = problem.model_output(form), problem.rows_first.sources()
    job = SegmentsJob(form, sources, problem.segments(), output.store, None)
    problem.run(job, problem.options.workers)
    return _as_models(problem, output)


def _as_models(problem: Problem, output: ModelOutput) -> ModelArray:
    return output.array(problem.fit_rows(), problem.layout, problem.options.workers)


def suits_scattered(problem: Problem) -> bool:
    """Return whether these are small models of one series, by keys that are in no order."""
    terms, groups = problem.terms, problem.groups
    if not groups or groups.bounds is not None or problem.series != 1:
        return False
    is_small = not terms.degree and len(terms.xs) <= SCATTERED_PREDICTORS
    return is_small and 0 < problem.fits * _FEWEST_SCATTERED <= problem.rows


def solve_scattered(problem: Problem) -> ModelArray:
    """Add each row to its group's sums, without sorting the rows.

    Groups for which those sums lose too many digits are then sorted and fitted by segment.
    """
    groups, form = problem.groups, problem.form()
    assert groups is not None
    output, sources = problem.model_output(form), problem.rows_first.sources()
    job = ScatteredJob(*groups.job_arguments(sources), form, output.store)
    problem.run(job, groups.threads)
    if job.select_second_pass():
        pool.run(job, groups.threads)
    if len(unsolved := job.unsolved_groups()):
        segments = groups.segments_of(groups.distinct[unsolved])
        rest = SegmentsJob(form, sources, segments, output.store, None, unsolved.astype(np.int64))
        problem.run(rest, problem.options.workers)
    return _as_models(problem, output)


def shares_predictors(problem: Problem) -> bool:
    """Return whether many series lie along an axis, with the same predictors and weights."""
    xs, y, weights = problem.rows_first
    if problem.groups or not y.values.size or y.values.shape[-1] < _FEWEST_SHARING:
        return False
    shared = [*xs, weights] if weights else xs
    arrays = [a for column in shared for a in (column.values, column.mask) if a is not None]
    return not any(any(array.strides[1:]) for array in arrays)


def solve_shared_x(problem: Problem) -> ModelArray | None:
    """Factorise the shared predictors once, and project each series on them.

    It is None if the predictors do not determine a fit, or if a weight is negative.
    """
    observed, options = problem.rows_first, problem.options
    form = problem.form()
    output = problem.model_output(form, shares_x=True)
    first = np.s_[:, *[0] * (observed.y.values.ndim - 1)]
    shared = observed.map(lambda column: column.viewed(lambda a: a[first]))
    shared = shared._replace(y=Column("y", np.broadcast_to(0.0, problem.rows)))
    summing = ModelJob(form, shared.sources(), False, True)
    moments = run_passes(summing, options.workers)
    threads = pool.thread_count(2 * problem.fits * problem.rows, options.workers)
    job = SharedAxisJob(form, observed.sources(), moments[0], threads)
    if not job.is_usable or summing.row_flags & ROW_NEGATIVE_WEIGHT:
        return None
    while True:
        job.select_output(output.store)
        problem.run(job, options.workers)
        if not job.needs_x_states:
            return _as_models(problem, output)
        # A series that has missing values needs an x state of its own.
        output = problem.model_output(form)
