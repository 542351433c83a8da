"""A quicker way to the robust errors of lines along an axis, tested against the general one."""

import numpy as np

from .._base import pool
from .._core import LineMeatJob
from .._model.sureness import CovarianceType
from .date_order import are_all_rows_ordered
from .estimators import lags_for
from .problem import Problem
from .solutions.error_array import ErrorTable
from .solutions.line_array import LineArray

_MOST_LAGS = 64


def table_of_lines(problem: Problem, lines: LineArray, sure: CovarianceType) -> ErrorTable | None:
    """In the core's order. None if the lines have weights, gaps or an offset that would show."""
    grid, fits, has_intercept = problem.grid, problem.fits, problem.options.intercept
    if not (grid and fits) or problem.groups or problem.terms.weighted or lines.scaled:
        return None
    n, lags = grid.rows, int(lags_for(sure.lags, np.array([grid.rows]))[0]) * (sure.kind == "HAC")
    if sure.kind not in ("HC0", "HC1", "HAC") or lags > _MOST_LAGS or n < lags + 3:
        return None
    if sure.kind == "HAC" and not are_all_rows_ordered(problem, problem.segments()):
        return None
    factor = 1 if sure.kind == "HC0" else n / (n - 1 - has_intercept) / (lags + 1)
    numbers = [lines.columns[k].ravel("K") for k in ("x_mean", "y_mean", "slope", "sxx", "sse")]
    job = LineMeatJob(*grid.observed.line_sources()[:2], numbers, has_intercept, lags, factor)
    pool.run(job, problem.options.workers)
    if job.has_failed:
        return None
    return ErrorTable(*job.result(), np.broadcast_to(np.int64(lags), fits), np.zeros(fits, np.int8))
