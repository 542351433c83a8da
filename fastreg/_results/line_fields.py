"""The number fields of a fitted line."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Field
from .._model.variables import scalar_or_array
from .distributions import two_sided_p
from .kinds import N, count, number
from .line import LineBase, field
from .uncertainty import Uncertain, as_field

# An enum's member takes as long to look up as the field does to read.
_SLOPE_STDERR, _INTERCEPT_STDERR = int(Field.SLOPE_STDERR), int(Field.INTERCEPT_STDERR)
_T = int(Field.T_STATISTIC)


class LineFields(LineBase[N], Uncertain[N]):
    __slots__ = ()

    def _solved(self) -> Any:
        return self._solution

    r = field(Field.R, "Pearson's correlation; uncentred without an intercept.")
    r_squared = field(Field.R_SQUARED, "The share of `syy` that the line explains.")
    adj_r_squared = field(Field.ADJ_R_SQUARED, "R², adjusted for degrees of freedom.")
    residual_std = field(
        Field.RESIDUAL_STD, "The scatter at weight 1: without decay, sqrt(sse / df_residual)."
    )
    x_mean = field(Field.X_MEAN, "The weighted mean of x; for times, counted in `per`.")
    y_mean = field(Field.Y_MEAN, "The weighted mean of y; for times, counted in `per`.")
    sxx = field(Field.SXX, "Σw(x − x̄)²; without an intercept, Σwx².")
    sxy = field(Field.SXY, "Σw(x − x̄)(y − ȳ); without an intercept, Σwxy.")
    syy = field(Field.SYY, "Σw(y − ȳ)²; without an intercept, Σwy².")
    sse = field(Field.SSE, "The weighted sum of squared residuals.")
    _total_weight = field(Field.WEIGHT, "Σw.")

    @number
    def slope_stderr(self) -> Any:
        """The slope's standard error."""
        if self._errors is None:
            return self._solution.get(_SLOPE_STDERR, self._context.ticks)
        return self._lazy("slope error", lambda: self._inflated(self._classical()[1], 1))

    @number
    def intercept_stderr(self) -> Any:
        """The intercept's standard error."""
        if self._errors is None:
            return self._solution.get(_INTERCEPT_STDERR, self._context.ticks)
        return self._lazy(
            "intercept error", lambda: self._inflated(np.hypot(*self._intercept_loadings()), 0)
        )

    @number
    def t_statistic(self) -> Any:
        """slope / slope_stderr."""
        if self._errors is None:
            return self._solution.get(_T, self._context.ticks)
        with np.errstate(all="ignore"):
            error = self._inflated(self._scaled_slope_error(), 1)
            return self._lazy(
                "t", lambda: scalar_or_array(np.divide(self._get(Field.SCALED_SLOPE), error))
            )

    @number
    @np.errstate(all="ignore")
    def intercept_t_statistic(self) -> Any:
        """intercept / intercept_stderr; NaN for a line through the origin."""
        return as_field(np.divide(self.intercept, self.intercept_stderr))

    @number
    def vif(self) -> Any:
        """1, since a line's x shares its variance with no other predictor."""
        return as_field(np.where(self._fit_status, np.nan, 1.0))

    @np.errstate(all="ignore")
    def _classical(self) -> tuple[Any, Any]:
        """The errors of the height at the pivot and of the slope, but for any robust inflation."""
        if self.cov != "sigma":
            return self._get(Field.PIVOT_STDERR), self._get(Field.SLOPE_STDERR)
        return self.has_intercept / np.sqrt(self._total_weight), np.divide(
            1, self._get(Field.X_NORM)
        )

    def _intercept_loadings(self) -> tuple[Any, Any]:
        at_pivot, of_slope = self._classical()
        return at_pivot, -of_slope * self.x_mean * self.has_intercept

    def _scaled_slope_error(self) -> Any:
        """As `_classical` has it, in the units of the scaled slope."""
        if self.cov != "sigma":
            return self._get(Field.SCALED_STDERR)
        exponent = np.intc(self._get(Field.X_EXPONENT) - self._get(Field.Y_EXPONENT))
        ticks = self._context.y_ticks / self._context.x_ticks
        return np.ldexp(self._classical()[1], exponent) * ticks

    def _inflated(self, error: Any, coefficient: int) -> Any:
        inflation = self._inflation()
        return scalar_or_array(error if inflation is None else error * inflation[..., coefficient])

    @count
    def n(self) -> Any:
        """The rows used: not those that were missing, masked or of weight 0."""
        return self._solution.n

    @number
    def n_effective(self) -> Any:
        """The rows that errors count: n or, with `halflife`, (Σd)² / Σd² of its factors d."""
        return self._get(Field.N_EFFECTIVE) if self._decays else self.n

    @number
    def df_residual(self) -> Any:
        """Residual degrees of freedom: `n_effective` less 2, or less 1 without an intercept."""
        used = self._coefficient_count
        return self._lazy("df", lambda: scalar_or_array(np.fmax(self.n_effective - used, 0)))

    @number
    def p_value(self) -> Any:
        """Two-sided, for the hypothesis that the slope is 0."""

        def tails() -> Any:
            freedom = self._get(Field.DF_RESIDUAL) if self._errors is None else self.df_inference
            return scalar_or_array(two_sided_p(self.t_statistic, freedom, self._solution.workers))

        return self._lazy("p", tails)

    @property
    def _fit_status(self) -> Any:
        return self._solution.status

    @property
    def _coefficient_count(self) -> int:
        return 1 + self.has_intercept

    def _coefficient_places(self) -> dict[str, int]:
        return ({"intercept": 0} if self.has_intercept else {}) | {
            "slope": 1,
            self._context.x.label: 1,
        }

    def _estimate(self, place: int) -> tuple[Any, Any, Any]:
        if place:
            return self.slope, self.slope_stderr, self.t_statistic
        return self.intercept, self.intercept_stderr, self.intercept_t_statistic

    def _lazy(self, name: str, make: Callable[[], Any]) -> Any:
        return self._array().cached(name, make) if self.shape else make()
