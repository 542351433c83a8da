"""`fit`: the least-squares line, and the keywords that the other models share with it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypedDict, Unpack, overload

from .._base.options import Closed, Cov, NanPolicy, as_options
from .._base.pool import run
from .._engine.shortcuts import (
    LINE_OF_ARRAYS,
    LINE_OF_COLUMNS,
    LINE_OF_POSITIONS,
    TREND_OF_ARRAY,
    WEIGHTED,
    array_terms,
)
from .._engine.solutions.error_array import KnownErrors
from .._model.inputs import Inputs
from .._model.spec import LINE, FitSpec, RowChoice, fit_spec
from .._model.terms import PLAIN
from .._model.variables import Floats
from .._results.line_fit import LineFit
from .._results.restricted import restricted

_CLASSICAL: Cov = "classical"
_ONLY_SLOPE = frozenset(["slope"])


class Shared(TypedDict, total=False):
    """The keywords that do not decide whether a call gives one fit or many."""

    on: Any
    min_periods: int | None
    center: bool
    closed: Closed | None
    weights: Any
    counts: Any
    cov: Cov
    lags: int | None
    cluster: Any
    sigma: Any
    intercept: bool
    nan_policy: NanPolicy
    per: str | None
    workers: int | None
    progress: bool


class ForOne(Shared, total=False):
    """The keywords of the overloads that tell a type checker that a call gives one fit."""

    axis: None
    by: None
    window: None
    halflife: None
    only: None


class ForMany(Shared, total=False):
    """The keywords of the overloads that give an array of fits."""

    axis: int | str | None
    by: Any
    window: Any
    halflife: Any
    only: str | Sequence[str] | None


@cache
def _general_path() -> Callable[[FitSpec], Any]:
    """Import the pipeline on first use, which keeps `import fastreg` quick."""
    from .._sources import select

    return select.run


@overload
def fit(x: Any, y: Any, *, data: Any = ..., **keywords: Unpack[ForOne]) -> LineFit[float]: ...
@overload
def fit(x: Any, y: Any, *, data: Any = ..., **keywords: Unpack[ForMany]) -> LineFit[Floats]: ...
def fit(
    x: Any,
    y: Any,
    *,
    axis: int | str | None = None,
    by: Any = None,
    window: Any = None,
    halflife: Any = None,
    on: Any = None,
    min_periods: int | None = None,
    center: bool = False,
    closed: Closed | None = None,
    data: Any = None,
    weights: Any = None,
    counts: Any = None,
    cov: Cov = _CLASSICAL,
    lags: int | None = None,
    cluster: Any = None,
    sigma: Any = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str | None = None,
    workers: int | None = None,
    progress: bool = False,
    only: str | Sequence[str] | None = None,
) -> LineFit:
    """Fit y = intercept + slope × x by least squares.

    Parameters
    ----------
    x, y : array-like of shape (n,)
        Real numbers or times, of any dtype or stride. Arrays are neither copied nor changed. If x
        is None, it is each row's position along the axis, from 0; with `by`, within its key.
    data : frame, path or stream, optional
        A table, or a CSV or Parquet file, whose columns the other arguments may name.
    axis : int or str, optional
        Fit a line along this axis of y for each position on its other axes. x and `weights` are
        then 1-D along it, or broadcast to y. The result's fields are arrays, and a degenerate
        fit is NaN with a `status` rather than an error.
    by : array-like of shape (n,), or a list of them, optional
        Fit a line to each group of rows that share a key; see `fit_groups`. If y has other axes,
        the groups come first in the result's shape, and they run along `axis`, by default 0.
    window : int, str or timedelta, optional
        Fit the window that ends at each row: so many rows, "expanding" for all so far, or a span
        such as "30D". The result's fields have y's shape. With `by`, each key has its own windows.
    halflife : float, str or timedelta, optional
        In place of a window, weight all the rows so far by 2^(−age / halflife). It is a number of
        rows or a span of time.
    on : array-like of shape (n,), optional
        The times or numbers that `window` or `halflife` is a span of; they must not go back within
        a key. A span of time defaults to x, if that holds times, and otherwise to a time index.
        With "HAC" errors, it is each row's time instead. The scores of each time are then summed,
        and lags count distinct times, which on a panel gives Driscoll and Kraay's errors.
    min_periods : int, optional
        Any of many fits that has fewer usable rows is NaN. By default, a window of rows must be
        full.
    center : bool
        Centre each window on its row, as pandas does.
    closed : {"right", "left"}, optional
        With "left", each window ends just before its row and, if it has times, before every row of
        the same time. `predict` and `residuals` are then out of sample.
    weights : array-like of shape (n,) or function of x, optional
        Precision weights, 1/σ². Rows of weight 0 are not counted. A function is kept for the bands,
        the plots and `calibrate`.
    counts : array-like of shape (n,), optional
        Frequency weights, which are whole numbers. The result is that of each row repeated so many
        times.
    cov : {"classical", "HC0", "HC1", "HC2", "HC3", "HAC", "AR1", "cluster"}
        The standard errors to report: for independent noise of one variance, White's for any
        variances, or Newey and West's for noise that is also correlated with that of nearby rows.
        "AR1" is for trends in time: it counts the rows as fewer, by the residuals' lag-1
        autocorrelation. "cluster" is implied by `cluster`.
    lags : int, optional
        The greatest lag, in rows, at which "HAC" allows for correlation. The default is
        ⌊4 (n / 100)^(2/9)⌋, which is too few for persistent noise. The rows must be in order of
        time, which is checked if a predictor holds dates. With `on`, the rows may be in any order,
        and both the lags and n count times.
    cluster : array-like of shape (n,), or a list of two, optional
        Keys within which the noise may be correlated in any way.
    sigma : array-like of shape (n,), float or function of x, optional
        Known standard errors of y, in place of `weights`. The fit's standard errors then come
        from these, and not from its residuals.
    intercept : bool
        False fits a line through the origin.
    nan_policy : {"raise", "omit", "propagate"}
        Whether a missing value is an error, drops its row, or makes the fit NaN.
    per : str, optional
        The unit that times are counted in: "nanosecond" to "second", "minute", "hour", "day" (the
        default), "week", "month", "year", "decade" or "century". A year is 365.25 days, or that of
        a cftime calendar, and a month is a twelfth of it. It is an error if neither x nor y holds
        times.
    workers : int, optional
        The most threads to use; by default, all CPUs. It never changes the result.
    progress : bool
        Show a progress bar. It counts the rows of a stream or the tasks of a Dask collection, and
        has a single step for data in memory. A Dask-backed cube is then fitted at once; otherwise
        its fits are lazy.
    only : str or list of str, optional
        For many fits, the fields and methods that you will use, such as "slope". The result stores
        only what those need, which saves memory and time. Using any other is a ValueError.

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
    is_plain = (
        axis is by is halflife is on is min_periods is lags is cluster is counts is per is None
        and closed is None
        and (cov is _CLASSICAL or (type(cov) is str and cov == _CLASSICAL))
        and progress is center is False
    )
    if is_plain and window is only is None:
        fit_arrays = LINE_OF_ARRAYS.run  # Calling it as a method would be slower.
        if data is sigma is None and LINE_OF_ARRAYS.is_enabled:
            solution = fit_arrays(x, y, weights, False, intercept, nan_policy, workers, run)
            if solution is not None:
                return LineFit(solution, PLAIN if weights is None else WEIGHTED)
        elif data is weights is None and LINE_OF_ARRAYS.is_enabled:
            solution = fit_arrays(x, y, sigma, True, intercept, nan_policy, workers, run)
            if solution is not None:
                terms = array_terms(True, sigma) if type(sigma) is float else WEIGHTED
                return LineFit(solution, terms, KnownErrors(solution.mean_log_sigma))
        if x is data is weights is sigma is None and LINE_OF_POSITIONS.is_enabled:
            trend = LINE_OF_POSITIONS.run(y, intercept, nan_policy, workers)
            if trend is not None:
                return LineFit(*trend)
        elif LINE_OF_COLUMNS.is_enabled:
            fitted = LINE_OF_COLUMNS.run(x, y, weights, sigma, data, intercept, nan_policy, workers)
            if fitted is not None:
                return LineFit(*fitted)
    elif is_plain and x is data is weights is sigma is None and TREND_OF_ARRAY.is_enabled:
        trends = TREND_OF_ARRAY.run(y, window, only, intercept, nan_policy, workers)
        if trends is not None:
            slopes: LineFit = restricted(LineFit(*trends), _ONLY_SLOPE)
            return slopes
    inputs = Inputs(x, y, weights, sigma, by, on, cluster, counts=counts)
    options = as_options(intercept, nan_policy, per, workers)
    rows = RowChoice(axis, window, halflife, min_periods, center, closed)
    spec = fit_spec(LINE, inputs, rows, data, cov, lags, options, progress, only)
    line: LineFit = _general_path()(spec)
    return line
