"""`scipy.stats.linregress` and `scipy.stats.pearsonr`."""

import warnings
from functools import cache
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._api.line import fit
from .._base.errors import Status
from .._base.options import Options, check_choice
from .._base.wide import WIDE
from .._core import Field
from .._data.column import Column
from .._data.convert import as_column, as_floats
from .._data.together import materialize
from .._model.variables import PLAIN
from .._results.distributions import sided_p
from .._results.line_fit import LineFit
from .._sources.select import fit_vectors
from ._arrays import fit_plain, unmasked_rows

_ALTERNATIVES = ("two-sided", "less", "greater")
_POLICIES = ("propagate", "omit", "raise")
_FLOAT64 = np.dtype(np.float64)


@cache
def _scipy() -> SimpleNamespace:
    """Its own result and warning classes, from where replacing its functions does not reach."""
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


def _clean_line(x: Any, y: Any, axis: Any) -> LineFit | None:
    """The commonest call, without the set-up of the others."""
    if axis not in (0, -1, None):
        return None
    solution = fit_plain(x, y)
    return None if solution is None else LineFit(solution, PLAIN)


def _column(data: Any, name: str, for_complex: type[Exception]) -> Column:
    try:
        column = as_column(data, name)
    except TypeError as error:
        if np.iscomplexobj(data):
            raise for_complex("This function does not support complex data") from None
        raise ValueError(str(error)) from None
    return column.viewed(np.atleast_1d).unlabelled()  # SciPy pairs by position


def _float_type(*columns: Column) -> np.dtype[Any]:
    dtypes = [column.values.dtype for column in columns]
    if any(dtype.kind in "Mm" or dtype == WIDE for dtype in dtypes):
        return _FLOAT64
    return np.result_type(*dtypes, 0.0)


def _rows_last(x: Column, y: Column, axis: Any) -> tuple[Column, Column, tuple[int, ...]]:
    """Both in one shape, with the rows of each fit last; and the shape that `keepdims` gives."""
    if axis is None:
        kept = (1,) * max(x.values.ndim, y.values.ndim)
        x, y, _ = _rows_last(x.viewed(np.ravel), y.viewed(np.ravel), 0)
        return x, y, kept
    shape = np.broadcast_shapes(x.values.shape, y.values.shape)
    axes = normalize_axis_tuple(axis, len(shape))
    others = [k for k in range(len(shape)) if k not in axes]
    final = (*(shape[k] for k in others), prod(shape[k] for k in axes))

    def arrange(array: Any) -> Any:
        return np.broadcast_to(array, shape).transpose(*others, *axes).reshape(final)

    return (
        x.viewed(arrange),
        y.viewed(arrange),
        tuple(1 if k in axes else n for k, n in enumerate(shape)),
    )


def _lines(x: Column, y: Column, nan_policy: Any) -> LineFit:
    """Degenerate fits are NaN with a status, even a single one."""
    if x.values.ndim == 1:
        return fit_vectors(x, y, Options(nan_policy=nan_policy, raises=False))
    return fit(x, y, axis=-1, nan_policy=nan_policy)


def _warn_if(flags: Any, message: str, category: type[Warning]) -> None:
    if np.any(flags):
        warnings.warn(category(message), stacklevel=3)


def _cast(values: Any, dtype: np.dtype[Any]) -> Any:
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
    """As `scipy.stats.linregress`: (slope, intercept, rvalue, pvalue, stderr), and
    `intercept_stderr` as an attribute.

    >>> from fastreg.compat import linregress
    >>> slope, intercept, r, p, stderr = linregress([1, 2, 3, 4, 5], [1, 1, 2, 2, 4])
    >>> print(slope, intercept, round(p, 6))
    0.7 -0.1 0.035353
    """
    _check_alternative(alternative)
    result = _scipy().stats.LinregressResult
    if not keepdims and nan_policy in _POLICIES and (line := _clean_line(x, y, axis)):
        *five, last = map(np.float64, _regression(line, alternative))
        return result(*five, intercept_stderr=last)

    x, y = materialize((x, y))
    xs, ys, kept = _rows_last(_column(x, "x", TypeError), _column(y, "y", TypeError), axis)
    check_choice("nan_policy", nan_policy, _POLICIES)
    line = _lines(xs, ys, "omit" if nan_policy == "omit" else "propagate")
    status = line.status
    if nan_policy == "raise" and np.any(status == Status.MISSING_VALUES):
        raise ValueError("The input contains nan values")
    too_small = "One or more sample arguments is too small; all returned values will be NaN."
    _warn_if(status == Status.TOO_FEW_ROWS, too_small, _scipy().too_small)
    _warn_if(status == Status.CONSTANT_X, "x is constant, so there is no slope", RuntimeWarning)
    _warn_if(status == Status.INFINITE_VALUES, "the input holds an infinite value", RuntimeWarning)
    dtype = _float_type(xs, ys)
    fields = (np.reshape(v, kept) if keepdims else v for v in _regression(line, alternative))
    *five, last = (_cast(values, dtype) for values in fields)
    return result(*five, intercept_stderr=last)


def _regression(line: LineFit, alternative: str) -> tuple[Any, ...]:
    p = sided_p(line.t_statistic, line.n - 2, alternative)
    flat = line.r * 0  # SciPy has no standard errors for constant y
    return (
        line.slope,
        line.intercept,
        line.r,
        p,
        line.slope_stderr + flat,
        line.intercept_stderr + flat,
    )


def pearsonr(
    x: Any, y: Any, *, alternative: str = "two-sided", method: Any = None, axis: int | None = 0
) -> Any:
    """As `scipy.stats.pearsonr`: (statistic, pvalue), with `confidence_interval()`."""
    stats = _scipy().stats
    line, dtype = _clean_line(x, y, axis), _FLOAT64
    if line is None:
        given = zip(materialize((x, y)), "xy", strict=True)
        xs, ys = _without_masked(*(_column(values, name, ValueError) for values, name in given))
        if method is not None:
            x, y = map(_for_scipy, (xs, ys))
    options = {"alternative": alternative, "method": method, "axis": axis}
    resampled = None if method is None else stats.pearsonr(x, y, **options).pvalue
    _check_alternative(alternative)
    if line is None:
        xs, ys = _paired(xs, ys, axis)
        line, dtype = _lines(xs, ys, "propagate"), _float_type(xs, ys)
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
        statistic=_cast(r, dtype),
        pvalue=_cast(p, dtype),
        alternative=alternative,
        n=np.asarray(x.shape[-1], dtype),
        x=x,
        y=y,
        axis=-1,
    )


def _without_masked(x: Column, y: Column) -> tuple[Column, Column]:
    if x.values.ndim != 1 or x.values.shape != y.values.shape:
        return x, y
    kept = unmasked_rows((x, y))
    return x.viewed(lambda a: a[kept]), y.viewed(lambda a: a[kept])


def _for_scipy(column: Column) -> Any:
    """It resamples these, and must not see what a mask hides."""
    is_hidden = column.mask is not None and column.mask.any()
    if column.clock or not (is_hidden or column.values.dtype == WIDE):
        return column.values
    return as_floats(column, column.name)


def _paired(x: Column, y: Column, axis: int | None) -> tuple[Column, Column]:
    if axis is not None and axis != int(axis):
        raise ValueError("`axis` must be an integer.")
    axis = None if axis is None else int(axis)
    try:
        xs, ys, _ = _rows_last(x, y, axis)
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
    limit = float(np.finfo(dtype).eps) ** 0.75
    return (line._get(Field.X_NORM) < limit * abs(line.x_mean)) | (
        line._get(Field.Y_NORM) < limit * abs(line.y_mean)
    )
