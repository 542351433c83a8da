"""`fit_multiple`, `fit_polynomial` and `fit_curve`: the models other than a straight line."""

from collections.abc import Sequence
from typing import Any, Unpack, get_args, overload

from .._base.options import Closed, Collinear, Cov, NanPolicy, as_integer, as_options, check_choice
from .._core import HIGHEST_DEGREE
from .._engine.shortcuts import MODEL_OF_ARRAYS
from .._model.inputs import Inputs
from .._model.spec import MULTIPLE, Model, RowChoice, fit_spec
from .._model.transforms import Transforms, as_transforms
from .._model.variables import Floats
from .._results.curve_fit import CurveFit
from .._results.model_fit import ModelFit
from .._sources.select import run
from .line import ForMany, ForOne


@overload
def fit_multiple(
    X: Any,
    y: Any,
    *,
    data: Any = ...,
    absorb: Any = ...,
    collinear: Collinear = ...,
    **keywords: Unpack[ForOne],
) -> ModelFit[float]: ...
@overload
def fit_multiple(
    X: Any,
    y: Any,
    *,
    data: Any = ...,
    absorb: Any = ...,
    collinear: Collinear = ...,
    **keywords: Unpack[ForMany],
) -> ModelFit[Floats]: ...
def fit_multiple(
    X: Any,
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
    cov: Cov = "classical",
    lags: int | None = None,
    cluster: Any = None,
    sigma: Any = None,
    absorb: Any = None,
    collinear: Collinear = "raise",
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str | None = None,
    workers: int | None = None,
    progress: bool = False,
    only: str | Sequence[str] | None = None,
) -> ModelFit:
    """Fit y = intercept + X @ coef by least squares.

    Parameters
    ----------
    X : array-like of shape (n, p), a frame, or a dictionary of columns
        Up to 4,096 predictors, of any dtype and memory order. It is not copied. With `data`, a
        list of column names. With `axis`, a matrix or a frame is shared by all the series of y,
        and each entry of a dictionary is 1-D along the axis or broadcasts to y. A column of
        text or categories gets a coefficient for each level after its first.
    absorb : array-like of shape (n,), or a list of up to 8, optional
        Fit fixed effects, which give each of these keys its own intercept. With several, a row's
        intercept is the sum of its keys' effects. Singletons, which are rows that have a key to
        themselves, are left out. Each of many fits has its own effects.
    collinear : {"raise", "drop"}
        With "drop", a column that depends on earlier ones or on the fixed effects is left out of
        that fit. Its coefficient is NaN, and the result's `dropped` marks it.

    Notes
    -----
    The other arguments are those of `fit`; a row is missing if any of its columns is.

    Raises
    ------
    FitError
        If a column is constant or depends on others, or there are too few rows. Among many fits,
        that one is NaN with a `status` instead.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.fit_multiple([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 6, 8]).coef
    array([2., 5.])
    """
    if (
        axis is by is data is workers is lags is cluster is counts is sigma is absorb is None
        and window is halflife is on is min_periods is None
        and (only is None and closed is None and center is False)
        and (per is None and progress is False and type(cov) is str and cov == "classical")
        and (type(collinear) is str and collinear == "raise")
        and MODEL_OF_ARRAYS.is_enabled
        and (fitted := MODEL_OF_ARRAYS.run(X, y, weights, 0, intercept, nan_policy))
    ):
        return ModelFit(*fitted)
    inputs = Inputs(X, y, weights, sigma, by, on, cluster, absorb, counts=counts)
    options = as_options(intercept, nan_policy, per, workers)
    check_choice("collinear", collinear, get_args(Collinear))
    if collinear == "drop":
        options = options._replace(drops_collinear=True)
    rows = RowChoice(axis, window, halflife, min_periods, center, closed)
    spec = fit_spec(MULTIPLE, inputs, rows, data, cov, lags, options, progress, only)
    model: ModelFit = run(spec)
    return model


@overload
def fit_polynomial(
    x: Any, y: Any, degree: int, *, data: Any = ..., **keywords: Unpack[ForOne]
) -> ModelFit[float]: ...
@overload
def fit_polynomial(
    x: Any, y: Any, degree: int, *, data: Any = ..., **keywords: Unpack[ForMany]
) -> ModelFit[Floats]: ...
def fit_polynomial(
    x: Any,
    y: Any,
    degree: int,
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
    cov: Cov = "classical",
    lags: int | None = None,
    cluster: Any = None,
    sigma: Any = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str | None = None,
    workers: int | None = None,
    progress: bool = False,
    only: str | Sequence[str] | None = None,
) -> ModelFit:
    """Fit y = intercept + coef[0]·x + coef[1]·x² + … by least squares.

    `degree` is from 1 to 30. The other arguments are those of `fit`. Use `predict` rather than
    the coefficients to evaluate the curve: it works in the basis that was fitted.

    Examples
    --------
    >>> import fastreg
    >>> parabola = fastreg.fit_polynomial([0, 1, 2, 3], [1, 2, 7, 16], 2)
    >>> parabola.intercept, parabola.coef
    (1.0, array([-1.,  2.]))
    """
    if not 1 <= (degree := as_integer("degree", degree)) <= HIGHEST_DEGREE:
        raise ValueError(f"degree must be from 1 to {HIGHEST_DEGREE}, not {degree}")
    if (
        axis is by is data is workers is lags is cluster is counts is sigma is None
        and window is halflife is on is min_periods is None
        and (only is None and closed is None and center is False)
        and (per is None and progress is False and type(cov) is str and cov == "classical")
        and MODEL_OF_ARRAYS.is_enabled
        and (fitted := MODEL_OF_ARRAYS.run(x, y, weights, degree, intercept, nan_policy))
    ):
        return ModelFit(*fitted)
    model = Model("polynomial", degree)
    inputs = Inputs(x, y, weights, sigma, by, on, cluster, counts=counts)
    options = as_options(intercept, nan_policy, per, workers)
    rows = RowChoice(axis, window, halflife, min_periods, center, closed)
    spec = fit_spec(model, inputs, rows, data, cov, lags, options, progress, only)
    polynomial: ModelFit = run(spec)
    return polynomial


@overload
def fit_curve(
    x: Any, y: Any, model: str | Transforms, *, data: Any = ..., **keywords: Unpack[ForOne]
) -> CurveFit[float]: ...
@overload
def fit_curve(
    x: Any, y: Any, model: str | Transforms, *, data: Any = ..., **keywords: Unpack[ForMany]
) -> CurveFit[Floats]: ...
def fit_curve(
    x: Any,
    y: Any,
    model: str | Transforms,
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
    cov: Cov = "classical",
    lags: int | None = None,
    cluster: Any = None,
    sigma: Any = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str | None = None,
    workers: int | None = None,
    progress: bool = False,
    only: str | Sequence[str] | None = None,
) -> CurveFit:
    """Fit a curve by straightening it. The squares are minimised in the transformed space.

    Parameters
    ----------
    model : str or Transforms
        "exponential" (a·e^(bx)), "power" (a·x^b), "logarithmic" (a + b·ln x),
        "reciprocal" (a + b/x), or your own `Transforms`.

    Notes
    -----
    The other arguments are those of `fit`; `weights` and `intercept` apply to the straightened
    line, but `sigma` is in y's own units. A value outside a transform's domain is a ValueError,
    whatever `nan_policy` says. Among many fits that is so only for "raise"; otherwise it counts as
    infinite in its own fit.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.fit_curve([1, 2, 4], [3, 12, 48], "power")
    CurveFit(y = 3·x^2, n=3)
    """
    as_transforms(model)
    line = Model("line", curve=model)
    inputs = Inputs(x, y, weights, sigma, by, on, cluster, counts=counts)
    options = as_options(intercept, nan_policy, per, workers)
    rows = RowChoice(axis, window, halflife, min_periods, center, closed)
    spec = fit_spec(line, inputs, rows, data, cov, lags, options, progress, only)
    curve: CurveFit = run(spec)
    return curve
