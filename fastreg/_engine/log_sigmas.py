"""The logarithms of known errors, summed over the rows of each fit, for its likelihood."""

from functools import partial
from typing import Any

import numpy as np

from .._base import pool
from .._core import LogSigmasJob, SharedLogSigmasJob
from .._data.column import Column
from .._data.convert import as_floats
from .._model.factors import rows_used
from .._model.observations import Observations
from .._model.variables import Floats
from .problem import Problem
from .solutions.model_array import ModelArray

_BYTES_A_TOTAL = 24
_ROWS_A_PART, _MOST_PARTS = 1 << 16, 32
# Across series, logarithms are added plainly, so the rounding of a sum grows with its rows.
_LEAST_WIDTH, _MOST_ROWS_ACROSS = 64, 100_000
_LOG_BITS = 9  # |ln σ| is below 2⁹ for any σ that is allowed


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
        parts = groups.parts_for(_BYTES_A_TOTAL * problem.fits // max(len(groups.keys), 1) + 1)
    else:
        parts = min(rows // _ROWS_A_PART + 1, _MOST_PARTS)
    numbering = groups.numbering() if groups else None
    job = LogSigmasJob([column.source() for column in columns], numbering, parts)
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
    first = observed.mapped(lambda column: column.viewed(lambda a: a[:, 0]))
    assert first.weights is not None
    is_used = rows_used([*first.xs, first.weights], None, True)(0, None)
    logs = np.where(is_used, np.log(as_floats(first.weights, "sigma")), np.nan)
    pool.run(job := SharedLogSigmasJob(observed.y.viewed(np.transpose).source(), logs), workers)
    return job.result()


@np.errstate(invalid="ignore")
def means_of(sums: Floats) -> Any:
    """Return the mean of ln σ from each row of `sum_log_sigmas`."""
    return sums[:, 0] / sums[:, 1]


def mean_log_sigmas(problem: Problem, fits: Any) -> Any:
    """Return the mean of ln σ over the rows of each fit, in the fits' shape.

    For windows it would cost as much as the fits did, so a function that gives it is returned.
    """
    observed, options = problem.observed, problem.options
    assert observed.weights is not None
    drops_rows = options.nan_policy != "raise" or any(c.mask is not None for c in observed.columns)
    if not (problem.grid and problem.window):
        used = int(_rows_of(fits).sum()) if drops_rows else observed.y.values.size
        return problem.shaped(means_of(sum_log_sigmas(problem, used)))
    if drops_rows:
        is_used = rows_used(observed.columns, None, True)(0, None)
        sigmas = np.where(is_used, as_floats(observed.weights, "sigma"), np.nan)
    else:
        sigmas = np.array(as_floats(observed.weights.without_repeats(), "sigma"))
    order, longest = problem.segments().arrays[1], problem.window.rows or problem.grid.rows
    return partial(_means_in_windows, sigmas, problem.grid.axis, order, longest, fits)


def _rows_of(fits: Any) -> Any:
    return np.asarray(fits.get("n") if isinstance(fits, ModelArray) else fits.n, np.int64)


@np.errstate(all="ignore")
def _means_in_windows(sigmas: Floats, axis: int, order: Any, longest: int, fits: Any) -> Floats:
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
