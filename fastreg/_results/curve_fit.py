"""The result of fitting a curve, in the original units."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._base.errors import Status
from .._engine.grid import broadcast_together
from .._input.door import as_floats
from .._input.new_values import for_lines
from .._input.placement import Placed
from .._input.transforms import Transforms, apply, as_transforms, coded
from .._input.variables import Context, Span, plain
from .._present.line_text import line_equation, summary_blocks
from .._present.report import Report, equation, number
from .inference import Interval
from .line_fit import Band, LineFit
from .saving import FORMAT, opened

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CurveIntervals(NamedTuple):
    a: Interval
    b: Interval


class CurveFit:
    """A curve, as `fit_curve` returns it. It is immutable, and picklable if its model is."""

    __module__ = "fastreg"
    __slots__ = ("_context", "_line", "_model", "_span")

    def __init__(
        self, line: LineFit, model: str | Transforms, context: Context, span: Span
    ) -> None:
        self._line, self._model, self._context, self._span = line, model, context, span

    @property
    def line(self) -> LineFit:
        """The straightened fit, of the transformed y on the transformed x."""
        return self._line

    @property
    def model(self) -> str | Transforms:
        return self._model

    @property
    def a(self) -> float:
        """The factor of an exponential or power curve; otherwise the line's intercept."""
        return self._a_for(self._line.intercept)

    @property
    def b(self) -> float:
        """The straightened line's slope."""
        return float(self._line.slope)

    @property
    def n(self) -> int:
        return int(self._line.n)

    @property
    def r_squared(self) -> float:
        """Of the straightened line."""
        return float(self._line.r_squared)

    @property
    def status(self) -> Status:
        return Status(self._line.status)

    def _a_for(self, intercept: float) -> float:
        return float(apply(np.exp if self._model in ("exponential", "power") else None, intercept))

    def _coded(self, new: Placed) -> Any:
        self._context.x.check(new.columns["x"])
        return coded(as_transforms(self._model).x, new.columns["x"])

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
        new = for_lines(self._context, x=x)
        return new.label(plain(self._restored(self._line.predict(self._coded(new)))))

    def residuals(self, x: ArrayLike, y: ArrayLike) -> Any:
        """y − predict(x), in the original units."""
        new = for_lines(self._context, x=x, y=y)
        xs, ys = self._coded(new), new.columns["y"]
        self._context.y.check(ys)
        if as_transforms(self._model).y is None:
            return new.label(self._line.residuals(*broadcast_together([xs, ys])))
        return new.label(plain(as_floats(ys, "y") - self._restored(self._line.predict(xs))))

    def conf_int(self, level: float = 0.95) -> CurveIntervals:
        """Intervals for a and b."""
        intervals = self._line.conf_int(level)
        return CurveIntervals(Interval(*map(self._a_for, intervals.intercept)), intervals.slope)

    def confidence_band(self, x: ArrayLike, level: float = 0.95) -> Interval:
        """Where the true curve lies at each x."""
        new = for_lines(self._context, x=x)
        band = self._band(self._line.confidence_band(self._coded(new), level))
        return Interval._make(map(new.label, band))

    def prediction_band(
        self, x: ArrayLike, level: float = 0.95, *, weights: ArrayLike | None = None
    ) -> Interval:
        """Where a new observation at each x will fall. A weighted fit needs its `weights`."""
        new = for_lines(self._context, x=x, weights=weights)
        laid: Any = new.columns.get("weights")
        band = self._band(self._line.prediction_band(self._coded(new), level, weights=laid))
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
        new = for_lines(self._context, x=x)
        return new.label(self._context.x.outside(new.columns["x"], self._span))

    def _equation(self) -> str:
        x, y, a, b = self._context.x.label, self._context.y.label, number(self.a), number(self.b)
        if self._model == "exponential" and 0 < self.a < np.inf:
            return f"{y} = {a}·e^({b}·{x})"
        if self._model == "power" and 0 < self.a < np.inf:
            return f"{y} = {a}·{x}^{b}"
        if self._model == "reciprocal":
            return equation(y, self.a if self._line.has_intercept else None, [(self.b, f"/{x}")])
        return line_equation(self._line)

    def summary(self, level: float = 0.95) -> Report:
        """The curve's equation, then the summary of its straightened line."""
        heading = f"{self._equation()}\nFitted by least squares as the straight line:"
        return Report.of(*[heading] * (not self.status), *summary_blocks(self._line, level))

    def to_dict(self) -> dict[str, Any]:
        """The model's name, a and b, and the straightened line's own `to_dict()`."""
        name = self._model if isinstance(self._model, str) else "custom"
        return {"model": name, "a": self.a, "b": self.b, "line": self._line.to_dict()}

    def to_frame(self, library: str | None = None) -> Any:
        """A table of one row; see `LineFit.to_frame`."""
        from .._present.export import frame_of

        fields = {name: [getattr(self, name)] for name in ("a", "b", "n", "r_squared")}
        columns = {"model": [self.to_dict()["model"]], **fields}
        return frame_of(columns, library or self._context.library).to_native()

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

        subject = plot.Subject(
            self, self._context, self._equation(), " (straightened)", self._in_domain
        )
        return plot.plot_fit(subject, x, y, ax, band, level, weights, xlim)

    def plot_residuals(self, x: ArrayLike, y: ArrayLike, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the residuals, in the original units, against x."""
        from .._present import plot

        return plot.plot_residuals(self, self._context, x, y, ax)

    def __repr__(self) -> str:
        what = f"status={self.status.name}" if self.status else self._equation()
        return f"CurveFit({what}, n={self.n})"

    def __getstate__(self) -> dict[str, Any]:
        parts = {"line": self._line, "model": self._model, "span": self._span}
        return {"format": FORMAT, **parts, **self._context.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = opened(state, "CurveFit")
        self._line, self._model, self._span = state["line"], state["model"], state["span"]
        self._context = Context.from_state(state)
