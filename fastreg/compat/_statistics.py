"""`statistics.linear_regression` and `statistics.correlation`."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .._base.errors import Status
from .._base.options import Options
from .._data.column import Column
from .._data.convert import as_column
from .._data.stacking import with_missing_as_nan
from .._data.together import materialize
from .._model.variables import PLAIN
from .._results.line_fit import LineFit
from .._sources.select import fit_vectors
from ._arrays import fit_plain, unmasked_rows


def _error(message: str) -> Exception:
    from statistics import StatisticsError

    return StatisticsError(message)


def _check_lengths(x: Collection[Any], y: Collection[Any], subject: str) -> None:
    if len(x) != len(y):
        raise _error(f"{subject} requires that both inputs have same number of data points")
    if len(x) < 2:
        raise _error(f"{subject} requires at least two data points")


def _column(data: Collection[Any], name: str) -> Column:
    column = as_column(data if hasattr(data, "__array__") else list(data), name)
    if column.clock or column.values.ndim != 1 or _holds_none(data, column):
        raise TypeError(f"{name} must hold real numbers")
    return column.unlabelled()


def _holds_none(data: Collection[Any], column: Column) -> bool:
    return column.mask is not None and not (column.mask_omits or column.library) and None in data


def _line(x: Collection[Any], y: Collection[Any], intercept: bool) -> LineFit:
    xs, ys = _column(x, "x"), _column(y, "y")
    if intercept and xs.mask is ys.mask is None and (solution := fit_plain(xs.values, ys.values)):
        return LineFit(solution, PLAIN)
    return fit_vectors(xs, ys, Options(intercept, "propagate", raises=False))


def linear_regression(
    x: Collection[Any], y: Collection[Any], /, *, proportional: bool = False
) -> Any:
    """As `statistics.linear_regression`: (slope, intercept)."""
    from statistics import LinearRegression

    x, y = materialize((x, y))
    _check_lengths(x, y, "linear regression")
    line = _line(x, y, not proportional)
    if line.status == Status.CONSTANT_X:
        raise _error("x is constant")
    return LinearRegression(line.slope, 0.0 if proportional else line.intercept)


def correlation(x: Collection[Any], y: Collection[Any], /, *, method: str = "linear") -> float:
    """As `statistics.correlation`: Pearson's r or, with method="ranked", Spearman's."""
    x, y = materialize((x, y))
    _check_lengths(x, y, "correlation")
    if method not in ("linear", "ranked"):
        raise ValueError(f"Unknown method: {method!r}")
    line = _line(*_ranks(x, y), True) if method == "ranked" else _line(x, y, True)
    r: float = line.r
    if line.status == Status.CONSTANT_X or (line.status == Status.OK and r != r):
        raise _error("at least one of the inputs is constant")
    return r


def _ranks(x: Collection[Any], y: Collection[Any]) -> tuple[Any, Any]:
    """Twice the ranks, among the rows that neither masks. Ties share their mean."""
    columns = [_orderable(data) for data in (x, y)]
    kept = unmasked_rows(columns)

    def ranked(column: Column) -> Any:
        values = with_missing_as_nan(column).values[kept]
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        return np.where(values != values, np.nan, (2 * np.cumsum(counts) - counts)[codes])

    return ranked(columns[0]), ranked(columns[1])


def _orderable(data: Collection[Any]) -> Column:
    """Anything that can be ordered has ranks."""
    try:
        return _column(data, "x")
    except TypeError:
        return Column("x", np.fromiter(data, object))
