"""The result of fitting a curve, in the original units."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._input.column import Column
from .._input.door import as_floats
from .._input.layout import frozen
from .._input.placement import Placed
from .._input.transforms import Transforms, apply, as_transforms, coded, coded_errors
from .._input.variables import Context, Span, known_span, plain
from .._present.report import Report, a_few, equation, method_notes, number, overview
from .diagnostics import Diagnosable, Rows
from .inference import CurveIntervals, Interval, weights_or_sigma
from .line_fit import LineFit
from .plotting import Band, plot_subject
from .saving import FORMAT, opened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FIELDS = "a", "b", "n", "r_squared"


def _of_line(name: str) -> Any:
    return property(lambda self: getattr(self._line, name), doc="That of the straightened line.")


class CurveFit(Diagnosable):
    """What `fit_curve` returns: a curve, or an array of them.

    It is immutable, and picklable if its model is.
    """

    __module__ = "fastreg"
    __slots__ = ("_context", "_line", "_model", "_span")

    def __init__(
        self, line: LineFit, model: str | Transforms, context: Context, span: Span
    ) -> None:
        self._line, self._model, self._context, self._span = line, model, context, span

    def _solved(self) -> Any:
        return self._line._solved()

    def _picked(self, pick: Callable[[Any], Any]) -> Self:
        return type(self)(self._line._picked(pick), self._model, self._context, self._span)

    @property
    def line(self) -> LineFit:
        """The straightened fit, of the transformed y on the transformed x."""
        return self._line

    @property
    def model(self) -> str | Transforms:
        return self._model

    @property
    def a(self) -> Any:
        """The factor of an exponential or power curve; otherwise the line's intercept."""
        return self._a_for(self._line.intercept)

    @property
    def b(self) -> Any:
        """The straightened line's slope."""
        return self._line.slope

    n, n_effective, status = _of_line("n"), _of_line("n_effective"), _of_line("status")
    r_squared, cov = _of_line("r_squared"), _of_line("cov")
    lags, n_clusters = _of_line("lags"), _of_line("n_clusters")
    chi_squared, chi_squared_p_value = _of_line("chi_squared"), _of_line("chi_squared_p_value")
    _fit_status = _of_line("_fit_status")

    def _beside_n(self) -> list[str]:
        return self._line._beside_n()

    def _rows(self, x: Any, y: Any, weights: Any, is_sigma: bool, absorb: Any) -> Rows:
        """Of the straightened line."""
        line, xs, new = self._facing(x=x, y=y, weights=weights)
        self._context.y.check(ys := new.columns["y"])
        if is_sigma:
            self._straighten_sigma(new, ys)
        ys = coded(as_transforms(self._model).y, ys)
        return line._rows_at(xs, ys, new, absorb)._replace(fit=self._line)

    def _straighten_sigma(self, new: Placed, y: Column) -> None:
        if function := as_transforms(self._model).y:
            self._context.y.check(sigma := new.columns["weights"])
            new.columns["weights"] = coded_errors(function, y, sigma)._replace(unit=None)

    def _a_for(self, intercept: Any) -> Any:
        a = apply(np.exp if self._model in ("exponential", "power") else None, intercept)
        return frozen(a) if self.shape else float(a)

    def _facing(self, **given: Any) -> tuple[LineFit, Column, Placed]:
        """The straightened lines and x, shaped to broadcast together; and all the new values."""
        line, new = self._line._facing(self._context, **given)
        self._context.x.check(new.columns["x"])
        return line, coded(as_transforms(self._model).x, new.columns["x"]), new

    def _restored(self, heights: Any) -> Any:
        return apply(as_transforms(self._model).y_inverse, heights)

    def _in_domain(self, x: Any) -> Any:
        """x, with NaN where the curve is not defined."""
        function = as_transforms(self._model).x
        return x if function is None else np.where(np.isfinite(apply(function, x)), x, np.nan)

    def _x_range(self) -> Span:
        return self._span

    def predict(self, x: ArrayLike) -> Any:
        """The curve's height at x. Where y was transformed, this estimates its median."""
        line, xs, new = self._facing(x=x)
        return new.label(plain(self._restored(line._predict(xs))))

    def residuals(self, x: ArrayLike, y: ArrayLike) -> Any:
        """y − predict(x), in the original units."""
        line, xs, new = self._facing(x=x, y=y)
        self._context.y.check(ys := new.columns["y"])
        if as_transforms(self._model).y is None:
            return new.label(line._residuals(xs, ys))
        return new.label(plain(as_floats(ys, "y") - self._restored(line._predict(xs))))

    def conf_int(self, level: float = 0.95) -> CurveIntervals:
        """Intervals for a and b."""
        intervals = self._line.conf_int(level)
        return CurveIntervals(Interval(*map(self._a_for, intervals.intercept)), intervals.slope)

    def confidence_band(self, x: ArrayLike, level: float = 0.95) -> Interval:
        """Where the true curve lies at each x."""
        line, xs, new = self._facing(x=x)
        return Interval._make(map(new.label, self._band(line._band(xs, level, 0.0))))

    def prediction_band(
        self,
        x: ArrayLike,
        level: float = 0.95,
        *,
        weights: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> Interval:
        """Where a new observation at x will fall. A weighted fit needs `weights` or `sigma`."""
        line, xs, new = self._facing(x=x, weights=weights_or_sigma(weights, sigma))
        if sigma is not None:
            self._straighten_sigma(new, Column("y", np.asarray(self._restored(line._predict(xs)))))
        band = self._band(line._band(xs, level, line._scatter(new, sigma is not None)))
        return Interval._make(map(new.label, band))

    @np.errstate(all="ignore")
    def _band(self, straight: Interval) -> Interval:
        """An end that y's transform cannot reach, as past the pole of 1/y, is infinite."""
        forward = as_transforms(self._model).y
        if forward is None:
            return straight
        middle = np.add(*straight) / 2
        centre = self._restored(middle)
        step = 1e-6 * np.maximum(straight.high - middle, abs(middle) * 1e-3)
        rising = np.where(self._restored(middle + step) >= centre, 1, -1)
        ends = []
        for end, outward in zip(straight, (-rising, rising), strict=True):
            value = self._restored(end)
            back = apply(forward, value)
            undone = np.isclose(back, end, rtol=1e-6) | np.isinf(back)
            reached = undone & (outward * (value - centre) >= 0)
            ends.append(
                np.where(reached | np.isnan(end) | (value == centre), value, outward * np.inf)
            )
        return Interval(plain(np.minimum(*ends)), plain(np.maximum(*ends)))

    def extrapolates(self, x: ArrayLike) -> Any:
        """True where x lies outside the range of the rows that were fitted."""
        span, new = known_span(self._span), self._line._facing(self._context, x=x)[1]
        return new.label(self._context.x.outside(new.columns["x"], span))

    def _equation(self) -> str:
        x, y, a, b = self._context.x.label, self._context.y.label, number(self.a), number(self.b)
        if self._model == "exponential" and 0 < self.a < np.inf:
            return f"{y} = {a}·e^({b}·{x})"
        if self._model == "power" and 0 < self.a < np.inf:
            return f"{y} = {a}·{x}^{b}"
        if self._model == "reciprocal":
            return equation(y, self.a if self._line.has_intercept else None, [(self.b, f"/{x}")])
        return self._line._equation()

    def summary(self, level: float = 0.95) -> Report:
        """The curve's equation, then the summary of its straightened line."""
        if self.shape:
            context, has_intercept = self._context, self._line.has_intercept
            return overview(
                f"{context.y.label} on {context.x.label} ({self._name()})",
                context.unit_notes() + method_notes(context.weighted, has_intercept, self._decays),
                self._line._errors_note(),
                self.status,
                self.keys,
                lambda index: self[index]._fields(*_FIELDS).items(),
            )
        heading = f"{self._equation()}\nFitted by least squares as the straight line:"
        return Report.of(*[heading] * (not self._fit_status), *self._line._summary_blocks(level))

    def _name(self) -> str:
        return self._model if isinstance(self._model, str) else "custom"

    def to_dict(self) -> dict[str, Any]:
        """The model's name, a and b, and the straightened line's own `to_dict()`."""
        return {"model": self._name(), "a": self.a, "b": self.b, "line": self._line.to_dict()}

    def to_frame(self, library: str | None = None) -> Any:
        """A table with a row for each fit; see `LineFit.to_frame`."""
        from .._present.export import fits_to_frame, frame_of

        library = library or self._context.library
        if self.shape:
            return fits_to_frame(self._fields(*_FIELDS), self.status, self._layout(), library)
        fields = {"model": self._name()} | self._fields(*_FIELDS)
        return frame_of({name: [value] for name, value in fields.items()}, library).to_native()

    def to_xarray(self) -> Any:
        """A Dataset of a, b, n, R² and the status; see `LineFit.to_xarray`."""
        from .._present.export import fits_to_xarray

        return fits_to_xarray(
            self._fields(*_FIELDS), self.status, self._layout(), self._context.per
        )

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
        """Draw the points, the curve and its band in the original units; see `LineFit.plot`."""
        from .._present import plot

        self._require_one("plot")
        subject = plot_subject(self, self._context, " (straightened)")
        subject = subject._replace(in_domain=self._in_domain)
        return plot.plot_fit(subject, x, y, ax, band, level, weights, xlim)

    def plot_residuals(self, x: ArrayLike, y: ArrayLike, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the residuals, in the original units, against x."""
        from .._present import plot

        self._require_one("plot_residuals")
        return plot.plot_residuals(self.residuals, self._context, x, y, ax)

    def __repr__(self) -> str:
        if self.shape:
            return f"CurveFit({self._name()}, shape={self.shape}, b={a_few(self.b)})"
        what = f"status={self.status.name}" if self._fit_status else self._equation()
        return f"CurveFit({what}, n={self.n})"

    def __getstate__(self) -> dict[str, Any]:
        parts = {"line": self._line, "model": self._model, "span": self._span}
        return {"format": FORMAT, **parts, **self._context.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = opened(state, "CurveFit")
        self._line, self._model, self._span = state["line"], state["model"], state["span"]
        self._context = Context.from_state(state)
