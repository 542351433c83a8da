"""A drop-in replacement for `scipy.stats.theilslopes`."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from .._base.errors import Status
from .._base.options import Options, check_choice
from .._data.column import Column
from .._data.dask_inputs import materialize
from .._model.inputs import Inputs
from .._model.methods import Method
from .._model.spec import FitSpec, Model
from .._model.variables import Floats, Variable
from .._results.line_estimate import LineEstimate
from .._sources.select import run
from ._scipy import POLICIES, as_scipy_column, cast, float_type, rows_last, warn_of_failures


def theilslopes(
    y: Any,
    x: Any = None,
    alpha: float = 0.95,
    method: str = "separate",
    *,
    axis: Any = None,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Any:
    """Return (slope, intercept, low_slope, high_slope), as `scipy.stats.theilslopes` does.

    >>> from fastreg.compat import theilslopes
    >>> print(*theilslopes([9, 15, 19, 20, 45, 55, 78], [1, 2, 3, 4, 10, 12, 18])[:2])
    4.0 4.0
    """
    from scipy.stats._stats_mstats_common import TheilslopesResult

    if method not in ("joint", "separate"):
        raise ValueError(f"method must be either 'joint' or 'separate'. {method!r} is invalid.")
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie strictly between 0 and 1, not {alpha!r}")
    x, y = materialize((x, y))
    ys = as_scipy_column(y, "y", TypeError)
    xs, ys, kept = rows_last(ys if x is None else as_scipy_column(x, "x", TypeError), ys, axis)
    check_choice("nan_policy", nan_policy, POLICIES)
    dtype, omits = float_type(xs, ys), nan_policy == "omit"
    if x is None:
        xs = _positions(ys, omits)

    model = Model("line", method=Method("theil_sen", level=max(alpha, 1 - alpha)))
    options = Options(nan_policy="omit" if omits else "propagate", raises=False)
    last = -1 if ys.values.ndim > 1 else None
    line: LineEstimate = run(
        FitSpec(model, Inputs(xs, ys), options, axis=last, may_keep_rows=False)
    )
    warn_of_failures(line.status, nan_policy, "All `x` coordinates are identical.")
    if np.any(line.status == Status.NEGATIVE_VARIANCE):
        warnings.warn("x and y have too many ties for an interval", RuntimeWarning, stacklevel=2)
    intercept = line.intercept if method == "joint" else _separate_intercept(line, xs, ys)
    fields = line.slope, intercept, *line.conf_int().slope
    return TheilslopesResult(*(cast(np.reshape(v, kept) if keepdims else v, dtype) for v in fields))


def _values(column: Column) -> Floats:
    """Return a column as float64, with NaN where it is missing, and with times counted in days."""
    variable = Variable.of(column)
    return variable.in_ticks(column) / variable.ticks_per("day")[0]


def _positions(y: Column, omits: bool) -> Column:
    """Return the default x. SciPy numbers the rows after it has left out the missing ones."""
    is_left_out = np.isnan(_values(y)) if omits else y.omitted
    if is_left_out is None:
        return Column("x", np.broadcast_to(np.arange(y.values.shape[-1]), y.values.shape))
    return Column("x", np.cumsum(np.logical_not(is_left_out), axis=-1) - 1)


def _separate_intercept(line: LineEstimate, x: Column, y: Column) -> Any:
    """Return median(y) − slope × median(x), over the rows that were used."""
    if not x.values.size:
        return line.slope
    xs, ys = _values(x), _values(y)
    is_unused = np.isnan(xs) | np.isnan(ys)
    ranks = np.stack([np.subtract(line.n, 1) // 2, np.floor_divide(line.n, 2)], axis=-1)

    def median(values: Floats) -> Floats:
        in_order = np.sort(np.where(is_unused, np.nan, values), axis=-1)
        middle: Floats = np.take_along_axis(in_order, ranks, axis=-1).mean(axis=-1)
        return middle

    with np.errstate(all="ignore"):
        return median(ys) - line.slope * median(xs)
