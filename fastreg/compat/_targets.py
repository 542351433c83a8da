"""One design and several y columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base.wide import split
from .._input.variables import Floats
from .._results.model_fit import ModelFit

_MOST_FITTED_ALONE = 4


class Targets(NamedTuple):
    estimates: Floats  # (1 + p, columns): the intercepts, then the coefficients
    sse: Floats
    loadings: Floats  # times their transpose, the inverse of the design's products


def fit_targets(fit: Callable[[Any], ModelFit], x: Any, y: Any, weights: Any) -> Targets:
    """`fit` fits one column of y. Many columns are projected on the basis that the first finds."""
    many = y.shape[1] > _MOST_FITTED_ALONE
    models = [fit(column) for column in (y.T[:1] if many else y.T)]
    loadings = models[0]._reported.loadings
    if not many:
        estimates = np.array([model._reported.estimates for model in models]).T
        return Targets(estimates, np.array([model.sse for model in models]), loadings)
    basis, (hi, lo) = models[0]._orthonormal_basis(x), np.broadcast_arrays(*split(y))
    origin, origin_lo = (half[0] * models[0].has_intercept for half in (hi, lo))
    left = hi - origin
    if y.dtype.kind != "f":
        left += lo - origin_lo
    if weights is not None:
        root = np.sqrt(weights, dtype=np.float64)[:, None]
        basis, left = basis * root, left * root
    shares = np.zeros((len(loadings), y.shape[1]))
    for _ in range(2):  # the second round takes up what the basis lacks in being orthogonal
        step = basis.T @ left
        left -= basis @ step
        shares += step
    estimates = loadings @ shares
    estimates[0] += origin + origin_lo
    return Targets(estimates, np.einsum("ij,ij->j", left, left), loadings)
