"""A fit for the window that ends at each row: of rows, of time or decaying, and by key or not."""

import sys
from fractions import Fraction
from math import ceil, expm1, log
from typing import Any

import numpy as np

from .._base import pool
from .._base.errors import Status
from .._core import (
    ORDERED_ROWS,
    LineWindowsJob,
    ModelWindowsJob,
    Reach,
    RollingJob,
    Segments,
    tag_of_window,
)
from .._input.spans import Window
from .._input.times import Times, ordered_times
from .grid import Grid
from .line_array import LineArray, LineOutput, Usual
from .model_array import ModelArray, unfilled
from .models import form_for
from .problem import Problem
from .reordered import ReorderedLines, Reordering

_COST_OF_A_LINE = 12


def solve_windows(problem: Problem, grid: Grid, window: Window) -> LineArray | ModelArray:
    _, terms, options, layout, *_ = problem
    form = form_for(terms, options, decays=window.decays)
    cost = _COST_OF_A_LINE * problem.fits * (200 if form.degree else 1) * form.predictors**2
    threads = pool.thread_count(cost, options.workers)
    is_plain = not (problem.groups or window.is_timed or window.decays)
    # Of the grid only the shape is kept, and not the input.
    segments, shaped = problem.segments(), grid._replace(observed=None).per_row  # type: ignore[arg-type]
    (bounds, order), reordering = segments.arrays, Reordering(segments, shaped, options.workers)
    times = window.on and ordered_times(
        window.on, bounds, order, bool(problem.groups), reordering.by_key
    )
    given = form, *_in_key_order(grid, reordering), reach_of(window, times)
    keyless = (
        np.arange(grid.series)[:, None] * grid.rows + np.arange(bounds[-1], grid.rows)
    ).ravel()

    def run(job: Any) -> None:
        pool.run(job, threads)
        problem.check_rows(job.saw)

    if terms.kind == "line":
        output = LineOutput(problem.fits, terms.weighted, options, window, _usual(window, grid))
        if is_plain:
            run(RollingJob(*grid.observed.line_sources(), output.store, window.rows, threads))
        else:
            run(LineWindowsJob(*given, window.fewest_rows, threads, output.store))
        if order is None:
            return output.array(layout, shaped)
        output.leave_out(keyless)
        return ReorderedLines(output.array(layout, lambda flat: flat), reordering, grid.shape)
    outcomes, designs = unfilled(form, problem.fits)
    run(ModelWindowsJob(*given, window.fewest_rows, threads, outcomes, designs))
    outcomes[keyless], designs[keyless] = form.failed(Status.MISSING_VALUES)
    places = reordering(np.arange(problem.fits, dtype=np.int64))
    models = ModelArray(form, outcomes, designs, places, layout, options.workers)
    return (
        models.replaced(_all_in_order=places)
        if order is None and places.flags.c_contiguous
        else models
    )


def _in_key_order(grid: Grid, reordering: Reordering) -> tuple[Any, Segments]:
    """The core orders short groups of plain columns as it goes. Others are copied here."""
    observed, segments = grid.observed, reordering.segments
    is_plain = all(c.values.itemsize == 8 and c.mask is None for c in observed.columns)
    if is_plain and segments.longest <= ORDERED_ROWS:
        return observed.sources(), segments
    copies = observed.mapped(lambda column: column.viewed(reordering.by_key))
    return copies.sources(), Segments(grid.rows, segments.arrays[0])


def _usual(window: Window, grid: Grid) -> Usual:
    """Of a full window with no gap."""
    if not window.span or window.is_timed:
        return Usual()
    if not window.decays:
        return Usual(tag_of_window(min(window.rows, grid.rows)))
    loss = -expm1(-log(2) / _nearest(window.span.size))  # of a row's weight at each step
    return Usual(0, min((2 - loss) / loss, 2.0**62), 1 / (2 - loss))


def _nearest(size: Fraction) -> float:
    """That is positive and finite."""
    return max(float(min(size, Fraction(sys.float_info.max))), sys.float_info.min)


def reach_of(window: Window, times: Times | None) -> Reach:
    if window.span is None:
        return Reach(None, 0, 0)
    values, size = (
        (times.values, window.span.size / times.tick) if times else (None, window.span.size)
    )
    if window.decays:
        return Reach(values, 0, _nearest(size))
    if values is None:
        return Reach(None, window.rows, 0)
    if values.dtype.kind == "f":
        return Reach(values, _nearest(size), 0)
    return Reach(values, ceil(size) if size <= 2**64 - 1 else 0, 0)
