"""`fit_curve`: curves that become lines when x or y is transformed."""

from typing import Any, Unpack, overload

from .._base.options import Cov, NanPolicy, as_options
from .._model.inputs import Inputs
from .._model.spec import Model, fit_spec
from .._model.transforms import Transforms, as_transforms
from .._model.variables import Floats
from .._results.curve_fit import CurveFit
from .._sources.select import run
from .keywords import ForMany, ForOne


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
    inputs = Inputs(x, y, weights, sigma, by, on, cluster)
    options = as_options(intercept, nan_policy, per, workers)
    spec = fit_spec(
        line, inputs, axis, window, halflife, min_periods, data, cov, lags, options, progress
    )
    curve: CurveFit = run(spec)
    return curve
