"""`fit_curve`: curves that become lines when x or y is transformed."""

from typing import Any

import numpy as np

from .._base.options import NanPolicy, as_options
from .._input.door import as_columns, as_vectors
from .._input.transforms import Transforms, apply, as_transforms, coded
from .._input.variables import Context
from .._results.curve_fit import CurveFit
from .._sources.driver import loaded
from .line import fit_columns


def fit_curve(
    x: Any,
    y: Any,
    model: str | Transforms,
    *,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str = "day",
    workers: int | None = None,
) -> CurveFit:
    """Fit a curve by straightening it. The squares are minimised in the transformed space.

    Parameters
    ----------
    model : str or Transforms
        "exponential" (a·e^(bx)), "power" (a·x^b), "logarithmic" (a + b·ln x),
        "reciprocal" (a + b/x), or your own `Transforms`.

    The other arguments are those of `fit`; `weights` and `intercept` apply to the straightened
    line. A value outside a transform's domain is a ValueError, whatever `nan_policy` says.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.fit_curve([1, 2, 4], [3, 12, 48], "power")
    CurveFit(y = 3·x^2, n=3)
    """
    transforms, options = as_transforms(model), as_options(intercept, nan_policy, per, workers)
    columns = xs, ys, *w = as_vectors(*as_columns(*loaded(data, x, y, weights)))
    masked: Any = False
    for column in columns:
        if column.omitted is not None:
            masked = masked | column.omitted
    line = fit_columns(
        [coded(transforms.x, xs, masked), coded(transforms.y, ys, masked), *w], options
    )
    if transforms.y and not line.status:
        _check_inverse(transforms, line._solution.state()["y_low"]["hi"])
        _check_inverse(transforms, line._solution.state()["y_high"]["hi"])
    # A transform of x need not be monotonic, so the range of x is taken from the plain line.
    span = fit_columns(columns, options) if transforms.x else line
    return CurveFit(line, model, Context.of_columns(columns, per), span._x_range())


def _check_inverse(transforms: Transforms, value: float) -> None:
    back = apply(transforms.y, apply(transforms.y_inverse, np.array([value])))[0]
    if not np.isclose(back, value, rtol=1e-6):
        raise ValueError(f"model.y_inverse does not undo model.y: {value:g} comes back as {back:g}")
