"""The kernels that fit the window ending at each row: of rows, of time or decaying, and by key."""

import sys
from fractions import Fraction
from math import ceil, expm1, log

import numpy as np
from numpy.typing import NDArray

from ..._base import pool
from ..._base.errors import Status
from ..._core import (
    ORDERED_ROWS,
    LineWindowsJob,
    ModelForm,
    ModelWindowsJob,
    RollingJob,
    Segments,
    Source,
    WindowSpec,
    tag_of_window,
)
from ..._model.times import Times, ordered_times
from ..._model.window import Window
from ..problem import Problem
from ..solutions.line_array import LineArray, LineDefaults, LineOutput
from ..solutions.model_array import ModelArray, allocate_states
from ..solutions.reordered import ReorderedLines, Reordering
from ..solve import form_for

_COST_OF_A_LINE = 12
_COST_OF_A_POLYNOMIAL = 200 * _COST_OF_A_LINE
# Where no row ever leaves a window, each thread first sums all the rows before its own. More
# threads than this would spend over a third of their time on that.
_MOST_THREADS_PER_SERIES = 4


def solve_rolling_lines(problem: Problem) -> LineArray:
    """Fit lines in windows that count rows, with no keys."""
    window, layout = problem.window, problem.layout
    assert window is not None
    output, threads = _line_output(problem, window), _thread_count(problem, window)
    problem.run(
        RollingJob(*problem.rows_first.line_sources(), output.store, window.rows, threads), threads
    )
    if problem.observed.y.values.ndim == 1:
        return output.array(layout)
    return output.array(layout, _reordering(problem).by_row)


def solve_windows(problem: Problem) -> LineArray | ModelArray:
    """Fit any model in any kind of window."""
    windows = _Windows(problem)
    return windows.lines() if problem.terms.kind == "line" else windows.models()


def _thread_count(problem: Problem, window: Window) -> int:
    terms = problem.terms
    cost = _COST_OF_A_POLYNOMIAL if terms.degree else _COST_OF_A_LINE
    cost *= problem.fits * (terms.degree or len(terms.xs)) ** 2
    threads = pool.thread_count(cost, problem.options.workers)
    if (
        threads > 1
        and not (problem.groups or terms.degree)
        and (window.span is None or window.decays)
    ):
        return min(threads, _MOST_THREADS_PER_SERIES * max(problem.series, 1))
    return threads


def _reordering(problem: Problem) -> Reordering:
    grid = problem.grid
    assert grid is not None
    axes = [*grid.others, grid.axis]
    return Reordering(problem.segments(), grid.shape, axes, problem.options.workers)


def _line_output(problem: Problem, window: Window) -> LineOutput:
    settings = window.fewest_rows, window.decays, _line_defaults(problem, window)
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
    loss = -expm1(-log(2) / _nearest_float(window.span.size))  # of a row's weight at each step
    return defaults._replace(effective=min((2 - loss) / loss, 2.0**62), unit=1 / (2 - loss))


class _Windows:
    """The general jobs for windows, which take the rows in the order of their keys."""

    def __init__(self, problem: Problem) -> None:
        assert problem.window is not None
        self._problem, self.window = problem, problem.window
        self.threads, self.reordering = _thread_count(problem, self.window), _reordering(problem)
        self._bounds, self._order = problem.segments().arrays

    def lines(self) -> LineArray:
        problem, output = self._problem, _line_output(self._problem, self.window)
        form = form_for(problem.terms, problem.options, decays=self.window.decays)
        problem.run(LineWindowsJob(*self._arguments(form), output.store), self.threads)
        if self._order is None and not output.defaults.tag_step:
            return output.array(problem.layout, self.reordering.by_row)
        output.leave_out(self._keyless())
        return ReorderedLines(output.array(problem.layout), self.reordering)

    def models(self) -> ModelArray:
        problem, workers = self._problem, self._problem.options.workers
        form = form_for(problem.terms, problem.options, decays=self.window.decays)
        y_states, x_states = allocate_states(form, problem.fits)
        problem.run(ModelWindowsJob(*self._arguments(form), y_states, x_states), self.threads)
        keyless = self._keyless()
        y_states[keyless], x_states[keyless] = form.failed(Status.MISSING_VALUES)
        indexes = self.reordering.by_row(np.arange(problem.fits, dtype=np.int64))
        models = ModelArray(form, y_states, x_states, indexes, problem.layout, workers)
        if self._order is None and indexes.flags.c_contiguous:
            return models.mark_in_order()
        return models

    def _arguments(
        self, form: ModelForm
    ) -> tuple[ModelForm, list[Source | None], Segments, WindowSpec, int, int]:
        """Return the arguments that the general jobs for windows start with.

        The core puts short groups of unmasked 8-byte columns in order as it reads them. Other
        columns are copied into the order of their keys here.
        """
        observed, window, by_key = self._problem.rows_first, self.window, self.reordering.by_key
        is_keyed, segments = self._problem.groups is not None, self._problem.segments()
        times = window.on and ordered_times(window.on, self._bounds, self._order, is_keyed, by_key)
        is_unmasked = all(c.values.itemsize == 8 and c.mask is None for c in observed.columns)
        if not is_unmasked or segments.longest > ORDERED_ROWS:
            observed = observed.map(lambda column: column.viewed(by_key))
            segments = Segments(segments.rows, self._bounds)
        spec = window_spec(window, times)
        return form, observed.sources(), segments, spec, window.fewest_rows, self.threads

    def _keyless(self) -> NDArray[np.int64]:
        """Return the indexes that the core leaves unwritten, because their rows have no key."""
        rows, series = self._problem.rows, self._problem.series
        keyless = np.arange(self._bounds[-1], rows)
        indexes: NDArray[np.int64] = np.arange(series)[:, None] * rows + keyless
        return indexes


def _nearest_float(size: Fraction) -> float:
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
        return WindowSpec(values, 0, _nearest_float(size))
    if values is None:
        return WindowSpec(None, window.rows, 0)
    if values.dtype.kind == "f":
        return WindowSpec(values, _nearest_float(size), 0)
    return WindowSpec(values, ceil(size) if size <= 2**64 - 1 else 0, 0)
