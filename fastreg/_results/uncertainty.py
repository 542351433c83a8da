"""What lines and models share that depends on the choice of errors, or on their likelihood."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.errors import FitError, Status
from .._data.tables import listed
from .._engine.solutions.error_array import ErrorArray, rounding_of
from .._model.layout import frozen
from .._model.variables import Floats, scalar_or_array
from .._present.report import errors_note
from .distributions import chi_squared_tail, f_tail, t_multiplier, two_sided_p
from .inference import Coefficient, WaldTest, around
from .kinds import N, number, optional_count, optional_number, outcome
from .shaped import Shaped

_BESIDE_N = {
    "HAC": ["lags"],
    "cluster": ["n_clusters"],
    "sigma": ["chi_squared", "chi_squared_p_value"],
}


def as_field(values: Any) -> Any:
    return frozen(values) if np.ndim(values) else scalar_or_array(values)


class Uncertain(Shaped[N]):
    __slots__ = ()

    # A subclass has these.
    _errors: ErrorArray | None
    _coefficient_count: Any
    _fit_status: Any  # without regard to the errors
    _total_weight: Any
    df_residual: Any
    intercept_t_statistic: Any
    n_effective: Any
    residual_std: Any
    sse: Any

    @outcome
    def status(self) -> Any:
        """`Status.OK`, or why fields are NaN. For many fits, an int8 array of such values."""
        status = self._fit_status
        if self._errors is not None:
            status = as_field(np.where(status, status, self._errors.get("status")))
        return status if self.shape else Status(int(status))

    @property
    def cov(self) -> str:
        """The kind of standard errors: as `cov=` names them, or "cluster" or "sigma"."""
        return "classical" if self._errors is None else self._errors.kind

    @optional_count
    def lags(self) -> Any:
        """Of "HAC" errors; else None."""
        return self._count_of("HAC")

    @optional_count
    def n_clusters(self) -> Any:
        """That have a row that was used; of two keys, the fewer. None without `cluster`."""
        return self._count_of("cluster")

    def _count_of(self, kind: str) -> Any:
        errors = self._errors
        return as_field(errors.get("counts")) if errors and errors.kind == kind else None

    @number
    def df_inference(self) -> Any:
        """The degrees of freedom of t: `df_residual`, one less than the clusters, or infinite."""
        if self.cov == "cluster":
            return as_field(np.maximum(self.n_clusters - 1, 0))
        return np.inf if self.cov == "sigma" else self.df_residual

    @optional_number
    def chi_squared(self) -> Any:
        """Σ(residual / sigma)²; None without `sigma`."""
        return self.sse if self.cov == "sigma" else None

    @optional_number
    def chi_squared_p_value(self) -> Any:
        """The chance of so large a χ² if the model and `sigma` are right."""
        if self.cov != "sigma":
            return None
        return as_field(chi_squared_tail(self.sse, self.df_residual))

    @number
    def intercept_p_value(self) -> Any:
        """Two-sided, for the hypothesis that the intercept is 0."""
        return as_field(two_sided_p(self.intercept_t_statistic, self.df_inference))

    @number
    @np.errstate(all="ignore")
    def log_likelihood(self) -> Any:
        """Under normal noise. `weights` count as if they had been scaled to a mean of 1."""
        n = self.n_effective
        if self._errors and self.cov == "sigma":
            log_sigma = self._errors.get("mean_log_sigma")
            return as_field(-n * (np.log(2 * np.pi) / 2 + log_sigma) - self.sse / 2)
        weight = np.log(self._total_weight)
        return as_field(-n / 2 * (np.log(2 * np.pi) + np.log(self.sse) - weight + 1))

    @number
    def aic(self) -> Any:
        """Akaike's criterion. It counts the coefficients, and not the variance."""
        return as_field(2 * self._coefficient_count - 2 * self.log_likelihood)

    @number
    @np.errstate(all="ignore")
    def bic(self) -> Any:
        """Schwarz's criterion."""
        penalty = np.log(self.n_effective) * self._coefficient_count
        return as_field(penalty - 2 * self.log_likelihood)

    def _coefficient_places(self) -> dict[str, int]:
        """By name, as `_estimate` takes them."""
        raise NotImplementedError

    def _estimate(self, place: int) -> tuple[Any, Any, Any]:
        """Of the intercept, at 0, or another coefficient: with its standard error and its t."""
        raise NotImplementedError

    def coefficient(self, name: str, level: float = 0.95) -> Coefficient[N]:
        """The estimate, error, t, p and interval of a predictor's coefficient, or of "intercept".

        `fit[name]` is short for this.
        """
        if name not in (places := self._coefficient_places()):
            raise KeyError(f"there is no coefficient {name!r}; there are {listed(places, name)}")
        return self._coefficient_at(places[name], level)

    @np.errstate(all="ignore")
    def _coefficient_at(self, place: int, level: float) -> Coefficient[Any]:
        (estimate, error, t), freedom = self._estimate(place), self.df_inference
        ends = around(estimate, t_multiplier(level, freedom) * error)
        return Coefficient(*map(as_field, (estimate, error, t, two_sided_p(t, freedom), *ends)))

    def _by_name(self, name: str) -> Any:
        return self.coefficient(name)

    def _beside_n(self) -> list[str]:
        return super()._beside_n() + _BESIDE_N.get(self.cov, [])

    def _cov_entry(self) -> dict[str, str]:
        return {} if self._errors is None else {"cov": self.cov}

    @property
    def _assumed_scatter(self) -> Any:
        """At weight 1: that standard errors and new points rest on."""
        return 1.0 if self.cov == "sigma" else self.residual_std

    @property
    def _ratios(self) -> Any:
        """See `ErrorArray`. None unless the errors are robust."""
        errors = self._errors
        return errors.get("ratios") if errors and errors.is_robust else None

    def _inflation(self) -> Any:
        """Of the intercept's error, then of the others."""
        errors = self._errors
        return errors.get("inflation") if errors and errors.is_robust else None

    def _errors_shown(self, name: str) -> Any:
        """Return a field of errors for just the few fits that the repr of many shows."""
        ends = [np.r_[:2, -2:0] if size > 6 else np.arange(size) for size in self.shape]
        return getattr(self._picked(lambda fits: fits.viewed(lambda a: a[np.ix_(*ends)])), name)

    def _errors_note(self) -> str:
        counts = self.lags if self.cov == "HAC" else self.n_clusters
        label, status = self._errors.label if self._errors else "", self.status
        return errors_note(self.cov, label, counts, Status.OK if self.shape else status)

    @np.errstate(all="ignore")
    def _tested(self, differences: Sequence[Any], error: Any, loadings: Any) -> WaldTest[Any]:
        """`error` is the first's, and `loadings` a function that gives the classical ones."""
        count, freedom = len(differences), self.df_inference
        if count == 1:
            t = as_field(np.divide(differences[0], error))
            return WaldTest(as_field(t * t), as_field(two_sided_p(t, freedom)), 1, freedom, t)
        f = wald(np.stack(np.broadcast_arrays(*differences), -1), loadings(), self._ratios)
        if not self.shape and self._ratios is not None and np.isnan(f) and error > 0:
            raise FitError(
                f"the covariance of these {count} coefficients is singular or negative, as when "
                "there are no more clusters than that; test fewer"
            )
        return WaldTest(as_field(f), as_field(f_tail(f, count, freedom)), count, freedom, None)


@np.errstate(all="ignore")
def wald(differences: Floats, loadings: Floats, ratios: Floats | None) -> Any:
    """F, where the covariance is loadings @ ratios @ loadingsᵀ; NaN if that has no inverse.

    It is never formed, since that would square its condition number.
    """
    count, size = loadings.shape[-2:]
    sizes = abs(loadings).max(axis=-1)
    is_known = (np.isfinite(sizes) & (sizes > 0)).all(axis=-1)
    rows = np.where(is_known[..., None, None], loadings / sizes[..., None], np.eye(count, size))
    basis, triangle = np.linalg.qr(rows.swapaxes(-1, -2))
    shares = np.linalg.solve(triangle.swapaxes(-1, -2), (differences / sizes)[..., None])
    variances = np.ones(count)
    if ratios is not None:
        is_known = is_known & np.isfinite(ratios).all(axis=(-1, -2))
        ratios = np.nan_to_num(ratios)
        variances, turn = np.linalg.eigh(basis.swapaxes(-1, -2) @ ratios @ basis)
        shares = turn.swapaxes(-1, -2) @ shares
        is_known &= variances[..., 0] > rounding_of(ratios)
    f = (np.square(shares[..., 0]) / variances).mean(axis=-1)
    is_exact = (sizes == 0).all(axis=-1) & (differences != 0).any(axis=-1)
    return np.where(is_known, f, np.where(is_exact, np.inf, np.nan))
