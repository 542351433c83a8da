"""Helpers shared by the tests of moving windows."""

from fractions import Fraction

import numpy as np


def rows_of(row, window, on=None, by=None, center=False, closed=None, n=None):
    """The rows of one row's window, by the definition and in exact arithmetic.

    A centred window needs `n`, the number of rows.
    """
    rows = np.arange(n if center else row + 1)
    rows = rows if by is None else rows[by[rows] == by[row]]
    if on is None:
        stop = int(np.searchsorted(rows, row)) + (closed != "left") + (center and (window - 1) // 2)
        return rows[0 if window == "expanding" else max(stop - window, 0) : stop]
    size = np.inf if window == "expanding" else Fraction(window)
    ages = [Fraction(on[row].item()) - Fraction(time) for time in on[rows].tolist()]
    if center:
        return rows[[-size / 2 <= age < size / 2 for age in ages]]
    return rows[[0 < age <= size if closed == "left" else age < size for age in ages]]


def uneven_times(n, seed=0):
    """With ties, a burst and long gaps."""
    rng = np.random.default_rng(seed)
    steps = rng.integers(0, 3, n) + 5000 * (rng.random(n) < 0.001)
    steps[n // 3 : n // 2] *= rng.random(n // 2 - n // 3) < 0.02
    return steps.cumsum() - 500


def bits(fits):
    slopes = fits.coef if hasattr(fits, "coef") else fits.slope
    return np.c_[slopes, fits.intercept, fits.intercept_stderr, fits.sse, fits.status].tobytes()
