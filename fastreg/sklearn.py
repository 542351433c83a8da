"""A drop-in replacement for scikit-learn's LinearRegression."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ._columns import Column
from ._errors import FitError
from ._extras import require
from ._multiple import fit_multiple
from .compat._targets import Targets, fit_targets

_validation = require("sklearn.utils.validation", "fastreg.sklearn", "scikit-learn")
if TYPE_CHECKING:
    _Original: Any = object
else:
    from sklearn.linear_model import LinearRegression as _Original

__all__ = ["LinearRegression"]
_DEFAULT_TOL = 1e-6


class LinearRegression(_Original):  # type: ignore[misc]
    """Ordinary least squares, with the parameters and attributes of scikit-learn's estimator.

    docs/compat.md lists the differences, and what is handed over to the original.

    >>> from fastreg.sklearn import LinearRegression
    >>> LinearRegression().fit([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 6, 8]).coef_
    array([2., 5.])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit y, of shape (n,) or (n, targets), on X, of shape (n, features)."""
        self._validate_params()
        is_ordinary = not self.positive and getattr(self, "tol", _DEFAULT_TOL) == _DEFAULT_TOL
        if not (is_ordinary and self._fit_dense(X, y, sample_weight)):
            super().fit(X, y, sample_weight)
        return self

    def _fit_dense(self, X: Any, y: Any, weights: Any) -> bool:
        """False if the original must answer, or raise its own error."""
        try:
            x, y = _validation.validate_data(
                self,
                X,
                y,
                accept_sparse=True,
                ensure_all_finite=False,
                y_numeric=True,
                multi_output=True,
            )
            if not (isinstance(x, np.ndarray) and isinstance(y, np.ndarray)):
                return False
            if weights is not None:
                weights = np.asarray(weights, np.float64)
                weights = np.broadcast_to(weights, len(x)) if weights.ndim == 0 else weights
            targets = y.reshape(len(y), -1)
            varying, found = self._solve(x, targets, weights)
        except (ValueError, TypeError):
            return False

        dtype = x.dtype if x.dtype == np.float32 else np.float64
        coef, singular = (
            np.zeros((targets.shape[1], x.shape[1]), dtype),
            np.zeros(x.shape[1], dtype),
        )
        coef[:, varying] = found.estimates[1:].T
        with np.errstate(all="ignore"):
            factor = np.linalg.inv(found.loadings[1:, 1:])
        if not (np.isfinite(factor).all() and np.isfinite(coef).all()):
            return False
        # Its `tol` declares columns collinear. Judged at unit length, that is no matter of units.
        if not np.linalg.cond(factor / np.hypot.reduce(factor, axis=0)) < 1 / _DEFAULT_TOL:
            return False
        self.rank_ = len(factor)
        singular[: self.rank_] = np.linalg.svd(factor, compute_uv=False)
        self.singular_ = singular
        self.coef_, intercepts = coef if y.ndim > 1 else coef[0], found.estimates[0].astype(dtype)
        self.intercept_ = (
            (intercepts if y.ndim > 1 else intercepts[0]) if self.fit_intercept else 0.0
        )
        return True

    def _solve(self, x: Any, y: Any, weights: Any) -> tuple[Any, Targets]:
        """The columns that were used, and their fit."""

        def solve(design: Any) -> Targets:
            options: dict[str, Any] = {"weights": weights, "intercept": self.fit_intercept}
            return fit_targets(lambda t: fit_multiple(design, t, **options), design, y, weights)

        try:
            return np.s_[:], solve(x)
        except FitError:
            # The least-norm answer gives nothing to a column that the intercept already holds.
            varying = np.flatnonzero((x != x[0] * self.fit_intercept).any(axis=0))
            if len(varying) == x.shape[1] or len(x) <= x.shape[1]:
                raise
            return varying, solve({str(j): Column("X", x[:, j]) for j in varying})
