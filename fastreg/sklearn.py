"""A drop-in replacement for scikit-learn's LinearRegression.

scikit-learn's validation takes longer than a small fit, so it is skipped for parameters and data
that are certain to pass it unchanged. It still judges everything else, and raises every error.
"""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from ._api.models import fit_multiple
from ._base.double_double import DOUBLE_DOUBLE, EXACT_BELOW, split
from ._base.errors import FitError, Status
from ._base.extras import require
from ._base.options import Options
from ._data.adapters import library_of, rank_of
from ._data.column import Column
from ._data.convert import with_missing_as_nan
from ._data.dask_inputs import materialize
from ._engine.minimum_norm import Dependencies, fit_independent, no_dependencies
from ._model.inputs import Inputs
from ._model.spec import MULTIPLE, FitSpec
from ._model.variables import Floats
from ._results.model_fit import ModelFit
from ._results.wrapping import as_result
from .compat._arrays import as_numbers, round_double_doubles, unmasked_rows

_validation = require("sklearn.utils.validation", "fastreg.sklearn", "sklearn")
if TYPE_CHECKING:
    _Original: Any = object
else:
    from sklearn.linear_model import LinearRegression as _Original

__all__ = ["LinearRegression"]

_DEFAULT_TOL = 1e-6
# A smaller X is first taken to have full rank, which is quicker if it does and cheap if not.
_MOST_VALUES_TRIED_WHOLE = 1 << 18
_KNOWN_PARAMETERS = {"fit_intercept", "copy_X", "tol", "n_jobs", "positive"}


class LinearRegression(_Original):  # type: ignore[misc]
    """Ordinary least squares, with the parameters and attributes of scikit-learn's estimator.

    docs/reference/compat.md lists the differences, and what is handed over to the original.

    >>> from fastreg.sklearn import LinearRegression
    >>> LinearRegression().fit([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 6, 8]).coef_
    array([2., 5.])
    """

    # If X has integers beyond 2⁵³, predictions are made about its first row. This holds the high
    # and low parts of that row, and the fitted value there. Pickles depend on the name.
    _anchor: tuple[Floats, Floats, float | Floats] | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit y, of shape (n,) or (n, targets), on X, of shape (n, features)."""
        if not self._has_usual_parameters():
            self._validate_params()
        self._anchor = None
        X, y, sample_weight = _drop_masked_rows(X, y, sample_weight)
        is_ordinary = not self.positive and getattr(self, "tol", _DEFAULT_TOL) == _DEFAULT_TOL
        if not (is_ordinary and self._fit_dense(X, y, sample_weight)):
            super().fit(X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Any:
        """Predict as the original does, but keep 64-bit integers exact and refuse masked cells."""
        (X,) = materialize([X])
        if (column := _column_if_masked(X)) is not None:
            X = round_double_doubles(with_missing_as_nan(column).values)
        predictions = super().predict(X)
        if self._anchor is None:
            return predictions
        hi, lo = split(as_numbers(X).values)
        shift_hi, shift_lo, fitted_at_shift = self._anchor
        return ((hi - shift_hi) + (lo - shift_lo)) @ self.coef_.T + fitted_at_shift

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the original's R², over the rows that are not masked."""
        return super().score(*_drop_masked_rows(X, y, sample_weight))

    def _has_usual_parameters(self) -> bool:
        """Return whether the parameters are certain to pass scikit-learn's validation.

        A subclass, or a later release of scikit-learn, may have other constraints.
        """
        tol = getattr(self, "tol", _DEFAULT_TOL)
        return (
            type(self) is LinearRegression
            and self._parameter_constraints.keys() <= _KNOWN_PARAMETERS
            and type(self.fit_intercept) is type(self.copy_X) is type(self.positive) is bool
            and (self.n_jobs is None or type(self.n_jobs) is int)
            and type(tol) is float
            and tol == _DEFAULT_TOL
        )

    def _validate_dense(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return X and y as `validate_data` does, and record the features' number and names."""
        plain = _as_plain_data(X, y) if type(self) is LinearRegression else None
        if plain is None:
            validated: tuple[Any, Any] = _validation.validate_data(
                self,
                X,
                y,
                accept_sparse=True,
                ensure_all_finite=False,
                y_numeric=True,
                multi_output=True,
            )
            return validated
        x, y, names = plain
        if names is not None:
            self.feature_names_in_ = names
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        self.n_features_in_ = x.shape[1]
        return x, y

    def _fit_dense(self, given_x: Any, given_y: Any, weights: Any) -> bool:
        """Set the fitted attributes, or return False if the original must fit or refuse these."""
        try:
            x, y = self._validate_dense(given_x, given_y)
            if not (isinstance(x, np.ndarray) and isinstance(y, np.ndarray)):
                return False
            if weights is not None:
                weights = np.asarray(weights, np.float64)
                if weights.ndim == 0:
                    weights = np.broadcast_to(weights, len(x))
            targets = _with_every_digit(given_y, y).reshape(len(y), -1)
            design = _with_every_digit(given_x, x)
            fits, dependencies = self._solve(design, targets, weights)
        except (ValueError, TypeError):
            return False

        dtype = x.dtype if x.dtype == np.float32 else np.float64
        estimates = dependencies.shortest(fits._solution.estimates.reshape(targets.shape[1], -1))
        coef = estimates[:, 1:].astype(dtype)
        # With DIGITS_LOST a coefficient is meant to be NaN, where the original would give noise.
        if not (np.isfinite(coef).all() or np.any(fits.status)):
            return False
        singular = _singular_values(fits[0] if fits.shape else fits, dependencies)
        if singular is None:
            return False

        self.rank_ = len(singular)
        self.singular_ = np.zeros(x.shape[1], dtype)
        self.singular_[: self.rank_] = singular
        intercept = estimates[:, 0].astype(dtype)
        if y.ndim == 1:
            coef, intercept = coef[0], intercept[0]
        self.coef_ = coef
        self.intercept_ = intercept if self.fit_intercept else 0.0
        if self.fit_intercept and _has_wide_integers(design):
            hi, lo = np.broadcast_arrays(*split(design))
            mean_dx = np.average((hi - hi[0]) + (lo - lo[0]), axis=0, weights=weights)
            fitted_at_shift = np.average(y, axis=0, weights=weights) - mean_dx @ coef.T
            self._anchor = hi[0].copy(), lo[0].copy(), fitted_at_shift
        return True

    def _solve(
        self, x: NDArray[Any], y: NDArray[Any], weights: Floats | None
    ) -> tuple[ModelFit, Dependencies]:
        """Fit y (n, targets) on those columns of x (n, features) that do not depend on others."""
        response, axis = (y, 0) if y.shape[1] > 1 else (y[:, 0], None)

        def solve(design: NDArray[Any] | dict[str, Column]) -> ModelFit:
            fits = fit_multiple(
                design, response, axis=axis, weights=weights, intercept=self.fit_intercept
            )
            status = fits.status
            if np.count_nonzero((status != Status.OK) & (status != Status.DIGITS_LOST)):
                raise FitError("the design does not determine a fit")
            return fits

        if axis == 0 or x.size < _MOST_VALUES_TRIED_WHOLE or len(x) <= x.shape[1]:
            try:
                return solve(x), no_dependencies(x.shape[1])
            except FitError:
                if len(x) <= x.shape[1]:
                    raise
        options = Options(bool(self.fit_intercept))
        fitted, found = fit_independent(FitSpec(MULTIPLE, Inputs(x, y[:, 0], weights), options))
        if axis is None:
            return as_result(fitted), found
        return solve({str(j): Column("X", x[:, j]) for j in found.independent}), found


def _singular_values(fit: ModelFit, dependencies: Dependencies) -> Floats | None:
    """Return the singular values of the centred, weighted X that are not 0.

    It is None if the columns of the fit, which do not depend exactly on others, are still nearly
    collinear. The original's `tol` decides that. It is applied to columns of unit length, so that
    the verdict does not depend on their units.
    """
    loadings = fit._solution.get("loadings")
    with np.errstate(all="ignore"):
        factor = np.linalg.inv(loadings[1:, 1:])  # factor.T @ factor is X.T @ X
    if not np.isfinite(factor).all():
        return None
    singular: Floats = np.linalg.svd(factor, compute_uv=False)
    # Scaling p columns to unit length raises the condition number by at most √p (van der Sluis),
    # which usually settles it without a second decomposition. The 2 allows for rounding.
    if float(singular[0]) * (2 * math.sqrt(len(factor)) * _DEFAULT_TOL) < singular[-1]:
        is_collinear = False
    else:
        is_collinear = (
            not np.linalg.cond(factor / np.hypot.reduce(factor, axis=0)) < 1 / _DEFAULT_TOL
        )
    if len(dependencies.dependent):
        singular = np.linalg.svdvals(dependencies.expand(factor)).astype(np.float64)
    return None if is_collinear else singular


def _as_plain_data(X: Any, y: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None] | None:
    """Return X and y as arrays, with the feature names, if scikit-learn is certain to accept them.

    That is so for NumPy and pandas containers of plain numbers, whose shapes agree and whose y is
    finite. For anything else, return None.
    """
    x_array, y_array = _as_plain_array(X), _as_plain_array(y)
    if x_array is None or y_array is None or x_array.ndim != 2 or y_array.ndim not in (1, 2):
        return None
    if not (x_array.size and y_array.size and len(x_array) == len(y_array)):
        return None
    if not (np.isfinite(y_array.min()) and np.isfinite(y_array.max())):
        return None
    if X is x_array:
        return x_array, y_array, None
    names = X.columns.tolist()
    kinds = set(map(type, names))
    if kinds == {str}:
        return x_array, y_array, np.array(names, object)
    return (x_array, y_array, None) if kinds == {int} else None


def _as_plain_array(data: Any) -> NDArray[Any] | None:
    """Return the values of an array, Series or DataFrame of NumPy's floats or integers, or None."""
    if type(data) is np.ndarray:
        return data if data.dtype.kind in "fiu" else None
    pandas = sys.modules.get("pandas")
    if pandas is None or type(data) not in (pandas.Series, pandas.DataFrame):
        return None
    if data.ndim == 2 and not data.columns.is_unique:  # scikit-learn may refuse these, even in y.
        return None
    dtypes = [data.dtype] if data.ndim == 1 else data.dtypes.tolist()
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes):
        return np.asarray(data.to_numpy())
    return None


def _column_if_masked(data: Any) -> Column | None:
    """Return the data as a column if they have masked entries, and otherwise None."""
    if type(data) is np.ndarray and data.dtype.kind in "fiu":
        return None
    is_dense = hasattr(data, "__array__") or isinstance(data, list | tuple)
    if not is_dense or library_of(data) is not None:  # Frames have no masks.
        return None
    column = as_numbers(data)
    return None if column.omitted is None else column


def _drop_masked_rows(*inputs: Any) -> tuple[Any, ...]:
    """Return X, y and the weights in memory, without the rows that any of them masks."""
    inputs = tuple(materialize(inputs))
    masked = [_column_if_masked(data) for data in inputs]
    if not any(masked):
        return inputs
    _validation.check_consistent_length(*(data for data in inputs if rank_of(data)))
    rows = np.flatnonzero(unmasked_rows(masked))

    def select_rows(data: Any) -> Any:
        if not rank_of(data):
            return data
        if hasattr(data, "tocsr"):
            return data.tocsr()[rows]
        if library_of(data):
            return require("sklearn.utils", "fastreg.sklearn")._safe_indexing(data, rows)
        return round_double_doubles(as_numbers(data).values[rows])

    return tuple(map(select_rows, inputs))


def _has_wide_integers(values: NDArray[Any]) -> bool:
    """Return whether the values include whole numbers that float64 may not hold exactly."""
    if values.dtype.kind in "iu":
        return max(int(values.max()), -int(values.min())) >= EXACT_BELOW
    return values.dtype == DOUBLE_DOUBLE


def _with_every_digit(given: Any, validated: NDArray[Any]) -> NDArray[Any]:
    """Return the validated array, or an exact one if validation rounded 64-bit integers.

    scikit-learn rounds them when they share a list or a frame with floats.
    """
    if type(given) is np.ndarray and given.dtype != object:
        return validated
    if validated.dtype.kind != "f" or max(validated.max(), -validated.min()) < EXACT_BELOW:
        return validated
    values = as_numbers(given).values
    return values if values.dtype == DOUBLE_DOUBLE or values.dtype.kind in "iu" else validated
