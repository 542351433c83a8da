"""The kernel for the robust errors of many lines, which needs only their stored numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base import pool
from ..._core import AxisMeatJob, GroupClusterMeatJob, GroupMeatJob, LineErrors
from ..._data.column import Integers
from ..._data.factorize import factorize
from ..._model.spec import CovarianceType
from ..problem import Problem
from ..solutions.error_array import ErrorTable
from ..solutions.line_array import LineArray
from .autocorrelation import effective_size_table
from .date_order import are_all_rows_ordered, date_variables
from .estimators import LEVERAGE_POWERS, lags_for

_MOST_LAGS = 64
_LEAST_COMPLEMENT = 0.01  # If 1 − r is smaller than this, too many of its digits have cancelled.
_BYTES_PER_GROUP = 64  # of the sums that each row is added to


def suits_line_errors(problem: Problem) -> bool:
    """Return whether these are many lines whose kind of error the kernel can give.

    It gives White's errors, HAC of few lags, AR1 for unweighted lines with an intercept and, for
    groups, errors that are clustered by one key.
    """
    covariance, terms = problem.spec.covariance, problem.terms
    if terms.kind != "line" or not problem.fits or "on" in problem.keys:
        return False
    if problem.groups and problem.observed.y.values.ndim > 1:
        return False
    if covariance.kind == "cluster":
        return problem.groups is not None and len(problem.keys["cluster"]) == 1
    if not covariance.is_serial:
        return True
    if covariance.kind == "AR1" and (terms.weighted or not problem.options.intercept):
        return False
    if _lags(covariance, np.array([problem.rows * problem.series / problem.fits])) > _MOST_LAGS:
        return False
    return not date_variables(terms.xs) or are_all_rows_ordered(problem, problem.segments())


def _lags(covariance: CovarianceType, n: NDArray[Any]) -> Integers:
    return lags_for(1 if covariance.kind == "AR1" else covariance.lags, n)


def line_errors(problem: Problem, lines: LineArray) -> tuple[ErrorTable, NDArray[np.intp]]:
    """Return the lines' errors in the core's order, and the indexes of those that are not valid.

    Those are lines that have an offset or a leverage that would cost digits, or have no errors.
    """
    covariance, groups, (lines, _) = problem.spec.covariance, problem.groups, lines.flattened()
    lags = _lags(covariance, lines.n) if covariance.is_serial else None
    power = LEVERAGE_POWERS.get(covariance.kind, 0)
    is_corrected = covariance.kind in ("HC1", "HAC", "AR1", "cluster")
    counts = np.zeros(problem.fits, np.int64) if lags is None else lags
    errors = LineErrors(
        lines.store(), power, is_corrected, None if lags is None else lags.clip(0, _MOST_LAGS)
    )
    if covariance.kind == "cluster":
        clusters = factorize(problem.keys["cluster"], problem.options.workers).indexer()
        sources, segments = problem.observed.sources(), problem.segments()
        job = GroupClusterMeatJob(sources, segments, clusters, errors, counts)
        pool.run(job, problem.options.workers)
    elif groups:
        chunks = groups.chunk_count(_BYTES_PER_GROUP) if lags is None else 1
        arguments = groups.job_arguments(problem.observed.sources(), chunks)
        pool.run(GroupMeatJob(*arguments, errors), groups.threads)
    else:
        pool.run(AxisMeatJob(*problem.rows_first.line_sources(), errors), problem.options.workers)
    meat, inflation, failed = errors.result()
    if lags is not None and lags.max() > _MOST_LAGS:
        failed = np.union1d(failed, np.flatnonzero(lags > _MOST_LAGS))
    if covariance.kind == "AR1":
        # With one lag, Newey and West's variance of the mean is 1 + r times the classical one.
        one_minus_r = 2 - meat[:, 0, 0]
        failed = np.union1d(failed, np.flatnonzero(one_minus_r < _LEAST_COMPLEMENT))
        return effective_size_table(lines.n, one_minus_r, 2, 2), failed
    return ErrorTable(meat, inflation, counts, np.zeros(problem.fits, np.int8)), failed
