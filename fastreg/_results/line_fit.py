"""The result of fitting a line."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

import numpy as np

from .._base.errors import Status
from .._core import Field
from .._data.column import Column
from .._engine.checks import check_status
from .._model.variables import UNKNOWN_SPAN, Floats, Span, scalar_or_array
from .._present import line_text
from .._present.report import Numbers, Report, a_few, estimate, method_notes, overview
from .diagnostics import Rows
from .distributions import t_multiplier, z_multiplier
from .inference import Anova, Coefficient, Interval, LineIntervals, WaldTest, around, hypothesised
from .kinds import N
from .plotting import Plotted
from .prediction.line_bands import LineBands
from .prediction.placement import Placed
from .prediction.weighting import Weighting

if TYPE_CHECKING:
    from .._present.plot_labels import Equation

NUMBER_FIELDS = (
    *("n", "slope", "intercept", "r", "r_squared", "adj_r_squared", "slope_stderr"),
    *("intercept_stderr", "residual_std", "t_statistic", "p_value", "x_mean", "y_mean"),
    *("sxx", "sxy", "syy", "sse"),
)


class LineFit(LineBands[N], Plotted[N]):
    """A least-squares line, or an array of them. It is immutable and picklable."""

    __module__ = "fastreg"
    __slots__ = ()

    @overload
    def __getitem__(self, index: str) -> Coefficient[N]: ...
    @overload
    def __getitem__(self, index: slice) -> LineFit[Floats]: ...
    @overload
    def __getitem__(self, index: object) -> LineFit[Any]: ...
    def __getitem__(self, index: Any) -> Any:
        """A `coefficient` by name; or some of many fits, as NumPy indexes an array."""
        return self._item(index)

    @np.errstate(all="ignore")
    def conf_int(self, level: float = 0.95) -> LineIntervals[N]:
        """Intervals for the slope and intercept (Student's t) and for r (Fisher's z).

        Fisher's interval needs independent noise of one variance, so with robust errors it is NaN.
        """
        freedom, r = self.df_residual, self.r if self._ratios is None else self.r * np.nan
        t = t_multiplier(level, self.df_inference)
        # atanh(r), from 1 − r² itself, which keeps its digits when r rounds to 1.
        z = np.sign(r) * (np.log1p(abs(r)) - np.log(self._get(Field.UNEXPLAINED)) / 2)
        reach = z_multiplier(level) / np.sqrt(freedom - 1)
        z = np.where(np.isinf(reach), 0 * r, z)
        return LineIntervals(
            around(self.slope, t * self.slope_stderr),
            around(self.intercept, t * self.intercept_stderr),
            Interval(scalar_or_array(np.tanh(z - reach)), scalar_or_array(np.tanh(z + reach))),
        )

    @np.errstate(all="ignore")
    def anova(self) -> Anova[N]:
        """Explained, residual and total sums of squares, with the F test of the slope."""
        freedom, f = self.df_residual, scalar_or_array(np.square(self.t_statistic))
        explained = self._get(Field.SSR)
        return Anova(explained, self.sse, self.syy, 1, freedom, freedom + 1, f, self.p_value)

    def test(self, *, slope: Any = None, intercept: Any = None) -> WaldTest[N]:
        """Whether the slope, the intercept or both have these values, given the chosen errors."""
        given = {"intercept": intercept, "slope": slope}
        given = {
            name: hypothesised(value, name, self.shape)
            for name, value in given.items()
            if value is not None
        }
        if not given or (intercept is not None and not self.has_intercept):
            raise ValueError("test needs a slope, or an intercept if the line has one, or both")

        def loadings() -> Any:
            of_slope = self._classical()[1]
            rows = np.array([self._intercept_loadings(), (0 * of_slope, of_slope)])
            return np.moveaxis(rows, (0, 1), (-2, -1))

        differences = [getattr(self, name) - value for name, value in given.items()]
        return self._tested(differences, getattr(self, f"{next(iter(given))}_stderr"), loadings)

    def _rows(self, new: Placed, weighting: Weighting) -> Rows:
        x, y = new.columns["x"], new.columns["y"]
        return self._rows_at(x, y, weighting.column(new, [x]), new)

    @np.errstate(all="ignore")
    def _rows_at(self, x: Column, y: Column, weights: Column | None, new: Placed) -> Rows:
        line = self._beside(new)
        tilt = line._run(x) / line._context.x_ticks / line._get(Field.X_NORM)
        numbers = line._left_over(x, y), line.has_intercept / line._total_weight + tilt**2
        return Rows(self, self._context, new, lambda: line._predict(x), *numbers, weights)

    def _x_range(self) -> Span:
        if self.shape:
            return UNKNOWN_SPAN
        state = self._solution.state()
        return [state["x_low"], state["x_high"]]

    def x_on_y(self) -> LineFit[N]:
        """The least-squares line x = c + d·y. It is not this line's inverse: b·d = R².

        Its errors are classical. Robust ones would need the rows again, so after a fit that had
        them they are NaN, with the status `SWAPPED_VARIABLES`; fit x on y to get them.
        """
        errors = None
        if self._errors and self._errors.is_robust:
            errors = self._errors.without_errors(Status.SWAPPED_VARIABLES)
        other: LineFit = LineFit(self._solution.swapped(), self._context.swapped(), errors)
        if not self.shape and not self._fit_status:
            check_status(other.status, other.n, other.has_intercept, "y")
        return other

    def summary(self, level: float = 0.95) -> Report:
        """The equation and a table of its coefficients: text, or HTML in a notebook."""
        if not self.shape:
            return Report.of(*self._summary_blocks(level))
        self._check_no_level(level)
        context, names = (
            self._context,
            ["n", "slope", "intercept", "slope_stderr", "r_squared", "p_value"],
        )
        return overview(
            f"{context.y.label} on {context.x.label}",
            context.unit_notes() + method_notes(context.weighted, self.has_intercept, self._decays),
            self._errors_note(),
            self.status,
            self._layout(),
            lambda index: self[index]._brief(names),
        )

    def _brief(self, names: list[str]) -> Any:
        shown = {"slope": self._slope_number(), "intercept": self._intercept_number()}
        return (self._fields(*names) | shown).items()

    def _slope_number(self) -> str:
        return estimate(self.slope, self.slope_stderr)

    def _intercept_number(self) -> str:
        return estimate(self.intercept, self.intercept_stderr)

    def _numbers(self) -> Numbers:
        """p_value is left out, since it would load SciPy for an equation."""
        names = {*NUMBER_FIELDS, "has_intercept"} - {"p_value"}
        return Numbers(
            **self._fields(*names),
            status=Status(self._fit_status),
            weight=self._total_weight,
            context=self._context,
            decays=self._decays,
        )

    def _equation(self) -> str:
        return line_text.line_equation(self._numbers())

    def _summary_blocks(self, level: float) -> list[Any]:
        return line_text.summary_blocks(
            self._numbers(), self._coefficient_rows(level), level, self._errors_note()
        )

    def _coefficient_rows(self, level: float) -> list[Any]:
        names = list(enumerate(["intercept", self._context.x.label]))[not self.has_intercept :]
        return [(name, *self._coefficient_at(place, level)) for place, name in names]

    def workings(
        self,
        x: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        sigma: Any = None,
        data: Any = None,
    ) -> Report:
        """The textbook calculation, step by step with this fit's numbers, to the standard errors.

        Given the rows that were fitted, it starts with their table of x, y, x², xy and y².
        """
        from .._present.workings import workings

        self._require_one("workings")
        has_rows = any(value is not None for value in (x, y, data))
        if not has_rows and (weights is not None or sigma is not None):
            raise ValueError(
                "weights and sigma are those of the rows, so pass x and y, or data, too"
            )
        is_faded = self.n_effective == 1 or not self._get(Field.WEIGHT)  # as after a long gap
        if self._fit_status or is_faded:
            return self.summary()
        rows = self._used_rows(data, weights, sigma, x=x, y=y) if has_rows else None
        numbers = self._numbers()
        numbers.df_residual, numbers.cov = self.df_residual, self.cov
        return workings(numbers, rows, self._errors_note())

    def _used_rows(self, data: Any, weights: Any, sigma: Any, **given: Any) -> Any:
        """x, y and the weights as numbers."""
        rows, context = self._weighed(data, weights, sigma, **given)[0], self._context
        x = context.x.in_ticks(rows.new.columns["x"]) / context.x_ticks
        y = context.y.in_ticks(rows.new.columns["y"]) / context.y_ticks
        is_used = np.isfinite(rows.residuals)
        sse = np.square(rows.residuals[is_used]).sum()
        rounding = 1e-20 * self._total_weight * self.y_mean**2
        if is_used.sum() != self.n or abs(sse - self.sse) > 1e-6 * self.syy + rounding:
            raise ValueError(f"these are not the {self.n:,} rows that were fitted")
        return [np.broadcast_to(own, is_used.shape)[is_used] for own in (x, y, rows.factors)]

    def to_dict(self) -> dict[str, Any]:
        """The number fields, with `status`, `has_intercept`, `per` and any `keys`."""
        keys = {} if self.keys is None else {"keys": self.keys}
        return (
            keys
            | self._fields(*NUMBER_FIELDS, "status", "has_intercept", "per")
            | self._cov_entry()
        )

    def to_frame(self, library: str | None = None) -> Any:
        """A tidy table with a row for each fit, beside its group's keys or its pandas index.

        It is in the library that the input came from, else pandas; or name "pandas", "polars"
        or "pyarrow".
        """
        from .._present.export import fits_to_frame

        library = library or self._context.library
        return fits_to_frame(self._fields(*NUMBER_FIELDS), self.status, self._layout(), library)

    def to_xarray(self) -> Any:
        """A Dataset of the fields, with the input's dimensions, coordinates and `units`.

        That of a Dask-backed cube is backed by Dask too.
        """
        from .._present.export import IN_UNITS_OF_Y, fits_to_xarray, units_of

        units = units_of(self._context, IN_UNITS_OF_Y, ["slope", "slope_stderr"])
        return fits_to_xarray(self._exported(*NUMBER_FIELDS), self._layout(), self.per, units)

    def _plot_equation(self) -> Equation:
        from .._present.plot_labels import Equation

        return Equation("polynomial", [self.intercept, self.slope], self.has_intercept)

    def __repr__(self) -> str:
        per = f" per {self.per}" if self._context.x.clock else ""
        if self.shape:
            slopes = a_few(self.slope, self._errors_shown("slope_stderr"))
            return f"LineFit(shape={self.shape}, slope={slopes}{per})"
        if self._fit_status:
            return f"LineFit(status={self.status.name}, n={self.n})"
        return (
            f"LineFit(slope={self._slope_number()}{per}, intercept={self._intercept_number()}, "
            f"r_squared={self.r_squared:.6g}, n={self.n})"
        )
