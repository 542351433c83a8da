"""The number fields of a fitted line."""

from typing import Any

from ._core import Field, Solution
from ._distributions import two_sided_p
from ._errors import Status
from ._variables import Context


def _field(field: Field, doc: str) -> Any:
    code = int(field)

    def read(self: "LineFields") -> Any:
        return self._solution.get(code, self._context.ticks)

    return property(read, doc=doc)


class LineFields:
    __slots__ = ("_context", "_solution")

    def __init__(self, solution: Solution, context: Context) -> None:
        self._solution = solution
        self._context = context

    slope = _field(Field.SLOPE, "Change in y per unit of x; for times, per `per`.")
    intercept = _field(Field.INTERCEPT, "y at x = 0; for dates, at the Unix epoch.")
    r = _field(Field.R, "Pearson's correlation; uncentred without an intercept.")
    r_squared = _field(Field.R_SQUARED, "The share of `syy` that the line explains.")
    adj_r_squared = _field(Field.ADJ_R_SQUARED, "R², adjusted for degrees of freedom.")
    slope_stderr = _field(Field.SLOPE_STDERR, "The slope's standard error.")
    intercept_stderr = _field(Field.INTERCEPT_STDERR, "The intercept's standard error.")
    residual_std = _field(Field.RESIDUAL_STD, "sqrt(sse / df_residual): the scatter at weight 1.")
    t_statistic = _field(Field.T_STATISTIC, "slope / slope_stderr.")
    x_mean = _field(Field.X_MEAN, "The weighted mean of x; for times, counted in `per`.")
    y_mean = _field(Field.Y_MEAN, "The weighted mean of y; for times, counted in `per`.")
    sxx = _field(Field.SXX, "Σw(x − x̄)²; without an intercept, Σwx².")
    sxy = _field(Field.SXY, "Σw(x − x̄)(y − ȳ); without an intercept, Σwxy.")
    syy = _field(Field.SYY, "Σw(y − ȳ)²; without an intercept, Σwy².")
    sse = _field(Field.SSE, "The weighted sum of squared residuals.")

    @property
    def n(self) -> Any:
        """The rows used: not those that were missing, masked or of weight 0."""
        return self._solution.n

    @property
    def df_residual(self) -> Any:
        """Residual degrees of freedom: n − 2, or n − 1 without an intercept."""
        freedom = self.n - 1 - self.has_intercept
        return freedom * (freedom > 0)

    @property
    def p_value(self) -> Any:
        """Two-sided, for the hypothesis that the slope is 0."""
        return float(two_sided_p(self.t_statistic, self.df_residual))

    @property
    def status(self) -> Any:
        """`Status.OK`, or why the fit is NaN."""
        return Status(self._solution.status)

    @property
    def has_intercept(self) -> bool:
        """False for a line through the origin."""
        return self._solution.has_intercept

    @property
    def per(self) -> str | None:
        """The unit that times are counted in; None if neither x nor y is a time."""
        return self._context.per

    def _get(self, field: Field) -> Any:
        return self._solution.get(field, self._context.ticks)
