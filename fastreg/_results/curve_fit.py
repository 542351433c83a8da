"""`CurveFit`: the result of fitting a curve as a line in transformed variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self, overload

import numpy as np

from .._base.double_double import two_product
from .._base.time_units import plural
from .._core import Field
from .._data.convert import as_column
from .._engine.solutions.fit_array import Index, PerFit, as_field
from .._model.terms import Terms
from .._model.transforms import Curve, Transforms, apply_transform, as_transforms, transformed_name
from .._model.variables import Floats, ValueRange
from .._present.report import (
    TextTable,
    format_array_ends,
    format_date,
    format_equation,
    format_estimate,
    is_normal_float,
)
from .fit import Fit
from .hints import N, number
from .inference import coefficient_at, inference_for
from .line_fit import LineFit
from .prediction.alignment import Aligned
from .prediction.curves import CurvePoints
from .prediction.lines import LinePoints
from .saved.format import FORMAT, upgrade_state
from .tuples import Coefficient, CurveIntervals, Interval


class _Restated(NamedTuple):
    """A curve over dates, written in terms of the time since its first date."""

    symbol: str  # for that time
    intercept: float  # of the straightened line, at that date
    intercept_stderr: float
    equation: str
    straight_equation: str
    since: str  # a sentence that defines the symbol


class CurveFit(Fit[N]):
    """What `fit_curve` returns: a curve, or an array of them.

    It is immutable, and picklable if its model is. It answers in the original units, and where y
    was transformed `predict` estimates its median. Statistics such as `n` and `r_squared`, and the
    diagnostics, are those of the straightened line.
    """

    __module__ = "fastreg"
    __slots__ = ("_line",)

    _points_type = CurvePoints
    _FIELDS = "a", "b", "n", "r_squared"

    def __init__(self, line: LineFit[N], terms: Terms) -> None:
        """Take the straightened line, and terms that have the original variables and a `curve`."""
        super().__init__(line._solution, terms, line._errors)
        self._line = line

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, index: str) -> Coefficient[N]: ...
        @overload
        def __getitem__(self, index: slice) -> CurveFit[Floats]: ...
        @overload
        def __getitem__(self, index: object) -> CurveFit[Any]: ...
        def __getitem__(self, index: Any) -> Any: ...

    @property
    def line(self) -> LineFit[N]:
        """The straightened fit, of the transformed y on the transformed x."""
        return self._line

    @property
    def model(self) -> str | Transforms:
        """The model, as it was given to `fit_curve`."""
        return self._curve.model

    @number
    def a(self) -> PerFit:
        """The factor of an exponential or power curve, and otherwise the line's intercept.

        Over dates it is the value at the Unix epoch, although `summary` counts from the first date.
        """
        return self._a_for(self._line.intercept)

    @number
    def b(self) -> PerFit:
        """The straightened line's slope."""
        return self._line.slope

    def conf_int(self, level: float = 0.95) -> CurveIntervals[N]:
        """Return intervals for a and b."""
        intervals = self._line.conf_int(level)
        return CurveIntervals(Interval(*map(self._a_for, intervals.intercept)), intervals.slope)

    def to_dict(self) -> dict[str, Any]:
        """Return the model's name, a and b, and the straightened line's own `to_dict()`."""
        return {"model": self._name, "a": self.a, "b": self.b, "line": self._line.to_dict()}

    def to_frame(self, library: str | None = None) -> Any:
        """Return a table with a row for each fit; see `LineFit.to_frame`."""
        from .._present.export import frame_of

        if self._shape:
            return super().to_frame(library)
        fields = {"model": self._name} | self._fields(*self._FIELDS)
        columns = {name: [value] for name, value in fields.items()}
        return frame_of(columns, library or self._terms.library).to_native()

    @property
    def _curve(self) -> Curve:
        assert self._terms.curve is not None
        return self._terms.curve

    @property
    def _name(self) -> str:
        return self.model if isinstance(self.model, str) else "custom"

    @property
    def _a_is_factor(self) -> bool:
        return self.model in ("exponential", "power")

    @property
    def _linear(self) -> LineFit[N]:
        return self._line

    def _a_for(self, intercept: PerFit) -> PerFit:
        return as_field(apply_transform(np.exp if self._a_is_factor else None, intercept))

    def _map(self, function: Callable[[Any], Any]) -> Self:
        return type(self)(self._line._map(function), self._terms)

    def _select(self, index: Index) -> Self:
        selected = super()._select(index)
        y, line = selected._terms.y, selected._line
        if y is not self._terms.y:  # It took the name of a frame's column, and so must its line.
            label = transformed_name(as_transforms(self.model).y, y.label)
            line._terms = line._terms._replace(y=line._terms.y._replace(label=label, named=True))
        return selected

    def _with_terms(self, terms: Terms) -> Self:
        return type(self)(self._line, terms)

    def _x_ranges(self) -> Sequence[ValueRange]:
        return [self._curve.span] if self._curve.span else super()._x_ranges()

    def _coefficient_named(self, name: str) -> Coefficient:
        return self._line.coefficient("slope" if name == "b" else name)

    def _estimates_text(self) -> dict[str, str]:
        line = self._line
        return {
            "a": self._a_text(line.intercept, line.intercept_stderr),
            "b": format_estimate(self.b, line.slope_stderr),
        }

    def _a_text(self, intercept: float, error: float) -> str:
        """Return the a that goes with the straightened line's intercept and its error, as text."""
        a = self._a_for(intercept)
        return format_estimate(a, error * a if self._a_is_factor else error)

    def _equation(self) -> str:
        """Return a single curve's equation in x itself."""
        x, y = self._terms.x.label, self._terms.y.label
        a, b = self._estimates_text().values()
        if self.model == "exponential" and is_normal_float(self.a):
            return f"{y} = {a}·e^({b}·{x})"
        if self.model == "power" and is_normal_float(self.a):
            return f"{y} = {a}·{x}^{b}"
        if self.model == "reciprocal":
            return format_equation(y, a if self._line.has_intercept else None, [(b, f"/{x}")])
        return self._line._equation()

    def _from_first_date(self) -> _Restated | None:
        """Restate a single curve in the time since its first date. Return None if x has no dates.

        Its a at the Unix epoch would mean nothing to a reader, and may underflow. A curve through
        the origin is defined by that epoch, and so is not restated.
        """
        terms, line = self._terms, self._line
        if not (terms.x.clock and terms.x.clock.is_date and line.has_intercept):
            return None
        date = terms.x.value(*self._first_ticks())
        start = as_column(date, "x")
        value, error = map(float, LinePoints(line, Aligned({})).value_with_error(start))
        t, b = "time" if terms.y.label == "t" else "t", self._estimates_text()["b"]
        constant = format_estimate(value, error)
        straight = equation = format_equation(line._terms.y.label, constant, [(b, f"·{t}")])
        if self.model == "exponential" and is_normal_float(self._a_for(value)):
            equation = f"{terms.y.label} = {self._a_text(value, error)}·e^({b}·{t})"
        since = f"{t} is in {plural(terms.per)} since {format_date(date, terms.x.has_zone)}"
        if terms.x.clock.calendar:
            since += f" ({terms.x.clock.calendar} calendar)"
        return _Restated(t, value, error, equation, straight, since)

    def _first_ticks(self) -> Sequence[float]:
        """Return the first date as (hi, lo) ticks.

        A curve that was one of many keeps no range of x. It gives its mean date instead, rounded
        down to the largest of a day, a second and a tick that is within the spread of its dates.
        """
        first, x = self._x_ranges()[0][0], self._terms.x
        if np.isfinite(first[0]):
            return first
        line, ticks = self._line, self._terms.x_ticks
        spread = ticks * line._get(Field.X_NORM) / line._get(Field.WEIGHT) ** 0.5
        steps = [x.ticks_per(unit)[0] for unit in ("day", "second")]
        step = next((step for step in steps if 1 <= step <= spread), 1.0)
        return [*map(float, two_product(np.floor(line._get(Field.X_MEAN_HI) / step), step))]

    def _summary_blocks(self, level: float) -> list[str | TextTable]:
        line, heading = self._line, "\nFitted by least squares as the straight line:"
        if self._solution.status:
            return line._summary_blocks(level)
        if (restated := self._from_first_date()) is None:
            return [self._equation() + heading, *line._summary_blocks(level)]
        t, value, error, equation, straight, since = restated
        with np.errstate(all="ignore"):
            intercept = inference_for(line, value, error, np.divide(value, error), level)
        rows = [("intercept", *intercept), (t, *coefficient_at(line, 1, level))]
        notes = line._notes()[1:]  # The first note counts x from the epoch.
        blocks = line._blocks_with("\n".join([straight, *notes]), rows, level)
        return [f"{equation}\n{since}{heading}", *blocks]

    def _predictors_text(self) -> str:
        return f"{self._terms.x.label} ({self._name})"

    def _overview_row(self) -> list[tuple[str, object]]:
        return list((self._fields(*self._FIELDS) | self._estimates_text()).items())

    def __repr__(self) -> str:
        if self._shape:
            b = format_array_ends(self.b, self._line._shown_in_repr().slope_stderr)
            return f"CurveFit({self._name}, shape={self._shape}, b={b})"
        if self._solution.status:
            what = f"status={self.status.name}"
        elif restated := self._from_first_date():
            what = f"{restated.equation}, where {restated.since}"
        else:
            what = self._equation()
        return f"CurveFit({what}, n={self.n})"

    def __getstate__(self) -> dict[str, Any]:
        parts = {"line": self._line, "model": self.model, "span": self._curve.span}
        return {"format": FORMAT, **parts, **self._terms.line_state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_state(state, "CurveFit")
        terms = Terms.from_line_state(state)
        curve = Curve(state["model"], terms.x, terms.y, state["span"])
        CurveFit.__init__(self, state["line"], terms._replace(curve=curve))
