"""The kernel for the slopes or derivatives of windows of rows, where x is the rows' position.

It stores each fit as the Taylor coefficients at its own row. For a polynomial, those are the
outputs of Savitzky and Golay's filters.
"""

from collections.abc import Callable
from functools import lru_cache
from math import factorial

import numpy as np

from ..._core import LONGEST_EVEN_WINDOW, EvenWindowsJob, Field
from ..._data.column import Column
from ..._model.layout import read_only
from ..._model.variables import Floats
from ..derivatives import derivatives_of
from ..problem import Problem
from ..solutions.line_array import LineArray, lines_of_slopes
from ..solutions.model_array import ModelArray
from .windows import model_rows, reordering_of

_MOST_TAPS = 2048  # of all of a polynomial's filters, beyond which the general kernel is as quick
_HIGHEST_DEGREE = 8
_MEMBERS = frozenset(["slope", "derivative"])

Fits = LineArray | ModelArray


def suits_even_windows(problem: Problem) -> bool:
    """Return whether the kernel can fit every window that may succeed, except at the two ends.

    It never depends on y's values, which would let a row change the bits of other rows' windows.
    """
    spec, window, terms = problem.spec, problem.window, problem.terms
    if not (spec.has_no_x and window and window.rows and spec.only and spec.only <= _MEMBERS):
        return False
    if problem.groups or terms.weighted or terms.curve or terms.ticks or not spec.options.intercept:
        return False
    may_skip_rows = spec.options.omits or problem.observed.y.mask_omits
    if (may_skip_rows and window.fewest_rows < window.rows) or not problem.series:
        return False
    longest = _MOST_TAPS // terms.degree if terms.degree else LONGEST_EVEN_WINDOW
    return terms.degree <= _HIGHEST_DEGREE and terms.degree < window.rows <= min(
        longest, problem.rows
    )


def solve_even_windows(problem: Problem, solve_generally: Callable[[Problem], Fits]) -> Fits:
    """Return the fits. Any window that the kernel cannot fit is taken from `solve_generally`."""
    window, degree, rows = problem.window, problem.terms.degree, problem.rows
    assert window is not None and problem.grid is not None
    taps = _filters(degree, window.rows, window.lead) if degree else None
    found = np.empty((degree or 1, problem.fits))
    y = problem.window_sources()[-1]
    assert y is not None
    job = EvenWindowsJob(y, window.rows, window.lead, taps, found)
    problem.run(job, problem.options.workers)

    reordering, axis = reordering_of(problem), problem.grid.axis
    parts = [slice(0, rows)] if job.has_skipped else []
    if window.fewest_rows < window.rows:
        parts = [slice(0, window.rows), slice(rows - window.rows, rows), *parts]
    for part in parts:
        # A part's own ends are not those of the series, so their windows must not be taken.
        start = window.rows - 1 - window.lead if part.start else 0
        stop = part.stop - part.start - (max(window.lead, 0) if part.stop < rows else 0)
        general = problem.with_rows(part)
        for flat, values in zip(found, _taylor(general, solve_generally(general)), strict=True):
            own = np.moveaxis(reordering.by_row(flat), axis, 0)[part][start:stop]
            np.copyto(own, np.moveaxis(values, axis, 0)[start:stop], where=np.isnan(own))

    if not degree:
        return lines_of_slopes(found[0], problem.layout, problem.options.workers, reordering.by_row)
    positions = np.arange(rows, dtype=float)
    nodes = positions if problem.series == 1 else np.tile(positions, problem.series)
    numbers = {"slopes": found.T, "nodes": nodes[:, None]}
    return ModelArray(
        problem.form(), numbers, model_rows(problem), problem.layout, problem.options.workers
    )


def _taylor(problem: Problem, fits: Fits) -> list[Floats]:
    """Return each Taylor coefficient, from the first, of every window at its own row."""
    if isinstance(fits, LineArray):
        return [fits.get(Field.SLOPE)]
    x: Column = problem.observed.xs[0]
    return [
        derivatives_of(fits, fits.row_index, x, order) / factorial(order)
        for order in range(1, problem.terms.degree + 1)
    ]


@lru_cache(16)
def _filters(degree: int, rows: int, lead: int) -> Floats:
    """Return the filters that give the Taylor coefficients at `lead` rows before a window's last.

    They come from Gram's polynomials, which are orthogonal over evenly spaced points u about 0:
    p(k + 1) = u p(k) − β(k) p(k − 1), where β(k) is also the sum of squares of p(k) over that of
    p(k − 1).
    """
    middle = (rows - 1) / 2
    u, own = np.arange(rows) - middle, middle - lead
    values, earlier_values = np.ones(rows), np.zeros(rows)
    taylor, earlier_taylor = np.eye(degree + 1)[0], np.zeros(degree + 1)
    filters, norm, beta = np.zeros((degree, rows)), float(rows), 0.0
    for k in range(1, degree + 1):
        values, earlier_values = u * values - beta * earlier_values, values
        shifted = np.r_[0, taylor[:-1]]
        taylor, earlier_taylor = own * taylor + shifted - beta * earlier_taylor, taylor
        beta = k**2 * (rows**2 - k**2) / (4 * (4 * k**2 - 1))
        norm *= beta
        filters += np.outer(taylor[1:], values / norm)
    return read_only(filters)
