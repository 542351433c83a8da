"""The number fields of a fitted line."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._base.errors import Status
from .._core import Field
from .._input.variables import plain
from .distributions import two_sided_p
from .line import LineBase, field
from .shaped import Shaped


class LineFields(LineBase, Shaped):
    __slots__ = ()

    def _solved(self) -> Any:
        return self._solution

    def _holding(self, solved: Any) -> Self:
        return type(self)(solved, self._context)

    r = field(Field.R, "Pearson's correlation; uncentred without an intercept.")
    r_squared = field(Field.R_SQUARED, "The share of `syy` that the line explains.")
    adj_r_squared = field(Field.ADJ_R_SQUARED, "R², adjusted for degrees of freedom.")
    slope_stderr = field(Field.SLOPE_STDERR, "The slope's standard error.")
    intercept_stderr = field(Field.INTERCEPT_STDERR, "The intercept's standard error.")
    residual_std = field(
        Field.RESIDUAL_STD, "The scatter at weight 1: without decay, sqrt(sse / df_residual)."
    )
    t_statistic = field(Field.T_STATISTIC, "slope / slope_stderr.")
    x_mean = field(Field.X_MEAN, "The weighted mean of x; for times, counted in `per`.")
    y_mean = field(Field.Y_MEAN, "The weighted mean of y; for times, counted in `per`.")
    sxx = field(Field.SXX, "Σw(x − x̄)²; without an intercept, Σwx².")
    sxy = field(Field.SXY, "Σw(x − x̄)(y − ȳ); without an intercept, Σwxy.")
    syy = field(Field.SYY, "Σw(y − ȳ)²; without an intercept, Σwy².")
    sse = field(Field.SSE, "The weighted sum of squared residuals.")

    @property
    def n(self) -> Any:
        """The rows used: not those that were missing, masked or of weight 0."""
        return self._solution.n

    @property
    def n_effective(self) -> Any:
        """The rows that errors count: n or, with `halflife`, (Σd)² / Σd² of its factors d."""
        return self._get(Field.EFFECTIVE) if self._decays else self.n

    @property
    def df_residual(self) -> Any:
        """Residual degrees of freedom: `n_effective` less 2, or less 1 without an intercept."""
        used = 1 + self.has_intercept
        return self._lazy("df", lambda: plain(np.fmax(self.n_effective - used, 0)))

    @property
    def p_value(self) -> Any:
        """Two-sided, for the hypothesis that the slope is 0."""
        workers = self._array().workers if self.shape else 1
        return self._lazy(
            "p", lambda: plain(two_sided_p(self.t_statistic, self.df_residual, workers))
        )

    @property
    def status(self) -> Any:
        """`Status.OK`, or why the fit is NaN. For many fits, an int8 array of such values."""
        return self._solution.status if self.shape else Status(int(self._solution.status))

    def _lazy(self, name: str, make: Callable[[], Any]) -> Any:
        return self._array().cached(name, make) if self.shape else make()
