"""`fit_polynomial`: least squares on the powers of one x."""

from typing import Any, Unpack, overload

from .._base.options import NanPolicy, as_integer, as_options
from .._core import HIGHEST_DEGREE
from .._engine.models import fit_plain_arrays
from .._model.choices import Model, inputs_of, which_rows
from .._model.sureness import Cov, how_sure
from .._model.variables import Floats
from .._results.model_fit import ModelFit
from .._sources.driver import run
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
        axis is by is data is weights is workers is lags is cluster is sigma is None
        and window is halflife is on is min_periods is None
        and (per is None and intercept is True and progress is False)
        and (nan_policy == "raise" and cov == "classical")
        and (fitted := fit_plain_arrays(x, y, degree))
    ):
        return ModelFit(*fitted)
    rows = which_rows(axis, window, halflife, on, min_periods)
    sure, weights = how_sure(cov, lags, cluster, sigma, weights)
    options = as_options(intercept, nan_policy, per, workers)
    inputs = inputs_of(x, y, weights, by, cluster)
    model = Model("polynomial", degree, sure=sure)
    polynomial: ModelFit = run(inputs, model, rows, options, data, progress)
    return polynomial
