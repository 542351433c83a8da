"""`fit`: the least-squares line."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import pool
from .._base.options import NanPolicy, Options, as_options
from .._core import LineJob, LineMoments, axis_job, fit_plain
from .._engine.faults import check_rows, check_status
from .._engine.grid import as_grid, broadcast
from .._engine.line_array import Output
from .._input.column import Column
from .._input.containers import is_dask_frame, rank_of
from .._input.dimensions import Dimensions, by_dimension
from .._input.door import as_columns, as_vectors, sources_of
from .._input.layout import labelled
from .._input.variables import PLAIN, Context
from .._results.line_fit import LineFit
from .._sources.driver import in_parts, is_file, looked_up, reduced, together

_RAISE: NanPolicy = "raise"
_DAY = "day"
_BARE = frozenset([np.ndarray, type(None)])  # these have no names, dimensions or Dask within


def fit(
    x: Any,
    y: Any,
    *,
    axis: int | str | None = None,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    nan_policy: NanPolicy = _RAISE,
    per: str = _DAY,
    workers: int | None = None,
    progress: bool = False,
) -> LineFit:
    """Fit y = intercept + slope × x by least squares.

    Parameters
    ----------
    x, y : array-like of shape (n,)
        Real numbers or times, of any dtype or stride. Arrays are neither copied nor changed.
    data : frame, path or stream, optional
        A table, or a CSV or Parquet file, in which x, y and `weights` may be column names.
    axis : int or str, optional
        Fit a line along this axis of y for each position on its other axes. x and `weights` are
        then 1-D along it, or broadcast to y. The result's fields are arrays, and a degenerate
        fit is NaN with a `status` rather than an error.
    weights : array-like of shape (n,), optional
        Precision weights, 1/σ². Rows of weight 0 are not counted.
    intercept : bool
        False fits a line through the origin.
    nan_policy : {"raise", "omit", "propagate"}
        Whether a missing value is an error, drops its row, or makes the fit NaN.
    per : {"nanosecond", ..., "second", "minute", "hour", "day", "week", "year"}
        The unit that times are counted in. A year is 365.25 days.
    workers : int, optional
        The most threads to use; by default, all CPUs. It never changes the result.
    progress : bool
        Show a progress bar while reading a stream or a Dask collection.

    Raises
    ------
    FitError
        If x is constant or fewer than 2 rows are usable.

    Examples
    --------
    >>> import fastreg
    >>> line = fastreg.fit([1, 2, 3, 4, 5], [1, 1, 2, 2, 4])
    >>> line
    LineFit(slope=0.7, intercept=-0.1, r_squared=0.816667, n=5)
    >>> round(line.predict(6), 6)
    4.1
    """
    if (
        axis is None
        and data is None
        and weights is None
        and intercept is True
        and nan_policy is _RAISE
        and per is _DAY
        and workers is None
        and (solution := fit_plain(x, y)) is not None
    ):
        return LineFit(solution, PLAIN)
    options = as_options(intercept, nan_policy, per, workers)
    if data is None and axis is None and _BARE.issuperset(map(type, (x, y, weights))):
        return fit_columns(as_columns(x, y, weights), options)
    if is_file(data) and isinstance(y, list | tuple):
        data, (x, y, weights) = None, looked_up(data, x, y, weights)
    data, inputs, is_in_parts = in_parts(data, (x, y, weights))
    inputs, axis, dims = by_dimension(inputs, axis)
    if is_in_parts:
        return _fit_in_parts(data, inputs, axis, dims, options, progress)
    return _fit_in_memory(inputs, axis, dims, options)


def _fit_in_memory(inputs: Any, axis: Any, dims: Dimensions | None, options: Options) -> LineFit:
    columns = as_columns(*inputs)
    if axis is None:
        return fit_columns(columns, options)
    return fit_along(columns, axis, options, dims)


def _fit_in_parts(
    data: Any, inputs: Any, axis: Any, dims: Dimensions | None, options: Options, progress: bool
) -> LineFit:
    if data is None and axis is not None:
        from .._sources.dask import fit_blocks

        rank = max(map(rank_of, inputs))
        if rank > 1 and any(isinstance(v, dict) or is_dask_frame(v) for v in inputs):
            return _fit_in_memory(together(inputs), axis, dims, options)
        if rank > 1:
            return fit_blocks(fit_along, inputs, axis, dims, options, progress)
    if data is not None and isinstance(inputs[1], list | tuple):
        raise TypeError("several y columns at once need a table that is in memory, or a file")
    if axis not in (None, 0, -1):
        raise ValueError(f"axis is {axis!r}, but the input has only one dimension")
    from .._engine.tally import summarise_line

    line: LineFit = reduced(data, inputs, summarise_line, options, progress).result(options)
    return line


def fit_columns(columns: Sequence[Column], options: Options) -> LineFit:
    """One line, from x, y and perhaps weights."""
    line = line_of(columns, options)
    if line._solution.status:
        check_status(line.status, line.n, options.intercept)
    return line


def line_of(columns: Sequence[Column], options: Options) -> LineFit:
    """The same, but a degenerate line is NaN with a status."""
    solution = line_moments(columns, options).solve(options.intercept, options.omits)
    return LineFit(solution, Context.of_columns(columns, options.per))


def line_moments(columns: Sequence[Column], options: Options) -> LineMoments:
    columns = as_vectors(*columns)
    job = LineJob(*sources_of(columns))
    pool.run(job, options.workers)
    check_rows(job.saw, columns, options)
    return job.total()


def fit_along(
    columns: Sequence[Column], axis: Any, options: Options, dims: Dimensions | None = None
) -> LineFit:
    columns, axis = broadcast(columns, axis)
    if columns[0].values.ndim == 1:
        return fit_columns(columns, options)
    grid = as_grid(columns, axis)
    output = Output(grid.fits, len(columns) > 2, options)
    threads = pool.thread_count(grid.fits * (grid.rows + 16), options.workers)
    job = axis_job(*grid.sources, output.results, threads)
    pool.run(job, threads)
    check_rows(job.saw, columns, options)
    job.finish()
    layout = labelled(columns, columns[0].values.shape, axis, dims, per_row=False)
    table = output.table(layout, lambda flat: grid.reshape(flat, False))
    return LineFit(table, Context.of_columns(columns, options.per))
