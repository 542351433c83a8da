"""A fit for the window that ends at each row: of rows, of time or decaying, and by key or not."""

import sys
from fractions import Fraction
from math import ceil
from typing import Any

import numpy as np

from .._base import pool
from .._base.errors import Status
from .._core import LineWindowsJob, ModelWindowsJob, Reach, RollingJob, Segments, tag_of_window
from .._input.spans import Window
from .._input.times import Times, ordered_times
from .grid import Grid
from .line_array import LineArray, LineOutput
from .model_array import ModelArray, unfilled
from .models import form_for
from .problem import Problem

_COST_OF_A_LINE = 12


def solve_windows(problem: Problem, grid: Grid, window: Window) -> LineArray | ModelArray:
    _, terms, options, layout, *_ = problem
    form = form_for(terms, options, decays=window.decays)
    cost = _COST_OF_A_LINE * problem.fits * (200 if form.degree else 1) * form.predictors**2
    threads = pool.thread_count(cost, options.workers)
    is_plain = not (problem.groups or window.is_timed or window.decays)
    segments = problem.segments()
    given = form, grid.observed.sources(), segments, reach_of(window, times_of(problem, segments))

    def run(job: Any) -> None:
        pool.run(job, threads)
        problem.check_rows(job.saw)

    if terms.kind == "line":
        usual_tag = tag_of_window(min(window.rows, grid.rows))
        output = LineOutput(problem.fits, terms.weighted, options, window, usual_tag)
        if is_plain:
            run(RollingJob(*grid.observed.line_sources(), output.store, window.rows, threads))
        else:
            run(LineWindowsJob(*given, window.fewest_rows, threads, output.store))
        output.leave_out(_keyless(segments, grid))
        return output.array(layout, problem.shaped)
    outcomes, designs = unfilled(form, problem.fits)
    run(ModelWindowsJob(*given, window.fewest_rows, threads, outcomes, designs))
    keyless = _keyless(segments, grid)
    outcomes[keyless], designs[keyless] = form.failed(Status.MISSING_VALUES)
    places = problem.shaped(np.arange(problem.fits, dtype=np.int64))
    return ModelArray(form, outcomes, designs, places, layout, options.workers)


def times_of(problem: Problem, segments: Segments) -> Times | None:
    if problem.window is None or problem.window.on is None:
        return None
    return ordered_times(problem.window.on, *segments.arrays, problem.groups is not None)


def reach_of(window: Window, times: Times | None) -> Reach:
    if window.span is None:
        return Reach(None, 0, 0)
    values, size = (
        (times.values, window.span.size / times.tick) if times else (None, window.span.size)
    )
    nearest = max(float(min(size, Fraction(sys.float_info.max))), sys.float_info.min)
    if window.decays:
        return Reach(values, 0, nearest)
    if values is None:
        return Reach(None, window.rows, 0)
    if values.dtype.kind == "f":
        return Reach(values, nearest, 0)
    return Reach(values, ceil(size) if size <= 2**64 - 1 else 0, 0)


def _keyless(segments: Segments, grid: Grid) -> Any:
    """The places of the rows that are in no group."""
    _, order = segments.arrays
    if order is None or len(order) == grid.rows:
        return np.empty(0, np.intp)
    is_left = np.ones(grid.rows, bool)
    is_left[order] = False
    return (np.arange(grid.series)[:, None] * grid.rows + np.flatnonzero(is_left)).ravel()
