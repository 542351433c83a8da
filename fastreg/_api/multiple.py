"""`fit_multiple`: least squares on several predictors."""

from typing import Any, Unpack, overload

from .._base.options import Cov, NanPolicy, as_options
from .._engine.shortcuts import MODEL_OF_ARRAYS
from .._model.inputs import Inputs
from .._model.spec import MULTIPLE, fit_spec
from .._model.variables import Floats
from .._results.model_fit import ModelFit
from .._sources.select import run
from .keywords import ForMany, ForOne


@overload
def fit_multiple(
    X: Any, y: Any, *, data: Any = ..., absorb: Any = ..., **keywords: Unpack[ForOne]
) -> ModelFit[float]: ...
@overload
def fit_multiple(
    X: Any, y: Any, *, data: Any = ..., absorb: Any = ..., **keywords: Unpack[ForMany]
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
    data: Any = None,
    weights: Any = None,
    cov: Cov = "classical",
    lags: int | None = None,
    cluster: Any = None,
    sigma: Any = None,
    absorb: Any = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> ModelFit:
    """Fit y = intercept + X @ coef by least squares.

    Parameters
    ----------
    X : array-like of shape (n, p), a frame, or a dictionary of columns
        Up to 4,096 predictors, of any dtype and memory order. It is not copied. With `data`, a
        list of column names. With `axis`, a matrix or a frame is shared by all the series of y,
        and each entry of a dictionary is 1-D along the axis or broadcasts to y. A column of
        text or categories gets a coefficient for each level after its first.
    absorb : array-like of shape (n,), optional
        Give each of these keys its own intercept. Keys that have a single row are left out.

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
        axis is by is data is workers is lags is cluster is sigma is absorb is None
        and window is halflife is on is min_periods is None
        and (per is None and cov == "classical" and progress is False)
        and (MODEL_OF_ARRAYS.is_enabled)
        and (fitted := MODEL_OF_ARRAYS.run(X, y, weights, 0, intercept, nan_policy))
    ):
        return ModelFit(*fitted)
    inputs = Inputs(X, y, weights, sigma, by, on, cluster, absorb)
    options = as_options(intercept, nan_policy, per, workers)
    spec = fit_spec(
        MULTIPLE, inputs, axis, window, halflife, min_periods, data, cov, lags, options, progress
    )
    model: ModelFit = run(spec)
    return model
