"""`fit_polynomial`: least squares on the powers of one x."""

from typing import Any, Unpack, overload

from .._base.options import Cov, NanPolicy, as_integer, as_options
from .._core import HIGHEST_DEGREE
from .._engine.shortcuts import MODEL_OF_ARRAYS
from .._model.inputs import Inputs
from .._model.spec import Model, fit_spec
from .._model.variables import Floats
from .._results.model_fit import ModelFit
from .._sources.select import run
from .keywords import ForMany, ForOne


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
    data: Any = None,
    weights: Any = None,
    cov: Cov = "classical",
    lags: int | None = None,
    cluster: Any = None,
    sigma: Any = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str | None = None,
    workers: int | None = None,
    progress: bool = False,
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
        axis is by is data is workers is lags is cluster is sigma is None
        and window is halflife is on is min_periods is None
        and (per is None and cov == "classical" and progress is False)
        and (MODEL_OF_ARRAYS.is_enabled)
        and (fitted := MODEL_OF_ARRAYS.run(x, y, weights, degree, intercept, nan_policy))
    ):
        return ModelFit(*fitted)
    model = Model("polynomial", degree)
    inputs = Inputs(x, y, weights, sigma, by, on, cluster)
    options = as_options(intercept, nan_policy, per, workers)
    spec = fit_spec(
        model, inputs, axis, window, halflife, min_periods, data, cov, lags, options, progress
    )
    polynomial: ModelFit = run(spec)
    return polynomial
