"""The result of fitting a curve, in the original units."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from .._data.column import Column
from .._data.convert import as_floats
from .._model.layout import frozen
from .._model.transforms import Transforms, apply, as_transforms, coded, coded_errors, coded_name
from .._model.variables import Context, Floats, Span, Variable, scalar_or_array
from .._present.report import (
    Report,
    a_few,
    equation,
    estimate,
    is_printable,
    method_notes,
    overview,
)
from . import kinds
from .at_x import Banded
from .diagnostics import Rows
from .inference import Coefficient, CurveIntervals, Interval
from .kinds import N
from .line_fit import LineFit
from .plotting import Plotted
from .prediction.placement import Placed
from .prediction.weighting import Weighting
from .saved.format import FORMAT, opened

if TYPE_CHECKING:
    from .._present.plot_labels import Equation

_FIELDS = "a", "b", "n", "r_squared"


def _of_line(name: str) -> Callable[[Any], Any]:
    def read(self: Any) -> Any:
        """That of the straightened line."""
        return getattr(self._line, name)

    return read


class CurveFit(Banded[N], Plotted[N]):
    """What `fit_curve` returns: a curve, or an array of them.

    It is immutable, and picklable if its model is. It answers in the original units, and where y
    was transformed `predict` estimates its median. Diagnostics are of the straightened line.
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

    @overload
    def __getitem__(self, index: str) -> Coefficient[N]: ...
    @overload
    def __getitem__(self, index: slice) -> "CurveFit[Floats]": ...
    @overload
    def __getitem__(self, index: object) -> "CurveFit[Any]": ...
    def __getitem__(self, index: Any) -> Any:
        """A coefficient of the straightened line; or some of many fits, as NumPy would index."""
        return self._item(index)

    def _by_name(self, name: str) -> Any:
        return self._line.coefficient("slope" if name == "b" else name)

    @property
    def line(self) -> LineFit[N]:
        """The straightened fit, of the transformed y on the transformed x."""
        return self._line

    @property
    def model(self) -> str | Transforms:
        """As it was given to `fit_curve`."""
        return self._model

    @kinds.number
    def a(self) -> Any:
        """The factor of an exponential or power curve; otherwise the line's intercept."""
        return self._a_for(self._line.intercept)

    @kinds.number
    def b(self) -> Any:
        """The straightened line's slope."""
        return self._line.slope

    n = kinds.count(_of_line("n"))
    n_effective = kinds.number(_of_line("n_effective"))
    r_squared = kinds.number(_of_line("r_squared"))
    status = kinds.outcome(_of_line("status"))
    lags = kinds.optional_count(_of_line("lags"))
    n_clusters = kinds.optional_count(_of_line("n_clusters"))
    chi_squared = kinds.optional_number(_of_line("chi_squared"))
    chi_squared_p_value = kinds.optional_number(_of_line("chi_squared_p_value"))
    _fit_status = property(_of_line("_fit_status"))

    @property
    def cov(self) -> str:
        """That of the straightened line."""
        return self._line.cov

    def _beside_n(self) -> list[str]:
        return self._line._beside_n()

    def _rows(self, new: Placed, weighting: Weighting) -> Rows:
        """Of the straightened line."""
        self._context.y.check(y := new.columns["y"])
        x, weights = self._straight_x(new), self._straight_weights(new, weighting, lambda: y)
        return self._line._rows_at(x, coded(as_transforms(self._model).y, y), weights, new)

    def _straight_x(self, new: Placed) -> Column:
        self._context.x.check(x := new.columns["x"])
        return coded(as_transforms(self._model).x, x)

    def _straight_weights(
        self, new: Placed, weighting: Weighting, y: Callable[[], Column]
    ) -> Column | None:
        """sigma is in y's own units."""
        column, function = weighting.column(new, [new.columns["x"]]), as_transforms(self._model).y
        if not (column and weighting.is_sigma and function):
            return column
        self._context.y.check(column)
        return coded_errors(function, y(), column)._replace(unit=None)

    def _a_for(self, intercept: Any) -> Any:
        a = apply(np.exp if self._model in ("exponential", "power") else None, intercept)
        return frozen(a) if self.shape else float(a)

    def _restored(self, heights: Any) -> Any:
        return apply(as_transforms(self._model).y_inverse, heights)

    def _in_domain(self, x: Any) -> Any:
        """x, with NaN where the curve is not defined."""
        function = as_transforms(self._model).x
        return x if function is None else np.where(np.isfinite(apply(function, x)), x, np.nan)

    def _x_range(self) -> Span:
        return self._span

    def _heights(self, new: Placed) -> Any:
        return scalar_or_array(
            self._restored(self._line._beside(new)._predict(self._straight_x(new)))
        )

    def _residuals(self, new: Placed) -> Any:
        self._context.y.check(y := new.columns["y"])
        if as_transforms(self._model).y is None:
            return self._line._beside(new)._left_over(self._straight_x(new), y)
        return scalar_or_array(as_floats(y, "y") - self._heights(new))

    def conf_int(self, level: float = 0.95) -> CurveIntervals[N]:
        """Intervals for a and b."""
        intervals = self._line.conf_int(level)
        return CurveIntervals(Interval(*map(self._a_for, intervals.intercept)), intervals.slope)

    def _band(self, new: Placed, level: float, weighting: Weighting | None) -> Interval:
        line, scatter = self._line._beside(new), 0.0
        if weighting:
            weights = self._straight_weights(
                new, weighting, lambda: Column("y", np.asarray(self._heights(new)))
            )
            scatter = line._scatter(weighting, weights)
        return self._restored_band(line._ends(self._straight_x(new), level, scatter))

    @np.errstate(all="ignore")
    def _restored_band(self, straight: Interval) -> Interval:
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
        return Interval(scalar_or_array(np.minimum(*ends)), scalar_or_array(np.maximum(*ends)))

    def _shown_estimates(self) -> dict[str, str]:
        """Return a and b of a single fit, as text."""
        line, is_factor = self._line, self._model in ("exponential", "power")
        error = line.intercept_stderr * (self.a if is_factor else 1)
        return {"a": estimate(self.a, error), "b": estimate(self.b, line.slope_stderr)}

    def _equation(self) -> str:
        x, y = self._context.x.label, self._context.y.label
        a, b = self._shown_estimates().values()
        if self._model == "exponential" and is_printable(self.a):
            return f"{y} = {a}·e^({b}·{x})"
        if self._model == "power" and is_printable(self.a):
            return f"{y} = {a}·{x}^{b}"
        if self._model == "reciprocal":
            return equation(y, a if self._line.has_intercept else None, [(b, f"/{x}")])
        return self._line._equation()

    def summary(self, level: float = 0.95) -> Report:
        """The curve's equation, then the summary of its straightened line."""
        if self.shape:
            self._check_no_level(level)
            context, has_intercept = self._context, self._line.has_intercept
            return overview(
                f"{context.y.label} on {context.x.label} ({self._name()})",
                context.unit_notes() + method_notes(context.weighted, has_intercept, self._decays),
                self._line._errors_note(),
                self.status,
                self._layout(),
                lambda index: (
                    self[index]._fields(*_FIELDS) | self[index]._shown_estimates()
                ).items(),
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
        from .._present.export import fits_to_xarray, units_of

        context, (across, up, _) = self._context, as_transforms(self._model)
        # As a logarithm is. Other transforms leave units that are not known.
        pure = Variable("", unit="1")
        straight = context._replace(x=pure if across else context.x, y=pure if up else context.y)
        is_known = isinstance(self._model, str) and self._model != "reciprocal"
        units = units_of(context, ["a"] * (self._model == "exponential"), [])
        units |= units_of(straight, [], ["b"] * is_known)
        return fits_to_xarray(self._exported(*_FIELDS), self._layout(), context.per, units)

    def _plot_equation(self) -> "Equation":
        from .._present.plot_labels import Equation

        (across, up, _), line = as_transforms(self._model), self._line
        names = coded_name(across, "{}"), coded_name(up, "{}")
        numbers = [line.intercept, line.slope]
        return Equation(self._name(), numbers, line.has_intercept, *names, up)

    def _straightened(self) -> Any:
        return self._line

    def __repr__(self) -> str:
        if self.shape:
            b = a_few(self.b, self._line._errors_shown("slope_stderr"))
            return f"CurveFit({self._name()}, shape={self.shape}, b={b})"
        what = f"status={self.status.name}" if self._fit_status else self._equation()
        return f"CurveFit({what}, n={self.n})"

    def __getstate__(self) -> dict[str, Any]:
        parts = {"line": self._line, "model": self._model, "span": self._span}
        return {"format": FORMAT, **parts, **self._context.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = opened(state, "CurveFit")
        self._line, self._model, self._span = state["line"], state["model"], state["span"]
        self._context = Context.from_state(state)
