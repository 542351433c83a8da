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
    Job,
    LineWindowsJob,
    ModelForm,
    ModelWindowsJob,
    RollingJob,
    Segments,
    Source,
    WindowSpec,
    tag_of_window,
)
from .._model.times import Times, ordered_times
from .._model.window import Window
from .grid import Grid
from .models import form_for
from .problem import Problem
from .solutions.line_array import LineArray, LineOutput, Usual
from .solutions.model_array import ModelArray, unfilled
from .solutions.reordered import Reordering, WaitingLines

_COST_OF_A_LINE = 12
# Where no row ever leaves, each thread first sums all the rows before its own. More than so many
# would spend over a third of their time on that.
_MOST_THREADS_A_SERIES = 4


def solve_windows(problem: Problem, grid: Grid, window: Window) -> LineArray | ModelArray:
    windows = _Windows(problem, grid, window)
    return windows.lines() if problem.terms.kind == "line" else windows.models()


class _Windows:
    def __init__(self, problem: Problem, grid: Grid, window: Window) -> None:
        self._problem, self._grid, self._window = problem, grid, window
        self._form = form = form_for(problem.terms, problem.options, decays=window.decays)
        cost = _COST_OF_A_LINE * problem.fits * (200 if form.degree else 1) * form.predictors**2
        self._threads = pool.thread_count(cost, problem.options.workers)
        if not (problem.groups or form.degree) and (window.decays or window.span is None):
            self._threads = min(self._threads, _MOST_THREADS_A_SERIES * max(grid.series, 1))
        axes = [*grid.others, grid.axis]
        self._reordering = Reordering(problem.segments(), grid.shape, axes, problem.options.workers)
        self._bounds, self._order = self._reordering.segments.arrays

    def lines(self) -> LineArray:
        (_, terms, options, layout, *_), grid, window = self._problem, self._grid, self._window
        usual = _usual(window, grid, self._problem.groups is not None)
        settings = window.fewest_rows, window.decays, usual
        output = LineOutput(self._problem.fits, terms.weighted, options, *settings)
        if self._problem.groups or window.is_timed or window.decays:
            self._run(LineWindowsJob(*self._arguments(), output.store))
        else:
            sources = grid.observed.line_sources()
            self._run(RollingJob(*sources, output.store, window.rows, self._threads))
        if self._order is None and not usual.tag_step:
            return output.array(layout, self._reordering.by_row)
        output.leave_out(self._keyless())
        return WaitingLines(output.array(layout, lambda flat: flat), self._reordering)

    def models(self) -> ModelArray:
        problem, form = self._problem, self._form
        outcomes, designs = unfilled(form, problem.fits)
        self._run(ModelWindowsJob(*self._arguments(), outcomes, designs))
        keyless = self._keyless()
        outcomes[keyless], designs[keyless] = form.failed(Status.MISSING_VALUES)
        places = self._reordering.by_row(np.arange(problem.fits, dtype=np.int64))
        models = ModelArray(
            form, outcomes, designs, places, problem.layout, problem.options.workers
        )
        return (
            models.known_in_order() if self._order is None and places.flags.c_contiguous else models
        )

    def _arguments(self) -> tuple[ModelForm, list[Source | None], Segments, WindowSpec, int, int]:
        """The core orders short groups of plain columns as it goes. Others are copied here."""
        observed, window, by_key = self._grid.observed, self._window, self._reordering.by_key
        is_keyed, segments = self._problem.groups is not None, self._reordering.segments
        times = window.on and ordered_times(window.on, self._bounds, self._order, is_keyed, by_key)
        is_plain = all(c.values.itemsize == 8 and c.mask is None for c in observed.columns)
        if not is_plain or segments.longest > ORDERED_ROWS:
            observed = observed.mapped(lambda column: column.viewed(by_key))
            segments = Segments(segments.rows, self._bounds)
        reach = reach_of(window, times)
        return self._form, observed.sources(), segments, reach, window.fewest_rows, self._threads

    def _run(self, job: Job) -> None:
        pool.run(job, self._threads)
        self._problem.check_rows(job.row_flags)

    def _keyless(self) -> Any:
        """The places that the core leaves empty, since some rows are in no group."""
        rows = self._grid.rows
        return np.add.outer(np.arange(self._grid.series) * rows, np.arange(self._bounds[-1], rows))


def _usual(window: Window, grid: Grid, is_keyed: bool) -> Usual:
    """Of a full window with no gap."""
    if not window.decays:
        return Usual(tag_of_window(min(window.rows, grid.rows)) if window.rows else 0)
    assert window.span is not None
    usual = Usual()
    if grid.series == 1 and not is_keyed:
        usual = Usual(tag_of_window(1), tag_of_window(2) - tag_of_window(1))
    if window.is_timed:
        return usual
    loss = -expm1(-log(2) / _nearest(window.span.size))  # of a row's weight at each step
    return usual._replace(effective=min((2 - loss) / loss, 2.0**62), unit=1 / (2 - loss))


def _nearest(size: Fraction) -> float:
    """That is positive and finite."""
    return max(float(min(size, Fraction(sys.float_info.max))), sys.float_info.min)


def reach_of(window: Window, times: Times | None) -> WindowSpec:
    if window.span is None:
        return WindowSpec(None, 0, 0)
    values, size = (
        (times.values, window.span.size / times.tick) if times else (None, window.span.size)
    )
    if window.decays:
        return WindowSpec(values, 0, _nearest(size))
    if values is None:
        return WindowSpec(None, window.rows, 0)
    if values.dtype.kind == "f":
        return WindowSpec(values, _nearest(size), 0)
    return WindowSpec(values, ceil(size) if size <= 2**64 - 1 else 0, 0)
