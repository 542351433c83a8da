"""The number fields of a fitted model, or of an array of them."""

from typing import Any, Self

import numpy as np

from .._base.errors import Status
from .._engine.model_array import ModelArray
from .._input.layout import frozen
from .._input.terms import Terms
from .._input.variables import Floats, plain
from .distributions import f_tail, two_sided_p
from .saving import FORMAT, opened
from .shaped import Shaped


class ModelFields(Shaped):
    """For many fits each field has their `shape`, and then any dimensions of its own."""

    __slots__ = ("_models", "_terms")

    def __init__(self, models: ModelArray, terms: Terms) -> None:
        self._models, self._terms = models, terms

    def _solved(self) -> ModelArray:
        return self._models

    def _holding(self, solved: ModelArray) -> Self:
        return type(self)(solved, self._terms)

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
        return self._array_of("errors")[..., 1:]

    @property
    def t_statistics(self) -> Floats:
        """coef / coef_stderr."""
        return self._array_of("t")[..., 1:]

    @property
    def p_values(self) -> Floats:
        """Two-sided, for the hypothesis that each coefficient is 0."""
        freedom, models = np.asarray(self.df_residual)[..., None], self._models
        values: Floats = models.cached(
            "p_values", lambda: two_sided_p(self.t_statistics, freedom, models.workers)
        )
        return values

    @property
    def intercept(self) -> Any:
        return plain(self._models.estimates[..., 0])

    @property
    def intercept_stderr(self) -> Any:
        return plain(self._array_of("errors")[..., 0])

    @property
    def covariance(self) -> Floats:
        """Of `coef`: p × p."""
        return self.full_covariance[..., 1:, 1:]

    @property
    @np.errstate(all="ignore")
    def full_covariance(self) -> Floats:
        """Of the intercept and then `coef`: (p + 1) × (p + 1)."""
        loadings = self._array_of("loadings") * np.asarray(self.residual_std)[..., None, None]
        return frozen(loadings @ loadings.swapaxes(-1, -2))

    @property
    def n(self) -> Any:
        """The rows used: not those that were missing, masked or of weight 0."""
        return _field(self._array_of("n").astype(np.int64))

    @property
    def n_effective(self) -> Any:
        """The rows that errors count; see `LineFit.n_effective`."""
        if not self._decays:
            return self.n
        return _field(np.where(self._array_of("status"), np.nan, self._array_of("effective")))

    @property
    def df_residual(self) -> Any:
        used = self._models.form.predictors + self.has_intercept
        return _field(np.fmax(self.n_effective - used, 0))

    @property
    def status(self) -> Any:
        """`Status.OK`, or why the fit is NaN. For many fits, an int8 array of such values."""
        statuses = _field(self._array_of("status").astype(np.int8))
        return statuses if self.shape else Status(statuses)

    @property
    def has_intercept(self) -> bool:
        return self._models.form.has_intercept

    @property
    def per(self) -> str | None:
        """The unit that times are counted in; None if no variable is a time."""
        return self._terms.per if any(v.clock for v in self._terms.variables) else None

    @property
    @np.errstate(all="ignore")
    def r_squared(self) -> Any:
        """The share of `syy` that the model explains; uncentred without an intercept."""
        explained = self._array_of("explained")
        return _field(explained / (explained + self._array_of("sse")))

    @property
    @np.errstate(all="ignore")
    def adj_r_squared(self) -> Any:
        variance = np.square(self._array_of("scatter"))
        return _field(
            1 - variance * (self.n_effective - self.has_intercept) / self._array_of("syy")
        )

    @property
    @np.errstate(all="ignore")
    def f_statistic(self) -> Any:
        """For the hypothesis that all of `coef` are 0."""
        explained = self._array_of("explained") / self._models.form.predictors
        return _field(explained / np.square(self._array_of("scatter")))

    @property
    def p_value(self) -> Any:
        """Of `f_statistic`."""
        return _field(f_tail(self.f_statistic, self._models.form.predictors, self.df_residual))

    @property
    def residual_std(self) -> Any:
        return self._in_y_units("scatter", 1, 0.5)

    @property
    def sse(self) -> Any:
        return self._in_y_units("sse", 2, 1)

    @property
    def syy(self) -> Any:
        return self._in_y_units("syy", 2, 1)

    @property
    def y_mean(self) -> Any:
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
        return _field(np.ldexp(values, exponent))

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT, "models": self._models.state(), **self._terms.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = opened(state, "ModelFit")
        self._terms = Terms.from_state(state)
        self._models = ModelArray.from_state(state["models"], self._terms)


def _field(values: Any) -> Any:
    return frozen(values) if np.ndim(values) else plain(values)
