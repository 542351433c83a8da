"""A drop-in replacement for scikit-learn's LinearRegression."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ._api.multiple import fit_multiple
from ._base.errors import FitError, Status
from ._base.extras import require
from ._base.wide import EXACT_BELOW, WIDE, split
from ._data.column import Column
from ._data.containers import library_of, rank_of
from ._data.stacking import with_missing_as_nan
from ._data.together import materialize
from ._results.model_fit import ModelFit
from .compat._arrays import as_numbers, rounded, unmasked_rows

_validation = require("sklearn.utils.validation", "fastreg.sklearn", "sklearn")
if TYPE_CHECKING:
    _Original: Any = object
else:
    from sklearn.linear_model import LinearRegression as _Original

__all__ = ["LinearRegression"]
_DEFAULT_TOL = 1e-6


def _masked(data: Any) -> Column | None:
    """None unless it has masked entries. Frames have none, and are not stacked to see that."""
    is_dense = hasattr(data, "__array__") or isinstance(data, list | tuple)
    column = as_numbers(data) if is_dense and library_of(data) is None else None
    return column if column and column.omitted is not None else None


def _unmasked(*inputs: Any) -> Any:
    """X, y and the weights, without the rows that any of them masks."""
    inputs = tuple(materialize(inputs))
    masked = [*map(_masked, inputs)]
    if not any(masked):
        return inputs
    _validation.check_consistent_length(*(data for data in inputs if rank_of(data)))
    rows = np.flatnonzero(unmasked_rows(masked))

    def kept(data: Any) -> Any:
        if not rank_of(data):
            return data
        if hasattr(data, "tocsr"):
            return data.tocsr()[rows]
        if library_of(data):
            return require("sklearn.utils", "fastreg.sklearn")._safe_indexing(data, rows)
        return rounded(as_numbers(data).values[rows])

    return [*map(kept, inputs)]


def _has_wide_integers(values: Any) -> bool:
    is_whole = values.dtype.kind in "iu"
    return bool(
        values.dtype == WIDE
        or (is_whole and max(int(values.max()), -int(values.min())) >= EXACT_BELOW)
    )


def _with_every_digit(given: Any, validated: Any) -> Any:
    """The original rounds 64-bit integers that lie beside floats."""
    if type(given) is np.ndarray and given.dtype != object:
        return validated
    if validated.dtype.kind != "f" or max(validated.max(), -validated.min()) < EXACT_BELOW:
        return validated
    values = as_numbers(given).values
    return values if values.dtype == WIDE or values.dtype.kind in "iu" else validated


class LinearRegression(_Original):  # type: ignore[misc]
    """Ordinary least squares, with the parameters and attributes of scikit-learn's estimator.

    docs/compat.md lists the differences, and what is handed over to the original.

    >>> from fastreg.sklearn import LinearRegression
    >>> LinearRegression().fit([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 6, 8]).coef_
    array([2., 5.])
    """

    _anchor: Any = None  # a row of X as hi and lo, and the height there, if X has wide integers

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit y, of shape (n,) or (n, targets), on X, of shape (n, features)."""
        self._validate_params()
        self._anchor = None
        X, y, sample_weight = _unmasked(X, y, sample_weight)
        is_ordinary = not self.positive and getattr(self, "tol", _DEFAULT_TOL) == _DEFAULT_TOL
        if not (is_ordinary and self._fit_dense(X, y, sample_weight)):
            super().fit(X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Any:
        """As the original, but 64-bit integers keep their digits, and a masked entry is refused."""
        (X,) = materialize([X])
        if (column := _masked(X)) is not None:
            X = rounded(with_missing_as_nan(column).values)
        heights = super().predict(X)
        if self._anchor is None:
            return heights
        (hi, lo), (at, at_lo, height) = split(as_numbers(X).values), self._anchor
        return ((hi - at) + (lo - at_lo)) @ self.coef_.T + height

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The original's R², over the rows that are not masked."""
        return super().score(*_unmasked(X, y, sample_weight))

    def _fit_dense(self, X: Any, given_y: Any, weights: Any) -> bool:
        """False if the original must answer, or raise its own error."""
        try:
            x, y = _validation.validate_data(
                self,
                X,
                given_y,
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
            targets = _with_every_digit(given_y, y).reshape(len(y), -1)
            design = _with_every_digit(X, x)
            varying, found = self._solve(design, targets, weights)
        except (ValueError, TypeError):
            return False

        dtype = x.dtype if x.dtype == np.float32 else np.float64
        coef, singular = (
            np.zeros((targets.shape[1], x.shape[1]), dtype),
            np.zeros(x.shape[1], dtype),
        )
        estimates = found._models.estimates.reshape(targets.shape[1], -1)
        coef[:, varying] = estimates[:, 1:]
        loadings = (found[0] if found.shape else found)._models.get("loadings")
        with np.errstate(all="ignore"):
            factor = np.linalg.inv(loadings[1:, 1:])
        is_lost = np.any(found.status)  # and so NaN, where the original would give noise
        if not (np.isfinite(factor).all() and (is_lost or np.isfinite(coef).all())):
            return False
        # Its `tol` declares columns collinear. Judged at unit length, that is no matter of units.
        if not np.linalg.cond(factor / np.hypot.reduce(factor, axis=0)) < 1 / _DEFAULT_TOL:
            return False
        self.rank_ = len(factor)
        singular[: self.rank_] = np.linalg.svd(factor, compute_uv=False)
        self.singular_ = singular
        self.coef_, intercepts = coef if y.ndim > 1 else coef[0], estimates[:, 0].astype(dtype)
        self.intercept_ = (
            (intercepts if y.ndim > 1 else intercepts[0]) if self.fit_intercept else 0.0
        )
        if self.fit_intercept and _has_wide_integers(design):
            hi, lo = np.broadcast_arrays(*split(design))
            run = np.average((hi - hi[0]) + (lo - lo[0]), axis=0, weights=weights)
            height = np.average(y, axis=0, weights=weights) - run @ self.coef_.T
            self._anchor = hi[0].copy(), lo[0].copy(), height
        return True

    def _solve(self, x: Any, y: Any, weights: Any) -> tuple[Any, ModelFit]:
        """The columns that were used, and their fit."""

        def solve(design: Any) -> ModelFit:
            axis = 0 if y.shape[1] > 1 else None
            fits = fit_multiple(design, y, axis=axis, weights=weights, intercept=self.fit_intercept)
            if np.any(~np.isin(fits.status, [Status.OK, Status.DIGITS_LOST])):
                raise FitError("the design does not determine a fit")
            return fits

        try:
            return np.s_[:], solve(x)
        except FitError:
            # The least-norm answer gives nothing to a column that the intercept already holds.
            level = x[0] if self.fit_intercept else np.zeros_like(x[0])
            varying = np.flatnonzero((x != level).any(axis=0))
            if len(varying) == x.shape[1] or len(x) <= x.shape[1]:
                raise
            return varying, solve({str(j): Column("X", x[:, j]) for j in varying})
