"""Drop-in replacements for `scipy.stats.linregress` and `scipy.stats.pearsonr`."""

from __future__ import annotations

import warnings
from functools import cache
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from .._api.line import fit
from .._base.double_double import DOUBLE_DOUBLE
from .._base.errors import Status
from .._base.options import NanPolicy, check_choice
from .._core import Field
from .._data.column import Column
from .._data.convert import as_column, as_floats
from .._data.dask_inputs import materialize
from .._model.variables import Floats
from .._results.distributions import sided_p
from .._results.line_fit import LineFit
from ._arrays import fit_float64_line, fit_line_or_nan, unmasked_rows

_ALTERNATIVES = ("two-sided", "less", "greater")
POLICIES = ("propagate", "omit", "raise")
_FLOAT64 = np.dtype(np.float64)


@cache
def _scipy() -> SimpleNamespace:
    """Return SciPy's result and warning classes, from modules that patching `stats` spares."""
    import scipy.stats
    from scipy.stats import _axis_nan_policy, _stats_py

    return SimpleNamespace(
        stats=_stats_py,
        too_small=_axis_nan_policy.SmallSampleWarning,
        constant=scipy.stats.ConstantInputWarning,
        nearly_constant=scipy.stats.NearConstantInputWarning,
    )


def _check_alternative(alternative: object) -> None:
    if alternative not in _ALTERNATIVES:
        raise ValueError("`alternative` must be 'less', 'greater', or 'two-sided'.")


def _plain_line(x: object, y: object, axis: object) -> LineFit | None:
    """Return the line for the commonest call, two finite float64 vectors, and otherwise None."""
    return fit_float64_line(x, y) if axis in (0, -1, None) else None


def as_scipy_column(data: Any, name: str, for_complex: type[Exception]) -> Column:
    """Return an argument as a column of at least one dimension, raising as SciPy would."""
    try:
        column = as_column(data, name)
    except TypeError as error:
        if np.iscomplexobj(data):
            raise for_complex("This function does not support complex data") from None
        raise ValueError(str(error)) from None
    return column.viewed(np.atleast_1d).unlabelled()  # SciPy pairs rows by position.


def float_type(*columns: Column) -> np.dtype[Any]:
    """Return the dtype of SciPy's results for these inputs."""
    dtypes = [column.values.dtype for column in columns]
    if any(dtype.kind in "Mm" or dtype == DOUBLE_DOUBLE for dtype in dtypes):
        return _FLOAT64
    return np.result_type(*dtypes, 0.0)


def rows_last(x: Column, y: Column, axis: Any) -> tuple[Column, Column, tuple[int, ...]]:
    """Return x and y in one shape with the rows last, and the result's shape under `keepdims`."""
    if axis is None:
        kept = (1,) * max(x.values.ndim, y.values.ndim)
        x, y, _ = rows_last(x.viewed(np.ravel), y.viewed(np.ravel), 0)
        return x, y, kept
    shape = np.broadcast_shapes(x.values.shape, y.values.shape)
    axes = normalize_axis_tuple(axis, len(shape))
    others = [k for k in range(len(shape)) if k not in axes]
    final = (*(shape[k] for k in others), prod(shape[k] for k in axes))

    def arrange(array: NDArray[Any]) -> NDArray[Any]:
        return np.broadcast_to(array, shape).transpose(*others, *axes).reshape(final)

    return (
        x.viewed(arrange),
        y.viewed(arrange),
        tuple(1 if k in axes else n for k, n in enumerate(shape)),
    )


def _fit_lines(x: Column, y: Column, nan_policy: NanPolicy) -> LineFit:
    """Fit a line along the last axis. A degenerate fit is NaN with a status, even a single one."""
    if x.values.ndim == 1:
        return fit_line_or_nan(x, y, True, nan_policy)
    return fit(x, y, axis=-1, nan_policy=nan_policy)


def _warn_if(flags: bool | NDArray[np.bool_], message: str, category: type[Warning]) -> None:
    if np.any(flags):
        warnings.warn(category(message), stacklevel=3)


def warn_of_failures(status: Any, nan_policy: str, of_constant_x: str) -> None:
    """Warn of the lines that could not be fitted, or raise if missing values are an error."""
    if nan_policy == "raise" and np.any(status == Status.MISSING_VALUES):
        raise ValueError("The input contains nan values")
    too_small = "One or more sample arguments is too small; all returned values will be NaN."
    for cause, message, category in (
        (Status.TOO_FEW_ROWS, too_small, _scipy().too_small),
        (Status.CONSTANT_X, of_constant_x, RuntimeWarning),
        (Status.INFINITE_VALUES, "the input holds an infinite value", RuntimeWarning),
    ):
        if np.any(status == cause):
            warnings.warn(category(message), stacklevel=3)


def cast(values: Any, dtype: np.dtype[Any]) -> Any:
    """Return values in this dtype, as a NumPy scalar if there is just one."""
    with np.errstate(over="ignore"):
        return np.array(values, dtype)[()]


def linregress(
    x: Any,
    y: Any,
    alternative: str = "two-sided",
    *,
    axis: Any = 0,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Any:
    """Return (slope, intercept, rvalue, pvalue, stderr), as `scipy.stats.linregress` does.

    The result also has `intercept_stderr` as an attribute.

    >>> from fastreg.compat import linregress
    >>> slope, intercept, r, p, stderr = linregress([1, 2, 3, 4, 5], [1, 1, 2, 2, 4])
    >>> print(slope, intercept, round(p, 6))
    0.7 -0.1 0.035353
    """
    _check_alternative(alternative)
    result = _scipy().stats.LinregressResult
    if not keepdims and nan_policy in POLICIES and (line := _plain_line(x, y, axis)):
        *five, last = map(np.float64, _linregress_fields(line, alternative))
        return result(*five, intercept_stderr=last)

    x, y = materialize((x, y))
    xs, ys, kept = rows_last(
        as_scipy_column(x, "x", TypeError), as_scipy_column(y, "y", TypeError), axis
    )
    check_choice("nan_policy", nan_policy, POLICIES)
    line = _fit_lines(xs, ys, "omit" if nan_policy == "omit" else "propagate")
    warn_of_failures(line.status, nan_policy, "x is constant, so there is no slope")
    dtype = float_type(xs, ys)
    fields = (np.reshape(v, kept) if keepdims else v for v in _linregress_fields(line, alternative))
    *five, last = (cast(values, dtype) for values in fields)
    return result(*five, intercept_stderr=last)


def _linregress_fields(line: LineFit, alternative: str) -> tuple[float | Floats, ...]:
    """Return the six fields of SciPy's `LinregressResult`, in its order."""
    p = sided_p(line.t_statistic, line.n - 2, alternative)
    nan_if_constant = line.r * 0  # SciPy has no standard errors for constant y.
    return (
        line.slope,
        line.intercept,
        line.r,
        p,
        line.slope_stderr + nan_if_constant,
        line.intercept_stderr + nan_if_constant,
    )


def pearsonr(
    x: Any, y: Any, *, alternative: str = "two-sided", method: Any = None, axis: int | None = 0
) -> Any:
    """Return (statistic, pvalue) with `confidence_interval()`, as `scipy.stats.pearsonr` does."""
    stats = _scipy().stats
    line, dtype = None, _FLOAT64
    if type(x) is type(y) is np.ndarray:  # The result keeps x and y, and needs them as arrays.
        line = _plain_line(x, y, axis)
    if line is None:
        given = zip(materialize((x, y)), "xy", strict=True)
        xs, ys = _without_masked(
            *(as_scipy_column(values, name, ValueError) for values, name in given)
        )
        if method is not None:
            x, y = map(_for_scipy, (xs, ys))
    options = {"alternative": alternative, "method": method, "axis": axis}
    resampled = None if method is None else stats.pearsonr(x, y, **options).pvalue
    _check_alternative(alternative)
    if line is None:
        xs, ys = _align_pair(xs, ys, axis)
        line, dtype = _fit_lines(xs, ys, "propagate"), float_type(xs, ys)
        x, y = map(_for_scipy, (xs, ys))

    r, n, status = line.r, line.n, line.status
    constant = (status == Status.CONSTANT_X) | ((status == Status.OK) & (r != r))
    message = "An input array is constant; the correlation coefficient is not defined."
    _warn_if(constant, message, _scipy().constant)
    message = "An input array is nearly constant; the computed correlation rests on its last bits."
    _warn_if(_nearly_constant(line, dtype) & (r == r), message, _scipy().nearly_constant)
    _warn_if(status == Status.INFINITE_VALUES, "the input holds an infinite value", RuntimeWarning)
    p = np.where(n == 2, 1 + 0 * r, sided_p(line.t_statistic, n - 2, alternative))
    p = p if resampled is None else resampled
    return stats.PearsonRResult(
        statistic=cast(r, dtype),
        pvalue=cast(p, dtype),
        alternative=alternative,
        n=np.asarray(x.shape[-1], dtype),
        x=x,
        y=y,
        axis=-1,
    )


def _without_masked(x: Column, y: Column) -> tuple[Column, Column]:
    """Return two vectors without the rows that either masks. Other shapes are left as they are."""
    if x.values.ndim != 1 or x.values.shape != y.values.shape:
        return x, y
    kept = unmasked_rows((x, y))
    return x.viewed(lambda a: a[kept]), y.viewed(lambda a: a[kept])


def _for_scipy(column: Column) -> NDArray[Any]:
    """Return values for SciPy to resample, without any that a mask hides."""
    is_hidden = column.mask is not None and column.mask.any()
    if column.clock or not (is_hidden or column.values.dtype == DOUBLE_DOUBLE):
        return column.values
    return as_floats(column, column.name)


def _align_pair(x: Column, y: Column, axis: int | None) -> tuple[Column, Column]:
    """Return x and y with their rows last, or raise as `scipy.stats.pearsonr` does."""
    if axis is not None and axis != int(axis):
        raise ValueError("`axis` must be an integer.")
    axis = None if axis is None else int(axis)
    try:
        xs, ys, _ = rows_last(x, y, axis)
    except np.exceptions.AxisError:
        raise
    except ValueError:
        raise ValueError("`x` and `y` must be broadcastable.") from None
    ndim = max(x.values.ndim, y.values.ndim)
    shapes = [(1,) * (ndim - c.values.ndim) + c.values.shape for c in (x, y)]
    if len({prod(shape) if axis is None else shape[axis] for shape in shapes}) > 1:
        raise ValueError("`x` and `y` must have the same length along `axis`.")
    if xs.values.shape[-1] < 2:
        raise ValueError("`x` and `y` must have length at least 2.")
    return xs, ys


def _nearly_constant(line: LineFit, dtype: np.dtype[Any]) -> Any:
    """Return whether x or y of each fit varies so little about its mean that SciPy would warn."""
    limit = float(np.finfo(dtype).eps) ** 0.75
    return (line._get(Field.X_NORM) < limit * abs(line.x_mean)) | (
        line._get(Field.Y_NORM) < limit * abs(line.y_mean)
    )
