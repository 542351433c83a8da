"""The number fields of a fitted model, or of an array of them."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._base.errors import Status
from .._engine.fixed_effects import FixedEffects
from .._engine.solutions.error_array import ErrorArray, errors_from_state, rounding_of
from .._engine.solutions.model_array import ModelArray
from .._model.layout import frozen
from .._model.remembered import Remembered
from .._model.terms import Terms
from .._model.variables import Context, Floats, scalar_or_array
from .distributions import f_tail, two_sided_p
from .kinds import N, count, number
from .prediction.model_points import within_keys
from .saved.format import FORMAT, opened
from .uncertainty import Uncertain, as_field, wald


class ModelFields(Uncertain[N]):
    """For many fits each field has their `shape`, and then any dimensions of its own."""

    __slots__ = ("_absorbed", "_errors", "_models", "_terms")

    def __init__(
        self,
        models: ModelArray,
        terms: Terms,
        errors: ErrorArray | None = None,
        absorbed: FixedEffects | None = None,
    ) -> None:
        self._models, self._terms, self._errors, self._absorbed = models, terms, errors, absorbed

    def _solved(self) -> ModelArray:
        return self._models

    def _picked(self, pick: Callable[[Any], Any]) -> Self:
        return type(self)(pick(self._models), self._terms, self._errors and pick(self._errors))

    def _like(self, terms: Terms, absorbed: FixedEffects | None) -> Self:
        return type(self)(self._models, terms, self._errors, absorbed)

    @property
    def _context(self) -> Context:  # type: ignore[override]
        return self._terms.context()

    def _with_y_named(self, name: str) -> Self:
        self._terms = self._terms._replace(y=self._terms.y._replace(label=name, named=True))
        return self

    def _remembering(self, remembered: Remembered) -> Self:
        self._terms = self._terms._replace(remembered=remembered)
        return self

    def _coefficient_places(self) -> dict[str, int]:
        own = {name: place for place, name in enumerate(self.names, 1)}
        return ({"intercept": 0} if self.has_intercept else {}) | own

    def _estimate(self, place: int) -> tuple[Any, Any, Any]:
        errors, t = self._all_errors(), self._all_t()
        return self._models.estimates[..., place], errors[..., place], t[..., place]

    @property
    def names(self) -> list[str]:
        """Of the predictors, in the order of `coef`."""
        return self._terms.names

    @property
    def coef(self) -> Floats:
        """The coefficients, without the intercept. A polynomial's run x¹, x², …"""
        return self._models.estimates[..., 1:]

    @property
    def coef_stderr(self) -> Floats:
        """The standard errors of `coef`."""
        errors: Floats = self._all_errors()[..., 1:]
        return errors

    @property
    def t_statistics(self) -> Floats:
        """coef / coef_stderr."""
        t: Floats = self._all_t()[..., 1:]
        return t

    @property
    def p_values(self) -> Floats:
        """Two-sided, for the hypothesis that each coefficient is 0."""
        freedom, models = self.df_inference, self._models
        freedom = freedom[..., None] if np.ndim(freedom) else freedom
        values: Floats = models.cached(
            "p_values", lambda: two_sided_p(self.t_statistics, freedom, models.workers)
        )
        return values

    @number
    def intercept(self) -> Any:
        """y where every predictor is 0; with `absorb`, the weighted mean of `intercepts`."""
        return scalar_or_array(self._models.estimates[..., 0])

    @number
    def intercept_stderr(self) -> Any:
        """The intercept's standard error."""
        return scalar_or_array(self._all_errors()[..., 0])

    @property
    def absorbed_keys(self) -> NDArray[Any] | None:
        """Those that have an intercept, in the order of any `keys`; None without `absorb`."""
        keys = self._absorbed
        return frozen(np.asarray(keys.layout.keys)[keys.is_kept]) if keys else None

    @property
    def intercepts(self) -> Floats | None:
        """For each of `absorbed_keys`. Their weighted mean is `intercept`."""
        if not self._absorbed:
            return None
        keys = np.flatnonzero(self._absorbed.is_kept)
        origins = np.zeros((2, len(self.names), len(keys)))
        models = self._models.through_the_origin()
        heights = within_keys(models, self._absorbed, keys, origins, False).sum(axis=0)
        return frozen(heights / self._terms.y_ticks)

    @number
    def intercept_t_statistic(self) -> Any:
        """NaN for a model through the origin."""
        return scalar_or_array(self._all_t()[..., 0])

    def _all_errors(self) -> Any:
        errors, inflation = self._array_of("errors"), self._inflation()
        return errors if inflation is None else frozen(errors * inflation)

    @np.errstate(all="ignore")
    def _all_t(self) -> Any:
        t, inflation = self._array_of("t"), self._inflation()
        return t if inflation is None else frozen(t / inflation)

    def _loadings(self) -> Any:
        """Classical errors make the covariance of the estimates loadings @ loadingsᵀ."""
        return self._array_of("loadings") * np.asarray(self._assumed_scatter)[..., None, None]

    @property
    @np.errstate(all="ignore")
    def vif(self) -> Floats:
        """By how much its correlation with the others multiplies each coefficient's variance."""
        rows = self._array_of("loadings")[..., 1:, 1:]
        rows = rows / abs(rows).max(axis=-1, keepdims=True)
        is_known = np.isfinite(rows).all(axis=(-1, -2))[..., None]
        inverse = np.linalg.inv(np.where(is_known[..., None], rows, np.eye(len(self.names))))
        factors = np.square(rows).sum(axis=-1) * np.square(inverse).sum(axis=-2)
        return frozen(np.where(is_known, factors, np.nan))

    @property
    def covariance(self) -> Floats:
        """Of `coef`: p × p."""
        return self.full_covariance[..., 1:, 1:]

    @property
    @np.errstate(all="ignore")
    def full_covariance(self) -> Floats:
        """Of the intercept and then `coef`: (p + 1) × (p + 1)."""
        loadings, ratios = self._loadings(), self._ratios
        if ratios is None:
            return frozen(loadings @ loadings.swapaxes(-1, -2))
        covariance = loadings @ ratios @ loadings.swapaxes(-1, -2)
        covariance = (covariance + covariance.swapaxes(-1, -2)) / 2
        # Where the ratios cancel, only the standard errors were summed again with all their digits.
        inflation, errors, own = self._inflation(), self._all_errors(), np.arange(ratios.shape[-1])
        sizes = inflation[..., :, None] * inflation[..., None, :]
        is_negative = np.asarray(self.status == Status.NEGATIVE_VARIANCE)[..., None, None]
        covariance[~((sizes > rounding_of(ratios)[..., None, None]) | is_negative)] = np.nan
        covariance[..., own, own] = np.where(errors >= 0, errors**2, covariance[..., own, own])
        return frozen(covariance)

    @count
    def n(self) -> Any:
        """The rows used: not those that were missing, masked or of weight 0."""
        return as_field(self._array_of("n").astype(np.int64))

    @number
    def n_effective(self) -> Any:
        """The rows that errors count; see `LineFit.n_effective`."""
        if not self._decays:
            return self.n
        return as_field(np.where(self._array_of("status"), np.nan, self._array_of("effective")))

    @number
    def df_residual(self) -> Any:
        """Residual degrees of freedom: `n_effective` less the coefficients."""
        return as_field(np.fmax(self.n_effective - self._coefficient_count, 0))

    @property
    def _fit_status(self) -> Any:
        return as_field(self._array_of("status").astype(np.int8))

    @property
    def _coefficient_count(self) -> int:
        return self._models.coefficients

    @property
    def _total_weight(self) -> Any:
        return self._in_y_units("weight", 0, 1)

    @property
    def has_intercept(self) -> bool:
        """False for a model through the origin."""
        return self._models.form.has_intercept

    @property
    def per(self) -> str | None:
        """The unit that times are counted in; None if no variable is a time."""
        return self._terms.per if any(v.clock for v in self._terms.variables) else None

    @number
    @np.errstate(all="ignore")
    def r_squared(self) -> Any:
        """The share of `syy` that the model explains; uncentred without an intercept.

        With `absorb`, both are within the keys.
        """
        explained = self._array_of("explained")
        return as_field(explained / (explained + self._array_of("sse")))

    @number
    @np.errstate(all="ignore")
    def adj_r_squared(self) -> Any:
        """R², adjusted for degrees of freedom."""
        variance = np.square(self._array_of("scatter"))
        freedom = self.n_effective - self.has_intercept - self._models.absorbed
        return as_field(1 - variance * freedom / self._array_of("syy"))

    @number
    @np.errstate(all="ignore")
    def f_statistic(self) -> Any:
        """For the hypothesis that all of `coef` are 0: with robust errors, Wald's.

        That is NaN unless there are more clusters than coefficients to test.
        """
        scatter, ratios = self._array_of("assumed_scatter"), self._ratios
        if ratios is None:
            explained = self._array_of("explained") / self._models.form.predictors
            return as_field(explained / np.square(scatter))
        loadings = self._array_of("slope_loadings") * scatter[..., None, None]
        return as_field(
            self._models.cached("f", lambda: wald(self._array_of("slopes"), loadings, ratios))
        )

    @number
    def p_value(self) -> Any:
        """Of `f_statistic`."""
        return as_field(f_tail(self.f_statistic, self._models.form.predictors, self.df_inference))

    @number
    def residual_std(self) -> Any:
        """The scatter at weight 1: without decay, sqrt(sse / df_residual)."""
        return self._in_y_units("scatter", 1, 0.5)

    @number
    def sse(self) -> Any:
        """The weighted sum of squared residuals."""
        return self._in_y_units("sse", 2, 1)

    @number
    def syy(self) -> Any:
        """Σw(y − ȳ)²; without an intercept, Σwy²."""
        return self._in_y_units("syy", 2, 1)

    @number
    def y_mean(self) -> Any:
        """The weighted mean of y; for times, counted in `per`."""
        return self._in_y_units("y_mean", 1, 0)

    def _array_of(self, name: str) -> Floats:
        values: Floats = self._models.get(name)
        return values

    @np.errstate(all="ignore")
    def _in_y_units(self, name: str, power: int, weight_power: float) -> Any:
        exponent: Any = power * self._array_of("y_exponent")
        exponent = np.intc(exponent + weight_power * self._array_of("weight_exponent"))
        values = self._array_of(name) / self._terms.y_ticks**power
        if weight_power == 1 and self._decays:
            values = values * self._array_of("unit")
        return as_field(np.ldexp(values, exponent))

    def __getstate__(self) -> dict[str, Any]:
        state = {"format": FORMAT, "models": self._models.state(), **self._terms.state()}
        parts = {"errors": self._errors, "absorbed": self._absorbed}
        return state | {name: part.state() for name, part in parts.items() if part}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = opened(state, "ModelFit")
        self._terms = Terms.from_state(state)
        self._models = ModelArray.from_state(state["models"], self._terms)
        self._errors = errors_from_state(state.get("errors"), self._models)
        self._absorbed = FixedEffects.from_state(state["absorbed"]) if "absorbed" in state else None
