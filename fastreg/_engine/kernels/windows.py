"""The kernels that fit the window ending at each row: of rows, of time or decaying, and by key."""

import sys
from fractions import Fraction
from math import ceil, expm1, log

import numpy as np
from numpy.typing import NDArray

from ..._base import pool
from ..._core import (
    ORDERED_ROWS,
    LineWindowsJob,
    ModelWindowsJob,
    RollingJob,
    Segments,
    Source,
    WindowSpec,
    tag_of_window,
)
from ..._model.window import Times, Window, ordered_times
from ..lost_digits import spans_vast_range
from ..problem import Problem
from ..solutions.line_array import LineArray, LineDefaults, LineOutput
from ..solutions.model_array import ModelArray
from ..solutions.model_output import ModelOutput
from ..solutions.needs import numbers_needed
from ..solutions.reordered import ReorderedLines, Reordering

_COST_OF_A_LINE = 12
# Where several series have windows that no row ever leaves, a thread that starts within a series
# first sums all the rows before its own. More threads than this would spend over a third of their
# time on that. A single series is shared by checkpoints, which cost nothing like as much.
_MOST_THREADS_PER_SERIES = 4


def solve_rolling_lines(problem: Problem) -> LineArray:
    """Fit lines in windows of a fixed number of rows, with no keys."""
    window, layout = problem.window, problem.layout
    assert window is not None
    output, threads = _line_output(problem, window), _thread_count(problem, window)
    weights, x, y = problem.window_sources()
    assert x is not None and y is not None
    job = RollingJob(x, y, weights, output.store, window.rows, threads)
    problem.run(job, threads)
    if problem.observed.y.values.ndim == 1:
        return output.array(layout)
    return output.array(layout, reordering_of(problem).by_row)


def solve_windows(problem: Problem) -> LineArray | ModelArray:
    """Fit any model in any kind of window."""
    assert problem.window is not None
    solve = _solve_lines if problem.terms.kind == "line" else _solve_models
    return solve(problem, problem.window)


def _thread_count(problem: Problem, window: Window) -> int:
    """Return how many threads are worth using for these windows."""
    terms = problem.terms
    cost = _COST_OF_A_LINE * problem.fits * (terms.degree or len(terms.xs)) ** 2
    threads = pool.thread_count(cost, problem.options.workers)
    keeps_all_rows = window.span is None or window.decays
    if keeps_all_rows and problem.series > 1 and not problem.groups:
        return min(threads, _MOST_THREADS_PER_SERIES * problem.series)
    return threads


def reordering_of(problem: Problem) -> Reordering:
    """Return the permutation between the order of the input and that of the core's output."""
    grid = problem.grid
    assert grid is not None
    axes = [*grid.others, grid.axis]
    return Reordering(problem.segments(), grid.shape, axes, problem.options.workers)


def _wanted(problem: Problem) -> frozenset[str] | None:
    """Return the numbers to store, or None for all. The check for lost digits needs them all."""
    wanted = numbers_needed(problem.spec, problem.terms)
    return None if wanted is None or spans_vast_range(problem) else wanted


def _line_output(problem: Problem, window: Window) -> LineOutput:
    """Allocate a line for each window."""
    settings = window.fewest_rows, window.decays, _line_defaults(problem, window), _wanted(problem)
    return LineOutput(problem.fits, problem.terms.weighted, problem.options, *settings)


def _line_defaults(problem: Problem, window: Window) -> LineDefaults:
    """Return the values of a full window with no missing row, which the core stores as 0."""
    if not window.decays:
        return LineDefaults(tag_of_window(min(rows, problem.rows)) if (rows := window.rows) else 0)
    assert window.span is not None
    defaults = LineDefaults()
    if problem.series == 1 and not problem.groups:
        defaults = LineDefaults(tag_of_window(1), tag_of_window(2) - tag_of_window(1))
    if window.is_timed:
        return defaults
    loss = -expm1(-log(2) / nearest_float(window.span.size))  # of a row's weight at each step
    return defaults._replace(effective=min((2 - loss) / loss, 2.0**62), unit=1 / (2 - loss))


def _solve_lines(problem: Problem, window: Window) -> LineArray:
    """Fit lines by the general job for windows, which takes the rows in the order of their keys."""
    threads, reordering = _thread_count(problem, window), reordering_of(problem)
    output, form = _line_output(problem, window), problem.form(window.decays)
    rows = _window_rows(problem, window, reordering)
    problem.run(LineWindowsJob(form, *rows, window.fewest_rows, threads, output.store), threads)
    if problem.groups:
        output.leave_out(_keyless_fits(problem))
    if problem.segments().arrays[1] is None and not output.defaults.tag_step:
        return output.array(problem.layout, reordering.by_row)
    return ReorderedLines(output.array(problem.layout), reordering)


def _solve_models(problem: Problem, window: Window) -> ModelArray:
    """Fit multiple or polynomial regressions by the general job for windows."""
    threads, reordering = _thread_count(problem, window), reordering_of(problem)
    form = problem.form(window.decays)
    output = ModelOutput(form, problem.fits, wanted=_wanted(problem))
    rows = _window_rows(problem, window, reordering)
    problem.run(ModelWindowsJob(form, *rows, window.fewest_rows, threads, output.store), threads)
    output.leave_out(_keyless_fits(problem))
    return output.array(model_rows(problem), problem.layout, problem.options.workers)


def model_rows(problem: Problem) -> NDArray[np.int64] | tuple[int, ...]:
    """Return each window's index in the core's output or, if those count up, just their shape."""
    reordering = reordering_of(problem)
    if problem.segments().arrays[1] is None and reordering.axes == sorted(reordering.axes):
        return reordering.shape
    return reordering.by_row(np.arange(problem.fits, dtype=np.int64))


def _window_rows(
    problem: Problem, window: Window, reordering: Reordering
) -> tuple[list[Source | None], Segments, WindowSpec]:
    """Return the columns, the groups and the window, as the general jobs for windows take them.

    The core puts short groups of unmasked 8-byte columns in order as it reads them. Other columns
    are copied into the order of their keys here.
    """
    observed, segments, by_key = problem.observed, problem.segments(), reordering.by_key
    (bounds, order), is_keyed = segments.arrays, problem.groups is not None
    times = window.on and ordered_times(window.on, bounds, order, is_keyed, by_key)
    is_unmasked = all(c.values.dtype.itemsize == 8 and c.mask is None for c in observed.columns)
    if order is None or (is_unmasked and segments.longest <= ORDERED_ROWS):
        return problem.window_sources(), segments, window_spec(window, times)
    sources = problem.rows_first.map(lambda column: column.viewed(by_key)).sources()
    return sources, Segments(segments.rows, bounds), window_spec(window, times)


def _keyless_fits(problem: Problem) -> NDArray[np.int64]:
    """Return the indexes that the core leaves unwritten, because their rows have no key."""
    bounds, _ = problem.segments().arrays
    keyless = np.arange(bounds[-1], problem.rows)
    indexes: NDArray[np.int64] = np.arange(problem.series)[:, None] * problem.rows + keyless
    return indexes


def nearest_float(size: Fraction) -> float:
    """Return the nearest float that is positive and finite."""
    return max(float(min(size, Fraction(sys.float_info.max))), sys.float_info.min)


def window_spec(window: Window, times: Times | None) -> WindowSpec:
    """Return the core's description of a window, whose span is counted in ticks of `times`."""
    if window.span is None:
        return WindowSpec(None, 0, 0)
    values, size = None, window.span.size
    if times:
        values, size = times.values, size / times.tick
    if window.decays:
        return WindowSpec(values, 0, nearest_float(size))
    if values is None:
        return WindowSpec(None, window.rows, 0)
    if values.dtype.kind == "f":
        return WindowSpec(values, nearest_float(size), 0)
    return WindowSpec(values, ceil(size) if size <= 2**64 - 1 else 0, 0)
