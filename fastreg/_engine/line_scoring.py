"""A quicker way to the robust errors of lines along an axis, tested against the general one."""

from typing import Any

import numpy as np

from .._base import pool
from .._core import LineScoresJob
from .._input.sureness import HowSure
from .estimators import NeweyWest, White
from .line_array import LineArray
from .problem import Problem
from .scoring import lags_for, table_of

_MOST_LAGS = 64
_MOST_CANCELLED = 3e4  # plain residuals, about rounded means, then keep 11 digits


@np.errstate(all="ignore")
def table_of_lines(problem: Problem, lines: LineArray, sure: HowSure) -> Any:
    """In the core's order. None if the lines have weights, gaps or an offset that would show."""
    grid, has_intercept = problem.grid, problem.options.intercept
    if not grid or problem.groups or problem.terms.weighted or lines.scaled or not problem.fits:
        return None
    n = np.array([grid.rows])
    wanted, lags = lags_for(sure if sure.kind == "HAC" else HowSure(lags=0), n)
    if sure.kind not in ("HC0", "HC1", "HAC") or wanted[0] > min(_MOST_LAGS, grid.rows - 1):
        return None
    names = "x_mean", "y_mean", "slope", "sxx", "sse"
    *line, sxx, sse = (lines.columns[name].ravel("K") for name in names)
    pivots = np.array(line) * [[has_intercept], [has_intercept], [1]]
    variances, spread = sse / (grid.rows - 1 - has_intercept), np.sqrt(sxx / grid.rows)
    size = abs(pivots[1]) + abs(pivots[2]) * (abs(pivots[0]) + spread)
    cancelled = np.fmax(size / np.sqrt(variances), abs(pivots[0]) / spread)
    if ((cancelled > _MOST_CANCELLED) | (lines.n.ravel("K") < grid.rows))[sse > 0].any():
        return None
    job = LineScoresJob(*grid.observed.line_sources()[:2], pivots, int(lags[0]))
    pool.run(job, problem.options.workers)

    # Of the two directions, and in memory with the fits last, where NumPy is quickest.
    lengths = np.array([np.full(len(sxx), has_intercept / grid.rows**0.5), sxx**-0.5])
    products = (job.products()[[[0, 1], [1, 2]]] * lengths * lengths[:, None]).T
    loadings = np.array([[lengths[0], 0 * sxx], [-pivots[0] * lengths[1], lengths[1]]]).T
    sums: Any = White(sure.kind, products, np.ones(1))
    if sure.kind == "HAC":
        sums = NeweyWest(wanted, lags, products, n, np.empty(0), np.empty(0))
    return table_of(sums.estimate(n, 1 + has_intercept, 0), variances, loadings)
