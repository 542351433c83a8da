"""The lines that are not least squares: those that resist outliers, and those for errors in x."""

from __future__ import annotations

from math import inf
from numbers import Real
from typing import Any, TypedDict, Unpack, overload

import numpy as np

from .._base.options import NanPolicy, as_options
from .._model.inputs import Inputs
from .._model.methods import Method
from .._model.spec import Model, RowChoice, fit_spec
from .._model.variables import Floats
from .._results.distributions import checked_level
from .._results.line_estimate import LineEstimate
from .._sources.select import run

# The keywords of `fit` that these lines do not have.
_OF_LEAST_SQUARES = (
    *("window", "halflife", "on", "center", "closed", "weights", "counts", "sigma"),
    *("cov", "lags", "cluster", "intercept", "progress", "only"),
)


class _Shared(TypedDict, total=False):
    data: Any
    nan_policy: NanPolicy
    per: str | None
    workers: int | None


class ForOne(_Shared, total=False):
    """The keywords of the overloads that tell a type checker that a call gives one fit."""

    axis: None
    by: None


class ForMany(_Shared, total=False):
    """The keywords of the overloads that give an array of fits."""

    axis: int | str | None
    by: Any
    min_periods: int | None


def _fit(method: Method, inputs: Inputs, keywords: dict[str, Any]) -> LineEstimate:
    """Check the keywords that all these lines share, and fit one of them."""
    for name in keywords:
        if name in _OF_LEAST_SQUARES:
            raise ValueError(
                f"{name}= is not supported with fit_{method.name}; it is for least squares"
            )
        if name not in ForMany.__annotations__:
            raise TypeError(f"fit_{method.name}() got an unexpected keyword argument {name!r}")
    get = keywords.get
    options = as_options(True, get("nan_policy", "raise"), get("per"), get("workers"))
    model, inputs = Model("line", method=method), inputs._replace(by=get("by"))
    rows = RowChoice(get("axis"), min_periods=get("min_periods"))
    spec = fit_spec(model, inputs, rows, get("data"), "classical", None, options)
    line: LineEstimate = run(spec)
    return line


def _positive_number(name: str, value: object) -> float:
    if not isinstance(value, Real) or isinstance(value, bool | np.timedelta64):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 < float(value) < inf:
        raise ValueError(f"{name} must be positive and finite, not {value!r}")
    return float(value)


@overload
def fit_theil_sen(
    x: Any, y: Any, *, level: float = ..., **keywords: Unpack[ForOne]
) -> LineEstimate[float]: ...
@overload
def fit_theil_sen(
    x: Any, y: Any, *, level: float = ..., **keywords: Unpack[ForMany]
) -> LineEstimate[Floats]: ...
def fit_theil_sen(x: Any, y: Any, *, level: float = 0.95, **keywords: Any) -> LineEstimate:
    """Fit the Theil–Sen line, whose slope is the median of the slopes between all pairs of rows.

    Up to 29% of the rows may be outliers. Pairs that have the same x are left out. The intercept is
    the median of y − slope × x. The result has Sen's interval for the slope, Kendall's tau-b and
    the p-value of the Mann–Kendall test.

    Parameters
    ----------
    x, y : array-like of shape (n,)
        Real numbers or times, as for `fit`.
    level : float
        The confidence level of the interval that is found with the fit. `conf_int` gives other
        levels too, except for many fits that have over 1,048,576 rows between them.
    axis, by, min_periods, data, nan_policy, per, workers : optional
        As for `fit`.

    Raises
    ------
    FitError
        If x is constant or fewer than 2 rows are usable.

    Examples
    --------
    >>> import fastreg
    >>> line = fastreg.fit_theil_sen([1, 2, 3, 4, 10, 12, 18], [9, 15, 19, 20, 45, 55, 78])
    >>> line
    LineEstimate(method='theil_sen', slope=4, intercept=6, n=7)
    >>> [round(end, 3) for end in line.conf_int(0.93).slope]
    [3.714, 4.375]
    """
    return _fit(Method("theil_sen", level=checked_level(level)), Inputs(x, y), keywords)


@overload
def fit_passing_bablok(
    x: Any, y: Any, *, level: float = ..., **keywords: Unpack[ForOne]
) -> LineEstimate[float]: ...
@overload
def fit_passing_bablok(
    x: Any, y: Any, *, level: float = ..., **keywords: Unpack[ForMany]
) -> LineEstimate[Floats]: ...
def fit_passing_bablok(x: Any, y: Any, *, level: float = 0.95, **keywords: Any) -> LineEstimate:
    """Fit the line of Passing and Bablok (1983), which compares two methods of measurement.

    It allows for outliers and for errors in both x and y, which must rise together. The slope is
    the median of the slopes between pairs of rows, shifted by the number that are below −1. The
    result has their intervals for the slope and the intercept. The arguments are those of
    `fit_theil_sen`.

    Raises
    ------
    FitError
        If x is constant, fewer than 2 rows are usable, or the shifted median is not a finite slope.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.fit_passing_bablok([1, 2, 3, 4, 5, 6], [1.5, 2.5, 3.5, 4.5, 5.5, 20])
    LineEstimate(method='passing_bablok', slope=1, intercept=0.5, n=6)
    """
    return _fit(Method("passing_bablok", level=checked_level(level)), Inputs(x, y), keywords)


@overload
def fit_huber(
    x: Any, y: Any, threshold: float = ..., **keywords: Unpack[ForOne]
) -> LineEstimate[float]: ...
@overload
def fit_huber(
    x: Any, y: Any, threshold: float = ..., **keywords: Unpack[ForMany]
) -> LineEstimate[Floats]: ...
def fit_huber(x: Any, y: Any, threshold: float = 1.345, **keywords: Any) -> LineEstimate:
    """Fit Huber's M-estimate of a line, which resists outliers in y but not those in x.

    It is the line that statsmodels' `RLM` converges to by default. The scale is the median absolute
    residual over 0.6745, and the standard errors are Huber's H1.

    Parameters
    ----------
    x, y : array-like of shape (n,)
        Real numbers or times, as for `fit`.
    threshold : float
        A residual of more than so many times the scale counts only as that much. The default keeps
        95% of the efficiency of least squares under normal noise.
    axis, by, min_periods, data, nan_policy, per, workers : optional
        As for `fit`.

    Raises
    ------
    FitError
        If x is constant, fewer than 2 rows are usable, or the iteration does not converge.

    Examples
    --------
    >>> import fastreg
    >>> round(fastreg.fit_huber(range(8), [0.1, 0.9, 2.1, 3.0, 30, 4.9, 6.1, 7.0]).slope, 2)
    1.0
    """
    return _fit(Method("huber", _positive_number("threshold", threshold)), Inputs(x, y), keywords)


@overload
def fit_deming(
    x: Any, y: Any, variance_ratio: float = ..., **keywords: Unpack[ForOne]
) -> LineEstimate[float]: ...
@overload
def fit_deming(
    x: Any, y: Any, variance_ratio: float = ..., **keywords: Unpack[ForMany]
) -> LineEstimate[Floats]: ...
def fit_deming(x: Any, y: Any, variance_ratio: float = 1.0, **keywords: Any) -> LineEstimate:
    """Fit Deming's line, for errors in both x and y whose variances have a known ratio.

    The standard errors are the jackknife's, and intervals use Student's t on n − 2 degrees of
    freedom.

    Parameters
    ----------
    x, y : array-like of shape (n,)
        Real numbers or times, as for `fit`.
    variance_ratio : float
        The variance of y's errors over that of x's. With 1 this is orthogonal regression. Times are
        counted in the unit `per`.
    axis, by, min_periods, data, nan_policy, per, workers : optional
        As for `fit`.

    Raises
    ------
    FitError
        If x is constant, fewer than 2 rows are usable, or the line is vertical or not unique.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.fit_deming([1, 2, 3, 4], [4, 3, 6, 5])
    LineEstimate(method='deming', slope=1, intercept=2, n=4)
    """
    method = Method("deming", _positive_number("variance_ratio", variance_ratio))
    return _fit(method, Inputs(x, y), keywords)


@overload
def fit_york(
    x: Any, y: Any, sigma_x: Any, sigma_y: Any, correlation: Any = ..., **keywords: Unpack[ForOne]
) -> LineEstimate[float]: ...
@overload
def fit_york(
    x: Any, y: Any, sigma_x: Any, sigma_y: Any, correlation: Any = ..., **keywords: Unpack[ForMany]
) -> LineEstimate[Floats]: ...
def fit_york(
    x: Any, y: Any, sigma_x: Any, sigma_y: Any, correlation: Any = 0.0, **keywords: Any
) -> LineEstimate:
    """Fit York's line, for known standard errors in both x and y.

    The line is the global minimum of χ². Its standard errors are those of York et al. (2004). They
    come from the known errors alone, and are not scaled by χ².

    Parameters
    ----------
    x, y : array-like of shape (n,)
        Real numbers or times, as for `fit`.
    sigma_x, sigma_y : array-like of shape (n,), float or str
        The standard errors of x and of y, which must be positive. Those of times are numbers in the
        unit `per`.
    correlation : array-like of shape (n,), float or str
        The correlation between a row's two errors, strictly between −1 and 1.
    axis, by, min_periods, data, nan_policy, per, workers : optional
        As for `fit`.

    Raises
    ------
    FitError
        If x is constant, fewer than 2 rows are usable, the line is vertical or not unique, or the
        iteration does not converge.

    Examples
    --------
    >>> import fastreg
    >>> line = fastreg.fit_york([1, 2, 3, 4], [2, 1, 4, 3], sigma_x=0.5, sigma_y=0.5)
    >>> round(line.slope, 6), round(line.chi_squared, 6)
    (1.0, 8.0)
    """
    errors = {"sigma_x": sigma_x, "sigma_y": sigma_y, "correlation": correlation}
    for name, value in errors.items():
        if value is None or callable(value):
            raise TypeError(f"{name} must be a number, an array or a column's name, not {value!r}")
        # An integer would be taken for a column's name. NumPy counts a duration as an integer.
        if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
            errors[name] = float(value)
    return _fit(Method("york"), Inputs(x, y, **errors), keywords)
