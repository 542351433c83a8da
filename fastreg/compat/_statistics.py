"""Drop-in replacements for `statistics.linear_regression` and `statistics.correlation`."""

import math
from collections.abc import Collection
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from .._base.errors import Status
from .._core import Field
from .._data.column import Column
from .._data.convert import as_column, with_missing_as_nan
from .._data.dask_inputs import materialize
from .._model.variables import Floats
from .._results.line_fit import LineFit
from ._arrays import fit_finite, fit_float64_line, fit_line_or_nan, unmasked_rows

_SLOPE, _INTERCEPT, _R = int(Field.SLOPE), int(Field.INTERCEPT), int(Field.R)


@cache
def _statistics() -> ModuleType:
    """Return the `statistics` module, which users of the other drop-ins need not import."""
    import statistics

    return statistics


def _error(message: str) -> Exception:
    error: Exception = _statistics().StatisticsError(message)
    return error


def _check_lengths(x: Collection[Any], y: Collection[Any], subject: str) -> None:
    if len(x) != len(y):
        raise _error(f"{subject} requires that both inputs have same number of data points")
    if len(x) < 2:
        raise _error(f"{subject} requires at least two data points")


def _column(data: Collection[Any], name: str) -> Column:
    """Return a collection as a column of real numbers, or raise `TypeError`."""
    column = as_column(data if hasattr(data, "__array__") else list(data), name)
    if column.clock or column.values.ndim != 1 or _holds_none(data, column):
        raise TypeError(f"{name} must hold real numbers")
    return column.unlabelled()


def _holds_none(data: Collection[Any], column: Column) -> bool:
    """Return whether a plain collection holds None, which the originals refuse."""
    return column.mask is not None and not (column.mask_omits or column.library) and None in data


def _fit_line(x: Collection[Any], y: Collection[Any], intercept: bool) -> LineFit:
    """Fit a line to any two collections of numbers. A degenerate fit is NaN, with a status."""
    xs, ys = _column(x, "x"), _column(y, "y")
    if intercept and xs.mask is ys.mask is None:
        line = fit_float64_line(xs.values, ys.values)
        if line is not None:
            return line
    return fit_line_or_nan(xs, ys, intercept, "propagate")


def linear_regression(
    x: Collection[Any], y: Collection[Any], /, *, proportional: bool = False
) -> Any:
    """Return (slope, intercept), as `statistics.linear_regression` does."""
    result = _statistics().LinearRegression
    if not proportional and (solution := fit_finite(x, y)) is not None:
        return result(solution.get(_SLOPE), solution.get(_INTERCEPT))
    x, y = materialize((x, y))
    _check_lengths(x, y, "linear regression")
    line = _fit_line(x, y, not proportional)
    if line.status == Status.CONSTANT_X:
        raise _error("x is constant")
    return result(line.slope, 0.0 if proportional else line.intercept)


def correlation(x: Collection[Any], y: Collection[Any], /, *, method: str = "linear") -> float:
    """Return Pearson's r or, with method="ranked", Spearman's, as `statistics.correlation` does."""
    if method == "linear" and (solution := fit_finite(x, y)) is not None:
        plain_r = solution.get(_R)
        if not math.isnan(plain_r):
            return plain_r
    x, y = materialize((x, y))
    _check_lengths(x, y, "correlation")
    if method not in ("linear", "ranked"):
        raise ValueError(f"Unknown method: {method!r}")
    if method == "ranked":
        x, y = _ranks(x, y)
    line = _fit_line(x, y, True)
    r: float = line.r
    if line.status == Status.CONSTANT_X or (line.status == Status.OK and math.isnan(r)):
        raise _error("at least one of the inputs is constant")
    return r


def _ranks(x: Collection[Any], y: Collection[Any]) -> tuple[Floats, Floats]:
    """Return twice the ranks of x and y, among the rows that neither masks. Ties share a mean."""
    columns = [_orderable(data) for data in (x, y)]
    kept = unmasked_rows(columns)

    def rank(column: Column) -> Floats:
        values = with_missing_as_nan(column).values[kept]
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        return np.where(values != values, np.nan, (2 * np.cumsum(counts) - counts)[codes])

    return rank(columns[0]), rank(columns[1])


def _orderable(data: Collection[Any]) -> Column:
    """Return a collection as a column for ranking. Its values need only be comparable."""
    try:
        return _column(data, "x")
    except TypeError:
        return Column("x", np.fromiter(data, object))
