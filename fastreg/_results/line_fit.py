"""The result of fitting a line."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.errors import Status
from .._core import Field
from .._engine.error_array import root_of, variance_ratios
from .._engine.faults import check_status
from .._input.column import Column
from .._input.placement import Placed
from .._input.variables import UNKNOWN_SPAN, Span, known_span, plain
from .._present import line_text
from .._present.report import Numbers, Report, a_few, method_notes, overview
from .diagnostics import Diagnosable, Rows
from .distributions import t_multiplier, z_multiplier
from .inference import (
    Anova,
    Calibration,
    Interval,
    LineIntervals,
    WaldTest,
    around,
    hypothesised,
    new_point_std,
    weights_or_sigma,
)
from .line_fields import LineFields
from .plotting import Band, plot_subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NUMBER_FIELDS = (
    *("n", "slope", "intercept", "r", "r_squared", "adj_r_squared", "slope_stderr"),
    *("intercept_stderr", "residual_std", "t_statistic", "p_value", "x_mean", "y_mean"),
    *("sxx", "sxy", "syy", "sse"),
)


class LineFit(LineFields, Diagnosable):
    """A least-squares line, or an array of them. It is immutable and picklable."""

    __module__ = "fastreg"
    __slots__ = ()

    @np.errstate(all="ignore")
    def conf_int(self, level: float = 0.95) -> LineIntervals:
        """Intervals for the slope and intercept (Student's t) and for r (Fisher's z)."""
        freedom, r = self.df_residual, self.r
        t = t_multiplier(level, self.df_inference)
        # atanh(r), from 1 − r² itself, which keeps its digits when r rounds to 1.
        z = np.sign(r) * (np.log1p(abs(r)) - np.log(self._get(Field.UNEXPLAINED)) / 2)
        reach = z_multiplier(level) / np.sqrt(freedom - 1)
        z = np.where(np.isinf(reach), 0 * r, z)
        return LineIntervals(
            around(self.slope, t * self.slope_stderr),
            around(self.intercept, t * self.intercept_stderr),
            Interval(plain(np.tanh(z - reach)), plain(np.tanh(z + reach))),
        )

    @np.errstate(all="ignore")
    def anova(self) -> Anova:
        """Explained, residual and total sums of squares, with the F test of the slope."""
        freedom, f = self.df_residual, plain(np.square(self.t_statistic))
        explained = self._get(Field.SSR)
        return Anova(explained, self.sse, self.syy, 1, freedom, freedom + 1, f, self.p_value)

    def test(self, *, slope: Any = None, intercept: Any = None) -> WaldTest:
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

    @np.errstate(all="ignore")
    def _rows(self, x: Any, y: Any, weights: Any, is_sigma: bool, absorb: Any) -> Rows:
        line, new = self._facing(x=x, y=y, weights=weights)
        return line._rows_at(new.columns["x"], new.columns["y"], new, absorb)._replace(fit=self)

    def _rows_at(self, x: Column, y: Column, new: Placed, absorb: Any) -> Rows:
        if absorb is not None:
            raise ValueError("this fit absorbed no keys")
        tilt = self._run(x) / self._context.x_ticks / self._get(Field.X_NORM)
        leverages = self.has_intercept / self._total_weight + tilt**2
        residuals = self._residuals(x, y)
        return Rows(self, self._context, new, lambda: self._predict(x), residuals, leverages)

    def confidence_band(self, x: ArrayLike, level: float = 0.95) -> Interval:
        """Where the true line lies at each x."""
        line, new = self._facing(x=x)
        return Interval._make(map(new.label, line._band(new.columns["x"], level, 0.0)))

    def prediction_band(
        self,
        x: ArrayLike,
        level: float = 0.95,
        *,
        weights: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> Interval:
        """Where a new observation at x will fall. A weighted fit needs `weights` or `sigma`."""
        line, new = self._facing(x=x, weights=weights_or_sigma(weights, sigma))
        band = line._band(new.columns["x"], level, line._scatter(new, sigma is not None))
        return Interval._make(map(new.label, band))

    def _scatter(self, new: Placed, is_sigma: bool) -> Any:
        return new_point_std(
            self._assumed_scatter, new.columns.get("weights"), self._context, is_sigma
        )

    @np.errstate(all="ignore")
    def _band(self, x: Column, level: float, scatter: Any) -> Interval:
        run, y_ticks = self._run(x), self._context.y_ticks
        parts = self._classical()[0] * y_ticks, self._rise(run, self._scaled_slope_error())
        error = np.hypot(*parts)
        if self._ratios is not None:
            loadings = np.nan_to_num(np.stack([part / error for part in parts], -1))[..., None, :]
            error = error * root_of(variance_ratios(loadings, self._ratios)[..., 0], "the line")
        error = np.hypot(error, scatter * y_ticks)
        rise, reach = self._rise(run), t_multiplier(level, self.df_inference) * error
        return Interval(self._height(rise - reach), self._height(rise + reach))

    @np.errstate(all="ignore")
    def calibrate(
        self,
        y: ArrayLike,
        level: float = 0.95,
        *,
        weights: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> Calibration:
        """The x at which a new y was observed, with Fieller's interval.

        The interval holds every x whose prediction band contains y. For the mean of m
        replicates, pass `weights=m`; a weighted fit always needs `weights` or `sigma`.
        """
        line, new = self._facing(y=y, weights=weights_or_sigma(weights, sigma))
        found = line._calibration(
            line._lift(new.columns["y"]), level, line._scatter(new, sigma is not None)
        )
        return Calibration._make(map(new.label, found))

    def _calibration(self, lift: Any, level: float, scatter: Any) -> Calibration:
        t, (waist, error) = t_multiplier(level, self.df_inference), self._waist()
        # From the waist, the ends u solve (run − u)² = reach² + g·u².
        reach = self._run_for(t * np.hypot(error, scatter) * self._context.y_ticks)
        run = self._run_for(lift) - waist
        flat = self._get(Field.SCALED_SLOPE) == 0
        g = np.where(flat, np.inf + t, np.square(t / self.t_statistic))
        half = np.hypot(np.sqrt(g) * run, np.sqrt(1 - g) * reach)
        unbounded = (g >= 1) & ~np.isnan(lift)
        low = np.where(unbounded, -np.inf, (run - half) / (1 - g))
        high = np.where(unbounded, np.inf, (run + half) / (1 - g))
        ends = (self._position(u + waist) for u in (np.where(flat, np.nan, run), low, high))
        return Calibration._make([*ends, plain(np.isfinite(low) & np.isfinite(high))])

    def _waist(self) -> tuple[Any, Any]:
        """The run at which the line's height is best known, and its error there."""
        (error, of_slope), ratios = self._classical(), self._ratios
        if ratios is None:
            return 0.0, error
        lean = np.nan_to_num(ratios[..., 0, 1] / ratios[..., 1, 1], posinf=0, neginf=0)
        loadings = np.stack([np.ones_like(lean), -lean], -1)[..., None, :]
        least = variance_ratios(loadings, ratios)[..., 0] * (1 + lean**2)
        run = np.where(lean == 0, 0, -lean * error / of_slope * self._context.x_ticks)
        return run, error * root_of(least, "the line")

    def extrapolates(self, x: ArrayLike) -> Any:
        """True where x lies outside the range of the rows that were fitted."""
        span = known_span(self._x_range())
        new = self._facing(x=x)[1]
        return new.label(self._context.x.outside(new.columns["x"], span))

    def _x_range(self) -> Span:
        if self.shape:
            return UNKNOWN_SPAN
        state = self._solution.state()
        return [state["x_low"], state["x_high"]]

    def x_on_y(self) -> "LineFit":
        """The least-squares line x = c + d·y. It is not this line's inverse: b·d = R².

        Its errors are classical.
        """
        other = LineFit(self._solution.swapped(), self._context.swapped())
        if not self.shape and not self._fit_status:
            check_status(other.status, other.n, other.has_intercept, "y")
        return other

    def summary(self, level: float = 0.95) -> Report:
        """The equation and a table of its coefficients: text, or HTML in a notebook."""
        if not self.shape:
            return Report.of(*self._summary_blocks(level))
        context, names = (
            self._context,
            ["n", "slope", "intercept", "slope_stderr", "r_squared", "p_value"],
        )
        return overview(
            f"{context.y.label} on {context.x.label}",
            context.unit_notes() + method_notes(context.weighted, self.has_intercept, self._decays),
            self._errors_note(),
            self.status,
            self.keys,
            lambda index: self[index]._fields(*names).items(),
        )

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

    @np.errstate(all="ignore")
    def _summary_blocks(self, level: float) -> list[Any]:
        intervals = self.conf_int(level)
        slope = self.slope, self.slope_stderr, self.t_statistic, self.p_value
        intercept = (
            self.intercept,
            self.intercept_stderr,
            self.intercept_t_statistic,
            self.intercept_p_value,
        )
        rows = [
            ["intercept", *intercept, *intervals.intercept],
            [self._context.x.label, *slope, *intervals.slope],
        ]
        return line_text.summary_blocks(
            self._numbers(), rows[not self.has_intercept :], level, self._errors_note()
        )

    def workings(self) -> Report:
        """The textbook calculation, step by step, with this fit's numbers."""
        self._require_one("workings")
        is_faded = self.n_effective == 1 or not self._get(Field.WEIGHT)  # as after a long gap
        return (
            self.summary() if self._fit_status or is_faded else line_text.workings(self._numbers())
        )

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
        """A Dataset of the fields, with the dimensions and coordinates that the input had."""
        from .._present.export import fits_to_xarray

        return fits_to_xarray(self._fields(*NUMBER_FIELDS), self.status, self._layout(), self.per)

    def plot(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        ax: "Axes | None" = None,
        band: Band = "confidence",
        level: float = 0.95,
        weights: float | None = None,
        x_on_y: bool = False,
        xlim: ArrayLike | None = None,
    ) -> "Axes":
        """Draw the points, the line, its band and its equation.

        The line spans `xlim` and is dashed where it extrapolates. `weights` is the new point's
        weight in a prediction band. `x_on_y=True` adds the other regression line.
        """
        self._require_one("plot")
        from .._present import plot

        subject = plot_subject(self, self._context)
        other = plot_subject(self.x_on_y(), self._context.swapped()) if x_on_y else None
        return plot.plot_fit(subject, x, y, ax, band, level, weights, xlim, other)

    def plot_residuals(self, x: ArrayLike, y: ArrayLike, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the residuals against x."""
        self._require_one("plot_residuals")
        from .._present import plot

        return plot.plot_residuals(self.residuals, self._context, x, y, ax)

    def __repr__(self) -> str:
        if self.shape:
            per = f" per {self.per}" if self._context.x.clock else ""
            return f"LineFit(shape={self.shape}, slope={a_few(self.slope)}{per})"
        if self._fit_status:
            return f"LineFit(status={self.status.name}, n={self.n})"
        return (
            f"LineFit(slope={self._slope_text()}, intercept={self.intercept:.6g}, "
            f"r_squared={self.r_squared:.6g}, n={self.n})"
        )
