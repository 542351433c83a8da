"""`LineFit`: the result of fitting a line."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

import numpy as np

from .._base.errors import Status
from .._base.options import as_digits
from .._core import Field, Solution
from .._engine.checks import check_status
from .._engine.elementwise import apply_formula
from .._engine.solutions.fit_array import PerFit, as_field
from .._engine.solutions.line_array import LineArray
from .._model.variables import Floats, scalar_or_array
from .._present.report import (
    CoefficientRow,
    LineNumbers,
    Report,
    format_array_ends,
    format_estimate,
    format_number,
    line_equation,
)
from .base import RowArguments, field
from .distributions import for_each_df, t_multiplier, two_sided_p, z_multiplier
from .hints import N, number
from .inference import (
    coefficient_at,
    interval_around,
    line_errors,
    null_value,
    scaled_slope_error,
)
from .line import SLOPE, line_state, restore_line
from .linear_fit import LinearFit
from .prediction.lines import LinePoints
from .tuples import Coefficient, Interval, LineIntervals, WaldTest

# Looking up an enum's member takes as long as reading the field.
_SLOPE_STDERR, _T_STATISTIC = int(Field.SLOPE_STDERR), int(Field.T_STATISTIC)


class LineFit(LinearFit[N]):
    """A least-squares line, or an array of them. It is immutable and picklable."""

    __module__ = "fastreg"
    __slots__ = ()

    if TYPE_CHECKING:  # `get_type_hints` would look for these types in `fastreg`.
        _solution: Solution | LineArray
    _points_type = LinePoints
    _FIELDS = (
        *("n", "slope", "intercept", "r", "r_squared", "adj_r_squared", "slope_stderr"),
        *("intercept_stderr", "residual_std", "t_statistic", "p_value", "x_mean", "y_mean"),
        *("sxx", "sxy", "syy", "sse"),
    )

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, index: str) -> Coefficient[N]: ...
        @overload
        def __getitem__(self, index: slice) -> LineFit[Floats]: ...
        @overload
        def __getitem__(self, index: object) -> LineFit[Any]: ...
        def __getitem__(self, index: Any) -> Any: ...

    slope = SLOPE
    r = field(Field.R, "Pearson's correlation; uncentred without an intercept.")
    x_mean = field(Field.X_MEAN, "The weighted mean of x; for times, counted in `per`.")
    sxx = field(Field.SXX, "The sum of squares of x, Σw(x − x̄)². Without an intercept it is Σwx².")
    sxy = field(
        Field.SXY, "The sum of products, Σw(x − x̄)(y − ȳ). Without an intercept it is Σwxy."
    )

    @number
    def slope_stderr(self) -> PerFit:
        """The slope's standard error."""
        if self._errors is None:
            return self._solution.get(_SLOPE_STDERR, self._terms.ticks)
        return self._cached("slope error", lambda: self._inflate(line_errors(self)[1], 1))

    @number
    def t_statistic(self) -> PerFit:
        """The t statistic of the slope, which is slope / slope_stderr."""
        if self._errors is None:
            return self._solution.get(_T_STATISTIC, self._terms.ticks)

        @np.errstate(all="ignore")
        def compute() -> PerFit:
            error = self._inflate(scaled_slope_error(self), 1)
            return scalar_or_array(np.divide(self._get(Field.SCALED_SLOPE), error))

        return self._cached("t", compute)

    @number
    def p_value(self) -> PerFit:
        """The two-sided p-value for the hypothesis that the slope is 0."""

        def compute() -> PerFit:
            df = self._get(Field.DF_RESIDUAL) if self._errors is None else self.df_inference
            return scalar_or_array(two_sided_p(self.t_statistic, df, self._solution.workers))

        return self._cached("p", compute)

    @number
    def vif(self) -> PerFit:
        """The variance inflation factor, which is 1 since a line has no other predictor."""
        return as_field(np.where(self._solution.status, np.nan, 1.0))

    @np.errstate(all="ignore")
    def conf_int(self, level: float = 0.95) -> LineIntervals[N]:
        """Return intervals for the slope and intercept (Student's t) and for r (Fisher's z).

        Fisher's interval needs independent noise of one variance, so with robust errors it is NaN.
        """
        r = self.r if self._meat is None else self.r * np.nan
        t = t_multiplier(level, self.df_inference)
        z = z_multiplier(level)
        growth = for_each_df(lambda df: np.expm1(2 * z / np.sqrt(df - 1)), self.df_residual)
        of_r = r, self._get(Field.UNEXPLAINED), growth
        return LineIntervals(
            interval_around(self, self.slope, self.slope_stderr, t),
            interval_around(self, self.intercept, self.intercept_stderr, t),
            Interval(*apply_formula("correlation_interval", of_r, self._solution.workers)),
        )

    def test(
        self, hypotheses: Any = None, q: Any = None, *, slope: Any = None, intercept: Any = None
    ) -> WaldTest[N]:
        """Test whether the slope, the intercept or both have these values, by the chosen errors.

        In place of those, it takes any linear hypotheses, as `ModelFit.test` does.
        """
        from .hypotheses import linear_test

        given = ("intercept", intercept), ("slope", slope)
        nulls = {name: null_value(own, name, self._shape) for name, own in given if own is not None}
        if hypotheses is not None and nulls:
            raise TypeError("test takes either hypotheses, or slope= and intercept=")
        if hypotheses is None and (not nulls or (intercept is not None and not self.has_intercept)):
            raise ValueError("test needs a slope, or an intercept if the line has one, or both")
        # The keywords mean the line's own coefficients, whatever x is named.
        line = (
            self._with_terms(self._terms._replace(xs=[self._terms.x._replace(label="slope")]))
            if nulls
            else self
        )
        return linear_test(line, nulls or hypotheses, q)

    def x_on_y(self) -> LineFit[N]:
        """Return the least-squares line x = c + d·y. It is not this line's inverse: b·d = R².

        Its errors are classical. Robust ones would need the rows again, so after a fit that had
        them they are NaN, with the status `SWAPPED_VARIABLES`; fit x on y to get them.
        """
        errors = None
        if self._errors and self._errors.is_robust:
            errors = self._errors.without_errors(Status.SWAPPED_VARIABLES)
        terms = self._terms.with_x_and_y_swapped()
        other: LineFit = LineFit(self._solution.swapped(), terms, errors)
        if not self._shape and not self._solution.status:
            check_status(other.status, other.n, other.has_intercept, "y")
        return other

    def workings(
        self,
        x: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        sigma: Any = None,
        data: Any = None,
        digits: int | None = None,
    ) -> Report:
        """Return the textbook calculation with this fit's numbers, as far as the standard errors.

        Given the rows that were fitted, it starts with their table of x, y, x², xy and y². By
        default, each figure has enough digits for a reader to repeat the next step. `digits` rounds
        them to so many significant digits instead, but never cuts a whole number short. Each figure
        is still worked out from unrounded ones.
        """
        from .._present.workings import workings

        self._require_one("workings")
        digits = None if digits is None else as_digits(digits)
        has_rows = any(value is not None for value in (x, y, data))
        if not has_rows and (weights is not None or sigma is not None):
            raise ValueError(
                "weights and sigma are those of the rows, so pass x and y, or data, too"
            )
        # After a long pause, decay leaves weight in only the last row, or in none.
        has_decayed_away = self.n_effective == 1 or not self._get(Field.WEIGHT)
        if self._solution.status or has_decayed_away:
            return self.summary()
        rows = self._used_rows(RowArguments(x, y, weights, sigma, None, data)) if has_rows else None
        names = [name for name in self._FIELDS if name != "p_value"]
        numbers = self._numbers(*names, "df_residual", "cov")
        return workings(numbers, rows, self._errors_note(), digits)

    def _used_rows(self, given: RowArguments) -> list[Floats]:
        """Return x, y and the weights of the rows that were used, or raise if they are others."""
        from .diagnostics import fitted_rows

        rows, terms = fitted_rows(self, given), self._terms
        columns = rows.request.new.columns
        x = terms.x.in_ticks(columns["x"]) / terms.x_ticks
        y = terms.y.in_ticks(columns["y"]) / terms.y_ticks
        is_used = np.isfinite(rows.residuals)
        sse = np.square(rows.residuals[is_used]).sum()
        rounding = 1e-20 * self._get(Field.WEIGHT) * self.y_mean**2
        if is_used.sum() != self.n or abs(sse - self.sse) > 1e-6 * self.syy + rounding:
            raise ValueError(f"these are not the {self.n:,} rows that were fitted")
        return [np.broadcast_to(values, is_used.shape)[is_used] for values in (x, y, rows.weights)]

    def _inflate(self, classical_error: PerFit, index: int) -> PerFit:
        """Return the chosen standard error of the intercept (index 0) or of the slope (1)."""
        inflation = self._inflation
        if inflation is None:
            return scalar_or_array(classical_error)
        if inflation.ndim == 1:
            return float(classical_error) * inflation.item(index)
        return classical_error * inflation[..., index]

    def _intercept_loadings(self) -> tuple[PerFit, PerFit]:
        """Return the two independent parts of the intercept's classical error."""
        at_pivot, of_slope = line_errors(self)
        return at_pivot, -of_slope * self.x_mean * self.has_intercept

    def _loadings(self) -> Floats:
        of_slope = line_errors(self)[1]
        rows = np.array([self._intercept_loadings(), (0 * of_slope, of_slope)])
        return np.moveaxis(rows, (0, 1), (-2, -1))

    def _all_errors(self) -> Floats:
        return np.stack([self.intercept_stderr, self.slope_stderr], -1)

    def _intercept_error(self) -> PerFit:
        return self._cached(
            "intercept error", lambda: self._inflate(np.hypot(*self._intercept_loadings()), 0)
        )

    @np.errstate(all="ignore")
    def _estimate(self, index: int) -> tuple[PerFit, PerFit, PerFit]:
        if index:
            return self.slope, self.slope_stderr, self.t_statistic
        intercept, error = self.intercept, self.intercept_stderr
        return intercept, error, as_field(np.divide(intercept, error))

    @np.errstate(all="ignore")
    def _f_test(self) -> tuple[PerFit, PerFit]:
        return scalar_or_array(np.square(self.t_statistic)), self.p_value

    def _coefficient_rows(self, level: float) -> list[CoefficientRow]:
        names = {0: "intercept"} if self.has_intercept else {}
        names[1] = self._terms.x.label
        return [(name, *coefficient_at(self, index, level)) for index, name in names.items()]

    def _numbers(self, *names: str) -> LineNumbers:
        """Return the named fields, with the rest of what an equation or the workings need."""
        return LineNumbers(
            **self._fields(*names),
            has_intercept=self.has_intercept,
            weight=self._get(Field.WEIGHT),
            terms=self._terms,
            decays=self._decays,
        )

    def _equation(self) -> str:
        names = "slope", "slope_stderr", "intercept", "intercept_stderr", "y_mean", "syy"
        return line_equation(self._numbers(*names))

    def _association_text(self) -> str:
        return f"   r = {format_number(self.r)}"

    def _estimates_text(self) -> dict[str, str]:
        return {
            "slope": format_estimate(self.slope, self.slope_stderr),
            "intercept": format_estimate(self.intercept, self.intercept_stderr),
        }

    def _overview_row(self) -> list[tuple[str, object]]:
        cells = self._fields("n") | self._estimates_text()
        return [*cells.items(), *self._fields("slope_stderr", "r_squared", "p_value").items()]

    def __repr__(self) -> str:
        per = f" per {self.per}" if self._terms.x.clock else ""
        if self._shape:
            slopes = format_array_ends(self.slope, self._shown_in_repr().slope_stderr)
            return f"LineFit(shape={self._shape}, slope={slopes}{per})"
        if self._solution.status:
            return f"LineFit(status={self.status.name}, n={self.n})"
        slope, intercept = self._estimates_text().values()
        return (
            f"LineFit(slope={slope}{per}, intercept={intercept}, "
            f"r_squared={self.r_squared:.6g}, n={self.n})"
        )

    __getstate__ = line_state
    __setstate__ = restore_line
