"""`Line`, a straight line without statistics, and the fields and state that other lines share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from .._core import Field, Solution
from .._data.convert import as_floats
from .._engine.solutions.line_array import LineArray
from .._model.terms import PLAIN, Terms
from .._model.variables import UNKNOWN_RANGE, Floats, ValueRange
from .base import Result, RowArguments, field
from .hints import Labelled, Scalar, Values
from .prediction import evaluate
from .prediction.lines import LinePoints
from .saved.format import FORMAT, upgrade_state

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SLOPE = field(
    Field.SLOPE, "The change in y for each unit of x. Times are counted in the unit `per`."
)
INTERCEPT = field(
    Field.INTERCEPT, "The value of y at x = 0. If x holds dates, that is the Unix epoch."
)


def line_state(line: Result) -> dict[str, Any]:
    """Return the saved state of a `Line`, a `LineFit` or a `LineEstimate`."""
    state = {"format": FORMAT, "line": line._solution.state(), **line._terms.line_state()}
    if line._errors:
        state["errors"] = line._errors.state()
    return state


def restore_line(line: Result, state: dict[str, Any]) -> None:
    """Initialise a `Line`, a `LineFit` or a `LineEstimate` from its saved state."""
    state = upgrade_state(state, "LineFit")
    storage = LineArray if "columns" in state["line"] else Solution
    line._restore(storage.from_state(state["line"]), Terms.from_line_state(state), state)


class Line(Result[float]):
    """The line y = intercept + slope × x, with no statistics.

    >>> import fastreg
    >>> round(fastreg.Line(intercept=0.33, slope=0.33).residuals(155, 51), 2)
    -0.48
    """

    __module__ = "fastreg"
    __slots__ = ()

    _points_type = LinePoints

    def __init__(self, *, intercept: float, slope: float) -> None:
        y = _finite_number(intercept, "intercept"), 0
        super().__init__(Solution.through((0, 0), y, _finite_number(slope, "slope")), PLAIN)

    @classmethod
    def _of(cls, solution: Solution, terms: Terms) -> Self:
        line = cls.__new__(cls)
        Result.__init__(line, solution, terms)
        return line

    slope, intercept = SLOPE, INTERCEPT

    @property
    def has_intercept(self) -> bool:
        """False for a line through the origin."""
        return self._solution.has_intercept

    @property
    def per(self) -> str | None:
        """The unit that times are counted in; None if neither x nor y is a time."""
        return self._terms.time_unit

    @overload
    def predict(self, x: Scalar) -> float: ...
    @overload
    def predict(self, x: Labelled) -> Labelled: ...
    @overload
    def predict(self, x: Values) -> Floats: ...
    @overload
    def predict(self, x: Any = None, *, data: object) -> Any: ...
    def predict(self, x: Any = None, *, data: Any = None) -> Any:
        """Return the line's value at x, which may be of any shape; see `LineFit.predict`."""
        return evaluate.predict(self, x, data)

    @overload
    def residuals(self, x: Scalar, y: Scalar) -> float: ...
    @overload
    def residuals(self, x: object, y: Labelled) -> Labelled: ...
    @overload
    def residuals(self, x: object, y: Values) -> Floats: ...
    @overload
    def residuals(self, x: Any = None, y: Any = None, *, data: object) -> Any: ...
    def residuals(self, x: Any = None, y: Any = None, *, data: Any = None) -> Any:
        """Return y − predict(x). If y holds times, the residuals are in the unit `per`."""
        return evaluate.residuals(self, x, y, data)

    def plot(
        self,
        x: Any = None,
        y: Any = None,
        *,
        data: Any = None,
        ax: Axes | None = None,
        color: Any = None,
        label: str | None = None,
        digits: int = 3,
        xlim: Any = None,
        residuals: bool = False,
        marker: Any = None,
        linestyle: Any = None,
        scatter_kws: Mapping[str, Any] | None = None,
        line_kws: Mapping[str, Any] | None = None,
    ) -> Axes:
        """Draw the line with its equation and any points, and return the axes.

        Without points it is drawn over `xlim`, or else over what `ax` already shows. The keywords
        are those of `LineFit.plot`.
        """
        from .plotting.fits import plot

        look = {"color": color, "label": label, "digits": digits, "xlim": xlim}
        look |= {"residuals": residuals, "marker": marker, "linestyle": linestyle}
        look |= {"scatter_kws": scatter_kws, "line_kws": line_kws}
        return plot(self, RowArguments(x, y, data=data), ax, **look)

    def _x_ranges(self) -> Sequence[ValueRange]:
        return [UNKNOWN_RANGE]

    def _estimate(self, index: int) -> tuple[float, float, float]:
        return self.slope if index else self.intercept, np.nan, np.nan

    def __repr__(self) -> str:
        per = f" per {self.per}" if self._terms.x.clock else ""
        return f"Line(intercept={self.intercept:.6g}, slope={self.slope:.6g}{per})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Line) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[float, float, str | None]:
        return self.intercept, self.slope, self.per

    __getstate__ = line_state
    __setstate__ = restore_line


def _finite_number(value: object, name: str) -> float:
    number = as_floats(value, name)
    if number.ndim or not np.isfinite(number):
        raise ValueError(f"{name} must be one finite number, not {value!r}")
    return float(number)
