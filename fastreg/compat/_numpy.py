"""A drop-in replacement for `numpy.polyfit`."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._api.line import fit
from .._api.models import fit_polynomial
from .._base.double_double import DOUBLE_DOUBLE
from .._base.errors import FitError, Status
from .._core import HIGHEST_DEGREE, Field
from .._data.dask_inputs import materialize
from .._engine.shortcuts import MODEL_OF_ARRAYS
from .._model.variables import Floats
from ._arrays import as_numbers, fit_float64, round_double_doubles, without_masked_rows

_original: Any = np.polyfit
_SLOPE, _INTERCEPT = int(Field.SLOPE), int(Field.INTERCEPT)


def polyfit(
    x: Any,
    y: Any,
    deg: Any,
    rcond: float | None = None,
    full: bool = False,
    w: Any = None,
    cov: bool | str = False,
) -> Any:
    """Return a polynomial's coefficients, highest power first, as `numpy.polyfit` does.

    `w` is 1/σ, not 1/σ².

    >>> from fastreg.compat import polyfit
    >>> polyfit([0, 1, 2, 3], [1, 2, 7, 16], 2)
    array([ 2., -1.,  1.])
    """
    degree = int(deg)
    if w is None and rcond is None and not (full or cov):
        if degree == 1 and (line := fit_float64(x, y)):
            return np.array((line.get(_SLOPE), line.get(_INTERCEPT)))
        is_small = 1 < degree <= HIGHEST_DEGREE and MODEL_OF_ARRAYS.is_enabled
        if is_small and (fitted := MODEL_OF_ARRAYS.run(x, y, None, degree, True, "raise")):
            return fitted[0].estimates[::-1].copy()
    if degree < 0:
        raise ValueError("expected deg >= 0")
    columns = [None if data is None else as_numbers(data) for data in materialize((x, y, w))]
    if wanted := _unmet_shape(*(column and column.values for column in columns)):
        raise TypeError(f"expected {wanted}")
    x, y, w = without_masked_rows(columns)
    is_real = all(
        a is None or a.dtype.kind in "fiub" or a.dtype == DOUBLE_DOUBLE for a in (x, y, w)
    )
    if w is not None:
        w = round_double_doubles(w)
    if is_real and rcond is None and not full and degree <= HIGHEST_DEGREE and y.size:
        with suppress(FitError):
            return _fit(x, y, degree, w, cov)
    return _original(round_double_doubles(x), round_double_doubles(y), deg, rcond, full, w, cov)


def _unmet_shape(x: Any, y: Any, w: Any) -> str | None:
    """Return the first of NumPy's requirements on shapes that is not met, in its words, or None."""
    if np.ndim(x) != 1:
        return "1D vector for x"
    if x.size == 0:
        return "non-empty vector for x"
    if np.ndim(y) not in (1, 2):
        return "1D or 2D array for y"
    if len(x) != len(y):
        return "x and y to have same length"
    if w is not None and w.ndim != 1:
        return "a 1-d array for weights"
    return "w and y to have the same length" if w is not None and len(w) != len(y) else None


def _fit(
    x: NDArray[Any], y: NDArray[Any], degree: int, w: NDArray[Any] | None, cov: bool | str
) -> Floats | tuple[Floats, Floats]:
    """Return the coefficients for x (n,) and y (n,) or (n, k), and their covariance if `cov`."""
    freedom = len(x) - degree - 1
    if freedom < 0:
        raise FitError("too few rows")
    if cov and cov != "unscaled" and freedom == 0:
        raise ValueError(
            "the number of data points must exceed order to scale the covariance matrix"
        )
    exponent, weights = 0, None
    if w is not None:  # Squaring w must not overflow, so a power of two comes out of it first.
        exponent = int(np.frexp(np.max(np.abs(w, dtype=np.float64), initial=0))[1])
        weights = np.square(np.ldexp(np.asarray(w, np.float64), -exponent))
    estimates, sse, loadings = _solve(x, y, degree, weights, bool(cov))
    coefficients = estimates[::-1].reshape(degree + 1, *y.shape[1:]).copy()
    if not cov:
        return coefficients
    inverse = (loadings @ loadings.T)[::-1, ::-1]
    factor = np.ldexp(1.0, -2 * exponent) if cov == "unscaled" else sse / freedom
    if y.ndim > 1:
        inverse = inverse[:, :, None]
    return coefficients, inverse * factor


def _solve(
    x: NDArray[Any], y: NDArray[Any], degree: int, weights: Floats | None, needs_loadings: bool
) -> tuple[Floats, Floats, Floats]:
    """Return the estimates from the constant up, each series' sse, and the loadings.

    The loadings times their transpose are the inverse of XᵀWX. `FitError` is raised for what NumPy
    should handle: a lost rank, or an x or a weight that is not finite.
    """
    options: dict[str, Any] = {"weights": weights, "nan_policy": "propagate", "axis": 0}
    if degree == 0 or (degree == 1 and not needs_loadings):
        xs = x if degree else np.broadcast_to(1.0, x.shape)
        lines = fit(xs, y, intercept=bool(degree), **options)
        if np.any(lines.status != Status.OK) or not degree:
            _check_x_and_weights(x, degree, weights)
        estimates = [lines.intercept, lines.slope] if degree else [lines.slope]
        root = np.array([[len(x) if weights is None else weights.sum()]]) ** -0.5
        return np.array(estimates), np.reshape(lines.sse, -1), root

    first = models = fit_polynomial(x, y, degree, **options)
    if np.any(models.status != Status.OK):  # Only a column of y may be at fault.
        _check_x_and_weights(x, degree, weights)
        first = fit_polynomial(x, np.zeros(len(x)), degree, **options)
    loadings = (first[0] if first.shape else first)._solution.get("loadings")
    return models._solution.estimates.T, np.reshape(models.sse, -1), loadings


def _check_x_and_weights(x: NDArray[Any], degree: int, weights: Floats | None) -> None:
    """Raise `FitError` unless x and the weights are finite and determine a line or a constant."""
    has_finite_weights = weights is None or np.isfinite(weights).all()
    if not (np.isfinite(round_double_doubles(x)).all() and has_finite_weights):
        raise FitError("x or w is not finite")
    fit(x if degree else np.ones(len(x)), x, weights=weights, intercept=bool(degree))
