"""A quicker kernel for the robust errors of lines along an axis, one series to a vector lane."""

import numpy as np

from ..._base import pool
from ..._core import LineMeatJob
from ..problem import Problem
from ..solutions.error_array import ErrorTable
from ..solutions.line_array import LineArray
from .date_order import are_all_rows_ordered
from .estimators import lags_for

_MOST_LAGS = 64


def _lags(problem: Problem) -> int:
    covariance = problem.spec.covariance
    if covariance.kind != "HAC":
        return 0
    return int(lags_for(covariance.lags, np.array([problem.rows]))[0])


def is_suitable(problem: Problem) -> bool:
    """Return whether these are unweighted lines along an axis, with HC0, HC1 or short HAC."""
    kind, terms = problem.spec.covariance.kind, problem.terms
    if terms.kind != "line" or terms.weighted or problem.groups or not problem.fits:
        return False
    if kind not in ("HC0", "HC1", "HAC") or _lags(problem) > min(_MOST_LAGS, problem.rows - 3):
        return False
    return kind != "HAC" or are_all_rows_ordered(problem, problem.segments())


def robust_errors(problem: Problem, lines: LineArray) -> ErrorTable | None:
    """Return the robust errors of lines along an axis, in the core's order.

    It is None if some line has missing values, or an offset that would cost this kernel digits.
    """
    if lines.scaled:
        return None
    n, fits, lags, has_intercept = (
        problem.rows,
        problem.fits,
        _lags(problem),
        problem.options.intercept,
    )
    factor = 1.0
    if problem.spec.covariance.kind != "HC0":
        factor = n / (n - 1 - has_intercept) / (lags + 1)
    numbers = [lines.columns[k].ravel("K") for k in ("x_mean", "y_mean", "slope", "sxx", "sse")]
    x, y, _ = problem.rows_first.line_sources()
    job = LineMeatJob(x, y, numbers, has_intercept, lags, factor)
    pool.run(job, problem.options.workers)
    if job.has_failed:
        return None
    return ErrorTable(*job.result(), np.broadcast_to(np.int64(lags), fits), np.zeros(fits, np.int8))
