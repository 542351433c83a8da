"""The result of a multiple or polynomial regression."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._engine.grid import broadcast_together
from .._input.column import Column
from .._input.new_values import for_model
from .._input.placement import Placed
from .._input.variables import Floats, Span, Variable, plain
from .._present.report import Report, coefficient_table, equation, method_notes, number, quality
from .distributions import t_multiplier, two_sided_p
from .inference import Anova, Interval, around, new_point_std
from .line_fit import Band
from .model_fields import ModelFields

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_VALUES_AT_ONCE = 1 << 17
_MOST_TERMS_SHOWN = 6


class ModelIntervals(NamedTuple):
    coef: Interval
    intercept: Interval


class ModelFit(ModelFields):
    """What `fit_multiple` and `fit_polynomial` return. It is immutable and picklable.

    New values `X` are rows of predictors, one such row, or named columns. For a polynomial or a
    single predictor they are values of x, in any shape.
    """

    __module__ = "fastreg"
    __slots__ = ()

    @np.errstate(all="ignore")
    def predict(self, X: Any) -> Any:
        """The model's height at X."""
        xs, new = self._read(X)
        return new.label(self._height(self._rise(xs)))

    @np.errstate(all="ignore")
    def residuals(self, X: Any, y: ArrayLike) -> Any:
        """y − predict(X); for times, in `per`."""
        xs, new = self._read(X, y=y)
        return new.label(self._residuals(xs, new.columns["y"]))

    @np.errstate(all="ignore")
    def confidence_band(self, X: Any, level: float = 0.95) -> Interval:
        """Where the true height lies at X."""
        xs, new = self._read(X)
        return Interval._make(map(new.label, self._band(xs, level, 0.0)))

    @np.errstate(all="ignore")
    def prediction_band(
        self, X: Any, level: float = 0.95, *, weights: ArrayLike | None = None
    ) -> Interval:
        """Where a new observation at X will fall. A weighted fit needs its `weights`."""
        xs, new = self._read(X, weights=weights)
        context = self._terms.context(self._terms.xs[0])
        scatter = new_point_std(self.residual_std, new.columns.get("weights"), context)
        return Interval._make(map(new.label, self._band(xs, level, scatter * context.y_ticks)))

    def extrapolates(self, X: Any) -> Any:
        """True where some predictor lies outside its own range in the rows that were fitted."""
        (xs, new), is_exact = self._read(X), self._terms.basis is not None
        columns = zip(self._terms.xs, xs, self._spans, strict=True)
        outside = [x.outside(column, span, is_exact) for x, column, span in columns]
        return new.label(plain(np.any(outside, axis=0)))

    def _read(self, X: Any, **others: Any) -> tuple[list[Column], Placed]:
        """A column for each predictor, all of one shape, and all the values that were given."""
        new = for_model(self._terms, X, others)
        return broadcast_together(list(new.columns.values())[: len(self._terms.xs)]), new

    @np.errstate(all="ignore")
    def _residuals(self, xs: Sequence[Column], ys: Column) -> Any:
        (hi, lo), (pivot, pivot_lo) = self._terms.y.exact(ys), self._y_pivot()
        return plain((((hi - pivot) - self._rise(xs)) + (lo - pivot_lo)) / self._terms.y_ticks)

    @np.errstate(all="ignore")
    def conf_int(self, level: float = 0.95) -> ModelIntervals:
        """Intervals for `coef` (as two arrays) and the intercept."""
        t = t_multiplier(level, self.df_residual)
        return ModelIntervals(
            around(self.coef, t * self.coef_stderr),
            around(self.intercept, t * self.intercept_stderr),
        )

    def anova(self) -> Anova:
        """Explained, residual and total sums of squares, with the F test of all of `coef`."""
        explained = self._in_y_units(self._solved.explained, 2, self._solved.weight_exponent)
        p, freedom = len(self.coef), self.df_residual
        test = self.f_statistic, self.p_value
        return Anova(explained, self.sse, self.syy, p, freedom, p + freedom, *test)

    def _y_pivot(self) -> Floats:
        pivot: Floats = np.ldexp(self._solved.pivot_point[:, -1], self._solved.exponents[-1])
        return pivot

    def _height(self, rise: Any) -> Any:
        pivot, pivot_lo = self._y_pivot()
        return self._terms.y.value(pivot, rise + pivot_lo)

    def _rise(self, xs: Sequence[Column]) -> Any:
        return self._over_rows(xs, lambda runs: self._solved.slopes @ runs)

    def _band(self, xs: Sequence[Column], level: float, scatter: Any) -> Interval:
        solved = self._solved

        def error(runs: Floats) -> Any:
            leverage = np.linalg.norm(solved.whitener @ runs, axis=0)
            return solved.scatter * np.hypot(solved.pivot_error, leverage)

        reach = t_multiplier(level, self.df_residual) * np.hypot(
            self._over_rows(xs, error), scatter
        )
        rise = self._rise(xs)
        return Interval(self._height(rise - reach), self._height(rise + reach))

    def _over_rows(self, xs: Sequence[Column], function: Callable[[Floats], Any]) -> Any:
        """Applies `function` to blocks of (columns − pivot), and gives its values in ticks of y."""
        flat = [column.viewed(lambda a: a.reshape(-1)) for column in xs]
        out, step = np.empty(xs[0].values.size), max(64, _VALUES_AT_ONCE // len(self.coef))
        for start in range(0, len(out), step):
            parts = [column.sliced(start, start + step) for column in flat]
            out[start : start + step] = function(self._runs(parts))
        return np.ldexp(out, self._solved.exponents[-1]).reshape(xs[0].values.shape)

    def _runs(self, xs: Sequence[Column]) -> Floats:
        """The model's columns, scaled and less their pivot, as rows."""
        values = [x.exact(column) for x, column in zip(self._terms.xs, xs, strict=True)]
        if self._terms.basis:
            values = [(column, 0.0) for column in self._terms.basis.at(*values[0])]
        scales = zip(values, self._solved.exponents, self._solved.pivot_point.T, strict=False)
        return np.array([(np.ldexp(hi, -e) - at[0]) + (lo - at[1]) for (hi, lo), e, at in scales])

    def _orthonormal_basis(self, X: Any) -> Floats:
        """Q, of shape (rows, 1 + p), such that the estimates for any y are loadings @ QᵀWy."""
        solved = self._solved
        basis = (solved.whitener @ self._runs(self._read(X)[0])).T
        constant = np.full(len(basis), solved.pivot_error)
        return np.asarray(np.ldexp(np.c_[constant, basis], -solved.weight_exponent // 2))

    def _equation(self) -> str:
        terms = [(c, f"·{name}") for c, name in zip(self.coef.tolist(), self.names, strict=True)]
        intercept = self.intercept if self.has_intercept else None
        text = equation(self._terms.y.label, intercept, terms[:_MOST_TERMS_SHOWN])
        return text + " + …" * (len(terms) > _MOST_TERMS_SHOWN)

    @np.errstate(all="ignore")
    def _coefficient_columns(self, level: float) -> dict[str, Any]:
        estimates, errors, t, _ = self._reported
        low, high = around(estimates, t_multiplier(level, self.df_residual) * errors)
        columns: dict[str, Any] = {
            "term": ["intercept", *self.names],
            "estimate": estimates,
            "stderr": errors,
        }
        columns |= {
            "t_statistic": t,
            "p_value": two_sided_p(t, self.df_residual),
            "low": low,
            "high": high,
        }
        return {name: values[not self.has_intercept :] for name, values in columns.items()}

    def to_frame(self, library: str | None = None, level: float = 0.95) -> Any:
        """A tidy table with a row for each coefficient; see `LineFit.to_frame`."""
        from .._present.export import frame_of

        return frame_of(
            self._coefficient_columns(level), library or self._terms.library
        ).to_native()

    def summary(self, level: float = 0.95) -> Report:
        """The equation and a table of its coefficients: text, or HTML in a notebook."""
        rows = list(zip(*self._coefficient_columns(level).values(), strict=True))
        if self.status:
            return Report.of(f"No fit: {self.status.name}, with {self.n:,} usable rows")
        notes = self._terms.unit_notes() + method_notes(self._terms.weighted, self.has_intercept)
        return Report.of(
            "\n".join([self._equation(), *notes]),
            coefficient_table(rows, level),
            f"{quality(self)}\nF = {number(self.f_statistic)}   p = {number(self.p_value, 3)}",
        )

    def to_dict(self) -> dict[str, Any]:
        """The number fields, with `names`, `status`, `has_intercept` and `per`; arrays as lists."""
        arrays = ("coef", "coef_stderr", "t_statistics", "p_values")
        others = (
            *("n", "intercept", "intercept_stderr", "r_squared", "adj_r_squared", "residual_std"),
            *("f_statistic", "p_value", "y_mean", "syy", "sse", "status", "has_intercept", "per"),
        )
        return (
            {"names": self.names}
            | {name: getattr(self, name).tolist() for name in arrays}
            | {name: getattr(self, name) for name in others}
        )

    def _x_range(self) -> Span:
        return self._spans[0]

    def plot(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        ax: "Axes | None" = None,
        band: Band = "confidence",
        level: float = 0.95,
        weights: float | None = None,
        xlim: ArrayLike | None = None,
    ) -> "Axes":
        """Draw the points, the polynomial and its band; see `LineFit.plot`."""
        from .._present import plot

        if len(self._terms.xs) > 1:
            raise ValueError("plot needs a model of one x; for several, use plot_residuals")
        subject = plot.Subject(self, self._terms.context(self._terms.xs[0]), self._equation())
        return plot.plot_fit(subject, x, y, ax, band, level, weights, xlim)

    def plot_residuals(self, X: Any, y: ArrayLike, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the residuals against x or, for several predictors, against the fitted values."""
        from .._present import plot

        terms, (xs, new) = self._terms, self._read(X, y=y)
        *xs, ys = broadcast_together([*xs, new.columns["y"]])
        across: tuple[Variable, Any] = terms.xs[0], xs[0]
        if len(terms.xs) > 1:
            across = terms.y._replace(label=f"fitted {terms.y.label}"), self._height(self._rise(xs))
        return plot.draw_residuals(terms.context(across[0]), across[1], self._residuals(xs, ys), ax)

    def __repr__(self) -> str:
        if self.status:
            return f"ModelFit(status={self.status.name}, n={self.n})"
        return f"ModelFit({self._equation()}, r_squared={self.r_squared:.6g}, n={self.n})"
