"""Converts the drop-ins' arguments to arrays, and fits lines to them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.double_double import DOUBLE_DOUBLE, nearest
from .._base.options import Options
from .._base.pool import run
from .._core import Solution
from .._data.column import Column
from .._data.convert import as_column, with_missing_as_nan
from .._engine.shortcuts import LINE_OF_ARRAYS
from .._model.terms import PLAIN
from .._results.line_fit import LineFit
from .._sources.select import fit_vectors

_FLOAT64 = np.dtype(np.float64)


def fit_finite(x: object, y: object) -> Solution | None:
    """Return the line through two arrays or lists of finite numbers, by the planner's short cut.

    It is None for any other input, and for a fit that fails.
    """
    if not LINE_OF_ARRAYS.is_enabled:
        return None
    return LINE_OF_ARRAYS.run(x, y, None, False, True, "raise", None, run)


def fit_float64(x: Any, y: Any) -> Solution | None:
    """Return the line through two float64 arrays of finite numbers, and otherwise None."""
    if (
        type(x) is type(y) is np.ndarray
        and x.dtype is y.dtype is _FLOAT64
        and LINE_OF_ARRAYS.is_enabled
    ):
        # This is `fit_finite`, a call of which would add a twentieth to a small `polyfit`.
        return LINE_OF_ARRAYS.run(x, y, None, False, True, "raise", None, run)
    return None


def fit_float64_line(x: object, y: object) -> LineFit | None:
    """Return the solution of `fit_float64` as a result, or None if it has none."""
    solution = fit_float64(x, y)
    return None if solution is None else LineFit(solution, PLAIN)


def fit_line_or_nan(x: Column, y: Column, intercept: bool, nan_policy: str) -> LineFit:
    """Fit a line to two columns of shape (n,). A degenerate fit is NaN, and has a status."""
    return fit_vectors(x, y, Options(intercept, nan_policy, raises=False))


def as_numbers(data: Any) -> Column:
    """Return data as a column. What is not real numbers is left for the original to judge."""
    try:
        return as_column(data, "the input")
    except (TypeError, ValueError):
        values = np.asanyarray(data)
        mask = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
        return Column("the input", np.asarray(values), mask, mask_omits=True)


def unmasked_rows(columns: Iterable[Column | None]) -> Any:
    """Return a NumPy index of the rows that no column masks. It is a slice if none has a mask."""
    masks = [column.omitted for column in columns if column and column.omitted is not None]
    if not masks:
        return slice(None)
    return ~np.hstack([mask.reshape(len(mask), -1) for mask in masks]).any(axis=1)


def without_masked_rows(columns: Sequence[Column | None]) -> list[Any]:
    """Return the values of equally long columns, without masked rows and with NaN for nulls."""
    kept = unmasked_rows(columns)

    def values_of(column: Column) -> NDArray[Any]:
        if not column.mask_omits:
            column = with_missing_as_nan(column)
        values: NDArray[Any] = column.values[kept]
        return values

    return [None if column is None else values_of(column) for column in columns]


def round_double_doubles(values: NDArray[Any]) -> NDArray[Any]:
    """Return double-doubles as float64, which the originals accept, and other arrays unchanged."""
    return nearest(values) if values.dtype == DOUBLE_DOUBLE else values
