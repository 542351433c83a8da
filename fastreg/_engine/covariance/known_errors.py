"""The errors of fits that were given `sigma`.

Their covariance follows from the weights alone. All that must be gathered is the mean of ln σ over
each fit's rows, which its likelihood needs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base import pool
from ..._core import LogSigmasJob, SharedLogSigmasJob, Solution
from ..._data.column import Column
from ..._data.convert import as_floats
from ..._model.factors import usable_row_filter
from ..._model.layout import ONE_FIT
from ..._model.observations import Observations
from ..._model.spec import CovarianceType
from ..._model.variables import Floats
from ..aggregate import Aggregate
from ..moments import Fits
from ..problem import Problem
from ..solutions.error_array import KnownErrors
from ..solutions.line_array import LineArray
from ..solutions.model_array import ModelArray

_BYTES_PER_SUM = 24
_ROWS_PER_CHUNK, _MOST_CHUNKS = 1 << 16, 32
# Across series, logarithms are added in float64, so the rounding of a sum grows with its rows.
_LEAST_WIDTH, _MOST_ROWS_ACROSS = 64, 100_000
_LOG_BITS = 9  # |ln σ| is below 2⁹ for any σ that is allowed


def known_errors(
    covariance: CovarianceType, fits: Fits, rows: Aggregate | Problem | None
) -> KnownErrors:
    """Return the errors of fits with `sigma`, given their aggregate or their rows in memory."""
    shape, layout = ((), ONE_FIT) if isinstance(fits, Solution) else (fits.shape, fits.layout)
    if isinstance(fits, ModelArray):
        fits.has_known_sigma = True
    if covariance.sigma:
        return KnownErrors(np.broadcast_to(np.log(covariance.sigma), shape), layout)
    if isinstance(rows, Problem):
        return KnownErrors(_mean_log_sigmas(rows, fits), layout)
    assert rows is not None and rows.log_sigmas is not None
    sums = rows.log_sigmas
    if effects := rows.fixed_effects:  # A singleton is left out, and its weight is 1 / σ².
        weights = effects.weights[effects.counts == 1]
        sums = sums + np.array([np.log(weights).sum() / 2, -len(weights)])
    return KnownErrors(_means(sums).reshape(shape), layout)


def sum_log_sigmas(problem: Problem, used: int) -> Floats:
    """Return Σ ln σ and the count of rows of each fit, in shape (fits, 2) and the core's order.

    `used` is the number of rows that the fits used between them.
    """
    observed = problem.rows_first
    assert observed.weights is not None
    groups, rows, columns = problem.groups, len(observed.y.values), [observed.weights]
    if used < observed.y.values.size:
        if problem.grid and not groups and _is_quicker_across(observed):
            return _summed_across(observed, problem.options.workers)
        columns += [*filter(_may_be_missing, observed.xs), observed.y]
    elif not groups and problem.fits > 1 and _is_shared(observed.weights):
        columns = [observed.weights.viewed(lambda a: a[:, *[0] * (a.ndim - 1)])]
    if groups:
        chunks = groups.chunk_count(_BYTES_PER_SUM * problem.fits // max(len(groups.keys), 1) + 1)
    else:
        chunks = min(rows // _ROWS_PER_CHUNK + 1, _MOST_CHUNKS)
    numbering = groups.indexer() if groups else None
    job = LogSigmasJob([column.source() for column in columns], numbering, chunks)
    pool.run(job, problem.options.workers)
    return np.broadcast_to(job.result(), (problem.fits, 2))


def _may_be_missing(column: Column) -> bool:
    return column.mask is not None or column.values.dtype.kind not in "iub"


def _is_shared(column: Column) -> bool:
    """Return whether every series of a grid has the same values in this column."""
    return column.mask is None and not any(column.values.strides[1:])


def _is_quicker_across(observed: Observations) -> bool:
    """Return whether a grid's series lie side by side in memory, and differ only in y."""
    y, others = observed.y.values, filter(None, [*observed.xs, observed.weights])
    is_wide = y.ndim == 2 and y.shape[1] >= _LEAST_WIDTH and abs(y.strides[1]) < abs(y.strides[0])
    return is_wide and len(y) <= _MOST_ROWS_ACROSS and all(map(_is_shared, others))


@np.errstate(all="ignore")
def _summed_across(observed: Observations, workers: int | None) -> Floats:
    """Take the logarithms of a shared sigma once, and sum them where each series has a y."""
    first = observed.map(lambda column: column.viewed(lambda a: a[:, 0]))
    assert first.weights is not None
    is_used = usable_row_filter([*first.xs, first.weights], None, True)(0, None)
    logs = np.where(is_used, np.log(as_floats(first.weights, "sigma")), np.nan)
    pool.run(job := SharedLogSigmasJob(observed.y.viewed(np.transpose).source(), logs), workers)
    return job.result()


@np.errstate(invalid="ignore")
def _means(sums: Floats) -> Floats:
    """Return the mean of ln σ from each row of `sum_log_sigmas`."""
    return sums[:, 0] / sums[:, 1]


def _mean_log_sigmas(problem: Problem, fits: Fits) -> Floats | Callable[[], Floats]:
    """Return the mean of ln σ over the rows of each of many fits, in the fits' shape.

    For windows it would cost as much as the fits did, so a function that gives it is returned.
    """
    observed, options = problem.observed, problem.options
    assert observed.weights is not None
    drops_rows = options.nan_policy != "raise" or any(c.mask is not None for c in observed.columns)
    if not (problem.grid and problem.window):
        used = int(_rows_of(fits).sum()) if drops_rows else observed.y.values.size
        return problem.in_fit_shape(_means(sum_log_sigmas(problem, used)))
    assert not isinstance(fits, Solution)
    if drops_rows:
        is_used = usable_row_filter(observed.columns, None, True)(0, None)
        sigmas = np.where(is_used, as_floats(observed.weights, "sigma"), np.nan)
    else:
        sigmas = np.array(as_floats(observed.weights.without_repeats(), "sigma"))
    order, longest = problem.segments().arrays[1], problem.window.rows or problem.rows
    return partial(_means_in_windows, sigmas, problem.grid.axis, order, longest, fits)


def _rows_of(fits: Fits) -> NDArray[np.int64]:
    """Return how many rows each fit used."""
    return np.asarray(fits.get("n") if isinstance(fits, ModelArray) else fits.n, np.int64)


@np.errstate(all="ignore")
def _means_in_windows(
    sigmas: Floats,
    axis: int,
    order: NDArray[Any] | None,
    longest: int,
    fits: LineArray | ModelArray,
) -> Floats:
    """Return the mean of ln σ in each window, given σ with NaN for a row that was left out.

    A window that used n rows used the last n usable ones in the `order` of the keys. The running
    sums are in fixed point, so that their differences are exact even when they wrap around.
    """
    rows = np.s_[..., slice(None) if order is None else order]
    logs = np.moveaxis(np.broadcast_to(np.log(sigmas), fits.shape), axis, -1)[rows]
    counts = np.moveaxis(_rows_of(fits), axis, -1)[rows]
    is_used, scale = np.isfinite(logs), 2.0 ** (63 - _LOG_BITS - longest.bit_length())
    sums = np.r_[0, np.rint(logs[is_used] * scale).astype(np.int64).cumsum()]
    ends = is_used.cumsum().reshape(logs.shape)
    means = np.full(fits.shape, np.nan)
    np.moveaxis(means, axis, -1)[rows] = (sums[ends] - sums[ends - counts]) / scale / counts
    return means
