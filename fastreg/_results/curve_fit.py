"""`CurveFit`: the result of fitting a curve as a line in transformed variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from .._engine.solutions.fit_array import Index, PerFit, as_field
from .._model.terms import Terms
from .._model.transforms import Curve, Transforms, apply_transform, as_transforms, transformed_name
from .._model.variables import Floats, ValueRange
from .._present.report import (
    TextTable,
    format_array_ends,
    format_equation,
    format_estimate,
    is_normal_float,
)
from .fit import Fit
from .hints import N, number
from .line_fit import LineFit
from .prediction.curves import CurvePoints
from .saved.format import FORMAT, upgrade_state
from .tuples import Coefficient, CurveIntervals, Interval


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
        """The factor of an exponential or power curve; otherwise the line's intercept."""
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
        a_error = self._line.intercept_stderr * (self.a if self._a_is_factor else 1)
        return {
            "a": format_estimate(self.a, a_error),
            "b": format_estimate(self.b, self._line.slope_stderr),
        }

    def _equation(self) -> str:
        x, y = self._terms.x.label, self._terms.y.label
        a, b = self._estimates_text().values()
        if self.model == "exponential" and is_normal_float(self.a):
            return f"{y} = {a}·e^({b}·{x})"
        if self.model == "power" and is_normal_float(self.a):
            return f"{y} = {a}·{x}^{b}"
        if self.model == "reciprocal":
            return format_equation(y, a if self._line.has_intercept else None, [(b, f"/{x}")])
        return self._line._equation()

    def _summary_blocks(self, level: float) -> list[str | TextTable]:
        blocks = self._line._summary_blocks(level)
        if self._solution.status:
            return blocks
        return [f"{self._equation()}\nFitted by least squares as the straight line:", *blocks]

    def _predictors_text(self) -> str:
        return f"{self._terms.x.label} ({self._name})"

    def _overview_row(self) -> list[tuple[str, object]]:
        return list((self._fields(*self._FIELDS) | self._estimates_text()).items())

    def __repr__(self) -> str:
        if self._shape:
            b = format_array_ends(self.b, self._line._shown_in_repr().slope_stderr)
            return f"CurveFit({self._name}, shape={self._shape}, b={b})"
        what = f"status={self.status.name}" if self._solution.status else self._equation()
        return f"CurveFit({what}, n={self.n})"

    def __getstate__(self) -> dict[str, Any]:
        parts = {"line": self._line, "model": self.model, "span": self._curve.span}
        return {"format": FORMAT, **parts, **self._terms.line_state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_state(state, "CurveFit")
        terms = Terms.from_line_state(state)
        curve = Curve(state["model"], terms.x, terms.y, state["span"])
        CurveFit.__init__(self, state["line"], terms._replace(curve=curve))
